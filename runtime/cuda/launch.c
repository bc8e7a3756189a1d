// Launches. A function is compiled at its first, and its one handle then serves every context.
#include <kdsl/cuda_internal.h>

#include <inttypes.h>

enum {
    JIT_ERROR_LOG = 5,
    JIT_ERROR_LOG_BYTES = 6,
    ATTRIBUTE_STATIC_SHARED_BYTES = 1,
    ATTRIBUTE_MAX_DYNAMIC_SHARED_BYTES = 8,
    LAUNCH_END = 0,
    LAUNCH_BUFFER = 1,
    LAUNCH_BUFFER_BYTES = 2,
};

// A `kdsl_rt_cuda_function`, with its state spelled out.
typedef struct KDSL_MAY_ALIAS Function {
    const char *ptx, *name, *location;
    _Atomic(void *) kernel;
    _Atomic uint64_t widened; // A bit for each GPU on which it may have all the shared memory.
} Function;

_Static_assert(sizeof(Function) <= sizeof(kdsl_rt_cuda_function),
               "a function has room for its state");

// The driver's lists of options hold integers too.
// NOLINTNEXTLINE(performance-no-int-to-ptr)
static void *as_option(uintptr_t value) { return (void *)value; }

// The driver may put off compiling until a context needs the code, so this asks for it at once, and
// what it was given for the log outlasts the call.
static void compile(kdsl_visit *visit, Function *function) {
    static char log[KDSL_MESSAGE_BYTES];
    static int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES};
    static void *values[2];
    values[0] = log;
    values[1] = as_option(sizeof log - 1);
    log[0] = '\0';
    void *library, *kernel, *in_context;
    int result =
        kdsl_driver.cuLibraryLoadData(&library, function->ptx, options, values, 2, NULL, NULL, 0);
    if (result) {
        kdsl_visit_blame(visit, "cuLibraryLoadData", result, log);
        return;
    }
    if ((result = kdsl_driver.cuLibraryGetKernel(&kernel, library, function->name)))
        kdsl_visit_blame(visit, "cuLibraryGetKernel", result, log);
    else if ((result = kdsl_driver.cuKernelGetFunction(&in_context, kernel)))
        kdsl_visit_blame(visit, "cuKernelGetFunction", result, log);
    if (result)
        kdsl_driver.cuLibraryUnload(library);
    else
        function->kernel = kernel;
}

// A function gets over 48 KB of shared memory only if it asks.
static void widen(kdsl_visit *visit, Function *function) {
    int device = visit->device, fixed;
    if (KDSL_DRIVE(visit, cuKernelGetAttribute, &fixed, ATTRIBUTE_STATIC_SHARED_BYTES,
                   function->kernel, device) &&
        KDSL_DRIVE(visit, cuKernelSetAttribute, ATTRIBUTE_MAX_DYNAMIC_SHARED_BYTES,
                   kdsl_gpus[device].shared_bytes - fixed, function->kernel, device))
        function->widened |= UINT64_C(1) << device;
}

static bool is_ready(const kdsl_visit *visit, Function *function, int64_t shared_bytes) {
    return function->kernel && (!shared_bytes || function->widened >> visit->device & 1);
}

KDSL_COLD static bool prepare(kdsl_visit *visit, Function *function, int64_t shared_bytes) {
    if (!kdsl_visit_relax(visit)) return false;
    pthread_mutex_lock(&kdsl_driver_lock);
    if (!function->kernel) compile(visit, function);
    if (function->kernel && !is_ready(visit, function, shared_bytes)) widen(visit, function);
    pthread_mutex_unlock(&kdsl_driver_lock);
    return visit->status == KDSL_OK;
}

static bool may_launch(kdsl_visit *visit, int64_t shared_bytes) {
    // The host's loops count only their own instructions between polls, and have very few.
    if (kdsl_rt_poll("") != KDSL_OK)
        return kdsl_visit_fail(visit, KDSL_ERROR_CANCELLED, "%s", kdsl_last_error());
    int most = kdsl_gpus[visit->device].shared_bytes;
    return shared_bytes <= most ||
           kdsl_visit_fail(visit, KDSL_ERROR_DEVICE,
                           "this needs %" PRId64 " bytes of shared memory, but GPU %d has %d",
                           shared_bytes, visit->device, most);
}

kdsl_status kdsl_rt_cuda_launch(kdsl_rt_cuda_call *call, kdsl_rt_cuda_function *function,
                                int64_t blocks, int64_t threads, int64_t shared_bytes,
                                const uint64_t *words, int64_t count) {
    if (blocks <= 0) return KDSL_OK;
    kdsl_visit *visit = (kdsl_visit *)call;
    Function *own = (Function *)function;
    size_t bytes = (size_t)count * sizeof *words;
    void *extra[] = {as_option(LAUNCH_BUFFER), (void *)words, as_option(LAUNCH_BUFFER_BYTES),
                     &bytes, as_option(LAUNCH_END)};
    const char *location = visit->location;
    visit->location = own->location;
    if (may_launch(visit, shared_bytes) &&
        (is_ready(visit, own, shared_bytes) || prepare(visit, own, shared_bytes)))
        KDSL_DRIVE(visit, cuLaunchKernel, own->kernel, (unsigned)blocks, 1, 1, (unsigned)threads, 1,
                   1, (unsigned)shared_bytes, visit->stream, NULL, count ? extra : NULL);
    visit->location = location;
    return visit->status;
}
