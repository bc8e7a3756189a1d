"""Compares how kdsl and Python group random expressions: precedence.py SCRATCH_FILE"""

import ast
import random
import subprocess
import sys
from pathlib import Path

ARITHMETIC = ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
rng = random.Random(1)


def term():
    operands = [
        rng.choice(["", "", "-", "~", "+", "-~"])
        + rng.choice(["a", "b.T", "c[1:, ::2]", "f(*d, k=1)"])
        for _ in range(rng.randint(1, 4))
    ]
    return operands[0] + "".join(f" {rng.choice(ARITHMETIC)} {rest}" for rest in operands[1:])


def test():
    compared = "".join(f" {rng.choice(COMPARISONS)} {term()}" for _ in range(rng.randrange(3)))
    return rng.choice(["", "", "not "]) + term() + compared


def expression():
    forms = ["{}", "{} and {}", "{} or {} and {}", "{} and {} or {}"]
    forms += ["{} if {} else {} or {}", "{} or {} if {} else {} if {} else {}"]
    return rng.choice(forms).format(*(test() for _ in range(6)))


written = [expression() for _ in range(400)]
Path(sys.argv[1]).write_text("".join(f"const C{i} = {text}\n" for i, text in enumerate(written)))
command = ["kdsl", "check", "--dump", "ast", sys.argv[1]]
dump = subprocess.run(command, capture_output=True, text=True, check=False).stdout
for text, line in zip(written, dump.splitlines(), strict=True):
    assert ast.dump(ast.parse(text)) == ast.dump(ast.parse(line.split(" = ", 1)[1])), (text, line)
print(len(written), "expressions agree")
