// Finds the stores and scatters that a load may see.
#pragma once

#include "ir/ir.h"

// A store of `old + term` or `old - term`, where `old` is a load of what its view holds just then.
typedef struct Addition {
    Inst *old, *term;
    bool subtracts;
} Addition;

bool reach_addition(const Inst *store, Addition *addition);

// Whether `block` has this jump out of it. OP_NONE is either jump.
bool reach_has_jump(const Block *block, Op op);

// The writes of a function, in order.
typedef struct History History;

// What happened before these leaves were made is left out, as far as loops around `site` go.
History *reach_history(Function *function, const Inst *site, int count,
                       const Storage *const *leaves);

typedef struct Seen {
    Inst *write;
    Inst *carrier; // The loop in an earlier iteration of which it ran, or NULL.
} Seen;

typedef struct Reached {
    LIST(Seen) writes; // One may be listed more than once.
    Inst *value;       // If the load reads just what one store wrote, and all of that.
} Reached;

Reached reach_find(History *history, const Inst *load, int64_t *steps);
