// Each `bind` makes a new variable, even of a value that another has bound already: both uses of
// `T` in `y[i * T : (i + 1) * T]`, where `T` is read from storage. This finds such twins.
#pragma once

#include "ir/ir.h"

// A map from the `Atom` of each such variable to the first variable that is equal to it.
Map twins_find(Arena *arena, const Function *kernel);

// For `sym_rewrite`, with that map as the context.
Sym twins_replace(const Atom *atom, void *twins);
