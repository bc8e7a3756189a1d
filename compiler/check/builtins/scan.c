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

static const Value *call_scan(Checker *c, const Call *call) {
    const Value *function = call->arguments[0], *xs = call->arguments[1];
    const Value *const *members = value_is_sequence(xs) ? xs->items : &xs;
    int count = value_is_sequence(xs) ? xs->count : 1;
    if (function->kind != VALUE_FUNCTION) {
        diagnostic_help(expect_failed(c, function, "`f`", "a function"),
                        "the function comes first, as in `scan(maximum, x)`");
        return NULL;
    }
    // Each may be complex, which takes two.
    if (count < 1 || count > MAX_MEMBERS / 2) {
        REPORT_AT(c, VALUE, xs->span, "`scan` takes 1 to %d tensors, not %d", MAX_MEMBERS / 2,
                  count);
        return NULL;
    }
    Shape shape = {0};
    for (int i = 0; i < count; i++)
        if (!expect_numeric(c, members[i], count > 1 ? "each of `xs`" : "`xs`") ||
            !require_broadcast(c, &shape, value_shape(members[i])))
            return NULL;
    int axis;
    const Value *given = call->arguments[2];
    if (!require_axis(c, given ? given : value_constant(c, constant_integer(-1)), shape.rank,
                      &axis))
        return NULL;

    DType dtypes[MAX_MEMBERS];
    for (int i = 0; i < count; i++) dtypes[i] = member_dtype(c, members, count, i);
    const Function *combiner = c->check_combiner(c, function, xs, dtypes);
    Inst *operands[MAX_MEMBERS];
    for (int i = 0; i < count; i++) {
        operands[i] = combiner ? value_convert(c, members[i], dtypes[i]) : NULL;
        if (!operands[i]) return NULL;
        operands[i] = build_broadcast(&c->builder, operands[i], &shape);
    }
    const Value *results[MAX_MEMBERS];
    for (int i = 0; i < count; i++) {
        Inst *inst = build_scan(&c->builder, combiner, operands, axis, i);
        results[i] = dtypes[i] == value_dtype(c, members[i]) ? value_derived(c, inst, members[i])
                                                             : value_computed(c, inst);
    }
    return value_is_sequence(xs) ? value_tuple(c, count, results) : results[0];
}

const Builtin scan_builtins[] = {
    {"scan", "f, xs, axis=-1", call_scan, 0,
     "The running results of an associative `f(earlier, later)`, of a tensor or a tuple of them. "
     "See [language.md](language.md#scans)."},
    {0},
};
