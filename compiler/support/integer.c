// Writes 128-bit integers as text.
#include "support/integer.h"

const char *integer_format(Arena *arena, Int128 value) {
    char digits[41], *end = digits + sizeof digits, *start = end;
    UInt128 rest = integer_magnitude(value);
    do *--start = (char)('0' + (int)(rest % 10));
    while (rest /= 10);
    if (value < 0) *--start = '-';
    return arena_string(arena, start, (size_t)(end - start));
}
