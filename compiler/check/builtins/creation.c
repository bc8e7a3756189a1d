// The built-ins that make a tensor from numbers: `full` and its kin, `array` and `arange`.
#include "check/value/operation.h"

#include <math.h>
#include <string.h>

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

// Converts a value that is to fill a tensor. Unlike `astype`, this never wraps or saturates a
// scalar.
static Inst *convert_fill(Checker *c, const Value *value, DType dtype) {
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

// What `full` and its kin have settled before they come to their common keywords.
typedef struct Fill {
    Shape shape;
    const Value *value;
    const Value *model; // Gives the dtype and the region, unless keywords do.
} Fill;

enum { KEYWORD_DTYPE, KEYWORD_DEVICE, KEYWORD_GRAD, KEYWORD_BUFFER, KEYWORD_NAME, KEYWORD_SHAPE };
#define FILL_KEYWORDS "dtype?, device?, requires_grad?, buffer?, name?"

static bool check_fill_keywords(Checker *c, const Value *const *keywords, DType dtype) {
    const char *device = "cpu";
    bool requires_grad = false;
    const Value *region = keywords[KEYWORD_BUFFER];
    if (!expect_string(c, keywords[KEYWORD_DEVICE], "`device`", &device) ||
        !expect_bool(c, keywords[KEYWORD_GRAD], "`requires_grad`", &requires_grad))
        return false;
    if (strcmp(device, "cpu") != 0)
        REPORT_AT(c, VALUE, keywords[KEYWORD_DEVICE]->span,
                  "there is no such device: this build has only \"cpu\"");
    else if (requires_grad && dtype_kind(dtype) < KIND_FLOAT)
        REPORT_AT(c, TYPE, keywords[KEYWORD_GRAD]->span, "`%s` tensors cannot have gradients",
                  dtype_name(dtype));
    else if (region && region->kind != VALUE_REGION)
        expect_failed(c, region, "`buffer`", "a region, such as `sbuf`");
    else
        return true;
    return false;
}

static const Value *fill(Checker *c, const Fill *request, const Value *const *keywords) {
    const Value *value = request->value, *model = request->model;
    if (value_is_sequence(value) || (value_is_numeric(value) && value_shape(value)->rank)) {
        diagnostic_help(expect_failed(c, value, "`fill_value`", "a scalar"),
                        "to repeat a tensor, use `broadcast_to(x, shape)`");
        return NULL;
    }
    if (!expect_numeric(c, value, "`fill_value`")) return NULL;
    DType dtype = value_dtype(c, model ? model : value);
    const char *name = NULL;
    if (!expect_dtype(c, keywords[KEYWORD_DTYPE], "`dtype`", &dtype) ||
        !expect_string(c, keywords[KEYWORD_NAME], "`name`", &name) ||
        !check_fill_keywords(c, keywords, dtype))
        return NULL;
    Inst *inst = convert_fill(c, value, dtype);
    if (!inst) return NULL;

    const Value *placed = keywords[KEYWORD_BUFFER] ? keywords[KEYWORD_BUFFER] : model;
    Value *result = memory_allocate(c, placed ? placed->region : NULL, dtype, &request->shape,
                                    name && *name ? name : NULL);
    if (!result) return NULL;
    result->defaulted = !keywords[KEYWORD_DTYPE] && dtype_kind(dtype) >= KIND_FLOAT &&
                        value_is_defaulted(c, model ? model : value);
    store_emit(c, result->view, inst);
    if (keywords[KEYWORD_GRAD] && keywords[KEYWORD_GRAD]->constant.integer)
        grad_mark(c->arena, &c->gradients, result->view->frame->storage, MARK_LEAF);
    return result;
}

static const Value *call_full(Checker *c, const Call *call) {
    Fill request = {.value = call->arguments[1]};
    if (!integer_shape(c, call->arguments[0], "`size`", &request.shape)) return NULL;
    return fill(c, &request, call->arguments + 2);
}

// `zeros` and `ones`, whose positional arguments are a shape or its extents, then perhaps a dtype.
static const Value *call_zeros(Checker *c, const Call *call) {
    Call rest = *call;
    const Value *size = call->arguments[0], **dtype = &rest.arguments[1 + KEYWORD_DTYPE];
    const Value *last = size->count ? size->items[size->count - 1] : NULL;
    int count = size->count;
    if (last && !*dtype && (last->kind == VALUE_DTYPE || last->kind == VALUE_NONE)) {
        *dtype = last->kind == VALUE_DTYPE ? last : NULL;
        count--;
    }
    if (count == 0) {
        REPORT(c, TYPE, "`%s` needs a shape; that of a scalar is `()`", call->builtin->name);
        return NULL;
    }
    size = count == 1 ? size->items[0] : value_tuple(c, count, size->items);
    Fill request = {.value = value_constant(c, constant_float(call->builtin->variant))};
    if (!size || !integer_shape(c, size, "`size`", &request.shape)) return NULL;
    return fill(c, &request, rest.arguments + 1);
}

enum { FILL_GIVEN = -1 };

static const Value *call_full_like(Checker *c, const Call *call) {
    bool is_given = call->builtin->variant == FILL_GIVEN;
    const Value *const *keywords = call->arguments + (is_given ? 2 : 1);
    Fill request = {.model = call->arguments[0]};
    if (!expect_numeric(c, request.model, "`x`")) return NULL;
    request.shape = *value_shape(request.model);
    request.value =
        is_given ? call->arguments[1] : value_constant(c, constant_integer(call->builtin->variant));
    const Value *shape = keywords[KEYWORD_SHAPE];
    if (shape && !integer_shape(c, shape, "`shape`", &request.shape)) return NULL;
    return fill(c, &request, keywords);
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

bool creation_array_dtype(Checker *c, const Value *items, DType *dtype, bool *defaulted) {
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
        Inst *inst = convert_fill(c, value, view->frame->dtype);
        if (inst) store_emit(c, view, inst);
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
    Inst *inst = convert_fill(c, value, dtype);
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
    const View *view = value_temporary(c, dtype, shape);
    if (!store_elements(c, view, items)) return NULL;
    Inst *load = build_load(&c->builder, view);
    grad_mark(c->arena, &c->gradients, load, MARK_ASSEMBLED);
    return load;
}

const Value *creation_array(Checker *c, const Value *items, const DType *dtype) {
    DType inferred;
    bool defaulted = false;
    Shape shape;
    if ((!dtype && !creation_array_dtype(c, items, &inferred, &defaulted)) ||
        !find_array_shape(c, items, &shape))
        return NULL;
    bool is_data =
        is_table(c, items, &shape, 0) && shape_size(c->syms, &shape)->constant > SMALL_ARRAY;
    Inst *load =
        (is_data ? load_table : load_assembled)(c, items, dtype ? *dtype : inferred, &shape);
    return load ? VALUE(c, COMPUTED, .inst = load, .defaulted = defaulted) : NULL;
}

static const Value *call_array(Checker *c, const Call *call) {
    DType dtype;
    if (!expect_dtype(c, call->arguments[1], "`dtype`", &dtype)) return NULL;
    return creation_array(c, call->arguments[0], call->arguments[1] ? &dtype : NULL);
}

// `start + step * i` for each `i` below `count`, in the dtype of `start` and `step`.
static Inst *progression(Checker *c, Sym count, Inst *start, Inst *step, DType dtype) {
    Builder *builder = &c->builder;
    Shape shape = {1, {sym_max(count, sym_constant(c->syms, 0))}};
    require_size(c, &shape, DTYPE_U8, ERROR_MEMORY);
    Inst *inst = build_convert(builder, build_iota(builder, shape.extents[0]), dtype);
    if (step) inst = BUILD(builder, OP_MUL, inst, step);
    return start ? BUILD(builder, OP_ADD, inst, start) : inst;
}

static Inst *integer_progression(Checker *c, const Value *start, const Value *stop,
                                 const Value *step) {
    Range range;
    Sym end;
    if (!integer_range(c, start, stop, step, &range, &end)) return NULL;
    Inst *first = sym_is(range.start, 0) ? NULL : build_sym(&c->builder, range.start);
    Inst *stride = sym_is(range.step, 1) ? NULL : build_sym(&c->builder, range.step);
    return progression(c, range.count, first, stride, DTYPE_I64);
}

// An argument of a float `arange` in f64, or `fallback` if it was left out.
static const Value *as_double(Checker *c, const Value *value, double fallback) {
    if (!value) return value_constant(c, constant_float(fallback));
    if (value->kind != VALUE_CONSTANT) return elementwise_astype(c, value, DTYPE_F64);
    return value_constant(c, constant_convert(value->constant, DTYPE_F64));
}

static Inst *float_progression(Checker *c, const Value *start, const Value *stop,
                               const Value *step) {
    start = as_double(c, start, 0);
    step = as_double(c, step, 1);
    Inst *stride = value_convert(c, step, DTYPE_F64);
    if (step->kind != VALUE_CONSTANT) {
        Inst *zero = build_constant(&c->builder, DTYPE_F64, constant_float(0));
        require_true(c, BUILD(&c->builder, OP_LT, zero, stride), ERROR_VALUE,
                     "a step that is not a constant must be positive, but this one is {}", 1,
                     &stride);
    } else if (step->constant.real == 0) {
        REPORT(c, VALUE, "a step cannot be 0");
        return NULL;
    }
    const Value *length = APPLY(c, OP_SUB, as_double(c, stop, 0), start);
    const Value *steps = APPLY(c, OP_CEIL, APPLY(c, OP_DIV, length, step));
    Inst *whole = convert_fill(c, steps, DTYPE_I64);
    if (!whole) return NULL;
    Sym count = steps->kind == VALUE_CONSTANT ? sym_constant(c->syms, (int64_t)steps->constant.real)
                                              : integer_variable(c, value_computed(c, whole));
    return progression(c, count, value_convert(c, start, DTYPE_F64), stride, DTYPE_F64);
}

static const Value *call_arange(Checker *c, const Call *call) {
    const Value *start = call->arguments[0], *stop = call->arguments[1], *step = call->arguments[2];
    if (!stop) {
        stop = start;
        start = NULL;
    }
    if (!stop) {
        REPORT(c, TYPE, "`arange` needs a `stop`");
        return NULL;
    }
    const Value *given[3];
    int count = 0;
    for (int i = 0; i < 3; i++) {
        const Value *argument = call->arguments[i];
        if (!argument) continue;
        given[count++] = argument;
        if (value_is_numeric(argument) && value_shape(argument)->rank == 0 &&
            dtype_kind(value_dtype(c, argument)) != KIND_COMPLEX)
            continue;
        expect_failed(c, argument, "an argument of `arange`", "a real scalar");
        return NULL;
    }

    DType dtype;
    bool defaulted;
    const Value *together = value_tuple(c, count, given);
    if (!together || !creation_array_dtype(c, together, &dtype, &defaulted)) return NULL;
    bool is_float = dtype_kind(dtype) == KIND_FLOAT;
    if (!is_float) dtype = DTYPE_I64;
    if (!expect_dtype(c, call->arguments[3], "`dtype`", &dtype)) return NULL;
    Inst *inst = (is_float ? float_progression : integer_progression)(c, start, stop, step);
    if (!inst) return NULL;
    return VALUE(c, COMPUTED, .inst = build_convert(&c->builder, inst, dtype),
                 .defaulted = defaulted && !call->arguments[3]);
}

const Builtin creation_builtins[] = {
    {"full", "size, fill_value, " FILL_KEYWORDS, call_full},
    {"zeros", "*size, " FILL_KEYWORDS, call_zeros, 0},
    {"ones", "*size, " FILL_KEYWORDS, call_zeros, 1},
    {"full_like", "x, fill_value, " FILL_KEYWORDS ", *, shape?", call_full_like, FILL_GIVEN},
    {"zeros_like", "x, " FILL_KEYWORDS ", *, shape?", call_full_like, 0},
    {"ones_like", "x, " FILL_KEYWORDS ", *, shape?", call_full_like, 1},
    {"array", "items, dtype?", call_array},
    {"arange", "start?, stop?, step?, dtype?", call_arange},
    {0},
};
