// Guesses solutions to a problem. Most claims that the prover is asked about are false, and one
// solution shows that much sooner than failing to prove them does. Since the prover is sound, luck
// changes only the time that it takes, and never its answer.
#include "symbolic/problem.h"

typedef struct Guess {
    const Problem *problem;
    uint64_t random;
    uint32_t known; // The columns that have their values.
    bool failed;
    Int128 values[LINEAR_COLUMNS];
} Guess;

static Int128 multiply_add(Guess *guess, Int128 a, Int128 b, Int128 sum) {
    Int128 product;
    guess->failed |=
        __builtin_mul_overflow(a, b, &product) || __builtin_add_overflow(product, sum, &sum);
    return sum;
}

static Int128 evaluate(Guess *guess, Sym a) {
    Int128 sum = a->constant;
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        Int128 product = term->coefficient;
        for (int i = 0; i < term->degree; i++) {
            int column = find_atom(guess->problem, term->factors[i]);
            guess->failed |= column < 0;
            if (column >= 0) product = multiply_add(guess, product, guess->values[column], 0);
        }
        guess->failed |= __builtin_add_overflow(sum, product, &sum);
    }
    return sum;
}

// The values for `column` that its box allows, and the rows in which it is the last unknown.
static Interval allowed(Guess *guess, int column) {
    const Linear *system = &guess->problem->system;
    Interval range = system->box[column];
    for (const Row *row = system->rows; row < system->rows + system->row_count; row++) {
        if ((row->used & ~guess->known) != 1U << column) continue;
        Int128 rest = row->constant, scale = row->coefficients[column];
        COLUMN_EACH (other, row->used & guess->known)
            rest = multiply_add(guess, row->coefficients[other], guess->values[other], rest);
        guess->failed |= integer_magnitude(rest) >= INTERVAL_INFINITY;
        if (guess->failed) break;
        if (scale != 1 && scale != -1) rest = integer_floor_div(rest, scale < 0 ? -scale : scale);
        if (scale > 0 && -rest > range.low) range.low = -rest;
        if (scale < 0 && rest < range.high) range.high = rest;
    }
    return range;
}

static Int128 clamp(Int128 value, Interval range) {
    return value < range.low ? range.low : value > range.high ? range.high : value;
}

// Either the high end, or a step of some bits, most often few, from the value that is nearest to 0.
static Int128 draw(Guess *guess, Interval range) {
    uint64_t random = guess->random = guess->random * 0x9E3779B97F4A7C15U + 1;
    static const int most_bits[] = {1, 1, 4, 8, 16, 64, 0, 0};
    if (!most_bits[random >> 61]) return range.high;
    int bits = (int)(random >> 55 & 63) % most_bits[random >> 61];
    Int128 step = ((Int128)1 << bits) - 1 + (random >> 16 & (((uint64_t)1 << bits) - 1));
    Int128 start = clamp(0, range);
    bool down = start == range.high || (start > range.low && random >> 54 & 1);
    return clamp(down ? start - step : start + step, range);
}

static Int128 value_of(Guess *guess, int column, Interval range) {
    const Atom *atom = guess->problem->atoms[column];
    if (is_product(guess->problem, column)) {
        Int128 product = 1;
        COLUMN_EACH (factor, guess->known)
            for (int i = exponent_of(guess->problem->powers[column], (int)factor); i > 0; i--)
                product = multiply_add(guess, product, guess->values[factor], 0);
        return product;
    }
    if (!atom || (atom->kind != ATOM_MIN && atom->kind != ATOM_MAX && atom->kind != ATOM_DIV))
        return draw(guess, range);
    Int128 left = evaluate(guess, atom->left), right = evaluate(guess, atom->right);
    if (atom->kind == ATOM_DIV) return right > 0 ? integer_floor_div(left, right) : 0;
    return (left < right) == (atom->kind == ATOM_MIN) ? left : right;
}

// Sorts the columns so that each follows those that it is made of, and the objective is last.
static void order_columns(const Problem *problem, int order[LINEAR_COLUMNS]) {
    int64_t ranks[LINEAR_COLUMNS];
    for (int column = 0; column < problem->column_count; column++) {
        int64_t rank = column == problem->objective ? INT64_MAX : 0;
        for (int factor = 0; factor <= column; factor++) {
            const Atom *atom = problem->atoms[factor];
            if (atom && exponent_of(problem->powers[column], factor) && atom->id > rank)
                rank = atom->id;
        }
        ranks[column] = rank;
        int at = column;
        for (; at > 0 && ranks[order[at - 1]] > rank; at--) order[at] = order[at - 1];
        order[at] = column;
    }
}

static bool try_guess(Guess *guess, const int *order, Interval room) {
    const Problem *problem = guess->problem;
    guess->known = 0;
    guess->failed = false;
    for (int i = 0; i < problem->column_count && !guess->failed; i++) {
        Interval range = allowed(guess, order[i]);
        Int128 value = guess->values[order[i]] = value_of(guess, order[i], range);
        guess->known |= 1U << order[i];
        guess->failed |= value < range.low || value > range.high;
    }
    for (int i = 0; i < problem->split_count && !guess->failed; i++)
        if (problem->splits[i].nonzero && evaluate(guess, problem->splits[i].sym) == 0)
            return false;
    if (guess->failed) return false;
    Int128 objective = problem->objective < 0 ? 0 : guess->values[problem->objective];
    return objective < room.low || objective > room.high;
}

bool witness_exists(const Problem *problem, Interval room, int tries) {
    int order[LINEAR_COLUMNS];
    order_columns(problem, order);
    Guess guess = {problem, .random = (uint64_t)tries};
    for (int i = 0; i < tries; i++)
        if (try_guess(&guess, order, room)) return true;
    return false;
}
