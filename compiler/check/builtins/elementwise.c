// The elementwise built-ins that are operations of the IR.
#include "check/builtins/builtins.h"

static const Value *call_operation(Checker *c, const Call *call) {
    return elementwise_apply(c, (Op)call->builtin->variant, call->arguments);
}

static const Value *call_astype(Checker *c, const Call *call) {
    DType dtype;
    if (!expect_numeric(c, call->arguments[0], "`x`") ||
        !expect_dtype(c, call->arguments[1], "`dtype`", &dtype))
        return NULL;
    return elementwise_astype(c, call->arguments[0], dtype);
}

static const Value *clip_to(Checker *c, Op op, const Value *x, const Value *bound) {
    const Value *result = APPLY(c, op, x, bound);
    if (result && result->kind == VALUE_COMPUTED && result->inst->op == op)
        grad_mark(c->arena, &c->gradients, result->inst, MARK_CLIP);
    return result;
}

static const Value *call_clip(Checker *c, const Call *call) {
    const Value *x = call->arguments[0], *low = call->arguments[1], *high = call->arguments[2];
    if (!expect_numeric(c, x, "`x`")) return NULL;
    x = value_read(c, x);
    if (low) x = clip_to(c, OP_MAXIMUM, x, low);
    return high ? clip_to(c, OP_MINIMUM, x, high) : x;
}

static const Value *call_cdiv(Checker *c, const Call *call) {
    const Value *operands[2];
    for (int i = 0; i < 2; i++) {
        const Value *operand = call->arguments[i];
        if (!value_is_numeric(operand) || dtype_kind(value_dtype(c, operand)) != KIND_INTEGER) {
            expect_failed(c, operand, "an operand of `cdiv`", "an integer");
            return NULL;
        }
        operands[i] = value_read(c, operand);
    }
    const Value *quotient = APPLY(c, OP_FLOOR_DIV, operands[0], operands[1]);
    if (!quotient) return NULL;
    const Value *rest = APPLY(c, OP_MOD, operands[0], operands[1]);
    if (quotient->kind == VALUE_CONSTANT)
        return value_constant(
            c, constant_integer(quotient->constant.integer + (rest->constant.integer != 0)));

    Builder *builder = &c->builder;
    DType dtype = quotient->inst->dtype;
    Formula formula = {OP_FLOOR_DIV, .round_up = true, .left = operands[0], .right = operands[1]};
    const Value *symbolic = integer_symbolic(c, &formula, dtype);
    if (symbolic) return symbolic;
    Inst *carry = build_convert(builder, build_convert(builder, rest->inst, DTYPE_BOOL), dtype);
    return VALUE(c, COMPUTED, .inst = BUILD(builder, OP_ADD, quotient->inst, carry),
                 .formula = integer_formula(c, &formula, dtype));
}

const Builtin elementwise_builtins[] = {
    {"abs", "x", call_operation, OP_ABS},
    {"sign", "x", call_operation, OP_SIGN},
    {"minimum", "a, b", call_operation, OP_MINIMUM},
    {"maximum", "a, b", call_operation, OP_MAXIMUM},
    {"clip", "x, min?, max?", call_clip},
    {"where", "condition, a, b", call_operation, OP_WHERE},
    {"floor", "x", call_operation, OP_FLOOR},
    {"ceil", "x", call_operation, OP_CEIL},
    {"round", "x", call_operation, OP_ROUND},
    {"trunc", "x", call_operation, OP_TRUNC},
    {"isnan", "x", call_operation, OP_ISNAN},
    {"isinf", "x", call_operation, OP_ISINF},
    {"sqrt", "x", call_operation, OP_SQRT},
    {"rsqrt", "x", call_operation, OP_RSQRT},
    {"fma", "a, b, c", call_operation, OP_FMA},
    {"exp", "x", call_operation, OP_EXP},
    {"exp2", "x", call_operation, OP_EXP2},
    {"expm1", "x", call_operation, OP_EXPM1},
    {"log", "x", call_operation, OP_LOG},
    {"log2", "x", call_operation, OP_LOG2},
    {"log1p", "x", call_operation, OP_LOG1P},
    {"sin", "x", call_operation, OP_SIN},
    {"cos", "x", call_operation, OP_COS},
    {"tanh", "x", call_operation, OP_TANH},
    {"erf", "x", call_operation, OP_ERF},
    {"sigmoid", "x", call_operation, OP_SIGMOID},
    {"real", "x", call_operation, OP_REAL},
    {"imag", "x", call_operation, OP_IMAG},
    {"conj", "x", call_operation, OP_CONJ},
    {"complex", "real, imag", call_operation, OP_COMPLEX},
    {"astype", "x, dtype", call_astype},
    {"cdiv", "a, b", call_cdiv},
    {0},
};
