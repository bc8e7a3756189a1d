// Stores each branch's tensor straight where it is going, in place of a temporary that is only
// copied there. That is what `y = a if c else b` starts as:
//
//     if c { t = a } else { t = b }        ->        if c { y = a } else { y = b }
//     y = t
#include "transform/simplify.h"

enum { MAX_SEARCHED = 2000 }; // Instructions in the life of a temporary.

typedef struct Temporary {
    const View *whole;
    const Inst *branch, *load, *copy;
    LIST(Inst *) stores;
    int searched;
    bool is_needed;
} Temporary;

// Whether nothing else runs between `inst` and the end of `branch`.
static bool is_last_in(const Inst *inst, const Inst *branch) {
    while (!inst->next && inst->block->owner && inst->block->owner->op == OP_IF) {
        inst = inst->block->owner;
        if (inst == branch) return true;
    }
    return false;
}

static void inspect(Inst *inst, void *context) {
    Temporary *t = context;
    const Storage *storage = t->whole->frame->storage;
    t->searched++;
    for (int i = 0; i < inst->operand_count; i++)
        t->is_needed |= inst->operands[i] == t->load && inst != t->copy;
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        t->is_needed |= inst->items[i].storage == storage;
    if (!inst_accesses(inst) || inst == t->load || inst_storage(inst) != storage) return;
    t->is_needed |=
        inst->op != OP_STORE || !view_equal(inst->view, t->whole) || !is_last_in(inst, t->branch);
    LIST_PUSH(sym_arena(storage->frame->offset->table), t->stores, inst);
}

// NULL if something else is loaded on the way there.
static Inst *next_statement(const Inst *inst) {
    Inst *next = inst->next;
    for (; next && !inst_is_statement(next); next = next->next)
        if (next->op == OP_LOAD) return NULL;
    return next;
}

static void redirect(Inst *allocation, void *context) {
    (void)context;
    if (allocation->op != OP_ALLOCATE || !allocation->storage->frame->shape.rank) return;
    Inst *branch = allocation->next;
    Inst *copy =
        branch && branch->op == OP_IF && branch->next ? next_statement(branch->next) : NULL;
    if (!copy || copy->op != OP_STORE || copy->operands[0] != branch->next) return;
    Temporary t = {view_whole(allocation->storage), branch, branch->next, copy};
    if (t.load->op != OP_LOAD || !view_equal(t.load->view, t.whole)) return;
    for (Inst *inst = branch; inst && !t.is_needed; inst = inst->next) {
        inspect(inst, &t);
        inst_walk_blocks(inst, inspect, &t);
        t.is_needed |= t.searched > MAX_SEARCHED;
    }
    if (t.is_needed) return;
    LIST_EACH (store, t.stores) (*store)->view = copy->view;
    inst_remove(copy);
}

void simplify_choices(Function *kernel) { block_walk(kernel->body, redirect, NULL); }
