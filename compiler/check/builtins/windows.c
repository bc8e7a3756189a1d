// The built-ins that step along two axes at once, or along one axis twice.
#include "check/builtins/builtins.h"

static const Value *slide(Checker *c, const Value *x, int axis, const Value *window) {
    Sym size = integer_exact(c, window, "a window's extent", ERROR_SHAPE);
    Sym extent = value_shape(x)->extents[axis];
    const char *text =
        arena_format(c->arena, "a window of {} does not fit in the {} along axis %d", axis);
    if (!size ||
        !require_le(c, sym_constant(c->syms, 0), size,
                    FAILURE(VALUE, "a window has the negative extent {}", .values = {size})) ||
        !require_le(c, size, extent, FAILURE(SHAPE, text, .values = {size, extent})))
        return NULL;
    return window_slide(c, x, axis, require_settle(size, 0));
}

static const Value *call_sliding_window_view(Checker *c, const Call *call) {
    const Value *x = call->arguments[0], *window = call->arguments[1], *axes = call->arguments[2];
    if (!expect_numeric(c, x, "`x`")) return NULL;
    int rank = value_shape(x)->rank, count = value_item_count(window),
        wanted = axes ? value_item_count(axes) : rank;
    if (count != wanted) {
        Diagnostic *error =
            REPORT(c, VALUE, "`window_shape` must have an extent for each of %s, but has %d for %d",
                   axes ? "`axis`" : "the axes", count, wanted);
        if (!axes) diagnostic_help(error, "`axis=` names the axes that the window slides along");
        return NULL;
    }
    if (!require_rank(c, rank + count)) return NULL;
    for (int i = 0; x && i < count; i++) {
        int axis = i;
        if (axes && !require_axis(c, value_item(axes, i), rank, &axis)) return NULL;
        x = slide(c, x, axis, value_item(window, i));
    }
    if (x) require_size(c, value_shape(x), DTYPE_U8, ERROR_MEMORY);
    return x;
}

// The square part of the last two axes whose diagonal is `offset` above the main one.
static IndexMap square_at(Checker *c, const Shape *shape, Sym offset) {
    IndexMap map = index_map_identity(c->syms, shape);
    int rows = shape->rank - 2, columns = rows + 1;
    Sym zero = sym_constant(c->syms, 0), height = shape->extents[rows],
        width = shape->extents[columns];
    Sym left = sym_min(sym_max(offset, zero), width);
    Sym top = sym_mul_int(sym_max(sym_min(offset, zero), sym_mul_int(height, -1)), -1);
    Sym down = sym_sub(height, top), across = sym_sub(width, left);
    const Facts *facts = c->builder.facts;
    map.source[rows].start = top;
    map.source[columns].start = left;
    map.shape.extents[rows] = map.shape.extents[columns] =
        prove_le(facts, down, across) == ANSWER_YES   ? down
        : prove_le(facts, across, down) == ANSWER_YES ? across
                                                      : sym_min(down, across);
    return map;
}

static const Value *call_diagonal(Checker *c, const Call *call) {
    const Value *x = call->arguments[0], *given = call->arguments[1];
    if (!expect_numeric(c, x, "`x`")) return NULL;
    int rank = value_shape(x)->rank, pair[] = {0, 1}, order[MAX_RANK], count = 0;
    if (rank < 2) {
        REPORT(c, VALUE, "a diagonal needs two axes, but this is %s", value_describe(c, x));
        return NULL;
    }
    for (int i = 0; i < 2; i++)
        if (call->arguments[2 + i] && !require_axis(c, call->arguments[2 + i], rank, &pair[i]))
            return NULL;
    if (pair[0] == pair[1]) {
        REPORT(c, VALUE, "`axis1` and `axis2` must differ, but both are axis %d", pair[0]);
        return NULL;
    }
    Sym offset =
        given ? integer_exact(c, given, "`offset`", ERROR_OVERFLOW) : sym_constant(c->syms, 0);
    if (!offset) return NULL;
    for (int axis = 0; axis < rank; axis++)
        if (axis != pair[0] && axis != pair[1]) order[count++] = axis;
    order[count] = pair[0], order[count + 1] = pair[1];
    x = value_permute(c, x, order);
    IndexMap square = square_at(c, value_shape(x), offset);
    return window_diagonal(c, value_reindex(c, x, &square));
}

const Builtin window_builtins[] = {
    {"sliding_window_view", "x, window_shape, axis=None", call_sliding_window_view, 0,
     "Every window of `window_shape` along `axis`, or along all axes, read-only. The windows' own "
     "axes come last."},
    {"diagonal", "x, offset=0, axis1=0, axis2=1", call_diagonal, 0,
     "The elements whose index along `axis2` is `offset` more than along `axis1`, as a new last "
     "axis, read-only."},
    {0},
};
