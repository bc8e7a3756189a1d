// Brings a product into the one form that tiles take: an axis of rows, one of columns, one that is
// reduced, and any others as a batch. Axes that play the same part are joined, by division where
// memory tells them apart. So a convolution's `x[$0 + $3, $1 + $4] * w[$3, $4, $2]` becomes
//
//     x[$1 // W + $4 // 3, $1 % W + $4 % 3] * w[$4, $2]
#include "gpu/product.h"

enum {
    LONG_SIDE = 128,      // A matrix with this many rows gains little from having more.
    MOST_PART_BYTES = 32, // Of all the parts at one point, for their buffers to fit.
};

// Gives `map`'s one read of the product's results, and the product's axis for each of its own.
static const Node *match_axes(Graph *graph, const Stage *product, const Stage *map, Sym *to) {
    const Node *place = product->outputs.items->place, *read = NULL;
    LIST_EACH (each, map->reads)
        if ((*each)->frame == place->frame && !(*each)->operand_count) read = *each;
    if (!read || read->dtype != place->dtype) return NULL;
    AxisSet own = 0, other = 0;
    for (int b = 0; b < map->rank; b++) to[b] = graph->zero;
    for (int d = 0; d < read->frame->shape.rank; d++) {
        int a = index_axis(graph, place->index[d], &(int64_t){0});
        int b = index_axis(graph, read->index[d], &(int64_t){0});
        if (a < 0 || b < 0 || own & AXIS(a) || other & AXIS(b)) continue;
        if (prove_eq(map->facts, product->ranges[a].extent, map->ranges[b].extent) != ANSWER_YES)
            return NULL;
        to[b] = graph->axes[a], own |= AXIS(a), other |= AXIS(b);
    }
    bool all = !(stage_axes(product) & ~product->reduced & ~own) && !(stage_axes(map) & ~other);
    bool same = sym_substitute(read->offset, map->rank, graph->axes, to) == place->offset;
    return all && same ? read : NULL;
}

bool form_can_finish(Graph *graph, const Stage *product, const Stage *map) {
    Sym to[MAX_AXES];
    if (map->reduced || !stage_is_plain(map) || map->outputs.count + 2 > MAX_OUTPUTS) return false;
    const Node *read = match_axes(graph, product, map, to);
    if (!read) return false;
    Contacts contacts = stage_contacts(graph, product, map);
    LIST_EACH (contact, contacts)
        if (contact->conflict && !(contact->first_output && read_same(contact->second, read)))
            return false;
    return true;
}

static Stage *combine(Graph *graph, const Stage *product, const Stage *map, bool kept,
                      const Node *total) {
    const Output *sum = product->outputs.items;
    Output result = {sum->place, total};
    if (sum->resume) result.value = NODE(graph, sum->combine, total->dtype, total, sum->place);
    if (sum->finish) result.value = node_replace(graph, sum->finish, sum->result, result.value);
    Stage draft = *product;
    draft.outputs.count = draft.outputs.capacity = 0;
    LIST_PUSH(graph->arena, draft.outputs,
              (Output){sum->place, sum->value, .combine = sum->combine});
    if (map) {
        Sym to[MAX_AXES];
        match_axes(graph, product, map, to);
        const Stage *moved = stage_substitute(graph, map, map->rank, graph->axes, to);
        Rewrite rewrite = stage_forwarding(graph, &(Stage){.outputs = {&result, 1}});
        LIST_EACH (output, moved->outputs) {
            kept &= !read_same(output->place, sum->place);
            LIST_PUSH(graph->arena, draft.outputs,
                      (Output){output->place, .value = node_rewrite(&rewrite, output->value)});
        }
        draft.name = map->name, draft.facts = map->facts;
    }
    if (kept || !map) LIST_PUSH(graph->arena, draft.outputs, result);
    draft.outputs.items[0].place = draft.outputs.items[1].place;
    return stage_finish(graph, draft);
}

Stage *form_sum(Graph *graph, const Stage *whole, const Node *place) {
    Stage draft = *stage_copy(graph, whole);
    draft.outputs.count = 1, draft.outputs.items->place = place;
    return stage_finish(graph, draft);
}

Stage *form_finish(Graph *graph, const Form *form, const Stage *whole, const Node *place) {
    Stage draft = *whole;
    draft.outputs.items++, draft.outputs.count--, draft.reduced = 0;
    draft.ranges[form->depth] = range_whole(graph, graph->one);
    Rewrite rewrite = {.graph = graph};
    map_put(graph->arena, &rewrite.done, form->total, place);
    return stage_rewrite(&draft, &rewrite);
}

bool form_is_matrix(const Graph *graph, const Node *node) {
    if (node->kind == NODE_COMPUTE && node->op == OP_CONVERT) node = node->operands[0];
    if (node->kind != NODE_READ || node->operand_count) return false;
    for (int a = 0; a < MAX_AXES; a++) {
        Sym stride = read_stride(graph, node, a);
        if (!stride || graph_axes_of(graph, stride)) return false;
    }
    return true;
}

// The parts are the largest subexpressions that do not vary along both sides. False if that leaves
// a read or an index which does.
static bool collect_parts(Arena *arena, Form *form, const Node *node, Map *seen) {
    AxisSet rows = AXIS(form->factors[0].axis), columns = AXIS(form->factors[1].axis);
    if (map_get(seen, node) || !(node->axes & (rows | columns | form->whole->reduced))) return true;
    map_put(arena, seen, node, node);
    if (!(node->axes & rows && node->axes & columns)) {
        LIST_PUSH(arena, form->factors[(node->axes & columns) != 0].parts, node);
        return true;
    }
    for (int i = 0; i < node->operand_count; i++)
        if (!collect_parts(arena, form, node->operands[i], seen)) return false;
    return node->kind == NODE_COMPUTE;
}

static bool find_parts(Graph *graph, Form *form) {
    form->factors[0].parts = form->factors[1].parts = (Nodes){0};
    if (!collect_parts(graph->arena, form, form->whole->outputs.items->value, &(Map){0}))
        return false;
    int bytes = 0;
    for (int side = 0; side < 2; side++)
        LIST_EACH (part, form->factors[side].parts)
            bytes += dtype_bytes((*part)->dtype) > 4 ? 8 : 4;
    return bytes <= MOST_PART_BYTES;
}

// Makes `inner` run through the points of the `others` too.
static void join(Graph *graph, Form *form, AxisSet others, int inner) {
    for (int outer = form->whole->rank - 1; outer >= 0; outer--) {
        if (outer == inner || !(others & stage_axes(form->whole) & AXIS(outer))) continue;
        Sym extent = form->whole->ranges[inner].extent, axis = graph->axes[inner];
        Stage *joined = stage_substitute(graph, form->whole, 2, (Sym[]){graph->axes[outer], axis},
                                         (Sym[]){sym_div(axis, extent), sym_mod(axis, extent)});
        AxisRange *gone = &joined->ranges[outer], *kept = &joined->ranges[inner];
        kept->extent = kept->nominal = sym_mul(extent, gone->extent);
        gone->extent = gone->nominal = graph->one;
        form->whole = joined;
        form->joined[inner] = sym_add(form->joined[inner], sym_mul(extent, graph->axes[outer]));
    }
}

// A side takes in the axes along which the other does not vary, unless it is better read as it is.
static void join_side(Graph *graph, Form *form, int side) {
    const Factor *factor = &form->factors[side];
    if (factor->parts.count == 1 && form_is_matrix(graph, factor->parts.items[0]) &&
        stage_bound(form->whole, factor->axis) >= LONG_SIDE)
        return;
    AxisSet others = ~form->whole->reduced & ~AXIS(form->factors[!side].axis);
    LIST_EACH (part, form->factors[!side].parts) others &= ~(*part)->axes;
    join(graph, form, others, factor->axis);
}

// Whether more of its reads are dense along the reduction than along its own axis.
static bool is_deep(Graph *graph, const Form *form, const Factor *factor) {
    int votes = 0;
    Stage *sum = form_sum(graph, form->apart, form->apart->outputs.items->place);
    LIST_EACH (read, sum->reads)
        if ((*read)->axes & AXIS(factor->axis) && (*read)->axes & sum->reduced)
            votes += (read_walk(graph, *read, form->depth) == WALK_DENSE) -
                     (read_walk(graph, *read, factor->axis) == WALK_DENSE);
    return votes >= 0;
}

// The last of the reduced axes along which the most reads are dense.
static int find_depth(const Graph *graph, const Stage *sum) {
    int best = 0, most = 0;
    for (int a = 0; a < sum->rank; a++) {
        int dense = 0;
        LIST_EACH (read, sum->reads) dense += read_walk(graph, *read, a) == WALK_DENSE;
        if (sum->reduced & stage_axes(sum) & AXIS(a) && dense >= most) best = a, most = dense;
    }
    return best;
}

bool form_find(Scheduler *s, const Stage *product, const Stage *map, bool kept, Form *form) {
    Graph *graph = s->graph;
    *form = (Form){.total = node_scalar(graph, product->outputs.items->value->dtype, "total")};
    const Stage *whole = stage_collapse(graph, combine(graph, product, map, kept, form->total));
    Sym axes[MAX_AXES];
    for (int a = 0; a < whole->rank; a++)
        axes[a] = form->joined[a] = stage_axes(whole) & AXIS(a) ? graph->axes[a] : graph->zero;
    form->whole = form->apart = whole =
        stage_substitute(graph, whole, whole->rank, graph->axes, axes);
    const Stage *sum = form_sum(graph, whole, whole->outputs.items->place);
    Product found;
    if (!stage_is_plain(product) || !product_find(s, sum, &found)) return false;
    form->factors[0].axis = found.rows, form->factors[1].axis = found.columns;
    form->depth = find_depth(graph, sum);
    join(graph, form, whole->reduced, form->depth);
    for (int side = 0; side < 2; side++) {
        if (!find_parts(graph, form)) return false;
        join_side(graph, form, side);
        form->factors[side].deep = is_deep(graph, form, &form->factors[side]);
    }
    return find_parts(graph, form);
}
