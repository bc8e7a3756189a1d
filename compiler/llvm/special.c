// The primitives that programs cannot name: a few instructions of x86, NEON, WebAssembly and PTX,
// and slow paths for the rare lanes that the usual code cannot handle.
#include "llvm/unit.h"

#include <string.h>

enum { LOOKUP_LANES = 16, ROUND_AS_USUAL = 4 };

// The `count` lanes of `vector` from `first` on. Those outside it are 0.
static Value window(Unit *unit, Value vector, int first, int count) {
    int lanes = unit_lane_count(vector);
    if (first == 0 && count == lanes) return vector;
    int *picks = NEW_ARRAY(unit->arena, int, count);
    for (int i = 0; i < count; i++)
        picks[i] = first + i >= 0 && first + i < lanes ? first + i : lanes;
    return lanes_pick(unit, vector, LLVMConstNull(LLVMTypeOf(vector)), picks, count);
}

// `before` in the lanes below `first`, and `part` from there on.
static Value splice(Unit *unit, Value before, Value part, int first, int lanes) {
    Value moved = window(unit, part, -first, lanes);
    if (first == 0) return moved;
    int *picks = NEW_ARRAY(unit->arena, int, lanes);
    for (int i = 0; i < lanes; i++) picks[i] = i < first ? i : lanes + i;
    return lanes_pick(unit, before, moved, picks, lanes);
}

static Value scale_register(Unit *unit, DType dtype, Value a, Value b) {
    int lanes = unit_lane_count(a), bits = 8 * dtype_bytes(dtype) * lanes;
    const char *name = arena_format(unit->arena, "llvm.x86.avx512.mask.scalef.p%c.%d",
                                    dtype == DTYPE_F32 ? 's' : 'd', bits);
    Value all = LLVMConstAllOnes(LLVMIntTypeInContext(unit->context, lanes == 16 ? 16 : 8));
    Value arguments[] = {a, b, a, all, unit_integer(unit->i32, ROUND_AS_USUAL)};
    return unit_intrinsic(unit, name, NULL, 0, arguments, bits == 512 ? 5 : 4);
}

static Value lookup_register(Unit *unit, const LoopInst *inst, Value index) {
    Type single = LLVMFloatTypeInContext(unit->context);
    Value entries[2 * LOOKUP_LANES];
    for (int i = 0; i < COUNT_OF(entries); i++) {
        const LoopInst *entry = inst->operands[1 + i];
        if (entry->kind == LOOP_SPLAT) entry = entry->operands[0];
        entries[i] = LLVMConstReal(single, entry->constant.real);
    }
    index = LLVMBuildBitCast(unit->builder, index, LLVMVectorType(unit->i32, LOOKUP_LANES), "");
    return unit_intrinsic(unit, "llvm.x86.avx512.vpermi2var.ps.512", NULL, 0,
                          VALUES(LLVMConstVector(entries, LOOKUP_LANES), index,
                                 LLVMConstVector(entries + LOOKUP_LANES, LOOKUP_LANES)));
}

// One of NEON's instructions that add products to a vector of sums, which is the first argument.
static Value neon_products(Unit *unit, const char *instruction, Value *arguments, int count) {
    const char *name = arena_format(unit->arena, "llvm.aarch64.neon.%s", instruction);
    Type sums = LLVMTypeOf(arguments[0]);
    Type types[] = {sums, LLVMGetElementType(sums) == unit->i32
                              ? LLVMVectorType(unit->i8, 16)
                              : LLVMVectorType(LLVMBFloatTypeInContext(unit->context), 8)};
    return unit_intrinsic(unit, name, types, 2, arguments, count);
}

Value special_matrix(Unit *unit, const Target *target, const LoopInst *inst, Value *operands) {
    if (target->architecture == ARCHITECTURE_AARCH64)
        return neon_products(unit, inst->text, operands, inst->operand_count);
    return unit_intrinsic(unit, arena_format(unit->arena, "llvm.x86.%s", inst->text), NULL, 0,
                          operands, inst->operand_count);
}

// The even or the odd bytes of a register, as halves.
static Value spread_bytes(Unit *unit, Value words, bool is_signed, bool odd) {
    Type type = LLVMVectorType(LLVMInt16TypeInContext(unit->context), 8);
    Value halves = LLVMBuildBitCast(unit->builder, words, type, ""), eight = unit_integer(type, 8);
    if (!odd) halves = LLVMBuildShl(unit->builder, halves, eight, "");
    return (is_signed ? LLVMBuildAShr : LLVMBuildLShr)(unit->builder, halves, eight, "");
}

// WebAssembly multiplies only halves, so bytes take it two steps.
static Value wasm_products(Unit *unit, Op op, const Value *parts) {
    Value sums = parts[2];
    for (int step = 0; step < (op == OP_DOT_HALVES ? 1 : 2); step++) {
        Value factors[2];
        for (int i = 0; i < 2; i++)
            factors[i] = op == OP_DOT_HALVES
                             ? parts[i]
                             : spread_bytes(unit, parts[i], i || op == OP_DOT_SIGNED, step);
        sums = LLVMBuildAdd(unit->builder, sums,
                            unit_intrinsic(unit, "llvm.wasm.dot", NULL, 0, factors, 2), "");
    }
    return sums;
}

static Value dot_register(Unit *unit, const Target *target, Op op, const Value *parts) {
    static const char *const names[][3] = {
        {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"},
        {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw",
         "llvm.x86.avx512.pmaddubs.w.512"}};
    if (target->architecture == ARCHITECTURE_AARCH64)
        return neon_products(unit, machine_dot_name(target, op),
                             VALUES(parts[2], parts[0], parts[1]));
    if (target->architecture == ARCHITECTURE_WASM32) return wasm_products(unit, op, parts);
    int bits = 32 * unit_lane_count(parts[0]);
    if (op == OP_DOT_BYTES || op == OP_DOT_BF16) {
        const char *stem = op == OP_DOT_BYTES ? "avx512.vpdpbusd" : "avx512bf16.dpbf16ps";
        return unit_intrinsic(unit, arena_format(unit->arena, "llvm.x86.%s.%d", stem, bits), NULL,
                              0, VALUES(parts[2], parts[0], parts[1]));
    }
    Value products = unit_intrinsic(unit, names[op == OP_DOT_PAIRS][bits / 256], NULL, 0,
                                    VALUES(parts[0], parts[1]));
    Value sums = LLVMBuildBitCast(unit->builder, parts[2], LLVMTypeOf(products), "");
    sums = LLVMBuildAdd(unit->builder, sums, products, "");
    return LLVMBuildBitCast(unit->builder, sums, LLVMTypeOf(parts[2]), "");
}

// An instruction works on whole registers, so a value is padded to one or cut into several.
static Value by_registers(Unit *unit, const Target *target, const LoopInst *inst, Value *operands) {
    DType dtype = inst->type.dtype;
    bool is_dot = inst->op != OP_LOOKUP && inst->op != OP_SCALE;
    int lanes = inst->type.lanes, width = is_dot ? target->dot_bits / 32 : 64 / dtype_bytes(dtype);
    while (inst->op != OP_LOOKUP && width / 2 >= lanes && width * dtype_bytes(dtype) > 16)
        width /= 2;
    Value result = NULL;
    for (int first = 0; first < lanes; first += width) {
        Value parts[3] = {0};
        for (int i = 0; i < (inst->op == OP_LOOKUP ? 1 : inst->operand_count); i++)
            parts[i] = window(unit, lanes_as_vector(unit, operands[i]), first, width);
        Value part = inst->op == OP_LOOKUP  ? lookup_register(unit, inst, parts[0])
                     : inst->op == OP_SCALE ? scale_register(unit, dtype, parts[0], parts[1])
                                            : dot_register(unit, target, inst->op, parts);
        result = splice(unit, result, part, first, lanes);
    }
    return LLVMBuildBitCast(unit->builder, result, unit_type(unit, inst->type), "");
}

// The instructions make two lanes and two zeros, and LLVM finds them only if it is asked for that.
Value special_from_f64(Unit *unit, Value vector, DType to) {
    int lanes = unit_lane_count(vector);
    Type types[] = {unit_type(unit, loop_type(to, 4)), unit_type(unit, loop_type(DTYPE_F64, 4))};
    Value result = NULL, joined = lanes_count_up(unit, &(LoopInst){.type = {DTYPE_I32, 4}});
    for (int first = 0; first < lanes; first += 2) {
        Value pair = window(unit, vector, first, 2);
        Value part = LLVMBuildShuffleVector(unit->builder, pair, LLVMConstNull(LLVMTypeOf(pair)),
                                            joined, "");
        const char *name = to == DTYPE_I32 ? "llvm.fptosi.sat" : "llvm.fptoui.sat";
        part = to == DTYPE_F32 ? LLVMBuildFPTrunc(unit->builder, part, types[0], "")
                               : unit_intrinsic(unit, name, types, 2, VALUES(part));
        result = splice(unit, result, part, first, lanes);
    }
    return result;
}

// Calls `name` on each lane in turn, and leaves the builder after that loop. It is the library's
// helper for `own`, or if that is NULL a C function, whose name for floats ends in `f`.
static Value call_each_lane(Unit *unit, const Target *own, const char *name, DType dtype,
                            const Value *operands, int count) {
    LLVMBuilderRef builder = unit->builder;
    if (!own && dtype == DTYPE_F32) name = arena_format(unit->arena, "%sf", name);
    Value *vectors = NEW_ARRAY(unit->arena, Value, count);
    for (int i = 0; i < count; i++) vectors[i] = lanes_as_vector(unit, operands[i]);
    Type type = LLVMTypeOf(vectors[0]);
    Label ways[] = {LLVMGetInsertBlock(builder), unit_label(unit, "lane")};
    Label done = unit_label(unit, "called");
    LLVMBuildBr(builder, ways[1]);

    LLVMPositionBuilderAtEnd(builder, ways[1]);
    Value lane = LLVMBuildPhi(builder, unit->i32, ""), so_far = LLVMBuildPhi(builder, type, "");
    Value *arguments = NEW_ARRAY(unit->arena, Value, count);
    for (int i = 0; i < count; i++)
        arguments[i] = LLVMBuildExtractElement(builder, vectors[i], lane, "");
    Value element = own ? helper_call(unit, own, name, dtype, arguments, count)
                        : unit_call(unit, name, LLVMGetElementType(type), 0, arguments, count);
    Value result = LLVMBuildInsertElement(builder, so_far, element, lane, "");
    Value next = LLVMBuildAdd(builder, lane, unit_integer(unit->i32, 1), "");
    LLVMAddIncoming(lane, (Value[]){unit_integer(unit->i32, 0), next}, ways, 2);
    LLVMAddIncoming(so_far, (Value[]){vectors[0], result}, ways, 2);
    Value end = unit_integer(unit->i32, unit_lane_count(result));
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntEQ, next, end, ""), done, ways[1]);
    LLVMPositionBuilderAtEnd(builder, done);
    return LLVMBuildBitCast(builder, result, LLVMTypeOf(operands[0]), "");
}

// MinGW's `sin`, `cos` and `tan` are the x87's, which are far off for just these arguments.
static Value compute_slowly(Unit *unit, const Target *target, const LoopInst *inst,
                            Value *operands) {
    if (inst->op == OP_RARE_DIV) return LLVMBuildFDiv(unit->builder, operands[1], operands[2], "");
    const char *name = op_info(inst->op)->name + strlen("rare_"); // The C library's function.
    int count = inst->operand_count - 2;
    DType dtype = inst->type.dtype;
    const char *own = arena_format(unit->arena, "slow_%s", name);
    if (target->architecture == ARCHITECTURE_NVPTX)
        return helper_call(unit, target, own, dtype, operands + 1, count);
    if (target->system == SYSTEM_WINDOWS && inst->op != OP_RARE_FMOD)
        return call_each_lane(unit, target, own, dtype, operands + 1, count);
    return call_each_lane(unit, NULL, name, dtype, operands + 1, count);
}

// Only the rare lanes take the slow result, so that no lane depends on its neighbours.
static Value compute_rarely(Unit *unit, const Target *target, const LoopInst *inst,
                            Value *operands) {
    LLVMBuilderRef builder = unit->builder;
    Value is_rare = LLVMBuildFreeze(builder, operands[0], "");
    Value usual = operands[inst->operand_count - 1];
    Value any = lanes_any(unit, is_rare);
    Label before = LLVMGetInsertBlock(builder);
    Label rare = unit_label(unit, "rare"), joined = unit_label(unit, "usual");
    unit_branch_rarely(unit, any, rare, joined);

    LLVMPositionBuilderAtEnd(builder, rare);
    Value slow = compute_slowly(unit, target, inst, operands);
    Value mixed = LLVMBuildSelect(builder, is_rare, slow, usual, "");
    Label after = LLVMGetInsertBlock(builder);
    LLVMBuildBr(builder, joined);
    return unit_merge(unit, joined, (Value[]){usual, mixed}, (Label[]){before, after});
}

// The host of a GPU has no estimates, and gives something better.
static Value estimate(Unit *unit, const Target *target, Op op, Value a) {
    Type type = LLVMTypeOf(a);
    if (target->has_estimate) {
        const char *name = op == OP_NEAR_EXP2    ? "llvm.nvvm.ex2.approx.ftz.f"
                           : op == OP_NEAR_RSQRT ? "llvm.nvvm.rsqrt.approx.ftz.f"
                                                 : "llvm.nvvm.rcp.approx.ftz.f";
        return unit_intrinsic(unit, name, &type, 1, VALUES(a));
    }
    if (op == OP_NEAR_EXP2) return unit_intrinsic(unit, "llvm.exp2", &type, 1, VALUES(a));
    if (op == OP_NEAR_RSQRT) a = unit_intrinsic(unit, "llvm.sqrt", &type, 1, VALUES(a));
    return LLVMBuildFDiv(unit->builder, unit_float(type, 1), a, "");
}

Value special_translate(Unit *unit, const Target *target, const LoopInst *inst, Value *operands) {
    if (inst->op == OP_FMA)
        return call_each_lane(unit, NULL, "kdsl_rt_fma", inst->type.dtype, operands, 3);
    if (inst->op == OP_NEAR_EXP2 || inst->op == OP_NEAR_RECIPROCAL || inst->op == OP_NEAR_RSQRT)
        return estimate(unit, target, inst->op, operands[0]);
    return op_info(inst->op)->typing == TYPING_SELECT ? compute_rarely(unit, target, inst, operands)
                                                      : by_registers(unit, target, inst, operands);
}
