// `scan`, which the library's running products and extremes are made of.
#include "check/builtins/builtins.h"

// An untyped number takes the dtype of a tensor beside it that is of its kind.
static DType member_dtype(Checker *c, const Value *const *members, int count, int number) {
    DType own = value_dtype(c, members[number]);
    for (int i = 0; i < count && value_is_untyped(members[number]); i++)
        if (!value_is_untyped(members[i]) &&
            dtype_kind(value_dtype(c, members[i])) == dtype_kind(own))
            return promotion_widen(value_dtype(c, members[i]));
    return own;
}

static Inst *flipped(Checker *c, Inst *inst, int axis) {
    IndexMap map = index_map_identity(c->syms, &inst->shape);
    map.source[axis] =
        (AxisMap){sym_add_int(inst->shape.extents[axis], -1), sym_constant(c->syms, -1), axis};
    return build_reindex(&c->builder, inst, &map);
}

// The tensors of `xs` as a scan sees them.
typedef struct Members {
    const Value *const *items;
    int count;
    Shape shape;
} Members;

static bool find_members(Checker *c, const Value *const *xs, Members *members) {
    *members = value_is_sequence(*xs) ? (Members){(*xs)->items, (*xs)->count} : (Members){xs, 1};
    // Each may be complex, which takes two.
    if (members->count < 1 || members->count > MAX_MEMBERS / 2) {
        REPORT_AT(c, VALUE, (*xs)->span, "`scan` takes 1 to %d tensors, not %d", MAX_MEMBERS / 2,
                  members->count);
        return false;
    }
    for (int i = 0; i < members->count; i++)
        if (!expect_numeric(c, members->items[i], members->count > 1 ? "each of `xs`" : "`xs`") ||
            !require_broadcast(c, &members->shape, value_shape(members->items[i])))
            return false;
    return true;
}

static const Value *call_scan(Checker *c, const Call *call) {
    const Value *function = call->arguments[0], *xs = call->arguments[1];
    if (function->kind != VALUE_FUNCTION) {
        diagnostic_help(expect_failed(c, function, "`f`", "a function"),
                        "the function comes first, as in `scan(maximum, x)`");
        return NULL;
    }
    const Value *last = value_constant(c, constant_integer(-1));
    Members members;
    int axis;
    bool reverse = false;
    if (!find_members(c, &xs, &members) ||
        !require_axis(c, call->arguments[2] ? call->arguments[2] : last, members.shape.rank,
                      &axis) ||
        !expect_bool(c, call->arguments[3], "`reverse`", &reverse))
        return NULL;

    DType dtypes[MAX_MEMBERS];
    for (int i = 0; i < members.count; i++)
        dtypes[i] = member_dtype(c, members.items, members.count, i);
    const Function *combiner = c->check_combiner(c, function, xs, dtypes);
    Inst *operands[MAX_MEMBERS];
    for (int i = 0; i < members.count; i++) {
        Inst *inst = combiner ? value_convert(c, members.items[i], dtypes[i]) : NULL;
        if (!inst) return NULL;
        inst = build_broadcast(&c->builder, inst, &members.shape);
        operands[i] = reverse ? flipped(c, inst, axis) : inst;
    }
    const Value *results[MAX_MEMBERS] = {0};
    for (int i = 0; i < members.count; i++) {
        Inst *inst = build_scan(&c->builder, combiner, operands, axis, i);
        if (reverse) inst = flipped(c, inst, axis);
        results[i] = dtypes[i] == value_dtype(c, members.items[i])
                         ? value_derived(c, inst, members.items[i])
                         : value_computed(c, inst);
    }
    return value_is_sequence(xs) ? value_tuple(c, members.count, results) : results[0];
}

const Builtin scan_builtins[] = {
    {"scan", "f, xs, axis=-1, *, reverse=False", call_scan, 0,
     "The running results of an associative `f(earlier, later)`, of a tensor or a tuple of them. "
     "See [language.md](language.md#scans)."},
    {0},
};
