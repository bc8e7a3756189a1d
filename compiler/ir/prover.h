// Decides comparisons of symbolic integers. It is sound, never complete, and each query takes
// bounded time however many facts there are.
#pragma once

#include "ir/sym.h"

// What is known at a point in a kernel. Facts are immutable and share their tails; NULL is none.
typedef struct Facts Facts;

const Facts *facts_add_le(const Facts *facts, Sym a, Sym b);
const Facts *facts_add_eq(const Facts *facts, Sym a, Sym b);
const Facts *facts_add_ne(const Facts *facts, Sym a, Sym b);
// `facts`, and a copy of each one that mentions a variable in `from`, restated with `to`.
const Facts *facts_add_renamed(const Facts *facts, int count, const Sym *from, const Sym *to);

// YES: true for all values that the facts allow. NO: false for all of them.
typedef enum Answer { ANSWER_UNKNOWN, ANSWER_YES, ANSWER_NO } Answer;

Answer prove_le(const Facts *facts, Sym a, Sym b);
Answer prove_lt(const Facts *facts, Sym a, Sym b);
Answer prove_eq(const Facts *facts, Sym a, Sym b);

// Constant bounds, inclusive. One that is not known is -INTERVAL_INFINITY or INTERVAL_INFINITY.
#define INTERVAL_INFINITY ((Int128)1 << 126)
typedef struct Interval {
    Int128 low, high;
} Interval;

Interval prove_bounds(const Facts *facts, Sym a);

// `a` without the `min`, `max` and division atoms that the facts decide.
Sym prove_simplify(const Facts *facts, Sym a);
