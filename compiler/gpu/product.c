// Gives each tile of a product's results to a block. It leaves their sums in shared memory, and
// then deals out the map that takes them, along the rows:
//
//     launch y: for band, column, row
//       multiply 128 x 128 x 64       sums[$0 - i, $1 - j] = add of x[$0, $2] * w[$1, $2]
//       barrier
//       deal writing y                y[$0, $1] = gelu(sums[$0 - i, $1 - j] + b[$1])
//
// Where tiles are too few, or sums too long for tensor cores, each sum is cut into parts. The tiles
// then write those, and a second launch adds them in order and does the map.
#include "gpu/product.h"

#include <assert.h>

enum { SMALL_SIDE = 64, LARGE_SIDE = 128, HOPPER = 90, SUMS_PADDING = 32 };

// The shapes of tiles. Their buffers fit in MOST_SHARED_BYTES, but for Hopper's, which has 227 KB.
typedef struct Model {
    Engine engine;
    int sizes[2], workers[2];
    int step, buffers, lag;
} Model;

static const Model small_threads = {ENGINE_THREADS, {64, 64}, {16, 16}, 16, 2};
static const Model large_threads = {ENGINE_THREADS, {128, 128}, {16, 16}, 16, 2};
static const Model tall_threads = {ENGINE_THREADS, {128, 64}, {16, 16}, 16, 2};
static const Model small_warps = {ENGINE_MMA, {64, 64}, {2, 2}, 64, 4};
static const Model large_warps = {ENGINE_MMA, {128, 128}, {2, 2}, 64, 3};
static const Model warp_groups = {ENGINE_WGMMA, {128, 256}, {2, 1}, 64, 4, 1};

// What the versions of a product share.
typedef struct Plan {
    Scheduler *s;
    Form form;
    Sym parts, length;       // Of each sum.
    const Storage *partials; // Their results, if there may be several.
} Plan;

static Sym extent_of(const Form *form, int axis) { return form->whole->ranges[axis].extent; }

static AxisSet batch_axes(const Form *form) {
    return stage_axes(form->whole) & ~AXIS(form->depth) & ~AXIS(form->factors[0].axis) &
           ~AXIS(form->factors[1].axis);
}

static When decide_when(Scheduler *s, const Stage *stage, Knob knob) {
    return decide_word(s, stage, knob, -1, WHEN_LARGE, 1u << WHEN_NEVER | 1u << WHEN_ALWAYS);
}

// The product of two sizes, or `most` if that is less.
static Sym times(Sym a, Sym b, int most) {
    return size_clamp(sym_mul(size_clamp(a, 0, most), size_clamp(b, 0, most)), 0, most);
}

static Sym count_tiles(Graph *graph, const Form *form, int side, int most) {
    Sym count = times(size_share(extent_of(form, form->factors[0].axis), side),
                      size_share(extent_of(form, form->factors[1].axis), side), most);
    for (int a = 0; a < form->whole->rank; a++)
        if (batch_axes(form) & AXIS(a)) count = times(count, extent_of(form, a), most);
    return graph_name(graph, "tiles", count);
}

// Positive where tiles pay; or, if they are `always` taken, where there is any work.
static Sym tiled_excess(Scheduler *s, const Form *form, bool on_tensor_cores, bool always) {
    const Tuning *tuning = s->tuning;
    Sym rows = extent_of(form, form->factors[0].axis), depth = extent_of(form, form->depth);
    Sym columns = extent_of(form, form->factors[1].axis);
    Sym results = times(rows, columns, tuning->tiled_work);
    Sym work = times(results, depth, tuning->tiled_work);
    for (int a = 0; a < form->whole->rank; a++)
        if (batch_axes(form) & AXIS(a)) work = sym_mul(work, size_is_positive(extent_of(form, a)));
    if (always) return work;
    Sym excess = sym_min(sym_add_int(results, -tuning->tiled_results),
                         sym_add_int(work, -tuning->tiled_work));
    excess = sym_min(excess, sym_add_int(depth, -tuning->tiled_depth));
    if (!on_tensor_cores)
        excess = sym_min(excess, sym_add_int(sym_min(rows, columns), -tuning->tiled_side));
    return sym_add_int(excess, 1);
}

// What a term costs once its parts are known.
static int term_cost(Graph *graph, const Form *form) {
    AxisSet both = AXIS(form->factors[0].axis) | AXIS(form->factors[1].axis);
    Nodes nodes = node_all(graph->arena, form->whole->outputs.items->value);
    int cost = 1;
    LIST_EACH (node, nodes) cost += ((*node)->axes & both) == both ? op_info((*node)->op)->cost : 0;
    return cost;
}

// Whether a thread has the registers for its share of a large tile.
static bool is_light(Scheduler *s, const Form *form) {
    bool light = dtype_bytes(form->total->dtype) <= 4 &&
                 term_cost(s->graph, form) <= s->tuning->light_term_cost;
    for (const Factor *factor = form->factors; factor < form->factors + 2; factor++)
        light &= factor->parts.count == 1 && dtype_bytes(factor->parts.items[0]->dtype) <= 4;
    return light;
}

// 1 where tiles are large, and otherwise 0.
static Sym choose_large(Scheduler *s, const Form *form) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    Sym excess =
        times(count_tiles(graph, form, LARGE_SIDE, tuning->large_tiles),
              size_share(extent_of(form, form->depth), tuning->large_depth), tuning->large_tiles);
    excess = sym_add_int(excess, 1 - tuning->large_tiles);
    for (int side = 0; side < 2; side++) {
        if (stage_bound(form->whole, form->factors[side].axis) <= SMALL_SIDE) return graph->zero;
        excess =
            sym_min(excess, sym_add_int(extent_of(form, form->factors[side].axis), -SMALL_SIDE));
    }
    When when = decide_when(s, form->whole, KNOB_LARGE_TILES);
    if (when != WHEN_LARGE) return graph_number(graph, when == WHEN_ALWAYS);
    return graph_name(graph, "large", size_is_positive(excess));
}

// The element of `partials` for a point. The columns are last.
static const Node *partial(const Plan *plan, Sym part, Shape *shape) {
    Graph *graph = plan->s->graph;
    const Form *form = &plan->form;
    Sym index[MAX_RANK] = {part};
    shape->rank = 1;
    for (int turn = 0; turn <= form->whole->rank; turn++) {
        int a = turn < form->whole->rank ? turn : form->factors[1].axis;
        if (turn == a && !((batch_axes(form) | AXIS(form->factors[0].axis)) & AXIS(a))) continue;
        index[shape->rank] = graph->axes[a], shape->extents[shape->rank++] = extent_of(form, a);
    }
    return plan->partials ? node_element(graph, plan->partials, index) : NULL;
}

static void cut_sums(Plan *plan, const Model *model, Sym large, Actions *out) {
    Scheduler *s = plan->s;
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    const Form *form = &plan->form;
    Sym depth = extent_of(form, form->depth), steps = size_share(depth, model->step);
    Sym few = count_tiles(graph, form, LARGE_SIDE, tuning->product_blocks);
    Sym many = count_tiles(graph, form, SMALL_SIDE, tuning->product_blocks);
    Sym tiles = sym_max(sym_add(many, sym_mul(large, sym_sub(few, many))), graph->one);
    Sym wanted = sym_min(sym_div(graph_number(graph, tuning->product_blocks), tiles),
                         sym_div(steps, graph_number(graph, tuning->least_steps)));
    When when = decide_when(s, form->whole, KNOB_PARTS);
    if (when != WHEN_LARGE)
        wanted = when == WHEN_NEVER ? graph->one : sym_max(wanted, graph_number(graph, 2));
    if (model->engine != ENGINE_THREADS)
        wanted = sym_max(wanted, size_share(depth, tuning->tensor_terms));
    wanted = graph_name(graph, "wanted", sym_max(wanted, graph->one));
    steps = graph_name(graph, "steps", size_clamp(sym_ceil_div(steps, wanted), 1, SIZE_LIMIT));
    plan->length = sym_mul_int(steps, model->step), plan->parts = graph->one;
    if (sym_is(wanted, 1)) return;
    plan->parts =
        graph_name(graph, "parts", size_clamp(sym_ceil_div(depth, plan->length), 1, SIZE_LIMIT));
    Shape shape = {
        .extents = {sym_mul(plan->parts, size_is_positive(sym_add_int(plan->parts, -1)))}};
    partial(plan, NULL, &shape);
    plan->partials = storage_new(graph->syms, STORAGE_LOCAL, "%parts", form->whole->span,
                                 form->total->dtype, &shape);
    add_scratch(s, plan->partials, form->whole->facts, out)->minor = true;
}

static void narrow(Stage *stage, int axis, Sym start, Sym size) {
    Sym extent = sym_is(size, 1) ? size : sym_min(sym_sub(stage->ranges[axis].extent, start), size);
    stage->ranges[axis] = (AxisRange){start, extent, .nominal = size};
}

// Gives a team one point of each of `axes`.
static Stage *enter_points(Team *team, const Stage *whole, AxisSet axes) {
    Stage *stage = stage_copy(team->s->graph, whole);
    for (int a = 0; a < whole->rank; a++)
        if (axes & AXIS(a))
            narrow(stage, a, team_add_dimension(team, team->action, whole->ranges[a].extent),
                   team->s->graph->one);
    return stage;
}

// A block at work on its tile.
typedef struct Tiler {
    Team *team;
    const Multiply *multiply;
    const Node *sum; // In shared memory.
    Actions *before; // The launch, on the host.
} Tiler;

// Each thread keeps to `width` columns, and takes every so many rows.
static void deal_rows(const Tiler *tiler, Deal deal, Actions *out) {
    Scheduler *s = tiler->team->s;
    Graph *graph = s->graph;
    int rows = tiler->multiply->factors[0].axis, columns = tiler->multiply->factors[1].axis;
    const AxisRange *ranges = tiler->multiply->stage->ranges;
    Sym across = graph_number(graph, tiler->multiply->factors[1].size / deal.width);
    Sym width = graph_number(graph, deal.width),
        column = sym_mul(sym_mod(deal.crew.lane, across), width);
    Stage *stage = stage_copy(graph, deal.stage);
    for (int a = 0; a < stage->rank; a++)
        if (a != tiler->multiply->depth) stage->ranges[a] = ranges[a];
    stage->ranges[columns] =
        (AxisRange){sym_add(ranges[columns].start, column), width, .nominal = width};
    deal.stage = stage, deal.rank = 2, deal.order[0] = rows, deal.order[1] = columns;
    LIST_EACH (read, stage->reads)
        if (*read != tiler->sum && (*read)->axes & AXIS(rows) && !(*read)->operand_count &&
            deal.early.count < s->tuning->early_reads)
            LIST_PUSH(graph->arena, deal.early, *read);
    deal.steps = deal.early.count ? s->tuning->deal_steps : s->tuning->map_steps;
    while (deal.steps > 1 && deal.steps * deal.width * stage->cost >
                                 s->tuning->step_cost * (deal.early.count ? 4 : 1))
        deal.steps /= 2;
    deal.start = sym_mul(sym_div(deal.crew.lane, across), width);
    deal.end = sym_mul(ranges[rows].extent, width);
    deal.gap = sym_mul(sym_div(deal.crew.size, across), width);
    deal.stride = sym_mul_int(deal.gap, deal.steps);
    Action *choice = add_choice(s, sym_add_int(column, 1), ranges[columns].extent, out);
    action_add(
        graph,
        (Action){ACTION_DEAL, stage->span, .deal = arena_copy(graph->arena, &deal, sizeof deal)},
        &choice->body);
}

// Deals out a tile's points of a `map` over all the results: 16 bytes at a time, where it may be
// `wide` and the host finds that it can.
static void deal_tile(const Tiler *tiler, const Stage *map, bool wide, Actions *out) {
    Scheduler *s = tiler->team->s;
    Graph *graph = s->graph;
    int columns = tiler->multiply->factors[1].axis,
        bytes = dtype_bytes(map->outputs.items->place->dtype);
    Deal plain = {map, tiler->team->launch->team, .width = 1}, fast = plain;
    fast.width = WIDE_BYTES / (bytes < 2 ? 2 : bytes);
    for (int a = 0; a < map->rank; a++)
        if (a != columns && stage_axes(map) & AXIS(a)) fast.order[fast.rank++] = a;
    fast.order[fast.rank++] = columns;
    Wide needs = {0};
    Sym excess = graph->one;
    if (wide && fast.width * map->cost <= s->tuning->thread_cost &&
        wide_choose(tiler->team, &needs, &fast)) {
        Sym rest = sym_mod(map->ranges[columns].extent, graph_number(graph, fast.width));
        excess = graph_name(graph, "excess", sym_add(rest, wide_excess(s, &needs, tiler->before)));
        LIST_PUSH(graph->arena, fast.wide, tiler->sum);
    }
    Versions versions = size_versions(s, map->facts, excess, out);
    if (versions.usual) deal_rows(tiler, fast, versions.usual);
    if (versions.large) deal_rows(tiler, plain, versions.large);
}

// Narrows `tile` to the block's rows and columns, and returns the list for what it does if it has
// any. Blocks go down a band of rows before they go across.
static Actions *enter_tile(Team *team, const Multiply *m, Stage *tile) {
    Graph *graph = team->s->graph;
    const Factor *rows = &m->factors[0], *columns = &m->factors[1];
    Sym down = graph_name(graph, "down", size_share(tile->ranges[rows->axis].extent, rows->size));
    Sym bands = graph_name(graph, "bands", size_share(down, team->s->tuning->band_tiles));
    Sym height = graph_name(graph, "height", sym_ceil_div(down, bands));
    Sym band = team_add_dimension(team, team->action, bands);
    Sym column = team_add_dimension(team, team->action,
                                    size_share(tile->ranges[columns->axis].extent, columns->size));
    Sym row = sym_add(sym_mul(band, height), team_add_dimension(team, team->action, height));
    narrow(tile, rows->axis, sym_mul_int(row, rows->size), graph_number(graph, rows->size));
    narrow(tile, columns->axis, sym_mul_int(column, columns->size),
           graph_number(graph, columns->size));
    return &add_choice(team->s, sym_add_int(row, 1), down, &team->action->body)->body;
}

// The sums take the place of the buffers. Their rows are padded, to start in different banks.
static const Node *add_sums(Team *team, const Multiply *m, const Stage *tile, Actions *out) {
    Graph *graph = team->s->graph;
    DType dtype = tile->outputs.items->value->dtype;
    Shape shape = {2};
    Sym index[2];
    for (int side = 0; side < 2; side++) {
        const Factor *factor = &m->factors[side];
        shape.extents[side] =
            graph_number(graph, factor->size + (side * SUMS_PADDING / dtype_bytes(dtype)));
        index[side] = sym_sub(graph->axes[factor->axis], tile->ranges[factor->axis].start);
    }
    const Storage *sums =
        storage_new(graph->syms, STORAGE_LOCAL, "%sums", tile->span, dtype, &shape);
    Action *allocation = add_scratch(team->s, sums, tile->facts, out);
    allocation->home = MAKE(graph->arena, Home, .shared_at = graph->zero), allocation->minor = true;
    map_put(graph->arena, &team->own, sums, sums);
    return node_element(graph, sums, index);
}

// Whether a factor is more than one read, and so leaves too few registers for a large tile.
static bool has_computed_factor(const Form *form) {
    for (const Factor *factor = form->factors; factor < form->factors + 2; factor++) {
        LIST_EACH (part, factor->parts)
            if (((*part)->op == OP_CONVERT ? (*part)->operands[0] : *part)->kind != NODE_READ)
                return true;
    }
    return false;
}

static Multiply *fit_model(const Plan *plan, const Model *model) {
    const Form *form = &plan->form;
    Multiply *m =
        MAKE(plan->s->graph->arena, Multiply, .engine = model->engine, .depth = form->depth,
             .step = model->step, .buffers = model->buffers, .lag = model->lag);
    m->unroll = is_light(plan->s, form) ? plan->s->tuning->term_unroll : 1;
    for (int side = 0; side < 2; side++) {
        Factor *factor = &m->factors[side];
        *factor = form->factors[side];
        factor->size = model->sizes[side], factor->workers = model->workers[side];
        while (m->engine == ENGINE_THREADS && factor->size > factor->workers &&
               factor->size / 2 >= stage_bound(form->whole, factor->axis))
            factor->size /= 2;
    }
    return m;
}

static void launch_tiles(const Plan *plan, const Model *model, bool minor, Actions *out) {
    Scheduler *s = plan->s;
    Graph *graph = s->graph;
    const Form *form = &plan->form;
    Multiply *m = fit_model(plan, model);
    int threads = engine_threads(m->engine) * m->factors[0].workers * m->factors[1].workers;
    const char *name = arena_format(graph->arena, "%s/%dx%d", form->whole->name, m->factors[0].size,
                                    m->factors[1].size);
    Team *team =
        team_begin(s, name, form->whole->span, form->whole->facts, graph_number(graph, threads));
    Stage *tile = enter_points(team, form->whole, batch_axes(form));
    Sym part = plan->partials ? team_add_dimension(team, team->action, plan->parts) : graph->zero;
    if (plan->partials) narrow(tile, m->depth, sym_mul(part, plan->length), plan->length);
    Actions *body = enter_tile(team, m, tile);
    Tiler tiler = {team, m, add_sums(team, m, tile, body), out};
    m->stage = form_sum(graph, tile, tiler.sum);
    action_add(graph,
               (Action){ACTION_MULTIPLY, tile->span, .multiply = m, .obstacle = form->obstacle},
               body);
    action_add(graph, (Action){ACTION_BARRIER, .crew = team->launch->team}, body);

    Versions versions = size_versions(s, tile->facts, sym_add_int(plan->parts, -1), body);
    if (versions.usual)
        deal_tile(&tiler, form_finish(graph, form, form->whole, tiler.sum), true, versions.usual);
    if (versions.large)
        deal_tile(&tiler,
                  stage_map(graph, form->whole, "part", ~form->whole->reduced,
                            partial(plan, part, &(Shape){0}), tiler.sum),
                  false, versions.large);
    team_end(team, out);
    int bytes = 0;
    for (const Factor *factor = m->factors; factor < m->factors + 2; factor++)
        LIST_EACH (each, factor->parts) bytes += m->buffers * multiply_bytes(m, factor, *each);
    team->launch->shared_bytes =
        sym_max(graph_number(graph, bytes), storage_bytes(tiler.sum->frame->storage));
    team->launch->gpu = m->engine == ENGINE_WGMMA ? "sm_90a" : NULL;
    team->action->minor = minor;
}

// A thread combines the parts of each result.
static void launch_totals(const Plan *plan, Actions *out) {
    Scheduler *s = plan->s;
    Graph *graph = s->graph;
    const Form *form = &plan->form;
    Stage draft = *stage_part(graph, form->whole, "total");
    draft.outputs.items->value = partial(plan, graph->axes[form->depth], &(Shape){0});
    draft.ranges[form->depth].extent = draft.ranges[form->depth].nominal = plan->parts;
    Team *team = team_begin(s, draft.name, draft.span, draft.facts, graph->one);
    const Stage *point = team_pin(team, team->action, stage_finish(graph, draft),
                                  stage_axes(&draft) & ~draft.reduced, form->factors[1].axis);
    const Storage *total = storage_new(graph->syms, STORAGE_LOCAL, "%total", draft.span,
                                       form->total->dtype, &(Shape){0});
    const Node *place = node_element(graph, total, graph->axes);
    team_allocate(team, total, draft.facts, &team->action->body);
    team_stage(team, form_sum(graph, point, place), &team->action->body);
    team_stage(team, form_finish(graph, form, point, place), &team->action->body);
    team_end(team, out);
    team->action->minor = true;
}

// Only `wgmma` reaches the full rate of Hopper.
static void launch_large(const Plan *plan, Actions *out) {
    Graph *graph = plan->s->graph;
    Sym capability = graph_variable(graph, "capability", 0, INT32_MAX),
        hopper = graph_number(graph, HOPPER);
    action_add(graph, (Action){ACTION_CAPABILITY, .variable = capability}, out);
    Action *choice =
        add_choice(plan->s, sym_max(capability, hopper), sym_min(capability, hopper), out);
    launch_tiles(plan, &warp_groups, true, &choice->body);
    launch_tiles(plan, &large_warps, false, &choice->otherwise);
}

static void launch_versions(Plan *plan, DType dtype, Actions *out) {
    Scheduler *s = plan->s;
    const Facts *facts = plan->form.whole->facts;
    bool on_tensor_cores = dtype != DTYPE_F32;
    const Model *small = on_tensor_cores ? &small_warps : &small_threads;
    const Model *threads = has_computed_factor(&plan->form) ? &tall_threads : &large_threads;
    Sym large =
        on_tensor_cores || is_light(s, &plan->form) ? choose_large(s, &plan->form) : s->graph->zero;
    if (on_tensor_cores) halves_prepare(s, &plan->form, dtype, out);
    cut_sums(plan, small, large, out);
    Versions sizes = size_versions(s, facts, large, out);
    if (sizes.usual) launch_tiles(plan, small, sizes.large != NULL, sizes.usual);
    if (sizes.large && on_tensor_cores)
        launch_large(plan, sizes.large);
    else if (sizes.large)
        launch_tiles(plan, on_tensor_cores ? &large_warps : threads, false, sizes.large);
    Versions parts = size_versions(s, facts, sym_add_int(plan->parts, -1), out);
    if (parts.large) launch_totals(plan, parts.large);
}

static Stage *one_output(Graph *graph, const Stage *stage, int number) {
    Stage draft = *stage;
    draft.outputs.items += number, draft.outputs.count = 1;
    return stage_finish(graph, draft);
}

// Why a product goes in tiles at no sizes, or NULL.
static const char *find_obstacle(Scheduler *s, const Stage *product, bool always) {
    Form form;
    if (!form_find(s, product, NULL, true, &form) ||
        term_cost(s->graph, &form) > s->tuning->tiled_term_cost)
        return "its terms are not just one factor times another";
    Sym excess = tiled_excess(s, &form, halves_find(s->graph, &form) != DTYPE_F32, always);
    return prove_le(product->facts, excess, s->graph->zero) == ANSWER_YES ? "it is too small"
                                                                          : NULL;
}

// A tile has the registers for one sum. So products that were merged part again, unless this
// returns why they cannot go in tiles.
static const char *part_siblings(Scheduler *s, Stages *stages, bool always) {
    Graph *graph = s->graph;
    const Stage *first = stages->items[0];
    Stages apart = {0};
    for (int o = 0; o < first->outputs.count; o++) {
        const Stage *each = one_output(graph, first, o);
        const char *obstacle = find_obstacle(s, each, always);
        LIST_EACH (earlier, apart)
            if (stage_conflicts(graph, *earlier, each)) obstacle = "its results may overlap";
        if (obstacle) return obstacle;
        LIST_PUSH(graph->arena, apart, each);
    }
    for (int i = 1; i < stages->count; i++) LIST_PUSH(graph->arena, apart, stages->items[i]);
    *stages = apart;
    return NULL;
}

bool product_launch(Scheduler *s, Stages *stages, Actions *out) {
    Graph *graph = s->graph;
    if (!s->optimize || !stages->items[0]->reduced ||
        !product_find(s, stages->items[0], &(Product){0}))
        return false;
    When when = decide_when(s, stages->items[0], KNOB_TILES);
    const char *obstacle =
        when == WHEN_NEVER ? "its schedule says so" : part_siblings(s, stages, when == WHEN_ALWAYS);
    if (obstacle) {
        halves_excuse(s, stages->items[0], obstacle, out);
        return false;
    }
    assert(stages->count);
    const Stage *product = stages->items[0], *map = stages->count > 1 ? stages->items[1] : NULL;
    if (map && !form_can_finish(graph, product, map)) map = NULL;
    Stages taken = {stages->items, map ? 2 : 1},
           rest = {stages->items + taken.count, stages->count - taken.count};
    const Storage *results = product->outputs.items->place->frame->storage;
    bool kept = !map || !map_get(&s->locals, results) || stages_touch(rest, results) ||
                stage_writes(map, results) || product->outputs.items->resume;
    Plan plan = {s};
    if (!form_find(s, product, map, kept, &plan.form)) return false;
    *stages = rest;
    if (!kept) map_put(graph->arena, &s->locals, results, NULL);
    LIST_EACH (stage, taken) allocate_locals(s, *stage, out);

    DType dtype = halves_find(graph, &plan.form);
    out = &action_add(graph, (Action){ACTION_SCOPE, .span = product->span}, out)->body;
    Versions versions =
        size_versions(s, plan.form.whole->facts,
                      tiled_excess(s, &plan.form, dtype != DTYPE_F32, when == WHEN_ALWAYS), out);
    if (versions.large) launch_versions(&plan, dtype, versions.large);
    if (!versions.usual) return true;
    Action *plain = action_add(
        graph, (Action){ACTION_SCOPE, product->span, .minor = versions.large}, versions.usual);
    if (!kept) add_scratch(s, results, product->facts, &plain->body);
    LIST_EACH (stage, taken) batch_launch_stage(s, *stage, &plain->body);
    return true;
}
