// Trades scratch for work. A softmax down columns keeps its exponentials until their sums are
// known, which is a whole column for each lane of a tile. Computed twice, they take no memory:
//
//     %2[$0, $1] = exp(...),  %3[$1] = add of exp(...)            %3[$1] = add of exp(...)
//     y[$0, $1] = %2[$0, $1] / %3[$1]                      ->     y[$0, $1] = exp(...) / %3[$1]
#include "schedule/scheduler.h"

static const Node *put_definition(Graph *graph, const Node *node, void *context) {
    const Output *definition = context;
    const Node *place = definition->place;
    if (node->kind != NODE_READ || node->frame != place->frame || node->operand_count) return node;
    Rewrite move = node_substitution(graph, place->frame->shape.rank, place->index, node->index);
    return node_rewrite(&move, definition->value);
}

// Whether an output fills all of its storage, each element with a value that follows from its
// index.
static bool is_definition(const Graph *graph, const Stage *stage, const Output *output) {
    const Node *place = output->place;
    AxisSet axes = 0;
    for (int d = 0; d < place->frame->shape.rank; d++) {
        int axis = index_axis(graph, place->index[d], &(int64_t){0});
        if (axis < 0 || place->index[d] != graph->axes[axis]) return false;
        axes |= AXIS(axis);
    }
    return !output->combine && !place->view && !stage->ordered && !(output->value->axes & ~axes) &&
           axes & (axes - 1);
}

// Whether `reader`, which has just been given a definition, overwrites nothing that it has yet to
// read.
static bool reads_before_writing(Graph *graph, const Stage *reader) {
    Contacts contacts = stage_contacts(graph, reader, reader);
    LIST_EACH (c, contacts)
        if (c->conflict && c->first_output && !c->second_output &&
            (reader->reduced || reader->ordered || !read_same(c->first, c->second)))
            return false;
    return true;
}

static bool overwrites_inputs(Graph *graph, const Stage *stage, const Node *value) {
    Nodes nodes = node_all(graph->arena, value);
    LIST_EACH (node, nodes)
        if ((*node)->kind == NODE_READ && stage_writes(stage, (*node)->frame->storage)) return true;
    return false;
}

// Puts output `o` of stage `number` into its readers and drops it, unless one of them cannot take
// it.
static bool inline_output(Scheduler *s, Stages *stages, int number, int o) {
    Graph *graph = s->graph;
    Output *definition = &stages->items[number]->outputs.items[o];
    const Storage *storage = definition->place->frame->storage;
    Stages result = {0};
    bool stale = false; // What the value is made of has changed.
    for (int i = 0; i < stages->count; i++) {
        const Stage *stage = stages->items[i];
        if (i != number && stage_writes(stage, storage)) return false;
        if (stage_reads(stage, storage)) {
            if (i <= number || stale) return false;
            stage = stage_rewrite(stage, &(Rewrite){graph, put_definition, .context = definition});
            if (stage_reads(stage, storage) || stage->cost > s->tuning->merged_cost ||
                !reads_before_writing(graph, stage))
                return false;
        }
        stale |= i >= number && overwrites_inputs(graph, stage, definition->value);
        if (i == number) {
            Stage draft = *stage_copy(graph, stage);
            draft.outputs.items[o] = draft.outputs.items[--draft.outputs.count];
            stage = draft.outputs.count ? stage_finish(graph, draft) : NULL;
        }
        if (stage) LIST_PUSH(graph->arena, result, stage);
    }
    *stages = result;
    return true;
}

static bool inline_one(Scheduler *s, Stages *stages, const Map *own) {
    for (int i = 0; i < stages->count; i++) {
        const Stage *stage = stages->items[i];
        for (int o = 0; o < stage->outputs.count; o++) {
            const Output *output = &stage->outputs.items[o];
            if (map_get(own, output->place->frame->storage) &&
                is_definition(s->graph, stage, output) && inline_output(s, stages, i, o))
                return true;
        }
    }
    return false;
}

Stages stages_recompute(Scheduler *s, Stages stages, const Map *own) {
    Stages parts = {0};
    if (!inline_one(s, &stages, own)) return parts;
    while (inline_one(s, &stages, own)) continue;
    LIST_EACH (stage, stages)
        LIST_PUSH(s->graph->arena, parts, stage_part(s->graph, *stage, "again"));
    return parts;
}
