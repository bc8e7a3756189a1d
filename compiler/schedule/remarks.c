// Tells a user what became of each line, from the scheduled tree:
//
//     k.kdsl:3:9: remark: 2 operations fused into one loop, vectorized with 8 lanes
#include "schedule/schedule.h"

static void remark_nest(Graph *graph, const Nest *nest, Diagnostics *remarks) {
    const Stage *stage = nest->stage;
    const RegisterTile *tile = &nest->tile;
    if (!stage_axes(stage)) return;
    int operations = 0, copies = tile_copies(tile, ~0u);
    LIST_EACH (node, stage->nodes) operations += (*node)->kind == NODE_COMPUTE;
    Text text = {.arena = graph->arena};
    if (operations)
        text_print(&text, "%d operation%s fused into ", operations, operations == 1 ? "" : "s");
    text_print(&text, "one %s", stage->running ? "scan" : stage->reduced ? "reduction" : "loop");
    if (stage->outputs.count > 1) text_print(&text, " with %d results", stage->outputs.count);
    if (tile->vector < 0)
        text_print(&text, ", not vectorized");
    else
        text_print(&text, ", vectorized with %d lanes, %d vector%s at a time", tile->lanes, copies,
                   copies == 1 ? "" : "s");
    diagnostic_remark(remarks, stage->span, "%s", text_string(&text));

    Nodes accesses = stage_accesses(graph, stage);
    for (int i = 0; i < accesses.count && tile->vector >= 0; i++) {
        const Node *access = accesses.items[i];
        if (read_walk(graph, access, tile->vector) != WALK_SCATTERED) continue;
        bool transposed = tile_transposed_axis(graph, tile, access) >= 0;
        diagnostic_remark(remarks, stage->span, "`%s` is %s", access->frame->storage->name,
                          i < stage->outputs.count ? "scattered a lane at a time"
                          : transposed             ? "transposed in registers"
                                                   : "gathered a lane at a time");
    }
}

// A tile's extents are the compiler's own variables, whose names would tell a user nothing.
static void remark_scratch(Graph *graph, const Storage *storage, bool in_tile,
                           Diagnostics *remarks) {
    const Shape *shape = &storage->frame->shape;
    if (shape->rank == 0) return;
    if (in_tile)
        diagnostic_remark(remarks, storage->span, "kept in scratch, a tile at a time");
    else
        diagnostic_remark(remarks, storage->span, "kept in scratch of %s%s",
                          dtype_name(storage->frame->dtype), shape_format(graph->arena, shape));
}

static void remark_actions(Graph *graph, Actions actions, bool in_loop, bool in_tile,
                           Diagnostics *remarks) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->nest) remark_nest(graph, action->nest, remarks);
        if (action->scratch) remark_scratch(graph, action->storage, in_tile, remarks);
        if (action->kind == ACTION_CHECK && in_loop)
            diagnostic_remark(remarks, action->span, "a `%s` check is left in a loop",
                              error_class_name(action->source->error));
        // The scheduler's own loops have no place in the source.
        bool loops = action->kind == ACTION_FOR || action->kind == ACTION_LOOP;
        remark_actions(graph, action->body, in_loop || loops,
                       in_tile || (loops && !action->span.source), remarks);
        remark_actions(graph, action->otherwise, in_loop, in_tile, remarks);
    }
}

void schedule_remark(const Schedule *schedule, Diagnostics *remarks) {
    remark_actions(schedule->tree.graph, schedule->tree.body, false, false, remarks);
}
