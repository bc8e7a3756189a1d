// What the files of this folder share. variance.c finds what differs between lanes. Then gang.c
// copies the control flow, under the masks of masks.c, and gives the other instructions to values.c
// and access.c.
//
// Code that touches memory without a mask, or that loops, relies on the checks before it. So it
// runs only while some lane is active.
#pragma once

#include "gang/gang.h"

// What is known of one instruction in the loop.
typedef struct Trait {
    bool inside;   // Instructions outside the loop have no other trait.
    bool varies;   // Its value differs between lanes; for an allocation, its contents do.
    bool masked;   // A jump that only some lanes may take, or a store that idle lanes must not see.
    bool parts;    // A loop that the lanes may leave in different rounds.
    bool skips;    // A loop in which some lanes may end a round early.
    bool leaves;   // A loop that has a jump of any kind.
    bool jumps;    // Some lanes may leave it by a jump,
    bool fails;    // or by failing.
    int weight;    // The work of running it with no lane active; UNSAFE if that may not be done.
    int position;  // In program order,
    int ends[2];   // and that of the end of each of its blocks.
    int last_read; // Of an allocation.
} Trait;

enum { UNSAFE = 1 << 16 };

typedef struct Traits {
    const LoopInst *loop;
    Trait *items; // By id, from the loop's on.
    int count;
    bool repeatable; // An iteration that failed would do the same if it ran again from its start.
} Traits;

typedef struct Vectors {
    LoopInst *of[MAX_GANG_COPIES];
} Vectors;

// A value in each lane: `scalar`, plus `stride` for each lane before it, plus its element of
// `vectors`. Only a pointer has all three, and only an integer the first two.
typedef struct Wide {
    LoopInst *scalar, *stride;
    Vectors vectors;
} Wide;

// The lanes that run some part of the body.
typedef struct Region {
    struct Region *outer;
    Vectors slots; // Hold its mask.
    bool full;     // No lane is idle.
} Region;

typedef struct Widener {
    LoopBuilder *builder;
    const Target *target;
    Traits traits;
    int lanes, copies;
    bool whole;   // Every lane has an iteration.
    int repeats;  // How many times the code in hand is written out.
    Wide *values; // As the traits are.
    Region *region;
    struct Round *round; // Of the innermost loop.
    LoopInst *status;    // Holds that of the lowest lane that has failed, or 0.
    // If set, a failure only notes here that the gang from `first` must run again, and ends the
    // loop.
    LoopInst *again, *first;
    Vectors failing; // The lanes that have failed the checks since they were last looked at.
} Widener;

#define EACH_COPY(c, w) for (int c = 0; c < (w)->copies; c++)

// variance.c

Traits traits_find(Arena *arena, const LoopFunction *function, const LoopInst *loop);
Trait *trait_of(const Traits *traits, const LoopInst *inst);
// The allocation that `pointer` is in, if the loop makes it.
const LoopInst *private_root(const Traits *traits, const LoopInst *pointer);

// masks.c. A mask is in the form that the target keeps best, and a condition is a vector of bools.

// The integer that fills a lane; a condition as -1s and 0s of it; and those, or a mask, as a
// condition.
DType lane_dtype(const Widener *w);
LoopInst *lane_bits(Widener *w, LoopInst *condition);
LoopInst *lane_condition(Widener *w, LoopInst *bits);

Vectors mask_from(Widener *w, Vectors condition);
Vectors mask_and(Widener *w, Vectors a, Vectors b);
Vectors mask_or(Widener *w, Vectors a, Vectors b);
Vectors mask_not(Widener *w, Vectors mask);
LoopInst *mask_any(Widener *w, Vectors mask);
// The number of its first lane.
LoopInst *mask_first(Widener *w, Vectors mask);
// The lanes before the one that is numbered `count`, an i64 that is not negative.
Vectors mask_below(Widener *w, LoopInst *count);

// Makes `region` the innermost one.
void region_enter(Widener *w, Region *region, Vectors mask);
Vectors region_mask(Widener *w, const Region *region);
// Takes the lanes that `kept` lacks out of the regions from the innermost to `last`, or of all.
void region_narrow(Widener *w, const Region *last, Vectors kept);
// The condition that a lane of the innermost region is active; NULL if all are.
LoopInst *region_condition(Widener *w, int copy);

// values.c

Wide wide_of(const Widener *w, const LoopInst *inst);
void wide_define(Widener *w, const LoopInst *inst, Wide value);
// Any value but a pointer, with all its lanes spelled out.
Vectors wide_vectors(Widener *w, const LoopInst *inst);
// As `loop_binary` for `add`, `sub` and `mul` of integers. NULL is 0, and constants are folded.
LoopInst *wide_arithmetic(Widener *w, Op op, LoopInst *a, LoopInst *b);
// Instructions that have no block, and neither jump nor touch memory.
Wide widen_value(Widener *w, const LoopInst *inst);

// access.c

Wide widen_load(Widener *w, const LoopInst *load);
void widen_store(Widener *w, const LoopInst *store);
