// Turns the roots of the tensor IR into stages, inlining what `place_values` said to.
#pragma once

#include "stage/uses.h"

typedef struct Stager {
    Graph *graph;
    Placements placements;
    const Node **scalars;   // By instruction id: the value of each scalar computed so far.
    const Storage **stored; // By instruction id: where each other root's value is kept.
    Map built, gathered;
    Map names; // Of the stages.
    int temporaries;
} Stager;

// The stage of a store, a scatter or a value that is not inlined. A value's stage writes a new
// storage, which is entered in `stored`.
const Stage *root_stage(Stager *stager, const Inst *root);

// A scalar, other than a parameter or a reduction, in terms of earlier roots.
const Node *root_scalar(Stager *stager, const Inst *root);

// A scalar root that has been lowered.
const Node *root_result(Stager *stager, const Inst *root);
