// The masks that say which lanes are active. Each region keeps its own in slots, since a jump or a
// failure takes lanes out of all the regions that it leaves.
//
// Without mask registers, a mask is a vector of -1s and 0s as wide as the data. LLVM would pack
// bools into something narrower wherever they pass from one block to another.
#include "gang/widener.h"

DType lane_dtype(const Widener *w) {
    int bytes = w->target->vector_bits / 8 / w->lanes;
    return dtype_integer(bytes < 8 ? bytes : 8, true);
}

static LoopType mask_type(const Widener *w) {
    bool registers = w->target->masked_bytes == 1 && w->lanes >= 8;
    return loop_type(registers ? DTYPE_BOOL : lane_dtype(w), w->lanes);
}

static LoopInst *lane_constant(Widener *w, int value) {
    return loop_constant(w->builder, loop_type(lane_dtype(w), w->lanes), constant_integer(value));
}

LoopInst *lane_condition(Widener *w, LoopInst *bits) {
    if (bits->type.dtype == DTYPE_BOOL) return bits;
    return loop_binary(w->builder, OP_LT, bits, lane_constant(w, 0));
}

LoopInst *lane_bits(Widener *w, LoopInst *condition) {
    return loop_where(w->builder, condition, lane_constant(w, -1), lane_constant(w, 0));
}

Vectors mask_from(Widener *w, Vectors condition) {
    if (mask_type(w).dtype == DTYPE_BOOL) return condition;
    EACH_COPY (c, w) condition.of[c] = lane_bits(w, condition.of[c]);
    return condition;
}

Vectors mask_and(Widener *w, Vectors a, Vectors b) {
    EACH_COPY (c, w) a.of[c] = loop_binary(w->builder, OP_AND, a.of[c], b.of[c]);
    return a;
}

Vectors mask_or(Widener *w, Vectors a, Vectors b) {
    EACH_COPY (c, w) a.of[c] = loop_binary(w->builder, OP_OR, a.of[c], b.of[c]);
    return a;
}

Vectors mask_not(Widener *w, Vectors mask) {
    EACH_COPY (c, w)
        mask.of[c] = loop_compute(w->builder, OP_NOT, mask_type(w).dtype, 1, &mask.of[c]);
    return mask;
}

LoopInst *mask_any(Widener *w, Vectors mask) {
    LoopInst *all = mask.of[0];
    for (int c = 1; c < w->copies; c++) all = loop_binary(w->builder, OP_OR, all, mask.of[c]);
    return loop_any(w->builder, lane_condition(w, all));
}

LoopInst *mask_first(Widener *w, Vectors mask) {
    LoopBuilder *builder = w->builder;
    LoopInst *first = loop_integer(builder, 0), *lanes = loop_integer(builder, w->lanes);
    for (int c = w->copies - 1; c >= 0; c--) {
        LoopInst *own = LOOP_APPEND(builder, LOOP_FIRST, loop_type(DTYPE_I64, 1),
                                    lane_condition(w, mask.of[c]));
        first = loop_where(builder, loop_binary(builder, OP_LT, own, lanes), own,
                           loop_binary(builder, OP_ADD, first, lanes));
    }
    return first;
}

Vectors mask_below(Widener *w, LoopInst *count) {
    LoopBuilder *builder = w->builder;
    LoopType type = loop_type(lane_dtype(w), w->lanes);
    count = loop_binary(builder, OP_MINIMUM, count, loop_integer(builder, w->lanes * w->copies));
    Vectors below;
    EACH_COPY (c, w) {
        LoopInst *left = loop_binary(builder, OP_SUB, count, loop_integer(builder, c * w->lanes));
        below.of[c] = loop_binary(builder, OP_LT, loop_lanes(builder, type),
                                  loop_convert(builder, left, type.dtype));
    }
    return mask_from(w, below);
}

static void region_set(Widener *w, Region *region, Vectors mask) {
    EACH_COPY (c, w) loop_store(w->builder, region->slots.of[c], mask.of[c], NULL);
    region->full = false;
}

void region_enter(Widener *w, Region *region, Vectors mask) {
    *region = (Region){w->region};
    LoopType type = mask_type(w);
    int bytes = type.dtype == DTYPE_BOOL ? w->lanes / 8 : w->lanes * dtype_bytes(type.dtype);
    EACH_COPY (c, w) region->slots.of[c] = loop_slot(w->builder, bytes);
    region_set(w, region, mask);
    w->region = region;
}

Vectors region_mask(Widener *w, const Region *region) {
    Vectors mask;
    EACH_COPY (c, w)
        mask.of[c] = loop_load(w->builder, mask_type(w), region->slots.of[c], NULL, false);
    return mask;
}

void region_narrow(Widener *w, const Region *last, Vectors kept) {
    for (Region *region = w->region; region; region = region->outer) {
        region_set(w, region, mask_and(w, region_mask(w, region), kept));
        if (region == last) return;
    }
}

LoopInst *region_condition(Widener *w, int copy) {
    if (w->region->full) return NULL;
    return lane_condition(
        w, loop_load(w->builder, mask_type(w), w->region->slots.of[copy], NULL, false));
}
