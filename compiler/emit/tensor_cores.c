// A tile of a product on the tensor cores. Asynchronous copies keep a few steps ahead of them:
//
//     for each step:
//         wait for this step's copies, and for the block
//         multiply from its buffer, and start the copies into one that is free again
//
// In a buffer, a factor is panels of 64 lines of 64 elements. Lines run the way that they do in
// global memory, and the cores transpose them if need be. A line has eight pieces of 16 bytes, and
// piece `p` of line `l` lies at `p ^ l % 8`, so that the same piece of eight lines is in all the
// banks. Copies write zeros for what is past an edge.
#include "emit/gpu.h"
#include "emit/sums.h"

enum {
    PANEL = 64,
    LINE_BYTES = 2 * PANEL,
    PANEL_BYTES = PANEL * LINE_BYTES,
    PIECES = LINE_BYTES / WIDE_BYTES,
    SLICE = 16, // Terms of one instruction, and the rows that a warp has of it.
    MOST_SUMS = 256,
};

// One thread's copies of a factor.
typedef struct Feed {
    const Factor *factor;
    LoopInst *pointer;    // To its first piece in global memory.
    LoopInst *line_bytes; // From there to the next line.
    int at;               // Where the factor starts in a buffer.
} Feed;

typedef struct Cores {
    Emitter *gpu;
    LoopBuilder *builder;
    const Multiply *m;
    const char *type;
    LoopInst *shared; // As an address in its own space.
    Feed feeds[2];
    int threads, buffer_bytes;
    // A warp's first row and column, and how many bands of 16 rows it has, how far apart.
    LoopInst *first[2];
    int bands, band_gap, columns;
    LoopInst *sums[MOST_SUMS]; // Slots: by band, by eight columns, by eight rows, and by column.
} Cores;

static LoopInst *with(const Cores *w, LoopInst *a, Op op, int64_t b) {
    return emit_with(w->builder, op, a, b);
}

static LoopInst *plus(const Cores *w, LoopInst *a, LoopInst *b) {
    return loop_binary(w->builder, OP_ADD, a, b);
}

// `thread // unit % count`.
static LoopInst *digit(const Cores *w, int unit, int count) {
    return with(w, with(w, entry_thread(w->gpu), OP_FLOOR_DIV, unit), OP_MOD, count);
}

static void run(const Cores *w, const char *text) {
    loop_ptx(w->builder, LOOP_VOID, text, 0, NULL);
}

static LoopInst *place_in_panel(const Cores *w, LoopInst *line, LoopInst *piece) {
    piece = loop_binary(w->builder, OP_XOR, piece, with(w, line, OP_MOD, PIECES));
    return plus(w, with(w, line, OP_MUL, LINE_BYTES), with(w, piece, OP_MUL, WIDE_BYTES));
}

// Copies

static LoopInst *tile_corner(const Cores *w, const Node *read) {
    return emit_address(w->gpu, read->frame->storage,
                        stage_at_start(w->gpu->graph, w->m->stage, read->offset), NULL);
}

static Feed open_feed(const Cores *w, const Factor *factor, int at) {
    LoopBuilder *builder = w->builder;
    const Node *read = factor->parts.items[0];
    int across = factor->deep ? factor->axis : w->m->depth;
    Sym stride = read_stride(w->gpu->graph, read, across);
    LoopInst *pointer = tile_corner(w, read);
    if (factor->copy && factor->copy != read) {
        Sym change = sym_sub(read_stride(w->gpu->graph, factor->copy, across), stride);
        stride =
            graph_name(w->gpu->graph, "stride", sym_add(stride, sym_mul(factor->copied, change)));
        pointer = loop_where(builder, with(w, emit_sym(w->gpu, factor->copied), OP_NE, 0),
                             tile_corner(w, factor->copy), pointer);
        pointer->type = LOOP_POINTER;
    }
    LoopInst *line_bytes = emit_sym(w->gpu, stride);
    LoopInst *line = loop_convert(builder, digit(w, PIECES, w->threads), DTYPE_I64);
    LoopInst *along =
        loop_convert(builder, with(w, digit(w, 1, PIECES), OP_MUL, WIDE_BYTES), DTYPE_I64);
    LoopInst *offset = plus(w, loop_binary(builder, OP_MUL, line, line_bytes), along);
    return (Feed){factor, loop_offset(builder, pointer, offset), line_bytes, at};
}

static LoopInst *extent_of(const Cores *w, int axis) {
    return loop_convert(w->builder, emit_sym(w->gpu, w->m->stage->ranges[axis].extent), DTYPE_I32);
}

// `a - b` in i32.
static LoopInst *less(const Cores *w, LoopInst *a, LoopInst *b) {
    return loop_binary(w->builder, OP_SUB, a, loop_convert(w->builder, b, DTYPE_I32));
}

static void copy_factor(const Cores *w, const Feed *feed, LoopInst *buffer, LoopInst *step) {
    LoopBuilder *builder = w->builder;
    const Factor *factor = feed->factor;
    LoopInst *line = digit(w, PIECES, w->threads), *piece = digit(w, 1, PIECES);
    LoopInst *done = with(w, step, OP_MUL, PANEL), *own = extent_of(w, factor->axis);
    LoopInst *terms = less(w, extent_of(w, w->m->depth), done);
    LoopInst *lines_left = less(w, factor->deep ? own : terms, line);
    LoopInst *bytes_left =
        less(w, with(w, factor->deep ? terms : own, OP_MUL, 2), with(w, piece, OP_MUL, WIDE_BYTES));
    LoopInst *term_bytes = factor->deep ? loop_integer(builder, 2) : feed->line_bytes;
    LoopInst *from = loop_offset(
        builder, feed->pointer,
        loop_binary(builder, OP_MUL, loop_convert(builder, done, DTYPE_I64), term_bytes));
    LoopInst *to = plus(w, buffer, place_in_panel(w, line, piece));
    int gap = w->threads / PIECES, panels = factor->deep ? 1 : factor->size / PANEL;
    for (int l = 0; l < factor->size / panels; l += gap) {
        for (int64_t p = 0; p < panels; p++) {
            LoopInst *bytes =
                with(w, with(w, with(w, bytes_left, OP_SUB, p * LINE_BYTES), OP_MAXIMUM, 0),
                     OP_MINIMUM, WIDE_BYTES);
            bytes = loop_where(builder, with(w, lines_left, OP_LE, l),
                               loop_constant(builder, bytes->type, constant_integer(0)), bytes);
            loop_ptx(
                builder, LOOP_VOID, "cp.async.cg.shared.global [$0], [$1], 16, $2;",
                INSTS(with(w, to, OP_ADD, feed->at + (p * PANEL_BYTES) + ((int64_t)l * LINE_BYTES)),
                      loop_advance(builder, from, p * LINE_BYTES), bytes));
        }
        from = loop_offset(builder, from, with(w, feed->line_bytes, OP_MUL, gap));
    }
}

static LoopInst *buffer_for(const Cores *w, LoopInst *step) {
    return plus(w, w->shared,
                with(w, with(w, step, OP_MOD, w->m->buffers), OP_MUL, w->buffer_bytes));
}

static void copy_step(const Cores *w, LoopInst *step) {
    for (int side = 0; side < 2; side++) copy_factor(w, &w->feeds[side], buffer_for(w, step), step);
    run(w, "cp.async.commit_group;");
}

// Multiplication

// Runs `text` on `count` sums from `first`, which it updates, and on `more` operands after those.
static void accumulate(const Cores *w, const char *text, int first, int count, int more,
                       LoopInst **rest) {
    LoopInst **operands = NEW_ARRAY(w->builder->arena, LoopInst *, count + more);
    for (int i = 0; i < count + more; i++)
        operands[i] = i < count ? loop_load(w->builder, loop_type(DTYPE_F32, 1), w->sums[first + i],
                                            NULL, false)
                                : rest[i - count];
    LoopInst *results =
        loop_ptx(w->builder, loop_type(DTYPE_F32, count), text, count + more, operands);
    results->number = 1;
    for (int i = 0; i < count; i++)
        loop_store(w->builder, w->sums[first + i], loop_lane(w->builder, results, i), NULL);
}

// The warp's 16 rows or columns from `index`, for one slice of terms, as four matrices of 8 by 8.
// Rows take both halves of the 16 first, and columns both halves of the terms.
static LoopInst *load_square(const Cores *w, int side, LoopInst *buffer, int index, int slice) {
    const Feed *feed = &w->feeds[side];
    bool deep = feed->factor->deep;
    LoopInst *own = plus(w, w->first[side], with(w, digit(w, side ? 16 : 8, 2), OP_MUL, 8));
    LoopInst *term = with(w, digit(w, side ? 8 : 16, 2), OP_MUL, 8);
    LoopInst *line = plus(w, deep ? own : term, digit(w, 1, 8));
    LoopInst *piece = with(w, with(w, deep ? term : own, OP_MOD, PANEL), OP_FLOOR_DIV, 8);
    LoopInst *place = place_in_panel(w, line, piece);
    if (!deep)
        place = plus(w, place, with(w, with(w, own, OP_FLOOR_DIV, PANEL), OP_MUL, PANEL_BYTES));
    int64_t along = deep ? slice * SLICE : index, lines = deep ? index : slice * SLICE;
    place = plus(w, buffer, with(w, place, OP_XOR, 2 * along));
    const char *text = arena_format(
        w->builder->arena, "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {$0, $1, $2, $3}, [$4];",
        deep ? "" : ".trans");
    return loop_ptx(w->builder, loop_type(DTYPE_U32, 4), text,
                    INSTS(with(w, place, OP_ADD, feed->at + (lines * LINE_BYTES))));
}

static void multiply_in_warps(const Cores *w, LoopInst *buffer, int slice) {
    const char *text =
        arena_format(w->builder->arena,
                     "mma.sync.aligned.m16n8k16.row.col.f32.%s.%s.f32 {$0, $1, $2, $3}, "
                     "{$8, $9, $10, $11}, {$12, $13}, {$0, $1, $2, $3};",
                     w->type, w->type);
    LoopInst *rows[PANEL / SLICE] = {0}, *columns[PANEL / SLICE] = {0};
    for (int i = 0; i < w->bands; i++) rows[i] = load_square(w, 0, buffer, i * SLICE, slice);
    for (int j = 0; j < w->columns / SLICE; j++)
        columns[j] = load_square(w, 1, buffer, j * SLICE, slice);
    for (int j = 0; j < w->columns / 8; j++)
        for (int i = 0; i < w->bands; i++)
            accumulate(w, text, (i * w->columns / 2) + (4 * j), 4,
                       INSTS(rows[i], loop_lane(w->builder, columns[j / 2], j % 2 * 2),
                             loop_lane(w->builder, columns[j / 2], (j % 2 * 2) + 1)));
}

// What tells `wgmma` where a slice of a factor is, from row or column `index` on. Its fields are in
// units of 16 bytes: the address, how far it is to the next panel, and to the next eight lines.
static LoopInst *describe(const Cores *w, int side, LoopInst *buffer, int index, int slice) {
    const uint64_t swizzled = 1ULL << 62;
    const uint64_t layout =
        swizzled | (uint64_t)(8 * LINE_BYTES / 16) << 32 | (PANEL_BYTES / 16) << 16;
    const Feed *feed = &w->feeds[side];
    LoopInst *panel = with(w, with(w, w->first[side], OP_FLOOR_DIV, PANEL), OP_MUL, PANEL_BYTES);
    LoopInst *place = with(w, with(w, plus(w, buffer, panel), OP_MOD, 1 << 18), OP_FLOOR_DIV, 16);
    int further =
        feed->at + (index * LINE_BYTES) + (slice * SLICE * (feed->factor->deep ? 2 : LINE_BYTES));
    place = loop_convert(w->builder, with(w, place, OP_ADD, further / 16), DTYPE_U64);
    return with(w, place, OP_OR, (int64_t)layout);
}

static void multiply_in_groups(const Cores *w, LoopInst *buffer) {
    enum { SLICES = PANEL / SLICE };
    int count = w->columns / 2;
    Text text = {.arena = w->builder->arena};
    for (int slice = 0; slice < SLICES; slice++) {
        text_print(&text, "%swgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%s {$0",
                   slice ? "\n\t" : "", w->columns, w->type, w->type);
        for (int i = 1; i < count; i++) text_print(&text, ", $%d", i);
        text_print(&text, "}, $%d, $%d, 1, 1, 1, %d, %d;", 2 * (count + slice),
                   (2 * (count + slice)) + 1, !w->m->factors[0].deep, !w->m->factors[1].deep);
    }
    run(w, "wgmma.fence.sync.aligned;");
    for (int band = 0; band < w->bands; band++) {
        LoopInst *descriptors[2 * SLICES];
        for (int i = 0; i < 2 * SLICES; i++)
            descriptors[i] = describe(w, i % 2, buffer, i % 2 ? 0 : band * PANEL, i / 2);
        accumulate(w, text_string(&text), band * count, count, COUNT_OF(descriptors), descriptors);
    }
    run(w, "wgmma.commit_group.sync.aligned;");
}

static void take_step(const Cores *w, LoopInst *step, int ahead) {
    Arena *arena = w->builder->arena;
    bool in_groups = w->m->engine == ENGINE_WGMMA;
    run(w, arena_format(arena, "cp.async.wait_group %d;", ahead - 1));
    if (in_groups) run(w, "fence.proxy.async.shared::cta;");
    crew_barrier(w->gpu, w->gpu->entry->launch->team);
    LoopInst *buffer = buffer_for(w, step);
    if (in_groups)
        multiply_in_groups(w, buffer);
    else
        multiply_in_warps(w, buffer, 0);
    copy_step(w, with(w, step, OP_ADD, ahead));
    if (in_groups) run(w, arena_format(arena, "wgmma.wait_group.sync.aligned %d;", w->m->lag));
    for (int slice = 1; slice < PANEL / SLICE && !in_groups; slice++)
        multiply_in_warps(w, buffer, slice);
}

// Of each 8 by 8 sums, a thread has two neighbours in a row.
static void store_sums(const Cores *w) {
    LoopBuilder *builder = w->builder;
    const Node *place = w->m->stage->outputs.items->place;
    int64_t pitch = (int64_t)place->frame->strides[0]->constant, size = dtype_bytes(place->dtype);
    LoopInst *row = plus(w, w->first[0], digit(w, 4, 8));
    LoopInst *column = plus(w, w->first[1], with(w, digit(w, 1, 4), OP_MUL, 2));
    LoopInst *offset = plus(w, with(w, row, OP_MUL, pitch), with(w, column, OP_MUL, size));
    LoopInst *corner = loop_offset(builder, emit_pointer(w->gpu, place->frame->storage),
                                   loop_convert(builder, offset, DTYPE_I64));
    int each = w->columns / 2;
    for (int i = 0; i < w->bands * each; i += 2) {
        LoopInst *pair[2];
        for (int k = 0; k < 2; k++)
            pair[k] = loop_load(builder, loop_type(DTYPE_F32, 1), w->sums[i + k], NULL, false);
        int64_t down = (i / each * w->band_gap) + (i % 4 * 4), across = i % each / 4 * 8;
        loop_store(builder, loop_advance(builder, corner, (down * pitch) + (across * size)),
                   loop_join(builder, 2, pair), NULL);
    }
}

static void find_share(Cores *w) {
    const Factor *rows = &w->m->factors[0], *columns = &w->m->factors[1];
    int unit = engine_threads(w->m->engine), height = rows->size / rows->workers;
    w->threads = unit * rows->workers * columns->workers;
    w->band_gap = unit == WARP ? SLICE : PANEL, w->bands = height / w->band_gap;
    w->columns = columns->size / columns->workers;
    w->first[0] = plus(w, with(w, digit(w, unit * columns->workers, rows->workers), OP_MUL, height),
                       with(w, digit(w, WARP, unit / WARP), OP_MUL, SLICE));
    w->first[1] = with(w, digit(w, unit, columns->workers), OP_MUL, w->columns);
}

void emit_tensor_cores(Emitter *gpu, const Multiply *m) {
    LoopBuilder *builder = &gpu->builder;
    Cores w = {gpu, builder, m, .type = dtype_name(m->factors[0].parts.items[0]->dtype)};
    w.shared = loop_convert(builder, entry_shared_address(gpu, loop_shared(builder)), DTYPE_U32);
    find_share(&w);
    for (int side = 0; side < 2; side++) {
        const Factor *factor = &m->factors[side];
        w.feeds[side] = open_feed(&w, factor, w.buffer_bytes);
        w.buffer_bytes += multiply_bytes(m, factor, factor->parts.items[0]);
    }
    int ahead = m->buffers - 1 - m->lag;
    copy_step(&w, entry_open_count(gpu, entry_word(gpu, (uint32_t)ahead)));
    loop_close(builder);
    for (int i = 0; i < w.bands * w.columns / 2; i++)
        w.sums[i] =
            sums_slot(builder, loop_constant(builder, loop_type(DTYPE_F32, 1), constant_float(0)));
    LoopInst *terms = loop_convert(builder, extent_of(&w, m->depth), DTYPE_U32);
    LoopInst *steps = with(&w, with(&w, terms, OP_ADD, PANEL - 1), OP_FLOOR_DIV, PANEL);
    take_step(&w, entry_open_count(gpu, steps), ahead);
    loop_close(builder);
    if (m->lag) run(&w, "wgmma.wait_group.sync.aligned 0;");
    run(&w, "cp.async.wait_group 0;");
    crew_barrier(gpu, gpu->entry->launch->team);
    store_sums(&w);
}
