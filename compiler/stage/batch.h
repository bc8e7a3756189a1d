// The stages of a block wait here until something needs their results, so that batches are as large
// as they can be. Storage waits too: what no one outside its batch uses may shrink to a tile, or
// vanish.
#pragma once

#include "stage/tree.h"

typedef struct Batcher {
    Graph *graph;
    int capacity; // The most stages in a batch, as a rule.
    Sym counter;  // Of the `parallel for` whose body this is, or NULL.
    int position; // Of the instruction in hand.
    Stages waiting;
    LIST(const struct Deferred *) deferred;
    Actions actions; // The block so far.
} Batcher;

// The scheduler looks at every pair of stages in a batch, so one is long only if that saves memory.
enum { MAX_BATCH = 32, MAX_CHAIN = 4096 };

// `last_use` is the position of the last root that uses the storage.
void batch_defer(Batcher *batcher, const Storage *storage, const Facts *facts, int last_use);
void batch_add(Batcher *batcher, const Stage *stage);

// Runs the waiting stages that `stage` must follow, and allocates what it touches.
void batch_run_before(Batcher *batcher, const Stage *stage);
void batch_run_waiting(Batcher *batcher);
// Runs every waiting stage, and allocates all storage that is still needed.
void batch_run_all(Batcher *batcher);
