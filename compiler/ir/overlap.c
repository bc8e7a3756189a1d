// Proves that two views share no byte: axis by axis where they have a frame in common, and
// otherwise by the ranges of bytes that they span. Also proves that one view lies in another.
#include "ir/view.h"

// How far a search goes through enclosing views (besides the outermost), or nested `minimum`s.
enum { MAX_LEVELS = 4 };

// The indices `start + step * i` for `i` below `count`.
typedef struct Run {
    Sym start, step, count;
} Run;

static Run run_of(const View *view, int frame_axis) {
    AxisMap axis = view->map.source[frame_axis];
    Sym count =
        axis.axis < 0 ? sym_constant(axis.start->table, 1) : view->map.shape.extents[axis.axis];
    return (Run){axis.start, sym_is(count, 1) ? sym_mul_int(count, 0) : axis.step, count};
}

// Widens `[low, high]` by the distance that `count` steps cover. A step that is not constant is
// usually positive, but need not be proved so.
static void extend(const Facts *facts, Sym step, Sym count, Sym *low, Sym *high) {
    Sym zero = sym_constant(step->table, 0), reach = sym_mul(step, sym_add_int(count, -1));
    if (prove_le(facts, zero, step) == ANSWER_YES) {
        *high = sym_add(*high, reach);
    } else if (prove_le(facts, step, zero) == ANSWER_YES) {
        *low = sym_add(*low, reach);
    } else {
        *high = sym_add(*high, sym_max(reach, zero));
        *low = sym_add(*low, sym_min(reach, zero));
    }
}

// Conditions, each `>= 0`, that all hold if two views overlap.
typedef struct Conditions {
    Sym terms[2 * MAX_RANK + 2];
    int count;
} Conditions;

static void require(Conditions *conditions, Sym term) {
    if (sym_range(term).low < 0) conditions->terms[conditions->count++] = term;
}

static bool ruled_out(const Facts *facts, const Conditions *conditions) {
    return conditions->count && prove_impossible(facts, conditions->count, conditions->terms);
}

// Whether `a` is provably no multiple of `modulus`.
static bool is_indivisible(const Facts *facts, Sym a, Sym modulus) {
    if (sym_is(modulus, 1)) return false;
    Sym rest, zero = sym_constant(a->table, 0);
    (void)sym_divide(a, modulus, &rest);
    if (sym_is(rest, 0)) return false;
    if (modulus->term_count == 0) return prove_eq(facts, sym_mod(rest, modulus), zero) == ANSWER_NO;
    return prove_lt(facts, rest, modulus) == ANSWER_YES &&
           prove_lt(facts, zero, sym_add(rest, modulus)) == ANSWER_YES &&
           prove_eq(facts, rest, zero) == ANSWER_NO;
}

// Two runs meet only if their starts differ by a multiple of each common factor of their steps.
static bool interleaved(const Facts *facts, Run a, Run b) {
    Sym gap = sym_sub(a.start, b.start), step = sym_is(a.step, 0) ? b.step : a.step;
    if (step->term_count && sym_exact_quotient(b.step, step))
        return is_indivisible(facts, gap, step);
    Int128 factor = integer_gcd(sym_content(a.step), sym_content(b.step));
    if (factor) return is_indivisible(facts, gap, sym_constant(gap->table, factor));

    // For single indices any modulus will do, such as the `N` of `i * N + j`.
    const Term *last = gap->term_count ? &gap->terms[gap->term_count - 1] : NULL;
    for (int i = 0; last && last->degree > 1 && i < last->degree; i++)
        if (is_indivisible(facts, gap, last->factors[i]->self)) return true;
    return false;
}

// Whether `a >= 1`. Positive factors are taken out first, so that one fact may be all it needs.
static bool is_positive(const Facts *facts, Sym a) {
    const Term *term = a->term_count && a->constant == 0 ? a->terms : NULL;
    for (int i = 0; term && i < term->degree; i++) {
        Sym factor = term->factors[i]->self;
        Sym rest = sym_range(factor).low > 0 ? sym_exact_quotient(a, factor) : NULL;
        if (rest && is_positive(facts, rest)) return true;
    }
    Sym shortfall = sym_mul_int(a, -1);
    return sym_range(a).low > 0 || prove_impossible(facts, 1, &shortfall);
}

// Whether `gap` is a positive multiple of `width`, or of what `width` is with a `minimum` in it
// replaced by either operand. This is how tiles lie, and factoring shows it whatever their size is
// made of: a tile with any elements has a positive width.
static bool is_whole_tiles(const Facts *facts, Sym gap, Sym width, int depth) {
    Sym tiles = sym_exact_quotient(gap, width);
    if (tiles && is_positive(facts, tiles)) return true;
    for (int i = width->term_count - 1; depth < MAX_LEVELS && i >= 0; i--) {
        const Term *term = &width->terms[i];
        const Atom *atom = term->factors[0];
        if (term->degree > 1 || term->coefficient != 1 || atom->kind != ATOM_MIN) continue;
        Sym rest = sym_sub(width, atom->self);
        return is_whole_tiles(facts, gap, sym_add(rest, atom->left), depth + 1) ||
               is_whole_tiles(facts, gap, sym_add(rest, atom->right), depth + 1);
    }
    return false;
}

static bool is_earlier_tile(const Facts *facts, Run a, Run b) {
    Interval step = sym_range(a.step);
    return step.low >= 0 && step.high <= 1 && sym_range(b.step).low >= 0 &&
           is_whole_tiles(facts, sym_sub(b.start, a.start), a.count, 0);
}

static bool runs_disjoint(const Facts *facts, Run a, Run b) {
    if (a.start == b.start) return false;
    if (is_earlier_tile(facts, a, b) || is_earlier_tile(facts, b, a)) return true;
    Sym a_low = a.start, a_high = a.start, b_low = b.start, b_high = b.start;
    extend(facts, a.step, a.count, &a_low, &a_high);
    extend(facts, b.step, b.count, &b_low, &b_high);
    Conditions overlap = {0};
    require(&overlap, sym_sub(a_high, b_low));
    require(&overlap, sym_sub(b_high, a_low));
    require(&overlap, sym_add_int(a.count, -1));
    require(&overlap, sym_add_int(b.count, -1));
    return ruled_out(facts, &overlap) || interleaved(facts, a, b);
}

static bool axes_disjoint(const Facts *facts, const View *a, const View *b) {
    for (int axis = 0; axis < a->map.source_rank; axis++)
        if (runs_disjoint(facts, run_of(a, axis), run_of(b, axis))) return true;
    return false;
}

static bool bytes_disjoint(const Facts *facts, const View *a, const View *b) {
    const View *views[] = {a, b};
    Sym first[2], last[2];
    Conditions overlap = {0};
    for (int i = 0; i < 2; i++) {
        first[i] = view_offset(views[i]);
        last[i] = sym_add_int(first[i], dtype_bytes(views[i]->frame->dtype) - 1);
        const Shape *shape = &views[i]->map.shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            extend(facts, view_stride(views[i], axis), shape->extents[axis], &first[i], &last[i]);
            require(&overlap, sym_add_int(shape->extents[axis], -1));
        }
    }
    if (first[0] == first[1]) return false;
    require(&overlap, sym_sub(last[0], first[1]));
    require(&overlap, sym_sub(last[1], first[0]));
    return ruled_out(facts, &overlap);
}

static bool is_empty(const View *view) {
    for (int axis = 0; axis < view->map.shape.rank; axis++)
        if (sym_range(view->map.shape.extents[axis]).high <= 0) return true;
    return false;
}

// The next view outward that is worth trying, after `level` others.
static const View *enclosing(const View *view, int level) {
    view = view->frame->within;
    while (view && level >= MAX_LEVELS && view->frame->within) view = view->frame->within;
    return view;
}

bool view_disjoint(const Facts *facts, const View *a, const View *b) {
    const Storage *first = a->frame->storage, *second = b->frame->storage;
    if (first != second && (first->kind != STORAGE_IN || second->kind != STORAGE_IN)) return true;
    if (is_empty(a) || is_empty(b)) return true;
    if (first != second) return false;
    int i = 0;
    for (const View *p = a; p; p = enclosing(p, ++i)) {
        int j = 0;
        for (const View *q = b; q; q = enclosing(q, ++j))
            if (frame_equal(p->frame, q->frame) ? axes_disjoint(facts, p, q)
                                                : bytes_disjoint(facts, p, q))
                return true;
    }
    return false;
}

bool view_nest_disjoint(const Facts *facts, const View *a, const View *b) {
    for (; a; a = a->parent)
        for (const View *other = b; other; other = other->parent)
            if (view_disjoint(facts, a, other)) return true;
    return false;
}

static bool run_inside(const Facts *facts, Run inner, Run outer) {
    Sym low = inner.start, high = inner.start;
    extend(facts, inner.step, inner.count, &low, &high);
    return prove_le(facts, outer.start, low) == ANSWER_YES &&
           prove_lt(facts, high, sym_add(outer.start, outer.count)) == ANSWER_YES;
}

bool view_covers(const Facts *facts, const View *outer, const View *inner, IndexMap *map) {
    SymTable *table = outer->frame->offset->table;
    *map = index_map_identity(table, &outer->map.shape);
    if (view_equal(outer, inner)) return true;
    if (!frame_equal(outer->frame, inner->frame) || outer->frame->dtype != inner->frame->dtype)
        return false;
    Sym zero = sym_constant(table, 0);
    map->shape = inner->map.shape;
    unsigned placed = 0;
    for (int i = 0; i < outer->map.source_rank; i++) {
        AxisMap from = outer->map.source[i], to = inner->map.source[i];
        Run big = run_of(outer, i), small = run_of(inner, i);
        if (big.start == small.start && big.step == small.step && big.count == small.count) {
            to = (AxisMap){zero, sym_constant(table, to.axis >= 0), to.axis};
        } else {
            bool whole = sym_is(big.start, 0) && big.count == outer->frame->shape.extents[i];
            if (!sym_is(from.step, 1) || !(whole || run_inside(facts, small, big))) return false;
            to.start = sym_sub(to.start, from.start);
        }
        if (from.axis < 0) continue;
        map->source[from.axis] = to;
        placed |= 1U << from.axis;
    }
    for (int axis = 0; axis < map->source_rank; axis++) {
        if (placed >> axis & 1) continue;
        if (!sym_is(outer->map.shape.extents[axis], 1)) return false;
        map->source[axis] = (AxisMap){zero, zero, -1};
    }
    return true;
}
