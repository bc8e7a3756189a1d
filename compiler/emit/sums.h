// The accumulators of a reduction, as nest.c uses them.
#pragma once

#include "emit/emitter.h"

typedef struct Sums {
    Tile *tile;
    LoopBuilder *builder;
    const Stage *stage;
    bool across; // The vectors run along a reduced axis.
    int vectors; // The most copies that a step takes along that axis; else 0.
    // For each output, by the position among the output axes. A position has a partial for each of
    // the `vectors`, and one more: for a scalar tail, or the only one if the vectors are not
    // `across`.
    LoopInst **partial[MAX_OUTPUTS], **total[MAX_OUTPUTS];
} Sums;

// A reduction that is not blocked is one block that never ends, and needs no totals.
void sums_start_totals(Sums *sums);
void sums_start_block(Sums *sums);
void sums_end_block(Sums *sums);

// Takes output `o` at one position into its accumulator, and returns the result so far.
LoopInst *sums_add(Sums *sums, int o, const TilePosition *position);

// Writes the results, once the loops of the reduction are done.
void sums_store(Sums *sums);
