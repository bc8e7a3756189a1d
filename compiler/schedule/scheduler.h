// A plan says how a group of stages runs: tile loops, scratch storage, and a schedule for each
// stage. It is plain data, made by `plan_stages` and read by the emitter.
#pragma once

#include "stage/tree.h"
#include "stage/stage.h"

enum {
    MAX_UNROLL = 16,
    MAX_OUTPUTS = 12,
    SUM_BLOCK = 128, // Additions to one accumulator before it is flushed into a wider total.
};

// The loop nest of one stage. Output axes are outside reduced ones, and the vector axis is the
// innermost of its sort. The unroll factors together are the register tile.
typedef struct Schedule {
    int vector, lanes;    // `vector` is -1 for scalar code.
    int unroll[MAX_AXES]; // Along the vector axis, in vectors.
    int tail[MAX_AXES]; // The same for what whole tiles leave over. It repeats its last row if need
                        // be.
    bool masked;        // The last vector is masked. Otherwise scalar code does the rest.
    int transposed;     // Reads that are dense along this axis are shuffled in blocks; or -1.
    // Copies along this axis, unless -1, take the place of those along a reduced vector axis.
    int interleaved;
    int blocked; // This reduced axis, unless -1, restarts the sums every `block` steps.
    int64_t block;
    bool overruns;  // Stores need no mask, since their places are padded to whole vectors.
    bool streaming; // Stores bypass the cache.
    // The copies take each step together. A CPU looks only so far ahead for independent work, which
    // is not past a long chain such as a polynomial.
    bool abreast;
    // The middle quarters of the lanes change places, which is how AVX2 splits and joins pairs
    // without its slow shuffles across 128 bits.
    bool crossed;
    // Along these axes each unrolled copy takes a part of its own: long streams, several at once,
    // are the fastest way through memory.
    AxisSet apart;
    int store_lead; // How many bytes ahead of its stores a map prefetches; -1 for not at all.
    bool warms;     // A reduction prefetches its results' places before it starts.
} Schedule;

typedef enum PlanKind {
    PLAN_NEST,    // Runs `stage` by `schedule`.
    PLAN_SCRATCH, // Allocates `storage` for the rest of the list.
    PLAN_TILES,   // Runs `body` for each tile of `size` in `total`, at `offset` with `extent`.
    PLAN_THREADS, // Sets the variable `size` to the threads that a parallel loop could use.
    PLAN_CHOICE,  // Runs `body` if `left` <= `right`, else `otherwise`.
} PlanKind;

typedef LIST(struct Plan *) Plans;

typedef struct Plan {
    PlanKind kind;
    const Stage *stage;
    Schedule schedule;
    const Storage *storage;
    const Facts *facts;
    Sym total, size;
    Sym offset, extent; // Variables, except that `extent` is a constant where it can be.
    Sym cycles;         // If set, tiles run in parallel and each takes about this long.
    bool at_least_once; // An empty tile runs when `total` is 0.
    Sym left, right;
    Plans body, otherwise;
} Plan;

// Which loops may be given to threads.
typedef enum Threading {
    THREADING_NONE,
    THREADING_JOINED, // Only a loop around all the stages, which joins the parallel one outside it.
    THREADING_NESTED, // Any, though the parallel loop outside may already have taken the threads.
    THREADING_FREE,
} Threading;

typedef struct Planner {
    Graph *graph;
    const LowerOptions *options;
    Map locals; // Storage that only the stages in hand use, and that nobody has allocated.

} Planner;

// merge.c: joins stages that can share one loop nest, and drops what nothing reads.
Stages merge_stages(Planner *planner, Stages stages);

// cluster.c: appends the plan of stages that are in program order, with scratch for their locals.
void plan_stages(Planner *planner, Stages stages, Threading threading, Plans *out);

// prefetch.c: stages that run in turn over the same data leave memory idle while they compute. Has
// one of them fetch what the others will want when `variable` has moved on by `step`.
void stages_prefetch(Planner *planner, Stages stages, Sym variable, Sym step);

// blocking.c: appends the plan of one stage.
void plan_stage(Planner *planner, const Stage *stage, Threading threading, Plans *out);

// Without packing. `rows` is the axis of a product's few rows, if it is one; they stay together.
void plan_direct(Planner *planner, const Stage *stage, AxisSet rows, Threading threading,
                 Plans *out);

// words.c: appends the plan of a sum of products of narrow integers; false for any other stage.
bool plan_words(Planner *planner, const Stage *stage, Threading threading, Plans *out);

// product.c: a reduction is a product if what varies along its `columns` is shared by its `rows`.
typedef struct Product {
    int rows, columns;
    AxisSet sharing; // `rows`, and any other axis that could serve as well.
} Product;

bool product_find(Planner *planner, const Stage *stage, Product *product);
void plan_packed(Planner *planner, const Stage *whole, Product product, Threading threading,
                 Plans *out);

// schedule.c: joins the axes that memory does not tell apart; finds the best axis for vectors, or
// -1; and chooses the register tile around it.
const Stage *stage_collapse(Planner *planner, const Stage *stage);
int schedule_vector_axis(Planner *planner, const Stage *stage);
Schedule schedule_around(Planner *planner, const Stage *stage, int vector);

// plan.c: builders, each of which appends to `out`.
void plan_nest(Planner *planner, const Stage *stage, Schedule schedule, Plans *out);
void plan_scratch(Planner *planner, const Storage *storage, const Facts *facts, Plans *out);
Sym plan_threads(Planner *planner, Plans *out);
Plan *plan_choice(Planner *planner, Sym left, Sym right, Plans *out);
// Returns NULL, and appends nothing, if one tile would always do.
Plan *plan_tiles(Planner *planner, const Facts *facts, Sym total, Sym size, Plans *out);
// Cuts an axis of `stage` into tiles, narrows the stage to one of them, and moves `*out` inside.
Plan *plan_cut(Planner *planner, Stage *stage, int axis, Sym size, bool parallel, Plans **out);

// The size, a multiple of `multiple`, that cuts `total` evenly into tiles of about `most` or less.
Sym tile_size_even(Graph *graph, Sym total, Sym most, int64_t multiple);
Sym stage_cycles(const Planner *planner, const Stage *stage);

// print.c: the text form, and a remark for each nest.
void plans_print(Plans plans, int indent, Text *out);
void plans_remark(Graph *graph, Plans plans, Diagnostics *remarks);
