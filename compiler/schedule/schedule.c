// Schedules a tree, in two walks. The first copies it, and replaces each batch by loops and nests.
// The second goes over the result from the outside in, for what depends on the surroundings: which
// parallel loops join, and which storage still fits on the stack.
//
//     for i in M                   for i in M
//       batch with %1      ->        scope
//         stage %1 ...                 scratch %1: f32[] on the stack
//         stage y ...                  nest writing %1 ...
//                                      nest writing y ...
#include "schedule/cost.h"

// Kernels promise to need little stack, so that they can run on any thread.
enum { STACK_BUDGET = 6144, ALWAYS_ON_STACK = 16 };

// Where some actions stand.
typedef struct Context {
    Threading threading;
    bool repeated; // Inside a loop,
    bool ganged;   // or inside a gang.
    bool small;    // Inside a loop that has a wave for large sizes.
    bool long_row; // A gather that has been found not to be short.
} Context;

static void schedule_batch(Scheduler s, const Action *batch, Context context, Actions *out) {
    Arena *arena = s.graph->arena;
    Stages stages = open_batch(&s, batch, NULL);
    if (s.optimize && !context.ganged) stages = merge_inner_sums(&s, stages);
    if (s.optimize) stages = merge_stages(&s, stages);
    if (s.optimize && !context.ganged) stages = merge_shifts(&s, stages);
    if (s.optimize && batch->variable && !context.ganged)
        stages_prefetch(&s, stages, batch->variable, s.graph->one);
    Actions body = {0};
    if (context.ganged)
        schedule_in_gang(&s, stages, &body);
    else if (s.optimize)
        (context.repeated ? schedule_tiled : schedule_stages)(
            &s, stages, context.threading,
            schedule_brief(&s, stages, context.threading, context.repeated, &body));
    else
        schedule_stages(&s, stages, context.threading, &body);
    if (body.count == 1 && body.items[0]->nest)
        LIST_PUSH(arena, *out, body.items[0]);
    else if (body.count)
        action_add(s.graph, (Action){ACTION_SCOPE, batch->span, .body = body}, out);
}

static Actions schedule_actions(Scheduler *s, Actions actions, Context outer);

static void add_remnant(Scheduler *s, const Stage *stage, Actions *out) {
    add_plain_nest(s, stage, -1, out);
}

static void schedule_action(Scheduler s, Action *old, Context outer, Actions *out) {
    guard_action(&s, old, &out);
    s.serial |= (old->kind == ACTION_FOR && !old->parallel) || old->kind == ACTION_LOOP;
    if (outer.threading == THREADING_FREE && !outer.ganged)
        guard_reductions(&s, old, add_remnant, &out);
    if (!outer.small && !outer.ganged && !old->lanes && !must_guard(&s, old)) {
        Actions *usual = schedule_wave(&s, old, outer.threading, out);
        if (!usual) return;
        outer.small = usual != out, out = usual;
        Action *swapped = swap_loop(&s, old);
        outer.small |= swapped != old, old = swapped;
    }
    if (old->kind == ACTION_BATCH) {
        schedule_batch(s, old, outer, out);
        return;
    }
    Action *action = action_add(s.graph, *old, out);
    if (action->kind == ACTION_ALLOCATE) guard_allocation(&s, action);
    Context inner = outer;
    inner.repeated |= action_is_loop(action);
    // Nothing inside a program's own parallel loop starts more threads.
    action->parallel &= outer.threading == THREADING_FREE && !outer.ganged;
    inner.ganged |= action->lanes > 0;
    if (action->parallel) {
        threads_collapse(&s, action);
        action->cycles = cost_iteration(&s, action);
        if (!action->yields) inner.threading = THREADING_NONE;
    }
    action->body = schedule_actions(&s, action->body, inner);
    action->otherwise = schedule_actions(&s, action->otherwise, inner);
}

static Actions schedule_actions(Scheduler *s, Actions actions, Context outer) {
    Actions out = {0};
    for (int i = 0; i < actions.count;) {
        Actions rest = {actions.items + i, actions.count - i, actions.count - i};
        SparseRow row = {0};
        if (outer.repeated && !outer.ganged && !outer.long_row)
            row = schedule_sparse_row(s, rest, &out);
        if (row.count) {
            Context inner = outer;
            inner.long_row = true;
            *row.usual = schedule_actions(s, row.actions, inner);
            i += row.count;
            continue;
        }
        int taken = outer.ganged ? 0 : schedule_checked(s, rest, outer.threading, &out);
        if (!taken) schedule_action(*s, actions.items[i], outer, &out);
        i += taken ? taken : 1;
    }
    return out;
}

// Storage goes on the stack if it is certainly small. Returns what that takes of the budget.
static int64_t place_storage(Scheduler *s, Action *allocation, int64_t budget) {
    Int128 most = prove_high(allocation->facts, storage_bytes(allocation->storage));
    if (most <= ALWAYS_ON_STACK) {
        allocation->stack_bytes = most > 0 ? (int64_t)most : 1;
        return 0;
    }
    Decision stack = {storage_word(s->graph->arena, allocation->storage), KNOB_STACK, -1, true,
                      .words = 3};
    if (most <= budget && decide(s->schedule, stack, (int)most))
        allocation->stack_bytes = (int64_t)most;
    return allocation->stack_bytes;
}

static Actions settle(Scheduler *s, Actions actions, int64_t budget) {
    Actions out = {0};
    LIST_EACH (item, actions) {
        Action *action = *item;
        if (action->kind == ACTION_ALLOCATE) budget -= place_storage(s, action, budget);
        if (action->parallel) threads_collapse(s, action), threads_defer(s, action, &out);
        int width = action->lanes ? action->lanes * action->copies : 1;
        action->body = settle(s, action->body, budget / width);
        action->otherwise = settle(s, action->otherwise, budget);
        LIST_PUSH(s->graph->arena, out, action);
    }
    return out;
}

// The sizes at which the schedule is priced: typical ones, within what the kernel requires.
static void decide_sizes(Scheduler *s, const Function *kernel) {
    LIST_EACH (parameter, kernel->parameters) {
        if (parameter->kind != PARAMETER_SIZE || !kernel->body->first) continue;
        Interval bounds = prove_bounds(kernel->body->first->facts, parameter->variable);
        Int128 size = s->tuning->typical_extent;
        size = size < bounds.low ? bounds.low : size > bounds.high ? bounds.high : size;
        decide(s->schedule, (Decision){parameter->name, KNOB_SIZE, -1, .value = (int64_t)size}, 0);
    }
}

Schedule schedule_tree(const Tree *tree, ScheduleOptions options) {
    Schedule schedule = {*tree, .options = options};
    Scheduler s = {&schedule, tree->graph, options.target, &options.target->tuning,
                   .optimize = options.optimize};
    decide_sizes(&s, tree->kernel);
    if (s.optimize) schedule.tree.body = gangs_form(&s, tree->body);
    brief_find_recurrences(&s, tree->body, false);
    needs_find(&s, &schedule.tree);
    schedule.tree.body =
        settle(&s, schedule_actions(&s, schedule.tree.body, (Context){.threading = THREADING_FREE}),
               STACK_BUDGET);
    schedule.tree.scheduled = true;
    return schedule;
}
