// Stages wait here until something needs their results, so that as many as possible are fused.
// Storage waits too: what no one outside its group uses may shrink to a tile, or vanish.
#pragma once

#include "emit/emitter.h"

typedef struct Group {
    Emitter *emitter;
    Stages waiting;
    LIST(const struct Deferred *) deferred;
    int position;  // Of the instruction being lowered.
    bool threaded; // Not inside a `parallel for`.
    bool repeated; // Inside some loop.
    Sym counter;   // Of the `parallel for` whose body this is, or NULL.
} Group;

// `last_use` is the position of the last root that uses the storage.
void group_defer(Group *group, const Storage *storage, const Facts *facts, int last_use);
void group_add(Group *group, const Stage *stage);

// Runs the waiting stages that `stage` must follow, and allocates what it touches.
void group_run_before(Group *group, const Stage *stage);
// Runs every waiting stage, and allocates all storage that is still needed.
void group_run_all(Group *group);
