// What the prover must be able to prove. `prover_property.c` checks that it proves nothing false.
#include "ir/ir.h"
#include "unit.h"

#include <string.h>

#define NUMBER(value) sym_constant(table, value)
#define SIZE(name) sym_variable(table, name, 0, SIZE_LIMIT - 1, NULL)
#define ANY(name) sym_variable(table, name, INT64_MIN, INT64_MAX, NULL)

static const Facts *below(const Facts *facts, Sym a, Sym b) {
    return facts_add_le(facts, sym_add_int(a, 1), b);
}

static bool bounded(const Facts *facts, Sym a, Int128 low, Int128 high) {
    Interval range = prove_bounds(facts, a);
    return range.low == low && range.high == high;
}

static bool reads(Sym a, const char *text) { return strcmp(sym_format(a), text) == 0; }

static void normal_form(Unit *unit, SymTable *table) {
    Sym m = SIZE("M"), n = SIZE("N"), sum = sym_add(m, n), difference = sym_sub(m, n);
    Sym product = sym_mul(sum, difference);
    EXPECT(unit, product == sym_sub(sym_mul(m, m), sym_mul(n, n)));
    EXPECT(unit, sym_exact_quotient(product, sum) == difference);
    EXPECT(unit, !sym_exact_quotient(product, m));
    EXPECT(unit, sym_min(m, n) == sym_min(n, m));
    EXPECT(unit, sym_max(sum, m) == sum);
    EXPECT(unit, sym_div(sym_add_int(sym_mul_int(n, 8), -3), NUMBER(4)) ==
                     sym_add_int(sym_mul_int(n, 2), -1));
    EXPECT(unit, sym_coefficient(sym_add(sym_mul(m, n), n), m) == n);
    EXPECT(unit, !sym_coefficient(sym_min(m, n), m));
    EXPECT(unit,
           reads(sym_min(sym_sub(n, sym_mul_int(m, 64)), NUMBER(64)), "minimum(64, N - 64 * M)"));
    EXPECT(unit, reads(sym_mod(sum, NUMBER(3)), "M + N - 3 * ((M + N) // 3)"));
}

static void tiles(Unit *unit, SymTable *table, Sym t) {
    Sym n = SIZE("N"), v = SIZE("v"), w = SIZE("w"), zero = NUMBER(0);
    const Facts *facts = below(below(NULL, zero, t), v, sym_ceil_div(n, t));
    Sym start = sym_mul(t, v), stop = sym_min(sym_add(start, t), n), extent = sym_sub(stop, start);
    EXPECT(unit, prove_lt(facts, start, n) == ANSWER_YES);
    EXPECT(unit, prove_le(facts, stop, n) == ANSWER_YES);
    EXPECT(unit, prove_lt(facts, zero, extent) == ANSWER_YES);
    EXPECT(unit, prove_le(facts, extent, t) == ANSWER_YES);
    EXPECT(unit, prove_eq(facts, extent, t) == ANSWER_UNKNOWN);
    EXPECT(unit, prove_eq(facts, extent, sym_min(t, sym_sub(n, start))) == ANSWER_YES);
    EXPECT(unit, prove_le(below(facts, v, w), sym_add(start, t), sym_mul(t, w)) == ANSWER_YES);
    EXPECT(unit, bounded(facts_add_le(facts, t, NUMBER(64)), extent, 1, 64));
    EXPECT(unit, prove_eq(below(facts, v, sym_div(n, t)), extent, t) == ANSWER_YES);
}

static void products(Unit *unit, SymTable *table) {
    Sym m = SIZE("M"), n = SIZE("N"), p = SIZE("P"), i = SIZE("i"), j = SIZE("j"), k = SIZE("k");
    const Facts *facts = below(below(below(NULL, i, m), j, n), k, p);
    Sym flat = sym_add(sym_mul(i, n), j), size = sym_mul(m, n);
    EXPECT(unit, prove_lt(facts, flat, size) == ANSWER_YES);
    EXPECT(unit, prove_lt(facts, sym_add_int(flat, 1), size) == ANSWER_UNKNOWN);
    EXPECT(unit, prove_lt(facts, sym_add(sym_mul(flat, p), k), sym_mul(size, p)) == ANSWER_YES);
    EXPECT(unit, prove_eq(facts, sym_div(flat, n), i) == ANSWER_YES);
    EXPECT(unit, prove_le(facts, flat, NUMBER(INT64_MAX)) == ANSWER_UNKNOWN);
    facts = below(facts, size, NUMBER(SIZE_LIMIT));
    EXPECT(unit, prove_le(facts, flat, NUMBER(INT64_MAX)) == ANSWER_YES);

    facts = below(NULL, k, size);
    EXPECT(unit, prove_lt(facts, sym_div(k, n), m) == ANSWER_YES);
    EXPECT(unit, prove_lt(facts, sym_mod(k, n), n) == ANSWER_YES);
    EXPECT(unit, prove_le(facts, NUMBER(0), sym_mod(k, n)) == ANSWER_YES);
}

static void divisibility(Unit *unit, SymTable *table) {
    Sym n = SIZE("N"), two = NUMBER(2), half = sym_div(n, two), up = sym_ceil_div(n, two);
    EXPECT(unit, prove_eq(NULL, up, half) == ANSWER_UNKNOWN);
    EXPECT(unit, prove_eq(NULL, sym_add(up, half), n) == ANSWER_YES);
    const Facts *even = facts_add_eq(NULL, sym_mod(n, two), NUMBER(0));
    EXPECT(unit, prove_eq(even, up, half) == ANSWER_YES);
    EXPECT(unit, prove_eq(even, sym_mul_int(half, 2), n) == ANSWER_YES);
    EXPECT(unit, prove_eq(even, n, NUMBER(7)) == ANSWER_NO);
    const Facts *blocked = facts_add_eq(NULL, sym_mod(n, NUMBER(32)), NUMBER(0));
    EXPECT(unit, prove_eq(blocked, sym_mul_int(sym_div(n, NUMBER(32)), 32), n) == ANSWER_YES);
    EXPECT(unit, prove_eq(blocked, sym_mul_int(half, 2), n) == ANSWER_YES);
    EXPECT(unit, bounded(NULL, sym_mod(ANY("x"), NUMBER(32)), 0, 31));
}

static void ends_of_i64(Unit *unit, SymTable *table) {
    Sym x = ANY("x"), y = ANY("y"), most = NUMBER(INT64_MAX);
    EXPECT(unit, prove_le(NULL, sym_add_int(x, 1), most) == ANSWER_UNKNOWN);
    EXPECT(unit, prove_le(below(NULL, x, y), sym_add_int(x, 1), most) == ANSWER_YES);
    EXPECT(unit, prove_le(below(NULL, x, y), sym_add_int(x, 2), most) == ANSWER_UNKNOWN);
    EXPECT(unit, prove_eq(facts_add_ne(NULL, x, y), x, y) == ANSWER_NO);
}

// What `requires` said must outlast any number of later facts.
static void many_facts(Unit *unit, SymTable *table) {
    Sym m = SIZE("M"), n = SIZE("N"), index = NULL;
    const Facts *facts = facts_add_le(facts_add_le(NULL, m, n), n, NUMBER(4096));
    for (int i = 0; i < 5000; i++) facts = below(facts, index = SIZE("i"), m);
    EXPECT(unit, prove_lt(facts, index, n) == ANSWER_YES);
    EXPECT(unit, bounded(facts, m, 1, 4096));
}

static void test(Unit *unit, int rounds) {
    (void)rounds;
    SymTable *table = sym_table_new(&unit->arena);
    normal_form(unit, table);
    tiles(unit, table, NUMBER(64));
    tiles(unit, table, ANY("T"));
    products(unit, table);
    divisibility(unit, table);
    ends_of_i64(unit, table);
    many_facts(unit, table);
}

int main(int count, char **arguments) { return count < 1 || unit_run(test, 0, arguments); }
