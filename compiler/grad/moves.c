// The adjoints of slicing, broadcasting, transposing and gathering. Wherever it can, an adjoint is
// a pure function of its index, which fuses; only the rest are assembled in storage.
#include "grad/rules.h"

static Inst *load_assembled(Gradients *gradients, Builder *builder, const View *view) {
    Inst *load = build_load(builder, view);
    grad_mark(builder->arena, gradients, load, MARK_ASSEMBLED);
    return load;
}

// `g` where the position along `axis` is `index`, and 0 elsewhere.
static Inst *only_at(Builder *builder, Inst *g, int axis, Inst *index) {
    Inst *positions = algebra_spread(builder, build_iota(builder, g->shape.extents[axis]),
                                     &g->shape, ~(1U << axis));
    return ALGEBRA(builder, WHERE, ALGEBRA(builder, EQ, positions, index), g,
                   algebra_number(builder, g->dtype, 0));
}

static bool are_equal(const Builder *builder, Sym a, Sym b) {
    return a == b || prove_eq(builder->facts, a, b) == ANSWER_YES;
}

Inst *moves_undo_map(Gradients *gradients, Builder *builder, const IndexMap *map,
                     const Shape *source, Inst *g) {
    Sym zero = sym_constant(builder->function->syms, 0);
    Kept kept = {0};
    IndexMap place = {.source_rank = source->rank}; // `map`, with no broadcast or transposition,
    IndexMap inverse = {.shape = *source};          // and its inverse if it has no steps.
    bool has_gaps = false;
    for (int axis = 0; axis < source->rank; axis++) {
        AxisMap read = place.source[axis] = map->source[axis];
        if (read.axis < 0) continue;
        Sym count = map->shape.extents[read.axis], extent = source->extents[axis];
        bool reverses = sym_is(read.step, -1);
        has_gaps |= !sym_is(read.step, 1) && !(reverses && are_equal(builder, count, extent));
        if (!are_equal(builder, count, extent)) inverse.shape.extents[axis] = count;
        place.source[axis].axis = kept.count;
        place.shape.extents[place.shape.rank++] = count;
        inverse.source[inverse.source_rank++] =
            (AxisMap){reverses ? sym_add_int(extent, -1) : zero, read.step, axis};
        kept.axes[kept.count++] = read.axis;
    }
    g = algebra_contract(builder, g, &kept);

    if (has_gaps) {
        const View *whole = algebra_zeros(builder, g->dtype, source);
        build_store(builder, view_reindex(whole, &place), g);
        return load_assembled(gradients, builder, whole);
    }
    g = algebra_reindex(builder, g, &inverse);
    for (int axis = 0; axis < source->rank; axis++) {
        AxisMap read = map->source[axis];
        if (inverse.shape.extents[axis] != source->extents[axis])
            g = build_extend(builder, g, axis, read.start, source->extents[axis], OP_INSIDE, NULL);
        else if (read.axis < 0 && !sym_is(source->extents[axis], 1))
            g = only_at(builder, g, axis, build_sym(builder, read.start));
    }
    return g;
}

Inst *moves_undo_view(Gradients *gradients, Builder *builder, const View *view, Inst *g) {
    g = moves_undo_map(gradients, builder, &view->map, &view->frame->shape, g);
    const View *within = view->frame->within;
    if (!within) return g;
    return moves_undo_view(gradients, builder, within,
                           build_reshape(builder, g, &within->map.shape));
}

// The axis along which `index` counts 0, 1, 2, ... up to `extent`; or -1.
static int counting_axis(const Builder *builder, Inst *index, Sym extent) {
    IndexMap map = index->op == OP_REINDEX
                       ? algebra_look_through(&index)
                       : index_map_identity(builder->function->syms, &index->shape);
    AxisMap read = map.source[0];
    bool counts = index->op == OP_IOTA && sym_is(read.start, 0) && sym_is(read.step, 1) &&
                  are_equal(builder, map.shape.extents[read.axis], extent);
    return counts ? read.axis : -1;
}

// If some indices just count along all the axes of the indices, as in `x[arange(M), target]`, no
// element is read twice and comparisons can say which were. Otherwise this gives NULL.
Inst *moves_undo_gather(Builder *builder, const Inst *gather, Inst *g) {
    const Shape *source = &gather->operands[0]->shape;
    Inst *const *indices = gather->operands + 1;
    int first = gather->axis, count = gather->operand_count - 1, rank = indices[0]->shape.rank;
    IndexMap of_index = index_map_identity(builder->function->syms, &indices[0]->shape);
    unsigned counted = 0, counters = 0;
    for (int i = 0; i < count; i++) {
        int axis = counting_axis(builder, indices[i], source->extents[first + i]);
        if (axis < 0 || counted >> axis & 1) continue;
        counted |= 1U << axis;
        counters |= 1U << i;
        of_index.source[axis].axis = first + i;
    }
    if (counted != shape_axes(&indices[0]->shape)) return NULL;

    IndexMap of_g = index_map_identity(builder->function->syms, &g->shape);
    of_g.shape = of_index.shape = *source;
    for (int axis = first; axis < g->shape.rank; axis++)
        of_g.source[axis].axis =
            axis < first + rank ? of_index.source[axis - first].axis : axis - rank + count;
    g = algebra_reindex(builder, g, &of_g);
    for (int i = 0; i < count; i++)
        if (!(counters >> i & 1))
            g = only_at(builder, g, first + i, algebra_reindex(builder, indices[i], &of_index));
    return g;
}

// The adjoint of the slice that is place `k` of every window.
static Inst *undo_place(Builder *builder, const Inst *window, Inst *g, int k) {
    SymTable *syms = builder->function->syms;
    IndexMap map = index_map_identity(syms, &g->shape);
    map.source[--map.shape.rank] = (AxisMap){sym_constant(syms, k), sym_constant(syms, 0), -1};
    return build_extend(builder, algebra_reindex(builder, g, &map), window->axis,
                        sym_constant(syms, k), window->operands[0]->shape.extents[window->axis],
                        OP_INSIDE, NULL);
}

// Element `i` is at place `k` of window `i - k`. A few places are added up one by one. Otherwise,
// with zeros for the windows that are not there, they lie on a diagonal of the windows of `g`.
Inst *moves_undo_window(Builder *builder, const Inst *window, Inst *g) {
    enum { FEW_PLACES = 4 };
    SymTable *syms = builder->function->syms;
    int axis = window->axis, last = window->shape.rank - 1;
    Sym size = window->shape.extents[last];
    int64_t places;
    if (sym_is_constant(size, &places) && places > 0 && places <= FEW_PLACES) {
        Inst *total = undo_place(builder, window, g, 0);
        for (int k = 1; k < places; k++)
            total = BUILD(builder, OP_ADD, total, undo_place(builder, window, g, k));
        return total;
    }
    Sym padded = sym_add(window->shape.extents[axis], sym_mul_int(size, 2));
    g = build_extend(builder, g, axis, size, padded, OP_INSIDE, NULL);
    g = build_window(builder, g, axis, size);

    IndexMap map = index_map_identity(syms, &g->shape);
    map.shape.extents[axis] = window->operands[0]->shape.extents[axis];
    map.source[axis].start = sym_constant(syms, 1);
    map.source[last] = (AxisMap){sym_add_int(size, -1), sym_constant(syms, -1), last};
    g = build_diagonal(builder, build_reindex(builder, g, &map));
    return build_reduce(builder, OP_ADD, g, 1U << last);
}

static Inst *slice_along(Builder *builder, Inst *value, int axis, Sym start, Sym stop) {
    IndexMap map = index_map_identity(builder->function->syms, &value->shape);
    map.shape.extents[axis] = sym_sub(stop, start);
    map.source[axis].start = start;
    return algebra_reindex(builder, value, &map);
}

// Each element that an `extend` repeats in its borders also gets their part of `g`.
static Inst *add_borders(Gradients *gradients, Builder *builder, const Inst *extend, Inst *g,
                         Inst *inner) {
    int axis = extend->axis;
    Sym extent = inner->shape.extents[axis], total = extend->shape.extents[axis];
    Sym zero = sym_constant(extent->table, 0);
    Inst *positions = build_extend(builder, build_iota(builder, extent), 0, extend->before, total,
                                   extend->border, NULL);
    const View *whole = view_whole(build_allocate(builder, "gradient", g->dtype, &inner->shape));
    build_store(builder, whole, inner);
    Sym ends[] = {zero, extend->before, sym_add(extend->before, extent), total};
    for (int i = 1; i <= 2; i++) ends[i] = sym_min(sym_max(ends[i], zero), total);
    for (int i = 0; i <= 2; i += 2) {
        Inst *at = slice_along(builder, positions, 0, ends[i], ends[i + 1]);
        build_scatter(builder, whole, axis, 1, &at, OP_ADD,
                      slice_along(builder, g, axis, ends[i], ends[i + 1]));
    }
    return load_assembled(gradients, builder, whole);
}

Inst *moves_undo_extend(Gradients *gradients, Builder *builder, const Inst *extend, int which,
                        Inst *g) {
    const Shape *source = &extend->operands[0]->shape;
    int axis = extend->axis;
    Sym extent = source->extents[axis], total = extend->shape.extents[axis];
    if (which == 1) {
        if (extend->border != OP_INSIDE) return NULL;
        Inst *hole = algebra_fill(builder, algebra_number(builder, g->dtype, 0), source);
        return build_extend(builder, hole, axis, extend->before, total, OP_INSIDE, g);
    }
    bool rolls = extend->border == OP_WRAP && extent == total;
    Inst *inner = build_extend(builder, g, axis, sym_mul_int(extend->before, -1), extent,
                               rolls ? OP_WRAP : OP_INSIDE, NULL);
    if (rolls || extend->border == OP_INSIDE) return inner;
    return add_borders(gradients, builder, extend, g, inner);
}
