// The built-in reductions and running sums.
#include "check/builtins/builtins.h"

// The arguments that all reductions share.
typedef struct Reduction {
    const Value *source;
    Inst *inst;
    unsigned axes;
    bool keeps_axes;
} Reduction;

static bool find_axes(Checker *c, const Value *value, int rank, unsigned *axes) {
    *axes = value ? 0 : (1U << rank) - 1;
    int count = !value ? 0 : value_item_count(value);
    for (int i = 0; i < count; i++) {
        int axis;
        if (!require_axis(c, value_item(value, i), rank, &axis)) return false;
        if (*axes & 1U << axis) {
            REPORT_AT(c, VALUE, value->span, "axis %d is given twice", axis);
            return false;
        }
        *axes |= 1U << axis;
    }
    return true;
}

// Starts a reduction whose first three parameters are `x`, `axis` and `keepdims`.
static bool begin(Checker *c, const Call *call, Reduction *reduction) {
    const Value *x = call->arguments[0];
    *reduction = (Reduction){.source = x};
    if (!expect_numeric(c, x, "`x`") ||
        !find_axes(c, call->arguments[1], value_shape(x)->rank, &reduction->axes) ||
        !expect_bool(c, call->arguments[2], "`keepdims`", &reduction->keeps_axes))
        return false;
    reduction->inst = value_inst(c, x);
    return reduction->inst != NULL;
}

static Inst *reduce(Checker *c, const Reduction *reduction, Op op, DType dtype) {
    Inst *inst = build_convert(&c->builder, reduction->inst, dtype);
    return reduction->axes ? build_reduce(&c->builder, op, inst, reduction->axes) : inst;
}

// Puts the reduced axes back, with extent 1, if that was asked for.
static Inst *restore_axes(Checker *c, const Reduction *reduction, Inst *inst) {
    if (!reduction->keeps_axes) return inst;
    Sym zero = sym_constant(c->syms, 0), one = sym_constant(c->syms, 1);
    IndexMap map = {.shape = reduction->inst->shape};
    for (int axis = 0; axis < map.shape.rank; axis++) {
        if (reduction->axes & 1U << axis)
            map.shape.extents[axis] = one;
        else
            map.source[map.source_rank++] = (AxisMap){zero, one, axis};
    }
    return build_reindex(&c->builder, inst, &map);
}

static const Value *finish(Checker *c, const Reduction *reduction, Inst *inst) {
    return value_derived(c, restore_axes(c, reduction, inst), reduction->source);
}

static DType sum_dtype(DType dtype) {
    if (dtype_kind(dtype) >= KIND_FLOAT) return promotion_widen_float(dtype);
    return dtype == DTYPE_U64 ? dtype : DTYPE_I64;
}

static Op on_bools(Op op) { return op == OP_ADD || op == OP_MAXIMUM ? OP_OR : OP_AND; }

static const Value *call_sum(Checker *c, const Call *call) {
    Reduction reduction;
    Op op = (Op)call->builtin->variant;
    if (!begin(c, call, &reduction)) return NULL;
    DType dtype = sum_dtype(reduction.inst->dtype);
    if (!call->arguments[3]) return finish(c, &reduction, reduce(c, &reduction, op, dtype));

    if (!expect_dtype(c, call->arguments[3], "`dtype`", &dtype)) return NULL;
    reduction.inst = elementwise_astype(c, value_computed(c, reduction.inst), dtype)->inst;
    Inst *total =
        reduce(c, &reduction, dtype == DTYPE_BOOL ? on_bools(op) : op, promotion_widen(dtype));
    return value_computed(c, restore_axes(c, &reduction, build_convert(&c->builder, total, dtype)));
}

// How many elements a reduction along `axis` combines, as an untyped float; `None` for no axes.
static const Value *call_count(Checker *c, const Call *call) {
    Builder *builder = &c->builder;
    const Shape *shape = value_shape(call->arguments[0]);
    unsigned axes;
    if (!find_axes(c, call->arguments[1], shape->rank, &axes)) return NULL;
    Inst *count = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(axes & 1U << axis)) continue;
        Inst *extent = build_convert(builder, build_sym(builder, shape->extents[axis]), DTYPE_F64);
        count = count ? BUILD(builder, OP_MUL, count, extent) : extent;
    }
    return count ? VALUE(c, COMPUTED, .inst = count, .untyped = true) : value_none(c);
}

static bool check_ordered(Checker *c, const Call *call, const Reduction *reduction) {
    if (dtype_kind(reduction->inst->dtype) != KIND_COMPLEX) return true;
    REPORT(c, TYPE, "`%s` is not defined on complex numbers, which have no order",
           c->library_call ? c->library_call : call->builtin->name);
    return false;
}

// Whether `max(a, b)` was written for `maximum(a, b)`. The library's `b` is always an axis.
static bool has_two_operands(const Checker *c, const Call *call) {
    const Value *x = call->arguments[0], *axis = call->arguments[1];
    return axis && !c->library_call && value_is_numeric(x) && value_is_numeric(axis) &&
           (axis->kind != VALUE_CONSTANT || !value_is_integer(c, axis) ||
            value_shape(x)->rank == 0);
}

static const Value *call_extreme(Checker *c, const Call *call) {
    Op op = (Op)call->builtin->variant;
    const Value *const *given = call->arguments;
    if (has_two_operands(c, call) && !call->has_keywords && value_shape(given[0])->rank == 0) {
        const Value *extreme = APPLY(c, op, given[0], given[1]);
        return given[2] ? APPLY(c, op, extreme, given[2]) : extreme;
    }
    if (has_two_operands(c, call)) {
        Diagnostic *error =
            REPORT(c, TYPE, "`%s` reduces one tensor, and its second argument is an axis",
                   call->builtin->name);
        diagnostic_help(error, "to compare two values, write `%s(a, b)`", op_info(op)->name);
        return NULL;
    }
    Reduction reduction;
    if (!begin(c, call, &reduction) || !check_ordered(c, call, &reduction)) return NULL;
    DType dtype = reduction.inst->dtype, wide = promotion_widen_float(dtype);
    return finish(c, &reduction,
                  reduce(c, &reduction, dtype == DTYPE_BOOL ? on_bools(op) : op, wide));
}

// The one axis that `call` works along. With none given, `*inst` is flattened to have only one.
static bool find_one_axis(Checker *c, const Call *call, Inst **inst, int *axis) {
    const Shape *shape = &(*inst)->shape;
    if (call->arguments[1]) return require_axis(c, call->arguments[1], shape->rank, axis);
    *axis = 0;
    if (shape->rank == 1) return true;
    require_size(c, shape, DTYPE_U8, ERROR_MEMORY);
    *inst = build_reshape(&c->builder, *inst, &(Shape){1, {shape_size(c->syms, shape)}});
    return true;
}

static const Value *call_argmax(Checker *c, const Call *call) {
    Reduction reduction;
    if (!begin(c, call, &reduction) || !check_ordered(c, call, &reduction)) return NULL;
    DType dtype = reduction.inst->dtype;
    Inst *inst = build_convert(&c->builder, reduction.inst,
                               dtype == DTYPE_BOOL ? DTYPE_U8 : promotion_widen_float(dtype));
    int axis;
    if (!find_one_axis(c, call, &inst, &axis)) return NULL;
    const char *text = arena_format(c->arena, "`%s` of no elements", call->builtin->name);
    if (!require_le(c, sym_constant(c->syms, 1), inst->shape.extents[axis], FAILURE(VALUE, text)))
        return NULL;
    return finish(c, &reduction, build_along(&c->builder, (Op)call->builtin->variant, inst, axis));
}

static const Value *call_cumsum(Checker *c, const Call *call) {
    const Value *x = call->arguments[0];
    if (!expect_numeric(c, x, "`x`")) return NULL;
    Inst *inst = value_inst(c, x);
    int axis;
    if (!inst || !find_one_axis(c, call, &inst, &axis)) return NULL;
    return value_derived(c, build_along(&c->builder, OP_CUMSUM, inst, axis), x);
}

const Builtin reduction_builtins[] = {
    {"sum", "x, axis=None, keepdims=False, dtype=None", call_sum, OP_ADD, "The sum."},
    {"prod", "x, axis=None, keepdims=False, dtype=None", call_sum, OP_MUL, "The product."},
    {"max", "x, axis=None, keepdims=False", call_extreme, OP_MAXIMUM,
     "The greatest. NaN propagates; of no elements, the dtype's lowest value. `max(a, b)` "
     "is `maximum(a, b)` if `a` has no axes."},
    {"min", "x, axis=None, keepdims=False", call_extreme, OP_MINIMUM,
     "The least. NaN propagates; of no elements, the dtype's highest value. `min(a, b)` "
     "is `minimum(a, b)` if `a` has no axes."},
    {"argmax", "x, axis=None, keepdims=False", call_argmax, OP_ARGMAX,
     "Where the first NaN is, or else the first greatest. Of no elements, a `value` error."},
    {"argmin", "x, axis=None, keepdims=False", call_argmax, OP_ARGMIN,
     "Where the first NaN is, or else the first least. Of no elements, a `value` error."},
    {"__cumsum", "x, axis=None", call_cumsum},
    {"__count", "x, axis=None", call_count},
    {0},
};
