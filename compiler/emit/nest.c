// Opens the loops of a nest, one for each run, and emits the body in the innermost. The run
//
//     $1: 2 x 8 at a time through L from S
//
// becomes `for i in 0, L, 16`, inside which the tile has two cursors along `$1`, at `S + i` and
// `S + i + 8`. The accumulators start once every output axis has been entered.
#include "emit/sums.h"

static void emit_runs(Sums *sums, Runs runs, AxisSet open);

// Asks for a line near a dense access, unless another position has. One that is the same in every
// lane is asked for once in a tile. A masked step ends its row, so L1 has no use for more.
static void prefetch(Tile *tile, const Prefetch *request, const TilePosition *position) {
    if (tile->lanes == 1) return;
    Emitter *emitter = tile->emitter;
    const Node *access = request->access;
    bool once = request->once || !(access->axes & AXIS(tile->vector));
    if ((request->level == 1 && tile->mask) ||
        (!once && read_walk(emitter->graph, access, tile->vector) > WALK_DENSE) ||
        tile_number(tile, position,
                    once ? ~(request->once ? access->axes : 0) | AXIS(tile->vector)
                         : ~access->axes) ||
        position->copy[tile->vector] * tile->lanes * dtype_bytes(access->dtype) %
            emitter->target->tuning.line_bytes)
        return;
    LoopInst *address =
        loop_advance(&emitter->builder, tile_address(tile, access, position), request->lead);
    LOOP_APPEND(&emitter->builder, LOOP_PREFETCH, LOOP_VOID, address)->number = request->level;
}

// The prefetches that come ahead of a reduction's loops, or the others.
static void prefetch_all(Tile *tile, const TilePosition *position, bool ahead) {
    AxisSet reduced = tile->stage->reduced;
    LIST_EACH (request, tile->stage->prefetches)
        if ((reduced && !(request->access->axes & reduced)) == ahead)
            prefetch(tile, request, position);
}

// Like `tile_next`, but a tile of results finishes each step of its reduction before the next. Any
// other order keeps the loads of several steps in registers, unless LLVM happens to undo it.
static bool next_in_body(const Sums *sums, TilePosition *position) {
    const Tile *tile = sums->tile;
    const Stage *stage = tile->stage;
    if (!stage->reduced || sums->across || stage->running || tile->vector < 0)
        return tile_next(tile, position);
    const AxisSet turns[] = {AXIS(tile->vector), ~stage->reduced & ~AXIS(tile->vector),
                             stage->reduced};
    for (int turn = 0; turn < COUNT_OF(turns); turn++) {
        for (int a = stage->rank - 1; a >= 0; a--) {
            if (!(turns[turn] & AXIS(a))) continue;
            if (++position->copy[a] < tile->width[a]) return true;
            position->copy[a] = 0;
        }
    }
    return false;
}

static void emit_body(Sums *sums) {
    Tile *tile = sums->tile;
    const Stage *stage = tile->stage;
    tile->values = (Map){0};
    Writes writes = {0};
    TilePosition position = {0};
    do {
        prefetch_all(tile, &position, false);
        if (stage->running) scan_step(sums, &position, &writes);
        for (int o = 0; o < stage->outputs.count && !stage->running; o++) {
            const Output *output = &stage->outputs.items[o];
            if (output->combine)
                sums_add(sums, o, &position);
            else
                LIST_PUSH(sums->builder->arena, writes,
                          (Write){output->place, position,
                                  tile_value(tile, output->value, &position), output->padded});
        }
    } while (next_in_body(sums, &position));
    tile_store(tile, writes);
}

static int most_vectors(Runs runs) {
    int most = 1;
    LIST_EACH (run, runs) {
        int own = run->lanes > 1 ? run->copies : most_vectors(run->inside);
        if (own > most) most = own;
    }
    return most;
}

// Whether it is a product's tile. In each of its steps LLVM would find every row from the one
// before, through a stride that it may have spilled, where a pointer for each row takes no
// instruction.
static bool has_many_rows(const Emitter *emitter, const Nest *nest) {
    const Stage *stage = nest->stage;
    int vector = nest->tile.vector;
    return vector >= 0 && stage->reduced && !(stage->reduced & AXIS(vector)) && !stage->running &&
           tile_copies(&nest->tile, ~stage->reduced & ~AXIS(vector)) >
               emitter->target->tuning.light_product_rows;
}

static void emit_reduction(Sums *sums, Runs runs, AxisSet open) {
    Emitter *emitter = sums->tile->emitter;
    if (has_many_rows(emitter, sums->tile->nest))
        emitter->reduction_depth = sums->builder->open.count;
    sums->vectors = sums->across && !sums->stage->running ? most_vectors(runs) : 0;
    sums->tile->values = (Map){0};
    (sums->stage->running ? scan_start : sums_start)(sums);
    TilePosition position = {0};
    do prefetch_all(sums->tile, &position, true);
    while (tile_next(sums->tile, &position));
    emit_runs(sums, runs, open);
    (sums->stage->running ? scan_finish : sums_store)(sums);
    emitter->reduction_depth = 0;
}

// The same, from outside any reduction.
static void emit_outer_runs(Sums *sums, Runs runs, AxisSet open) {
    AxisSet reduced = sums->stage->reduced;
    (reduced && !(open & ~reduced) ? emit_reduction : emit_runs)(sums, runs, open);
}

static LoopInst *lanes_below(Emitter *emitter, Sym count, int lanes) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *limit =
        loop_binary(builder, OP_MINIMUM, emit_sym(emitter, count), loop_integer(builder, lanes));
    int bytes = emitter->target->vector_bits / 8 / lanes;
    DType dtype = dtype_integer(bytes < 4 ? bytes : 4, true);
    return loop_binary(builder, OP_LT, loop_lanes(builder, loop_type(dtype, lanes)),
                       loop_convert(builder, limit, dtype));
}

// Moves the tile to a step of `run`.
static void enter_step(Tile *tile, const Run *run) {
    Emitter *emitter = tile->emitter;
    Sym at = run->counter ? sym_add(run->start, run->counter) : run->start,
        end = sym_add(run->start, run->length);
    tile->width[run->axis] = run->copies;
    for (int c = 0; c < run->copies; c++) {
        Sym further = sym_mul_int(run->spacing, c);
        if (c > 0 && run->ragged) further = sym_min(further, sym_add_int(sym_sub(end, at), -1));
        tile->cursor[run->axis][c] = sym_add(at, further);
    }
    if (run->axis != tile->vector) return;
    tile->lanes = run->lanes;
    tile->mask = run->ragged ? lanes_below(emitter, sym_sub(end, at), run->lanes) : NULL;
    tile->last_lane = run->ragged ? sym_add_int(sym_sub(end, at), -1) : NULL;
    if (!run->ragged || !emitter->target->tuning.slow_masked_stores) return;
    tile->left = emit_sym(emitter, sym_sub(end, at));
    if (run->counter || prove_high(tile->stage->facts, run->length) >= run->lanes)
        tile->full = loop_binary(&emitter->builder, OP_LE,
                                 loop_integer(&emitter->builder, run->lanes), tile->left);
}

// Whether some access has an element for each point of the nest.
static bool is_one_pass(const Tile *tile) {
    Graph *graph = tile->emitter->graph;
    Nodes accesses = stage_accesses(graph, tile->stage);
    LIST_EACH (access, accesses) {
        AxisSet missing = tile->nest->axes;
        for (int d = 0; d < (*access)->frame->shape.rank; d++) {
            int axis = index_axis(graph, (*access)->index[d], &(int64_t){0});
            if (axis >= 0) missing &= ~AXIS(axis);
        }
        if (!missing) return true;
    }
    return false;
}

static void emit_run(Sums *sums, const Run *run, AxisSet open) {
    Tile *tile = sums->tile;
    LoopBuilder *builder = sums->builder;
    bool opens = run->counter || run->length->term_count;
    if (sums->across && run->axis == tile->vector && run->lanes == 1 && !run->more)
        sums_start_tail(sums);
    // Counting from 0 keeps what the start adds to each address outside the loop.
    if (run->counter) {
        LoopInst *loop = emit_counted_loop(tile->emitter, tile->stage->facts, run->length,
                                           graph_number(tile->emitter->graph, run->step));
        loop->brief = run->few;
        loop->one_pass = is_one_pass(tile);
        emit_bind(tile->emitter, run->counter, loop);
    } else if (opens) {
        LoopInst *length = emit_sym(tile->emitter, run->length);
        loop_open_if(builder, loop_binary(builder, OP_LT, loop_integer(builder, 0), length));
    }
    if (run->more) {
        emit_runs(sums, run->inside, open);
        sums_end_block(sums, run->more);
    } else {
        AxisSet axis = AXIS(run->axis);
        enter_step(tile, run);
        (sums->stage->reduced & axis ? emit_runs : emit_outer_runs)(sums, run->inside,
                                                                    open & ~axis);
        tile->width[run->axis] = 1;
        if (run->axis == tile->vector) {
            tile->lanes = 1, tile->last_lane = NULL;
            tile->mask = tile->left = tile->full = NULL;
        }
    }
    if (opens) loop_close(builder);
}

// `open` is the axes that have yet to be entered.
static void emit_runs(Sums *sums, Runs runs, AxisSet open) {
    if (!open) emit_body(sums);
    LIST_EACH (run, runs) emit_run(sums, run, open);
}

// A CPU looks only so far ahead for independent work, which is not past a long chain such as a
// polynomial. So a few copies of one go abreast; many would run out of registers. Chains of dot
// instructions do so to share their operands.
static bool goes_abreast(const Emitter *emitter, const Nest *nest) {
    int copies = tile_copies(&nest->tile, ~0u);
    const Tuning *tuning = &emitter->target->tuning;
    return nest->stage->chained || (nest->stage->cost > tuning->long_chain && copies > 1 &&
                                    copies <= tuning->abreast_copies);
}

void emit_nest(Emitter *emitter, const Nest *nest) {
    LoopBuilder *builder = &emitter->builder;
    const Stage *stage = nest->stage;
    int vector = nest->tile.vector;
    Tile tile = tile_begin(emitter, nest);
    tile.abreast = goes_abreast(emitter, nest);
    tile.crossed = lanes_cross(emitter, nest);
    tile.paired = nest_pairs_lanes(emitter, nest);
    Sums sums = {&tile, builder, stage, .across = vector >= 0 && stage->reduced & AXIS(vector)};
    loop_stabilize(builder);
    if (nest->address) {
        LoopInst *first = tile_address(&tile, stage->outputs.items->place, &(TilePosition){0});
        emit_bind(emitter, nest->address,
                  loop_convert(builder, loop_address(builder, first), DTYPE_I64));
    }
    emit_outer_runs(&sums, nest->runs, nest->axes);
    if (nest->address) loop_append(builder, LOOP_FENCE, LOOP_VOID, 0, NULL);
}
