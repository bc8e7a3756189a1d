#!/usr/bin/env python3
"""Runs random loops of independent iterations in gangs, and compares with the interpreter.

The bodies branch, loop, jump, fail checks, keep storage of their own and accumulate.
Every number is a small integer, so the results must be equal, and so must the messages of errors.
"""

import random
import re
import sys
from functools import partial

import numpy as np
from sample import Sample, source_of
from seeds import compare, scalars, try_seeds

KERNELS = 12  # In a file.
COUNTS = [0, 1, 3, 4, 7, 8, 9, 16, 23, 32, 37, 64, 70, 131, 2500]
DTYPES = {"i16": "int16", "i32": "int32", "i64": "int64", "f32": "float32", "f64": "float64"}
INPUTS = {"x": "N", "rows": "N, 3", "columns": "K, N", "table": "16"}
OUTPUTS = {"y": "N", "z": "N, 3", "u": "K, N", "total": "1", "bins": "2, 16"}
UPDATES = ["@ += ?", "@ -= ?", "@ = maximum(@, ?)", "@ = minimum(?, @)"]
FIND = """fn find(values, wanted) {
    var at = 0
    for value in values {
        if value == wanted { return at }
        at += 1
    }
    return -1
}
"""


class Body:
    """Writes one kernel. `names` holds what is in scope, by its sort."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.dtype = self.rng.choice(list(DTYPES))
        self.strays = self.rng.random() < 0.4
        self.jumps = ["continue"] * (self.rng.random() < 0.5)
        self.head = "for" if self.jumps else self.rng.choice(["for", "parallel for"])
        self.names = {"value": [], "variable": [], "integer": ["i"], "array": [], "flag": []}
        self.count = 0
        # What the iterations accumulate into, and how.
        shared = self.rng.sample(["total", "bins"], self.rng.choice([0, 0, 0, 1, 1, 2]))
        self.updates = {name: self.rng.choice(UPDATES) for name in shared}

    def pick(self, *choices):
        """One of the choices; of functions, only that one is called."""
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def name(self, sort):
        return self.rng.choice(self.names[sort])

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def integer(self):
        return self.pick(
            lambda: self.name("integer"),
            lambda: self.name("integer"),
            "ids[i]",
            lambda: f"i64({self.value(1)})",
            lambda: f"({self.name('integer')} * 3 - {self.integer()})",
        )

    def index(self, extent):
        if self.strays and self.rng.random() < 0.1:
            return f"{self.integer()} % ({extent} + limit) + 0 * limit"
        return f"{self.integer()} % {extent}"

    def element(self):
        own = [f"{self.name('array')}[{self.index(4)}]"] * 4 if self.names["array"] else []
        return self.pick(
            *own,
            "y[i]",
            "flags[i]",
            lambda: f"z[i, {self.pick('0', '2', self.index(3))}]",
            lambda: f"u[{self.index('K')}, {self.pick('N - 1 - i')}]",
        )

    def value(self, depth=2):
        named = self.names["value"] + self.names["variable"]
        leaves = [*named[-4:], "x[i]", "x[N - 1 - i]", "rows[i, 1]", "2"]
        if not depth:
            return f"{self.dtype}({self.pick(*leaves)})"
        part = lambda: self.value(depth - 1)  # noqa: E731
        chosen = self.pick(
            *leaves[:3],
            self.element,
            lambda: self.name("integer") + " % 7",
            lambda: f"table[{self.index(16)}]",
            lambda: f"columns[{self.index('K')}, i]",
            lambda: f"clip({part()} {self.pick('+', '-', '*')} {part()}, -50, 50)",
            lambda: f"clip({part()} {self.pick('+', '-', '*')} {part()}, -50, 50)",
            lambda: f"where({self.test(0)}, {part()}, {part()})",
            lambda: f"{part()} if {self.test(0)} else {part()}",
            lambda: f"find({self.pick('rows[i]', 'columns[:, i]', 'table')}, {part()})",
            lambda: f"sum({self.pick('rows[i]', 'columns[:, i]', *self.names['array'])})",
            lambda: f"sum(table[: {self.index(16)}] * {part()}) % 9",
            lambda: f"sum(cummax(table[: {self.index(16)}] * {part()})) % 9",
            lambda: f"max(cumsum(table[: {self.integer()} % 16 + 1], 0)) % 9",
        )
        return f"{self.dtype}({chosen})"

    def test(self, depth=1):
        return self.pick(
            lambda: f"{self.value(depth)} {self.pick('<', '>=', '!=')} {self.value(0)}",
            lambda: f"{self.value(depth)} {self.pick('<', '>=')} {self.value(0)}",
            lambda: f"{self.name('integer')} % 3 == 1",
            lambda: f"-1 < {self.value(0)} <= {self.value(depth)}",
            lambda: f"({self.test(0)} {self.pick('and', 'or')} {self.test(depth)})",
            lambda: f"{self.name('flag')}" if self.names["flag"] else "K > 2",
        )

    def declare(self):
        name, sort = self.fresh(), self.pick(*self.names, "variable")
        right = {"integer": self.integer, "flag": self.test}.get(sort, self.value)()
        if sort == "array":
            right = f"astype(table[{self.pick('1:5', '3:11:2')}] + {right}, {self.dtype})"
        self.names[sort] = [*self.names[sort], name]
        return f"{'let' if sort in ('value', 'integer') else 'var'} {name} = {right}"

    def store(self):
        if self.names["flag"] and self.rng.random() < 0.2:
            return f"{self.name('flag')} = {self.test()}"
        place = self.pick(*self.names["variable"] * 2, *self.names["array"], *[self.element] * 3)
        return f"{place} = {'u8' if 'flags' in place[:5] else self.dtype}({self.value()})"

    def accumulate(self):
        name = self.pick(*self.updates)
        rows = ["1, 3", "0, 2:5", lambda: f"1, {self.index(16)}", "0, ids[i : i + 1]"]
        index, named = "0" if name == "total" else self.pick(*rows), ""
        # The checker does not see that two scans, loops or branches are equal.
        if re.search(r"cum|find| (if|and|or|<) ", index):
            at = self.fresh()
            index, named = f"1, {at}", f"let {at} = {index.removeprefix('1, ')}; "
        place = f"{name}[{index}]"
        return named + self.updates[name].replace("@", place).replace("?", self.value())

    def loop(self, depth):
        name, outer = self.fresh(), self.jumps
        self.jumps = ["break", "continue"]
        limit = self.pick("3", "K", lambda: self.index(5))
        head = self.pick(
            f"for {name} in range({limit}) {{",
            f"for {name} in range({limit}, 6, 2) {{",
            f"var {name} = 0; while {name} < {limit} and {self.test()} {{ {name} += 1;",
        )
        text = f"{head} {self.block(depth, name)} }}"
        self.jumps = outer
        return text

    def statement(self, depth):
        simple = [self.declare, self.store, self.store] + [self.accumulate] * bool(self.updates)
        if self.strays:
            simple.append(lambda: f"assert {self.value()} != limit + 4 or i < {self.pick(2, 20)}")
        if not depth:
            return self.pick(*simple)
        block = lambda: self.block(depth - 1)  # noqa: E731
        jump = lambda: self.pick(*self.jumps, self.store)  # noqa: E731
        return self.pick(
            *simple,
            lambda: f"if {self.test()} {{ {block()} }}",
            lambda: f"if {self.test()} {{ {block()} }} else {{ {block()} }}",
            lambda: f"if {self.test()} {{ {jump()} }}",
            lambda: f"if {self.test()} {{ {self.store()}; {jump()} }} else {{ {block()} }}",
            lambda: self.loop(depth - 1),
            lambda: self.loop(depth - 1),
        )

    def block(self, depth, counter=None):
        outer = dict(self.names)
        if counter:
            self.names["integer"] = [*self.names["integer"], counter]
        lines = [self.statement(depth) for _ in range(self.rng.randint(1, 3))]
        self.names = outer
        return "\n".join(lines)

    def kernel(self, name):
        parameters = [f"{p}: {self.dtype}[{shape}]" for p, shape in INPUTS.items()]
        parameters += [f"inout {p}: {self.dtype}[{shape}]" for p, shape in OUTPUTS.items()]
        lines = [self.declare() for _ in range(3)] + [self.statement(3) for _ in range(2)]
        lines += [self.accumulate() for _ in self.updates]
        kept = self.names["variable"][:2] + [f"{array}[1]" for array in self.names["array"]]
        lines.append(f"y[i] += {' + '.join(['1', *kept])}")
        return (
            f"kernel {name}[N, K]({', '.join(parameters)}, inout flags: u8[N], ids: i32[N],"
            f" limit: i64) requires K > 0 {{\n{self.head} i in range(N) {{\n"
            + "\n".join(lines)
            + "\n}\n}\n"
        )


def draw_call(dtype, rng, given=()):
    sizes = {"N": rng.choice(COUNTS), "K": rng.integers(1, 5)} | dict(given)

    def tensor(shape, dtype, low=-3):
        return rng.integers(low, 6, eval(f"[{shape}]", sizes.copy())).astype(dtype)

    return [
        *((name, False, tensor(shape, DTYPES[dtype])) for name, shape in INPUTS.items()),
        *((name, True, tensor(shape, DTYPES[dtype])) for name, shape in OUTPUTS.items()),
        ("flags", True, tensor("N", "uint8", 0)),
        ("ids", False, tensor("N", "int32", 0)),
        ("limit", False, np.array(rng.integers(0, 2), "int64")),
        *((name, False, np.array(size, "int64")) for name, size in sizes.items()),
    ]


def samples(seed, rng, count=KERNELS):
    """Each has a schedule that puts its outer loop in gangs of some shape."""
    bodies = {f"k{n}": Body(seed * count + n) for n in range(count)}
    return {
        name: Sample(
            body.kernel(name),
            partial(draw_call, body.dtype),
            "N",
            helpers=FIND,
            schedule=f"kernel {name}\n  i gang = always\n  i unroll = {rng.choice([1, 2, 3, 4])}\n",
        )
        for name, body in bodies.items()
    }


def try_seed(harness, seed, flags):
    """Returns how many calls failed a check, and what went wrong."""
    rng = np.random.default_rng(seed)
    kernels = samples(seed, rng)
    source, schedule = harness.folder / "gangs.kdsl", harness.folder / "gangs.schedule"
    source.write_text(source_of(kernels))
    schedule.write_text("".join(kernel.schedule for kernel in kernels.values()))
    forced = () if harness.on_gpu else ("--schedule", schedule)
    flags += [(), forced, (*forced, "--schedule-seed", str(seed))][min(seed % 4, 2)]
    done, command = harness.build(source, flags)
    # A loop that cannot be in gangs leaves its lines of the schedule unused, which is a warning.
    sharing = sum(
        bool(re.search(r"\b(total|bins)\b", kernel.text.partition("\n")[2]))
        for kernel in kernels.values()
    )
    if done.returncode or done.stderr.count(b"`i gang`") > (KERNELS + sharing) // 2:
        return 0, [f"FAIL seed {seed}: {done.stderr.decode()[-2000:]}"]
    calls = [(name, kernel.call(rng)) for name, kernel in kernels.items() for _ in range(8)]
    refused, differing = compare(harness, source, command, calls)
    failures = {}
    for name, arguments, run, right in differing:
        failures[name] = (
            f"FAIL seed {seed} {scalars(arguments)} {flags}\n{kernels[name].text}{run}\n{right}"
        )
    return refused, list(failures.values())


if __name__ == "__main__":
    failed, _ = try_seeds(__doc__, try_seed, KERNELS, "calls failed a check")
    sys.exit(bool(failed))
