// Expands a scan: its combiner as a function in its own right, and each complex member as two.
#include "transform/expand.h"

static Inst *add_parameter(Builder *builder, DType dtype) {
    Inst *first = build_new_parameter(builder, dtype_component(dtype));
    if (dtype_kind(dtype) != KIND_COMPLEX) return first;
    return BUILD(builder, OP_COMPLEX, first, build_new_parameter(builder, first->dtype));
}

static const Function *expand_combiner(Expander *expander, const Function *combiner) {
    Function *copy = map_get(&expander->combiners, combiner);
    if (copy) return copy;
    Arena *arena = expander->builder.arena;
    copy = function_new(arena, combiner->name, combiner->span);
    Builder builder = {arena, copy, copy->body, .span = combiner->span};
    Inst *arguments[2 * MAX_MEMBERS];
    for (int i = 0; i < combiner->parameters.count; i++)
        arguments[i] = add_parameter(&builder, combiner->parameters.items[i].dtype);
    Inst **copies = build_inlined(&builder, combiner, arguments);
    LIST_EACH (original, combiner->results) {
        Inst *result = copies[(*original)->id];
        bool is_pair = expand_is_pair(result);
        LIST_PUSH(arena, copy->results, is_pair ? BUILD(&builder, OP_REAL, result) : result);
        if (is_pair) LIST_PUSH(arena, copy->results, BUILD(&builder, OP_IMAG, result));
    }
    transform_expand(arena, copy, expander->library, expander->target, expander->strict_fp);
    map_put(arena, &expander->combiners, combiner, copy);
    return copy;
}

Inst *expand_scan(Expander *expander, const Inst *scan) {
    const Function *combiner = expand_combiner(expander, scan->combiner);
    Inst *operands[MAX_MEMBERS], *parts[2] = {0};
    int count = 0, member = 0;
    for (int i = 0; i < scan->operand_count; i++) {
        Inst *operand = scan->operands[i];
        if (i == scan->member) member = count;
        operands[count++] = expand_is_pair(operand) ? operand->operands[0] : operand;
        if (expand_is_pair(operand)) operands[count++] = operand->operands[1];
    }
    for (int part = 0; part <= expand_is_pair(scan); part++)
        parts[part] = build_scan(&expander->builder, combiner, operands, scan->axis, member + part);
    return expand_is_pair(scan) ? expand_pair(expander, parts[0], parts[1]) : parts[0];
}
