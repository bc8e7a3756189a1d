// The meaning of each elementwise operation, for integers, floats and complex numbers in turn.
#include "interp/element.h"

#include <complex.h>
#include <math.h>
#include <string.h>

static Constant of_bool(bool value) { return (Constant){.kind = KIND_BOOL, .integer = value}; }
static Constant of_integer(Int128 value) {
    return (Constant){.kind = KIND_INTEGER, .integer = value};
}
static Constant of_float(double value) { return (Constant){.kind = KIND_FLOAT, .real = value}; }
static Constant of_complex(double complex value) {
    return constant_complex(creal(value), cimag(value));
}

static double complex complex_from(double real, double imaginary) {
    double complex value;
    memcpy(&value, (double[]){real, imaginary}, sizeof value);
    return value;
}

// Most elements are f32, which is worth a short cut in both directions.
Constant element_read(DType dtype, const char *bytes) {
    if (dtype == DTYPE_BOOL) return of_bool(*bytes != 0);
    if (dtype != DTYPE_F32) return constant_decode(dtype, bytes);
    float value;
    memcpy(&value, bytes, sizeof value);
    return of_float(value);
}

void element_write(DType dtype, char *bytes, Constant value) {
    if (dtype == DTYPE_F32 && value.kind == KIND_FLOAT)
        memcpy(bytes, &(float){(float)value.real}, sizeof(float));
    else
        constant_encode(value, dtype, bytes);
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

static bool fits_i64(Int128 value) { return value >= INT64_MIN && value <= INT64_MAX; }

// The flat switches that follow give one operation a line.
#define GIVES(value) return *result = (value), true

static bool apply_integer(Op op, DType dtype, const Constant *operands, Constant *result) {
    Int128 a = operands[0].integer, b = operands[1].integer;
    uint64_t low_a = (uint64_t)a, low_b = (uint64_t)b;
    bool shifts_out = b < 0 || b >= 64;
    switch (op) {
    case OP_ADD: GIVES(of_integer(low_a + low_b));
    case OP_SUB: GIVES(of_integer(low_a - low_b));
    case OP_MUL: GIVES(of_integer((uint64_t)(low_a * low_b)));
    case OP_FMA: GIVES(of_integer(low_a * low_b + (uint64_t)operands[2].integer));
    case OP_POW: GIVES(of_integer(integer_power(low_a, low_b)));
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
    case OP_SHL: GIVES(of_integer(shifts_out ? 0 : low_a << low_b));
    case OP_SHR: GIVES(of_integer(a >> (shifts_out ? 64 : low_b)));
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

static bool apply_float(Op op, DType dtype, const Constant *operands, Constant *result) {
    double a = operands[0].real, b = operands[1].real;
    switch (op) {
    case OP_ADD: GIVES(of_float(a + b));
    case OP_SUB: GIVES(of_float(a - b));
    case OP_MUL: GIVES(of_float(a * b));
    case OP_DIV: GIVES(of_float(a / b));
    case OP_FMA: GIVES(of_float(float_fma(dtype, a, b, operands[2].real)));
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

static bool apply_complex(Op op, const Constant *operands, Constant *result) {
    double complex a = complex_from(operands[0].real, operands[0].imaginary);
    double complex b = complex_from(operands[1].real, operands[1].imaginary);
    switch (op) {
    case OP_ADD: GIVES(of_complex(a + b));
    case OP_SUB: GIVES(of_complex(a - b));
    case OP_MUL: GIVES(of_complex(complex_mul(a, b)));
    case OP_FMA:
        GIVES(
            of_complex(complex_mul(a, b) + complex_from(operands[2].real, operands[2].imaginary)));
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

bool element_apply(Op op, DType dtype, const Constant operands[3], Constant *result) {
    if (op == OP_CONVERT) GIVES(operands[0]); // Writing it converts it.
    switch (operands[0].kind) {
    case KIND_FLOAT: return apply_float(op, dtype, operands, result);
    case KIND_COMPLEX: return apply_complex(op, operands, result);
    default: return apply_integer(op, dtype, operands, result);
    }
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

void total_include(Total *total, Constant value) {
    if (total->combine != OP_ADD || value.kind < KIND_FLOAT) {
        element_apply(total->combine, total->dtype, (Constant[3]){total->value, value},
                      &total->value);
        return;
    }
    add_keeping_loss(&total->value.real, &total->lost_real, value.real);
    if (value.kind == KIND_COMPLEX)
        add_keeping_loss(&total->value.imaginary, &total->lost_imaginary, value.imaginary);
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
