// The race check: an error for each conflict between the iterations of a `parallel for`, unless
// they only accumulate.
#include "analysis/rules.h"

#include <string.h>

typedef struct Races {
    Arena *arena;
    Diagnostics *diagnostics;
    Independence independence;
    Map reported; // Writes, so that nested loops report each once.
} Races;

static void report(Races *races, const Inst *loop, Conflict conflict,
                   const Accumulation *accumulation) {
    const Inst *write = conflict.write, *other = conflict.other;
    if (map_get(&races->reported, write)) return;
    map_put(races->arena, &races->reported, write, write);
    const char *name = analysis_describe(races->arena, inst_storage(write));
    const char *index = sym_atom(loop->sym)->name, *verb = inst_writes(other) ? "write" : "read";
    Diagnostic *error =
        diagnostic_error(races->diagnostics, ERROR_RACE, write->span,
                         "one iteration may write an element of %s that another %ss", name, verb);
    diagnostic_label(error, "written here");
    const char *source = span_text(races->arena, other->span);
    diagnostic_note(error, other->span, "another iteration may %s it here: `%.*s`", verb,
                    (int)strcspn(source, "\n"), source);
    diagnostic_note(error, loop->span, "the iterations over `%s` run in parallel", index);
    diagnostic_help(error,
                    "give each iteration its own part along one axis, such as `[%s]` or "
                    "`[%s * T : (%s + 1) * T]`, or use a plain `for`",
                    index, index, index);
    source = span_text(races->arena, accumulation->spoiler->span);
    diagnostic_help(error, "%s is not an accumulation, because `%.*s` %s", name,
                    (int)strcspn(source, "\n"), source, accumulation->why);
}

static void check_loop(Inst *loop, void *context) {
    Races *races = context;
    if (loop->op != OP_FOR || !loop->parallel) return;
    Conflicts conflicts = analysis_conflicts(&races->independence, loop);
    if (conflicts.count == 0) return;
    Accumulations accumulations = analysis_accumulations(&races->independence, loop);
    LIST_EACH (conflict, conflicts) {
        const Accumulation *accumulation =
            map_get(&accumulations.by_storage, inst_storage(conflict->write));
        if (accumulation->spoiler) report(races, loop, *conflict, accumulation);
    }
}

void analysis_races(Arena *arena, Diagnostics *diagnostics, const Function *kernel) {
    block_walk(kernel->body, check_loop, &(Races){arena, diagnostics, {kernel}});
}
