// What the library needs in order to join, pad and index along any axis, and to refuse bad
// arguments.
#include "check/builtins/builtins.h"

#include <string.h>

// An axis of a tensor of this rank, counted from the front.
static const Value *call_axis(Checker *c, const Call *call) {
    int axis, rank = (int)call->arguments[1]->constant.integer;
    if (!require_axis(c, call->arguments[0], rank, &axis)) return NULL;
    return value_constant(c, constant_integer(axis));
}

// The same for one axis or several that differ, as a tuple in their order. `None` is all of them.
static const Value *call_axes(Checker *c, const Call *call) {
    const Value *given = call->arguments[0], *axes[RANK_LIMIT + 1];
    int rank = (int)call->arguments[1]->constant.integer;
    if (!require_rank(c, rank)) return NULL;
    int count = given->kind == VALUE_NONE ? rank : value_item_count(given);
    unsigned seen = 0;
    for (int i = 0; i < count; i++) {
        int axis = i;
        if (given->kind != VALUE_NONE && !require_axis(c, value_item(given, i), rank, &axis))
            return NULL;
        if (seen >> axis & 1) {
            REPORT_AT(c, VALUE, given->span, "axis %d is given twice", axis);
            return NULL;
        }
        seen |= 1U << axis;
        axes[i] = value_constant(c, constant_integer(axis));
    }
    return value_tuple(c, count, axes);
}

// `x[:, :, index, ...]`, with `axis` slices before the index. Three values stand for a slice.
static const Value *call_along(Checker *c, const Call *call) {
    const Value *const *given = call->arguments[2]->items, *indices[RANK_LIMIT + 2], *parts[3];
    int axis = (int)call->arguments[1]->constant.integer;
    for (int i = 0; i < axis; i++) indices[i] = VALUE(c, SLICE, .start = NULL);
    indices[axis] = given[0];
    if (call->arguments[2]->count == 3) {
        for (int i = 0; i < 3; i++) parts[i] = given[i]->kind == VALUE_NONE ? NULL : given[i];
        indices[axis] = VALUE(c, SLICE, .start = parts[0], .stop = parts[1], .step = parts[2]);
    }
    indices[axis + 1] = value_new(c, &(Value){.kind = VALUE_ELLIPSIS});
    Selection selection;
    if (!index_select(c, call->arguments[0], axis + 2, indices, &selection)) return NULL;
    return index_read(c, &selection);
}

// A number or a tensor as it is, and a tuple or a list as an array.
static const Value *call_tensor(Checker *c, const Call *call) {
    const Value *x = call->arguments[0];
    if (value_is_sequence(x)) return array_make(c, x, NULL);
    return expect_numeric(c, x, "an operand") ? x : NULL;
}

// The items of a tuple or a list, as a tuple; `None` for anything else.
static const Value *call_items(Checker *c, const Call *call) {
    const Value *x = call->arguments[0];
    return value_is_sequence(x) ? value_tuple(c, x->count, x->items) : value_none(c);
}

static const Value *call_is_constant(Checker *c, const Call *call) {
    return value_constant(c, constant_bool(call->arguments[0]->kind == VALUE_CONSTANT));
}

// Requires `a <= b` of two integers. The error has a class such as "value", and its message follows
// the name of what the user called. Each `{}` in it stands for the next of the integer `values`.
static const Value *call_require_le(Checker *c, const Call *call) {
    const Value *const *arguments = call->arguments, *values = arguments[4];
    Failure failure = {builtin_error_class(arguments[2]),
                       arena_format(c->arena, "`%s` %s", c->library_call, arguments[3]->string)};
    const char *what = arena_format(c->arena, "an argument of `%s`", c->library_call);
    Sym a = integer_exact(c, arguments[0], what, failure.error);
    Sym b = a ? integer_exact(c, arguments[1], what, failure.error) : NULL;
    for (int i = 0; b && i < values->count; i++)
        failure.values[i] = integer_exact(c, values->items[i], what, failure.error);
    return b && require_le(c, a, b, &failure) ? value_none(c) : NULL;
}

// The items of a tuple or a list as tensors of the dtype that they promote to, unless one is given.
static const Value *call_promoted(Checker *c, const Call *call) {
    const Value *given = call->arguments[0];
    if (!value_is_sequence(given) || !given->count) {
        expect_failed(c, given, "an operand", "a tuple or a list of one tensor or more");
        return NULL;
    }
    DType dtype;
    bool defaulted = false;
    if (!(call->arguments[1] ? expect_dtype(c, call->arguments[1], "`dtype`", &dtype)
                             : array_dtype(c, given, &dtype, &defaulted)))
        return NULL;
    const Value **items = NEW_ARRAY(c->arena, const Value *, given->count);
    for (int i = 0; i < given->count; i++) {
        const Value *item = given->items[i];
        if (value_is_sequence(item)) item = array_make(c, item, &dtype);
        if (!item || !expect_numeric(c, item, "an element")) return NULL;
        if (item->kind == VALUE_VIEW && value_dtype(c, item) == dtype) {
            Value *view = value_new(c, item); // It may yet be reshaped in place.
            view->defaulted = defaulted, items[i] = view;
            continue;
        }
        Inst *inst = array_element(c, item, dtype);
        if (!inst) return NULL;
        items[i] = VALUE(c, COMPUTED, .inst = inst, .defaulted = defaulted);
    }
    return value_tuple(c, given->count, items);
}

static bool match_fill(Checker *c, Shape *shape, const Shape *fill, int axis) {
    if (fill->rank != shape->rank) {
        REPORT(c, SHAPE, "`%s` needs tensors of one rank, but has %d and %d", c->library_call,
               fill->rank, shape->rank);
        return false;
    }
    for (int d = 0; d < shape->rank; d++) {
        if (d == axis) continue;
        const char *what =
            arena_format(c->arena, "`%s` needs the same extent on axis %d", c->library_call, d);
        if (!require_same_extent(c, fill->extents[d], shape->extents[d], what)) return false;
    }
    return true;
}

// The IR's `extend`. `border` is the name of one, or else the fill: a scalar, or a tensor with this
// `extent` along `axis`.
static const Value *call_extend(Checker *c, const Call *call) {
    const Value *x = call->arguments[0], *border = call->arguments[4];
    int axis = (int)call->arguments[1]->constant.integer;
    Sym before = integer_exact(c, call->arguments[2], "a width", ERROR_MEMORY);
    Sym extent = before ? integer_exact(c, call->arguments[3], "an extent", ERROR_MEMORY) : NULL;
    Inst *inst = extent ? value_inst(c, x) : NULL, *fill = NULL;
    if (!inst) return NULL;
    Shape shape = inst->shape;
    shape.extents[axis] = extent = require_settle(extent, 0);
    require_size(c, &shape, DTYPE_U8, ERROR_MEMORY);
    Op op = OP_INSIDE;
    if (border->kind == VALUE_STRING) {
        while (strcmp(op_info(op)->name, border->string) != 0) op++;
        const char *text = arena_format(
            c->arena, "`%s` has no elements to repeat: axis %d is empty", c->library_call, axis);
        if (!require_le(c, sym_min(extent, sym_constant(c->syms, 1)), inst->shape.extents[axis],
                        FAILURE(VALUE, text)))
            return NULL;
    } else {
        fill = array_element(c, border, inst->dtype);
        if (!fill || (fill->shape.rank && !match_fill(c, &shape, &fill->shape, axis))) return NULL;
    }
    return value_derived(c, build_extend(&c->builder, inst, axis, before, extent, op, fill), x);
}

const Builtin moving_builtins[] = {
    {"__axis", "axis, rank", call_axis},
    {"__axes", "axis, rank", call_axes},
    {"__along", "x, axis, *index", call_along},
    {"__tensor", "x", call_tensor},
    {"__items", "x", call_items},
    {"__is_constant", "x", call_is_constant},
    {"__require_le", "a, b, error, message, *values", call_require_le},
    {"__promoted", "items, dtype=None", call_promoted},
    {"__extend", "x, axis, before, extent, border", call_extend},
    {0},
};
