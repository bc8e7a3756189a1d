// What each of the library's math functions means, in the C library's terms. The interpreter and
// the folding of constants go by this, and never by the library's own formulas.
#include "interp/interp.h"

#include <complex.h>
#include <math.h>
#include <string.h>

struct Reference {
    const char *name;
    double (*unary)(double);
    double complex (*on_complex)(double complex);
    double (*binary)(double, double);
};

static double rsqrt_of(double x) { return 1 / sqrt(x); }
static double sigmoid_of(double x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }
// The C library's `cbrt` may be off by several last places, even for a cube.
static double cbrt_of(double x) { return (double)cbrtl(x); }

static double logaddexp_of(double x, double y) {
    if (x == y) return x + M_LN2;
    return (double)(fmax(x, y) + log1pl(expl(-fabsl((long double)x - y))));
}

static double complex complex_log2(double complex z) { return clog(z) / M_LN2; }
static double complex complex_log10(double complex z) { return clog(z) / M_LN10; }

// clang-format off
static const Reference references[] = {
    {"arccos", acos, cacos},
    {"arccosh", acosh, cacosh},
    {"arcsin", asin, casin},
    {"arcsinh", asinh, casinh},
    {"arctan", atan, catan},
    {"arctan2", .binary = atan2},
    {"arctanh", atanh, catanh},
    {"cbrt", cbrt_of},
    {"copysign", .binary = copysign},
    {"cos", cos, ccos},
    {"cosh", cosh, ccosh},
    {"erf", erf},
    {"erfc", erfc},
    {"exp", exp, cexp},
    {"exp2", exp2},
    {"expm1", expm1},
    {"hypot", .binary = hypot},
    {"log", log, clog},
    {"log10", log10, complex_log10},
    {"log1p", log1p},
    {"log2", log2, complex_log2},
    {"logaddexp", .binary = logaddexp_of},
    {"rsqrt", rsqrt_of},
    {"sigmoid", sigmoid_of},
    {"sin", sin, csin},
    {"sinh", sinh, csinh},
    {"tan", tan, ctan},
    {"tanh", tanh, ctanh},
};
// clang-format on

const Reference *reference_find(const Definition *callee) {
    for (int i = 0; i < COUNT_OF(references); i++)
        if (!strcmp(references[i].name, callee->name)) return &references[i];
    return NULL;
}

bool reference_apply(const Reference *reference, const Constant *operands, Constant *result) {
    double a = operands[0].real;
    if (!reference || (operands[0].kind == KIND_COMPLEX && !reference->on_complex)) return false;
    if (!reference->unary && operands[1].kind == KIND_COMPLEX) return false;
    if (operands[0].kind == KIND_COMPLEX) {
        double complex value = reference->on_complex(__builtin_complex(a, operands[0].imaginary));
        *result = constant_complex(creal(value), cimag(value));
    } else {
        *result = constant_float(reference->unary ? reference->unary(a)
                                                  : reference->binary(a, operands[1].real));
    }
    return true;
}
