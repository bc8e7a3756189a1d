// Counts instructions. A value is computed once for each copy of the tile that it differs in, so in
// a tile of 6 x 2 vectors
//
//     c[$0, $1] = add of mul(a[$0, $2], b[$2, $1])
//
// a step has 6 + 2 loads and 12 multiply-adds. That is why a product wants a tile near a square.
#include "schedule/cost.h"

#include <math.h>

// One step of a tile.
typedef struct Work {
    double operations, accesses;
    double fused; // Operations that share an instruction with another.
    double steps; // For each point. A tile that overshoots its axis costs as much as a full one.
    double folds; // Instructions for each point that finish a reduction along the lanes.
} Work;

Extents cost_extents(const Scheduler *s, const Stage *stage) {
    Extents extents;
    for (int a = 0; a < stage->rank; a++)
        extents.of[a] = fmax(1, fmin((double)stage_bound(stage, a), s->tuning->typical_extent));
    return extents;
}

double cost_points(const Scheduler *s, const Stage *stage) {
    Extents extents = cost_extents(s, stage);
    double points = 1;
    for (int a = 0; a < stage->rank; a++) points *= extents.of[a];
    return points;
}

// What it takes, beyond a load or a store, to get the lanes of an access in order.
static int shuffling(const Scheduler *s, const RegisterTile *tile, const Node *access,
                     int scattered) {
    switch (tile->vector < 0 ? WALK_FIXED : read_walk(s->graph, access, tile->vector)) {
    case WALK_REVERSED: return s->tuning->reverse_cost;
    case WALK_STRIDED: return s->tuning->stride_cost;
    case WALK_SCATTERED:
        if (read_is_loose(access) && !sym_mentions(access->index[access->frame->shape.rank - 1],
                                                   s->graph->axes[tile->vector]))
            scattered *= s->tuning->outer_gather_factor;
        return dtype_bytes(access->dtype) < 4 ? s->tuning->narrow_gather_factor * scattered
                                              : scattered;
    default: return 0;
    }
}

static bool is_in_quad(const Scheduler *s, const Stage *stage, const RegisterTile *tile,
                       const Node *access, bool is_place) {
    return tile->lanes >= QUAD &&
           stage_find_quad(s->graph, stage, access, is_place, tile->vector, NULL);
}

static Work count_work(const Scheduler *s, const Stage *stage, const RegisterTile *tile,
                       const Extents *extents) {
    const Tuning *tuning = s->tuning;
    Work work = {.steps = 1};
    double depth = 1; // Points for each result.
    for (int a = 0; a < stage->rank; a++) {
        int width = tile->copies[a] * (a == tile->vector ? tile->lanes : 1);
        work.steps *= ceil(extents->of[a] / width) / extents->of[a];
        if (stage->reduced & AXIS(a) && !stage->running) depth *= extents->of[a];
    }
    LIST_EACH (item, stage->nodes) {
        const Node *node = *item;
        int copies = node->axes ? tile_copies(tile, node->axes) : 0;
        if (node->kind == NODE_READ) {
            bool transposed = tile_transposed_axis(s->graph, tile, node) >= 0 ||
                              is_in_quad(s, stage, tile, node, false);
            // What the reduction does not move, such as a bias, is read once for each result.
            work.accesses += copies / (node->axes & stage->reduced ? 1 : depth);
            work.operations += copies * shuffling(s, tile, node,
                                                  transposed ? tuning->transpose_cost
                                                             : tuning->gather_cost * tile->lanes);
        } else {
            work.operations += copies * (node->kind == NODE_COMPUTE ? op_info(node->op)->cost : 1);
        }
    }
    int copies = tile_copies(tile, ~0u);
    if (stage->combiner) work.operations += copies * stage_combiner_cost(stage);
    LIST_EACH (output, stage->outputs) {
        *(output->combine ? &work.operations : &work.accesses) += copies;
        int scattered = is_in_quad(s, stage, tile, output->place, true)
                            ? tuning->transpose_cost
                            : tuning->scatter_cost * tile->lanes;
        work.operations +=
            copies * shuffling(s, tile, output->place, scattered) / (output->combine ? depth : 1);
        if (node_fuses(output->value, output->combine)) work.fused += copies;
    }
    if (tile->vector >= 0 && stage->reduced & AXIS(tile->vector)) {
        if (stage->running)
            work.operations += copies * (stage_combiner_cost(stage) + stage_members(stage)) *
                               (__builtin_ctz((unsigned)tile->lanes) + 1);
        else
            work.folds = tuning->fold_cost / depth;
    }
    return work;
}

double cost_instructions(const Scheduler *s, const Stage *stage, const RegisterTile *tile,
                         const Extents *extents) {
    Work work = count_work(s, stage, tile, extents);
    return (work.operations + work.accesses) * work.steps + work.folds;
}

double cost_cycles(const Scheduler *s, const Stage *stage, const RegisterTile *tile,
                   const Extents *extents) {
    const Tuning *tuning = s->tuning;
    Work work = count_work(s, stage, tile, extents);
    // Copies along a reduced axis wait for one another, unless they are vectors with accumulators
    // of their own.
    AxisSet chained =
        stage->reduced & ~(tile->vector < 0 || stage->running ? 0 : AXIS(tile->vector));
    double waits =
        stage->reduced ? tuning->latency * tuning->vector_ports * tile_copies(tile, chained) : 0;
    double slots =
        fmax(work.operations - work.fused, waits) + work.accesses / tuning->accesses_per_operation;
    return (slots * work.steps + work.folds) / tuning->vector_ports;
}

int cost_scalar(const Scheduler *s, const Node *value) {
    Nodes nodes = node_all(s->graph->arena, value);
    int cost = 0;
    LIST_EACH (node, nodes)
        cost +=
            (*node)->kind == NODE_COMPUTE ? op_info((*node)->op)->cost : (*node)->offset != NULL;
    return cost;
}

// The rest counts in instructions on one lane. Every stage is taken to fill vectors of f32.

static int lanes_of(const Scheduler *s) { return s->target->vector_bits / 32; }

static Sym in_cycles(const Scheduler *s, Sym work) {
    return sym_div(work, graph_number(s->graph, s->tuning->vector_ports * lanes_of(s)));
}

static Sym stage_work(const Scheduler *s, const Stage *stage) {
    int cost = stage->cost + (stage->reduced ? 0 : s->tuning->traffic_cost);
    return sym_mul_int(stage_points(s->graph, stage, ~0u), cost);
}

Sym cost_stage(const Scheduler *s, const Stage *stage) {
    return in_cycles(s, stage_work(s, stage));
}

static Sym actions_work(const Scheduler *s, Actions actions);

// A loop's variable counts as halfway through. A tile is a full one, or else is the `whole` loop.
static Sym iteration_work(const Scheduler *s, const Action *loop, bool whole) {
    Sym work = sym_add_int(actions_work(s, loop->body), s->tuning->loop_cost * lanes_of(s));
    LIST_EACH (d, loop->dimensions) {
        Sym half = sym_div(sym_add_int(d->end, -1), graph_number(s->graph, 2));
        work = sym_substitute(work, 1, &d->offset, &half);
        if (d->extent->term_count)
            work = sym_substitute(work, 1, &d->extent, whole ? &d->total : &d->size);
    }
    return work;
}

static Sym loop_work(const Scheduler *s, const Action *loop) {
    const Dimension *d = loop->dimensions.items;
    Sym work = iteration_work(s, loop, true);
    if (loop->lanes) work = sym_div(work, graph_number(s->graph, loop->lanes));
    return d->extent->term_count ? work : sym_mul(work, sym_div(d->end, d->size));
}

// An integer from data is typical, or 0 if that makes more work: a sparse row has the length
// `stop - start`, which two typical values would cancel.
static Sym without_variable(const Scheduler *s, Sym work, Sym variable) {
    enum { MAX_DEPTH = 6 }; // Each such choice doubles the formula.
    int64_t high = sym_atom(variable)->high, typical = s->tuning->typical_count;
    Sym value = graph_number(s->graph, typical < high ? typical : high);
    Sym usual = sym_substitute(work, 1, &variable, &value);
    if (usual == work || sym_depth(work) > MAX_DEPTH) return usual;
    return sym_max(usual, sym_substitute(work, 1, &variable, &s->graph->zero));
}

// Last first, so that each variable is replaced after all that mention it are counted.
static Sym actions_work(const Scheduler *s, Actions actions) {
    Sym work = s->graph->zero;
    for (int i = actions.count - 1; i >= 0; i--) {
        const Action *action = actions.items[i];
        int scalars = action->value ? cost_scalar(s, action->value) : action->kind == ACTION_CHECK;
        LIST_EACH (stage, action->stages) {
            if ((*stage)->rank)
                work = sym_add(work, stage_work(s, *stage));
            else
                scalars += (*stage)->cost;
        }
        if (action->kind == ACTION_FOR) {
            work = sym_add(work, loop_work(s, action));
        } else if (action->kind == ACTION_INVOKE) {
            int each = s->tuning->routine_cycles * s->tuning->vector_ports * lanes_of(s);
            work = sym_add(work, sym_mul_int(action->source->instance->work, each));
        } else if (action->kind == ACTION_BIND) {
            work = without_variable(s, work, action->variable);
        } else if (action->body.count || action->otherwise.count) {
            Sym inside = sym_add(actions_work(s, action->body), actions_work(s, action->otherwise));
            work = sym_add(
                work,
                sym_mul_int(inside, action->kind == ACTION_LOOP ? s->tuning->typical_count : 1));
        }
        work = sym_add_int(work, scalars * lanes_of(s));
    }
    return work;
}

Sym cost_iteration(const Scheduler *s, const Action *loop) {
    return sym_add_int(in_cycles(s, iteration_work(s, loop, false)), 1);
}
