// The rules that are checked on a whole kernel, once the checker has built it without error.
#pragma once

#include "ir/ir.h"

// Reports races between the iterations of a `parallel for`, reads that are certain to be
// uninitialized, and outputs that nothing stores to. `kernel` is as the checker left it.
void analysis_run(Arena *arena, Diagnostics *diagnostics, const Function *kernel);

// The two halves of `analysis_run`.
void analysis_races(Arena *arena, Diagnostics *diagnostics, const Function *kernel);
void analysis_uninitialized(Arena *arena, Diagnostics *diagnostics, const Function *kernel);

// How their messages refer to a storage.
const char *analysis_describe(Arena *arena, const Storage *storage);
