// Saves the pass that a sum spends waiting for a maximum or a mean of the same rows. Those are only
// subtracted to keep the terms in range, and most rows do not need that. So both reductions go
// together with no shift, and only the rows that turn out to have missed are done again:
//
//     top = max(x)                       top = max(x),  e = exp(x),  s = sum(e)
//     e = exp(x - top)          ->       missed = top or s is out of range
//     y = e / sum(e)                     e = redo(missed, exp(x - top)),  s = redo(missed, sum(e))
//                                        y = e / s
//
// library/passes.kdsl has the formulas, and schedule/redo.c skips what is marked `redo`.
#include "transform/expand.h"

typedef LIST(Inst *) Insts;

typedef struct Saver {
    Expander *expander;
    Builder *builder;
    Insts sums;
    Map users; // From a value to its Insts.
} Saver;

#define HELPER(saver, name, ...)                                                                   \
    expand_helper((saver)->expander, name, COUNT_OF(((Inst *[]){__VA_ARGS__})),                    \
                  (Inst *[]){__VA_ARGS__})

static bool is_sum(const Inst *inst) {
    return inst->op == OP_REDUCE && inst->combine == OP_ADD &&
           (inst->dtype == DTYPE_F32 || inst->dtype == DTYPE_F64);
}

static void survey(Inst *inst, void *context) {
    Saver *saver = context;
    Arena *arena = saver->builder->arena;
    if (is_sum(inst)) LIST_PUSH(arena, saver->sums, inst);
    for (int i = 0; i < inst->operand_count; i++) {
        Insts *users = map_get(&saver->users, inst->operands[i]);
        if (!users) map_put(arena, &saver->users, inst->operands[i], users = NEW(arena, Insts));
        LIST_PUSH(arena, *users, inst);
    }
}

static Insts users_of(const Saver *saver, const Inst *value) {
    const Insts *users = map_get(&saver->users, value);
    return users ? *users : (Insts){0};
}

// Whether `map` takes each term of a reduction to its own result.
static bool is_stretch(const IndexMap *map, const Inst *reduce) {
    const AxisMap *kept = map->source;
    for (int axis = 0; axis < reduce->operands[0]->shape.rank; axis++) {
        if (reduce->axes >> axis & 1) continue;
        if (kept->axis != axis || !sym_is(kept->start, 0) || !sym_is(kept->step, 1)) return false;
        kept++;
    }
    return true;
}

// Gives each term of a reduction the element of `value` that goes with its result.
static Inst *stretch(Builder *builder, Inst *value, const Inst *reduce) {
    if (!value->shape.rank) return value;
    IndexMap map = index_map_identity(builder->function->syms, &reduce->operands[0]->shape);
    map.source_rank = 0;
    for (int axis = 0; axis < map.shape.rank; axis++)
        if (!(reduce->axes >> axis & 1)) map.source[map.source_rank++] = map.source[axis];
    return build_reindex(builder, value, &map);
}

Inst *expand_subtracted_maximum(SymTable *syms, const Inst *value) {
    if (value->op != OP_SUB) return NULL;
    IndexMap map;
    Inst *top = expand_source(syms, value->operands[1], &map);
    return top->op == OP_REDUCE && top->combine == OP_MAXIMUM &&
                   top->operands[0] == value->operands[0] && is_stretch(&map, top)
               ? top
               : NULL;
}

static void build_before(Saver *saver, Inst *inst) {
    *saver->builder = builder_before(saver->builder->function, inst);
    saver->builder->interior = true;
}

// Has an instruction compute what an elementwise `model` does, which then has no use.
static void become(Inst *inst, const Inst *model) {
    inst->op = model->op, inst->operand_count = model->operand_count;
    inst->operands = model->operands;
}

// Makes it a value in its own right, so that lowering computes it once for a row.
static Inst *kept(Inst *value) {
    value->interior = false;
    return value;
}

// The reduction `like`, of other terms, for the rows that have missed.
static Inst *reduce_again(Builder *builder, const Inst *like, Inst *missed, Inst *terms) {
    terms = BUILD(builder, OP_REDO, stretch(builder, missed, like), terms);
    return build_reduce(builder, like->combine, terms, like->axes);
}

// Exponentials.

static bool is_quotient(SymTable *syms, const Inst *inst, const Inst *sum) {
    IndexMap map;
    return inst->op == OP_DIV && inst->operands[0] == sum->operands[0] &&
           expand_source(syms, inst->operands[1], &map) == sum && is_stretch(&map, sum);
}

static void divide_terms(Saver *saver, const Inst *sum, Inst *terms, Inst *total) {
    Builder *b = saver->builder;
    Inst *quotient = NULL;
    if (saver->expander->target->has_fma) {
        Inst *one = build_constant(b, total->dtype, constant_integer(1));
        Inst *reciprocal = kept(BUILD(b, OP_DIV, one, total));
        Inst *rest = kept(HELPER(saver, "reciprocal_rest", total, reciprocal));
        quotient = HELPER(saver, "times_reciprocal", terms, stretch(b, reciprocal, sum),
                          stretch(b, rest, sum));
    } else {
        quotient = BUILD(b, OP_DIV, terms, stretch(b, kept(total), sum));
    }
    Insts users = users_of(saver, sum->operands[0]);
    LIST_EACH (user, users)
        if (*user != sum) become(*user, quotient);
}

static void unshift_exponentials(Saver *saver, Inst *sum, Inst *top, bool divides) {
    Builder *b = saver->builder;
    const char *term = divides ? "divided_term" : "summed_term";
    Inst *x = top->operands[0];
    build_before(saver, top);
    Inst *largest = build_reduce(b, OP_LARGER, x, sum->axes);
    b->span = sum->operands[0]->span;
    const View *store = divides ? view_whole(build_allocate(b, "exp", x->dtype, &x->shape)) : NULL;
    Inst *terms = HELPER(saver, term, x);
    if (store) build_store(b, store, terms), terms = build_load(b, store);
    b->span = sum->span;
    Inst *first = build_reduce(b, OP_ADD, terms, sum->axes);
    Inst *missed = HELPER(saver, divides ? "divided_missed" : "summed_missed", largest, first);

    // The other rows of a tile that is done again get the same terms as before.
    Inst *zero = build_constant(b, x->dtype, constant_integer(0));
    Inst *shift = stretch(b, BUILD(b, OP_WHERE, missed, largest, zero), sum);
    terms = HELPER(saver, term, BUILD(b, OP_SUB, x, shift));
    if (store) {
        build_store(b, store, BUILD(b, OP_REDO, stretch(b, missed, sum), terms));
        terms = build_load(b, store);
    }
    Inst *second = reduce_again(b, sum, missed, terms);
    Inst *maximum = reduce_again(b, top, missed, x); // A row that has a NaN has missed.
    Inst *total = BUILD(b, OP_WHERE, missed, second, first);
    if (divides) divide_terms(saver, sum, terms, total);

    // For whatever else uses the two reductions.
    Inst *scale = HELPER(saver, term, BUILD(b, OP_WHERE, missed, zero, largest));
    become(sum, BUILD(b, OP_DIV, total, scale));
    become(top, BUILD(b, OP_WHERE, missed, maximum, largest));
}

static bool is_loaded(const Inst *value) {
    while (value->op == OP_REINDEX || value->op == OP_RESHAPE || value->op == OP_CONVERT)
        value = value->operands[0];
    return value->op == OP_LOAD;
}

// Columns that are divided are left alone, since tall ones are better computed twice than kept.
// Terms that are only added up gain just a pass over memory. Computed ones have none to gain, and
// are often logarithms of likelihoods, whose every row would miss.
static void try_exponentials(Saver *saver, Inst *sum) {
    SymTable *syms = saver->builder->function->syms;
    const Inst *e = sum->operands[0];
    if (e->op != OP_CALL || e->callee != library_find("exp")) return;
    Inst *top = expand_subtracted_maximum(syms, e->operands[0]);
    if (!top || top->axes != sum->axes || top->block != sum->block) return;
    Insts users = users_of(saver, e);
    LIST_EACH (user, users)
        if (*user != sum && !is_quotient(syms, *user, sum)) return;
    bool divides = users.count > 1;
    if (divides ? sum->axes >> (e->shape.rank - 1) : is_loaded(top->operands[0]))
        unshift_exponentials(saver, sum, top, divides);
}

// Moments.

// What `value` is the square of, or NULL.
static Inst *root_of(const Inst *value) {
    if (value->op != OP_MUL && value->op != OP_POW) return NULL;
    Inst *base = value->operands[0], *other = value->operands[1];
    if (value->op == OP_MUL) return base == other ? base : NULL;
    return other->op == OP_CONSTANT && other->constant.real == 2 ? base : NULL;
}

// If `d` is `x - sum(x) / divisor`, that sum; else NULL.
static Inst *subtracted_sum(SymTable *syms, const Inst *d, Inst **divisor) {
    if (d->op != OP_SUB) return NULL;
    IndexMap outer, inner;
    const Inst *mean = expand_source(syms, d->operands[1], &outer);
    if (mean->op != OP_DIV || mean->operands[1]->shape.rank) return NULL;
    *divisor = mean->operands[1];
    Inst *total = expand_source(syms, mean->operands[0], &inner);
    if (!is_sum(total) || total->operands[0] != d->operands[0] ||
        inner.shape.rank != outer.source_rank)
        return NULL;
    IndexMap map = index_map_compose(&inner, &outer);
    return is_stretch(&map, total) ? total : NULL;
}

static void try_moments(Saver *saver, Inst *sum) {
    Builder *b = saver->builder;
    SymTable *syms = b->function->syms;
    Inst *d = root_of(sum->operands[0]), *divisor = NULL;
    Inst *total = d ? subtracted_sum(syms, d, &divisor) : NULL;
    if (!total || total->axes != sum->axes || total->block != sum->block) return;
    Inst *x = total->operands[0];
    Sym terms = sym_constant(syms, 1);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (sum->axes >> axis & 1) terms = sym_mul(terms, x->shape.extents[axis]);
    int least = saver->expander->target->tuning.least_moment_terms;
    if (prove_high(sum->facts, terms) < least) return;

    build_before(saver, total);
    b->span = sum->span;
    Inst *squares = build_reduce(b, OP_ADD, BUILD(b, OP_MUL, x, x), sum->axes);
    build_before(saver, d);
    Inst *centre = BUILD(b, OP_DIV, total, divisor);
    Inst *count = build_convert(b, build_sym(b, terms), x->dtype);
    Inst *few = BUILD(b, OP_LT, count, build_constant(b, x->dtype, constant_integer(least)));
    Inst *missed =
        kept(BUILD(b, OP_OR, HELPER(saver, "moments_missed", centre, count, total, squares), few));

    // `var` adds up the deviations too. Both sums are redone before either is needed.
    Inst *linear = NULL;
    Insts users = users_of(saver, d);
    LIST_EACH (user, users)
        if (is_sum(*user) && (*user)->axes == sum->axes && (*user)->block == sum->block)
            linear = *user;
    build_before(saver, d->next);
    Inst *again = linear ? reduce_again(b, sum, missed, d) : NULL;
    Inst *exact = reduce_again(b, sum, missed, BUILD(b, OP_MUL, d, d));
    become(sum, BUILD(b, OP_WHERE, missed, exact,
                      HELPER(saver, "squared_deviations", centre, count, total, squares)));
    if (linear)
        become(linear, BUILD(b, OP_WHERE, missed, again,
                             HELPER(saver, "deviations", centre, count, total)));
}

void expand_passes(Expander *expander) {
    Saver saver = {expander, .builder = &expander->builder};
    block_walk(saver.builder->function->body, survey, &saver);
    LIST_EACH (sum, saver.sums) {
        if (is_sum(*sum)) try_exponentials(&saver, *sum);
        if (is_sum(*sum)) try_moments(&saver, *sum);
    }
}
