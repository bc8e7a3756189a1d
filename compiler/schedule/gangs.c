// Decides which loops run in gangs, with one iteration in each lane. Threads get whole gangs, and a
// loop whose sizes may not suit them gets a second version:
//
//     parallel for i in N          if D <= 8
//       ...                 ->       parallel tiles n2 from at1 in N by 16
//                                      for k3 in n2, in gangs of 2 x 8
//                                        bind i = at1 + k3 ...
//                                  else
//                                    parallel for i in N ...
//
// Inside a gang every stage is scalar code, since the lanes are taken.
#include "schedule/gangs.h"

#include <math.h>

// Where a loop stands.
typedef struct Setting {
    bool threaded; // Inside a loop that has the threads.
    bool repeated; // Inside any loop.
    bool fallback; // In the version for the sizes that gangs do not suit.
} Setting;

static Actions form(Surveyor *surveyor, Actions actions, Setting setting);

// The first of `gang_scales` at which a gang pays, or GANG_SCALES.
static int paying_scale(const Scheduler *s, const Prospect *prospect) {
    int scale = 0;
    for (const GangCost *cost = prospect->costs; scale < GANG_SCALES; scale++, cost++)
        if (100 * cost->ganged < s->tuning->gang_percent * cost->plain) break;
    return scale;
}

// Adds a condition to those that `excess` stands for, unless it always holds.
static Sym also(const Action *loop, Sym excess, Sym more) {
    if (prove_at_most(loop->facts, more, 0)) return excess;
    return sym_is(excess, 0) ? more : sym_max(excess, more);
}

// A polynomial that is 0 or less at the sizes at which gangs pay; NULL if they never do.
static Sym propose_sizes(const Scheduler *s, const Action *loop, const Prospect *prospect) {
    int scale = paying_scale(s, prospect);
    if (scale == GANG_SCALES) return NULL;
    Sym excess = also(loop, s->graph->zero, sym_add_int(prospect->bytes, -s->tuning->gang_bytes));
    if (scale && prospect->longest)
        excess = also(loop, excess, sym_add_int(prospect->longest, -gang_scales[scale]));
    // A gang with a few iterations costs as much as a full one.
    GangCost cost = prospect->costs[scale];
    int64_t least = (int64_t)ceil(cost.ganged * prospect->lanes / cost.plain);
    Sym count = loop->dimensions.items->end;
    if (prove_high(loop->facts, count) < prospect->lanes / 2) return NULL;
    if (!count->term_count || (prospect->loops && least > s->tuning->gang_waste))
        excess = also(
            loop, excess,
            sym_sub(graph_number(s->graph, least > 2 ? least : 2), sym_max(count, s->graph->zero)));
    return excess;
}

// Several vectors hide the latency of a long chain, as long as their variables stay in registers.
static int propose_copies(const Scheduler *s, const Prospect *prospect) {
    const Tuning *tuning = s->tuning;
    if (!prospect->loops) return prospect->length > tuning->step_cost ? 1 : 2;
    int copies = s->target->vector_registers / (prospect->variables + tuning->spare_registers);
    int most = prospect->streams ? tuning->gang_streams / prospect->lanes : tuning->step_vectors;
    double room = fmin(fmin(most, tuning->step_vectors), tuning->unrolled_cost / prospect->length);
    return (int)fmax(fmin(fmax(copies, 2), room), 1);
}

// Gathers under a mask make long code, and gain little over scalars for a few iterations.
static bool propose_mask(const Scheduler *s, const Prospect *prospect, int copies) {
    return !prospect->gathered || prospect->length < s->tuning->gang_masked_cost ||
           copies * prospect->lanes > s->tuning->gang_streams;
}

// Cuts the iterations into tasks of whole gangs, and returns where the loop over one task goes.
static Actions *add_tasks(Scheduler *s, Action *gang, const Prospect *prospect, Setting setting,
                          Actions *out) {
    Graph *graph = s->graph;
    Dimension *d = gang->dimensions.items;
    int64_t width = (int64_t)gang->lanes * gang->copies;
    double gangs =
        s->tuning->tiny_cycles / (prospect->costs[GANG_SCALES - 1].ganged * (double)width);
    Sym size = graph_number(graph, width * (int64_t)fmax(gangs, 1));
    // No loop gets further than this, and counting its tasks must not overflow.
    Sym total = sym_min(d->end, graph_number(graph, INT64_MAX / 2));
    if (gangs < 1 && gang->copies > 1 && !setting.repeated) {
        Sym lanes = graph_number(graph, gang->lanes);
        Sym share = sym_ceil_div(sym_max(total, graph->one), sym_mul(add_threads(s, out), lanes));
        size = sym_min(size, sym_mul(sym_max(share, graph->one), lanes));
    }
    Action *tasks = add_tiles(s, gang->facts, total, size, out);
    if (!tasks) return out;
    tasks->parallel = true, tasks->facts = gang->facts;

    const Dimension *tile = tasks->dimensions.items;
    Sym within = graph_variable(graph, "k", 0, INT64_MAX);
    Actions body = {0};
    action_add(graph,
               (Action){ACTION_BIND, gang->span, gang->facts, .variable = d->offset,
                        .value = node_index(graph, sym_add(tile->offset, within))},
               &body);
    LIST_EACH (action, gang->body) LIST_PUSH(graph->arena, body, *action);
    gang->body = body;
    gang->dimensions.items =
        MAKE(graph->arena, Dimension, within, graph->one, tile->extent, graph->one, tile->extent);
    gang->dimensions.capacity = 1;
    return &tasks->body;
}

// Whether a loop that the program did not give to threads has enough work to offer them.
static bool wants_threads(const Prospect *prospect, Setting setting) {
    return !setting.threaded && (!setting.repeated || prospect->loops);
}

static void add_gang(Scheduler *s, const Action *loop, const Prospect *prospect, const char *name,
                     Setting setting, Actions *out) {
    Action gang = *loop;
    int widest = __builtin_ctz((unsigned)prospect->lanes);
    gang.lanes =
        1 << decide(s->schedule,
                    (Decision){name, KNOB_LANES, -1, widest, .words = (2u << widest) - 2}, 0);
    int copies = propose_copies(s, prospect);
    Int128 most = prove_high(loop->facts, loop->dimensions.items->end);
    while (copies > 1 && (Int128)copies * gang.lanes > most) copies--;
    gang.copies = (int)decide(
        s->schedule, (Decision){name, KNOB_UNROLL, -1, copies, .most = MAX_GANG_UNROLL}, 0);
    gang.masked =
        decide(s->schedule,
               (Decision){name, KNOB_MASK, -1, propose_mask(s, prospect, copies), .words = 3}, 0);
    gang.parallel = false;
    if (loop->parallel || wants_threads(prospect, setting))
        out = add_tasks(s, &gang, prospect, setting, out);
    action_add(s->graph, gang, out);
}

static void add_plain(Surveyor *surveyor, const Action *loop, Setting setting, Actions *out) {
    Action *copy = action_add(surveyor->s->graph, *loop, out);
    setting.threaded |= loop->parallel && loop->source->parallel;
    setting.repeated |= action_is_loop(loop);
    if (loop->kind == ACTION_LOOP && !setting.fallback) {
        copy->obstacle = "each round of a `while` waits for the one before";
        copy->help = "put it inside a loop whose iterations are independent";
    }
    copy->body = form(surveyor, loop->body, setting);
    copy->otherwise = form(surveyor, loop->otherwise, setting);
}

static void explain(const Scheduler *s, const Prospect *prospect, const char *name, Action *loop) {
    Arena *arena = s->graph->arena;
    loop->obstacle = prospect->obstacle, loop->help = prospect->help;
    if (loop->obstacle) return;
    loop->obstacle = "vectors across its iterations would not pay";
    loop->help = "they do where it has more arithmetic for each access, on narrower numbers";
    if (!prospect->gathered) return;
    const char *storage = storage_phrase(arena, prospect->gathered->frame->storage);
    loop->obstacle = arena_format(arena, "its iterations would reach %s a lane at a time", storage);
    if (sym_mentions(prospect->gathered->offset, loop->dimensions.items->offset))
        loop->help =
            arena_format(arena, "lay %s out so that `%s` steps along its last axis", storage, name);
}

static void form_loop(Surveyor *surveyor, const Action *loop, Setting setting, Actions *out) {
    Scheduler *s = surveyor->s;
    const Prospect *prospect = gang_survey(surveyor, loop);
    const Action *gang =
        prospect->obstacle || !prospect->gathered ? loop : gang_copy_rows(s->graph, loop);
    if (gang != loop) prospect = gang_survey(surveyor, gang);
    const char *name = sym_atom(loop->dimensions.items->offset)->name;
    When when = WHEN_NEVER;
    Sym excess = prospect->obstacle ? NULL : propose_sizes(s, loop, prospect);
    if (!prospect->obstacle) {
        Answer suits = excess ? prove_le(loop->facts, excess, s->graph->zero) : ANSWER_NO;
        when = suits == ANSWER_YES ? WHEN_ALWAYS : suits == ANSWER_NO ? WHEN_NEVER : WHEN_LARGE;
        when = (When)decide(s->schedule, (Decision){name, KNOB_GANG, -1, when, .words = 3}, 0);
    }
    Action *choice = when == WHEN_LARGE ? add_choice(s, excess, s->graph->zero, out) : NULL;
    if (when != WHEN_NEVER)
        add_gang(s, gang, prospect, name, setting, choice ? &choice->body : out);
    if (when == WHEN_ALWAYS) return;

    Action plain = *loop;
    setting.fallback |= choice != NULL;
    if (!setting.fallback) explain(s, prospect, name, &plain);
    // Each thread has an iteration's temporaries to itself, so large ones stay on the caller.
    bool is_small =
        !prospect->has_stages || prove_at_most(loop->facts, prospect->bytes, s->tuning->gang_bytes);
    plain.parallel |=
        !prospect->obstacle && prospect->loops && is_small && wants_threads(prospect, setting);
    plain.yields = plain.parallel && !loop->parallel && prospect->has_stages;
    add_plain(surveyor, &plain, setting, choice ? &choice->otherwise : out);
}

static Actions form(Surveyor *surveyor, Actions actions, Setting setting) {
    Actions out = {0};
    LIST_EACH (action, actions) {
        // What the compiler keeps for errors and for empty loops need not be fast.
        bool is_hot = (*action)->kind == ACTION_FOR && !(*action)->source->interior;
        (is_hot ? form_loop : add_plain)(surveyor, *action, setting, &out);
    }
    return out;
}

Actions gangs_form(Scheduler *s, Actions actions) {
    Surveyor surveyor = {s, .independence = {s->schedule->tree.kernel, MAX_ACCESSES}};
    return form(&surveyor, actions, (Setting){0});
}

RegisterTile propose_scalar_tile(Scheduler *s, const Stage *stage) {
    RegisterTile tile = propose_tile(s, stage, -1);
    int copies = 1;
    for (int a = stage->rank - 1; a >= 0 && !stage->running; a--) {
        int64_t extent = 0;
        if (stage->ordered & AXIS(a) || !sym_is_constant(stage->ranges[a].extent, &extent) ||
            extent < 2 || copies * extent > MAX_UNROLL ||
            copies * extent * stage->cost > s->tuning->step_cost)
            continue;
        copies *= tile.copies[a] = tile.spare[a] = (int)extent;
    }
    return tile;
}

void schedule_in_gang(Scheduler *s, Stages stages, Actions *out) {
    LIST_EACH (stage, stages) {
        allocate_locals(s, *stage, out);
        Actions *inside = out;
        const Stage *joined = stage_collapse(s->graph, guard_redo(s, *stage, true, &inside));
        add_nest(s, joined, decide_tile(s, joined, propose_scalar_tile(s, joined)), NEST_PLAIN,
                 inside);
    }
}
