// 128-bit integers, in which sums and products of 64-bit ones are exact.
#pragma once

#include "support/arena.h"

#include <assert.h>

__extension__ typedef __int128 Int128;
__extension__ typedef unsigned __int128 UInt128;

// Rounds down. `b` is not 0, and the quotient fits.
static inline Int128 integer_floor_div(Int128 a, Int128 b) {
    assert(b != 0);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// The greatest common divisor, which is not negative.
static inline Int128 integer_gcd(Int128 a, Int128 b) {
    while (b) {
        Int128 rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static inline UInt128 integer_magnitude(Int128 value) {
    return value < 0 ? -(UInt128)value : (UInt128)value;
}

// In decimal, which `printf` cannot do.
const char *integer_format(Arena *arena, Int128 value);
