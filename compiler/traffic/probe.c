// Looks at many iterations of a loop at once, to bound the degree of what they are charged.
//
// It follows the iteration's number, and the variable of each inner loop whose length depends on
// that. A `minimum`, a quotient or a branch that depends on those must go one way throughout.
// Whatever depends on none of them has degree 0, however intricate it is.
#include "traffic/count.h"

typedef struct Probe {
    Walk *walk;
    uint64_t began;           // A cell that was formed before this epoch has its walk's value.
    Form lasts[PROBE_LEVELS]; // Each followed variable runs from 0 to this.
    int levels;
    bool may_break, may_store;
    int64_t period;
    Flow flow;
} Probe;

#define SLOPE_LIMIT ((Int128)1 << 62)

static int larger(int a, int b) { return a > b ? a : b; }

static bool is_point(Interval range) {
    return range.low == range.high && integer_magnitude(range.low) < INTERVAL_INFINITY;
}

static Form form_within(Interval range, int degree) {
    if (degree > MAX_DEGREE) degree = IRREGULAR;
    return (Form){.rest = range, .degree = is_point(range) ? 0 : degree};
}

static Form form_of(Int128 value) { return form_within(interval_of(value), 0); }

static int degree_of(const Form *a) {
    for (int k = 0; k < PROBE_LEVELS; k++)
        if (a->slopes[k]) return larger(a->degree, 1);
    return a->degree;
}

// Some function of `a` and `b` that is no polynomial.
static Form opaque(Interval range, const Form *a, const Form *b) {
    return form_within(range, degree_of(a) || degree_of(b) ? IRREGULAR : 0);
}

// a + factor * b
static Form add(Form a, Int128 factor, Form b) {
    Interval rest = interval_add(a.rest, interval_mul(interval_of(factor), b.rest));
    Form sum = form_within(rest, larger(a.degree, b.degree));
    for (int k = 0; k < PROBE_LEVELS; k++) {
        bool fits = !b.slopes[k] || integer_magnitude(factor) < SLOPE_LIMIT;
        if (fits) sum.slopes[k] = a.slopes[k] + (factor * b.slopes[k]);
        if (!fits || integer_magnitude(sum.slopes[k]) >= SLOPE_LIMIT)
            return opaque(INTERVAL_ALL, &a, &b);
    }
    return sum;
}

// Puts each variable at one of its ends, from the innermost out.
static Interval extreme(const Probe *probe, Form a, int direction) {
    for (int k = probe->levels - 1; k >= 0; k--) {
        Int128 slope = a.slopes[k];
        a.slopes[k] = 0;
        if (slope * direction > 0) a = add(a, slope, probe->lasts[k]);
    }
    return a.rest;
}

static Interval range_of(const Probe *probe, Form a) {
    return (Interval){extreme(probe, a, -1).low, extreme(probe, a, 1).high};
}

static bool is_constant(const Form *a) { return !degree_of(a) && is_point(a->rest); }

static Form multiply(const Probe *probe, Form a, Form b) {
    if (is_constant(&a)) return add(form_of(0), a.rest.low, b);
    if (is_constant(&b)) return add(form_of(0), b.rest.low, a);
    return form_within(interval_mul(range_of(probe, a), range_of(probe, b)),
                       degree_of(&a) + degree_of(&b));
}

static Form choose(const Probe *probe, bool wants_larger, Form a, Form b) {
    Form excess = add(a, -1, b);
    Interval range = range_of(probe, excess);
    if (range.low >= 0) return wants_larger ? a : b;
    if (range.high <= 0) return wants_larger ? b : a;
    Interval (*pick)(Interval, Interval) = wants_larger ? interval_max : interval_min;
    if (degree_of(&b) && !degree_of(&excess))
        return add(b, 1, form_within(pick(range, interval_of(0)), 0));
    return opaque(pick(range_of(probe, a), range_of(probe, b)), &a, &b);
}

// `b` is not negative.
static Form divide(Probe *probe, Form a, Form b) {
    Form rough = opaque(interval_div(range_of(probe, a), range_of(probe, b)), &a, &b);
    if (!rough.degree || a.degree || !is_constant(&b) || b.rest.low <= 0) return rough;
    Int128 divisor = b.rest.low, period = divisor / integer_gcd(a.slopes[0], divisor);
    if (period > 1 && (probe->period == 1 || period < probe->period))
        probe->period = (int64_t)period;
    Form exact = form_within(interval_div(a.rest, b.rest), 0);
    for (int k = 0; k < PROBE_LEVELS; k++) {
        if (a.slopes[k] % divisor) return rough;
        exact.slopes[k] = a.slopes[k] / divisor;
    }
    return exact;
}

// Whether `a` is from `low` to `high`, as 0 or 1.
static Form is_between(const Probe *probe, Form a, Int128 low, Int128 high) {
    Interval range = range_of(probe, a);
    if (range.low >= low && range.high <= high) return form_of(1);
    if (range.high < low || range.low > high) return form_of(0);
    return opaque((Interval){0, 1}, &a, &a);
}

// Values.

static Form form_in(const Probe *probe, const Cell *cell) {
    if (cell->formed >= probe->began) return cell->form;
    return cell->value.kind <= KIND_INTEGER ? form_of(cell->value.integer)
                                            : form_within(INTERVAL_ALL, 0);
}

static void set_form(Probe *probe, Cell *cell, Form form) {
    cell->form = form;
    cell->formed = probe->walk->epoch;
}

static void bind(Probe *probe, Sym variable, Form form) {
    probe->walk->epoch++;
    set_form(probe, survey_cell(probe->walk, sym_atom(variable)), form);
}

static Form form_of_sym(Probe *probe, Sym sym);

static Form form_of_atom(Probe *probe, const Atom *atom) {
    Cell *cell = survey_cell(probe->walk, atom);
    if (atom->kind == ATOM_VARIABLE || cell->formed == probe->walk->epoch)
        return form_in(probe, cell);
    Form a = form_of_sym(probe, atom->left), b = form_of_sym(probe, atom->right);
    set_form(probe, cell,
             atom->kind == ATOM_SUM       ? add(a, 1, b)
             : atom->kind == ATOM_PRODUCT ? multiply(probe, a, b)
             : atom->kind == ATOM_DIV     ? divide(probe, a, b)
                                          : choose(probe, atom->kind == ATOM_MAX, a, b));
    return cell->form;
}

static Form form_of_sym(Probe *probe, Sym sym) {
    Form sum = form_of(sym->constant);
    for (int t = 0; t < sym->term_count; t++) {
        const Term *term = &sym->terms[t];
        Form product = form_of_atom(probe, term->factors[0]);
        for (int i = 1; i < term->degree; i++)
            product = multiply(probe, product, form_of_atom(probe, term->factors[i]));
        sum = add(sum, term->coefficient, product);
        probe->walk->steps += 4;
    }
    return sum;
}

static Form operand(const Probe *probe, const Inst *inst, int index) {
    if (index >= inst->operand_count) return form_of(0);
    return form_in(probe, &probe->walk->values[inst->operands[index]->id]);
}

// An operation on integers or bools, as if nothing wrapped. False if it is not one of these.
static bool apply(Probe *probe, const Inst *inst, Form *result) {
    const Int128 far = INTERVAL_INFINITY;
    Form a = operand(probe, inst, 0), b = operand(probe, inst, 1), excess = add(a, -1, b);
    switch (inst->op) {
    case OP_CONVERT: *result = a; return true;
    case OP_ADD:
    case OP_ADD_FITS: *result = add(a, 1, b); return true;
    case OP_SUB:
    case OP_SUB_FITS: *result = excess; return true;
    case OP_MUL:
    case OP_MUL_FITS: *result = multiply(probe, a, b); return true;
    case OP_NEG: *result = add(b, -1, a); return true;
    case OP_ABS: *result = choose(probe, true, a, add(b, -1, a)); return true;
    case OP_FLOOR_DIV:
    case OP_MOD:
        if (range_of(probe, b).low <= 0) return false;
        *result = divide(probe, a, b);
        if (inst->op == OP_MOD) *result = add(a, -1, multiply(probe, b, *result));
        return true;
    case OP_MINIMUM:
    case OP_MAXIMUM: *result = choose(probe, inst->op == OP_MAXIMUM, a, b); return true;
    case OP_AND:
    case OP_OR: *result = choose(probe, inst->op == OP_OR, a, b); return inst->dtype == DTYPE_BOOL;
    case OP_NOT: *result = add(form_of(1), -1, a); return inst->dtype == DTYPE_BOOL;
    case OP_LT: *result = is_between(probe, excess, -far, -1); return true;
    case OP_LE: *result = is_between(probe, excess, -far, 0); return true;
    case OP_EQ: *result = is_between(probe, excess, 0, 0); return true;
    case OP_NE: *result = add(form_of(1), -1, is_between(probe, excess, 0, 0)); return true;
    case OP_WHERE: *result = a.rest.low ? b : operand(probe, inst, 2); return is_constant(&a);
    default: return false;
    }
}

static Form compute(Probe *probe, const Inst *inst) {
    Interval whole = dtype_range(inst->dtype);
    if (inst->op == OP_SYM) return form_of_sym(probe, inst->sym);
    if (inst->op == OP_CONSTANT) return form_in(probe, &(Cell){.value = inst->constant});
    if (inst->op == OP_LOAD) return form_in(probe, survey_cell(probe->walk, inst_storage(inst)));

    bool is_whole = dtype_kind(inst->dtype) <= KIND_INTEGER, varies = false;
    for (int i = 0; i < inst->operand_count; i++) {
        Form form = operand(probe, inst, i);
        is_whole &= dtype_kind(inst->operands[i]->dtype) <= KIND_INTEGER;
        varies |= degree_of(&form) > 0;
    }
    Form result;
    if (is_whole && apply(probe, inst, &result)) {
        if (inst->op == OP_ADD_FITS || inst->op == OP_SUB_FITS || inst->op == OP_MUL_FITS)
            return is_between(probe, result, INT64_MIN, INT64_MAX);
        if (is_between(probe, result, whole.low, whole.high).rest.low) return result;
    }
    return form_within(whole, varies ? IRREGULAR : 0);
}

// Statements. Each gives the degree of what it is charged.

static int probe_block(Probe *probe, const Block *block);

static int probe_body(Probe *probe, const Inst *loop, Form variable, bool is_followed) {
    bool may_break = probe->may_break, may_store = probe->may_store;
    probe->may_break = !is_followed;
    probe->may_store &= !is_followed;
    if (loop->op == OP_FOR) bind(probe, loop->sym, variable);
    int degree = probe_block(probe, loop->body);
    probe->may_break = may_break, probe->may_store = may_store, probe->flow = FLOW_ONWARD;
    return degree;
}

static int follow(Probe *probe, const Inst *loop, Form last) {
    Form variable = form_of(0);
    variable.slopes[probe->levels] = 1;
    probe->lasts[probe->levels++] = last;
    int degree = probe_body(probe, loop, variable, true);
    probe->levels--;
    return degree + 1;
}

static int probe_for(Probe *probe, const Inst *loop) {
    Form last = add(form_of_sym(probe, loop->count), -1, form_of(1));
    Interval range = range_of(probe, last);
    if (range.high < 0) return 0;
    if (!degree_of(&last))
        return probe_body(probe, loop, form_within((Interval){0, range.high}, 0), false);
    if (degree_of(&last) > 1 || range.low < -1 || probe->levels == PROBE_LEVELS) return IRREGULAR;
    int degree = follow(probe, loop, last);
    if (degree < IRREGULAR || range.low < 0) return degree;
    // The last iteration, which has the ragged tile or the diagonal, may be regular by itself.
    degree = follow(probe, loop, add(last, -1, form_of(1)));
    return degree < IRREGULAR ? larger(degree, probe_body(probe, loop, last, true)) : degree;
}

static bool is_idle(const Probe *probe, const Block *block) {
    BLOCK_EACH (inst, block)
        if (probe->walk->marks[inst->id].is_busy) return false;
    return true;
}

static int probe_if(Probe *probe, const Inst *branch) {
    bool is_unknown = probe->walk->marks[branch->id].is_unknown;
    if (!is_unknown) {
        Form test = operand(probe, branch, 0);
        if (degree_of(&test)) return IRREGULAR;
        if (is_constant(&test))
            return probe_block(probe, test.rest.low ? branch->body : branch->otherwise);
    }
    int degree = probe_block(probe, branch->body);
    probe->flow = FLOW_ONWARD;
    degree = larger(degree, probe_block(probe, branch->otherwise));
    probe->flow = FLOW_ONWARD;
    // The larger of two polynomials is none.
    bool compares =
        is_unknown && !is_idle(probe, branch->body) && !is_idle(probe, branch->otherwise);
    return compares && degree ? IRREGULAR : degree;
}

static int probe_inst(Probe *probe, const Inst *inst) {
    Walk *walk = probe->walk;
    if (inst->op == OP_IF) return probe_if(probe, inst);
    if (walk->marks[inst->id].is_unknown) return 0;
    Form first = operand(probe, inst, 0);
    switch (inst->op) {
    case OP_FOR: return probe_for(probe, inst);
    case OP_LOOP: return probe_body(probe, inst, first, false);
    case OP_BIND: bind(probe, inst->sym, first); return 0;
    case OP_CHECK: return degree_of(&first) ? IRREGULAR : 0;
    case OP_CONTINUE: probe->flow = FLOW_CONTINUE; return 0;
    case OP_BREAK: probe->flow = FLOW_BREAK; return probe->may_break ? 0 : IRREGULAR;
    // An iteration may have a `var` of its own, which takes the same course in all of them.
    case OP_ALLOCATE:
        set_form(probe, survey_cell(walk, inst->storage),
                 form_within(dtype_range(inst->storage->frame->dtype), 0));
        return 0;
    case OP_STORE: {
        bool is_own = survey_cell(walk, inst_storage(inst))->formed >= probe->began;
        return is_own && probe->may_store && !degree_of(&first) ? 0 : IRREGULAR;
    }
    default: set_form(probe, &walk->values[inst->id], compute(probe, inst)); return 0;
    }
}

static int probe_charge(Probe *probe, const Charge *charge) {
    int degree = 0;
    for (int axis = 0; axis < charge->shape.rank && !charge->is_unknown; axis++) {
        Form extent = form_of_sym(probe, charge->shape.extents[axis]);
        if (probe->walk->marks[charge->inst->id].is_guessed)
            extent = choose(probe, true, extent, form_of(0));
        degree += degree_of(&extent);
    }
    return degree;
}

static int probe_block(Probe *probe, const Block *block) {
    Walk *walk = probe->walk;
    int degree = 0;
    BLOCK_EACH (inst, block) {
        for (const Charge *charge = walk->ledger->charges[inst->id]; charge; charge = charge->next)
            degree = larger(degree, probe_charge(probe, charge));
        if (walk->marks[inst->id].is_needed) {
            walk->steps += 8;
            degree = larger(degree, probe_inst(probe, inst));
        }
        if (degree > MAX_DEGREE) return IRREGULAR;
        if (probe->flow != FLOW_ONWARD) break;
    }
    return degree;
}

int probe_loop(Walk *walk, const Inst *loop, Run run, int64_t *period) {
    Probe probe = {walk, ++walk->epoch,     {form_of(run.count - 1)},
                   1,    .may_store = true, .period = 1};
    Form variable = form_of(run.first);
    variable.slopes[0] = run.step;
    bind(&probe, loop->sym, variable);
    int degree = probe_block(&probe, loop->body);
    *period = probe.period;
    return degree;
}
