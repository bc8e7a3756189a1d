// Passes that rewrite the tensor IR on its way to lowering, after the analyses and the interpreter
// have seen it as it was written.
#pragma once

#include "check/check.h"
#include "machine/machine.h"

// Has a kernel with `strided` parameters choose among versions of its body, by their strides.
void transform_layouts(Function *kernel);

// Makes the iterations of every `parallel for` independent, by giving those that accumulate storage
// of their own. It comes early, since all later passes take `parallel` at its word. Unless
// `parallel`, it does the same for the plain loops that would then fit in vectors. Returns whether
// it cut any.
bool transform_accumulate(Function *kernel, const Tuning *tuning, bool parallel, bool strict_fp);

// Forwards stored values to loads, merges repeated values, removes dead values and storage, moves
// checks out of loops, and turns nests of loops into whole-tensor statements. Errors stay the same.
// So do results, except that floats may accumulate in another order, unless `strict_fp`.
void transform_simplify(Arena *arena, Function *kernel, const Tuning *tuning, bool strict_fp);

// The library as it applies to `target`, for all the kernels that are expanded for that.
Program *transform_library(Arena *arena, const Target *target);

// Leaves only what lowering knows: primitives that the target does well, on real dtypes. Complex
// values become pairs, and their views get a last axis of 2; functions become the library's code;
// argmax and argmin become two reductions; a scatter combines with a primitive. Unless `strict_fp`,
// the program's own `a * b + c` becomes `fma` where the target has one. Nothing dead is left.
void transform_expand(Arena *arena, Function *kernel, Program *library, const Target *target,
                      bool strict_fp);
