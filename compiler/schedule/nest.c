// Chooses the loop nest of one stage: which axis the vectors run along, how many lanes they have,
// and the register tile. Each choice is the cheapest of a few, by a rough count of instructions.
#include "schedule/scheduler.h"

#include <assert.h>

enum {
    TYPICAL_EXTENT = 960, // Stands for an extent with no smaller bound. Every tile divides it.

    MAX_UNROLLED_COST = 640,
    LONG_CHAIN = 12,
    STORE_LEAD = 512,
    STENCIL_ROWS = 2,
};

static int64_t guess(const Stage *stage, int axis) {
    int64_t bound = stage_bound(stage, axis);
    return bound < 1 ? 1 : bound < TYPICAL_EXTENT ? bound : TYPICAL_EXTENT;
}

static int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Whether stepping `outer` moves an index exactly as far as running through `inner` does.
static bool continues(const Graph *graph, const Stage *stage, const Expr *expr, int outer,
                      int inner) {
    if (!expr->offset) return true;
    Sym far = sym_coefficient(expr->offset, graph->axes[outer]);
    Sym near = sym_coefficient(expr->offset, graph->axes[inner]);
    return far && near && !graph_axes_of(graph, near) &&
           far == sym_mul(near, stage->ranges[inner].extent);
}

static bool can_collapse(const Graph *graph, const Stage *stage, int outer, int inner) {
    AxisSet pair = AXIS(outer) | AXIS(inner), reduced = stage->reduced & pair;
    if ((stage_axes(stage) & ~stage->ordered & pair) != pair || (reduced && reduced != pair))
        return false;
    LIST_EACH (node, stage->nodes)
        if (!continues(graph, stage, *node, outer, inner)) return false;
    LIST_EACH (output, stage->outputs)
        if (!continues(graph, stage, output->place, outer, inner)) return false;
    return true;
}

const Stage *stage_collapse(Planner *planner, const Stage *stage) {
    Graph *graph = planner->graph;
    for (int inner = stage->rank - 1; inner >= 0; inner--) {
        for (int outer = 0; outer < stage->rank; outer++) {
            if (outer == inner || !can_collapse(graph, stage, outer, inner)) continue;
            Stage *joined = stage_copy(graph, stage);
            Range *gone = &joined->ranges[outer], *kept = &joined->ranges[inner];
            kept->extent = sym_mul(kept->extent, gone->extent);
            kept->nominal = sym_mul(kept->nominal, gone->nominal);
            gone->extent = gone->nominal = graph->one;
            return stage_collapse(planner, joined);
        }
    }
    return stage;
}

// One lane count serves the nest, set by its widest data. Index arithmetic does not count, and
// gathers and transpositions gain nothing from very many.
static int count_lanes(const Planner *planner, const Stage *stage, int vector) {
    int widest = 1;
    LIST_EACH (node, stage->nodes) {
        int bytes = dtype_bytes((*node)->dtype);
        if (bytes == 8 && (*node)->kind != EXPR_READ && dtype_kind((*node)->dtype) == KIND_INTEGER)
            bytes = 4;
        if ((*node)->axes & AXIS(vector) && bytes > widest) widest = bytes;
    }
    LIST_EACH (output, stage->outputs)
        if (dtype_bytes(output->value->dtype) > widest) widest = dtype_bytes(output->value->dtype);
    int lanes = planner->options->target->vector_bits / 8 / widest;
    LIST_EACH (read, stage->reads)
        if (lanes > MAX_UNROLL && read_walk(planner->graph, *read, vector) == WALK_SCATTERED)
            lanes = MAX_UNROLL;
    for (int64_t extent = guess(stage, vector); lanes > 2 && lanes / 2 >= extent;) lanes /= 2;
    return lanes;
}

// An axis along which some read that `vector` scatters is dense, or -1.
static int transposed_axis(const Graph *graph, const Stage *stage, int vector, int lanes) {
    if (stage->reduced || stage->ordered || lanes > MAX_UNROLL ||
        stage->cost * lanes > MAX_UNROLLED_COST)
        return -1;
    LIST_EACH (read, stage->reads) {
        if (read_walk(graph, *read, vector) != WALK_SCATTERED || !read_stride(graph, *read, vector))
            continue;
        for (int a = 0; a < stage->rank; a++)
            if (read_walk(graph, *read, a) == WALK_DENSE && stage_bound(stage, a) >= lanes)
                return a;
    }
    return -1;
}

static double walk_cost(const Graph *graph, const Expr *access, int axis, int scattered) {
    switch (read_walk(graph, access, axis)) {
    case WALK_REVERSED: return 1;
    case WALK_STRIDED: return 5;
    case WALK_SCATTERED: return dtype_bytes(access->dtype) < 4 ? 2 * scattered : scattered;
    default: return 0;
    }
}

// Instructions for each point, with vectors along `axis`.
static double vector_cost(Planner *planner, const Stage *stage, int axis) {
    const Graph *graph = planner->graph;
    int lanes = count_lanes(planner, stage, axis);
    double depth = 1, cost = stage->cost;
    for (int a = 0; a < stage->rank; a++)
        if (stage->reduced & AXIS(a) && !stage->running) depth *= (double)guess(stage, a);
    int scattered = transposed_axis(graph, stage, axis, lanes) >= 0 ? 4 : lanes;
    LIST_EACH (read, stage->reads) cost += walk_cost(graph, *read, axis, scattered);
    LIST_EACH (output, stage->outputs)
        cost += walk_cost(graph, output->place, axis, 2 * lanes) / (output->combine ? depth : 1);
    bool across = stage->reduced & AXIS(axis);
    if (across && stage->running) cost += 10;
    int64_t extent = guess(stage, axis);
    cost *= (double)ceil_div(extent, lanes) / (double)extent;
    return across && !stage->running ? cost + 10 / depth : cost;
}

int schedule_vector_axis(Planner *planner, const Stage *stage) {
    int best = -1;
    double least = stage->cost;
    for (int a = 0; a < stage->rank; a++) {
        if (!(stage_axes(stage) & ~stage->ordered & AXIS(a))) continue;
        double cost = vector_cost(planner, stage, a);
        if (cost <= least) best = a, least = cost;
    }
    return best;
}

static bool can_mask(const Planner *planner, const Expr *access, int vector) {
    Walk walk = read_walk(planner->graph, access, vector);
    int least = planner->options->target->masked_bytes;
    return walk == WALK_FIXED || dtype_bytes(access->dtype) >= (walk == WALK_SCATTERED ? 4 : least);
}

// The last output axis, besides those in `taken`, whose points share a read that the loops repeat.
static int sharing_axis(const Stage *stage, int vector, AxisSet taken) {
    for (int a = stage->rank - 1; a >= 0; a--) {
        if (!(stage_axes(stage) & ~stage->reduced & ~taken & AXIS(a))) continue;
        LIST_EACH (read, stage->reads) {
            AxisSet axes = (*read)->axes;
            if (axes & AXIS(vector) && axes & stage->reduced && !(axes & AXIS(a))) return a;
        }
    }
    return -1;
}

static double useful(int64_t extent, int tile) {
    return (double)extent / (double)ceil_div(extent, tile);
}

// Finds the tile of accumulators that does the most for its loads and its latency. `columns` is the
// vector axis, or a second output axis, or -1.
static void tile_registers(const Planner *planner, const Stage *stage, Schedule *schedule, int rows,
                           int columns) {
    int registers = planner->options->target->vector_registers, outputs = stage->outputs.count;
    int64_t height = guess(stage, rows), width = columns < 0 ? 1 : guess(stage, columns);
    if (columns == schedule->vector) width = ceil_div(width, schedule->lanes);
    bool across_lanes = columns != schedule->vector;
    // A slow finish overlaps the next tile's work only if the tile is small, which one with enough
    // arithmetic for each load can afford to be.
    int arithmetic = stage->cost - stage->reads.count - outputs;
    const Output *first = stage->outputs.items;
    int most =
        first->finish && dtype_kind(first->value->dtype) == KIND_FLOAT && arithmetic > outputs
            ? 8
            : registers;
    double best = 0;
    for (int across = 1; across <= 4; across *= 2) {
        // Each row takes a general register too.
        for (int down = 1; down <= (across_lanes && columns >= 0 ? 4 : 8); down++) {
            int tile = down * across;
            if (tile > 1 && (tile > most || (tile + across) * outputs + 2 > registers ||
                             tile * (stage->cost - stage->reads.count) > MAX_UNROLLED_COST))
                continue;
            double time = (tile * outputs < 8 ? 8 : tile * outputs) + (down + across) / 3.0;
            double score = useful(height, down) * useful(width, across) / time;
            if (score <= best) continue;
            best = score;
            schedule->unroll[rows] = down;
            if (columns >= 0) schedule->unroll[columns] = across;
        }
    }

    // Two rows are enough to hide the latency of a wide tile.
    if (!across_lanes && schedule->unroll[rows] > 2) schedule->tail[rows] = 2;
    if (across_lanes) schedule->apart = AXIS(columns >= 0 ? columns : rows);
}

// Short constant axes are unrolled where that turns strided accesses into shuffles, or removes an
// innermost loop of a few steps. Returns the cost of the body then.
static int unroll_short_axes(Graph *graph, const Stage *stage, Schedule *schedule) {
    bool strided = false;
    Exprs accesses = stage_accesses(graph, stage);
    LIST_EACH (access, accesses)
        strided |= read_walk(graph, *access, schedule->vector) == WALK_STRIDED;
    int copies = 1;
    for (int a = stage->rank - 1; a >= 0; a--) {
        int64_t extent = 0;
        if (a == schedule->vector || stage->ordered & AXIS(a) || stage->running ||
            !(strided || stage->reduced & AXIS(a)) ||
            !sym_is_constant(stage->ranges[a].extent, &extent) || extent < 2 ||
            extent > MAX_SHUFFLED_STRIDE || copies * extent > MAX_UNROLL ||
            copies * extent * stage->cost > MAX_UNROLLED_COST)
            continue;
        schedule->unroll[a] = (int)extent;
        copies *= (int)extent;
    }
    return copies * stage->cost;
}

// An axis other than `vector` along which a stencil reads neighbours, or -1.
static int stencil_axis(const Graph *graph, const Stage *stage, int vector) {
    for (int a = stage->rank - 1; a >= 0 && !stage->reduced && !stage->ordered; a--) {
        if (a == vector || stage_bound(stage, a) < STENCIL_ROWS) continue;
        LIST_EACH (read, stage->reads) {
            Sym stride = read_stride(graph, *read, a);
            if (!stride || stride == graph->zero) continue;
            Sym next = sym_add((*read)->offset, stride);
            LIST_EACH (other, stage->reads)
                if ((*other)->offset == next && (*other)->frame == (*read)->frame) return a;
        }
    }
    return -1;
}

static void choose_unrolling(Planner *planner, const Stage *stage, Schedule *schedule) {
    int vector = schedule->vector;
    assert(stage->rank > 0);
    bool across = stage->reduced & AXIS(vector);
    if (across && stage->running) return;
    schedule->transposed = transposed_axis(planner->graph, stage, vector, schedule->lanes);
    if (schedule->transposed >= 0) {
        schedule->unroll[schedule->transposed] = schedule->lanes;
        return;
    }
    int rows = stage->running ? -1 : sharing_axis(stage, vector, AXIS(vector));
    int most = 1;
    if (rows < 0) {
        int cost = unroll_short_axes(planner->graph, stage, schedule);
        // Neighbouring rows of a stencil share most of their loads and sums.
        int stencil =
            cost == stage->cost && cost <= 64 ? stencil_axis(planner->graph, stage, vector) : -1;
        if (stencil >= 0) cost *= schedule->unroll[stencil] = STENCIL_ROWS;
        most = cost <= 40 ? 4 : cost <= 80 ? 2 : 1;
        schedule->abreast = cost == stage->cost && cost > LONG_CHAIN;
        if (stage->reduced && stage->outputs.count > 2 && most > 2) most = 2;
    } else if (across) {
        int other = sharing_axis(stage, vector, AXIS(rows));
        // Of the two, the earlier axis is the one that may have few rows.
        tile_registers(planner, stage, schedule, other < 0 ? rows : other, other < 0 ? -1 : rows);
        if (other < 0 && schedule->unroll[rows] <= 4 && stage->cost * stage->outputs.count <= 24)
            most = 2;

    } else {
        tile_registers(planner, stage, schedule, rows, vector);
        return;
    }
    while (most > 1 && (int64_t)most * schedule->lanes > guess(stage, vector)) most /= 2;
    schedule->unroll[vector] = most;
    // Several rows at once hide latency as well as several accumulators do, and each has less to
    // fold.
    AxisSet outer = stage_axes(stage) & ~stage->reduced;
    if (across && rows < 0 && outer && most > 1 && stage_axes(stage) == (outer | AXIS(vector))) {
        int axis = 31 - __builtin_clz(outer);
        if (schedule->unroll[axis] == 1) schedule->unroll[schedule->interleaved = axis] = most;
    }
}

// Only parameters that the stage does not read are likely to be out of the cache.
static int choose_store_lead(const Stage *stage, const Schedule *schedule) {
    LIST_EACH (output, stage->outputs) {
        const Storage *storage = output->place->frame->storage;
        if (output->combine || storage->kind == STORAGE_LOCAL || stage_reads(stage, storage))
            return -1;
    }
    return schedule->transposed >= 0 ? 0 : STORE_LEAD;
}

// Whether a map on AVX2 goes through nothing but pairs, so that the order of its lanes is free.
static bool has_only_pairs(const Planner *planner, const Stage *stage, const Schedule *schedule) {
    const Target *target = planner->options->target;
    if (target->masked_bytes != 4 || stage->reduced || stage->ordered || schedule->lanes > 8)
        return false;
    LIST_EACH (node, stage->nodes)
        if ((*node)->kind == EXPR_INDEX && (*node)->axes & AXIS(schedule->vector)) return false;
    Exprs accesses = stage_accesses(planner->graph, stage);
    LIST_EACH (access, accesses) {
        int64_t size = dtype_bytes((*access)->dtype);
        Sym stride = read_stride(planner->graph, *access, schedule->vector);
        if (!stride ||
            !(sym_is(stride, 0) || (sym_is(stride, 2 * size) && size * schedule->lanes == 32)))
            return false;
    }
    return true;
}

// Blocks the outermost reduced axis that makes a float sum long.
static void block_sums(const Stage *stage, Schedule *schedule) {
    bool sums = false;
    LIST_EACH (output, stage->outputs)
        sums |= output->combine == OP_ADD && dtype_kind(output->value->dtype) == KIND_FLOAT;
    if (!sums || stage->running) return;
    int64_t steps = 1; // That one accumulator takes in the loops further in.
    for (int turn = stage->rank; turn >= 0; turn--) {
        int a = turn == stage->rank ? schedule->vector : turn;
        if (a < 0 || !(stage->reduced & AXIS(a)) || (turn < stage->rank && a == schedule->vector))
            continue;
        int64_t width = a == schedule->vector ? schedule->lanes * schedule->unroll[a] : 1;
        int64_t count = ceil_div(stage_bound(stage, a), width);
        if (count * steps > (int64_t)4 * SUM_BLOCK) {
            schedule->blocked = a;
            schedule->block = width * ceil_div(SUM_BLOCK, steps);
            return;
        }
        if (count) steps *= count;
    }
}

Schedule schedule_around(Planner *planner, const Stage *stage, int vector) {

    Schedule schedule = {.vector = vector,
                         .lanes = 1,
                         .transposed = -1,
                         .interleaved = -1,
                         .store_lead = -1,
                         .blocked = -1};
    for (int a = 0; a < MAX_AXES; a++) schedule.unroll[a] = schedule.tail[a] = 1;
    if (vector >= 0) {
        schedule.lanes = count_lanes(planner, stage, vector);
        schedule.masked = planner->options->target->masked_bytes > 0;
        Exprs accesses = stage_accesses(planner->graph, stage);
        LIST_EACH (access, accesses) schedule.masked &= can_mask(planner, *access, vector);
        if (planner->options->optimize) {
            choose_unrolling(planner, stage, &schedule);
            schedule.crossed = has_only_pairs(planner, stage, &schedule);
            schedule.store_lead = choose_store_lead(stage, &schedule);
        }
    }
    block_sums(stage, &schedule);
    return schedule;
}
