// Exact constants. Elements are encoded little-endian, as on every host and target of kdsl.
#include "ir/constant.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A binary floating-point format, with exponents as `frexp` gives them.
typedef struct Format {
    int precision, min_exponent, max_exponent;
    bool is_finite; // It has no infinity, and NaN takes the place of its greatest magnitude.
} Format;

static const Format formats[DTYPE_COUNT] = {
    [DTYPE_F8E4M3] = {4, -5, 9, .is_finite = true},
    [DTYPE_F8E5M2] = {3, -13, 16},
    [DTYPE_F16] = {11, -13, 16},
    [DTYPE_BF16] = {8, FLT_MIN_EXP, FLT_MAX_EXP},
    [DTYPE_F32] = {FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX_EXP},
};

Constant constant_bool(bool value) { return (Constant){.kind = KIND_BOOL, .integer = value}; }
Constant constant_integer(Int128 value) {
    return (Constant){.kind = KIND_INTEGER, .integer = value};
}
Constant constant_float(double value) {
    return (Constant){.kind = KIND_FLOAT, .real = value, .imaginary = 0};
}
Constant constant_complex(double real, double imaginary) {
    return (Constant){.kind = KIND_COMPLEX, .real = real, .imaginary = imaginary};
}

Constant constant_highest(DType dtype) {
    if (dtype == DTYPE_BOOL) return constant_bool(true);
    if (dtype_kind(dtype) != KIND_INTEGER) return constant_float(INFINITY);
    return constant_integer(((Int128)1 << (8 * dtype_bytes(dtype) - dtype_is_signed(dtype))) - 1);
}

Constant constant_lowest(DType dtype) {
    if (dtype == DTYPE_BOOL) return constant_bool(false);
    if (dtype_kind(dtype) != KIND_INTEGER) return constant_float(-INFINITY);
    return constant_integer(dtype_is_signed(dtype) ? -constant_highest(dtype).integer - 1 : 0);
}

bool constant_fits(Int128 value, DType dtype) {
    return value >= constant_lowest(dtype).integer && value <= constant_highest(dtype).integer;
}

bool constant_identical(Constant a, Constant b) {
    // `integer` spans the whole union, so this compares the bits of floats too.
    return a.kind == b.kind && a.integer == b.integer;
}

// Shortens an integer to a double whose last bit is set if any bit was lost. Rounding that to a
// narrower format gives the same as rounding the integer directly.
static double round_to_odd(Int128 value) {
    UInt128 bits = integer_magnitude(value);
    int exponent = 0;
    for (; bits >> DBL_MANT_DIG; exponent++) bits = bits >> 1 | (bits & 1);
    return ldexp(value < 0 ? -(double)bits : (double)bits, exponent);
}

static double round_to(double value, DType dtype) {
    if (dtype == DTYPE_F64 || isnan(value)) return value;
    Format format = formats[dtype];
    double overflow = copysign(format.is_finite ? NAN : INFINITY, value);
    if (isinf(value)) return overflow;
    int exponent;
    (void)frexp(value, &exponent);
    if (exponent < format.min_exponent) exponent = format.min_exponent;
    int unit = exponent - format.precision;
    double rounded = ldexp(nearbyint(ldexp(value, -unit)), unit);
    double limit =
        ldexp(format.is_finite ? 1 - ldexp(1, -format.precision) : 1, format.max_exponent);
    return fabs(rounded) < limit ? rounded : overflow;
}

static double to_float(Constant value, DType dtype) {
    if (value.kind >= KIND_FLOAT) return round_to(value.real, dtype);
    if (dtype == DTYPE_F64) return (double)value.integer;
    return round_to(round_to_odd(value.integer), dtype);
}

static Int128 to_integer(Constant value, DType dtype) {
    Int128 low = constant_lowest(dtype).integer, high = constant_highest(dtype).integer;
    if (value.kind < KIND_FLOAT)
        return low + (Int128)(((UInt128)value.integer - (UInt128)low) & (UInt128)(high - low));
    if (isnan(value.real)) return 0;
    if (value.real <= (double)low) return low;
    return value.real >= (double)high ? high : (Int128)value.real;
}

Constant constant_convert(Constant value, DType dtype) {
    double imaginary = value.kind == KIND_COMPLEX ? value.imaginary : 0;
    DType component = dtype_component(dtype);
    switch (dtype_kind(dtype)) {
    case KIND_BOOL:
        if (value.kind < KIND_FLOAT) return constant_bool(value.integer != 0);
        return constant_bool(value.real != 0 || imaginary != 0);
    case KIND_INTEGER: return constant_integer(to_integer(value, dtype));
    case KIND_FLOAT: return constant_float(to_float(value, dtype));
    default: return constant_complex(to_float(value, component), round_to(imaginary, component));
    }
}

// The encodings of a narrow float. Those from `special` up to `sign` are infinity and NaN.
typedef struct Layout {
    int fraction_bits, least_exponent, sign, special, nan;
} Layout;

static Layout layout_of(DType dtype) {
    Format format = formats[dtype];
    int sign = 1 << (8 * dtype_bytes(dtype) - 1), fraction_bits = format.precision - 1;
    int special = sign - (format.is_finite ? 1 : 1 << fraction_bits);
    return (Layout){fraction_bits, format.min_exponent, sign, special,
                    special | 1 << (fraction_bits - 1)};
}

// `value` is exactly an element of the dtype.
static int narrow_encode(double value, DType dtype) {
    Layout layout = layout_of(dtype);
    int sign = signbit(value) ? layout.sign : 0, least = layout.least_exponent, exponent;
    if (!isfinite(value)) return sign | (isnan(value) ? layout.nan : layout.special);
    (void)frexp(value, &exponent);
    if (exponent < least || value == 0) exponent = least;
    // A normal number's leading bit carries into the exponent field.
    int significand = (int)ldexp(fabs(value), layout.fraction_bits + 1 - exponent);
    return sign | (((exponent - least) << layout.fraction_bits) + significand);
}

static double narrow_decode(int bits, DType dtype) {
    Layout layout = layout_of(dtype);
    int rest = bits & (layout.sign - 1), field = rest >> layout.fraction_bits;
    int scale = field ? field - 1 : 0;
    double value = ldexp(rest - (scale << layout.fraction_bits),
                         scale + layout.least_exponent - layout.fraction_bits - 1);
    if (rest >= layout.special)
        value = rest == layout.special && rest != layout.nan ? INFINITY : NAN;
    return copysign(value, bits & layout.sign ? -1 : 1);
}

// A bf16 is the upper half of an f32.
static void float_encode(double value, DType dtype, char *bytes) {
    size_t size = (size_t)dtype_bytes(dtype);
    if (dtype == DTYPE_F64) {
        memcpy(bytes, &value, size);
    } else if (dtype == DTYPE_F32 || dtype == DTYPE_BF16) {
        float single = (float)value;
        memcpy(bytes, (char *)&single + sizeof single - size, size);
    } else {
        memcpy(bytes, &(int){narrow_encode(value, dtype)}, size);
    }
}

static double float_decode(DType dtype, const char *bytes) {
    size_t size = (size_t)dtype_bytes(dtype);
    union {
        double wide;
        float single;
        int narrow;
        char bytes[sizeof(double)];
    } element = {0};
    memcpy(element.bytes + (dtype == DTYPE_BF16 ? size : 0), bytes, size);
    if (dtype == DTYPE_F64) return element.wide;
    if (dtype == DTYPE_F32 || dtype == DTYPE_BF16) return element.single;
    return narrow_decode(element.narrow, dtype);
}

void constant_encode(Constant value, DType dtype, void *bytes) {
    value = constant_convert(value, dtype);
    DType component = dtype_component(dtype);
    if (value.kind < KIND_FLOAT) memcpy(bytes, &value.integer, (size_t)dtype_bytes(dtype));
    if (value.kind >= KIND_FLOAT) float_encode(value.real, component, bytes);
    if (value.kind == KIND_COMPLEX)
        float_encode(value.imaginary, component, (char *)bytes + dtype_bytes(component));
}

Constant constant_decode(DType dtype, const void *bytes) {
    if (dtype_kind(dtype) < KIND_FLOAT) {
        uint64_t bits = 0;
        memcpy(&bits, bytes, (size_t)dtype_bytes(dtype));
        return constant_convert(constant_integer(bits), dtype);
    }
    DType component = dtype_component(dtype);
    double real = float_decode(component, bytes);
    if (component == dtype) return constant_float(real);
    const char *second = (const char *)bytes + dtype_bytes(component);
    return constant_complex(real, float_decode(component, second));
}

// The fewest digits that read back exactly, with an exponent where Python would write one.
static const char *format_float(Arena *arena, double value, int min_decimals) {
    if (isnan(value)) return "nan";
    if (isinf(value)) return value < 0 ? "-inf" : "inf";
    char text[32];
    int decimals = -1;
    do (void)snprintf(text, sizeof text, "%.*e", ++decimals, value);
    while (decimals < DBL_DECIMAL_DIG - 1 && strtod(text, NULL) != value);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) return arena_format(arena, "%s", text);
    decimals -= exponent;
    return arena_format(arena, "%.*f", decimals > min_decimals ? decimals : min_decimals, value);
}

const char *constant_format(Arena *arena, Constant value) {
    if (value.kind == KIND_BOOL) return value.integer ? "True" : "False";
    if (value.kind == KIND_INTEGER) return integer_format(arena, value.integer);
    if (value.kind == KIND_FLOAT) return format_float(arena, value.real, 1);
    if (value.real == 0 && !signbit(value.real))
        return arena_format(arena, "%sj", format_float(arena, value.imaginary, 0));
    return arena_format(arena, "(%s %c %sj)", format_float(arena, value.real, 0),
                        signbit(value.imaginary) ? '-' : '+',
                        format_float(arena, fabs(value.imaginary), 0));
}
