// Every choice of the scheduler's goes through here, in three steps. The caller proposes: the value
// that its rules of thumb prefer, and the others that are legal. One of them is taken, and
// recorded. Then the caller applies it:
//
//     packing.depth = decide_number(s, stage, KNOB_DEPTH, tuning->block_depth);
//     ...
//     apply_packing(s, stage, packing, cut, out);
//
// What is taken is the preferred value, unless a file forces another or a seed draws one. So
// applying must be right for every value that is offered.
#pragma once

#include "schedule/record.h"

// Returns the value that is taken. `proposal.value` is the one preferred, and is always legal.
// Equal keys draw equal random values unless their `salt` differs.
int64_t decide(Schedule *schedule, Decision proposal, int salt);
