// Interval arithmetic that saturates outward.
#include "symbolic/interval.h"

static Int128 least(Int128 a, Int128 b) { return a < b ? a : b; }
static Int128 greatest(Int128 a, Int128 b) { return a < b ? b : a; }
static bool is_infinite(Int128 a) { return a >= INTERVAL_INFINITY || a <= -INTERVAL_INFINITY; }

// A lower bound is never plus infinity, nor an upper bound minus infinity.
static Interval saturate(Int128 low, Int128 high) {
    return (Interval){greatest(least(low, INTERVAL_INFINITY - 1), -INTERVAL_INFINITY),
                      least(greatest(high, 1 - INTERVAL_INFINITY), INTERVAL_INFINITY)};
}

Interval interval_of(Int128 value) { return saturate(value, value); }

Interval interval_add(Interval a, Interval b) {
    bool no_low = is_infinite(a.low) || is_infinite(b.low);
    bool no_high = is_infinite(a.high) || is_infinite(b.high);
    return saturate(no_low ? -INTERVAL_INFINITY : a.low + b.low,
                    no_high ? INTERVAL_INFINITY : a.high + b.high);
}

static Int128 product(Int128 a, Int128 b) {
    Int128 result;
    if (!__builtin_mul_overflow(a, b, &result)) return result;
    return (a < 0) == (b < 0) ? INTERVAL_INFINITY : -INTERVAL_INFINITY;
}

Interval interval_mul(Interval a, Interval b) {
    Int128 p = product(a.low, b.low), q = product(a.low, b.high);
    Int128 r = product(a.high, b.low), s = product(a.high, b.high);
    return saturate(least(least(p, q), least(r, s)), greatest(greatest(p, q), greatest(r, s)));
}

Interval interval_min(Interval a, Interval b) {
    return (Interval){least(a.low, b.low), least(a.high, b.high)};
}

Interval interval_max(Interval a, Interval b) {
    return (Interval){greatest(a.low, b.low), greatest(a.high, b.high)};
}

Interval interval_div(Interval a, Interval b) {
    if (b.high < 1) return interval_of(0);
    Int128 small = greatest(b.low, 1);
    Interval result = a;
    if (!is_infinite(a.low)) result.low = integer_floor_div(a.low, a.low < 0 ? small : b.high);
    if (!is_infinite(a.high)) result.high = integer_floor_div(a.high, a.high < 0 ? b.high : small);
    return b.low < 1 ? interval_join(result, interval_of(0)) : result;
}

Interval interval_meet(Interval a, Interval b) {
    return (Interval){greatest(a.low, b.low), least(a.high, b.high)};
}

Interval interval_join(Interval a, Interval b) {
    return (Interval){least(a.low, b.low), greatest(a.high, b.high)};
}

bool interval_within(Interval inner, Interval outer) {
    return outer.low <= inner.low && inner.high <= outer.high;
}
