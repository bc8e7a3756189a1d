// Interned polynomials. Arithmetic collects terms in a `Draft` on the stack and interns the result;
// a draft that grows too large is given up for an atom that stands for the whole operation.
#include "symbolic/sym.h"

enum { MAX_TERMS = 24, MAX_DEGREE = 12, RANGE_ATOMS = 48 };

// Leaves room to add or negate any two numbers of a polynomial that arithmetic has made.
#define MAX_COEFFICIENT ((Int128)1 << 120)

// What a traversal found on an atom before it left its own mark.
typedef struct Mark {
    struct AtomNode *node;
    uint64_t walk;
    Sym rewritten;
} Mark;

struct SymTable {
    Arena *arena;
    Map polynomials; // By hash, to a chain of `Node`s.
    Map monomials, atoms, answers;
    LIST(Sym) all; // By id.
    int atom_count;
    uint64_t walk_count;
    int open_walks;
    LIST(Mark) covered; // By the traversals that run inside others.
};

typedef struct Node {
    struct Polynomial polynomial;
    Interval range;
    int id;
    int newest; // The greatest id among its atoms; their operands have only smaller ones.
    int depth;
    const struct Node *same_hash;
} Node;

typedef struct AtomNode {
    Atom atom;
    const Atom *alone; // The factors of the monomial that is just this atom.
    Interval range;
    int depth;
    uint64_t walk; // The last traversal that came here, and what it made of the atom.
    Sym rewritten;
} AtomNode;

typedef struct Draft {
    Int128 constant;
    int count;
    bool too_large;
    Term terms[2 * MAX_TERMS];
} Draft;

static const Node *node_of(Sym a) { return (const Node *)a; }
static AtomNode *atom_node(const Atom *atom) { return (AtomNode *)atom; }

SymTable *sym_table_new(Arena *arena) { return MAKE(arena, SymTable, .arena = arena); }
Arena *sym_arena(const SymTable *table) { return table->arena; }

void **sym_answer(SymTable *table, const void *question, size_t bytes) {
    return map_slot(table->arena, &table->answers, question, bytes);
}

static Interval combine_ranges(AtomKind kind, Interval left, Interval right) {
    static Interval (*const combine[])(Interval, Interval) = {
        [ATOM_MIN] = interval_min, [ATOM_MAX] = interval_max,     [ATOM_DIV] = interval_div,
        [ATOM_SUM] = interval_add, [ATOM_PRODUCT] = interval_mul,
    };
    return combine[kind](left, right);
}

typedef struct Narrowing {
    Interval (*limit)(const Atom *atom, const void *context);
    const void *context;
    int fuel;
} Narrowing;

static Interval measure(Sym a, Narrowing *narrowing);

static Interval measure_atom(const Atom *atom, Narrowing *narrowing) {
    Interval range = atom_node(atom)->range;
    if (narrowing->fuel-- <= 0) return range;
    range = interval_meet(range, narrowing->limit(atom, narrowing->context));
    if (atom->kind == ATOM_VARIABLE) return range;
    Interval left = measure(atom->left, narrowing), right = measure(atom->right, narrowing);
    return interval_meet(range, combine_ranges(atom->kind, left, right));
}

static Interval measure(Sym a, Narrowing *narrowing) {
    Interval sum = interval_of(a->constant);
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        Interval product = interval_of(term->coefficient);
        for (int i = 0; i < term->degree; i++)
            product = interval_mul(product, measure_atom(term->factors[i], narrowing));
        sum = interval_add(sum, product);
    }
    return sum;
}

int sym_depth(Sym a) { return node_of(a)->depth; }
Interval sym_range(Sym a) { return node_of(a)->range; }

Interval sym_range_within(Sym a, Interval (*limit)(const Atom *atom, const void *context),
                          const void *context) {
    return measure(a, &(Narrowing){limit, context, RANGE_ATOMS});
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    return (hash ^ (hash >> 29) ^ word) * 0x9e3779b97f4a7c15U;
}

static bool same_terms(Sym a, Int128 constant, int count, const Term *terms) {
    if (a->constant != constant || a->term_count != count) return false;
    for (int i = 0; i < count; i++)
        if (a->terms[i].coefficient != terms[i].coefficient ||
            a->terms[i].factors != terms[i].factors)
            return false;
    return true;
}

static Sym intern(SymTable *table, Int128 constant, int count, const Term *terms) {
    uint64_t hash = mix(mix(1, (uint64_t)constant), (uint64_t)(constant >> 64));
    for (int i = 0; i < count; i++)
        hash = mix(mix(hash, (uint64_t)terms[i].coefficient), (uintptr_t)terms[i].factors);
    // The hash serves as an identity, which saves keeping a key.
    const void *key = (const void *)(uintptr_t)(hash >> 1);
    const Node *chain = map_get(&table->polynomials, key);
    for (const Node *node = chain; node; node = node->same_hash)
        if (same_terms(&node->polynomial, constant, count, terms)) return &node->polynomial;

    Node *node = arena_allocate(table->arena, sizeof(Node) + sizeof(Term) * (size_t)count);
    Term *own = (Term *)(node + 1);
    *node = (Node){{table, constant, count, own}, .id = table->all.count, .newest = -1};
    for (int i = 0; i < count; i++) {
        own[i] = terms[i];
        int id = terms[i].factors[terms[i].degree - 1]->id;
        if (id > node->newest) node->newest = id;
        for (int f = 0; f < terms[i].degree; f++)
            if (atom_node(terms[i].factors[f])->depth > node->depth)
                node->depth = atom_node(terms[i].factors[f])->depth;
    }
    node->range = measure(&node->polynomial, &(Narrowing){0});
    node->same_hash = chain;
    map_put(table->arena, &table->polynomials, key, node);
    LIST_PUSH(table->arena, table->all, &node->polynomial);
    return &node->polynomial;
}

// `factors` are sorted by id.
static const Atom *const *intern_monomial(SymTable *table, int degree, const Atom **factors) {
    if (degree == 0) return NULL;
    if (degree == 1) return &atom_node(factors[0])->alone;
    size_t bytes = sizeof(const Atom *) * (size_t)degree;
    void **slot = map_slot(table->arena, &table->monomials, (const void *)factors, bytes);
    if (!*slot) *slot = arena_copy(table->arena, (const void *)factors, bytes);
    return (const Atom *const *)*slot;
}

static Sym atom_new(SymTable *table, Atom atom, Interval range) {
    AtomNode *node = MAKE(table->arena, AtomNode, .atom = atom, .range = range);
    node->atom.id = table->atom_count++;
    node->alone = &node->atom;
    if (atom.kind != ATOM_VARIABLE) {
        int left = sym_depth(atom.left), right = sym_depth(atom.right);
        node->depth = 1 + (left > right ? left : right);
    }
    node->atom.self = intern(table, 0, 1, &(Term){1, 1, &node->alone});
    return node->atom.self;
}

static Sym intern_atom(AtomKind kind, Sym left, Sym right) {
    // Where order does not matter, a constant comes first, or else the older operand.
    bool left_fixed = left->term_count == 0, right_fixed = right->term_count == 0;
    bool swap = left_fixed == right_fixed ? node_of(left)->id > node_of(right)->id : right_fixed;
    if (swap && kind != ATOM_DIV) return intern_atom(kind, right, left);
    SymTable *table = left->table;
    int key[] = {(int)kind, node_of(left)->id, node_of(right)->id};
    void **slot = map_slot(table->arena, &table->atoms, key, sizeof key);
    if (!*slot)
        *slot = (void *)atom_new(table, (Atom){.kind = kind, .left = left, .right = right},
                                 combine_ranges(kind, sym_range(left), sym_range(right)));
    return *slot;
}

Sym sym_constant(SymTable *table, Int128 value) { return intern(table, value, 0, NULL); }

Sym sym_variable(SymTable *table, const char *name, int64_t low, int64_t high, void *origin) {
    Atom atom = {.kind = ATOM_VARIABLE, .name = name, .low = low, .high = high, .origin = origin};
    return atom_new(table, atom, (Interval){low, high});
}

void sym_set_origin(Sym variable, void *origin) {
    atom_node(sym_atom(variable))->atom.origin = origin;
}

Sym sym_in_clone(const SymTable *clone, Sym a) { return clone->all.items[node_of(a)->id]; }

static void clone_polynomial(SymTable *clone, Sym a) {
    Term terms[MAX_TERMS];
    for (int t = 0; t < a->term_count; t++) {
        const Atom *factors[MAX_DEGREE];
        terms[t] = a->terms[t];
        for (int i = 0; i < terms[t].degree; i++)
            factors[i] = sym_atom(sym_in_clone(clone, terms[t].factors[i]->self));
        terms[t].factors = intern_monomial(clone, terms[t].degree, factors);
    }
    intern(clone, a->constant, a->term_count, terms);
}

// Ids order terms and operands, so everything is made again in turn, whether or not it is in use.
SymTable *sym_table_clone(const SymTable *table) {
    SymTable *clone = sym_table_new(table->arena);
    LIST_EACH (each, table->all) {
        const Atom *atom = sym_atom(*each);
        if (!atom)
            clone_polynomial(clone, *each);
        else if (atom->kind == ATOM_VARIABLE)
            sym_variable(clone, atom->name, atom->low, atom->high, NULL);
        else
            intern_atom(atom->kind, sym_in_clone(clone, atom->left),
                        sym_in_clone(clone, atom->right));
    }
    return clone;
}

// By degree, then by the newest factors. Multiplying both by one monomial keeps their order, which
// long division relies on.
static int compare_monomials(const Term *a, const Term *b) {
    if (a->degree != b->degree) return a->degree - b->degree;
    for (int i = a->degree - 1; i >= 0; i--)
        if (a->factors[i] != b->factors[i]) return a->factors[i]->id - b->factors[i]->id;
    return 0;
}

static void draft_start(Draft *draft) {
    draft->constant = 0;
    draft->count = 0;
    draft->too_large = false;
}

// Adds `scale * term`. A term of degree 0 is a constant.
static void draft_add(Draft *draft, Term term, Int128 scale) {
    int at = draft->count;
    while (term.degree && at > 0 && compare_monomials(&draft->terms[at - 1], &term) >= 0) at--;
    if (term.degree && (at == draft->count || draft->terms[at].factors != term.factors)) {
        if (draft->count == COUNT_OF(draft->terms)) {
            draft->too_large = true;
            return;
        }
        for (int i = draft->count++; i > at; i--) draft->terms[i] = draft->terms[i - 1];
        draft->terms[at] = (Term){0, term.degree, term.factors};
    }
    Int128 *sum = term.degree ? &draft->terms[at].coefficient : &draft->constant, scaled;
    if (__builtin_mul_overflow(term.coefficient, scale, &scaled) ||
        __builtin_add_overflow(*sum, scaled, sum) || *sum > MAX_COEFFICIENT ||
        *sum < -MAX_COEFFICIENT)
        draft->too_large = true;
}

// Term number `term_count` is the constant.
static Term term_at(Sym a, int index) {
    return index < a->term_count ? a->terms[index] : (Term){a->constant, 0, NULL};
}

// NULL if the draft is too large.
static Sym draft_finish(Draft *draft, SymTable *table) {
    int count = 0;
    for (int i = 0; i < draft->count; i++)
        if (draft->terms[i].coefficient) draft->terms[count++] = draft->terms[i];
    if (draft->too_large || count > MAX_TERMS) return NULL;
    return intern(table, draft->constant, count, draft->terms);
}

// `scale * a + other_scale * b`, or NULL if that is too large.
static Sym combine(Sym a, Int128 scale, Sym b, Int128 other_scale) {
    Draft draft;
    draft_start(&draft);
    for (int i = 0; i <= a->term_count; i++) draft_add(&draft, term_at(a, i), scale);
    for (int i = 0; i <= b->term_count; i++) draft_add(&draft, term_at(b, i), other_scale);
    return draft_finish(&draft, a->table);
}

Sym sym_add(Sym a, Sym b) {
    if (sym_is(a, 0)) return b;
    if (sym_is(b, 0)) return a;
    Sym sum = combine(a, 1, b, 1);
    return sum ? sum : intern_atom(ATOM_SUM, a, b);
}

Sym sym_sub(Sym a, Sym b) {
    if (sym_is(b, 0)) return a;
    if (a == b) return sym_constant(a->table, 0);
    Sym difference = combine(a, 1, b, -1);
    return difference ? difference : sym_add(a, sym_mul_int(b, -1));
}

static void draft_add_product(Draft *draft, SymTable *table, Term a, Term b) {
    const Atom *factors[MAX_DEGREE];
    int degree = a.degree + b.degree;
    if (a.coefficient == 0 || b.coefficient == 0) return;
    if (degree > MAX_DEGREE) draft->too_large = true;
    if (draft->too_large) return;
    for (int i = 0, j = 0, k = 0; k < degree; k++) {
        bool first = j == b.degree || (i < a.degree && a.factors[i]->id < b.factors[j]->id);
        factors[k] = first ? a.factors[i++] : b.factors[j++];
    }
    Term product = {a.coefficient, degree, intern_monomial(table, degree, factors)};
    draft_add(draft, product, b.coefficient);
}

Sym sym_mul(Sym a, Sym b) {
    if (sym_is(a, 1) || sym_is(b, 0)) return b;
    if (sym_is(b, 1) || sym_is(a, 0)) return a;
    Draft draft;
    draft_start(&draft);
    for (int i = 0; i <= a->term_count; i++)
        for (int j = 0; j <= b->term_count; j++)
            draft_add_product(&draft, a->table, term_at(a, i), term_at(b, j));
    Sym product = draft_finish(&draft, a->table);
    return product ? product : intern_atom(ATOM_PRODUCT, a, b);
}

Sym sym_add_int(Sym a, Int128 b) { return sym_add(a, sym_constant(a->table, b)); }
Sym sym_mul_int(Sym a, Int128 b) { return sym_mul(a, sym_constant(a->table, b)); }

static bool is_extreme_of(Sym a, AtomKind kind, Sym operand) {
    const Atom *atom = sym_atom(a);
    return atom && atom->kind == kind && (atom->left == operand || atom->right == operand);
}

static Sym extreme(AtomKind kind, Sym a, Sym b) {
    Interval difference = sym_range(sym_sub(a, b));
    if (difference.high <= 0) return kind == ATOM_MIN ? a : b;
    if (difference.low >= 0) return kind == ATOM_MIN ? b : a;
    if (is_extreme_of(a, kind, b)) return a;
    if (is_extreme_of(b, kind, a)) return b;
    return intern_atom(kind, a, b);
}

Sym sym_min(Sym a, Sym b) { return extreme(ATOM_MIN, a, b); }
Sym sym_max(Sym a, Sym b) { return extreme(ATOM_MAX, a, b); }

// `a / b` as a polynomial of one term, or NULL if it is not exact.
static Sym divide_terms(SymTable *table, Term a, Term b) {
    if (a.coefficient == 0 || a.coefficient < -MAX_COEFFICIENT || a.coefficient % b.coefficient)
        return NULL;
    const Atom *factors[MAX_DEGREE];
    int degree = 0, matched = 0;
    for (int i = 0; i < a.degree; i++) {
        if (matched < b.degree && a.factors[i] == b.factors[matched])
            matched++;
        else
            factors[degree++] = a.factors[i];
    }
    if (matched < b.degree) return NULL;
    Term quotient = {a.coefficient / b.coefficient, degree,
                     intern_monomial(table, degree, factors)};
    return degree ? intern(table, 0, 1, &quotient) : sym_constant(table, quotient.coefficient);
}

Sym sym_divide(Sym a, Sym b, Sym *rest) {
    Sym quotient = sym_constant(a->table, 0);
    *rest = a;
    if (sym_is(b, 0)) return quotient;
    Term leading = term_at(b, b->term_count ? b->term_count - 1 : 0);
    for (int step = 0; step <= MAX_TERMS; step++) {
        Sym part = NULL;
        for (int i = (*rest)->term_count; i >= 0 && !part; i--)
            part = divide_terms(a->table, term_at(*rest, i), leading);
        if (!part) break;
        quotient = sym_add(quotient, part);
        *rest = sym_sub(*rest, sym_mul(part, b));
    }
    return quotient;
}

Int128 sym_content(Sym a) {
    Int128 factor = integer_gcd(a->constant, 0);
    for (int i = 0; i < a->term_count; i++) factor = integer_gcd(factor, a->terms[i].coefficient);
    return factor;
}

Sym sym_exact_quotient(Sym a, Sym b) {
    Sym rest, quotient = sym_divide(a, b, &rest);
    return sym_is(rest, 0) ? quotient : NULL;
}

Sym sym_div(Sym a, Sym b) {
    if (sym_is(b, 1)) return a;
    Interval divisor = sym_range(b), whole = interval_div(sym_range(a), divisor);
    if (whole.low == whole.high) return sym_constant(a->table, whole.low);
    if (divisor.low > 0) {
        Sym rest, quotient = sym_divide(a, b, &rest);
        Interval part = interval_div(sym_range(rest), divisor);
        if (part.low == part.high) return sym_add_int(quotient, part.low);
    }
    return intern_atom(ATOM_DIV, a, b);
}

Sym sym_ceil_div(Sym a, Sym b) { return sym_div(sym_add_int(sym_add(a, b), -1), b); }
Sym sym_mod(Sym a, Sym b) { return sym_sub(a, sym_mul(b, sym_div(a, b))); }

Sym sym_apply(AtomKind kind, Sym left, Sym right) {
    static Sym (*const apply[])(Sym, Sym) = {
        [ATOM_MIN] = sym_min, [ATOM_MAX] = sym_max,     [ATOM_DIV] = sym_div,
        [ATOM_SUM] = sym_add, [ATOM_PRODUCT] = sym_mul,
    };
    return apply[kind](left, right);
}

bool sym_is_constant(Sym a, int64_t *value) {
    if (a->term_count || a->constant < INT64_MIN || a->constant > INT64_MAX) return false;
    if (value) *value = (int64_t)a->constant;
    return true;
}

bool sym_is(Sym a, int64_t value) { return a->term_count == 0 && a->constant == value; }

const Atom *sym_atom(Sym a) {
    return a->term_count == 1 && a->terms->factors[0]->self == a ? a->terms->factors[0] : NULL;
}

// A traversal marks the atoms that it has seen, because operands are shared and a tree walk could
// take exponential time. One that a callback starts puts back the marks that it covered. It skips
// polynomials that have no atom from number `oldest` on.
typedef struct Walk {
    uint64_t mark;
    int oldest;
    void (*visit)(const Atom *atom, void *context);
    Sym (*replace)(const Atom *atom, void *context);
    void *context;
    int covered_before;
} Walk;

static void walk_start(SymTable *table, Walk *walk) {
    walk->mark = ++table->walk_count;
    walk->covered_before = table->covered.count;
    table->open_walks++;
}

static void walk_mark(const Walk *walk, const Atom *atom) {
    SymTable *table = atom->self->table;
    AtomNode *node = atom_node(atom);
    if (table->open_walks > 1)
        LIST_PUSH(table->arena, table->covered, (Mark){node, node->walk, node->rewritten});
    node->walk = walk->mark;
}

static void walk_finish(SymTable *table, const Walk *walk) {
    table->open_walks--;
    while (table->covered.count > walk->covered_before) {
        Mark mark = table->covered.items[--table->covered.count];
        mark.node->walk = mark.walk;
        mark.node->rewritten = mark.rewritten;
    }
}

static void walk_visit(const Walk *walk, Sym a) {
    if (node_of(a)->newest < walk->oldest) return;
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        for (int i = 0; i < term->degree; i++) {
            const Atom *atom = term->factors[i];
            if (atom_node(atom)->walk == walk->mark) continue;
            walk_mark(walk, atom);
            if (atom->kind != ATOM_VARIABLE) {
                walk_visit(walk, atom->left);
                walk_visit(walk, atom->right);
            }
            if (walk->visit) walk->visit(atom, walk->context);
        }
    }
}

void sym_visit(Sym a, void (*visit)(const Atom *atom, void *context), void *context) {
    Walk walk = {.visit = visit, .context = context};
    walk_start(a->table, &walk);
    walk_visit(&walk, a);
    walk_finish(a->table, &walk);
}

bool sym_mentions(Sym a, Sym atom) {
    const Atom *sought = sym_atom(atom);
    if (!sought) return false;
    Walk walk = {.oldest = sought->id};
    walk_start(a->table, &walk);
    walk_visit(&walk, a);
    bool found = atom_node(sought)->walk == walk.mark;
    walk_finish(a->table, &walk);
    return found;
}

static Sym walk_rewrite(const Walk *walk, Sym a);

static Sym rewrite_atom(const Walk *walk, const Atom *atom) {
    AtomNode *node = atom_node(atom);
    if (node->walk == walk->mark) return node->rewritten;
    Sym result = walk->replace(atom, walk->context);
    if (!result && atom->kind != ATOM_VARIABLE) {
        Sym left = walk_rewrite(walk, atom->left), right = walk_rewrite(walk, atom->right);
        if (left != atom->left || right != atom->right) result = sym_apply(atom->kind, left, right);
    }
    walk_mark(walk, atom);
    node->rewritten = result ? result : atom->self;
    return node->rewritten;
}

static Sym walk_rewrite(const Walk *walk, Sym a) {
    if (node_of(a)->newest < walk->oldest) return a;
    bool changed = false;
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++)
        for (int i = 0; i < term->degree; i++)
            changed |= rewrite_atom(walk, term->factors[i]) != term->factors[i]->self;
    if (!changed) return a;
    Sym sum = sym_constant(a->table, a->constant);
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        Sym product = sym_constant(a->table, term->coefficient);
        for (int i = 0; i < term->degree; i++)
            product = sym_mul(product, rewrite_atom(walk, term->factors[i]));
        sum = sym_add(sum, product);
    }
    return sum;
}

static Sym rewrite_all(Walk walk, Sym a) {
    walk_start(a->table, &walk);
    Sym result = walk_rewrite(&walk, a);
    walk_finish(a->table, &walk);
    return result;
}

Sym sym_rewrite(Sym a, Sym (*replace)(const Atom *atom, void *context), void *context) {
    return rewrite_all((Walk){.replace = replace, .context = context}, a);
}

static Sym find_replacement(const Atom *atom, void *map) { return map_get(map, atom); }
static Sym replace_atoms(Sym a, void *map) { return sym_rewrite(a, find_replacement, map); }
Rewriter sym_replacer(Map *replacements) { return (Rewriter){replace_atoms, replacements}; }

typedef struct Substitution {
    int count;
    const Sym *from, *to;
} Substitution;

static Sym look_up(const Atom *atom, void *context) {
    const Substitution *substitution = context;
    for (int i = 0; i < substitution->count; i++)
        if (substitution->from[i] == atom->self) return substitution->to[i];
    return NULL;
}

Sym sym_substitute(Sym a, int count, const Sym *from, const Sym *to) {
    Walk walk = {.oldest = a->table->atom_count,
                 .replace = look_up,
                 .context = &(Substitution){count, from, to}};
    for (int i = 0; i < count; i++)
        if (node_of(from[i])->newest < walk.oldest) walk.oldest = node_of(from[i])->newest;
    return rewrite_all(walk, a);
}

Sym sym_coefficient(Sym a, Sym variable) {
    if (!sym_mentions(a, variable)) return sym_constant(a->table, 0);
    Sym rest, coefficient = sym_divide(a, variable, &rest);
    return sym_mentions(coefficient, variable) || sym_mentions(rest, variable) ? NULL : coefficient;
}
