// Schedules a scan. Along its dense axis, a crew takes each row through its registers:
//
//     for each round                        if the rows are few and long,
//       deal writing held                   each round is instead a part with a block of its own
//       scan the held points
//       deal writing y
//
// Across that axis a thread takes each column, so that a warp still reads neighbours. If those are
// too few they are cut into parts, whose totals are found and scanned first.
#include "gpu/launcher.h"

// How a crew goes along a row.
typedef struct Pace {
    int width, steps;
    Sym parts;          // If set, and over 1, the row is cut into so many rounds,
    const Node *ticket; // and its words start here: a counter, and then the board.
} Pace;

static int axis_of(const Stage *scan) { return __builtin_ctz(scan->reduced); }

bool scan_is_shared(const Scheduler *s, const Stage *stage) {
    return stage->running && stage_members(stage) <= MAX_OUTPUTS &&
           stage_bound(stage, axis_of(stage)) >= WARP &&
           batch_dense_axis(s->graph, stage) == axis_of(stage);
}

// A step combines twice for each point, and about seven times across the warp.
static Pace choose_pace(const Scheduler *s, const Stage *stage, int points) {
    int widest = 1, bytes = 0, cost = stage_combiner_cost(stage) + stage_members(stage);
    Nodes accesses = stage_accesses(s->graph, stage);
    LIST_EACH (access, accesses)
        if ((*access)->axes & stage->reduced && dtype_bytes((*access)->dtype) > widest)
            widest = dtype_bytes((*access)->dtype);
    for (int m = 0; m < stage_members(stage); m++)
        bytes += dtype_bytes(stage_member(stage, m)->dtype);
    Pace pace = {WIDE_BYTES / widest < points ? WIDE_BYTES / widest : points};
    Sym extent = stage->ranges[axis_of(stage)].extent;
    while (size_is_never_multiple(extent, pace.width)) pace.width /= 2;
    pace.steps =
        points / pace.width < s->tuning->row_steps ? points / pace.width : s->tuning->row_steps;
    int64_t most = stage_bound(stage, axis_of(stage));
    for (int held = pace.steps * pace.width; held > 1; held /= 2) {
        int code = pace.steps * (pace.width * (stage->cost + cost) + 7 * cost);
        if (held * bytes <= s->tuning->held_bytes && code <= s->tuning->thread_cost / 2 &&
            (pace.steps == 1 || held * WARP / 2 < most))
            break;
        *(pace.steps > 1 ? &pace.steps : &pace.width) /= 2;
    }
    return pace;
}

static const Storage *add_own(Team *team, const Storage *storage, int count, const Facts *facts,
                              bool held, Actions *out) {
    Action *action = add_scratch(team->s, storage, facts, out);
    action->stack_bytes = (int64_t)count * dtype_bytes(storage->frame->dtype);
    action->held = held, action->cleared = action->minor = true;
    map_put(team->s->graph->arena, &team->own, storage, storage);
    return storage;
}

// Returns the stage that fills the round's registers, and leaves the one that empties them in
// `drain`.
static Stage *hold_members(Team *team, Round *round, Stage **drain, Actions *out) {
    Graph *graph = team->s->graph;
    const Stage *row = round->stage;
    Stage fill = *row, empty;
    fill.running = false, fill.reduced = 0, fill.combiner = NULL;
    fill.outputs.count = fill.outputs.capacity = 0;
    empty = fill;
    for (int m = 0; m < stage_members(row); m++) {
        const Node *value = stage_member(row, m);
        const Node *place = stage_scratch(graph, row, row->reduced, "held", value->dtype);
        round->held[m] = add_own(team, place->frame->storage, round->steps * round->width,
                                 row->facts, true, out);
        LIST_PUSH(graph->arena, fill.outputs, (Output){.place = place, .value = value});
    }
    LIST_EACH (output, row->outputs)
        LIST_PUSH(graph->arena, empty.outputs,
                  (Output){output->place, .value = fill.outputs.items[output->member].place});
    *drain = stage_finish(graph, empty);
    return stage_finish(graph, fill);
}

// Whether or not it is wide, a thread takes the same points.
static Deal *deal_round(Team *team, const Stage *stage, const Round *round, Sym from, bool wide,
                        Actions *out) {
    Graph *graph = team->s->graph;
    Crew crew = round->crew;
    Deal *deal = team_deal(team, stage, axis_of(round->stage), crew, out);
    Sym warp = graph_number(graph, WARP);
    Sym skipped = sym_mul_int(sym_div(crew.lane, warp), WARP * (round->steps - 1L));
    deal->start = sym_add(from, sym_mul_int(sym_add(crew.lane, skipped), round->width));
    deal->gap = sym_mul_int(sym_min(crew.size, warp), round->width);
    deal->once = true, deal->width = wide ? round->width : 1, deal->run = wide ? 0 : round->width;
    deal->steps = round->steps * round->width / deal->width;
    deal->repeats = round->repeats;
    // What is only copied waits for nothing.
    if (stage->nodes.count == stage->reads.count) deal->early.count = 0;
    return deal;
}

// Gives `from` the first point of each round, and moves `*out` inside their loop if there is one.
static Sym open_rounds(Team *team, Round *round, const Pace *pace, Actions **out) {
    Graph *graph = team->s->graph;
    const Stage *row = round->stage;
    Sym reach = sym_mul_int(round->crew.size, (int64_t)round->width * round->steps);
    Sym length = row->ranges[axis_of(row)].extent, from = graph->zero;
    if (pace->parts) {
        const Node *ticket = pace->ticket;
        Sym index[] = {sym_add_int(ticket->index[0], 1)};
        round->board = node_element(graph, ticket->frame->storage, index),
        round->parts = pace->parts;
        round->part = graph_variable(graph, "part", 0, INT32_MAX);
        action_add(
            graph,
            (Action){ACTION_TICKET, .value = ticket, .variable = round->part, .round = round},
            *out);
        from = sym_mul(round->part, reach);
        Sym parted = size_is_positive(sym_add_int(pace->parts, -1));
        length =
            graph_name(graph, "length", sym_add(length, sym_mul(parted, sym_sub(reach, length))));
    }
    if (prove_le(row->facts, length, reach) == ANSWER_YES) return from;
    int words = stage_members(row) + 1;
    const Storage *carry = storage_new(graph->syms, STORAGE_LOCAL, "carry", row->span, DTYPE_U64,
                                       &(Shape){1, {graph_number(graph, words)}});
    round->carry = add_own(team, carry, words, row->facts, false, *out);
    round->begun = graph_variable(graph, "at", 0, SIZE_LIMIT), round->repeats = true;
    Action *loop = action_add(graph, (Action){.kind = ACTION_FOR}, *out);
    LIST_PUSH(graph->arena, loop->dimensions,
              (Dimension){round->begun, graph->one, length, reach, length});
    *out = &loop->body;
    return sym_add(from, round->begun);
}

// `wide` may be NULL. Returns whether it is of any use.
static bool add_rounds(Team *team, const Stage *row, Crew crew, const Pace *pace, Wide *wide,
                       Actions *out) {
    Graph *graph = team->s->graph;
    Round *round = MAKE(graph->arena, Round, row, crew, pace->width, pace->steps,
                        team->exchange_bytes, .repeats = team->repeats);
    if (sym_range(crew.size).high > WARP)
        team->exchange_bytes += stage_members(row) * EXCHANGE_BYTES;
    team->waits = true;
    Sym from = open_rounds(team, round, pace, &out);
    Stage *drain, *fill = hold_members(team, round, &drain, out);
    Deal *first = deal_round(team, fill, round, from, wide, out);
    action_add(graph, (Action){ACTION_ROUND, row->span, .round = round}, out);
    Deal *second = deal_round(team, drain, round, from, wide, out);
    if (!wide) return false;
    bool loads = wide_choose(team, wide, first);
    return wide_choose(team, wide, second) || loads;
}

void scan_in_team(Team *team, const Stage *row, Crew crew, Actions *out) {
    Pace pace = choose_pace(team->s, row, team->s->tuning->deal_steps);
    add_rounds(team, row, crew, &pace, NULL, out);
}

// Rows

typedef struct Plan {
    const Stage *stage;
    Pace pace;
    Sym size; // Of a team.
    const Storage *board;
    Sym words; // That a row has there.
} Plan;

static Team *schedule_rows(Scheduler *s, const Plan *plan, Wide *wide) {
    Graph *graph = s->graph;
    const Stage *stage = plan->stage;
    Team *team = team_begin(s, arena_format(graph->arena, "%s%s", stage->name, wide ? "/wide" : ""),
                            stage->span, stage->facts, plan->size);
    Action *launch = team->action;
    stage = team_pin(team, launch, stage, stage_axes(stage) & ~stage->reduced, -1);
    Pace pace = plan->pace;
    if (pace.parts) {
        Sym row = graph->zero;
        LIST_EACH (d, launch->dimensions) row = sym_add(sym_mul(row, d->end), d->offset);
        pace.ticket = node_element(graph, plan->board, (Sym[]){sym_mul(row, plan->words)});
        team_add_dimension(team, launch, pace.parts);
    }
    bool gains = add_rounds(team, stage, team->launch->team, &pace, wide, &launch->body);
    return gains || !wide ? team : NULL;
}

// Each level of a row's board has a 32nd of the entries of the one below.
static void plan_parts(Scheduler *s, Plan *plan, Actions *out) {
    Graph *graph = s->graph;
    const Stage *stage = plan->stage;
    int64_t reach = (int64_t)s->tuning->block_threads * plan->pace.width * plan->pace.steps;
    Sym length = stage->ranges[axis_of(stage)].extent;
    Sym rows = stage_points(graph, stage, ~stage->reduced);
    Sym excess = sym_min(sym_add_int(length, -s->tuning->scan_rounds * reach),
                         sym_sub(graph_number(graph, s->tuning->scan_rows), rows));
    if (prove_le(stage->facts, excess, graph->zero) == ANSWER_YES) return;
    Sym parted = graph_name(graph, "parted", size_is_positive(sym_min(excess, rows)));
    Sym parts = size_clamp(sym_mul(parted, size_share(length, reach)), 1, INT32_MAX);
    plan->pace.parts = graph_name(graph, "parts", parts);
    Sym entries = sym_add(plan->pace.parts, size_share(plan->pace.parts, WARP - 1));
    plan->words =
        graph_name(graph, "words", sym_add_int(sym_mul_int(entries, 2L * stage_members(stage)), 1));
    Sym all = sym_mul(size_clamp(sym_mul(parted, rows), 0, s->tuning->scan_rows), plan->words);
    plan->board = storage_new(graph->syms, STORAGE_LOCAL, "%board", stage->span, DTYPE_U64,
                              &(Shape){1, {graph_name(graph, "words", all)}});
    Action *allocation = add_scratch(s, plan->board, stage->facts, out);
    allocation->cleared = allocation->minor = true;
}

// A `plain` one is of the totals of few parts.
static void launch_rows(Scheduler *s, const Stage *stage, bool plain, Actions *out) {
    Graph *graph = s->graph;
    int points = plain || !s->optimize ? s->tuning->deal_steps : s->tuning->scan_points;
    Plan plan = {stage, .pace = choose_pace(s, stage, points)};
    Sym length = stage->ranges[axis_of(stage)].extent;
    plan.size = size_power(graph, size_share(length, (int64_t)plan.pace.width * plan.pace.steps),
                           s->tuning->block_threads);
    if (!plain) plan_parts(s, &plan, out);
    Wide wide = {0};
    Team *fast = s->optimize && !plain ? schedule_rows(s, &plan, &wide) : NULL;
    Versions versions = {.large = out};
    if (fast) versions = size_versions(s, stage->facts, wide_excess(s, &wide, out), out);
    if (versions.usual) team_end(fast, versions.usual);
    if (!versions.large) return;
    Team *slow = schedule_rows(s, &plan, NULL);
    slow->action->minor = plain || versions.usual;
    team_end(slow, versions.large);
}

// Columns

typedef struct Columns {
    const Stage *stage;
    Sym parts, length;
    // For each member, by column and part. Entry `p + 1` first has the total of part `p`, and then
    // that of all up to it.
    const Storage *totals[MAX_MEMBERS];
} Columns;

static const Node *total_at(Graph *graph, const Columns *c, int member, Sym part) {
    Sym index[MAX_RANK];
    int rank = 0;
    for (int a = 0; a < c->stage->rank; a++)
        if (a != axis_of(c->stage)) index[rank++] = graph->axes[a];
    index[rank] = part;
    return node_element(graph, c->totals[member], index);
}

// If it is `silent`, the last part is left out and the others give only their totals.
static void launch_parts(Scheduler *s, const Columns *c, bool silent, Actions *out) {
    Graph *graph = s->graph;
    Stage *stage = silent ? stage_part(graph, c->stage, "totals") : stage_copy(graph, c->stage);
    Team *team = team_begin(s, stage->name, stage->span, stage->facts, graph->one);
    Sym part = team_add_dimension(team, team->action, sym_add_int(c->parts, -silent));
    int axis = axis_of(stage), dense = batch_dense_axis(graph, stage);
    AxisSet outer = stage_axes(stage) & ~stage->reduced;
    // The totals go along as outputs while the columns are pinned.
    for (int m = 0; m < stage_members(stage); m++) {
        const Node *total = total_at(graph, c, m, sym_add_int(part, silent));
        LIST_PUSH(graph->arena, stage->outputs, (Output){.place = total, .value = total});
    }
    stage = team_pin(team, team->action, stage, outer, dense);
    stage->outputs.count = c->stage->outputs.count;
    Carry *carry =
        MAKE(graph->arena, Carry, .resume = silent ? graph->zero : part, .silent = silent);
    for (int m = 0; m < stage_members(stage); m++)
        carry->state[m] = stage->outputs.items[stage->outputs.count + m].place;
    AxisRange *range = &stage->ranges[axis];
    Sym skipped = sym_mul(part, c->length);
    range->start = sym_add(range->start, skipped), range->nominal = c->length;
    range->extent = silent ? c->length : sym_min(c->length, sym_sub(range->extent, skipped));
    stage->carry = carry;
    team_stage(team, stage_finish(graph, *stage), &team->action->body);
    team->action->minor = silent;
    team_end(team, out);
}

static const Stage *scan_of_totals(Graph *graph, const Columns *c) {
    Stage stage = *stage_part(graph, c->stage, "starts");
    int axis = axis_of(&stage), count = stage_members(&stage);
    Sym extent = sym_add_int(c->parts, -1);
    stage.ranges[axis] = range_whole(graph, extent);
    const Node *totals[MAX_MEMBERS] = {0};
    for (int m = 0; m < count; m++)
        totals[m] = total_at(graph, c, m, sym_add_int(graph->axes[axis], 1));
    Op combine = stage.outputs.items->combine;
    stage.outputs.count = 0;
    for (int m = 0; m < count; m++) {
        const Node *value = stage.combiner
                                ? node_compute(graph, OP_SCAN, totals[m]->dtype, count, totals)
                                : totals[m];
        LIST_PUSH(graph->arena, stage.outputs, (Output){totals[m], value, combine, .member = m});
    }
    return stage_finish(graph, stage);
}

static void launch_columns(Scheduler *s, const Stage *stage, Actions *out) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    Sym extent = stage->ranges[axis_of(stage)].extent;
    Sym columns = sym_max(stage_points(graph, stage, ~stage->reduced), graph->one);
    Sym wanted = sym_min(sym_div(graph_number(graph, tuning->full_threads), columns),
                         sym_div(extent, graph_number(graph, 4L * tuning->least_terms)));
    if (stage_members(stage) > MAX_OUTPUTS || !s->optimize ||
        prove_le(stage->facts, wanted, graph->one) == ANSWER_YES) {
        batch_launch_points(s, stage, stage_axes(stage) & ~stage->reduced, out);
        return;
    }
    wanted = graph_name(graph, "wanted", size_clamp(wanted, 1, tuning->split_points));
    Columns c = {stage,
                 .length = graph_name(graph, "length",
                                      size_clamp(sym_ceil_div(extent, wanted), 1, SIZE_LIMIT))};
    c.parts = graph_name(graph, "parts",
                         size_clamp(sym_ceil_div(extent, c.length), 0, tuning->split_points));
    Shape shape = {0};
    for (int a = 0; a < stage->rank; a++)
        if (a != axis_of(stage)) shape.extents[shape.rank++] = stage->ranges[a].extent;
    shape.extents[shape.rank++] = c.parts;
    for (int m = 0; m < stage_members(stage); m++) {
        c.totals[m] = storage_new(graph->syms, STORAGE_LOCAL, "%totals", stage->span,
                                  stage_member(stage, m)->dtype, &shape);
        add_scratch(s, c.totals[m], stage->facts, out)->minor = true;
    }
    Actions *several = size_versions(s, stage->facts, sym_add_int(c.parts, -1), out).large;
    if (several) {
        launch_parts(s, &c, true, several);
        launch_rows(s, scan_of_totals(graph, &c), true, several);
    }
    launch_parts(s, &c, false, out);
}

void scan_launch(Scheduler *s, const Stage *stage, Actions *out) {
    if (scan_is_shared(s, stage))
        launch_rows(s, stage, false, out);
    else
        launch_columns(s, stage, out);
}
