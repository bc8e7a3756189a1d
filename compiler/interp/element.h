// What the operations of the tensor IR mean on single elements. An element is a `Constant`: floats
// are computed in f64 and integers modulo 2^64, and `element_write` rounds or wraps them, once.
#pragma once

#include "ir/ir.h"

Constant element_read(DType dtype, const char *bytes);
void element_write(DType dtype, char *bytes, Constant value);

// Elements of one kind, which are worked on together so that the dtype and the operation are looked
// at once for all of them. There is at least one.
enum { RUN_LENGTH = 64 };
typedef struct Run {
    int count;
    Constant at[RUN_LENGTH];
} Run;

// The elements lie `step` bytes apart.
void run_read(Run *run, int count, DType dtype, const char *bytes, int64_t step);
void run_write(const Run *run, DType dtype, char *bytes, int64_t step);

// An elementwise operation, other than `where`, `bitcast` and `call`, on `count` operands of
// `dtype`. Leaves its results in the first. Returns false if it has no meaning for that dtype.
bool run_apply(Op op, DType dtype, Run *operands, int count);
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
void total_include(Total *total, const Run *run);
Constant total_value(const Total *total);
