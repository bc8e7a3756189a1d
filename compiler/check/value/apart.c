// The rule that two views share no element, where the prover may have to leave it to run time.
#include "check/value/value.h"

// The least and the greatest of some positions.
typedef struct Reach {
    Sym low, high;
} Reach;

static void extend(Reach *reach, Sym step, Sym count) {
    Sym length = sym_mul(step, sym_add_int(count, -1)), zero = sym_constant(step->table, 0);
    *reach = (Reach){sym_add(reach->low, sym_min(length, zero)),
                     sym_add(reach->high, sym_max(length, zero))};
}

static Reach axis_reach(const View *view, int axis) {
    AxisMap map = view->map.source[axis];
    Reach reach = {map.start, map.start};
    if (map.axis >= 0) extend(&reach, map.step, view->map.shape.extents[map.axis]);
    return reach;
}

static Reach byte_reach(const View *view) {
    Sym first = view_offset(view);
    Reach reach = {first, sym_add_int(first, dtype_bytes(view->frame->dtype) - 1)};
    for (int axis = 0; axis < view->map.shape.rank; axis++)
        extend(&reach, view_stride(view, axis), view->map.shape.extents[axis]);
    return reach;
}

// `either`, or `a op b`.
static Inst *or_else(Builder *builder, Inst *either, Op op, Sym a, Sym b) {
    return BUILD(builder, OP_OR, either,
                 BUILD(builder, op, build_sym(builder, a), build_sym(builder, b)));
}

static Inst *or_separate(Builder *builder, Inst *either, Reach a, Reach b) {
    return or_else(builder, or_else(builder, either, OP_LT, a.high, b.low), OP_LT, b.high, a.low);
}

static Inst *test_apart(Checker *c, const View *a, const View *b) {
    Builder *builder = &c->builder;
    Sym zero = sym_constant(c->syms, 0);
    Inst *apart = build_constant(builder, DTYPE_BOOL, constant_bool(false));
    for (int side = 0; side < 2; side++) {
        const Shape *shape = &(side ? b : a)->map.shape;
        for (int axis = 0; axis < shape->rank; axis++)
            apart = or_else(builder, apart, OP_EQ, shape->extents[axis], zero);
    }
    if (!frame_equal(a->frame, b->frame) || window_is_under(c, a))
        return or_separate(builder, apart, byte_reach(a), byte_reach(b));
    for (int axis = 0; axis < a->map.source_rank; axis++) {
        apart = or_separate(builder, apart, axis_reach(a, axis), axis_reach(b, axis));
        AxisMap first = a->map.source[axis], second = b->map.source[axis];
        if (first.step == second.step && prove_lt(builder->facts, zero, first.step) == ANSWER_YES)
            apart = or_else(builder, apart, OP_NE,
                            sym_mod(sym_sub(first.start, second.start), first.step), zero);
    }
    return apart;
}

bool apart_require(Checker *c, const View *a, const View *b, const char *text) {
    const Facts *facts = c->builder.facts;
    if (a->frame->storage != b->frame->storage || view_nest_disjoint(facts, a, b)) return true;
    IndexMap unused;
    if (view_covers(facts, a, b, &unused) || view_covers(facts, b, a, &unused)) {
        Diagnostic *error = REPORT(c, ALIAS, "%s", text);
        diagnostic_help(error, "pass `copy(x)` for an input, or work in place on one `inout`");
        return false;
    }
    require_true(c, test_apart(c, a, b), ERROR_ALIAS, text, 0, NULL);
    return true;
}
