// The accumulators of a nest: a vector for each position of the register tile, flushed after every
// block into a total, which is an f64 for a long float sum.
#include "emit/nest.h"

#include <assert.h>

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

void sums_start_block(Nest *nest) {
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

// Combines the lanes of each of `count` vectors, in halves. Vectors pair up on the way, so that
// each instruction serves several. Leaves the scalars in `values`.
static void fold_lanes(LoopBuilder *builder, Op combine, LoopInst **values, int count) {
    int vectors = count, each = 1; // A vector holds what is left of `each` of the originals.
    for (int width = values[0]->type.lanes / 2; width > 0; width /= 2) {
        int held = vectors > 1 ? 2 * each : each, low[MAX_LANES], high[MAX_LANES];
        for (int i = 0; i < held * width; i++)
            low[i] = i / width * 2 * width + i % width, high[i] = low[i] + width;
        for (int v = 0; v < vectors; v += 2) {
            LoopInst *first = values[v],
                     *second = vectors == 1 ? NULL : values[v + 1 < vectors ? v + 1 : v];
            LoopInst *lower = loop_shuffle(builder, first, second, held * width, low);
            values[v / 2] = loop_binary(builder, combine, lower,
                                        loop_shuffle(builder, first, second, held * width, high));
        }
        vectors = (vectors + 1) / 2, each = held;
    }
    for (int i = count - 1; i >= 0 && each > 1; i--)
        values[i] = lane_range(builder, values[i / each], i % each, 1);
}

static LoopInst *load_partial(Nest *nest, int o, int number, int copy) {
    LoopType type = partial_type(nest, &nest->stage->outputs.items[o], copy);
    return loop_load(nest->builder, type, nest->sums[o].partial[number * nest->copies + copy], NULL,
                     false);
}

// Combines the partials of an output into one value for each position.
static LoopInst **fold_partials(Nest *nest, int o) {
    LoopBuilder *builder = nest->builder;
    Op combine = nest->stage->outputs.items[o].combine;
    int count = output_positions(nest), vectors = nest->across ? nest->vectors : 1;
    LoopInst **folded = NEW_ARRAY(builder->arena, LoopInst *, count);
    for (int i = 0; i < count; i++) {
        LoopInst *values[MAX_UNROLL] = {0};
        for (int c = 0; c < vectors; c++) values[c] = load_partial(nest, o, i, c);
        for (int half = vectors / 2; half > 0; half /= 2)
            for (int c = 0; c < half; c++)
                values[c] = loop_binary(builder, combine, values[c], values[c + half]);
        folded[i] = values[0];
    }
    if (!nest->across) return folded;
    assert(folded[0]);
    fold_lanes(builder, combine, folded, count);
    for (int i = 0; i < count && !nest->schedule->masked; i++)
        folded[i] = loop_binary(builder, combine, folded[i], load_partial(nest, o, i, vectors));
    return folded;
}

void sums_end_block(Nest *nest) {
    LoopBuilder *builder = nest->builder;
    for (int o = 0; o < nest->stage->outputs.count; o++) {
        const Output *output = &nest->stage->outputs.items[o];
        if (!output->combine) continue;
        LoopInst **folded = fold_partials(nest, o);
        for (int i = 0; i < output_positions(nest); i++) {
            LoopType type = total_type(nest, output);
            LoopInst *block = loop_convert(builder, folded[i], type.dtype);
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

LoopInst *sums_add(Nest *nest, int o, const TilePosition *position) {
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

void sums_start_totals(Nest *nest) {
    for (int o = 0; o < nest->stage->outputs.count; o++) {
        const Output *output = &nest->stage->outputs.items[o];
        nest->sums[o].total = NEW_ARRAY(nest->builder->arena, LoopInst *, output_positions(nest));
        for (int i = 0; i < output_positions(nest) && output->combine; i++)
            nest->sums[o].total[i] = start_sum(nest, output, total_type(nest, output));
    }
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
    LoopInst **folded = nest->schedule->blocked < 0 ? fold_partials(nest, o) : NULL;
    Writes results = {0};
    TilePosition position = {0};
    do {
        int number = output_number(nest, &position);
        LoopInst *value = folded ? folded[number]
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

void sums_store(Nest *nest) {
    Writes writes = {0};
    for (int o = 0; o < nest->stage->outputs.count; o++)
        if (nest->stage->outputs.items[o].combine) collect_results(nest, o, &writes);
    nest->tile.values = (Map){0};
    tile_store(&nest->tile, writes);
}
