// A rough count of the cycles that code takes, by which the runtime decides whether to use threads.
#pragma once

#include "ir/ir.h"
#include "machine/machine.h"

// For one iteration of the `for` loop `loop`, in terms of what is known before `outermost`, a loop
// that is or encloses it.
Sym estimate_iteration(const Target *target, const Inst *loop, const Inst *outermost);
