// Shares out parallel loops. The threads take one loop at a time, so loops that are directly nested
// become one over several dimensions, whether the program wrote them or the scheduler cut them:
//
//     parallel for i in M                    parallel for i in M, for j in N
//       check ids[i] < V                       check ids[i] < V
//       parallel for j in N          ->        if j < N
//         ...                                    ...
//
// There `j` takes at least one step, so that the check is still made when N is 0.
#include "schedule/scheduler.h"

// Whether an action gives the same result, and does no harm, when it is done again and again.
static bool is_repeatable(Graph *graph, const Action *action) {
    if (action->kind != ACTION_SCALAR)
        return action->kind == ACTION_BIND || action->kind == ACTION_CHECK;
    Nodes nodes = node_all(graph->arena, action->value);
    LIST_EACH (node, nodes)
        if ((*node)->frame && (*node)->frame->storage->kind != STORAGE_IN) return false;
    return true;
}

static bool depends_on(const Graph *graph, const Action *loop, Sym variable) {
    const Dimension *d = loop->dimensions.items;
    return graph_mentions(graph, d->total, variable) || graph_mentions(graph, d->size, variable) ||
           (loop->cycles && graph_mentions(graph, loop->cycles, variable));
}

typedef LIST(Sym) Variables;

// The parallel loop that ends `body`, if it can join `outer`; else NULL. `inner` collects the
// variables that are not known before `outer`.
static const Action *joinable(Graph *graph, const Action *outer, Actions body, Variables *inner) {
    const Action *loop = body.count ? body.items[body.count - 1] : NULL;
    if (!loop || !loop->parallel || outer->dimensions.count == MAX_AXES) return NULL;
    for (int i = 0; i < body.count - 1; i++) {
        if (!is_repeatable(graph, body.items[i])) return NULL;
        if (body.items[i]->variable) LIST_PUSH(graph->arena, *inner, body.items[i]->variable);
    }
    const Dimension *last = &outer->dimensions.items[outer->dimensions.count - 1];
    LIST_PUSH(graph->arena, *inner, last->offset);
    LIST_PUSH(graph->arena, *inner, last->extent);
    LIST_EACH (variable, *inner)
        if (depends_on(graph, loop, *variable)) return NULL;
    if (loop->facts == outer->facts) return loop;
    // A count that the checks before it vouch for may not be evaluated ahead of them.
    Sym total = loop->dimensions.items->total;
    return prove_within(outer->facts, total, (Interval){INT64_MIN, INT64_MAX}) ? loop : NULL;
}

void threads_collapse(Scheduler *s, Action *loop) {
    Graph *graph = s->graph;
    Variables variables = {0};
    Actions *body = &loop->body;
    // The list may be another tree's too.
    loop->dimensions.items = arena_copy(graph->arena, loop->dimensions.items,
                                        sizeof(Dimension) * (size_t)loop->dimensions.count);
    loop->dimensions.capacity = loop->dimensions.count;
    for (const Action *inner; (inner = joinable(graph, loop, *body, &variables));) {
        Dimension next = inner->dimensions.items[0];
        body->capacity = --body->count;
        if (body->count || body != &loop->body) {
            next.end = sym_max(next.end, graph->one);
            body = &add_choice(s, sym_add_int(next.offset, 1), next.total, body)->body;
        }
        *body = inner->body;
        LIST_PUSH(graph->arena, loop->dimensions, next);
        loop->cycles = inner->cycles;
    }
    // Two negative counts must not make a positive one.
    LIST_EACH (d, loop->dimensions) d->end = sym_max(d->end, graph->zero);
}

static bool has_parallel(Actions actions) {
    LIST_EACH (action, actions)
        if ((*action)->parallel || has_parallel((*action)->body) ||
            has_parallel((*action)->otherwise))
            return true;
    return false;
}

// A few tiles that the threads cannot share evenly are declared cheap, so they stay on the caller.
void threads_defer(Scheduler *s, Action *loop, Actions *before) {
    if (!has_parallel(loop->body)) return;
    Graph *graph = s->graph;
    Sym threads = add_threads(s, before), count = graph->one;
    LIST_EACH (d, loop->dimensions)
        count = sym_mul(count, graph_name(graph, "count", sym_ceil_div(d->end, d->size)));
    Sym lacking =
        sym_max(sym_sub(sym_mul_int(threads, s->tuning->tasks_per_thread), count), graph->zero);
    Sym too_few = sym_min(sym_min(lacking, sym_mod(count, threads)), graph->one);
    loop->cycles = sym_mul(graph_name(graph, "cycles", loop->cycles), sym_sub(graph->one, too_few));
}
