// Finds the instructions that lie between some leaves and a result.
#pragma once

#include "grad/grad.h"

// A value that depends on a leaf, or a store of one that assembles a temporary.
typedef struct Traced {
    Inst *inst;
    int position, last_use; // In the trace's `nodes`.
    Inst *adjoint;          // The sum so far of what its uses pass back; NULL for zero.
    LIST(struct Traced *) inputs;
    struct Response *response; // Belongs to `invariance.c`.
} Traced;

typedef struct Leaf {
    Inst *adjoint;
    bool is_read;
} Leaf;

typedef struct Trace {
    Arena *arena;
    Gradients *gradients;
    Span span;             // Of the `grad`.
    Map leaves;            // From a storage to its Leaf.
    Map visited;           // From an instruction to its Traced.
    LIST(Traced *) nodes;  // Each after its inputs, so that the result is last.
    LIST(Inst *) loads;    // Where the search stopped at storage that the kernel may have written.
    const Storage *unread; // A leaf that the result is not computed from.
} Trace;

// Adds all that `inst` depends on. Gives its node, or NULL if it depends on no leaf.
Traced *trace_visit(Trace *trace, Inst *inst);

// Reports the first node that has no derivative, if there is one.
bool trace_is_differentiable(const Trace *trace, Diagnostics *diagnostics);

// Whether the result is provably the same whatever the finite value of `node`, as a softmax is
// whatever is subtracted from its rows.
bool invariance_holds(Trace *trace, Traced *node);
