// Lets Python's signal handlers run during a long call, and cancels the call if one raises.
//
// Python only notes a signal, and handles it when its main thread next looks. So no handler is
// installed here: the runtime asks, a few times a second, and this looks.
#include "native.h"

#include <sys/syscall.h>
#include <unistd.h>

typedef struct Interruption {
    kdsl_canceller canceller;
    PyObject *type, *value, *traceback; // What was raised, if anything.
} Interruption;

// Only the main thread handles signals. Another must not even wait for the GIL, since Python ends
// it there once the process is exiting.
static bool is_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

static void keep_exception(Interruption *interruption) {
    PyErr_Fetch(&interruption->type, &interruption->value, &interruption->traceback);
}

static bool has_handler_raised(void *context) {
    if (!is_main_thread()) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_CheckSignals() != 0;
    if (raised) keep_exception(context);
    PyGILState_Release(state);
    return raised;
}

bool interrupt_call(const kdsl_kernel *kernel, const kdsl_tensor *arguments, int count) {
    Interruption interruption = {
        .canceller = {.ask = has_handler_raised, .context = &interruption}};
    kdsl_canceller *outer = kdsl_set_canceller(&interruption.canceller);
    PyThreadState *thread = PyEval_SaveThread();
    kdsl_status status = kdsl_call(kernel, arguments, count);
    PyEval_RestoreThread(thread);
    kdsl_set_canceller(outer);
    if (!interruption.type) return status == KDSL_OK || error_from_runtime(status);
    PyErr_Restore(interruption.type, interruption.value, interruption.traceback);
    return false;
}

bool interrupt_with_exception(void) {
    if (!is_main_thread()) return false;
    kdsl_canceller *canceller = kdsl_set_canceller(NULL);
    kdsl_set_canceller(canceller);
    if (!canceller || canceller->ask != has_handler_raised) return false;
    Interruption *interruption = canceller->context;
    if (interruption->type)
        PyErr_Clear();
    else
        keep_exception(interruption);
    kdsl_cancel(canceller);
    return true;
}
