// Exact arithmetic on integers that are not known until run time, and proofs about them. It knows
// nothing of tensors, dtypes or instructions.
#pragma once

#include "symbolic/interval.h" // Ranges of integers.
#include "symbolic/prover.h"   // Facts, and what follows from them.
#include "symbolic/sym.h"      // Polynomials over variables.
