// One view that stands for many, so that a loop's accesses need not be compared pair by pair.
// `y[i]`, `y[i + M]` and `y[i + 2 * M]` are all `y[i + k * M]`, for a new variable `k` from 0 to 2.
#pragma once

#include "ir/ir.h"

// A view that holds each of `views`, which are of one storage, for some values of its variables.
const View *summary_of(int count, const View *const *views);

// Equal for views that differ only in their numbers, which are the ones that summarize well.
uint64_t summary_kind(const View *view);
