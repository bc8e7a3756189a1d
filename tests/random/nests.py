#!/usr/bin/env python3
"""Runs random nests of loops that map and accumulate, and compares with the interpreter.

Most can become stages, and the rest only just cannot. Every number is a small integer, so any order
of a sum is exact: the results must be equal, and so must the messages of errors.
"""

import random
import re
import sys
from functools import partial

import numpy as np
from sample import Sample, source_of
from seeds import compare, scalars, try_seeds

KERNELS = 12  # In a file.
SIZES = [0, 1, 2, 3, 3, 5, 8, 9, 17]
DTYPES = {"i16": "int16", "i32": "int32", "i64": "int64", "f32": "float32", "f64": "float64"}
INPUTS = {"a": "L, L", "x": "L", "w": "N, M"}
OUTPUTS = {"c": "L, L", "y": "L", "z": "L", "v": "N, M", "s": "", "r": ""}
LINEAR = ["0", "p", "{i} + 1", "{i} + p", "2 * {i}", "p * {i}", "L - 1 - {i}", "{i} + {j}"]
COMPUTED = ["3 * {i} + {j}", "ids[{i}]", "ids[p]", "minimum({i} + 1, N)", "({i} + 1) % 3"]
COMPARISONS = ["<", ">", "<=", ">="]


class Nest:
    """Writes one kernel. `counters` and `private` hold what is in scope."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.dtype = self.rng.choice(list(DTYPES))
        self.counters, self.private, self.serial = {}, {}, 0
        self.declarations = []  # Of variables that every iteration shares.
        self.entangled = self.rng.random() < 0.3  # Whether it also reads what it writes.

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, stem):
        self.serial += 1
        return f"{stem}{self.serial}"

    def counter(self):
        return self.rng.choice(list(self.counters) or ["0"])

    def along(self, extent):
        fitting = [name for name, count in self.counters.items() if count == extent]
        return self.rng.choice(fitting) if fitting else None

    def index(self):
        i, j = self.counter(), self.counter()
        if self.chance(0.7):
            return i
        return self.rng.choice(LINEAR + COMPUTED).format(i=i, j=j)

    def element(self, matrix, vector, exact):
        row, column = self.along("N"), self.along("M")
        if row and column and self.chance(0.5):
            return f"{exact}[{row}, {column}]"
        if self.chance(0.5):
            return f"{matrix}[{self.index()}, {self.index()}]"
        return f"{vector}[{self.index()}]"

    def variable(self):
        name, extent = self.rng.choice(list(self.private.items()))
        if not extent:
            return name
        return f"{name}[{self.along(extent) or 0}]"

    def leaf(self):
        if self.private and self.chance(0.25):
            return self.variable()
        if self.entangled and self.chance(0.4):
            return self.element("c", self.rng.choice("yz"), "v")
        if self.chance(0.8):
            return self.element("a", "x", "w")
        i = self.counter()
        return self.rng.choice(
            ["2", f"{self.dtype}({i})", f"{self.dtype}(sum(x[{i} : {i} + 3]))", f"max(a[{i}, :2])"]
        )

    def value(self):
        form = self.rng.choice(["{}", "{}", "{} * {}", "{} - {}", "minimum({}, {})"])
        value = form.format(self.leaf(), self.leaf())
        # Results that feed one another would soon be too large to be exact.
        return f"{self.dtype}(clip({value}, -9, 9))" if self.entangled or self.private else value

    def condition(self):
        simple = f"{self.value()} {self.rng.choice(COMPARISONS)} {self.rng.choice('01')}"
        i, j, both = self.counter(), self.counter(), f"{simple} and {self.leaf()} > 0"
        return self.rng.choice([simple, simple, both, "p > 0", f"{i} != {j}", f"{i} > 0"])

    def place(self):
        if self.private and self.chance(0.5):
            return self.variable()
        return self.rng.choice("sr") if self.chance(0.15) else self.element("c", "y", "v")

    def update(self):
        place, value, entrant = self.place(), self.value(), self.fresh("e")
        contest = f"{entrant} {self.rng.choice(COMPARISONS)} {place}"
        enter = f"let {entrant} = {self.dtype}({value})"
        record = re.sub(r"^[a-z]\w*(\[[^],]*\])?$", r"z\1", place) if place[0] == "y" else "at"
        return self.rng.choice(
            [f"{place} = {value}"] * 3
            + [f"{place} += {value}"] * 4
            + [
                f"{place} -= {value}",
                f"{place} = {self.value()} + {place} - {value}",
                f"{place} *= {self.dtype}(where({value} > 0, 1, -1))",
                f"{place} = {self.rng.choice(['minimum', 'maximum'])}({place}, {value})",
                f"{enter}; if {contest} {{ {place} = {entrant} }}",
                f"{enter}; if {contest} {{ {place} = {entrant}; {record} = {self.counter()} }}",
                f"{enter}; {place} = where({contest}, {entrant}, {place})",
                f"at += {self.counter()}",
                f"c[{self.index()}, :3] += x[1:4] * {value}",
            ]
        )

    def loop(self, depth):
        name, outer = self.fresh("i"), self.counter()
        count = self.rng.choice(["N", "M", "N", "M", "3", "p"])
        if self.chance(0.2):
            count = self.rng.choice(["1, N", f"{outer} + 1", "M - 1, -1, -1", "0, N, 2", "N - 2"])
        self.counters[name] = count
        body = self.block(depth + 1)
        if self.chance(0.08):
            body = f"if {self.condition()} {{ continue }}\n{body}"
        del self.counters[name]
        return f"for {name} in range({count}) {{\n{body}\n}}"

    def block(self, depth):
        outside, lines = dict(self.private), []
        if depth < 3 and self.chance(0.4):
            name, extent = self.fresh("t"), self.rng.choice(["", "", "", "M", "3"])
            start = f"zeros({extent}, dtype={self.dtype})" if extent else f"{self.dtype}(0)"
            if self.chance(0.25):
                self.declarations.append(f"var {name} = {start}")
                lines += [f"{name} = 0"] * self.chance(0.9)
            else:
                lines.append(f"var {name} = {start}")
            self.private[name] = extent
        for _ in range(self.rng.choice([1, 1, 2])):
            if depth < 3 and self.chance(0.8 - 0.2 * depth):
                lines.append(self.loop(depth))
            elif self.chance(0.25):
                otherwise = f" else {{ {self.update()} }}" if self.chance(0.3) else ""
                lines.append(f"if {self.condition()} {{ {self.update()} }}{otherwise}")
            else:
                lines.append(self.update())
        for name in self.private.keys() - outside.keys():
            total = f"{self.dtype}(sum({name}))" if self.private[name] else name
            lines.append(f"z[{self.counter()}] {self.rng.choice(['=', '+='])} {total}")
        self.private = outside
        return "\n".join(lines)

    def kernel(self, name):
        parameters = [f"{p}: {self.dtype}[{shape}]" for p, shape in INPUTS.items()]
        parameters += [f"inout {p}: {self.dtype}[{shape}]" for p, shape in OUTPUTS.items()]
        requires = "requires L >= 4" + self.rng.choice(["", ", L > 3 * (N + M)"])
        nest = self.loop(0)
        body = "\n".join([*self.declarations, nest])
        return (
            f"kernel {name}[L, N, M]({', '.join(parameters)}, inout at: i64[], ids: i32[L], p: i64)"
            f" {requires} {{\n{body}\n}}\n"
        )


def draw_call(dtype, rng, given=()):
    sizes = {"L": 0, "N": rng.choice(SIZES), "M": rng.choice(SIZES)} | dict(given)
    roomy = 3 * (sizes["N"] + sizes["M"]) + 4
    sizes["L"] = roomy if rng.random() < 0.85 else rng.integers(4, roomy + 1)

    def tensor(shape):
        values = np.array(rng.integers(-3, 4, eval(f"[{shape}]", sizes.copy())), DTYPES[dtype])
        if values.dtype.kind == "f" and rng.random() < 0.1:
            values[rng.random(values.shape) < 0.2] = np.nan
        return values

    ids = rng.integers(-int(rng.random() < 0.1), 4, sizes["L"]).astype("int32")
    return [
        *((name, False, tensor(shape)) for name, shape in INPUTS.items()),
        *((name, True, tensor(shape)) for name, shape in OUTPUTS.items()),
        ("at", True, np.array(-1, "int64")),
        ("ids", False, ids),
        ("p", False, np.array(rng.integers(0, 4), "int64")),
        *((name, False, np.array(size, "int64")) for name, size in sizes.items()),
    ]


def samples(seed, _, count=KERNELS):
    nests = {f"k{n}": Nest(seed * count + n) for n in range(count)}
    return {
        name: Sample(nest.kernel(name), partial(draw_call, nest.dtype), "NM")
        for name, nest in nests.items()
    }


def try_seed(harness, seed, flags):
    """Returns how many kernels have a stage with axes, and what went wrong."""
    rng = np.random.default_rng(seed)
    nests = samples(seed, rng)
    source = harness.folder / "nests.kdsl"
    source.write_text(source_of(nests))
    done, command = harness.build(source, (*flags, "--dump", "simplified"))
    if done.returncode:
        return 0, [f"FAIL seed {seed}: {done.stderr.decode()[-2000:]}"]
    lifted = sum(
        bool(re.search(r"\[[NM][],].* = (add|sub|mul|reduce|where)", dump))
        for dump in done.stdout.decode().split("kernel ")
    )
    calls = [(name, nest.call(rng)) for name, nest in nests.items() for _ in range(12)]
    failures = {}
    for name, arguments, _, _ in compare(harness, source, command, calls)[1]:
        failures[name] = f"FAIL seed {seed} {scalars(arguments)} {flags}\n{nests[name].text}"
    return lifted, list(failures.values())


if __name__ == "__main__":
    failed, lifted = try_seeds(__doc__, try_seed, KERNELS, "have loops that became stages")
    sys.exit(bool(failed or not lifted))
