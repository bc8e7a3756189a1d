// Removes what a sweep made in vain. That is most of a replay, and it settles which tapes are
// needed: only those that are still read.
#include "grad/sweep.h"

// The allocation of a storage that the sweep made, and the writes to it, in order.
typedef struct Writers {
    Insts insts;
    int live; // So many of the first ones are.
} Writers;

typedef struct Pruner {
    Sweep *sweep;
    Map writers;        // By storage.
    Map jumps;          // From a loop to the Insts that leave it.
    bool *is_live;      // These three are by id, less the sweep's `first`.
    int *starts, *ends; // Where each instruction comes in the text, and the last one in it.
    int clock;
    Insts made, pending;
} Pruner;

static bool is_new(const Pruner *pruner, const Inst *inst) {
    return inst && inst->id >= pruner->sweep->first;
}

static int number_of(const Pruner *pruner, const Inst *inst) {
    return inst->id - pruner->sweep->first;
}

static void mark(Pruner *pruner, Inst *inst) {
    if (!is_new(pruner, inst) || pruner->is_live[number_of(pruner, inst)]) return;
    pruner->is_live[number_of(pruner, inst)] = true;
    LIST_PUSH(pruner->sweep->arena, pruner->pending, inst);
}

static void collect(Inst *inst, void *context) {
    Pruner *pruner = context;
    Arena *arena = pruner->sweep->arena;
    if (!is_new(pruner, inst)) return;
    LIST_PUSH(arena, pruner->made, inst);
    pruner->starts[number_of(pruner, inst)] = ++pruner->clock;
    for (const Inst *each = inst; is_new(pruner, each); each = each->block->owner)
        pruner->ends[number_of(pruner, each)] = pruner->clock;
    if (inst->op == OP_CHECK) mark(pruner, inst);
    if (inst_is_jump(inst)) insts_add(arena, &pruner->jumps, inst_loop(inst), inst);
    if (inst->op == OP_ALLOCATE)
        map_put(arena, &pruner->writers, inst->storage, NEW(arena, Writers));
    if (inst->op != OP_ALLOCATE && !inst_writes(inst)) return;
    Writers *writers =
        map_get(&pruner->writers, inst->op == OP_ALLOCATE ? inst->storage : inst_storage(inst));
    if (writers)
        LIST_PUSH(arena, writers->insts, inst);
    else
        mark(pruner, inst);
}

// A load needs the writes before it, and those that share a loop with it in the storage's life.
static void mark_writers(Pruner *pruner, const Inst *load) {
    Writers *writers = map_get(&pruner->writers, inst_storage(load));
    if (!writers) return;
    int end = pruner->ends[number_of(pruner, load)];
    for (const Inst *loop = inst_loop(load);
         loop && !block_contains(loop->body, writers->insts.items[0]); loop = inst_loop(loop))
        end = is_new(pruner, loop) ? pruner->ends[number_of(pruner, loop)] : pruner->clock;
    for (; writers->live < writers->insts.count; writers->live++) {
        Inst *write = writers->insts.items[writers->live];
        if (pruner->starts[number_of(pruner, write)] > end) break;
        mark(pruner, write);
    }
}

static void mark_atom(const Atom *atom, void *pruner) { mark(pruner, atom->origin); }
static void mark_sym(Sym sym, void *pruner) { sym_visit(sym, mark_atom, pruner); }

static void mark_needs(Pruner *pruner, Inst *inst) {
    mark(pruner, inst->block->owner);
    const Tape *tape = map_get(&pruner->sweep->recalled, inst);
    if (tape) {
        LIST_PUSH(pruner->sweep->arena, pruner->sweep->reads, inst);
        mark(pruner, tape->origin);
        LIST_EACH (count, tape->counts) mark_sym(*count, pruner);
        for (int axis = 0; axis < inst->shape.rank; axis++) {
            mark_sym(inst->shape.extents[axis], pruner);
            mark_sym(tape->shape.extents[axis], pruner);
        }
        return;
    }
    for (int i = 0; i < inst->operand_count; i++) mark(pruner, inst->operands[i]);
    inst_each_sym(inst, mark_sym, pruner);
    if (inst->op == OP_LOAD) mark_writers(pruner, inst);
    const Insts *jumps = map_get(&pruner->jumps, inst);
    for (int i = 0; jumps && i < jumps->count; i++) mark(pruner, jumps->items[i]);
}

void prune_sweep(Sweep *sweep, int count, Inst *const *results) {
    Function *function = sweep->trace->function;
    int made = function->inst_count - sweep->first + 1;
    Pruner pruner = {sweep, .is_live = NEW_ARRAY(sweep->arena, bool, made),
                     .starts = NEW_ARRAY(sweep->arena, int, made),
                     .ends = NEW_ARRAY(sweep->arena, int, made)};
    LIST_EACH (ghost, sweep->ghosts) inst_remove(*ghost);
    if (sweep->has_reversed) block_walk(function->body, collect, &pruner);
    block_walk(sweep->root.builder.block, collect, &pruner);
    for (int i = 0; i < count; i++) mark(&pruner, results[i]);
    while (pruner.pending.count) mark_needs(&pruner, pruner.pending.items[--pruner.pending.count]);
    LIST_EACH (inst, pruner.made)
        if (!pruner.is_live[number_of(&pruner, *inst)]) inst_remove(*inst);
}
