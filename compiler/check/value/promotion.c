// The dtype in which each elementwise operation computes, given its operands.
#include "check/value/value.h"

#include <math.h>

enum {
    BOOLS = 1 << KIND_BOOL,
    INTEGERS = 1 << KIND_INTEGER,
    FLOATS = 1 << KIND_FLOAT,
    COMPLEXES = 1 << KIND_COMPLEX,
    WHOLE = BOOLS | INTEGERS,
    REALS = WHOLE | FLOATS,
    ANY = REALS | COMPLEXES,
};

typedef enum Widening {
    WIDEN_FLOATS,   // Narrow floats become f32, as in all the rest but the last.
    WIDEN_INTEGERS, // 8- and 16-bit integers become i32.
    WIDEN_TO_FLOAT, // Integers and bools become `default_float`.
    WIDEN_LATE,     // An untyped operand is first rounded as the other was, so `==` can hold.
    WIDEN_NEVER,
} Widening;

typedef struct Rule {
    const char *spelling; // Where it is not the operation's own name.
    int accepts;          // Kinds.
    Widening widening;
    Op on_bools; // What it means for bools; with none, they count as i8.
    int keeps;   // The kinds that it leaves as they are.
} Rule;

static const Rule rules[OP_COUNT] = {
    [OP_ADD] = {"+", ANY, WIDEN_INTEGERS, OP_OR},
    [OP_SUB] = {"-", ANY & ~BOOLS, WIDEN_INTEGERS},
    [OP_MUL] = {"*", ANY, WIDEN_INTEGERS, OP_AND},
    [OP_DIV] = {"/", ANY, WIDEN_TO_FLOAT},
    [OP_FLOOR_DIV] = {"//", REALS},
    [OP_MOD] = {"%", REALS},
    [OP_POW] = {"**", ANY, WIDEN_INTEGERS},
    [OP_NEG] = {"-", ANY & ~BOOLS, WIDEN_INTEGERS},
    [OP_AND] = {"&", WHOLE, .on_bools = OP_AND},
    [OP_OR] = {"|", WHOLE, .on_bools = OP_OR},
    [OP_XOR] = {"^", WHOLE, .on_bools = OP_XOR},
    [OP_NOT] = {"~", WHOLE, .on_bools = OP_NOT},
    [OP_BIT_COUNT] = {NULL, WHOLE},
    [OP_SHL] = {"<<", WHOLE, WIDEN_INTEGERS},
    [OP_SHR] = {">>", WHOLE},
    [OP_EQ] = {"==", ANY, WIDEN_LATE, OP_EQ},
    [OP_NE] = {"!=", ANY, WIDEN_LATE, OP_NE},
    [OP_LT] = {"<", REALS, WIDEN_LATE},
    [OP_LE] = {"<=", REALS, WIDEN_LATE},
    [OP_WHERE] = {NULL, ANY, WIDEN_NEVER, OP_WHERE},
    [OP_MINIMUM] = {NULL, REALS, .on_bools = OP_AND},
    [OP_MAXIMUM] = {NULL, REALS, .on_bools = OP_OR},
    [OP_ABS] = {NULL, ANY, .keeps = BOOLS},
    [OP_SIGN] = {NULL, INTEGERS | FLOATS},
    [OP_FLOOR] = {NULL, REALS, .keeps = WHOLE},
    [OP_CEIL] = {NULL, REALS, .keeps = WHOLE},
    [OP_ROUND] = {NULL, REALS, .keeps = WHOLE},
    [OP_TRUNC] = {NULL, REALS, .keeps = WHOLE},
    [OP_REAL] = {NULL, ANY, .keeps = REALS},
    [OP_IMAG] = {NULL, ANY, .keeps = REALS},
    [OP_SQRT] = {NULL, ANY, WIDEN_TO_FLOAT},
    [OP_COMPLEX] = {NULL, REALS, WIDEN_TO_FLOAT},
    [OP_CALL] = {NULL, REALS, WIDEN_TO_FLOAT},
    [OP_FMA] = {NULL, ANY, WIDEN_TO_FLOAT},
};

const char *promotion_spelling(const Checker *c, Op op, const Definition *callee) {
    if (c->library_call) return c->library_call;
    if (callee) return callee->name;
    return rules[op].spelling ? rules[op].spelling : op_info(op)->name;
}

DType promotion_widen_float(DType dtype) {
    return dtype_is_narrow_float(dtype) ? DTYPE_F32 : dtype;
}

DType promotion_widen(DType dtype) {
    bool is_narrow = dtype_kind(dtype) == KIND_INTEGER && dtype_bytes(dtype) < 4;
    return is_narrow ? DTYPE_I32 : promotion_widen_float(dtype);
}

bool promotion_join(Checker *c, DType a, DType b, DType *result) {
    if (dtype_promote(a, b, result)) return true;
    Diagnostic *error =
        REPORT(c, TYPE, "no integer dtype holds both `%s` and `%s`", dtype_name(a), dtype_name(b));
    diagnostic_help(error, "convert one of them with `astype`");
    return false;
}

static void report_kind(Checker *c, Op op, const char *spelling, Kind kind) {
    static const char *const kinds[] = {"bools", "integers", "floats", "complex numbers"};
    Diagnostic *error = op == OP_LT || op == OP_LE
                            ? REPORT(c, TYPE, "complex numbers have no order")
                            : REPORT(c, TYPE, "`%s` is not defined on %s", spelling, kinds[kind]);
    if (c->library_call) return; // The user did not write the operator.
    if (kind == KIND_BOOL)
        diagnostic_help(error, "use `~` or `^`, or convert with `astype`");
    else if (kind == KIND_FLOAT && op == OP_XOR)
        diagnostic_help(error, "a power is written `**`");
    else if (kind == KIND_FLOAT && (op == OP_AND || op == OP_OR))
        diagnostic_help(error, "comparisons beside it need parentheses: `(a < b) %s (c < d)`",
                        spelling);
    else if (kind == KIND_FLOAT)
        diagnostic_help(error, "`view` gives the bits of a float as an integer");
}

// What is known of an operation's operands, taken together.
typedef struct Survey {
    DType typed;  // Of those that have one.
    Kind untyped; // The highest of the others.
    bool all_scalars, defaulted;
} Survey;

static bool survey_operands(Checker *c, int count, const Value *const *operands, Survey *survey) {
    *survey = (Survey){DTYPE_BOOL, KIND_BOOL, true, true};
    for (int i = 0; i < count; i++) {
        const Value *operand = operands[i];
        DType dtype = value_dtype(c, operand);
        survey->all_scalars &= value_shape(operand)->rank == 0;
        survey->defaulted &= value_is_defaulted(c, operand);
        if (value_is_untyped(operand)) {
            if (dtype_kind(dtype) > survey->untyped) survey->untyped = dtype_kind(dtype);
        } else if (!promotion_join(c, survey->typed, dtype, &survey->typed)) {
            return false;
        }
    }
    return true;
}

// Whether a constant would become NaN in `dtype`, as `inf` does in one with no infinity.
static bool loses_constant(int count, const Value *const *operands, DType dtype) {
    for (int i = 0; i < count && dtype_is_narrow_float(dtype); i++)
        if (operands[i]->kind == VALUE_CONSTANT &&
            isnan(constant_convert(operands[i]->constant, dtype).real))
            return true;
    return false;
}

static bool has_complex_form(Checker *c, const Definition *callee) {
    return callee && library_find(arena_format(c->arena, "complex_%s", callee->name));
}

static bool promote(Checker *c, Op op, const Definition *callee, int count,
                    const Value *const *operands, Promotion *promotion) {
    const Rule *rule = &rules[op];
    Survey survey;
    if (!survey_operands(c, count, operands, &survey)) return false;
    Kind typed_kind = dtype_kind(survey.typed);
    Kind kind = survey.untyped > typed_kind ? survey.untyped : typed_kind;
    if (!(rule->accepts & 1 << kind) && !has_complex_form(c, callee)) {
        report_kind(c, op, promotion_spelling(c, op, callee), kind);
        return false;
    }
    if (rule->widening == WIDEN_TO_FLOAT && kind < KIND_FLOAT) kind = KIND_FLOAT;

    DType dtype = survey.typed;
    bool untyped = survey.all_scalars && typed_kind < KIND_FLOAT && kind >= KIND_FLOAT;
    if (untyped)
        dtype = kind == KIND_FLOAT ? DTYPE_F64 : DTYPE_C128;
    else if (kind > typed_kind)
        dtype_promote(dtype, value_default_dtype(c, kind), &dtype);

    if (rule->keeps & 1 << kind)
        op = OP_NONE;
    else if (kind == KIND_BOOL && rule->on_bools)
        op = rule->on_bools;
    else if (kind == KIND_BOOL)
        dtype = DTYPE_I8;

    DType wide = rule->widening == WIDEN_INTEGERS ? promotion_widen(dtype)
                 : rule->widening == WIDEN_NEVER  ? dtype
                                                  : promotion_widen_float(dtype);
    bool is_late = rule->widening == WIDEN_LATE && !loses_constant(count, operands, dtype);
    *promotion = (Promotion){.op = op,
                             .callee = callee,
                             .count = count,
                             .dtype = wide,
                             .literal = is_late ? dtype : wide,
                             .untyped = untyped,
                             .defaulted = survey.defaulted};
    return true;
}

bool promotion_find(Checker *c, Op op, const Definition *callee, const Value *const *operands,
                    Promotion *promotion) {
    int count = callee ? callee->arity : op_info(op)->operands;
    return promote(c, op, callee, count, operands, promotion);
}

bool promotion_choose(Checker *c, int count, const Value *const *values, Promotion *promotion) {
    return promote(c, OP_WHERE, NULL, count, values, promotion);
}
