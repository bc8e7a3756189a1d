// Values that are made or rearranged without arithmetic: constants, splats, shuffles, searches and
// pins.
#include "llvm/unit.h"

Value lanes_constant(Unit *unit, const LoopInst *inst) {
    Type type = unit_type(unit, inst->type);
    if (inst->type.pointer) return LLVMConstNull(type);
    // Going by the bits keeps a NaN's payload. Every supported machine is little-endian.
    int64_t bits = 0;
    constant_encode(inst->constant, inst->type.dtype, &bits);
    if (dtype_kind(inst->type.dtype) != KIND_FLOAT) return unit_integer(type, bits);
    Type integer = LLVMIntTypeInContext(unit->context, 8 * (unsigned)dtype_bytes(inst->type.dtype));
    return LLVMConstBitCast(unit_integer(unit_lanes_of(type, integer), bits), type);
}

Value lanes_count_up(Unit *unit, const LoopInst *inst) {
    int lanes = inst->type.lanes;
    Type element = unit_type(unit, (LoopType){.dtype = inst->type.dtype, .lanes = 1});
    Value *values = NEW_ARRAY(unit->arena, Value, lanes);
    for (int i = 0; i < lanes; i++) values[i] = unit_integer(element, i);
    return lanes == 1 ? values[0] : LLVMConstVector(values, (unsigned)lanes);
}

Value lanes_at(Unit *unit, Value vector, int lane) {
    return LLVMBuildExtractElement(unit->builder, vector, unit_integer(unit->i32, lane), "");
}

Value lanes_as_bits(Unit *unit, Value bools) {
    Type type = LLVMIntTypeInContext(unit->context, (unsigned)unit_lane_count(bools));
    return LLVMBuildBitCast(unit->builder, bools, type, "");
}

Value lanes_any(Unit *unit, Value bools) {
    return LLVMBuildIsNotNull(unit->builder, lanes_as_bits(unit, bools), "");
}

Value lanes_pick(Unit *unit, Value left, Value right, const int *picks, int count) {
    Value *mask = NEW_ARRAY(unit->arena, Value, count);
    for (int i = 0; i < count; i++)
        mask[i] = picks[i] < 0 ? LLVMGetPoison(unit->i32) : unit_integer(unit->i32, picks[i]);
    return LLVMBuildShuffleVector(unit->builder, left, right,
                                  LLVMConstVector(mask, (unsigned)count), "");
}

// A vector of `lanes` that starts with the `own` lanes of `value`, which may be a scalar.
static Value widen(Unit *unit, Value value, int own, int lanes) {
    Type type = LLVMTypeOf(value);
    if (own == 1)
        return LLVMBuildInsertElement(unit->builder,
                                      LLVMGetPoison(LLVMVectorType(type, (unsigned)lanes)), value,
                                      unit_integer(unit->i32, 0), "");
    if (own == lanes) return value;
    int *picks = NEW_ARRAY(unit->arena, int, lanes);
    for (int i = 0; i < lanes; i++) picks[i] = i < own ? i : -1;
    return lanes_pick(unit, value, LLVMGetPoison(type), picks, lanes);
}

Value lanes_as_vector(Unit *unit, Value value) {
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind ? value
                                                                    : widen(unit, value, 1, 1);
}

Value lanes_splat(Unit *unit, Value scalar, int lanes) {
    if (lanes == 1) return scalar;
    Value first = widen(unit, scalar, 1, lanes);
    return LLVMBuildShuffleVector(unit->builder, first, LLVMGetPoison(LLVMTypeOf(first)),
                                  LLVMConstNull(LLVMVectorType(unit->i32, (unsigned)lanes)), "");
}

Value lanes_join(Unit *unit, const LoopInst *inst, Value *scalars) {
    Value vector = LLVMGetPoison(unit_type(unit, inst->type));
    for (int i = 0; i < inst->type.lanes; i++)
        vector = LLVMBuildInsertElement(unit->builder, vector, scalars[i],
                                        unit_integer(unit->i32, i), "");
    return vector;
}

Value lanes_shuffle(Unit *unit, const LoopInst *inst, Value *operands) {
    int first = inst->operands[0]->type.lanes;
    int second = inst->operand_count > 1 ? inst->operands[1]->type.lanes : 0;
    if (inst->type.lanes == 1) {
        int pick = inst->picks[0] < 0 ? 0 : inst->picks[0], side = pick >= first;
        if (inst->operands[side]->type.lanes == 1) return operands[side];
        return lanes_at(unit, operands[side], pick - side * first);
    }

    // LLVM shuffles two vectors of one length.
    int length = first > second ? first : second;
    Value left = widen(unit, operands[0], first, length);
    Value right =
        second ? widen(unit, operands[1], second, length) : LLVMGetPoison(LLVMTypeOf(left));
    int *picks = NEW_ARRAY(unit->arena, int, inst->type.lanes);
    for (int i = 0; i < inst->type.lanes; i++)
        picks[i] = inst->picks[i] < first ? inst->picks[i] : inst->picks[i] - first + length;
    return lanes_pick(unit, left, right, picks, inst->type.lanes);
}

Value lanes_search(Unit *unit, const LoopInst *inst, Value bools) {
    if (inst->kind == LOOP_ANY) return lanes_any(unit, bools);
    Value bits = lanes_as_bits(unit, bools);
    Type type = LLVMTypeOf(bits);
    if (inst->kind == LOOP_COUNT) {
        bits = LLVMBuildZExtOrBitCast(unit->builder, bits, unit->i64, "");
        return unit_intrinsic(unit, "llvm.ctpop", &unit->i64, 1, VALUES(bits));
    }
    Value first =
        unit_intrinsic(unit, "llvm.cttz", &type, 1, VALUES(bits, unit_integer(unit->i1, false)));
    return LLVMBuildZExtOrBitCast(unit->builder, first, unit->i64, "");
}

// Short of registers, LLVM would finish one chain before it starts the next. Only x86's 16 are that
// few, and the empty assembly that holds a value in place takes just a whole register.
Value lanes_pin(Unit *unit, const Target *target, const LoopInst *inst, Value value) {
    int bits = 8 * dtype_bytes(inst->type.dtype) * inst->type.lanes;
    if (target->architecture != ARCHITECTURE_X86_64 || !target->has_fma ||
        target->vector_registers > 16 || (bits != 128 && bits != 256))
        return value;
    return unit_hold(unit, value, "=x,0", true);
}
