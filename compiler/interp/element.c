// The meaning of each elementwise operation, for integers, floats and complex numbers in turn.
#include "interp/element.h"

#include <complex.h>
#include <math.h>
#include <string.h>

// Unlike `constant_bool` and its kin, these are inlined into the loops below.
static Constant of_bool(bool value) { return (Constant){.kind = KIND_BOOL, .integer = value}; }
static Constant of_integer(Int128 value) {
    return (Constant){.kind = KIND_INTEGER, .integer = value};
}
static Constant of_float(double value) {
    return (Constant){.kind = KIND_FLOAT, .real = value, .imaginary = 0};
}
static Constant of_complex(double complex value) {
    return constant_complex(creal(value), cimag(value));
}

static double complex complex_from(double real, double imaginary) {
    double complex value;
    memcpy(&value, (double[]){real, imaginary}, sizeof value);
    return value;
}

#define READS(type, make)                                                                          \
    for (int i = 0; i < count; i++) {                                                              \
        type element;                                                                              \
        memcpy(&element, bytes + i * step, sizeof element);                                        \
        run->at[i] = make(element);                                                                \
    }                                                                                              \
    return

// Where C has the type, its conversions are those of `constant_decode` and `constant_encode`.
void run_read(Run *run, int count, DType dtype, const char *bytes, int64_t step) {
    run->count = count;
    switch (dtype) {
    case DTYPE_BOOL: READS(uint8_t, of_bool);
    case DTYPE_I8: READS(int8_t, of_integer);
    case DTYPE_I16: READS(int16_t, of_integer);
    case DTYPE_I32: READS(int32_t, of_integer);
    case DTYPE_I64: READS(int64_t, of_integer);
    case DTYPE_U8: READS(uint8_t, of_integer);
    case DTYPE_U16: READS(uint16_t, of_integer);
    case DTYPE_U32: READS(uint32_t, of_integer);
    case DTYPE_U64: READS(uint64_t, of_integer);
    case DTYPE_F32: READS(float, of_float);
    case DTYPE_F64: READS(double, of_float);
    default:
        for (int i = 0; i < count; i++) run->at[i] = constant_decode(dtype, bytes + i * step);
    }
}

#define WRITES(type, field)                                                                        \
    for (int i = 0; i < count; i++)                                                                \
        memcpy(bytes + i * step, &(type){(type)run->at[i].field}, sizeof(type));                   \
    return

void run_write(const Run *run, DType dtype, char *bytes, int64_t step) {
    int count = run->count;
    if (run->at[0].kind == KIND_FLOAT) {
        if (dtype == DTYPE_F32) {
            WRITES(float, real);
        }
        if (dtype == DTYPE_F64) {
            WRITES(double, real);
        }
    } else if (run->at[0].kind != KIND_COMPLEX) {
        switch (dtype) {
        case DTYPE_BOOL: WRITES(bool, integer);
        case DTYPE_I8:
        case DTYPE_U8: WRITES(uint8_t, integer);
        case DTYPE_I16:
        case DTYPE_U16: WRITES(uint16_t, integer);
        case DTYPE_I32:
        case DTYPE_U32: WRITES(uint32_t, integer);
        case DTYPE_I64:
        case DTYPE_U64: WRITES(uint64_t, integer);
        case DTYPE_F32: WRITES(float, integer);
        case DTYPE_F64: WRITES(double, integer);
        default: break;
        }
    }
    for (int i = 0; i < count; i++) constant_encode(run->at[i], dtype, bytes + i * step);
}

Constant element_read(DType dtype, const char *bytes) {
    Run run;
    run_read(&run, 1, dtype, bytes, 0);
    return run.at[0];
}

void element_write(DType dtype, char *bytes, Constant value) {
    Run run;
    run.count = 1, run.at[0] = value;
    run_write(&run, dtype, bytes, 0);
}

static uint64_t integer_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

static Int128 floored_quotient(Int128 a, Int128 b) {
    if (b == 0) return 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static uint64_t low(Int128 value) { return (uint64_t)value; }
static bool shifts_out(Int128 distance) { return distance < 0 || distance >= 64; }
static bool fits_i64(Int128 value) { return value >= INT64_MIN && value <= INT64_MAX; }

// The flat switches that follow give one operation a line. In each, `a` and `b` are the first two
// operands of one element, as `OPERAND` takes them from `x` and `y`, and `z[i]` is the third.
#define GIVES(value)                                                                               \
    for (int i = 0; i < count; i++) {                                                              \
        __attribute__((unused)) __typeof__(OPERAND(*x)) a = OPERAND(x[i]), b = OPERAND(y[i]);      \
        x[i] = (value);                                                                            \
    }                                                                                              \
    return true

#define OPERAND(element) (element).integer
static bool apply_integer(Op op, DType dtype, int count, Constant *x, const Constant *y,
                          const Constant *z) {
    switch (op) {
    case OP_ADD: GIVES(of_integer(low(a) + low(b)));
    case OP_SUB: GIVES(of_integer(low(a) - low(b)));
    case OP_MUL: GIVES(of_integer(low(a) * low(b)));
    case OP_FMA: GIVES(of_integer(low(a) * low(b) + low(z[i].integer)));
    case OP_POW: GIVES(of_integer(integer_power(low(a), low(b))));
    case OP_FLOOR_DIV: GIVES(of_integer(floored_quotient(a, b)));
    case OP_MOD: GIVES(of_integer(b ? a - b * floored_quotient(a, b) : 0));
    case OP_NEG: GIVES(of_integer(-a));
    case OP_ABS: GIVES(of_integer(a < 0 ? -a : a));
    case OP_SIGN: GIVES(of_integer((a > 0) - (a < 0)));
    case OP_MINIMUM: GIVES(of_integer(a < b ? a : b));
    case OP_MAXIMUM: GIVES(of_integer(a > b ? a : b));
    case OP_AND: GIVES(of_integer(a & b));
    case OP_OR: GIVES(of_integer(a | b));
    case OP_XOR: GIVES(of_integer(a ^ b));
    case OP_NOT: GIVES(dtype == DTYPE_BOOL ? of_bool(!a) : of_integer(~a));
    case OP_BIT_COUNT: GIVES(of_integer(__builtin_popcountll((uint64_t)integer_magnitude(a))));
    case OP_SHL: GIVES(of_integer(shifts_out(b) ? 0 : low(a) << low(b)));
    case OP_SHR: GIVES(of_integer(a >> (shifts_out(b) ? 64 : low(b))));
    case OP_EQ: GIVES(of_bool(a == b));
    case OP_NE: GIVES(of_bool(a != b));
    case OP_LT: GIVES(of_bool(a < b));
    case OP_LE: GIVES(of_bool(a <= b));
    case OP_ADD_FITS: GIVES(of_bool(fits_i64(a + b)));
    case OP_SUB_FITS: GIVES(of_bool(fits_i64(a - b)));
    case OP_MUL_FITS: GIVES(of_bool(fits_i64(a * b)));
    default: return false;
    }
}

// The remainder with the divisor's sign.
static double float_mod(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// The floor of the exact quotient, which `floor(a / b)` misses when the division rounds up.
static double float_floor_div(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b);
    double quotient = round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

static double float_fma(DType dtype, double a, double b, double c) {
    return dtype == DTYPE_F32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
}

#undef OPERAND
#define OPERAND(element) (element).real
static bool apply_float(Op op, DType dtype, int count, Constant *x, const Constant *y,
                        const Constant *z) {
    switch (op) {
    case OP_ADD: GIVES(of_float(a + b));
    case OP_SUB: GIVES(of_float(a - b));
    case OP_MUL: GIVES(of_float(a * b));
    case OP_DIV: GIVES(of_float(a / b));
    case OP_FMA: GIVES(of_float(float_fma(dtype, a, b, z[i].real)));
    case OP_POW: GIVES(of_float(pow(a, b)));
    case OP_FLOOR_DIV: GIVES(of_float(float_floor_div(a, b)));
    case OP_MOD: GIVES(of_float(float_mod(a, b)));
    case OP_NEG: GIVES(of_float(-a));
    case OP_ABS: GIVES(of_float(fabs(a)));
    case OP_SQRT: GIVES(of_float(sqrt(a)));
    case OP_FLOOR: GIVES(of_float(floor(a)));
    case OP_CEIL: GIVES(of_float(ceil(a)));
    case OP_ROUND: GIVES(of_float(nearbyint(a)));
    case OP_TRUNC: GIVES(of_float(trunc(a)));
    case OP_SIGN: GIVES(of_float(isnan(a) ? a : (a > 0) - (a < 0)));
    case OP_MINIMUM: GIVES(of_float(isnan(a) || a <= b ? a : b));
    case OP_MAXIMUM: GIVES(of_float(isnan(a) || a >= b ? a : b));
    case OP_EQ: GIVES(of_bool(a == b));
    case OP_NE: GIVES(of_bool(a != b));
    case OP_LT: GIVES(of_bool(a < b));
    case OP_LE: GIVES(of_bool(a <= b));
    case OP_COMPLEX: GIVES(constant_complex(a, b));
    default: return false;
    }
}

// The schoolbook product, as in NumPy; C's own turns some NaNs back into infinities.
static double complex complex_mul(double complex a, double complex b) {
    return complex_from(creal(a) * creal(b) - cimag(a) * cimag(b),
                        creal(a) * cimag(b) + cimag(a) * creal(b));
}

// As in NumPy, the sign of a zero divisor does not count.
static double complex complex_div(double complex a, double complex b) {
    return b == 0 ? complex_from(creal(a) * INFINITY, cimag(a) * INFINITY) : a / b;
}

// Small whole powers are products, which keeps `1j ** 2` and `0j ** 0` exact.
static double complex complex_power(double complex a, double complex b) {
    if (b == 0.5) return csqrt(a);
    double count = fabs(creal(b));
    if (cimag(b) != 0 || count != floor(count) || count >= 100) return cpow(a, b);
    double complex power = count == 0 ? 1 : a;
    for (int i = 1; i < count; i++) power = complex_mul(power, a);
    return creal(b) < 0 ? complex_div(1, power) : power;
}

#undef OPERAND
#define OPERAND(element) complex_from((element).real, (element).imaginary)
static bool apply_complex(Op op, int count, Constant *x, const Constant *y, const Constant *z) {
    switch (op) {
    case OP_ADD: GIVES(of_complex(a + b));
    case OP_SUB: GIVES(of_complex(a - b));
    case OP_MUL: GIVES(of_complex(complex_mul(a, b)));
    case OP_FMA: GIVES(of_complex(complex_mul(a, b) + OPERAND(z[i])));
    case OP_DIV: GIVES(of_complex(complex_div(a, b)));
    case OP_POW: GIVES(of_complex(complex_power(a, b)));
    case OP_NEG: GIVES(of_complex(-a));
    case OP_SQRT: GIVES(of_complex(csqrt(a)));
    case OP_ABS: GIVES(of_float(cabs(a)));
    case OP_REAL: GIVES(of_float(creal(a)));
    case OP_IMAG: GIVES(of_float(cimag(a)));
    case OP_EQ: GIVES(of_bool(a == b));
    case OP_NE: GIVES(of_bool(a != b));
    default: return false;
    }
}

static bool apply(Op op, DType dtype, int count, Constant *x, const Constant *y,
                  const Constant *z) {
    if (op == OP_CONVERT) return true; // Writing it converts it.
    switch (x->kind) {
    case KIND_FLOAT: return apply_float(op, dtype, count, x, y, z);
    case KIND_COMPLEX: return apply_complex(op, count, x, y, z);
    default: return apply_integer(op, dtype, count, x, y, z);
    }
}

bool run_apply(Op op, DType dtype, Run *operands, int count) {
    return apply(op, dtype, operands->count, operands->at, operands[count > 1].at,
                 operands[count - 1].at);
}

bool element_apply(Op op, DType dtype, const Constant operands[3], Constant *result) {
    *result = operands[0];
    return apply(op, dtype, 1, result, &operands[1], &operands[2]);
}

Total total_start(Op combine, DType dtype) {
    return (Total){.combine = combine, .dtype = dtype, .value = op_identity(combine, dtype)};
}

// Knuth's two-sum finds exactly what one addition rounds away.
static void add_keeping_loss(double *sum, double *lost, double term) {
    double next = *sum + term, taken = next - *sum;
    *lost += (*sum - (next - taken)) + (term - taken);
    *sum = next;
}

void total_include(Total *total, const Run *run) {
    const Constant *terms = run->at, *end = terms + run->count;
    if (total->combine != OP_ADD) {
        for (; terms < end; terms++)
            apply(total->combine, total->dtype, 1, &total->value, terms, terms);
    } else if (terms->kind < KIND_FLOAT) {
        uint64_t sum = low(total->value.integer);
        for (; terms < end; terms++) sum += low(terms->integer);
        total->value = of_integer(sum);
    } else {
        double sum = total->value.real, lost = total->lost_real;
        for (const Constant *term = terms; term < end; term++)
            add_keeping_loss(&sum, &lost, term->real);
        total->value.real = sum, total->lost_real = lost;
        for (; terms < end && terms->kind == KIND_COMPLEX; terms++)
            add_keeping_loss(&total->value.imaginary, &total->lost_imaginary, terms->imaginary);
    }
}

// Past an infinity the loss is NaN, and means nothing.
static double restore(double sum, double lost) {
    return lost != 0 && isfinite(lost) ? sum + lost : sum;
}

Constant total_value(const Total *total) {
    Constant value = total->value;
    if (value.kind >= KIND_FLOAT) {
        value.real = restore(value.real, total->lost_real);
        value.imaginary = restore(value.imaginary, total->lost_imaginary);
    }
    return value;
}
