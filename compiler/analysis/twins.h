// Each `bind` makes a new variable, even of a value that another has bound already: both uses of
// `T` in `y[i * T : (i + 1) * T]`, where `T` is read from storage. This finds such twins.
#pragma once

#include "ir/ir.h"

// Replaces each such variable by the first that is equal to it.
Rewriter twins_find(Arena *arena, const Function *kernel);
