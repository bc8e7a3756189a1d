// What the files of the extension module `kdsl._native` share.
#pragma once

#define Py_LIMITED_API 0x030B0000 // One build serves Python 3.11 and later.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <kdsl/runtime.h>

// The fields of `kdsl._arrays.Library`.
enum { LIBRARY_HAS_BUFFERS, LIBRARY_MUTABLE, LIBRARY_EXPORT, LIBRARY_EMPTY, LIBRARY_FINISH };

// What keeps one argument of a call alive. A zeroed one holds nothing.
typedef struct Argument {
    PyObject *given;   // Borrowed from the caller, or NULL.
    PyObject *made;    // An output allocated for the caller.
    PyObject *capsule; // What `Library.export` gave.
    Py_buffer buffer;
    void *copy; // Of an input that is not aligned.
    int64_t strides[KDSL_MAX_RANK];
    union {
        int64_t integer;
        double f64;
        float f32;
    } scalar;
} Argument;

// Each returns false with an exception set if it fails.

// Raises `kdsl.CallError` with the runtime's message, or with one of the same form.
bool error_from_runtime(kdsl_status status);
bool error_refuse(const kdsl_kernel *kernel, kdsl_status status, const char *format, ...);

// `kdsl_call` without the GIL. What a signal's handler raises meanwhile ends the call.
bool interrupt_call(const kdsl_kernel *kernel, const kdsl_tensor *arguments, int count);

// Describes `object` as the kernel's parameter numbered `index`.
bool argument_tensor(const kdsl_kernel *kernel, int index, PyObject *object, PyObject *library,
                     Argument *argument, kdsl_tensor *tensor);
bool argument_scalar(const kdsl_kernel *kernel, int index, Argument *argument, kdsl_tensor *tensor);
void argument_release(Argument *argument);

// Takes the pending exception, to end the call that this thread is in. False if it cannot.
bool interrupt_with_exception(void);

#define DESCRIPTOR_CAPSULE "kdsl_kernel" // The name of a capsule that holds one.
PyObject *kernel_type_new(void);
