// Decides comparisons, and replaces each `if` on a constant by the block that it runs.
#include "transform/simplify.h"

Sym simplify_gap(const Function *kernel, const Inst *inst) {
    if (inst->op != OP_LT && inst->op != OP_LE && inst->op != OP_EQ && inst->op != OP_NE)
        return NULL;
    Sym a = simplify_as_sym(kernel, inst->operands[0]);
    Sym b = simplify_as_sym(kernel, inst->operands[1]);
    return a && b ? sym_sub(a, b) : NULL;
}

void simplify_become_bool(Inst *inst, bool value) {
    inst->op = OP_CONSTANT;
    inst->operand_count = 0;
    inst->constant = constant_bool(value);
}

static void decide(Inst *inst, void *kernel) {
    Sym gap = simplify_gap(kernel, inst);
    if (!gap || (inst->op != OP_LT && inst->op != OP_LE)) return;
    Answer answer =
        (inst->op == OP_LT ? prove_lt : prove_le)(inst->facts, gap, sym_constant(gap->table, 0));
    if (answer != ANSWER_UNKNOWN) simplify_become_bool(inst, answer == ANSWER_YES);
}

void simplify_decide(Function *kernel, Block *block) { block_walk(block, decide, kernel); }

// A tensor would outlive its block if it moved out.
static bool allocates_tensor(const Block *block) {
    BLOCK_EACH (inst, block)
        if (inst->op == OP_ALLOCATE && inst->storage->frame->shape.rank) return true;
    return false;
}

static void inline_taken(Inst *branch, Block *taken) {
    block_move(taken, branch->block, branch);
    Inst *last = branch->previous;
    inst_remove(branch);
    if (inst_is_jump(last))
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
