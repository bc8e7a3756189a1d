// Deep copies of functions, so that passes which rewrite in place can each start from the same IR.
// A variable points at the instruction that binds it, so a copy needs a table of Syms of its own,
// and with that its own facts, views and storages. Names, spans and the memory plan are shared.
#include "ir/ir.h"

typedef struct Cloner {
    Arena *arena;
    const SymTable *syms;
    Rewriter rewriter; // Takes a Sym to its like in `syms`.
    Inst **copies;     // By id.
} Cloner;

#define COPY(cloner, items, count)                                                                 \
    arena_copy((cloner)->arena, (const void *)(items), sizeof *(items) * (size_t)(count))

static Sym clone_sym(Sym a, void *cloner) { return sym_in_clone(((Cloner *)cloner)->syms, a); }

// Gives an instruction its own copy of whatever its operation uses, other than operands and blocks.
static void clone_attributes(Cloner *cloner, Inst *inst) {
    Rewriter *rewriter = &cloner->rewriter;
    switch (inst->op) {
    case OP_SYM: inst->sym = clone_sym(inst->sym, cloner); break;
    case OP_EXTEND: inst->before = clone_sym(inst->before, cloner); break;
    case OP_BIND:
    case OP_FOR:
        inst->sym = clone_sym(inst->sym, cloner);
        sym_set_origin(inst->sym, inst);
        if (inst->op == OP_FOR) inst->count = clone_sym(inst->count, cloner);
        break;
    case OP_REINDEX: {
        IndexMap *map = COPY(cloner, inst->map, 1);
        index_map_rewrite(map, rewriter);
        inst->map = map;
        break;
    }
    case OP_ALLOCATE: inst->storage = storage_rewrite(inst->storage, rewriter); break;
    case OP_LOAD:
    case OP_STORE:
    case OP_SCATTER:
        // A table of constants is neither a parameter nor allocated, so it is first met here.
        storage_rewrite(inst_storage(inst), rewriter);
        inst->view = view_rewrite(inst->view, rewriter);
        break;
    case OP_PRINT: {
        PrintItem *items = COPY(cloner, inst->items, inst->item_count);
        for (PrintItem *item = items; item < items + inst->item_count; item++)
            if (item->storage) item->storage = storage_rewrite(item->storage, rewriter);
        inst->items = items;
        break;
    }
    default: break;
    }
}

static Block *clone_block(Cloner *cloner, const Block *block, Inst *owner) {
    Block *copy = MAKE(cloner->arena, Block, .owner = owner);
    BLOCK_EACH (original, block) {
        Inst *inst = cloner->copies[original->id] = COPY(cloner, original, 1);
        inst_insert(inst, copy, NULL);
        inst->operands = NEW_ARRAY(cloner->arena, Inst *, inst->operand_count);
        for (int i = 0; i < inst->operand_count; i++)
            inst->operands[i] = cloner->copies[original->operands[i]->id];
        shape_rewrite(&inst->shape, &cloner->rewriter);
        inst->facts = facts_rewrite(inst->facts, NULL, &cloner->rewriter);
        clone_attributes(cloner, inst);
        if (inst_owns_blocks(inst)) inst->body = clone_block(cloner, inst->body, inst);
        if (inst->op == OP_IF) inst->otherwise = clone_block(cloner, inst->otherwise, inst);
    }
    return copy;
}

Function *function_clone(const Function *function) {
    Arena *arena = sym_arena(function->syms);
    Cloner cloner = {arena, .rewriter = {clone_sym, &cloner},
                     .copies = NEW_ARRAY(arena, Inst *, function->inst_count)};
    Function *clone = COPY(&cloner, function, 1);
    cloner.syms = clone->syms = sym_table_clone(function->syms);
    clone->parameters = (__typeof__(clone->parameters)){0};
    LIST_EACH (original, function->parameters) {
        Parameter copy = *original;
        if (copy.storage) copy.storage = storage_rewrite(copy.storage, &cloner.rewriter);
        if (copy.variable) copy.variable = clone_sym(copy.variable, &cloner);
        LIST_PUSH(arena, clone->parameters, copy);
    }
    clone->entry = clone_block(&cloner, function->entry, NULL);
    clone->body = clone_block(&cloner, function->body, NULL);
    clone->results = (__typeof__(clone->results)){0};
    LIST_EACH (result, function->results)
        LIST_PUSH(arena, clone->results, cloner.copies[(*result)->id]);
    return clone;
}
