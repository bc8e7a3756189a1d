// Measures the loop IR: how much code each instruction stands for, and how long each value lives.
#include "llvm/pieces.h"

#include <limits.h>

// Weights count instructions. Those in a loop count half, because a cut there costs more. A
// store counts for more, because LLVM's schedulers order it against every other access in its
// block.
enum { BLOCK_LIMIT = 3000, PIECE_LIMIT = 600, CALL_WEIGHT = 20, STORE_WEIGHT = 6 };

typedef struct Measure {
    int weight;
    int end;      // The position of the last instruction within it, in program order.
    int last_use; // A position too.
    int jumps;    // How many loops around it a jump may reach.
} Measure;

static bool is_derived(const LoopInst *value) {
    return value->type.pointer && (value->kind == LOOP_OFFSET || value->kind == LOOP_OPAQUE);
}

const LoopInst *pieces_root(const LoopInst *value) {
    while (is_derived(value)) value = value->operands[0];
    return value;
}

static void note_use(Pieces *pieces, const LoopInst *user, int index) {
    const LoopInst *value = user->operands[index];
    bool escapes = value->type.pointer &&
                   (index > 0 || user->kind == LOOP_ADDRESS || user->kind == LOOP_COMPUTE);
    for (;; value = value->operands[0]) {
        int *last_use = &pieces->measures[value->id].last_use;
        if (*last_use != INT_MAX) *last_use = escapes ? INT_MAX : pieces->position;
        if (!is_derived(value)) return;
    }
}

static int block_weight(const Pieces *pieces, const LoopBlock *block) {
    int weight = 0;
    LIST_EACH (inst, block->insts) weight += pieces->measures[(*inst)->id].weight;
    return weight;
}

// Adds what will be left of `block` once it is cut to the measure of its owner.
static void measure_block(Pieces *pieces, const LoopBlock *block, Measure *owner) {
    LIST_EACH (item, block->insts) {
        const LoopInst *inst = *item;
        Measure *measure = &pieces->measures[inst->id];
        pieces->position++;
        for (int i = 0; i < inst->operand_count; i++) note_use(pieces, inst, i);
        measure->weight = inst->kind == LOOP_STORE ? STORE_WEIGHT : inst->kind != LOOP_CONSTANT;
        measure->jumps =
            inst->kind == LOOP_BREAK ? (int)inst->number + 1 : inst->kind == LOOP_CONTINUE;
        if (inst->body) measure_block(pieces, inst->body, measure);
        if (inst->otherwise) measure_block(pieces, inst->otherwise, measure);
        if (inst->body && inst->kind != LOOP_IF) {
            measure->weight = inst->kind == LOOP_PARALLEL ? CALL_WEIGHT : measure->weight / 2 + 4;
            measure->jumps -= measure->jumps > 0;
        }
        measure->end = pieces->position;
        if (measure->jumps > owner->jumps) owner->jumps = measure->jumps;
    }
    int weight = block_weight(pieces, block);
    owner->weight += weight > BLOCK_LIMIT ? weight / PIECE_LIMIT * CALL_WEIGHT : weight;
}

Pieces pieces_measure(Arena *arena, const LoopFunction *function) {
    Pieces pieces = {NEW_ARRAY(arena, Measure, function->inst_count)};
    measure_block(&pieces, &function->body, &(Measure){0});
    return pieces;
}

bool pieces_needed(const Pieces *pieces, const LoopBlock *block) {
    return block_weight(pieces, block) > BLOCK_LIMIT;
}

int pieces_end(const Pieces *pieces, const LoopBlock *block, int first) {
    int end = first;
    for (int weight = 0; end < block->insts.count && weight < PIECE_LIMIT; end++) {
        const LoopInst *inst = block->insts.items[end];
        const Measure *measure = &pieces->measures[inst->id];
        // A function gives its workspace back when it returns.
        if (measure->jumps || inst->kind == LOOP_FAIL || inst->kind == LOOP_WORKSPACE) break;
        weight += measure->weight;
    }
    return end;
}

bool pieces_outlives(const Pieces *pieces, const LoopInst *value, const LoopInst *last) {
    return pieces->measures[value->id].last_use > pieces->measures[last->id].end;
}
