"""NumPy's answer, with room for exactly the freedom that the language gives an implementation.

A `Range` holds, for each element, the lowest and the highest result that a right implementation may
give. Most operations leave no freedom, and map points to points. Three things open a range: a math
function's bound in ULPs, a sum's order, and a product that may fuse into a sum. Rounding never
changes the order of two numbers, so what follows is found by applying it to the ends.

Zero of either sign is [-0.0, 0.0]. The float range [-inf, inf] is unknown, and admits NaN too. A
complex range is one range for each component.
"""

import itertools
from functools import reduce
from typing import NamedTuple

import numpy as np
from dtypes import BYTES, COMPLEX, COMPONENT, FLOAT, INTEGER, KIND, NUMPY, limits
from dtypes import convert as convert_array

WIDER = {"f32": np.float64, "f64": np.longdouble}


class UndecidedError(Exception):
    """The language allows several outcomes that no range describes, such as either branch."""


class Range(NamedTuple):
    dtype: str
    low: np.ndarray
    high: np.ndarray

    def map(self, rearrange):
        """Applies a view, or any other rearrangement, to both ends."""
        low = np.asarray(rearrange(self.low))
        high = low if self.low is self.high else np.asarray(rearrange(self.high))
        return Range(self.dtype, low, high)

    def copy(self):
        """A copy whose ends can be stored to apart."""
        return Range(self.dtype, self.low.copy(), self.high.copy())

    def parts(self):
        component = COMPONENT[self.dtype]
        return (
            Range(component, self.low.real, self.high.real),
            Range(component, self.low.imag, self.high.imag),
        )

    def equals(self, other):
        return self.low.tobytes() == other.low.tobytes()

    def is_point(self):
        return self.low is self.high or self.low.tobytes() == self.high.tobytes()

    def open(self):
        """Where there is more than one right answer."""
        if KIND[self.dtype] == COMPLEX:
            return np.logical_or(*(part.open() for part in self.parts()))
        if KIND[self.dtype] != FLOAT:
            return self.low != self.high
        return (self.low < self.high) | (
            np.signbit(self.low) & (self.low == 0) & ~np.signbit(self.high)
        )

    def unknown(self):
        """Where a float may be anything, NaN included."""
        if KIND[self.dtype] == COMPLEX:
            return np.logical_or(*(part.unknown() for part in self.parts()))
        return KIND[self.dtype] == FLOAT and (self.low == -np.inf) & (self.high == np.inf)

    def decided(self):
        if not self.is_point() and self.open().any():
            raise UndecidedError
        return self.low

    def admits(self, array):
        if KIND[self.dtype] == COMPLEX:
            real, imag = self.parts()
            return real.admits(array.real) & imag.admits(array.imag)
        inside = (self.low <= array) & (array <= self.high)
        if KIND[self.dtype] != FLOAT:
            return inside
        inside &= self.open() | (np.signbit(array) == np.signbit(self.low))
        return inside | self.unknown() | (np.isnan(self.low) & np.isnan(array))


def point(dtype, array):
    array = np.asarray(array).astype(NUMPY[dtype], copy=False)
    return Range(dtype, array, array)


def join(real, imag):
    dtype = "c64" if real.dtype == "f32" else "c128"
    low, high = (np.empty(np.broadcast(real.low, imag.low).shape, NUMPY[dtype]) for _ in range(2))
    low.real, low.imag, high.real, high.imag = real.low, imag.low, real.high, imag.high
    return Range(dtype, low, high)


def forget(x, where):
    """Makes some elements unknown."""
    if not np.any(where):
        return x
    if KIND[x.dtype] == COMPLEX:
        return join(*(forget(part, where) for part in x.parts()))
    lowest, highest = limits(x.dtype)
    return Range(x.dtype, np.where(where, lowest, x.low), np.where(where, highest, x.high))


def anything(dtype, shape):
    return forget(point(dtype, np.zeros(shape)), True).copy()


def either_zero(x, where=True):
    """Lets a zero have either sign."""
    if KIND[x.dtype] == COMPLEX:
        return join(*(either_zero(part, where) for part in x.parts()))
    if KIND[x.dtype] != FLOAT:
        return x
    zero = NUMPY[x.dtype].type(0)
    low = np.where(where & (x.low == 0), -zero, x.low)
    return Range(x.dtype, low, np.where(where & (x.high == 0), zero, x.high))


def between(dtype, low, high):
    """Rounds two ends to a dtype. If only one of them is NaN, nothing is known."""
    x = Range(dtype, np.asarray(low).astype(NUMPY[dtype]), np.asarray(high).astype(NUMPY[dtype]))
    return forget(x, (x.low != x.low) != (x.high != x.high))


def any_of(test, operands):
    return reduce(np.logical_or, map(test, operands))


def pointwise(dtype, function, *operands):
    """An operation about which nothing is assumed: known only where its operands are."""
    result = point(dtype, function(*(x.low for x in operands)))
    return (
        result
        if all(map(Range.is_point, operands))
        else forget(result, any_of(Range.open, operands))
    )


def corners(function, operands):
    """The least and greatest values at the corners. Any NaN is the greatest; all, the least."""
    ends = ([x.low] if x.is_point() else [x.low, x.high] for x in operands)
    values = [function(*corner) for corner in itertools.product(*ends)]
    return reduce(np.fmin, values), reduce(np.maximum, values)


def monotone(dtype, function, *operands):
    """An exactly specified operation that rises or falls with each operand."""
    if all(map(Range.is_point, operands)):
        return point(dtype, function(*(x.low for x in operands)))
    result = either_zero(between(dtype, *corners(function, operands)), any_of(Range.open, operands))
    return forget(result, any_of(Range.unknown, operands))


def widened(dtype, low, high, ulps, scale=None):
    """From ends in a wider type, each moved outward by ULPs of itself, or of `scale`."""
    info = np.finfo(NUMPY[dtype])

    def margin(end):
        size = np.abs(end) if scale is None else scale
        exponent = np.maximum(np.frexp(size)[1] - 1, info.minexp) - info.nmant
        return np.where(np.isfinite(size) & (size != 0), np.ldexp(WIDER[dtype](ulps), exponent), 0)

    return between(dtype, low - margin(low), -(-high - margin(high)))


def approximate(function, ulps, *operands):
    """A monotone math function, within `ulps` of its value in a wider type."""
    dtype = operands[0].dtype
    ends = corners(lambda *xs: function(*(x.astype(WIDER[dtype]) for x in xs)), operands)
    result = either_zero(widened(dtype, *ends, ulps), any_of(Range.open, operands))
    x = operands[0]
    if len(operands) == 1 and function(np.float64(-0.0)) != function(np.float64(0)):  # A pole.
        result = forget(result, x.open() & (x.low == 0))
    return forget(result, any_of(Range.unknown, operands))


def wave(function, x):
    """`sin` or `cos`, neither of which moves faster than its argument."""
    start, end = x.low.astype(WIDER[x.dtype]), x.high.astype(WIDER[x.dtype])
    value, width = function(start), np.where(start < end, end - start, 0)
    result = widened(x.dtype, value - width, -(-value - width), 3.5)
    return forget(either_zero(result, x.open()), width > 1)


def convert(x, dtype):
    if x.dtype == dtype:
        return x
    if KIND[dtype] == COMPLEX:
        parts = x.parts() if KIND[x.dtype] == COMPLEX else (x, point(x.dtype, 0))
        return join(*(convert(part, COMPONENT[dtype]) for part in parts))
    if dtype == "bool":
        return invert(equal(x, point(x.dtype, 0)))
    wraps = KIND[x.dtype] == KIND[dtype] == INTEGER
    return (pointwise if wraps else monotone)(dtype, lambda a: convert_array(a, dtype), x)


def arithmetic(function, *operands):
    """Addition, subtraction or negation: integers wrap, and components are independent."""
    dtype = operands[0].dtype
    if KIND[dtype] == COMPLEX:
        parts = zip(*(x.parts() for x in operands), strict=True)
        return either_zero(join(*(arithmetic(function, *part) for part in parts)))
    return (monotone if KIND[dtype] == FLOAT else pointwise)(dtype, function, *operands)


def add(a, b):
    return arithmetic(np.add, a, b)


def subtract(a, b):
    return arithmetic(np.subtract, a, b)


def not_finite(x):
    return ~(np.isfinite(x.low) & np.isfinite(x.high))


def multiply(a, b, may_fuse=True):
    """A product that may fuse is never rounded, so its range has to hold its exact value."""
    if KIND[a.dtype] == COMPLEX:
        (p, q), (r, s) = a.parts(), b.parts()
        real, imag = subtract(multiply(p, r), multiply(q, s)), add(multiply(p, s), multiply(q, r))
        return forget(either_zero(join(real, imag)), not_finite(a) | not_finite(b))
    product = arithmetic(np.multiply, a, b)
    if KIND[a.dtype] != FLOAT or not may_fuse:
        return product
    # The product of two numbers that fit in f32 is exact in f64.
    exact = a.low.astype("f4").astype("f8") * b.low.astype("f4").astype("f8") == product.low
    exact &= (a.low.astype("f4") == a.low) & (b.low.astype("f4") == b.low) & ~(a.open() | b.open())
    if exact.all():
        return product
    down, up = limits(a.dtype)
    low = np.where(exact, product.low, np.nextafter(product.low, down))
    return Range(a.dtype, low, np.where(exact, product.high, np.nextafter(product.high, up)))


def divide(a, b):
    if KIND[a.dtype] != COMPLEX:
        spans_zero = b.open() & (b.low <= 0) & (b.high >= 0)
        return forget(monotone(a.dtype, np.divide, a, b), spans_zero)
    # The bound is on the whole quotient, since a component may come from a cancellation.
    value = a.low.astype(np.clongdouble) / b.low.astype(np.clongdouble)
    parts = (
        widened(COMPONENT[a.dtype], x, x, 3.5, np.abs(value)) for x in (value.real, value.imag)
    )
    uncertain = (a.low != a.high) | (b.low != b.high) | not_finite(a) | not_finite(b) | (b.low == 0)
    return forget(either_zero(join(*parts)), uncertain)


def floor_divide(a, b):
    quotient = pointwise(a.dtype, np.floor_divide, a, b)
    if KIND[a.dtype] != FLOAT:
        return quotient
    # Where the floats are as sparse as the integers, the rounding of each step shows.
    return forget(quotient, np.abs(a.low / b.low) * np.finfo(a.low.dtype).eps > 0.25)


def power(a, b):
    if KIND[a.dtype] != FLOAT:
        return pointwise(a.dtype, np.power, a, b)
    kinked = (a.open() & (a.low <= 0) & (a.high >= 0)) | (b.open() & (a.low <= 0))
    return forget(approximate(np.power, 3.5, a, b), kinked)


def shift(function, a, b):
    def shifted(value, count):
        inside = (count >= 0) & (count < 8 * BYTES[a.dtype])
        beyond = -(value < 0).astype(value.dtype) if function is np.right_shift else value ^ value
        return np.where(inside, function(value, np.where(inside, count, count ^ count)), beyond)

    return pointwise(a.dtype, shifted, a, b)


def absolute(x):
    if KIND[x.dtype] == COMPLEX:
        return forget(approximate(np.hypot, 3.5, *map(absolute, x.parts())), not_finite(x))
    if KIND[x.dtype] != FLOAT:
        return pointwise(x.dtype, np.abs, x)
    low, high = corners(np.abs, [x])
    return forget(between(x.dtype, np.where((x.low < 0) & (x.high > 0), 0, low), high), x.unknown())


def extreme(function, a, b):
    return either_zero(
        monotone(a.dtype, function, a, b),
        (a.low <= 0) & (a.high >= 0) & (b.low <= 0) & (b.high >= 0),
    )


def exp(x):
    if KIND[x.dtype] != COMPLEX:
        return approximate(np.exp, 1.5, x)
    real, imag = x.parts()
    size = exp(real)
    turned = join(multiply(size, wave(np.cos, imag)), multiply(size, wave(np.sin, imag)))
    return forget(either_zero(turned), not_finite(x) | not_finite(size))


def invert(x):
    return (monotone if x.dtype == "bool" else pointwise)(x.dtype, np.invert, x)


def equal(a, b):
    if KIND[a.dtype] == COMPLEX:
        return monotone("bool", np.logical_and, *map(equal, a.parts(), b.parts()))
    below, above = monotone("bool", np.less_equal, a, b), monotone("bool", np.less_equal, b, a)
    return monotone("bool", np.logical_and, below, above)


def where(condition, a, b):
    ends = np.where(condition.low, a.low, b.low), np.where(condition.low, a.high, b.high)
    return forget(Range(a.dtype, *ends), condition.open())


def magnitude(x):
    """The most that each element's size can be, in the wider type, and 0 where that is infinite."""
    ends = (np.where(np.isfinite(end), np.abs(end), 0) for end in (x.low, x.high))
    return np.maximum(*ends).astype(WIDER[x.dtype])


def off_grid(x, spacing):
    """Where an element may not be a multiple of `spacing`."""
    return (x.low != x.high) | (np.rint(x.low / spacing) != x.low / spacing)


def outlying(x, power):
    """Where `x ** power` is outside the middle half of the floats' exponents."""
    exponents = (np.abs(np.log2(np.abs(np.where(end == 0, 1, end)))) for end in (x.low, x.high))
    return np.maximum(*exponents) * power > np.finfo(x.low.dtype).maxexp / 2


def accumulated(result, before, term, trips, is_product):
    """One step's `result` in a loop of up to `trips`, whose steps may be taken in any order."""
    if KIND[result.dtype] == COMPLEX and not is_product:
        pairs = zip(result.parts(), before.parts(), strict=True)
        return join(*(accumulated(*pair, None, trips, False) for pair in pairs))
    if result.dtype not in WIDER:
        return result
    if trips == 1:
        return either_zero(result)
    ends = (end.astype(WIDER[result.dtype]) for end in (result.low, result.high))
    if is_product:
        # The terms may overflow, or underflow, before they meet the start.
        wild = outlying(convert(term, result.dtype), trips) | outlying(before, 1)
        return forget(either_zero(widened(result.dtype, *ends, 2)), wild)
    size = magnitude(result) + magnitude(before)
    inexact = off_grid(result, 1 / 256) | off_grid(before, 1 / 256) | (size * trips > 2**15)
    return either_zero(widened(result.dtype, *ends, trips, size * inexact))


def reordered(dtype, low, high, size, count, inexact):
    """A sum of `count` terms in any order, whose sizes add up to `size`.

    Each addition errs by at most half an ULP of `size` (Higham's bound). But if every term is a
    multiple of 1/256 and `size` is small, no addition rounds at all.
    """
    info = np.finfo(NUMPY[dtype])
    unit = float(info.eps) / 2
    error = (count + 1) * (unit / (1 - (count + 1) * unit) * size + info.smallest_subnormal)
    error = np.where(inexact | (size * 256 * unit > 1), error, 0)
    return forget(either_zero(between(dtype, low - error, high + error)), size > info.max / 2)


def summation(total, x):
    """`total` is NumPy's sum or running sum, along some axes."""
    if KIND[x.dtype] == COMPLEX:
        return join(*(summation(total, part) for part in x.parts()))
    if KIND[x.dtype] != FLOAT:
        return forget(point(x.dtype, total(x.low)), total(x.open()) > 0)
    low, high = (total(end.astype(WIDER[x.dtype])) for end in (x.low, x.high))
    count, inexact = total(np.ones(x.low.shape)), total(off_grid(x, 1 / 256)) > 0
    return reordered(x.dtype, low, high, total(magnitude(x)), count, inexact)


def running(combine, axis, *xs):
    """The last member of the scan of an exact `combine`, which is known as far as the `xs` are."""
    members = [np.moveaxis(x.low, axis, 0).copy() for x in xs]
    for i in range(1, len(members[0])):
        results = combine(*(member[at] for at in (i - 1, i) for member in members))
        for member, result in zip(members, results, strict=True):
            member[i] = result
    is_open = np.logical_or.accumulate(
        np.broadcast_to(any_of(Range.open, xs), xs[0].low.shape), axis
    )
    return forget(point(xs[0].dtype, np.moveaxis(members[-1], 0, axis)), is_open)


def product(x, **axes):
    if KIND[x.dtype] != FLOAT:
        return forget(point(x.dtype, np.prod(x.low, **axes)), np.any(x.open(), **axes))
    # Each factor costs at most one ULP, provided that no order overflows or underflows.
    value = np.prod(x.low.astype(WIDER[x.dtype]), **axes)
    reach = np.sum(np.abs(np.log2(np.where(x.low == 0, 1, np.abs(x.low)))), **axes)
    result = widened(x.dtype, value, value, x.low.size / max(np.size(value), 1))
    return forget(result, np.any(x.open(), **axes) | ~(reach < -np.finfo(x.low.dtype).minexp))


def extremum(function, x, **axes):
    """`max` or `min`, and on bools `any` or `all`."""
    initial = limits(x.dtype)[int(function is np.min)]
    ends = (np.asarray(function(end, initial=initial, **axes)) for end in (x.low, x.high))
    unknown = np.broadcast_to(x.unknown(), x.low.shape)
    return forget(either_zero(Range(x.dtype, *ends)), np.any(unknown, **axes))


def position(function, x, axis, keepdims):
    """`argmax` or `argmin`: known if only one element can win, or if those that can are points."""
    if function is np.argmax:
        rivals = x.high >= np.max(x.low, axis, keepdims=True)
    else:
        rivals = x.low <= np.min(x.high, axis, keepdims=True)
    axes = {"axis": axis, "keepdims": keepdims}
    contested = (np.sum(rivals, **axes) > 1) & np.any(rivals & (x.low < x.high), **axes)
    unknown = np.any(np.broadcast_to(x.unknown(), x.low.shape), **axes)
    return forget(point("i64", function(x.low, **axes)), contested | unknown)


def matmul(a, b):
    if KIND[a.dtype] == COMPLEX:
        (p, q), (r, s) = a.parts(), b.parts()
        inner = -min(b.low.ndim, 2)

        def side_by_side(x, y, axis):
            ends = np.concatenate([x.low, y.low], axis), np.concatenate([x.high, y.high], axis)
            return Range(x.dtype, *ends)

        real = matmul(side_by_side(p, arithmetic(np.negative, q), -1), side_by_side(r, s, inner))
        imag = matmul(side_by_side(p, q, -1), side_by_side(s, r, inner))
        return forget(join(real, imag), not_finite(real) | not_finite(imag))

    def touched(test):
        """Where a row of `a` or a column of `b` has an element that passes the test."""
        rows, columns = test(a).any(-1), test(b).any(-min(b.low.ndim, 2))
        return (
            rows[..., None] | columns[..., None, :]
            if min(a.low.ndim, b.low.ndim) > 1
            else rows | columns
        )

    if KIND[a.dtype] != FLOAT:
        return forget(point(a.dtype, a.low @ b.low), touched(Range.open))
    left, right = (x.low.astype(WIDER[x.dtype]) for x in (a, b))
    value, spread = left @ right, 0
    if not a.is_point():
        spread = spread + (a.high - left) @ magnitude(b)
    if not b.is_point():
        spread = spread + magnitude(a) @ (b.high - right)
    size, inexact = magnitude(a) @ magnitude(b), touched(lambda x: off_grid(x, 1 / 16))
    result = reordered(a.dtype, value - spread, value + spread, size, a.low.shape[-1], inexact)
    return forget(result, touched(not_finite) & ~touched(lambda x: np.isnan(x.low)))
