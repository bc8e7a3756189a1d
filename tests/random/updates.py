#!/usr/bin/env python3
"""Tests random updates in place: their values against the interpreter, and how much work they do.

A stencil kernel sweeps its grids, often in a loop. A sparse one touches a few rows of its tables,
so its work must not depend on how many rows there are.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import work
from harness import CUDA, Harness, add_options
from sample import Sample
from schedules import answers

KERNELS = 10  # In a file.
RUNS = 3  # Of each kernel, with other sizes.
MARGIN = 3  # Of a grid, around what a stencil writes.
ROOM = 1 << 14
IDS = 8  # Every gathered index is below this.


class Stencil:
    """Statements on grids `a` and `b`, each of which reads at most MARGIN from where it writes."""

    def __init__(self, rng):
        self.rng = rng
        self.sizes = ["H", "W", "D"][: rng.choice([1, 2, 2, 3])]
        self.grids, self.names = rng.choice(["a", "ab"]), 0

    def window(self, shifts):
        ends = (f"{MARGIN + s}:{n} - {MARGIN - s}" for s, n in zip(shifts, self.sizes, strict=True))
        return f"[{', '.join(ends)}]"

    def inside(self):
        return self.window([0] * len(self.sizes))

    def value(self, timed):
        rng = self.rng
        low, high = rng.choice([(-1, 1), (-1, 1), (0, 2), (-3, 0), (0, 0), (-3, 3)])
        grids = rng.sample(self.grids, rng.randint(1, len(self.grids)))
        terms = [
            rng.choice(grids) + self.window([rng.randint(low, high) for _ in self.sizes])
            for _ in range(rng.randint(1, 4))
        ]
        extra = rng.choice(["1", "c" + self.inside(), *["i32(t)", "pulse[t]"] * timed])
        return f"({' + '.join(terms)}) * 3 + {extra}"

    def chain(self, name, value):
        """Many values that are too dear to compute twice, for a sum and for a store."""
        steps = [f"let {name}_0 = {value}"]
        steps += [f"let {name}_{i + 1} = {name}_{i} // 3 * 5 + {i}" for i in range(9)]
        each = " + ".join(f"{name}_{i}" for i in range(10))
        return "; ".join([*steps, f"total = sum({name}_9) * 3 + 1", f"b{self.inside()} = {each}"])

    def statement(self, timed):
        rng, grid, other = self.rng, self.rng.choice(self.grids), self.rng.choice(self.grids)
        self.names += 1
        name, inside, value = f"v{self.names}", self.inside(), self.value(timed)
        lead = ":, " * rng.randrange(len(self.sizes))
        row, near = rng.choice([("0", "1"), ("1", "0"), ("2", "2")])
        return rng.choice(
            [
                *[f"{grid}{inside} = {value}"] * 5,
                f"{grid}{inside} += {value}",
                self.chain(name, value),
                f"let {name} = {value}; a{inside} = {name}; b{inside} -= {name}",
                f"let {name} = a * a * b // 7; {grid}{inside} = {name}"
                + self.window([1] * len(self.sizes)),
                f"var {name} = {grid}; {name}{inside} = {value}; {other} = {name}",
                *[f"{grid}[{lead}{row}] = {other}[{lead}{near}] + 1"] * 3,
                f"{grid}[H - 1] = {other}[{rng.choice(['H - 2', 'H - 2', '1'])}]",
                f"{grid} = {other} * 5 + {grid}",
                f"if n > 2 {{ {grid}{inside} = {value} }}",
                f"{grid}[n:] += {grid}[: H - n]",
                f"{grid}[: H - n] = {grid}[n:] * 3",
                f"{grid}[: H // 2] = {grid}[: H // 2 * 2 : 2]",
                f"{grid} += {grid}[{lead}{row}, None]",
                f"total += sum({grid}{inside} - {other}{inside})",
                f"let {name} = {value}; total = max({name} - a{inside}); a{inside} = {name}",
            ]
        )

    def source(self, name):
        timed = self.rng.random() < 0.6
        body = "\n    ".join(self.statement(timed) for _ in range(self.rng.randint(1, 3)))
        body = f"for t in range(T) {{\n    {body}\n}}" if timed else body
        grid = f"i32[{', '.join(self.sizes)}]"
        limits = " and ".join(f"{size} > {2 * MARGIN}" for size in self.sizes)
        return (
            f"kernel {name}(n: i64, pulse: i32[T], c: {grid}, inout a: {grid}, inout b: {grid},"
            f" inout total: i32[]) requires {limits} and n >= 0 and n < 6 {{\n{body}\n}}\n"
        )

    def call(self, rng, given=()):
        rows = rng.choice([7, 9, 40, 131, 131, 300]) * (9 if len(self.sizes) == 1 else 1)
        drawn = dict(zip(self.sizes, [rows, *rng.integers(7, 20, 2)], strict=False))
        sizes = {"T": rng.choice([0, 1, 2, 5, 11])} | drawn | dict(given)
        sizes |= {name: max(sizes[name], 2 * MARGIN + 1) for name in self.sizes}
        steps, *shape = sizes.values()
        tensors = {"pulse": [steps], "c": shape, "a": shape, "b": shape, "total": []}
        return arguments(rng, rng.integers(6), tensors, ("a", "b", "total"), sizes)


class Sparse:
    """Statements that each touch K rows, or fewer, of the V in the tables `a` and `b`."""

    def __init__(self, rng):
        self.rng, self.names = rng, 0
        self.row = rng.choice(["", ", D"])

    def rows(self, counter):
        """K rows of a table."""
        rng, table = self.rng, self.rng.choice("aab")
        start = rng.choice(["n", "1", *counter])
        return rng.choice(
            [
                f"{table}[ids]",
                f"{table}[ids]",
                f"{table}[ids[::-1]]",
                f"{table}[1:][ids]",
                f"{table}[::-1][ids]",
                f"{table}[minimum(ids + 1, {IDS})]",
                f"{table}[abs(b[ids{', 0' * bool(self.row)}]) % {IDS}]",
                f"{table}[{start} : {start} + K]",
                f"{table}[{start} : {start} + 1]",
                f"({table} * 2)[ids]",
                f"({table} * 2)[{start} : {start} + K]",
                f"(a - b)[{start}]",
                "(a * b * a * b + a // 3)[ids]" if self.row else "(a + b)[ids]",
                f"reshape({table}, [V, -1])[ids, 0{', None' * bool(self.row)}]",
            ]
        )

    def statement(self, counter):
        rng, table = self.rng, self.rng.choice("aab")
        self.names += 1
        name, start = f"v{self.names}", rng.choice(["n", "2", *counter])
        value = " + ".join(self.rows(counter) for _ in range(rng.randint(1, 2)))
        place = rng.choice([f"{table}[ids]", f"{table}[ids]", f"{table}[{start} : {start} + K]"])
        return rng.choice(
            [
                f"{place} = {value} * 3",
                f"{place} += {value}",
                f"a[ids * 3 % {IDS}] += {value}; b[ids * 3 % {IDS}] -= 1",
                f"{table}[{start} + 1] = ({table} * 2)[{start}]",
                f"let {name} = {value} + 1; {table}[{start}] = 5; {place} = {name}",
                f"let {name} = {value} + 1; for j in range(2) {{ {place} += {name} }}",
                f"let {name} = {value} + 1; {table}[ids] = 0; {table}[0] = sum({name})",
            ]
        )

    def source(self, name):
        counter = ["i"] * (self.rng.random() < 0.5)
        body = "\n    ".join(self.statement(counter) for _ in range(self.rng.randint(1, 3)))
        body = f"for i in range(K) {{\n    {body}\n}}" if counter else body
        table = f"i32[V{self.row}]"
        return (
            f"kernel {name}(n: i64, ids: i32[K], inout a: {table}, inout b: {table})"
            f" requires V > 2 * K + {IDS} and n >= 0 and n < 6{' and D > 0' * bool(self.row)}"
            f" {{\n{body}\n}}\n"
        )

    def call(self, rng, given=()):
        drawn = {"K": rng.choice([0, 1, 5, 33, 300]), "D": rng.integers(1, 20)} | dict(given)
        count = drawn["K"]
        shape = [2 * count + IDS + 3, drawn["D"]][: 1 + bool(self.row)]
        sizes = {"K": count, **dict(zip("VD", shape, strict=False))}
        return arguments(
            rng, rng.integers(6), {"ids": [count], "a": shape, "b": shape}, "ab", sizes
        )


def arguments(rng, n, tensors, written, sizes):
    """The C arguments, each with its name and whether it is written."""
    return [
        ("n", False, np.array(n, "int64")),
        *((name, name in written, rng.integers(0, IDS, s, "int32")) for name, s in tensors.items()),
        *((name, False, np.array(size, "int64")) for name, size in sizes.items()),
    ]


def small_waves(kdsl, source, rng):
    """A schedule that gives every kernel its waves at any size, with tiles of a few rows."""
    command = [kdsl, "check", source, "--dump", "decisions"]
    lines = []
    for line in subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout.split(
        "\n"
    ):
        if line.startswith("kernel"):
            lines.append(line)
        elif " wave = " in line:
            stage = line.split()[0]
            lines += [f"{stage} wave = always", f"{stage} tile = {rng.choice([1, 9, 40])}"]
    path = source.with_suffix(".waves")
    path.write_text("\n".join([*lines, ""]))
    return path


def wrong_values(harness, source, kernels, seed):
    rng, kdsl = np.random.default_rng(seed), harness.kdsl
    calls = [(name, kernel.call(rng)) for name, kernel in kernels.items() for _ in range(RUNS)]
    wanted = list(answers([harness.runners / "interpreted", source, "1"], calls, 1))
    at_random = ["--schedule-seed", str(seed + 1)] * (seed % 2)
    library = source.with_suffix(".so")
    if harness.on_gpu:
        configurations = [[CUDA, *at_random]]
    else:
        configurations = [at_random, ["--schedule", small_waves(kdsl, source, rng)]]
    for flags in configurations:
        subprocess.run([kdsl, "build", source, "--verify", *flags, "-o", library], check=True)
        got = answers([*harness.runner, library, *harness.ways], calls, len(harness.ways))
        for (name, call), right in zip(calls, wanted, strict=True):
            runs = list(islice(got, len(harness.ways)))
            if not all(all(map(np.array_equal, outputs, right)) for outputs in runs):
                sizes = " ".join(f"{key}={a}" for key, _, a in call if a.dtype == "int64")
                yield name, f"wrong value with {sizes} {' '.join(map(str, flags))}"


def excess_work(build, source, kernels):
    kdsl = build / "compiler/kdsl"
    sparse = [name for name, kernel in kernels.items() if isinstance(kernel, Sparse)]
    few, many = (
        work.prices(kdsl, source, {name: {"V": rows, "K": 4} for name in sparse})
        for rows in (32, 1 << 30)
    )
    for name in sparse:
        if work.exceeds(many[name], few[name]):
            yield name, f"{many[name]:g} cycles for a long table, and {few[name]:g} for a short one"


def draw(seed, count=KERNELS):
    rng = random.Random(seed)
    return {f"k{i}": rng.choice([Stencil, Stencil, Sparse])(rng) for i in range(count)}


def samples(seed, _, count=KERNELS):
    return {
        name: Sample(kernel.source(name), kernel.call, "HWDK", ROOM)
        for name, kernel in draw(seed, count).items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, cross=False)
    parser.add_argument("--seed", type=int, default=0, help="the first file of kernels")
    parser.add_argument("--count", type=int, default=6, help="how many files")
    options = parser.parse_args()
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        harness, source = Harness(options, folder), Path(folder, "updates.kdsl")
        for seed in range(options.seed, options.seed + options.count):
            kernels = draw(seed)
            texts = {name: kernel.source(name) for name, kernel in kernels.items()}
            source.write_text("".join(texts.values()))
            faults = dict(wrong_values(harness, source, kernels, seed))
            if not harness.on_gpu:
                faults |= dict(excess_work(options.build, source, kernels))
            for name, fault in faults.items():
                print(f"FAIL seed {seed}: {fault}\n{texts[name]}", flush=True)
            failed += len(faults)
    print(f"{options.count * KERNELS - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
