// Reverse-mode differentiation of the tensor IR. A gradient is built where it is asked for, out of
// ordinary instructions, so no later pass knows of it and it can be differentiated in its turn.
// To read it, go from `grad.c` to `trace.h`, and then to `sweep.h`.
#pragma once

#include "ir/ir.h"

// What differentiation must know that the IR does not say.
typedef enum Mark {
    MARK_NONE,
    MARK_LEAF,      // A storage. Each load of it counts, and what is stored in it does not.
    MARK_LEAF_COPY, // A storage on which a backward pass repeats a loop's stores into a leaf.
    MARK_ASSEMBLED, // A load of a whole temporary, whose disjoint stores come just before it.
    MARK_DETACHED,  // A value that counts as a constant.
    MARK_CLIP,      // A `minimum` or `maximum` whose first operand wins ties.
} Mark;

// `y` and the leaves are real floats. `seed` has the dtype of `y`, or f32 if that is narrow, and
// its shape or rank 0.
typedef struct GradRequest {
    Inst *y, *seed;
    int count;
    const Storage *const *leaves;
    // It is the derivative of all that ran: other leaves are followed as any storage is, and a
    // gradient of 0 gets no warning.
    bool is_total;
    Inst **results; // Set by `grad_request`.
} GradRequest;

// The state of differentiation in one function. All but the first two fields start zeroed.
typedef struct Gradients {
    // Gives a `fn` of the library on scalars of these dtypes.
    const Function *(*instantiate)(void *context, const char *name, int count, const DType *dtypes);
    void *context;
    Map marks;
    bool has_leaves;
    LIST(GradRequest) requests;
    Map composers;     // The combiners that have been made for the gradients of scans.
    bool has_reversed; // Some loop or branch.
    int64_t steps;     // The work done so far.
} Gradients;

void grad_mark(Arena *arena, Gradients *gradients, const void *thing, Mark mark);
Mark grad_marked(const Gradients *gradients, const void *thing);

// A copy of `value` that no gradient flows through.
Inst *grad_detach(Gradients *gradients, Builder *builder, Inst *value);

// Gives the vector-Jacobian product for each leaf, with the leaf's dtype and shape. Until
// `grad_build` these are stand-ins with no operation, and the function is not valid.
Inst **grad_request(Gradients *gradients, Builder *builder, GradRequest request);

// Builds all that was requested, or reports why not. This needs the whole function, because in a
// loop a store that matters may come after the `grad`. It gives up past `most` instructions.
void grad_build(Gradients *gradients, Function *function, Diagnostics *diagnostics, int most);
