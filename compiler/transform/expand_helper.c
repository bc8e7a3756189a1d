// Inlines the prelude's helpers. An instance is straight-line code on scalars; its copy works on
// whole tensors, and what depends only on constants keeps rank 0.
#include "transform/expand.h"

enum { ARGUMENT_LIMIT = 4 }; // Two complex numbers.

typedef struct Inliner {
    Expander *expander;
    Inst **arguments;
    Inst **copies; // By the id of the instance's instruction.
    Map variables; // From the storage of a `var` to the value last stored in it.
} Inliner;

static _Noreturn void fail(Expander *expander, const char *why, const char *name) {
    Arena *arena = expander->builder.arena;
    arena_abandon(arena, arena_format(arena, "the prelude %s `%s`", why, name));
}

static Inst *copy_inst(Inliner *inliner, const Inst *inst) {
    Expander *expander = inliner->expander;
    Builder *builder = &expander->builder;
    Inst **operands = NEW_ARRAY(builder->arena, Inst *, inst->operand_count);
    for (int i = 0; i < inst->operand_count; i++)
        operands[i] = inliner->copies[inst->operands[i]->id];
    switch (inst->op) {
    case OP_PARAMETER: return inliner->arguments[inst->index];
    case OP_CONSTANT: return build_constant(builder, inst->dtype, inst->constant);
    case OP_CONVERT: return expand_convert(expander, operands[0], inst->dtype);
    case OP_BITCAST: return build_bitcast(builder, operands[0], inst->dtype);
    case OP_ALLOCATE: return NULL;
    case OP_LOAD: return map_get(&inliner->variables, inst->view->frame->storage);
    case OP_STORE:
        map_put(builder->arena, &inliner->variables, inst->view->frame->storage, operands[0]);
        return NULL;
    default:
        if (!op_is_elementwise(inst->op)) fail(expander, "may not use", op_info(inst->op)->name);
        return expand_elementwise(expander, inst->op, operands);
    }
}

Inst *expand_helper(Expander *expander, const char *name, int count, Inst *const *arguments) {
    Inst *parts[ARGUMENT_LIMIT];
    DType dtypes[ARGUMENT_LIMIT];
    int part_count = 0;
    for (int i = 0; i < count; i++) {
        bool is_pair = expand_is_pair(arguments[i]);
        parts[part_count++] = is_pair ? arguments[i]->operands[0] : arguments[i];
        if (is_pair) parts[part_count++] = arguments[i]->operands[1];
    }
    for (int i = 0; i < part_count; i++) dtypes[i] = parts[i]->dtype;

    const Prelude *prelude = expander->prelude;
    const Function *helper = prelude->instantiate(prelude->context, name, part_count, dtypes);
    if (!helper) fail(expander, "has no helper", name);
    Inst **copies = NEW_ARRAY(expander->builder.arena, Inst *, helper->inst_count);
    Inliner inliner = {.expander = expander, .arguments = parts, .copies = copies};
    expander->depth++;
    BLOCK_EACH (inst, helper->entry) copies[inst->id] = copy_inst(&inliner, inst);
    BLOCK_EACH (inst, helper->body) copies[inst->id] = copy_inst(&inliner, inst);
    expander->depth--;

    Inst *first = copies[helper->results.items[0]->id];
    if (helper->results.count == 1) return first;
    return expand_pair(expander, first, copies[helper->results.items[1]->id]);
}
