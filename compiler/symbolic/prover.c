// The prover. A claim is proved by showing that its negation has no solution:
//
// 1. Ranges alone settle most questions.
// 2. Otherwise each atom, and each product of atoms, becomes a column of a linear system. Its rows
//    are the question, the definitions of the atoms, and the facts that mention them.
// 3. If that has a solution, rows are multiplied by what is known not to be negative, which ties
//    the products to their factors: `i < M` gives `i * N + N <= M * N`.
// 4. If that has one too, the problem splits into cases, such as which operand a `minimum` takes.
//
// Steps 3 and 4 are slow, and are skipped once a solution has been guessed.
#include "symbolic/problem.h"

#include <string.h>

enum {
    FUEL = 6000, // Rows derived per question.
    MAX_PRODUCTS = 9,
    GUESSES = 24,    // Before a round of products, for each that it may take.
    MAX_ORDERED = 3, // The earlier quotients that each is compared with.
    // Facts of doubtful use are all taken at first, and none at last, which leaves room for
    // products and elimination. Their atoms add splits only while there are few.
    FEW_SPLITS = 2,
    SPARSE_COLUMNS = 8,
    CROWDED_COLUMNS = 18,
    CROWDED_ROWS = 32,
    MAX_FACTS = 48,
};

#define NOTHING ((Interval){INTERVAL_INFINITY, -INTERVAL_INFINITY})

static void problem_start(Problem *problem, const Facts *facts, int *fuel) {
    memset(problem, 0, offsetof(Problem, system.rows));
    problem->facts = facts;
    problem->objective = -1;
    problem->system.fuel = fuel;
}

static void problem_copy(Problem *to, const Problem *from) {
    memcpy(to, from, offsetof(Problem, system.rows) + sizeof(Row) * (size_t)from->system.row_count);
}

// False if an exponent would pass 3.
static bool powers_multiply(Powers a, Powers b, Powers *product) {
    return !__builtin_add_overflow(a, b, product) && !((*product ^ a ^ b) & UINT64_MAX / 3);
}

static Interval powers_range(const Problem *problem, Powers powers) {
    Interval range = interval_of(1);
    for (int column = 0; column < problem->column_count; column++) {
        Interval factor = problem->system.box[column], square = {0, INTERVAL_INFINITY};
        int exponent = exponent_of(powers, column);
        if (exponent & 1) range = interval_mul(range, factor);
        if (exponent & 2)
            range = interval_mul(range, interval_meet(square, interval_mul(factor, factor)));
    }
    return range;
}

// These return -1 when there is no such column, or no room for it.
static int add_column(Problem *problem, const Atom *atom, Powers powers, Interval range) {
    if (problem->column_count == LINEAR_COLUMNS) return -1;
    int column = problem->column_count++;
    problem->atoms[column] = atom;
    problem->powers[column] = powers ? powers : power_of(column);
    problem->system.box[column] = range;
    if (range.low > range.high) problem->system.empty = true;
    return column;
}

static int atom_column(Problem *problem, const Atom *atom) {
    int column = find_atom(problem, atom);
    if (column >= 0) return column;
    return add_column(problem, atom, 0, facts_range(problem->facts, atom->self));
}

static int find_column(const Problem *problem, Powers powers) {
    for (int column = 0; column < problem->column_count; column++)
        if (problem->powers[column] == powers) return column;
    return -1;
}

static void add_monomial(Problem *problem, Row *row, Powers powers, Int128 a, Int128 b) {
    if (a == 0 || b == 0 || row->lost) return;
    int column = powers ? find_column(problem, powers) : -1;
    if (powers && column < 0) {
        column = add_column(problem, NULL, powers, powers_range(problem, powers));
        row->lost = column < 0;
    }
    row_add(row, column, a, b);
}

static void add_polynomial(Problem *problem, Row *row, Sym a, int sign) {
    row_add(row, -1, a->constant, sign);
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        Powers powers = 0;
        for (int i = 0; i < term->degree; i++) {
            int column = atom_column(problem, term->factors[i]);
            if (column < 0 || !powers_multiply(powers, power_of(column), &powers)) row->lost = true;
        }
        add_monomial(problem, row, powers, term->coefficient, sign);
    }
}

// Assumes `small + gap <= large`, where NULL stands for 0.
static void assume(Problem *problem, Sym small, int gap, Sym large) {
    Row row;
    row_start(&row, -gap);
    if (large) add_polynomial(problem, &row, large, 1);
    if (small) add_polynomial(problem, &row, small, -1);
    linear_add(&problem->system, &row);
}

static void assume_equal(Problem *problem, Sym a, Sym b) {
    assume(problem, a, 0, b);
    assume(problem, b, 0, a);
}

static void add_split(Problem *problem, Split split) {
    if (problem->split_count < MAX_SPLITS) problem->splits[problem->split_count++] = split;
}

static void assume_case(Problem *problem, Split split, bool first) {
    const Atom *atom = split.atom;
    if (!atom) {
        assume(problem, first ? NULL : split.sym, !first || split.nonzero,
               first ? split.sym : NULL);
    } else if (atom->kind != ATOM_DIV) {
        assume_equal(problem, atom->self, first ? atom->left : atom->right);
    } else if (first) {
        Sym multiple = sym_mul(atom->self, atom->right);
        assume(problem, NULL, 1, atom->right);
        assume(problem, multiple, 0, atom->left);
        assume(problem, atom->left, 1, sym_add(multiple, atom->right));
    } else {
        assume(problem, atom->right, 0, NULL);
        assume_equal(problem, atom->self, NULL);
    }
}

// Quotients by one divisor are in the order of their dividends. Elimination would find that, but
// too late for it to be multiplied by anything.
static void order_quotients(Problem *problem, const Atom *atom) {
    for (int column = 0, tried = 0; problem->atoms[column] != atom && tried < MAX_ORDERED;
         column++) {
        const Atom *other = problem->atoms[column];
        if (!other || other->kind != ATOM_DIV || other->right != atom->right) continue;
        tried++;
        Interval gap = facts_range(problem->facts, sym_sub(atom->left, other->left));
        if (gap.low >= 0) assume(problem, other->self, 0, atom->self);
        if (gap.high <= 0) assume(problem, atom->self, 0, other->self);
    }
}

// Returns whether there is more to say of the atom in each of two cases.
static bool define_atom(Problem *problem, const Atom *atom) {
    Row row;
    row_start(&row, 0);
    switch (atom->kind) {
    case ATOM_MIN:
        assume(problem, atom->self, 0, atom->left);
        assume(problem, atom->self, 0, atom->right);
        return true;
    case ATOM_MAX:
        assume(problem, atom->left, 0, atom->self);
        assume(problem, atom->right, 0, atom->self);
        return true;
    case ATOM_DIV:
        if (facts_range(problem->facts, atom->right).low > 0) {
            assume_case(problem, (Split){.atom = atom}, true);
            order_quotients(problem, atom);
            return false;
        }
        // The operands get their columns now, so that their facts are gathered too.
        add_polynomial(problem, &row, atom->left, 1);
        add_polynomial(problem, &row, atom->right, 1);
        return true;
    default: return false;
    }
}

static void assume_fact(Problem *problem, const Fact *fact) {
    if (fact->relation == RELATION_NONNEGATIVE) assume(problem, NULL, 0, fact->sym);
    if (fact->relation == RELATION_ZERO) assume_equal(problem, NULL, fact->sym);
    if (fact->relation == RELATION_NONZERO)
        add_split(problem, (Split){.sym = fact->sym, .nonzero = true});
}

// Whether a fact that is not an atom's own is likely to help. One about other `min`s, divisions or
// products usually comes from an unrelated check, and would only slow every step down.
static bool is_relevant(const Problem *problem, const Fact *fact) {
    if (problem->column_count >= CROWDED_COLUMNS || problem->system.row_count >= CROWDED_ROWS)
        return false;
    int cost = 0;
    for (int t = 0; t < fact->sym->term_count; t++) {
        const Term *term = &fact->sym->terms[t];
        for (int i = 0; i < term->degree; i++)
            if (find_atom(problem, term->factors[i]) < 0)
                cost += term->degree + (term->factors[i]->kind != ATOM_VARIABLE);
    }
    return cost <= 2 || problem->column_count < SPARSE_COLUMNS;
}

// Adds what is known of each column, and of the columns which that brings in.
static void gather(Problem *problem) {
    const Fact *seen[MAX_FACTS], *found[FACTS_PER_ATOM];
    int seen_count = 0, next[2] = {0};
    while (next[BEARING_OTHER] < problem->column_count && !problem->system.empty) {
        Bearing bearing = next[BEARING_OWN] < problem->column_count ? BEARING_OWN : BEARING_OTHER;
        const Atom *atom = problem->atoms[next[bearing]++];
        if (!atom) continue;
        if (bearing == BEARING_OWN && define_atom(problem, atom) &&
            (next[BEARING_OTHER] == 0 || problem->split_count < FEW_SPLITS))
            add_split(problem, (Split){.atom = atom});
        int count = facts_about(problem->facts, atom, bearing, found);
        for (int i = 0; i < count && seen_count < MAX_FACTS && !problem->system.empty; i++) {
            int at = 0;
            while (at < seen_count && seen[at] != found[i]) at++;
            if (at < seen_count || (bearing == BEARING_OTHER && !is_relevant(problem, found[i])))
                continue;
            seen[seen_count++] = found[i];
            assume_fact(problem, found[i]);
        }
    }
}

// A factor of unknown sign cannot multiply a row, so its sign is one more choice.
static void split_signs(Problem *problem) {
    Powers factors = 0;
    for (int column = 0; column < problem->column_count; column++)
        if (is_product(problem, column)) factors |= problem->powers[column];
    for (int column = 0; column < problem->column_count; column++) {
        Interval range = problem->system.box[column];
        if (exponent_of(factors, column) && range.low < 0 && range.high > 0)
            add_split(problem, (Split){.sym = problem->atoms[column]->self});
    }
}

// Adds `row * side * (factor - bound) >= 0`, unless that needs more than one new column.
static void add_product(Problem *problem, const Row *row, Powers factor, int side, Int128 bound) {
    Powers products[LINEAR_COLUMNS];
    int missing = row->constant && find_column(problem, factor) < 0;
    COLUMN_EACH (column, row->used) {
        if ((int)column == problem->objective) return;
        if (!powers_multiply(problem->powers[column], factor, &products[column])) return;
        missing += find_column(problem, products[column]) < 0;
    }
    if (missing > 1) return;
    Row product;
    row_start(&product, 0);
    row_add(&product, -1, row->constant, -side * bound);
    add_monomial(problem, &product, factor, row->constant, side);
    COLUMN_EACH (column, row->used) {
        row_add(&product, (int)column, row->coefficients[column], -side * bound);
        add_monomial(problem, &product, products[column], row->coefficients[column], side);
    }
    linear_add(&problem->system, &product);
}

// Multiplies by `factor` each row of `base` that bounds `column`.
static void multiply_bounds(Problem *problem, const Linear *base, int column, Powers factor) {
    Interval range = powers_range(problem, factor);
    for (int side = 1; side >= -1; side -= 2) {
        Int128 bound = side > 0 ? range.low : range.high;
        if (!linear_is_near(bound)) continue;
        Row row;
        for (int end = 1; end >= -1; end -= 2)
            if (linear_bound(base, column, end, &row))
                add_product(problem, &row, factor, side, bound);
        for (int i = 0; i < base->row_count; i++)
            if (base->rows[i].used >> column & 1)
                add_product(problem, &base->rows[i], factor, side, bound);
    }
}

// Relates the first `limit` products to their factors, and returns how many there were.
static int relate_products(Problem *problem, const Linear *base, int limit) {
    int count = 0;
    for (int product = 0; product < problem->column_count && count < limit; product++) {
        if (!is_product(problem, product)) continue;
        count++;
        Powers powers = problem->powers[product];
        Interval *box = &problem->system.box[product];
        *box = interval_meet(*box, powers_range(problem, powers));
        if (box->low > box->high) problem->system.empty = true;
        for (int column = 0; column < product; column++)
            if (exponent_of(powers, column) && problem->system.row_count < LINEAR_ROWS / 2)
                multiply_bounds(problem, base, column, powers - power_of(column));
    }
    return count;
}

static bool is_empty(Interval range) { return range.low > range.high; }

static Interval project(Problem *problem) {
    linear_project(&problem->system, problem->objective);
    if (problem->system.empty) return NOTHING;
    return problem->objective < 0 ? INTERVAL_ALL : problem->system.box[problem->objective];
}

// What is wanted of the objective's bounds, when that is less than both of them.
typedef struct Goal {
    bool only_high;
    Interval room; // Otherwise, whether they lie within this.
} Goal;

// Whether narrowing `range` any further would make no difference.
static bool is_settled(const Problem *problem, Interval range, Goal goal, int tries) {
    Interval room = goal.only_high ? (Interval){-INTERVAL_INFINITY, range.high - 1} : goal.room;
    return interval_within(range, room) || witness_exists(problem, room, tries);
}

// The objective's bounds, using the splits from number `split` on. They are empty if the problem
// has no solution. `goal` may be NULL.
static Interval solve(const Problem *problem, int split, const Goal *goal) {
    Problem copy;
    problem_copy(&copy, problem);
    Interval range = project(&copy);
    // The question's own products come first. The rest are seldom needed, and can swamp them.
    for (int limit = 1, before = 0; limit <= MAX_PRODUCTS && !is_empty(range); limit *= 3) {
        if (goal && is_settled(problem, range, *goal, GUESSES * limit)) return range;
        problem_copy(&copy, problem);
        int count = relate_products(&copy, &problem->system, limit);
        if (count == before) break;
        before = count;
        range = interval_meet(range, project(&copy));
    }
    if (is_empty(range) || split == problem->split_count || *problem->system.fuel <= 0)
        return range;

    Interval cases[2];
    for (int i = 0; i < 2; i++) {
        problem_copy(&copy, problem);
        assume_case(&copy, problem->splits[split], i == 0);
        cases[i] = solve(&copy, split + 1, NULL);
        if (cases[i].low <= range.low && cases[i].high >= range.high) return range;
    }
    if (is_empty(cases[0]) || is_empty(cases[1]))
        return interval_meet(range, cases[is_empty(cases[0])]);
    return interval_meet(range, interval_join(cases[0], cases[1]));
}

static bool is_impossible(const Facts *facts, int count, const Sym *terms) {
    int fuel = FUEL;
    Problem problem;
    problem_start(&problem, facts, &fuel);
    for (int i = 0; i < count; i++) {
        if (sym_range(terms[i]).high < 0) return true;
        problem.system.far |= !linear_is_near(terms[i]->constant);
        assume(&problem, NULL, 0, terms[i]);
    }
    gather(&problem);
    split_signs(&problem);
    return problem.system.empty || is_empty(solve(&problem, 0, &(Goal){.room = NOTHING}));
}

static const bool answers[] = {false, true};

bool prove_impossible(const Facts *facts, int count, const Sym *terms) {
    if (count < 1 || count > QUESTION_SYMS) return is_impossible(facts, count, terms);
    void **known = facts_answer(facts, QUESTION_IMPOSSIBLE, count, terms);
    if (!*known) *known = (void *)&answers[is_impossible(facts, count, terms)];
    return *(const bool *)*known;
}

static Answer sign_of(Interval range) {
    if (range.low >= 0) return ANSWER_YES;
    return range.high < 0 ? ANSWER_NO : ANSWER_UNKNOWN;
}

static Answer prove_nonnegative(const Facts *facts, Sym a) {
    Answer answer = sign_of(sym_range(a));
    if (answer == ANSWER_UNKNOWN) answer = sign_of(facts_range(facts, a));
    if (answer != ANSWER_UNKNOWN) return answer;
    Sym negation = sym_sub(sym_constant(a->table, -1), a);
    if (prove_impossible(facts, 1, &negation)) return ANSWER_YES;
    return prove_impossible(facts, 1, &a) ? ANSWER_NO : ANSWER_UNKNOWN;
}

Answer prove_le(const Facts *facts, Sym a, Sym b) {
    return a == b ? ANSWER_YES : prove_nonnegative(facts, sym_sub(b, a));
}

Answer prove_lt(const Facts *facts, Sym a, Sym b) {
    return a == b ? ANSWER_NO : prove_nonnegative(facts, sym_add_int(sym_sub(b, a), -1));
}

Answer prove_eq(const Facts *facts, Sym a, Sym b) {
    if (a == b) return ANSWER_YES;
    Sym gaps[] = {sym_sub(a, b), sym_sub(b, a)};
    Interval range = facts_range(facts, gaps[0]);
    if (range.low > 0 || range.high < 0) return ANSWER_NO;
    Sym above = sym_add_int(gaps[0], -1), below = sym_add_int(gaps[1], -1);
    if (prove_impossible(facts, 1, &above) && prove_impossible(facts, 1, &below)) return ANSWER_YES;
    return prove_impossible(facts, 2, gaps) ? ANSWER_NO : ANSWER_UNKNOWN;
}

static Interval find_bounds(const Facts *facts, Sym a, const Goal *goal) {
    int fuel = FUEL;
    Problem problem;
    problem_start(&problem, facts, &fuel);
    problem.system.far = true;
    problem.objective = add_column(&problem, NULL, 0, facts_range(facts, a));
    for (int sign = 1; sign >= -1; sign -= 2) {
        Row row;
        row_start(&row, 0);
        row_add(&row, problem.objective, -sign, 1);
        add_polynomial(&problem, &row, a, sign);
        linear_add(&problem.system, &row);
    }
    gather(&problem);
    Interval range = solve(&problem, 0, goal);
    // Where the facts contradict each other, any answer is true.
    return is_empty(range) ? interval_of(0) : range;
}

static Interval recall_bounds(const Facts *facts, Sym a, const Goal *goal) {
    if (a->term_count == 0) return sym_range(a);
    void **known = facts_answer(facts, goal ? QUESTION_HIGH : QUESTION_BOUNDS, 1, &a);
    if (!*known) {
        Interval bounds = find_bounds(facts, a, goal);
        *known = arena_copy(sym_arena(a->table), &bounds, sizeof bounds);
    }
    return *(const Interval *)*known;
}

Interval prove_bounds(const Facts *facts, Sym a) { return recall_bounds(facts, a, NULL); }

Int128 prove_high(const Facts *facts, Sym a) {
    return recall_bounds(facts, a, &(Goal){.only_high = true}).high;
}

bool prove_within(const Facts *facts, Sym a, Interval room) {
    if (interval_within(facts_range(facts, a), room)) return true;
    Sym question[] = {a, sym_constant(a->table, room.low), sym_constant(a->table, room.high)};
    void **known = facts_answer(facts, QUESTION_WITHIN, COUNT_OF(question), question);
    Goal goal = {.room = room};
    if (!*known) *known = (void *)&answers[interval_within(find_bounds(facts, a, &goal), room)];
    return *(const bool *)*known;
}

bool prove_at_most(const Facts *facts, Sym a, Int128 most) {
    return prove_within(facts, a, (Interval){-INTERVAL_INFINITY, most});
}
