// Small systems of linear inequalities over the integers. Whatever does not fit (a row, a number,
// the time) is dropped, which can only admit more solutions: so `empty` is never wrong.
#pragma once

#include "symbolic/interval.h"

enum { LINEAR_COLUMNS = 32, LINEAR_ROWS = 96 };

// `constant + sum(coefficients[i] * x[i]) >= 0`.
typedef struct Row {
    Int128 constant;
    uint32_t used; // The columns that take part; the other coefficients are not read.
    bool lost;     // A number did not fit, so the row says nothing.
    bool tight;    // The system also has its negation.
    int64_t coefficients[LINEAR_COLUMNS];
} Row;

// Loops with `column` at each member of a bit set.
#define COLUMN_EACH(column, set)                                                                   \
    for (uint32_t rest_ = (set), column; rest_ && ((column) = __builtin_ctz(rest_), true);         \
         rest_ &= rest_ - 1)

typedef struct Linear {
    bool empty; // It has no solution.
    // Whether to reason with huge bounds, such as a dtype's. They multiply the work, and matter
    // only to questions of overflow.
    bool far;
    int *fuel; // How many more rows may be derived.
    int row_count;
    Interval box[LINEAR_COLUMNS]; // The bounds on single columns, which are not rows.
    uint8_t tags[LINEAR_ROWS];    // Parallel rows have equal tags, by which they are found.
    Row rows[LINEAR_ROWS];
} Linear;

void row_start(Row *row, Int128 constant);
// Adds `a * b * x[column]`, or the constant `a * b` if `column` is negative.
void row_add(Row *row, int column, Int128 a, Int128 b);

bool linear_is_near(Int128 bound);
// Sets `row` to a column's lower (`side` 1) or upper (-1) bound, if that is worth using.
bool linear_bound(const Linear *system, int column, int side, Row *row);

void linear_add(Linear *system, Row *row);
// Eliminates every column but `keep` (which may be -1), leaving what follows for it in `box`.
void linear_project(Linear *system, int keep);
