"""Random declarations and stores. Each maker returns a list of statements, perhaps empty."""

import re

import numpy as np
import operations
import ranges
from dtypes import BYTES, KIND, NUMPY
from expressions import Expressions
from nodes import astype, indexed, transposed
from program import (
    Expr,
    Extent,
    Statement,
    checked_indices,
    name_of,
    store,
    tuple_text,
)
from shapes import Variable

BUFFER_BYTES = 4096


def binding(form, name, x, finish):
    return Statement(form, (x,), lambda names, value: names.update({name: finish(value)}))


def bytes_as(dtype):
    return lambda data, part: ranges.point(dtype, data[part].view(NUMPY[dtype]))


def scatter(place, selection, value, operation):
    """Stores in index order. Round `n` takes the `n`th occurrence of each element."""
    numbers = np.arange(place.low.size).reshape(place.low.shape)[selection]
    value = value.map(lambda array: np.broadcast_to(array, numbers.shape).ravel())
    numbers, flat = numbers.ravel(), place.map(np.ravel).copy()
    pending = np.arange(numbers.size)
    while pending.size:
        targets, first = np.unique(numbers[pending], return_index=True)
        new = ranges.Range(value.dtype, value.low[pending[first]], value.high[pending[first]])
        if operation:
            new = operation.apply(
                ranges.Range(flat.dtype, flat.low[targets], flat.high[targets]), new
            )
        new = ranges.convert(new, place.dtype)
        flat.low[targets], flat.high[targets] = new.low, new.high
        pending = np.delete(pending, first)
    store(place, flat.map(lambda array: array.reshape(place.low.shape)))


class Statements(Expressions):
    def __init__(self, seed, strict, on_gpu):
        super().__init__(seed, strict, on_gpu)
        self.on_chip_bytes = 0

    def depth(self):
        return self.pick([0, 1, 1, 1, 2, 2] if self.scope.depth else [1, 1, 2, 2, 2, 3, 3])

    def declare(self, letter, x, writable, root=None):
        name = self.fresh(letter)
        self.unread.add(root or name)
        self.scope.variables.append(
            Variable(name_of(name, x.dtype, x.shape), root or name, writable)
        )
        return name

    def let(self):
        """A value. Of a view it is a snapshot, by its bare name or by `copy`."""
        if self.scope.variables and self.chance(0.25):
            x = self.pick(self.scope.variables).expr
        else:
            x = self.value(self.dtype(), self.shape(), self.depth())
        if x.is_view and x.operands:
            x = Expr("copy({})", (x,), ranges.Range.copy, x.dtype, x.shape)
        name = self.declare("t", x, False)
        return [binding(f"let {name} = {{}}", name, x, ranges.Range.copy)]

    def var(self):
        dtype, shape = self.dtype(), self.shape()
        x = self.full(dtype, shape) if self.chance(0.3) else self.exact(dtype, shape, self.depth())
        if dtype in ("f32", "c64") and x.operands:  # One that is so by default takes no f64.
            x = astype(x, dtype)
        name = self.declare("v", x, True)
        return [binding(f"var {name} = {{}}", name, x, ranges.Range.copy)]

    def writable(self):
        """Storage in scope; or a new `inout`, unless threads would share it."""
        choices = [
            v for v in self.scope.variables if v.writable and self.affordable(v.expr.shape, 2)
        ]
        if choices and (self.scope.depth or self.chance(0.7)):
            return self.pick(choices)
        if self.scope.depth:
            return None
        shape = tuple(
            self.padded(e) if self.chance(0.5) and not e.offset else e for e in self.shape()
        )
        x = self.parameter("inout", self.dtype(), shape)
        self.scope.variables.append(Variable(x, x.form, True))
        return self.scope.variables[-1]

    def narrowed(self, x):
        """Some part of `x`, as a view."""
        items, shape = [], []
        for extent in x.shape:
            part = extent
            if self.chance(0.6) and (extent.base or extent.offset > 1):
                part = Extent(extent.base, min(extent.scale, 1), int(not extent.base))
                part = part.plus(
                    self.random.randint(0, (extent.offset - part.offset) // max(extent.scale, 1))
                )
            windows = [e for e, w in self.scope.windows.items() if w.parent == extent]
            part = self.pick(windows) if windows and self.chance(0.6) else part
            if self.chance(0.6 if self.scope.indices else 0.1) and (item := self.position(extent)):
                items.append(item)
            else:
                item = self.cut(extent, part)
                items.append(item or ":")
                shape.append(part if item else extent)
        x = indexed(x, items, shape)
        return (
            transposed(x, self.random.sample(range(len(shape)), len(shape)))
            if self.chance(0.15)
            else x
        )

    def alias(self):
        variable = self.writable()
        x = variable and self.narrowed(variable.expr)
        if not x or not x.shape:
            return []
        name = self.declare("a", x, True, variable.root)
        form = f"let {name} = {{}}" + "[...]" * (not x.operands)
        return [binding(form, name, x, lambda view: view)._replace(places=1)]

    def stored_value(self, place, variable=None):
        """What to store. It often reads the storage that it goes to, and has another dtype."""
        dtype = self.dtype() if self.chance(0.3) else place.dtype
        dtype = dtype if KIND[dtype] <= KIND[place.dtype] else place.dtype
        if self.chance(0.05):
            return self.literal(place.dtype)
        outer = self.scope
        if variable and self.chance(0.5):
            self.scope = outer.inner(variables=[*outer.variables, *[variable] * 3])
        x = self.value(dtype, place.shape, self.depth())
        self.scope = outer
        # A block's own values are seen only through what it stores.
        for local in outer.variables[-2:]:
            if outer.depth and local.root in self.unread:
                x = self.mixed(x, self.read(local, dtype, place.shape))
        return x

    def step(self, form, place, operands, combine, symbol):
        """Stores `combine(view, *values)`. The compiler may reorder what a loop accumulates."""
        trips = self.scope.trips
        in_loop = trips > 1 or bool(self.scope.windows or self.scope.indices)
        may_move = in_loop and not self.strict and symbol in ("+", "-", "*")

        def meaning(_, view, *values):
            result = ranges.convert(combine(view, *values), view.dtype)
            if may_move:
                *others, term = sorted(values, key=view.equals, reverse=True)
                if all(map(view.equals, others)):
                    result = ranges.accumulated(result, view, term, trips, symbol == "*")
            store(view, result)

        return Statement(form, (place, *operands), meaning, places=1)

    def assignment(self, place, x):
        form = "assign({}, {})" if place.shape and self.chance(0.05) else "{} = {}"
        if found := re.fullmatch(r"\({} ([-+*]) {}\)", x.form):
            form = form.format("{}", x.form)
            return self.step(form, place, x.operands, lambda _, *xs: x.meaning(*xs), found[1])
        return Statement(form, (place, x), lambda _, view, value: store(view, value), places=1)

    def accumulation(self, dtype, x):
        """The operation of `place op= x`, and `op`."""
        operation = self.operation(self.pick(operations.accumulating(dtype)))
        if (
            not operation.computed_in([dtype, x.dtype])
            or KIND[operation.computed_in([dtype, x.dtype])] > KIND[dtype]
        ):
            return None, ""
        return operation, operation.form.split()[1]

    def update(self):
        if not (variable := self.writable()):
            return self.var()
        place = self.narrowed(variable.expr)
        x = self.stored_value(place, variable)
        operation, symbol = self.accumulation(place.dtype, x)
        if not operation or self.chance(0.5):
            return [self.assignment(place, x)]
        return [self.step(f"{{}} {symbol}= {{}}", place, (x,), operation.apply, symbol)]

    def exchange(self):
        variables = [self.writable(), self.writable()]
        if not all(variables):
            return []
        places = [self.narrowed(variable.expr) for variable in variables]
        values = [
            self.stored_value(place, other)
            for place, other in zip(places, variables[::-1], strict=True)
        ]

        def meaning(_, first, second, a, b):
            a, b = a.copy(), b.copy()
            store(first, a)
            store(second, b)

        return [Statement("({}, {}) = ({}, {})", (*places, *values), meaning, places=2)]

    def scatter(self):
        variable = self.writable()
        if not variable or not variable.expr.shape:
            return []
        x = variable.expr
        axis = self.random.randrange(len(x.shape))
        axes = x.shape[axis : axis + self.pick([1, 1, 2])]
        others = x.shape[:axis] + x.shape[axis + len(axes) :]
        count = self.extent(others)
        if (
            any(extent in self.scope.windows for extent in axes)
            or self.value_of(count) * self.scope.trips > 400
        ):
            return []
        indices = [self.indices((count,), extent) for extent in axes]
        value = self.stored_value(
            x._replace(shape=(*others[:axis], count, *others[axis:])), variable
        )
        operation, symbol = self.accumulation(x.dtype, value) if self.chance(0.6) else (None, "")

        def meaning(_, place, new, *positions):
            scatter(place, checked_indices(place, axis, positions), new, operation)

        items = [":"] * axis + [f"{{{number + 2}}}" for number in range(len(axes))]
        return [
            Statement(
                f"{{0}}[{', '.join(items)}] {symbol}= {{1}}",
                (x, value, *indices),
                meaning,
                places=1,
            )
        ]

    def output(self, x=None):
        if self.scope.depth:
            return self.update()
        dtype, shape = (x.dtype, x.shape) if x else (self.dtype(), self.shape())
        place = self.parameter("out", dtype, shape)
        statement = self.assignment(place, x or self.stored_value(place))
        self.scope.variables.append(Variable(place, place.form, True))
        return [statement]

    def staging(self, like):
        """A copy on chip, perhaps transposed, of a value whose extents have bounds."""
        dtype, shape = self.dtype(), like.shape
        bounds = [
            self.scope.windows[e].length if e in self.scope.windows else e.offset for e in shape
        ]
        if (
            not shape
            or any(e.base and e not in self.scope.windows for e in shape)
            or max(bounds) > 128
        ):
            return []
        self.on_chip_bytes += int(np.prod(bounds)) * BYTES[dtype] + 32
        if self.on_chip_bytes > 100_000:
            return []
        x = self.parameter("", dtype, shape)
        if len(shape) in (2, 3) and self.chance(0.5):
            order = tuple(reversed(range(len(shape))))
            name = self.declare("d", transposed(x, order), True)
            form = f"let {name} = empty_like({{0}}, buffer=sbuf, transpose_axes={order})\n"
            form += f"dma_transpose({name}, {{0}})"
            return [binding(form, name, x, lambda value: value.map(np.transpose).copy())]
        name = self.declare("d", x, True)
        region = self.pick(["sbuf", "vecin", "a1"])
        form = f"let {name} = empty_like({{0}}, buffer={region})\n{name} = {{0}}"
        return [binding(form, name, x, ranges.Range.copy)]

    def grid_copy(self):
        """Copies some cells of a grid, through a grid that packs them or straight."""
        variable = self.writable()
        if not variable or not variable.expr.shape:
            return []
        x, name = variable.expr, self.fresh("g")
        lengths = [self.pick([1, 2, 3, 4, 8, 16, 32]) for _ in x.shape]
        steps = [self.pick([1, 1, 2, 3]) for _ in x.shape]
        cells = f"{tuple_text(lengths)})[{', '.join(f'::{step}' for step in steps)}]"
        lines = [f"let {name} = tiles({{1}}, {cells}", f"let {name}_to = tiles({{0}}, {cells}"]
        if self.chance(0.6):
            lines += [
                f"let {name}_packed = empty_like({name})",
                f"{name}_packed = {name}",
                f"{name}_to = {name}_packed",
            ]
        else:
            lines += [f"{name}_to = {name}"]

        def meaning(_, place, value):
            grid = np.indices(place.low.shape, sparse=True)
            chosen = np.ones(place.low.shape, bool)
            for positions, length, step in zip(grid, lengths, steps, strict=True):
                chosen &= positions // length % step == 0
            store(place, ranges.where(ranges.point("bool", chosen), value, place))

        source = self.pick([self.parameter("", x.dtype, x.shape), indexed(x, ["::-1"], x.shape)])
        return [Statement("\n".join(lines), (x, source), meaning, places=2)]

    def plain_dtype(self):
        """One whose NumPy arrays have its own bytes, whatever those are."""
        dtype = self.pick([self.dtype(), self.dtype(), "i32", "u8"])
        return "u16" if dtype in ("bool", "bf16") else dtype

    def overlay(self, root, x):
        name = self.declare("a", x, True, root)
        return binding(f"let {name} = {{}}", name, x, lambda view: view)._replace(places=1)

    def shared_bytes(self):
        """A `buffer` that is filled, and then views of it that overlap, of several dtypes."""
        self.on_chip_bytes += BUFFER_BYTES
        if self.on_chip_bytes > 100_000:
            return []
        root = self.fresh("b")
        form = f"let {root} = buffer({BUFFER_BYTES})\n{root}.get(u8)[:] = {{}}"
        contents = self.parameter("", "u8", (Extent(offset=BUFFER_BYTES),))
        body = [binding(form, root, contents, lambda value: value.low.copy())]
        for _ in range(self.pick([2, 2, 3])):
            dtype, extent, offset = self.plain_dtype(), self.extent(), self.pick([0, 0, 32, 64])
            if offset + self.value_of(extent) * BYTES[dtype] > BUFFER_BYTES:
                extent = Extent(offset=self.random.randint(1, 70))
            part = Expr(f"s_[{offset}:{extent.times(BYTES[dtype]).plus(offset)}]")
            form = f"{root}.get({dtype}, {extent}, offset={offset})"
            x = Expr(form, (Expr(root), part), bytes_as(dtype), dtype, (extent,))
            body.append(self.overlay(root, x))
        return body + self.update() + self.update()

    def hand_placed(self):
        """An allocation in `sbuf` that is filled, and then others placed over parts of it."""
        self.on_chip_bytes += 256
        root = self.fresh("b")
        form = f"let {root} = ndarray((64, 256), u8, sbuf, address=(0, 0))\n{root} = {{}}"
        contents = self.parameter("", "u8", (Extent(offset=64), Extent(offset=256)))
        body = [binding(form, root, contents, lambda value: value.low.copy())]
        for _ in range(2):
            dtype, row, column = self.plain_dtype(), self.pick([0, 32]), self.pick([0, 16, 48])
            shape = self.random.randint(1, 32), self.random.randint(1, 208 // BYTES[dtype])
            part = np.s_[row : row + shape[0], column : column + shape[1] * BYTES[dtype]]
            form = f"ndarray({shape}, {dtype}, sbuf, address={row, column})"
            x = Expr(form, (Expr(root), Expr(str(part))), bytes_as(dtype), dtype)
            body.append(
                self.overlay(root, x._replace(shape=tuple(Extent(offset=n) for n in shape)))
            )
        return body + self.update() + self.update()
