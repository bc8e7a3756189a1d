// Applies a register tile to a stage: lays out the runs that each axis takes, so that the emitter
// has nothing left to choose. With 6 rows by 2 vectors of 8, and the leftover rows repeated, they
// are
//
//     $0: 6 at a time
//       $1: 2 x 8 at a time      $2: 1 at a time
//       $1: 8 or fewer           $2: 1 at a time
//     $0: 2 or fewer
//       ...
//
// A run that the facts show to be empty is left out.
#include "schedule/scheduler.h"

#include <assert.h>

typedef struct Layout {
    Scheduler *s;
    const Nest *nest;
    int order[MAX_AXES], count;
    int blocked;    // The axis that is cut into blocks, or -1.
    int64_t rounds; // Steps in a block.
} Layout;

// Where in the nest some runs go.
typedef struct Level {
    int number;
    bool leftover; // An outer axis is at less than a whole tile.
    Runs *out;
} Level;

static void lay_level(const Layout *layout, Level level);

// Appends a run with all that is inside it. `single` says that it takes one step at most.
static void add_run(const Layout *layout, Level level, Run run, bool single) {
    Graph *graph = layout->s->graph;
    assert(run.length);
    run.step = (int64_t)run.lanes * (run.spacing ? 1 : run.copies);
    if (!run.spacing) run.spacing = graph_number(graph, run.lanes);
    if (!run.length->term_count && run.length->constant <= 0) return;
    const Facts *facts = layout->nest->stage->facts;
    if (!single && !prove_at_most(facts, run.length, run.step))
        run.counter = graph_variable(graph, "i", 0, INT64_MAX);
    Int128 few = (Int128)layout->s->tuning->few_steps * run.step;
    run.few = single || prove_at_most(facts, run.length, few);
    bool leftover =
        level.leftover || run.ragged || run.copies < layout->nest->tile.copies[run.axis];
    lay_level(layout, (Level){level.number + 1, leftover, &run.inside});
    LIST_PUSH(graph->arena, *level.out, run);
}

static void advance(Run *rest, Sym points) {
    rest->start = sym_add(rest->start, points);
    rest->length = sym_sub(rest->length, points);
}

// Takes as much of `*rest` as whole steps cover.
static void add_whole_steps(const Layout *layout, Level level, Run *rest, int copies, int lanes) {
    const Facts *facts = layout->nest->stage->facts;
    Sym step = graph_number(layout->s->graph, (int64_t)copies * lanes);
    Sym steps = sym_div(rest->length, step), whole = sym_mul(steps, step);
    if (prove_lt(facts, rest->length, step) == ANSWER_YES) return;
    if (prove_eq(facts, whole, rest->length) == ANSWER_YES) whole = rest->length;
    Run run = {rest->axis, copies, lanes, rest->start, .length = whole};
    if (layout->nest->tile.spread & AXIS(run.axis) && copies > 1)
        run.length = run.spacing = sym_mul_int(steps, lanes);
    add_run(layout, level, run, false);
    advance(rest, whole);
}

// Takes the points before the first whose place starts a cache line.
static void add_until_aligned(const Layout *layout, Level level, Run *rest) {
    Graph *graph = layout->s->graph;
    Sym address = layout->nest->address, line = graph_number(graph, layout->s->tuning->line_bytes);
    Sym size = graph_number(graph, dtype_bytes(layout->nest->stage->outputs.items->place->dtype));
    Sym count = sym_div(sym_mod(sym_mul_int(address, -1), line), size);
    // An element that is not itself aligned never gets there.
    count = sym_min(sym_add(count, sym_mul(sym_mod(address, size), rest->length)), rest->length);
    count = graph_name(graph, "head", count);
    add_run(layout, level, (Run){rest->axis, 1, 1, rest->start, .length = count}, false);
    advance(rest, count);
}

// Takes the whole vectors that end before the last point.
static void add_until_last(const Layout *layout, Level level, Run *rest, int copies, int lanes) {
    Run most = *rest;
    most.length = sym_max(sym_add_int(rest->length, -1), layout->s->graph->zero);
    if (copies > 1) add_whole_steps(layout, level, &most, copies, lanes);
    add_whole_steps(layout, level, &most, 1, lanes);
    advance(rest, sym_sub(most.start, rest->start));
}

// Takes `rest` in steps of `copies` rows, of which the last may repeat one.
static void add_repeating(const Layout *layout, Level level, Run rest, int copies) {
    Int128 most = prove_high(layout->nest->stage->facts, rest.length);
    rest.copies = most > 0 && most < copies ? (int)most : copies, rest.ragged = true;
    add_run(layout, level, rest, false);
}

// A tile with too few accumulators to hide their latency is no quicker than one with enough, so the
// rows that are left go in those. Where that wastes less, a whole tile's do too: 8 is 4 + 4.
static void lay_repeated(const Layout *layout, Level level, Run rest, int copies) {
    Graph *graph = layout->s->graph;
    const Tuning *tuning = layout->s->tuning;
    const RegisterTile *tile = &layout->nest->tile;
    Int128 bound = prove_high(layout->nest->stage->facts, rest.length);
    int across = tile->vector < 0 ? 1 : tile->spare[tile->vector];
    int fewer = tuning->latency * tuning->vector_ports / across;
    if (fewer < 2 || fewer >= copies) fewer = 2;
    Run most = rest;
    if (2 * fewer > copies && bound > copies) {
        Sym each = graph_number(graph, copies), tiles = sym_ceil_div(rest.length, each);
        Sym smaller = sym_div(sym_sub(sym_mul(tiles, each), rest.length),
                              graph_number(graph, copies - fewer));
        Sym whole = sym_min(sym_sub(tiles, smaller), sym_div(rest.length, each));
        most.length = sym_mul(graph_name(graph, "whole", sym_max(whole, graph->zero)), each);
    }
    add_whole_steps(layout, level, &most, copies, 1);
    advance(&rest, sym_sub(most.start, rest.start));
    // Where the rows are not a block of many, two may be all there are, and wait for memory.
    if (fewer > 2 && bound >= (Int128)2 * copies) {
        Run pair = rest;
        Sym more = sym_max(sym_min(sym_add_int(rest.length, -2), graph->one), graph->zero);
        rest.length = graph_name(graph, "n", sym_mul(more, rest.length));
        pair.length = graph_name(
            graph, "n", sym_min(sym_sub(pair.length, rest.length), graph_number(graph, 2)));
        add_repeating(layout, level, pair, 2);
    }
    add_repeating(layout, level, rest, fewer);
}

static void lay_axis(const Layout *layout, Level level, Run rest, int copies, int lanes) {
    const RegisterTile *tile = &layout->nest->tile;
    Graph *graph = layout->s->graph;
    if (layout->nest->address) add_until_aligned(layout, level, &rest);
    // What fits in one vector needs no loop.
    if (lanes > 1 && tile->masked && rest.length->term_count &&
        prove_at_most(layout->nest->stage->facts, rest.length, lanes)) {
        rest.lanes = lanes, rest.ragged = true;
        add_run(layout, level, rest, true);
        return;
    }
    if (lanes > 1 && tile->scalar_end) {
        add_until_last(layout, level, &rest, copies, lanes);
        add_run(layout, level, rest, false);
        return;
    }
    Sym remainder = sym_mod(rest.length, graph_number(graph, lanes > 1 ? lanes : copies));
    bool even = prove_eq(layout->nest->stage->facts, remainder, graph->zero) == ANSWER_YES;
    if (lanes == 1 && copies > 2 && tile->leftover[rest.axis] == LEFTOVER_REPEATED && !even) {
        lay_repeated(layout, level, rest, copies);
        return;
    }
    if (copies > 1) add_whole_steps(layout, level, &rest, copies, lanes);
    if (lanes > 1) {
        for (int half = copies / 2; half > 1 && tile->leftover[rest.axis] == LEFTOVER_HALVES;
             half /= 2)
            add_whole_steps(layout, level, &rest, half, lanes);
        if (even || !tile->masked || copies == 1) add_whole_steps(layout, level, &rest, 1, lanes);
        if (tile->masked) rest.lanes = lanes, rest.ragged = true;
    } else if (copies > 2 && !even && tile->leftover[rest.axis] == LEFTOVER_PAIRS) {
        add_whole_steps(layout, level, &rest, 2, 1);
    }
    if (!even || copies * lanes == 1) add_run(layout, level, rest, rest.ragged && copies == 1);
}

// The whole blocks of a sum whose copies are spread. Each copy keeps to one stream from block to
// block.
static void add_streams(const Layout *layout, Level level, Run *rest, int copies, int lanes) {
    Graph *graph = layout->s->graph;
    Run blocks = *rest;
    blocks.more = graph->one, blocks.step = layout->rounds * lanes;
    blocks.counter = graph_variable(graph, "i", 0, INT64_MAX);
    blocks.length =
        sym_mul_int(sym_div(rest->length, graph_number(graph, blocks.step * copies)), blocks.step);
    add_run(layout, (Level){level.number, level.leftover, &blocks.inside},
            (Run){rest->axis, copies, lanes, sym_add(rest->start, blocks.counter),
                  graph_number(graph, blocks.step), .spacing = blocks.length},
            false);
    LIST_PUSH(graph->arena, *level.out, blocks);
    advance(rest, sym_mul_int(blocks.length, copies));
}

static void lay_level(const Layout *layout, Level level) {
    if (level.number == layout->count) return;
    Graph *graph = layout->s->graph;
    const RegisterTile *tile = &layout->nest->tile;
    int axis = layout->order[level.number], lanes = axis == tile->vector ? tile->lanes : 1;
    assert(axis >= 0);
    int copies = level.leftover ? tile->spare[axis] : tile->copies[axis];
    const AxisRange *range = &layout->nest->stage->ranges[axis];
    Run all = {axis, 1, 1, range->start, .length = range->extent};
    if (axis != layout->blocked) {
        lay_axis(layout, level, all, copies, lanes);
        return;
    }
    if (lanes > 1 && copies > 1 && tile->spread & AXIS(axis))
        add_streams(layout, level, &all, copies, lanes);
    all.step = layout->rounds * (lanes > 1 ? lanes * copies : 1);
    all.counter = graph_variable(graph, "i", 0, INT64_MAX);
    bool outermost =
        !level.number || !(layout->nest->stage->reduced & AXIS(layout->order[level.number - 1]));
    all.more = outermost ? sym_sub(sym_add_int(all.length, -all.step), all.counter) : graph->one;
    Sym length = graph_name(
        graph, "n", sym_min(graph_number(graph, all.step), sym_sub(all.length, all.counter)));
    lay_axis(layout, (Level){level.number, level.leftover, &all.inside},
             (Run){axis, 1, 1, sym_add(all.start, all.counter), .length = length}, copies, lanes);
    LIST_PUSH(graph->arena, *level.out, all);
}

// Blocks the outermost reduced axis that makes a float sum long. This is for accuracy, so it is no
// decision.
static void block_sums(Layout *layout) {
    const Stage *stage = layout->nest->stage;
    const RegisterTile *tile = &layout->nest->tile;
    bool sums = false;
    LIST_EACH (output, stage->outputs) sums |= output_rounds(output);
    int64_t block = layout->s->tuning->sum_block,
            steps = 1; // That one accumulator takes further in.
    for (int level = layout->count - 1; level >= 0 && sums; level--) {
        int a = layout->order[level];
        if (!(stage->reduced & AXIS(a))) return;
        int64_t width = a != tile->vector ? 1 : tile->lanes * tile_most_copies(tile, a);
        int64_t count = (stage_bound(stage, a) + width - 1) / width;
        if (count * steps > layout->s->tuning->longest_sum) {
            layout->blocked = a, layout->rounds = (block + steps - 1) / steps;
            return;
        }
        if (count) steps *= count;
    }
}

int nest_transposed_axis(const Scheduler *s, const Stage *stage, const RegisterTile *tile) {
    int axis = -1;
    LIST_EACH (read, stage->reads)
        if (axis < 0) axis = tile_transposed_axis(s->graph, tile, *read);
    return axis;
}

// Stores that miss the cache wait for one another, and prefetches do not. Of a map's places, only
// parameters that it does not read are likely to be out of the cache.
static void warm_places(Scheduler *s, Stage *stage, const RegisterTile *tile, NestKind kind) {
    bool cold = !stage->cached;
    LIST_EACH (output, stage->outputs) {
        const Storage *storage = output->place->frame->storage;
        cold &= !output->combine && storage->kind != STORAGE_LOCAL && !stage_reads(stage, storage);
    }
    if (!(cold || kind == NEST_WARM) || !decide_flag(s, stage, KNOB_WARM, true)) return;
    int lead = !cold || nest_transposed_axis(s, stage, tile) >= 0 ? 0 : s->tuning->store_lead;
    LIST_EACH (output, stage->outputs)
        LIST_PUSH(s->graph->arena, stage->prefetches,
                  (Prefetch){output->place, lead, cold ? 1 : 2});
}

void add_nest(Scheduler *s, const Stage *original, RegisterTile tile, NestKind kind, Actions *out) {
    Stage *stage = stage_copy(s->graph, original);
    Nest *nest = MAKE(s->graph->arena, Nest, stage, tile,
                      .axes = stage_axes(stage) | (tile.vector < 0 ? 0 : AXIS(tile.vector)));
    if (kind == NEST_STREAMING)
        nest->address = graph_variable(s->graph, "address", INT64_MIN, INT64_MAX);
    else if (s->optimize && tile.vector >= 0)
        warm_places(s, stage, &tile, kind);
    Layout layout = {s, nest, .blocked = -1};
    layout.count = stage_loop_order(stage, tile.vector, layout.order);
    block_sums(&layout);
    nest->blocked = layout.blocked >= 0;
    lay_level(&layout, (Level){.out = &nest->runs});
    action_add(s->graph, (Action){ACTION_NEST, stage->span, .nest = nest}, out);
}

void add_nest_along(Scheduler *s, const Stage *stage, int vector, Actions *out) {
    add_nest(s, stage, decide_tile(s, stage, propose_tile(s, stage, vector)), NEST_PLAIN, out);
}

void add_plain_nest(Scheduler *s, const Stage *stage, int vector, Actions *out) {
    Scheduler plain = *s;
    plain.optimize = false;
    add_nest(&plain, stage, propose_tile(&plain, stage, vector), NEST_PLAIN, out);
}
