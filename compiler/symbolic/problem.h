// A question as the prover works on it: a linear system, whose columns are atoms and their
// products.
#pragma once

#include "symbolic/facts.h"
#include "symbolic/linear.h"

enum { MAX_SPLITS = 8 };

// A product of atoms, as two bits of exponent for each atom's column. 0 is the number 1.
typedef uint64_t Powers;

// A choice between two cases: of a `min`, `max` or division, or else of the sign of `sym`.
typedef struct Split {
    const Atom *atom;
    Sym sym;
    bool nonzero;
} Split;

typedef struct Problem {
    const Facts *facts;
    int column_count, split_count;
    int objective;                     // The column whose bounds are wanted, or -1.
    const Atom *atoms[LINEAR_COLUMNS]; // NULL for a product, and for the objective.
    Powers powers[LINEAR_COLUMNS];
    Split splits[MAX_SPLITS];
    Linear system; // Last, so that a copy can leave out the rows not in use.
} Problem;

static inline Powers power_of(int column) { return (Powers)1 << 2 * column; }
static inline int exponent_of(Powers powers, int column) { return (int)(powers >> 2 * column & 3); }

static inline bool is_product(const Problem *problem, int column) {
    return problem->powers[column] != power_of(column);
}

// The atom's column, or -1.
static inline int find_atom(const Problem *problem, const Atom *atom) {
    for (int column = 0; column < problem->column_count; column++)
        if (problem->atoms[column] == atom) return column;
    return -1;
}

// Whether one of `tries` guesses solves the problem, with its objective (or 0) outside `room`.
bool witness_exists(const Problem *problem, Interval room, int tries);
