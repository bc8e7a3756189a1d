// The end of `transform_expand`: removes the values that nothing uses, and contracts the program's
// own `a * b + c`. Both go by the number of uses of each value.
#include "transform/expand.h"

typedef struct Cleanup {
    Expander *expander;
    int *uses; // By id, for the instructions that there were before contraction.
} Cleanup;

// Goes backward, so that every use of a value has been counted when it is reached.
static void remove_dead(Block *block, int *uses) {
    for (Inst *inst = block->last, *previous; inst; inst = previous) {
        previous = inst->previous;
        if (!inst_is_statement(inst) && uses[inst->id] == 0) {
            inst_remove(inst);
            continue;
        }
        if (inst->op == OP_IF) remove_dead(inst->otherwise, uses);
        if (inst_owns_blocks(inst)) remove_dead(inst->body, uses);
        for (int i = 0; i < inst->operand_count; i++) uses[inst->operands[i]->id]++;
    }
}

// A product in an outer block, or of a lower rank, is computed less often than the sum.
static bool can_contract(const Cleanup *cleanup, const Inst *sum, const Inst *product) {
    return product->op == OP_MUL && cleanup->uses[product->id] == 1 &&
           product->block == sum->block && product->shape.rank == sum->shape.rank &&
           !map_get(&cleanup->expander->exact, product);
}

static void contract_sum(Inst *sum, void *context) {
    const Cleanup *cleanup = context;
    if ((sum->op != OP_ADD && sum->op != OP_SUB) || dtype_kind(sum->dtype) != KIND_FLOAT ||
        map_get(&cleanup->expander->exact, sum))
        return;
    int side = can_contract(cleanup, sum, sum->operands[0]) ? 0 : 1;
    Inst *product = sum->operands[side];
    if (!can_contract(cleanup, sum, product)) return;

    Builder builder = builder_before(cleanup->expander->builder.function, sum);
    builder.interior = true;
    Inst *operands[] = {product->operands[0], product->operands[1], sum->operands[1 - side]};
    if (sum->op == OP_SUB) {
        int negated = side == 0 ? 2 : 0;
        operands[negated] = BUILD(&builder, OP_NEG, operands[negated]);
    }
    sum->op = OP_FMA;
    sum->operand_count = COUNT_OF(operands);
    sum->operands = (Inst **)arena_copy(builder.arena, (const void *)operands, sizeof operands);
    inst_remove(product);
}

void expand_cleanup(Expander *expander, bool contract) {
    Function *kernel = expander->builder.function;
    Cleanup cleanup = {expander, NEW_ARRAY(expander->builder.arena, int, kernel->inst_count)};
    LIST_EACH (result, kernel->results) cleanup.uses[(*result)->id]++;
    remove_dead(kernel->body, cleanup.uses);
    remove_dead(kernel->entry, cleanup.uses);
    if (contract) block_walk(kernel->body, contract_sum, &cleanup);
}
