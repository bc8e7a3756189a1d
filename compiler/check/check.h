// The checker: turns a source file into tensor IR, resolving names, dtypes and shapes, inlining
// helpers, and proving each rule or emitting a run-time check for it.
#pragma once

#include "ir/ir.h"

// NAME=VALUE from the command line.
typedef struct Setting {
    const char *name, *value;
} Setting;

typedef struct CheckOptions {
    LIST(Setting) defines; // A value is a constant expression in kdsl.
    LIST(const char *) include_paths;
    const struct Memories *memories; // The capacity of each on-chip memory.
} CheckOptions;

// Parses and checks `source` and what it imports. The module has the kernels that are free of
// errors.
Module *check_module(Arena *arena, Diagnostics *diagnostics, const Source *source,
                     const CheckOptions *options);

// A file of helpers that are instantiated one at a time, as the prelude's are.
typedef struct Program Program;

Program *check_program(Arena *arena, Diagnostics *diagnostics, const Source *source,
                       const CheckOptions *options);

// The helper `name` applied to scalar parameters of these dtypes, with its value (or the members of
// its tuple) as `results`. NULL if there is no such helper. In a source that is `built_in`, every
// elementwise operation of the IR is also a function, its name with `__` in front, that takes
// typed operands as they are.
const Function *check_instance(Program *program, const char *name, int count, const DType *dtypes);
