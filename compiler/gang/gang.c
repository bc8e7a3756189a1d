// Widens control flow. A branch or a loop that all lanes take alike stays as it is. Any other runs
// for as long as some lane needs it, with the rest masked:
//
//     repeat {                      live = the active lanes
//         if c { break }            repeat {
//         n = n + 1         ->          live &= not c
//     }                                 if none of live { break }
//                                       n = where(live, n + 1, n)
//                                   }
//
// A lane that fails retires with those above it. The lower ones go on, since one of them may fail
// later, and the gang returns the last error once they are done. That makes masks of everything
// after a check. So where a gang may run twice, the full ones just hand over to the code for the
// rest.
#include "gang/widener.h"

// A loop that is being widened.
typedef struct Round {
    struct Round *outer; // NULL for the gang's own.
    Region *live;        // The lanes that are still in the loop,
    Region *busy;        // and those that are still in this round of it.
} Round;

static void widen_block(Widener *w, const LoopBlock *block);

static const Trait *trait(const Widener *w, const LoopInst *inst) {
    return trait_of(&w->traits, inst);
}

// Whether some lanes may retire in `inst`.
static bool retires(const Widener *w, const LoopInst *inst) {
    return trait(w, inst)->fails && !w->again;
}

// Whether it is better to run a block from `first` on than to ask if any lane needs it.
static bool is_light(const Widener *w, const LoopBlock *block, int first) {
    int weight = 0, most = w->target->tuning.unguarded_cost;
    for (int i = first; i < block->insts.count && weight <= most; i++)
        weight += trait(w, block->insts.items[i])->weight;
    return weight <= most;
}

static LoopInst *open_if_active(Widener *w) {
    return loop_open_if(w->builder, mask_any(w, region_mask(w, w->region)));
}

static void break_if_idle(Widener *w) {
    open_if_active(w);
    loop_open_else(w->builder);
    loop_append(w->builder, LOOP_BREAK, LOOP_VOID, 0, NULL);
    loop_close(w->builder);
}

// The last region that a jump leaves.
static Region *jump_target(const Widener *w, const LoopInst *jump) {
    if (jump->kind == LOOP_BREAK) return w->round->live;
    return jump->kind == LOOP_CONTINUE ? w->round->busy : NULL;
}

static void widen_arm(Widener *w, const LoopBlock *block, Vectors taken, bool unlikely) {
    if (!block->insts.count) return;
    if (jump_target(w, block->insts.items[0]) == w->region) {
        region_narrow(w, w->region, mask_not(w, taken));
        return;
    }
    Region region;
    region_enter(w, &region, mask_and(w, region_mask(w, w->region), taken));
    bool guarded = !is_light(w, block, 0);
    if (guarded) open_if_active(w)->unlikely = unlikely;
    widen_block(w, block);
    if (guarded) loop_close(w->builder);
    w->region = region.outer;
}

static void widen_if(Widener *w, const LoopInst *inst) {
    if (trait(w, inst->operands[0])->varies) {
        Vectors taken = mask_from(w, wide_vectors(w, inst->operands[0]));
        widen_arm(w, inst->body, taken, inst->unlikely);
        widen_arm(w, inst->otherwise, mask_not(w, taken), false);
        return;
    }
    loop_open_if(w->builder, wide_of(w, inst->operands[0]).scalar)->unlikely = inst->unlikely;
    widen_block(w, inst->body);
    loop_open_else(w->builder);
    widen_block(w, inst->otherwise);
    loop_close(w->builder);
}

// Returns whether the lanes have ends of their own.
static bool open_for(Widener *w, const LoopInst *loop) {
    LoopBuilder *builder = w->builder;
    LoopInst *from = wide_of(w, loop->operands[0]).scalar,
             *step = wide_of(w, loop->operands[2]).scalar;
    bool ragged = trait(w, loop->operands[1])->varies;
    LoopInst *to = ragged ? wide_arithmetic(w, OP_SUB, loop_integer(builder, INT64_MAX), step)
                          : wide_of(w, loop->operands[1]).scalar;
    LoopInst *counter = loop_open_for(builder, from, to, step);
    wide_define(w, loop, (Wide){counter});
    if (!ragged) return false;
    Vectors within = wide_vectors(w, loop->operands[1]);
    EACH_COPY (c, w) within.of[c] = loop_binary(builder, OP_LT, counter, within.of[c]);
    region_narrow(w, w->region, mask_from(w, within));
    return true;
}

// A few rounds are written out, so that the small tensors that they index can be in registers.
static bool unroll(Widener *w, const LoopInst *loop) {
    const Trait *t = trait(w, loop);
    if (loop->kind != LOOP_FOR || !w->whole || t->parts || t->leaves || retires(w, loop))
        return false;
    Int128 bounds[3];
    for (int i = 0; i < 3; i++) {
        const LoopInst *bound = wide_of(w, loop->operands[i]).scalar;
        if (bound->kind != LOOP_CONSTANT) return false;
        bounds[i] = bound->constant.integer;
    }
    Int128 rounds = (bounds[1] - bounds[0] + bounds[2] - 1) / bounds[2];
    if (rounds > w->target->tuning.gang_unroll ||
        rounds * w->repeats * (t->ends[0] - t->position) > w->target->tuning.unrolled_cost)
        return false;
    int repeats = w->repeats;
    for (Int128 i = bounds[0]; i < bounds[1]; i += bounds[2]) {
        w->repeats = repeats * (int)rounds;
        wide_define(w, loop, (Wide){loop_integer(w->builder, (int64_t)i)});
        loop_open_scope(w->builder);
        widen_block(w, loop->body);
        loop_close(w->builder);
    }
    w->repeats = repeats;
    return true;
}

static void widen_loop(Widener *w, const LoopInst *loop) {
    if (unroll(w, loop)) return;
    const Trait *t = trait(w, loop);
    Region live, busy, *outer = w->region;
    outer->full &= !retires(w, loop);
    if (t->parts) region_enter(w, &live, region_mask(w, outer));
    Round round = {w->round, w->region, w->region};
    bool ragged = loop->kind == LOOP_FOR && open_for(w, loop);
    if (loop->kind == LOOP_REPEAT) loop_open_repeat(w->builder);
    if (ragged || (t->skips && (t->parts || retires(w, loop)))) break_if_idle(w);
    if (t->skips) {
        region_enter(w, round.busy = &busy, region_mask(w, round.live));
        busy.full = round.live->full;
    }
    w->round = &round;
    widen_block(w, loop->body);
    loop_close(w->builder);
    w->round = round.outer, w->region = outer;
}

static void widen_jump(Widener *w, const LoopInst *jump) {
    if (trait(w, jump)->masked)
        region_narrow(w, jump_target(w, jump), mask_not(w, region_mask(w, w->region)));
    else
        loop_append(w->builder, jump->kind, LOOP_VOID, 0, NULL);
}

static void fail_if(Widener *w, LoopInst *condition, LoopInst *status) {
    loop_open_if(w->builder, condition);
    LOOP_APPEND(w->builder, LOOP_FAIL, LOOP_VOID, status);
    loop_close(w->builder);
}

static void widen_fail(Widener *w, const LoopInst *fail) {
    LoopBuilder *builder = w->builder;
    LoopInst *status = wide_of(w, fail->operands[0]).scalar;
    if (!trait(w, fail)->masked) {
        LOOP_APPEND(builder, LOOP_FAIL, LOOP_VOID, status);
        return;
    }
    LoopInst *first = mask_first(w, region_mask(w, w->region));
    fail_if(w, loop_binary(builder, OP_EQ, first, loop_integer(builder, 0)), status);
    loop_store(builder, w->status, status, NULL);
    region_narrow(w, NULL, mask_below(w, first));
}

// Whether it is a check of which only the outcome is needed.
static bool is_put_off(const Widener *w, const LoopInst *inst) {
    return w->again && inst->kind == LOOP_IF && trait(w, inst)->fails && inst->body->insts.count &&
           inst->body->insts.items[inst->body->insts.count - 1]->kind == LOOP_FAIL;
}

static void note_failing(Widener *w, const LoopInst *check) {
    Vectors failing = mask_from(w, wide_vectors(w, check->operands[0]));
    w->failing = w->failing.of[0] ? mask_or(w, w->failing, failing) : failing;
}

// Checks that follow one another share a branch.
static void leave_if_failing(Widener *w) {
    if (!w->failing.of[0]) return;
    LoopBuilder *builder = w->builder;
    loop_open_if(builder, mask_any(w, mask_and(w, region_mask(w, w->region), w->failing)))
        ->unlikely = true;
    loop_store(builder, w->again, w->first, NULL);
    LoopInst *leave = loop_append(builder, LOOP_BREAK, LOOP_VOID, 0, NULL);
    for (const Round *round = w->round; round->outer; round = round->outer) leave->number++;
    loop_close(builder);
    w->failing = (Vectors){0};
}

static void widen_inst(Widener *w, const LoopInst *inst) {
    w->builder->span = inst->span;
    if (is_put_off(w, inst)) {
        note_failing(w, inst);
        return;
    }
    if (inst->kind != LOOP_COMPUTE && inst->kind != LOOP_CONSTANT && inst->kind != LOOP_OFFSET)
        leave_if_failing(w);
    switch (inst->kind) {
    case LOOP_IF: widen_if(w, inst); break;
    case LOOP_FOR:
    case LOOP_REPEAT: widen_loop(w, inst); break;
    case LOOP_BREAK:
    case LOOP_CONTINUE: widen_jump(w, inst); break;
    case LOOP_FAIL: widen_fail(w, inst); break;
    case LOOP_STORE: widen_store(w, inst); break;
    case LOOP_LOAD: wide_define(w, inst, widen_load(w, inst)); break;
    default: wide_define(w, inst, widen_value(w, inst));
    }
}

// After lanes have left, the rest runs only if some remain. A failure leaves the first lane, so the
// gang's own region can only be emptied by a `continue`.
static void widen_block(Widener *w, const LoopBlock *block) {
    int guards = 0;
    for (int i = 0; i < block->insts.count; i++) {
        const LoopInst *inst = block->insts.items[i];
        widen_inst(w, inst);
        if (!trait(w, inst)->jumps && !retires(w, inst)) continue;
        if (!w->region->outer && !w->traits.items->skips) continue;
        if (w->round->outer && w->region == w->round->live)
            break_if_idle(w);
        else if (!is_light(w, block, i + 1))
            open_if_active(w), guards++;
    }
    leave_if_failing(w);
    while (guards--) loop_close(w->builder);
}

// The gangs of the iterations from `from` to `to`. Unless they are all `full`, the last is masked.
static void add_gangs(Widener w, LoopInst *from, LoopInst *to, bool full) {
    LoopBuilder *builder = w.builder;
    const LoopInst *loop = w.traits.loop;
    builder->span = loop->span;
    LoopInst *width = loop_integer(builder, (int64_t)w.lanes * w.copies);
    LoopInst *first = w.first = loop_open_for(builder, from, to, width);
    wide_define(&w, loop, (Wide){first, loop_integer(builder, 1)});
    Region region;
    region_enter(&w, &region,
                 mask_below(&w, full ? width : loop_binary(builder, OP_SUB, to, first)));
    region.full = w.whole = full;
    w.round = &(Round){NULL, &region, &region};
    LoopType status = loop_type(DTYPE_I32, 1);
    LoopInst *success = loop_constant(builder, status, constant_integer(0));
    if (retires(&w, loop))
        loop_store(builder, w.status = loop_slot(builder, dtype_bytes(status.dtype)), success,
                   NULL);
    // The body's workspace is given back before the next gang takes its own.
    loop_open_scope(builder);
    widen_block(&w, loop->body);
    loop_close(builder);
    if (w.status) {
        LoopInst *result = loop_load(builder, status, w.status, NULL, false);
        fail_if(&w, loop_binary(builder, OP_NE, result, success), result);
    }
    loop_close(builder);
}

void gang_widen(LoopBuilder *builder, const Target *target, LoopInst *loop, int lanes, int copies,
                bool masked) {
    Traits traits = traits_find(builder->arena, builder->function, loop);
    Widener w = {builder,
                 target,
                 traits,
                 lanes,
                 copies,
                 .repeats = 1,
                 .values = NEW_ARRAY(builder->arena, Wide, traits.count)};
    LoopInst *zero = loop->operands[0];
    LoopInst *count = loop_binary(builder, OP_MAXIMUM, loop->operands[1], zero);
    LoopInst *rest =
        loop_binary(builder, OP_MOD, count, loop_integer(builder, (int64_t)lanes * copies));
    LoopInst *whole = loop_binary(builder, OP_SUB, count, rest);
    int64_t known = loop->operands[1]->kind == LOOP_CONSTANT
                        ? (int64_t)loop->operands[1]->constant.integer
                        : -1;
    if (traits.repeatable && traits.items->fails)
        loop_store(builder, w.again = loop_slot(builder, sizeof(int64_t)), whole, NULL);
    if (known < 0 || known >= (int64_t)lanes * copies) add_gangs(w, zero, whole, true);
    if (!w.again && known % ((int64_t)lanes * copies) == 0) return;
    if (w.again) whole = loop_load(builder, whole->type, w.again, NULL, false);
    w.copies = 1, w.again = NULL;
    loop->operands[0] = whole;
    if (masked)
        add_gangs(w, whole, count, false);
    else
        loop_attach(builder, loop);
}
