// Element types, and the rules by which they combine.
#pragma once

#include <stdbool.h>

// Ordered: a store converts within a kind or to a higher one.
typedef enum Kind { KIND_BOOL, KIND_INTEGER, KIND_FLOAT, KIND_COMPLEX } Kind;

// The order is that of `kdsl_dtype` in the runtime's header.
typedef enum DType {
    DTYPE_BOOL,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_C64,
    DTYPE_C128,
    DTYPE_F8E4M3,
    DTYPE_F8E5M2,
    DTYPE_COUNT
} DType;

const char *dtype_name(DType dtype);      // "f32"
const char *dtype_long_name(DType dtype); // "float32"
bool dtype_from_name(const char *name, DType *dtype);
Kind dtype_kind(DType dtype);
int dtype_bytes(DType dtype);
bool dtype_is_signed(DType dtype); // True for signed integers only.
// The floats of 8 and 16 bits, which are only stored and converted, and computed with as f32.
bool dtype_is_narrow_float(DType dtype);
bool dtype_is_float8(DType dtype);
DType dtype_integer(int bytes, bool is_signed);
DType dtype_component(DType dtype); // f32 for c64, f64 for c128, else `dtype` itself.

// The dtype of an operation on `a` and `b`. False for u64 with a signed integer.
bool dtype_promote(DType a, DType b, DType *result);
