// Takes requests for gradients, and puts what the sweep builds in the place of their stand-ins.
#include "grad/sweep.h"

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

Inst **grad_request(Gradients *gradients, Builder *builder, GradRequest request) {
    request.results = NEW_ARRAY(builder->arena, Inst *, request.count);
    for (int i = 0; i < request.count; i++) {
        const Frame *frame = request.leaves[i]->frame;
        request.results[i] =
            build_inst(builder, &(Inst){.dtype = frame->dtype,
                                        .shape = frame->shape,
                                        .operand_count = 2,
                                        .operands = (Inst *[]){request.y, request.seed}});
    }
    if (request.count) LIST_PUSH(builder->arena, gradients->requests, request);
    return request.results;
}

// ---- Gradients that are built where they are stored

// Whether anything from `site` up to `store` touches what that writes, other than `old`.
static bool is_touched_before(const Inst *site, const Inst *store, const Inst *old) {
    for (const Inst *inst = site; inst && inst != store; inst = inst->next)
        if (inst != old && inst_accesses(inst) &&
            !view_disjoint(site->facts, inst->view, store->view))
            return true;
    return false;
}

typedef struct UseCount {
    const Inst *values[2];
    int uses;
} UseCount;

static void count_uses(Inst *inst, void *context) {
    UseCount *count = context;
    for (int i = 0; i < inst->operand_count; i++)
        count->uses +=
            inst->operands[i] == count->values[0] || inst->operands[i] == count->values[1];
}

// Whether `store` is `t += result`, and nothing else uses the result or the sum.
static bool only_adds(const Inst *store, const Inst *result, const Addition *addition) {
    const Inst *sum = store->operands[0];
    if (addition->term != result || sum->op != OP_ADD) return false;
    UseCount count = {{result, sum}};
    block_walk(store->block, count_uses, &count);
    return count.uses == 2;
}

// Looks for `t = result` or `t += result`, with nothing before it that `t` could rely on.
static void find_destination(const Sweep *sweep, Leaf *leaf, const Inst *result) {
    for (Inst *inst = result->next; inst; inst = inst->next) {
        if (inst->op == OP_NONE || !inst_is_statement(inst)) continue;
        if (inst->op != OP_STORE) return;
        Addition addition = {0};
        if (inst->operands[0] != result &&
            !(reach_addition(inst, &addition) && only_adds(inst, result, &addition)))
            continue;
        if (result->dtype != adjoint_dtype(result->dtype) ||
            inst->view->map.shape.rank != result->shape.rank || !view_is_dense(inst->view) ||
            grad_marked(sweep->gradients, inst_storage(inst)) == MARK_LEAF ||
            is_touched_before(sweep->trace->site, inst, addition.old))
            return;
        leaf->destination = inst;
        leaf->old = addition.old;
        return;
    }
}

// The gradient; or NULL if it has been added to its destination, and is not needed by itself.
static Inst *finish_leaf(Sweep *sweep, Leaf *leaf, const Frame *frame) {
    Builder *builder = &sweep->root.builder;
    if (leaf->place && leaf->destination) {
        if (leaf->adjoint) adjoint_add_in_place(builder, leaf->place, leaf->adjoint);
        return leaf->old ? NULL : build_load(builder, leaf->place);
    }
    Inst *total = adjoint_total(builder, leaf->adjoint, leaf->place);
    if (total) return algebra_convert(builder, total, frame->dtype);
    return algebra_fill(builder, algebra_number(builder, frame->dtype, 0), &frame->shape);
}

static void replace_stand_in(Inst *result, Inst *gradient) {
    if (!gradient) {
        inst_remove(result);
        return;
    }
    result->op = OP_RESHAPE;
    result->operand_count = 1;
    result->operands[0] = gradient;
}

// Removes the store that a gradient was built in the place of.
static void remove_store(Leaf *leaf) {
    Inst *store = leaf->destination;
    if (!leaf->place || !store) return;
    inst_remove(store);
    if (leaf->old) {
        inst_remove(store->operands[0]);
        UseCount count = {{leaf->old}};
        block_walk(store->block, count_uses, &count);
        if (!count.uses) inst_remove(leaf->old);
    }
    leaf->destination = NULL;
}

// ---- Building

static bool build_gradients(Trace *trace, const GradRequest *request) {
    Inst *site = trace->site;
    Sweep *sweep = sweep_new(trace);
    for (int i = 0; i < request->count && !trace->carriers.count; i++) {
        Leaf *leaf = map_get(&trace->leaves, request->leaves[i]);
        if (leaf->requests == 1) find_destination(sweep, leaf, request->results[i]);
        if (leaf->destination) sweep_note_write(leaf->destination, sweep);
    }
    sweep_run(sweep, request->y, request->seed);
    if (trace->has_failed) return false;

    Inst **gradients = NEW_ARRAY(trace->arena, Inst *, request->count);
    for (int i = 0; i < request->count; i++)
        gradients[i] = finish_leaf(sweep, map_get(&trace->leaves, request->leaves[i]),
                                   request->leaves[i]->frame);
    prune_sweep(sweep, request->count, gradients);
    tape_record(sweep);
    block_move(sweep->root.builder.block, site->block, site);
    for (int i = 0; i < request->count; i++) {
        replace_stand_in(request->results[i], gradients[i]);
        remove_store(map_get(&trace->leaves, request->leaves[i]));
    }
    return true;
}

// ---- Leaves that need no copy

typedef struct Copies {
    Arena *arena;
    const Gradients *gradients;
    Map writes; // From a leaf to the Insts that write it.
} Copies;

static void note_leaf_write(Inst *inst, void *context) {
    Copies *copies = context;
    if (inst_writes(inst) && grad_marked(copies->gradients, inst_storage(inst)) == MARK_LEAF)
        insts_add(copies->arena, &copies->writes, inst_storage(inst), inst);
}

// A leaf that only ever holds part of an input is read from there, even in a loop.
static void read_input(Inst *load, void *context) {
    const Copies *copies = context;
    if (load->op != OP_LOAD) return;
    const Storage *leaf = inst_storage(load);
    const Insts *writes = map_get(&copies->writes, leaf);
    if (!writes || writes->count > 1) return;
    const Inst *store = writes->items[0], *input = store->operands[0];
    if (store->op == OP_STORE && input->op == OP_LOAD && input->shape.rank &&
        input->view->frame->storage->kind == STORAGE_IN && view_is_dense(input->view) &&
        view_equal(store->view, view_whole(leaf)))
        load->view = window_move(NULL, load->view, store->view, input->view);
}

// What follows a `break` is checked in a block that is no part of the function.
static bool is_reached(const Function *function, const Block *block) {
    for (; block->owner; block = block->owner->block)
        if (block != block->owner->body && block != block->owner->otherwise) return false;
    return block == function->body;
}

void grad_build(Gradients *gradients, Function *function, Diagnostics *diagnostics, int most) {
    LIST_EACH (request, gradients->requests) {
        if (!is_reached(function, request->results[0]->block)) continue;
        Trace *trace = trace_new(gradients, function, diagnostics, request);
        trace->most = most;
        if (!trace->has_failed && build_gradients(trace, request)) continue;
        if (trace->is_over_limit) return;
        // Later requests are still looked at, for their own errors.
        for (int i = 0; i < request->count; i++) request->results[i]->operand_count = 0;
    }
    if (!gradients->has_reversed) return;
    sweep_find_races(function, true);
    Copies copies = {sym_arena(function->syms), gradients};
    block_walk(function->body, note_leaf_write, &copies);
    block_walk(function->body, read_input, &copies);
}
