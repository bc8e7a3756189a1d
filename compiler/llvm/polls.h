// Where code asks the runtime whether its call was cancelled.
//
// Each LLVM function counts down a budget of instructions in a register, and polls when it has run
// out. So a short call never polls, and no loop reads memory to find out.
#pragma once

#include "loop/loop.h"

enum { POLL_BUDGET = 1 << 18 };

typedef enum PollKind {
    POLL_NONE,  // A loop around it pays for it.
    POLL_AFTER, // It only passes over memory, so it ends soon. It pays then, and does not poll.
    POLL_EACH,  // Each iteration pays, and polls if the budget has run out.
    // An innermost loop of vectors runs in strips of one budget. Each pays as for POLL_AFTER, and
    // then polls. A call in the loop itself would put its vectors on the stack.
    POLL_STRIPS,
} PollKind;

typedef struct Poll {
    PollKind kind;
    // Of an iteration. For POLL_AFTER, it is multiplied by how far the counter goes, in this loop
    // and in each of a chain of `inner` ones, whose bounds are known before this one.
    int64_t price;
    const LoopInst *inner;
    bool breaks;   // The counter may stop far short of its end.
    bool is_tight; // It is a pass of a few scalar instructions.
    int64_t strip; // How far it goes in each of POLL_STRIPS.
} Poll;

// By the id of each loop.
const Poll *polls_plan(Arena *arena, const LoopFunction *function);
