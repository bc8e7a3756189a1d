// Runs the scalars that a ledger's charges depend on, and adds the charges up.
#include "interp/interp.h"
#include "traffic/count.h"

#include <string.h>

// A tally is three sums. The last counts the times that an amount had no upper bound.
enum { LEAST, MOST, OPEN, SUMS };

// A run this short that is not regular is gone through.
enum { SHORT_RUN = 8 };
enum { MANY_STEPS = 1 << 27, FEW_STEPS = 1 << 22 };

Ledger ledger_new(Arena *arena, const Function *kernel) {
    return (Ledger){arena, kernel, NEW_ARRAY(arena, Charge *, kernel->inst_count)};
}

void ledger_charge(Ledger *ledger, const Inst *inst, Count *total, int weight, const Shape *shape) {
    int tally = ledger->tallies.count - 1;
    while (tally >= 0 && ledger->tallies.items[tally] != total) tally--;
    if (tally < 0) {
        tally = ledger->tallies.count;
        LIST_PUSH(ledger->arena, ledger->tallies, total);
    }
    ledger->charges[inst->id] =
        MAKE(ledger->arena, Charge, inst, tally, weight, *shape, ledger->charges[inst->id]);
}

static _Noreturn void give_up(Walk *walk, const char *problem) {
    walk->outcome.problem = problem;
    longjmp(walk->stop, 1);
}

// a * b + c. The limit leaves room for differences, and for sums of totals.
static Int128 multiply_add(Walk *walk, Int128 a, Int128 b, Int128 c) {
    const Int128 limit = (Int128)1 << 110;
    Int128 result;
    if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ||
        result >= limit || result <= -limit)
        give_up(walk, "a count reaches 2**110");
    return result;
}

// Scalars.

static int64_t evaluate(Walk *walk, Sym sym);

static int64_t evaluate_atom(Walk *walk, const Atom *atom) {
    Cell *cell = survey_cell(walk, atom);
    if (atom->kind != ATOM_VARIABLE && cell->valued != walk->epoch) {
        walk->steps++;
        cell->value.integer =
            interp_atom(atom->kind, evaluate(walk, atom->left), evaluate(walk, atom->right));
        cell->valued = walk->epoch;
    }
    return (int64_t)cell->value.integer;
}

static int64_t evaluate(Walk *walk, Sym sym) {
    uint64_t sum = (uint64_t)sym->constant;
    for (int t = 0; t < sym->term_count; t++) {
        uint64_t product = (uint64_t)sym->terms[t].coefficient;
        for (int i = 0; i < sym->terms[t].degree; i++)
            product *= (uint64_t)evaluate_atom(walk, sym->terms[t].factors[i]);
        sum += product;
    }
    return (int64_t)sum;
}

static void bind(Walk *walk, Sym variable, Int128 value) {
    survey_cell(walk, sym_atom(variable))->value = constant_integer(value);
    walk->epoch++;
}

static Constant operand(const Walk *walk, const Inst *inst, int index) {
    return walk->values[inst->operands[index]->id].value;
}

static Constant compute(Walk *walk, const Inst *inst) {
    switch (inst->op) {
    case OP_CONSTANT: return inst->constant;
    case OP_SYM: return constant_integer(evaluate(walk, inst->sym));
    case OP_PARAMETER: return constant_decode(inst->dtype, walk->arguments[inst->index]);
    case OP_LOAD: return survey_cell(walk, inst_storage(inst))->value;
    default: break;
    }
    if (!op_is_elementwise(inst->op)) return operand(walk, inst, 0);
    Constant operands[3] = {0};
    for (int i = 0; i < inst->operand_count; i++) operands[i] = operand(walk, inst, i);
    return interp_scalar(inst, operands);
}

static _Noreturn void fail_check(Walk *walk, const Inst *check) {
    Text message = {.arena = walk->ledger->arena};
    text_print(&message, "%s%s", diagnostic_prefix(message.arena, check->error, check->span),
               check->texts[0]);
    for (int i = 1; i < check->operand_count; i++)
        text_print(&message, "%s%s", constant_format(message.arena, operand(walk, check, i)),
                   check->texts[i]);
    walk->outcome.failure = text_string(&message);
    longjmp(walk->stop, 1);
}

// Tallies.

static int sum_count(const Walk *walk) { return SUMS * walk->ledger->tallies.count; }

// Zeroed sets of tallies, one after another, which are the instruction's own.
static Int128 *spare_sums(Walk *walk, const Inst *inst, int sets) {
    Int128 **spare = &walk->spare[inst->id];
    if (!*spare)
        *spare = NEW_ARRAY(walk->ledger->arena, Int128, (MAX_DEGREE + 1) * sum_count(walk));
    walk->steps += sets * sum_count(walk) / 8;
    return memset(*spare, 0, sizeof(Int128) * (size_t)sets * (size_t)sum_count(walk));
}

static void blame(Walk *walk, const Inst *inst) {
    if (!walk->outcome.unknown) walk->outcome.unknown = inst;
}

static void pay(Walk *walk, const Charge *charge, Int128 *sums) {
    Int128 *tally = &sums[(ptrdiff_t)SUMS * charge->tally], amount = charge->weight;
    walk->steps++;
    if (charge->is_unknown) {
        blame(walk, charge->inst);
        tally[OPEN]++;
        return;
    }
    for (int axis = 0; axis < charge->shape.rank; axis++) {
        int64_t extent = evaluate(walk, charge->shape.extents[axis]);
        amount = multiply_add(walk, amount, extent < 0 ? 0 : extent, 0);
    }
    tally[MOST] = multiply_add(walk, amount, 1, tally[MOST]);
    if (!walk->marks[charge->inst->id].is_doubtful) tally[LEAST] += amount;
}

// For the body of a loop that runs any number of times.
static void leave_open(Walk *walk, const Block *block, Int128 *sums) {
    BLOCK_EACH (inst, block) {
        walk->steps++;
        for (const Charge *charge = walk->ledger->charges[inst->id]; charge; charge = charge->next)
            sums[(SUMS * charge->tally) + OPEN]++;
        if (inst_owns_blocks(inst)) leave_open(walk, inst->body, sums);
        if (inst->op == OP_IF) leave_open(walk, inst->otherwise, sums);
    }
}

// Control.

static Flow walk_block(Walk *walk, const Block *block, Int128 *sums);

static void walk_both(Walk *walk, const Inst *branch, Int128 *sums) {
    Int128 *taken = spare_sums(walk, branch, 2), *other = taken + sum_count(walk);
    walk_block(walk, branch->body, taken);
    walk_block(walk, branch->otherwise, other);
    for (int i = 0; i < sum_count(walk); i++) {
        if (taken[i] != other[i]) blame(walk, branch);
        bool wants_taken = (taken[i] < other[i]) == (i % SUMS == LEAST);
        sums[i] = multiply_add(walk, wants_taken ? taken[i] : other[i], 1, sums[i]);
    }
}

static Flow walk_iteration(Walk *walk, const Inst *loop, Run run, int64_t index, Int128 *sums) {
    bind(walk, loop->sym, run.first + (index * run.step));
    return walk_block(walk, loop->body, sums);
}

// The sum of a polynomial f from 0 to n - 1 is that of binomial(n, k + 1) times its kth difference
// at 0.
static void extrapolate(Walk *walk, const Inst *loop, Run run, int degree, Int128 *sums) {
    ptrdiff_t count = sum_count(walk);
    Int128 *samples = spare_sums(walk, loop, degree + 1);
    for (int k = 0; k <= degree; k++) walk_iteration(walk, loop, run, k, samples + (k * count));
    for (Int128 *f = samples; f < samples + count; f++) {
        for (int k = 1; k <= degree; k++)
            for (int at = degree; at >= k; at--) f[at * count] -= f[(at - 1) * count];
        int top = degree;
        while (top >= 0 && !f[top * count]) top--;
        Int128 binomial = 1, *sum = &sums[f - samples];
        for (int k = 0; k <= top; k++) {
            binomial = multiply_add(walk, binomial, run.count - k, 0) / (k + 1);
            *sum = multiply_add(walk, binomial, f[k * count], *sum);
        }
    }
}

// Returns whether it met a `break`. What is odd is most often the last iteration of the whole loop.
static bool walk_run(Walk *walk, const Inst *loop, Run run, bool is_whole, Int128 *sums) {
    int64_t period = 1;
    int degree = run.count > 2 ? probe_loop(walk, loop, run, &period) : IRREGULAR;
    if (degree <= MAX_DEGREE && degree < run.count) {
        extrapolate(walk, loop, run, degree, sums);
        return false;
    }
    if (run.count <= (is_whole ? 2 : SHORT_RUN)) {
        for (int64_t i = 0; i < run.count; i++)
            if (walk_iteration(walk, loop, run, i, sums) == FLOW_BREAK) return true;
        return false;
    }
    bool is_ordered = walk->marks[loop->id].is_ordered;
    if (period > 1 && period <= run.count / period && !is_ordered) {
        for (int64_t i = 0; i < period; i++) {
            Run part = {run.first + (i * run.step), run.step * period,
                        ((run.count - i - 1) / period) + 1};
            walk_run(walk, loop, part, false, sums);
        }
        return false;
    }
    int64_t cut = is_whole ? run.count - 1 : run.count / 2;
    Run rest = {run.first + (cut * run.step), run.step, run.count - cut};
    return walk_run(walk, loop, (Run){run.first, run.step, cut}, false, sums) ||
           walk_run(walk, loop, rest, false, sums);
}

static Flow walk_inst(Walk *walk, const Inst *inst, Int128 *sums) {
    if (walk->marks[inst->id].is_unknown) {
        if (inst->op == OP_IF) {
            walk_both(walk, inst, sums);
        } else {
            blame(walk, inst);
            leave_open(walk, inst->body, sums);
        }
        return FLOW_ONWARD;
    }
    switch (inst->op) {
    case OP_ALLOCATE: break;
    case OP_BIND: bind(walk, inst->sym, (int64_t)operand(walk, inst, 0).integer); break;
    case OP_STORE: survey_cell(walk, inst_storage(inst))->value = operand(walk, inst, 0); break;
    case OP_CHECK:
        if (!operand(walk, inst, 0).integer) fail_check(walk, inst);
        break;
    case OP_IF:
        return walk_block(walk, operand(walk, inst, 0).integer ? inst->body : inst->otherwise,
                          sums);
    case OP_FOR: walk_run(walk, inst, (Run){0, 1, evaluate(walk, inst->count)}, true, sums); break;
    case OP_LOOP:
        while (walk_block(walk, inst->body, sums) != FLOW_BREAK) continue;
        break;
    case OP_BREAK: return FLOW_BREAK;
    case OP_CONTINUE: return FLOW_CONTINUE;
    default: walk->values[inst->id].value = compute(walk, inst);
    }
    return FLOW_ONWARD;
}

static Flow walk_block(Walk *walk, const Block *block, Int128 *sums) {
    if (++walk->steps > (walk->manner == MANNER_THOROUGH ? MANY_STEPS : FEW_STEPS))
        give_up(walk, "its loops follow no pattern, and are too long to go through");
    BLOCK_EACH (inst, block) {
        const Mark *mark = &walk->marks[inst->id];
        if (!mark->is_busy) continue;
        if (mark->is_doubtful) blame(walk, inst_loop(inst));
        for (const Charge *charge = walk->ledger->charges[inst->id]; charge; charge = charge->next)
            pay(walk, charge, sums);
        walk->steps += mark->is_needed;
        Flow flow = mark->is_needed ? walk_inst(walk, inst, sums) : FLOW_ONWARD;
        if (flow != FLOW_ONWARD) return flow;
    }
    return FLOW_ONWARD;
}

static void walk_kernel(Walk *walk) {
    const Ledger *ledger = walk->ledger;
    Int128 *sums = NEW_ARRAY(ledger->arena, Int128, sum_count(walk));
    walk_block(walk, ledger->kernel->entry, sums);
    walk_block(walk, ledger->kernel->body, sums);
    bool is_exact = true;
    LIST_EACH (total, ledger->tallies) {
        **total = (Count){sums[LEAST], sums[MOST], sums[OPEN] > 0};
        is_exact &= count_is_exact(**total);
        sums += SUMS;
    }
    if (is_exact) walk->outcome.unknown = NULL;
}

Outcome ledger_settle(const Ledger *ledger, void *const *arguments, Manner manner) {
    Arena *arena = ledger->arena;
    int count = ledger->kernel->inst_count;
    Walk *walk =
        MAKE(arena, Walk, ledger, arguments, manner, NEW_ARRAY(arena, Mark, count),
             NEW_ARRAY(arena, Cell, count), .epoch = 1, .spare = NEW_ARRAY(arena, Int128 *, count));
    survey_run(walk);
    if (!setjmp(walk->stop)) walk_kernel(walk);
    return walk->outcome;
}
