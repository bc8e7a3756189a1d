"""Random control flow, and whole programs: `generate(seed, strict)`."""

import math
import random
import re
from dataclasses import replace

import operations
import ranges
from nodes import indexed
from program import (
    Expr,
    Extent,
    Jump,
    Program,
    Statement,
    run_block,
    run_iteration,
)
from shapes import Variable, Window
from statements import Statements
from thresholds import TUNED

# Each side of every vector width and likely unroll.
EDGES = [*range(10), 1, 70, *(n + d for n in (12, 16, 24, 32, 48, 64) for d in (-1, 0, 1))]
# Each side of what a warp, a block or a few blocks take at once on a GPU.
GPU_EDGES = [2**k + d for k in range(7, 17) for d in (-8, -1, 0, 0, 1, 8)]
MOST_TRIPS = 72

# Pairs of places that two iterations `i` share, in a tensor with twice as many rows and two more.
RACES = [
    ("i", "i + 1"),
    ("i + 1", "i"),
    ("i", "0"),
    ("i // 2", "i // 2"),
    ("i % 3", "i % 3"),
    ("2 * i", "i"),
    ("i", "R - 1 - i"),
    ("2 * i:2 * i + 3", "2 * i:2 * i + 3"),
    ("i:i + 2", "i + 1"),
    ("i", ":"),
    ("i::2", "i"),
]


def for_loop(header, name, python_range, body):
    def meaning(names, values, block):
        for names[name] in values:
            if not run_iteration(names, block):
                break

    return Statement(header, (Expr("", meaning=python_range),), meaning, (tuple(body),))


class Generator(Statements):
    def block(self, count):
        return [statement for _ in range(count) for statement in self.statement()]

    def stores(self, scope, count):
        """A block that ends in a store."""
        outer, self.scope = self.scope, scope
        body = self.block(count) + self.update()
        self.scope = outer
        return body

    def condition(self):
        if self.scope.indices and self.chance(0.5):
            relation = self.pick(["% 2 ==", "% 3 !=", ">", "<=", "=="])
            test = f"{self.pick(self.scope.indices)[0]} {relation} {self.pick([0, 1, 5])}"
            x = Expr("({})", (Expr(test),), lambda truth: ranges.point("bool", truth), "bool", ())
        else:
            x = self.value("bool", (), self.pick([1, 1, 2]))
        if self.chance(0.8):
            return x
        word, other = self.pick(["and", "or"]), self.parameter("scalar", "bool", ())
        operation = operations.AND if word == "and" else operations.OR
        return Expr(
            f"({{}} {word} not {{}})",
            (x, other),
            lambda a, b: operation.apply(a, ranges.invert(b)),
            "bool",
            (),
        )

    def branch(self):
        def choose(names, condition, body, otherwise):
            run_block(names, body if condition.decided() else otherwise)

        def jump(_):
            raise Jump(word)

        self.writable()
        condition, word = self.condition(), self.pick(["break", "continue"])
        jumps = self.scope.may_jump and self.chance(0.6)
        body = (
            [] if jumps and self.chance(0.5) else self.stores(self.scope.inner(), self.pick([0, 1]))
        )
        body += [Statement(word, (), jump)] * jumps
        otherwise = self.stores(self.scope.inner(), 0) if self.chance(0.4) else []
        return [Statement("if {}", (condition,), choose, (tuple(body), tuple(otherwise)))]

    def repeat(self):
        """A `while` whose counter steps first, so that a `continue` is safe."""
        if self.scope.trips * 4 > MOST_TRIPS:
            return []
        self.writable()
        name, count = self.fresh("n"), self.pick([0, 1, 2, 4])

        def meaning(names, _, body):
            for _ in range(count):
                if not run_iteration(names, body):
                    break

        body = self.stores(
            self.scope.inner(trips=self.scope.trips * 4, may_jump=True), self.pick([0, 1])
        )
        step = Statement(f"{name} += 1", (), lambda _: None)
        form = f"var {name} = 0\nwhile {name} < {{}}"
        return [Statement(form, (Expr(str(count)),), meaning, ((step, *body),))]

    def open_loop(self, extent, covering):
        """Enters a loop along an axis. Gives its name, its range, and any window's extent."""
        name, scope, length = self.fresh("j"), self.scope, self.value_of(extent)
        room = MOST_TRIPS // scope.trips
        if length <= room and self.chance(0.6):
            scope.trips *= max(length, 1)
            scope.indices.append((name, extent))
            if self.chance(0.5):  # A triangle: the part of the axis before or after this index.
                ends = [("0", name), ("0", f"{name} + 1"), (name, extent), (f"{name} + 1", extent)]
                start, stop = self.pick(ends)
                part = Extent(f"({stop} - ({start}))", 1)
                self.largest[part.base] = length
                scope.windows[part] = Window(extent, start, str(stop), math.inf, None)
            partial = [f"1, {extent}", f"0, {extent}, 2", f"{extent} - 1, -1, -3"] * (not covering)
            return name, self.pick([str(extent)] * 4 + [f"{extent} - 1, -1, -1"] + partial), None
        step = self.pick(
            [n for n in (2, 3, 4, 7, 8, 16, 24, 32, 64, 100, 128) if n * room >= length][:7]
            or [length]
        )
        scope.trips *= max(-(-length // step), 1)
        counts_tiles = self.chance(0.6)
        start = f"{name} * {step}" if counts_tiles else name
        stop = f"minimum({start} + {step}, {extent})"
        part = Extent(f"({stop} - {start})", 1)
        self.largest[part.base] = min(step, length)
        scope.windows[part] = Window(extent, start, stop, step, name if counts_tiles else None)
        return name, f"cdiv({extent}, {step})" if counts_tiles else f"0, {extent}, {step}", part

    def loop(self):
        """A serial loop, which may update anything in scope."""
        variable, outer = self.writable(), self.scope
        extents = [e for e in (variable.expr.shape if variable else ()) if e not in outer.windows]
        extent = (
            self.pick(extents) if extents and self.chance(0.7) else Extent(self.pick(self.sizes), 1)
        )
        if extent.offset and self.chance(0.6):
            extent = extent._replace(offset=self.random.randint(0, extent.offset))
        self.scope = outer.inner(may_jump=True)
        name, bounds, _ = self.open_loop(extent, covering=False)
        body = self.stores(self.scope, self.pick([0, 1, 1, 2]))
        self.scope = outer
        return [for_loop(f"for {name} in range({bounds})", name, f"range({bounds})", body)]

    def sweep(self):
        """Nested loops, mostly parallel, each iteration of which fills its own part of a tensor."""
        outer, is_new = self.scope, not self.scope.depth and self.chance(0.7)
        if is_new:
            x = self.parameter("out", self.dtype(), self.shape() or (self.extent(),))
            variable = Variable(x, x.form, True)
        else:
            variable = self.writable()
        axes = [
            a
            for a, e in enumerate(variable.expr.shape if variable else ())
            if e not in outer.windows
        ]
        if not axes:
            return []
        x = variable.expr
        axes = axes[: self.pick([1, 1, 2, 3])] if self.chance(0.7) else self.random.sample(axes, 1)
        others = [v._replace(writable=False) for v in outer.variables if v.root != variable.root]
        self.scope = outer.inner(variables=others, may_jump=False)
        loops = [(axis, *self.open_loop(x.shape[axis], covering=True)) for axis in axes]

        parts = {axis: part for axis, _, _, part in loops if part}
        numbers = {axis: name for axis, name, _, part in loops if not part}
        place = self.windowed(x, tuple(parts.get(a, e) for a, e in enumerate(x.shape)), own=True)
        kept = [extent for axis, extent in enumerate(place.shape) if axis not in numbers]
        place = indexed(place, (numbers.get(axis, ":") for axis in range(len(x.shape))), kept)
        own = Variable(place, variable.root, True)
        self.scope.variables += [own] * (not is_new)
        body = self.block(self.pick([0, 0, 1, 2]))
        body += self.staging(place) if self.chance(0.4) else []
        body.append(self.assignment(place, self.stored_value(place)))
        self.scope.variables.append(own)
        body += self.stores(self.scope, self.pick([0, 0, 1])) if self.chance(0.3) else []

        self.scope = outer
        outer.variables += [variable] * is_new
        for _, name, bounds, _ in reversed(loops):
            header = "parallel " * self.chance(0.75) + f"for {name} in range({bounds})"
            body = [for_loop(header, name, f"range({bounds})", body)]
        return body

    def race(self):
        """A parallel loop with other work too, where one iteration writes what another uses."""
        outer, name = self.scope, self.fresh("j")
        rest = self.shape()[:2]
        y = self.parameter("inout", self.dtype(), (Extent("R", 2, 2), *rest))
        self.scope = outer.inner(variables=[v._replace(writable=False) for v in outer.variables])
        body = self.block(self.pick([0, 1]))
        written, touched = (f"{y}[{text.replace('i', name)}]" for text in self.pick(RACES))
        other = self.fresh("t")
        second = self.pick([f"{touched} = {{0}}", f"var {other} = {touched}"])
        lines = self.random.sample([f"{written} = {{0}}", second], 2)
        body.append(Statement("\n".join(lines), (self.value(y.dtype, rest, 1),), None, races=True))
        self.scope = outer
        return [for_loop(f"parallel for {name} in range(R)", name, "range(R)", body)]

    def statement(self):
        nests = self.scope.depth < 2
        makers = {
            self.output: 6,
            self.let: 5,
            self.update: 4,
            self.var: 2,
            self.sweep: 4 * nests,
            self.loop: 2.5 * nests,
            self.branch: (4 if self.scope.may_jump else 1) * (self.scope.depth < 3),
            self.repeat: 0.5 * nests,
            self.alias: 1,
            self.exchange: 1,
            self.scatter: 1.2,
            self.grid_copy: 0.6,
            self.shared_bytes: 0.8,
            self.hand_placed: 0.4 * (not self.scope.depth and not self.on_chip_bytes),
        }
        return self.random.choices(list(makers), list(makers.values()))[0]()

    def size_within(self, low, high):
        tuned = self.pick([size for size in TUNED if low <= size <= high])
        return self.pick([tuned, self.random.randint(low, high)])

    def choose_sizes(self):
        """Mostly small. One program in five is large enough to be tiled, packed and threaded."""
        self.sizes = {name: self.pick(EDGES) for name in "MNK"[: self.pick([1, 2, 2, 3, 3])]}
        self.budget = 12_000
        if self.on_gpu and self.chance(1 / 4):
            name = self.pick(list(self.sizes))
            self.sizes[name] = size = self.pick(GPU_EDGES[: self.pick([24, 42, None])])
            self.budget = max(self.budget, min(20 * size, 160_000))
            for other in sorted(set(self.sizes) - {name}):
                self.sizes[other] = self.pick([n for n in EDGES if n * size <= self.budget])
        elif self.chance(1 / 10 if self.on_gpu else 1 / 5):
            self.budget = 160_000
            if self.chance(0.5):
                self.sizes["M"] = self.size_within(300, self.pick([1000, 1100, 5000, 40_000]))
            else:
                self.sizes = {name: self.size_within(60, 400) for name in self.sizes}
        self.largest |= self.sizes

    def requirements(self):
        """Facts that happen to hold, for the compiler to use."""
        for name, size in self.sizes.items():
            facts = [f"{name} <= {size + self.pick([0, 1, 40])}"]
            facts += [f"{name} % {unit} == 0" for unit in (2, 8, 16) if size % unit == 0]
            facts += [f"{name} >= 1"] * (size >= 1)
            yield from [self.pick(facts)] * self.chance(0.1)

    def program(self, seed):
        self.choose_sizes()
        flaw = self.random.random()
        self.strays_wanted, races = flaw < 0.08, flaw > 0.97
        count = self.pick([1, 1, 1, 2] if self.budget > 12_000 else [1, 1, 1, 1, 2, 2, 3])
        body = self.block(count) + (self.race() if races else [])
        # Whatever is left in local storage is shown, or a wrong store to it would go unseen.
        for variable in list(self.scope.variables):
            shown = variable.root[0] in "vb" or (variable.root[0] == "t" and self.chance(0.6))
            body += self.output(variable.expr) if shown else []
        text = "\n".join(line for statement in body for line in statement.lines())
        if not any("out" in p.role and re.search(rf"\b{p.name}\b", text) for p in self.parameters):
            body += self.output()
        constants = frozenset(name for name in self.sizes if self.chance(0.3) and not races)
        sizes = self.sizes | {"R": 9} if races else self.sizes
        parameters, requirements = tuple(self.parameters), tuple(self.requirements())
        return Program(seed, tuple(body), parameters, sizes, constants, requirements, self.strays)


def generate(seed, strict, on_gpu=False):
    """`strict` is whether the program will be compiled with --strict-fp."""
    return Generator(seed, strict, on_gpu).program(seed)


def smaller_runs(program):
    """The same source with other run-time sizes, none larger, so that it stays affordable."""
    rng, seen = random.Random(program.seed), [program.sizes]
    for _ in range(0 if program.races() else 2):
        sizes = dict(program.sizes)
        for name in sorted(set(sizes) - program.constants):
            sizes[name] = rng.choice(
                [size for size in [*EDGES, sizes[name]] if size <= sizes[name]]
            )
        if sizes not in seen:
            seen.append(sizes)
            yield replace(program, sizes=sizes)
