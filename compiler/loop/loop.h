// The loop IR, which the emitter builds and a back end translates. Start at `function.h`.
#pragma once

#include "loop/build.h"    // Making instructions, each in the outermost place that it can be.
#include "loop/function.h" // Instructions, blocks, functions and kernels.
