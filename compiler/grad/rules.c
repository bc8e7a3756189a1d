// What each operation passes back to its operands. Elementwise rules are rows of `ops.def`, in the
// notation that this file defines, or the library's `@gradient`s. At ties and kinks the rules are
// PyTorch's.
#include "grad/rules.h"

#define NUMBER(value) algebra_number(builder, g->dtype, value)
#define ADD(a, b) ALGEBRA(builder, ADD, a, b)
#define SUB(a, b) ALGEBRA(builder, SUB, a, b)
#define MUL(a, b) ALGEBRA(builder, MUL, a, b)
#define DIV(a, b) ALGEBRA(builder, DIV, a, b)
#define NEG(a) ALGEBRA(builder, NEG, a)
#define APPLY(op, ...) ALGEBRA(builder, op, __VA_ARGS__)
#define LOG(a) algebra_apply(builder, OP_CALL, library_find("log"), (Inst *[3]){a})
#define IS(a, value) ALGEBRA(builder, EQ, a, NUMBER(value))
#define ONLY_IF(condition, a) ALGEBRA(builder, WHERE, condition, a, NUMBER(0))
#define UNLESS(condition, a) ALGEBRA(builder, WHERE, condition, NUMBER(0), a)

// A divisor that many elements share is inverted once. That also makes it a factor, which a sum can
// take outside.
static bool is_shared(Inst *divisor, const Inst *g) {
    return divisor->shape.rank < g->shape.rank || algebra_is_broadcast(divisor);
}

static Inst *to_dividend(Builder *builder, Inst *g, Inst *b) {
    return is_shared(b, g) ? MUL(g, DIV(NUMBER(1), b)) : DIV(g, b);
}

static Inst *to_divisor(Builder *builder, Inst *g, Inst *a, Inst *b, Inst *y) {
    if (!is_shared(b, g)) return NEG(MUL(DIV(g, b), y));
    Inst *inverse = DIV(NUMBER(1), b);
    return MUL(MUL(MUL(g, a), inverse), NEG(inverse));
}

// For an operand of `minimum` or `maximum`, which loses if `low < high`. A tie is split evenly.
static Inst *to_contender(Builder *builder, Inst *g, Inst *low, Inst *high) {
    return UNLESS(APPLY(LT, low, high), APPLY(WHERE, APPLY(EQ, low, high), MUL(g, NUMBER(0.5)), g));
}

// NOLINTNEXTLINE(readability-function-cognitive-complexity): it is a table.
static Inst *pull_elementwise(Builder *builder, Inst *y, int which, Inst *g) {
    Inst *a = y->operands[0], *b = y->operands[y->operand_count > 1];
#define OP(...)
#define DERIVATIVE(name, operand, rule)                                                            \
    if (y->op == OP_##name && which == (operand)) return rule;
#include "ir/ops.def"
#undef DERIVATIVE
#undef OP
    return NULL;
}

// Copies the library's rule, which is scalar code, onto the operands, the result and its adjoint.
static Inst *pull_call(Gradients *gradients, Builder *builder, Inst *y, int which, Inst *g) {
    int count = y->operand_count;
    const Function *rule =
        gradients->instantiate(gradients->context, y->callee->gradient, count + 2,
                               (DType[]){g->dtype, g->dtype, g->dtype, g->dtype});
    Inst **copies = NEW_ARRAY(builder->arena, Inst *, rule->inst_count);
    BLOCK_EACH (step, rule->body) {
        Inst *operands[3] = {0}, **copy = &copies[step->id];
        for (int i = 0; i < step->operand_count; i++) operands[i] = copies[step->operands[i]->id];
        if (step->op == OP_PARAMETER)
            *copy = step->index < count ? y->operands[step->index] : step->index == count ? y : g;
        else if (step->op == OP_CONSTANT)
            *copy = build_constant(builder, step->dtype, step->constant);
        else if (step->op == OP_CONVERT)
            *copy = algebra_convert(builder, operands[0], step->dtype);
        else
            *copy = algebra_apply(builder, step->op, step->op == OP_CALL ? step->callee : NULL,
                                  operands);
    }
    return algebra_fill(builder, copies[rule->results.items[which]->id], &y->shape);
}

// The value that is clipped gets all of the gradient at a bound.
static Inst *pull_clip(Builder *builder, const Inst *y, int which, Inst *g) {
    Inst *low = y->operands[y->op == OP_MAXIMUM], *high = y->operands[y->op == OP_MINIMUM];
    return ONLY_IF(which == 0 ? APPLY(LE, low, high) : APPLY(LT, high, low), g);
}

static Inst *spread_over(Builder *builder, const Inst *reduction, Inst *value) {
    return algebra_spread(builder, value, &reduction->operands[0]->shape, reduction->axes);
}

// The elements that tie for the extreme share its gradient.
static Inst *pull_extreme(Builder *builder, Inst *y, Inst *g) {
    Inst *wins = APPLY(EQ, y->operands[0], spread_over(builder, y, y));
    Inst *share = ONLY_IF(wins, NUMBER(1));
    return MUL(share, spread_over(builder, y, DIV(g, algebra_sum(builder, share, y->axes))));
}

// The sum of all the other elements that `reduction` combines with each.
static Inst *sum_of_others(Builder *builder, const Inst *reduction, Inst *value) {
    return SUB(spread_over(builder, reduction, algebra_sum(builder, value, reduction->axes)),
               value);
}

// The product of the other elements, with no division by 0. Where just one of them is 0, that very
// element is a factor, so that the second derivative is right too.
static Inst *pull_product(Builder *builder, Inst *y, Inst *g) {
    Inst *x = y->operands[0], *is_zero = IS(x, 0);
    Inst *nonzero = APPLY(WHERE, is_zero, NUMBER(1), x);
    Inst *product = MUL(g, build_reduce(builder, OP_MUL, nonzero, y->axes));
    Inst *zeros = sum_of_others(builder, y, ONLY_IF(is_zero, NUMBER(1)));
    Inst *lone_zero = ONLY_IF(IS(zeros, 1), sum_of_others(builder, y, ONLY_IF(is_zero, x)));
    return MUL(DIV(spread_over(builder, y, product), nonzero),
               APPLY(WHERE, IS(zeros, 0), NUMBER(1), lone_zero));
}

static Inst *pull_cumsum(Builder *builder, int axis, Inst *g) {
    SymTable *syms = builder->function->syms;
    IndexMap flip = index_map_identity(syms, &g->shape);
    flip.source[axis] =
        (AxisMap){sym_add_int(g->shape.extents[axis], -1), sym_constant(syms, -1), axis};
    Inst *sums = build_along(builder, OP_CUMSUM, algebra_reindex(builder, g, &flip), axis);
    return algebra_reindex(builder, sums, &flip);
}

Inst *rules_pull_back(Gradients *gradients, Builder *builder, Inst *inst, int which, Inst *g) {
    Inst *const *operands = inst->operands;
    const Shape *shape = &operands[0]->shape;
    if (grad_marked(gradients, inst) == MARK_CLIP) return pull_clip(builder, inst, which, g);
    switch (inst->op) {
    case OP_CALL: return pull_call(gradients, builder, inst, which, g);
    case OP_RESHAPE: return build_reshape(builder, g, shape);
    case OP_WINDOW: return moves_undo_window(builder, inst, g);
    case OP_EXTEND: return moves_undo_extend(gradients, builder, inst, which, g);
    case OP_CONVERT: return algebra_convert(builder, g, adjoint_dtype(operands[0]->dtype));
    case OP_DOT: return MUL(spread_over(builder, inst, g), operands[1 - which]);
    case OP_CUMSUM: return pull_cumsum(builder, inst->axis, g);
    case OP_SCAN: return scans_pull_back(gradients, builder, inst, which, g);
    case OP_REDUCE:
        if (inst->combine == OP_ADD) return spread_over(builder, inst, g);
        return (inst->combine == OP_MUL ? pull_product : pull_extreme)(builder, inst, g);
    // The adjoint of a store is that of the whole temporary that it helps to assemble.
    case OP_STORE: return algebra_reindex(builder, g, &inst->view->map);
    case OP_SCATTER:
        return build_gather(builder, g, inst->axis, inst->operand_count - 1, operands + 1);
    default: return pull_elementwise(builder, inst, which, g);
    }
}
