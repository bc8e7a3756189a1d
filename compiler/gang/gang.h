// Runs the independent iterations of a loop in gangs: one iteration in each lane of a few vectors.
// This is the folder's header for outsiders.
//
// What is the same in every iteration stays scalar. Branches and jumps become masks, and what an
// iteration allocates gains a lane axis. An idle lane writes nothing, reads only what is proved to
// be in bounds, and fails no check. Of the iterations that fail, the lowest one's error is
// returned.
#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

enum { MAX_GANG_COPIES = 8 };

// Appends a version of `loop` that takes `copies` vectors of `lanes` iterations at a time. Those
// that are left over go in `masked` gangs of one vector, or else to `loop` itself.
//
// `loop` is a `for` from 0 in steps of 1, which `loop_detach` has taken out. It has no `break` of
// its own, and its body only scalars. Within it every `for` has the same start and step in each
// iteration, every allocation is accessed in elements of one size, and a call is only made on the
// way to a `fail`.
void gang_widen(LoopBuilder *builder, const Target *target, LoopInst *loop, int lanes, int copies,
                bool masked);
