// What the loops of a nest, in emit_nest.c, share with its accumulators, in emit_sums.c.
#pragma once

#include "emit/emitter.h"

// Of one output, by the position among the output axes.
typedef struct Sums {
    LoopInst *
        *partial; // Then by the copy along a reduced vector axis, and last for its scalar tail.
    LoopInst **total;
} Sums;

typedef struct Nest {
    Tile tile;
    LoopBuilder *builder;
    const Stage *stage;
    const Schedule *schedule;
    int order[MAX_AXES], count;
    int first_reduced; // In `order`.
    bool across;       // The vectors run along a reduced axis.
    int vectors;       // Unrolled along the vector axis, in the reduction that is being emitted.
    int copies;        // Of each partial.
    bool in_tail;      // Some outer axis is at less than a whole tile. Unrolling a reduction is not
                       // worth it.
    Sums sums[MAX_OUTPUTS];
} Nest;

// A reduction that is not blocked is one block that never ends, and needs no totals.
void sums_start_totals(Nest *nest);
void sums_start_block(Nest *nest);
void sums_end_block(Nest *nest);

// Takes output `o` at one position into its accumulator, and returns the result so far.
LoopInst *sums_add(Nest *nest, int o, const TilePosition *position);

// Writes the results, once the loops of the reduction are done.
void sums_store(Nest *nest);
