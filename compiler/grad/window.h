// A window is the part of a storage that some accesses keep to, such as the one row that an
// iteration works on. A copy or a shadow of the storage need be no larger.
#pragma once

#include "grad/trace.h"

// Where the window is needed. It may use only variables that have their values there.
typedef struct Vantage {
    const Inst *inst; // Just before this instruction,
    bool is_inside;   // or at the top of its body.
    bool is_read;     // Whether it is loaded there, and so must be proved to lie in the storage.
} Vantage;

// The accesses, at least one, are all of one storage.
const View *window_around(const Insts *accesses, Vantage vantage);

// The elements of `to` that correspond to those of `view` in `window`. `to` has the window's shape,
// is dense, and may have a wider dtype.
const View *window_move(Trace *trace, const View *view, const View *window, const View *to);
// Lays the frame of `view` over `onto` as it lies from the byte `start` on, stretched to `dtype`.
const View *window_move_frame(const View *view, Sym start, const View *onto, DType dtype);
