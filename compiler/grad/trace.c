// Follows values back to their leaves, and reports the ways that differentiation cannot take.
#include "grad/trace.h"

#include "grad/rules.h"

enum { STEP_LIMIT = 20 * 1000 * 1000 };

// A load that may see what an earlier iteration of a loop around the `grad` wrote.
typedef struct Carry {
    Traced *load, *write;
    Inst *loop;
} Carry;

typedef struct Search {
    Trace *trace;
    const GradRequest *request;
    Map visited;                  // From an instruction to its Traced.
    LIST(Traced *) found, writes; // `writes` have yet to be followed.
    LIST(Carry) carries;
    History *history;
} Search;

void insts_add(Arena *arena, Map *map, const void *key, Inst *inst) {
    Insts *insts = map_get(map, key);
    if (!insts) map_put(arena, map, key, insts = NEW(arena, Insts));
    LIST_PUSH(arena, *insts, inst);
}

void trace_fail(Trace *trace, const Inst *inst, const char *obstacle, const char *help) {
    if (trace->has_failed) return;
    trace->has_failed = true;
    Diagnostic *error = diagnostic_error(trace->diagnostics, ERROR_GRAD, inst->span,
                                         "`grad` cannot follow a value through %s", obstacle);
    diagnostic_note(error, trace->site->span, "it leads from a leaf to the result of this `grad`");
    if (help) diagnostic_help(error, "%s", help);
}

void trace_fail_limit(Trace *trace) {
    if (!trace->has_failed)
        diagnostic_error(trace->diagnostics, ERROR_LIMIT, trace->site->span,
                         "this `grad` depends on too many operations and stores");
    trace->has_failed = trace->is_over_limit = true;
}

// ---- From the result backward

static bool is_whole(DType dtype) { return dtype_kind(dtype) < KIND_FLOAT; }

// Comparisons, positions and conversions to integers are constant wherever they have a slope.
// Other integers are followed, because they may hold the bits of a float.
static bool ends_chain(const Trace *trace, const Inst *inst) {
    if (inst->op == OP_CONVERT && is_whole(inst->dtype)) return !is_whole(inst->operands[0]->dtype);
    if (inst->op == OP_SCAN && is_whole(inst->dtype)) return true;
    return inst->dtype == DTYPE_BOOL || inst->op == OP_ARGMAX || inst->op == OP_ARGMIN ||
           grad_marked(trace->gradients, inst) == MARK_DETACHED;
}

static void link(Search *search, Traced *node, Traced *input) {
    LIST_PUSH(search->trace->arena, node->inputs, input);
    LIST_PUSH(search->trace->arena, input->users, node);
}

static Traced *visit(Search *search, Inst *inst);

static void visit_writes(Search *search, Traced *node) {
    Trace *trace = search->trace;
    if (!search->history)
        search->history = reach_history(trace->function, trace->site, search->request->count,
                                        search->request->leaves);
    Reached reached = reach_find(search->history, node->inst, &trace->gradients->steps);
    if (reached.value) {
        node->source = reached.value;
        link(search, node, visit(search, node->source));
        return;
    }
    LIST_EACH (seen, reached.writes) {
        Traced *write = visit(search, seen->write);
        link(search, node, write);
        if (seen->carrier && block_contains(seen->carrier->body, trace->site))
            LIST_PUSH(trace->arena, search->carries, (Carry){node, write, seen->carrier});
    }
}

static void visit_load(Search *search, Traced *node) {
    Trace *trace = search->trace;
    const Storage *storage = inst_storage(node->inst);
    Leaf *leaf = map_get(&trace->leaves, storage);
    if (leaf) {
        node->reads_leaf = leaf->is_read = true;
    } else if (grad_marked(trace->gradients, node->inst) == MARK_ASSEMBLED) {
        for (Inst *inst = node->inst; inst->op != OP_ALLOCATE || inst->storage != storage;
             inst = inst->previous)
            if (inst_writes(inst) && inst_storage(inst) == storage)
                link(search, node, visit(search, inst));
    } else if (storage->kind != STORAGE_IN &&
               (search->request->is_total || grad_marked(trace->gradients, storage) != MARK_LEAF)) {
        visit_writes(search, node);
    }
}

// Writes are put off, so that a loop's circles do not make the search go round, or deep.
static Traced *visit(Search *search, Inst *inst) {
    Trace *trace = search->trace;
    Traced *node = map_get(&search->visited, inst);
    if (node) return node;
    node = MAKE(trace->arena, Traced, .inst = inst);
    node->original = node;
    map_put(trace->arena, &search->visited, inst, node);
    if (inst_writes(inst)) {
        LIST_PUSH(trace->arena, search->writes, node);
        return node;
    }
    if (++trace->gradients->steps > STEP_LIMIT) trace_fail_limit(trace);
    if (!trace->has_failed && !ends_chain(trace, inst)) {
        int count = inst->op == OP_GATHER ? 1 : inst->operand_count;
        for (int i = 0; i < count; i++) link(search, node, visit(search, inst->operands[i]));
        if (inst->op == OP_LOAD) visit_load(search, node);
    }
    LIST_PUSH(trace->arena, search->found, node);
    return node;
}

static void follow_write(Search *search, Traced *node) {
    Addition addition;
    if (reach_addition(node->inst, &addition)) {
        node->source = addition.term;
        node->subtracts = addition.subtracts;
    }
    link(search, node, visit(search, node->source ? node->source : node->inst->operands[0]));
    LIST_PUSH(search->trace->arena, search->found, node);
}

// ---- From the leaves forward

static void activate(Search *search) {
    Trace *trace = search->trace;
    LIST(Traced *) pending = {0};
    LIST_EACH (node, search->found)
        if ((*node)->reads_leaf) LIST_PUSH(trace->arena, pending, *node);
    while (pending.count) {
        Traced *node = pending.items[--pending.count];
        if (node->is_active) continue;
        node->is_active = true;
        LIST_EACH (user, node->users) LIST_PUSH(trace->arena, pending, *user);
    }
    LIST_EACH (node, search->found) {
        if (!(*node)->is_active) continue;
        (*node)->position = trace->nodes.count;
        LIST_EACH (input, (*node)->inputs) (*input)->last_use = (*node)->position;
        LIST_PUSH(trace->arena, trace->nodes, *node);
    }
}

static bool uses_shadow(const Trace *trace, const Traced *node) {
    return node->inst->op == OP_LOAD && !node->source && !node->reads_leaf &&
           grad_marked(trace->gradients, node->inst) != MARK_ASSEMBLED;
}

static void mark_swept(Trace *trace, Traced *node) {
    if (trace_find(trace, node->inst)) return;
    Inst *inst = node->inst, *owner = inst->block->owner;
    map_put(trace->arena, &trace->swept, inst, node);
    bool holds_site = inst_owns_blocks(inst) &&
                      (block_contains(inst->body, trace->site) ||
                       (inst->op == OP_IF && block_contains(inst->otherwise, trace->site)));
    trace->remaining += !holds_site && block_contains(inst->block, trace->site);
    if (inst_writes(inst) || uses_shadow(trace, node))
        insts_add(trace->arena, &trace->accesses, inst_storage(inst), inst);
    if (owner && !trace_find(trace, owner))
        mark_swept(trace, MAKE(trace->arena, Traced, .inst = owner));
}

// Whether what the write writes over is lost.
static bool overwrites(const Traced *write) {
    return write->inst->op == OP_STORE
               ? !write->source
               : write->inst->combine == OP_NONE ||
                     (write->inst->combine != OP_ADD && write->inst->combine != OP_SUB);
}

static void mark_all_swept(Trace *trace) {
    LIST_EACH (node, trace->nodes) {
        mark_swept(trace, *node);
        if (!uses_shadow(trace, *node)) continue;
        LIST_EACH (write, (*node)->inputs)
            if (overwrites(*write)) mark_swept(trace, *write);
    }
}

// An earlier iteration counts if it wrote an active value, or wrote over one from before the loop.
static bool matters(const Carry *carry) {
    if (carry->write->is_active) return true;
    LIST_EACH (write, carry->load->inputs)
        if ((*write)->is_active && !block_contains(carry->loop->body, (*write)->inst))
            return overwrites(carry->write);
    return false;
}

static void find_carriers(Search *search) {
    Trace *trace = search->trace;
    Map seen = {0};
    LIST_EACH (carry, search->carries) {
        if (map_get(&seen, carry->loop) || !matters(carry)) continue;
        map_put(trace->arena, &seen, carry->loop, carry->loop);
        LIST_PUSH(trace->arena, trace->carriers, carry->loop);
        trace->remaining++;
        if (carry->loop->op == OP_LOOP)
            trace_fail(trace, carry->write->inst, "the iterations of a `while` around it",
                       "count the iterations with a `for`, or store `detach(...)` of the value");
    }
}

// ---- Obstacles

static bool reinterprets(const Traced *node) {
    const Inst *inst = node->inst;
    if (inst->op != OP_LOAD) return inst->op == OP_BITCAST;
    for (const View *view = inst->view; view && node->reads_leaf; view = view->frame->within)
        if (view->frame->dtype != view->frame->storage->frame->dtype) return true;
    LIST_EACH (input, node->inputs)
        if (inst_writes((*input)->inst) && (*input)->inst->view->frame->dtype != inst->dtype)
            return true;
    return false;
}

static const char *obstacle_at(const Trace *trace, const Traced *node) {
    const Inst *inst = node->inst;
    if (reinterprets(node)) return "a `view` of its bits";
    if (inst->op == OP_NONE) return "the gradient that an earlier iteration took";
    if (inst->op == OP_LOAD && grad_marked(trace->gradients, inst_storage(inst)) == MARK_LEAF_COPY)
        return "the backward pass of a loop that stores into a leaf";
    if (dtype_kind(inst->dtype) == KIND_COMPLEX) return "complex numbers";
    return inst->op == OP_SCAN ? scans_obstacle(trace->arena, inst) : NULL;
}

// ---- Scatters that go in order

static Inst *element_of(Builder *builder, Inst *value, const Sym *at) {
    IndexMap map = {.source_rank = value->shape.rank};
    for (int axis = 0; axis < map.source_rank; axis++)
        map.source[axis] = (AxisMap){at[axis], sym_constant(builder->function->syms, 0), -1};
    return build_reindex(builder, value, &map);
}

// Spells out a scatter such as `t[ids] *= v`, where each step needs the result of the last.
static void scatter_by_loops(Function *function, Inst *scatter) {
    Builder builder = builder_before(function, scatter);
    const Shape *target = &scatter->view->map.shape, *index = &scatter->operands[1]->shape;
    int first = scatter->axis, count = scatter->operand_count - 1;
    Sym at[2 * MAX_RANK], zero = sym_constant(function->syms, 0);
    for (int axis = 0; axis < COUNT_OF(at); axis++) at[axis] = zero;
    for (int axis = 0; axis < target->rank - count + index->rank; axis++) {
        Sym extent = axis < first                 ? target->extents[axis]
                     : axis < first + index->rank ? index->extents[axis - first]
                                                  : target->extents[axis - index->rank + count];
        Inst *loop = build_for(&builder, "i", extent, false);
        at[axis] = loop->sym;
        builder = builder_inside(builder, loop->body);
        builder.facts = facts_add_le(builder.facts, sym_add_int(loop->sym, 1), extent);
    }
    IndexMap map = {.source_rank = target->rank};
    for (int axis = 0; axis < target->rank; axis++) {
        Sym place;
        if (axis >= first && axis < first + count) {
            Inst *id = element_of(&builder, scatter->operands[1 + axis - first], at + first);
            place = build_bind(&builder, id, "index", 0, SIZE_LIMIT);
            builder.facts =
                facts_add_le(builder.facts, sym_add_int(place, 1), target->extents[axis]);
        } else {
            place = at[axis < first ? axis : axis - count + index->rank];
        }
        map.source[axis] = (AxisMap){place, zero, -1};
    }
    const View *element = view_reindex(scatter->view, &map);
    Inst *term = element_of(&builder, scatter->operands[0], at);
    Inst *old = build_convert(&builder, build_load(&builder, element), term->dtype);
    Inst *combined = BUILD(&builder, scatter->combine, old, term);
    build_store(&builder, element, build_convert(&builder, combined, element->frame->dtype));
    inst_remove(scatter);
}

static bool spell_out_scatters(const Search *search) {
    bool changed = false;
    LIST_EACH (node, search->found) {
        Inst *inst = (*node)->inst;
        if (inst->op != OP_SCATTER || !inst->combine || !overwrites(*node) ||
            !trace_find(search->trace, inst))
            continue;
        scatter_by_loops(search->trace->function, inst);
        changed = true;
    }
    return changed;
}

static void warn_of_unread(const Trace *trace, const GradRequest *request) {
    for (int i = request->count - 1; i >= 0; i--) {
        if (((const Leaf *)map_get(&trace->leaves, request->leaves[i]))->is_read) continue;
        diagnostic_note(diagnostic_warning(trace->diagnostics, ERROR_GRAD, trace->site->span,
                                           "a gradient is 0: `y` does not depend on its leaf"),
                        request->leaves[i]->span, "the leaf is made here");
        return;
    }
}

Trace *trace_new(Gradients *gradients, Function *function, Diagnostics *diagnostics,
                 const GradRequest *request) {
    Arena *arena = sym_arena(function->syms);
    Trace *trace = MAKE(arena, Trace, arena, gradients, function, diagnostics, request->results[0]);
    for (int i = 0; i < request->count; i++) {
        Leaf *leaf = map_get(&trace->leaves, request->leaves[i]);
        if (!leaf) map_put(arena, &trace->leaves, request->leaves[i], leaf = NEW(arena, Leaf));
        leaf->requests++;
    }
    Search search = {trace, request};
    Traced *result = visit(&search, request->y);
    while (search.writes.count) follow_write(&search, search.writes.items[--search.writes.count]);
    activate(&search);
    trace->result = result->is_active ? result : NULL;
    LIST_EACH (node, trace->nodes) {
        const char *obstacle = obstacle_at(trace, *node);
        if (obstacle)
            trace_fail(trace, (*node)->inst, obstacle,
                       "if it is meant as a constant, `detach` it first");
    }
    mark_all_swept(trace);
    find_carriers(&search);
    if (trace->has_failed) return trace;
    if (spell_out_scatters(&search)) return trace_new(gradients, function, diagnostics, request);
    if (!request->is_total) warn_of_unread(trace, request);
    return trace;
}
