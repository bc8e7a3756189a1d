// Marks what the kernel's effects depend on, and removes the rest. A store to local storage counts
// only once a live instruction reads that storage, so a sum that feeds only itself goes too.
#include "transform/simplify.h"

// The allocation of a local storage, and the stores to it.
typedef LIST(Inst *) Writers;

typedef struct Pruner {
    Arena *arena;
    Map writers; // By storage.
    bool *live;  // By id.
    LIST(Inst *) pending;
} Pruner;

static void mark(Pruner *pruner, Inst *inst) {
    if (!inst || pruner->live[inst->id]) return;
    pruner->live[inst->id] = true;
    LIST_PUSH(pruner->arena, pruner->pending, inst);
}

static void find_roots(Inst *inst, void *context) {
    Pruner *pruner = context;
    switch (inst->op) {
    case OP_ALLOCATE:
    case OP_STORE:
    case OP_SCATTER: {
        const Storage *storage = inst->op == OP_ALLOCATE ? inst->storage : inst_storage(inst);
        if (inst->op == OP_ALLOCATE)
            map_put(pruner->arena, &pruner->writers, storage, NEW(pruner->arena, Writers));
        Writers *writers = map_get(&pruner->writers, storage);
        if (writers)
            LIST_PUSH(pruner->arena, *writers, inst);
        else
            mark(pruner, inst);
        break;
    }
    case OP_CHECK:
    case OP_PRINT:
    case OP_LOOP:
    case OP_BREAK:
    case OP_CONTINUE: mark(pruner, inst); break;
    default: break;
    }
}

static void mark_storage(Pruner *pruner, const Storage *storage) {
    Writers *writers = storage ? map_get(&pruner->writers, storage) : NULL;
    while (writers && writers->count) mark(pruner, writers->items[--writers->count]);
}

static void mark_atom(const Atom *atom, void *pruner) { mark(pruner, atom->origin); }
static void mark_sym(Sym sym, void *pruner) { sym_visit(sym, mark_atom, pruner); }

static void mark_needs(Pruner *pruner, const Inst *inst) {
    mark(pruner, inst->block->owner);
    for (int i = 0; i < inst->operand_count; i++) mark(pruner, inst->operands[i]);
    inst_each_sym(inst, mark_sym, pruner);
    if (inst->op == OP_LOAD) mark_storage(pruner, inst_storage(inst));
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        mark_storage(pruner, inst->items[i].storage);
}

static void sweep(Inst *inst, void *context) {
    const Pruner *pruner = context;
    if (!pruner->live[inst->id]) inst_remove(inst);
}

void simplify_prune(Arena *arena, Function *kernel) {
    Pruner pruner = {arena, .live = NEW_ARRAY(arena, bool, kernel->inst_count + 1)};
    block_walk(kernel->body, find_roots, &pruner);
    while (pruner.pending.count) mark_needs(&pruner, pruner.pending.items[--pruner.pending.count]);
    block_walk(kernel->body, sweep, &pruner);
}
