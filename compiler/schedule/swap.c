// Has a loop that updates a grid through a copy go to and fro between two grids instead:
//
//                                          twin = u
//     for t in steps                       for k in (steps + 1) // 2
//       %1 = f(u)                 ->         twin[1:-1] = f(u), unless k is 0 and steps is odd
//       u[1:-1] = %1                         u[1:-1] = f(twin)
//
// The two agree outside that window, since the loop's other stores to the grid go to both.
#include "schedule/scheduler.h"

typedef struct Swap {
    const Storage *grid, *twin;
    const Stage *compute, *copy; // Next to one another, in the loop's last action.
} Swap;

static const Node *in_twin(Graph *graph, const Node *node, void *context) {
    const Swap *swap = context;
    if (node->kind != NODE_READ || node->frame != swap->grid->frame) return node;
    Node model = *node;
    model.frame = swap->twin->frame, model.view = NULL;
    return node_intern(graph, model);
}

static bool is_map(const Stage *stage) {
    return !stage->reduced && !stage->ordered && stage->outputs.count == 1 &&
           !stage->outputs.items->place->operand_count;
}

// Whether `copy` only puts what `compute` made of a grid back into it, and all over it.
static bool writes_back(Graph *graph, const Action *loop, const Stage *compute, const Stage *copy) {
    const Output *made = compute->outputs.items, *back = copy->outputs.items;
    const Storage *grid = back->place->frame->storage;
    if (!is_map(compute) || !is_map(copy) || compute->rank != copy->rank ||
        back->value->kind != NODE_READ || !read_same(back->value, made->place) ||
        !stage_reads(compute, grid) || copy->rank != grid->frame->shape.rank ||
        sym_mentions(back->place->offset, loop->dimensions.items->offset))
        return false;
    for (int a = 0; a < copy->rank; a++) {
        Sym extent = copy->ranges[a].extent;
        int64_t border = 0;
        if (extent != compute->ranges[a].extent ||
            !sym_is_constant(sym_sub(grid->frame->shape.extents[a], extent), &border) ||
            graph_axes_of(graph, back->place->index[a]) != AXIS(a))
            return false;
    }
    return true;
}

static bool can_swap(Graph *graph, const Swap *swap, const Action *batch) {
    LIST_EACH (stage, batch->stages) {
        bool paired = *stage == swap->compute || *stage == swap->copy;
        if (!paired && stage_writes(*stage, swap->grid) && !is_map(*stage)) return false;
        Nodes accesses = stage_accesses(graph, *stage);
        LIST_EACH (access, accesses) {
            const Frame *frame = (*access)->frame;
            if ((frame->storage == swap->grid && frame != swap->grid->frame) ||
                (frame->storage == batch->locals.items[0] && !paired))
                return false;
        }
    }
    return true;
}

static bool find_swap(Graph *graph, const Action *loop, Swap *swap) {
    const Action *batch = loop->body.count ? loop->body.items[loop->body.count - 1] : NULL;
    if (!batch || batch->locals.count != 1) return false;
    for (int i = 1; i < batch->stages.count && !swap->grid; i++) {
        const Stage *compute = batch->stages.items[i - 1], *copy = batch->stages.items[i];
        if (stage_writes(compute, batch->locals.items[0]) &&
            writes_back(graph, loop, compute, copy))
            *swap = (Swap){copy->outputs.items->place->frame->storage, NULL, compute, copy};
    }
    for (int i = 0; swap->grid && i < loop->body.count - 1; i++) {
        Nodes nodes = {0};
        if (loop->body.items[i]->kind != ACTION_SCALAR) return false;
        node_collect(graph->arena, loop->body.items[i]->value, &(Map){0}, &nodes);
        LIST_EACH (node, nodes)
            if ((*node)->frame && (*node)->frame->storage == swap->grid) return false;
    }
    return swap->grid && can_swap(graph, swap, batch);
}

// The loop's body for the round `time`, which starts from the twin or else from the grid.
static void add_round(Graph *graph, Swap *swap, const Action *loop, Sym time, bool from_twin,
                      Actions *out) {
    action_add(graph,
               (Action){ACTION_BIND, .value = node_index(graph, time),
                        .variable = loop->dimensions.items->offset},
               out);
    Action *batch = NULL;
    LIST_EACH (action, loop->body) batch = action_add(graph, **action, out);
    if (!batch) return;
    Stages stages = batch->stages;
    batch->stages = (Stages){0}, batch->locals.count = 0;
    Rewrite twin = {graph, in_twin, .context = swap};
    LIST_EACH (old, stages) {
        if (*old == swap->copy) continue;
        Stage *stage = stage_part(graph, *old, from_twin ? "fro" : "to");
        const Node *place = (*old == swap->compute ? swap->copy : *old)->outputs.items->place;
        if (from_twin) stage = stage_rewrite(stage, &twin);
        if (place->frame == swap->grid->frame) {
            const Node *value = stage->outputs.items->value;
            stage->outputs.count = 0;
            if (*old != swap->compute || from_twin)
                LIST_PUSH(graph->arena, stage->outputs, (Output){place, .value = value});
            if (*old != swap->compute || !from_twin)
                LIST_PUSH(graph->arena, stage->outputs,
                          (Output){node_rewrite(&twin, place), .value = value});
            stage->cached = true;
        }
        from_twin ^= *old == swap->compute;
        LIST_PUSH(graph->arena, batch->stages, stage_finish(graph, *stage));
    }
}

const Storage *swap_grid(Scheduler *s, const Action *loop) {
    Swap swap = {0};
    return loop->kind == ACTION_FOR && find_swap(s->graph, loop, &swap) ? swap.grid : NULL;
}

Action *swap_loop(Scheduler *s, Action *loop) {
    Graph *graph = s->graph;
    Swap swap = {0};
    if (!s->optimize || loop->kind != ACTION_FOR || loop->parallel ||
        !find_swap(graph, loop, &swap))
        return loop;
    // A copy that the direction of the loop makes needless is better done without.
    if (!decide_flag(s, swap.copy, KNOB_SWAP, !shift_join(s, swap.compute, swap.copy))) return loop;
    const Frame *frame = swap.grid->frame;
    swap.twin = storage_new(graph->syms, STORAGE_LOCAL, "twin", swap.copy->span, frame->dtype,
                            &frame->shape);
    Sym steps = loop->dimensions.items->end, one = graph->one, two = graph_number(graph, 2);
    Actions all = {0};
    Action *whole = add_choice(s, one, steps, &all);
    add_scratch(s, swap.twin, loop->facts, &whole->body);
    Stage *start =
        stage_map(graph, swap.copy, "twin", ~0u, node_element(graph, swap.twin, graph->axes),
                  node_element(graph, swap.grid, graph->axes));
    for (int a = 0; a < start->rank; a++)
        start->ranges[a].extent = start->ranges[a].nominal = frame->shape.extents[a];
    Action *batch = action_add(graph, (Action){ACTION_BATCH, start->span}, &whole->body);
    LIST_PUSH(graph->arena, batch->stages, start);

    Sym odd = sym_mod(steps, two), count = sym_add(sym_div(steps, two), odd);
    Sym pair = graph_variable(graph, "pair", 0, INT64_MAX / 2);
    Action *pairs = action_add(graph, (Action){ACTION_FOR, loop->span, loop->facts}, &whole->body);
    LIST_PUSH(graph->arena, pairs->dimensions, (Dimension){pair, one, count, one, count});
    Sym time = sym_sub(sym_mul_int(pair, 2), odd);
    add_round(graph, &swap, loop, time, false,
              &add_choice(s, graph->zero, time, &pairs->body)->body);
    add_round(graph, &swap, loop, sym_add_int(time, 1), true, &pairs->body);
    return whole;
}
