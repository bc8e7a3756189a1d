// Turns a bool tensor into the indices of its true elements, for `x[mask]` and `nonzero`.
#include "check/value/value.h"

Inst *mask_places(Checker *c, Inst *mask) {
    Builder *builder = &c->builder;
    Sym size = require_count(c, &mask->shape, ERROR_MEMORY);
    Inst *flat = build_reshape(builder, mask, &(Shape){1, {size}});
    Sym one = sym_constant(c->syms, 1), zero = sym_constant(c->syms, 0);
    Inst *total =
        build_reindex(builder, build_routine(builder, "count_places", 0, flat, DTYPE_I64, one),
                      &(IndexMap){.source_rank = 1, .source = {{zero, zero, -1}}});
    Int128 most = sym_range(size).high;
    Sym count = build_bind(builder, total, "selected", 0,
                           most < SIZE_LIMIT ? (int64_t)most : SIZE_LIMIT - 1);
    builder->facts = facts_add_le(builder->facts, count, size);
    return build_routine(builder, "list_places", 0, flat, DTYPE_I64, count);
}

Inst *mask_indices(Checker *c, Inst *places, const Shape *shape, int axis) {
    Builder *builder = &c->builder;
    Sym inner = sym_constant(c->syms, 1);
    for (int d = axis + 1; d < shape->rank; d++) inner = sym_mul(inner, shape->extents[d]);
    if (!sym_is(inner, 1)) places = BUILD(builder, OP_FLOOR_DIV, places, build_sym(builder, inner));
    return axis ? BUILD(builder, OP_MOD, places, build_sym(builder, shape->extents[axis])) : places;
}
