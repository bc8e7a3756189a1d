// `einsum`. Each operand becomes a factor, with a distinct label on each axis. Factors are
// multiplied two at a time, each pair as the `dot` that `@` would make, and a label is summed as
// soon as nothing else needs it.
#include "check/builtins/builtins.h"

#include <math.h>
#include <string.h>

// A label is a place among the letters. The axes of `...` come after them, the last axis first.
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LETTERS = sizeof letters - 1, LABELS = LETTERS + RANK_LIMIT, OPERAND_LIMIT = 64 };

// What the choice of an order takes a run-time extent to be.
static const double unknown_extent = 1000;

typedef uint64_t LabelSet;
#define LABEL(label) ((LabelSet)1 << (label))

typedef struct Factor {
    int rank, labels[LABELS];
    Inst *inst;
} Factor;

typedef struct Einsum {
    Checker *c;
    Span span; // Of the string.
    LIST(Factor) factors;
    Factor output;
    Sym extents[LABELS];
    int dotted; // The most axes that a `...` stands for.
} Einsum;

static LabelSet labels_of(const Factor *factor) {
    LabelSet set = 0;
    for (int axis = 0; axis < factor->rank; axis++) set |= LABEL(factor->labels[axis]);
    return set;
}

// The first axis with this label, or -1.
static int axis_of(const Factor *factor, int label) {
    for (int axis = 0; axis < factor->rank; axis++)
        if (factor->labels[axis] == label) return axis;
    return -1;
}

// Appends those labels of `from` that are in `wanted`, and that `factor` lacks.
static void add_labels(Factor *factor, const Factor *from, LabelSet wanted) {
    for (int axis = 0; axis < from->rank; axis++)
        if (wanted & ~labels_of(factor) & LABEL(from->labels[axis]))
            factor->labels[factor->rank++] = from->labels[axis];
}

// ---- The string

#define MALFORMED(e, ...) REPORT_AT((e)->c, VALUE, (e)->span, __VA_ARGS__)

// The number of letters in the subscripts of one tensor, or -1 after an error.
static int count_letters(const Einsum *e, const char *word) {
    const char *dots = strstr(word, "...");
    for (const char *at = word; *at; at += at == dots ? strlen("...") : 1) {
        if (at == dots || strchr(letters, *at)) continue;
        const char *problem = *at == '.'          ? "a `.` that is not part of one `...`"
                              : *at == ','        ? "a `,` after `->`"
                              : strchr("->", *at) ? "a `-` or `>` that is not part of one `->`"
                                                  : "a label that is not a letter";
        diagnostic_help(MALFORMED(e, "`%s` in the subscripts of `einsum` has %s", word, problem),
                        "subscripts look like \"ij,jk->ik\" or \"...ii->...i\"");
        return -1;
    }
    return (int)(strlen(word) - (dots ? strlen("...") : 0));
}

static Factor read_labels(const char *word, int dotted) {
    Factor factor = {0};
    for (const char *at = word; *at; at++) {
        if (*at != '.') factor.labels[factor.rank++] = (int)(strchr(letters, *at) - letters);
        while (*at == '.' && dotted) factor.labels[factor.rank++] = LETTERS + --dotted;
    }
    return factor;
}

static bool read_operand(Einsum *e, const char *word, const Value *operand) {
    int count = count_letters(e, word), rank = value_shape(operand)->rank;
    if (count < 0) return false;
    if (strchr(word, '.') ? count > rank : count != rank) {
        REPORT_AT(e->c, SHAPE, operand->span,
                  "the subscripts \"%s\" of `einsum` name %d ax%s, but this is %s", word, count,
                  count == 1 ? "is" : "es", value_describe(e->c, operand));
        return false;
    }
    if (e->dotted < rank - count) e->dotted = rank - count;
    LIST_PUSH(e->c->arena, e->factors, read_labels(word, rank - count));
    return true;
}

// Without `->`, the result has the axes of `...` and then the letters that come only once.
static bool read_output(Einsum *e, const char *word, const char *inputs) {
    Text implicit = {.arena = e->c->arena};
    text_print(&implicit, "...");
    for (const char *letter = letters; *letter; letter++)
        if (strchr(inputs, *letter) && strchr(inputs, *letter) == strrchr(inputs, *letter))
            text_append(&implicit, letter, 1);
    if (!word) word = text_string(&implicit);

    int count = count_letters(e, word);
    if (count < 0) return false;
    for (const char *at = word; *at; at++) {
        if (*at == '.' || (strchr(inputs, *at) && !strchr(at + 1, *at))) continue;
        MALFORMED(e, "the result of `einsum` has the label `%c`%s", *at,
                  strchr(inputs, *at) ? " twice" : ", which no operand has");
        return false;
    }
    if (e->dotted && !strchr(word, '.')) {
        diagnostic_help(MALFORMED(e, "the result of `einsum` has no `...` for its operands' axes"),
                        "write \"->...%s\", and `sum` those axes if they are to go", word);
        return false;
    }
    if (!require_rank(e->c, count + e->dotted)) return false;
    e->output = read_labels(word, e->dotted);
    return true;
}

static bool read_subscripts(Einsum *e, const char *string, const Value *operands) {
    Arena *arena = e->c->arena;
    char *inputs = NEW_ARRAY(arena, char, strlen(string) + 1), *end = inputs;
    for (const char *at = string; *at; at++)
        if (*at != ' ') *end++ = *at;
    char *arrow = strstr(inputs, "->");
    if (arrow) *arrow = '\0';
    int count = 1;
    for (const char *at = inputs; *at; at++) count += *at == ',';
    if (count != operands->count) {
        MALFORMED(e, "the subscripts of `einsum` are for %d operand%s, but it is given %d", count,
                  count == 1 ? "" : "s", operands->count);
        return false;
    }
    const char *at = inputs;
    for (int i = 0; i < count; i++) {
        size_t length = strcspn(at, ",");
        if (!read_operand(e, arena_string(arena, at, length), operands->items[i])) return false;
        at += length + 1;
    }
    return read_output(e, arrow ? arrow + strlen("->") : NULL, inputs);
}

// ---- Extents and dtypes

// A constant 1 stretches to match another operand, but not along a diagonal.
static bool match_extents(Einsum *e, const Factor *factor, const Shape *shape) {
    Checker *c = e->c;
    for (int axis = 0; axis < factor->rank; axis++) {
        int label = factor->labels[axis], first = axis_of(factor, label);
        Sym own = shape->extents[axis], *known = &e->extents[label];
        const char *what =
            label < LETTERS
                ? arena_format(c->arena, "the axes `%c` of `einsum` do not match", letters[label])
                : "the axes `...` of `einsum` do not match";
        if (!require_same_extent(c, shape->extents[first], own, what)) return false;
        if (!*known || sym_is(*known, 1))
            *known = own;
        else if (!sym_is(own, 1))
            *known = require_same_extent(c, *known, own, what);
        if (!*known) return false;
    }
    return true;
}

// As in a product of them all: an untyped number has a say only if it is of a higher kind.
static bool find_dtype(Checker *c, const Value *operands, DType *dtype) {
    *dtype = DTYPE_BOOL;
    for (int untyped = 0; untyped < 2; untyped++) {
        for (int i = 0; i < operands->count; i++) {
            DType own = value_dtype(c, operands->items[i]);
            if (value_is_untyped(operands->items[i]) != untyped ||
                (untyped && dtype_kind(own) <= dtype_kind(*dtype)))
                continue;
            if (!promotion_join(c, *dtype, own, dtype)) return false;
        }
    }
    return true;
}

// ---- Factors

// `factor` over the axes of `space`. An axis that `space` lacks has extent 1.
static Inst *spread(const Einsum *e, const Factor *factor, const Factor *space) {
    Sym zero = sym_constant(e->c->syms, 0), one = sym_constant(e->c->syms, 1);
    IndexMap map = {.shape.rank = space->rank, .source_rank = factor->rank};
    for (int axis = 0; axis < space->rank; axis++)
        map.shape.extents[axis] = e->extents[space->labels[axis]];
    for (int axis = 0; axis < factor->rank; axis++) {
        int target = axis_of(space, factor->labels[axis]);
        map.source[axis] = (AxisMap){zero, target < 0 ? zero : one, target};
    }
    return build_reindex(&e->c->builder, factor->inst, &map);
}

// Moves the axes of one label to the end, and takes their diagonal.
static void take_diagonal(const Einsum *e, Factor *factor, int label) {
    Builder *builder = &e->c->builder;
    Factor taken = {0};
    int order[RANK_LIMIT], count = 0;
    for (int axis = 0; axis < factor->rank; axis++)
        if (factor->labels[axis] != label)
            order[taken.rank] = axis, taken.labels[taken.rank++] = factor->labels[axis];
    if (taken.rank + 1 >= factor->rank) return;
    Inst *indices[RANK_LIMIT];
    Inst *iota = build_iota(builder, factor->inst->shape.extents[axis_of(factor, label)]);
    for (int axis = 0; axis < factor->rank; axis++)
        if (factor->labels[axis] == label)
            order[taken.rank + count] = axis, indices[count++] = iota;
    IndexMap map = value_permutation(e->c, &factor->inst->shape, order);
    taken.inst = build_gather(builder, build_reindex(builder, factor->inst, &map), taken.rank,
                              count, indices);
    taken.labels[taken.rank++] = label;
    *factor = taken;
}

// Leaves each label once, and drops the axes that stretch.
static void tidy(const Einsum *e, Factor *factor) {
    for (int label = 0; label < LETTERS; label++) take_diagonal(e, factor, label);
    Factor own = {0};
    for (int axis = 0; axis < factor->rank; axis++)
        if (!sym_is(factor->inst->shape.extents[axis], 1))
            own.labels[own.rank++] = factor->labels[axis];
    own.inst = spread(e, factor, &own);
    *factor = own;
}

// The labels that the result needs, or a factor other than these two.
static LabelSet needed_besides(const Einsum *e, const Factor *a, const Factor *b) {
    LabelSet needed = labels_of(&e->output);
    LIST_EACH (factor, e->factors)
        if (factor != a && factor != b) needed |= labels_of(factor);
    return needed;
}

static void sum_own_labels(const Einsum *e, Factor *factor) {
    LabelSet needed = needed_besides(e, factor, factor);
    unsigned axes = 0;
    for (int axis = 0; axis < factor->rank; axis++)
        if (!(needed & LABEL(factor->labels[axis]))) axes |= 1U << axis;
    if (!axes) return;
    Factor summed = {.inst = build_reduce(&e->c->builder, OP_ADD, factor->inst, axes)};
    add_labels(&summed, factor, needed);
    *factor = summed;
}

static double size_of(const Einsum *e, LabelSet labels) {
    double size = 1;
    for (; labels; labels &= labels - 1)
        size *= fmin((double)sym_range(e->extents[__builtin_ctzll(labels)]).high,
                     e->extents[__builtin_ctzll(labels)]->term_count ? unknown_extent : INFINITY);
    return size;
}

// Finds the pair whose product leaves the least to keep, and among equals takes the least work. An
// outer product is a last resort, since it may only put off a sum.
static void choose_pair(const Einsum *e, Factor **left, Factor **right) {
    enum { CRITERIA = 4 };
    double best[CRITERIA] = {INFINITY};
    LIST_EACH (a, e->factors) {
        for (Factor *b = a + 1; b < e->factors.items + e->factors.count; b++) {
            LabelSet first = labels_of(a), second = labels_of(b), all = first | second;
            double growth =
                size_of(e, all & needed_besides(e, a, b)) - size_of(e, first) - size_of(e, second);
            double score[CRITERIA] = {__builtin_popcountll(all) > MAX_RANK,
                                      first && second && !(first & second), growth,
                                      size_of(e, all)};
            int same = 0;
            while (same + 1 < CRITERIA && score[same] == best[same]) same++;
            if (score[same] >= best[same]) continue;
            memcpy(best, score, sizeof best);
            *left = a, *right = b;
        }
    }
}

// The last product has the result's order, and any other that of `@`: batch, rows, columns.
static bool multiply(Einsum *e, Factor *a, Factor *b) {
    Builder *builder = &e->c->builder;
    LabelSet all = labels_of(a) | labels_of(b), kept = all & needed_besides(e, a, b);
    Factor product = {0};
    if (e->factors.count == 2) add_labels(&product, &e->output, kept);
    add_labels(&product, a, kept & labels_of(b));
    add_labels(&product, a, kept);
    add_labels(&product, b, kept);
    Factor space = product;
    add_labels(&space, a, all);
    add_labels(&space, b, all);
    if (space.rank > MAX_RANK || product.rank > RANK_LIMIT) {
        REPORT(e->c, LIMIT, "a product in this `einsum` has more than %d axes",
               space.rank > MAX_RANK ? MAX_RANK : RANK_LIMIT);
        return false;
    }
    Inst *rows = spread(e, a, &space), *columns = spread(e, b, &space);
    unsigned summed = (1U << space.rank) - (1U << product.rank);
    product.inst =
        summed ? build_dot(builder, rows, columns, summed) : BUILD(builder, OP_MUL, rows, columns);
    *a = product;
    memmove(b, b + 1, sizeof *b * (size_t)(e->factors.items + --e->factors.count - b));
    return true;
}

static Inst *contract(Einsum *e) {
    LIST_EACH (factor, e->factors) tidy(e, factor);
    LIST_EACH (factor, e->factors) sum_own_labels(e, factor);
    while (e->factors.count > 1) {
        Factor *a = e->factors.items, *b = a + 1;
        choose_pair(e, &a, &b);
        if (!checker_spend(e->c, 1, e->factors.count * e->factors.count) || !multiply(e, a, b))
            return NULL;
    }
    return spread(e, e->factors.items, &e->output);
}

static const Value *call_einsum(Checker *c, const Call *call) {
    const Value *operands = call->arguments[1];
    const char *string = NULL;
    if (!expect_string(c, call->arguments[0], "`subscripts`", &string)) return NULL;
    if (operands->count > OPERAND_LIMIT) {
        REPORT(c, LIMIT, "`einsum` takes at most %d operands", OPERAND_LIMIT);
        return NULL;
    }
    const Value **items = NEW_ARRAY(c->arena, const Value *, operands->count);
    for (int i = 0; i < operands->count; i++)
        items[i] =
            array_operand(c, operands->items[i], operands->items[i ? 0 : operands->count - 1]);
    operands = value_tuple(c, operands->count, items);
    if (!operands) return NULL;
    bool defaulted = !call->arguments[2];
    for (int i = 0; i < operands->count; i++) {
        const Value *operand = operands->items[i];
        if (!expect_numeric(c, operand, "an operand of `einsum`")) return NULL;
        defaulted &= value_is_defaulted(c, operand);
    }
    Einsum e = {c, call->arguments[0]->span};
    DType dtype = DTYPE_BOOL;
    if (!read_subscripts(&e, string, operands) ||
        !(call->arguments[2] ? expect_dtype(c, call->arguments[2], "`dtype`", &dtype)
                             : find_dtype(c, operands, &dtype)))
        return NULL;

    bool only_moves = operands->count == 1 && labels_of(e.factors.items) == labels_of(&e.output);
    DType wide = only_moves ? dtype : dtype == DTYPE_BOOL ? DTYPE_I64 : promotion_widen(dtype);
    for (int i = 0; i < operands->count; i++) {
        const Value *operand = operands->items[i];
        if (!match_extents(&e, &e.factors.items[i], value_shape(operand))) return NULL;
        if (call->arguments[2]) operand = elementwise_astype(c, operand, dtype);
        e.factors.items[i].inst = value_convert(c, operand, wide);
        if (!e.factors.items[i].inst) return NULL;
    }
    Inst *result = contract(&e);
    if (!result) return NULL;
    if (dtype == DTYPE_BOOL || call->arguments[2])
        result = build_convert(&c->builder, result, dtype);
    return VALUE(c, COMPUTED, .inst = result,
                 .defaulted = defaulted && dtype_kind(dtype) >= KIND_FLOAT);
}

const Builtin einsum_builtins[] = {
    {"einsum", "subscripts, *operands, dtype=None, optimize=True", call_einsum, 0,
     "Sums of products, by a constant string such as `\"bij,bjk->bik\"`. Dtypes promote as in `@`. "
     "The operands are always multiplied in pairs, whatever `optimize` says."},
    {0},
};
