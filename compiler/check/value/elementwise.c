// Elementwise operations: folded if all their operands are constants, and otherwise
// promoted, broadcast and emitted.
#include "check/value/value.h"
#include "interp/interp.h"

// A math function of constants has the value that the interpreter would give it.
static FoldStatus fold_call(const Definition *callee, Constant *operands, Constant *result) {
    for (int i = 0; i < callee->arity; i++)
        if (operands[i].kind < KIND_FLOAT) operands[i] = constant_convert(operands[i], DTYPE_F64);
    return reference_apply(reference_find(callee), operands, result) ? FOLD_OK : FOLD_UNDEFINED;
}

static const Value *fold(Checker *c, Op op, const Definition *callee,
                         const Value *const *operands) {
    Constant constants[3] = {0}, result;
    for (int i = 0; i < 3 && operands[i]; i++) constants[i] = operands[i]->constant;
    switch (callee ? fold_call(callee, constants, &result) : op_fold(op, constants, &result)) {
    case FOLD_OK: return value_constant(c, result);
    case FOLD_OVERFLOW: REPORT(c, OVERFLOW, "this constant does not fit in 128 bits"); break;
    case FOLD_ZERO_DIVISOR: REPORT(c, VALUE, "integer division by 0"); break;
    case FOLD_NEGATIVE_POWER:
        diagnostic_help(REPORT(c, VALUE, "an integer cannot be raised to the negative power %s",
                               value_spell(c, operands[1])),
                        "make the base a float");
        break;
    case FOLD_UNDEFINED: {
        Promotion unused; // It has the better message.
        if (promotion_find(c, op, callee, operands, &unused))
            REPORT(c, TYPE, "`%s` is not defined on these constants",
                   promotion_spelling(c, op, callee));
    }
    }
    return NULL;
}

// The rules about the right operand of an integer division or power.
static bool check_right_operand(Checker *c, Op op, const Value *value, Inst *inst) {
    if (dtype_kind(inst->dtype) != KIND_INTEGER) return true;
    if (value->kind == VALUE_CONSTANT) {
        // A constant is as wrong beside any left operand as it is beside 1.
        bool is_wrong = op == OP_POW
                            ? value->constant.integer < 0
                            : (op == OP_FLOOR_DIV || op == OP_MOD) && value->constant.integer == 0;
        const Value *operands[3] = {value_constant(c, constant_integer(1)), value};
        return !is_wrong || fold(c, op, NULL, operands);
    }
    if (op == OP_POW && integer_bounds(inst).low < 0) {
        Builder *builder = &c->builder;
        int rank = inst->shape.rank;
        Inst *least = rank ? build_reduce(builder, OP_MINIMUM, inst, (1U << rank) - 1) : inst;
        Inst *zero = build_constant(builder, inst->dtype, constant_integer(0));
        require_true(c, BUILD(builder, OP_LE, zero, least), ERROR_VALUE,
                     "an integer cannot be raised to the negative power {}", 1, &least);
    }
    return true;
}

static Inst *convert_operand(Checker *c, const Value *value, const Promotion *promotion) {
    Inst *inst =
        value_convert(c, value, value_is_untyped(value) ? promotion->literal : promotion->dtype);
    return inst ? build_convert(&c->builder, inst, promotion->dtype) : NULL;
}

// A constant power of an integer scalar is a product, which an index can work out exactly.
static const Value *multiply_out(Checker *c, const Value *base, int exponent) {
    const Value *product = base;
    for (int i = 1; i < exponent; i++) product = APPLY(c, OP_MUL, product, base);
    return product;
}

static bool is_small_power(const Checker *c, Op op, const Value *const *operands) {
    return op == OP_POW && !c->scalar_only && value_is_integer(c, operands[0]) &&
           value_is_constant(operands[1], KIND_INTEGER) && operands[1]->constant.integer >= 2 &&
           operands[1]->constant.integer <= 8;
}

// Emits an operation on operands that have been read.
static Value *emit(Checker *c, Op op, const Value *const *operands, const Promotion *promotion) {
    Builder *builder = &c->builder;
    int count = promotion->count;
    Inst *insts[3] = {op == OP_WHERE ? operands[0]->inst
                                     : convert_operand(c, operands[0], promotion)};
    if (!insts[0]) return NULL;
    Shape shape = insts[0]->shape;
    for (int i = 1; i < count; i++) {
        insts[i] = convert_operand(c, operands[i], promotion);
        if (!insts[i] || !require_broadcast(c, &shape, &insts[i]->shape)) return NULL;
    }
    if (count == 2 && !check_right_operand(c, op, operands[1], insts[1])) return NULL;
    for (int i = 0; i < count; i++)
        if (insts[i]->shape.rank) insts[i] = build_broadcast(builder, insts[i], &shape);

    Inst *inst = promotion->callee ? build_call(builder, promotion->callee, insts)
                 : promotion->op   ? build_elementwise(builder, promotion->op, insts)
                                   : insts[0];
    if (op == OP_IMAG && !promotion->op)
        inst = build_broadcast(builder, build_constant(builder, inst->dtype, constant_bool(false)),
                               &shape);
    bool is_float = dtype_kind(inst->dtype) >= KIND_FLOAT;
    return VALUE(c, COMPUTED, .inst = inst, .untyped = is_float && promotion->untyped,
                 .defaulted = is_float && promotion->defaulted);
}

static const Value *apply(Checker *c, Op op, const Definition *callee,
                          const Value *const *operands) {
    // The condition of `where` has no say in the dtype, but its rank counts.
    const Value *typing[3] = {operands[0], operands[1], operands[2]};
    if (op == OP_WHERE) typing[0] = value_computed(c, value_convert(c, operands[0], DTYPE_BOOL));
    Promotion promotion;
    if (!promotion_find(c, op, callee, typing, &promotion)) return NULL;
    if (is_small_power(c, op, operands))
        return multiply_out(c, operands[0], (int)operands[1]->constant.integer);

    Value *result = emit(c, op, typing, &promotion);
    if (!result || !value_is_integer(c, result)) return result;
    Formula formula = {.op = op, .left = operands[0], .right = operands[1]};
    const Value *symbolic = integer_symbolic(c, &formula, promotion.dtype);
    if (symbolic) return symbolic;
    result->formula = integer_formula(c, &formula, promotion.dtype);
    return result;
}

const Value *elementwise_apply(Checker *c, Op op, const Definition *callee,
                               const Value *const *operands) {
    const Value *read[3] = {0};
    bool all_constant = true;
    for (int i = 0; i < (callee ? callee->arity : op_info(op)->operands); i++) {
        if (!operands[i]) return NULL;
        if (!value_is_numeric(operands[i])) {
            expect_numeric(
                c, operands[i],
                arena_format(c->arena, "an operand of `%s`", promotion_spelling(c, op, callee)));
            return NULL;
        }
        all_constant &= operands[i]->kind == VALUE_CONSTANT;
        read[i] = value_read(c, operands[i]);
    }
    return all_constant ? fold(c, op, callee, read) : apply(c, op, callee, read);
}

const Value *elementwise_update(Checker *c, Op *op, DType dtype, const Value *value) {
    const Value *old = value_computed(c, build_constant(&c->builder, dtype, constant_bool(false)));
    Promotion promotion;
    if (!promotion_find(c, *op, NULL, (const Value *[]){old, value}, &promotion)) return NULL;
    Inst *inst = convert_operand(c, value, &promotion);
    if (!inst || !check_right_operand(c, *op, value, inst)) return NULL;
    *op = promotion.op;
    return value_computed(c, inst);
}

const Value *elementwise_astype(Checker *c, const Value *value, DType dtype) {
    Builder *builder = &c->builder;
    Inst *inst;
    value = value_read(c, value);
    if (value->kind == VALUE_CONSTANT) {
        inst = build_constant(builder, dtype, value->constant);
    } else {
        inst = value->inst;
        bool drops_imaginary = dtype_kind(inst->dtype) == KIND_COMPLEX &&
                               dtype_kind(dtype) != KIND_COMPLEX && dtype != DTYPE_BOOL;
        inst =
            build_convert(builder, drops_imaginary ? BUILD(builder, OP_REAL, inst) : inst, dtype);
    }
    Sym sym =
        dtype_kind(dtype) == KIND_INTEGER && value->kind == VALUE_COMPUTED ? value->sym : NULL;
    return VALUE(c, COMPUTED, .inst = inst, .sym = sym && integer_fits(c, sym, dtype) ? sym : NULL);
}
