// A wave takes stages through their rows together, each a few tiles behind those that it depends
// on. wave.c finds how far behind, and skew.c builds the loops.
#pragma once

#include "schedule/scheduler.h"

// Rows are known by their position, which is one numbering for all the stages.
typedef struct Follower {
    const Stage *stage;
    int axis;   // The one that runs through the rows, or -1 if the stage has a single row.
    Sym origin; // The position of its first row.
    int lag;    // In tiles.
} Follower;

// A storage that the stages write.
typedef struct Track {
    const Storage *storage;
    Sym offset; // The index of a row, less its position, in the last access.
    bool local;
    bool aligned; // Every access has that offset, so a tile needs nothing of another.
} Track;

typedef struct Wave {
    int dimension; // Of every storage that is written, along which the rows lie.
    Sym time;      // The variable of the loop around the stages, or NULL.
    LIST(Follower) followers;
    LIST(Track) tracks;
    // The stages that write scalars, which are finished after the wave; and the locals among those.
    Stages closing;
    LIST(const Storage *) scalars;
    int reach;       // The most rows between two points that depend on one another.
    int lag;         // The longest.
    int period;      // What each round of the loop adds to every lag.
    bool overwrites; // A stage changes what itself or an earlier one read.
    bool chain; // The stages pass on many locals, and reduce some to scalars, as no cluster can.
} Wave;

// `actions` is one batch, or the body of a loop over `time`. False if they cannot run as a wave.
bool wave_find(Scheduler *s, Actions actions, Sym time, Wave *wave);

// How many rows a follower has.
Sym follower_rows(const Graph *graph, const Follower *follower);
