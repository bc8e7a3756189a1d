// The built-ins `requires_grad`, `detach` and `grad`. The differentiation itself is in grad/.
#include "check/builtins/builtins.h"

static bool expect_differentiable(Checker *c, const Value *value, const char *what) {
    if (!expect_numeric(c, value, what)) return false;
    DType dtype = value_dtype(c, value);
    if (dtype_kind(dtype) >= KIND_FLOAT) return true;
    diagnostic_help(
        REPORT_AT(c, TYPE, value->span, "`%s` tensors cannot have gradients", dtype_name(dtype)),
        "convert it to a float with `astype`");
    return false;
}

static bool expect_real(Checker *c, const Value *value) {
    if (dtype_kind(value_dtype(c, value)) != KIND_COMPLEX) return true;
    REPORT_AT(c, GRAD, value->span, "`grad` cannot follow a value through complex numbers");
    return false;
}

// A leaf is always storage. One that is never stored into again is later replaced by its value.
static const Value *call_requires_grad(Checker *c, const Call *call) {
    const Value *x = call->arguments[0];
    const Value *leaf = expect_differentiable(c, x, "`x`") ? allocate_copy(c, x) : NULL;
    if (leaf) grad_mark(c->arena, &c->gradients, leaf->view->frame->storage, MARK_LEAF);
    return leaf;
}

static const Value *call_detach(Checker *c, const Call *call) {
    if (!expect_numeric(c, call->arguments[0], "`x`")) return NULL;
    Value *copy = value_new(c, value_read(c, call->arguments[0]));
    if (copy->kind == VALUE_COMPUTED)
        copy->inst = grad_detach(&c->gradients, &c->builder, copy->inst);
    return copy;
}

// The leaf that `value` is the whole of, read or not.
static const Storage *find_leaf(Checker *c, const Value *value) {
    if (!expect_numeric(c, value, "`wrt`")) return NULL;
    bool is_load = value->kind == VALUE_COMPUTED && value->inst->op == OP_LOAD;
    const View *view = is_load ? value->inst->view : value->kind == VALUE_VIEW ? value->view : NULL;
    const Storage *storage = view ? view->frame->storage : NULL;
    bool is_in_leaf = storage && grad_marked(&c->gradients, storage) == MARK_LEAF;
    if (is_in_leaf && view_equal(view, view_whole(storage)))
        return expect_real(c, value) ? storage : NULL;
    Diagnostic *error =
        REPORT_AT(c, GRAD, value->span, "%s is not a leaf", value_quote(c, value, "this"));
    diagnostic_help(error, is_in_leaf ? "take the gradient for the whole leaf, and index that"
                                      : "write `let leaf = requires_grad(...)`, and compute `y` "
                                        "from `leaf`");
    return NULL;
}

static Inst *find_seed(Checker *c, const Value *seed, const Value *y) {
    const Shape *shape = value_shape(y);
    DType dtype = promotion_widen_float(value_dtype(c, y));
    if (!seed && shape->rank == 0) return build_constant(&c->builder, dtype, constant_float(1));
    if (!seed) {
        diagnostic_help(
            REPORT(c, GRAD, "`grad` needs a `seed`, because `y` is %s", value_describe(c, y)),
            "pass the gradient for `y` as `seed`, or take `sum(y)`");
        return NULL;
    }
    if (!expect_numeric(c, seed, "`seed`") || !expect_real(c, seed)) return NULL;
    const Shape *given = value_shape(seed);
    const char *what = arena_format(c->arena, "`seed` has shape `%s`, but `y` has shape `%s`",
                                    shape_format(c->arena, given), shape_format(c->arena, shape));
    if (given->rank != shape->rank) {
        REPORT_AT(c, SHAPE, seed->span, "%s", what);
        return NULL;
    }
    for (int axis = 0; axis < shape->rank; axis++)
        if (!require_same_extent(c, given->extents[axis], shape->extents[axis], what)) return NULL;
    return value_convert(c, seed, dtype);
}

static const Value *call_grad(Checker *c, const Call *call) {
    const Value *y = call->arguments[0], *wrt = call->arguments[1];
    bool is_many = value_is_sequence(wrt);
    const Value *const *given = is_many ? wrt->items : &wrt;
    GradRequest request = {.count = is_many ? wrt->count : 1};
    const Storage **leaves = NEW_ARRAY(c->arena, const Storage *, request.count);
    for (int i = 0; i < request.count; i++) {
        leaves[i] = find_leaf(c, given[i]);
        if (!leaves[i]) return NULL;
    }
    if (!expect_differentiable(c, y, "`y`")) return NULL;
    request.leaves = leaves;
    request.y = value_inst(c, y);
    request.seed = find_seed(c, call->arguments[2], y);
    if (!request.seed || !expect_real(c, y)) return NULL;

    Inst **results = grad_request(&c->gradients, &c->builder, request);
    const Value **items = NEW_ARRAY(c->arena, const Value *, request.count);
    for (int i = 0; i < request.count; i++) items[i] = value_derived(c, results[i], given[i]);
    return is_many ? value_tuple(c, request.count, items) : items[0];
}

const Builtin gradient_builtins[] = {
    {"requires_grad", "x", call_requires_grad, 0, "A leaf: a new, writable copy of `x`."},
    {"detach", "x", call_detach, 0, "The value of `x`, as a constant to `grad`."},
    {"grad", "y, wrt, seed=None", call_grad, 0,
     "The gradient of `sum(y * seed)` for a leaf or a tuple of leaves."},
    {0},
};
