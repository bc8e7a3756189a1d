// A tile of a product without tensor cores. Each thread has a few rows and columns of its sums. The
// block computes each part once for each step, into one buffer while it reads the other:
//
//     for each step, and once more:
//         load what the parts of this step read
//         for each term of the step before:  sums[i, j] += rows[term, i] * columns[term, j]
//         compute the parts into the other buffer, and wait for the block
//
// Past the edges of the tile it loads the last row or column again, so no load needs a test.
#include "emit/gpu.h"
#include "emit/sums.h"

enum { GROUP = 4 }; // Neighbouring rows or columns of one thread, which it reads together.

typedef struct Multiplier {
    Emitter *gpu;
    LoopBuilder *builder;
    const Multiply *m;
    Sym lane;
    int buffer_bytes;
} Multiplier;

// A variable for a value that is not negative, so that dividing it is cheap.
static Sym named(const Multiplier *w, LoopInst *value) {
    Sym variable = sym_variable(w->gpu->graph->syms, "value", 0, INT64_MAX, NULL);
    emit_bind(w->gpu, variable, value);
    return variable;
}

static Sym clamped(const Multiplier *w, int axis, Sym index) {
    const AxisRange *range = &w->m->stage->ranges[axis];
    return named(
        w, emit_sym(w->gpu, sym_add(range->start, sym_min(index, sym_add_int(range->extent, -1)))));
}

// The thread's number divided by `count`, or the remainder.
static Sym digit(const Multiplier *w, int count, bool low) {
    return (low ? sym_mod : sym_div)(w->lane, graph_number(w->gpu->graph, count));
}

static DType word_of(const Node *part) {
    return dtype_bytes(part->dtype) < 4 ? DTYPE_U32 : part->dtype;
}

static LoopInst *buffer_place(const Multiplier *w, Sym buffer, const Factor *factor,
                              const Node *part, Sym term, Sym index) {
    Sym offset = sym_mul_int(buffer, w->buffer_bytes);
    for (const Factor *each = w->m->factors; each <= factor; each++)
        for (int i = 0; i < each->parts.count && each->parts.items[i] != part; i++)
            offset = sym_add_int(offset, multiply_bytes(w->m, each, each->parts.items[i]));
    offset = sym_add(offset, sym_mul_int(term, multiply_bytes(w->m, factor, part) / w->m->step));
    offset = sym_add(offset, sym_mul_int(index, dtype_bytes(word_of(part))));
    LoopInst *variable = emit_sym(w->gpu, sym_add_int(offset, -offset->constant));
    return loop_advance(w->builder, loop_offset(w->builder, loop_shared(w->builder), variable),
                        (int64_t)offset->constant);
}

// A thread's points of a factor in one step: one term, of every so many rows or columns.
typedef struct Portion {
    Tile tile;
    Sym term, first;
    int gap;
} Portion;

static void load_portion(const Multiplier *w, const Factor *factor, Sym at, Portion *portion) {
    const Multiply *m = w->m;
    Tile *tile = &portion->tile;
    portion->gap = m->factors[0].workers * m->factors[1].workers / m->step;
    int count = factor->deep ? m->step : portion->gap;
    portion->term = digit(w, count, factor->deep), portion->first = digit(w, count, !factor->deep);
    tile->width[factor->axis] = factor->size / portion->gap;
    tile->cursor[m->depth][0] = clamped(w, m->depth, sym_add(at, portion->term));
    for (int i = 0; i < tile->width[factor->axis]; i++)
        tile->cursor[factor->axis][i] =
            clamped(w, factor->axis, sym_add_int(portion->first, (Int128)i * portion->gap));
    Nodes nodes = {0};
    Map seen = {0};
    LIST_EACH (part, factor->parts) node_collect(w->builder->arena, *part, &seen, &nodes);
    TilePosition position = {0};
    do {
        LIST_EACH (node, nodes)
            if ((*node)->kind == NODE_READ) tile_value(tile, *node, &position);
    } while (tile_next(tile, &position));
}

static void store_portion(const Multiplier *w, const Factor *factor, Sym buffer, Portion *portion) {
    TilePosition position = {0};
    do {
        Sym index = sym_add_int(portion->first, (Int128)position.copy[factor->axis] * portion->gap);
        LIST_EACH (part, factor->parts) {
            LoopInst *value = tile_value(&portion->tile, *part, &position);
            if (word_of(*part) != (*part)->dtype)
                value = loop_to_word(w->builder, value, DTYPE_U32);
            loop_store(w->builder, buffer_place(w, buffer, factor, *part, portion->term, index),
                       value, NULL);
        }
    } while (tile_next(&portion->tile, &position));
}

static int group_of(const Factor *factor) {
    int count = factor->size / factor->workers;
    return count < GROUP ? count : GROUP;
}

// Which of the tile's rows or columns is the thread's own of this number.
static Sym own_index(const Multiplier *w, const Factor *factor, int number) {
    int group = group_of(factor);
    Sym seat = digit(w, w->m->factors[1].workers, factor > w->m->factors);
    return sym_add_int(sym_mul_int(seat, group),
                       (number / group * group * factor->workers) + (number % group));
}

static void read_part(const Multiplier *w, Tile *tile, const Factor *factor, const Node *part,
                      Sym buffer, Sym term) {
    DType word = word_of(part);
    int most = WIDE_BYTES / dtype_bytes(word),
        lanes = group_of(factor) < most ? group_of(factor) : most;
    LoopInst *vector = NULL;
    for (int i = 0; i < tile->width[factor->axis]; i++) {
        if (i % lanes == 0)
            vector = loop_load(w->builder, loop_type(word, lanes),
                               buffer_place(w, buffer, factor, part, term, own_index(w, factor, i)),
                               NULL, false);
        LoopInst *value = loop_lane(w->builder, vector, i % lanes);
        TilePosition position = {0};
        position.copy[factor->axis] = i;
        *tile_memory(tile, part, &position) =
            word == part->dtype ? value : loop_from_word(w->builder, value, part->dtype);
    }
}

// The terms of a step from `first`, in some `rounds` of `each`.
static void add_terms(const Multiplier *w, Sums *sums, Sym buffer, Sym first, Sym rounds,
                      int each) {
    LoopInst *counter = entry_open_count(w->gpu, emit_sym(w->gpu, rounds));
    Sym term =
        sym_add(first, sym_mul_int(named(w, loop_convert(w->builder, counter, DTYPE_I64)), each));
    for (int i = 0; i < each; i++) {
        sums->tile->values = (Map){0};
        for (const Factor *factor = w->m->factors; factor < w->m->factors + 2; factor++)
            LIST_EACH (part, factor->parts)
                read_part(w, sums->tile, factor, *part, buffer, sym_add_int(term, i));
        TilePosition position = {0};
        do sums_add(sums, 0, &position);
        while (tile_next(sums->tile, &position));
    }
    loop_close(w->builder);
}

static void add_step(const Multiplier *w, Sums *sums, Sym buffer, Sym count) {
    Graph *graph = w->gpu->graph;
    int unroll = w->m->unroll;
    count = named(w, emit_sym(w->gpu, count));
    Sym rounds = sym_div(count, graph_number(graph, unroll)), done = sym_mul_int(rounds, unroll);
    add_terms(w, sums, buffer, graph->zero, rounds, unroll);
    if (unroll > 1) add_terms(w, sums, buffer, done, sym_sub(count, done), 1);
}

static void take_steps(const Multiplier *w, Sums *sums) {
    Emitter *gpu = w->gpu;
    Graph *graph = gpu->graph;
    const Multiply *m = w->m;
    Sym depth = m->stage->ranges[m->depth].extent, size = graph_number(graph, m->step);
    LoopInst *steps = emit_sym(gpu, sym_add_int(sym_ceil_div(depth, size), 1));
    Sym step = named(w, loop_open_for(w->builder, loop_integer(w->builder, 0), steps,
                                      loop_integer(w->builder, 1)));
    Sym at = sym_mul(step, size);
    Sym buffer = named(w, emit_sym(gpu, sym_mod(step, graph_number(graph, 2))));
    Portion portions[2];
    for (int side = 0; side < 2; side++) {
        portions[side].tile = tile_begin(gpu, sums->tile->nest);
        load_portion(w, &m->factors[side], at, &portions[side]);
    }
    add_step(w, sums, sym_sub(graph->one, buffer),
             sym_min(sym_min(at, size), sym_sub(sym_add(depth, size), at)));
    for (int side = 0; side < 2; side++)
        store_portion(w, &m->factors[side], buffer, &portions[side]);
    crew_barrier(gpu, gpu->entry->launch->team);
    if (sums->tile->nest->blocked) {
        Sym block = graph_number(graph, gpu->target->tuning.tile_sum_block / m->step);
        loop_open_if(w->builder, loop_binary(w->builder, OP_EQ,
                                             emit_sym(gpu, sym_mod(sym_add_int(step, 1), block)),
                                             loop_integer(w->builder, 0)));
        sums_end_block(sums, graph->one);
        loop_close(w->builder);
    }
    loop_close(w->builder);
    sums_end_block(sums, graph->zero);
}

void emit_multiply(Emitter *gpu, const Multiply *m) {
    if (m->engine != ENGINE_THREADS) {
        emit_tensor_cores(gpu, m);
        return;
    }
    const Stage *stage = m->stage;
    Multiplier w = {gpu, &gpu->builder, m, .lane = gpu->entry->launch->team.lane};
    Nest nest = {stage, .tile = {.vector = -1},
                 .blocked = output_rounds(stage->outputs.items) &&
                            stage_bound(stage, m->depth) > gpu->target->tuning.tile_sum_block};
    Tile tile = tile_begin(gpu, &nest);
    for (const Factor *factor = m->factors; factor < m->factors + 2; factor++) {
        LIST_EACH (part, factor->parts) w.buffer_bytes += multiply_bytes(m, factor, *part);
        tile.width[factor->axis] = factor->size / factor->workers;
        for (int i = 0; i < tile.width[factor->axis]; i++)
            tile.cursor[factor->axis][i] =
                sym_add(stage->ranges[factor->axis].start, own_index(&w, factor, i));
    }
    Sums sums = {&tile, w.builder, .stage = stage};
    sums_start(&sums);
    take_steps(&w, &sums);
    sums_store(&sums);
}
