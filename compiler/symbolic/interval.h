// Ranges of integers. Every operation gives a range that holds all possible results.
#pragma once

#include "support/support.h"

// Constant bounds, inclusive. One that is not known is -INTERVAL_INFINITY or INTERVAL_INFINITY.
#define INTERVAL_INFINITY ((Int128)1 << 126)
typedef struct Interval {
    Int128 low, high;
} Interval;

#define INTERVAL_ALL ((Interval){-INTERVAL_INFINITY, INTERVAL_INFINITY})

Interval interval_of(Int128 value);
Interval interval_add(Interval a, Interval b);
Interval interval_mul(Interval a, Interval b);
Interval interval_min(Interval a, Interval b);
Interval interval_max(Interval a, Interval b);
// Rounds down. A divisor that is not positive gives 0.
Interval interval_div(Interval a, Interval b);

// What lies in both, which is empty if `low > high`; and the least range that holds both.
Interval interval_meet(Interval a, Interval b);
Interval interval_join(Interval a, Interval b);
bool interval_within(Interval inner, Interval outer);
