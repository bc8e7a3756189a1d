// What the files of `simplify_lift` share. A nest of `for` loops is translated, without being
// changed, into statements on whole tensors. Each value gains a leading axis for each loop that it
// varies with, and each store runs for all iterations before the next store begins.
//
//     simplify_lift.c        finds the nests, and whether that order gives the same results
//     simplify_lift_body.c   translates values and control flow
//     simplify_lift_index.c  turns indices into axes, windows and gathers
//     simplify_lift_store.c  turns stores into maps, reductions and scatters
//     simplify_lift_size.c   keeps temporaries from outgrowing the nest's own tensors
#pragma once

#include "transform/simplify.h"

enum { MAX_LOOPS = 24, MAX_APPLIED = 3 };

// A bit for each of an outline's loops.
typedef unsigned LoopSet;

#define LOOP_BIT(number) (1U << (number))
#define LOOPS_EACH(number, set)                                                                    \
    for (int number = 0; number < MAX_LOOPS; number++)                                             \
        if ((set) & LOOP_BIT(number))

// What is known of one instruction of a nest.
typedef struct Entry {
    int position; // In program order.
    int uses;
    bool has_loops;
    int stores; // For a loop: how many stores to storage from outside the nest it holds,
    LIST(const Storage *) borrowed; // and the storage from outside that is private to it.
} Entry;

// A nest as the program has it.
typedef struct Outline {
    Function *kernel;
    const Tuning *tuning;
    bool strict_fp;
    Map *readers; // By storage: how many instructions of the kernel read it.
    Map *allocations;
    Inst *root;
    Inst *loops[MAX_LOOPS]; // In the order of the axes that they become.
    LoopSet backward;       // Those that store from the end, and whose axes are turned round.
    int loop_count, stores;
    LIST(Inst *) insts;
    Map entries;
    Map private;        // By storage: its `allocate`, or the loop that borrows it.
    Map written;        // The other storages that it stores to.
    bool checks, binds; // Whether it has any.
} Outline;

// A value for all iterations at once: its shape is the extents of `loops`, and then the shape that
// it had. `inst` is NULL if it could not be lifted, which matters only if a statement needs it.
typedef struct Lifted {
    Inst *inst;
    LoopSet loops;
} Lifted;

// Storage that the nest allocates is not kept. It stands for the value that it holds.
typedef struct Private {
    LoopSet around;   // The loops that hold its allocation,
    const Inst *mask; // and the mask there.
    Lifted contents;
} Private;

// The loads and stores of one accumulator, whose iterations may go in any order along `free`.
typedef struct Accumulator {
    Op combine; // Unless it is none, they may also mix with others that have the same.
    LoopSet free;
} Accumulator;

// The part of the root's iterations that is translated.
typedef struct Piece {
    Sym start, extent;
} Piece;

typedef struct Lifter {
    const Outline *outline;
    Builder builder;
    // The first walk only tests that no loop is empty and that no check fails. It leaves the
    // builder where that is known, and the second makes the stores there.
    bool testing;
    Inst *untested; // The conditions that no `if` has yet been made for.
    bool untested_corners;
    Inst *first_test;
    bool tests_each; // Some test is made for each iteration of an innermost loop.
    bool reduces;
    bool needs_original; // A test may fail where the nest has something to do.

    Sym lead;     // Unless NULL, it has been tested not to be negative.
    bool guarded; // Otherwise there are no tests, and each access is proved to be in bounds.
    // Unless NULL, what is being translated may run where the program would not have run it, and
    // only the facts before this instruction hold.
    const Inst *speculation;
    Lifted mask;       // The iterations that come this way; none means all.
    bool mask_unknown; // It could not be lifted.
    LoopSet open;
    Sym extents[MAX_LOOPS];

    Map values;       // By instruction.
    Map variables;    // By `Atom`: the value of one that varies, and is not a counter.
    Map replacements; // By `Atom`, for `rename`.
    Rewriter rename;
    Map privates;     // By storage.
    Map accumulators; // By load or store.
    Map claims;       // By instruction: how many of its uses are steps of an accumulation.
} Lifter;

// ---- simplify_lift.c

Entry *outline_entry(const Outline *outline, const Inst *inst);
int outline_number(const Outline *outline, const Inst *loop);

// ---- simplify_lift_body.c

// One walk. A NULL `piece` is the whole of the root. Returns whether it could be translated.
bool lift_walk(Lifter *lifter, const Piece *piece);

Lifted lift_operand(const Lifter *lifter, Inst *value);
void lift_remember(Lifter *lifter, Map *map, const void *key, Lifted value);
Shape lift_shape(const Lifter *lifter, LoopSet loops, const Shape *own);
Shape lift_own_shape(Lifted value);
// Broadcasts a value whose own shape is `own`, or is none.
Inst *lift_spread(Lifter *lifter, Lifted value, LoopSet loops, const Shape *own);
// An elementwise operation.
Lifted lift_apply(Lifter *lifter, Op op, const Lifted operands[MAX_APPLIED]);
#define LIFT(lifter, op, ...) lift_apply(lifter, op, (Lifted[MAX_APPLIED]){__VA_ARGS__})
Lifted lift_convert(Lifter *lifter, Lifted value, DType dtype);
Lifted lift_constant(Lifter *lifter, DType dtype, Constant value);
// Combines the iterations of `loops`, with which the value need not vary.
Lifted lift_reduce(Lifter *lifter, Op combine, Lifted value, LoopSet loops);

// ---- simplify_lift_index.c

// Where a store writes: a view with an axis for each of `loops`, except that `indices`, if there
// are any, stand for the loops `scattered` from `axis` on.
typedef struct Place {
    const View *view;
    LoopSet loops, scattered;
    int axis, count;
    Inst *indices[MAX_RANK];
} Place;

// A Sym in the translation's own variables; NULL if it varies.
Sym lift_invariant(Lifter *lifter, Sym a);
Lifted lift_integer(Lifter *lifter, Sym a);
Lifted lift_counter(Lifter *lifter, int loop);
Lifted lift_reindex(Lifter *lifter, Lifted source, const IndexMap *map);
Lifted lift_load(Lifter *lifter, const View *view);
// Finds where `view` lies, and tells whether it can be stored to. In private storage it must reach
// every element.
bool lift_place(Lifter *lifter, const View *view, Place *place);
bool lift_write(Lifter *lifter, const Place *place, Lifted value, Op combine);

// ---- simplify_lift_store.c

// These return whether the statement could be translated.
bool lift_store(Lifter *lifter, Inst *store);
bool lift_contest(Lifter *lifter, Inst *branch);
// Whether an `if` keeps the best value so far, as `if v > best { best = v }` does.
bool lift_is_contest(Lifter *lifter, const Inst *branch);
// Whether nothing has looked at an accumulator part of the way through.
bool lift_claims_hold(const Lifter *lifter);

// ---- simplify_lift_size.c

// Has the large values of a translation computed where they are used. Returns whether all that must
// be stored is small enough, where the extent `spare` (or NULL) counts for nothing. `widest` is
// then the most elements that such a value has for each step along `spare`, or NULL if there is
// none.
bool lift_fit(const Outline *outline, Block *block, Sym spare, Sym *widest);
// Whether a shape is sure to have only a few elements.
bool lift_is_few(const Outline *outline, const Shape *shape);
