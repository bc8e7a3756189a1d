// Lowers the tensor IR to the loop IR: values become stages, stages are fused and scheduled, and
// one emitter turns each schedule into vector loops.
#pragma once

#include "loop/loop.h"
#include "machine/machine.h"

typedef struct LowerOptions {
    const Target *target;
    bool optimize;        // Off for -O0: no fusion, blocking or unrolling.
    bool strict_fp;       // Never fuse a multiplication with an addition.
    Diagnostics *remarks; // Where to say what was fused and vectorized, or NULL.
    Text *stage_dump;     // Where to print the stages, or NULL.
    Text *schedule_dump;  // Where to print their schedules, or NULL.
} LowerOptions;

// `kernel` has been through `transform_expand`. It is not changed.
LoopKernel lower_kernel(Arena *arena, const Function *kernel, const LowerOptions *options);
