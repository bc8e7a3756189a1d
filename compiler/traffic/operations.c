// Which instructions are arithmetic, and how much.
#include "traffic/count.h"

#include <math.h>

static void mark_loaded(Inst *inst, void *context) {
    Use *uses = context;
    uses[inst->id].is_from_loads = inst->op == OP_LOAD;
    for (int i = 0; i < inst->operand_count; i++)
        uses[inst->id].is_from_loads |= uses[inst->operands[i]->id].is_from_loads;
}

static void mark_users(const Block *block, Use *uses) {
    for (const Inst *inst = block->last; inst; inst = inst->previous) {
        if (inst_owns_blocks(inst)) mark_users(inst->body, uses);
        if (inst->op == OP_IF) mark_users(inst->otherwise, uses);
        bool acts = inst_is_statement(inst) && inst->op != OP_CHECK;
        if (!acts && !uses[inst->id].count) continue;
        for (int i = 0; i < inst->operand_count; i++) {
            Use *use = &uses[inst->operands[i]->id];
            bool is_index = i > 0 && (inst->op == OP_GATHER || inst->op == OP_SCATTER);
            use->count++;
            use->gathers += inst->op == OP_GATHER && !is_index;
            use->user = inst;
            use->is_stored |= !is_index && (inst_writes(inst) || uses[inst->id].is_stored);
        }
    }
}

const Use *operations_find_uses(Arena *arena, const Function *kernel) {
    Use *uses = NEW_ARRAY(arena, Use, kernel->inst_count);
    block_walk(kernel->body, mark_loaded, uses);
    mark_users(kernel->body, uses);
    return uses;
}

Shape operations_shape(const Inst *inst) {
    if (inst->op == OP_SCATTER) return gathered_shape(inst);
    if (inst->op == OP_STORE) return inst->view->map.shape;
    if (op_info(inst->op)->op_class == CLASS_REDUCTION) return inst->operands[0]->shape;
    Shape shape = inst->shape;
    for (int axis = 0; inst->op == OP_LOAD && axis < shape.rank; axis++)
        if (sym_is(view_stride(inst->view, axis), 0))
            shape.extents[axis] =
                sym_min(shape.extents[axis], sym_constant(shape.extents[axis]->table, 1));
    return shape;
}

static Kind kind_of(const Inst *inst) {
    return dtype_kind((op_is_elementwise(inst->op) ? inst : inst->operands[0])->dtype);
}

int operations_weight(const Use *uses, const Inst *inst) {
    const Use *use = &uses[inst->id];
    if (inst->op == OP_SCATTER) return inst->combine != OP_NONE && kind_of(inst) != KIND_BOOL;
    if (!use->count || inst->op == OP_CONVERT || inst->op == OP_BITCAST || inst->op == OP_WHERE)
        return 0;
    if (inst->op == OP_DOT) return 2;
    if (!op_is_elementwise(inst->op) && op_info(inst->op)->op_class != CLASS_REDUCTION) return 0;
    Kind kind = kind_of(inst);
    if (kind == KIND_BOOL || (kind == KIND_INTEGER && !(use->is_from_loads && use->is_stored)))
        return 0;
    return inst->op == OP_FMA ? 2 : 1;
}

typedef struct Worker {
    Ledger ledger;
    const Use *uses;
    Count flops, operations, integers;
} Worker;

static void charge_work(Inst *inst, void *context) {
    Worker *worker = context;
    int weight = operations_weight(worker->uses, inst);
    if (!weight) return;
    Shape shape = operations_shape(inst);
    bool is_float = kind_of(inst) >= KIND_FLOAT;
    ledger_charge(&worker->ledger, inst, &worker->operations, weight, &shape);
    if (!is_float) ledger_charge(&worker->ledger, inst, &worker->integers, weight, &shape);
    if (is_float || inst->op == OP_DOT)
        ledger_charge(&worker->ledger, inst, &worker->flops, weight, &shape);
}

static double at_most(Count count) { return count.is_open ? NAN : (double)count.most; }

Work traffic_count_work(Arena *arena, const Function *kernel, void *const *arguments) {
    Worker worker = {ledger_new(arena, kernel), operations_find_uses(arena, kernel)};
    block_walk(kernel->body, charge_work, &worker);
    if (ledger_settle(&worker.ledger, arguments, MANNER_BRIEF).problem &&
        ledger_settle(&worker.ledger, arguments, MANNER_ROUGH).problem)
        return (Work){NAN, NAN, false};
    return (Work){at_most(worker.flops), at_most(worker.operations),
                  !count_is_zero(worker.integers)};
}
