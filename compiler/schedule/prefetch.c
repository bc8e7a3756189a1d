// Keeps memory busy while fused stages compute. The hardware follows a stream only while a loop is
// reading it, so a softmax would otherwise wait for each row, and then leave memory idle as it
// computes.
#include "schedule/scheduler.h"

enum { MAX_AHEAD = 6, STORE_COST = 6 };

static bool same_box(const Stage *a, const Stage *b) {
    for (int axis = 0; axis < a->rank; axis++)
        if (a->rank != b->rank || a->ranges[axis].extent != b->ranges[axis].extent) return false;
    return a->rank == b->rank;
}

// Whether an access goes through a parameter once, in order.
static bool is_stream(const Graph *graph, const Stage *stage, const Expr *access) {
    return access->frame->storage->kind != STORAGE_LOCAL && !access->operand_count &&
           !(stage_axes(stage) & ~access->axes) && stage->rank > 0 &&
           read_walk(graph, access, stage->rank - 1) == WALK_DENSE;
}

// The offset of an access in the next round.
static Sym next_offset(const Graph *graph, const Stage *stage, const Expr *access, Sym variable,
                       Sym step) {
    Sym from[MAX_AXES + 1] = {variable}, to[MAX_AXES + 1] = {sym_add(variable, step)};
    for (int a = 0; a < stage->rank; a++) {
        Sym start = stage->ranges[a].start;
        from[a + 1] = graph->axes[a];
        to[a + 1] = sym_add(graph->axes[a], sym_sub(sym_substitute(start, 1, from, to), start));
    }
    return sym_substitute(access->offset, stage->rank + 1, from, to);
}

static void fetch(Graph *graph, Stage *host, Expr access) {
    // One neighbour in a stencil brings the others.
    LIST_EACH (other, host->ahead)
        if ((*other)->frame->storage == access.frame->storage) return;
    if (host->ahead.count < MAX_AHEAD)
        LIST_PUSH(graph->arena, host->ahead, expr_intern(graph, access));
}

void stages_prefetch(Planner *planner, Stages stages, Sym variable, Sym step) {
    Graph *graph = planner->graph;
    // The host is the stage with the most to do, apart from the last, which has its stores to wait
    // for.
    int chosen = -1, most = 0;
    for (int i = 0; i < stages.count; i++) {
        const Stage *stage = stages.items[i];
        Product product;
        int score =
            1000 * stage->rank +
            (i + 1 < stages.count || stage->reduced ? stage->cost : stage->cost - STORE_COST);
        if (product_find(planner, stage, &product)) return;

        if (score >= most) most = score, chosen = i;
    }
    if (chosen < 0) return;
    Stage *host = stage_copy(graph, stages.items[chosen]);
    host->ahead = (Exprs){0};
    for (int i = 0; i < stages.count; i++) {
        const Stage *stage = stages.items[i];
        LIST_EACH (read, stage->reads) {
            if (!same_box(host, stage) || !is_stream(graph, stage, *read)) continue;
            Expr access = **read;
            Sym next = next_offset(graph, stage, &access, variable, step);
            if (next == access.offset) continue;
            if (i <= chosen) access.offset = next;
            fetch(graph, host, access);
        }
    }
    stages.items[chosen] = host;
}
