// One round of a scan on a GPU. Each level scans the totals of the one below, and then every point
// takes in what came before it:
//
//     a thread's points in a step      in order
//     the threads of a warp            five shuffles
//     the steps                        in order
//     the warps                        through shared memory
//     the rounds, or else the parts    through `carry`, or through the board
//
// The board is a tree with 32 branches at each level. A part posts its total, and the last of 32
// posts theirs a level up. What precedes a part is then up to 31 entries of each level, always
// grouped alike. Parts are numbered as their blocks start, so none waits for one that has not.
//
// A scan has no identity. Past the end of a row is junk, which reaches only what follows it.
#include "emit/gpu.h"
#include "emit/sums.h"

#include <assert.h>

enum { WORD = 8, TICKET_SEAT = WARP - 2, BEFORE_SEAT = WARP - 1 };

// Members that count only where `present` is true, or everywhere if that is NULL. With no members
// it counts nowhere.
typedef struct Maybe {
    Members members;
    LoopInst *present;
} Maybe;

typedef struct Scanner {
    Emitter *gpu;
    LoopBuilder *builder;
    const Round *round;
    int count;      // Of members.
    LoopInst *lane; // Among the threads that the crew has in this warp,
    LoopInst *base; // the first of which is this one of the warp.
} Scanner;

#define EACH_MEMBER(m, w) for (int m = 0; m < (w)->count; m++)

static LoopInst *word_of(Emitter *gpu, Sym sym) {
    return loop_convert(&gpu->builder, emit_sym(gpu, sym), DTYPE_U32);
}

static LoopInst *with(const Scanner *w, Op op, LoopInst *value, int64_t number) {
    return emit_with(w->builder, op, value, number);
}

static LoopInst *is_positive(const Scanner *w, LoopInst *value) { return with(w, OP_NE, value, 0); }

static Members choose(const Scanner *w, LoopInst *condition, Members chosen, const Members *other) {
    for (int m = 0; condition && m < w->count; m++)
        chosen.of[m] = loop_where(w->builder, condition, chosen.of[m], other->of[m]);
    return chosen;
}

static Maybe join(const Scanner *w, const Maybe *early, Maybe late) {
    if (!early->members.of[0] || !late.members.of[0]) return late.members.of[0] ? late : *early;
    Members both = scan_combine(w->builder, w->round->stage, &early->members, late.members);
    both = choose(w, late.present, choose(w, early->present, both, &late.members), &early->members);
    bool may_lack = early->present && late.present;
    return (Maybe){both,
                   may_lack ? loop_binary(w->builder, OP_OR, early->present, late.present) : NULL};
}

static Members after(const Scanner *w, const Maybe *early, Members late) {
    return join(w, early, (Maybe){late}).members;
}

// Memory

static DType member_dtype(const Scanner *w, int m) {
    return stage_member(w->round->stage, m)->dtype;
}

// Narrow members are kept as their bits, as a deal keeps them.
static LoopInst *load(const Scanner *w, LoopInst *place, DType dtype) {
    int bytes = dtype_bytes(dtype);
    LoopType type = loop_type(bytes < 4 ? dtype_integer(bytes, false) : dtype, 1);
    LoopInst *value = loop_load(w->builder, type, place, NULL, false);
    return bytes < 4 ? loop_from_word(w->builder, value, dtype) : value;
}

static void store(const Scanner *w, LoopInst *place, LoopInst *value) {
    assert(value);
    int bytes = dtype_bytes(value->type.dtype);
    if (bytes < 4) value = loop_to_word(w->builder, value, dtype_integer(bytes, false));
    loop_store(w->builder, place, value, NULL);
}

static Members load_all(const Scanner *w, LoopInst *first, int64_t stride) {
    Members values = {0};
    EACH_MEMBER (m, w)
        values.of[m] = load(w, loop_advance(w->builder, first, m * stride), member_dtype(w, m));
    return values;
}

static void store_all(const Scanner *w, LoopInst *first, int64_t stride, const Members *values) {
    EACH_MEMBER (m, w) store(w, loop_advance(w->builder, first, m * stride), values->of[m]);
}

static LoopInst *held_place(const Scanner *w, int m, int point) {
    return loop_advance(w->builder, emit_pointer(w->gpu, w->round->held[m]),
                        (int64_t)point * dtype_bytes(member_dtype(w, m)));
}

// The first member's word in shared memory for this `seat`, a u32.
static LoopInst *seat_of(Emitter *gpu, const Round *round, LoopInst *seat) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *offset = loop_binary(builder, OP_MUL, seat, entry_word(gpu, WORD));
    return loop_offset(builder, loop_advance(builder, loop_shared(builder), round->exchange),
                       loop_convert(builder, offset, DTYPE_I64));
}

// A warp

static Members from_lane(const Scanner *w, Members values, LoopInst *lane) {
    LoopInst *source = loop_binary(w->builder, OP_ADD, w->base, lane);
    EACH_MEMBER (m, w)
        values.of[m] = crew_shuffle(w->gpu, w->round->crew, "idx", values.of[m], source);
    return values;
}

// What the lane has that is `distance` before `lane`, if there is one.
static Maybe from_before(const Scanner *w, Members values, LoopInst *lane, int distance) {
    LoopInst *source = with(w, OP_SUB, with(w, OP_MAXIMUM, lane, distance), distance);
    LoopInst *least = entry_word(w->gpu, (uint32_t)distance);
    return (Maybe){from_lane(w, values, source), loop_binary(w->builder, OP_LE, least, lane)};
}

// The same for each thread's own lane. It may name another crew's thread, unless they can diverge.
static Maybe from_below(const Scanner *w, Members values, int distance) {
    Crew crew = w->round->crew;
    if (w->gpu->entry->launch->diverges && sym_range(crew.size).low < WARP)
        return from_before(w, values, w->lane, distance);
    LoopInst *gap = entry_word(w->gpu, (uint32_t)distance);
    EACH_MEMBER (m, w) values.of[m] = crew_shuffle(w->gpu, crew, "up", values.of[m], gap);
    return (Maybe){values, loop_binary(w->builder, OP_LE, gap, w->lane)};
}

static Members scan_lanes(const Scanner *w, Members values, Int128 lanes) {
    for (int distance = 1; distance < lanes && distance < WARP; distance *= 2) {
        Maybe early = from_below(w, values, distance);
        values = after(w, &early, values);
    }
    return values;
}

// The board. Each word has 32 bits of a member, under a bit that says that they are there.

static LoopInst *board_address(Emitter *gpu, const Node *word) {
    return emit_address(gpu, word->frame->storage, word->offset, NULL);
}

static LoopInst *entry_at(const Scanner *w, LoopInst *number) {
    LoopInst *offset =
        with(w, OP_MUL, loop_convert(w->builder, number, DTYPE_I64), 2L * WORD * w->count);
    return loop_offset(w->builder, board_address(w->gpu, w->round->board), offset);
}

static void post(const Scanner *w, LoopInst *entry, const Members *values) {
    EACH_MEMBER (m, w) {
        LoopInst *bits = loop_to_word(w->builder, values->of[m], DTYPE_U64);
        for (int half = 0; 4 * half < dtype_bytes(member_dtype(w, m)); half++)
            loop_ptx(w->builder, LOOP_VOID, "st.relaxed.gpu.global.u64 [$0], $1;",
                     INSTS(loop_advance(w->builder, entry, (2L * m + half) * WORD),
                           with(w, OP_OR, with(w, OP_SHR, bits, 32L * half), 1L << 32)));
    }
}

static LoopInst *await_word(const Scanner *w, LoopInst *place) {
    LoopBuilder *builder = w->builder;
    LoopType type = loop_type(DTYPE_U64, 1);
    LoopInst *slot = loop_slot(builder, WORD);
    loop_open_repeat(builder);
    LoopInst *word = loop_ptx(builder, type, "ld.relaxed.gpu.global.u64 $0, [$1];", INSTS(place));
    loop_store(builder, slot, word, NULL);
    loop_open_if(builder, is_positive(w, word));
    loop_append(builder, LOOP_BREAK, LOOP_VOID, 0, NULL);
    loop_close(builder);
    loop_close(builder);
    return with(w, OP_AND, loop_load(builder, type, slot, NULL, false), UINT32_MAX);
}

static Members await(const Scanner *w, LoopInst *entry) {
    Members values = {0};
    EACH_MEMBER (m, w) {
        LoopInst *place = loop_advance(w->builder, entry, 2L * m * WORD);
        LoopInst *bits = await_word(w, place);
        if (dtype_bytes(member_dtype(w, m)) == WORD) {
            LoopInst *high = await_word(w, loop_advance(w->builder, place, WORD));
            bits = loop_binary(w->builder, OP_OR, bits, with(w, OP_SHL, high, 32));
        }
        values.of[m] = loop_from_word(w->builder, bits, member_dtype(w, m));
    }
    return values;
}

static LoopInst *slot_of(const Scanner *w, const Members *values) {
    LoopInst *slot = loop_slot(w->builder, (int64_t)WORD * w->count);
    store_all(w, slot, WORD, values);
    return slot;
}

// What the `place` entries before the one numbered `own` come to.
static Maybe await_siblings(const Scanner *w, LoopInst *own, LoopInst *place, const Members *junk) {
    LoopBuilder *builder = w->builder;
    LoopInst *slot = slot_of(w, junk);
    loop_open_if(builder, loop_binary(builder, OP_LT, w->lane, place));
    LoopInst *first = loop_binary(builder, OP_SUB, own, place);
    Members found = await(w, entry_at(w, loop_binary(builder, OP_ADD, first, w->lane)));
    store_all(w, slot, WORD, &found);
    loop_close(builder);
    return from_before(w, scan_lanes(w, load_all(w, slot, WORD), WARP), place, 1);
}

// One warp posts the block's `total`, and finds what the parts before come to, if there are any.
static Members look_back(const Scanner *w, const Members *total) {
    LoopBuilder *builder = w->builder;
    Emitter *gpu = w->gpu;
    LoopInst *part = word_of(gpu, w->round->part), *parts = word_of(gpu, w->round->parts);
    LoopInst *posted = slot_of(w, total), *before = slot_of(w, total);
    LoopInst *start = sums_slot(builder, entry_word(gpu, 0)), *step = loop_integer(builder, 5);
    LoopInst *shift = loop_convert(
        builder, loop_open_for(builder, loop_integer(builder, 0), loop_integer(builder, 32), step),
        DTYPE_U32);
    LoopInst *number = loop_binary(builder, OP_SHR, part, shift);
    LoopInst *mask = with(w, OP_SUB, loop_binary(builder, OP_SHL, entry_word(gpu, 1), shift), 1);
    LoopInst *below = loop_binary(builder, OP_AND, part, mask), *first = load(w, start, DTYPE_U32);
    LoopInst *own = loop_binary(builder, OP_ADD, first, number);
    Members value = load_all(w, posted, WORD);
    loop_open_if(builder, loop_binary(builder, OP_AND, loop_binary(builder, OP_EQ, below, mask),
                                      with(w, OP_EQ, w->lane, 0)));
    post(w, entry_at(w, own), &value);
    loop_close(builder);
    loop_open_if(builder, with(w, OP_EQ, number, 0));
    loop_append(builder, LOOP_BREAK, LOOP_VOID, 0, NULL);
    loop_close(builder);

    Maybe siblings = await_siblings(w, own, with(w, OP_AND, number, WARP - 1), &value);
    value = after(w, &siblings, value);
    store_all(w, posted, WORD, &value);
    value = join(w, &siblings, (Maybe){load_all(w, before, WORD), is_positive(w, below)}).members;
    store_all(w, before, WORD, &value);
    store(w, start,
          loop_binary(builder, OP_ADD, first, loop_binary(builder, OP_SHR, parts, shift)));
    loop_close(builder);
    return load_all(w, before, WORD);
}

static void open_if_parted(Emitter *gpu, const Round *round) {
    LoopBuilder *builder = &gpu->builder;
    loop_open_if(builder, loop_binary(builder, OP_LT, loop_integer(builder, 1),
                                      emit_sym(gpu, round->parts)));
}

void emit_ticket(Emitter *gpu, const Action *ticket) {
    LoopBuilder *builder = &gpu->builder;
    LoopType type = loop_type(DTYPE_U32, 1);
    LoopInst *zero = entry_word(gpu, 0), *slot = sums_slot(builder, zero);
    LoopInst *seat = seat_of(gpu, ticket->round, entry_word(gpu, TICKET_SEAT));
    open_if_parted(gpu, ticket->round);
    loop_open_if(builder, loop_binary(builder, OP_EQ, entry_thread(gpu), zero));
    loop_store(builder, seat,
               loop_ptx(builder, type, "atom.global.add.u32 $0, [$1], 1;",
                        INSTS(board_address(gpu, ticket->value))),
               NULL);
    loop_close(builder);
    crew_wait_for_block(gpu);
    loop_store(builder, slot, loop_load(builder, type, seat, NULL, false), NULL);
    loop_close(builder);
    emit_bind(gpu, ticket->variable,
              loop_convert(builder, loop_load(builder, type, slot, NULL, false), DTYPE_I64));
}

// The levels above a warp. Each returns what comes before, and may widen `total`.

static Maybe scan_warps(const Scanner *w, Members *total) {
    LoopBuilder *builder = w->builder;
    Emitter *gpu = w->gpu;
    const Round *round = w->round;
    if (sym_range(round->crew.size).high <= WARP) return (Maybe){0};
    LoopInst *warp = with(w, OP_FLOOR_DIV, word_of(gpu, round->crew.lane), WARP);
    LoopInst *before = slot_of(w, total), *all = slot_of(w, total);
    crew_open_if_over(gpu, round->crew, WARP);
    loop_open_if(builder, with(w, OP_EQ, w->lane, 0));
    store_all(w, seat_of(gpu, round, warp), EXCHANGE_BYTES, total);
    loop_close(builder);
    crew_wait_for_block(gpu);
    LoopInst *last =
        with(w, OP_SUB, with(w, OP_FLOOR_DIV, word_of(gpu, round->crew.size), WARP), 1);
    LoopInst *seat = seat_of(gpu, round, loop_binary(builder, OP_MINIMUM, w->lane, last));
    Members sums = load_all(w, seat, EXCHANGE_BYTES);
    if (round->repeats) crew_wait_for_block(gpu);
    sums = scan_lanes(w, sums, sym_range(round->crew.size).high / WARP);
    Members earlier = from_before(w, sums, warp, 1).members, whole = from_lane(w, sums, last);
    store_all(w, before, WORD, &earlier), store_all(w, all, WORD, &whole);
    loop_close(builder);
    *total = load_all(w, all, WORD);
    return (Maybe){load_all(w, before, WORD), is_positive(w, warp)};
}

static Maybe scan_rounds(const Scanner *w, Members total) {
    LoopBuilder *builder = w->builder;
    const Round *round = w->round;
    if (!round->carry) return (Maybe){0};
    LoopInst *carry = emit_pointer(w->gpu, round->carry);
    Maybe before = {load_all(w, carry, WORD), is_positive(w, emit_sym(w->gpu, round->begun))};
    if (output_rounds(round->stage->outputs.items)) {
        LoopInst *lost = loop_advance(builder, carry, WORD);
        total = after(w, &(Maybe){load_all(w, lost, WORD), before.present}, total);
        LoopInst *none =
            loop_constant(builder, loop_type(member_dtype(w, 0), 1), constant_float(-0.0));
        LoopInst *loss = sums_rounding_loss(builder, before.members.of[0], total.of[0]);
        store(w, lost, loop_where(builder, before.present, loss, none));
    }
    total = after(w, &before, total);
    store_all(w, carry, WORD, &total);
    return before;
}

// `rounds` is what comes before in a row of one part.
static Maybe scan_parts(const Scanner *w, const Members *total, const Maybe *rounds) {
    LoopBuilder *builder = w->builder;
    Emitter *gpu = w->gpu;
    const Round *round = w->round;
    if (!round->board) return *rounds;
    LoopInst *slot = slot_of(w, rounds->present ? &rounds->members : total);
    LoopInst *seat = seat_of(gpu, round, entry_word(gpu, BEFORE_SEAT));
    open_if_parted(gpu, round);
    loop_open_if(builder, with(w, OP_LT, entry_thread(gpu), WARP));
    Members before = look_back(w, total);
    loop_open_if(builder, with(w, OP_EQ, w->lane, 0));
    store_all(w, seat, EXCHANGE_BYTES, &before);
    loop_close(builder);
    loop_close(builder);
    crew_wait_for_block(gpu);
    before = load_all(w, seat, EXCHANGE_BYTES);
    store_all(w, slot, WORD, &before);
    loop_close(builder);
    Sym begun = round->carry ? sym_add(round->part, round->begun) : round->part;
    return (Maybe){load_all(w, slot, WORD), is_positive(w, emit_sym(gpu, begun))};
}

void emit_round(Emitter *gpu, const Round *round) {
    LoopBuilder *builder = &gpu->builder;
    Scanner w = {gpu, builder, round, .count = stage_members(round->stage)};
    w.lane = with(&w, OP_AND, word_of(gpu, round->crew.lane), WARP - 1);
    w.base = loop_binary(builder, OP_SUB, with(&w, OP_AND, entry_thread(gpu), WARP - 1), w.lane);
    LoopInst *last =
        with(&w, OP_SUB, with(&w, OP_MINIMUM, word_of(gpu, round->crew.size), WARP), 1);
    int width = round->width, points = round->steps * width;
    Members *values = NEW_ARRAY(builder->arena, Members, points);
    Maybe *before = NEW_ARRAY(builder->arena, Maybe, round->steps), total = {0};
    for (int i = 0; i < points; i++) {
        EACH_MEMBER (m, &w) values[i].of[m] = load(&w, held_place(&w, m, i), member_dtype(&w, m));
        if (i % width) values[i] = scan_combine(builder, round->stage, &values[i - 1], values[i]);
        if ((i + 1) % width) continue;
        Members sums = scan_lanes(&w, values[i], sym_range(round->crew.size).high);
        before[i / width] = join(&w, &total, from_below(&w, sums, 1));
        total = (Maybe){after(&w, &total, from_lane(&w, sums, last))};
    }
    Maybe warps = scan_warps(&w, &total.members), rounds = scan_rounds(&w, total.members);
    Maybe parts = scan_parts(&w, &total.members, &rounds), outer = join(&w, &parts, warps);
    for (int i = 0; i < points; i++) {
        if (i % width == 0) before[i / width] = join(&w, &outer, before[i / width]);
        Members results = after(&w, &before[i / width], values[i]);
        EACH_MEMBER (m, &w) store(&w, held_place(&w, m, i), results.of[m]);
    }
}
