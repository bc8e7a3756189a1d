// Makes tensors out of numbers and nested lists of them. A number must fit the dtype that it fills.
#include "check/value/value.h"

#include <math.h>

static const View *temporary(Checker *c, DType dtype, const Shape *shape) {
    require_size(c, shape, dtype, ERROR_MEMORY);
    return view_whole(build_allocate(&c->builder, "temporary", dtype, shape));
}

const View *array_spill(Checker *c, Inst *inst) {
    const View *view = temporary(c, inst->dtype, &inst->shape);
    value_store(c, view, inst);
    return view;
}

static const char *range_message(Checker *c, const char *value, DType dtype) {
    return arena_format(c->arena, "%s does not fit in `%s`, which holds %s to %s", value,
                        dtype_name(dtype), constant_format(c->arena, constant_lowest(dtype)),
                        constant_format(c->arena, constant_highest(dtype)));
}

static const char *not_finite_message(Checker *c, const char *value, DType dtype) {
    return arena_format(c->arena, "%s has no value in `%s`: it is not finite", value,
                        dtype_name(dtype));
}

// A float fits an integer dtype if its whole part is at least the lowest value and below this,
// which is exact in f64 as the highest value is not.
static double past_highest(DType dtype) { return (double)(constant_highest(dtype).integer + 1); }

static bool check_constant_float(Checker *c, const Value *value, DType dtype) {
    double whole = trunc(value->constant.real);
    if (whole >= (double)constant_lowest(dtype).integer && whole < past_highest(dtype)) return true;
    const char *text = value_spell(c, value);
    if (isfinite(whole))
        REPORT_AT(c, OVERFLOW, value->span, "%s", range_message(c, text, dtype));
    else
        REPORT_AT(c, VALUE, value->span, "%s", not_finite_message(c, text, dtype));
    return false;
}

// Checks `a op b` for one scalar and one constant, either way round, naming the scalar.
static void check_bound(Checker *c, Op op, Inst *a, Inst *b, Inst *shown, DType dtype) {
    require_true(c, BUILD(&c->builder, op, a, b), ERROR_OVERFLOW, range_message(c, "{}", dtype), 1,
                 &shown);
}

static void check_scalar_fits(Checker *c, Inst *inst, DType dtype) {
    Builder *builder = &c->builder;
    Constant lowest = constant_lowest(dtype), highest = constant_highest(dtype);
    if (dtype_kind(inst->dtype) < KIND_FLOAT) {
        Interval bounds = integer_bounds(inst);
        if (bounds.low < lowest.integer)
            check_bound(c, OP_LE, build_constant(builder, inst->dtype, lowest), inst, inst, dtype);
        if (bounds.high > highest.integer)
            check_bound(c, OP_LE, inst, build_constant(builder, inst->dtype, highest), inst, dtype);
        return;
    }
    inst = build_convert(builder, inst, DTYPE_F64);
    Inst *infinity = build_constant(builder, DTYPE_F64, constant_float(INFINITY));
    require_true(c, BUILD(builder, OP_LT, BUILD(builder, OP_ABS, inst), infinity), ERROR_VALUE,
                 not_finite_message(c, "{}", dtype), 1, &inst);
    Inst *whole = BUILD(builder, OP_TRUNC, inst);
    Inst *past = build_constant(builder, DTYPE_F64, constant_float(past_highest(dtype)));
    check_bound(c, OP_LE, build_constant(builder, DTYPE_F64, lowest), whole, inst, dtype);
    check_bound(c, OP_LT, whole, past, inst, dtype);
}

Inst *array_element(Checker *c, const Value *value, DType dtype) {
    Kind kind = dtype_kind(value_dtype(c, value));
    if (kind == KIND_COMPLEX && dtype_kind(dtype) != KIND_COMPLEX) {
        Diagnostic *error =
            REPORT_AT(c, TYPE, value->span, "a complex value cannot fill `%s`", dtype_name(dtype));
        diagnostic_help(error, "take its `real` part, or use `c64` or `c128`");
        return NULL;
    }
    value = value_read(c, value);
    if (dtype_kind(dtype) == KIND_INTEGER && value_shape(value)->rank == 0) {
        if (value->kind == VALUE_COMPUTED)
            check_scalar_fits(c, value->inst, dtype);
        else if (kind == KIND_FLOAT && !check_constant_float(c, value, dtype))
            return NULL;
    }
    return value_convert(c, value, dtype);
}

// The dtypes met among the numbers of nested lists.
typedef struct Elements {
    DType typed;
    Kind untyped;
    bool defaulted;
} Elements;

static bool survey_elements(Checker *c, const Value *value, Elements *elements) {
    if (value_is_sequence(value)) {
        if (value->count == 0) elements->untyped = KIND_FLOAT;
        for (int i = 0; i < value->count; i++)
            if (!survey_elements(c, value->items[i], elements)) return false;
        return true;
    }
    if (!expect_numeric(c, value, "an element")) return false;
    DType dtype = value_dtype(c, value);
    elements->defaulted &= value_is_defaulted(c, value);
    if (!value_is_untyped(value))
        return promotion_join(c, elements->typed, dtype, &elements->typed);
    if (dtype_kind(dtype) > elements->untyped) elements->untyped = dtype_kind(dtype);
    return true;
}

bool array_dtype(Checker *c, const Value *items, DType *dtype, bool *defaulted) {
    Elements elements = {DTYPE_BOOL, KIND_BOOL, true};
    if (!survey_elements(c, items, &elements)) return false;
    *dtype = elements.typed;
    if (elements.untyped > dtype_kind(*dtype))
        dtype_promote(*dtype, value_default_dtype(c, elements.untyped), dtype);
    *defaulted = elements.defaulted && dtype_kind(*dtype) >= KIND_FLOAT;
    return true;
}

// The shape of nested lists, going by the first item of each.
static bool find_array_shape(Checker *c, const Value *value, Shape *shape) {
    *shape = (Shape){0};
    for (; value && value_is_sequence(value); value = value->count ? value->items[0] : NULL) {
        if (!require_rank(c, shape->rank + 1)) return false;
        shape->extents[shape->rank++] = sym_constant(c->syms, value->count);
    }
    if (!value || !value_is_numeric(value)) return true;
    const Shape *inner = value_shape(value);
    if (!require_rank(c, shape->rank + inner->rank)) return false;
    for (int axis = 0; axis < inner->rank; axis++)
        shape->extents[shape->rank++] = inner->extents[axis];
    return true;
}

static bool store_elements(Checker *c, const View *view, const Value *value) {
    const Shape *shape = &view->map.shape;
    bool is_sequence = value_is_sequence(value);
    if (!is_sequence && !expect_numeric(c, value, "an element")) return false;
    if (is_sequence ? !shape->rank || !sym_is(shape->extents[0], value->count)
                    : value_shape(value)->rank != shape->rank) {
        REPORT_AT(c, SHAPE, value->span, "this is %s, but the items before it have shape `%s`",
                  value_describe(c, value), shape_format(c->arena, shape));
        return false;
    }
    if (!is_sequence) {
        for (int axis = 0; axis < shape->rank; axis++)
            if (!require_same_extent(c, value_shape(value)->extents[axis], shape->extents[axis],
                                     "the items differ in shape"))
                return false;
        Inst *inst = array_element(c, value, view->frame->dtype);
        if (inst) value_store(c, view, inst);
        return inst && checker_spend(c, 1, 1);
    }

    Sym zero = sym_constant(c->syms, 0), one = sym_constant(c->syms, 1);
    IndexMap map = {.shape.rank = shape->rank - 1, .source_rank = shape->rank};
    for (int axis = 1; axis < shape->rank; axis++) {
        map.shape.extents[axis - 1] = shape->extents[axis];
        map.source[axis] = (AxisMap){zero, one, axis - 1};
    }
    for (int i = 0; i < value->count; i++) {
        map.source[0] = (AxisMap){sym_constant(c->syms, i), zero, -1};
        if (!store_elements(c, view_reindex(view, &map), value->items[i])) return false;
    }
    return true;
}

// Up to this many constants are stored one by one, where later passes can fold them.
enum { SMALL_ARRAY = 16 };

// Whether `value` is all constants, and fills the axes of `shape` from `axis` on.
static bool is_table(Checker *c, const Value *value, const Shape *shape, int axis) {
    if (axis == shape->rank) return value->kind == VALUE_CONSTANT;
    if (!value_is_sequence(value) || !sym_is(shape->extents[axis], value->count) ||
        !checker_spend(c, 0, value->count))
        return false;
    for (int i = 0; i < value->count; i++)
        if (!is_table(c, value->items[i], shape, axis + 1)) return false;
    return true;
}

static bool encode_table(Checker *c, const Value *value, DType dtype, Text *bytes) {
    if (value_is_sequence(value)) {
        for (int i = 0; i < value->count; i++)
            if (!encode_table(c, value->items[i], dtype, bytes)) return false;
        return true;
    }
    Inst *inst = array_element(c, value, dtype);
    if (!inst) return false;
    char element[2 * sizeof(double)];
    constant_encode(inst->constant, dtype, element);
    text_append(bytes, element, (size_t)dtype_bytes(dtype));
    return checker_spend(c, 0, 1);
}

// A table is data in the object, and costs nothing at run time.
static Inst *load_table(Checker *c, const Value *items, DType dtype, const Shape *shape) {
    Text bytes = {.arena = c->arena};
    if (!encode_table(c, items, dtype, &bytes)) return NULL;
    Storage *storage = storage_new(c->syms, STORAGE_IN, "table", c->builder.span, dtype, shape);
    storage->contents = text_string(&bytes);
    return build_load(&c->builder, view_whole(storage));
}

static Inst *load_assembled(Checker *c, const Value *items, DType dtype, const Shape *shape) {
    const View *view = temporary(c, dtype, shape);
    if (!store_elements(c, view, items)) return NULL;
    Inst *load = build_load(&c->builder, view);
    grad_mark(c->arena, &c->gradients, load, MARK_ASSEMBLED);
    return load;
}

const Value *array_make(Checker *c, const Value *items, const DType *dtype) {
    DType inferred;
    bool defaulted = false;
    Shape shape;
    if ((!dtype && !array_dtype(c, items, &inferred, &defaulted)) ||
        !find_array_shape(c, items, &shape))
        return NULL;
    bool is_data =
        is_table(c, items, &shape, 0) && shape_size(c->syms, &shape)->constant > SMALL_ARRAY;
    Inst *load =
        (is_data ? load_table : load_assembled)(c, items, dtype ? *dtype : inferred, &shape);
    return load ? VALUE(c, COMPUTED, .inst = load, .defaulted = defaulted) : NULL;
}

const Value *array_operand(Checker *c, const Value *value, const Value *other) {
    if (!value || !value_is_sequence(value)) return value;
    DType dtype, beside = other && value_is_numeric(other) ? value_dtype(c, other) : DTYPE_BOOL;
    bool defaulted;
    if (!array_dtype(c, value, &dtype, &defaulted)) return NULL;
    bool widens = defaulted && (beside == DTYPE_F64 || beside == DTYPE_C128);
    if (widens) dtype_promote(dtype, DTYPE_F64, &dtype);
    return array_make(c, value, widens ? &dtype : NULL);
}
