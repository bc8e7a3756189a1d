// Drops the copy from an update in place whose reads all lie ahead of its writes, or all behind:
//
//     %1[$0] = x[$0 + 1]
//     x[$0] = %1[$0]            ->        x[$0] = x[$0 + 1], with `$0` in order
//
// Along an axis where they lie behind, the points are numbered from the other end.
#include "schedule/scheduler.h"

typedef struct Directions {
    AxisSet forward, backward;
} Directions;

// Notes which way each axis must run, for `read` to come before `place` overwrites it.
static bool direct(Graph *graph, const Stage *stage, const Node *place, const Node *read,
                   Directions *directions) {
    if (read->frame->storage != place->frame->storage || read_same(read, place) ||
        (read->view && place->view && view_disjoint(stage->facts, read->view, place->view)))
        return true;
    if (!frame_equal(read->frame, place->frame) || read->operand_count) return false;
    AxisSet seen = 0;
    for (int d = 0; d < place->frame->shape.rank; d++) {
        if (!graph_axes_of(graph, place->index[d])) continue;
        int64_t step = 0;
        int axis = index_axis(graph, place->index[d], &step);
        if (axis < 0) return false;
        seen |= AXIS(axis);
        Sym ahead = sym_mul_int(sym_sub(read->index[d], place->index[d]), step < 0 ? -1 : 1);
        if (sym_is(ahead, 0)) continue;
        if (prove_le(stage->facts, graph->zero, ahead) == ANSWER_YES)
            directions->forward |= AXIS(axis);
        else if (prove_le(stage->facts, ahead, graph->zero) == ANSWER_YES)
            directions->backward |= AXIS(axis);
        else
            return false;
    }
    return seen == stage_axes(stage) && !(directions->forward & directions->backward);
}

const Stage *shift_join(Scheduler *s, const Stage *copy, const Stage *update) {
    Graph *graph = s->graph;
    if (!stage_is_map(copy) || !stage_is_map(update) || copy->rank != update->rank) return NULL;
    for (int a = 0; a < copy->rank; a++)
        if (prove_eq(update->facts, copy->ranges[a].extent, update->ranges[a].extent) != ANSWER_YES)
            return NULL;
    const Output *kept = copy->outputs.items;
    const Node *place = update->outputs.items->place;
    Rewrite rewrite = {.graph = graph};
    LIST_EACH (read, update->reads) {
        if ((*read)->frame->storage != kept->place->frame->storage) continue;
        if (!read_same(*read, kept->place)) return NULL;
        map_put(graph->arena, &rewrite.done, *read, kept->value);
    }
    Stage *joined = stage_rewrite(update, &rewrite);
    if (stage_reads(joined, kept->place->frame->storage)) return NULL;
    Directions directions = {0};
    LIST_EACH (read, joined->reads)
        if (!direct(graph, joined, place, *read, &directions)) return NULL;
    if (!(directions.forward | directions.backward)) return NULL;

    Sym to[MAX_AXES];
    for (int a = 0; a < joined->rank; a++)
        to[a] = directions.backward & AXIS(a)
                    ? sym_sub(sym_add_int(joined->ranges[a].extent, -1), graph->axes[a])
                    : graph->axes[a];
    joined = stage_substitute(graph, joined, joined->rank, graph->axes, to);
    joined->ordered = directions.forward | directions.backward;
    joined->shifts = true;
    return joined;
}

void schedule_shift(Scheduler *s, const Stage *whole, Threading threading, Actions *out) {
    Graph *graph = s->graph;
    Stage *stage = stage_copy(graph, whole);
    stage->ordered = 0;
    int vector = decide_axis(s, stage, KNOB_VECTOR, propose_vector(s, stage), stage_axes(stage));
    RegisterTile tile = decide_tile(s, stage, propose_tile(s, stage, vector));
    tile.spread &= ~whole->ordered;
    AxisSet free = stage_axes(stage) & ~whole->ordered;
    if (free && threading >= THREADING_NESTED) {
        int axis = __builtin_ctz(free);
        Sym points =
            graph_number(graph, decide_number(s, stage, KNOB_TASK, s->tuning->task_points));
        Sym steps = sym_div(points, sym_max(stage_points(graph, stage, ~AXIS(axis)), graph->one));
        steps = sym_max(steps, graph_number(graph, axis == vector ? s->tuning->short_row : 1));
        cut_axis(s, stage, axis, graph_name(graph, "steps", steps), CUT_PARALLEL, &out);
    }
    add_nest(s, stage, tile, NEST_PLAIN, out);
}
