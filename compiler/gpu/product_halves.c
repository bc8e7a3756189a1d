// Tensor cores take matrices of 16-bit floats whose lines are dense and start at multiples of 16
// bytes. A factor that is not one is first copied into one, by a launch of its own:
//
//     a[ids[$0], $2]        always, like one that is computed or has a step
//     a[$0, $2]             if the host finds that `a` or the length of its rows is not aligned
//
// That costs a pass over the factor, where each tile would otherwise go through it again.
#include "gpu/product.h"

enum { LINE_MULTIPLE = 32 }; // The lines of a copy start at whole pairs of sectors.

static bool is_half(DType dtype) { return dtype == DTYPE_BF16 || dtype == DTYPE_F16; }

static bool widens_half(const Node *node) {
    return node->kind == NODE_COMPUTE && node->op == OP_CONVERT && node->dtype == DTYPE_F32 &&
           is_half(node->operands[0]->dtype);
}

// Whether every value that an f32 can have is also one of `dtype`. It looks only so far.
static bool fits(const Node *node, DType dtype, int reach) {
    if (node->kind == NODE_CONSTANT)
        return constant_identical(constant_convert(node->constant, dtype), node->constant);
    if (node->kind != NODE_COMPUTE || !reach) return false;
    DType from = node->operands[0]->dtype;
    if (node->op == OP_CONVERT) return from == dtype || dtype_bytes(from) == 1;
    bool all = node->op == OP_WHERE || node->op == OP_NEG || node->op == OP_ABS ||
               node->op == OP_MINIMUM || node->op == OP_MAXIMUM;
    for (int i = node->op == OP_WHERE; i < node->operand_count && all; i++)
        all = fits(node->operands[i], dtype, reach - 1);
    return all;
}

DType halves_find(Graph *graph, Form *form) {
    enum { REACH = 6 };
    const Output *sum = form->whole->outputs.items;
    const Node *term = sum->value;
    DType dtype = DTYPE_F32;
    Nodes nodes = node_all(graph->arena, term);
    LIST_EACH (node, nodes)
        if (is_half((*node)->dtype)) dtype = (*node)->dtype;
    if (!is_half(dtype)) return dtype;
    bool multiplies = sum->combine == OP_ADD && term->op == OP_MUL && term->dtype == DTYPE_F32;
    for (int side = 0; side < 2 && multiplies; side++) {
        Nodes parts = form->factors[side].parts;
        multiplies = parts.count == 1 &&
                     (parts.items[0] == term->operands[0] || parts.items[0] == term->operands[1]);
    }
    if (!multiplies)
        form->obstacle = "it is not a sum in f32 of one factor times another";
    else if (!fits(term->operands[0], dtype, REACH) || !fits(term->operands[1], dtype, REACH))
        form->obstacle = arena_format(
            graph->arena, "a factor has values that %s does not; `.astype(%s)` would round them",
            dtype_name(dtype), dtype_name(dtype));
    return form->obstacle ? DTYPE_F32 : dtype;
}

static const Node *narrowed(Graph *graph, const Node *part, DType dtype) {
    return widens_half(part) ? part->operands[0] : node_convert(graph, part, dtype);
}

// What is 0 where the tensor cores can take a read as it lies, and otherwise positive.
static Sym misfit(Scheduler *s, const Stage *whole, const Node *read, int dense, Actions *out) {
    Graph *graph = s->graph;
    if (read->kind != NODE_READ || !form_is_matrix(graph, read)) return graph->one;
    Deal deal = {stage_map(graph, whole, "copy", read->axes, read, read), .width = WIDE_BYTES / 2};
    for (int a = 0; a < whole->rank; a++)
        if (a != dense && read->axes & AXIS(a)) deal.order[deal.rank++] = a;
    deal.order[deal.rank++] = dense;
    Wide wide = {0};
    Team *team = team_begin(s, whole->name, whole->span, whole->facts, graph->one);
    return wide_choose(team, &wide, &deal) ? wide_excess(s, &wide, out) : graph->one;
}

// An element of new storage for a factor, which has no bytes unless it is `copied`.
static const Node *add_copy(Scheduler *s, const Form *form, const Factor *factor, DType dtype,
                            Actions *out) {
    Graph *graph = s->graph;
    const Stage *whole = form->whole;
    int dense = factor->deep ? form->depth : factor->axis;
    AxisSet axes = factor->parts.items[0]->axes | AXIS(factor->axis) | AXIS(form->depth);
    Shape shape = {0};
    Sym index[MAX_RANK];
    for (int a = 0; a < whole->rank; a++)
        if (a != dense && axes & AXIS(a))
            index[shape.rank] = graph->axes[a],
            shape.extents[shape.rank++] = whole->ranges[a].extent;
    Sym units = graph_name(graph, "units", size_share(whole->ranges[dense].extent, LINE_MULTIPLE));
    index[shape.rank] = graph->axes[dense];
    shape.extents[shape.rank++] = sym_mul_int(units, LINE_MULTIPLE);
    shape.extents[0] = sym_mul(shape.extents[0], factor->copied);
    const Storage *copy =
        storage_new(graph->syms, STORAGE_LOCAL, "%factor", whole->span, dtype, &shape);
    add_scratch(s, copy, whole->facts, out)->minor = !sym_is(factor->copied, 1);
    return node_element(graph, copy, index);
}

// The copy goes along the axes as they were, so that it need not divide.
static void launch_copy(Scheduler *s, const Form *form, const Factor *factor, int operand,
                        Actions *out) {
    Graph *graph = s->graph;
    Rewrite parting = node_substitution(graph, form->whole->rank, graph->axes, form->joined);
    const Node *place = node_rewrite(&parting, factor->copy);
    const Node *value = form->apart->outputs.items->value->operands[operand];
    const Stage *copy = stage_map(graph, form->apart, "factor", place->axes, place,
                                  narrowed(graph, value, place->dtype));
    if (sym_is(factor->copied, 1)) {
        batch_launch_stage(s, copy, out);
        return;
    }
    Action *choice = add_choice(s, graph->one, factor->copied, out);
    choice->minor = true;
    Rows rows = rows_of(graph, copy, AXIS(batch_dense_axis(graph, copy)));
    rows.plain = true;
    rows_launch(s, rows, &choice->body);
}

void halves_prepare(Scheduler *s, Form *form, DType dtype, Actions *out) {
    Graph *graph = s->graph;
    for (Factor *factor = form->factors; factor < form->factors + 2; factor++) {
        const Node **part = factor->parts.items;
        int operand = *part == form->whole->outputs.items->value->operands[1];
        *part = narrowed(graph, *part, dtype);
        Sym excess = misfit(s, form->whole, *part, factor->deep ? form->depth : factor->axis, out);
        factor->copied = graph_name(graph, "copied", size_is_positive(excess));
        if (sym_is(factor->copied, 0)) continue;
        factor->copy = add_copy(s, form, factor, dtype, out);
        launch_copy(s, form, factor, operand, out);
        if (sym_is(factor->copied, 1)) *part = factor->copy;
    }
}

// Temporaries

// Whether a factor is computed from a local, with one element of that for each of its own.
static bool follows_local(Scheduler *s, const Node *factor) {
    Graph *graph = s->graph;
    Nodes nodes = node_all(graph->arena, factor);
    LIST_EACH (item, nodes) {
        const Node *read = *item;
        if (read->kind != NODE_READ || (widens_half(factor) && read == factor->operands[0]))
            continue;
        bool same = map_get(&s->locals, read->frame->storage) && read->axes == factor->axes &&
                    !read->operand_count;
        for (int d = 0; d < read->frame->shape.rank; d++)
            same &= index_axis(graph, read->index[d], &(int64_t){0}) >= 0;
        if (same && read->frame->shape.rank == __builtin_popcount(read->axes)) return true;
    }
    return false;
}

// Appends a stage that computes one factor of a product, and returns the product that reads it.
static const Stage *round_factor(Scheduler *s, const Stage *product, const Node *factor,
                                 DType dtype, Stages *stages) {
    Graph *graph = s->graph;
    const Node *place = stage_scratch(graph, product, factor->axes, "%factor", dtype);
    map_put(graph->arena, &s->locals, place->frame->storage, place->frame->storage);
    int to[MAX_AXES], used = 0, unused = __builtin_popcount(factor->axes);
    for (int a = 0; a < product->rank; a++) to[a] = factor->axes & AXIS(a) ? used++ : unused++;
    Stage *map = stage_permute(
        graph,
        stage_map(graph, product, "factor", factor->axes, place, narrowed(graph, factor, dtype)),
        to);
    map->rank = used;
    LIST_PUSH(graph->arena, *stages, map);
    Rewrite rewrite = {.graph = graph};
    map_put(graph->arena, &rewrite.done, factor, node_convert(graph, place, DTYPE_F32));
    return stage_rewrite(product, &rewrite);
}

Stages halves_round_early(Scheduler *s, Stages stages) {
    Stages out = {0};
    LIST_EACH (item, stages) {
        const Stage *stage = *item;
        Form form;
        bool is_product = stage->reduced && stage->outputs.count == 1 &&
                          product_find(s, stage, &(Product){0}) &&
                          form_find(s, stage, NULL, true, &form);
        DType dtype = is_product ? halves_find(s->graph, &form) : DTYPE_F32;
        for (int i = 0; i < 2 && is_half(dtype); i++) {
            const Node *factor = stage->outputs.items->value->operands[i];
            if (follows_local(s, factor)) stage = round_factor(s, stage, factor, dtype, &out);
        }
        LIST_PUSH(s->graph->arena, out, stage);
    }
    return out;
}

static const Node *in_narrower(Graph *graph, const Node *node, void *context) {
    const Storage *narrower = node->frame ? map_get(context, node->frame->storage) : NULL;
    if (!narrower) return node;
    return node_convert(graph, node_moved(graph, node, narrower, node->index), DTYPE_F32);
}

// The 16-bit dtype that has all that is written to an f32 storage; or else f32.
static DType written_dtype(Graph *graph, Stages stages, const Storage *storage) {
    DType dtype = DTYPE_F32;
    LIST_EACH (stage, stages) {
        Nodes accesses = stage_accesses(graph, *stage);
        LIST_EACH (access, accesses)
            if ((*access)->frame->storage == storage && (*access)->frame != storage->frame)
                return DTYPE_F32;
        LIST_EACH (output, (*stage)->outputs) {
            if (output->place->frame->storage != storage) continue;
            if (output->combine || (*stage)->running || !widens_half(output->value) ||
                (is_half(dtype) && dtype != output->value->operands[0]->dtype))
                return DTYPE_F32;
            dtype = output->value->operands[0]->dtype;
        }
    }
    return dtype;
}

void halves_narrow_locals(Scheduler *s, Stages stages) {
    Graph *graph = s->graph;
    Map narrower = {0};
    bool any = false;
    LIST_EACH (stage, stages) {
        if (!(*stage)->reduced || !product_find(s, *stage, &(Product){0})) continue;
        LIST_EACH (read, (*stage)->reads) {
            const Storage *wide = (*read)->frame->storage;
            DType dtype =
                map_get(&s->locals, wide) ? written_dtype(graph, stages, wide) : DTYPE_F32;
            if (!is_half(dtype)) continue;
            const Storage *narrow = storage_new(graph->syms, STORAGE_LOCAL, wide->name, wide->span,
                                                dtype, &wide->frame->shape);
            map_put(graph->arena, &narrower, wide, narrow), any = true;
            map_put(graph->arena, &s->locals, wide, NULL);
            map_put(graph->arena, &s->locals, narrow, narrow);
        }
    }
    if (!any) return;
    Rewrite rewrite = {graph, in_narrower, .context = &narrower};
    LIST_EACH (stage, stages) {
        Stage *draft = stage_rewrite(*stage, &rewrite);
        LIST_EACH (output, draft->outputs)
            if (output->place->kind != NODE_READ)
                output->place = output->place->operands[0],
                output->value = output->value->operands[0];
        *stage = stage_finish(graph, *draft);
    }
}

void halves_excuse(Scheduler *s, const Stage *stage, const char *reason, Actions *out) {
    bool has_halves = false;
    LIST_EACH (read, stage->reads) has_halves |= is_half((*read)->dtype);
    if (!has_halves || !stage->reduced || !product_find(s, stage, &(Product){0})) return;
    action_add(s->graph, (Action){ACTION_SCOPE, .span = stage->span}, out)->obstacle =
        arena_format(s->graph->arena, "this product does without tensor cores, because %s", reason);
}
