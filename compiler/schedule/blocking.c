// Puts tile loops around one stage, for the caches and for threads. Every size that affects the
// order of a sum depends on shapes alone, so results are the same for any number of threads.
#include "schedule/scheduler.h"

enum {
    FEW_ROWS = 8,          // Up to this many rows of a product do not repay packing,
    SOME_ROWS = 128,       // nor this many if the other operand fits in L1.
    TASK_POINTS = 1 << 15, // The least work worth handing out.
    MAX_PARTIALS = 256,    // Of a reduction that is split for threads.
    STREAMING_BYTES = 32 << 20,
    MAX_STREAMING_COST = 6,
    STREAM_WIDTH = 4096, // Accumulators that a sweep keeps in the cache.
};

static Sym round_up(Planner *planner, Sym value, int64_t multiple) {
    return sym_mul_int(sym_ceil_div(value, graph_number(planner->graph, multiple)), multiple);
}

// The steps along an axis that make up `points`, when each step has `inner` of them.
static Sym steps_for(Planner *planner, int64_t points, Sym inner, int64_t multiple) {
    Sym one = planner->graph->one;
    Sym steps = sym_max(sym_div(graph_number(planner->graph, points), sym_max(inner, one)), one);
    return round_up(planner, graph_name(planner->graph, "steps", steps), multiple);
}

static AxisSet output_axes(const Stage *stage) {
    return stage_axes(stage) & ~stage->reduced & ~stage->ordered;
}

// Cuts the output axes in `axes` into tasks, taking whole inner axes before any of an outer one.
static void plan_tasks(Planner *planner, const Stage *whole, Schedule schedule, AxisSet axes,
                       bool parallel, Plans *out) {
    Stage *stage = stage_copy(planner->graph, whole);
    int order[MAX_AXES], count = 0;
    for (int a = 0; a < stage->rank; a++)
        if (axes & AXIS(a) && a != schedule.vector) order[count++] = a;
    if (schedule.vector >= 0 && axes & AXIS(schedule.vector)) order[count++] = schedule.vector;

    Sym sizes[MAX_AXES], inner = stage_points(planner->graph, stage, ~axes);
    int64_t points = stage->cost > 16 ? TASK_POINTS / 4 : TASK_POINTS;
    if (schedule.apart || schedule.streaming) points = 8 * TASK_POINTS; // For long streams.
    // A transposition with vectors shorter than a cache line comes back for the rest of each line,
    // and L2 holds few lines that are pages apart.
    int width = planner->options->target->vector_bits < 512 ? 128 : 512;
    for (int i = count - 1; i >= 0; i--) {
        int a = order[i];
        // The emitter may double the unrolling of rows.
        int64_t step = (int64_t)schedule.unroll[a] * (a == schedule.vector ? schedule.lanes : 2);
        sizes[i] = parallel ? steps_for(planner, points, inner, step) : NULL;
        if (schedule.transposed >= 0 && (a == schedule.transposed || a == schedule.vector))
            sizes[i] =
                graph_number(planner->graph, a == schedule.vector ? width : TASK_POINTS / width);
        inner = sym_mul(inner, stage->ranges[a].nominal);
    }
    for (int i = 0; i < count; i++)
        if (sizes[i]) plan_cut(planner, stage, order[i], sizes[i], parallel, &out);
    plan_nest(planner, stage, schedule, out);
}

// A reduction to scalars becomes one partial result for each block, and a reduction of those.
static bool plan_split_reduction(Planner *planner, const Stage *whole, int vector, Plans *out) {
    Graph *graph = planner->graph;
    AxisSet axes = stage_axes(whole);
    if (!axes || whole->running || axes & ~whole->reduced ||
        prove_bounds(whole->facts, stage_points(graph, whole, axes)).high <=
            (Int128)4 * TASK_POINTS)
        return false;
    int axis = __builtin_ctz(axes);
    Sym total = whole->ranges[axis].extent;
    Sym size = steps_for(planner, TASK_POINTS, stage_points(graph, whole, ~AXIS(axis)), 1);
    size = sym_max(size, sym_ceil_div(total, graph_number(planner->graph, MAX_PARTIALS)));
    size = graph_name(graph, "size", axis == vector ? round_up(planner, size, 256) : size);

    Stage first = *stage_copy(graph, whole);
    Sym blocks = sym_max(sym_ceil_div(total, size), graph->one);
    Stage second = {.rank = 1, .reduced = AXIS(0), .span = whole->span, .facts = whole->facts};
    blocks = sym_min(blocks, graph_number(planner->graph, MAX_PARTIALS));
    second.ranges[0] = (Range){graph->zero, blocks, blocks, TILING_NONE};
    const Storage *partials[MAX_OUTPUTS];
    for (int i = 0; i < whole->outputs.count; i++) {
        Output output = whole->outputs.items[i];
        if (!output.combine) continue;
        Shape shape = {1, {graph_number(graph, MAX_PARTIALS)}};
        partials[i] = storage_new(graph->syms, STORAGE_LOCAL, "partials", whole->span,
                                  output.value->dtype, &shape);
        plan_scratch(planner, partials[i], whole->facts, out);
        output.value = expr_element(graph, partials[i], graph->axes);
        LIST_PUSH(graph->arena, second.outputs, output);
    }
    Plans *inside = out;
    const Plan *tiles = plan_cut(planner, &first, axis, size, true, &inside);
    Sym block = tiles ? sym_div(tiles->offset, size) : graph->zero;
    first.outputs.count = first.outputs.capacity = 0;
    for (int i = 0; i < whole->outputs.count; i++) {
        Output output = whole->outputs.items[i];
        if (output.combine)
            output.place = expr_element(graph, partials[i], &block), output.resume = NULL,
            output.finish = NULL;
        LIST_PUSH(graph->arena, first.outputs, output);
    }
    const Stage *part = stage_finish(graph, first), *rest = stage_finish(graph, second);
    Schedule schedule = schedule_around(planner, part, vector);
    schedule.apart = vector < 0 ? 0 : AXIS(vector);
    plan_nest(planner, part, schedule, inside);
    plan_nest(planner, rest, schedule_around(planner, rest, -1), out);
    return true;
}

// Moves a float sum's accumulators to f64 scratch, and returns the stage that brings them back.
static const Stage *widen_sum(Planner *planner, const Stage *stage, Output *output, Plans *out) {
    Graph *graph = planner->graph;
    const Expr *place = output->place;
    output->place = stage_scratch(graph, stage, ~stage->reduced, "sums", DTYPE_F64);
    plan_scratch(planner, output->place->frame->storage, stage->facts, out);
    return stage_map(graph, stage, ~stage->reduced, place,
                     expr_convert(graph, output->place, place->dtype));
}

// With vectors along an output axis, a register tile would walk down the reduced axis and use a
// sliver of each row. Sweeping a few rows at a time across the whole width reads memory in order.
static bool plan_sweeps(Planner *planner, const Stage *whole, Schedule schedule, AxisSet rows,
                        bool parallel, Plans *out) {
    Graph *graph = planner->graph;
    int vector = schedule.vector;
    AxisSet reduced = stage_axes(whole) & whole->reduced;
    if (vector < 0 || !reduced || reduced & AXIS(vector) || whole->running) return false;
    int depth = __builtin_ctz(reduced);
    int64_t strip = (int64_t)schedule.lanes * schedule.unroll[vector];
    if (stage_bound(whole, vector) <= strip || stage_bound(whole, depth) <= 64) return false;

    Stage *stage = stage_copy(graph, whole);
    Sym width = stage->ranges[vector].extent;
    // Rows that are pages apart compete for one set of L1, and a small L1 has only 8 ways.
    int streams = planner->options->target->l1_bytes > 32 << 10 ? 16 : 8;
    Sym height = graph_name(
        graph, "height",
        sym_min(steps_for(planner, STREAM_WIDTH, width, streams), graph_number(graph, SUM_BLOCK)));
    Sym most = graph_number(planner->graph, rows ? STREAM_WIDTH * 8 / streams : STREAM_WIDTH);
    if (parallel)
        most = sym_min(most, sym_ceil_div(sym_max(width, graph->one), plan_threads(planner, out)));
    for (int a = 0; a < stage->rank; a++)
        if (output_axes(whole) & ~rows & ~AXIS(vector) & AXIS(a))
            plan_cut(planner, stage, a, graph->one, parallel, &out);
    plan_cut(planner, stage, vector, tile_size_even(graph, width, most, strip), parallel, &out);

    Stages closing = {0};
    LIST_EACH (output, stage->outputs)
        if (output->combine == OP_ADD && output->value->dtype == DTYPE_F32 && !output->resume &&
            !output->finish && !rows)
            LIST_PUSH(graph->arena, closing, widen_sum(planner, stage, output, out));
    Plans *inside = out;
    plan_cut(planner, stage, depth, height, false, &inside);

    plan_nest(planner, stage, schedule_around(planner, stage, vector), inside);
    LIST_EACH (copy, closing)
        plan_nest(planner, *copy, schedule_around(planner, *copy, vector), out);
    return true;
}

// Where a light stage fills far more memory than the caches hold, it does better to go past them.
// Returns the list for the other case.
static Plans *plan_streaming(Planner *planner, const Stage *stage, Schedule schedule, Plans *out) {
    const Expr *place = stage->outputs.items->place;
    if (stage->outputs.count > 1 || stage->reduced || stage->cost > MAX_STREAMING_COST ||
        schedule.vector < 0 || stage_axes(stage) != AXIS(schedule.vector) ||
        read_walk(planner->graph, place, schedule.vector) != WALK_DENSE ||
        stage_reads(stage, place->frame->storage) ||
        schedule.lanes * dtype_bytes(place->dtype) < 16)
        return out;
    Sym least = graph_number(planner->graph, STREAMING_BYTES / dtype_bytes(place->dtype));
    Sym extent = stage->ranges[schedule.vector].extent;
    if (prove_le(stage->facts, least, extent) == ANSWER_NO) return out;
    Plan *choice = plan_choice(planner, least, extent, out);
    schedule.streaming = true;
    schedule.store_lead = -1;
    // One stream: on AMD's CPUs, several are ten times slower if the stores lie just ahead of the
    // loads in their pages, which is how malloc places two arrays.
    plan_tasks(planner, stage, schedule, stage_axes(stage), true, &choice->body);
    return &choice->otherwise;
}

void plan_direct(Planner *planner, const Stage *stage, AxisSet rows, Threading threading,
                 Plans *out) {
    int vector = schedule_vector_axis(planner, stage);
    if (threading == THREADING_FREE && plan_split_reduction(planner, stage, vector, out)) return;
    Schedule schedule = schedule_around(planner, stage, vector);
    bool parallel = threading >= THREADING_NESTED;
    if (planner->options->optimize && plan_sweeps(planner, stage, schedule, rows, parallel, out))
        return;
    if (planner->options->optimize && threading == THREADING_FREE)
        out = plan_streaming(planner, stage, schedule, out);
    plan_tasks(planner, stage, schedule, output_axes(stage) & ~rows, parallel, out);
}

// Positive if packing pays: not for a few rows, nor for some more whose columns can be read where
// they lie, from L1.
static Sym packing_excess(Planner *planner, const Stage *stage, Product product) {
    Graph *graph = planner->graph;
    Sym rows = stage->ranges[product.rows].extent, few = sym_add_int(rows, -FEW_ROWS);
    LIST_EACH (read, stage->reads)
        if (read_walk(graph, *read, product.columns) > WALK_DENSE ||
            (*read)->dtype != stage->outputs.items->value->dtype)
            return few;
    Sym bytes = sym_mul_int(stage_points(graph, stage, stage->reduced | AXIS(product.columns)),
                            dtype_bytes(stage->outputs.items->value->dtype));
    return sym_min(few, sym_max(sym_add_int(rows, -SOME_ROWS),
                                sym_add_int(bytes, -planner->options->target->l1_bytes / 2)));
}

void plan_stage(Planner *planner, const Stage *stage, Threading threading, Plans *out) {
    stage = stage_collapse(planner, stage);
    if (planner->options->optimize && plan_words(planner, stage, threading, out)) return;
    Product product;
    if (!planner->options->optimize || !product_find(planner, stage, &product)) {
        plan_direct(planner, stage, 0, threading, out);
        return;
    }
    Sym excess = packing_excess(planner, stage, product);
    Answer is_few = prove_le(stage->facts, excess, planner->graph->zero);
    if (is_few == ANSWER_YES) {
        plan_direct(planner, stage, AXIS(product.rows), threading, out);
    } else if (is_few == ANSWER_NO) {
        plan_packed(planner, stage, product, threading, out);
    } else {
        Plan *choice = plan_choice(planner, excess, planner->graph->zero, out);
        plan_direct(planner, stage, AXIS(product.rows), threading, &choice->body);
        plan_packed(planner, stage, product, threading, &choice->otherwise);
    }
}
