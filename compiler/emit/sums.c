// The accumulators of a reduction: a vector for each position of the register tile, and for each
// copy along a reduced vector axis. A long float sum goes in blocks. Each ends in a total, and
// hands what that addition rounds away to the next:
//
//     total = lost = p0 = p1 = 0
//     for each block:
//         for each step:  p0 += x[i], p1 += x[i + 8]
//         total, lost = total + (the lanes of p0 + p1, and lost), what that lost
//         p0 = p1 = 0
//     y = total
//
// They are slots, which the back end turns into registers. A running sum (scan.c) writes `total`
// plus its partial at each step.
#include "emit/sums.h"

#include <assert.h>

int sums_number(const Sums *sums, const TilePosition *position) {
    return tile_number(sums->tile, position, ~sums->stage->reduced);
}

static LoopInst *identity(Sums *sums, const Output *output, LoopType type) {
    Constant value = op_identity(output->combine, type.dtype);
    // A sum of nothing is 0, but a running sum starts as its first element, even if that is -0.
    if (output->combine == OP_ADD && dtype_kind(type.dtype) == KIND_FLOAT)
        value = constant_float(sums->stage->running ? -0.0 : 0.0);
    return loop_constant(sums->builder, type, value);
}

bool sums_has_total(const Sums *sums, const Output *output) {
    return sums->tile->nest->blocked && output_rounds(output);
}

int sums_positions(const Sums *sums) {
    int count = 1;
    for (int a = 0; a < sums->stage->rank; a++)
        if (!(sums->stage->reduced & AXIS(a))) count *= sums->tile->width[a];
    return count;
}

// How many positions share a vector once their lanes are folded. They stay so in their totals,
// unless each has a scalar tail to take in.
static int sharing(const Sums *sums) {
    const RegisterTile *tile = &sums->tile->nest->tile;
    int each = 1;
    while (sums->vectors && tile->masked && each < tile->lanes && each < sums_positions(sums))
        each *= 2;
    return each;
}

static int total_count(const Sums *sums) { return (sums_positions(sums) - 1) / sharing(sums) + 1; }

static LoopType partial_type(const Sums *sums, const Output *output, int copy) {
    int lanes = !sums->across          ? sums->tile->lanes
                : copy < sums->vectors ? sums->tile->nest->tile.lanes
                                       : sharing(sums);
    return loop_type(output->value->dtype, lanes);
}

LoopInst *sums_slot(LoopBuilder *builder, LoopInst *value) {
    LoopInst *slot =
        loop_slot(builder, (int64_t)value->type.lanes * dtype_bytes(value->type.dtype));
    slot->safe = true;
    loop_store(builder, slot, value, NULL);
    return slot;
}

static LoopInst *start_sum(Sums *sums, const Output *output, LoopType type) {
    return sums_slot(sums->builder, identity(sums, output, type));
}

void sums_start(Sums *sums) {
    sums->folded = sums->has_tail = false;
    int positions = sums_positions(sums), count = positions * (sums->vectors + 1);
    for (int o = 0; o < sums->stage->outputs.count; o++) {
        const Output *output = &sums->stage->outputs.items[o];
        sums->partial[o] = NEW_ARRAY(sums->builder->arena, LoopInst *, count);
        for (int i = 0; i < count && output->combine; i++)
            sums->partial[o][i] =
                start_sum(sums, output, partial_type(sums, output, i % (sums->vectors + 1)));
        sums->total[o] = NEW_ARRAY(sums->builder->arena, LoopInst *, positions);
        for (int i = 0; i < total_count(sums) && sums_has_total(sums, output); i++)
            sums->total[o][i] = start_sum(sums, output, partial_type(sums, output, sums->vectors));
    }
}

static LoopInst *lane_range(LoopBuilder *builder, LoopInst *vector, int first, int lanes) {
    int picks[MAX_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = first + i;
    return loop_shuffle(builder, vector, NULL, lanes, picks);
}

// Combines the lanes of each of `count` vectors, in halves. Vectors pair up on the way, so that
// each instruction serves several. Leaves vectors of the results in `values`, and returns how many
// each holds.
static int fold_lanes(LoopBuilder *builder, Op combine, LoopInst **values, int count) {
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
    return each;
}

// Turns vectors of `each` results into `count` scalars.
static void unpack(LoopBuilder *builder, LoopInst **values, int count, int each) {
    for (int i = count - 1; i >= 0 && each > 1; i--)
        values[i] = lane_range(builder, values[i / each], i % each, 1);
}

static LoopInst *partial_slot(const Sums *sums, int o, int number, int copy) {
    return sums->partial[o][number * (sums->vectors + 1) + copy];
}

static LoopInst *load_partial(Sums *sums, int o, int number, int copy) {
    LoopType type = partial_type(sums, &sums->stage->outputs.items[o], copy);
    return loop_load(sums->builder, type, partial_slot(sums, o, number, copy), NULL, false);
}

static LoopInst *load_total(Sums *sums, int o, int number) {
    LoopType type = partial_type(sums, &sums->stage->outputs.items[o], sums->vectors);
    return loop_load(sums->builder, type, sums->total[o][number], NULL, false);
}

// Combines the partials of an output into one value for each of its totals.
static LoopInst **fold_partials(Sums *sums, int o) {
    LoopBuilder *builder = sums->builder;
    const Output *output = &sums->stage->outputs.items[o];
    Op combine = output->combine;
    int count = sums_positions(sums), vectors = sums->vectors ? sums->vectors : 1;
    LoopInst **folded = NEW_ARRAY(builder->arena, LoopInst *, count);
    for (int i = 0; i < count && sums->folded; i++) folded[i] = load_partial(sums, o, i, vectors);
    if (sums->folded) return folded;
    for (int i = 0; i < count; i++) {
        LoopInst *values[MAX_UNROLL] = {0};
        for (int c = 0; c < vectors; c++) values[c] = load_partial(sums, o, i, c);
        for (int left = vectors; left > 1; left -= left / 2)
            for (int c = 0; c < left / 2; c++)
                values[c] = loop_binary(builder, combine, values[c], values[c + (left + 1) / 2]);
        folded[i] = values[0];
    }
    if (!sums->vectors) return folded;
    assert(folded[0]);
    int each = fold_lanes(builder, combine, folded, count);
    if (!sums->tile->nest->tile.masked) unpack(builder, folded, count, each);
    if (!sums_has_total(sums, output) && (sums->tile->nest->tile.masked || !sums->has_tail))
        return folded;
    for (int i = 0; i < total_count(sums); i++)
        folded[i] = loop_binary(builder, combine, folded[i], load_partial(sums, o, i, vectors));
    return folded;
}

void sums_start_tail(Sums *sums) {
    AxisSet reduced = sums->stage->reduced & sums->tile->nest->axes;
    sums->has_tail = sums->tile->nest->blocked || reduced & (reduced - 1);
    if (!sums->vectors || sums->has_tail) return;
    for (int o = 0; o < sums->stage->outputs.count; o++) {
        if (!sums->stage->outputs.items[o].combine) continue;
        LoopInst **folded = fold_partials(sums, o);
        for (int i = 0; i < sums_positions(sums); i++)
            loop_store(sums->builder, partial_slot(sums, o, i, sums->vectors), folded[i], NULL);
    }
    sums->folded = true;
}

// What rounding took from `a + b`: Knuth's two-sum. Past an infinity that is NaN,
// and gives way to -0, which changes nothing that it is added to.
LoopInst *sums_rounding_loss(LoopBuilder *builder, LoopInst *a, LoopInst *b) {
    LoopInst *sum = loop_binary(builder, OP_ADD, a, b);
    LoopInst *taken = loop_binary(builder, OP_SUB, sum, a);
    LoopInst *of_a = loop_binary(builder, OP_SUB, a, loop_binary(builder, OP_SUB, sum, taken));
    LoopInst *lost = loop_binary(builder, OP_ADD, of_a, loop_binary(builder, OP_SUB, b, taken));
    LoopInst *size = loop_compute(builder, OP_ABS, lost->type.dtype, 1, &lost);
    LoopInst *nothing = loop_constant(builder, lost->type, constant_float(-0.0));
    return loop_where(builder, loop_binary(builder, OP_LT, nothing, size), lost, nothing);
}

static void end_block(Sums *sums, int o, Sym more) {
    LoopBuilder *builder = sums->builder;
    const Output *output = &sums->stage->outputs.items[o];
    int count = total_count(sums), positions = sums_positions(sums);
    LoopInst **folded = fold_partials(sums, o),
             **before = NEW_ARRAY(builder->arena, LoopInst *, count);
    for (int i = 0; i < count; i++) {
        before[i] = load_total(sums, o, i);
        loop_store(builder, sums->total[o][i], loop_binary(builder, OP_ADD, before[i], folded[i]),
                   NULL);
    }
    loop_open_if(builder, loop_binary(builder, OP_LT, loop_integer(builder, 0),
                                      emit_sym(sums->tile->emitter, more)));
    for (int i = 0; i < count; i++)
        loop_store(builder, partial_slot(sums, o, i, sums->vectors),
                   sums_rounding_loss(builder, before[i], folded[i]), NULL);
    loop_close(builder);
    for (int i = 0; i < positions * sums->vectors; i++)
        loop_store(builder, partial_slot(sums, o, i % positions, i / positions),
                   identity(sums, output, partial_type(sums, output, 0)), NULL);
}

void sums_end_block(Sums *sums, Sym more) {
    for (int o = 0; o < sums->stage->outputs.count; o++)
        if (sums_has_total(sums, &sums->stage->outputs.items[o])) end_block(sums, o, more);
}

static bool is_stored(const Stage *stage, const Node *value) {
    LIST_EACH (output, stage->outputs)
        if (!output->combine && output->value == value) return true;
    return false;
}

static LoopInst *accumulate(Sums *sums, Op combine, const Node *value, const TilePosition *position,
                            LoopInst *sum) {
    const Emitter *emitter = sums->tile->emitter;
    // A product that has been made for a store needs only an addition.
    if (!node_fuses(value, combine) || is_stored(sums->stage, value) ||
        (value->op == OP_MUL && (!emitter->target->has_fma || emitter->strict_fp)))
        return loop_binary(sums->builder, combine, tile_value(sums->tile, value, position), sum);
    const Node *earlier = node_is_dot(value) ? value->operands[2] : NULL;
    if (earlier && (earlier->kind != NODE_CONSTANT || earlier->constant.integer))
        sum = accumulate(sums, combine, earlier, position, sum);
    LoopInst *operands[3] = {tile_value(sums->tile, value->operands[0], position), NULL, sum};
    operands[1] = tile_value(sums->tile, value->operands[1], position);
    return loop_compute(sums->builder, value->op == OP_MUL ? OP_FMA : value->op, value->dtype, 3,
                        operands);
}

void sums_add(Sums *sums, int o, const TilePosition *position) {
    const Output *output = &sums->stage->outputs.items[o];
    Tile *tile = sums->tile;
    int number = sums_number(sums, position);
    int copy = sums->vectors && tile->lanes > 1 ? position->copy[tile->vector] : sums->vectors;
    LoopInst *before = load_partial(sums, o, number, copy);
    LoopInst *after = accumulate(sums, output->combine, output->value, position, before);
    if (sums->across && tile->mask) after = loop_where(sums->builder, tile->mask, after, before);
    loop_store(sums->builder, partial_slot(sums, o, number, copy), after, NULL);
}

static LoopInst *resumed(Sums *sums, const Output *output, const Write *write) {
    LoopInst *earlier = tile_load(sums->tile, write->place, &write->position);
    return loop_binary(sums->builder, output->combine, write->value, earlier);
}

static LoopInst *finished(Sums *sums, const Output *output, const Write *write) {
    Emitter *emitter = sums->tile->emitter;
    const Node *result = node_scalar(emitter->graph, write->value->type.dtype, "result");
    map_put(sums->builder->arena, &emitter->scalars, result, write->value);
    const Node *finish = node_replace(emitter->graph, output->finish, output->result, result);
    return tile_value(sums->tile, finish, &write->position);
}

// Passes the results of one output through `change`, if `test` is positive.
static void change_results(Sums *sums, const Output *output, Writes results, Sym test,
                           LoopInst *(*change)(Sums *, const Output *, const Write *)) {
    LoopBuilder *builder = sums->builder;
    sums->tile->values = (Map){0};
    if (sym_range(test).low > 0) {
        LIST_EACH (write, results) write->value = change(sums, output, write);
        return;
    }
    LoopInst **slots = NEW_ARRAY(builder->arena, LoopInst *, results.count),
             *zero = loop_integer(builder, 0);
    for (int i = 0; i < results.count; i++) slots[i] = sums_slot(builder, results.items[i].value);
    loop_open_if(builder, loop_binary(builder, OP_LT, zero, emit_sym(sums->tile->emitter, test)));
    for (int i = 0; i < results.count; i++)
        loop_store(builder, slots[i], change(sums, output, &results.items[i]), NULL);
    loop_close(builder);
    for (int i = 0; i < results.count; i++)
        results.items[i].value =
            loop_load(builder, results.items[i].value->type, slots[i], NULL, false);
}

// Stores the results in their interim place, or once they are finished adds them to their own.
static void store_or_add(Sums *sums, const Output *output, Writes results) {
    LoopBuilder *builder = sums->builder;
    LoopInst *zero = loop_integer(builder, 0);
    loop_open_if(builder, loop_binary(builder, OP_LT, zero,
                                      emit_sym(sums->tile->emitter, output->unfinished)));
    tile_store(sums->tile, results);
    loop_open_else(builder);
    LIST_EACH (write, results) write->place = output->place;
    change_results(sums, output, results, sums->tile->emitter->graph->one, resumed);
    tile_store(sums->tile, results);
    loop_close(builder);
}

// Appends what one output writes at each position, once its loops are done.
static void collect_results(Sums *sums, int o, Writes *writes) {
    LoopBuilder *builder = sums->builder;
    const Output *output = &sums->stage->outputs.items[o];
    int count = sums_positions(sums);
    LoopInst **folded = sums_has_total(sums, output) ? NEW_ARRAY(builder->arena, LoopInst *, count)
                                                     : fold_partials(sums, o);
    for (int i = 0; i < total_count(sums) && sums_has_total(sums, output); i++)
        folded[i] = load_total(sums, o, i);
    unpack(builder, folded, count, sharing(sums));
    Writes results = {0};
    TilePosition position = {0};
    do {
        LIST_PUSH(builder->arena, results,
                  (Write){output->interim ? output->interim : output->place, position,
                          folded[sums_number(sums, &position)]});
    } while (tile_next(sums->tile, &position));
    Sym one = sums->tile->emitter->graph->one;
    if (output->resume) change_results(sums, output, results, output->resume, resumed);
    if (output->interim) {
        store_or_add(sums, output, results);
        return;
    }
    if (output->finish)
        change_results(sums, output, results,
                       output->unfinished ? sym_sub(one, output->unfinished) : one, finished);
    LIST_EACH (write, results) LIST_PUSH(builder->arena, *writes, *write);
}

Writes sums_results(Sums *sums) {
    Writes writes = {0};
    for (int o = 0; o < sums->stage->outputs.count; o++)
        if (sums->stage->outputs.items[o].combine) collect_results(sums, o, &writes);
    sums->tile->values = (Map){0};
    return writes;
}

void sums_store(Sums *sums) { tile_store(sums->tile, sums_results(sums)); }
