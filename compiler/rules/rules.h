// The device rules: what Trainium or Ascend would refuse in a kernel that fits their memories.
// Each is a row of `table.c`, with the title of the vendor's page that states it.
#pragma once

#include "scratch/scratch.h"

// Reports each breach of the rules that `--rules` chose. With none chosen it warns of two: reserved
// bytes, and a misaligned `address` or `get`. `kernel` is as the checker made it, before any `grad`
// is built, and its plan has been placed.
void rules_check(const Function *kernel, Diagnostics *diagnostics);

// The dtype that the program gave an operand, before `user` widened it.
DType dtype_as_written(const Inst *user, const Inst *operand);
