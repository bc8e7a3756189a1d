// Copies of a loop's body within its function.
#include "ir/build.h"

typedef struct Copier {
    const Facts *outside;
    Map *copies, variables;
    Rewriter rewriter; // Applies `variables`.
} Copier;

static Sym rewrite(Copier *copier, Sym a) {
    return copier->rewriter.apply(a, copier->rewriter.context);
}

static void copy_attributes(Copier *copier, Arena *arena, Inst *inst) {
    Rewriter *rewriter = &copier->rewriter;
    if (inst->op == OP_SYM) inst->sym = rewrite(copier, inst->sym);
    if (inst->op == OP_FOR) inst->count = rewrite(copier, inst->count);
    if (inst->op == OP_ALLOCATE) inst->storage = storage_rewrite(inst->storage, rewriter);
    if (inst->op == OP_LOAD || inst_writes(inst)) inst->view = view_rewrite(inst->view, rewriter);
    if (inst->op == OP_BIND || inst->op == OP_FOR) {
        const Atom *old = sym_atom(inst->sym);
        inst->sym = sym_variable(inst->sym->table, old->name, old->low, old->high, inst);
        map_put(arena, &copier->variables, old, inst->sym);
    }
    if (inst->op == OP_REINDEX) {
        IndexMap *map = arena_copy(arena, inst->map, sizeof *map);
        index_map_rewrite(map, rewriter);
        inst->map = map;
    }
    if (inst->op != OP_PRINT) return;
    PrintItem *items = arena_copy(arena, inst->items, sizeof *items * (size_t)inst->item_count);
    for (PrintItem *item = items; item < items + inst->item_count; item++)
        if (item->storage && map_get(&rewriter->done, item->storage))
            item->storage = storage_rewrite(item->storage, rewriter);
    inst->items = items;
}

static void copy_block(Copier *copier, Builder builder, const Block *block) {
    BLOCK_EACH (original, block) {
        builder.span = original->span;
        builder.interior = original->interior;
        builder.facts = facts_rewrite(original->facts, copier->outside, &copier->rewriter);
        Inst *inst = build_inst(&builder, original);
        map_put(builder.arena, copier->copies, original, inst);
        for (int i = 0; i < inst->operand_count; i++) {
            Inst *operand = map_get(copier->copies, inst->operands[i]);
            if (operand) inst->operands[i] = operand;
        }
        shape_rewrite(&inst->shape, &copier->rewriter);
        copy_attributes(copier, builder.arena, inst);
        for (int i = 0; inst_owns_blocks(inst) && i <= (inst->op == OP_IF); i++) {
            Block **inner = i ? &inst->otherwise : &inst->body;
            const Block *from = *inner;
            *inner = MAKE(builder.arena, Block, .owner = inst);
            copy_block(copier, (Builder){builder.arena, builder.function, *inner}, from);
        }
    }
}

void build_iteration(Builder *builder, const Inst *loop, Sym index, Map *copies) {
    Copier copier = {loop->facts, copies};
    copier.rewriter = sym_replacer(&copier.variables);
    map_put(builder->arena, &copier.variables, sym_atom(loop->sym), index);
    copy_block(&copier, *builder, loop->body);
}
