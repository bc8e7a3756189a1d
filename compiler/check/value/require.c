// Rules about integers and shapes. Each is refused if constants break it, dropped if it is proved,
// and otherwise checked at run time. So a better prover changes only the checks and the warnings.
#include "check/value/value.h"

#include <string.h>

// Cuts `text` at its first `count` placeholders.
static const char **split_message(Arena *arena, const char *text, int count) {
    const char **pieces = NEW_ARRAY(arena, const char *, count + 1);
    for (int i = 0; i < count; i++) {
        const char *hole = strstr(text, "{}");
        if (!hole) arena_abandon(arena, "a message has fewer placeholders than values");
        pieces[i] = arena_string(arena, text, (size_t)(hole - text));
        text = hole + 2;
    }
    pieces[count] = text;
    return pieces;
}

void require_true(Checker *c, Inst *condition, ErrorClass error, const char *text, int count,
                  Inst *const *values) {
    if (c->trusted) return;
    if (c->check_waived) condition = BUILD(&c->builder, OP_OR, c->check_waived, condition);
    build_check(&c->builder, condition, error, split_message(c->arena, text, count), count, values);
}

static int value_count(const Failure *failure) {
    int count = 0;
    for (const char *hole = strstr(failure->text, "{}");
         hole && count < COUNT_OF(failure->values) && failure->values[count];
         hole = strstr(hole + 2, "{}"))
        count++;
    return count;
}

static const char *quote_sym(Checker *c, Sym sym) {
    return sym->term_count ? arena_format(c->arena, "`%s`", sym_format(sym)) : sym_format(sym);
}

// The message as far as it is known at compile time.
static const char *static_message(Checker *c, const Failure *failure) {
    int count = value_count(failure);
    const char **pieces = split_message(c->arena, failure->text, count);
    Text text = {.arena = c->arena};
    for (int i = 0; i <= count; i++)
        text_print(&text, "%s%s", pieces[i], i < count ? quote_sym(c, failure->values[i]) : "");
    return text_string(&text);
}

// In a loop that never runs the facts contradict each other, so anything may seem sure to fail.
static bool in_empty_loop(Checker *c) {
    Sym zero = sym_constant(c->syms, 0);
    for (const Inst *owner = c->builder.block->owner; owner; owner = owner->block->owner)
        if (owner->op == OP_FOR && prove_le(owner->facts, owner->count, zero) == ANSWER_YES)
            return true;
    return false;
}

static void warn_of_failure(Checker *c, ErrorClass error, const char *message) {
    if (c->check_waived || in_empty_loop(c)) return;
    diagnostic_label(diagnostic_warning(c->diagnostics, error, c->builder.span, "%s", message),
                     "this fails whenever it runs");
}

static bool require(Checker *c, Op op, Sym a, Sym b, const Failure *failure) {
    if (c->trusted) return true;
    const Facts *facts = c->builder.facts;
    bool is_constant = a->term_count == 0 && b->term_count == 0;
    // No facts are asked about constants: in code that never runs they would prove anything.
    Answer answer = (op == OP_EQ ? prove_eq : prove_le)(is_constant ? NULL : facts, a, b);
    if (answer == ANSWER_YES) return true;
    bool is_run_time_class = failure->error >= ERROR_ALIAS;
    if (is_constant && !is_run_time_class && !failure->waits) {
        diagnostic_error(c->diagnostics, failure->error, c->builder.span, "%s",
                         static_message(c, failure));
        return false;
    }

    int count = value_count(failure);
    Inst *values[COUNT_OF(failure->values)];
    for (int i = 0; i < count; i++) values[i] = build_sym(&c->builder, failure->values[i]);
    Inst *left = build_sym(&c->builder, a), *right = build_sym(&c->builder, b);
    require_true(c, BUILD(&c->builder, op, left, right), failure->error, failure->text, count,
                 values);
    if (answer == ANSWER_NO)
        warn_of_failure(c, failure->error, static_message(c, failure));
    else
        c->builder.facts = (op == OP_EQ ? facts_add_eq : facts_add_le)(facts, a, b);
    return true;
}

bool require_le(Checker *c, Sym a, Sym b, const Failure *failure) {
    return require(c, OP_LE, a, b, failure);
}

bool require_eq(Checker *c, Sym a, Sym b, const Failure *failure) {
    return require(c, OP_EQ, a, b, failure);
}

Sym require_settle(Sym sym, int least) {
    return sym->term_count == 0 && sym->constant < least ? sym_constant(sym->table, least) : sym;
}

Sym require_tie_root(Checker *c, Sym size) {
    Sym root = size;
    while (root && map_get(&c->ties, root) != root) root = map_get(&c->ties, root);
    if (root) map_put(c->arena, &c->ties, size, root);
    return root;
}

static bool is_batch(const Checker *c, Sym size) {
    LIST_EACH (parameter, c->builder.function->parameters)
        if (parameter->is_batched && parameter->variable == size) return true;
    return false;
}

// `advice`, unless NULL, is the help for extents that cannot match.
static Sym match_extents(Checker *c, Sym a, Sym b, const char *what, const char *advice) {
    if (a == b) return a;
    const char *text = arena_format(c->arena, "%s: {} is not {}", what);
    const Failure *failure = FAILURE(SHAPE, text, .values = {a, b});
    if (sym_sub(a, b)->term_count == 0) {
        Diagnostic *error = REPORT(c, SHAPE, "%s", static_message(c, failure));
        if (advice) diagnostic_help(error, "%s", advice);
        return NULL;
    }
    Sym a_root = require_tie_root(c, a), b_root = require_tie_root(c, b);
    if (a_root && b_root && a_root != b_root && prove_eq(c->builder.facts, a, b) != ANSWER_YES) {
        const char *first = sym_format(a), *second = sym_format(b);
        Diagnostic *error =
            REPORT(c, SHAPE, "%s: `%s` and `%s` are different sizes", what, first, second);
        if (advice)
            diagnostic_help(error, "%s", advice);
        else if (is_batch(c, a) || is_batch(c, b))
            diagnostic_help(error,
                            "`%s` is the axes of `...`: if they are the same, write that in both",
                            is_batch(c, a) ? first : second);
        else
            diagnostic_help(error, "if they are equal, use one name or add `requires %s == %s`",
                            first, second);
        return NULL;
    }
    require_eq(c, a, b, failure);
    return b->term_count == 0 || (b_root && !a_root && a->term_count) ? b : a;
}

Sym require_same_extent(Checker *c, Sym a, Sym b, const char *what) {
    return match_extents(c, a, b, what, NULL);
}

// Advice for when `narrow` is the first axes of `wide`, as a reduction over the last one leaves it.
static const char *alignment_advice(const Shape *narrow, const Shape *wide) {
    if (narrow->rank >= wide->rank) return NULL;
    for (int axis = 0; axis < narrow->rank; axis++)
        if (narrow->extents[axis] != wide->extents[axis]) return NULL;
    return "axes are matched from the last: add one with `[..., None]`, or reduce with "
           "`keepdims=True`";
}

bool require_broadcast(Checker *c, Shape *shape, const Shape *other) {
    Shape result = shape->rank >= other->rank ? *shape : *other;
    for (int back = 1; back <= shape->rank && back <= other->rank; back++) {
        Sym a = shape->extents[shape->rank - back], b = other->extents[other->rank - back];
        Sym *extent = &result.extents[result.rank - back];
        if (a == b || sym_is(a, 1) || sym_is(b, 1)) {
            *extent = sym_is(a, 1) ? b : a;
            continue;
        }
        const char *what =
            arena_format(c->arena, "shapes `%s` and `%s` do not match",
                         shape_format(c->arena, shape), shape_format(c->arena, other));
        const char *advice = shape->rank < other->rank ? alignment_advice(shape, other)
                                                       : alignment_advice(other, shape);
        *extent = match_extents(c, a, b, what, advice);
        if (!*extent) return false;
    }
    *shape = result;
    return true;
}

static const char *stretch_message(Checker *c, const Shape *from, const Shape *to,
                                   const char *action) {
    return arena_format(c->arena, "cannot %s shape `%s` to shape `%s`", action,
                        shape_format(c->arena, from), shape_format(c->arena, to));
}

bool require_stretch(Checker *c, const Shape *from, const Shape *to, const char *action,
                     IndexMap *map) {
    Sym zero = sym_constant(c->syms, 0), one = sym_constant(c->syms, 1);
    *map = (IndexMap){.shape = *to, .source_rank = from->rank};
    for (int axis = 0; axis < from->rank; axis++) {
        int target = axis + to->rank - from->rank;
        Sym extent = from->extents[axis];
        map->source[axis] = (AxisMap){zero, one, target};
        if (target >= 0 && extent == to->extents[target]) continue;
        if (extent == one) {
            map->source[axis] = (AxisMap){zero, zero, -1};
        } else if (target < 0) {
            REPORT(c, SHAPE, "%s, which has fewer axes", stretch_message(c, from, to, action));
            return false;
        } else if (!match_extents(c, extent, to->extents[target],
                                  stretch_message(c, from, to, action),
                                  alignment_advice(from, to))) {
            return false;
        }
    }
    return true;
}

void require_size(Checker *c, const Shape *shape, DType dtype, ErrorClass error) {
    if (c->trusted) return;
    Builder *builder = &c->builder;
    Sym limit = sym_constant(c->syms, SIZE_LIMIT - 1);
    Sym bytes = sym_mul_int(shape_size(c->syms, shape), dtype_bytes(dtype));
    Answer fits = prove_le(builder->facts, bytes, limit);
    if (fits != ANSWER_YES) {
        // A product in f64 cannot overflow, and it is exact up to well past the limit.
        Inst *product = build_constant(builder, DTYPE_F64, constant_integer(dtype_bytes(dtype)));
        for (int axis = 0; axis < shape->rank; axis++) {
            Inst *extent = build_sym(builder, shape->extents[axis]);
            product = BUILD(builder, OP_MUL, product, build_convert(builder, extent, DTYPE_F64));
        }
        Inst *bound = build_constant(builder, DTYPE_F64, constant_integer(SIZE_LIMIT));
        const char *text =
            arena_format(c->arena, "a tensor of shape `%s` would take %lld bytes or more",
                         shape_format(c->arena, shape), (long long)SIZE_LIMIT);
        require_true(c, BUILD(builder, OP_LT, product, bound), error, text, 0, NULL);
        if (fits == ANSWER_NO) {
            warn_of_failure(c, error, text);
            return;
        }
        builder->facts = facts_add_le(builder->facts, bytes, limit);
    }

    // An empty tensor may still have a huge extent.
    for (int axis = 0; axis < shape->rank; axis++) {
        Sym extent = shape->extents[axis];
        require_le(c, extent, limit,
                   &(Failure){error, "the extent {} is over the limit of {}", {extent, limit}});
    }
}

Sym require_count(Checker *c, const Shape *shape, ErrorClass error) {
    require_size(c, shape, DTYPE_U8, error);
    Sym size = shape_size(c->syms, shape);
    // The check above always fails for a constant this large.
    return size->term_count || sym_is_constant(size, NULL) ? size
                                                           : sym_constant(c->syms, SIZE_LIMIT);
}

bool require_rank(Checker *c, int rank) {
    if (rank > RANK_LIMIT) REPORT(c, LIMIT, "rank %d is over the limit of %d", rank, RANK_LIMIT);
    return rank <= RANK_LIMIT;
}

bool require_axis(Checker *c, const Value *value, int rank, int *axis) {
    int64_t given = 0;
    if (!expect_integer(c, value, "an axis", &given)) return false;
    if (given < -rank || given >= rank) {
        Diagnostic *error = REPORT_AT(c, VALUE, value->span, "there is no axis %lld in rank %d",
                                      (long long)given, rank);
        if (rank) diagnostic_label(error, "the axes are %d to %d", -rank, rank - 1);
        return false;
    }
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}
