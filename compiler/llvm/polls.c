// Finds the loops that may run for long, and what an iteration of each takes from the budget.
#include "llvm/polls.h"

// All count instructions. No iteration pays more than MOST_PRICE, since a branch may skip nearly
// all of it. A call pays that much, since its callee starts a budget of its own.
enum { MOST_PRICE = POLL_BUDGET / 128, LIGHT_SCALAR_STEP = 32, LIGHT_VECTOR_STEP = 512 };

typedef struct Planner {
    Poll *polls;
    const LoopInst **loops; // By id: the innermost loop that computes the value,
    bool *advances;         // and whether it moves evenly with that loop's counter.
} Planner;

typedef struct Body {
    int64_t most;     // Instructions that it may run; POLL_BUDGET if that many or more.
    int64_t price;    // Those that no loop in it pays for.
    int walked_lanes; // Of the widest access that moves on in every iteration; 0 if none does.
    bool has_loop, has_vectors, breaks;
    const LoopInst *pass; // The first long loop in it, if they are all parts of one pass.
} Body;

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t constant_or(const LoopInst *value, int64_t otherwise) {
    return value->kind == LOOP_CONSTANT ? (int64_t)value->constant.integer : otherwise;
}

static int64_t step_of(const LoopInst *loop) {
    return loop->kind == LOOP_FOR ? constant_or(loop->operands[2], 1) : 1;
}

static int64_t most_iterations(const LoopInst *loop) {
    if (loop->kind == LOOP_REPEAT) return POLL_BUDGET;
    const LoopInst *end = loop->operands[loop->kind == LOOP_FOR];
    int64_t from = loop->kind == LOOP_FOR ? constant_or(loop->operands[0], -1) : 0;
    int64_t to = constant_or(end, INT64_MAX);
    if (end->kind == LOOP_COMPUTE && end->op == OP_MINIMUM)
        to = least(constant_or(end->operands[0], to), constant_or(end->operands[1], to));
    if (from < 0) return POLL_BUDGET;
    return to <= from ? 0 : least((to - from - 1) / step_of(loop) + 1, POLL_BUDGET);
}

static bool advances(const Planner *planner, const LoopInst *inst, const LoopInst *loop) {
    bool is_linear = inst->kind == LOOP_COMPUTE &&
                     (inst->op == OP_ADD || inst->op == OP_SUB || inst->op == OP_MUL);
    if (!is_linear && inst->kind != LOOP_OFFSET) return false;
    int moving = 0;
    for (int i = 0; i < inst->operand_count; i++) {
        int id = inst->operands[i]->id;
        if (planner->loops[id] != loop) continue;
        if (!planner->advances[id]) return false;
        moving++;
    }
    return moving == 1;
}

static int walked_lanes(const Planner *planner, const LoopInst *inst, const LoopInst *loop) {
    bool is_store = inst->kind == LOOP_STORE || inst->kind == LOOP_SCATTER;
    if (!is_store && inst->kind != LOOP_LOAD && inst->kind != LOOP_GATHER) return 0;
    int address = inst->operands[0]->id;
    if (planner->loops[address] != loop || !planner->advances[address]) return 0;
    return (is_store ? inst->operands[1] : inst)->type.lanes;
}

static bool is_known_before_pass(const Planner *planner, const LoopInst *loop) {
    for (int i = 0; i < 2; i++) {
        const LoopInst *home = planner->loops[loop->operands[i]->id];
        if (home && home->one_pass) return false;
    }
    return true;
}

static void plan_block(Planner *planner, const LoopBlock *block, const LoopInst *loop, Body *body);

static void plan_loop(Planner *planner, const LoopInst *loop, const LoopInst *around, Body *outer) {
    planner->loops[loop->id] = loop;
    planner->advances[loop->id] = true;
    Body body = {.most = 1, .price = 1};
    plan_block(planner, loop->body, loop, &body);
    bool is_pass = loop->kind == LOOP_FOR && !body.has_loop && body.walked_lanes &&
                   body.most <= (body.walked_lanes > 1 ? LIGHT_VECTOR_STEP : LIGHT_SCALAR_STEP);
    bool suits_strips = loop->kind == LOOP_FOR && body.has_vectors && !body.has_loop &&
                        !body.breaks && loop->operands[2]->kind == LOOP_CONSTANT;
    // LLVM gives heavy vector code its registers better in a strip, even if there is only one.
    bool is_bounded = loop->number && (is_pass || loop->brief || !suits_strips);
    int64_t most =
        least((is_bounded ? loop->number : most_iterations(loop)) * body.most, POLL_BUDGET);
    Poll *poll = &planner->polls[loop->id];
    bool is_tight = is_pass && !body.has_vectors && !loop->brief;
    if (most < POLL_BUDGET) {
        poll->is_tight = is_tight && is_bounded;
        outer->price += most;
    } else if (is_pass || loop->one_pass) {
        *poll = (Poll){POLL_AFTER, (body.price - 1) / step_of(loop) + 1, .breaks = body.breaks};
        poll->is_tight = is_tight;
        if (body.pass) poll->price = planner->polls[body.pass->id].price, poll->inner = body.pass;
        if (around && around->one_pass) {
            poll->kind = POLL_NONE;
            if (!outer->pass && is_known_before_pass(planner, loop)) outer->pass = loop;
        }
    } else if (suits_strips) {
        int64_t price = least(body.price, MOST_PRICE), step = step_of(loop);
        *poll = (Poll){POLL_STRIPS, (price - 1) / step + 1, .strip = POLL_BUDGET / price * step};
    } else {
        *poll = (Poll){POLL_EACH, least(body.price, MOST_PRICE)};
    }
    if (loop->kind == LOOP_PARALLEL) outer->price += MOST_PRICE;
    outer->most = least(outer->most + most, POLL_BUDGET);
    outer->has_loop = true;
}

static void plan_block(Planner *planner, const LoopBlock *block, const LoopInst *loop, Body *body) {
    LIST_EACH (item, block->insts) {
        const LoopInst *inst = *item;
        if (inst->kind == LOOP_IF) {
            int unconditional = body->walked_lanes;
            plan_block(planner, inst->body, loop, body);
            if (inst->otherwise) plan_block(planner, inst->otherwise, loop, body);
            body->walked_lanes = unconditional;
        } else if (inst->body) {
            plan_loop(planner, inst, loop, body);
        } else if (inst->kind != LOOP_CONSTANT) {
            body->breaks |= inst->kind == LOOP_BREAK;
            body->has_vectors |= inst->type.lanes > 1;
            planner->loops[inst->id] = loop;
            planner->advances[inst->id] = advances(planner, inst, loop);
            int lanes = walked_lanes(planner, inst, loop);
            if (lanes > body->walked_lanes) body->walked_lanes = lanes;
            // Of the runtime's functions, only the one that prints has no result, and it is slow.
            int64_t price = inst->kind == LOOP_CALL && !inst->type.lanes
                                ? MOST_PRICE
                                : inst->kind != LOOP_OFFSET;
            body->price += price;
            body->most = least(body->most + price, POLL_BUDGET);
        }
    }
}

const Poll *polls_plan(Arena *arena, const LoopFunction *function) {
    Planner planner = {NEW_ARRAY(arena, Poll, function->inst_count),
                       NEW_ARRAY(arena, const LoopInst *, function->inst_count),
                       NEW_ARRAY(arena, bool, function->inst_count)};
    plan_block(&planner, &function->body, NULL, &(Body){0});
    return planner.polls;
}
