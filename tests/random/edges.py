#!/usr/bin/env python3
"""Runs random loops with edges, filters, searches and recurrences against the interpreter.

Everything is an integer, so the results must be equal, and so must the messages of errors.
"""

import random
import sys
from functools import partial

import numpy as np
from sample import Sample, source_of
from seeds import compare, scalars, try_seeds

KERNELS = 10  # In a file.
WIDTHS = [0, 1, 2, 3, 5, 9, 31, 32, 33, 64, 70, 129, 300, 600]
DTYPES = {"u8": "uint8", "i32": "int32", "i64": "int64"}
INPUTS = {"a": "H, W", "x": "W", "taps": "K"}
OUTPUTS = {"c": "H, W", "y": "W", "z": "L"}
SHIFTS = [0, 1, 1, 2, -1, -3, 40, 1 << 33, -(1 << 33), (1 << 63) - 1, -(1 << 63)]
INDICES = [
    "({at}) % {n}",
    "({at} + {n}) % {n}",
    "clip({at}, 0, {n} - 1)",
    "maximum(minimum({at}, {n} - 1), 0)",
    "minimum({at}, {n} - 1)",
    "where({at} < 0, {n} - 1, where({at} >= {n}, 0, {at}))",
    "clip(({at}) // 2, 0, {n} - 1)",
]
INSIDE = ["0 <= {at} and {at} < {n}", "not ({at} < 0 or {at} > {n} - 1)", "{at} >= 0"]
MARKS = ["{i} == 0", "{i} != {n} - 1", "{i} > 1", "{i} <= {n} - 3", "2 * {i} < {n}", "{i} >= K"]
HEADS = ["range(W)", "range(W)", "range(1, W)", "range(W - 1, -1, -1)", "range(0, W, 2)"]
HEADS += ["range(minimum(p, W))"]


class Kernel:
    """Writes one kernel. `windows` has the counters of the short loops that are open."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.dtype = self.rng.choice(list(DTYPES))
        self.windows, self.names, self.rows = [], 0, False

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def near(self, counter):
        shifts = ["1", "-1", "2", "-2", "0", "p", *self.windows * 6]
        return f"{counter} + {self.rng.choice(shifts)}"

    def index(self, counter, extent):
        return self.rng.choice(INDICES).format(at=self.near(counter), n=extent)

    def read(self, column):
        if self.rows and self.rng.random() < 0.7:
            return f"a[{self.rng.choice(['i', self.index('i', 'H')])}, {column}]"
        return f"x[{column}]"

    def window(self):
        rng, name = self.rng, self.name()
        head, shift = rng.choice(
            [("-1, 2", name), ("K", f"{name} - K // 2"), ("K", f"-{name}"), ("3", f"{name} * K")]
        )
        self.windows.append(shift)
        body = self.term()
        self.windows.pop()
        return f"for {name} in range({head}) {{\n{body}\n}}"

    def term(self):
        rng, at, name = self.rng, self.near("j"), self.name()
        inside = rng.choice(INSIDE).format(at=at, n="W")
        mark = rng.choice(MARKS).format(i="j", n="W")
        add = f"t += {self.read(at)}"
        if len(self.windows) < 2 and rng.random() < 0.35:
            return self.window()
        return rng.choice(
            [
                f"t += {self.read(self.index('j', 'W'))}",
                f"t += {self.read(self.index('j', 'W'))}",
                f"if {inside} {{ {add} }}",
                f"if not ({inside}) {{ continue }}\n{add}" if self.windows else "t += 1",
                f"if {mark} {{ t += {self.read('j')} }} else {{ t += 2 }}",
                f"if {mark} or x[j] > 2 {{ t += 3 }}",
                f"var {name} = {at}\nif {name} < 0 {{ {name} = 0 }}\n"
                f"if {name} >= W {{ {name} = W - 1 }}\nt += {self.read(name)}",
                f"t += i64(sum(x[maximum(j - {rng.choice('2K')}, 0) : minimum(j + 3, W)]))",
                f"for {name} in range(maximum(0, j - K), minimum(W, j + K + 1)) "
                f"{{ t += {self.read(name)} }}",
            ]
        )

    def stencil(self, head):
        rng = self.rng
        place = "c[i, j]" if self.rows else "y[j]"
        lines = ["var t = 0", *(self.term() for _ in range(rng.randint(1, 3)))]
        if head == "for":
            earlier = place.replace("j", self.index("j", "W"))
            lines.append(
                rng.choice(["", "", f"t += {earlier}", "n += t", "if t == 7 { continue }"])
            )
        store = f"{place} = astype(t, {self.dtype})"
        return "\n".join([f"{head} j in {rng.choice(HEADS)} {{", *lines, store, "}"])

    def filter(self):
        rng, value = self.rng, self.read("j")
        test = rng.choice([f"{value} > 2", f"{value} == 9", f"{value} >= p", f"{value} != 9"])
        test += rng.choice(["", " and x[j] < 5", " or j % 7 == 0", " and j > 0 and x[j - 1] > 1"])
        test += rng.choice(["", "", "", " and y[j] > 0", " and x[j + p] > 0"])
        keep = f"z[n] = {value}\nn += 1"
        body = rng.choice(
            [
                keep,
                f"y[n] = astype(j, {self.dtype})\n{keep}",
                f"if n == L {{ break }}\n{keep}",
                f"if x[j] == 3 {{ continue }}\n{keep}",
                "n = j\nbreak",
                "n = 3 * n + j",
            ]
        )
        form = rng.choice(["if {0} {{\n{1}\n}}", "if not ({0}) {{ continue }}\n{1}"])
        return f"for j in {rng.choice(HEADS)} {{\n{form.format(test, body)}\n}}"

    def recurrence(self):
        rng = self.rng
        place = "c[i, {}]" if self.rows else "y[{}]"
        head, last = rng.choice([("1, W", "j - 1"), ("W - 2, -1, -1", "j + 1"), ("p, W", "j - 1")])
        lines = [
            f"{place.format('j')} = {place.format(last)} ^ {self.read('j')}",
            rng.choice(["", "if x[j] == 9 { break }", "if x[j] == 2 { continue }", "z[j] = 1"]),
            rng.choice(["", f"n += {place.format(last)}", f"{place.format('j - 1')} = 2"]),
        ]
        rng.shuffle(lines)
        return "\n".join([f"for j in range({head}) {{", *lines, "}"])

    def walk(self):
        rng = self.rng
        start, bound = (
            rng.choice(["0", "1", "K", "clip(p, -2, 50)"]),
            rng.choice(["< W", "<= W - 2", "< W + 1"]),
        )
        also = rng.choice(["", " and x[j] != 9", " and x[j] != 9 and y[j] != 9", " or n == 0"])
        lines = [
            "j += 1",
            rng.choice(["", "n += 1", f"y[j] = {self.read('j')}"]),
            rng.choice(
                ["", "", f"if {self.read('j')} == 9 {{ break }}", "if x[j] == 9 { j += 1 }"]
            ),
        ]
        rng.shuffle(lines)
        lines += ["n += 1"] * ("or" in also)
        head = f"var j = {start}\nwhile j {bound}{also} {{"
        return "\n".join([head, *lines, "}", "n = 5 * n + j"])

    def source(self, name):
        rng = self.rng
        self.rows = rng.random() < 0.5
        head = rng.choice(["for", "for", "parallel for"])
        body = rng.choice(
            [self.filter, self.recurrence, self.walk, *[lambda: self.stencil(head)] * 2]
        )()
        if self.rows:
            body = f"for i in range(H) {{\n{body}\n}}"
        parameters = [f"{p}: {self.dtype}[{shape}]" for p, shape in INPUTS.items()]
        parameters += [f"inout {p}: {self.dtype}[{shape}]" for p, shape in OUTPUTS.items()]
        return (
            f"kernel {name}[H, W, L, K]({', '.join(parameters)}, out count: i64[], p: i64) {{\n"
            f"var n = 0\n{body}\ncount = n\n}}\n"
        )


def draw_call(dtype, rng, given=()):
    width = rng.choice(WIDTHS)
    sizes = {"H": rng.choice([0, 1, 2, 3, 6]), "W": width, "L": 0, "K": rng.integers(0, 6)}
    sizes["L"] = rng.choice([6 * width, 6 * width, width // 3])
    sizes |= given

    def tensor(shape):
        values = rng.integers(0, 6, eval(f"[{shape}]", sizes.copy())).astype(DTYPES[dtype])
        values[rng.random(values.shape) < 0.005] = 9
        return values

    return [
        *((name, False, tensor(shape)) for name, shape in INPUTS.items()),
        *((name, True, tensor(shape)) for name, shape in OUTPUTS.items()),
        ("count", True, np.array(0, "int64")),
        ("p", False, np.array(rng.choice(SHIFTS), "int64")),
        *((name, False, np.array(size, "int64")) for name, size in sizes.items()),
    ]


def samples(seed, _, count=KERNELS):
    kernels = {f"k{n}": Kernel(seed * count + n) for n in range(count)}
    return {
        name: Sample(kernel.source(name), partial(draw_call, kernel.dtype), "HW")
        for name, kernel in kernels.items()
    }


def try_seed(harness, seed, flags):
    """Returns how many calls failed a check, and what went wrong."""
    rng = np.random.default_rng(seed)
    kernels = samples(seed, rng)
    source = harness.folder / "edges.kdsl"
    source.write_text(source_of(kernels))
    done, command = harness.build(source, flags)
    if done.returncode:
        return 0, [f"FAIL seed {seed}: {done.stderr.decode()[-2000:]}"]
    calls = [(name, k.call(rng)) for name, k in kernels.items() for _ in range(14)]
    refused, differing = compare(harness, source, command, calls)
    failures = {}
    for name, arguments, _, _ in differing:
        failures[name] = f"FAIL seed {seed} {scalars(arguments)} {flags}\n{kernels[name].text}"
    return refused, list(failures.values())


if __name__ == "__main__":
    failed, _ = try_seeds(__doc__, try_seed, KERNELS, "calls failed a check")
    sys.exit(bool(failed))
