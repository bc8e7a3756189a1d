// The rules of differentiation. Each takes the adjoint `g` of an instruction, which has its shape,
// and gives what passes back to an operand. The adjoint of a narrow float is an f32.
#pragma once

#include "grad/algebra.h"
#include "grad/grad.h"

static inline DType adjoint_dtype(DType dtype) { return dtype == DTYPE_F64 ? dtype : DTYPE_F32; }

// For the operand numbered `which` of anything but a load, a reindex or a gather. NULL is zero.
Inst *rules_pull_back(Gradients *gradients, Builder *builder, Inst *inst, int which, Inst *g);

// For a scan; and what keeps it from having a gradient, or NULL.
Inst *scans_pull_back(Gradients *gradients, Builder *builder, const Inst *scan, int which, Inst *g);
const char *scans_obstacle(Arena *arena, const Inst *scan);

// For a source of this shape that was read through `map`.
Inst *moves_undo_map(Gradients *gradients, Builder *builder, const IndexMap *map,
                     const Shape *source, Inst *g);
// For the whole storage under a view that changes no dtype.
Inst *moves_undo_view(Gradients *gradients, Builder *builder, const View *view, Inst *g);
Inst *moves_undo_window(Builder *builder, const Inst *window, Inst *g);
Inst *moves_undo_extend(Gradients *gradients, Builder *builder, const Inst *extend, int which,
                        Inst *g);
// For the source of a gather, if comparisons can tell which elements it read; else NULL.
Inst *moves_undo_gather(Builder *builder, const Inst *gather, Inst *g);
