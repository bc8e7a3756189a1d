// The reverse sweep: passes adjoints from a result back to its leaves.
#include "grad/rules.h"
#include "grad/trace.h"

void grad_mark(Arena *arena, Gradients *gradients, const void *thing, Mark mark) {
    gradients->has_leaves |= mark == MARK_LEAF;
    map_put(arena, &gradients->marks, thing, arena_copy(arena, &mark, sizeof mark));
}

Mark grad_marked(const Gradients *gradients, const void *thing) {
    const Mark *mark = map_get(&gradients->marks, thing);
    return mark ? *mark : MARK_NONE;
}

// The copy is a reshape to the same shape, which `algebra.c` does not look through.
Inst *grad_detach(Gradients *gradients, Builder *builder, Inst *value) {
    Inst *copy = build_inst(builder, &(Inst){.op = OP_RESHAPE,
                                             .dtype = value->dtype,
                                             .operand_count = 1,
                                             .operands = &value,
                                             .shape = value->shape});
    grad_mark(builder->arena, gradients, copy, MARK_DETACHED);
    return copy;
}

static void accumulate(Builder *builder, Inst **total, Inst *g) {
    *total = *total ? ALGEBRA(builder, ADD, *total, g) : g;
}

// Adds `g` to the adjoint of `node`. A reindex is undone at once, for each use by itself, because
// the sum of two adjoints of an operand of `dot` would be too large to compute.
static void pass_to(Trace *trace, Builder *builder, Traced *node, Inst *g) {
    Inst *inst = node->inst;
    if (inst->shape.rank == 0) g = algebra_sum(builder, g, axes_all(&g->shape));
    g = algebra_fill(builder, g, &inst->shape);
    if (inst->op == OP_REINDEX) {
        IndexMap map = algebra_look_through(&inst);
        g = moves_undo_map(trace->gradients, builder, &map, &inst->shape, g);
        node = trace_visit(trace, inst);
    }
    accumulate(builder, &node->adjoint, g);
}

static void pull_back(Trace *trace, Builder *builder, Traced *node) {
    Inst *inst = node->inst, *g = node->adjoint;
    if (inst->op == OP_LOAD) {
        Leaf *leaf = map_get(&trace->leaves, inst->view->frame->storage);
        if (leaf)
            accumulate(builder, &leaf->adjoint,
                       moves_undo_view(trace->gradients, builder, inst->view, g));
        LIST_EACH (store, node->inputs) (*store)->adjoint = g;
        return;
    }
    if (inst->op == OP_REDUCE && (inst->combine == OP_MAXIMUM || inst->combine == OP_MINIMUM) &&
        invariance_holds(trace, node))
        return;

    int count = inst->op == OP_GATHER || inst->op == OP_SCATTER ? 1 : inst->operand_count;
    if (inst->op == OP_MUL && inst->operands[0] == inst->operands[1]) {
        g = ALGEBRA(builder, ADD, g, g);
        count = 1;
    }
    for (int which = 0; which < count; which++) {
        Traced *input = trace_visit(trace, inst->operands[which]);
        Inst *part = input ? rules_pull_back(trace->gradients, builder, inst, which, g) : NULL;
        if (part) pass_to(trace, builder, input, algebra_fill(builder, part, &inst->shape));
    }
}

// Removes the values numbered from `first` on, at the end of the block, that nothing needs.
static void remove_unused(Builder *builder, int first, int count, Inst *const *results) {
    bool *is_used = NEW_ARRAY(builder->arena, bool, builder->function->inst_count - first + 1);
    for (int i = 0; i < count; i++)
        if (results[i]->id >= first) is_used[results[i]->id - first] = true;
    for (Inst *inst = builder->block->last; inst && inst->id >= first; inst = inst->previous) {
        if (!is_used[inst->id - first] && op_info(inst->op)->op_class != CLASS_STATEMENT) {
            inst_remove(inst);
            continue;
        }
        for (int i = 0; i < inst->operand_count; i++)
            if (inst->operands[i]->id >= first) is_used[inst->operands[i]->id - first] = true;
    }
}

static Inst *gradient_of(Trace *trace, Builder *builder, const Storage *storage) {
    const Leaf *leaf = map_get(&trace->leaves, storage);
    const Frame *frame = storage->frame;
    if (!leaf->is_read) trace->unread = storage;
    if (leaf->adjoint) return algebra_convert(builder, leaf->adjoint, frame->dtype);
    return algebra_fill(builder, algebra_number(builder, frame->dtype, 0), &frame->shape);
}

Inst **grad_build(Gradients *gradients, Builder *builder, Diagnostics *diagnostics,
                  const GradRequest *request) {
    Arena *arena = builder->arena;
    Trace *trace = MAKE(arena, Trace, arena, gradients, builder->span);
    for (int i = 0; i < request->count; i++)
        map_put(arena, &trace->leaves, request->leaves[i], NEW(arena, Leaf));
    Traced *result = trace_visit(trace, request->y);
    if (!trace_is_differentiable(trace, diagnostics)) return NULL;
    LIST_PUSH(arena, gradients->traces, trace);

    int first = builder->function->inst_count;
    if (result) pass_to(trace, builder, result, request->seed);
    for (int i = trace->nodes.count - 1; i >= 0; i--)
        if (trace->nodes.items[i]->adjoint) pull_back(trace, builder, trace->nodes.items[i]);
    Inst **results = NEW_ARRAY(arena, Inst *, request->count);
    for (int i = 0; i < request->count; i++)
        results[i] = gradient_of(trace, builder, request->leaves[i]);
    remove_unused(builder, first, request->count, results);
    return results;
}
