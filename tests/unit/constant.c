// Exact constants: conversion, encoding, folding and printing.
#include "ir/ir.h"
#include "unit.h"

#include <math.h>
#include <string.h>

#define INTEGER constant_integer
#define FLOAT constant_float
#define POWER(exponent) ((Int128)1 << (exponent))

static bool becomes(Constant value, DType dtype, Constant expected) {
    return constant_identical(constant_convert(value, dtype), expected);
}

static uint16_t encode16(double value, DType dtype) {
    uint16_t bits;
    constant_encode(FLOAT(value), dtype, &bits);
    return bits;
}

// Every finite value reads back, and a tie between neighbours goes to the even one, while the
// doubles on either side of the tie do not.
static void sixteen_bits(Unit *unit, DType dtype, uint16_t infinity, double past_largest) {
    for (uint16_t bits = 0; bits < infinity; bits++) {
        uint16_t next = bits + 1;
        double value = constant_decode(dtype, &bits).real;
        double above = next == infinity ? past_largest : constant_decode(dtype, &next).real;
        double tie = (value + above) / 2;
        EXPECT(unit, value < above && encode16(value, dtype) == bits);
        EXPECT(unit, encode16(-value, dtype) == (bits | 0x8000));
        EXPECT(unit, encode16(tie, dtype) == (next & ~1));
        EXPECT(unit, encode16(nextafter(tie, 0), dtype) == bits);
        EXPECT(unit, encode16(nextafter(tie, INFINITY), dtype) == next);
    }
    EXPECT(unit, isnan(constant_decode(dtype, &(uint16_t){encode16(NAN, dtype)}).real));
}

static void conversions(Unit *unit, int rounds) {
    EXPECT(unit, encode16(1, DTYPE_F16) == 0x3c00 && encode16(0x1p-24, DTYPE_F16) == 1);
    EXPECT(unit, encode16(1, DTYPE_BF16) == 0x3f80 && encode16(0x1p-133, DTYPE_BF16) == 1);
    // Through a double, each of these would first round to a tie, and then down.
    EXPECT(unit, becomes(INTEGER(POWER(100) + POWER(92) + 1), DTYPE_BF16, FLOAT(0x1.02p100)));
    EXPECT(unit, becomes(INTEGER(POWER(60) + POWER(36) + 1), DTYPE_F32, FLOAT(0x1.000002p60)));
    EXPECT(unit, becomes(INTEGER(-65520), DTYPE_F16, FLOAT(-INFINITY)));
    EXPECT(unit, becomes(INTEGER(POWER(60) + 1), DTYPE_I64, INTEGER(POWER(60) + 1)));
    EXPECT(unit, becomes(INTEGER(200), DTYPE_I8, INTEGER(-56)));
    EXPECT(unit, becomes(INTEGER(-1), DTYPE_U64, INTEGER(UINT64_MAX)));
    EXPECT(unit, becomes(FLOAT(0x1p63), DTYPE_I64, INTEGER(INT64_MAX)));
    EXPECT(unit, becomes(FLOAT(-2.9), DTYPE_I8, INTEGER(-2)));
    EXPECT(unit, becomes(FLOAT(NAN), DTYPE_I32, INTEGER(0)));
    EXPECT(unit, becomes(constant_complex(0, 1), DTYPE_BOOL, constant_bool(true)));
    EXPECT(unit, constant_fits(255, DTYPE_U8) && !constant_fits(256, DTYPE_U8));
    for (int i = 0; i < rounds; i++) {
        Int128 integer = (Int128)((UInt128)unit_bits(unit) << 64 | unit_bits(unit)) >> i % 128;
        double real = ldexp((double)integer, unit_between(unit, -200, 50));
        EXPECT(unit, becomes(INTEGER(integer), DTYPE_F32, FLOAT((float)integer)));
        EXPECT(unit, becomes(FLOAT(real), DTYPE_F32, FLOAT((float)real)));
        char bytes[16];
        DType dtype = (DType)(i % DTYPE_COUNT);
        Constant value = i % 2 ? INTEGER(integer) : constant_complex(real, -1.5);
        constant_encode(value, dtype, bytes);
        EXPECT(unit, becomes(value, dtype, constant_decode(dtype, bytes)));
    }
}

static void folding(Unit *unit) {
    const struct {
        Op op;
        FoldStatus status;
        Constant operands[2], result;
    } cases[] = {
        {OP_POW, FOLD_OK, {INTEGER(-2), INTEGER(127)}, INTEGER(-POWER(126) * 2)},
        {OP_POW, FOLD_OVERFLOW, {INTEGER(2), INTEGER(127)}},
        {OP_POW, FOLD_OK, {INTEGER(-1), INTEGER(POWER(100) + 1)}, INTEGER(-1)},
        {OP_POW, FOLD_NEGATIVE_POWER, {INTEGER(2), INTEGER(-1)}},
        {OP_POW, FOLD_OK, {constant_complex(1, 1), INTEGER(2)}, constant_complex(0, 2)},
        {OP_SHL, FOLD_OK, {INTEGER(1), INTEGER(126)}, INTEGER(POWER(126))},
        {OP_SHL, FOLD_OVERFLOW, {INTEGER(1), INTEGER(127)}},
        {OP_SHR, FOLD_OK, {INTEGER(-5), INTEGER(-1)}, INTEGER(-1)},
        {OP_FLOOR_DIV, FOLD_OK, {INTEGER(-7), INTEGER(2)}, INTEGER(-4)},
        {OP_FLOOR_DIV, FOLD_OVERFLOW, {INTEGER(-POWER(126) * 2), INTEGER(-1)}},
        {OP_FLOOR_DIV, FOLD_OK, {INTEGER(1), FLOAT(0.1)}, FLOAT(9)},
        {OP_MOD, FOLD_OK, {INTEGER(7), INTEGER(-2)}, INTEGER(-1)},
        {OP_MOD, FOLD_ZERO_DIVISOR, {INTEGER(7), INTEGER(0)}},
        {OP_DIV, FOLD_OK, {INTEGER(1), INTEGER(4)}, FLOAT(0.25)},
        {OP_NOT, FOLD_OK, {constant_bool(true)}, constant_bool(false)},
        {OP_AND, FOLD_UNDEFINED, {INTEGER(1), FLOAT(1)}},
        {OP_LT, FOLD_UNDEFINED, {constant_complex(0, 1), FLOAT(1)}},
        {OP_ADD_FITS, FOLD_OK, {INTEGER(INT64_MAX), INTEGER(1)}, constant_bool(false)},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Constant result;
        FoldStatus status = op_fold(cases[i].op, cases[i].operands, &result);
        if (!EXPECT(unit, status == cases[i].status &&
                              (status != FOLD_OK || constant_identical(result, cases[i].result))))
            printf("  case %d\n", i);
    }
}

static void printing(Unit *unit) {
    const struct {
        Constant value;
        const char *text;
    } cases[] = {
        {INTEGER(-POWER(126) * 2), "-170141183460469231731687303715884105728"},
        {FLOAT(0.1), "0.1"},
        {FLOAT(100), "100.0"},
        {FLOAT(-0.0), "-0.0"},
        {FLOAT(1e-5), "1e-05"},
        {constant_complex(0, 3), "3j"},
        {constant_complex(2, -0.5), "(2 - 0.5j)"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT(unit, strcmp(constant_format(&unit->arena, cases[i].value), cases[i].text) == 0);
}

static void test(Unit *unit, int rounds) {
    sixteen_bits(unit, DTYPE_F16, 0x7c00, 0x1p16);
    sixteen_bits(unit, DTYPE_BF16, 0x7f80, 0x1p128);
    conversions(unit, rounds);
    folding(unit);
    printing(unit);
}

int main(int count, char **arguments) { return count < 1 || unit_run(test, 50000, arguments); }
