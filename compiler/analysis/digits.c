// Splits on each quotient in turn. If two views are disjoint whenever `t // N` and `u // N` differ,
// the rest of the proof may take those to be one, which leaves `t - u` between the remainders.
#include "analysis/digits.h"

enum { MAX_QUOTIENTS = RANK_LIMIT, MAX_DEPTH = 2 * RANK_LIMIT };

typedef struct Restater {
    const Facts *facts;
    Map known; // By atom.
    int depth;
} Restater;

static Sym restate(Sym a, void *restater);

static bool is_positive(const Restater *restater, Sym a) {
    return prove_le(restater->facts, sym_constant(a->table, 1), a) == ANSWER_YES;
}

// `t // K // N` is `t // (K * N)`, and `(t - K * q) // K` is `t // K - q`. These Syms never reach
// the IR, so their operands need not fit in i64.
static Sym divide(const Restater *restater, Sym a, Sym b) {
    Sym rest, whole = sym_divide(a, b, &rest);
    if (!sym_is(whole, 0) && is_positive(restater, b))
        return sym_add(whole, divide(restater, rest, b));
    const Atom *inner = sym_atom(a);
    if (inner && inner->kind == ATOM_DIV) return sym_div(inner->left, sym_mul(inner->right, b));
    return sym_div(a, b);
}

// The checker binds a division to a variable if it cannot yet tell that the divisor is positive.
// The check of the index may have shown that since.
static Sym restate_variable(Restater *restater, const Inst *bind) {
    const Inst *value = bind && bind->op == OP_BIND ? bind->operands[0] : NULL;
    if (!value || (value->op != OP_MOD && value->op != OP_FLOOR_DIV)) return NULL;
    const Inst *left = value->operands[0], *right = value->operands[1];
    if (left->op != OP_SYM || right->op != OP_SYM || !is_positive(restater, right->sym))
        return NULL;
    Sym a = restate(left->sym, restater), b = restate(right->sym, restater);
    Sym quotient = divide(restater, a, b);
    return value->op == OP_MOD ? sym_sub(a, sym_mul(b, quotient)) : quotient;
}

static Sym restate_atom(const Atom *atom, void *context) {
    Restater *restater = context;
    if (atom->kind != ATOM_VARIABLE && atom->kind != ATOM_DIV) return NULL;
    Map *known = &restater->known;
    Sym result = map_get(known, atom);
    if (result) return result;
    if (restater->depth == MAX_DEPTH) return atom->self;
    restater->depth++;
    if (atom->kind == ATOM_VARIABLE)
        result = restate_variable(restater, atom->origin);
    else
        result = divide(restater, restate(atom->left, restater), restate(atom->right, restater));
    restater->depth--;
    result = result ? result : atom->self;
    map_put(sym_arena(result->table), known, atom, result);
    return result;
}

static Sym restate(Sym a, void *restater) { return sym_rewrite(a, restate_atom, restater); }

const View *digits_restate(const Facts *facts, const View *view) {
    return view_rewrite(view, &(Rewriter){restate, &(Restater){facts}});
}

typedef struct Quotients {
    int count;
    Sym own[MAX_QUOTIENTS], later[MAX_QUOTIENTS];
} Quotients;

static void note_quotients(Quotients *quotients, Sym a, Rewriter *later) {
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        for (int i = 0; i < term->degree; i++) {
            if (term->factors[i]->kind != ATOM_DIV) continue;
            Sym own = term->factors[i]->self, other = later->apply(own, later->context);
            int at = 0;
            while (at < quotients->count && quotients->own[at] != own) at++;
            if (at < quotients->count || at == MAX_QUOTIENTS || other == own || !sym_atom(other))
                continue;
            quotients->own[at] = own;
            quotients->later[quotients->count++] = other;
        }
    }
}

static const View *replace(const View *view, Sym from, Sym to) {
    Map replacements = {0};
    map_put(sym_arena(from->table), &replacements, sym_atom(from), to);
    Rewriter rewriter = sym_replacer(&replacements);
    return view_rewrite(view, &rewriter);
}

static bool disjoint_unless_equal(const Facts *facts, const View *a, const View *b, Sym own,
                                  Sym later) {
    // As a `maximum`, the gap is one factor, and its range shows that it is positive.
    Sym one = sym_constant(own->table, 1);
    for (int side = 1; side >= -1; side -= 2) {
        Sym gap = sym_mul_int(sym_sub(later, own), side);
        Sym apart = sym_add(own, sym_mul_int(sym_max(gap, one), side));
        if (!view_nest_disjoint(facts_add_le(facts, one, gap), a, replace(b, later, apart)))
            return false;
    }
    return true;
}

bool digits_disjoint(const Facts *facts, const View *a, const View *b, Rewriter *later) {
    Quotients quotients = {0};
    for (const View *view = a; view; view = view->frame->within)
        for (int axis = 0; axis < view->map.source_rank; axis++)
            note_quotients(&quotients, view->map.source[axis].start, later);
    // Each quotient that is settled may let one be that was tried before.
    for (int i = 0; i < quotients.count; i++) {
        Sym own = quotients.own[i], other = quotients.later[i];
        if (!own || !disjoint_unless_equal(facts, a, b, own, other)) continue;
        facts = facts_add_eq(facts, other, own);
        b = replace(b, other, own);
        if (view_nest_disjoint(facts, a, b)) return true;
        quotients.own[i] = NULL;
        i = -1;
    }
    return false;
}
