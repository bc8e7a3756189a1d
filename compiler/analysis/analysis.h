// What can be learnt from a whole kernel without changing it: whether it keeps the rules that no
// one statement can break, and whether the iterations of a loop are independent.
#pragma once

#include "ir/ir.h"

// Reports races between the iterations of a `parallel for`, reads that are certain to be
// uninitialized, and outputs that nothing stores to. `kernel` is as the checker left it.
void analysis_run(Arena *arena, Diagnostics *diagnostics, const Function *kernel);

// What questions about the loops of one kernel share. Start with `{kernel}`. A pass may rewrite the
// kernel between questions, as long as every variable keeps its value.
typedef struct Independence {
    const Function *kernel;
    // Unless 0, a storage with more distinct accesses than this is taken to have a conflict, since
    // the time goes as the square of their number. Accesses that all share one view are exempt.
    int most_accesses;
    Rewriter twins;
} Independence;

// An element that one iteration writes and another may touch. `write` is a `store` or a `scatter`;
// `other` is one too (perhaps the same), or a `load` or a `print`.
typedef struct Conflict {
    const Inst *write, *other;
} Conflict;

typedef LIST(Conflict) Conflicts;

// The first conflict in each storage that has any, for a `for` of either kind. None means that no
// iteration writes what another touches. Jumps, checks and the order of printed lines are left for
// the caller to consider.
Conflicts analysis_conflicts(Independence *independence, const Inst *loop);
