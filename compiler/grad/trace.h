// Finds the instructions that lie between some leaves and a result.
#pragma once

#include "grad/grad.h"
#include "grad/reach.h"

// A value or a write that the result depends on, or a statement that holds one.
typedef struct Traced {
    Inst *inst;
    bool is_active;         // It depends on a leaf.
    int position, last_use; // In the trace's `nodes`.
    LIST(struct Traced *) inputs, users;
    // For a load, the value that it is known to read. For `t += v` or `t -= v`, that `v`.
    Inst *source;
    bool subtracts, reads_leaf;
    struct Traced *original; // Itself, or the node that it is a replay of.
    // What its uses have passed back so far is the sum of these two. NULL is zero.
    Inst *adjoint;
    const View *place;
    struct Response *response; // Belongs to `invariance.c`.
} Traced;

typedef struct Leaf {
    Inst *adjoint;
    const View *place;
    Inst *destination; // A store of the gradient, whose view can be `place`;
    Inst *old;         // and its load of that view, if it adds to it.
    int requests;
    bool is_read;
} Leaf;

typedef LIST(Inst *) Insts;

typedef struct Trace {
    Arena *arena;
    Gradients *gradients;
    Function *function;
    Diagnostics *diagnostics;
    Inst *site; // The first stand-in of the `grad`.
    int most;   // Instructions that the function may have.
    bool has_failed, is_over_limit;

    Map leaves;           // From a storage to its Leaf.
    LIST(Traced *) nodes; // The active ones, each value after its operands.
    Traced *result;       // NULL if it depends on no leaf.
    // The node of each instruction that the sweep must visit: those that are active, the writes
    // that cut an active value short, and the statements around them.
    Map swept;
    int remaining;  // How many of those are in the blocks around `site`, and yet to be swept.
    Map accesses;   // From a storage to the Insts that are swept and use its shadow.
    Insts carriers; // The loops around `site` whose earlier iterations count, in no order.
} Trace;

// Reports what cannot be followed, and warns of a leaf that is not used.
Trace *trace_new(Gradients *gradients, Function *function, Diagnostics *diagnostics,
                 const GradRequest *request);

static inline Traced *trace_find(const Trace *trace, const Inst *inst) {
    return map_get(&trace->swept, inst);
}

// Reports that the gradient cannot pass `inst`, unless an error has been reported. `help` may be
// NULL.
void trace_fail(Trace *trace, const Inst *inst, const char *obstacle, const char *help);
void trace_fail_limit(Trace *trace);

// Adds to the Insts that `map` has for `key`.
void insts_add(Arena *arena, Map *map, const void *key, Inst *inst);

// Whether the result is provably the same whatever the finite value of `node`, as a softmax is
// whatever is subtracted from its rows.
bool invariance_holds(Trace *trace, Traced *node);
