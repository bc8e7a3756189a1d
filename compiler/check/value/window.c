// Windows and diagonals. Of storage each is a view, with a frame of its own, so it sees later
// stores. No such frame reaches the IR, where a frame's elements are those of the view under it: a
// part that is a plain slice is read as one, and any other is taken from a load of that view.
#include "check/value/value.h"

enum { DIAGONAL = -1 }; // In place of the axis that windows slide along.

static Inst *apply(Builder *builder, Inst *value, int axis, Sym size) {
    return axis == DIAGONAL ? build_diagonal(builder, value)
                            : build_window(builder, value, axis, size);
}

static const Value *lay_over(Checker *c, const Value *x, int axis, const Shape *shape) {
    int last = shape->rank - 1;
    if (x->kind != VALUE_VIEW) {
        Inst *inst = value_inst(c, x);
        return value_derived(c, apply(&c->builder, inst, axis, shape->extents[last]), x);
    }
    Sym strides[MAX_RANK];
    for (int i = 0; i < last; i++) strides[i] = view_stride(x->view, i);
    strides[last] = axis == DIAGONAL
                        ? sym_add(view_stride(x->view, last), view_stride(x->view, last + 1))
                        : view_stride(x->view, axis);
    const View *view =
        view_reframe(x->view, value_dtype(c, x), shape, sym_constant(c->syms, 0), strides);
    map_put(c->arena, &c->windows, view->frame, arena_copy(c->arena, &axis, sizeof axis));
    Value *result = value_new(c, value_subview(c, x, view));
    result->writable = false;
    return result;
}

const Value *window_slide(Checker *c, const Value *x, int axis, Sym size) {
    Shape shape = shape_of_windows(value_shape(x), axis, size);
    return lay_over(c, x, axis, &shape);
}

const Value *window_diagonal(Checker *c, const Value *x) {
    Shape shape = *value_shape(x);
    shape.rank--;
    return lay_over(c, x, DIAGONAL, &shape);
}

bool window_is_under(const Checker *c, const View *view) {
    return map_get(&c->windows, view->frame) != NULL;
}

// The same selection from the view under a frame, if a map can say it.
static bool select_under(IndexMap *map, int axis) {
    if (axis != DIAGONAL) return index_map_pass_window(map, axis);
    AxisMap last = map->source[map->source_rank - 1];
    map->source[map->source_rank++] = last;
    return last.axis < 0;
}

Inst *window_load(Checker *c, Builder *builder, const View *view) {
    const Frame *frame = view->frame;
    const int *axis = map_get(&c->windows, frame);
    if (!axis) return build_load(builder, view);
    IndexMap map = view->map;
    if (select_under(&map, *axis))
        return window_load(c, builder, view_reindex(frame->within, &map));
    Inst *all = apply(builder, window_load(c, builder, frame->within), *axis,
                      frame->shape.extents[frame->shape.rank - 1]);
    return build_reindex(builder, all, &view->map);
}
