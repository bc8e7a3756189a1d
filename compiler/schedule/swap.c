// Has a loop that updates a grid through a copy go to and fro between two grids instead:
//
//                                          twin = u
//     for t in steps                       for k in (steps + 1) // 2
//       %1 = f(u)                 ->         twin[1:-1] = f(u), unless k is 0 and steps is odd
//       u[1:-1] = %1                         u[1:-1] = f(twin)
//
// The two agree outside that window, since the loop's other stores to the grid go to both. Several
// grids that one stage computes all change places at once.
#include "schedule/scheduler.h"

#include <assert.h>

typedef struct Grid {
    const Storage *storage, *twin;
    const Stage *copy;
} Grid;

typedef struct Swap {
    const Action *batch;  // The loop's last action, perhaps merged.
    const Stage *compute; // Its copies come straight after it.
    int count;
    Grid grids[MAX_OUTPUTS]; // One for each of its outputs.
} Swap;

static const Grid *grid_of(const Swap *swap, const Storage *storage) {
    for (int i = 0; i < swap->count; i++)
        if (swap->grids[i].storage == storage) return &swap->grids[i];
    return NULL;
}

static bool is_copy(const Swap *swap, const Stage *stage) {
    const Grid *grid = grid_of(swap, stage->outputs.items->place->frame->storage);
    return grid && grid->copy == stage;
}

static const Node *in_twin(Graph *graph, const Node *node, void *context) {
    const Grid *grid = node->kind == NODE_READ ? grid_of(context, node->frame->storage) : NULL;
    if (!grid) return node;
    return node_moved(graph, node, grid->twin, node->index);
}

// Whether `copy` only puts what `compute` made of a grid back into it, and all over it.
static bool writes_back(Graph *graph, const Action *loop, const Stage *compute, const Output *made,
                        const Stage *copy) {
    const Output *back = copy->outputs.items;
    const Storage *grid = back->place->frame->storage;
    if (made->place->operand_count || !stage_is_map(copy) || compute->rank != copy->rank ||
        back->value->kind != NODE_READ || !read_same(back->value, made->place) ||
        !stage_reads(compute, grid) || copy->rank != grid->frame->shape.rank ||
        sym_mentions(back->place->offset, loop->dimensions.items->offset))
        return false;
    for (int a = 0; a < copy->rank; a++) {
        Sym extent = copy->ranges[a].extent;
        int64_t border = 0;
        if (extent != compute->ranges[a].extent ||
            !sym_is_constant(sym_sub(grid->frame->shape.extents[a], extent), &border) ||
            border > sym_range(extent).high ||
            graph_axes_of(graph, back->place->index[a]) != AXIS(a))
            return false;
    }
    return true;
}

// Whether the stage numbered `at` writes just the batch's locals, and the next ones put them back.
static bool find_grids(Graph *graph, const Action *loop, int at, Swap *swap) {
    Stages stages = swap->batch->stages;
    const Stage *compute = swap->compute = stages.items[at];
    int count = compute->outputs.count;
    if (compute->reduced || compute->ordered || count != swap->batch->locals.count ||
        at + count >= stages.count)
        return false;
    LIST_EACH (local, swap->batch->locals)
        if (!stage_writes(compute, *local)) return false;
    for (swap->count = 0; swap->count < count; swap->count++) {
        const Output *made = &compute->outputs.items[swap->count];
        const Stage *copy = NULL;
        for (int i = at + 1; i <= at + count; i++)
            if (writes_back(graph, loop, compute, made, stages.items[i])) copy = stages.items[i];
        const Storage *storage = copy ? copy->outputs.items->place->frame->storage : NULL;
        if (!copy || grid_of(swap, storage)) return false;
        swap->grids[swap->count] = (Grid){storage, .copy = copy};
    }
    return true;
}

static bool others_allow(Graph *graph, const Swap *swap) {
    LIST_EACH (stage, swap->batch->stages) {
        bool paired = *stage == swap->compute || is_copy(swap, *stage);
        Nodes accesses = stage_accesses(graph, *stage);
        LIST_EACH (access, accesses) {
            const Storage *storage = (*access)->frame->storage;
            if (!paired && stage_writes(swap->compute, storage)) return false;
            if (grid_of(swap, storage) &&
                ((*access)->frame != storage->frame ||
                 (stage_writes(*stage, storage) && !stage_is_map(*stage))))
                return false;
        }
    }
    return true;
}

// Stages that update several grids must first be merged into one.
static const Action *last_batch(Scheduler *s, const Action *loop) {
    Action **last = &loop->body.items[loop->body.count - 1];
    int copies = 0;
    LIST_EACH (stage, (*last)->stages)
        LIST_EACH (local, (*last)->locals)
            copies += (*stage)->outputs.items->value->kind == NODE_READ &&
                      (*stage)->outputs.items->value->frame->storage == *local;
    if (copies < 2 || (*last)->locals.count < 2) return *last;
    return merge_actions(s, (Actions){last, 1, 1}, "swap").items[0];
}

static bool find_swap(Scheduler *s, const Action *loop, Swap *swap) {
    if (loop->kind != ACTION_FOR || !loop->body.count) return false;
    Nodes nodes = {0};
    for (int i = 0; i < loop->body.count - 1; i++) {
        if (loop->body.items[i]->kind != ACTION_SCALAR) return false;
        node_collect(s->graph->arena, loop->body.items[i]->value, &(Map){0}, &nodes);
    }
    swap->batch = last_batch(s, loop);
    bool found = false;
    for (int at = 0; at < swap->batch->stages.count && !found; at++)
        found = find_grids(s->graph, loop, at, swap);
    if (!found) return false;
    LIST_EACH (node, nodes)
        if ((*node)->frame && grid_of(swap, (*node)->frame->storage)) return false;
    return others_allow(s->graph, swap);
}

// The loop's body for the round `time`, which starts from the twin or else from the grid.
static void add_round(Graph *graph, Swap *swap, const Action *loop, Sym time, bool from_twin,
                      Actions *out) {
    action_add(graph,
               (Action){ACTION_BIND, .value = node_index(graph, time),
                        .variable = loop->dimensions.items->offset},
               out);
    for (int i = 0; i < loop->body.count - 1; i++) action_add(graph, *loop->body.items[i], out);
    Action *batch = action_add(graph, *swap->batch, out);
    batch->stages = (Stages){0}, batch->locals.count = 0;
    Rewrite twin = {graph, in_twin, .context = swap};
    LIST_EACH (old, swap->batch->stages) {
        if (is_copy(swap, *old)) continue;
        Stage *stage = stage_part(graph, *old, from_twin ? "fro" : "to");
        const Node *place = (*old)->outputs.items->place;
        if (from_twin) stage = stage_rewrite(stage, &twin);
        if (*old == swap->compute) {
            for (int i = 0; i < swap->count; i++) {
                place = swap->grids[i].copy->outputs.items->place;
                stage->outputs.items[i] = (Output){from_twin ? place : node_rewrite(&twin, place),
                                                   .value = stage->outputs.items[i].value};
            }
            stage->cached = true, from_twin = !from_twin;
        } else if (grid_of(swap, place->frame->storage)) {
            const Node *value = stage->outputs.items->value;
            stage->outputs.items[0] = (Output){place, .value = value};
            LIST_PUSH(graph->arena, stage->outputs,
                      (Output){node_rewrite(&twin, place), .value = value});
            stage->cached = true;
        }
        LIST_PUSH(graph->arena, batch->stages, stage_finish(graph, *stage));
    }
}

// Allocates a twin, and fills it.
static void add_twin(Scheduler *s, Grid *grid, const Facts *facts, Actions *out) {
    Graph *graph = s->graph;
    const Frame *frame = grid->storage->frame;
    grid->twin = storage_new(graph->syms, STORAGE_LOCAL, "twin", grid->copy->span, frame->dtype,
                             &frame->shape);
    add_scratch(s, grid->twin, facts, out);
    Stage *start =
        stage_map(graph, grid->copy, "twin", ~0u, node_element(graph, grid->twin, graph->axes),
                  node_element(graph, grid->storage, graph->axes));
    for (int a = 0; a < start->rank; a++)
        start->ranges[a].extent = start->ranges[a].nominal = frame->shape.extents[a];
    Action *batch = action_add(graph, (Action){ACTION_BATCH, start->span}, out);
    LIST_PUSH(graph->arena, batch->stages, start);
}

bool can_swap(Scheduler *s, const Action *loop) { return find_swap(s, loop, &(Swap){0}); }

Action *swap_loop(Scheduler *s, Action *loop) {
    Graph *graph = s->graph;
    Swap swap = {0};
    if (!s->optimize || loop->parallel || !find_swap(s, loop, &swap)) return loop;
    // A copy that the direction of the loop makes needless is better done without.
    const Stage *copy = swap.grids->copy;
    assert(copy);
    if (!decide_flag(s, copy, KNOB_SWAP, swap.count > 1 || !shift_join(s, swap.compute, copy)))
        return loop;
    Sym steps = loop->dimensions.items->end, one = graph->one, two = graph_number(graph, 2);
    Actions all = {0};
    Action *whole = add_choice(s, one, steps, &all);
    for (int i = 0; i < swap.count; i++) add_twin(s, &swap.grids[i], loop->facts, &whole->body);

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
