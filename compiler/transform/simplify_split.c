// Splits a loop whose indices or branches are special only near its ends. The middle then has plain
// indices and no branch, so it can become a stage:
//
//     for j < W {                         for j < minimum(1, W) { y[j] = x[(j - 1) % W] }
//         y[j] = x[(j - 1) % W]     ->    for j < W - 1 { y[j + 1] = x[j] }
//     }
//
// Each `minimum`, `maximum`, quotient and comparison that follows the counter is tried at typical
// sizes. If it goes the same way through most of the loop, the middle is narrowed to where it must.
// A wrong guess costs only time, and the iterations keep their order.
#include "transform/simplify.h"

#include "analysis/analysis.h"

// These bound the code that is added, and the time that the compiler takes.
enum { MAX_INSTRUCTIONS = 500, MAX_COPIED = 6000, MAX_DEPTH = 4, MAX_STEP = 4, MAX_ACCESSES = 16 };
// Typical values: of the sizes that the loop runs along, and of any other.
enum { LONG = 1 << 20, SHORT = 3 };
// A loop of no more iterations than this is all edge.
enum { FEW = 16 };
// Bounds are made of numbers below this, so that they fit in i64.
#define TAME ((int64_t)1 << 52)

typedef LIST(Sym) Syms;

typedef struct Splitter {
    Builder builder;
    Inst *loop;
    Sym count; // The loop's, but not so far below 0 that a difference could overflow.
    LIST(Inst *) insts;
    LIST(const Atom *) atoms; // Operands first.
    Map seen, sizes;          // Sets of atoms: those that are listed, and those that are long.
    Map known, outcomes;      // In the middle: what atoms are, and how comparisons come out.
    Rewriter resolver;        // Applies `known`.
    Syms starts, ends;        // The middle lies within all of these.
    bool has_window;          // One of them comes from an inner loop's counter or count.
    bool has_long_work, has_moving_shape, checks_shapes;
} Splitter;

static Sym number(const Splitter *s, Int128 value) {
    return sym_constant(s->builder.function->syms, value);
}

static bool is_inside(const Splitter *s, const Atom *atom) {
    return atom->kind == ATOM_VARIABLE && block_contains(s->loop->body, atom->origin);
}

static const Inst *counted_by(const Atom *atom) {
    const Inst *origin = atom->origin;
    return origin && origin->op == OP_FOR ? origin : NULL;
}

static Sym resolved(Splitter *s, Sym a) { return s->resolver.apply(a, s->resolver.context); }

// ---- Surveying

static void list_atom(const Atom *atom, void *context) {
    Splitter *s = context;
    if (map_get(&s->seen, atom)) return;
    map_put(s->builder.arena, &s->seen, atom, atom);
    LIST_PUSH(s->builder.arena, s->atoms, atom);
}

static void list_atoms(Sym a, void *s) { sym_visit(a, list_atom, s); }

static void note_size(const Atom *atom, void *context) {
    Splitter *s = context;
    if (atom->kind == ATOM_VARIABLE) map_put(s->builder.arena, &s->sizes, atom, atom);
}

// In `N - K + 1` only `N` is long.
static void note_sizes(Splitter *s, Sym extent) {
    for (const Term *term = extent->terms; term < extent->terms + extent->term_count; term++)
        for (int i = 0; term->coefficient > 0 && i < term->degree; i++) {
            const Atom *atom = term->factors[i];
            note_size(atom, s);
            if (atom->kind != ATOM_VARIABLE && sym_depth(atom->self) <= MAX_DEPTH)
                note_sizes(s, atom->left);
        }
}

static void note_extent(Splitter *s, Sym extent) {
    s->has_long_work |= sym_range(extent).high > FEW;
    s->has_moving_shape |= sym_mentions(extent, s->loop->sym);
}

static bool survey(Splitter *s, const Block *block) {
    BLOCK_EACH (inst, block) {
        if (s->insts.count == MAX_INSTRUCTIONS) return false;
        LIST_PUSH(s->builder.arena, s->insts, inst);
        inst_each_sym(inst, list_atoms, s);
        for (int d = 0; d < inst->shape.rank; d++) note_extent(s, inst->shape.extents[d]);
        if (inst->op == OP_FOR) note_extent(s, inst->count);
        s->has_long_work |= inst->op == OP_LOOP;
        s->checks_shapes |= inst->op == OP_CHECK && inst->error == ERROR_SHAPE;
        if (inst->op == OP_BREAK && inst_loop(inst) == s->loop) return false;
        if (inst_accesses(inst)) {
            const View *view = inst->view;
            for (int d = 0; d < view->map.shape.rank; d++)
                note_extent(s, view->map.shape.extents[d]);
            for (int d = 0; d < view->map.source_rank; d++)
                if (sym_mentions(view->map.source[d].start, s->loop->sym))
                    note_sizes(s, view->frame->shape.extents[d]);
        }
        if (inst_owns_blocks(inst) && !survey(s, inst->body)) return false;
        if (inst->op == OP_IF && !survey(s, inst->otherwise)) return false;
    }
    return true;
}

// ---- Guessing

// A typical iteration: a quarter of the way in from one end, with the outer loops at one of theirs.
typedef struct Sample {
    Splitter *s;
    bool late, outer_late;
    int depth;
} Sample;

static Sym typical(Sample sample, Sym a);

static Sym typical_atom(const Atom *atom, void *context) {
    const Sample *sample = context;
    const Splitter *s = sample->s;
    if (atom->kind != ATOM_VARIABLE) return NULL;
    const Inst *loop = counted_by(atom);
    if (!loop || sample->depth > MAX_DEPTH) {
        int64_t value = map_get(&s->sizes, atom) ? LONG : SHORT;
        return number(s, value < atom->low ? atom->low : value > atom->high ? atom->high : value);
    }
    if (loop != s->loop && (!sample->outer_late || is_inside(s, atom))) return number(s, 0);
    Int128 count = typical(*sample, loop->count)->constant;
    return number(s, loop != s->loop ? count - 1 : count / 4 * (sample->late ? 3 : 1));
}

static Sym typical(Sample sample, Sym a) {
    sample.depth++;
    return sym_rewrite(a, typical_atom, &sample);
}

// The value that `a` has in every sample, or NULL.
static Sym usual(Splitter *s, Sym a) {
    Sym first = typical((Sample){s}, a);
    for (int i = 1; i < 4; i++)
        if (typical((Sample){s, i & 1, i >> 1}, a) != first) return NULL;
    return sym_is_constant(first, NULL) ? first : NULL;
}

// 1 if `a` is usually positive, -1 if negative, and otherwise 0.
static int usual_sign(Splitter *s, Sym a) {
    Sym sign = usual(s, sym_max(sym_min(a, number(s, 1)), number(s, -1)));
    return sign ? (int)sign->constant : 0;
}

// ---- Narrowing

typedef struct Inspection {
    const Splitter *s;
    const Atom *inner; // The latest variable of the loop's own.
    bool unsafe;       // Something may not be computed before the loop.
} Inspection;

static void inspect_atom(const Atom *atom, void *context) {
    Inspection *found = context;
    if (is_inside(found->s, atom) && (!found->inner || atom->id > found->inner->id))
        found->inner = atom;
    if (atom->kind == ATOM_DIV) found->unsafe |= sym_range(atom->right).low < 0;
}

static Inspection inspect(const Splitter *s, Sym a) {
    Inspection found = {s};
    sym_visit(a, inspect_atom, &found);
    return found;
}

// The least that `a` is over the inner loops, or NULL if that is not plain.
static Sym least_within(Splitter *s, Sym a) {
    for (const Atom *inner; (inner = inspect(s, a).inner);) {
        Sym step = sym_coefficient(a, inner->self);
        if (!counted_by(inner) || !step) return NULL;
        Interval sign = sym_range(step);
        if (sign.low < 0 && sign.high > 0) return NULL;
        Sym worst =
            sign.low >= 0 ? number(s, 0) : sym_add_int(resolved(s, counted_by(inner)->count), -1);
        a = sym_substitute(a, 1, &inner->self, &worst);
    }
    return a;
}

// An integer argument such as a radius may be of any size, and the middle is only for small ones.
static Sym tame_stand_in(const Atom *atom, void *context) {
    if (atom->kind != ATOM_VARIABLE || (atom->low >= -TAME && atom->high <= TAME)) return NULL;
    return sym_max(sym_min(atom->self, number(context, INT32_MAX)), number(context, INT32_MIN));
}

static void inspect_range(const Atom *atom, void *fits) {
    for (int i = 0; atom->kind != ATOM_VARIABLE && i < 2; i++) {
        Interval range = sym_range(i ? atom->right : atom->left);
        *(bool *)fits &= range.low >= INT64_MIN && range.high <= INT64_MAX;
    }
}

static bool is_tame(Splitter *s, Sym a) {
    a = sym_rewrite(a, tame_stand_in, s);
    bool fits = sym_range(a).low >= -TAME && sym_range(a).high <= TAME;
    sym_visit(a, inspect_range, &fits);
    return fits && !inspect(s, a).unsafe;
}

// Narrows the middle to where `a` is not negative, if it can.
static bool assume(Splitter *s, Sym a) {
    Sym counter = s->loop->sym, least = least_within(s, a);
    Sym coefficient = least ? sym_coefficient(least, counter) : NULL;
    int64_t step;
    if (!coefficient || !sym_is_constant(coefficient, &step) || !step || step > MAX_STEP ||
        step < -MAX_STEP)
        return false;
    Sym rest = sym_sub(least, sym_mul(coefficient, counter));
    if (!is_tame(s, rest)) return false;
    Sym steps = sym_div(rest, number(s, step < 0 ? -step : step));
    if (step > 0)
        LIST_PUSH(s->builder.arena, s->starts, sym_mul_int(steps, -1));
    else
        LIST_PUSH(s->builder.arena, s->ends, sym_add_int(steps, 1));
    s->has_window |= inspect(s, a).inner != NULL;
    return true;
}

// What an atom is in the middle, or NULL.
static Sym settle_atom(Splitter *s, const Atom *atom) {
    Sym counter = s->loop->sym, left = resolved(s, atom->left), right = resolved(s, atom->right);
    if (sym_mentions(left, counter) == sym_mentions(right, counter)) return NULL;
    if (atom->kind == ATOM_DIV) {
        Sym quotient = sym_mentions(left, counter) ? usual(s, sym_div(left, right)) : NULL;
        Sym rest = quotient ? sym_sub(left, sym_mul(quotient, right)) : NULL;
        return rest && assume(s, rest) && assume(s, sym_add_int(sym_sub(right, rest), -1))
                   ? quotient
                   : NULL;
    }
    Sym gap = sym_sub(left, right);
    int sign = atom->kind == ATOM_MIN || atom->kind == ATOM_MAX ? usual_sign(s, gap) : 0;
    Sym taken = (sign > 0) == (atom->kind == ATOM_MAX) ? left : right;
    // The other kind is a tile's extent, and the scheduler has a version for full tiles.
    return sign && sym_mentions(taken, counter) && assume(s, sym_mul_int(gap, sign)) ? taken : NULL;
}

// Only the conditions of branches and selections narrow the middle. A check is moved out instead.
static void settle_condition(Splitter *s, const Inst *inst, int depth) {
    if (inst->op == OP_AND || inst->op == OP_OR || inst->op == OP_NOT)
        for (int i = 0; depth < 2 * MAX_DEPTH && i < inst->operand_count; i++)
            settle_condition(s, inst->operands[i], depth + 1);
    Sym gap = simplify_gap(s->builder.function, inst);
    if (!gap || map_get(&s->outcomes, inst) || sym_depth(gap) > MAX_DEPTH) return;
    gap = resolved(s, gap);
    int sign = sym_mentions(gap, s->loop->sym) ? usual_sign(s, gap) : 0;
    bool includes_zero = inst->op == (sign > 0 ? OP_LT : OP_LE);
    if (!sign || !assume(s, sym_add_int(sym_mul_int(gap, sign), includes_zero - 1))) return;
    bool outcome = inst->op == OP_NE || (inst->op != OP_EQ && sign < 0);
    map_put(s->builder.arena, &s->outcomes, inst, number(s, outcome));
}

static void narrow(Splitter *s) {
    LIST_EACH (each, s->atoms) {
        const Atom *atom = *each;
        if (atom->kind == ATOM_VARIABLE || sym_depth(atom->self) > MAX_DEPTH) continue;
        int starts = s->starts.count, ends = s->ends.count;
        Sym value = settle_atom(s, atom);
        if (value)
            map_put(s->builder.arena, &s->known, atom, value);
        else
            s->starts.count = starts, s->ends.count = ends;
    }
    LIST_EACH (each, s->insts) {
        const Inst *inst = *each;
        for (int i = 0; inst->op != OP_CHECK && i < inst->operand_count; i++)
            if (inst->operands[i]->dtype == DTYPE_BOOL && inst->op != OP_AND && inst->op != OP_OR &&
                inst->op != OP_NOT)
                settle_condition(s, inst->operands[i], 0);
    }
    s->has_window |= s->has_moving_shape;
}

// ---- Splitting

typedef struct Taming {
    Splitter *s;
    Map stand_ins;
    Syms wild;
} Taming;

static void find_wild(const Atom *atom, void *context) {
    Taming *taming = context;
    if (!tame_stand_in(atom, taming->s) || map_get(&taming->stand_ins, atom)) return;
    map_put(taming->s->builder.arena, &taming->stand_ins, atom, atom);
    LIST_PUSH(taming->s->builder.arena, taming->wild, atom->self);
}

// The greatest or the least of `first` and `bounds`.
static Sym tightest(Taming *taming, Sym first, Syms bounds, bool greatest) {
    const Facts *facts = taming->s->loop->facts;
    Rewriter tame = sym_replacer(&taming->stand_ins);
    LIST_EACH (each, bounds) {
        Sym bound = tame.apply(*each, tame.context);
        Sym gain = greatest ? sym_sub(bound, first) : sym_sub(first, bound);
        if (prove_le(facts, gain, number(taming->s, 0)) == ANSWER_YES) continue;
        if (prove_le(facts, number(taming->s, 0), gain) == ANSWER_YES)
            first = bound;
        else
            first = (greatest ? sym_max : sym_min)(first, bound);
    }
    return first;
}

// Finds where the middle starts and ends. Where a variable is not tame, it is empty.
static void find_middle(Splitter *s, Map *stand_ins, Sym *start, Sym *end) {
    Builder *builder = &s->builder;
    Taming taming = {s};
    LIST_EACH (bound, s->starts) sym_visit(*bound, find_wild, &taming);
    LIST_EACH (bound, s->ends) sym_visit(*bound, find_wild, &taming);
    Inst *is_tame = NULL;
    LIST_EACH (wild, taming.wild) {
        Sym clamp = tame_stand_in(sym_atom(*wild), s);
        Sym tame = build_bind(builder, build_sym(builder, clamp), sym_atom(*wild)->name,
                              (int64_t)sym_range(clamp).low, (int64_t)sym_range(clamp).high);
        map_put(builder->arena, &taming.stand_ins, sym_atom(*wild), tame);
        Inst *same = BUILD(builder, OP_EQ, build_sym(builder, *wild), build_sym(builder, tame));
        is_tame = is_tame ? BUILD(builder, OP_AND, is_tame, same) : same;
    }
    *stand_ins = taming.stand_ins;
    *start = tightest(&taming, number(s, 0), s->starts, true);
    *end = tightest(&taming, s->count, s->ends, false);
    if (!is_tame) return;
    Inst *limit = BUILD(builder, OP_WHERE, is_tame, build_sym(builder, number(s, TAME)),
                        build_sym(builder, number(s, 0)));
    *end = sym_min(*end, build_bind(builder, limit, "limit", 0, TAME));
}

static void add_edge(Splitter *s, Sym start, Sym count) {
    if (prove_le(s->loop->facts, count, number(s, 0)) == ANSWER_YES) return;
    Inst *edge = build_part(&s->builder, s->loop, start, count, NULL, &(Map){0});
    edge->part = PART_EDGE;
    edge->interior = s->has_window || prove_at_most(s->loop->facts, count, FEW);
    edge->parallel &= !edge->interior || s->has_long_work;
}

typedef struct Composition {
    Rewriter first, second;
} Composition;

static Sym apply_both(Sym a, void *context) {
    const Composition *both = context;
    return both->second.apply(both->first.apply(a, both->first.context), both->second.context);
}

static Inst *add_parts(Splitter *s) {
    Inst *loop = s->loop;
    Map stand_ins, copies = {0};
    Sym start, end;
    find_middle(s, &stand_ins, &start, &end);
    if (prove_high(loop->facts, sym_sub(end, start)) < FEW / 2) return NULL;
    add_edge(s, number(s, 0), sym_min(start, s->count));
    Rewriter known = {apply_both, &(Composition){s->resolver, sym_replacer(&stand_ins)}};
    Inst *middle = build_part(&s->builder, loop, start, sym_sub(end, start), &known, &copies);
    LIST_EACH (inst, s->insts) {
        Sym outcome = map_get(&s->outcomes, *inst);
        Inst *copy = map_get(&copies, *inst);
        if (outcome) simplify_become_bool(copy, outcome->constant);
    }
    simplify_decide(s->builder.function, middle->body);
    middle->part = PART_MIDDLE;
    if (end != s->count) {
        Sym rest = sym_max(start, end);
        add_edge(s, rest, sym_sub(s->count, rest));
    }
    inst_remove(loop);
    return middle;
}

// Returns the middle, or NULL.
static Inst *split_loop(Splitting *splitting, Inst *loop) {
    Splitter s = {builder_before(splitting->kernel, loop), loop};
    s.resolver = sym_replacer(&s.known);
    Interval count = prove_bounds(loop->facts, loop->count);
    if (count.high <= FEW || !survey(&s, loop->body)) return NULL;
    s.count = count.low < -TAME ? sym_max(loop->count, number(&s, 0)) : loop->count;
    // Shapes that differ only at run time must not come to differ in the IR.
    if (s.has_moving_shape && s.checks_shapes) return NULL;
    note_sizes(&s, loop->count);
    narrow(&s);
    if (!s.starts.count && !s.ends.count) return NULL;
    if ((s.has_long_work && !s.has_window) || splitting->copied > MAX_COPIED) return NULL;
    splitting->copied += 2 * s.insts.count;
    return add_parts(&s);
}

// ---- Walking

typedef struct Order {
    const Inst *loop;
    bool matters;
} Order;

static void note_order(Inst *inst, void *context) {
    Order *order = context;
    bool jumps = inst_is_jump(inst);
    order->matters |= inst->op == OP_PRINT || (jumps && inst_loop(inst) == order->loop);
}

// A nest with edges in it does not become one stage, so its rows go to the threads as they are.
static void share_rows(Function *kernel, Inst *loop) {
    Order order = {loop};
    block_walk(loop->body, note_order, &order);
    loop->parallel =
        !order.matters && !analysis_conflicts(&(Independence){kernel, MAX_ACCESSES}, loop).count;
}

// Returns whether it split a loop. An edge stays as it is, and after the first round only a middle,
// or a loop in one, can have more to give.
static bool split_block(Splitting *splitting, const Block *block, bool in_middle) {
    bool any = false;
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        if (!inst_owns_blocks(inst) || inst->part == PART_EDGE) continue;
        bool is_middle = inst->part == PART_MIDDLE;
        Inst *middle = inst->op == OP_FOR && (is_middle || in_middle || !splitting->round)
                           ? split_loop(splitting, inst)
                           : NULL;
        if (middle) inst = middle;
        bool within = split_block(splitting, inst->body, in_middle || is_middle);
        if (inst->op == OP_IF) within |= split_block(splitting, inst->otherwise, in_middle);
        if (within && inst->op == OP_FOR && !inst->parallel) share_rows(splitting->kernel, inst);
        any |= middle || within;
    }
    return any;
}

bool simplify_split(Splitting *splitting) {
    bool any = split_block(splitting, splitting->kernel->body, false);
    splitting->round++;
    return any;
}
