// The prelude: math functions and conversions, written in kdsl and compiled into the program.
#pragma once

#include "transform/transform.h"

// The prelude as it applies to `target`, which must outlive it. Its source is parsed when the first
// helper is asked for, and each instance is checked once.
Prelude prelude_new(Arena *arena, const Target *target);
