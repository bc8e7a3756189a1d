// Builds the instructions of a gradient, doing no more arithmetic than it must. Much of a gradient
// is constant along some axes, so these look through broadcasts and compute on what is under them.
// They leave unused instructions behind. A set of axes is a bit set.
#pragma once

#include "ir/ir.h"

Inst *algebra_number(Builder *builder, DType dtype, double value);
// New storage for a gradient, filled with zeros.
const View *algebra_zeros(Builder *builder, DType dtype, const Shape *shape);

// Moves `*value`, a reindex, down to the first value that is not one, and gives the map from that.
IndexMap algebra_look_through(Inst **value);
// `build_reindex`, but a reindex of a reindex is one.
Inst *algebra_reindex(Builder *builder, Inst *value, const IndexMap *map);
// Repeats `value` along the `axes` of `shape`, which are those that it lacks.
Inst *algebra_spread(Builder *builder, Inst *value, const Shape *shape, unsigned axes);
// Repeats `value` over `shape` if it is a scalar.
Inst *algebra_fill(Builder *builder, Inst *value, const Shape *shape);

// An elementwise operation. The operands that it does not have are NULL, as is `callee` but for a
// `call`.
Inst *algebra_apply(Builder *builder, Op op, const Definition *callee, Inst *const operands[3]);
#define ALGEBRA(builder, op, ...) algebra_apply(builder, OP_##op, NULL, (Inst *[3]){__VA_ARGS__})
Inst *algebra_convert(Builder *builder, Inst *value, DType dtype);

// Whether `value` is visibly the same all along some axis.
bool algebra_is_broadcast(Inst *value);

// Some of a value's axes, in any order.
typedef struct Kept {
    int count;
    int axes[MAX_RANK];
} Kept;

// Sums along all axes but the `kept` ones, which the result has in that order.
Inst *algebra_contract(Builder *builder, Inst *value, const Kept *kept);
Inst *algebra_sum(Builder *builder, Inst *value, unsigned axes);
