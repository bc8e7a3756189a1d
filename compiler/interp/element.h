// What the operations of the tensor IR mean on single elements. An element is a `Constant`: floats
// are computed in f64 and integers modulo 2^64, and `element_write` rounds or wraps them, once.
#pragma once

#include "ir/ir.h"

Constant element_read(DType dtype, const char *bytes);
void element_write(DType dtype, char *bytes, Constant value);

// An elementwise operation, other than `where`, `bitcast` and `call`, on operands of `dtype`.
// Returns false if it has no meaning for that dtype.
bool element_apply(Op op, DType dtype, const Constant operands[3], Constant *result);

// A reduction in progress. A sum of floats carries what rounding has lost, so that its error does
// not grow with its length.
typedef struct Total {
    Op combine;
    DType dtype;
    Constant value;
    double lost_real, lost_imaginary;
} Total;

Total total_start(Op combine, DType dtype);
void total_include(Total *total, Constant value);
Constant total_value(const Total *total);
