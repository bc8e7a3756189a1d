// Replaces each `if` on a constant by the block that it runs.
#include "transform/simplify.h"

// A tensor would outlive its block if it moved out.
static bool allocates_tensor(const Block *block) {
    BLOCK_EACH (inst, block)
        if (inst->op == OP_ALLOCATE && inst->storage->frame->shape.rank) return true;
    return false;
}

static void inline_taken(Inst *branch, Block *taken) {
    for (Inst *moved; (moved = taken->first);) {
        inst_remove(moved);
        inst_insert(moved, branch->block, branch);
    }
    Inst *last = branch->previous;
    inst_remove(branch);
    if (last && (last->op == OP_BREAK || last->op == OP_CONTINUE))
        while (last->next) inst_remove(last->next);
}

bool simplify_branches(Block *block) {
    bool changed = false;
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        if (inst_owns_blocks(inst)) changed |= simplify_branches(inst->body);
        if (inst->op != OP_IF) continue;
        changed |= simplify_branches(inst->otherwise);
        if (inst->operands[0]->op != OP_CONSTANT) continue;
        Block *taken = inst->operands[0]->constant.integer ? inst->body : inst->otherwise;
        if (allocates_tensor(taken)) continue;
        inline_taken(inst, taken);
        changed = true;
        next = inst->previous ? inst->previous->next : block->first;
    }
    return changed;
}
