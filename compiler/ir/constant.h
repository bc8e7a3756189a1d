// Exact compile-time numbers, and their conversion to the elements of each dtype.
#pragma once

#include "ir/dtype.h"
#include "support/support.h"

typedef struct Constant {
    Kind kind;
    union {
        Int128 integer; // Also a bool, as 0 or 1.
        struct {
            double real, imaginary;
        };
    };
} Constant;

Constant constant_bool(bool value);
Constant constant_integer(Int128 value);
Constant constant_float(double value);
Constant constant_complex(double real, double imaginary);

// The least and greatest values of a real dtype; infinities for floats.
Constant constant_lowest(DType dtype);
Constant constant_highest(DType dtype);

// Whether an integer is among the values of an integer dtype.
bool constant_fits(Int128 value, DType dtype);

// Whether two constants have the same kind and bits: 0.0 is not -0.0, and a NaN is itself.
bool constant_identical(Constant a, Constant b);

// What `astype` gives: floats round once, integers wrap, floats truncate and saturate into
// integers.
Constant constant_convert(Constant value, DType dtype);

// Between a constant and the `dtype_bytes(dtype)` bytes of an element. Encoding converts first.
void constant_encode(Constant value, DType dtype, void *bytes);
Constant constant_decode(DType dtype, const void *bytes);

// As it would be written in source.
const char *constant_format(Arena *arena, Constant value);
