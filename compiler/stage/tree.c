// What builders and readers of the tree share.
#include "stage/tree.h"

Action *action_add(Graph *graph, Action model, Actions *out) {
    Action *action = arena_copy(graph->arena, &model, sizeof model);
    LIST_PUSH(graph->arena, *out, action);
    return action;
}

const Facts *action_iteration_facts(const Action *loop) {
    return facts_add_le(loop->facts, sym_add_int(loop->source->sym, 1), loop->source->count);
}

static void note_outputs(Arena *arena, const Stage *stage, Map *written) {
    LIST_EACH (output, stage->outputs)
        map_put(arena, written, output->place->frame->storage, stage);
}

bool actions_jump(Actions actions, ActionKind kind) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        bool loops = action_is_loop(action);
        if (action->kind == kind ||
            (!loops && (actions_jump(action->body, kind) || actions_jump(action->otherwise, kind))))
            return true;
    }
    return false;
}

const Stage *action_stage(const Action *action) {
    if (action->multiply) return action->multiply->stage;
    return action->nest ? action->nest->stage : action->deal ? action->deal->stage : NULL;
}

Nodes action_nodes(Graph *graph, const Action *action) {
    Nodes nodes = {0};
    Map seen = {0};
    if (action->value) node_collect(graph->arena, action->value, &seen, &nodes);
    LIST_EACH (value, action->values) node_collect(graph->arena, *value, &seen, &nodes);
    return nodes;
}

Nodes action_reads(Graph *graph, const Action *action) {
    Nodes nodes = action_nodes(graph, action), reads = {0};
    LIST_EACH (node, nodes)
        if ((*node)->kind == NODE_READ) LIST_PUSH(graph->arena, reads, *node);
    return reads;
}

Actions actions_rewrite(Actions actions, Rewrite *rewrite) {
    Arena *arena = rewrite->graph->arena;
    Actions out = {0};
    LIST_EACH (item, actions) {
        const Action *old = *item;
        Action *action = action_add(rewrite->graph, *old, &out);
        action->values = (Nodes){0}, action->stages = (Stages){0};
        if (old->value) action->value = node_rewrite(rewrite, old->value);
        LIST_EACH (value, old->values)
            LIST_PUSH(arena, action->values, node_rewrite(rewrite, *value));
        LIST_EACH (stage, old->stages)
            LIST_PUSH(arena, action->stages, stage_rewrite(*stage, rewrite));
        action->body = actions_rewrite(old->body, rewrite);
        action->otherwise = actions_rewrite(old->otherwise, rewrite);
    }
    return out;
}

void actions_note_writes(Arena *arena, Actions actions, Map *written) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action_stage(action)) note_outputs(arena, action_stage(action), written);
        LIST_EACH (stage, action->stages) note_outputs(arena, *stage, written);
        if (action->kind == ACTION_INVOKE)
            map_put(arena, written, action->source->view->frame->storage, action);
        if (action->kind == ACTION_ALLOCATE) map_put(arena, written, action->storage, action);
        actions_note_writes(arena, action->body, written);
        actions_note_writes(arena, action->otherwise, written);
    }
}

int tile_copies(const RegisterTile *tile, AxisSet axes) {
    int copies = 1;
    for (int a = 0; a < MAX_AXES; a++)
        if (axes & AXIS(a)) copies *= tile->copies[a];
    return copies;
}

int tile_transposed_axis(const Graph *graph, const RegisterTile *tile, const Node *read) {
    if (tile->vector < 0 || read_walk(graph, read, tile->vector) != WALK_SCATTERED) return -1;
    Sym stride = read_stride(graph, read, tile->vector);
    if (!stride || graph_axes_of(graph, stride) || read->operand_count) return -1;
    for (int a = 0; a < MAX_AXES; a++)
        if (tile->copies[a] == tile->lanes && !(tile->spread & AXIS(a)) &&
            read_walk(graph, read, a) == WALK_DENSE)
            return a;
    return -1;
}
