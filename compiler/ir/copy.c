// Copies of a loop's body within its function.
#include "ir/build.h"

typedef struct Copier {
    const Facts *outside;
    Map *copies, variables;
    Rewriter rewriter; // Applies `known`, if there is one, and then `variables`.
    const Rewriter *known;
    const Inst *part; // A loop whose counter the copies' facts must bound, or NULL.
    Map bounded;      // Those facts, by the ones that they add to.
} Copier;

static Sym apply(Sym a, void *context) {
    Copier *copier = context;
    if (copier->known) a = copier->known->apply(a, copier->known->context);
    Rewriter rename = sym_replacer(&copier->variables);
    return rename.apply(a, rename.context);
}

static const Facts *copy_facts(Copier *copier, Arena *arena, const Facts *original) {
    const Facts *facts = facts_rewrite(original, copier->outside, &copier->rewriter);
    if (!copier->part) return facts;
    const Facts *bounded = facts ? map_get(&copier->bounded, facts) : NULL;
    if (!bounded)
        bounded = facts_add_le(facts, sym_add_int(copier->part->sym, 1), copier->part->count);
    if (facts) map_put(arena, &copier->bounded, facts, bounded);
    return bounded;
}

static void copy_attributes(Copier *copier, Arena *arena, Inst *inst) {
    Rewriter *rewriter = &copier->rewriter;
    if (inst->op == OP_SYM) inst->sym = apply(inst->sym, copier);
    if (inst->op == OP_EXTEND) inst->before = apply(inst->before, copier);
    if (inst->op == OP_FOR) inst->count = apply(inst->count, copier);
    if (inst->op == OP_ALLOCATE) inst->storage = storage_rewrite(inst->storage, rewriter);
    if (inst_accesses(inst)) inst->view = view_rewrite(inst->view, rewriter);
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
        builder.facts = copy_facts(copier, builder.arena, original->facts);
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

static void copy_body(Copier copier, const Builder *builder, const Block *body, Sym index) {
    const Inst *owner = body->owner;
    copier.outside = owner->facts;
    copier.rewriter = (Rewriter){apply, &copier};
    if (owner->op == OP_FOR)
        map_put(builder->arena, &copier.variables, sym_atom(owner->sym), index);
    copy_block(&copier, *builder, body);
}

void build_copy(Builder *builder, const Block *block, Sym index, Map *copies) {
    const Inst *owner = builder->block->owner;
    copy_body((Copier){.copies = copies, .part = owner->op == OP_FOR ? owner : NULL}, builder,
              block, index);
}

void build_iteration(Builder *builder, const Inst *loop, Sym index, Map *copies) {
    copy_body((Copier){.copies = copies}, builder, loop->body, index);
}

Inst *build_part(Builder *builder, const Inst *loop, Sym start, Sym count, const Rewriter *known,
                 Map *copies) {
    Inst *part = build_for(builder, sym_atom(loop->sym)->name, count, loop->parallel);
    copy_body((Copier){.copies = copies, .known = known, .part = part},
              &(Builder){builder->arena, builder->function, part->body}, loop->body,
              sym_add(start, part->sym));
    return part;
}

void build_version(Builder *builder, const Block *body, const Map *known) {
    Rewriter replacer = sym_replacer((Map *)known);
    Copier copier = {.copies = &(Map){0}, .known = &replacer};
    copier.rewriter = (Rewriter){apply, &copier};
    LIST_EACH (parameter, builder->function->parameters)
        if (parameter->is_strided)
            ((Storage *)storage_rewrite(parameter->storage, &copier.rewriter))->parameter =
                parameter->storage;
    copy_block(&copier, *builder, body);
}
