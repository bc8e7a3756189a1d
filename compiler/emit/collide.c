// The two ways in which a GPU's threads update places that may be the same: by atomics, or with a
// warp for each place. That warp sifts all the indices for its own:
//
//     for each stretch of 32 * copies:
//         hits = a bit for each of this thread's that passes
//         while any thread has one:  the body, for the first of them
#include "emit/gpu.h"
#include "emit/sums.h"

#include <string.h>

// Shared memory has no addition of 64 bits, only a loop that retries. So the halves go apart, and
// whoever makes the low one wrap carries into the other.
static void add_in_halves(Emitter *gpu, LoopInst *place, LoopInst *value) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *low = loop_convert(builder, value, DTYPE_U32);
    LoopInst *old =
        loop_ptx(builder, low->type, "atom.shared.add.u32 $0, [$1], $2;", INSTS(place, low));
    LoopInst *sum =
        loop_binary(builder, OP_ADD, value, loop_convert(builder, old, value->type.dtype));
    LoopInst *high = loop_convert(builder, emit_with(builder, OP_SHR, sum, 32), DTYPE_U32);
    loop_open_if(builder, loop_binary(builder, OP_NE, high, entry_word(gpu, 0)));
    loop_ptx(builder, LOOP_VOID, "red.shared.add.u32 [$0+4], $1;", INSTS(place, high));
    loop_close(builder);
}

void emit_atomic(Emitter *gpu, const Deal *deal, LoopInst *place, LoopInst *value) {
    static const char *const names[] = {
        [OP_ADD] = "add", [OP_MINIMUM] = "min", [OP_MAXIMUM] = "max",
        [OP_AND] = "and", [OP_OR] = "or",       [OP_XOR] = "xor"};
    LoopBuilder *builder = &gpu->builder;
    Op op = deal->atomic;
    DType dtype = value->type.dtype;
    int bytes = dtype_bytes(dtype);
    bool shared = !strcmp(deal->space, ".shared"), compares = op == OP_MINIMUM || op == OP_MAXIMUM;
    if (shared) place = entry_shared_address(gpu, place);
    if (shared && op == OP_ADD && bytes == 8) {
        add_in_halves(gpu, place, value);
        return;
    }
    bool is_signed = compares && dtype == dtype_integer(bytes, true);
    const char *type = is_signed ? "s" : compares || op == OP_ADD ? "u" : "b";
    loop_ptx(builder, LOOP_VOID,
             arena_format(builder->arena, "red%s.%s.%s%d [$0], $1;", deal->space, names[op], type,
                          8 * bytes),
             INSTS(place, value));
}

static void enter(Emitter *gpu, const Action *loop, LoopInst *first, LoopInst *offset) {
    LoopBuilder *builder = &gpu->builder;
    emit_bind(gpu, loop->dimensions.items->offset,
              loop_binary(builder, OP_ADD, first, loop_convert(builder, offset, DTYPE_I64)));
}

// Past the `last` offset, that one is tested again.
static LoopInst *find_hits(Emitter *gpu, const Action *loop, LoopInst *first, LoopInst *last,
                           LoopInst *lane) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *none = entry_word(gpu, 0), *hits = none;
    for (uint32_t copy = 0; copy < (uint32_t)loop->copies; copy++) {
        LoopInst *offset = loop_binary(builder, OP_ADD, lane, entry_word(gpu, copy * WARP));
        enter(gpu, loop, first, loop_binary(builder, OP_MINIMUM, offset, last));
        LoopInst *bit =
            loop_where(builder, emit_scalar(gpu, loop->sieve), entry_word(gpu, 1U << copy), none);
        hits = loop_binary(builder, OP_OR, hits, bit);
    }
    return hits;
}

void emit_sieve(Emitter *gpu, const Action *loop) {
    LoopBuilder *builder = &gpu->builder;
    LoopInst *lane = loop_convert(builder, emit_sym(gpu, loop->crew.lane), DTYPE_U32);
    LoopInst *end = emit_sym(gpu, loop->dimensions.items->end), *one = entry_word(gpu, 1);
    LoopInst *stretch = loop_integer(builder, (int64_t)WARP * loop->copies);
    LoopInst *first = loop_open_for(builder, loop_integer(builder, 0), end, stretch);
    LoopInst *count =
        loop_binary(builder, OP_MINIMUM, loop_binary(builder, OP_SUB, end, first), stretch);
    LoopInst *last = loop_binary(builder, OP_SUB, loop_convert(builder, count, DTYPE_U32), one);
    LoopInst *slot = sums_slot(builder, find_hits(gpu, loop, first, last, lane));

    loop_open_repeat(builder);
    LoopInst *hits = loop_load(builder, one->type, slot, NULL, false);
    LoopInst *less = loop_binary(builder, OP_SUB, hits, one);
    LoopInst *rest = loop_binary(builder, OP_AND, hits, less);
    // The zeros below the lowest bit, which are 32 if there is none.
    LoopInst *zeros = loop_binary(builder, OP_XOR, less, rest);
    LoopInst *copy = loop_compute(builder, OP_BIT_COUNT, DTYPE_U32, 1, &zeros);
    LoopInst *own = loop_binary(builder, OP_ADD,
                                loop_binary(builder, OP_MUL, copy, entry_word(gpu, WARP)), lane);
    LoopInst *next = loop_ptx(builder, one->type, "redux.sync.min.u32 $0, $1, -1;", INSTS(own));
    loop_open_if(builder, loop_binary(builder, OP_LT, last, next));
    loop_append(builder, LOOP_BREAK, LOOP_VOID, 0, NULL);
    loop_close(builder);
    loop_store(builder, slot,
               loop_where(builder, loop_binary(builder, OP_EQ, own, next), rest, hits), NULL);
    enter(gpu, loop, first, next);
    emit_actions(gpu, loop->body);
    loop_close(builder);
    loop_close(builder);
}
