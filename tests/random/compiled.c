// Runs the kernels of a shared object, through the copy of the runtime that is linked into it.
#include "engine.h"

#include <dlfcn.h>
#include <kdsl/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// How tensors lie on a GPU. The first two end where their allocations do, for the simulator and
// compute-sanitizer to see an overrun. Margins show a stray store where neither is at work.
enum { ALIGNED, SHIFTED, BETWEEN_MARGINS };
enum { MARGIN = 256, FILLER = 0xA5 };

// A tensor's copy on the GPU, and the bytes that were put there.
typedef struct Copy {
    char *memory, *image;
    size_t start, bytes;
} Copy;

static void *library;

static void require(bool condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "%s\n", complaint);
    _Exit(1);
}

static void *find(const char *name) {
    void *found = dlsym(library, name);
    require(found, found ? "" : dlerror());
    return found;
}

#define RUNTIME(name) ((__typeof__(name) *)find(#name))

// After a fault the GPU is of no more use to this process.
static void expect(kdsl_status status) { require(!status, RUNTIME(kdsl_last_error)()); }

void engine_open(const char *path) {
    library = dlopen(path, RTLD_NOW);
    require(library, library ? "" : dlerror());
    RUNTIME(kdsl_set_print)(runner_print, NULL);
}

// A shift is by 0 to 3 elements, so that some tensors of a call are aligned and some are not.
static Copy upload(const void *data, size_t length, kdsl_dtype dtype, int way, size_t draw) {
    size_t shift = way == SHIFTED ? draw % 4 * RUNTIME(kdsl_dtype_size)(dtype) : 0;
    size_t margin = way == BETWEEN_MARGINS ? MARGIN : 0;
    Copy copy = {.start = shift + margin, .bytes = shift + length + 2 * margin};
    copy.image = malloc(copy.bytes + 1);
    require(copy.image, "no memory");
    memset(copy.image, FILLER, copy.bytes);
    memcpy(copy.image + copy.start, data, length);
    expect(RUNTIME(kdsl_cuda_allocate)((void **)&copy.memory, copy.bytes));
    expect(RUNTIME(kdsl_cuda_upload)(copy.memory, copy.image, copy.bytes, NULL));
    return copy;
}

// `output` is NULL for an input.
static void download(Copy copy, void *output, size_t length) {
    char *found = malloc(copy.bytes + 1);
    require(found, "no memory");
    expect(RUNTIME(kdsl_cuda_download)(found, copy.memory, copy.bytes, NULL));
    expect(RUNTIME(kdsl_cuda_free)(copy.memory));
    if (output) {
        memcpy(output, found + copy.start, length);
        memcpy(copy.image + copy.start, output, length);
    }
    require(!memcmp(found, copy.image, copy.bytes),
            "an input, or a byte beside an output, was written");
    free(found);
    free(copy.image);
}

static kdsl_status run_on_gpu(const kdsl_kernel *kernel, int way, void **arguments,
                              const size_t *lengths) {
    size_t count = (size_t)kernel->parameter_count - 1, draw = 0;
    void **moved = calloc(count + 1, sizeof *moved); // The last is the default stream.
    Copy *copies = calloc(count + 1, sizeof *copies);
    require(moved && copies, "no memory");
    for (size_t i = 0; i < count; i++) {
        moved[i] = arguments[i];
        if (kernel->parameters[i].role > KDSL_INOUT) continue;
        draw += lengths[i] % 7 + 1;
        copies[i] = upload(arguments[i], lengths[i], kernel->parameters[i].dtype, way, draw);
        moved[i] = copies[i].memory ? copies[i].memory + copies[i].start : NULL;
    }
    kdsl_status status = kernel->run(moved);
    expect(status == KDSL_ERROR_DEVICE ? status : RUNTIME(kdsl_cuda_wait)(NULL));
    for (size_t i = 0; i < count; i++) {
        bool is_input = kernel->parameters[i].role == KDSL_IN;
        if (copies[i].image) download(copies[i], is_input ? NULL : arguments[i], lengths[i]);
    }
    free(copies);
    free(moved);
    return status;
}

int engine_run(const char *kernel, int way, void **arguments, const size_t *lengths,
               const char **message) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%s_descriptor", kernel);
    const kdsl_kernel *descriptor = find(symbol);
    int64_t count = descriptor->parameter_count;
    bool on_gpu = count && descriptor->parameters[count - 1].role == KDSL_STREAM;
    if (!on_gpu) RUNTIME(kdsl_set_num_threads)(way);
    kdsl_status status =
        on_gpu ? run_on_gpu(descriptor, way, arguments, lengths) : descriptor->run(arguments);
    *message = RUNTIME(kdsl_last_error)();
    return (int)status;
}
