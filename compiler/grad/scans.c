// The gradient of a scan is another scan. Step t has `y[t] = f(y[t - 1], x[t])`, whose slopes along
// `y[t - 1]` are a matrix `A[t]`, with a row and a column for each member. What it passes back is
//
//     back[t] = (g[t] + back[t + 1]) @ A[t]
//
// a linear recurrence, which runs from the last step to the first. Only the entries that can be
// other than 0 take part. Each `x[t]` then gets its share of `g[t] + back[t + 1]` through `f`.
#include "grad/rules.h"

// A set of a combiner's parameters, or of members, which are numbered as the earlier parameters.
typedef uint64_t Set;
#define ONLY(number) ((Set)1 << (number))
#define EACH_IN(number, set)                                                                       \
    for (int number = 0; number < MAX_MEMBERS; number++)                                           \
        if ((set) & ONLY(number))

// Which of the members' adjoints matter, when only one of them has a `g`.
typedef struct Pattern {
    Set *inputs;            // By id: the parameters that each step of the combiner has a slope for.
    Set reach[MAX_MEMBERS]; // The members that each passes something back to, in any number of
                            // steps.
    Set kept;               // Those of the member with the `g`.
    int width;              // Of the recurrence: its matrix's entries, and then its vector's.
} Pattern;

static Pattern find_pattern(Arena *arena, const Inst *scan) {
    const Function *combiner = scan->combiner;
    Pattern pattern = {NEW_ARRAY(arena, Set, combiner->inst_count)};
    BLOCK_EACH (step, combiner->body) {
        if (dtype_kind(step->dtype) < KIND_FLOAT || step->op == OP_RESHAPE) continue;
        if (step->op == OP_PARAMETER) pattern.inputs[step->id] = ONLY(step->index);
        for (int i = 0; i < step->operand_count; i++)
            pattern.inputs[step->id] |= pattern.inputs[step->operands[i]->id];
    }
    Set members = ONLY(scan->operand_count) - 1;
    EACH_IN (i, members)
        pattern.reach[i] = pattern.inputs[combiner->results.items[i]->id] & members;
    EACH_IN (through, members)
        EACH_IN (i, members)
            if (pattern.reach[i] & ONLY(through)) pattern.reach[i] |= pattern.reach[through];
    pattern.kept = pattern.reach[scan->member];
    EACH_IN (i, pattern.kept) pattern.width += __builtin_popcountll(pattern.reach[i]) + 1;
    return pattern;
}

const char *scans_obstacle(Arena *arena, const Inst *scan) {
    Pattern pattern = find_pattern(arena, scan);
    BLOCK_EACH (step, scan->combiner->body) {
        if (step->op == OP_BITCAST && pattern.inputs[step->operands[0]->id])
            return "a `view` of its bits";
        if (dtype_kind(step->dtype) == KIND_COMPLEX && pattern.inputs[step->id])
            return "complex numbers";
    }
    return pattern.width > MAX_MEMBERS ? "a `scan` of so many tensors that depend on one another"
                                       : NULL;
}

// The map `v -> v @ matrix + vector`, in which NULL is 0.
typedef struct Affine {
    Inst *matrix[MAX_MEMBERS][MAX_MEMBERS], *vector[MAX_MEMBERS];
} Affine;

// The places of its entries, in the order of the recurrence's members.
static Inst ***entries_of(Arena *arena, const Pattern *pattern, Affine *affine) {
    Inst ***entries = NEW_ARRAY(arena, Inst **, pattern->width), ***next = entries;
    EACH_IN (i, pattern->kept)
        EACH_IN (j, pattern->reach[i]) *next++ = &affine->matrix[i][j];
    EACH_IN (j, pattern->kept) *next++ = &affine->vector[j];
    return entries;
}

static Inst *plus(Builder *builder, Inst *a, Inst *b) {
    return a && b ? ALGEBRA(builder, ADD, a, b) : a ? a : b;
}

// An element of `row @ affine->matrix`.
static Inst *times_column(Builder *builder, Inst *const *row, const Affine *affine, int column) {
    Inst *total = NULL;
    for (int k = 0; k < MAX_MEMBERS; k++)
        if (row[k] && affine->matrix[k][column])
            total = plus(builder, total, BUILD(builder, OP_MUL, row[k], affine->matrix[k][column]));
    return total;
}

// The combiner that composes two such maps.
static const Function *make_composer(Arena *arena, const Pattern *pattern, DType dtype, Span span) {
    Function *function = function_new(arena, "gradient", span);
    Builder builder = {arena, function, function->body, .span = span};
    Affine *early = NEW(arena, Affine), *late = NEW(arena, Affine), *both = NEW(arena, Affine);
    for (int side = 0; side < 2; side++) {
        Inst ***entries = entries_of(arena, pattern, side ? late : early);
        for (int m = 0; m < pattern->width; m++) *entries[m] = build_new_parameter(&builder, dtype);
    }
    EACH_IN (j, pattern->kept) {
        EACH_IN (i, pattern->kept)
            both->matrix[i][j] = times_column(&builder, early->matrix[i], late, j);
        both->vector[j] =
            plus(&builder, times_column(&builder, early->vector, late, j), late->vector[j]);
    }
    Inst ***entries = entries_of(arena, pattern, both);
    for (int m = 0; m < pattern->width; m++) {
        Inst *entry = *entries[m] ? *entries[m] : algebra_number(&builder, dtype, 0);
        LIST_PUSH(arena, function->results, entry);
    }
    return function;
}

// All the steps of a scan at once: its combiner, on tensors that lack the first point.
typedef struct Steps {
    Gradients *gradients;
    Builder *builder;
    const Inst *scan;
    Pattern pattern;
    Shape shape;
    DType dtype;   // Of the recurrence.
    Inst **copies; // Of the combiner's instructions, by id.
} Steps;

// As many elements as there are steps, from `start` on in this direction.
static Inst *slice(const Steps *steps, Inst *value, Sym start, int direction) {
    IndexMap map = index_map_identity(start->table, &steps->shape);
    int axis = steps->scan->axis;
    map.source[axis] = (AxisMap){start, sym_constant(start->table, direction), axis};
    return algebra_reindex(steps->builder, value, &map);
}

static Inst *from(const Steps *steps, Inst *value, int start) {
    return slice(steps, value, sym_constant(steps->builder->function->syms, start), 1);
}

static Inst *reversed(const Steps *steps, Inst *value) {
    return slice(steps, value, sym_add_int(steps->shape.extents[steps->scan->axis], -1), -1);
}

static Steps inline_steps(Gradients *gradients, Builder *builder, const Inst *scan) {
    Steps steps = {gradients,   builder,  scan, find_pattern(builder->arena, scan),
                   scan->shape, DTYPE_F32};
    Sym *count = &steps.shape.extents[scan->axis], zero = sym_constant((*count)->table, 0);
    *count = sym_add_int(*count, -1);
    if (prove_le(builder->facts, zero, *count) != ANSWER_YES) *count = sym_max(*count, zero);
    Inst *arguments[2 * MAX_MEMBERS];
    for (int m = 0; m < scan->operand_count; m++) {
        Inst *results = build_scan(builder, scan->combiner, scan->operands, scan->axis, m);
        arguments[m] = from(&steps, results, 0);
        arguments[scan->operand_count + m] = from(&steps, scan->operands[m], 1);
        if (results->dtype == DTYPE_F64) steps.dtype = DTYPE_F64;
    }
    steps.copies = build_inlined(builder, scan->combiner, arguments);
    BLOCK_EACH (step, scan->combiner->body)
        if (grad_marked(gradients, step))
            grad_mark(builder->arena, gradients, steps.copies[step->id],
                      grad_marked(gradients, step));
    return steps;
}

// Passes adjoints of the results, of which any may be NULL, back to one parameter.
static Inst *pull_steps(const Steps *steps, Inst *const *seeds, int parameter) {
    Builder *builder = steps->builder;
    const Function *combiner = steps->scan->combiner;
    Inst **adjoints = NEW_ARRAY(builder->arena, Inst *, combiner->inst_count);
    for (int m = 0; m < combiner->results.count; m++) {
        const Inst *result = combiner->results.items[m];
        if (seeds[m])
            adjoints[result->id] =
                plus(builder, adjoints[result->id],
                     algebra_convert(builder, seeds[m], adjoint_dtype(result->dtype)));
    }
    for (const Inst *step = combiner->body->last; step; step = step->previous) {
        Inst *g = adjoints[step->id];
        if (g && step->op == OP_PARAMETER && step->index == parameter) return g;
        for (int i = 0; g && step->op != OP_RESHAPE && i < step->operand_count; i++) {
            int id = step->operands[i]->id;
            if (!(steps->pattern.inputs[id] & ONLY(parameter))) continue;
            Inst *part = rules_pull_back(steps->gradients, builder, steps->copies[step->id], i, g);
            if (part)
                adjoints[id] =
                    plus(builder, adjoints[id], algebra_fill(builder, part, &steps->shape));
        }
    }
    return NULL;
}

static Inst *all_equal(const Steps *steps, double number) {
    return algebra_fill(steps->builder, algebra_number(steps->builder, steps->dtype, number),
                        &steps->shape);
}

// Gives the whole adjoint of each member of the results, or NULL if that is 0.
static void run_backward(const Steps *steps, Inst *g, Inst **totals) {
    Builder *builder = steps->builder;
    const Pattern *pattern = &steps->pattern;
    const Inst *scan = steps->scan;
    Inst *seeds[MAX_MEMBERS] = {0}, *operands[MAX_MEMBERS];
    Affine *maps = NEW(builder->arena, Affine);
    EACH_IN (i, pattern->kept) {
        seeds[i] = all_equal(steps, 1);
        EACH_IN (j, pattern->reach[i]) maps->matrix[i][j] = pull_steps(steps, seeds, j);
        seeds[i] = NULL;
    }
    seeds[scan->member] = from(steps, g, 1);
    EACH_IN (j, pattern->kept) maps->vector[j] = pull_steps(steps, seeds, j);
    Inst ***entries = entries_of(builder->arena, pattern, maps);
    for (int m = 0; m < pattern->width; m++) {
        Inst *entry = *entries[m] ? *entries[m] : all_equal(steps, 0);
        operands[m] = reversed(steps, algebra_convert(builder, entry, steps->dtype));
    }

    // With one combiner for all the operands' gradients, they come to share one recurrence.
    const void *key = (const void *)&scan->combiner->results.items[scan->member];
    const Function *composer = map_get(&steps->gradients->composers, key);
    if (!composer) composer = make_composer(builder->arena, pattern, steps->dtype, scan->span);
    map_put(builder->arena, &steps->gradients->composers, key, composer);

    totals[scan->member] = algebra_convert(builder, g, steps->dtype);
    int member = pattern->width - __builtin_popcountll(pattern->kept);
    EACH_IN (j, pattern->kept) {
        Inst *back = reversed(steps, build_scan(builder, composer, operands, scan->axis, member++));
        back = build_extend(builder, back, scan->axis, sym_constant(builder->function->syms, 0),
                            scan->shape.extents[scan->axis], OP_INSIDE, NULL);
        totals[j] = plus(builder, totals[j], back);
    }
}

Inst *scans_pull_back(Gradients *gradients, Builder *builder, const Inst *scan, int which,
                      Inst *g) {
    if (dtype_kind(scan->operands[which]->dtype) != KIND_FLOAT) return NULL;
    Steps steps = inline_steps(gradients, builder, scan);
    Inst *totals[MAX_MEMBERS] = {0}, *seeds[MAX_MEMBERS] = {0};
    run_backward(&steps, g, totals);
    for (int m = 0; m < scan->operand_count; m++)
        if (totals[m]) seeds[m] = from(&steps, totals[m], 1);
    Inst *later = pull_steps(&steps, seeds, scan->operand_count + which), *first = totals[which];
    if (!later && !first) return NULL;

    // The first results are the operands themselves.
    DType dtype = adjoint_dtype(scan->operands[which]->dtype);
    later = algebra_convert(builder, later ? later : all_equal(&steps, 0), dtype);
    return build_extend(builder, later, scan->axis, sym_constant(builder->function->syms, 1),
                        scan->shape.extents[scan->axis], OP_INSIDE,
                        first ? algebra_convert(builder, first, dtype) : NULL);
}
