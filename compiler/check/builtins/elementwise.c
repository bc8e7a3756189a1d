// The elementwise built-ins that are operations of the IR.
#include "check/builtins/builtins.h"

static const Value *call_operation(Checker *c, const Call *call) {
    return elementwise_apply(c, (Op)call->builtin->variant, NULL, call->arguments);
}

static const Value *call_where(Checker *c, const Call *call) {
    const Value *a = call->arguments[1], *b = call->arguments[2];
    if (!a == !b) return (a ? call_operation : call_nonzero)(c, call);
    REPORT(c, TYPE, "`where` needs an argument for `%s`", a ? "b" : "a");
    return NULL;
}

static const Value *call_astype(Checker *c, const Call *call) {
    DType dtype;
    if (!expect_numeric(c, call->arguments[0], "`x`") ||
        !expect_dtype(c, call->arguments[1], "`dtype`", &dtype))
        return NULL;
    return elementwise_astype(c, call->arguments[0], dtype);
}

static const Value *call_bitwise_count(Checker *c, const Call *call) {
    const Value *count = call_operation(c, call);
    return count && count->kind != VALUE_CONSTANT ? elementwise_astype(c, count, DTYPE_U8) : count;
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
    {"abs", "x", call_operation, OP_ABS, "The magnitude; real for a complex `x`."},
    {"sign", "x", call_operation, OP_SIGN, "-1, 0 or 1; NaN for NaN."},
    {"minimum", "a, b", call_operation, OP_MINIMUM, "The lesser. NaN propagates."},
    {"maximum", "a, b", call_operation, OP_MAXIMUM, "The greater. NaN propagates."},
    {"where", "condition, a=None, b=None", call_where, OP_WHERE,
     "`a` where `condition`, else `b`. Without them, `nonzero(condition)`."},
    {"floor", "x", call_operation, OP_FLOOR, "Rounds down."},
    {"ceil", "x", call_operation, OP_CEIL, "Rounds up."},
    {"rint", "x", call_operation, OP_ROUND, "Rounds to nearest, and ties to even."},
    {"trunc", "x", call_operation, OP_TRUNC, "Rounds toward zero."},
    {"sqrt", "x", call_operation, OP_SQRT, "The square root."},
    {"fma", "a, b, c", call_operation, OP_FMA, "`a * b + c`, rounded once if it is real."},
    {"real", "x", call_operation, OP_REAL, "The real part."},
    {"imag", "x", call_operation, OP_IMAG, "The imaginary part."},
    {"complex", "real, imag", call_operation, OP_COMPLEX, "`real + imag * 1j`."},
    {"astype", "x, dtype", call_astype, 0, "Converts, even to a lower kind."},
    {"bitwise_count", "x", call_bitwise_count, OP_BIT_COUNT,
     "How many bits of `abs(x)` are 1, as a `u8`."},
    {"cdiv", "a, b", call_cdiv, 0, "Integer division, rounding up."},
    {0},
};
