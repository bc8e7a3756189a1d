// Emits the parts of a plan that surround its nests: scratch, tile loops and choices.
#include "emit/emitter.h"

enum { STACK_BUDGET = 6144, ALWAYS_ON_STACK = 16 };

void emit_allocate(Emitter *emitter, const Storage *storage, const Facts *facts) {
    LoopBuilder *builder = &emitter->builder;
    Int128 most = prove_bounds(facts, storage_bytes(storage)).high;
    LoopInst *pointer;
    if (most <= ALWAYS_ON_STACK || emitter->stack_bytes + most <= STACK_BUDGET) {
        pointer = loop_slot(builder, most > 0 ? (int64_t)most : 1);
        if (most > ALWAYS_ON_STACK) emitter->stack_bytes += (int64_t)most;
    } else {
        pointer = LOOP_APPEND(builder, LOOP_WORKSPACE, LOOP_POINTER,
                              emit_storage_bytes(emitter, storage, facts));
        pointer->text = diagnostic_prefix(builder->arena, ERROR_MEMORY, storage->span);
    }
    map_put(builder->arena, &emitter->pointers, storage, pointer);
}

void emit_open_parallel(Emitter *emitter, int rank, LoopInst *const *counts, LoopInst *cycles,
                        LoopInst **indices) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *total = counts[0];
    for (int d = 1; d < rank; d++)
        total = loop_where(builder, loop_binary(builder, OP_MUL_FITS, total, counts[d]),
                           loop_binary(builder, OP_MUL, total, counts[d]),
                           loop_integer(builder, INT64_MAX));
    LoopInst *flat = loop_open_parallel(builder, total, cycles);
    for (int d = rank - 1; d > 0; d--) {
        LoopInst *outer = loop_binary(builder, OP_FLOOR_DIV, flat, counts[d]);
        indices[d] =
            loop_binary(builder, OP_SUB, flat, loop_binary(builder, OP_MUL, outer, counts[d]));
        flat = outer;
    }
    indices[0] = flat;
}

static LoopInst *emit_thread_count(Emitter *emitter) {
    return loop_call(&emitter->builder, "kdsl_rt_threads", loop_type(DTYPE_I64, 1), 0, NULL);
}

static Sym covered(const Emitter *emitter, const Plan *tiles) {
    return tiles->at_least_once ? sym_max(tiles->total, emitter->graph->one) : tiles->total;
}

static void enter_tile(Emitter *emitter, const Plan *tiles, LoopInst *offset, LoopInst *total,
                       LoopInst *size) {
    LoopBuilder *builder = &emitter->builder;
    emit_bind(emitter, tiles->offset, offset);
    if (!sym_is_constant(tiles->extent, NULL))
        emit_bind(
            emitter, tiles->extent,
            loop_binary(builder, OP_MINIMUM, size, loop_binary(builder, OP_SUB, total, offset)));
}

// Whether the parallel loop `inner` can share out its tiles together with those around it.
static bool is_independent(const Graph *graph, const Plan *inner, const Plan *const *outer,
                           int count) {
    if (inner->kind != PLAN_TILES || !inner->cycles) return false;
    const Sym used[] = {inner->total, inner->size, inner->cycles};
    for (int i = 0; i < count; i++)
        for (int u = 0; u < COUNT_OF(used); u++)
            if (graph_mentions(graph, used[u], outer[i]->offset) ||
                graph_mentions(graph, used[u], outer[i]->extent))
                return false;
    return true;
}

static bool has_parallel(Plans plans) {
    LIST_EACH (plan, plans)
        if ((*plan)->cycles || has_parallel((*plan)->body) || has_parallel((*plan)->otherwise))
            return true;
    return false;
}

// A few tiles that the threads cannot share evenly are declared cheap. They then stay on the
// calling thread, and the parallel loops inside them get the others.
static LoopInst *unless_too_few(Emitter *emitter, int rank, LoopInst *const *counts,
                                LoopInst *cycles) {
    LoopBuilder *builder = &emitter->builder;
    Sym threads = emit_name(emitter, emit_thread_count(emitter)), count = emitter->graph->one;
    for (int d = 0; d < rank; d++) count = sym_mul(count, emit_name(emitter, counts[d]));
    LoopInst *total = emit_sym(emitter, count), *zero = loop_integer(builder, 0);
    LoopInst *few = loop_binary(builder, OP_LT, total, emit_sym(emitter, sym_mul_int(threads, 4)));
    LoopInst *left = loop_binary(builder, OP_MOD, total, emit_sym(emitter, threads));
    return loop_where(builder,
                      loop_binary(builder, OP_AND, few, loop_binary(builder, OP_NE, left, zero)),
                      zero, cycles);
}

static void emit_parallel_tiles(Emitter *emitter, const Plan *tiles) {
    const Plan *chain[MAX_AXES] = {tiles};
    int rank = 1;
    while (rank < MAX_AXES && tiles->body.count == 1 &&
           is_independent(emitter->graph, tiles->body.items[0], chain, rank))
        tiles = chain[rank++] = tiles->body.items[0];
    LoopInst *counts[MAX_AXES], *totals[MAX_AXES], *sizes[MAX_AXES], *indices[MAX_AXES];
    for (int d = 0; d < rank; d++) {
        totals[d] = emit_sym(emitter, chain[d]->total);
        sizes[d] = emit_sym(emitter, chain[d]->size);
        counts[d] = emit_sym(emitter, sym_ceil_div(covered(emitter, chain[d]), chain[d]->size));
    }
    LoopInst *cycles = emit_sym(emitter, tiles->cycles);
    if (has_parallel(tiles->body)) cycles = unless_too_few(emitter, rank, counts, cycles);
    emit_open_parallel(emitter, rank, counts, cycles, indices);
    for (int d = 0; d < rank; d++)
        enter_tile(emitter, chain[d], loop_binary(&emitter->builder, OP_MUL, indices[d], sizes[d]),
                   totals[d], sizes[d]);
    emit_plans(emitter, tiles->body);
}

static void emit_serial_tiles(Emitter *emitter, const Plan *tiles) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *total = emit_sym(emitter, tiles->total), *size = emit_sym(emitter, tiles->size);
    LoopInst *end = emit_sym(emitter, covered(emitter, tiles));
    enter_tile(emitter, tiles, loop_open_for(builder, loop_integer(builder, 0), end, size), total,
               size);
    emit_plans(emitter, tiles->body);
}

void emit_plans(Emitter *emitter, Plans plans) {
    LoopBuilder *builder = &emitter->builder;
    int64_t stack_bytes = emitter->stack_bytes;
    LIST_EACH (item, plans) {
        const Plan *plan = *item;
        switch (plan->kind) {
        case PLAN_NEST: emit_nest(emitter, plan->stage, &plan->schedule); break;
        case PLAN_SCRATCH: emit_allocate(emitter, plan->storage, plan->facts); break;
        case PLAN_THREADS: emit_bind(emitter, plan->size, emit_thread_count(emitter)); break;
        case PLAN_TILES:
            (plan->cycles ? emit_parallel_tiles : emit_serial_tiles)(emitter, plan);
            loop_close(builder);
            break;
        case PLAN_CHOICE: {
            LoopInst *left = emit_sym(emitter, plan->left);
            loop_open_if(builder,
                         loop_binary(builder, OP_LE, left, emit_sym(emitter, plan->right)));
            emit_plans(emitter, plan->body);
            loop_open_else(builder);
            emit_plans(emitter, plan->otherwise);
            loop_close(builder);
            break;
        }
        }
    }
    emitter->stack_bytes = stack_bytes;
}
