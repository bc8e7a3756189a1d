// The emitter: from a scheduled tree to the loop IR. It chooses instructions, and nothing else:
// every loop, tile and allocation is as the tree has it. This is the folder's header for outsiders.
#pragma once

#include "loop/loop.h"
#include "stage/tree.h"

// With `strict_fp`, no multiplication is fused with an addition.
LoopKernel emit_kernel(const Tree *tree, const Target *target, bool strict_fp);
