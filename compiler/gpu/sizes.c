// Arithmetic on sizes. It is all in polynomials, so that it folds where the sizes are constants.
#include "gpu/launcher.h"

Sym size_clamp(Sym size, int64_t low, int64_t high) {
    return sym_min(sym_max(size, sym_constant(size->table, low)), sym_constant(size->table, high));
}

Sym size_is_positive(Sym size) { return size_clamp(size, 0, 1); }

Sym size_choose(Sym flag, Sym yes, Sym no) { return sym_add(no, sym_mul(flag, sym_sub(yes, no))); }

Sym size_product(Sym a, Sym b) {
    Sym limit = sym_constant(a->table, SIZE_LIMIT);
    if (sym_range(a).high * sym_range(b).high > INT64_MAX)
        a = sym_min(a, sym_add_int(sym_div(limit, b), 1));
    return sym_min(sym_mul(a, b), limit);
}

Sym size_share(Sym total, int64_t each) {
    return sym_ceil_div(total, sym_constant(total->table, each));
}

Sym size_iterations(const Graph *graph, const Action *launch) {
    Sym count = graph->one;
    LIST_EACH (d, launch->dimensions)
        count = size_product(count, size_clamp(d->end, 0, SIZE_LIMIT));
    return count;
}

bool size_is_never_multiple(Sym size, int divisor) {
    return sym_content(sym_add_int(size, -size->constant)) % divisor == 0 &&
           size->constant % divisor;
}

Sym size_power(Graph *graph, Sym size, int most) {
    Sym power = graph->one;
    size = graph_name(graph, "wanted", size);
    for (int half = 1; half < most; half *= 2)
        power = sym_add(power, sym_mul_int(size_is_positive(sym_add_int(size, -half)), half));
    return graph_name(graph, "power", power);
}

Versions size_versions(Scheduler *s, const Facts *facts, Sym excess, Actions *out) {
    Answer small = prove_le(facts, excess, s->graph->zero);
    if (small != ANSWER_UNKNOWN)
        return small == ANSWER_YES ? (Versions){.usual = out} : (Versions){.large = out};
    Action *choice = add_choice(s, excess, s->graph->zero, out);
    return (Versions){&choice->body, &choice->otherwise};
}
