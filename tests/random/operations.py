"""The table of elementwise operations and reductions: their spelling, typing and meaning."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import ranges
from dtypes import (
    ALL,
    COMPLEX,
    COMPONENT,
    FLOAT,
    FLOATS,
    INTEGER,
    INTEGERS,
    KIND,
    NARROW_FLOATS,
    NARROW_INTEGERS,
    REALS,
    promote,
)
from ranges import approximate, arithmetic, either_zero, extreme, monotone, pointwise

# How an operand's dtype changes before the operation.
AS_IS = {}
FLOATING = dict.fromkeys(NARROW_FLOATS, "f32")
WIDENING = FLOATING | dict.fromkeys(NARROW_INTEGERS, "i32")
MATH = FLOATING | dict.fromkeys(INTEGERS, "f32")
SUMMING = FLOATING | dict.fromkeys(["bool", *INTEGERS], "i64") | {"u64": "u64"}

NUMBERS = [*INTEGERS, *FLOATS]
FIELDS = [*NUMBERS, *COMPONENT]
BITS = ["bool", *INTEGERS]
TO_BOOL = dict.fromkeys(ALL, "bool")


class Operation(NamedTuple):
    form: str
    dtypes: list  # Those that its operands may be promoted to.
    before: dict
    meaning: Callable
    after: dict = AS_IS  # From the dtype it is computed in to that of its result.
    weight: int = 1

    def computed_in(self, dtypes):
        """None for what the language forbids, and for what it leaves to be read two ways."""
        common = dtypes[0] if len(dtypes) == 1 else promote(*dtypes[:2])
        if common not in self.dtypes or len(set(dtypes[1:])) > 1:
            return None
        if common in NARROW_FLOATS and len(set(dtypes)) > 1:
            return None
        computed = self.before.get(common, common)
        early = [self.before.get(dtype, dtype) for dtype in dtypes]
        if self.before is WIDENING and promote(early[0], early[-1]) != computed:
            return None
        return computed

    def apply(self, *operands):
        dtype = self.computed_in([x.dtype for x in operands])
        return self.meaning(*(ranges.convert(x, dtype) for x in operands))


def same(combinator, function):
    return lambda *xs: combinator(xs[0].dtype, function, *xs)


def bitwise(function):
    return lambda a, b: (monotone if a.dtype == "bool" else pointwise)(a.dtype, function, a, b)


def comparison(symbol, function):
    meaning = partial(monotone, "bool", function)
    return Operation(f"({{}} {symbol} {{}})", NUMBERS, AS_IS, meaning, TO_BOOL, 2)


def math_function(name, function, ulps=3.5):
    return Operation(f"{name}({{}})", NUMBERS, MATH, partial(approximate, function, ulps))


def erf(x):
    # Python's is the C library's, which is itself good only to an ULP of f64.
    return approximate(
        np.vectorize(math.erf, otypes=[ranges.WIDER[x.dtype]]), 3.5 + (x.dtype == "f64"), x
    )


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def conjugate(x):
    real, imag = x.parts()
    return ranges.join(real, arithmetic(np.negative, imag))


def is_nan(x):
    return ranges.forget(ranges.point("bool", np.isnan(x.low)), x.unknown())


def is_infinite(x):
    return ranges.equal(ranges.absolute(x), ranges.point(x.dtype, np.inf))


ADD = Operation("({} + {})", FIELDS, WIDENING, ranges.add, weight=8)
SUBTRACT = Operation("({} - {})", FIELDS, WIDENING, ranges.subtract, weight=5)
MULTIPLY = Operation("({} * {})", FIELDS, WIDENING, ranges.multiply, weight=8)
STRICT_MULTIPLY = MULTIPLY._replace(meaning=partial(ranges.multiply, may_fuse=False))
DIVIDE = Operation("({} / {})", FIELDS, MATH, ranges.divide, weight=2)
FLOOR_DIVIDE = Operation("({} // {})", NUMBERS, FLOATING, ranges.floor_divide)
MODULO = Operation("({} % {})", NUMBERS, FLOATING, same(pointwise, np.mod))
POWER = Operation("({} ** {})", NUMBERS, WIDENING, ranges.power)
AND = Operation("({} & {})", BITS, AS_IS, bitwise(np.bitwise_and), weight=2)
OR = Operation("({} | {})", BITS, AS_IS, bitwise(np.bitwise_or))
XOR = Operation("({} ^ {})", BITS, AS_IS, bitwise(np.bitwise_xor))
ABSOLUTE = Operation("abs({})", FIELDS, AS_IS, ranges.absolute, COMPONENT)
EXP = Operation("exp({})", FIELDS, MATH, ranges.exp, weight=2)

# These mostly get operands that are not negative, or all their results would be NaN.
POSITIVE = [
    Operation("sqrt({})", NUMBERS, MATH, same(monotone, np.sqrt)),
    math_function("rsqrt", lambda x: 1 / np.sqrt(x)),
    math_function("log", np.log, 1.5),
    math_function("log2", np.log2),
    math_function("log10", np.log10),
    math_function("log1p", np.log1p),
    POWER,
]

ELEMENTWISE = [
    *(ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MODULO, AND, OR, XOR, ABSOLUTE, EXP),
    *POSITIVE,
    Operation("(-{})", FIELDS, WIDENING, partial(arithmetic, np.negative)),
    Operation("(~{})", BITS, AS_IS, ranges.invert),
    Operation("({} << {})", INTEGERS, WIDENING, partial(ranges.shift, np.left_shift)),
    Operation("({} >> {})", INTEGERS, AS_IS, partial(ranges.shift, np.right_shift)),
    Operation("minimum({}, {})", NUMBERS, AS_IS, partial(extreme, np.minimum), weight=2),
    Operation("maximum({}, {})", NUMBERS, AS_IS, partial(extreme, np.maximum), weight=2),
    Operation(
        "clip({}, {}, {})",
        NUMBERS,
        AS_IS,
        lambda x, low, high: extreme(np.minimum, extreme(np.maximum, x, low), high),
    ),
    Operation(
        "fma({}, {}, {})", FLOATS, FLOATING, lambda a, b, c: ranges.add(ranges.multiply(a, b), c)
    ),
    Operation("sign({})", NUMBERS, AS_IS, lambda x: either_zero(monotone(x.dtype, np.sign, x))),
    Operation("floor({})", FLOATS, AS_IS, same(monotone, np.floor)),
    Operation("ceil({})", FLOATS, AS_IS, same(monotone, np.ceil)),
    Operation("round({})", FLOATS, AS_IS, same(monotone, np.rint)),
    Operation("trunc({})", FLOATS, AS_IS, same(monotone, np.trunc)),
    Operation("isnan({})", FLOATS, AS_IS, is_nan, TO_BOOL),
    Operation("isinf({})", FLOATS, AS_IS, is_infinite, TO_BOOL),
    comparison("<", np.less),
    comparison("<=", np.less_equal),
    comparison(">", np.greater),
    comparison(">=", np.greater_equal),
    Operation("({} == {})", ALL, AS_IS, ranges.equal, TO_BOOL),
    Operation("({} != {})", ALL, AS_IS, lambda a, b: ranges.invert(ranges.equal(a, b)), TO_BOOL),
    math_function("exp2", np.exp2),
    math_function("expm1", np.expm1),
    math_function("tanh", np.tanh),
    math_function("sigmoid", sigmoid),
    Operation("erf({})", NUMBERS, MATH, erf),
    Operation("sin({})", NUMBERS, MATH, partial(ranges.wave, np.sin)),
    Operation("cos({})", NUMBERS, MATH, partial(ranges.wave, np.cos)),
    Operation("real({})", list(COMPONENT), AS_IS, lambda x: x.parts()[0], COMPONENT),
    Operation("imag({})", list(COMPONENT), AS_IS, lambda x: x.parts()[1], COMPONENT),
    Operation("conj({})", list(COMPONENT), AS_IS, conjugate, weight=2),
    Operation(
        "complex({}, {})", ["f32", "f64"], AS_IS, ranges.join, {"f32": "c64", "f64": "c128"}, 4
    ),
]


def accumulating(dtype):
    """The operations `op` for which `place op= value` is allowed on a dtype."""
    if KIND[dtype] < FLOAT:
        return [AND, OR, XOR] + [ADD, ADD, ADD, SUBTRACT, MULTIPLY] * (KIND[dtype] == INTEGER)
    return [ADD, ADD, ADD, SUBTRACT, MULTIPLY] + [DIVIDE] * (KIND[dtype] != COMPLEX)


def mean(x, **axes):
    total = ranges.summation(partial(np.sum, **axes), x)
    return ranges.divide(total, ranges.point(x.dtype, x.low.size // max(total.low.size, 1)))


def total(x, **axes):
    return ranges.summation(partial(np.sum, **axes), x)


SUM = Operation("sum", ALL, SUMMING, total, weight=5)
MAX = Operation("max", NUMBERS, AS_IS, partial(ranges.extremum, np.max), weight=2)
ANY = Operation("any", ["bool"], AS_IS, partial(ranges.extremum, np.max))
POSITIONS = [
    Operation(f.__name__, NUMBERS, AS_IS, partial(ranges.position, f), dict.fromkeys(ALL, "i64"), 2)
    for f in (np.argmax, np.argmin)
]
REDUCTIONS = [
    *(SUM, MAX, ANY, *POSITIONS),
    Operation("min", NUMBERS, AS_IS, partial(ranges.extremum, np.min)),
    Operation("all", ["bool"], AS_IS, partial(ranges.extremum, np.min)),
    Operation("prod", REALS, SUMMING, ranges.product),
    Operation("mean", FLOATS, FLOATING, mean, weight=2),
]


def wins(beats):
    return lambda a, b: [np.where(beats(b, a) | (b != b), b, a)]


WORDS = ["i32", "i64", "u32", "u64"]
SCANS = [
    Operation("cummax({}, AXIS)", REALS, AS_IS, wins(np.greater_equal)),
    Operation("cummin({}, AXIS)", REALS, AS_IS, wins(np.less_equal)),
    Operation("cumprod({}, AXIS)", ["i64", "u64"], AS_IS, lambda a, b: [a * b]),
    Operation("last_nonzero({}, AXIS)", REALS, AS_IS, lambda a, b: [np.where(b == 0, a, b)]),
    Operation("recurrence({}, {}, AXIS)", WORDS, AS_IS, lambda p, h, a, b: [p * a, h * a + b]),
]


def by_result(operations):
    """For each dtype, the operations that give it, each with the operand dtypes that do."""
    table = defaultdict(list)
    for operation in operations:
        signatures = defaultdict(list)
        for dtypes in itertools.product(ALL, repeat=max(operation.form.count("{}"), 1)):
            if computed := operation.computed_in(dtypes):
                signatures[operation.after.get(computed, computed)].append(dtypes)
        for result, choices in signatures.items():
            table[result] += [(operation, choices)] * operation.weight
    return table


ELEMENTWISE_GIVING = by_result(ELEMENTWISE)
REDUCTIONS_GIVING = by_result(REDUCTIONS)


def softmax(x, axis, may_skip_shift=False):
    """With no shift, no difference is rounded, and `exp`'s last place is another number's."""
    axes = {"axis": axis, "keepdims": True}
    shifted = ranges.subtract(x, MAX.meaning(x, **axes))
    if may_skip_shift:
        ends = (
            np.exp(
                end + side * np.nan_to_num(np.abs(np.spacing(end))).astype(ranges.WIDER[x.dtype])
            )
            for end, side in ((shifted.low, -0.5), (shifted.high, 0.5))
        )
        e = ranges.forget(ranges.widened(x.dtype, *ends, 2 * 1.5), shifted.unknown())
    else:
        e = ranges.exp(shifted)
    return ranges.divide(e, total(e, **axes))


def rms_norm(x, axis):
    square = mean(ranges.multiply(x, x), axis=axis, keepdims=True)
    scale = approximate(
        lambda s: 1 / np.sqrt(s), 3.5, ranges.add(square, ranges.point(x.dtype, 1e-5))
    )
    return ranges.multiply(x, scale)


def layer_norm(x, axis):
    return rms_norm(ranges.subtract(x, mean(x, axis=axis, keepdims=True)), axis)


# Helpers that any program may call, each with its meaning and its source.
CHAINS = {"softmax": softmax, "rms_norm": rms_norm, "layer_norm": layer_norm}
HELPERS = {
    "softmax": """fn softmax(x, axis) {
    let e = exp(x - max(x, axis, keepdims=True))
    return e / sum(e, axis, keepdims=True)
}
""",
    "rms_norm": """fn rms_norm(x, axis) {
    return x * rsqrt(mean(x * x, axis, keepdims=True) + 1e-5)
}
""",
    "layer_norm": """fn layer_norm(x, axis) {
    let d = x - mean(x, axis, keepdims=True)
    return d * rsqrt(mean(d * d, axis, keepdims=True) + 1e-5)
}
""",
    "last_nonzero": """fn later_unless_zero(a, b) {
    if b == 0 { return a }
    return b
}
fn last_nonzero(x, axis) { return scan(later_unless_zero, x, axis) }
""",
    "recurrence": """fn compose(p, q) { return (p[0] * q[0], p[1] * q[0] + q[1]) }
fn recurrence(a, b, axis) { return scan(compose, (a, b), axis)[1] }
""",
    "assign": """fn assign(place, value) {
    place[...] = value
}
""",
}
