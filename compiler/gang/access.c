// Widens loads and stores, by where the lanes' addresses lie:
//
//     all the same            a scalar           an iteration's own    a vector, with no mask
//     side by side            a vector           a few apart           a longer vector, shuffled
//     likewise, backward      and a shuffle      anywhere else         a gather or a scatter
#include "gang/widener.h"

enum { MAX_SHUFFLED_STEP = 4 };

typedef struct Access {
    Wide pointer;
    DType dtype; // In memory, where a bool is a byte, or in a variable a mask.
    int size;
    bool owned;   // Each lane's element is its own even while it is idle.
    bool safe;    // The elements of idle lanes may be read.
    int64_t step; // From lane to lane, in elements; 0 unless that is a constant.
} Access;

static Access access_of(Widener *w, const LoopInst *pointer, DType dtype) {
    Access access = {wide_of(w, pointer), dtype == DTYPE_BOOL ? DTYPE_U8 : dtype,
                     .size = dtype_bytes(dtype)};
    const LoopInst *root = private_root(&w->traits, pointer);
    if (root && trait_of(&w->traits, root)->varies) {
        if (dtype == DTYPE_BOOL)
            access.dtype = lane_dtype(w), access.size = dtype_bytes(access.dtype);
        access.owned = !access.pointer.stride && !access.pointer.vectors.of[0];
        access.pointer.stride = wide_arithmetic(w, OP_ADD, access.pointer.stride,
                                                loop_integer(w->builder, access.size));
    }
    const LoopInst *stride = access.pointer.stride;
    if (stride && stride->kind == LOOP_CONSTANT && !access.pointer.vectors.of[0] &&
        stride->constant.integer % access.size == 0)
        access.step = (int64_t)stride->constant.integer / access.size;
    return access;
}

// The address of one lane, leaving out what the pointer has in vectors.
static LoopInst *lane_address(Widener *w, const Access *access, int lane) {
    LoopInst *bytes =
        wide_arithmetic(w, OP_MUL, access->pointer.stride, loop_integer(w->builder, lane));
    return bytes && lane ? loop_offset(w->builder, access->pointer.scalar, bytes)
                         : access->pointer.scalar;
}

// What each lane of a copy adds to the address of its first.
static LoopInst *lane_offsets(Widener *w, const Access *access, int copy) {
    LoopType type = loop_type(DTYPE_I64, w->lanes);
    LoopInst *even =
        wide_arithmetic(w, OP_MUL, loop_lanes(w->builder, type), access->pointer.stride);
    LoopInst *offsets = wide_arithmetic(w, OP_ADD, access->pointer.vectors.of[copy], even);
    return offsets ? offsets : loop_constant(w->builder, type, constant_integer(0));
}

// Every `step`th lane of `vector`, from the end if that is negative.
static LoopInst *pick(Widener *w, LoopInst *vector, int64_t step) {
    if (!vector || step == 1) return vector;
    int picks[MAX_LANES];
    for (int i = 0; i < w->lanes; i++) picks[i] = (int)step * (step < 0 ? i + 1 - w->lanes : i);
    return loop_shuffle(w->builder, vector, NULL, w->lanes, picks);
}

static LoopInst *lowest_address(Widener *w, const Access *access, int copy) {
    return lane_address(w, access, copy * w->lanes + (access->step < 0 ? w->lanes - 1 : 0));
}

static LoopInst *load_copy(Widener *w, const Access *access, int copy) {
    LoopInst *active = access->owned || access->safe ? NULL : region_condition(w, copy);
    int64_t span = access->step == -1 ? 1 : access->step;
    if (span < 1 || span > (active ? 1 : MAX_SHUFFLED_STEP))
        return loop_gather(w->builder, access->dtype, lane_address(w, access, copy * w->lanes),
                           lane_offsets(w, access, copy), active);
    LoopType type = loop_type(access->dtype, (w->lanes - 1) * (int)span + 1);
    return pick(w,
                loop_load(w->builder, type, lowest_address(w, access, copy),
                          pick(w, active, access->step), false),
                access->step);
}

static LoopInst *from_stored(Widener *w, LoopInst *vector, DType dtype) {
    bool mask = dtype == DTYPE_BOOL && vector->type.dtype != DTYPE_U8;
    return mask ? lane_condition(w, vector) : loop_convert(w->builder, vector, dtype);
}

static LoopInst *to_stored(Widener *w, LoopInst *vector, DType dtype) {
    bool mask = vector->type.dtype == DTYPE_BOOL && dtype != DTYPE_U8;
    return mask ? lane_bits(w, vector) : loop_convert(w->builder, vector, dtype);
}

Wide widen_load(Widener *w, const LoopInst *load) {
    Access access = access_of(w, load->operands[0], load->type.dtype);
    if (!access.pointer.stride && !access.pointer.vectors.of[0])
        return (Wide){loop_load(w->builder, load->type, access.pointer.scalar, NULL, false)};
    access.safe = load->safe && w->whole && !access.pointer.vectors.of[0];
    Wide result = {0};
    EACH_COPY (c, w)
        result.vectors.of[c] = from_stored(w, load_copy(w, &access, c), load->type.dtype);
    return result;
}

static void store_copy(Widener *w, const Access *access, int copy, LoopInst *value,
                       LoopInst *active) {
    LoopBuilder *builder = w->builder;
    if (access->step != 1 && access->step != -1) {
        loop_scatter(builder, lane_address(w, access, copy * w->lanes),
                     lane_offsets(w, access, copy), value, active);
        return;
    }
    LoopInst *address = lowest_address(w, access, copy);
    if (access->owned && active) {
        value = loop_where(builder, active, value,
                           loop_load(builder, value->type, address, NULL, false));
        active = NULL;
    }
    loop_store(builder, address, pick(w, value, access->step), pick(w, active, access->step));
}

static void store_copies(Widener *w, const Access *access, Vectors values, bool masked) {
    EACH_COPY (c, w)
        store_copy(w, access, c, to_stored(w, values.of[c], access->dtype),
                   masked ? region_condition(w, c) : NULL);
}

static bool masks_are_slow(const Widener *w, const Access *access) {
    int narrowest = w->target->masked_bytes;
    return w->target->tuning.slow_masked_stores || !narrowest || access->size < narrowest;
}

void widen_store(Widener *w, const LoopInst *store) {
    LoopBuilder *builder = w->builder;
    const Trait *t = trait_of(&w->traits, store);
    Access access = access_of(w, store->operands[0], store->operands[1]->type.dtype);
    if (!t->varies) {
        loop_store(builder, access.pointer.scalar, wide_of(w, store->operands[1]).scalar, NULL);
        return;
    }
    Vectors values = wide_vectors(w, store->operands[1]);
    bool masked = access.owned ? t->masked : !w->region->full;
    if (!masked || access.owned || !masks_are_slow(w, &access)) {
        store_copies(w, &access, values, masked);
        return;
    }
    // Neighbours often take the same path, and then need no mask.
    loop_open_if(builder, mask_any(w, mask_not(w, region_mask(w, w->region))));
    store_copies(w, &access, values, true);
    loop_open_else(builder);
    store_copies(w, &access, values, false);
    loop_close(builder);
}
