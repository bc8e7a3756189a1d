// Writes symbolic integers as source text.
#include "symbolic/sym.h"

// Operands are shared, so the full text could be exponentially long.
enum { MAX_LENGTH = 400 };

static void print_sum(Text *out, Sym a);

static void print_operand(Text *out, Sym a) {
    const Atom *atom = sym_atom(a);
    bool bare = atom ? atom->kind < ATOM_DIV : a->term_count == 0;
    if (!bare) text_print(out, "(");
    print_sum(out, a);
    if (!bare) text_print(out, ")");
}

static void print_atom(Text *out, const Atom *atom, bool enclose) {
    if (atom->kind == ATOM_VARIABLE) {
        text_print(out, "%s", atom->name);
    } else if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX) {
        text_print(out, atom->kind == ATOM_MIN ? "minimum(" : "maximum(");
        print_sum(out, atom->left);
        text_print(out, ", ");
        print_sum(out, atom->right);
        text_print(out, ")");
    } else {
        static const char *const signs[] = {
            [ATOM_DIV] = "//", [ATOM_SUM] = "+", [ATOM_PRODUCT] = "*"};
        if (enclose) text_print(out, "(");
        print_operand(out, atom->left);
        text_print(out, " %s ", signs[atom->kind]);
        print_operand(out, atom->right);
        if (enclose) text_print(out, ")");
    }
}

static void print_term(Text *out, const Term *term, bool first) {
    bool negative = term->coefficient < 0;
    if (first && negative) text_print(out, "-");
    if (!first) text_print(out, negative ? " - " : " + ");
    bool unit = term->degree && (term->coefficient == 1 || term->coefficient == -1);
    if (!unit) {
        const char *digits = integer_format(out->arena, term->coefficient);
        text_print(out, "%s", digits + negative);
    }
    for (int i = 0; i < term->degree; i++) {
        if (i || !unit) text_print(out, " * ");
        bool alone = unit && term->degree == 1 && term->factors[0]->kind != ATOM_SUM;
        print_atom(out, term->factors[i], !alone || (first && negative));
    }
}

// What is added comes before what is subtracted.
static void print_sum(Text *out, Sym a) {
    size_t start = out->length;
    if (start > MAX_LENGTH) {
        text_print(out, "...");
        return;
    }
    Term constant = {a->constant, 0, NULL};
    for (int negative = 0; negative < 2; negative++) {
        for (int i = 0; i <= a->term_count; i++) {
            const Term *term = i < a->term_count ? &a->terms[i] : &constant;
            if (negative ? term->coefficient < 0 : term->coefficient > 0)
                print_term(out, term, out->length == start);
        }
    }
    if (sym_is(a, 0)) text_print(out, "0");
}

const char *sym_format(Sym a) {
    Text out = {.arena = sym_arena(a->table)};
    print_sum(&out, a);
    return text_string(&out);
}
