// A flat index is cut into digits by `//` and `%`, as in `x[t // N, t % N]`. Two values of `t` may
// agree on either axis, so no one axis keeps them apart; but they cannot agree on all.
#pragma once

#include "ir/ir.h"

// The same view, with its quotients in one form however the program spelled them.
const View *digits_restate(const Facts *facts, const View *view);

// Whether `a` and `b` provably share no byte, where `later` takes a Sym of `a` to its like in `b`.
bool digits_disjoint(const Facts *facts, const View *a, const View *b, Rewriter *later);
