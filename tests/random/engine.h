// What the runner runs kernels with. It is linked with one of two engines: `interpreted.c` opens a
// source file, and `compiled.c` a shared object.
#pragma once

// Exits with a message if the file is of no use.
void engine_open(const char *path);

// Returns the kernel's status, and points `message` at its error's text.
int engine_run(const char *kernel, int threads, void **arguments, const char **message);
