// Every choice of the scheduler's goes through here, in three steps. The caller proposes: the value
// that its rules of thumb prefer, and the others that are legal. One of them is taken, and
// recorded. Then the caller applies it:
//
//     if (can_sweep(stage) && decide_flag(s, stage, KNOB_SWEEP, sweeping_pays(stage)))
//         apply_sweep(s, stage, decide_sweep(s, stage), out);
//
// What is taken is the preferred value, unless a file forces another or a seed draws one. So
// applying must be right for every value that is offered.
#pragma once

#include "schedule/schedule.h"

typedef enum Knob {
#define WORDS(name, ...) KNOB_##name,
#define NUMBER WORDS
#include "schedule/knobs.def"
#undef NUMBER
#undef WORDS
} Knob;

// The values of the knobs that are spelled WHEN. The last makes both versions, behind a test of
// sizes.
typedef enum When { WHEN_NEVER, WHEN_ALWAYS, WHEN_LARGE } When;

typedef struct Decision {
    const char *subject; // A stage, a storage or a size.
    Knob knob;
    int axis;        // Or -1.
    int64_t value;   // A number, or which of the knob's words.
    unsigned words;  // The legal ones, a bit each.
    int64_t most;    // The largest legal number; 0 for the knob's own limit.
    const char *key; // "c/packed unroll $0", and unique in its kernel.
} Decision;

// Returns the value that is taken. `proposal.value` is the one preferred, and is always legal.
// Equal keys draw equal random values unless their `salt` differs.
int64_t decide(Schedule *schedule, Decision proposal, int salt);
