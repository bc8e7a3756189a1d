// Making and comparing views. Whether two of them overlap is the business of `overlap.c`.
#include "ir/view.h"

Sym shape_size(SymTable *table, const Shape *shape) {
    Sym size = sym_constant(table, 1);
    for (int i = 0; i < shape->rank; i++) size = sym_mul(size, shape->extents[i]);
    return size;
}

const char *shape_format(Arena *arena, const Shape *shape) {
    Text out = {.arena = arena};
    text_print(&out, "[");
    for (int i = 0; i < shape->rank; i++)
        text_print(&out, "%s%s", i ? ", " : "", sym_format(shape->extents[i]));
    text_print(&out, "]");
    return text_string(&out);
}

bool shape_identical(const Shape *a, const Shape *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->extents[i] != b->extents[i]) return false;
    return true;
}

Shape shape_gathered(const Shape *shape, int axis, int count, const Shape *index) {
    Shape result = {0};
    for (int d = 0; d < axis; d++) result.extents[result.rank++] = shape->extents[d];
    for (int d = 0; d < index->rank; d++) result.extents[result.rank++] = index->extents[d];
    for (int d = axis + count; d < shape->rank; d++)
        result.extents[result.rank++] = shape->extents[d];
    return result;
}

Shape shape_of_windows(const Shape *shape, int axis, Sym size) {
    Shape windows = *shape;
    windows.extents[axis] = sym_add_int(sym_sub(shape->extents[axis], size), 1);
    windows.extents[windows.rank++] = size;
    return windows;
}

IndexMap index_map_identity(SymTable *table, const Shape *shape) {
    IndexMap map = {.shape = *shape, .source_rank = shape->rank};
    AxisMap whole = {sym_constant(table, 0), sym_constant(table, 1), 0};
    for (; whole.axis < shape->rank; whole.axis++) map.source[whole.axis] = whole;
    return map;
}

IndexMap index_map_compose(const IndexMap *first, const IndexMap *second) {
    IndexMap map = {.shape = second->shape, .source_rank = first->source_rank};
    for (int i = 0; i < map.source_rank; i++) {
        AxisMap outer = map.source[i] = first->source[i];
        if (outer.axis < 0) continue;
        AxisMap inner = second->source[outer.axis];
        map.source[i] = (AxisMap){sym_add(outer.start, sym_mul(outer.step, inner.start)),
                                  sym_mul(outer.step, inner.step), inner.axis};
    }
    return map;
}

bool index_map_pass_window(IndexMap *map, int axis) {
    AxisMap window = map->source[axis], place = map->source[map->source_rank - 1];
    if (window.axis >= 0 && place.axis >= 0) return false;
    map->source[axis] = place.axis < 0 ? window : place;
    map->source[axis].start = sym_add(window.start, place.start);
    map->source_rank--;
    return true;
}

bool index_map_is_identity(const IndexMap *map, const Shape *source) {
    if (!shape_identical(&map->shape, source)) return false;
    for (int i = 0; i < map->source_rank; i++) {
        AxisMap axis = map->source[i];
        if (!sym_is(axis.start, 0)) return false;
        bool single = sym_is(source->extents[i], 1);
        if (!single && (axis.axis != i || !sym_is(axis.step, 1))) return false;
    }
    return true;
}

static SymTable *table_of(const View *view) { return view->frame->offset->table; }

// NULL `strides` means dense and row-major.
static const Frame *frame_new(Frame frame, const Sym *strides) {
    SymTable *table = frame.offset->table;
    Sym dense = sym_constant(table, dtype_bytes(frame.dtype));
    for (int i = frame.shape.rank - 1; i >= 0; i--) {
        frame.strides[i] = strides ? strides[i] : dense;
        dense = sym_mul(dense, frame.shape.extents[i]);
    }
    return arena_copy(sym_arena(table), &frame, sizeof frame);
}

static const View *view_of_frame(const Frame *frame) {
    SymTable *table = frame->offset->table;
    return MAKE(sym_arena(table), View, frame, index_map_identity(table, &frame->shape));
}

Storage *storage_new(SymTable *table, StorageKind kind, const char *name, Span span, DType dtype,
                     const Shape *shape) {
    Storage *storage = MAKE(sym_arena(table), Storage, .kind = kind, .name = name, .span = span);
    Frame frame = {storage, .dtype = dtype, .shape = *shape, .offset = sym_constant(table, 0)};
    storage->frame = frame_new(frame, NULL);
    return storage;
}

Sym storage_bytes(const Storage *storage) {
    const Frame *frame = storage->frame;
    return sym_mul_int(shape_size(frame->offset->table, &frame->shape), dtype_bytes(frame->dtype));
}

Sym storage_stride(const Storage *storage, int axis) {
    const Frame *frame = storage->frame;
    return sym_exact_quotient(frame->strides[axis],
                              sym_constant(frame->offset->table, dtype_bytes(frame->dtype)));
}

const View *view_whole(const Storage *storage) { return view_of_frame(storage->frame); }

const View *view_base(const View *view) {
    while (view->frame->within) view = view->frame->within;
    return view;
}

const View *view_reindex(const View *view, const IndexMap *map) {
    enum { MAX_GENERATIONS = 4 };
    const View *parent = view->generation < MAX_GENERATIONS ? view : view->parent;
    return MAKE(sym_arena(table_of(view)), View, view->frame, index_map_compose(&view->map, map),
                parent, parent->generation + 1);
}

const View *view_reframe(const View *within, DType dtype, const Shape *shape, Sym offset,
                         const Sym *strides) {
    Frame frame = {within->frame->storage, within, dtype, *shape,
                   .offset = sym_add(view_offset(within), offset)};
    return view_of_frame(frame_new(frame, strides));
}

static void rewrite(Sym *a, Rewriter *rewriter) { *a = rewriter->apply(*a, rewriter->context); }

void shape_rewrite(Shape *shape, Rewriter *rewriter) {
    for (int i = 0; i < shape->rank; i++) rewrite(&shape->extents[i], rewriter);
}

void index_map_rewrite(IndexMap *map, Rewriter *rewriter) {
    shape_rewrite(&map->shape, rewriter);
    for (int i = 0; i < map->source_rank; i++) {
        rewrite(&map->source[i].start, rewriter);
        rewrite(&map->source[i].step, rewriter);
    }
}

// A copy of `part` to be rewritten, which `rewriter` will give for it from now on.
static void *start_copy(const Frame *frame, const void *part, size_t bytes, Rewriter *rewriter) {
    Arena *arena = sym_arena(frame->offset->table);
    void *copy = arena_copy(arena, part, bytes);
    map_put(arena, &rewriter->done, part, copy);
    return copy;
}

static const Frame *frame_rewrite(const Frame *frame, Rewriter *rewriter) {
    Frame *copy = map_get(&rewriter->done, frame);
    if (copy) return copy;
    const Storage *storage = map_get(&rewriter->done, frame->storage);
    if (!storage && !frame->within) return frame;
    copy = start_copy(frame, frame, sizeof *frame, rewriter);
    if (storage) copy->storage = storage;
    if (frame->within) copy->within = view_rewrite(frame->within, rewriter);
    rewrite(&copy->offset, rewriter);
    shape_rewrite(&copy->shape, rewriter);
    for (int i = 0; i < frame->shape.rank; i++) rewrite(&copy->strides[i], rewriter);
    return copy;
}

const View *view_rewrite(const View *view, Rewriter *rewriter) {
    View *copy = map_get(&rewriter->done, view);
    if (copy) return copy;
    copy = start_copy(view->frame, view, sizeof *view, rewriter);
    copy->frame = frame_rewrite(view->frame, rewriter);
    index_map_rewrite(&copy->map, rewriter);
    if (view->parent) copy->parent = view_rewrite(view->parent, rewriter);
    return copy;
}

const Storage *storage_rewrite(const Storage *storage, Rewriter *rewriter) {
    Storage *copy = map_get(&rewriter->done, storage);
    if (copy) return copy;
    copy = start_copy(storage->frame, storage, sizeof *storage, rewriter);
    copy->frame = frame_rewrite(storage->frame, rewriter);
    return copy;
}

Sym view_offset(const View *view) {
    Sym offset = view->frame->offset;
    for (int i = 0; i < view->map.source_rank; i++)
        offset = sym_add(offset, sym_mul(view->map.source[i].start, view->frame->strides[i]));
    return offset;
}

Sym view_stride(const View *view, int axis) {
    for (int i = 0; i < view->map.source_rank; i++)
        if (view->map.source[i].axis == axis)
            return sym_mul(view->map.source[i].step, view->frame->strides[i]);
    return sym_constant(table_of(view), 0);
}

bool view_is_dense(const View *view) {
    Sym stride = sym_constant(table_of(view), dtype_bytes(view->frame->dtype));
    for (int axis = view->map.shape.rank - 1; axis >= 0; axis--) {
        Sym extent = view->map.shape.extents[axis];
        if (!sym_is(extent, 1) && view_stride(view, axis) != stride) return false;
        stride = sym_mul(stride, extent);
    }
    return true;
}

bool view_is_broadcast(const View *view) {
    for (int axis = 0; axis < view->map.shape.rank; axis++)
        if (sym_is(view_stride(view, axis), 0) && !sym_is(view->map.shape.extents[axis], 1))
            return true;
    return false;
}

bool view_is_variable(const View *view) {
    const Storage *storage = view->frame->storage;
    return storage->kind == STORAGE_LOCAL && view->frame == storage->frame &&
           !view->frame->shape.rank;
}

bool frame_equal(const Frame *a, const Frame *b) {
    if (a == b) return true;
    if (a->storage != b->storage || dtype_bytes(a->dtype) != dtype_bytes(b->dtype) ||
        a->offset != b->offset || !shape_identical(&a->shape, &b->shape))
        return false;
    for (int i = 0; i < a->shape.rank; i++)
        if (a->strides[i] != b->strides[i]) return false;
    return true;
}

bool view_equal(const View *a, const View *b) {
    if (a == b) return true;
    if (a->frame->storage != b->frame->storage || a->frame->dtype != b->frame->dtype ||
        !shape_identical(&a->map.shape, &b->map.shape) || view_offset(a) != view_offset(b))
        return false;
    for (int i = 0; i < a->map.shape.rank; i++)
        if (!sym_is(a->map.shape.extents[i], 1) && view_stride(a, i) != view_stride(b, i))
            return false;
    return true;
}

// One axis, as an index or a slice.
static void format_axis(Text *out, AxisMap axis, const IndexMap *map, Sym whole) {
    if (axis.axis < 0) {
        text_print(out, "%s", sym_format(axis.start));
        return;
    }
    Sym stop = sym_add(axis.start, sym_mul(axis.step, map->shape.extents[axis.axis]));
    text_print(out, "%s:%s", sym_is(axis.start, 0) ? "" : sym_format(axis.start),
               stop == whole || sym_is(stop, -1) ? "" : sym_format(stop));
    if (!sym_is(axis.step, 1)) text_print(out, ":%s", sym_format(axis.step));
}

const char *index_map_format(Arena *arena, const IndexMap *map, const Shape *source) {
    Text out = {.arena = arena};
    text_print(&out, "[");
    for (int i = 0; i < map->source_rank; i++) {
        if (i) text_print(&out, ", ");
        format_axis(&out, map->source[i], map, source->extents[i]);
    }
    text_print(&out, "]");
    return text_string(&out);
}

bool frame_is_aligned(const Frame *frame) {
    Sym size = sym_constant(frame->offset->table, dtype_bytes(frame->dtype));
    for (int i = 0; i < frame->shape.rank; i++)
        if (!sym_exact_quotient(frame->strides[i], size)) return false;
    return sym_exact_quotient(frame->offset, size) != NULL;
}
