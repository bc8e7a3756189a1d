// Puts tile loops around one stage that is not packed, for the caches and for threads. It has three
// ways, each of which is proposed, decided and then applied:
//
//     split   y = sum(x)           partial sums of blocks, on any threads, and then their sum
//     sweep   y = sum(x, axis=0)   a few rows at a time across the width, to read memory in order
//     tasks   anything else        tiles of the output axes, for threads or for a transposition
//
// scan.c does the first two for a scan. Every size that affects the order of a sum depends on
// shapes alone, so results are the same for any number of threads.
#include "schedule/scheduler.h"

enum { NARROWEST_BYPASS = 16 }; // Bytes. No instruction stores a smaller vector past the cache.

static Sym round_up(Scheduler *s, Sym value, int64_t multiple) {
    return sym_mul_int(sym_ceil_div(value, graph_number(s->graph, multiple)), multiple);
}

// The steps along an axis that make up `points`, when each step has `inner` of them.
static Sym steps_for(Scheduler *s, int64_t points, Sym inner, int64_t multiple) {
    Sym one = s->graph->one;
    Sym steps = sym_max(sym_div(graph_number(s->graph, points), sym_max(inner, one)), one);
    return round_up(s, graph_name(s->graph, "steps", steps), multiple);
}

// Tasks.

typedef struct Tasks {
    int points;     // In each.
    int transposed; // The axis that the tile transposes, or -1.
    int width;      // Of a transposition's task, along the vectors.
} Tasks;

static Tasks decide_tasks(Scheduler *s, const Stage *stage, const RegisterTile *tile, bool streams,
                          Cut cut) {
    const Tuning *tuning = s->tuning;
    Tasks tasks = {tuning->task_points, .transposed = nest_transposed_axis(s, stage, tile)};
    if (tasks.transposed >= 0)
        tasks.width = decide_number(s, stage, KNOB_WIDTH, tuning->transpose_width);
    else if (streams || tile->spread)
        tasks.points = tuning->stream_task_points;
    else if (stage->chained)
        tasks.points = tuning->chained_task_cost / stage->cost + 1;
    else if (stage->cost > tuning->heavy_cost)
        tasks.points = tuning->heavy_task_points;
    if (cut == CUT_PARALLEL || tasks.width)
        tasks.points = decide_number(s, stage, KNOB_TASK, tasks.points);
    return tasks;
}

// Cuts the output axes in `axes` into tasks, taking whole inner axes before any of an outer one.
static void apply_tasks(Scheduler *s, const Stage *whole, RegisterTile tile, NestKind kind,
                        AxisSet axes, Cut cut, Actions *out) {
    Tasks tasks = axes ? decide_tasks(s, whole, &tile, kind == NEST_STREAMING, cut) : (Tasks){0};
    Stage *stage = stage_copy(s->graph, whole);
    int order[MAX_AXES], count = stage_loop_order(stage, tile.vector, order);
    Sym sizes[MAX_AXES] = {0}, inner = stage_points(s->graph, stage, ~axes);
    for (int i = count - 1; i >= 0; i--) {
        int a = order[i], copies = tile_most_copies(&tile, a);
        if (!(axes & AXIS(a))) continue;
        if (tasks.width && (a == tasks.transposed || a == tile.vector))
            sizes[i] = graph_number(s->graph, a == tile.vector
                                                  ? tasks.width
                                                  : (tasks.points + tasks.width - 1) / tasks.width);
        else if (cut == CUT_PARALLEL)
            sizes[i] = steps_for(s, tasks.points, inner,
                                 (int64_t)copies * (a == tile.vector ? tile.lanes : 1));
        // Streams are as long as the threads leave them. That changes the order of no sum.
        if (sizes[i] && stage->chained && tile.spread & AXIS(a) && tile.vector >= 0 &&
            !(stage->reduced & AXIS(tile.vector))) {
            Sym extent = stage->ranges[a].extent, share = sym_ceil_div(extent, add_threads(s, out));
            sizes[i] = tile_size_even(s->graph, extent, sym_min(sizes[i], share), copies);
        }
        inner = sym_mul(inner, stage->ranges[a].nominal);
    }
    Sym uncut = NULL;
    for (int i = 0; i < count; i++) {
        if (sizes[i]) cut_axis(s, stage, order[i], sizes[i], cut, &out);
        if (order[i] == tile.vector) uncut = sizes[i];
    }
    if (s->optimize && !s->rare && !tasks.width) schedule_flat(s, stage, whole, &tile, uncut, out);
    add_nest(s, stage, tile, kind, out);
}

// Splitting.

static bool decide_split(Scheduler *s, const Stage *stage) {
    AxisSet axes = stage_axes(stage);
    if (!axes || axes & ~stage->reduced) return false;
    Int128 most = prove_high(stage->facts, stage_points(s->graph, stage, axes));
    return decide_flag(s, stage, KNOB_SPLIT,
                       most > (Int128)s->tuning->least_partials * s->tuning->task_points);
}

// A reduction to scalars becomes one partial result for each block, and a reduction of those.
static void apply_split(Scheduler *s, const Stage *whole, int vector, int points, Actions *out) {
    Graph *graph = s->graph;
    int axis = __builtin_ctz(stage_axes(whole));
    Sym total = whole->ranges[axis].extent, most = graph_number(graph, s->tuning->most_partials);
    Sym size = steps_for(s, points, stage_points(graph, whole, ~AXIS(axis)), 1);
    size = sym_max(size, sym_ceil_div(total, most));
    size = graph_name(graph, "size",
                      axis == vector ? round_up(s, size, s->tuning->partial_multiple) : size);
    if (whole->running) {
        split_scan(s, whole, vector, size, out);
        return;
    }

    Sym blocks = sym_min(sym_max(sym_ceil_div(total, size), graph->one), most);
    Stage *second = stage_total(graph, whole, range_whole(graph, blocks), most);
    const Output *sum = second->outputs.items;
    for (int i = 0; i < second->outputs.count; i++)
        add_scratch(s, sum[i].value->frame->storage, whole->facts, out);
    Stage *first = stage_part(graph, whole, "part");
    Actions *inside = out;
    Sym block = sym_div(cut_axis(s, first, axis, size, CUT_PARALLEL, &inside), size);
    LIST_EACH (output, first->outputs) {
        const Node *place = output->place;
        if (output->combine) place = node_element(graph, (sum++)->value->frame->storage, &block);
        *output = (Output){place, output->value, .combine = output->combine};
    }
    first = stage_finish(graph, *first);
    RegisterTile tile = propose_tile(s, first, vector);
    if (vector >= 0) tile.spread = AXIS(vector);
    add_nest(s, first, decide_tile(s, first, tile), NEST_PLAIN, inside);
    add_nest_along(s, second, -1, out);
}

// Sweeping. With vectors along an output axis, a register tile would walk down the reduced axis and
// use a sliver of each row.

typedef struct Sweep {
    int depth;        // The reduced axis that is cut.
    int width, strip; // The most results that it keeps at once, and the multiple that they come in.
    // Its rows at a time hold about `elements`, and are a multiple of `height`.
    int elements, height;
    Cut direction;
} Sweep;

static bool decide_sweep(Scheduler *s, const Stage *stage, const RegisterTile *tile, AxisSet rows,
                         Sweep *sweep) {
    const Tuning *tuning = s->tuning;
    AxisSet reduced = stage_axes(stage) & stage->reduced;
    if (!s->optimize || tile->vector < 0 || !reduced || reduced & AXIS(tile->vector)) return false;
    sweep->depth = __builtin_ctz(reduced), sweep->strip = tile->lanes * tile->copies[tile->vector];
    if (!decide_flag(s, stage, KNOB_SWEEP,
                     !stage->chained && stage_bound(stage, tile->vector) > sweep->strip &&
                         stage_bound(stage, sweep->depth) > tuning->sweep_depth))
        return false;
    sweep->width = decide_number(s, stage, KNOB_WIDTH,
                                 rows ? tuning->sweep_elements * tuning->few_rows / tuning->streams
                                      : tuning->sweep_elements);
    sweep->elements = decide_number(s, stage, KNOB_TILE, tuning->sweep_elements);
    sweep->height = decide_number(s, stage, KNOB_HEIGHT, tuning->streams);
    sweep->direction = !stage->running && decide_flag(s, stage, KNOB_REVERSE, stage->backward)
                           ? CUT_BACKWARD
                           : CUT_FORWARD;
    return true;
}

// `axes` are the output axes that may be cut.
static void apply_sweep(Scheduler *s, const Stage *whole, Sweep sweep, int vector, AxisSet axes,
                        Cut cut, Actions *out) {
    Graph *graph = s->graph;
    Stage *stage = stage_copy(graph, whole);
    Sym width = stage->ranges[vector].extent, most = graph_number(graph, sweep.width);
    Sym height = graph_name(graph, "height",
                            sym_min(steps_for(s, sweep.elements, width, sweep.height),
                                    graph_number(graph, s->tuning->sum_block)));
    if (cut == CUT_PARALLEL)
        most = sym_min(most, sym_ceil_div(sym_max(width, graph->one), add_threads(s, out)));
    for (int a = 0; a < stage->rank; a++) {
        if (!(axes & ~AXIS(vector) & AXIS(a))) continue;
        // Small planes of a scan go together, and so share the cost of its state.
        Sym plane = stage_points(graph, stage, ~AXIS(a));
        cut_axis(s, stage, a, stage->running ? steps_for(s, sweep.elements, plane, 1) : graph->one,
                 cut, &out);
    }
    cut_axis(s, stage, vector, tile_size_even(graph, width, most, sweep.strip), cut, &out);
    if (stage->running)
        cut_scan(s, stage, height, &out);
    else
        cut_sum(s, stage, sweep.depth, height, sweep.direction, vector, &out);
    add_nest_along(s, stage, vector, out);
}

// Where a light stage fills far more memory than the caches hold, it does better to go past them.
// It stays one stream: on AMD's CPUs, several are ten times slower if the stores lie just ahead of
// the loads in their pages, which is how malloc places two arrays.
static Versions decide_bypass(Scheduler *s, const Stage *stage, const RegisterTile *tile,
                              Actions *out) {
    const Node *place = stage->outputs.items->place;
    int bytes = dtype_bytes(place->dtype);
    if (stage->outputs.count > 1 || stage->reduced || tile->vector < 0 ||
        stage_axes(stage) != AXIS(tile->vector) ||
        read_walk(s->graph, place, tile->vector) != WALK_DENSE ||
        stage_reads(stage, place->frame->storage) || tile->lanes * bytes < NARROWEST_BYPASS)
        return (Versions){.usual = out};
    Sym excess =
        sym_add_int(stage->ranges[tile->vector].extent, 1 - s->tuning->streaming_bytes / bytes);
    return decide_versions(s, stage, KNOB_BYPASS, stage->cost <= s->tuning->streaming_cost, excess,
                           out);
}

void schedule_direct(Scheduler *s, const Stage *stage, AxisSet rows, Threading threading,
                     Actions *out) {
    AxisSet unordered = stage_axes(stage) & ~stage->ordered,
            axes = unordered & ~stage->reduced & ~rows;
    int vector = decide_axis(s, stage, KNOB_VECTOR, propose_vector(s, stage), unordered);
    if (threading == THREADING_FREE && decide_split(s, stage)) {
        apply_split(s, stage, vector, decide_number(s, stage, KNOB_TASK, s->tuning->task_points),
                    out);
        return;
    }
    RegisterTile tile = propose_tile(s, stage, vector);
    Cut cut = threading >= THREADING_NESTED ? CUT_PARALLEL : CUT_FORWARD;
    Sweep sweep;
    if (decide_sweep(s, stage, &tile, rows, &sweep)) {
        apply_sweep(s, stage, sweep, vector, axes, cut, out);
        return;
    }
    tile = decide_tile(s, stage, tile);
    if (stage->chained && vector >= 0 && axes & AXIS(vector))
        stage = stage_fetch_blocks(s, stage, &tile);
    Versions versions = {.usual = out};
    if (s->optimize && threading == THREADING_FREE) versions = decide_bypass(s, stage, &tile, out);
    if (versions.usual) apply_tasks(s, stage, tile, NEST_PLAIN, axes, cut, versions.usual);
    if (versions.large)
        apply_tasks(s, stage_part(s->graph, stage, "bypass"), tile, NEST_STREAMING, axes, cut,
                    versions.large);
}
