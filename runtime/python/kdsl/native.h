// What the files of the extension module `kdsl._native` share.
#pragma once

#define Py_LIMITED_API 0x030B0000 // One build serves Python 3.11 and later.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <kdsl/runtime.h>

// The fields of `Library`, `Gpu`, `Direct` and `Autograd` in `kdsl._arrays`.
enum {
    LIBRARY_HAS_BUFFERS,
    LIBRARY_MUTABLE,
    LIBRARY_EXPORT,
    LIBRARY_EMPTY,
    LIBRARY_FINISH,
    LIBRARY_GPU,
    LIBRARY_DIRECT,
    LIBRARY_AUTOGRAD
};
enum { GPU_CURRENT, GPU_STREAM, GPU_EMPTY, GPU_COPY, GPU_ASSIGN };
enum {
    DIRECT_TABLE,
    DIRECT_IS_NEG,
    DIRECT_IS_CONJ,
    DIRECT_STORAGE,
    DIRECT_ADDRESS,
    DIRECT_BYTES,
    DIRECT_EMPTY,
    DIRECT_DTYPES
};
enum { AUTOGRAD_ATTRIBUTE, AUTOGRAD_IS_ENABLED, AUTOGRAD_WARN, AUTOGRAD_BUMP };

// A device is a GPU's number, or one of these. `kdsl._arrays` has the first two as well.
enum { CPU = -1, SOME_GPU = -2, ANYWHERE = -3, ELSEWHERE = -4 };

// What keeps one argument of a call alive. A zeroed one holds nothing.
typedef struct Argument {
    PyObject *given;   // Borrowed from the caller, or NULL.
    PyObject *made;    // An output allocated for the caller.
    PyObject *capsule; // What `Library.export` gave.
    PyObject *library; // A tensor's. The table of libraries keeps it alive.
    PyObject *dense;   // A copy on the GPU, made by the library.
    int device;
    bool has_stream; // Its owner works on it, and frees it, in the order of this one:
    void *stream;
    Py_buffer buffer;
    void *copy; // Of an input that is not aligned.
    int64_t strides[KDSL_MAX_RANK];
    union {
        int64_t integer;
        double f64;
        float f32;
    } scalar;
} Argument;

typedef struct Kernel {
    PyObject base;
    const kdsl_kernel *descriptor;
    const kdsl_kernel *for_gpu; // The same one, another once it is compiled, or NULL until then.
    PyObject *positional;       // A tuple of the parameters that may be given by position,
    PyObject *named; // and a dict of them all by name. A parameter is its index; `device=` is -1.
    PyObject *libraries; // `kdsl._libraries.Libraries`
} Kernel;

// `tensors` has room for one more than the parameters: the stream of the kernel for the GPU.
typedef struct Call {
    Kernel *self;
    const kdsl_kernel *kernel;
    int count;
    Argument *arguments;
    kdsl_tensor *tensors;
    PyObject *library; // Of the outputs that are allocated. Borrowed.
    PyObject *place;   // What was given as `device=`, or NULL.
    int device;
    const char *witness; // The parameter that says so, or NULL for `device=`.
} Call;

// Each returns false with an exception set if it fails.

// Raises `kdsl.CallError` with the runtime's message, or with one of the same form.
bool error_from_runtime(kdsl_status status);
bool error_refuse(const kdsl_kernel *kernel, kdsl_status status, const char *format, ...);

// `kdsl_call` without the GIL. What a signal's handler raises meanwhile ends the call.
bool interrupt_call(const kdsl_kernel *kernel, const kdsl_tensor *arguments, int count);

// Describes `object`, whose library the argument has, as the kernel's parameter numbered `index`.
bool argument_tensor(const kdsl_kernel *kernel, int index, PyObject *object, Argument *argument,
                     kdsl_tensor *tensor);
// Puts a dense copy in the place of a given tensor on a GPU. `fault` says why it needs one.
bool argument_copy(const kdsl_kernel *kernel, int index, const char *fault, Argument *argument,
                   kdsl_tensor *tensor);
bool argument_scalar(const kdsl_kernel *kernel, int index, Argument *argument, kdsl_tensor *tensor);
void argument_release(Argument *argument);

// The name of an array's dtype, or None.
PyObject *argument_dtype(PyObject *object, PyObject *library);

// Warns if the call cuts a graph of gradients, and bumps the version of each tensor that it writes.
bool autograd_notify(const Call *call);

// Gives the call the device that `device=` names, and that of a tensor, which must agree.
bool device_take_keyword(Call *call);
bool device_take_tensor(Call *call, int index);

// Switches to the kernel for the GPU, and settles the GPU and the library of the outputs.
bool device_prepare(Call *call);

// Runs such a call, once it has all its tensors.
bool device_run(Call *call);

static inline bool call_allocates(const Call *call, int index) {
    return call->kernel->parameters[index].role == KDSL_OUT && !call->arguments[index].given;
}

static inline bool is_for_gpu(const kdsl_kernel *kernel) {
    return kernel->parameter_count &&
           kernel->parameters[kernel->parameter_count - 1].role == KDSL_STREAM;
}

PyObject *tuple_of(const int64_t *numbers, int count);

// Takes the pending exception, to end the call that this thread is in. False if it cannot.
bool interrupt_with_exception(void);

// `infer(descriptor, values)`: the shape of each parameter, from the tensors' shapes and the values
// of the others. One that is not given is None.
PyObject *shapes_infer(PyObject *module, PyObject *given);

// `xla_handler()`, a capsule for `jax.ffi`; and `xla_register(key, descriptor)`, which lets it find
// a kernel.
PyObject *xla_handler(PyObject *module, PyObject *nothing);
PyObject *xla_register(PyObject *module, PyObject *arguments);

#define DESCRIPTOR_CAPSULE "kdsl_kernel" // The name of a capsule that holds one.
PyObject *kernel_type_new(void);
