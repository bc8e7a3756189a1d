// `transform_expand`: one walk in program order, which builds each instruction's expansion in front
// of it and then removes it. `expand.h` lists the files that know the expansions.
#include "transform/expand.h"

static bool is_complex(DType dtype) { return dtype_kind(dtype) == KIND_COMPLEX; }

static Inst *expand_operation(Expander *expander, Inst *inst) {
    DType operand = inst->operands[inst->operand_count - 1]->dtype;
    if (inst->op == OP_CONVERT)
        return expand_is_native_conversion(expander->target, operand, inst->dtype)
                   ? inst
                   : expand_convert(expander, inst->operands[0], inst->dtype);
    Inst *quotient = inst->op == OP_DIV ? expand_shared_division(expander, inst) : NULL;
    if (quotient) return quotient;
    if (expand_is_native(expander->target, inst->op, operand)) return inst;
    return expand_elementwise(expander, inst->op, inst->operands);
}

// Returns what takes the place of `inst`: itself if it stays, and NULL for a statement that goes.
static Inst *expand_inst(Expander *expander, Inst *inst) {
    switch (inst->op) {
    case OP_CONSTANT:
        return is_complex(inst->dtype) ? expand_constant(expander, inst->dtype, inst->constant)
                                       : inst;
    case OP_LOAD:
        if (is_complex(inst->dtype)) return expand_load(expander, inst->view);
        inst->view = expand_view(expander, inst->view);
        return inst;
    case OP_CALL: return expand_call(expander, inst->callee, inst->operands);
    case OP_STORE: expand_store(expander, inst->view, inst->operands[0]); return NULL;
    case OP_SCATTER: expand_scatter(expander, inst); return NULL;
    case OP_ARGMAX:
    case OP_ARGMIN: return expand_extreme_index(expander, inst);
    case OP_SCAN: return expand_scan(expander, inst);
    case OP_DOT: return is_complex(inst->dtype) ? expand_complex_dot(expander, inst) : inst;
    case OP_REDUCE:
        if (is_complex(inst->dtype) && inst->combine == OP_MUL)
            return expand_complex_product(expander, inst);
        return is_complex(inst->dtype) ? expand_complex_linear(expander, inst)
                                       : expand_real_reduction(expander, inst);
    case OP_REINDEX:
    case OP_RESHAPE:
    case OP_WINDOW:
    case OP_GATHER:
    case OP_EXTEND:
    case OP_CUMSUM: return is_complex(inst->dtype) ? expand_complex_linear(expander, inst) : inst;
    default: return op_is_elementwise(inst->op) ? expand_operation(expander, inst) : inst;
    }
}

// Gives an expansion the shape of the value that it replaces, and that value's standing as one
// which the program names. Instructions numbered below `first_id` are not part of the expansion.
static Inst *finish(Expander *expander, const Inst *inst, Inst *result, int first_id) {
    if (expand_is_pair(result))
        return expand_pair(expander, finish(expander, inst, result->operands[0], first_id),
                           finish(expander, inst, result->operands[1], first_id));
    if (result->shape.rank < inst->shape.rank)
        result = build_broadcast(&expander->builder, result, &inst->shape);
    if (result->id >= first_id) result->interior = inst->interior;
    return result;
}

static void replace(Inst *inst, void *context) {
    Expander *expander = context;
    for (int i = 0; i < inst->operand_count; i++) {
        Inst *replacement = map_get(&expander->replacements, inst->operands[i]);
        if (replacement) inst->operands[i] = replacement;
    }
    Function *kernel = expander->builder.function;
    int first_id = kernel->inst_count;
    expander->builder = builder_before(kernel, inst);
    expander->builder.interior = true;
    Inst *result = expand_inst(expander, inst);
    if (result == inst) return;
    if (result)
        map_put(expander->builder.arena, &expander->replacements, inst,
                finish(expander, inst, result, first_id));
    inst_remove(inst);
}

Program *transform_library(Arena *arena, const Target *target) {
    const Ability abilities[] = {{"HAS_FMA", target->has_fma},
                                 {"HAS_ESTIMATE", target->has_estimate},
                                 {"HAS_SCALE", target->has_scale},
                                 {"HAS_LOOKUP", target->has_lookup},
                                 {"VECTOR_BYTES", target->vector_bits / 8}};
    return check_library(arena, COUNT_OF(abilities), abilities);
}

void transform_expand(Arena *arena, Function *kernel, Program *library, const Target *target,
                      bool strict_fp) {
    Expander expander = {
        .builder = {.arena = arena, .function = kernel},
        .library = library,
        .target = target,
        .strict_fp = strict_fp,
    };
    expand_routines(&expander);
    if (!strict_fp && target->architecture != ARCHITECTURE_NVPTX) expand_passes(&expander);
    block_walk(kernel->entry, replace, &expander);
    block_walk(kernel->body, replace, &expander);
    LIST_EACH (result, kernel->results)
        if (map_get(&expander.replacements, *result))
            *result = map_get(&expander.replacements, *result);
    expand_cleanup(&expander, target->has_fma && !strict_fp);
}
