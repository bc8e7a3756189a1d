// A scatter's points may collide, so they go one at a time. What they compute besides need not, and
// is done first, with vectors, a tile at a time:
//
//                                                    tiles n from at in N
//     h[?0](i32(mul(x[$0], 9))) = ...        ->        ready[$0 - at] = i32(mul(x[$0], 9))
//                                                      h[?0](ready[$0 - at]) = ...
#include "schedule/scheduler.h"

typedef struct Fission {
    const Stage *stage;
    Map late; // The nodes that depend on what the scatter writes.
    Nodes ready;
} Fission;

// Takes a value that a late node uses, if it is more than a load. It is kept at its narrowest.
static void offer(Arena *arena, Fission *fission, const Node *node) {
    while (node_widens(node)) node = node->operands[0];
    if (node->kind != NODE_COMPUTE || map_get(&fission->late, node) ||
        !(node->axes & AXIS(fission->stage->rank - 1)) || fission->ready.count == MAX_OUTPUTS)
        return;
    LIST_EACH (other, fission->ready)
        if (*other == node) return;
    LIST_PUSH(arena, fission->ready, node);
}

static Nodes find_ready(Arena *arena, const Stage *stage) {
    Fission fission = {stage};
    LIST_EACH (item, stage->nodes) {
        const Node *node = *item;
        bool late = node->kind == NODE_READ && stage_writes(stage, node->frame->storage);
        for (int i = 0; i < node->operand_count; i++)
            late |= map_get(&fission.late, node->operands[i]) != NULL;
        if (!late) continue;
        map_put(arena, &fission.late, node, node);
        for (int i = 0; i < node->operand_count; i++) offer(arena, &fission, node->operands[i]);
    }
    LIST_EACH (output, stage->outputs) {
        offer(arena, &fission, output->value);
        for (int i = 0; i < output->place->operand_count; i++)
            offer(arena, &fission, output->place->operands[i]);
    }
    return fission.ready;
}

bool schedule_scatter(Scheduler *s, const Stage *whole, Actions *out) {
    Graph *graph = s->graph;
    if (!whole->ordered || stage_axes(whole) & ~whole->ordered) return false;
    int last = whole->rank - 1;
    Nodes ready = find_ready(graph->arena, whole);
    if (!ready.count ||
        !decide_flag(s, whole, KNOB_PREPARE, stage_bound(whole, last) >= s->tuning->least_prepared))
        return false;
    int64_t size = decide_number(s, whole, KNOB_TILE, s->tuning->prepared_points);
    if (size > stage_bound(whole, last)) size = stage_bound(whole, last) + 1;
    const Storage *storages[MAX_OUTPUTS] = {0};
    out = &action_add(graph, (Action){ACTION_SCOPE, whole->span}, out)->body;
    for (int i = 0; i < ready.count; i++) {
        storages[i] = storage_new(graph->syms, STORAGE_LOCAL, "ready", whole->span,
                                  ready.items[i]->dtype, &(Shape){1, {graph_number(graph, size)}});
        add_scratch(s, storages[i], whole->facts, out);
    }
    Stage *stage = stage_copy(graph, whole);
    for (int a = 0; a <= last; a++)
        cut_axis(s, stage, a, graph_number(graph, a == last ? size : 1), CUT_FORWARD, &out);

    Stage draft = *stage_part(graph, stage, "ready");
    draft.ordered = 0, draft.outputs.count = draft.outputs.capacity = 0;
    Rewrite rewrite = {.graph = graph};
    Sym index = sym_sub(graph->axes[last], stage->ranges[last].start);
    for (int i = 0; i < ready.count; i++) {
        const Node *place = node_element(graph, storages[i], &index);
        LIST_PUSH(graph->arena, draft.outputs, (Output){place, .value = ready.items[i]});
        map_put(graph->arena, &rewrite.done, ready.items[i], place);
    }
    add_nest_along(s, stage_finish(graph, draft), last, out);
    add_nest_along(s, stage_rewrite(stage, &rewrite), -1, out);
    return true;
}
