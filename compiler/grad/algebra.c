// Arithmetic that sees through broadcasts, and sums that take constant factors outside.
#include "grad/algebra.h"

// How far into a product a sum looks for constant factors.
enum { FACTOR_DEPTH = 8 };

Inst *algebra_number(Builder *builder, DType dtype, double value) {
    return build_constant(builder, dtype, constant_float(value));
}

IndexMap algebra_look_through(Inst **value) {
    IndexMap map = *(*value)->map;
    while ((*value = (*value)->operands[0])->op == OP_REINDEX)
        map = index_map_compose((*value)->map, &map);
    return map;
}

Inst *algebra_reindex(Builder *builder, Inst *value, const IndexMap *map) {
    if (value->op != OP_REINDEX) return build_reindex(builder, value, map);
    IndexMap first = algebra_look_through(&value), both = index_map_compose(&first, map);
    return build_reindex(builder, value, &both);
}

// The axes along which `value` may differ.
static unsigned varying_axes(Inst *value) {
    if (value->op != OP_REINDEX) return shape_axes(&value->shape);
    IndexMap map = algebra_look_through(&value);
    unsigned axes = 0;
    for (int i = 0; i < map.source_rank; i++)
        if (map.source[i].axis >= 0) axes |= 1U << map.source[i].axis;
    return axes;
}

bool algebra_is_broadcast(Inst *value) { return varying_axes(value) != shape_axes(&value->shape); }

static Kept kept_without(const Shape *shape, unsigned axes) {
    Kept kept = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!(axes >> axis & 1)) kept.axes[kept.count++] = axis;
    return kept;
}

static unsigned dropped_axes(const Shape *shape, const Kept *kept) {
    unsigned axes = shape_axes(shape);
    for (int i = 0; i < kept->count; i++) axes &= ~(1U << kept->axes[i]);
    return axes;
}

// `value` on just the `kept` axes. It is constant along the others.
static Inst *narrow(Builder *builder, Inst *value, const Kept *kept) {
    if (value->shape.rank == 0) return value;
    SymTable *syms = builder->function->syms;
    Sym zero = sym_constant(syms, 0), one = sym_constant(syms, 1);
    IndexMap map = {.shape.rank = kept->count, .source_rank = value->shape.rank};
    for (int axis = 0; axis < map.source_rank; axis++) map.source[axis] = (AxisMap){zero, zero, -1};
    for (int i = 0; i < kept->count; i++) {
        map.shape.extents[i] = value->shape.extents[kept->axes[i]];
        map.source[kept->axes[i]] = (AxisMap){zero, one, i};
    }
    return algebra_reindex(builder, value, &map);
}

Inst *algebra_spread(Builder *builder, Inst *value, const Shape *shape, unsigned axes) {
    IndexMap map = index_map_identity(builder->function->syms, &value->shape);
    Kept kept = kept_without(shape, axes);
    map.shape = *shape;
    for (int i = 0; i < map.source_rank; i++) map.source[i].axis = kept.axes[i];
    return algebra_reindex(builder, value, &map);
}

Inst *algebra_fill(Builder *builder, Inst *value, const Shape *shape) {
    return value->shape.rank ? value : algebra_spread(builder, value, shape, shape_axes(shape));
}

static bool is_number(const Inst *value, double number) {
    while (value->op == OP_REINDEX) value = value->operands[0];
    return value->op == OP_CONSTANT && constant_identical(value->constant, constant_float(number));
}

// Something simpler than the operation, or NULL. It may be a scalar where the result is not.
static Inst *shortcut(Builder *builder, Op op, Inst *a, Inst *b, Inst *c) {
    if (!b) return op == OP_NEG && a->op == OP_NEG ? a->operands[0] : NULL;
    if (op == OP_WHERE && a->op == OP_CONSTANT) return a->constant.integer ? b : c;
    if (op == OP_ADD && b->op == OP_NEG) return ALGEBRA(builder, SUB, a, b->operands[0]);
    if (op == OP_ADD && a->op == OP_NEG) return ALGEBRA(builder, SUB, b, a->operands[0]);
    if (op == OP_MUL && is_number(a, 1)) return b;
    if ((op == OP_MUL || op == OP_DIV || op == OP_POW) && is_number(b, 1)) return a;

    // What the rules do to an exponent is folded, so that a constant power stays one.
    Constant result;
    if ((op == OP_SUB || op == OP_EQ) && a->op == OP_CONSTANT && b->op == OP_CONSTANT &&
        op_fold(op, (Constant[]){a->constant, b->constant}, &result) == FOLD_OK)
        return build_constant(builder, op_result(op, a->dtype), result);
    return NULL;
}

Inst *algebra_apply(Builder *builder, Op op, const Definition *callee, Inst *const operands[3]) {
    const Shape *shape = &operands[0]->shape;
    unsigned varying = varying_axes(operands[0]);
    for (int i = 1; i < 3 && operands[i]; i++) {
        if (shape->rank == 0) shape = &operands[i]->shape;
        varying |= varying_axes(operands[i]);
    }
    Inst *simpler = shortcut(builder, op, operands[0], operands[1], operands[2]);
    if (simpler) return algebra_fill(builder, simpler, shape);

    unsigned constant = shape_axes(shape) & ~varying;
    Kept kept = kept_without(shape, constant);
    Inst *narrowed[3] = {0};
    for (int i = 0; i < 3 && operands[i]; i++)
        narrowed[i] = constant ? narrow(builder, operands[i], &kept) : operands[i];
    Inst *result =
        callee ? build_call(builder, callee, narrowed) : build_elementwise(builder, op, narrowed);
    return constant ? algebra_spread(builder, result, shape, constant) : result;
}

Inst *algebra_convert(Builder *builder, Inst *value, DType dtype) {
    if (value->dtype == dtype) return value;
    unsigned constant = shape_axes(&value->shape) & ~varying_axes(value);
    Kept kept = kept_without(&value->shape, constant);
    Inst *converted = build_convert(builder, narrow(builder, value, &kept), dtype);
    return algebra_spread(builder, converted, &value->shape, constant);
}

// A sum in the making.
typedef struct Sum {
    Builder *builder;
    const Kept *kept;
    unsigned axes;
    bool took_factor;
} Sum;

// A product of two broadcasts is larger than either, so it becomes a `dot`, laid out as `@` would.
static Inst *sum_products(const Sum *sum, Inst *a, Inst *b) {
    Kept order = *sum->kept;
    unsigned last = shape_axes(&a->shape) >> order.count << order.count;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (sum->axes >> axis & 1) order.axes[order.count++] = axis;
    return build_dot(sum->builder, narrow(sum->builder, a, &order), narrow(sum->builder, b, &order),
                     last);
}

static Inst *sum_plainly(const Sum *sum, Inst *value) {
    Kept order = {sum->kept->count};
    for (int i = 0; i < order.count; i++)
        order.axes[i] = __builtin_popcount(~sum->axes & ((1U << sum->kept->axes[i]) - 1));
    return narrow(sum->builder, build_reduce(sum->builder, OP_ADD, value, sum->axes), &order);
}

static Inst *extent_of(Builder *builder, const Inst *value, int axis) {
    return build_sym(builder, value->shape.extents[axis]);
}

static Inst *sum_of(Sum *sum, Inst *value, int depth) {
    Builder *builder = sum->builder;
    if (!(varying_axes(value) & sum->axes)) {
        Inst *total = narrow(builder, value, sum->kept);
        for (int axis = 0; axis < value->shape.rank; axis++)
            if (sum->axes >> axis & 1)
                total =
                    ALGEBRA(builder, MUL, total,
                            build_convert(builder, extent_of(builder, value, axis), value->dtype));
        sum->took_factor = true;
        return total;
    }
    if (depth && value->op == OP_NEG)
        return ALGEBRA(builder, NEG, sum_of(sum, value->operands[0], depth - 1));
    if (!depth || value->op != OP_MUL) return sum_plainly(sum, value);

    Inst *const *factors = value->operands;
    for (int i = 0; i < 2; i++) {
        if (varying_axes(factors[i]) & sum->axes) continue;
        Inst *rest = sum_of(sum, algebra_fill(builder, factors[1 - i], &value->shape), depth - 1);
        sum->took_factor = true;
        return ALGEBRA(builder, MUL, rest, narrow(builder, factors[i], sum->kept));
    }
    bool is_outer = algebra_is_broadcast(factors[0]) && algebra_is_broadcast(factors[1]);
    return is_outer ? sum_products(sum, factors[0], factors[1]) : sum_plainly(sum, value);
}

Inst *algebra_contract(Builder *builder, Inst *value, const Kept *kept) {
    Sum sum = {builder, kept, dropped_axes(&value->shape, kept)};
    bool adds = false;
    for (int axis = 0; axis < value->shape.rank; axis++)
        adds |= (sum.axes >> axis & 1) && !sym_is(value->shape.extents[axis], 1);
    if (!adds) return narrow(builder, value, kept);

    // A sum of nothing is 0, even if the factor taken out of it is infinite.
    Inst *total = sum_of(&sum, value, FACTOR_DEPTH);
    Sym zero = sym_constant(builder->function->syms, 0);
    for (int axis = 0; sum.took_factor && axis < value->shape.rank; axis++) {
        if (!(sum.axes >> axis & 1) ||
            prove_lt(builder->facts, zero, value->shape.extents[axis]) == ANSWER_YES)
            continue;
        Inst *has_terms =
            BUILD(builder, OP_LT, build_sym(builder, zero), extent_of(builder, value, axis));
        total = ALGEBRA(builder, WHERE, has_terms, total, algebra_number(builder, value->dtype, 0));
    }
    return total;
}

Inst *algebra_sum(Builder *builder, Inst *value, unsigned axes) {
    Kept kept = kept_without(&value->shape, axes);
    return algebra_contract(builder, value, &kept);
}

const View *algebra_zeros(Builder *builder, DType dtype, const Shape *shape) {
    const View *view = view_whole(build_allocate(builder, "gradient", dtype, shape));
    build_store(builder, view, algebra_number(builder, dtype, 0));
    return view;
}
