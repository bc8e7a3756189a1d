// Copies a row that each iteration of a gang goes through again and again. The iterations' rows lie
// far apart, and would be gathered each time. Their own copies lie side by side:
//
//     for i in N                         for i in N
//       for k in K                         stage row over $0: F     row[$0] = p[i, $0]
//         for f in F            ->         for k in K
//           ... p[i, f] ...                  for f in F             ... row[f] ...
#include "schedule/gangs.h"

// The trailing axes of a read from `first` on, at the place of its leading ones.
typedef struct Row {
    const Node *read;
    int first;
    const Storage *copy;
} Row;

typedef struct Packer {
    Graph *graph;
    const Action *gang;
    const Facts *facts;
    Map written, inner;
    LIST(const Action *) loops; // Around the read in hand, within the iteration.
    const Stage *stage;         // That it is in, or NULL.
    LIST(Row) rows;
} Packer;

// How many loops are around the one in which `index` goes through a whole `extent`, or -1.
static int sweep_depth(const Packer *p, Sym index, Sym extent) {
    for (int a = 0; p->stage && a < p->stage->rank; a++)
        if (index == p->graph->axes[a] && p->stage->ranges[a].extent == extent)
            return p->loops.count;
    for (int depth = 0; depth < p->loops.count; depth++)
        LIST_EACH (d, p->loops.items[depth]->dimensions)
            if (index == d->offset && d->end == extent) return depth;
    return -1;
}

static bool is_fixed(const Packer *p, Sym index, Sym extent) {
    return !mentions_any(index, &p->inner, NULL) && !graph_axes_of(p->graph, index) &&
           prove_le(p->facts, p->graph->zero, index) == ANSWER_YES &&
           prove_lt(p->facts, index, extent) == ANSWER_YES;
}

static bool is_in_row(const Row *row, const Node *node) {
    if (node->kind != NODE_READ || node->frame != row->read->frame) return false;
    for (int d = 0; d < row->first; d++)
        if (node->index[d] != row->read->index[d]) return false;
    return true;
}

static void note_read(Packer *p, const Node *read) {
    const Frame *frame = read->frame;
    if (!frame || frame != frame->storage->frame || read->operand_count ||
        map_get(&p->written, frame->storage) ||
        !sym_mentions(read->offset, p->gang->dimensions.items->offset))
        return;
    LIST_EACH (row, p->rows)
        if (is_in_row(row, read)) return;
    int first = 0, outermost = p->loops.count;
    while (first < frame->shape.rank &&
           is_fixed(p, read->index[first], frame->shape.extents[first]))
        first++;
    for (int d = first; d < frame->shape.rank; d++) {
        int depth = sweep_depth(p, read->index[d], frame->shape.extents[d]);
        if (depth < outermost) outermost = depth;
    }
    if (first < frame->shape.rank && outermost > 0)
        LIST_PUSH(p->graph->arena, p->rows, (Row){read, first});
}

static void find_rows(Packer *p, Actions actions) {
    Arena *arena = p->graph->arena;
    LIST_EACH (item, actions) {
        const Action *action = *item;
        Nodes nodes = action->value ? node_all(arena, action->value) : (Nodes){0};
        LIST_EACH (node, nodes) note_read(p, *node);
        LIST_EACH (stage, action->stages) {
            p->stage = *stage;
            LIST_EACH (read, (*stage)->reads) note_read(p, *read);
            p->stage = NULL;
        }
        if (action->kind == ACTION_BIND) map_put(arena, &p->inner, action->variable, action);
        LIST_EACH (d, action->dimensions) map_put(arena, &p->inner, d->offset, action);
        bool loops = action_is_loop(action);
        if (loops) LIST_PUSH(arena, p->loops, action);
        find_rows(p, action->body);
        find_rows(p, action->otherwise);
        p->loops.count -= loops;
    }
}

static void add_copy(Packer *p, Row *row, Actions *out) {
    Graph *graph = p->graph;
    const Frame *frame = row->read->frame;
    Shape shape = {frame->shape.rank - row->first};
    Stage draft = {storage_word(graph->arena, frame->storage), shape.rank, .span = p->gang->span,
                   .facts = p->facts};
    Sym index[MAX_RANK];
    for (int d = 0; d < frame->shape.rank; d++) {
        int a = d - row->first;
        index[d] = a < 0 ? row->read->index[d] : graph->axes[a];
        if (a < 0) continue;
        shape.extents[a] = frame->shape.extents[d];
        draft.ranges[a] = range_whole(graph, shape.extents[a]);
    }
    row->copy = storage_new(graph->syms, STORAGE_LOCAL, frame->storage->name, p->gang->span,
                            frame->dtype, &shape);
    LIST_PUSH(graph->arena, draft.outputs,
              (Output){node_element(graph, row->copy, graph->axes),
                       .value = node_element(graph, frame->storage, index)});
    action_add(graph, (Action){ACTION_ALLOCATE, draft.span, p->facts, .storage = row->copy}, out);
    Action *batch = action_add(graph, (Action){ACTION_BATCH, draft.span, .facts = p->facts}, out);
    LIST_PUSH(graph->arena, batch->stages, stage_part(graph, stage_finish(graph, draft), "row"));
}

static const Node *read_copy(Graph *graph, const Node *node, void *context) {
    const Packer *p = context;
    LIST_EACH (row, p->rows) {
        if (!is_in_row(row, node)) continue;
        return node_moved(graph, node, row->copy, node->index + row->first);
    }
    return node;
}

const Action *gang_copy_rows(Graph *graph, const Action *loop) {
    Packer p = {graph, loop, .facts = action_iteration_facts(loop)};
    actions_note_writes(graph->arena, loop->body, &p.written);
    find_rows(&p, loop->body);
    if (!p.rows.count) return loop;
    Action *copy = arena_copy(graph->arena, loop, sizeof *loop);
    copy->body = (Actions){0};
    LIST_EACH (row, p.rows) add_copy(&p, row, &copy->body);
    Actions rest = actions_rewrite(loop->body, &(Rewrite){graph, read_copy, .context = &p});
    LIST_EACH (action, rest) LIST_PUSH(graph->arena, copy->body, *action);
    return copy;
}
