// The table of operations in `ops.def`, and their meaning on constants.
#pragma once

#include "ir/constant.h"

typedef enum Op {
    OP_NONE,
#define OP(name, ...) OP_##name,
#include "ir/ops.def"
#undef OP
    OP_COUNT
} Op;

typedef enum OpClass {
    CLASS_SOURCE,    // Makes a value from nothing, or from storage.
    CLASS_MOVE,      // Rearranges elements.
    CLASS_BORDER,    // Says what lies beyond the ends of an axis.
    CLASS_PRIMITIVE, // Elementwise, and known to the back end.
    CLASS_FUNCTION,  // Elementwise, and expanded into primitives.
    CLASS_REDUCTION, // Combines elements along axes.
    CLASS_ROUTINE,   // Makes each row of its result from a whole row of its operand.
    CLASS_STATEMENT, // Has an effect and no value.
} OpClass;

// The result's dtype, where the operands share one.
typedef enum Typing {
    TYPING_NONE,
    TYPING_GIVEN, // Stated by whoever builds the instruction.
    TYPING_SAME,
    TYPING_BOOL,
    TYPING_SELECT, // That of the operands after the first, which is a bool.
    TYPING_REAL,   // A complex dtype's component, else the same.
    TYPING_COMPLEX,
} Typing;

enum { MAX_OPERANDS = 40 }; // Of an elementwise operation.

typedef struct OpInfo {
    const char *name;
    OpClass op_class;
    int operands;
    Typing typing;
    int cost;
} OpInfo;

const OpInfo *op_info(Op op);
bool op_is_elementwise(Op op);
// The result's dtype given the last operand's, for all but TYPING_GIVEN.
DType op_result(Op op, DType operand);

// The value `e` with `op(e, x) == x`, for an operation that reduces.
Constant op_identity(Op op, DType dtype);

typedef enum FoldStatus {
    FOLD_OK,
    FOLD_OVERFLOW,       // An integer passed 128 bits.
    FOLD_ZERO_DIVISOR,   // Integer division by 0.
    FOLD_NEGATIVE_POWER, // Of an integer.
    FOLD_UNDEFINED,      // The operation does not apply to this kind of number.
} FoldStatus;

// Applies an elementwise operation to untyped constants, which are first raised to their highest
// kind: integers exactly, floats in f64. `/` and `sqrt` make floats of integers.
FoldStatus op_fold(Op op, const Constant *operands, Constant *result);
