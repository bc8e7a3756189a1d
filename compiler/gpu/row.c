// The stages of a single row. Storage that only they use shrinks to that row, and what a thread
// needs only at its own points can be held in its registers:
//
//     %1[$0] = maximum of x[$0, $1]                 t[$1] = x[row, $1]
//     y[$0, $1] = x[$0, $1] - %1[$0]        ->      %1[0] = maximum of t[$1]
//                                                   y[row, $1] = t[$1] - %1[0]
#include "gpu/row.h"

Rows rows_of(Graph *graph, const Stage *stage, AxisSet inner) {
    AxisSet axes = stage_axes(stage), dense = AXIS(batch_dense_axis(graph, stage));
    const AxisSet parts[] = {axes & ~inner & ~dense, dense & ~inner, axes & inner & ~dense,
                             dense & inner, ~axes};
    int to[MAX_AXES], count = 0;
    for (int p = 0; p < COUNT_OF(parts); p++)
        for (int a = 0; a < stage->rank; a++)
            if (parts[p] & AXIS(a)) to[a] = count++;
    Rows rows = {.outer = __builtin_popcount(axes & ~inner)};
    LIST_PUSH(graph->arena, rows.stages, stage_permute(graph, stage, to));
    return rows;
}

// A stage whose ranges join the inner axes that none of the stages tells apart.
static const Stage *collapse(Graph *graph, Stages stages, int outer) {
    Stage all = {0};
    LIST_EACH (stage, stages)
        if ((*stage)->rank > all.rank) all = **stage;
    all.outputs.count = all.outputs.capacity = 0;
    all.reduced = 0, all.ordered = AXIS(outer) - 1;
    LIST_EACH (stage, stages)
        LIST_EACH (output, (*stage)->outputs) LIST_PUSH(graph->arena, all.outputs, *output);
    return stage_collapse(graph, stage_finish(graph, all));
}

static Stage *with_ranges(Graph *graph, const Stage *stage, const Stage *model) {
    Stage *copy = stage_copy(graph, stage);
    for (int a = 0; a < copy->rank; a++) copy->ranges[a] = model->ranges[a];
    return copy;
}

static bool is_row_number(const Layout *l, Sym index) {
    for (int a = 0; a < l->rows.outer; a++)
        if (index == l->s->graph->axes[a]) return true;
    return false;
}

// The dimensions of an access that only number the rows; 0 unless each outer axis has one.
static unsigned row_dimensions(const Layout *l, const Node *access) {
    unsigned dimensions = 0;
    AxisSet found = 0;
    for (int d = 0; d < access->frame->shape.rank; d++)
        if (is_row_number(l, access->index[d]))
            dimensions |= 1u << d, found |= graph_axes_of(l->s->graph, access->index[d]);
    bool all = access->frame == access->frame->storage->frame && found == AXIS(l->rows.outer) - 1;
    return all ? dimensions | 1u << MAX_RANK : 0;
}

Nodes row_accesses(Graph *graph, Stages stages, const Storage *storage) {
    Nodes found = {0};
    LIST_EACH (stage, stages) {
        Nodes accesses = stage_accesses(graph, *stage);
        LIST_EACH (access, accesses)
            if (!storage || (*access)->frame->storage == storage)
                LIST_PUSH(graph->arena, found, *access);
    }
    return found;
}

// Storage that cannot shrink to a row is allocated whole.
static void shrink(Layout *l, Stages stages, Actions *out) {
    Graph *graph = l->s->graph;
    Nodes all = row_accesses(graph, stages, NULL);
    LIST_EACH (first, all) {
        const Storage *storage = (*first)->frame->storage, *smaller = storage;
        if (!map_get(&l->rows.own, storage) || map_get(&l->smaller, storage)) continue;
        unsigned dimensions = row_dimensions(l, *first);
        Nodes accesses = row_accesses(graph, stages, storage);
        LIST_EACH (access, accesses)
            for (int d = 0; d <= MAX_RANK; d++)
                if (row_dimensions(l, *access) != dimensions ||
                    (d < MAX_RANK && dimensions & 1u << d &&
                     (*access)->index[d] != (*first)->index[d]))
                    dimensions = 0;
        // A thread's own column would not lie beside its neighbours'.
        LIST_EACH (access, accesses)
            if (l->rows.are_columns && (*access)->axes >> l->rows.outer) dimensions = 0;
        Shape shape = storage->frame->shape;
        for (int d = 0; d < shape.rank; d++)
            if (dimensions & 1u << d) shape.extents[d] = graph->one;
        if (dimensions)
            smaller = storage_new(graph->syms, STORAGE_LOCAL, storage->name, storage->span,
                                  storage->frame->dtype, &shape);
        else
            add_scratch(l->s, storage, l->model->facts, out);
        map_put(graph->arena, &l->smaller, storage, smaller);
    }
}

typedef struct Entering {
    const Layout *layout;
    Row *row;
} Entering;

static const Node *in_smaller(Graph *graph, const Node *node, void *context) {
    const Entering *e = context;
    const Storage *smaller =
        node->frame ? map_get(&e->layout->smaller, node->frame->storage) : NULL;
    if (!smaller || smaller == node->frame->storage) return node;
    bool is_new = true;
    LIST_EACH (storage, e->row->storages) is_new &= *storage != smaller;
    if (is_new) LIST_PUSH(graph->arena, e->row->storages, smaller);
    Node moved = *node;
    for (int d = 0; d < node->frame->shape.rank; d++)
        if (is_row_number(e->layout, node->index[d])) moved.index[d] = graph->zero;
    return node_moved(graph, node, smaller, moved.index);
}

Row row_enter(const Layout *l, Stages stages) {
    Graph *graph = l->s->graph;
    Row row = {0};
    Rewrite rewrite = {graph, in_smaller, .context = &(Entering){l, &row}};
    LIST_EACH (stage, stages) {
        Stage *own =
            stage_substitute(graph, stage_rewrite(with_ranges(graph, *stage, l->model), &rewrite),
                             l->rows.outer, graph->axes, l->variables);
        for (int a = 0; a < l->rows.outer; a++)
            own->ranges[a].extent = own->ranges[a].nominal = graph->one;
        LIST_PUSH(graph->arena, row.stages, own);
    }
    return row;
}

bool row_streams(const Layout *l, const Node *access) {
    for (int a = 0; a < l->rows.outer; a++)
        if (!sym_mentions(access->offset, l->variables[a]) && !access->operand_count) return false;
    return access->axes & AXIS(l->last);
}

static const Node *to_copy(Graph *graph, const Node *node, void *context) {
    (void)graph;
    const Stage *copies = context;
    LIST_EACH (output, copies->outputs)
        if (node->kind == NODE_READ && read_same(node, output->value)) return output->place;
    return node;
}

// Gives what several stages read a copy, which a new first stage makes.
static void copy_inputs(const Layout *l, Row *row) {
    Graph *graph = l->s->graph;
    Stage copies = {0};
    Nodes reads = {0};
    LIST_EACH (stage, row->stages) {
        LIST_EACH (item, (*stage)->reads) {
            const Node *read = *item;
            bool again = false, written = false;
            LIST_EACH (earlier, reads) again |= read_same(*earlier, read);
            LIST_EACH (other, row->stages)
                written |= other < row->stages.items + row->stages.count - 1 &&
                           stage_writes(*other, read->frame->storage);
            if (!again || written || read->operand_count || !row_streams(l, read) ||
                to_copy(graph, read, &copies) != read || copies.outputs.count == MAX_OUTPUTS)
                continue;
            const Node *place =
                stage_scratch(graph, *stage, ~0u, read->frame->storage->name, read->dtype);
            if (!copies.name)
                copies = *stage_map(graph, *stage, "held", ~0u, place, read),
                copies.outputs.count = 0;
            LIST_PUSH(graph->arena, copies.outputs, (Output){.place = place, .value = read});
            LIST_PUSH(graph->arena, row->storages, place->frame->storage);
        }
        LIST_EACH (read, (*stage)->reads) LIST_PUSH(graph->arena, reads, *read);
    }
    if (!copies.name) return;
    Stages stages = {0};
    LIST_PUSH(graph->arena, stages, stage_finish(graph, copies));
    Rewrite rewrite = {graph, to_copy, .context = &copies};
    LIST_EACH (stage, row->stages) {
        Stage draft = *stage_copy(graph, *stage);
        LIST_EACH (output, draft.outputs) output->value = node_rewrite(&rewrite, output->value);
        LIST_PUSH(graph->arena, stages, stage_finish(graph, draft));
    }
    row->stages = stages;
}

// Storage is held if every access is of the thread's own point, and the first is a write.
Row row_hold(const Layout *l, Row row) {
    Graph *graph = l->s->graph;
    row.storages.capacity = row.storages.count; // So that a push copies them.
    copy_inputs(l, &row);
    int *live = NEW_ARRAY(graph->arena, int, row.stages.count);
    LIST_EACH (storage, row.storages) {
        Nodes accesses = row_accesses(graph, row.stages, *storage);
        bool holds = accesses.items[0]->axes & AXIS(l->last);
        LIST_EACH (access, accesses)
            holds &= read_same(*access, accesses.items[0]) && !(*access)->operand_count;
        const Stage **first = row.stages.items;
        assert(first);
        while (!stages_touch((Stages){first, 1}, *storage)) first++;
        if (!holds || stage_reads(*first, *storage)) continue;
        map_put(graph->arena, &row.held, *storage, *storage);
        Stages stages = row.stages;
        for (int i = 1; i < stages.count; i++) {
            if (stages_touch((Stages){stages.items, i}, *storage) &&
                stages_touch((Stages){stages.items + i, stages.count - i}, *storage))
                live[i] += dtype_bytes((*storage)->frame->dtype);
            if (live[i] > row.held_bytes) row.held_bytes = live[i];
        }
    }
    LIST_EACH (kept, l->across.kept) {
        map_put(graph->arena, &row.held, *kept, *kept);
        row.held_bytes += dtype_bytes((*kept)->frame->dtype);
    }
    return row;
}

Layout row_lay_out(Scheduler *s, Rows rows, Actions *out) {
    Graph *graph = s->graph;
    Across across = across_take(s, &rows, out);
    Layout l = {s, rows, stages_recompute(s, rows.stages, &rows.own), .across = across};
    if (!l.again.count) l.again = rows.stages;
    if (rows.are_columns) l.rows.stages = l.again;
    Stage *model = stage_copy(graph, collapse(graph, rows.stages, rows.outer));
    model->name = rows.stages.items[rows.stages.count - 1]->name;
    l.model = model;
    AxisSet inner = stage_axes(model) & -AXIS(rows.outer);
    l.last = 31 - __builtin_clz(inner), l.points = stage_points(graph, model, inner);
    for (int a = 0; a < rows.outer; a++)
        l.variables[a] = graph_variable(graph, "row", 0, SIZE_LIMIT);
    shrink(&l, l.rows.stages, out);
    return l;
}
