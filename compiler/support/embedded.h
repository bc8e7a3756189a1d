// Files that are compiled into the program, so that it needs none beside it.
#pragma once

#include <stddef.h>

typedef struct EmbeddedFile {
    const char *name;  // Without its folder. NULL ends a list.
    const char *bytes; // Followed by a NUL.
    size_t length;
} EmbeddedFile;

extern const EmbeddedFile embedded_runtime_object[]; // The whole runtime, built for this machine.
extern const EmbeddedFile embedded_runtime_sources[];
extern const EmbeddedFile embedded_runtime_headers[];
extern const EmbeddedFile embedded_error_manual[]; // docs/errors.md
