// What only the library can call: the little that its functions need and the language cannot say.
#include "check/builtins/builtins.h"

// One instruction, with constants in the dtype of the other operands.
static const Value *call_primitive(Checker *c, const Call *call) {
    Op op = (Op)call->builtin->variant;
    const Value *operands = call->arguments[0];
    if (operands->count != op_info(op)->operands) {
        REPORT(c, TYPE, "`%s` takes %d operands", call->builtin->name, op_info(op)->operands);
        return NULL;
    }
    DType dtype = value_dtype(c, operands->items[op_info(op)->typing == TYPING_SELECT]);
    Inst **insts = NEW_ARRAY(c->arena, Inst *, operands->count);
    for (int i = 0; i < operands->count; i++) {
        const Value *operand = operands->items[i];
        insts[i] = value_is_untyped(operand) ? value_convert(c, operand, dtype) : operand->inst;
    }
    return value_computed(c, build_elementwise(&c->builder, op, insts));
}

// By Horner's rule, from the coefficient of the highest power.
static const Value *call_polynomial(Checker *c, const Call *call) {
    const Value *coefficients = call->arguments[1], *sum = coefficients->items[0];
    for (int i = 1; i < coefficients->count; i++)
        sum = APPLY(c, OP_FMA, sum, call->arguments[0], coefficients->items[i]);
    return sum;
}

// The same in the square of the operand, two coefficients at a time, which halves the chain. Their
// number is odd.
static const Value *call_paired_polynomial(Checker *c, const Call *call) {
    const Value *t = call->arguments[0], *const *terms = call->arguments[1]->items;
    const Value *square = APPLY(c, OP_MUL, t, t);
    const Value *sum = APPLY(c, OP_FMA, APPLY(c, OP_FMA, terms[0], t, terms[1]), t, terms[2]);
    for (int i = 3; i + 1 < call->arguments[1]->count; i += 2)
        sum = APPLY(c, OP_FMA, sum, square, APPLY(c, OP_FMA, terms[i], t, terms[i + 1]));
    return sum;
}

// "bool", "integer", "float" or "complex" for a number or a tensor; else "None", "dtype" or
// "other".
static const Value *call_kind(Checker *c, const Call *call) {
    static const char *const kinds[] = {"bool", "integer", "float", "complex"};
    const Value *x = call->arguments[0];
    const char *other = x->kind == VALUE_NONE ? "None" : x->kind == VALUE_DTYPE ? "dtype" : "other";
    return VALUE(c, STRING,
                 .string = value_is_numeric(x) ? kinds[dtype_kind(value_dtype(c, x))] : other);
}

// An error of a class such as "type", whose message follows the name of what the user called.
static const Value *call_refuse(Checker *c, const Call *call) {
    diagnostic_error(c->diagnostics, builtin_error_class(call->arguments[0]), c->builder.span,
                     "`%s` %s", c->library_call, call->arguments[1]->string);
    return NULL;
}

// An f64 as a float that nobody gave a dtype: an untyped scalar, or else `default_float`.
static const Value *call_unstated(Checker *c, const Call *call) {
    Inst *inst = call->arguments[0]->inst;
    if (call->arguments[1]->constant.integer)
        return VALUE(c, COMPUTED, .inst = inst, .untyped = true);
    inst = build_convert(&c->builder, inst, c->default_float);
    return VALUE(c, COMPUTED, .inst = inst, .defaulted = true);
}

// Gives all the gradient of a new `minimum` or `maximum` to its first operand where they tie.
static const Value *call_first_wins_ties(Checker *c, const Call *call) {
    const Value *x = call->arguments[0];
    if (x->kind == VALUE_COMPUTED && dtype_kind(x->inst->dtype) == KIND_FLOAT)
        grad_mark(c->arena, &c->gradients, x->inst, MARK_CLIP);
    return x;
}

const Builtin intrinsic_builtins[] = {
    {"__neg", "*operands", call_primitive, OP_NEG},
    {"__scale", "*operands", call_primitive, OP_SCALE},
    {"__lookup", "*operands", call_primitive, OP_LOOKUP},
    {"__rare_div", "*operands", call_primitive, OP_RARE_DIV},
    {"__rare_sin", "*operands", call_primitive, OP_RARE_SIN},
    {"__rare_cos", "*operands", call_primitive, OP_RARE_COS},
    {"__rare_tan", "*operands", call_primitive, OP_RARE_TAN},
    {"__rare_fmod", "*operands", call_primitive, OP_RARE_FMOD},
    {"__near_exp2", "*operands", call_primitive, OP_NEAR_EXP2},
    {"__near_reciprocal", "*operands", call_primitive, OP_NEAR_RECIPROCAL},
    {"__near_rsqrt", "*operands", call_primitive, OP_NEAR_RSQRT},
    {"__mul_high", "*operands", call_primitive, OP_MUL_HIGH},
    {"__polynomial", "t, *coefficients", call_polynomial},
    {"__paired_polynomial", "t, *coefficients", call_paired_polynomial},
    {"__kind", "x", call_kind},
    {"__refuse", "error, message", call_refuse},
    {"__unstated", "x, untyped", call_unstated},
    {"__first_wins_ties", "x", call_first_wins_ties},
    {0},
};
