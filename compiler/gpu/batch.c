// Launches the stages of a batch, from the first on. Small ones that follow each other go to one
// team, and those that share rows to a team for each row. Any other has launches of its own.
#include "gpu/launcher.h"

#include <math.h>

int batch_dense_axis(const Graph *graph, const Stage *stage) {
    AxisSet axes = stage_axes(stage);
    int best = -1;
    int64_t best_score = -1;
    for (int a = 0; a < stage->rank; a++) {
        int64_t score = 0;
        for (int i = 0; i < stage->outputs.count + stage->reads.count; i++) {
            int places = stage->outputs.count;
            const Node *access =
                i < places ? stage->outputs.items[i].place : stage->reads.items[i - places];
            Walk walk = read_walk(graph, access, a);
            // An access that varies along more axes is far larger. A tie goes to what is written.
            int64_t weight = (int64_t)(dtype_bytes(access->dtype) + (i < places))
                             << 4 * __builtin_popcount(access->axes & axes);
            if (walk != WALK_FIXED && walk != WALK_SCATTERED) score += weight;
        }
        if (axes & AXIS(a) && score >= best_score) best = a, best_score = score;
    }
    return best;
}

void batch_launch_points(Scheduler *s, const Stage *stage, AxisSet axes, Actions *out) {
    Team *team = team_begin(s, stage->name, stage->span, stage->facts, s->graph->one);
    stage = team_pin(team, team->action, stage, axes, batch_dense_axis(s->graph, stage));
    team_stage(team, stage, &team->action->body);
    team_end(team, out);
}

void batch_launch_stage(Scheduler *s, const Stage *stage, Actions *out) {
    if (!stage->reduced && !stage->ordered) {
        map_launch(s, stage, out);
        return;
    }
    stage = stage_collapse(s->graph, stage);
    AxisSet axes = stage_axes(stage);
    if (!axes)
        batch_launch_points(s, stage, axes, out);
    else if (stage->running)
        scan_launch(s, stage, out);
    else if (axes & stage->ordered)
        scatter_launch(s, stage, out);
    else
        reduce_launch(s, stage, out);
}

static bool is_small(const Scheduler *s, const Stage *stage) {
    double points = 1, in_order = 1;
    for (int a = 0; a < stage->rank; a++) {
        // A team counts through the other axes even if this one is empty.
        points *= fmax(1, (double)stage_bound(stage, a));
        if (stage->ordered & AXIS(a)) in_order *= (double)stage_bound(stage, a);
    }
    return points <= s->tuning->team_points &&
           (in_order <= 4 * s->tuning->thread_points || scatter_is_shared(s, stage));
}

// Finds the locals that only `taken` uses, and allocates the others that it needs.
static Map take_locals(Scheduler *s, Stages taken, Stages rest, Action *batch, Actions *out) {
    Arena *arena = s->graph->arena;
    Map own = {0};
    LIST_EACH (stage, taken) {
        Nodes accesses = stage_accesses(s->graph, *stage);
        LIST_EACH (access, accesses) {
            const Storage *storage = (*access)->frame->storage;
            if (!map_get(&s->locals, storage) || stages_touch(rest, storage)) continue;
            map_put(arena, &s->locals, storage, NULL), map_put(arena, &own, storage, storage);
            LIST_PUSH(arena, batch->locals, storage);
        }
        allocate_locals(s, *stage, out);
    }
    return own;
}

static void launch_small(Scheduler *s, Stages *stages, Actions *out) {
    Graph *graph = s->graph;
    const Stage *first = stages->items[0];
    Action batch = {ACTION_BATCH, first->span, first->facts, .stages = {stages->items}};
    for (; stages->count && is_small(s, stages->items[0]); stages->items++, stages->count--)
        batch.stages.count++;
    take_locals(s, batch.stages, *stages, &batch, out);
    Action launch = {ACTION_LAUNCH, first->span, .facts = first->facts};
    action_add(graph, batch, &launch.body);
    team_launch(s, &launch, out);
}

// What is positive where a group would leave most of the GPU idle; NULL if that is too unlikely to
// be worth the code. Rows with several axes are those of a batch norm, and are often few.
static Sym excess_of(Scheduler *s, const Rows *rows) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    const Stage *whole = rows->stages.items[0];
    LIST_EACH (stage, rows->stages)
        if ((*stage)->reduced & AXIS(rows->outer)) whole = *stage;
    if (rows->outer && !rows->are_columns &&
        __builtin_popcount(stage_axes(stage_collapse(graph, whole)) & whole->reduced) == 1)
        return NULL;
    Sym points = stage_points(graph, whole, whole->reduced),
        count = stage_points(graph, whole, ~whole->reduced);
    int longest = rows->are_columns ? tuning->short_column : tuning->split_points;
    int enough = rows->are_columns ? tuning->enough_columns : tuning->enough_rows;
    return sym_min(sym_add_int(points, -longest), sym_sub(graph_number(graph, enough), count));
}

static void launch_group(Scheduler *s, Rows rows, Stages rest, Actions *out) {
    Graph *graph = s->graph;
    Action batch = {.stages = rows.stages};
    rows.own = take_locals(s, rows.stages, rest, &batch, out);
    Sym excess = excess_of(s, &rows);
    Versions versions =
        excess ? decide_versions(s, rows.stages.items[0], KNOB_PARTS, true, excess, out)
               : (Versions){.usual = out};
    rows.plain = !rows.outer;
    if (versions.usual) rows_launch(s, rows, versions.usual);
    if (!versions.large) return;
    LIST_EACH (local, batch.locals)
        add_scratch(s, *local, survey_local_facts(&batch, *local), versions.large);
    LIST_EACH (stage, rows.stages) {
        Stage *alone = stage_copy(graph, *stage);
        if (versions.usual) alone->facts = facts_add_le(alone->facts, graph->one, excess);
        batch_launch_stage(s, alone, versions.large);
    }
}

void batch_launch(Scheduler *outer, const Action *batch, Actions *out) {
    Scheduler *s = arena_copy(outer->graph->arena, outer, sizeof *outer);
    Stages stages = open_batch(s, batch, NULL);
    if (s->optimize) stages = merge_stages(s, halves_round_early(s, stages));
    if (s->optimize) halves_narrow_locals(s, stages);
    while (stages.count) {
        if (product_launch(s, &stages, out)) continue;
        const Stage *first = stages.items[0];
        if (is_small(s, first) && (!first->rank || decide_flag(s, first, KNOB_SMALL, true))) {
            launch_small(s, &stages, out);
            continue;
        }
        Rows rows = groups_take(s, &stages);
        if (rows.stages.count) {
            launch_group(s, rows, stages, out);
            continue;
        }
        allocate_locals(s, first, out);
        Need met = s->met;
        Actions *inside = out;
        guard_stages(s, (Stages){stages.items, 1}, &(Map){0}, &inside);
        batch_launch_stage(s, first, inside);
        s->met = met;
        stages.items++, stages.count--;
    }
}
