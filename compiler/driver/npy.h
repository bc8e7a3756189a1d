// NumPy's .npy files, in memory.
#pragma once

#include <kdsl/runtime.h>

#include "support/support.h"

// Gives `tensor`, whose dtype and shape are set, zeroed data aligned for any vector.
void tensor_allocate(Arena *arena, kdsl_tensor *tensor);
void tensor_make_dense(Arena *arena, kdsl_tensor *tensor); // By a copy, if it has strides.
size_t tensor_count(const kdsl_tensor *tensor);
size_t tensor_bytes(const kdsl_tensor *tensor);

// Reads versions 1 to 3, in either byte order and in C or Fortran order, into a tensor in
// this machine's byte order. One in Fortran order has strides. `V2`, `V1` and `f1` are bf16, f8e4m3
// and f8e5m2, as `ml_dtypes` saves them. Returns NULL, or a phrase that says what is wrong.
const char *npy_read(Arena *arena, const char *bytes, size_t length, kdsl_tensor *tensor);

// A dtype that NumPy lacks is saved as its bits.
kdsl_dtype npy_saved_as(kdsl_dtype dtype);

// What comes before the tensor's data in its file.
Text npy_header(Arena *arena, const kdsl_tensor *tensor);
