// The table of element types.
#include "ir/dtype.h"

#include <string.h>

static const struct {
    const char *name, *long_name;
    Kind kind;
    int bytes;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", "bool", KIND_BOOL, 1},
    [DTYPE_I8] = {"i8", "int8", KIND_INTEGER, 1},
    [DTYPE_I16] = {"i16", "int16", KIND_INTEGER, 2},
    [DTYPE_I32] = {"i32", "int32", KIND_INTEGER, 4},
    [DTYPE_I64] = {"i64", "int64", KIND_INTEGER, 8},
    [DTYPE_U8] = {"u8", "uint8", KIND_INTEGER, 1},
    [DTYPE_U16] = {"u16", "uint16", KIND_INTEGER, 2},
    [DTYPE_U32] = {"u32", "uint32", KIND_INTEGER, 4},
    [DTYPE_U64] = {"u64", "uint64", KIND_INTEGER, 8},
    [DTYPE_F16] = {"f16", "float16", KIND_FLOAT, 2},
    [DTYPE_BF16] = {"bf16", "bfloat16", KIND_FLOAT, 2},
    [DTYPE_F32] = {"f32", "float32", KIND_FLOAT, 4},
    [DTYPE_F64] = {"f64", "float64", KIND_FLOAT, 8},
    [DTYPE_C64] = {"c64", "complex64", KIND_COMPLEX, 8},
    [DTYPE_C128] = {"c128", "complex128", KIND_COMPLEX, 16},
    [DTYPE_F8E4M3] = {"f8e4m3", "float8_e4m3fn", KIND_FLOAT, 1},
    [DTYPE_F8E5M2] = {"f8e5m2", "float8_e5m2", KIND_FLOAT, 1},
};

const char *dtype_name(DType dtype) { return dtypes[dtype].name; }
const char *dtype_long_name(DType dtype) { return dtypes[dtype].long_name; }
Kind dtype_kind(DType dtype) { return dtypes[dtype].kind; }
int dtype_bytes(DType dtype) { return dtypes[dtype].bytes; }
bool dtype_is_signed(DType dtype) { return dtype >= DTYPE_I8 && dtype <= DTYPE_I64; }

bool dtype_is_narrow_float(DType dtype) {
    return dtype_kind(dtype) == KIND_FLOAT && dtype_bytes(dtype) < 4;
}

bool dtype_from_name(const char *name, DType *dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(name, dtypes[i].name) == 0 || strcmp(name, dtypes[i].long_name) == 0) {
            *dtype = (DType)i;
            return true;
        }
    }
    return false;
}

bool dtype_is_float8(DType dtype) { return dtype == DTYPE_F8E4M3 || dtype == DTYPE_F8E5M2; }

DType dtype_integer(int bytes, bool is_signed) {
    return (DType)((is_signed ? DTYPE_I8 : DTYPE_U8) + __builtin_ctz((unsigned)bytes));
}

DType dtype_component(DType dtype) {
    if (dtype == DTYPE_C64) return DTYPE_F32;
    return dtype == DTYPE_C128 ? DTYPE_F64 : dtype;
}

// By kind, then signed before unsigned, then by width. `DType` has that order but for the 8-bit
// floats, whose numbers in the ABI come last.
static DType place_of(DType dtype) { return dtype_is_narrow_float(dtype) ? DTYPE_F16 : dtype; }

bool dtype_promote(DType a, DType b, DType *result) {
    DType low = place_of(a) < place_of(b) ? a : b, high = low == a ? b : a;
    *result = high;
    if (a != b && dtype_is_narrow_float(a) && dtype_is_narrow_float(b)) *result = DTYPE_F32;
    if (low == DTYPE_F64 && high == DTYPE_C64) *result = DTYPE_C128;
    if (dtype_is_signed(low) && dtype_kind(high) == KIND_INTEGER && !dtype_is_signed(high)) {
        if (high == DTYPE_U64) return false;
        int needed = 2 * dtype_bytes(high);
        *result = dtype_bytes(low) >= needed ? low : dtype_integer(needed, true);
    }
    return true;
}
