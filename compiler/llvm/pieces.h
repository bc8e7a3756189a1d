// Decides where very long code is cut into functions. Several of LLVM's passes take time quadratic
// in a function's length, so only with that bounded does a build grow linearly with its source.
#pragma once

#include "loop/loop.h"

typedef struct Pieces {
    struct Measure *measures; // By instruction id.
    int position;
} Pieces;

Pieces pieces_measure(Arena *arena, const LoopFunction *function);

bool pieces_needed(const Pieces *pieces, const LoopBlock *block);

// Where the piece that starts at `first` ends: at `first` itself, if that has to stay behind.
int pieces_end(const Pieces *pieces, const LoopBlock *block, int first);

// The pointer that `value` is counted from; itself if there is none.
const LoopInst *pieces_root(const LoopInst *value);

// Whether `value`, or the memory that it points to, may be used after `last` is done.
bool pieces_outlives(const Pieces *pieces, const LoopInst *value, const LoopInst *last);
