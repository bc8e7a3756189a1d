// What the runner runs kernels with. It is linked with one of three engines: `interpreted.c` opens
// a source file, `compiled.c` a shared object for the CPU or the GPU, and `linked.c` nothing.
#pragma once

#include <stddef.h>

// Keeps what a kernel prints, for its answer. An engine gives this to `kdsl_set_print`.
void runner_print(void *context, const char *text, size_t length);

// Exits with a message if the file is of no use.
void engine_open(const char *path);

// Returns the kernel's status, and points `message` at its error's text. `way` is the number of
// threads, or on a GPU how the tensors lie. The arguments are in the host's memory.
int engine_run(const char *kernel, int way, void **arguments, const size_t *lengths,
               const char **message);
