// Inlines the library's helpers. An instance is straight-line code on scalars; its copy works on
// whole tensors, and what depends only on constants keeps rank 0.
#include "transform/expand.h"

enum { ARGUMENT_LIMIT = 4 }; // Two complex numbers.

// `copies` has what became of each earlier instruction of the instance, by its id.
static Inst *copy_inst(Expander *expander, const Inst *inst, Inst *const *arguments,
                       Inst *const *copies) {
    Builder *builder = &expander->builder;
    Inst **operands = NEW_ARRAY(builder->arena, Inst *, inst->operand_count);
    for (int i = 0; i < inst->operand_count; i++) operands[i] = copies[inst->operands[i]->id];
    switch (inst->op) {
    case OP_PARAMETER: return arguments[inst->index];
    case OP_CONSTANT: return build_constant(builder, inst->dtype, inst->constant);
    case OP_CONVERT: return expand_convert(expander, operands[0], inst->dtype);
    case OP_BITCAST: return build_bitcast(builder, operands[0], inst->dtype);
    case OP_CALL: return expand_call(expander, inst->callee, operands);
    default: return expand_elementwise(expander, inst->op, operands);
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

    const Function *helper = check_instance(expander->library, name, part_count, dtypes);
    Inst **copies = NEW_ARRAY(expander->builder.arena, Inst *, helper->inst_count);
    expander->depth++;
    BLOCK_EACH (inst, helper->body) copies[inst->id] = copy_inst(expander, inst, parts, copies);
    expander->depth--;

    Inst *first = copies[helper->results.items[0]->id];
    if (helper->results.count == 1) return first;
    return expand_pair(expander, first, copies[helper->results.items[1]->id]);
}
