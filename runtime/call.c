// Calls through a descriptor: checks tensors against a kernel's parameters and infers its sizes.
#include <kdsl/internal.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    char name[7];
    unsigned char size, alignment;
} dtypes[] = {
    {"bool", 1, 1},   {"i8", 1, 1},     {"i16", 2, 2}, {"i32", 4, 4}, {"i64", 8, 8},
    {"u8", 1, 1},     {"u16", 2, 2},    {"u32", 4, 4}, {"u64", 8, 8}, {"f16", 2, 2},
    {"bf16", 2, 2},   {"f32", 4, 4},    {"f64", 8, 8}, {"c64", 8, 4}, {"c128", 16, 8},
    {"f8e4m3", 1, 1}, {"f8e5m2", 1, 1},
};

static bool is_dtype(kdsl_dtype dtype) { return (size_t)dtype < sizeof dtypes / sizeof *dtypes; }

const char *kdsl_dtype_name(kdsl_dtype dtype) {
    return is_dtype(dtype) ? dtypes[dtype].name : "unknown";
}

size_t kdsl_dtype_size(kdsl_dtype dtype) { return is_dtype(dtype) ? dtypes[dtype].size : 0; }

typedef struct Call {
    const kdsl_kernel *kernel;
    const kdsl_tensor *arguments;
    int64_t count;
    kdsl_rt_arena *arena;
    void **pointers;  // What the kernel's two functions take. The descriptor is just before.
    int64_t *sizes;   // By parameter: where a size's pointer points.
    int64_t *extents; // Of each tensor parameter in turn.
} Call;

typedef struct ShapeText {
    char text[KDSL_MAX_RANK * sizeof "-9223372036854775808, " + sizeof "[]"];
} ShapeText;

static ShapeText shape_text(const int64_t *shape, int rank) {
    ShapeText result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape[axis]);
    result.text[length] = ']';
    return result;
}

KDSL_COLD static void describe(const Call *call, kdsl_status status, const char *format, ...) {
    char text[KDSL_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    kdsl_rt_fail(status, "%s: error[%s]: %s", call->kernel->location, kdsl_status_name(status),
                 text);
}

#define REFUSE(call, status, ...) (describe(call, status, __VA_ARGS__), status)

static bool is_tensor(const kdsl_parameter *parameter) { return parameter->role <= KDSL_INOUT; }

static const kdsl_tensor *given(const Call *call, int64_t index) {
    bool is_given = index < call->count && call->arguments[index].rank != KDSL_ABSENT;
    return is_given ? &call->arguments[index] : NULL;
}

static bool is_empty(const kdsl_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0) return true;
    return false;
}

static kdsl_status check_type(const Call *call, const kdsl_parameter *parameter,
                              const kdsl_tensor *tensor) {
    const char *dtype = kdsl_dtype_name((kdsl_dtype)parameter->dtype);
    if (tensor->dtype != (kdsl_dtype)parameter->dtype)
        return REFUSE(call, KDSL_ERROR_TYPE, "`%s` must be `%s`, but it is `%s`", parameter->name,
                      dtype, kdsl_dtype_name(tensor->dtype));
    if (tensor->rank != parameter->rank)
        return REFUSE(call, KDSL_ERROR_SHAPE, "`%s: %s%s` must have rank %d, but it has rank %d",
                      parameter->name, dtype, parameter->shape, parameter->rank, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0)
            return REFUSE(call, KDSL_ERROR_ARGUMENT, "`%s` has a negative extent in its shape %s",
                          parameter->name, shape_text(tensor->shape, tensor->rank).text);
    return KDSL_OK;
}

// The stride of an axis with one element means nothing, and nor does any of an empty tensor.
static kdsl_status check_layout(const Call *call, const kdsl_parameter *parameter,
                                const kdsl_tensor *tensor) {
    if (is_empty(tensor)) return KDSL_OK;
    int alignment = dtypes[parameter->dtype].alignment;
    if ((uintptr_t)tensor->data & (uintptr_t)(alignment - 1))
        return REFUSE(call, KDSL_ERROR_ARGUMENT, "the data of `%s` is not aligned to %d bytes",
                      parameter->name, alignment);
    uint64_t dense = 1;
    for (int axis = tensor->rank - 1; tensor->strides && axis >= 0; axis--) {
        if (tensor->shape[axis] != 1 && (uint64_t)tensor->strides[axis] != dense)
            return REFUSE(call, KDSL_ERROR_ARGUMENT,
                          "`%s` must be contiguous and row-major, but has shape %s and strides %s",
                          parameter->name, shape_text(tensor->shape, tensor->rank).text,
                          shape_text(tensor->strides, tensor->rank).text);
        dense *= (uint64_t)tensor->shape[axis];
    }
    return KDSL_OK;
}

static kdsl_status take_arguments(Call *call) {
    for (int64_t i = 0; i < call->kernel->parameter_count; i++) {
        const kdsl_parameter *parameter = &call->kernel->parameters[i];
        const kdsl_tensor *tensor = given(call, i);
        call->pointers[i] = tensor ? tensor->data : NULL;
        kdsl_status status = tensor ? check_type(call, parameter, tensor) : KDSL_OK;
        if (status == KDSL_OK && tensor) status = check_layout(call, parameter, tensor);
        if (status != KDSL_OK) return status;
        bool needs_value =
            parameter->role == KDSL_SCALAR || (parameter->role == KDSL_SIZE && tensor);
        if (needs_value && !call->pointers[i])
            return REFUSE(call, KDSL_ERROR_ARGUMENT, "`%s` has no value", parameter->name);
    }
    return KDSL_OK;
}

// Takes each size that is still unknown from the first output, or input, that has it as an extent.
static void infer_sizes(Call *call, bool from_outputs) {
    for (int64_t i = 0; i < call->count; i++) {
        const kdsl_parameter *parameter = &call->kernel->parameters[i];
        const kdsl_tensor *tensor = given(call, i);
        if (!tensor || (parameter->role == KDSL_OUT) != from_outputs) continue;
        for (int axis = 0; axis < parameter->rank; axis++) {
            int size = parameter->sizes[axis];
            if (size < 0 || call->pointers[size]) continue;
            call->sizes[size] = tensor->shape[axis];
            call->pointers[size] = &call->sizes[size];
        }
    }
}

static kdsl_status check_shapes(Call *call) {
    const kdsl_kernel *kernel = call->kernel;
    for (int64_t i = 0; i < kernel->parameter_count; i++)
        if (kernel->parameters[i].role == KDSL_SIZE && !call->pointers[i])
            return REFUSE(call, KDSL_ERROR_ARGUMENT,
                          "no argument gives the size `%s`, so it must be given by name",
                          kernel->parameters[i].name);
    kdsl_status status = kernel->extents(call->pointers, call->extents);
    const int64_t *shape = call->extents;
    for (int64_t i = 0; status == KDSL_OK && i < call->count; i++) {
        const kdsl_parameter *parameter = &kernel->parameters[i];
        const kdsl_tensor *tensor = given(call, i);
        if (tensor && memcmp(tensor->shape, shape, (size_t)tensor->rank * sizeof *shape) != 0)
            return REFUSE(call, KDSL_ERROR_SHAPE, "`%s` has shape %s, but its shape %s is %s here",
                          parameter->name, shape_text(tensor->shape, tensor->rank).text,
                          parameter->shape, shape_text(shape, tensor->rank).text);
        shape += parameter->rank;
    }
    return status;
}

// Fills in the rest of `call`. Whatever the status, the caller releases its arena.
static kdsl_status prepare(Call *call) {
    const kdsl_kernel *kernel = call->kernel;
    int64_t total = kernel->parameter_count, declared = total;
    while (declared > 0 && kernel->parameters[declared - 1].role == KDSL_SIZE) declared--;
    if (call->count < declared || call->count > total)
        return REFUSE(call, KDSL_ERROR_ARGUMENT,
                      "`%s` takes %" PRId64 " arguments and %" PRId64
                      " optional sizes, but got %" PRId64,
                      kernel->name, declared, total - declared, call->count);
    if (call->count > 0 && !call->arguments)
        return REFUSE(call, KDSL_ERROR_ARGUMENT, "the array of arguments is a null pointer");

    call->arena = kdsl_rt_acquire();
    call->pointers = kdsl_rt_allocate(call->arena, (1 + total) * (int64_t)sizeof(void *));
    call->sizes =
        kdsl_rt_allocate(call->arena, total * (int64_t)sizeof(int64_t[1 + KDSL_MAX_RANK]));
    if (!call->pointers || !call->sizes)
        return REFUSE(call, KDSL_ERROR_MEMORY, "no memory is left to call `%s`", kernel->name);
    *call->pointers++ = (void *)kernel;
    call->extents = call->sizes + total;

    kdsl_status status = take_arguments(call);
    if (status != KDSL_OK) return status;
    infer_sizes(call, false);
    infer_sizes(call, true);
    return check_shapes(call);
}

kdsl_status kdsl_call(const kdsl_kernel *kernel, const kdsl_tensor *arguments, int64_t count) {
    Call call = {.kernel = kernel, .arguments = arguments, .count = count};
    kdsl_status status = prepare(&call);
    for (int64_t i = 0; status == KDSL_OK && i < count; i++)
        if (is_tensor(&kernel->parameters[i]) && !given(&call, i))
            status =
                REFUSE(&call, KDSL_ERROR_ARGUMENT, "`%s` is not given", kernel->parameters[i].name);
    if (status == KDSL_OK) status = kernel->run(call.pointers);
    kdsl_rt_release(call.arena);
    return status;
}

kdsl_status kdsl_infer(const kdsl_kernel *kernel, kdsl_tensor *arguments, int64_t count,
                       int64_t *sizes) {
    Call call = {.kernel = kernel, .arguments = arguments, .count = count};
    kdsl_status status = prepare(&call);
    const int64_t *shape = call.extents;
    for (int64_t i = 0; status == KDSL_OK && i < kernel->parameter_count; i++) {
        const kdsl_parameter *parameter = &kernel->parameters[i];
        if (parameter->role == KDSL_SIZE && sizes) *sizes++ = *(const int64_t *)call.pointers[i];
        if (is_tensor(parameter) && !given(&call, i)) {
            arguments[i] =
                (kdsl_tensor){.dtype = (kdsl_dtype)parameter->dtype, .rank = parameter->rank};
            memcpy(arguments[i].shape, shape, (size_t)parameter->rank * sizeof *shape);
        }
        shape += parameter->rank;
    }
    kdsl_rt_release(call.arena);
    return status;
}
