"""Builders of expression nodes, which work out each one's dtype, shape and meaning."""

from functools import partial

import numpy as np
import ranges
from dtypes import NARROW_FLOATS
from program import (
    ONE,
    Expr,
    index,
    subscript,
    tuple_text,
)


def broadcast_shape(shapes):
    shapes = [shape for shape in shapes if shape is not None]
    rank = max(map(len, shapes))
    padded = [(ONE,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(next((e for e in column if e != ONE), ONE) for column in zip(*padded, strict=True))


def astype(x, dtype):
    return Expr(f"{{}}.astype({dtype})", (x,), partial(ranges.convert, dtype=dtype), dtype, x.shape)


def indexed(x, items, shape):
    items = list(items)
    while items and items[-1] == ":":
        items.pop()
    if not items:
        return x
    return Expr("{}[{}]", (x, subscript(items)), index, x.dtype, tuple(shape), x.is_view)


def transposed(x, order):
    order = tuple(order)
    if order == tuple(sorted(order)):
        return x
    form = "{}.T" if order == tuple(sorted(order, reverse=True)) else f"transpose({{}}, {order})"
    shape = tuple(x.shape[axis] for axis in order)
    return Expr(
        form, (x,), lambda v: v.map(lambda a: a.transpose(order)), x.dtype, shape, x.is_view
    )


def reshaped(form, function, x, shape):
    def meaning(value, extents):
        return value.map(lambda array: function(array, extents))

    return Expr(form, (x, Expr(tuple_text(shape))), meaning, x.dtype, shape, x.is_view)


def exact(x, shape):
    return x if x.shape == shape else reshaped("broadcast_to({}, {})", np.broadcast_to, x, shape)


def settled(x):
    """Whether selecting among narrow floats widens them is not stated, and changes no value."""
    return astype(x, x.dtype) if x.dtype in NARROW_FLOATS else x


def elementwise(operation, *operands):
    computed = operation.computed_in([x.dtype for x in operands])
    dtype = operation.after.get(computed, computed)
    shape = broadcast_shape(x.shape for x in operands)
    return settled(Expr(operation.form, operands, operation.apply, dtype, shape))


def reduced(operation, x, axes, keepdims, spelling):
    """`spelling` is the `axis` argument: None, an axis or a tuple of them."""
    computed = operation.computed_in([x.dtype])
    kept = (
        ONE if axis in axes else extent
        for axis, extent in enumerate(x.shape)
        if keepdims or axis not in axes
    )
    options = f", axis={spelling}" * (spelling is not None) + ", keepdims=True" * keepdims

    def meaning(value):
        return operation.meaning(ranges.convert(value, computed), axis=spelling, keepdims=keepdims)

    dtype = operation.after.get(computed, computed)
    return settled(Expr(f"{operation.form}({{}}{options})", (x,), meaning, dtype, tuple(kept)))
