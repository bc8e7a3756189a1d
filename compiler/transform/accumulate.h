// What the two halves of `transform_accumulate` share: `accumulate.c` chooses the loops and what
// each is to keep apart, and `accumulate_chunks.c` builds what takes their place.
#pragma once

#include "analysis/analysis.h"
#include "machine/machine.h"

// Elements that a loop accumulates into, and that a part of the loop can have a copy of.
typedef struct Place {
    const View *target; // The same in every iteration.
    Op combine;
    DType dtype; // Of the copy.
    LIST(Update) updates;
    // A small place is the very view that its updates write. Any other is a region: the whole of a
    // storage, but for the axes on which all its updates have one index.
    bool is_small;
} Place;

typedef LIST(Place) Places;

typedef struct Cutting {
    const Tuning *tuning;
    const Inst *loop;
    Places places;
    bool is_complete; // The loop's iterations share nothing but `places`.
} Cutting;

// Each builds code that does what the loop does: on one thread, with only its small places kept
// apart; or, if the cutting is complete, in chunks for any number of threads.
void accumulate_serially(Builder builder, const Cutting *cutting);
void accumulate_in_chunks(Builder builder, const Cutting *cutting);

// Whether no variable of `a` is bound in `loop`.
bool accumulate_is_invariant(const Inst *loop, Sym a);
