// Translates stores. One whose place moves with every loop around it is a map. One that stays put
// along some loops must accumulate along them, in one of these ways:
//
//     t = t + v, t = maximum(t, v), ...         t = t + sum(v)
//     if c { t = v }, with one `v` for all      t = where(any(c), v, t)
//     if v > best { best = v; at = i }          a maximum, and the first place that has it
#include "transform/simplify_lift.h"

enum { MAX_TERMS = 8 };

// A store, and where it goes for all iterations.
typedef struct Goal {
    Inst *store;
    Place place;
    LoopSet still; // The loops along which it stays put.
} Goal;

// A masked store writes back what it does not change. Another thread may own those elements, if the
// mask told the race check anything.
static bool might_race(const Lifter *lifter, const Inst *store) {
    if (!lifter->mask.inst || store->facts == lifter->speculation->facts) return false;
    for (const Inst *loop = lifter->outline->root; (loop = inst_loop(loop));)
        if (loop->op == OP_FOR && loop->parallel) return true;
    return false;
}

static bool find_goal(Lifter *lifter, Inst *store, Goal *goal) {
    const Private *private = map_get(&lifter->privates, inst_storage(store));
    goal->store = store;
    if ((!private && might_race(lifter, store)) || !lift_place(lifter, store->view, &goal->place))
        return false;
    goal->still = lifter->open & ~goal->place.loops & ~(private ? private->around : 0);
    return true;
}

// Storage that was allocated under the present mask is of no interest outside it.
static Lifted mask_for(const Lifter *lifter, const Inst *store) {
    const Private *private = map_get(&lifter->privates, inst_storage(store));
    return private && private->mask == lifter->mask.inst ? (Lifted){0} : lifter->mask;
}

static Lifted select_if(Lifter *lifter, Lifted mask, Lifted value, Lifted otherwise) {
    return mask.inst ? LIFT(lifter, OP_WHERE, mask, value, otherwise) : value;
}

static bool write_if(Lifter *lifter, const Goal *goal, Lifted mask, Lifted value) {
    if (mask.inst)
        value = LIFT(lifter, OP_WHERE, mask, value, lift_load(lifter, goal->store->view));
    return lift_write(lifter, &goal->place, value, OP_NONE);
}

// Whether the axes of some loops give their iterations in the program's order.
static bool is_in_order(const Lifter *lifter, LoopSet loops) {
    return __builtin_popcount(loops) == 1 && !(loops & lifter->outline->backward);
}

// ---- Knowing an accumulator

static void enlist(Lifter *lifter, const Inst *access, const Accumulator *accumulator) {
    map_put(lifter->builder.arena, &lifter->accumulators, access, accumulator);
}

static void claim(Lifter *lifter, const Inst *value) {
    int *count = map_get(&lifter->claims, value);
    if (!count) count = NEW(lifter->builder.arena, int);
    map_put(lifter->builder.arena, &lifter->claims, value, count);
    ++*count;
}

bool lift_claims_hold(const Lifter *lifter) {
    LIST_EACH (inst, lifter->outline->insts) {
        const int *count = map_get(&lifter->claims, *inst);
        if (count && *count != outline_entry(lifter->outline, *inst)->uses) return false;
    }
    return true;
}

static bool block_writes(const Block *block, const Storage *storage);

static bool writes(const Inst *inst, const Storage *storage) {
    if (!inst_owns_blocks(inst)) return inst_writes(inst) && inst_storage(inst) == storage;
    return block_writes(inst->body, storage) ||
           (inst->op == OP_IF && block_writes(inst->otherwise, storage));
}

static bool block_writes(const Block *block, const Storage *storage) {
    BLOCK_EACH (inst, block)
        if (writes(inst, storage)) return true;
    return false;
}

// Whether `value` is what `view` holds just before `at`: a load of it in this iteration, or what an
// accumulation has just left there.
static bool is_contents(const Lifter *lifter, const Inst *value, const View *view, const Inst *at) {
    for (;;) {
        while (!at->previous && at->block->owner->op == OP_IF) at = at->block->owner;
        at = at->previous;
        if (!at) return false;
        if (at == value) return at->op == OP_LOAD && view_equal(at->view, view);
        if (!writes(at, view->frame->storage)) continue;
        const Accumulator *earlier = map_get(&lifter->accumulators, at);
        return earlier && earlier->combine && at->operands[0] == value &&
               view_equal(at->view, view);
    }
}

// `t + a - b`, taken apart.
typedef struct Sum {
    Op combine;
    int count, step_count;
    Inst *terms[MAX_TERMS];
    bool subtracted[MAX_TERMS];
    const Inst *steps[MAX_TERMS + 3]; // From `t` to what is stored.
} Sum;

static bool take_apart(const Lifter *lifter, const Inst *store, const Inst *value, int depth,
                       Sum *sum) {
    const Inst *narrow = value->op == OP_CONVERT ? value->operands[0] : value;
    if (!outline_entry(lifter->outline, value)) return false;
    if (depth && is_contents(lifter, narrow, store->view, store)) {
        sum->steps[sum->step_count++] = narrow;
        if (narrow != value) sum->steps[sum->step_count++] = value;
        return true;
    }
    if (depth == MAX_TERMS || (value->op == OP_SUB ? OP_ADD : value->op) != sum->combine)
        return false;
    for (int side = 0; side < (value->op == OP_SUB ? 1 : 2); side++) {
        if (!take_apart(lifter, store, value->operands[side], depth + 1, sum)) continue;
        sum->subtracted[sum->count] = value->op == OP_SUB;
        sum->terms[sum->count++] = value->operands[!side];
        sum->steps[sum->step_count++] = value;
        return true;
    }
    return false;
}

// Whether terms of the dtype `wide` may be combined in any order, though each partial result is
// stored as `kept`.
static bool may_reorder(const Lifter *lifter, Op combine, DType kept, DType wide) {
    Kind kind = dtype_kind(wide);
    if (kind != dtype_kind(kept) || dtype_bytes(wide) < dtype_bytes(kept)) return false;
    if (kind >= KIND_FLOAT && lifter->outline->strict_fp) return false;
    switch (combine) {
    case OP_MINIMUM:
    case OP_MAXIMUM: return kind == KIND_FLOAT || kept == wide;
    case OP_AND:
    case OP_OR: return true;
    case OP_MUL: return kind == KIND_INTEGER || (kind == KIND_FLOAT && kept == wide);
    case OP_ADD: return kind == KIND_INTEGER || dtype_bytes(kept) >= dtype_bytes(DTYPE_F32);
    default: return false;
    }
}

static bool find_sum(const Lifter *lifter, const Inst *store, Sum *sum) {
    const Inst *stored = store->operands[0];
    const Inst *value = stored->op == OP_CONVERT ? stored->operands[0] : stored;
    *sum = (Sum){value->op == OP_SUB ? OP_ADD : value->op};
    if (!may_reorder(lifter, sum->combine, stored->dtype, value->dtype) ||
        !take_apart(lifter, store, value, 0, sum))
        return false;
    if (stored != value) sum->steps[sum->step_count++] = stored;
    return true;
}

// ---- Sums

static bool lift_sum(Lifter *lifter, const Goal *goal, const Sum *sum) {
    const Inst *store = goal->store;
    const Accumulator *accumulator =
        MAKE(lifter->builder.arena, Accumulator, sum->combine, goal->still | goal->place.scattered);
    enlist(lifter, store, accumulator);
    if (sum->steps[0]->op == OP_LOAD) enlist(lifter, sum->steps[0], accumulator);
    for (int i = 0; i < sum->step_count; i++) claim(lifter, sum->steps[i]);

    Lifted terms = lift_operand(lifter, sum->terms[0]);
    for (int i = 1; i < sum->count; i++)
        terms = LIFT(lifter, sum->subtracted[i] == sum->subtracted[0] ? sum->combine : OP_SUB,
                     terms, lift_operand(lifter, sum->terms[i]));
    DType dtype = sum->terms[0]->dtype, kept = store->view->frame->dtype;
    Constant nothing = op_identity(sum->combine, dtype);
    if (sum->combine == OP_ADD && dtype_kind(dtype) == KIND_FLOAT && !sum->subtracted[0])
        nothing = constant_float(-0.0);
    terms =
        select_if(lifter, mask_for(lifter, store), terms, lift_constant(lifter, dtype, nothing));
    Lifted total = lift_reduce(lifter, sum->combine, terms, goal->still);
    Op op = sum->subtracted[0] ? OP_SUB : sum->combine;
    if (goal->place.count) return lift_write(lifter, &goal->place, total, op);
    Lifted old = lift_convert(lifter, lift_load(lifter, store->view), dtype);
    return lift_write(lifter, &goal->place,
                      lift_convert(lifter, LIFT(lifter, op, old, total), kept), OP_NONE);
}

// ---- Contests

// `best < v` or `v < best`, perhaps with equality, where `store` writes `v` over `best`.
typedef struct Contest {
    const Inst *test, *best;
    Inst *value;
    Op combine;
} Contest;

static bool find_contest(const Lifter *lifter, const Inst *test, const Inst *store, Inst *value,
                         Contest *contest) {
    if (test->op != OP_LT && test->op != OP_LE) return false;
    int side = test->operands[0] == value;
    *contest = (Contest){test, test->operands[side], value, side ? OP_MINIMUM : OP_MAXIMUM};
    return test->operands[!side] == value && contest->best->op == OP_LOAD &&
           is_contents(lifter, contest->best, store->view, store) &&
           may_reorder(lifter, contest->combine, value->dtype, value->dtype);
}

// What a contest comes to.
typedef struct Outcome {
    const Accumulator *accumulator;
    Lifted best, wins; // The best of the new values, and whether that beats the old one.
} Outcome;

// A comparison with NaN is false, so NaN never wins, and is never beaten.
static Outcome decide(Lifter *lifter, const Goal *goal, const Contest *contest) {
    Outcome outcome = {MAKE(lifter->builder.arena, Accumulator, .free = goal->still)};
    enlist(lifter, goal->store, outcome.accumulator);
    enlist(lifter, contest->best, outcome.accumulator);
    lifter->reduces = true;
    claim(lifter, contest->test);
    claim(lifter, contest->best);
    DType dtype = contest->value->dtype;
    Lifted value = lift_operand(lifter, contest->value);
    Lifted worst = lift_constant(lifter, dtype, op_identity(contest->combine, dtype));
    if (dtype_kind(dtype) == KIND_FLOAT)
        value = LIFT(lifter, OP_WHERE, LIFT(lifter, OP_EQ, value, value), value, worst);
    value = select_if(lifter, mask_for(lifter, goal->store), value, worst);
    outcome.best = lift_reduce(lifter, contest->combine, value, goal->still);
    Lifted old = lift_load(lifter, goal->store->view);
    outcome.wins = contest->combine == OP_MAXIMUM
                       ? LIFT(lifter, contest->test->op, old, outcome.best)
                       : LIFT(lifter, contest->test->op, outcome.best, old);
    return outcome;
}

// The iteration that won last: the first with the best value, or the last if a tie wins too.
static Lifted find_winner(Lifter *lifter, const Goal *goal, const Contest *contest,
                          Outcome *outcome) {
    Op combine = contest->test->op == OP_LT ? OP_MINIMUM : OP_MAXIMUM;
    int loop = __builtin_ctz(goal->still);
    DType dtype = sym_range(lifter->extents[loop]).high <= INT32_MAX ? DTYPE_I32 : DTYPE_I64;
    Lifted nobody = lift_constant(lifter, dtype, op_identity(combine, dtype));
    Lifted ties = LIFT(lifter, OP_EQ, lift_operand(lifter, contest->value), outcome->best);
    Lifted counter = lift_convert(lifter, lift_counter(lifter, loop), dtype);
    Lifted entrants = select_if(lifter, mask_for(lifter, goal->store),
                                LIFT(lifter, OP_WHERE, ties, counter, nobody), nobody);
    Lifted winner = lift_reduce(lifter, combine, entrants, goal->still);
    if (combine == OP_MAXIMUM)
        outcome->wins = LIFT(lifter, OP_AND, outcome->wins, LIFT(lifter, OP_NE, winner, nobody));
    return lift_convert(lifter, winner, DTYPE_I64);
}

// Stores what the winning iteration would: its counter, or something made of that.
static bool record_winner(Lifter *lifter, Inst *store, const Goal *best, const Outcome *outcome,
                          Lifted winner) {
    const Inst *stored = store->operands[0];
    const Inst *index = stored->op == OP_CONVERT ? stored->operands[0] : stored;
    Goal goal;
    if (index->op != OP_SYM || !find_goal(lifter, store, &goal) || goal.place.count ||
        goal.still != best->still || inst_storage(store) == inst_storage(best->store) ||
        mask_for(lifter, store).inst != mask_for(lifter, best->store).inst)
        return false;
    enlist(lifter, store, MAKE(lifter->builder.arena, Accumulator, .free = goal.still));
    const Atom *counter = sym_atom(lifter->outline->loops[__builtin_ctz(goal.still)]->sym);
    lift_remember(lifter, &lifter->variables, counter, winner);
    Lifted value = lift_convert(lifter, lift_integer(lifter, index->sym), stored->dtype);
    map_put(lifter->builder.arena, &lifter->variables, counter, NULL);
    return !(value.loops & goal.still) && write_if(lifter, &goal, outcome->wins, value);
}

static bool find_branch_contest(Lifter *lifter, const Inst *branch, Goal *goal, Contest *contest) {
    if (branch->otherwise->first) return false;
    BLOCK_EACH (inst, branch->body)
        if (inst->op == OP_STORE &&
            find_contest(lifter, branch->operands[0], inst, inst->operands[0], contest))
            return find_goal(lifter, inst, goal) && goal->still && !goal->place.count;
    return false;
}

bool lift_is_contest(Lifter *lifter, const Inst *branch) {
    return find_branch_contest(lifter, branch, &(Goal){0}, &(Contest){0});
}

bool lift_contest(Lifter *lifter, Inst *branch) {
    Goal goal;
    Contest contest;
    if (!find_branch_contest(lifter, branch, &goal, &contest)) return false;
    Outcome outcome = decide(lifter, &goal, &contest);
    Lifted winner = {0};
    BLOCK_EACH (inst, branch->body) {
        if (inst == goal.store || !inst_is_statement(inst)) continue;
        if (inst->op != OP_STORE || !is_in_order(lifter, goal.still)) return false;
        if (!winner.inst) winner = find_winner(lifter, &goal, &contest, &outcome);
        if (!winner.inst || !record_winner(lifter, inst, &goal, &outcome, winner)) return false;
    }
    return outcome.wins.inst && write_if(lifter, &goal, outcome.wins, outcome.best);
}

// `best = where(v > best, v, best)`.
static bool lift_choice(Lifter *lifter, const Goal *goal) {
    const Inst *choice = goal->store->operands[0];
    Contest contest;
    if (choice->op != OP_WHERE ||
        !find_contest(lifter, choice->operands[0], goal->store, choice->operands[1], &contest) ||
        choice->operands[2] != contest.best)
        return false;
    claim(lifter, choice);
    claim(lifter, contest.best);
    Outcome outcome = decide(lifter, goal, &contest);
    return outcome.wins.inst && write_if(lifter, goal, outcome.wins, outcome.best);
}

// ---- Stores

static bool lift_goal(Lifter *lifter, const Goal *goal) {
    Inst *store = goal->store;
    LoopSet scattered = goal->place.scattered;
    Lifted value = lift_operand(lifter, store->operands[0]), mask = mask_for(lifter, store);
    if (!goal->still && !scattered) return write_if(lifter, goal, mask, value);
    lifter->reduces |= goal->still != 0;
    Sum sum;
    if (find_sum(lifter, store, &sum)) return lift_sum(lifter, goal, &sum);
    if (value.loops & goal->still) return !scattered && lift_choice(lifter, goal);

    if (scattered && (mask.inst || goal->still || !is_in_order(lifter, scattered))) return false;
    if (!mask.inst && !lifter->guarded) return false;
    enlist(lifter, store,
           MAKE(lifter->builder.arena, Accumulator, .free = goal->still | scattered));
    if (!mask.inst) return write_if(lifter, goal, mask, value);
    mask = lift_reduce(lifter, OP_OR, mask, goal->still);
    return mask.inst && write_if(lifter, goal, mask, value);
}

bool lift_store(Lifter *lifter, Inst *store) {
    Private *private = map_get(&lifter->privates, inst_storage(store));
    if (lifter->testing && !private) return true;
    // A test may depend on a private value, but not on one that is being accumulated.
    Goal goal;
    bool lifted = !lifter->mask_unknown && find_goal(lifter, store, &goal) &&
                  !(lifter->testing && goal.still) && lift_goal(lifter, &goal);
    if (private && !lifted) private->contents = (Lifted){0};
    return lifted || lifter->testing;
}
