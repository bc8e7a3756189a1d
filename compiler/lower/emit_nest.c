// The one emitter of loop nests. Each axis becomes a main loop over whole register tiles and a
// tail. A reduction keeps accumulators around its loops: a vector for each position of the tile,
// flushed after every block into a total, which is an f64 for a long float sum.
#include "lower/emit.h"

enum { CACHE_LINE = 64 };

// Of one output, by the position among the output axes.
typedef struct Sums {
    LoopInst *
        *partial; // Then by the copy along a reduced vector axis, and last for its scalar tail.
    LoopInst **total;
} Sums;

typedef struct Nest {
    Tile tile;
    LoopBuilder *builder;
    const Stage *stage;
    const Schedule *schedule;
    int order[MAX_AXES], count;
    int first_reduced; // In `order`.
    bool across;       // The vectors run along a reduced axis.
    int copies;        // Of each partial.
    bool in_tail;      // Some outer axis is at less than a whole tile. Unrolling a reduction is not
                       // worth it.
    Sums sums[MAX_OUTPUTS];
} Nest;

static void emit_level(Nest *nest, int level);

static int output_number(const Nest *nest, const TilePosition *position) {
    return tile_number(&nest->tile, position, ~nest->stage->reduced);
}

static LoopInst *identity(Nest *nest, const Output *output, LoopType type) {
    Constant value = op_identity(output->combine, type.dtype);
    // A sum of nothing is 0, but a running sum starts as its first element, even if that is -0.
    if (output->combine == OP_ADD && dtype_kind(type.dtype) == KIND_FLOAT)
        value = constant_float(nest->stage->running ? -0.0 : 0.0);
    return loop_constant(nest->builder, type, value);
}

static LoopType partial_type(const Nest *nest, const Output *output, int copy) {
    int lanes = nest->across ? nest->schedule->lanes : nest->tile.lanes;
    return loop_type(output->value->dtype, nest->across && copy == nest->copies - 1 ? 1 : lanes);
}

static LoopType total_type(const Nest *nest, const Output *output) {
    bool wide = output->combine == OP_ADD && output->value->dtype == DTYPE_F32;
    return loop_type(wide ? DTYPE_F64 : output->value->dtype, nest->across ? 1 : nest->tile.lanes);
}

static LoopInst *slot_holding(LoopBuilder *builder, LoopInst *value) {
    LoopInst *slot =
        loop_slot(builder, (int64_t)value->type.lanes * dtype_bytes(value->type.dtype));
    loop_store(builder, slot, value, NULL);
    return slot;
}

static LoopInst *start_sum(Nest *nest, const Output *output, LoopType type) {
    return slot_holding(nest->builder, identity(nest, output, type));
}

static int output_positions(const Nest *nest) {
    int count = 1;
    for (int a = 0; a < nest->stage->rank; a++)
        if (!(nest->stage->reduced & AXIS(a))) count *= nest->tile.width[a];
    return count;
}

static void start_partials(Nest *nest) {
    int count = output_positions(nest) * nest->copies;
    for (int o = 0; o < nest->stage->outputs.count; o++) {
        const Output *output = &nest->stage->outputs.items[o];
        nest->sums[o].partial = NEW_ARRAY(nest->builder->arena, LoopInst *, count);
        for (int i = 0; i < count && output->combine; i++)
            nest->sums[o].partial[i] =
                start_sum(nest, output, partial_type(nest, output, i % nest->copies));
    }
}

static LoopInst *lane_range(LoopBuilder *builder, LoopInst *vector, int first, int lanes) {
    int picks[MAX_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = first + i;
    return loop_shuffle(builder, vector, NULL, lanes, picks);
}

// Combines the partials of one output position into one value.
static LoopInst *fold_partials(Nest *nest, int o, int number) {
    LoopBuilder *builder = nest->builder;
    const Output *output = &nest->stage->outputs.items[o];
    LoopInst *values[MAX_UNROLL + 1];
    for (int c = 0; c < nest->copies; c++)
        values[c] = loop_load(builder, partial_type(nest, output, c),
                              nest->sums[o].partial[number * nest->copies + c], NULL, false);
    if (!nest->across) return values[0];
    for (int half = (nest->copies - 1) / 2; half > 0; half /= 2)
        for (int c = 0; c < half; c++)
            values[c] = loop_binary(builder, output->combine, values[c], values[c + half]);
    LoopInst *value = values[0];
    for (int half = value->type.lanes / 2; half > 0; half /= 2)
        value = loop_binary(builder, output->combine, lane_range(builder, value, 0, half),
                            lane_range(builder, value, half, half));
    return nest->schedule->masked
               ? value
               : loop_binary(builder, output->combine, value, values[nest->copies - 1]);
}

static void flush_partials(Nest *nest) {
    LoopBuilder *builder = nest->builder;
    for (int o = 0; o < nest->stage->outputs.count; o++) {
        const Output *output = &nest->stage->outputs.items[o];
        for (int i = 0; i < output_positions(nest) && output->combine; i++) {
            LoopType type = total_type(nest, output);
            LoopInst *block = loop_convert(builder, fold_partials(nest, o, i), type.dtype);
            LoopInst *total = loop_load(builder, type, nest->sums[o].total[i], NULL, false);
            loop_store(builder, nest->sums[o].total[i],
                       loop_binary(builder, output->combine, block, total), NULL);
        }
    }
}

static LoopInst *multiply_add(Nest *nest, Op op, const Expr *product, const TilePosition *position,
                              LoopInst *sum) {
    LoopInst *operands[3] = {tile_value(&nest->tile, product->operands[0], position), NULL, sum};
    operands[1] = tile_value(&nest->tile, product->operands[1], position);
    return loop_compute(nest->builder, op, product->dtype, 3, operands);
}

static LoopInst *accumulate(Nest *nest, const Output *output, const TilePosition *position,
                            LoopInst *sum) {
    const Expr *value = output->value;
    const LowerOptions *options = nest->tile.emitter->options;
    if (output->combine == OP_ADD && value->kind == EXPR_COMPUTE && value->op == OP_MUL &&
        dtype_kind(value->dtype) == KIND_FLOAT && options->target->has_fma && !options->strict_fp)
        return multiply_add(nest, OP_FMA, value, position, sum);
    if (value->kind == EXPR_COMPUTE && (value->op == OP_DOT_BYTES || value->op == OP_DOT_HALVES))
        return multiply_add(nest, value->op, value, position, sum);
    return loop_binary(nest->builder, output->combine, tile_value(&nest->tile, value, position),
                       sum);
}

// A scan along the lanes, in as many steps as their count has bits, on top of the scalar in
// `carry`.
static LoopInst *scan_lanes(Nest *nest, const Output *output, const TilePosition *position,
                            LoopInst *carry) {
    LoopBuilder *builder = nest->builder;
    int lanes = nest->tile.lanes, picks[MAX_LANES];
    LoopInst *value = loop_splat(builder, tile_value(&nest->tile, output->value, position), lanes);
    LoopInst *nothing = identity(nest, output, value->type);
    for (int shift = 1; shift < lanes; shift *= 2) {
        for (int i = 0; i < lanes; i++) picks[i] = i < shift ? i : lanes + i - shift;
        value = loop_binary(builder, output->combine, value,
                            loop_shuffle(builder, nothing, value, lanes, picks));
    }
    LoopInst *before = loop_load(builder, loop_type(value->type.dtype, 1), carry, NULL, false);
    value = loop_binary(builder, output->combine, value, before);
    loop_store(builder, carry, lanes > 1 ? lane_range(builder, value, lanes - 1, 1) : value, NULL);
    return value;
}

// Takes one position's value into its accumulator, and returns the result so far.
static LoopInst *reduce_position(Nest *nest, int o, const TilePosition *position) {
    const Output *output = &nest->stage->outputs.items[o];
    Tile *tile = &nest->tile;
    bool scans = nest->across && nest->stage->running;
    int copy = !nest->across               ? 0
               : tile->lanes == 1 || scans ? nest->copies - 1
                                           : position->copy[tile->vector];
    LoopInst *slot = nest->sums[o].partial[output_number(nest, position) * nest->copies + copy];
    if (scans) return scan_lanes(nest, output, position, slot);
    LoopInst *before =
        loop_load(nest->builder, partial_type(nest, output, copy), slot, NULL, false);
    LoopInst *after = accumulate(nest, output, position, before);
    if (nest->across && tile->mask) after = loop_where(nest->builder, tile->mask, after, before);
    loop_store(nest->builder, slot, after, NULL);
    return after;
}

// Asks for the line of a dense access, unless another position has. One that is the same in every
// lane is asked for once in a tile.
static void prefetch(Nest *nest, const Expr *access, const TilePosition *position, int level) {
    Tile *tile = &nest->tile;
    if (tile->lanes == 1 || read_walk(tile->emitter->graph, access, tile->vector) > WALK_DENSE ||
        tile_number(tile, position, access->axes & AXIS(tile->vector) ? ~access->axes : ~0u) ||
        position->copy[tile->vector] * tile->lanes * dtype_bytes(access->dtype) % CACHE_LINE)
        return;
    LOOP_APPEND(nest->builder, LOOP_PREFETCH, LOOP_VOID, tile_address(tile, access, position))
        ->number = level;
}

static void emit_body(Nest *nest) {
    Tile *tile = &nest->tile;
    tile->values = (Map){0};
    Writes writes = {0};
    TilePosition position = {0};
    do {
        LIST_EACH (access, nest->stage->ahead) prefetch(nest, *access, &position, 2);
        // Stores to many rows would miss the cache one after another.
        LIST_EACH (output, nest->stage->outputs)
            if (tile->transposed >= 0 && output->place->view)
                prefetch(nest, output->place, &position, 1);
        for (int o = 0; o < nest->stage->outputs.count; o++) {
            const Output *output = &nest->stage->outputs.items[o];
            LoopInst *value = output->combine ? reduce_position(nest, o, &position)
                                              : tile_value(tile, output->value, &position);
            if (!output->combine || nest->stage->running)
                LIST_PUSH(nest->builder->arena, writes, (Write){output->place, position, value});
        }
    } while (tile_next(tile, &position));
    tile_store(tile, writes);
}

static LoopInst *resumed(Nest *nest, const Output *output, const Write *write) {
    LoopInst *earlier = tile_load(&nest->tile, write->place, &write->position);
    return loop_binary(nest->builder, output->combine, write->value, earlier);
}

static LoopInst *finished(Nest *nest, const Output *output, const Write *write) {
    Graph *graph = nest->tile.emitter->graph;
    const Expr *finish =
        expr_replace(graph, output->finish, output->result, expr_value(graph, write->value));
    return tile_value(&nest->tile, finish, &write->position);
}

// Passes the results of one output through `change`, if `test` is positive.
static void change_results(Nest *nest, const Output *output, Writes results, Sym test,
                           LoopInst *(*change)(Nest *, const Output *, const Write *)) {
    LoopBuilder *builder = nest->builder;
    nest->tile.values = (Map){0};
    if (sym_range(test).low > 0) {
        LIST_EACH (write, results) write->value = change(nest, output, write);
        return;
    }
    LoopInst **slots = NEW_ARRAY(builder->arena, LoopInst *, results.count),
             *zero = loop_integer(builder, 0);
    for (int i = 0; i < results.count; i++)
        slots[i] = slot_holding(builder, results.items[i].value);
    loop_open_if(builder, loop_binary(builder, OP_LT, zero, emit_sym(nest->tile.emitter, test)));
    for (int i = 0; i < results.count; i++)
        loop_store(builder, slots[i], change(nest, output, &results.items[i]), NULL);
    loop_close(builder);
    for (int i = 0; i < results.count; i++)
        results.items[i].value =
            loop_load(builder, results.items[i].value->type, slots[i], NULL, false);
}

// Stores the results in their interim place, or once they are finished adds them to their own.
static void store_or_add(Nest *nest, const Output *output, Writes results) {
    LoopBuilder *builder = nest->builder;
    LoopInst *zero = loop_integer(builder, 0);
    loop_open_if(builder, loop_binary(builder, OP_LT, zero,
                                      emit_sym(nest->tile.emitter, output->unfinished)));
    tile_store(&nest->tile, results);
    loop_open_else(builder);
    LIST_EACH (write, results) write->place = output->place;
    change_results(nest, output, results, nest->tile.emitter->graph->one, resumed);
    tile_store(&nest->tile, results);
    loop_close(builder);
}

// Appends what one output writes at each position, once its loops are done.
static void collect_results(Nest *nest, int o, Writes *writes) {
    LoopBuilder *builder = nest->builder;
    const Output *output = &nest->stage->outputs.items[o];
    Writes results = {0};
    TilePosition position = {0};
    do {
        int number = output_number(nest, &position);
        LoopInst *value = nest->schedule->blocked < 0
                              ? fold_partials(nest, o, number)
                              : loop_load(builder, total_type(nest, output),
                                          nest->sums[o].total[number], NULL, false);
        LIST_PUSH(builder->arena, results,
                  (Write){output->interim ? output->interim : output->place, position,
                          loop_convert(builder, value, output->place->dtype)});
    } while (tile_next(&nest->tile, &position));
    Sym one = nest->tile.emitter->graph->one;
    if (output->resume) change_results(nest, output, results, output->resume, resumed);
    if (output->interim) {
        store_or_add(nest, output, results);
        return;
    }
    if (output->finish)
        change_results(nest, output, results,
                       output->unfinished ? sym_sub(one, output->unfinished) : one, finished);
    LIST_EACH (write, results) LIST_PUSH(builder->arena, *writes, *write);
}

static void warm_places(Nest *nest) {
    TilePosition position = {0};
    do {
        LIST_EACH (output, nest->stage->outputs) prefetch(nest, output->place, &position, 2);
    } while (tile_next(&nest->tile, &position));
}

static void emit_reduction(Nest *nest, int level) {
    const Stage *stage = nest->stage;
    if (nest->schedule->blocked < 0) start_partials(nest);
    for (int o = 0; o < stage->outputs.count && nest->schedule->blocked >= 0; o++) {
        const Output *output = &stage->outputs.items[o];
        nest->sums[o].total = NEW_ARRAY(nest->builder->arena, LoopInst *, output_positions(nest));
        for (int i = 0; i < output_positions(nest) && output->combine; i++)
            nest->sums[o].total[i] = start_sum(nest, output, total_type(nest, output));
    }
    if (nest->schedule->warms) warm_places(nest);
    emit_level(nest, level);

    if (stage->running) return;

    Writes writes = {0};
    for (int o = 0; o < stage->outputs.count; o++)
        if (stage->outputs.items[o].combine) collect_results(nest, o, &writes);
    nest->tile.values = (Map){0};
    tile_store(&nest->tile, writes);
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
    int axis = nest->order[level], step = piece.width * piece.lanes;
    int64_t length = -1;
    bool once = sym_is_constant(piece.length, &length) && length <= step;
    if (once && length <= 0) return;
    Sym spacing = graph_number(emitter->graph, piece.lanes); // Between copies.
    Sym at = piece.from, end = sym_add(piece.from, piece.length);
    if (!once && (piece.single || prove_bounds(nest->stage->facts, piece.length).high <= step)) {
        LoopInst *zero = loop_integer(nest->builder, 0);
        loop_open_if(nest->builder,
                     loop_binary(nest->builder, OP_LT, zero, emit_sym(emitter, piece.length)));
    } else if (!once) {
        // Counting from 0 keeps what the start adds to each address outside the loop.
        if (nest->schedule->apart & AXIS(axis) && piece.width > 1 && !piece.ragged) {
            piece.length = spacing =
                sym_div(piece.length, graph_number(emitter->graph, piece.width));
            step = piece.lanes;
        }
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
    }
    bool was_in_tail = nest->in_tail;
    nest->in_tail |= piece.width < nest->schedule->unroll[axis] || piece.ragged;
    emit_inside(nest, level + 1);
    nest->in_tail = was_in_tail;
    tile->width[axis] = 1;
    if (axis == tile->vector) tile->lanes = 1, tile->mask = NULL;
    if (!once) loop_close(nest->builder);
}

// Emits as much of `*rest` as whole steps cover, and leaves the remainder there.
static void emit_whole_steps(Nest *nest, int level, Piece *rest, int width, int lanes) {
    const Facts *facts = nest->stage->facts;
    Sym step = sym_constant(nest->tile.emitter->graph->syms, (Int128)width * lanes);
    Sym whole = sym_mul(sym_div(rest->length, step), step);
    if (prove_lt(facts, rest->length, step) == ANSWER_YES) return;
    if (prove_eq(facts, whole, rest->length) == ANSWER_YES) whole = rest->length;
    emit_piece(nest, level, (Piece){rest->from, whole, width, lanes, false});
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
        level < nest->first_reduced && !even)
        emit_whole_steps(nest, level, &rest, 2, 1);
    if (lanes > 1 && (even || !schedule->masked || unroll == 1))
        emit_whole_steps(nest, level, &rest, 1, lanes);
    if (even && (lanes > 1 || unroll > 1)) return;
    if (lanes > 1 && schedule->masked)
        rest.lanes = lanes, rest.ragged = true, rest.single = unroll == 1;
    emit_piece(nest, level, rest);
}

static void emit_level(Nest *nest, int level) {
    if (level == nest->count) {
        emit_body(nest);
        return;
    }
    const Range *range = &nest->stage->ranges[nest->order[level]];
    if (nest->order[level] != nest->schedule->blocked) {
        emit_axis(nest, level, range->start, range->extent);
        return;
    }
    Emitter *emitter = nest->tile.emitter;
    LoopBuilder *builder = nest->builder;
    LoopInst *extent = emit_sym(emitter, range->extent),
             *block = loop_integer(builder, nest->schedule->block);
    LoopInst *done = loop_open_for(builder, loop_integer(builder, 0), extent, block);
    LoopInst *length =
        loop_binary(builder, OP_MINIMUM, block, loop_binary(builder, OP_SUB, extent, done));
    start_partials(nest);
    emit_axis(nest, level, sym_add(range->start, emit_name(emitter, done)),
              emit_name(emitter, length));
    flush_partials(nest);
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
    nest.tile = (Tile){emitter,
                       stage,
                       schedule->vector,
                       1,
                       schedule->transposed,
                       .streaming = schedule->streaming};
    for (int a = 0; a < stage->rank; a++)
        nest.tile.width[a] = 1, nest.tile.cursor[a][0] = stage->ranges[a].start;
    nest.across = schedule->vector >= 0 && stage->reduced & AXIS(schedule->vector);
    nest.copies = nest.across ? schedule->unroll[schedule->vector] + 1 : 1;
    add_axes(&nest, ~stage->reduced);
    nest.first_reduced = nest.count;
    add_axes(&nest, stage->reduced);
    nest.builder->span = stage->span;
    loop_stabilize(nest.builder);
    emit_inside(&nest, 0);
    if (schedule->streaming) loop_append(nest.builder, LOOP_FENCE, LOOP_VOID, 0, NULL);
}
