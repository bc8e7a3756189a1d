// Checks every answer of the prover against brute force. Each round makes random expressions over
// three variables, tabulates them with plain arithmetic over a window of values (around 0, or at an
// end of i64), assumes a few comparisons, and asks about others.
#include "symbolic/symbolic.h"
#include "unit.h"

enum { VARIABLES = 3, WINDOW = 8, POINTS = WINDOW * WINDOW * WINDOW, EXPRESSIONS = 12 };

typedef struct Expression {
    Sym sym;
    Int128 values[POINTS];
} Expression;

typedef struct Round {
    Unit *unit;
    SymTable *table;
    Expression pool[EXPRESSIONS];
    int count;
    const Facts *facts;
    bool excluded[POINTS];
    int decided; // Answers, where some point is left, that ranges alone would not give.
} Round;

static void add_variable(Round *round, int place, bool extreme) {
    static const char *const names[] = {"x", "y", "z"};
    const int64_t starts[] = {0, -3, 1, INT64_MAX - WINDOW + 1, INT64_MIN};
    int64_t start = starts[unit_between(round->unit, 0, extreme ? 4 : 2)];
    int64_t low = unit_between(round->unit, 0, 2) ? start : INT64_MIN;
    int64_t high = unit_between(round->unit, 0, 2) ? INT64_MAX : start + (WINDOW - 1);
    Expression *variable = &round->pool[round->count];
    variable->sym = sym_variable(round->table, names[round->count++], low, high, NULL);
    for (int point = 0; point < POINTS; point++)
        variable->values[point] = start + point / place % WINDOW;
}

static void add_constant(Round *round, Int128 value) {
    Expression *constant = &round->pool[round->count++];
    constant->sym = sym_constant(round->table, value);
    for (int point = 0; point < POINTS; point++) constant->values[point] = value;
}

static const Expression *pick(Round *round) {
    return &round->pool[unit_between(round->unit, 0, round->count - 1)];
}

enum { ADD, SUB, MUL, MIN, MAX, DIV, MOD };

// False if the result is too large to go on with.
static bool apply(int op, Int128 a, Int128 b, Int128 *result) {
    Int128 quotient = b > 0 ? (a - (a % b + b) % b) / b : 0;
    Int128 results[] = {a + b, a - b, 0, a < b ? a : b, a < b ? b : a, quotient, a - b * quotient};
    *result = results[op];
    if (op == MUL && __builtin_mul_overflow(a, b, result)) return false;
    return *result < INTERVAL_INFINITY / 4 && *result > -INTERVAL_INFINITY / 4;
}

static void try_operation(Round *round) {
    static Sym (*const constructors[])(Sym, Sym) = {sym_add, sym_sub, sym_mul, sym_min,
                                                    sym_max, sym_div, sym_mod};
    const Expression *a = pick(round), *b = pick(round);
    Expression *result = &round->pool[round->count];
    int op = unit_between(round->unit, ADD, MOD);
    for (int point = 0; point < POINTS; point++)
        if (!apply(op, a->values[point], b->values[point], &result->values[point])) return;
    result->sym = constructors[op](a->sym, b->sym);
    round->count++;
}

static void add_fact(Round *round) {
    const Expression *a = pick(round), *b = pick(round);
    int kind = unit_between(round->unit, 0, 5);
    round->facts = (kind == 0   ? facts_add_eq
                    : kind == 1 ? facts_add_ne
                                : facts_add_le)(round->facts, a->sym, b->sym);
    for (int point = 0; point < POINTS; point++) {
        Int128 gap = b->values[point] - a->values[point];
        round->excluded[point] |= kind == 0 ? gap != 0 : kind == 1 ? gap == 0 : gap < 0;
    }
}

static bool agrees(Answer answer, bool truth) {
    return answer == ANSWER_UNKNOWN || (answer == ANSWER_YES) == truth;
}

// Whether `a`, with the variables' values at `point` put in, folds to `value`.
static bool evaluates_to(const Round *round, Sym a, int point, Int128 value) {
    Sym from[VARIABLES], to[VARIABLES];
    for (int i = 0; i < VARIABLES; i++) {
        from[i] = round->pool[i].sym;
        to[i] = sym_constant(round->table, round->pool[i].values[point]);
    }
    Interval range = sym_range(sym_substitute(a, VARIABLES, from, to));
    return range.low <= value && value <= range.high;
}

static void ask(Round *round) {
    Unit *unit = round->unit;
    const Expression *a = pick(round), *b = pick(round);
    const Facts *facts = round->facts;
    Answer le = prove_le(facts, a->sym, b->sym), lt = prove_lt(facts, a->sym, b->sym);
    Answer eq = prove_eq(facts, a->sym, b->sym);
    Sym difference = sym_sub(b->sym, a->sym);
    Interval bounds = prove_bounds(facts, difference), range = sym_range(difference);
    int left = 0;
    for (int point = 0; point < POINTS; point++) {
        if (round->excluded[point]) continue;
        Int128 gap = b->values[point] - a->values[point];
        if (!EXPECT(unit, agrees(le, gap >= 0) && agrees(lt, gap > 0) && agrees(eq, gap == 0)) ||
            !EXPECT(unit, bounds.low <= gap && gap <= bounds.high) ||
            !EXPECT(unit, left++ % 64 || evaluates_to(round, a->sym, point, a->values[point]))) {
            printf("  of %s and %s\n", sym_format(a->sym), sym_format(b->sym));
            return;
        }
    }
    if (left) {
        // The quicker questions, which guess solutions, have the same answers.
        EXPECT(unit, prove_high(facts, difference) == bounds.high);
        EXPECT(unit, prove_within(facts, difference, bounds));
        EXPECT(unit, !prove_at_most(facts, difference, bounds.high - 1));
    }
    round->decided += left && le != ANSWER_UNKNOWN && range.low < 0 && range.high >= 0;
}

static void test(Unit *unit, int rounds) {
    static Round round;
    int decided = 0;
    for (int i = 0; i < rounds && !unit->failures; i++) {
        round = (Round){unit, sym_table_new(&unit->arena)};
        bool extreme = i % 4 == 0;
        for (int place = 1; place < POINTS; place *= WINDOW) add_variable(&round, place, extreme);
        add_constant(&round, unit_between(unit, 2, 4));
        add_constant(&round, unit_between(unit, -2, 1) + (Int128)(extreme ? INT64_MAX : 0));
        while (round.count < EXPRESSIONS) try_operation(&round);
        for (int facts = unit_between(unit, 0, 4); facts > 0; facts--) add_fact(&round);
        for (int questions = 0; questions < 10; questions++) ask(&round);
        decided += round.decided;
        arena_free(&unit->arena);
    }
    printf("%d answers needed more than ranges\n", decided);
    EXPECT(unit, decided > rounds / 2);
}

int main(int count, char **arguments) { return count < 1 || unit_run(test, 400, arguments); }
