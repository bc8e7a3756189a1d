// What the threads of a crew do together. Its size may be known only at the launch, so each step
// that needs so many threads stands under a test, which all of them answer alike.
#include "emit/gpu.h"

static Sym tile_count(const Dimension *d) { return sym_ceil_div(d->end, d->size); }

LoopInst *crew_count(Emitter *emitter, const Action *loop) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *all = loop_integer(builder, 1), *most = loop_integer(builder, INT64_MAX / 2);
    LIST_EACH (d, loop->dimensions) {
        LoopInst *count = emit_sym(emitter, sym_max(tile_count(d), emitter->graph->zero));
        if (d > loop->dimensions.items)
            count = loop_where(builder, loop_binary(builder, OP_MUL_FITS, all, count),
                               loop_binary(builder, OP_MUL, all, count), most);
        all = loop_binary(builder, OP_MINIMUM, count, most);
    }
    return all;
}

void crew_enter(Emitter *gpu, const Action *loop, LoopInst *iteration) {
    LoopBuilder *builder = &gpu->builder;
    for (int i = loop->dimensions.count - 1; i >= 0; i--) {
        const Dimension *d = &loop->dimensions.items[i];
        LoopInst *index = iteration, *size = emit_sym(gpu, d->size);
        if (i > 0) {
            iteration = entry_quotient(gpu, index, tile_count(d));
            index =
                loop_binary(builder, OP_SUB, index,
                            loop_binary(builder, OP_MUL, iteration, emit_sym(gpu, tile_count(d))));
        }
        emit_tile(gpu, d, loop_binary(builder, OP_MUL, index, size),
                  d->extent->term_count ? emit_sym(gpu, d->total) : NULL, size);
    }
}

void crew_open_loop(Emitter *gpu, const Action *loop) {
    LoopInst *lane = emit_sym(gpu, loop->crew.lane), *count = crew_count(gpu, loop);
    crew_enter(gpu, loop,
               loop_open_for(&gpu->builder, lane, count, emit_sym(gpu, loop->crew.size)));
}

LoopInst *crew_home(Emitter *gpu, const Home *home) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *near =
        home->shared_at ? loop_offset(builder, loop_shared(builder), emit_sym(gpu, home->shared_at))
                        : NULL;
    LoopInst *far = home->pool ? emit_address(gpu, home->pool, home->pool_at, NULL) : NULL;
    if (!near || !far) return near ? near : far;
    LoopInst *fits =
        loop_binary(builder, OP_LT, loop_integer(builder, 0), emit_sym(gpu, home->fits));
    LoopInst *pointer = loop_where(builder, fits, near, far);
    pointer->type = LOOP_POINTER;
    return pointer;
}

// The threads of the warp that are in the crew. Crews that keep in step can name them all, since
// one that has ended is not waited for.
static LoopInst *members(Emitter *gpu, Crew crew) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *all = entry_word(gpu, UINT32_MAX);
    if (!gpu->entry->launch || !gpu->entry->launch->diverges || sym_range(crew.size).low >= WARP)
        return all;
    LoopInst *size = loop_convert(
        builder, emit_sym(gpu, sym_min(crew.size, graph_number(gpu->graph, WARP))), DTYPE_U32);
    LoopInst *spare = loop_binary(builder, OP_SUB, entry_word(gpu, WARP), size);
    return loop_binary(builder, OP_SHL, loop_binary(builder, OP_SHR, all, spare),
                       loop_binary(builder, OP_AND, entry_thread(gpu), spare));
}

bool crew_open_if_over(Emitter *gpu, Crew crew, int size) {
    LoopBuilder *builder = &gpu->builder;
    Interval range = sym_range(crew.size);
    if (range.high <= size) return false;
    if (range.low > size)
        loop_open_scope(builder);
    else
        loop_open_if(builder,
                     loop_binary(builder, OP_LT, entry_word(gpu, (uint32_t)size),
                                 loop_convert(builder, emit_sym(gpu, crew.size), DTYPE_U32)));
    return true;
}

void crew_wait_for_block(Emitter *gpu) {
    loop_ptx(&gpu->builder, LOOP_VOID, "bar.sync 0;", 0, NULL);
}

void crew_barrier(Emitter *gpu, Crew crew) {
    LoopBuilder *builder = &gpu->builder;
    bool has_warps = crew_open_if_over(gpu, crew, WARP);
    if (has_warps) crew_wait_for_block(gpu), loop_open_else(builder);
    if (sym_range(crew.size).low <= WARP)
        loop_ptx(builder, LOOP_VOID, "bar.warp.sync $0;", INSTS(members(gpu, crew)));
    if (has_warps) loop_close(builder);
}

LoopInst *crew_shuffle(Emitter *gpu, Crew crew, const char *mode, LoopInst *value, LoopInst *lane) {
    LoopBuilder *builder = &gpu->builder;
    DType dtype = value->type.dtype;
    if (dtype_bytes(dtype) == sizeof(uint64_t)) {
        LoopInst *word = loop_to_word(builder, value, DTYPE_U64);
        LoopInst *halves[] = {word, emit_with(builder, OP_SHR, word, 32)};
        for (int i = 0; i < 2; i++) {
            LoopInst *moved =
                crew_shuffle(gpu, crew, mode, loop_convert(builder, halves[i], DTYPE_U32), lane);
            halves[i] = loop_convert(builder, moved, DTYPE_U64);
        }
        word = loop_binary(builder, OP_OR, halves[0], emit_with(builder, OP_SHL, halves[1], 32));
        return loop_from_word(builder, word, dtype);
    }
    const char *text = arena_format(builder->arena, "shfl.sync.%s.b32 $0, $1, $2, %d, $3;", mode,
                                    *mode == 'u' ? 0 : WARP - 1);
    LoopInst *word = loop_to_word(builder, value, DTYPE_U32);
    return loop_from_word(
        builder, loop_ptx(builder, word->type, text, INSTS(word, lane, members(gpu, crew))), dtype);
}

static LoopInst *share_value(Emitter *gpu, const Share *share) {
    return loop_load(&gpu->builder, loop_type(share->dtype, 1), share->slot, NULL, false);
}

// Both threads of a pair compute the same, so all end with the same bits.
static void combine_in_warp(Emitter *gpu, Crew crew, const Share *shares, int count) {
    LoopBuilder *builder = &gpu->builder;
    int open = 0;
    for (int distance = 1; distance < WARP && crew_open_if_over(gpu, crew, distance);
         distance *= 2, open++) {
        for (const Share *share = shares; share < shares + count; share++) {
            LoopInst *own = share_value(gpu, share);
            LoopInst *other =
                crew_shuffle(gpu, crew, "bfly", own, entry_word(gpu, (uint32_t)distance));
            loop_store(builder, share->slot, loop_binary(builder, share->combine, own, other),
                       NULL);
        }
    }
    while (open--) loop_close(builder);
}

static LoopInst *exchange_place(Emitter *gpu, const Deal *deal, int number, LoopInst *warp) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *offset = loop_binary(builder, OP_MUL, warp, entry_word(gpu, EXCHANGE_BYTES / WARP));
    return loop_advance(
        builder,
        loop_offset(builder, loop_shared(builder), loop_convert(builder, offset, DTYPE_I64)),
        deal->exchange + ((int64_t)number * EXCHANGE_BYTES));
}

// The first thread of each warp writes its result, and then every warp combines them all.
static void combine_warps(Emitter *gpu, const Deal *deal, const Share *shares, int count) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *thread = entry_thread(gpu), *warp_size = entry_word(gpu, WARP);
    LoopInst *lane = loop_binary(builder, OP_MOD, thread, warp_size);
    loop_open_if(builder, loop_binary(builder, OP_EQ, lane, entry_word(gpu, 0)));
    for (int i = 0; i < count; i++)
        loop_store(
            builder,
            exchange_place(gpu, deal, i, loop_binary(builder, OP_FLOOR_DIV, thread, warp_size)),
            share_value(gpu, &shares[i]), NULL);
    loop_close(builder);
    crew_wait_for_block(gpu);
    Sym warps = sym_div(deal->crew.size, graph_number(gpu->graph, WARP));
    loop_open_if(builder, loop_binary(builder, OP_LT, lane,
                                      loop_convert(builder, emit_sym(gpu, warps), DTYPE_U32)));
    for (int i = 0; i < count; i++)
        loop_store(builder, shares[i].slot,
                   loop_load(builder, loop_type(shares[i].dtype, 1),
                             exchange_place(gpu, deal, i, lane), NULL, false),
                   NULL);
    loop_open_else(builder);
    for (const Share *share = shares; share < shares + count; share++)
        loop_store(builder, share->slot,
                   loop_constant(builder, loop_type(share->dtype, 1),
                                 op_identity(share->combine, share->dtype)),
                   NULL);
    loop_close(builder);
    if (deal->repeats) crew_wait_for_block(gpu);
    combine_in_warp(gpu, (Crew){graph_number(gpu->graph, WARP), deal->crew.lane}, shares, count);
}

void crew_combine(Emitter *gpu, const Deal *deal, const Share *shares, int count) {
    combine_in_warp(gpu, deal->crew, shares, count);
    if (!crew_open_if_over(gpu, deal->crew, WARP)) return;
    combine_warps(gpu, deal, shares, count);
    loop_close(&gpu->builder);
}
