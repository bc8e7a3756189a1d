// The matrix product, `a @ b`: a `dot` of its two operands, each broadcast over the same space.
#include "check/value/value.h"

// Lays an operand of a product over `space`, whose axes are the batch, the rows, the columns and
// the sum. `own` is the place there of the operand's rows or columns.
static Inst *spread_operand(Checker *c, Inst *inst, const Shape *space, int batch_rank, int own,
                            bool is_left) {
    Sym zero = sym_constant(c->syms, 0), one = sym_constant(c->syms, 1);
    int rank = inst->shape.rank, summed = is_left || rank == 1 ? rank - 1 : rank - 2;
    IndexMap map = {.shape = *space, .source_rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int target = axis == summed     ? space->rank - 1
                     : axis >= rank - 2 ? own
                                        : axis + batch_rank - (rank - 2);
        bool stretches =
            axis < rank - 2 && inst->shape.extents[axis] == one && space->extents[target] != one;
        map.source[axis] = stretches ? (AxisMap){zero, zero, -1} : (AxisMap){zero, one, target};
    }
    return build_reindex(&c->builder, inst, &map);
}

static Shape batch_of(const Shape *shape) {
    Shape batch = *shape;
    batch.rank = shape->rank > 2 ? shape->rank - 2 : 0;
    return batch;
}

const Value *product_apply(Checker *c, const Value *left, const Value *right) {
    if (!expect_numeric(c, left, "an operand of `@`") ||
        !expect_numeric(c, right, "an operand of `@`"))
        return NULL;
    const Shape *a = value_shape(left), *b = value_shape(right);
    if (a->rank == 0 || b->rank == 0) {
        diagnostic_help(REPORT(c, SHAPE, "`@` needs tensors of rank 1 or more, but got %s",
                               value_describe(c, a->rank ? right : left)),
                        "multiply by a scalar with `*`");
        return NULL;
    }
    DType dtype;
    if (!promotion_join(c, value_dtype(c, left), value_dtype(c, right), &dtype)) return NULL;
    const char *what = arena_format(c->arena, "cannot multiply shape `%s` by shape `%s`",
                                    shape_format(c->arena, a), shape_format(c->arena, b));
    Sym depth = require_same_extent(c, a->extents[a->rank - 1],
                                    b->extents[b->rank > 1 ? b->rank - 2 : 0], what);
    Shape space = batch_of(a), other_batch = batch_of(b);
    if (!depth || !require_broadcast(c, &space, &other_batch)) return NULL;

    int batch_rank = space.rank;
    if (a->rank > 1) space.extents[space.rank++] = a->extents[a->rank - 2];
    if (b->rank > 1) space.extents[space.rank++] = b->extents[b->rank - 1];
    space.extents[space.rank++] = depth;
    DType wide = dtype == DTYPE_BOOL ? DTYPE_I64 : promotion_widen(dtype);
    Inst *rows =
        spread_operand(c, value_convert(c, left, wide), &space, batch_rank, batch_rank, true);
    Inst *columns =
        spread_operand(c, value_convert(c, right, wide), &space, batch_rank, space.rank - 2, false);
    Inst *product = build_dot(&c->builder, rows, columns, 1U << (space.rank - 1));
    if (dtype == DTYPE_BOOL) product = build_convert(&c->builder, product, dtype);
    return value_derived(c, product, value_is_defaulted(c, left) ? right : left);
}
