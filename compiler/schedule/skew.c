// Applies a wave. The tiles are shared out in one span for each thread, which goes through them in
// steps. At each step, every stage of several rounds takes the tile that is its lag behind, so rows
// are used many times while they are cached. A stage stops its lag short of each end of the span;
// a second phase then fills those seams.
//
//     lag 2    2 2 1 1 1 1 2 2 2 2 1 1 1 1 2 2
//     lag 1    2 1 1 1 1 1 1 2 2 1 1 1 1 1 1 2       the phase that takes each tile
//     lag 0    1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1
//              ---- span ----- ---- span -----
//
// A local that no tile needs of another becomes a ring, with room besides for a span's first tiles,
// which wait for the seam. The tiles follow from shapes alone, so threads change no result.
#include "schedule/cost.h"
#include "schedule/wave.h"

typedef struct Skew {
    Scheduler *s;
    Wave wave;
    Sym height;       // The rows in a tile.
    Sym first, tiles; // The number of the first tile, and how many there are.
    Sym tile_bytes;   // That all the stages touch.
    Sym rounds;       // That go through the rows together.
    Sym lag;          // The longest, in the last of them.
    Sym span, spans;
    Sym phase, start, step, round; // Where the loops are. `start` is the first tile of a span.
    const Follower *next;
    Map totals; // For each stage that reduces, the one that combines the results of its tiles.
} Skew;

static Sym number(const Skew *skew, int64_t value) { return graph_number(skew->s->graph, value); }

static Sym name(const Skew *skew, const char *stem, Sym value) {
    return graph_name(skew->s->graph, stem, value);
}

static Sym clamp(const Skew *skew, const char *stem, Sym value, int64_t least, int64_t most) {
    return name(skew, stem, sym_max(sym_min(value, number(skew, most)), number(skew, least)));
}

static Sym row_points(const Skew *skew, const Follower *follower) {
    return stage_points(skew->s->graph, follower->stage,
                        follower->axis < 0 ? ~0u : ~AXIS(follower->axis));
}

// The bytes that the stages touch for each point of a row.
static int point_bytes(const Skew *skew) {
    Graph *graph = skew->s->graph;
    Map seen = {0};
    int bytes = 0;
    LIST_EACH (follower, skew->wave.followers) {
        Nodes accesses = stage_accesses(graph, follower->stage);
        LIST_EACH (access, accesses) {
            const Storage *storage = (*access)->frame->storage;
            if ((*access)->axes != stage_axes(follower->stage) || map_get(&seen, storage)) continue;
            map_put(graph->arena, &seen, storage, storage);
            bytes += dtype_bytes((*access)->dtype);
        }
    }
    return bytes;
}

// Cuts the rows into tiles. Returns a polynomial that is positive if a wave pays: the stages have
// many tiles of rows that are not empty, lie close together, and take more than `cached_bytes`.
static Sym decide_tiles(Skew *skew, const Stage *subject, int cached_bytes) {
    Scheduler *s = skew->s;
    const Tuning *tuning = s->tuning;
    Sym low = number(skew, SIZE_LIMIT), high = number(skew, 0), longest = high, widest = high;
    LIST_EACH (follower, skew->wave.followers) {
        Sym rows = follower_rows(s->graph, follower);
        low = sym_min(low, follower->origin);
        high = sym_max(high, sym_add(follower->origin, rows));
        longest = sym_max(longest, rows);
        widest = sym_max(widest, row_points(skew, follower));
    }
    low = clamp(skew, "low", low, -SIZE_LIMIT, SIZE_LIMIT);
    high = clamp(skew, "high", high, -SIZE_LIMIT, SIZE_LIMIT);
    Sym filled = clamp(skew, "filled", widest, 0, 1);
    widest = clamp(skew, "row", widest, 1, INT32_MAX);
    Sym points = number(skew, decide_number(s, subject, KNOB_TILE, tuning->wave_tile_points));
    Sym rows = sym_max(sym_div(points, widest), number(skew, skew->wave.reach));
    Sym pair = number(skew, tuning->stencil_rows);
    skew->height =
        name(skew, "height", sym_mul(sym_max(sym_ceil_div(rows, pair), s->graph->one), pair));
    skew->first = name(skew, "first", sym_div(low, skew->height));
    skew->tiles =
        clamp(skew, "tiles", sym_sub(sym_ceil_div(high, skew->height), skew->first), 0, SIZE_LIMIT);
    skew->tile_bytes = clamp(
        skew, "bytes", sym_mul_int(sym_mul(skew->height, widest), point_bytes(skew)), 1, INT32_MAX);
    Sym cached = sym_div(number(skew, cached_bytes), skew->tile_bytes);
    Sym few = sym_max(cached, number(skew, tuning->least_wave_tiles - 1));
    Sym closeness = sym_sub(sym_mul_int(longest, 2), sym_sub(high, low));
    return sym_min(sym_min(sym_sub(skew->tiles, few), closeness), filled);
}

// The rounds whose tiles in flight are no more than `tiles`.
static Sym rounds_within(const Skew *skew, Sym tiles) {
    const Wave *wave = &skew->wave;
    return sym_add_int(sym_div(sym_add_int(tiles, -wave->lag), number(skew, wave->period)), 1);
}

static Sym rounds_cached(const Skew *skew, int bytes) {
    return rounds_within(skew, sym_add_int(sym_div(number(skew, bytes), skew->tile_bytes), -2));
}

// As many rounds go together as L2 holds, or a few that L3 does; but seams stay under half a span.
static void decide_rounds(Skew *skew, const Stage *subject, Sym count, Sym threads) {
    Scheduler *s = skew->s;
    const Wave *wave = &skew->wave;
    int most = count ? decide_number(s, subject, KNOB_ROUNDS, s->tuning->most_wave_rounds) : 1;
    Sym rounds = count ? count : s->graph->one;
    if (wave->period) {
        Sym far = sym_min(rounds_cached(skew, s->tuning->l3_bytes / 2),
                          number(skew, s->tuning->far_wave_rounds));
        rounds = sym_min(rounds, sym_max(rounds_cached(skew, s->tuning->wave_bytes), far));
        rounds =
            sym_min(rounds, rounds_within(skew, sym_div(skew->tiles, sym_mul_int(threads, 4))));
    }
    skew->rounds = clamp(skew, "rounds", rounds, 1, most);
    skew->lag = sym_add_int(sym_mul_int(skew->rounds, wave->period), wave->lag - wave->period);
    Sym steps = sym_add(skew->tiles, skew->lag);
    skew->span =
        clamp(skew, "span", sym_max(sym_ceil_div(steps, threads), sym_mul_int(skew->lag, 2)), 1,
              2 * SIZE_LIMIT);
    skew->spans = name(skew, "spans", sym_min(sym_ceil_div(steps, skew->span), threads));
}

// Rings.

static Sym ring_tiles(const Skew *skew) { return sym_add_int(sym_mul_int(skew->lag, 2), 1); }

// Where a ring keeps a tile. The last ones of a span stay, since nothing comes after them.
static Sym ring_slot(const Skew *skew, Sym tile) {
    Sym span = name(skew, "owner", sym_div(tile, skew->span));
    Sym within = name(skew, "within", sym_sub(tile, sym_mul(span, skew->span)));
    Sym turning =
        sym_add(skew->lag, sym_mod(sym_sub(within, skew->lag), sym_add_int(skew->lag, 1)));
    return name(skew, "slot", sym_add(sym_mul(span, ring_tiles(skew)), sym_min(within, turning)));
}

// Allocates the locals, and enters the ring of each that has one in `rings`.
static void allocate_rings(const Skew *skew, Map *rings, Actions *out) {
    Graph *graph = skew->s->graph;
    LIST_EACH (track, skew->wave.tracks) {
        const Storage *storage = track->storage;
        if (!track->local) continue;
        if (track->aligned) {
            Shape shape = storage->frame->shape;
            shape.extents[skew->wave.dimension] =
                name(skew, "rows", sym_mul(sym_mul(skew->spans, ring_tiles(skew)), skew->height));
            storage = storage_new(graph->syms, STORAGE_LOCAL, storage->name, storage->span,
                                  storage->frame->dtype, &shape);
            map_put(graph->arena, rings, track->storage, storage);
        }
        add_scratch(skew->s, storage, NULL, out);
    }
}

// Reductions.

// Allocates a result for each tile of a follower's reductions, and gives the stage that joins them.
static const Stage *add_partials(const Skew *skew, const Follower *follower, Actions *out) {
    Graph *graph = skew->s->graph;
    const Stage *stage = follower->stage;
    Sym rows = follower_rows(graph, follower), first = sym_div(follower->origin, skew->height);
    Sym tiles = sym_sub(sym_ceil_div(sym_add(follower->origin, rows), skew->height), first);
    tiles = clamp(skew, "tiles", sym_mul(tiles, sym_min(rows, graph->one)), 0, SIZE_LIMIT);
    AxisRange range = {sym_sub(first, skew->first), tiles, tiles, TILING_NONE};
    Stage *total = stage_total(graph, stage, range, skew->tiles);
    LIST_EACH (output, total->outputs)
        add_scratch(skew->s, output->value->frame->storage, NULL, out);
    return total;
}

// Has the reductions of a stage write the results of one `tile`.
static void reduce_to_partials(Graph *graph, Stage *stage, const Stage *total, Sym tile) {
    const Output *next = total->outputs.items;
    LIST_EACH (output, stage->outputs)
        if (output->combine)
            *output = (Output){node_element(graph, next++->value->frame->storage, &tile),
                               output->value, .combine = output->combine};
}

// The loops.

// The next stage's part of a step.
static void add_follower(Skew *skew, const Map *rings, Actions *out) {
    Graph *graph = skew->s->graph;
    const Follower *follower = skew->next++;
    Sym lag = sym_add_int(sym_mul_int(skew->round, skew->wave.period), follower->lag);
    Sym tile = name(skew, "tile", sym_sub(sym_add(skew->start, skew->step), lag));
    Sym top = name(skew, "top", sym_mul(sym_add(tile, skew->first), skew->height));
    Sym own = sym_sub(top, follower->origin);
    Sym start = name(skew, "at", sym_max(own, graph->zero));
    Sym end = sym_min(sym_add(own, skew->height), follower_rows(graph, follower));
    Sym rows = clamp(skew, "n", sym_sub(end, start), 0, (int64_t)sym_range(skew->height).high);
    // The first phase has the steps from twice the lag on, and the second those before.
    Sym past = sym_add_int(sym_mul_int(sym_sub(skew->step, sym_mul_int(lag, 2)), 2), 1);
    Sym due = sym_mul(past, sym_add_int(sym_mul_int(skew->phase, -2), 1));
    out = &add_choice(skew->s, graph->one, sym_min(rows, due), out)->body;

    Stage *stage = stage_copy(graph, follower->stage);
    if (follower->axis >= 0)
        stage->ranges[follower->axis] = (AxisRange){start, rows, skew->height, TILING_FINE};
    if (follower->axis >= 0 && stage->bordered)
        stage->facts =
            facts_add_le(stage->facts, sym_add(start, rows), follower_rows(graph, follower));
    if (stage->reduced)
        reduce_to_partials(graph, stage, map_get(&skew->totals, follower->stage), tile);
    Sym shift = sym_sub(sym_mul(ring_slot(skew, tile), skew->height), top);
    LIST_EACH (track, skew->wave.tracks) {
        const Storage *ring = map_get(rings, track->storage);
        Rewrite move = node_relocation(graph, track->storage, ring, skew->wave.dimension,
                                       sym_sub(shift, track->offset));
        if (ring && stage_touches(stage, track->storage)) stage = stage_rewrite(stage, &move);
    }
    stage->cached = skew->wave.time != NULL;
    if (stage->reduced) {
        const Stage *joined = guard_reduction(skew->s, stage_collapse(graph, stage));
        add_nest_along(skew->s, joined, propose_vector(skew->s, joined), out);
    } else {
        schedule_stage(skew->s, stage, THREADING_NONE, out);
    }
}

static Actions skewed(Skew *skew, const Map *rings, Actions actions) {
    Actions out = {0};
    LIST_EACH (old, actions) {
        const Follower *end = skew->wave.followers.items + skew->wave.followers.count;
        LIST_EACH (stage, (*old)->stages)
            if (skew->next < end && skew->next->stage == *stage) add_follower(skew, rings, &out);
        if ((*old)->kind == ACTION_BATCH) continue;
        Action *action = action_add(skew->s->graph, **old, &out);
        action->body = skewed(skew, rings, action->body);
        action->otherwise = skewed(skew, rings, action->otherwise);
    }
    return out;
}

// Appends a loop from 0 to `end` in steps of `size`, and moves `*out` inside.
static Action *open_loop(const Skew *skew, const char *stem, Sym end, Sym size, Actions **out) {
    Graph *graph = skew->s->graph;
    Action *loop = action_add(graph, (Action){.kind = ACTION_FOR}, *out);
    Int128 most = sym_range(end).high;
    Sym offset = graph_variable(graph, stem, 0,
                                most < 1           ? 0
                                : most < INT64_MAX ? (int64_t)most
                                                   : INT64_MAX);
    LIST_PUSH(graph->arena, loop->dimensions, (Dimension){offset, graph->one, end, size, end});
    *out = &loop->body;
    return loop;
}

static Sym count_to(const Skew *skew, const char *stem, Sym end, Sym size, Actions **out) {
    if (sym_is(end, 1)) return number(skew, 0);
    return open_loop(skew, stem, end, size, out)->dimensions.items->offset;
}

static Sym span_cycles(const Skew *skew) {
    Sym cycles = number(skew, 0);
    LIST_EACH (follower, skew->wave.followers)
        cycles = sym_add(cycles, cost_stage(skew->s, follower->stage));
    return sym_mul(clamp(skew, "cycles", sym_div(cycles, skew->spans), 0, INT32_MAX), skew->rounds);
}

static void add_loops(Skew *skew, const Map *rings, Actions actions, Sym count, bool parallel,
                      Actions *out) {
    Graph *graph = skew->s->graph;
    Sym one = graph->one, time = count ? count_to(skew, "time", count, skew->rounds, &out) : NULL;
    skew->phase = count_to(skew, "phase", number(skew, sym_is(skew->lag, 0) ? 1 : 2), one, &out);
    Action *spans = open_loop(skew, "part", skew->spans, one, &out);
    if (parallel) spans->parallel = true, spans->cycles = span_cycles(skew);
    skew->start = sym_mul(spans->dimensions.items->offset, skew->span);
    Sym spared = sym_mul(skew->phase, sym_sub(skew->span, sym_mul_int(skew->lag, 2)));
    skew->step =
        count_to(skew, "step", name(skew, "steps", sym_sub(skew->span, spared)), one, &out);
    skew->round = graph->zero;
    if (count) {
        skew->round =
            count_to(skew, "round", sym_min(skew->rounds, sym_sub(count, time)), one, &out);
        action_add(graph,
                   (Action){ACTION_BIND, .value = node_index(graph, sym_add(time, skew->round)),
                            .variable = skew->wave.time},
                   out);
    }
    skew->next = skew->wave.followers.items;
    Actions step = skewed(skew, rings, actions);
    LIST_EACH (action, step) LIST_PUSH(graph->arena, *out, *action);
}

// `count` is the rounds of the loop around `actions`, or NULL.
static void apply_wave(Skew *skew, Actions actions, Sym count, Threading threading, Actions *out) {
    Scheduler *s = skew->s;
    Graph *graph = s->graph;
    const Stage *last = skew->wave.followers.items[skew->wave.followers.count - 1].stage;
    // The checks before a loop vouch for its body only if it runs.
    out = count ? &add_choice(s, graph->one, count, out)->body
                : &action_add(graph, (Action){ACTION_SCOPE, last->span}, out)->body;
    bool parallel = threading == THREADING_FREE;
    decide_rounds(skew, last, count, parallel ? add_threads(s, out) : graph->one);
    Map rings = {0};
    allocate_rings(skew, &rings, out);
    LIST_EACH (scalar, skew->wave.scalars) add_scratch(s, *scalar, NULL, out);
    LIST_EACH (follower, skew->wave.followers)
        if (follower->stage->reduced)
            map_put(graph->arena, &skew->totals, follower->stage,
                    add_partials(skew, follower, out));
    add_loops(skew, &rings, actions, count, parallel, out);
    LIST_EACH (stage, skew->wave.closing)
        add_plain_nest(s, (*stage)->reduced ? map_get(&skew->totals, *stage) : *stage, -1, out);
}

Actions *schedule_wave(Scheduler *s, Action *action, Threading threading, Actions *out) {
    const Dimension *loop = action->kind == ACTION_FOR ? action->dimensions.items : NULL;
    if (!s->optimize || action->parallel || !(loop || action->kind == ACTION_BATCH)) return out;
    Actions actions = loop ? action->body : (Actions){&action, 1, 1};
    Sym time = loop ? loop->offset : NULL;
    Skew skew = {s};
    if (!wave_find(s, actions, time, &skew.wave)) return out;
    actions = merge_actions(s, actions, "wave");
    if (!wave_find(s, actions, time, &skew.wave)) return out;
    Stage subject = *skew.wave.followers.items[skew.wave.followers.count - 1].stage;
    subject.facts = action->facts;
    int cached_bytes = can_swap(s, action) ? s->tuning->swapped_bytes : s->target->l2_bytes;
    Sym excess = decide_tiles(&skew, &subject, cached_bytes);
    // A chain along one axis is as fast a wave at any size, and is too long to compile twice.
    if (skew.wave.chain && skew.wave.followers.items->stage->rank == 1) excess = s->graph->one;
    Versions versions = decide_versions(s, &subject, KNOB_WAVE, true, excess, out);
    if (versions.large)
        apply_wave(&skew, actions, loop ? loop->end : NULL, threading, versions.large);
    return versions.usual;
}
