// The analyses that every kernel goes through.
#include "analysis/rules.h"

void analysis_run(Arena *arena, Diagnostics *diagnostics, const Function *kernel) {
    analysis_uninitialized(arena, diagnostics, kernel);
    analysis_races(arena, diagnostics, kernel);
}

const char *analysis_describe(Arena *arena, const Storage *storage) {
    if (!storage->name || !*storage->name) return "this storage";
    return arena_format(arena, "`%s`", storage->name);
}
