// The runtime's inference of shapes, for callers that have no arrays yet.
#include "native.h"

static bool take(const kdsl_kernel *kernel, int index, Argument *argument, kdsl_tensor *tensor) {
    const kdsl_parameter *parameter = &kernel->parameters[index];
    *tensor = (kdsl_tensor){.dtype = parameter->dtype, .rank = KDSL_ABSENT};
    if (argument->given == Py_None) return true;
    if (parameter->role > KDSL_INOUT) return argument_scalar(kernel, index, argument, tensor);
    tensor->rank = (int)PyTuple_Size(argument->given);
    for (int axis = 0; axis < tensor->rank && axis < KDSL_MAX_RANK; axis++)
        tensor->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(argument->given, axis));
    return !PyErr_Occurred();
}

static PyObject *infer(const kdsl_kernel *kernel, PyObject *values, Argument *arguments,
                       kdsl_tensor *tensors) {
    int count = (int)kernel->parameter_count;
    for (int i = 0; i < count; i++) {
        arguments[i].given = PyTuple_GetItem(values, i);
        if (!arguments[i].given || !take(kernel, i, &arguments[i], &tensors[i])) return NULL;
    }
    kdsl_status status = kdsl_infer(kernel, tensors, count, NULL);
    if (status != KDSL_OK) {
        error_from_runtime(status);
        return NULL;
    }
    PyObject *shapes = PyTuple_New(count);
    for (int i = 0; shapes && i < count; i++) {
        PyObject *shape = tuple_of(tensors[i].shape, tensors[i].rank > 0 ? tensors[i].rank : 0);
        if (!shape || PyTuple_SetItem(shapes, i, shape) != 0) Py_CLEAR(shapes);
    }
    return shapes;
}

PyObject *shapes_infer(PyObject *module, PyObject *given) {
    (void)module;
    PyObject *capsule, *values;
    if (!PyArg_ParseTuple(given, "OO!", &capsule, &PyTuple_Type, &values)) return NULL;
    const kdsl_kernel *kernel = PyCapsule_GetPointer(capsule, DESCRIPTOR_CAPSULE);
    if (!kernel) return NULL;
    size_t count = (size_t)kernel->parameter_count;
    Argument *arguments = PyMem_Calloc(count, sizeof(Argument) + sizeof(kdsl_tensor));
    if (!arguments) return PyErr_NoMemory();
    PyObject *shapes = infer(kernel, values, arguments, (kdsl_tensor *)(arguments + count));
    for (size_t i = 0; i < count; i++) argument_release(&arguments[i]);
    PyMem_Free(arguments);
    return shapes;
}
