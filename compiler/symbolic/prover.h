// Decides comparisons of symbolic integers. It is sound, never complete, and each query takes
// bounded time however many facts there are.
#pragma once

#include "symbolic/sym.h"

// What is known at a point in a kernel. Facts are immutable and share their tails; NULL is none.
typedef struct Facts Facts;

const Facts *facts_add_le(const Facts *facts, Sym a, Sym b);
const Facts *facts_add_eq(const Facts *facts, Sym a, Sym b);
const Facts *facts_add_ne(const Facts *facts, Sym a, Sym b);

// Both sets at once, in constant time. Neither may itself come from a join.
const Facts *facts_join(Arena *arena, const Facts *a, const Facts *b);
// `facts`, with those that were added after `base` rewritten. Calls that share a rewriter must
// share their `base`, and together take time in proportion to the number of distinct facts.
const Facts *facts_rewrite(const Facts *facts, const Facts *base, Rewriter *rewriter);

// YES: true for all values that the facts allow. NO: false for all of them.
typedef enum Answer { ANSWER_UNKNOWN, ANSWER_YES, ANSWER_NO } Answer;

Answer prove_le(const Facts *facts, Sym a, Sym b);
Answer prove_lt(const Facts *facts, Sym a, Sym b);
Answer prove_eq(const Facts *facts, Sym a, Sym b);

// Whether the facts rule out that all of `terms` are 0 or more at once.
bool prove_impossible(const Facts *facts, int count, const Sym *terms);

// Never empty. `sym_range` is much cheaper, and often enough.
Interval prove_bounds(const Facts *facts, Sym a);
// These are quicker: its `high` alone; whether it is within `room`; and whether `high <= most`.
Int128 prove_high(const Facts *facts, Sym a);
bool prove_within(const Facts *facts, Sym a, Interval room);
bool prove_at_most(const Facts *facts, Sym a, Int128 most);
