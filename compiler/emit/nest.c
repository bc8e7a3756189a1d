// The one emitter of loop nests. Each axis becomes a main loop over whole register tiles, and a
// tail.
#include "emit/nest.h"

#include <assert.h>

enum { CACHE_LINE = 64 };

static void emit_level(Nest *nest, int level);

// Asks for the line `lead` bytes past a dense access, unless another position has. One that is the
// same in every lane is asked for once in a tile.
static void prefetch(Nest *nest, const Expr *access, const TilePosition *position, int lead,
                     int level) {
    Tile *tile = &nest->tile;
    if (tile->lanes == 1 || read_walk(tile->emitter->graph, access, tile->vector) > WALK_DENSE ||
        tile_number(tile, position, access->axes & AXIS(tile->vector) ? ~access->axes : ~0u) ||
        position->copy[tile->vector] * tile->lanes * dtype_bytes(access->dtype) % CACHE_LINE)
        return;
    LoopInst *address = loop_advance(nest->builder, tile_address(tile, access, position), lead);
    LOOP_APPEND(nest->builder, LOOP_PREFETCH, LOOP_VOID, address)->number = level;
}

static void emit_body(Nest *nest) {
    Tile *tile = &nest->tile;
    tile->values = (Map){0};
    Writes writes = {0};
    TilePosition position = {0};
    do {
        LIST_EACH (access, nest->stage->ahead) prefetch(nest, *access, &position, 0, 2);
        // Stores that miss the cache wait for one another, and prefetches do not.
        LIST_EACH (output, nest->stage->outputs)
            if (nest->schedule->store_lead >= 0 && !tile->mask)
                prefetch(nest, output->place, &position, nest->schedule->store_lead, 1);
        for (int o = 0; o < nest->stage->outputs.count; o++) {
            const Output *output = &nest->stage->outputs.items[o];
            LoopInst *value = output->combine ? sums_add(nest, o, &position)
                                              : tile_value(tile, output->value, &position);
            if (!output->combine || nest->stage->running)
                LIST_PUSH(nest->builder->arena, writes, (Write){output->place, position, value});
        }
    } while (tile_next(tile, &position));
    tile_store(tile, writes);
}

static void warm_places(Nest *nest) {
    TilePosition position = {0};
    do {
        LIST_EACH (output, nest->stage->outputs) prefetch(nest, output->place, &position, 0, 2);
    } while (tile_next(&nest->tile, &position));
}

static void emit_reduction(Nest *nest, int level) {
    const Schedule *schedule = nest->schedule;
    if (nest->across) {
        nest->vectors = schedule->unroll[schedule->vector];
        if (schedule->interleaved >= 0) nest->vectors /= nest->tile.width[schedule->interleaved];
    }
    nest->copies = nest->vectors + 1;
    if (nest->schedule->blocked < 0)
        sums_start_block(nest);
    else
        sums_start_totals(nest);
    if (nest->schedule->warms) warm_places(nest);
    emit_level(nest, level);
    if (!nest->stage->running) sums_store(nest);
}

// Everything inside the loop at `level` - 1.
static void emit_inside(Nest *nest, int level) {
    if (level == nest->first_reduced && nest->stage->reduced)
        emit_reduction(nest, level);
    else
        emit_level(nest, level);
}

// Part of an axis: `length` points from `from`, `width` copies of `lanes` at a time. If it is
// `ragged`, the last step may overshoot, and is masked or clamped.
typedef struct Piece {
    Sym from, length;
    int width, lanes;
    bool ragged;
    bool single; // It is known to take one step at most.
    Sym spacing; // If set, the copies are this far apart, and each goes through `length` points.
} Piece;

static LoopInst *lanes_below(Nest *nest, Sym count, int lanes) {
    LoopBuilder *builder = nest->builder;
    LoopInst *limit = loop_binary(builder, OP_MINIMUM, emit_sym(nest->tile.emitter, count),
                                  loop_integer(builder, lanes));
    int bytes = nest->tile.emitter->options->target->vector_bits / 8 / lanes;
    DType dtype = dtype_integer(bytes < 4 ? bytes : 4, true);
    return loop_binary(builder, OP_LT, loop_lanes(builder, loop_type(dtype, lanes)),
                       loop_convert(builder, limit, dtype));
}

static void emit_piece(Nest *nest, int level, Piece piece) {
    Tile *tile = &nest->tile;
    Emitter *emitter = tile->emitter;
    int axis = nest->order[level], step = piece.spacing ? piece.lanes : piece.width * piece.lanes;
    int64_t length = -1;
    bool once = sym_is_constant(piece.length, &length) && length <= step;
    if (once && length <= 0) return;
    Sym spacing = piece.spacing ? piece.spacing : graph_number(emitter->graph, piece.lanes);
    Sym at = piece.from, end = sym_add(piece.from, piece.length);
    if (!once && (piece.single || prove_bounds(nest->stage->facts, piece.length).high <= step)) {
        LoopInst *zero = loop_integer(nest->builder, 0);
        loop_open_if(nest->builder,
                     loop_binary(nest->builder, OP_LT, zero, emit_sym(emitter, piece.length)));
    } else if (!once) {
        // Counting from 0 keeps what the start adds to each address outside the loop.
        LoopInst *count = emit_sym(emitter, piece.length);
        LoopInst *counter = loop_open_for(nest->builder, loop_integer(nest->builder, 0), count,
                                          loop_integer(nest->builder, step));
        at = sym_add(at, emit_name(emitter, counter));
    }
    tile->width[axis] = piece.width;
    for (int c = 0; c < piece.width; c++) {
        tile->cursor[axis][c] = sym_add(at, sym_mul_int(spacing, c));
        if (c > 0 && piece.ragged)
            tile->cursor[axis][c] = sym_min(tile->cursor[axis][c], sym_add_int(end, -1));
    }
    if (axis == tile->vector) {
        tile->lanes = piece.lanes;
        tile->mask = piece.ragged ? lanes_below(nest, sym_sub(end, at), piece.lanes) : NULL;
        // Only the last step of a tail needs its mask, and AMD's AVX2 is slow to store under one.
        if (piece.ragged && !piece.single && !once && emitter->options->target->masked_bytes > 1)
            tile->full = loop_binary(nest->builder, OP_LE, loop_integer(nest->builder, step),
                                     emit_sym(emitter, sym_sub(end, at)));
    }
    bool was_in_tail = nest->in_tail;
    nest->in_tail |= piece.width < nest->schedule->unroll[axis] || piece.ragged;
    emit_inside(nest, level + 1);
    nest->in_tail = was_in_tail;
    tile->width[axis] = 1;
    if (axis == tile->vector) tile->lanes = 1, tile->mask = tile->full = NULL;
    if (!once) loop_close(nest->builder);
}

// Emits as much of `*rest` as whole steps cover, and leaves the remainder there.
static void emit_whole_steps(Nest *nest, int level, Piece *rest, int width, int lanes) {
    const Facts *facts = nest->stage->facts;
    Sym step = sym_constant(nest->tile.emitter->graph->syms, (Int128)width * lanes);
    Sym steps = sym_div(rest->length, step), whole = sym_mul(steps, step);
    if (prove_lt(facts, rest->length, step) == ANSWER_YES) return;
    if (prove_eq(facts, whole, rest->length) == ANSWER_YES) whole = rest->length;
    Piece piece = {rest->from, whole, width, lanes, false};
    if (nest->schedule->apart & AXIS(nest->order[level]) && width > 1)
        piece.length = piece.spacing = sym_mul_int(steps, lanes);
    emit_piece(nest, level, piece);
    rest->from = sym_add(rest->from, whole);
    rest->length = sym_sub(rest->length, whole);
}

// Streaming stores must be aligned, so the points before the first aligned one go apart.
static void emit_until_aligned(Nest *nest, int level, Piece *rest) {
    Tile *tile = &nest->tile;
    LoopBuilder *builder = nest->builder;
    const Expr *place = nest->stage->outputs.items->place;
    tile->cursor[tile->vector][0] = rest->from;
    Sym address = emit_name(
        tile->emitter,
        loop_convert(builder, loop_address(builder, tile_address(tile, place, &(TilePosition){0})),
                     DTYPE_I64));
    Sym size = sym_constant(address->table, dtype_bytes(place->dtype));
    Sym count =
        sym_div(sym_mod(sym_mul_int(address, -1), sym_constant(address->table, CACHE_LINE)), size);
    // An element that is not itself aligned never gets there.
    count = sym_min(sym_add(count, sym_mul(sym_mod(address, size), rest->length)), rest->length);
    count = emit_name(tile->emitter, emit_sym(tile->emitter, count));
    emit_piece(nest, level, (Piece){rest->from, count, 1, 1, false});
    rest->from = sym_add(rest->from, count);
    rest->length = sym_sub(rest->length, count);
}

static void emit_axis(Nest *nest, int level, Sym from, Sym length) {
    const Schedule *schedule = nest->schedule;
    int axis = nest->order[level], unroll = schedule->unroll[axis];
    int lanes = axis == schedule->vector ? schedule->lanes : 1;
    if (level >= nest->first_reduced && !nest->across && nest->in_tail) unroll = 1;
    if (axis == schedule->vector && nest->across) unroll = nest->vectors;
    // Fewer rows leave registers for more streams.
    if (schedule->apart & AXIS(axis) && lanes == 1 && nest->in_tail && unroll <= 4) unroll *= 2;
    Piece rest = {from, length, 1, 1, false};
    if (schedule->streaming && lanes > 1) emit_until_aligned(nest, level, &rest);
    Sym step = sym_constant(from->table, lanes > 1 ? lanes : unroll);
    bool even = prove_eq(nest->stage->facts, sym_mod(rest.length, step),
                         nest->tile.emitter->graph->zero) == ANSWER_YES;
    if (schedule->tail[axis] > 1) {
        if (schedule->tail[axis] < unroll) emit_whole_steps(nest, level, &rest, unroll, 1);
        emit_piece(nest, level, (Piece){rest.from, rest.length, schedule->tail[axis], 1, !even});
        return;
    }
    if (unroll > 1) emit_whole_steps(nest, level, &rest, unroll, lanes);
    // Each pass over what the rows share may come from memory, so two rows left over go together.
    if (unroll > 2 && lanes == 1 && nest->across && !(schedule->apart & AXIS(axis)) &&
        axis != schedule->interleaved && level < nest->first_reduced && !even)
        emit_whole_steps(nest, level, &rest, 2, 1);
    if (lanes > 1 && (even || !schedule->masked || unroll == 1))
        emit_whole_steps(nest, level, &rest, 1, lanes);
    if (even && (lanes > 1 || unroll > 1)) return;
    if (lanes > 1 && schedule->masked)
        rest.lanes = lanes, rest.ragged = true, rest.single = unroll == 1;
    emit_piece(nest, level, rest);
}

// With fewer accumulators along the vectors, a block is shorter.
static int64_t block_length(const Nest *nest) {
    const Schedule *schedule = nest->schedule;
    if (schedule->interleaved < 0) return schedule->block;
    return schedule->block / schedule->unroll[schedule->vector] * nest->vectors;
}

// The whole blocks of a sum whose copies go apart. Each copy keeps to one stream from block to
// block. Returns the range that is left.
static Range emit_streams(Nest *nest, int level, Range range) {
    assert(nest->vectors > 0);
    Emitter *emitter = nest->tile.emitter;
    LoopBuilder *builder = nest->builder;
    int64_t block = block_length(nest);
    Sym share = graph_number(emitter->graph, block / nest->vectors);
    Sym spacing = sym_mul(sym_div(range.extent, graph_number(emitter->graph, block)), share);
    LoopInst *done = loop_open_for(builder, loop_integer(builder, 0), emit_sym(emitter, spacing),
                                   emit_sym(emitter, share));
    sums_start_block(nest);
    emit_piece(nest, level,
               (Piece){sym_add(range.start, emit_name(emitter, done)), share, nest->vectors,
                       nest->schedule->lanes, .spacing = spacing});
    sums_end_block(nest);
    loop_close(builder);
    Sym covered = sym_mul_int(spacing, nest->vectors);
    return (Range){sym_add(range.start, covered), sym_sub(range.extent, covered)};
}

static void emit_level(Nest *nest, int level) {
    if (level == nest->count) {
        emit_body(nest);
        return;
    }
    int axis = nest->order[level];
    Range range = nest->stage->ranges[axis];
    if (axis != nest->schedule->blocked) {
        emit_axis(nest, level, range.start, range.extent);
        return;
    }
    if (axis == nest->schedule->vector && nest->schedule->apart & AXIS(axis))
        range = emit_streams(nest, level, range);
    Emitter *emitter = nest->tile.emitter;
    LoopBuilder *builder = nest->builder;
    LoopInst *extent = emit_sym(emitter, range.extent),
             *block = loop_integer(builder, block_length(nest));
    LoopInst *done = loop_open_for(builder, loop_integer(builder, 0), extent, block);
    LoopInst *length =
        loop_binary(builder, OP_MINIMUM, block, loop_binary(builder, OP_SUB, extent, done));
    sums_start_block(nest);
    emit_axis(nest, level, sym_add(range.start, emit_name(emitter, done)),
              emit_name(emitter, length));
    sums_end_block(nest);
    loop_close(builder);
}

static void add_axes(Nest *nest, AxisSet axes) {
    int vector = nest->schedule->vector;
    for (int a = 0; a < nest->stage->rank; a++)
        if (axes & AXIS(a) && a != vector) nest->order[nest->count++] = a;
    if (vector >= 0 && axes & AXIS(vector)) nest->order[nest->count++] = vector;
}

void emit_nest(Emitter *emitter, const Stage *stage, const Schedule *schedule) {
    Nest nest = {.builder = &emitter->builder, .stage = stage, .schedule = schedule};
    nest.tile = (Tile){emitter, stage, schedule, schedule->vector, 1};
    for (int a = 0; a < stage->rank; a++)
        nest.tile.width[a] = 1, nest.tile.cursor[a][0] = stage->ranges[a].start;
    nest.across = schedule->vector >= 0 && stage->reduced & AXIS(schedule->vector);

    add_axes(&nest, ~stage->reduced);
    nest.first_reduced = nest.count;
    add_axes(&nest, stage->reduced);
    nest.builder->span = stage->span;
    loop_stabilize(nest.builder);
    emit_inside(&nest, 0);
    if (schedule->streaming) loop_append(nest.builder, LOOP_FENCE, LOOP_VOID, 0, NULL);
}
