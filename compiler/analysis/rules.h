// The two halves of `analysis_run`.
#pragma once

#include "analysis/analysis.h"

void analysis_races(Arena *arena, Diagnostics *diagnostics, const Function *kernel);
void analysis_uninitialized(Arena *arena, Diagnostics *diagnostics, const Function *kernel);

// How their messages refer to a storage.
const char *analysis_describe(Arena *arena, const Storage *storage);
