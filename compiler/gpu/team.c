// Schedules what a team does. Its threads share out the points of each stage, and wait for each
// other only where one may touch what another has since the last barrier:
//
//     stage %1 over reduce $0: N           deal writing %1     each thread has a copy of `%1`
//     stage t over $0: N            ->     deal writing t
//     stage y over $0: N                   barrier
//       y[$0] = t[N - 1 - $0]              deal writing y
#include "gpu/launcher.h"

Team *team_begin(Scheduler *s, const char *name, Span span, const Facts *facts, Sym size) {
    Graph *graph = s->graph;
    Launch *launch =
        MAKE(graph->arena, Launch, name, {size, graph_variable(graph, "lane", 0, MOST_THREADS - 1)},
             .seat = graph_variable(graph, "seat", 0, MOST_THREADS - 1),
             .number = graph_variable(graph, "team", 0, MOST_ITERATIONS));
    Action *action = MAKE(graph->arena, Action, ACTION_LAUNCH, span, facts, .launch = launch);
    return MAKE(graph->arena, Team, s, action, launch, .alone = sym_is(size, 1));
}

void team_note_index(Team *team, Sym variable) {
    map_put(team->s->graph->arena, &team->inner, variable, variable);
    LIST_PUSH(team->s->graph->arena, team->indices, variable);
}

void team_count(Team *team, Action *loop, Sym variable, Sym count) {
    Graph *graph = team->s->graph;
    LIST_PUSH(graph->arena, loop->dimensions,
              (Dimension){variable, graph->one, count, graph->one, count});
    team_note_index(team, variable);
}

Sym team_add_dimension(Team *team, Action *loop, Sym count) {
    Sym variable = graph_variable(team->s->graph, "i", 0, SIZE_LIMIT);
    team_count(team, loop, variable, count);
    return variable;
}

// The axes in order, but with `last` at the end. Returns how many there are.
static int order_axes(AxisSet axes, int last, int *order) {
    int count = 0;
    for (int a = 0; a < MAX_AXES; a++)
        if (axes & AXIS(a) && a != last) order[count++] = a;
    if (last >= 0 && axes & AXIS(last)) order[count++] = last;
    return count;
}

Stage *team_pin(Team *team, Action *loop, const Stage *stage, AxisSet axes, int last) {
    Graph *graph = team->s->graph;
    int order[MAX_AXES], count = order_axes(axes, last, order);
    Sym from[MAX_AXES] = {0}, to[MAX_AXES] = {0};
    for (int i = 0; i < count; i++) {
        const AxisRange *range = &stage->ranges[order[i]];
        from[i] = graph->axes[order[i]];
        to[i] = sym_add(range->start, team_add_dimension(team, loop, range->extent));
    }
    Stage *pinned = stage_substitute(graph, stage, count, from, to);
    for (int i = 0; i < count; i++) pinned->ranges[order[i]] = range_whole(graph, graph->one);
    return pinned;
}

// Barriers

void team_barrier(Team *team, Actions *out) {
    if (team->alone || !team->pending.count) return;
    action_add(team->s->graph, (Action){ACTION_BARRIER, .crew = team->launch->team}, out);
    team->pending = (Touches){0}, team->waits = true;
}

static void touch(Team *team, Touches touches, Actions *out) {
    if (team->alone) return;
    bool conflicts = false;
    LIST_EACH (late, touches)
        LIST_EACH (early, team->pending)
            conflicts |= early->storage == late->storage && (early->writes || late->writes);
    if (conflicts) team_barrier(team, out);
    LIST_EACH (each, touches)
        if (each->storage->kind != STORAGE_IN && !map_get(&team->own, each->storage))
            touches_add(team->s->graph, &team->pending, *each);
}

void team_touch(Team *team, const Stage *stage, Actions *out) {
    Touches touches = {0};
    touches_of_stage(team->s->graph, stage, &touches);
    touch(team, touches, out);
}

// Stages

// Short axes are written out, which keeps small tensors in registers. The steps of a long one are
// unrolled, so that their loads wait together.
static void add_thread_nest(Scheduler *s, const Stage *stage, Actions *out) {
    RegisterTile tile = propose_scalar_tile(s, stage);
    int order[MAX_AXES], count = stage_loop_order(stage, -1, order);
    int last = count ? order[count - 1] : 0, steps = s->tuning->thread_steps;
    int copies = tile_copies(&tile, ~0u), moving = 0;
    Nodes accesses = stage_accesses(s->graph, stage);
    LIST_EACH (access, accesses) moving += ((*access)->axes & AXIS(last)) != 0;
    // Each has a pointer too.
    while (steps > 1 && (steps * copies * stage->cost > s->tuning->step_cost ||
                         2 * steps * moving > s->tuning->early_reads))
        steps /= 2;
    if (count && !(stage->ordered & AXIS(last)) && tile.copies[last] == 1 && s->optimize)
        tile.copies[last] = tile.spare[last] = steps;
    add_nest(s, stage, tile, NEST_PLAIN, out);
}

// Steps are a constant distance apart, so that their addresses take no instructions. In a crew of
// unknown size, each warp takes its own stretch, and part of a warp takes one point at a time.
static void set_pace(Scheduler *s, Deal *deal) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    const Stage *stage = deal->stage;
    Crew crew = deal->crew;
    Int128 most = prove_high(stage->facts, deal->end), least = sym_range(crew.size).low;
    int steps = tuning->thread_steps >> (deal->rank > 1); // Each divides, which takes registers.
    while (steps > 1 && (steps * stage->cost > tuning->deal_cost || steps / 2 * least >= most ||
                         steps * deal->early.count > tuning->early_reads))
        steps /= 2;
    deal->steps = steps, deal->start = crew.lane, deal->gap = crew.size;
    deal->stride = sym_mul_int(crew.size, steps);
    deal->once = (crew.size->term_count ? 1 : steps) * least >= most;
    if (!crew.size->term_count || steps == 1) return;
    Sym warp = graph_number(graph, WARP);
    deal->gap = warp;
    deal->start =
        sym_add(crew.lane, sym_mul_int(sym_div(crew.lane, warp), (Int128)WARP * (steps - 1)));
    if (least >= WARP) return;
    deal->singly = graph_name(graph, "singly", size_is_positive(sym_sub(warp, crew.size))),
    deal->streak = graph->one;
    deal->stride = graph_name(graph, "stride", size_choose(deal->singly, crew.size, deal->stride));
}

Deal *team_deal(Team *team, const Stage *stage, int last, Crew crew, Actions *out) {
    Scheduler *s = team->s;
    Deal *deal = MAKE(s->graph->arena, Deal, stage, crew, .width = 1, .end = s->graph->one,
                      .exchange = team->exchange_bytes, .repeats = team->repeats);
    deal->rank = order_axes(stage_axes(stage), last, deal->order);
    for (int i = 0; i < deal->rank; i++)
        deal->end = sym_mul(deal->end, stage->ranges[deal->order[i]].extent);
    LIST_EACH (read, stage->reads)
        if (deal->rank && (*read)->axes & AXIS(deal->order[deal->rank - 1]) &&
            !(*read)->operand_count && !map_get(&team->own, (*read)->frame->storage))
            LIST_PUSH(s->graph->arena, deal->early, *read);
    set_pace(s, deal);
    if (deal->early.count > s->tuning->early_reads / 2) deal->early.count = 0;
    if (stage->reduced && sym_range(crew.size).high > WARP)
        LIST_EACH (output, stage->outputs)
            team->exchange_bytes += output->combine ? EXCHANGE_BYTES : 0;
    team->waits |= stage->reduced != 0;
    action_add(s->graph, (Action){ACTION_DEAL, stage->span, .deal = deal}, out);
    return deal;
}

// Each warp takes some of the results, and deals out their rows.
static void reduce_in_warps(Team *team, const Stage *stage, int dense, Actions *out) {
    Graph *graph = team->s->graph;
    Crew all = team->launch->team;
    Sym warp = graph_number(graph, WARP);
    Action *loop =
        action_add(graph,
                   (Action){ACTION_FOR, .parallel = true,
                            .crew = {size_share(all.size, WARP), sym_div(all.lane, warp)}},
                   out);
    stage = team_pin(team, loop, stage, stage_axes(stage) & ~stage->reduced, -1);
    Crew crew = {graph_name(graph, "warp", sym_min(all.size, warp)), sym_mod(all.lane, warp)};
    if (stage->running)
        scan_in_team(team, stage, crew, &loop->body);
    else
        team_deal(team, stage, dense, crew, &loop->body);
}

void team_stage(Team *team, const Stage *stage, Actions *out) {
    Scheduler *s = team->s;
    stage = stage_collapse(s->graph, stage);
    team_touch(team, stage, out);
    AxisSet axes = stage_axes(stage), outer = axes & ~stage->reduced & ~stage->ordered;
    int dense = batch_dense_axis(s->graph, stage);
    bool in_order = (stage->running && !scan_is_shared(s, stage)) || axes & stage->ordered;
    if (team->alone) {
        add_thread_nest(s, stage, out);
    } else if (scatter_is_shared(s, stage)) {
        scatter_in_team(team, stage, out);
    } else if (!in_order && stage->running && !outer) {
        scan_in_team(team, stage, team->launch->team, out);
    } else if (!in_order && !(outer && stage->reduced)) {
        team_deal(team, stage, dense, team->launch->team, out);
    } else if (!in_order && stage->reduced & AXIS(dense) && stage_bound(stage, dense) >= WARP) {
        reduce_in_warps(team, stage, dense, out);
    } else {
        Action *loop = action_add(
            s->graph, (Action){ACTION_FOR, .parallel = true, .crew = team->launch->team}, out);
        add_thread_nest(s, team_pin(team, loop, stage, outer, dense), &loop->body);
    }
}

// The program's own actions

// Only what all threads compute alike can be kept by each. A stage with points does not.
static void find_spoiled(Team *team, Actions actions) {
    LIST_EACH (item, actions) {
        LIST_EACH (each, (*item)->stages) {
            const Stage *stage = *each;
            LIST_EACH (output, stage->outputs)
                if (stage->running || stage_axes(stage) & ~(output->combine ? stage->reduced : 0))
                    map_put(team->s->graph->arena, &team->spoiled, output->place->frame->storage,
                            stage);
        }
        if ((*item)->kind == ACTION_INVOKE)
            map_put(team->s->graph->arena, &team->spoiled, (*item)->source->view->frame->storage,
                    *item);
        find_spoiled(team, (*item)->body), find_spoiled(team, (*item)->otherwise);
    }
}

static void team_batch(Team *team, const Action *batch, Actions *out) {
    Scheduler s = *team->s;
    s.locals = (Map){0};
    Stages stages = open_batch(&s, batch, NULL);
    if (s.optimize) stages = merge_stages(&s, stages);
    LIST_EACH (local, batch->locals)
        if (stages_touch(stages, *local))
            team_allocate(team, *local, survey_local_facts(batch, *local), out);
    if (team->action->source)
        LIST_EACH (stage, stages) halves_excuse(&s, *stage, "it is inside a launched loop", out);
    LIST_EACH (stage, stages) team_stage(team, *stage, out);
}

static void team_routine(Team *team, const Action *old, Actions *out) {
    Graph *graph = team->s->graph;
    Touches touches = {0};
    touches_of_action(graph, old, &touches);
    touch(team, touches, out);
    action_add(graph, *old, out)->crew =
        team->alone ? (Crew){graph->one, graph->zero} : team->launch->team;
    team->waits |= !team->alone;
}

static void team_actions(Team *team, Actions actions, Actions *out);

static bool can_spread(Team *team, const Action *loop, Touches touches) {
    if (team->alone || !loop->parallel) return false;
    LIST_EACH (each, touches)
        if (each->writes && map_get(&team->own, each->storage)) return false;
    Survey body = survey_actions(team->s, loop->body, &team->inner);
    return survey_can_spread(team->s, &body);
}

static void team_loop(Team *team, const Action *old, Actions *out) {
    Graph *graph = team->s->graph;
    Touches touches = {0};
    touches_of_action(graph, old, &touches);
    survey_enter(team->s, old, &team->inner);
    bool spreads = can_spread(team, old, touches), alone = team->alone, repeats = team->repeats;
    if (spreads)
        touch(team, touches, out);
    else
        team_barrier(team, out);
    Action *loop = action_add(graph, *old, out);
    loop->parallel = spreads, loop->body = (Actions){0};
    if (spreads) loop->crew = team->launch->team;
    team->alone |= spreads, team->repeats = true;
    team_actions(team, old->body, &loop->body);
    team_barrier(team, &loop->body);
    team->alone = alone, team->repeats = repeats;
}

static void team_branches(Team *team, const Action *old, Action *action) {
    action->body = action->otherwise = (Actions){0};
    team->pending.capacity = team->pending.count; // So that a push copies them.
    Touches before = team->pending;
    team_actions(team, old->body, &action->body);
    Touches after = team->pending;
    team->pending = before;
    team_actions(team, old->otherwise, &action->otherwise);
    LIST_EACH (each, after) touches_add(team->s->graph, &team->pending, *each);
}

static void team_actions(Team *team, Actions actions, Actions *out) {
    Graph *graph = team->s->graph;
    LIST_EACH (item, actions) {
        const Action *old = *item;
        if (old->kind == ACTION_BIND)
            map_put(graph->arena, &team->inner, old->variable, old->variable);
        if (old->kind == ACTION_BREAK || old->kind == ACTION_CONTINUE) team_barrier(team, out);
        Touches touches = {0};
        Nodes reads = action_reads(graph, old);
        LIST_EACH (read, reads)
            touches_add(graph, &touches, (Touch){(*read)->frame->storage, false});
        touch(team, touches, out);
        switch (old->kind) {
        case ACTION_ALLOCATE: team_allocate(team, old->storage, old->facts, out); break;
        case ACTION_INVOKE: team_routine(team, old, out); break;
        case ACTION_BATCH: team_batch(team, old, out); break;
        case ACTION_FOR:
        case ACTION_LOOP: team_loop(team, old, out); break;
        default: team_branches(team, old, action_add(graph, *old, out));
        }
    }
}

// The stages and the loops, each of which keeps some indices in registers.
static int count_parts(Actions actions) {
    int count = 0;
    LIST_EACH (item, actions) {
        const Action *action = *item;
        count += action->stages.count + action_is_loop(action);
        count += count_parts(action->body) + count_parts(action->otherwise);
    }
    return count;
}

static Sym size_for(Scheduler *s, const Action *launch, const Survey *survey) {
    if (survey_is_narrow(s, survey)) return s->graph->one;
    bool is_heavy = count_parts(launch->body) > s->tuning->lone_parts;
    if (!launch->dimensions.count)
        return size_power(s->graph, size_share(survey->width, 2),
                          is_heavy ? s->tuning->block_threads : s->tuning->lone_team);
    // Every thread takes each step of a recurrence, so a long one leaves little use for many.
    Sym width = survey->likely, least = graph_number(s->graph, s->tuning->uneven_points);
    if (!sym_is(survey->steps, 1))
        width = sym_min(width, sym_max(sym_div(width, survey->steps), least));
    return size_power(s->graph, size_share(width, s->tuning->deal_steps), s->tuning->block_threads);
}

const char *team_name(const Graph *graph, const Action *launch) {
    const Action *first = launch->dimensions.count ? launch : launch->body.items[0];
    if (first->stages.count) return first->stages.items[0]->name;
    return arena_format(graph->arena, "line%d",
                        span_position(span_in_user_code(launch->span)).line);
}

void team_launch(Scheduler *s, const Action *launch, Actions *out) {
    Map inner = {0};
    survey_enter(s, launch, &inner);
    Survey survey = survey_actions(s, launch->body, &inner);
    const Action *first = launch->dimensions.count ? launch : launch->body.items[0];
    const char *name = team_name(s->graph, launch);
    Team *team = team_begin(s, name, launch->span, launch->facts, size_for(s, launch, &survey));
    team->inner = inner;
    team->action->dimensions = launch->dimensions, team->action->source = first->source;
    team->launch->diverges = true;
    find_spoiled(team, launch->body);
    team_actions(team, launch->body, &team->action->body);
    team_end(team, out);
}
