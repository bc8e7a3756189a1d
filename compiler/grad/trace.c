// Follows values back to their leaves, and reports the ways that differentiation cannot take.
#include "grad/trace.h"

#include "grad/rules.h"

// Comparing a store with a load takes a few proofs, so it counts as many steps.
enum { STEP_LIMIT = 20 * 1000 * 1000, STEPS_PER_STORE = 20 };

static bool is_whole(DType dtype) { return dtype_kind(dtype) < KIND_FLOAT; }

// Comparisons, positions and conversions to integers are constant wherever they have a slope.
// Other integers are followed, because they may hold the bits of a float.
static bool ends_chain(const Trace *trace, const Inst *inst) {
    if (inst->op == OP_STORE || inst->op == OP_SCATTER) return false;
    if (inst->op == OP_CONVERT && is_whole(inst->dtype)) return !is_whole(inst->operands[0]->dtype);
    if (inst->op == OP_SCAN && is_whole(inst->dtype)) return true;
    return inst->dtype == DTYPE_BOOL || inst->op == OP_ARGMAX || inst->op == OP_ARGMIN ||
           grad_marked(trace->gradients, inst) == MARK_DETACHED;
}

static void visit_input(Trace *trace, Traced *node, Inst *inst) {
    Traced *input = trace_visit(trace, inst);
    if (input) LIST_PUSH(trace->arena, node->inputs, input);
}

// Tells whether the load reads one of the leaves.
static bool visit_load(Trace *trace, Traced *node) {
    const Storage *storage = node->inst->view->frame->storage;
    if (grad_marked(trace->gradients, node->inst) == MARK_ASSEMBLED) {
        for (Inst *inst = node->inst; inst->op != OP_ALLOCATE || inst->storage != storage;
             inst = inst->previous) {
            bool writes = inst->op == OP_STORE || inst->op == OP_SCATTER;
            if (writes && inst->view->frame->storage == storage) visit_input(trace, node, inst);
        }
    } else if (storage->kind != STORAGE_IN && grad_marked(trace->gradients, storage) != MARK_LEAF) {
        LIST_PUSH(trace->arena, trace->loads, node->inst);
    }
    Leaf *leaf = map_get(&trace->leaves, storage);
    if (leaf) leaf->is_read = true;
    return leaf != NULL;
}

Traced *trace_visit(Trace *trace, Inst *inst) {
    Traced *node = map_get(&trace->visited, inst);
    if (node) return node->inst ? node : NULL;
    node = MAKE(trace->arena, Traced, .inst = inst);
    map_put(trace->arena, &trace->visited, inst, node);
    trace->gradients->steps++;

    bool reads_leaf = false;
    if (!ends_chain(trace, inst)) {
        int count = inst->op == OP_GATHER || inst->op == OP_SCATTER ? 1 : inst->operand_count;
        for (int i = 0; i < count; i++) visit_input(trace, node, inst->operands[i]);
        reads_leaf = inst->op == OP_LOAD && visit_load(trace, node);
    }
    if (!reads_leaf && node->inputs.count == 0) {
        node->inst = NULL;
        return NULL;
    }
    node->position = trace->nodes.count;
    LIST_EACH (input, node->inputs) (*input)->last_use = node->position;
    LIST_PUSH(trace->arena, trace->nodes, node);
    return node;
}

static bool reinterprets(const Inst *inst) {
    if (inst->op != OP_LOAD) return inst->op == OP_BITCAST;
    for (const View *view = inst->view; view; view = view->frame->within)
        if (view->frame->dtype != view->frame->storage->frame->dtype) return true;
    return false;
}

static Diagnostic *report(const Trace *trace, Diagnostics *diagnostics, const Inst *inst,
                          const char *obstacle) {
    Diagnostic *error = diagnostic_error(diagnostics, ERROR_GRAD, inst->span,
                                         "`grad` cannot follow a value through %s", obstacle);
    diagnostic_note(error, trace->span, "it leads from a leaf to the result of this `grad`");
    return error;
}

bool trace_is_differentiable(const Trace *trace, Diagnostics *diagnostics) {
    LIST_EACH (node, trace->nodes) {
        const Inst *inst = (*node)->inst;
        const char *obstacle = reinterprets(inst)                        ? "a `view` of its bits"
                               : dtype_kind(inst->dtype) == KIND_COMPLEX ? "complex numbers"
                                                                         : NULL;
        if (!obstacle && inst->op == OP_SCAN) obstacle = scans_obstacle(trace->arena, inst);
        if (!obstacle) continue;
        diagnostic_help(report(trace, diagnostics, inst, obstacle),
                        "if it is meant as a constant, `detach` it first");
        return false;
    }
    return true;
}

// An allocation, store or scatter, among those of its storage in program order.
typedef struct Write {
    Inst *inst;
    struct Write *previous, *next;
} Write;

typedef struct History {
    Arena *arena;
    Map latest; // From a storage to its last Write, and from a load to the last before it.
} History;

static void record(Inst *inst, void *context) {
    History *history = context;
    if (inst->op != OP_ALLOCATE && inst->op != OP_LOAD && inst->op != OP_STORE &&
        inst->op != OP_SCATTER)
        return;
    const Storage *storage = inst->op == OP_ALLOCATE ? inst->storage : inst->view->frame->storage;
    Write *last = map_get(&history->latest, storage);
    if (!last) {
        last = NEW(history->arena, Write); // With no instruction: the start of the kernel.
        map_put(history->arena, &history->latest, storage, last);
    }
    if (inst->op == OP_LOAD) {
        map_put(history->arena, &history->latest, inst, last);
    } else {
        last->next = MAKE(history->arena, Write, .inst = inst, .previous = last);
        map_put(history->arena, &history->latest, storage, last->next);
    }
}

// Whether `load` can see nothing that was stored before `write`.
static bool hides_the_past(const Inst *write, const Inst *load) {
    IndexMap unused;
    return !write || write->op == OP_ALLOCATE ||
           (write->op == OP_STORE && block_contains(write->block, load) &&
            view_covers(load->facts, write->view, load->view, &unused));
}

// The first store that `load` may see whose value depends on a leaf, or NULL.
static const Inst *find_tracked_store(Trace *trace, const Write *last, const Inst *load) {
    const Write *first = last;
    while (!hides_the_past(first->inst, load)) first = first->previous;

    // The iterations of a parallel loop see none of each other's stores.
    const Inst *carrier = NULL;
    for (const Inst *loop = inst_loop(load);
         loop && !(first->inst && block_contains(loop->body, first->inst)); loop = inst_loop(loop))
        if (!loop->parallel) carrier = loop;

    bool is_before = true;
    for (const Write *write = first; write; write = write->next) {
        Inst *inst = write->inst;
        bool is_carried = inst && carrier && block_contains(carrier->body, inst);
        if (!is_before && !is_carried) break;
        is_before &= write != last;
        trace->gradients->steps += STEPS_PER_STORE;
        if (!inst || inst->op == OP_ALLOCATE) continue;
        if (!is_carried && view_disjoint(load->facts, inst->view, load->view)) continue;
        if (trace_visit(trace, inst->operands[0])) return inst;
    }
    return NULL;
}

void grad_check_stores(Gradients *gradients, Function *function, Diagnostics *diagnostics) {
    if (gradients->traces.count == 0) return;
    History history = {.arena = sym_arena(function->syms)};
    block_walk(function->body, record, &history);
    LIST_EACH (item, gradients->traces) {
        Trace *trace = *item;
        const Inst *store = NULL;
        for (int i = 0; i < trace->loads.count && !store; i++) {
            const Inst *load = trace->loads.items[i];
            const Write *last = map_get(&history.latest, load); // NULL in code after a `break`.
            if (last) store = find_tracked_store(trace, last, load);
            if (gradients->steps <= STEP_LIMIT) continue;
            diagnostic_error(diagnostics, ERROR_LIMIT, trace->span,
                             "this `grad` depends on too many stores to check");
            return;
        }
        if (store) {
            Diagnostic *error = report(trace, diagnostics, store, "a store");
            diagnostic_help(error, "name it with `let`, or add up the gradients of the parts");
            diagnostic_help(error, "if it is meant as a constant, store `detach(...)` of it");
        } else if (trace->unread) {
            diagnostic_note(diagnostic_warning(diagnostics, ERROR_GRAD, trace->span,
                                               "a gradient is 0: `y` does not depend on its leaf"),
                            trace->unread->span, "the leaf is made here");
        }
    }
}
