"""Makes random plain loops that update a tensor in place, and runs those that are lifted against
the interpreter.

    loops.py FOLDER COUNT

The indices are affine and near one another, so that some loops are only just independent, and
others only just not. FOLDER is for scratch files.
"""

import random
import re
import subprocess
import sys
from pathlib import Path

SIDE = 20
OUTPUTS = ["y.npy", "z.npy"]
RANGES = ["n", "n", "1, n", "s, n", "n - 1, -1, -1", "0, n, 2", "s + 1, n", "3"]
STEPS = ["{}", "{}", "{}", "2 * {}", "3 * {}", "s * {}", "n - 1 - {}", "2 * n - {}", "n * {}"]
OFFSETS = ["", "", "", " + 1", " + 2", " + n", " + s"]
FIXED = ["0", "1", "s", "n", "k[0]"]
SLICES = ["0:3", "1:4", "3:6", "s:s + 3", "n:n + 3"]
PLACES = ["y[{0}]", "z[{0}, {1}]", "z[{1}, {0}]", "z[{0}, {2}]", "z[{2}, {0}]"]


def make_kernel(seed):
    rng = random.Random(seed)
    counters = rng.choice([["i"], ["i"], ["i", "j"]])
    form, step = rng.choice(PLACES), rng.choice(STEPS)

    def new_place(stored):
        moving = (step if rng.random() < 0.8 else rng.choice(STEPS)).format("i")
        if not stored and rng.random() < 0.2:
            moving = rng.choice(FIXED)
        other = rng.choice(FIXED)
        if "j" in counters:
            other = "j" + rng.choice(OFFSETS)
            moving += " + j" if "{1}" not in form else ""
        text = form.format(moving + rng.choice(OFFSETS), other, rng.choice(SLICES))
        return text.replace("z[", "z.T[") if rng.random() < 0.05 else text

    usual = new_place(True)

    def place(stored):
        return usual if rng.random() < 0.7 else new_place(stored)

    def statement():
        text = rng.choice(
            [
                f"{place(True)} = 3 * {place(False)} + i",
                f"{place(True)} += {place(False)} - {place(False)}",
                f"({place(True)}, {place(True)}) = ({place(False)}, {place(False)} + 1)",
            ]
        )
        return f"if s > 1 {{ {text} }}" if rng.random() < 0.1 else text

    text = "; ".join(statement() for _ in range(rng.choice([1, 1, 2])))
    for counter in reversed(counters):
        text = f"for {counter} in range({rng.choice(RANGES)}) {{ {text} }}"
    requires = rng.choice(["", "", "requires s > 0", "requires s != 0"])
    tensors = f"inout y: i64[{SIDE * 2}], inout z: i64[{SIDE}, {SIDE}], k: i64[1]"
    return f"kernel loop{seed}({tensors}, n: i64, s: i64) {requires} {{\n    {text}\n}}\n"


def kdsl(*arguments):
    done = subprocess.run(["kdsl", *arguments], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


def find_lifted(path, count):
    """The seeds whose outer loop is gone. Any that replays its checks is inside an `if`."""
    path.write_text("".join(map(make_kernel, range(count))))
    status, dump, errors = kdsl("check", path, "--verify", "--dump", "simplified")
    assert status == 0, errors
    kernels = dump.split("kernel loop")[1:]
    return [seed for seed, text in enumerate(kernels) if not re.search(r"\n  for ", text)]


def compare(path, seed):
    """Returns whether the loop ran to its end."""
    path.write_text(make_kernel(seed))
    rng = random.Random(seed)
    n, s = rng.choice([3, 4, 5]), rng.choice([-1, 0, 1, 1, 2, 2, 3, 3])
    y = [rng.randrange(1000) for _ in range(SIDE * 2)]
    z = [[rng.randrange(1000) for _ in range(SIDE)] for _ in range(SIDE)]
    arguments = [f"loop{seed}", f"y={y}", f"z={z}", "k=[2]", f"n={n}", f"s={s}"]

    def run(*flags):
        outcome = kdsl("run", path, *arguments, "--out", path.parent, *flags)
        return *outcome, [] if outcome[0] else [(path.parent / f).read_bytes() for f in OUTPUTS]

    compiled = run()
    assert compiled == run("--interpret"), f"n={n} s={s}\n{path.read_text()}"
    return compiled[0] == 0


if __name__ == "__main__":
    path, count = Path(sys.argv[1]) / "loops.kdsl", int(sys.argv[2])
    lifted = find_lifted(path, count)
    finished = sum(compare(path, seed) for seed in lifted)
    print(f"{len(lifted)} of {count} loops were lifted, and {finished} of those ran to the end")
    assert count // 20 <= finished <= len(lifted) <= count // 2
