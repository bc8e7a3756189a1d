// Writes out a short axis of a reduction's results as outputs of their own, where its points share
// dear work. The three components of a force then take one square root between them:
//
//     stage over $0: N, reduce $1: N, $2: 3              stage over $0: N, reduce $1: N
//       f[$0, $2] = add of w($0, $1) * d[$1, $2]    ->     f[$0, 0] = add of w($0, $1) * d[$1, 0]
//                                                          f[$0, 1] = ...
#include "schedule/scheduler.h"

// The arithmetic at each point of the reduction that is the same all along `axis`.
static int shared_cost(const Stage *stage, int axis) {
    int cost = 0;
    LIST_EACH (node, stage->nodes)
        if ((*node)->kind == NODE_COMPUTE && (*node)->axes & stage->reduced &&
            !((*node)->axes & AXIS(axis)))
            cost += op_info((*node)->op)->cost;
    return cost;
}

static const Stage *write_out(Graph *graph, const Stage *stage, int axis) {
    Stage draft = *stage;
    AxisRange *range = &draft.ranges[axis];
    draft.outputs.count = draft.outputs.capacity = draft.prefetches.count = 0;
    for (int point = 0; point < range->extent->constant; point++) {
        Sym index = sym_add_int(range->start, point);
        Rewrite rewrite = node_substitution(graph, 1, &graph->axes[axis], &index);
        LIST_EACH (old, stage->outputs) {
            Output output = *old;
            const Node **nodes[] = {&output.place, &output.value, &output.finish, &output.result,
                                    &output.interim};
            for (int i = 0; i < COUNT_OF(nodes); i++)
                if (*nodes[i]) *nodes[i] = node_rewrite(&rewrite, *nodes[i]);
            LIST_PUSH(graph->arena, draft.outputs, output);
        }
    }
    range->extent = range->nominal = graph->one;
    return stage_finish(graph, draft);
}

const Stage *stage_write_out(Scheduler *s, const Stage *stage) {
    for (int axis = stage->rank - 1; axis >= 0 && stage->reduced && !stage->running; axis--) {
        int64_t extent = 0;
        if (!(stage->reduced & AXIS(axis)) &&
            sym_is_constant(stage->ranges[axis].extent, &extent) && extent > 1 &&
            extent <= s->tuning->short_axis &&
            extent * stage->outputs.count <= s->tuning->merged_reductions &&
            shared_cost(stage, axis) > s->tuning->cheap_cost)
            return write_out(s->graph, stage, axis);
    }
    return stage;
}
