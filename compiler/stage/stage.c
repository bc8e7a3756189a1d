// Building and rewriting stages, and finding where two of them touch the same memory.
#include "stage/stage.h"

Stage *stage_copy(Graph *graph, const Stage *stage) {
    Stage *copy = arena_copy(graph->arena, stage, sizeof *stage);
    copy->outputs.capacity = stage->outputs.count;
    copy->outputs.items = arena_copy(graph->arena, stage->outputs.items,
                                     sizeof(Output) * (size_t)stage->outputs.count);
    copy->prefetches.capacity = stage->prefetches.count; // So that a push copies them.
    return copy;
}

Stage *stage_part(Graph *graph, const Stage *stage, const char *part) {
    Stage *copy = stage_copy(graph, stage);
    copy->name = arena_format(graph->arena, "%s/%s", stage->name, part);
    return copy;
}

int stage_members(const Stage *scan) { return scan->combiner ? scan->combiner->results.count : 1; }

const Node *stage_member(const Stage *scan, int member) {
    const Node *value = scan->outputs.items->value;
    return scan->combiner ? value->operands[member] : value;
}

int stage_combiner_cost(const Stage *scan) {
    if (!scan->combiner) return op_info(OP_ADD)->cost;
    int cost = 0;
    BLOCK_EACH (step, scan->combiner->body) cost += op_info(step->op)->cost;
    return cost;
}

Stage *stage_finish(Graph *graph, Stage draft) {
    Map seen = {0};
    draft.nodes = draft.reads = (Nodes){0};
    LIST_EACH (output, draft.outputs) {
        node_collect(graph->arena, output->value, &seen, &draft.nodes);
        for (int i = 0; output->finish && i < output->finish->operand_count; i++)
            if (output->finish->operands[i]->kind == NODE_READ &&
                output->finish->operands[i] != output->result)
                node_collect(graph->arena, output->finish->operands[i], &seen, &draft.nodes);
        for (int i = 0; i < output->place->operand_count; i++)
            node_collect(graph->arena, output->place->operands[i], &seen, &draft.nodes);
    }
    draft.bordered = draft.chained = false;
    draft.cost = draft.outputs.count + (draft.combiner ? stage_combiner_cost(&draft) : 0);
    LIST_EACH (item, draft.nodes) {
        const Node *node = *item;
        if (node->kind == NODE_READ) LIST_PUSH(graph->arena, draft.reads, node);
        draft.bordered |= node_is_border(node);
        draft.chained |= node_is_dot(node) && node_is_dot(node->operands[2]) &&
                         node_is_dot(node->operands[2]->operands[2]);
        if (node->axes) draft.cost += node->kind == NODE_COMPUTE ? op_info(node->op)->cost : 1;
    }
    return stage_copy(graph, &draft);
}

Stage *stage_map(Graph *graph, const Stage *like, const char *part, AxisSet axes, const Node *place,
                 const Node *value) {
    Stage draft = {like->name, like->rank, .span = like->span, .facts = like->facts};
    for (int a = 0; a < like->rank; a++) {
        draft.ranges[a] = like->ranges[a];
        if (axes & AXIS(a)) continue;
        // The value cannot be read at the start of an empty axis.
        Sym extent = draft.ranges[a].extent;
        bool may_lack = value->axes & AXIS(a) && sym_range(extent).low < 1;
        draft.ranges[a].extent = may_lack ? sym_min(extent, graph->one) : graph->one;
        draft.ranges[a].nominal = graph->one;
    }
    LIST_PUSH(graph->arena, draft.outputs, (Output){.place = place, .value = value});
    return stage_part(graph, stage_finish(graph, draft), part);
}

const Node *stage_scratch(Graph *graph, const Stage *stage, AxisSet axes, const char *name,
                          DType dtype) {
    Shape shape = {0};
    Sym index[MAX_AXES];
    for (int a = 0; a < stage->rank; a++) {
        if (!(axes & stage_axes(stage) & AXIS(a))) continue;
        index[shape.rank] = sym_sub(graph->axes[a], stage->ranges[a].start);
        shape.extents[shape.rank++] = stage->ranges[a].extent;
    }
    return node_element(
        graph, storage_new(graph->syms, STORAGE_LOCAL, name, stage->span, dtype, &shape), index);
}

Stage *stage_rewrite(const Stage *stage, Rewrite *rewrite) {
    Graph *graph = rewrite->graph;
    Stage draft = *stage;
    draft.outputs.count = draft.outputs.capacity = 0;
    LIST_EACH (old, stage->outputs) {
        Output output = *old;
        output.place = node_rewrite(rewrite, old->place);
        output.value = node_rewrite(rewrite, old->value);
        LIST_PUSH(graph->arena, draft.outputs, output);
    }
    return stage_finish(graph, draft);
}

static const Node *forward(Graph *graph, const Node *node, void *context) {
    (void)graph;
    const Stage *writer = context;
    LIST_EACH (output, writer->outputs)
        if (node->kind == NODE_READ && read_same(node, output->place)) return output->value;
    return node;
}

Rewrite stage_forwarding(Graph *graph, const Stage *writer) {
    return (Rewrite){graph, forward, .context = (void *)writer};
}

Stage *stage_substitute(Graph *graph, const Stage *stage, int count, const Sym *from,
                        const Sym *to) {
    Rewrite rewrite = node_substitution(graph, count, from, to);
    Stage *result = stage_rewrite(stage, &rewrite);
    for (AxisRange *range = result->ranges; range < result->ranges + stage->rank; range++) {
        range->start = sym_substitute(range->start, count, from, to);
        range->extent = sym_substitute(range->extent, count, from, to);
        range->nominal = sym_substitute(range->nominal, count, from, to);
    }
    return result;
}

Stage *stage_side_by_side(Graph *graph, const Stage *first, const Stage *second) {
    if (!stage_same_box(first, second) ||
        first->outputs.count + second->outputs.count > MAX_OUTPUTS)
        return NULL;
    Stage *both = stage_copy(graph, first);
    LIST_EACH (output, second->outputs) LIST_PUSH(graph->arena, both->outputs, *output);
    return stage_finish(graph, *both);
}

Stage *stage_permute(Graph *graph, const Stage *stage, const int *to) {
    Sym variables[MAX_AXES];
    for (int a = 0; a < stage->rank; a++) variables[a] = graph->axes[to[a]];
    Stage *result = stage_substitute(graph, stage, stage->rank, graph->axes, variables);
    result->reduced = result->ordered = 0;
    for (int a = 0; a < stage->rank; a++) {
        result->ranges[to[a]] = stage->ranges[a];
        if (stage->reduced & AXIS(a)) result->reduced |= AXIS(to[a]);
        if (stage->ordered & AXIS(a)) result->ordered |= AXIS(to[a]);
    }
    return result;
}

// Whether stepping `outer` moves an index exactly as far as running through `inner` does.
static bool continues(const Graph *graph, const Stage *stage, const Node *node, int outer,
                      int inner) {
    if (!node->offset) return true;
    Sym far = sym_coefficient(node->offset, graph->axes[outer]);
    Sym near = sym_coefficient(node->offset, graph->axes[inner]);
    return far && near && !graph_axes_of(graph, near) &&
           far == sym_mul(near, stage->ranges[inner].extent);
}

static bool can_collapse(const Graph *graph, const Stage *stage, int outer, int inner) {
    AxisSet pair = AXIS(outer) | AXIS(inner), reduced = stage->reduced & pair;
    if ((stage_axes(stage) & ~stage->ordered & pair) != pair || (reduced && reduced != pair))
        return false;
    LIST_EACH (node, stage->nodes)
        if (!continues(graph, stage, *node, outer, inner)) return false;
    LIST_EACH (output, stage->outputs)
        if (!continues(graph, stage, output->place, outer, inner)) return false;
    return true;
}

const Stage *stage_collapse(Graph *graph, const Stage *stage) {
    for (int inner = stage->rank - 1; inner >= 0; inner--) {
        for (int outer = 0; outer < stage->rank; outer++) {
            if (outer == inner || !can_collapse(graph, stage, outer, inner)) continue;
            Stage *joined = stage_copy(graph, stage);
            AxisRange *gone = &joined->ranges[outer], *kept = &joined->ranges[inner];
            kept->extent = sym_mul(kept->extent, gone->extent);
            kept->nominal = sym_mul(kept->nominal, gone->nominal);
            gone->extent = gone->nominal = graph->one;
            return stage_collapse(graph, joined);
        }
    }
    return stage;
}

bool stage_same_box(const Stage *a, const Stage *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->ranges[axis].extent != b->ranges[axis].extent) return false;
    return true;
}

bool stage_is_plain(const Stage *stage) {
    LIST_EACH (output, stage->outputs)
        if (output->place->operand_count) return false;
    return !stage->running && !stage->ordered;
}

bool stage_is_map(const Stage *stage) {
    return stage->outputs.count == 1 && !stage->reduced && stage_is_plain(stage);
}

Stage *stage_total(Graph *graph, const Stage *like, AxisRange range, Sym most) {
    // A place may still name an axis of one point, which the total does not have.
    Sym starts[MAX_AXES];
    for (int a = 0; a < like->rank; a++) starts[a] = like->ranges[a].start;
    Rewrite pin = node_substitution(graph, like->rank, graph->axes, starts);
    Stage total = {like->name, .rank = 1, .reduced = AXIS(0), .span = like->span,
                   .facts = like->facts};
    total.ranges[0] = range;
    LIST_EACH (whole, like->outputs) {
        if (!whole->combine) continue;
        Output output = *whole;
        output.place = node_rewrite(&pin, whole->place);
        if (whole->finish) {
            output.finish = node_rewrite(&pin, whole->finish);
            output.result = node_rewrite(&pin, whole->result);
        }
        const Storage *partials = storage_new(graph->syms, STORAGE_LOCAL, "partials", like->span,
                                              whole->value->dtype, &(Shape){1, {most}});
        output.value = node_element(graph, partials, graph->axes);
        LIST_PUSH(graph->arena, total.outputs, output);
    }
    return stage_part(graph, stage_finish(graph, total), "total");
}

Sym stage_at_start(const Graph *graph, const Stage *stage, Sym index) {
    Sym starts[MAX_AXES];
    for (int a = 0; a < stage->rank; a++) starts[a] = stage->ranges[a].start;
    return sym_substitute(index, stage->rank, graph->axes, starts);
}

AxisSet stage_axes(const Stage *stage) {
    AxisSet axes = 0;
    for (int a = 0; a < stage->rank; a++)
        if (!sym_is(stage->ranges[a].extent, 1)) axes |= AXIS(a);
    return axes;
}

int stage_loop_order(const Stage *stage, int vector, int *order) {
    int count = 0;
    for (int reduced = 0; reduced < 2; reduced++) {
        AxisSet axes = reduced ? stage->reduced : ~stage->reduced;
        for (int a = 0; a < stage->rank; a++)
            if (axes & AXIS(a) && a != vector && !sym_is(stage->ranges[a].extent, 1))
                order[count++] = a;
        if (vector >= 0 && axes & AXIS(vector)) order[count++] = vector;
    }
    return count;
}

int64_t stage_bound(const Stage *stage, int axis) {
    Int128 high = prove_high(stage->facts, stage->ranges[axis].extent);
    return high < 0 ? 0 : high > SIZE_LIMIT ? SIZE_LIMIT : (int64_t)high;
}

Sym stage_points(const Graph *graph, const Stage *stage, AxisSet axes) {
    Sym points = graph->one;
    for (int a = 0; a < stage->rank; a++)
        if (axes & AXIS(a)) points = sym_mul(points, stage->ranges[a].nominal);
    return points;
}

// The place, or the read, that lies `count` elements past `access`; or NULL.
static const Node *find_neighbour(const Stage *stage, const Node *access, bool is_place,
                                  int count) {
    Node moved = *access;
    moved.offset = sym_add_int(access->offset, (Int128)count * dtype_bytes(access->dtype));
    for (int i = 0; i < (is_place ? stage->outputs.count : stage->reads.count); i++) {
        const Node *other = is_place ? stage->outputs.items[i].place : stage->reads.items[i];
        if (read_same(other, &moved)) return other;
    }
    return NULL;
}

bool stage_find_quad(const Graph *graph, const Stage *stage, const Node *access, bool is_place,
                     int axis, const Node **quad) {
    if (axis < 0 || (is_place ? stage->outputs.count : stage->reads.count) < QUAD ||
        (is_place && (stage->ordered || stage->reduced)) || dtype_bytes(access->dtype) != 4 ||
        access->operand_count || read_walk(graph, access, axis) != WALK_SCATTERED)
        return false;
    Sym stride = read_stride(graph, access, axis);
    if (!stride || graph_axes_of(graph, stride)) return false;
    int before = 0;
    while (find_neighbour(stage, access, is_place, -before - 1)) before++;
    for (int m = 0; m < QUAD; m++) {
        // Another node may be the same element, in another frame.
        int shift = m - before % QUAD;
        const Node *member = shift ? find_neighbour(stage, access, is_place, shift) : access;
        if (!member) return false;
        if (quad) quad[m] = member;
    }
    return true;
}

Nodes stage_accesses(Graph *graph, const Stage *stage) {
    Nodes accesses = {0};
    LIST_EACH (output, stage->outputs) LIST_PUSH(graph->arena, accesses, output->place);
    LIST_EACH (read, stage->reads) LIST_PUSH(graph->arena, accesses, *read);
    return accesses;
}

bool stage_is_loose(Graph *graph, const Stage *stage) {
    Nodes accesses = stage_accesses(graph, stage);
    LIST_EACH (access, accesses)
        if ((*access)->axes && read_is_loose(*access)) return true;
    return false;
}

bool stage_gathers(const Graph *graph, const Stage *stage, int vector) {
    LIST_EACH (read, stage->reads)
        if (read_walk(graph, *read, vector) == WALK_SCATTERED) return true;
    return false;
}

bool stage_writes(const Stage *stage, const Storage *storage) {
    LIST_EACH (output, stage->outputs)
        if (output->place->frame->storage == storage) return true;
    return false;
}

bool stage_reads(const Stage *stage, const Storage *storage) {
    LIST_EACH (read, stage->reads)
        if ((*read)->frame->storage == storage) return true;
    return false;
}

bool stage_touches(const Stage *stage, const Storage *storage) {
    return stage_reads(stage, storage) || stage_writes(stage, storage);
}

bool stages_touch(Stages stages, const Storage *storage) {
    LIST_EACH (stage, stages)
        if (stage_touches(*stage, storage)) return true;
    return false;
}

// A stage's places, then its reads.
static const Node *access_at(const Stage *stage, int number, const Output **output) {
    int places = stage->outputs.count;
    *output = number < places ? &stage->outputs.items[number] : NULL;
    return *output ? (*output)->place : stage->reads.items[number - places];
}

static Contacts find_contacts(Graph *graph, const Stage *first, const Stage *second,
                              bool one_conflict) {
    Contacts contacts = {0};
    for (int i = 0; i < first->outputs.count + first->reads.count; i++) {
        Contact c = {0};
        c.first = access_at(first, i, &c.first_output);
        int others = second->outputs.count;
        if (c.first_output || !one_conflict) others += second->reads.count;
        for (int j = 0; j < others; j++) {
            c.second = access_at(second, j, &c.second_output);
            if (c.first->frame->storage != c.second->frame->storage) continue;
            const View *a = c.first->view, *b = c.second->view;
            c.conflict = (c.first_output || c.second_output) &&
                         !(a && b && view_disjoint(second->facts, a, b));
            if (c.conflict || !one_conflict) LIST_PUSH(graph->arena, contacts, c);
            if (c.conflict && one_conflict) return contacts;
        }
    }
    return contacts;
}

Contacts stage_contacts(Graph *graph, const Stage *first, const Stage *second) {
    return find_contacts(graph, first, second, false);
}

bool stage_conflicts(Graph *graph, const Stage *first, const Stage *second) {
    return find_contacts(graph, first, second, true).count > 0;
}

int index_axis(const Graph *graph, Sym index, int64_t *step) {
    AxisSet axes = graph_axes_of(graph, index);
    if (__builtin_popcount(axes) != 1 || graph_is_gathered(graph, index)) return -1;
    int axis = __builtin_ctz(axes);
    Sym coefficient = sym_coefficient(index, graph->axes[axis]);
    return coefficient && sym_is_constant(coefficient, step) ? axis : -1;
}

bool index_bounds(const Graph *graph, const Stage *stage, Sym index, Sym *low, Sym *high) {
    Sym corners[2][MAX_AXES];
    for (int a = 0; a < stage->rank; a++) {
        const AxisRange *range = &stage->ranges[a];
        Sym coefficient = sym_coefficient(index, graph->axes[a]);
        int64_t step = 0;
        if (!coefficient || !sym_is_constant(coefficient, &step)) return false;
        corners[step < 0][a] = range->start;
        corners[step >= 0][a] = sym_add_int(range_end(range), -1);
    }
    *low = sym_substitute(index, stage->rank, graph->axes, corners[0]);
    *high = sym_substitute(index, stage->rank, graph->axes, corners[1]);
    return true;
}
