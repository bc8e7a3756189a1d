// Decides when a view can take another shape without a copy. Its axes fall into runs, each of which
// steps evenly through memory, and each axis of the new shape has to lie within one run.
//
//     x[:, :12] of f32[T, 20]    has the runs T and 12,
//
// so `(T, 3, 4)` is a view of it and `(T * 3, 4)` is not.
#include "check/value/value.h"

// Where only axes of extent 1 come and go the frame can stay, so the prover still sees the indices.
static const View *move_unit_axes(Checker *c, const View *view, const Shape *shape) {
    const Shape *old = &view->map.shape;
    Sym zero = sym_constant(c->syms, 0), one = sym_constant(c->syms, 1);
    IndexMap map = {.shape = *shape, .source_rank = old->rank};
    int next = 0;
    for (int axis = 0; axis < old->rank; axis++) {
        map.source[axis] = (AxisMap){zero, zero, -1};
        if (old->extents[axis] == one) continue;
        while (next < shape->rank && shape->extents[next] == one) next++;
        if (next == shape->rank || shape->extents[next] != old->extents[axis]) return NULL;
        map.source[axis] = (AxisMap){zero, one, next++};
    }
    for (; next < shape->rank; next++)
        if (shape->extents[next] != one) return NULL;
    return view_reindex(view, &map);
}

typedef struct Run {
    Sym count, stride;
} Run;

static bool is_equal(Checker *c, Sym a, Sym b) {
    return a == b || prove_eq(c->builder.facts, a, b) == ANSWER_YES;
}

// Returns how many there are, outermost first: at least one.
static int find_runs(Checker *c, const View *view, Run *runs) {
    Sym one = sym_constant(c->syms, 1);
    int count = 0;
    runs[0] = (Run){one, sym_constant(c->syms, dtype_bytes(view->frame->dtype))};
    for (int axis = 0; axis < view->map.shape.rank; axis++) {
        Run run = {view->map.shape.extents[axis], view_stride(view, axis)};
        if (prove_le(c->builder.facts, run.count, one) == ANSWER_YES) continue;
        if (count && is_equal(c, runs[count - 1].stride, sym_mul(run.stride, run.count)))
            run.count = sym_mul(run.count, runs[--count].count);
        runs[count++] = run;
    }
    return count ? count : 1;
}

// The axes from `first` up to `end`.
typedef struct Axes {
    int first, end;
} Axes;

// Takes the fewest axes that make up `run` from one end of `rest`, if there are such.
static bool take_axes(Checker *c, const Shape *shape, Run run, bool from_back, Axes *rest,
                      Axes *taken) {
    Sym product = sym_constant(c->syms, 1);
    for (int count = 1; count <= rest->end - rest->first; count++) {
        int axis = from_back ? rest->end - count : rest->first + count - 1;
        product = sym_mul(product, shape->extents[axis]);
        if (!is_equal(c, product, run.count)) continue;
        *taken = from_back ? (Axes){axis, rest->end} : (Axes){rest->first, axis + 1};
        *rest = from_back ? (Axes){rest->first, axis} : (Axes){axis + 1, rest->end};
        return true;
    }
    return false;
}

// Runs are matched from both ends. The last one left needs no proof, since the two shapes have the
// same number of elements: that is how `(T, -1, 4)` splits an extent that is not a constant.
static bool find_strides(Checker *c, const View *view, const Shape *shape, Sym *strides) {
    Run runs[MAX_RANK];
    Axes axes[MAX_RANK], rest = {0, shape->rank};
    int count = find_runs(c, view, runs), first = 0, last = count - 1;
    while (first < last && take_axes(c, shape, runs[last], true, &rest, &axes[last])) last--;
    while (first < last && take_axes(c, shape, runs[first], false, &rest, &axes[first])) first++;
    if (first < last) return false;
    axes[first] = rest;
    for (int i = 0; i < count; i++) {
        Sym stride = runs[i].stride;
        for (int axis = axes[i].end - 1; axis >= axes[i].first; axis--) {
            strides[axis] = stride;
            stride = sym_mul(stride, shape->extents[axis]);
        }
    }
    return true;
}

const View *reshape_view(Checker *c, const View *view, const Shape *shape) {
    DType dtype = view->frame->dtype;
    Sym zero = sym_constant(c->syms, 0), strides[MAX_RANK];
    if (window_is_under(c, view)) return move_unit_axes(c, view, shape);
    if (view_is_dense(view) || shape_size(c->syms, &view->map.shape) == zero)
        return view_reframe(view, dtype, shape, zero, NULL);
    // A frame's elements are distinct. What repeats is read-only, so a copy loses no store.
    if (view_is_broadcast(view)) return NULL;
    const View *moved = move_unit_axes(c, view, shape);
    if (moved || !find_strides(c, view, shape, strides)) return moved;
    return view_reframe(view, dtype, shape, zero, strides);
}
