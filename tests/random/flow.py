"""Random helpers that return, jump and choose, which mean what the same code does in Python.

The interpreter is no judge of these, since the checker has lowered them before it runs. Each
statement mixes its number into a hash, so any other path through the code gives another result.
"""

import random

import numpy as np
from sample import Sample
from translate import translated

KERNELS = 12  # In a file.


class Writer:
    """A statement is a line, or a list of heads and their blocks."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.helpers, self.names, self.count = [], [], 0

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def fresh(self):
        self.count += 1
        return self.count

    def value(self, depth=1):
        leaves = [*self.names[-3:], "a", "t[0] % 5", str(self.rng.randrange(4))]
        if not depth:
            return self.pick(*leaves)
        part = lambda: self.value(depth - 1)  # noqa: E731
        call = lambda: f"{self.pick(*self.helpers)}(t, x, *({part()},))"  # noqa: E731
        return self.pick(
            *leaves,
            lambda: f"({part()} if {self.test(depth - 1)} else {self.value(depth)})",
            lambda: f"(x[a - 1] if 0 < a <= len(x) else {part()})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            *[call] * bool(self.helpers),
        )

    def test(self, depth=1):
        links = range(self.pick(1, 1, 2))
        rest = (f" {self.pick('<', '<=', '!=', '>')} {self.value(depth)}" for _ in links)
        return self.value(depth) + "".join(rest)

    def mix(self):
        return f"t[0] = (t[0] * 31 + {self.fresh()} + {self.value()}) % 1000003"

    def loop(self, depth):
        name = f"v{self.fresh()}"
        source = self.pick("x", "range(a)", f"({self.value(0)}, 1, {self.value()})", None)
        if not source:
            stop = [(f"if {name}[0] > 2", [self.pick("break", f"return {self.value()}")])]
            body = [f"{name}[0] += 1", stop, *self.block(depth, True)]
            return [f"var {name} = array([0])", [("while True", body)]]
        self.names.append(name)
        body = self.block(depth, True)
        self.names.pop()
        return [[(f"for {name} in {source}", body)]]

    def branch(self, depth, in_loop):
        heads = [f"if {self.test()}", f"else if {self.test()}", "else"]
        heads = self.pick(heads[:1], heads[:1], heads[::2], heads)
        return [[(head, self.block(depth, in_loop)) for head in heads]]

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.rng.randint(1, 2)):
            branch = lambda: self.branch(depth - 1, in_loop)  # noqa: E731
            nested = [branch, branch, lambda: self.loop(depth - 1)] * bool(depth)
            lines += self.pick([self.mix()], *nested)
        jumps = [f"return {self.value()}", *["break", "continue"] * in_loop]
        return [*lines, self.pick(*jumps) if self.rng.random() < 0.35 else self.mix()]

    def helper(self, name, depth):
        body = [*self.block(depth, False), f"return {self.value()}"]
        self.helpers.append(name)
        return [(f"fn {name}(t, x, a)", body)]


def as_kdsl(statement):
    if isinstance(statement, str):
        return statement
    return " ".join("\n".join([f"{head} {{", *map(as_kdsl, body), "}"]) for head, body in statement)


def draw_call(rng, given=()):
    sizes = {"N": rng.choice([0, 4, 4]), "M": 37} | dict(given)
    return [
        ("x", False, rng.integers(0, 5, sizes["N"])),
        ("y", True, rng.integers(0, 5, (sizes["M"], 2))),
        *((name, False, np.array(size, "int64")) for name, size in sizes.items()),
    ]


def meaning(helpers, arguments):
    outer = translated(helpers, {"array": list})
    x, y = (value.tolist() for _, _, value in arguments[:2])
    for row in y:
        row[1] = outer(row, x, row[1])
    return {"y": np.array(y, "int64").reshape(-1, 2)}


def write(seed, name):
    writer = Writer(seed)
    helpers = [writer.helper(f"{name}_inner", 1), writer.helper(f"{name}_outer", 3)]
    text = (
        f"kernel {name}[N, M](x: i64[N], inout y: i64[M, 2]) {{\n"
        f"parallel for row in y {{ row[1] = {name}_outer(row, x, row[1]) }}\n}}\n"
    )
    helpers = "".join(f"{as_kdsl(helper)}\n" for helper in helpers)
    return Sample(text, draw_call, "NM", helpers=helpers, meaning=meaning, calls=2)


def samples(seed, _, count=KERNELS):
    return {f"k{n}": write(seed * count + n, f"k{n}") for n in range(count)}
