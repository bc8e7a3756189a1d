// The type `kdsl._native.Kernel`: binds a call's arguments, allocates its outputs, and runs it.
#include "native.h"

#include <string.h>

enum { FEW = 16 }; // Parameters whose records fit on the stack.

static bool bind(Call *call, PyObject *positional, PyObject *keywords) {
    const kdsl_kernel *kernel = call->kernel;
    Py_ssize_t given = PyTuple_Size(positional), most = PyTuple_Size(call->self->positional);
    if (given > most)
        return error_refuse(kernel, KDSL_ERROR_ARGUMENT,
                            "`%s` takes %zd by position, but got %zd arguments; outputs go by name",
                            kernel->name, most, given);
    for (Py_ssize_t i = 0; i < given; i++)
        call->arguments[PyLong_AsLong(PyTuple_GetItem(call->self->positional, i))].given =
            PyTuple_GetItem(positional, i);

    PyObject *name, *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);) {
        PyObject *index = PyDict_GetItem(call->self->named, name);
        if (!index)
            return error_refuse(kernel, KDSL_ERROR_ARGUMENT, "`%s` has no parameter `%S`",
                                kernel->name, name);
        long number = PyLong_AsLong(index);
        PyObject **slot = number < 0 ? &call->place : &call->arguments[number].given;
        if (*slot) return error_refuse(kernel, KDSL_ERROR_ARGUMENT, "`%S` is given twice", name);
        *slot = value;
    }
    return true;
}

// The first tensor that is read names the library of the outputs, else the first that is given.
static bool take_tensor(Call *call, int index, PyObject *object) {
    PyObject *library = PyObject_GetItem(call->self->libraries, (PyObject *)Py_TYPE(object));
    if (!library) return false;
    Py_DECREF(library);
    Argument *argument = &call->arguments[index];
    argument->library = library;
    if (!call->library) call->library = library;
    return argument_tensor(call->kernel, index, object, argument, &call->tensors[index]) &&
           (argument->device == call->device || device_take_tensor(call, index));
}

static bool take(Call *call, int index) {
    const kdsl_parameter *parameter = &call->kernel->parameters[index];
    Argument *argument = &call->arguments[index];
    bool optional = parameter->role == KDSL_OUT || parameter->role >= KDSL_SIZE ||
                    parameter->flags & KDSL_DEFAULT;
    if (optional && argument->given == Py_None) argument->given = NULL;
    if (!argument->given) {
        call->tensors[index].rank = KDSL_ABSENT;
        return optional || error_refuse(call->kernel, KDSL_ERROR_ARGUMENT, "`%s` is not given",
                                        parameter->name);
    }
    if (parameter->role <= KDSL_INOUT) return take_tensor(call, index, argument->given);
    return argument_scalar(call->kernel, index, argument, &call->tensors[index]);
}

PyObject *tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(numbers[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) != 0) Py_CLEAR(tuple);
    }
    return tuple;
}

// Makes a tensor of PyTorch's with no code in Python. NULL, with no exception, if it cannot.
static PyObject *make_directly(PyObject *direct, const kdsl_tensor *tensor, PyObject *shape) {
    int64_t steps[KDSL_MAX_RANK];
    uint64_t step = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (!tensor->shape[axis]) return NULL;
        steps[axis] = (int64_t)step;
        step *= (uint64_t)tensor->shape[axis];
    }
    PyObject *strides = tuple_of(steps, tensor->rank), *made = NULL;
    PyObject *dtype = PyTuple_GetItem(PyTuple_GetItem(direct, DIRECT_DTYPES), tensor->dtype);
    if (strides)
        made = PyObject_CallFunctionObjArgs(PyTuple_GetItem(direct, DIRECT_EMPTY), shape, strides,
                                            dtype, NULL);
    Py_XDECREF(strides);
    if (!made) PyErr_Clear();
    return made;
}

static PyObject *make(const Call *call, const kdsl_tensor *tensor, PyObject *shape,
                      unsigned long long bytes) {
    PyObject *library = call->library, *direct = PyTuple_GetItem(library, LIBRARY_DIRECT);
    int dtype = (int)tensor->dtype;
    if (call->device >= 0)
        return PyObject_CallFunction(
            PyTuple_GetItem(PyTuple_GetItem(library, LIBRARY_GPU), GPU_EMPTY), "Oii", shape, dtype,
            call->device);
    PyObject *made = direct == Py_None ? NULL : make_directly(direct, tensor, shape);
    if (made) return made;
    return PyObject_CallFunction(PyTuple_GetItem(library, LIBRARY_EMPTY), "OiK", shape, dtype,
                                 bytes);
}

static bool allocate(Call *call, int index) {
    const kdsl_tensor *tensor = &call->tensors[index];
    PyObject *shape = tuple_of(tensor->shape, tensor->rank);
    if (!shape) return false;
    unsigned long long bytes = kdsl_dtype_size(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++) bytes *= (uint64_t)tensor->shape[axis];
    PyObject *made = call->arguments[index].made = make(call, tensor, shape, bytes);
    Py_DECREF(shape);
    if (made) return take_tensor(call, index, made);
    if (!PyErr_ExceptionMatches(PyExc_MemoryError)) return false;
    PyErr_Clear();
    return error_refuse(call->kernel, KDSL_ERROR_MEMORY, "cannot allocate %llu bytes for `%s`",
                        bytes, call->kernel->parameters[index].name);
}

static bool allocate_outputs(Call *call) {
    int first = 0;
    while (first < call->count && !call_allocates(call, first)) first++;
    if (first == call->count) return true;
    kdsl_status status = kdsl_infer(call->kernel, call->tensors, call->count, NULL);
    if (status != KDSL_OK) return error_from_runtime(status);
    if (!call->library) {
        call->library = PyObject_GetItem(call->self->libraries, Py_None);
        if (!call->library) return false;
        Py_DECREF(call->library);
    }
    for (int i = first; i < call->count; i++)
        if (call_allocates(call, i) && !allocate(call, i)) return false;
    return true;
}

static PyObject *output(const Call *call, int index) {
    const Argument *argument = &call->arguments[index];
    if (argument->given) return Py_NewRef(argument->given);
    PyObject *finish = PyTuple_GetItem(call->library, LIBRARY_FINISH);
    if (finish == Py_None || call->device >= 0) return Py_NewRef(argument->made);
    return PyObject_CallFunctionObjArgs(finish, argument->made, NULL);
}

static PyObject *outputs(const Call *call) {
    int count = 0, last = 0;
    for (int i = 0; i < call->count; i++) {
        if (call->kernel->parameters[i].role != KDSL_OUT) continue;
        count++;
        last = i;
    }
    if (count < 2) return count ? output(call, last) : Py_NewRef(Py_None);
    PyObject *all = PyTuple_New(count);
    for (int i = last; all && i >= 0; i--) {
        if (call->kernel->parameters[i].role != KDSL_OUT) continue;
        PyObject *item = output(call, i);
        if (!item || PyTuple_SetItem(all, --count, item) != 0) Py_CLEAR(all);
    }
    return all;
}

static PyObject *run(Call *call, PyObject *positional, PyObject *keywords) {
    if (!bind(call, positional, keywords)) return NULL;
    if (call->place && call->place != Py_None && !device_take_keyword(call)) return NULL;
    for (int i = 0; i < call->count; i++)
        if (call->kernel->parameters[i].role != KDSL_OUT && !take(call, i)) return NULL;
    for (int i = 0; i < call->count; i++)
        if (call->kernel->parameters[i].role == KDSL_OUT && !take(call, i)) return NULL;
    bool is_on_gpu =
        call->kernel == call->self->for_gpu || (call->device != CPU && call->device != ANYWHERE);
    if ((is_on_gpu && !device_prepare(call)) || !allocate_outputs(call) || !autograd_notify(call))
        return NULL;
    bool has_run =
        is_on_gpu ? device_run(call) : interrupt_call(call->kernel, call->tensors, call->count);
    return has_run ? outputs(call) : NULL;
}

static PyObject *kernel_call(PyObject *object, PyObject *positional, PyObject *keywords) {
    Kernel *self = (Kernel *)object;
    if (!self->descriptor) return PyErr_Format(PyExc_TypeError, "kernels come from kdsl.load");
    Argument arguments[FEW];
    kdsl_tensor tensors[FEW + 1];
    size_t count = (size_t)self->descriptor->parameter_count;
    Call call = {.self = self,
                 .kernel = self->descriptor,
                 .count = (int)count,
                 .arguments = arguments,
                 .tensors = tensors,
                 .device = ANYWHERE};
    void *many = NULL;
    if (count > FEW) {
        many = PyMem_Malloc((count * sizeof(Argument)) + ((count + 1) * sizeof(kdsl_tensor)));
        if (!many) return PyErr_NoMemory();
        call.arguments = many;
        call.tensors = (kdsl_tensor *)(call.arguments + count);
    }
    memset(call.arguments, 0, count * sizeof(Argument));

    PyObject *result = run(&call, positional, keywords);
    for (size_t i = 0; i < count; i++) argument_release(&call.arguments[i]);
    PyMem_Free(many);
    return result;
}

static int kernel_init(PyObject *object, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    Kernel *self = (Kernel *)object;
    PyObject *capsule, *positional, *named, *libraries;
    if (self->descriptor) return 0;
    if (!PyArg_ParseTuple(arguments, "OO!O!O", &capsule, &PyTuple_Type, &positional, &PyDict_Type,
                          &named, &libraries))
        return -1;
    self->descriptor = PyCapsule_GetPointer(capsule, DESCRIPTOR_CAPSULE);
    if (!self->descriptor) return -1;
    if (is_for_gpu(self->descriptor)) self->for_gpu = self->descriptor;
    self->positional = Py_NewRef(positional);
    self->named = Py_NewRef(named);
    self->libraries = Py_NewRef(libraries);
    return 0;
}

static void kernel_free(PyObject *object) {
    Kernel *self = (Kernel *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(self->positional);
    Py_XDECREF(self->named);
    Py_XDECREF(self->libraries);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
}

PyObject *kernel_type_new(void) {
    PyType_Slot slots[] = {{Py_tp_call, (void *)kernel_call},
                           {Py_tp_init, (void *)kernel_init},
                           {Py_tp_dealloc, (void *)kernel_free},
                           {0, NULL}};
    return PyType_FromSpec(&(PyType_Spec){"kdsl._native.Kernel", sizeof(Kernel), 0,
                                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots});
}
