// Tells a user what became of each line, from the scheduled tree:
//
//     k.kdsl:3:9: remark: 2 operations fused into one loop, vectorized with 8 lanes
#include "schedule/schedule.h"

// Where some actions stand.
typedef struct Standing {
    const Target *target;
    bool in_loop, in_tile, in_gang;
} Standing;

static void remark_scalar_nest(Text *text, const Stage *stage, Diagnostics *remarks) {
    bool collides = stage->ordered && !(stage_axes(stage) & ~stage->ordered);
    Diagnostic *remark =
        diagnostic_remark(remarks, stage->span, "%s, not vectorized: %s", text_string(text),
                          collides ? "two of its indices may be equal, so the stores go in order"
                                   : "vectors would not pay along any of its axes");
    diagnostic_help(remark, collides ? "only a scatter of whole rows has vectors, along the rows"
                                     : "give it a longer last axis, and read along that axis");
}

// Names the instruction that multiplies the two operands, and not one that only has ones for one.
static void remark_dots(const Target *target, const Nest *nest, Diagnostics *remarks) {
    const Stage *stage = nest->stage;
    const char *name = NULL;
    LIST_EACH (node, stage->nodes)
        if (node_is_dot(*node) && (*node)->operands[0]->axes && (*node)->operands[1]->axes)
            name = nest->matrix ? nest->matrix : machine_dot_name(target, (*node)->op);
    if (name)
        diagnostic_remark(remarks, stage->span, "products are summed by `%s`%s", name,
                          stage->chained ? ", and each block's sum stays in a register" : "");
}

static void remark_nest(Graph *graph, const Nest *nest, Diagnostics *remarks) {
    const Stage *stage = nest->stage;
    const RegisterTile *tile = &nest->tile;
    if (!stage_axes(stage) || nest->matrix) return;
    int operations = 0, copies = tile_copies(tile, ~0u);
    LIST_EACH (node, stage->nodes) operations += (*node)->kind == NODE_COMPUTE;
    Text text = {.arena = graph->arena};
    if (operations)
        text_print(&text, "%d operation%s fused into ", operations, operations == 1 ? "" : "s");
    text_print(&text, "one %s", stage->running ? "scan" : stage->reduced ? "reduction" : "loop");
    if (stage->outputs.count > 1) text_print(&text, " with %d results", stage->outputs.count);
    if (tile->vector < 0) {
        remark_scalar_nest(&text, stage, remarks);
        return;
    }
    text_print(&text, ", vectorized with %d lanes, %d vector%s at a time", tile->lanes, copies,
               copies == 1 ? "" : "s");
    diagnostic_remark(remarks, stage->span, "%s", text_string(&text));

    Nodes accesses = stage_accesses(graph, stage);
    for (int i = 0; i < accesses.count; i++) {
        const Node *access = accesses.items[i];
        if (read_walk(graph, access, tile->vector) != WALK_SCATTERED) continue;
        bool transposed =
            tile_transposed_axis(graph, tile, access) >= 0 ||
            stage_find_quad(graph, stage, access, i < stage->outputs.count, tile->vector, NULL);
        diagnostic_remark(remarks, stage->span, "%s is %s",
                          storage_phrase(graph->arena, access->frame->storage),
                          transposed                 ? "transposed in registers"
                          : i < stage->outputs.count ? "scattered a lane at a time"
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

static void remark_loop(const Action *loop, bool has_vectors, Diagnostics *remarks) {
    if (loop->lanes) {
        diagnostic_remark(remarks, loop->span,
                          "one iteration runs in each of %d lanes, %d vector%s at a time",
                          loop->lanes, loop->copies, loop->copies == 1 ? "" : "s");
    } else if (loop->help && !has_vectors) {
        Diagnostic *remark =
            diagnostic_remark(remarks, loop->span, "this loop stays scalar: %s", loop->obstacle);
        diagnostic_help(remark, "%s", loop->help);
    }
}

// Returns whether any of the actions uses vectors.
static bool remark_actions(Graph *graph, Actions actions, Standing outer, Diagnostics *remarks) {
    bool vectors = false;
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->nest && !outer.in_gang) remark_nest(graph, action->nest, remarks);
        if (action->nest) remark_dots(outer.target, action->nest, remarks);
        if (action->scratch && !action->value)
            remark_scratch(graph, action->storage, outer.in_tile, remarks);
        if (action->kind == ACTION_CHECK && outer.in_loop)
            diagnostic_remark(remarks, action->span, "a `%s` check is left in a loop",
                              error_class_name(action->source->error));
        if (action->unlikely && action->minor && action->span.source)
            diagnostic_remark(remarks, action->span,
                              "takes another pass only where the values turn out to need a shift");
        // The scheduler's own loops have no place in the source.
        bool loops = action_is_loop(action);
        Standing inner = {outer.target, outer.in_loop || loops,
                          outer.in_tile || (loops && !action->span.source),
                          outer.in_gang || action->lanes};
        bool inside = !action->minor && remark_actions(graph, action->body, inner, remarks);
        inside |= remark_actions(graph, action->otherwise, inner, remarks);
        remark_loop(action, inside, remarks);
        vectors |= inside || action->lanes || (action->nest && action->nest->tile.vector >= 0);
    }
    return vectors;
}

void schedule_remark(const Schedule *schedule, Diagnostics *remarks) {
    remark_actions(schedule->tree.graph, schedule->tree.body, (Standing){schedule->options.target},
                   remarks);
}
