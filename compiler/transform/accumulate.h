// What the parts of `transform_accumulate` share: `accumulate.c` chooses the loops and what each is
// to keep apart, and `accumulate_chunks.c` builds what takes their place, for a GPU with the help
// of `accumulate_ledgers.c`.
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
// Or in strips of `ledgers_strip`, each of whose iterations may have a thread.
void accumulate_in_ledgers(Builder builder, const Cutting *cutting, Sym strip);

// Where a write of `view` goes within a region.
IndexMap accumulate_within(const Place *region, const View *view);

// What a strip's iterations write down in place of some updates of a region: the number of each
// element, and its term.
typedef struct Ledger {
    const Place *place;
    LIST(Update) updates;
    Shape entries; // That each of those makes in an iteration.
    const View *places, *terms;
} Ledger;

typedef LIST(Ledger) Ledgers;

// How many iterations there is room for at a time; NULL if the loop is not to have ledgers.
Sym ledgers_strip(const Cutting *cutting);
// These come before the `loop` over a strip's `count` iterations, after its body has been `copied`
// from the original, and after its end.
Ledgers ledgers_open(Builder *builder, const Cutting *cutting, Sym strip, Sym count);
void ledgers_write(Function *kernel, Ledgers ledgers, const Inst *loop, const Map *copied);
void ledgers_close(Builder builder, const Cutting *cutting, Ledgers ledgers);
