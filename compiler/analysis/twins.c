// Numbers the values of a kernel, without changing it.
#include "analysis/twins.h"

typedef struct Numbering {
    Arena *arena;
    Map *twins;
    Rewriter rewriter;
    Map first;    // By key: the first instruction that computes it.
    Map versions; // By storage: a token that changes whenever its contents may have.
    Inst **same;  // By id: the first instruction with the same value.
} Numbering;

static void note_write(Inst *inst, void *context) {
    Numbering *numbering = context;
    if (inst_writes(inst))
        map_put(numbering->arena, &numbering->versions, inst_storage(inst),
                NEW(numbering->arena, char));
}

static void number(Inst *inst, void *context) {
    Numbering *numbering = context;
    note_write(inst, numbering);
    if (inst->op == OP_FOR || inst->op == OP_LOOP) block_walk(inst->body, note_write, numbering);
    numbering->same[inst->id] = inst;
    if (inst->op != OP_BIND && inst_is_statement(inst)) return;

    Inst copy = *inst;
    copy.operands = NEW_ARRAY(numbering->arena, Inst *, inst->operand_count);
    shape_rewrite(&copy.shape, &numbering->rewriter);
    for (int i = 0; i < inst->operand_count; i++)
        copy.operands[i] = numbering->same[inst->operands[i]->id];
    if (inst->op == OP_SYM) copy.sym = numbering->rewriter.apply(inst->sym, numbering->twins);
    if (inst->op == OP_LOAD) copy.view = view_rewrite(inst->view, &numbering->rewriter);
    InstKey key;
    inst_key(numbering->arena, &copy, &key);
    if (inst->op == OP_LOAD)
        key.words[key.count++] = (uintptr_t)map_get(&numbering->versions, inst_storage(inst));
    void **slot = inst_key_slot(numbering->arena, &numbering->first, &key);
    if (!*slot) *slot = inst;
    Inst *first = numbering->same[inst->id] = *slot;
    if (inst->op == OP_BIND && first != inst)
        map_put(numbering->arena, numbering->twins, sym_atom(inst->sym), first->sym);
}

Rewriter twins_find(Arena *arena, const Function *kernel) {
    Map *twins = NEW(arena, Map);
    Numbering numbering = {arena, twins, sym_replacer(twins),
                           .same = NEW_ARRAY(arena, Inst *, kernel->inst_count + 1)};
    block_walk(kernel->entry, number, &numbering);
    block_walk(kernel->body, number, &numbering);
    return numbering.rewriter;
}
