// The loop IR: structured loops over scalars and machine-width vectors, with explicit masks. Every
// decision about speed is made before it, so a back end only translates it.
//
// A value is assigned once and is visible to the end of its block. What changes lives in memory:
// a `slot` that is only loaded and stored whole, at constant offsets, becomes registers.
#pragma once

#include "ir/ir.h"

typedef struct LoopInst LoopInst;

// `lanes` is 1 for a scalar and 0 for no value. A bool is one bit in a value and is never loaded
// or stored, except from and to a slot. No dtype is complex.
typedef struct LoopType {
    DType dtype;
    int lanes;
    bool pointer; // Always a scalar.
} LoopType;

// The operands are a0, a1, ...; those in brackets may be absent.
typedef enum LoopOp {
    LOOP_CONSTANT, // `constant` in every lane; as a pointer, null.
    LOOP_STRING,   // A pointer to `text`.
    LOOP_TABLE,    // A pointer to a read-only copy of the `number` bytes at `text`.
    LOOP_ARGUMENT, // The function's argument numbered `number`.
    LOOP_LANES,    // 0, 1, 2, ... in an integer dtype.
    LOOP_COMPUTE,  // The primitive `op` of the tensor IR, on operands with the result's lanes.
    LOOP_SPLAT,    // The scalar a0 in every lane.
    LOOP_JOIN,     // The scalars a0, a1, ... as its lanes.
    LOOP_SHUFFLE, // Lane i is lane `picks[i]` of a0 [then a1], or anything for -1. May be a scalar.
    LOOP_PIN,     // a0, computed after the pins before this one and before those after it.
    LOOP_OPAQUE,  // a0, which the back end takes as it is, however it was computed.
    LOOP_ANY,     // Whether a lane of the bools a0 is true.
    LOOP_FIRST,   // The number of the first such lane as an i64, or of all lanes if there is none.
    LOOP_COUNT,   // How many are true, as an i64.
    LOOP_COMPRESS, // The lanes of a0 where a1 is true, in order, and then the others in reverse.
    LOOP_ADDRESS,  // The pointer a0 as a u64.
    LOOP_OFFSET,   // The pointer a0 plus a1 bytes, which may lie outside its allocation.

    // Addresses may have any alignment. Lanes whose mask is false touch no memory, and read as 0.
    // Memory that was never written reads as some fixed value.
    LOOP_LOAD,     // From a0 [under the mask a1].
    LOOP_STORE,    // a1 to a0 [under the mask a2]. If `streaming`, a0 is aligned to the vector, and
                   // the store bypasses the cache until a `fence`.
    LOOP_GATHER,   // From a0 plus a1 (a vector of i32 or i64) times `number` [under the mask a2].
    LOOP_SCATTER,  // a2 likewise [under the mask a3].
    LOOP_PREFETCH, // The line at a0, which may be any address, into the cache of level `number`.
    LOOP_FENCE,

    LOOP_SLOT, // A pointer to `number` bytes on the stack, until the end of the block. If it is
               // `safe`, none of them is read before it is written.
    LOOP_WORKSPACE, // A pointer to a0 bytes, aligned to 64, until the end of the block. If there
                    // are none to be had, fails with `memory` and a message that starts with
                    // `text`. [Null instead, unless a1.]
    LOOP_CALL,      // The runtime's function named `text`. If `number` > 0, the arguments from that
                    // one on are variadic.
    LOOP_MATRIX,    // The CPU's instruction `text`, of those that multiply matrices or serve them.

    // The host of a GPU has no workspace of this kind, and no parallel loops.
    LOOP_ENTRY, // A pointer to the `kdsl_rt_cuda_function` for `entry`.
    // A GPU has only these besides arithmetic on scalars, slots, loads and stores with no mask, and
    // serial control flow. An address is a multiple of the bytes that move, unless `unaligned`.
    LOOP_SHARED, // A pointer to the block's shared memory, aligned to 1024.
    LOOP_PTX,    // The assembly `text`, whose $0, $1, ... are the result's lanes and then those of
                 // each operand. It may touch memory and wait for other threads, unless `safe`.
    // If `number` is 1, the result is in the registers of the first operands.

    LOOP_FOR, // `body` for each a0 <= i < a1 in steps of a2 > 0. The instruction's own value,
              // in its body, is i. i + a2 does not overflow. If `one_pass`, it and the loops in
              // it take at most a step for each element of some tensor, so it ends soon. If
              // `brief`, it takes only a few. It takes at most `number`, unless that is 0.
    LOOP_PARALLEL, // Likewise for 0 <= i < a0, on any threads; an iteration takes about a1 cycles.
    LOOP_REPEAT,   // `body` until a break.
    LOOP_IF,       // `body` if a0, else `otherwise`. If `unlikely`, a0 is rarely true.
    LOOP_BREAK,    // These three end their block, and release the workspace of those they leave.
    LOOP_CONTINUE, // A `break` leaves `number` more loops than the innermost.
    LOOP_FAIL,     // The function returns the status a0, an i32, from inside parallel loops too.
} LoopOp;

typedef struct LoopBlock {
    LIST(LoopInst *) insts;
} LoopBlock;

struct LoopInst {
    LoopOp kind;
    LoopType type;
    int id; // Unique in its function, and below the function's `inst_count`.
    int operand_count;
    LoopInst **operands;
    Span span;
    Op op;
    Constant constant;
    int64_t number;
    const char *text;
    const int *picks;
    bool safe; // A load that every iteration of its gang may make, whatever path it takes.
    bool streaming, unlikely, one_pass, brief, unaligned;
    bool constant_memory; // A load of what nothing writes while the function runs.
    const struct LoopFunction *entry;
    LoopBlock *body, *otherwise;
};

// A function returns an i32 status: 0 if it reaches the end of its body. An entry is one that each
// thread of a GPU runs. Its arguments have 8 bytes each, and its status is lost.
typedef struct LoopFunction {
    LIST(LoopType) arguments;
    LoopBlock body;
    int inst_count;
    // Only an entry has these.
    const char *name;
    const char *gpu;  // The least that it needs, as LLVM spells it; NULL for the target's.
    int most_threads; // In a block.
    bool roomy;       // It should have all the registers it wants, though fewer blocks then run.
} LoopFunction;

typedef struct LoopKernel {
    const Function *source; // For its name and parameters.
    LoopFunction *run;      // Takes the C arguments, with a `kdsl_rt_cuda_call` for any stream.
    // Takes the C arguments, ignoring the tensors, then a pointer to i64s. Checks the sizes and
    // `requires`, and writes the extents of each tensor parameter in turn.
    LoopFunction *extents;
    // Unless NULL, the same kernel for an `extension` of its target.
    const struct LoopKernel *extended;
    const struct Target *extension;
} LoopKernel;

// The text form, for `--dump`.
void loop_print(const LoopKernel *kernel, Text *out);

// Returns a description of the first broken rule of this header, or NULL.
const char *loop_verify(Arena *arena, const LoopFunction *function);
