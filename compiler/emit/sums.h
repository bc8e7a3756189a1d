// The accumulators of a reduction, as nest.c uses them.
#pragma once

#include "emit/emitter.h"

typedef struct Sums {
    Tile *tile;
    LoopBuilder *builder;
    const Stage *stage;
    bool across; // The vectors run along a reduced axis.
    int vectors; // The most copies that a step takes along that axis; 0 if none, or in a scan.
    // For each output, by the position among the output axes. A position has a partial for each of
    // the `vectors`, and one more, which is the only one if there are none. That one takes a scalar
    // tail, and what the total has lost.
    LoopInst **partial[MAX_OUTPUTS], **total[MAX_OUTPUTS];
    // Once a scalar tail has started: whether the vectors' partials have gone into its own, or else
    // must still be combined with it.
    bool folded, has_tail;
} Sums;

void sums_start(Sums *sums);
// Comes before the scalar steps along a reduced vector axis. The last of them may then give the
// result, with no fold to wait for.
void sums_start_tail(Sums *sums);
// `more` is positive if another block may follow.
void sums_end_block(Sums *sums, Sym more);

// Takes output `o` at one position into its accumulator, and in a scan returns the result so far.
LoopInst *sums_add(Sums *sums, int o, const TilePosition *position);

// Writes the results, once the loops of the reduction are done.
void sums_store(Sums *sums);
