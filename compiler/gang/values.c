// Widens values. One that is the same in every lane stays a scalar. An integer that goes up evenly
// from lane to lane is kept as its first value and its stride, so that addresses made from it are
// known to be side by side:
//
//     i              first, 1              x + 4 * i      x + 4 * first, 4
//     N * i + k      N * first + k, N      i * i          vectors
//
// In an allocation whose contents differ, each element becomes a row with a place for every lane.
#include "gang/widener.h"

#include <assert.h>

Wide wide_of(const Widener *w, const LoopInst *inst) {
    const Trait *t = trait_of(&w->traits, inst);
    return t->inside ? w->values[t - w->traits.items] : (Wide){(LoopInst *)inst};
}

void wide_define(Widener *w, const LoopInst *inst, Wide value) {
    w->values[trait_of(&w->traits, inst) - w->traits.items] = value;
}

LoopInst *wide_arithmetic(Widener *w, Op op, LoopInst *a, LoopInst *b) {
    if (op == OP_MUL ? !a || !b : !b) return op == OP_MUL ? NULL : a;
    if (!a) a = loop_constant(w->builder, b->type, constant_integer(0));
    if (b->kind == LOOP_CONSTANT && b->constant.integer == (op == OP_MUL)) return a;
    if (a->kind != LOOP_CONSTANT) return loop_binary(w->builder, op, a, b);
    if (op != OP_SUB && a->constant.integer == (op == OP_MUL)) return b;
    if (b->kind != LOOP_CONSTANT) return loop_binary(w->builder, op, a, b);
    uint64_t x = (uint64_t)a->constant.integer, y = (uint64_t)b->constant.integer;
    uint64_t result = op == OP_ADD ? x + y : op == OP_SUB ? x - y : x * y;
    return loop_constant(w->builder, a->type, constant_integer((int64_t)result));
}

Vectors wide_vectors(Widener *w, const LoopInst *inst) {
    assert(inst);
    LoopBuilder *builder = w->builder;
    Wide value = wide_of(w, inst);
    if (!value.scalar) return value.vectors;
    LoopType type = loop_type(inst->type.dtype, w->lanes);
    EACH_COPY (c, w) {
        LoopInst *steps = NULL;
        if (value.stride) {
            LoopInst *before = loop_constant(builder, type, constant_integer(c * w->lanes));
            steps = wide_arithmetic(w, OP_ADD, loop_lanes(builder, type), before);
            steps = wide_arithmetic(w, OP_MUL, steps, value.stride);
        }
        LoopInst *first = loop_splat(builder, value.scalar, w->lanes);
        value.vectors.of[c] = steps ? loop_binary(builder, OP_ADD, first, steps) : first;
    }
    return value.vectors;
}

// The stride of an operation on operands that have no vectors, or NULL if it has none.
static LoopInst *find_stride(Widener *w, const LoopInst *inst, Wide a, Wide b) {
    if (dtype_kind(inst->type.dtype) != KIND_INTEGER) return NULL;
    switch (inst->op) {
    case OP_ADD:
    case OP_SUB: return wide_arithmetic(w, inst->op, a.stride, b.stride);
    case OP_NEG: return wide_arithmetic(w, OP_SUB, NULL, a.stride);
    case OP_MUL:
        if (a.stride && b.stride) return NULL;
        return wide_arithmetic(w, OP_MUL, a.stride ? a.stride : b.stride,
                               a.stride ? b.scalar : a.scalar);
    case OP_CONVERT:
        // A narrow integer may wrap between two lanes, which a wider one would not.
        if (!a.stride || dtype_bytes(inst->type.dtype) > dtype_bytes(a.stride->type.dtype))
            return NULL;
        return a.stride->kind == LOOP_CONSTANT
                   ? loop_constant(w->builder, inst->type, a.stride->constant)
                   : loop_convert(w->builder, a.stride, inst->type.dtype);
    default: return NULL;
    }
}

static const LoopInst *converted_from(const LoopInst *value) {
    return value->kind == LOOP_COMPUTE && value->op == OP_CONVERT ? value->operands[0] : NULL;
}

// The check of an index is `u64(index) < u64(extent)`. For an index that came from an i32 it takes
// half the registers as a comparison of u32s, with 2^31 for an extent that is no i32.
static LoopInst *compare_narrowly(Widener *w, const LoopInst *inst, const LoopInst *left) {
    LoopBuilder *builder = w->builder;
    if (inst->op != OP_LT || left->type.dtype != DTYPE_U64 ||
        trait_of(&w->traits, inst->operands[1])->varies)
        return NULL;
    const LoopInst *wide = converted_from(left), *index = wide ? converted_from(wide) : NULL;
    if (!index || wide->type.dtype != DTYPE_I64 || index->type.dtype != DTYPE_I32) return NULL;
    LoopInst *extent = wide_of(w, inst->operands[1]).scalar;
    LoopInst *narrow = loop_convert(builder, extent, DTYPE_I32);
    LoopInst *fits = loop_binary(builder, OP_EQ, loop_convert(builder, narrow, DTYPE_U64), extent);
    narrow = loop_where(builder, fits, narrow,
                        loop_constant(builder, narrow->type, constant_integer(INT32_MIN)));
    return loop_binary(builder, OP_LT, loop_convert(builder, (LoopInst *)index, DTYPE_U32),
                       loop_convert(builder, narrow, DTYPE_U32));
}

static Wide compute_vectors(Widener *w, const LoopInst *inst) {
    assert(inst->operand_count > 0);
    Vectors all[MAX_OPERANDS];
    for (int i = 0; i < inst->operand_count; i++) all[i] = wide_vectors(w, inst->operands[i]);
    bool rare = inst->op != OP_WHERE && op_info(inst->op)->typing == TYPING_SELECT;
    Wide result = {0};
    EACH_COPY (c, w) {
        // What an idle lane holds must not send the others down a slow path.
        LoopInst *operands[MAX_OPERANDS], *active = rare ? region_condition(w, c) : NULL;
        for (int i = 0; i < inst->operand_count; i++) operands[i] = all[i].of[c];
        if (active) operands[0] = loop_binary(w->builder, OP_AND, operands[0], active);
        LoopInst *narrow = compare_narrowly(w, inst, operands[0]);
        result.vectors.of[c] = narrow ? narrow
                                      : loop_compute(w->builder, inst->op, inst->type.dtype,
                                                     inst->operand_count, operands);
    }
    return result;
}

static Wide compute(Widener *w, const LoopInst *inst) {
    LoopInst *scalars[MAX_OPERANDS] = {0}, *stride = NULL;
    for (int i = 0; i < inst->operand_count; i++)
        if (!(scalars[i] = wide_of(w, inst->operands[i]).scalar)) return compute_vectors(w, inst);
    bool even = false;
    for (int i = 0; i < inst->operand_count; i++) even |= wide_of(w, inst->operands[i]).stride != 0;
    if (even && !(stride = find_stride(w, inst, wide_of(w, inst->operands[0]),
                                       wide_of(w, inst->operands[inst->operand_count - 1]))))
        return compute_vectors(w, inst);
    if (dtype_kind(inst->type.dtype) == KIND_INTEGER &&
        (inst->op == OP_ADD || inst->op == OP_SUB || inst->op == OP_MUL))
        return (Wide){wide_arithmetic(w, inst->op, scalars[0], scalars[1]), stride};
    return (Wide){
        loop_compute(w->builder, inst->op, inst->type.dtype, inst->operand_count, scalars), stride};
}

// How many times larger an allocation becomes.
static int growth(const Widener *w, const LoopInst *pointer) {
    const LoopInst *root = private_root(&w->traits, pointer);
    return root && trait_of(&w->traits, root)->varies ? w->lanes * w->copies : 1;
}

static Wide offset(Widener *w, const LoopInst *inst) {
    Wide pointer = wide_of(w, inst->operands[0]), bytes = wide_of(w, inst->operands[1]);
    LoopInst *factor = loop_integer(w->builder, growth(w, inst));
    if (bytes.scalar)
        pointer.scalar = loop_offset(w->builder, pointer.scalar,
                                     wide_arithmetic(w, OP_MUL, bytes.scalar, factor));
    pointer.stride = wide_arithmetic(w, OP_ADD, pointer.stride,
                                     wide_arithmetic(w, OP_MUL, bytes.stride, factor));
    EACH_COPY (c, w)
        pointer.vectors.of[c] =
            wide_arithmetic(w, OP_ADD, pointer.vectors.of[c],
                            wide_arithmetic(w, OP_MUL, bytes.vectors.of[c], factor));
    return pointer;
}

static LoopInst *in_first_lane(Widener *w, const LoopInst *inst) {
    LoopBuilder *builder = w->builder;
    if (!trait_of(&w->traits, inst)->varies) return wide_of(w, inst).scalar;
    int size = dtype_bytes(inst->type.dtype);
    Vectors vectors = wide_vectors(w, inst);
    LoopInst *all = loop_slot(builder, (int64_t)size * w->lanes * w->copies);
    EACH_COPY (c, w)
        loop_store(builder, loop_advance(builder, all, (int64_t)size * w->lanes * c), vectors.of[c],
                   NULL);
    LoopInst *place = wide_arithmetic(w, OP_MUL, mask_first(w, region_mask(w, w->region)),
                                      loop_integer(builder, size));
    return loop_load(builder, inst->type, loop_offset(builder, all, place), NULL, false);
}

// Only the first lane's failure can be the one that is reported.
static LoopInst *call(Widener *w, const LoopInst *inst) {
    LoopInst **arguments = NEW_ARRAY(w->builder->arena, LoopInst *, inst->operand_count);
    for (int i = 0; i < inst->operand_count; i++)
        arguments[i] = in_first_lane(w, inst->operands[i]);
    LoopInst *result =
        loop_call(w->builder, inst->text, inst->type, inst->operand_count, arguments);
    result->number = inst->number;
    return result;
}

// One of a single byte may be a bool, which then fills its lane.
static LoopInst *slot(Widener *w, const LoopInst *inst) {
    int64_t bytes = inst->number == 1 ? dtype_bytes(lane_dtype(w)) : inst->number;
    return loop_slot(w->builder, growth(w, inst) > 1 ? bytes * growth(w, inst) : inst->number);
}

// The greatest value of a size in any active lane.
static LoopInst *in_largest_lane(Widener *w, const LoopInst *inst) {
    LoopBuilder *builder = w->builder;
    if (!trait_of(&w->traits, inst)->varies) return wide_of(w, inst).scalar;
    Vectors sizes = wide_vectors(w, inst);
    LoopInst *zero = loop_integer(builder, 0), *largest = zero;
    EACH_COPY (c, w) {
        LoopInst *active = region_condition(w, c);
        largest =
            loop_binary(builder, OP_MAXIMUM, largest,
                        active ? loop_where(builder, active, sizes.of[c], zero) : sizes.of[c]);
    }
    for (int half = w->lanes / 2; half > 0; half /= 2) {
        int picks[MAX_LANES];
        for (int i = 0; i < 2 * half; i++) picks[i] = i;
        largest =
            loop_binary(builder, OP_MAXIMUM, loop_shuffle(builder, largest, NULL, half, picks),
                        loop_shuffle(builder, largest, NULL, half, picks + half));
    }
    return largest;
}

static LoopInst *workspace(Widener *w, const LoopInst *inst) {
    LoopInst *bytes = wide_arithmetic(w, OP_MUL, in_largest_lane(w, inst->operands[0]),
                                      loop_integer(w->builder, growth(w, inst)));
    LoopInst *wanted = inst->operand_count > 1 ? wide_of(w, inst->operands[1]).scalar : NULL;
    LoopInst *result = LOOP_APPEND(w->builder, LOOP_WORKSPACE, LOOP_POINTER, bytes, wanted);
    result->text = inst->text;
    return result;
}

Wide widen_value(Widener *w, const LoopInst *inst) {
    LoopBuilder *builder = w->builder;
    switch (inst->kind) {
    case LOOP_CONSTANT: return (Wide){loop_constant(builder, inst->type, inst->constant)};
    case LOOP_STRING: return (Wide){loop_string(builder, inst->text)};
    case LOOP_TABLE: return (Wide){loop_table(builder, inst->text, inst->number)};
    case LOOP_COMPUTE: return compute(w, inst);
    case LOOP_OPAQUE: return wide_of(w, inst->operands[0]);
    case LOOP_OFFSET: return offset(w, inst);
    case LOOP_SLOT: return (Wide){slot(w, inst)};
    case LOOP_WORKSPACE: return (Wide){workspace(w, inst)};
    case LOOP_CALL: return (Wide){call(w, inst)};
    default: arena_abandon(builder->arena, "a gang has an instruction that cannot be widened");
    }
}
