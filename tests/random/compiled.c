// Runs the kernels of a shared object, through the copy of the runtime that is linked into it.
#include "engine.h"

#include <dlfcn.h>
#include <kdsl/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;

static void *require(void *found) {
    if (found) return found;
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
}

void engine_open(const char *path) { library = require(dlopen(path, RTLD_NOW)); }

int engine_run(const char *kernel, int threads, void **arguments, const char **message) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%s_descriptor", kernel);
    const kdsl_kernel *descriptor = require(dlsym(library, symbol));
    void (*set_threads)(int) = (void (*)(int))require(dlsym(library, "kdsl_set_num_threads"));
    const char *(*last_error)(void) =
        (const char *(*)(void))require(dlsym(library, "kdsl_last_error"));

    set_threads(threads);
    kdsl_status status = descriptor->run(arguments);
    *message = last_error();
    return (int)status;
}
