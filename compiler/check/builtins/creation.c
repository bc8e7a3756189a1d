// The built-ins that make a tensor from numbers: `full`, `full_like`, `array` and `arange`.
#include "check/builtins/builtins.h"

#include <string.h>

// Where the arguments of `full` and `full_like` are, after the first.
enum { FILL_VALUE = 1, FILL_DTYPE, FILL_DEVICE, FILL_GRAD, FILL_BUFFER, FILL_NAME, FILL_SHAPE };

// The first device that an allocation names becomes the kernel's.
static bool read_device(Checker *c, const Value *value) {
    static const char *const names[] = {[DEVICE_CPU] = "cpu", [DEVICE_CUDA] = "cuda"};
    const char *name = NULL;
    if (!expect_string(c, value, "`device`", &name)) return false;
    if (!name) return true;
    int device = 0;
    while (device < COUNT_OF(names) && strcmp(name, names[device]) != 0) device++;
    if (device == COUNT_OF(names)) {
        REPORT_AT(c, VALUE, value->span,
                  "there is no such device; the devices are \"cpu\" and \"cuda\"");
        return false;
    }
    Device *own = &c->builder.function->device;
    if (!c->device_span.source) {
        c->device_span = value->span;
        *own = (Device)device;
    }
    if (*own == (Device)device) return true;
    Diagnostic *error =
        REPORT_AT(c, VALUE, value->span, "this is on \"%s\", but the kernel runs on \"%s\"", name,
                  names[*own]);
    diagnostic_note(error, c->device_span, "its device is named here");
    diagnostic_help(
        error, "all of a kernel's tensors are on one device; leave `device` out to get that one");
    return false;
}

// Reads all but the first argument. `model` gives the dtype and the region, unless others do.
static bool read_fill(Checker *c, const Value *const *arguments, const Value *model,
                      Request *request, bool *is_leaf) {
    const Value *value = arguments[FILL_VALUE], *region = arguments[FILL_BUFFER];
    if (value_is_sequence(value) || (value_is_numeric(value) && value_shape(value)->rank)) {
        diagnostic_help(expect_failed(c, value, "`fill_value`", "a scalar"),
                        "to repeat a tensor, use `broadcast_to(x, shape)`");
        return false;
    }
    if (!expect_numeric(c, value, "`fill_value`")) return false;
    if (model && !region) snapshot_note_region(c, model);
    request->dtype = value_dtype(c, model ? model : value);
    request->region = region ? region->region : model ? model->region : NULL;
    request->defaulted = !arguments[FILL_DTYPE] && dtype_kind(request->dtype) >= KIND_FLOAT &&
                         value_is_defaulted(c, model ? model : value);
    if (!expect_dtype(c, arguments[FILL_DTYPE], "`dtype`", &request->dtype) ||
        !expect_string(c, arguments[FILL_NAME], "`name`", &request->label) ||
        !read_device(c, arguments[FILL_DEVICE]) ||
        !expect_bool(c, arguments[FILL_GRAD], "`requires_grad`", is_leaf))
        return false;
    if (*is_leaf && dtype_kind(request->dtype) < KIND_FLOAT)
        REPORT_AT(c, TYPE, arguments[FILL_GRAD]->span, "`%s` tensors cannot have gradients",
                  dtype_name(request->dtype));
    else if (region && region->kind != VALUE_REGION)
        expect_failed(c, region, "`buffer`", "a region, such as `sbuf`");
    else
        return true;
    return false;
}

// Both `full` and `full_like`, whose variant is 1. What is like a grid is a grid, unless it is
// given another shape.
static const Value *call_full(Checker *c, const Call *call) {
    const Value *model = call->builtin->variant ? call->arguments[0] : NULL;
    const Value *size = call->arguments[model ? FILL_SHAPE : 0];
    const Grid *grid = model && model->kind == VALUE_GRID ? model->grid : NULL;
    if (grid) model = grid->base;
    if (model && !expect_numeric(c, model, "`x`")) return NULL;
    Request request = {.shape = model ? *value_shape(model) : (Shape){0}};
    bool is_leaf = false;
    if ((size && !integer_shape(c, size, model ? "`shape`" : "`size`", &request.shape)) ||
        !read_fill(c, call->arguments, model, &request, &is_leaf))
        return NULL;
    Inst *element = array_element(c, call->arguments[FILL_VALUE], request.dtype);
    if (!element) return NULL;
    const Value *result =
        grid && !size ? grid_allocate(c, grid, &request) : allocate_request(c, &request);
    if (!result) return NULL;
    const View *view = result->kind == VALUE_GRID ? result->grid->base->view : result->view;
    value_store(c, view, element);
    if (is_leaf) grad_mark(c->arena, &c->gradients, view->frame->storage, MARK_LEAF);
    return result;
}

static const Value *call_array(Checker *c, const Call *call) {
    DType dtype;
    if (!expect_dtype(c, call->arguments[1], "`dtype`", &dtype)) return NULL;
    return array_make(c, call->arguments[0], call->arguments[1] ? &dtype : NULL);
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
    Inst *whole = array_element(c, steps, DTYPE_I64);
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
    if (!together || !array_dtype(c, together, &dtype, &defaulted)) return NULL;
    bool is_float = dtype_kind(dtype) == KIND_FLOAT;
    if (!is_float) dtype = DTYPE_I64;
    if (!expect_dtype(c, call->arguments[3], "`dtype`", &dtype)) return NULL;
    Inst *inst = (is_float ? float_progression : integer_progression)(c, start, stop, step);
    if (!inst) return NULL;
    return VALUE(c, COMPUTED, .inst = build_convert(&c->builder, inst, dtype),
                 .defaulted = defaulted && !call->arguments[3]);
}

const Builtin creation_builtins[] = {
    {"full",
     "size, fill_value, dtype=None, device=None, requires_grad=False, buffer=hbm, name=\"\"",
     call_full, 0, "New storage, filled with a scalar that must fit its dtype."},
    {"full_like",
     "x, fill_value, dtype=None, device=None, requires_grad=False, buffer=None, name=\"\", *, "
     "shape=None",
     call_full, 1, "`full` with the shape, dtype and region of `x`. A grid gives a grid."},
    {"array", "items, dtype=None", call_array, 0,
     "From nested lists of numbers or tensors, converted as by `full`."},
    {"arange", "start=0, stop=None, step=1, dtype=None", call_arange, 0,
     "Evenly spaced integers or floats. `arange(n)` counts from 0."},
    {0},
};
