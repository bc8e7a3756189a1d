// Walks, asks about and moves instructions.
#include "ir/function.h"

void block_walk(Block *block, void (*visit)(Inst *inst, void *context), void *context) {
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        visit(inst, context);
        inst_walk_blocks(inst, visit, context);
    }
}

void inst_walk_blocks(const Inst *inst, void (*visit)(Inst *inst, void *context), void *context) {
    if (inst_owns_blocks(inst)) block_walk(inst->body, visit, context);
    if (inst->op == OP_IF) block_walk(inst->otherwise, visit, context);
}

bool block_contains(const Block *block, const Inst *inst) {
    while (inst && inst->block != block) inst = inst->block->owner;
    return inst != NULL;
}

bool inst_owns_blocks(const Inst *inst) {
    return inst->op == OP_FOR || inst->op == OP_LOOP || inst->op == OP_IF;
}

bool inst_writes(const Inst *inst) { return inst->op == OP_STORE || inst->op == OP_SCATTER; }

bool inst_renames_extents(const Inst *inst) {
    if (inst->op != OP_REINDEX || inst->map->source_rank != inst->shape.rank) return false;
    for (int i = 0; i < inst->shape.rank; i++) {
        AxisMap axis = inst->map->source[i];
        if (axis.axis != i || !sym_is(axis.start, 0) || !sym_is(axis.step, 1)) return false;
    }
    return true;
}

Inst *inst_loop(const Inst *inst) {
    Inst *owner = inst->block->owner;
    while (owner && owner->op == OP_IF) owner = owner->block->owner;
    return owner;
}

void inst_remove(Inst *inst) {
    *(inst->previous ? &inst->previous->next : &inst->block->first) = inst->next;
    *(inst->next ? &inst->next->previous : &inst->block->last) = inst->previous;
}

void inst_insert(Inst *inst, Block *block, Inst *before) {
    inst->block = block;
    inst->next = before;
    inst->previous = before ? before->previous : block->last;
    *(inst->previous ? &inst->previous->next : &block->first) = inst;
    *(before ? &before->previous : &block->last) = inst;
}

void inst_move(Inst *inst, Block *block, Inst *before) {
    inst_remove(inst);
    inst_insert(inst, block, before);
}

void block_move(Block *from, Block *block, Inst *before) {
    while (from->first) inst_move(from->first, block, before);
}

static void visit_shape(const Shape *shape, void (*visit)(Sym, void *), void *context) {
    for (int i = 0; i < shape->rank; i++) visit(shape->extents[i], context);
}

static void visit_map(const IndexMap *map, void (*visit)(Sym, void *), void *context) {
    visit_shape(&map->shape, visit, context);
    for (int i = 0; i < map->source_rank; i++) {
        visit(map->source[i].start, context);
        visit(map->source[i].step, context);
    }
}

void inst_each_sym(const Inst *inst, void (*visit)(Sym sym, void *context), void *context) {
    visit_shape(&inst->shape, visit, context);
    switch (inst->op) {
    case OP_SYM: visit(inst->sym, context); break;
    case OP_EXTEND: visit(inst->before, context); break;
    case OP_FOR: visit(inst->count, context); break;
    case OP_REINDEX: visit_map(inst->map, visit, context); break;
    case OP_ALLOCATE: visit_shape(&inst->storage->frame->shape, visit, context); break;
    case OP_LOAD:
    case OP_STORE:
    case OP_SCATTER:
        for (const View *view = inst->view; view; view = view->frame->within) {
            const Frame *frame = view->frame;
            visit_map(&view->map, visit, context);
            visit_shape(&frame->shape, visit, context);
            visit(frame->offset, context);
            for (int i = 0; i < frame->shape.rank; i++) visit(frame->strides[i], context);
        }
        break;
    default: break;
    }
}

typedef struct Variation {
    const Inst *statement;
    bool is_found;
} Variation;

static void search_atom(const Atom *atom, void *context) {
    Variation *variation = context;
    for (const Inst *inst = atom->origin; inst; inst = inst->block->owner)
        variation->is_found |= inst == variation->statement;
}

static void search_sym(Sym a, void *variation) { sym_visit(a, search_atom, variation); }

bool sym_is_invariant(const Inst *statement, Sym a) {
    Variation variation = {statement};
    search_sym(a, &variation);
    return !variation.is_found;
}

bool inst_is_invariant(const Inst *statement, const Inst *inst) {
    Variation variation = {statement};
    inst_each_sym(inst, search_sym, &variation);
    return !variation.is_found;
}

const int *function_c_order(const Function *function) {
    const Parameter *parameters = function->parameters.items;
    int count = function->parameters.count, stride = count;
    while (stride && parameters[stride - 1].kind == PARAMETER_STRIDE) stride--;
    int *order = NEW_ARRAY(sym_arena(function->syms), int, count);
    for (int i = 0, at = 0; at < count; i++) {
        order[at++] = i;
        int rank = parameters[i].is_strided ? parameters[i].storage->frame->shape.rank : 0;
        while (rank--) order[at++] = stride++;
    }
    return order;
}
