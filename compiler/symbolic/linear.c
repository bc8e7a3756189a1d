// Fourier-Motzkin elimination. Dividing each row by its coefficients' common factor, and rounding,
// makes it reason about integers rather than fractions.
#include "symbolic/linear.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

void row_start(Row *row, Int128 constant) {
    row->constant = 0;
    row->used = 0;
    row->lost = row->tight = false;
    row_add(row, -1, constant, 1);
}

static int64_t row_at(const Row *row, int column) {
    return row->coefficients[column] & -(int64_t)(row->used >> column & 1);
}

static bool fits_row(Int128 coefficient) {
    return (UInt128)(coefficient + INT64_MAX) <= 2 * (UInt128)INT64_MAX;
}

void row_add(Row *row, int column, Int128 a, Int128 b) {
    Int128 sum, limit = column < 0 ? INTERVAL_INFINITY - 1 : INT64_MAX;
    if (__builtin_mul_overflow(a, b, &sum) ||
        __builtin_add_overflow(sum, column < 0 ? row->constant : row_at(row, column), &sum) ||
        sum > limit || sum < -limit) {
        row->lost = true;
    } else if (column < 0) {
        row->constant = sum;
    } else {
        row->coefficients[column] = (int64_t)sum;
        row->used = (row->used & ~(1U << column)) | (uint32_t)(sum != 0) << column;
    }
}

static void row_reduce(Row *row) {
    COLUMN_EACH (column, row->used)
        if (llabs(row->coefficients[column]) == 1) return; // Most rows need no division.
    int64_t factor = 0;
    COLUMN_EACH (column, row->used) {
        for (int64_t other = llabs(row->coefficients[column]); other;) {
            int64_t rest = factor % other;
            factor = other;
            other = rest;
        }
        if (factor == 1) return;
    }
    if (factor == 0) return;
    COLUMN_EACH (column, row->used) row->coefficients[column] /= factor;
    row->constant = integer_floor_div(row->constant, factor);
}

// A hash of the coefficients, which is the same for their negations.
static uint8_t row_tag(const Row *row) {
    uint64_t sum = 0;
    COLUMN_EACH (column, row->used)
        sum = (sum + (uint64_t)row->coefficients[column]) * (0x9E3779B97F4A7C15U + 2 * column);
    return (uint8_t)(sum * sum >> 56);
}

static bool row_parallel(const Row *a, const Row *b, int sign) {
    if (a->used != b->used) return false;
    COLUMN_EACH (column, a->used)
        if (a->coefficients[column] != sign * b->coefficients[column]) return false;
    return true;
}

bool linear_is_near(Int128 bound) { return bound >= -(INT32_MAX / 2) && bound <= INT32_MAX / 2; }

// A column's lower bound, or its upper bound negated; false if it is not worth using.
static bool usable_bound(const Linear *system, int column, int side, Int128 *bound) {
    *bound = side > 0 ? system->box[column].low : -system->box[column].high;
    return *bound >= 0 || linear_is_near(*bound) || (system->far && *bound > -INTERVAL_INFINITY);
}

bool linear_bound(const Linear *system, int column, int side, Row *row) {
    Int128 bound;
    if (!usable_bound(system, column, side, &bound)) return false;
    row_start(row, -bound);
    row_add(row, column, side, 1);
    return true;
}

// Adds `coefficient * bound` to `sum`. False if the bound is infinite, or the result does not fit.
static bool add_scaled(Int128 *sum, int64_t coefficient, Int128 bound) {
    Int128 term = (Int128)coefficient * (int64_t)bound;
    if (bound != (int64_t)bound && (integer_magnitude(bound) >= INTERVAL_INFINITY ||
                                    __builtin_mul_overflow(bound, coefficient, &term)))
        return false;
    return !__builtin_add_overflow(*sum, term, sum);
}

// Returns whether the box settles the row, or can absorb it.
static bool add_to_box(Linear *system, const Row *row) {
    Int128 low = row->constant, high = low;
    bool has_low = true, has_high = true;
    COLUMN_EACH (column, row->used) {
        int64_t coefficient = row->coefficients[column];
        const Int128 ends[] = {system->box[column].low, system->box[column].high};
        has_low &= add_scaled(&low, coefficient, ends[coefficient < 0]);
        has_high &= add_scaled(&high, coefficient, ends[coefficient > 0]);
    }
    if (has_high && high < 0) system->empty = true;
    if (system->empty || (has_low && low >= 0)) return true;
    if (row->used & (row->used - 1)) return false;
    int column = __builtin_ctz(row->used);
    if (row->coefficients[column] > 0)
        system->box[column].low = -row->constant;
    else
        system->box[column].high = row->constant;
    return true;
}

void linear_add(Linear *system, Row *row) {
    --*system->fuel;
    if (row->lost || system->empty) return;
    row_reduce(row);
    if (add_to_box(system, row)) return;
    uint8_t tag = row_tag(row), *tags = system->tags, *end = tags + system->row_count;
    Row *place = system->rows + system->row_count, *opposite = NULL;
    for (const uint8_t *at = tags; (at = memchr(at, tag, (size_t)(end - at))); at++) {
        Row *old = &system->rows[at - tags];
        if (row_parallel(old, row, -1)) opposite = old;
        if (!row_parallel(old, row, 1)) continue;
        if (old->constant <= row->constant) return;
        place = old;
    }
    if (opposite && opposite->constant + row->constant < 0) system->empty = true;
    if (place == system->rows + LINEAR_ROWS) return;
    if (place == system->rows + system->row_count) system->row_count++;
    *place = *row;
    tags[place - system->rows] = tag;
    place->tight = opposite && opposite->constant + row->constant == 0;
    if (place->tight) opposite->tight = true;
}

// The column whose elimination adds the fewest rows, among those that lose nothing to rounding if
// there are any; or -1 if none is left.
static int choose_column(const Linear *system, int keep) {
    uint32_t used = 0, scaled[2] = {0}, solved = 0;
    int counts[LINEAR_COLUMNS][2] = {0};
    for (const Row *row = system->rows; row < system->rows + system->row_count; row++) {
        used |= row->used;
        COLUMN_EACH (column, row->used) {
            int64_t coefficient = row->coefficients[column];
            bool unit = coefficient == 1 || coefficient == -1;
            counts[column][coefficient < 0]++;
            if (!unit) scaled[coefficient < 0] |= 1U << column;
            if (unit && row->tight) solved |= 1U << column;
        }
    }
    int best = -1, best_cost = INT_MAX;
    COLUMN_EACH (column, used) {
        Int128 bound;
        int lower = counts[column][0], upper = counts[column][1];
        int cost = lower * upper - (usable_bound(system, (int)column, 1, &bound) ? 0 : upper) -
                   (usable_bound(system, (int)column, -1, &bound) ? 0 : lower);
        if ((scaled[0] & scaled[1]) >> column & 1) cost += LINEAR_ROWS * LINEAR_ROWS;
        if (solved >> column & 1) cost = -LINEAR_ROWS;
        if ((int)column == keep || cost > best_cost) continue;
        best = (int)column;
        best_cost = cost;
    }
    return best;
}

// Adds the sum of a lower and an upper bound on `column`, scaled so that it cancels.
static void add_sum(Linear *system, int column, const Row *lower, const Row *upper) {
    int64_t lower_scale = -upper->coefficients[column], upper_scale = lower->coefficients[column];
    Row sum;
    row_start(&sum, 0);
    row_add(&sum, -1, lower->constant, lower_scale);
    row_add(&sum, -1, upper->constant, upper_scale);
    COLUMN_EACH (other, (lower->used | upper->used) & ~(1U << column)) {
        Int128 part = (Int128)row_at(lower, (int)other) * lower_scale;
        Int128 whole = part + (Int128)row_at(upper, (int)other) * upper_scale;
        sum.lost |= !fits_row(part) || !fits_row(whole);
        sum.coefficients[other] = (int64_t)whole;
        sum.used |= (uint32_t)(whole != 0) << other;
    }
    linear_add(system, &sum);
}

static void eliminate(Linear *system, int column) {
    Row bounds[LINEAR_ROWS + 2], *uppers[LINEAR_ROWS + 1];
    int count = 0, upper_count = 0;
    bool solved = false;
    for (int i = system->row_count - 1; i >= 0; i--) {
        if (!row_at(&system->rows[i], column)) continue;
        solved |= system->rows[i].tight;
        bounds[count++] = system->rows[i];
        if (i == --system->row_count) continue;
        system->rows[i] = system->rows[system->row_count];
        system->tags[i] = system->tags[system->row_count];
    }
    count += linear_bound(system, column, 1, &bounds[count]);
    count += linear_bound(system, column, -1, &bounds[count]);
    for (int i = 0; i < count; i++)
        if (bounds[i].coefficients[column] < 0) uppers[upper_count++] = &bounds[i];
    for (const Row *lower = bounds; lower < bounds + count; lower++) {
        if (lower->coefficients[column] < 0) continue;
        for (int i = 0; i < upper_count; i++) {
            if (system->empty || *system->fuel <= 0) return;
            // Given an equation, the sums that leave it out follow from those that use it.
            if (!solved || lower->tight || uppers[i]->tight)
                add_sum(system, column, lower, uppers[i]);
        }
    }
}

void linear_project(Linear *system, int keep) {
    while (!system->empty && *system->fuel > 0) {
        int column = choose_column(system, keep);
        if (column < 0) return;
        eliminate(system, column);
    }
}
