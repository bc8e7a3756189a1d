// The back end: turns the loop IR into machine code, and loads that code.
//
// A function that can fail for a reason the user should hear returns that reason, a lower-case
// phrase on the arena, and NULL when all is well.
#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

#include <kdsl/runtime.h>

// `machine_resolve`, for the machine that the compiler runs on.
const char *backend_resolve(Arena *arena, const TargetRequest *request, Targets *targets);

typedef enum BackendFormat { BACKEND_OBJECT, BACKEND_ASSEMBLY, BACKEND_LLVM } BackendFormat;

typedef struct BackendOptions {
    BackendFormat format;
    const char *prefix; // Put before every exported name; may be NULL.
    bool debug_lines;   // -g
    bool quick;         // LLVM does the least that gives code.
    int threads;        // How many may make an object. Its bytes do not depend on that.
    Text *llvm_dump;    // Where to print the LLVM IR before LLVM's own passes, or NULL.
    Text *ptx_dump;     // The same for each module of PTX.
} BackendOptions;

// A kernel exports a C function, PREFIX NAME, and a `kdsl_kernel` whose name adds this to that.
#define BACKEND_DESCRIPTOR_SUFFIX "_descriptor"

// The descriptor that an object has for `kernel`, but for its two functions.
kdsl_kernel *backend_describe(Arena *arena, const Function *kernel);

// Appends the whole output file to `out`. Kernel `k` as lowered for `targets->items[t]` is
// `kernels[k * targets->count + t]`. A kernel for the GPU has only the first of those.
void backend_compile(Arena *arena, const Targets *targets, const LoopKernel *kernels,
                     int kernel_count, const BackendOptions *options, Text *out);

// An object from `backend_compile`, linked into this process against its own copy of the runtime.
typedef struct Jit Jit;

const char *backend_load(Arena *arena, const Text *object, Jit **jit);
// Finds the `kdsl_kernel` descriptor of the kernel exported as `name`, prefix included.
const char *backend_find(Jit *jit, const char *name, const void **descriptor);
void backend_unload(Jit *jit);

// Saves time in all compilations of the process. Call it once, before any.
void backend_skip_idle_passes(void);

// LLVM cannot go on after some errors, and would abort. From now on it calls `stop` instead, for
// the whole process. That must not return.
void backend_on_fatal_error(void (*stop)(const char *reason));

// The version of LLVM in use, for `--version`: "19.1.7".
const char *backend_version(void);
