// Gives each row of some stages to a team, with as many threads as take it in a few steps. There
// are two versions. The wide one moves 16 bytes at a time, and holds in registers whatever several
// stages use, so that a softmax reads and writes each element once. The other serves rows that are
// not aligned, or too long to hold: it reads them again from the cache, and computes again what it
// would have to store.
//
// Where the extents suit the first and only an address does not, a thread of the second takes the
// same points in the same order. So a sum does not depend on where a tensor lies.
#include "gpu/row.h"

static bool is_map(const Layout *l) {
    return l->rows.stages.count == 1 && !l->rows.stages.items[0]->reduced;
}

// The width fills 16 bytes of the widest stream. Steps are as many as registers and code allow.
static void choose_pace(Layout *l, const Row *row, const Row *holding) {
    Graph *graph = l->s->graph;
    const Tuning *tuning = l->s->tuning;
    int widest = 0, cost = 0;
    bool reduces = false;
    LIST_EACH (stage, row->stages)
        cost += stage_axes(*stage) ? (*stage)->cost : 0, reduces |= (*stage)->reduced != 0;
    Nodes accesses = row_accesses(graph, row->stages, NULL);
    LIST_EACH (access, accesses)
        if (row_streams(l, *access) && read_walk(graph, *access, l->last) == WALK_DENSE &&
            dtype_bytes((*access)->dtype) > widest)
            widest = dtype_bytes((*access)->dtype);
    l->width = WIDE_BYTES / (widest ? widest : 4);
    l->steps = reduces ? tuning->row_steps : tuning->map_steps;
    Sym extent = l->model->ranges[l->last].extent;
    while (size_is_never_multiple(extent, l->width))
        l->width /= 2, l->steps *= l->steps < 2 * tuning->row_steps ? 2 : 1;
    Int128 most = prove_high(l->model->facts, l->points);
    while (l->steps > 1 && ((Int128)l->steps / 2 * l->width >= most ||
                            l->steps * l->width * cost > tuning->thread_cost ||
                            l->steps * l->width * holding->held_bytes > tuning->held_bytes))
        l->steps /= 2;
    while (l->width > 1 && l->width * cost > tuning->thread_cost) l->width /= 2;
    if (!l->rows.plain)
        l->steps =
            1 << decide_word(l->s, l->model, KNOB_STEPS, -1, __builtin_ctz((unsigned)l->steps), 15);
}

static Sym team_size(const Layout *l, Sym points, int most) {
    Graph *graph = l->s->graph;
    Sym wanted = graph_name(graph, "wanted",
                            size_clamp(size_share(points, (int64_t)l->width * l->steps), 1, most));
    if (is_map(l)) return size_power(graph, wanted, most);
    Sym warps = size_share(wanted, WARP);
    return graph_name(
        graph, "size",
        sym_add(size_power(graph, wanted, WARP), sym_mul_int(sym_add_int(warps, -1), WARP)));
}

static void set_pace(const Layout *l, Deal *deal, bool wide) {
    Graph *graph = l->s->graph;
    const Rows *rows = &l->rows;
    Sym from = rows->part ? sym_mul(rows->part, rows->length) : graph->zero, lane = deal->crew.lane;
    Sym own = sym_mul_int(lane, l->width), step = sym_mul_int(l->team, l->width);
    if (rows->part) deal->end = sym_min(deal->end, sym_add(from, rows->length));
    if (wide) {
        int kept = 0;
        LIST_EACH (read, deal->early)
            if (row_streams(l, *read) && kept * l->steps < l->s->tuning->early_reads / 2)
                deal->early.items[kept++] = *read;
        deal->early.count = kept;
        deal->width = l->width, deal->steps = l->steps, deal->once = l->once, deal->singly = NULL;
        deal->start = own, deal->gap = step, deal->stride = sym_mul_int(step, l->steps);
    } else if (deal->stage->reduced && !sym_is(l->in_order, 0)) {
        deal->singly = deal->singly ? sym_add(deal->singly, l->in_order) : l->in_order;
        deal->streak = size_choose(l->in_order, graph_number(graph, l->width), graph->one);
        deal->start = size_choose(l->in_order, own, deal->start);
        deal->stride = size_choose(l->in_order, step, deal->stride), deal->once = false;
    }
    deal->start = sym_add(from, deal->start);
}

// A warp would reach it in strides, and so be slower than with no wide access at all.
static bool has_narrow_stream(const Layout *l, const Deal *deal) {
    Nodes accesses = stage_accesses(l->s->graph, deal->stage);
    int streams = 0;
    LIST_EACH (access, accesses)
        streams +=
            row_streams(l, *access) && read_walk(l->s->graph, *access, l->last) == WALK_DENSE;
    LIST_EACH (access, deal->wide) streams -= row_streams(l, *access);
    return streams > 0;
}

static Team *begin_rows(const Layout *l, const char *suffix) {
    Graph *graph = l->s->graph;
    const Rows *rows = &l->rows;
    const Stage *last = rows->stages.items[rows->stages.count - 1];
    Team *team = team_begin(l->s, arena_format(graph->arena, "%s%s", last->name, suffix),
                            last->span, l->model->facts, l->team);
    for (int a = 0; a < rows->outer && !l->across.team; a++)
        team_count(team, team->action, l->variables[a], l->model->ranges[a].extent);
    if (rows->part) team_count(team, team->action, rows->part, rows->parts);
    return team;
}

static void allocate(const Layout *l, Team *team, const Row *row, Storages storages, Actions *out) {
    LIST_EACH (storage, storages) {
        if (!map_get(&row->held, *storage)) {
            team_allocate(team, *storage, l->model->facts, out);
            continue;
        }
        Action *action = add_scratch(l->s, *storage, l->model->facts, out);
        action->held = true;
        action->stack_bytes = (int64_t)l->steps * l->width * dtype_bytes((*storage)->frame->dtype);
        map_put(l->s->graph->arena, &team->own, *storage, *storage);
    }
}

// Returns whether they do better for being wide.
static bool add_deals(const Layout *l, Team *team, Stages stages, Wide *wide, Actions *out) {
    bool gains = l->width == 1, loses = false;
    LIST_EACH (stage, stages) {
        team_touch(team, *stage, out);
        Deal *deal = team_deal(team, *stage, l->last, team->launch->team, out);
        if (deal->rank) set_pace(l, deal, wide);
        if (wide && l->width > 1)
            gains |= wide_choose(team, wide, deal), loses |= has_narrow_stream(l, deal);
    }
    return gains && !loses;
}

// `wide` is NULL for the other version. Returns NULL if nothing is gained by a wide one.
static Team *schedule_row(const Layout *l, const Row *row, Wide *wide) {
    const Across *across = &l->across;
    Team *team = begin_rows(l, wide ? "/wide" : "");
    team->alone = false;
    Actions *all = &team->action->body, *each = all;
    if (across->team) {
        team_count(team, team->action, across->team, across->teams);
        allocate(l, team, row, across->kept, all);
        add_deals(l, team, row_enter(l, (Stages){(const Stage *[]){across->first}, 1}).stages, wide,
                  all);
        each = across_open(l, team);
    }
    allocate(l, team, row, row->storages, each);
    bool gains = add_deals(l, team, row->stages, wide, each);
    if (across->team) {
        team_barrier(team, each);
        add_deals(l, team, row_enter(l, (Stages){(const Stage *[]){across->last}, 1}).stages, wide,
                  all);
    }
    return !wide || gains || row->held_bytes ? team : NULL;
}

// A map's long rows are cut into parts. Any other team grows with its row, as far as it can.
static void size_team(Layout *l, const Row *holding) {
    Graph *graph = l->s->graph;
    const Tuning *tuning = l->s->tuning;
    Rows *rows = &l->rows;
    bool is_light = holding->held_bytes <= tuning->light_row_bytes &&
                    (stage_axes(l->model) & -AXIS(rows->outer)) == AXIS(l->last);
    bool is_heavy = holding->held_bytes > tuning->heavy_row_bytes;
    int most = rows->stages.count == 1 || is_heavy ? tuning->block_threads
               : is_light                          ? MOST_THREADS
                                                   : tuning->lone_team;
    Sym reach = graph_number(graph, (int64_t)most * l->width * l->steps);
    bool is_short = prove_le(l->model->facts, l->points, reach) == ANSWER_YES;
    if (is_map(l) && !is_short) {
        rows->part = graph_variable(graph, "part", 0, SIZE_LIMIT);
        rows->length = reach, rows->parts = sym_ceil_div(l->points, reach);
    }
    l->team = team_size(l, rows->part ? sym_min(l->points, rows->length) : l->points, most);
    l->once = is_short || is_map(l) || holding->held_bytes;
    l->too_long =
        holding->held_bytes ? sym_max(sym_sub(l->points, reach), graph->zero) : graph->zero;
}

// A short row has more threads here, unless that would change its sums.
static void launch_narrow(Layout l, bool has_wide, Actions *out) {
    Graph *graph = l.s->graph;
    Sym rest = sym_mod(l.model->ranges[l.last].extent, graph_number(graph, l.width));
    Sym unlike = has_wide && !is_map(&l) ? size_is_positive(sym_add(rest, l.too_long)) : graph->one;
    l.in_order = graph_name(graph, "alike", sym_sub(graph->one, unlike));
    Sym more = sym_max(l.team, size_power(graph, size_share(l.points, 2), WARP));
    l.team = graph_name(graph, "size",
                        size_clamp(size_choose(l.in_order, l.team, more),
                                   (int64_t)sym_range(l.team).low, (int64_t)sym_range(more).high));
    Row row = row_enter(&l, l.again);
    Team *team = schedule_row(&l, &row, NULL);
    team->action->minor = has_wide;
    team_end(team, out);
}

static void launch_columns(Layout l, Actions *out) {
    l.team = l.s->graph->one;
    Team *team = begin_rows(&l, "");
    Row row = row_enter(&l, l.again);
    allocate(&l, team, &row, row.storages, &team->action->body);
    LIST_EACH (stage, row.stages) team_stage(team, *stage, &team->action->body);
    team_end(team, out);
}

void rows_launch(Scheduler *s, Rows rows, Actions *out) {
    Layout l = row_lay_out(s, rows, out);
    if (rows.are_columns) {
        launch_columns(l, out);
        return;
    }
    Row row = row_enter(&l, l.rows.stages);
    Row holding = rows.stages.count > 1 ? row_hold(&l, row) : row;
    choose_pace(&l, &row, &holding);
    if (l.steps * l.width * holding.held_bytes > s->tuning->held_bytes) holding = row;
    size_team(&l, &holding);

    Wide wide = {0};
    Team *fast = s->optimize && !rows.plain ? schedule_row(&l, &holding, &wide) : NULL;
    Versions versions = {.large = out};
    if (fast && decide_flag(s, l.model, KNOB_WIDE, true))
        versions =
            size_versions(s, l.model->facts, sym_add(wide_excess(s, &wide, out), l.too_long), out);
    if (versions.usual) team_end(fast, versions.usual);
    if (versions.large) launch_narrow(l, versions.usual != NULL, versions.large);
    LIST_EACH (total, l.across.totals) batch_launch_stage(s, *total, out);
}
