// Packs the lanes that a mask selects: with AVX-512's instruction, or else with a shuffle that is
// looked up by the mask's bits. The result stays in a register, because compressing straight to
// memory is very slow on Zen 4.
#include "llvm/unit.h"

static Value compress_natively(Unit *unit, Value vector, Value mask, int lanes) {
    Type type = LLVMTypeOf(vector);
    const char *name = "llvm.x86.avx512.mask.compress";
    Value others =
        unit_intrinsic(unit, name, &type, 1,
                       VALUES(vector, LLVMConstNull(type), LLVMBuildNot(unit->builder, mask, "")));
    int *picks = NEW_ARRAY(unit->arena, int, lanes);
    for (int i = 0; i < lanes; i++) picks[i] = lanes - 1 - i;
    others = lanes_pick(unit, others, others, picks, lanes);
    return unit_intrinsic(unit, name, &type, 1, VALUES(vector, others, mask));
}

// For each pattern of a mask, which part of the vector each part of the result is. A lane has
// `parts` of `size` bytes, and so has each entry.
static Value order_table(Unit *unit, int lanes, int parts, int size) {
    size_t bytes = (size_t)(lanes * parts * size) << lanes;
    char *table = NEW_ARRAY(unit->arena, char, bytes);
    for (int pattern = 0; pattern < 1 << lanes; pattern++) {
        for (int lane = 0, front = 0, back = lanes; lane < lanes; lane++) {
            int to = pattern * lanes + (pattern >> lane & 1 ? front++ : --back);
            for (int part = 0; part < parts; part++)
                table[(ptrdiff_t)(to * parts + part) * size] = (char)(lane * parts + part);
        }
    }
    return unit_table(unit, table, bytes);
}

// The intrinsic that picks each part of a vector by a run-time index, and the size of a part.
// A vector that is wider than the hardware's has none.
static const char *find_permute(const Target *target, int bytes, int *size) {
    *size = 1;
    if (target->architecture == ARCHITECTURE_AARCH64 && bytes <= 16)
        return "llvm.aarch64.neon.tbl1";
    if (target->architecture == ARCHITECTURE_WASM32 && bytes == 16) return "llvm.wasm.swizzle";
    if (bytes == 16 && target->has_rounding) return "llvm.x86.ssse3.pshuf.b.128";
    *size = 4;
    bool has_avx2 = target->architecture == ARCHITECTURE_X86_64 && target->has_fma;
    return bytes == 32 && has_avx2 ? "llvm.x86.avx2.permd" : NULL;
}

Value compress_translate(Unit *unit, const Target *target, const LoopInst *inst, Value *operands) {
    LLVMBuilderRef builder = unit->builder;
    int lanes = inst->type.lanes, bytes = lanes * dtype_bytes(inst->type.dtype), size;
    if (target->has_compress) return compress_natively(unit, operands[0], operands[1], lanes);

    const char *permute = find_permute(target, bytes, &size);
    Type type = LLVMVectorType(size == 1 ? unit->i8 : unit->i32, (unsigned)(bytes / size));
    Value bits = lanes_as_bits(unit, operands[1]);
    Value offset = LLVMBuildMul(builder, LLVMBuildZExt(builder, bits, unit->i64, ""),
                                unit_integer(unit->i64, bytes), "");
    Value table = order_table(unit, lanes, bytes / size / lanes, size);
    Value order = LLVMBuildLoad2(builder, type, memory_offset(unit, table, offset), "");
    Value parts = LLVMBuildBitCast(builder, operands[0], type, ""), result = parts;
    if (permute) result = unit_intrinsic(unit, permute, &type, 1, VALUES(parts, order));
    for (int i = 0; !permute && i < bytes / size; i++) {
        Value at = unit_integer(unit->i32, i),
              from = LLVMBuildExtractElement(builder, order, at, "");
        result = LLVMBuildInsertElement(builder, result,
                                        LLVMBuildExtractElement(builder, parts, from, ""), at, "");
    }
    return LLVMBuildBitCast(builder, result, LLVMTypeOf(operands[0]), "");
}
