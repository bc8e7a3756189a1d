// The primitives of `ir/ops.def`, on scalars and vectors. LLVM leaves overlong shifts, division by
// zero and conversions out of range undefined; the language does not, so those are spelled out.
#include "llvm/unit.h"

#include <math.h>

// One instruction's surroundings. `dtype` and `type` are those of its last operand.
typedef struct Primitive {
    Unit *unit;
    LLVMBuilderRef builder;
    const Target *target;
    const LoopInst *inst;
    bool x86, avx512, nvptx, wasm;
    bool simd128; // A vector of WebAssembly's, which lacks much of what SSE lacks.
    DType dtype;
    Type type;
    bool rounds; // `trunc` is an instruction.
} Primitive;

// The operations that are one instruction or intrinsic of LLVM's, for each kind of number.
typedef enum Number { NUMBER_FLOAT, NUMBER_SIGNED, NUMBER_UNSIGNED, NUMBER_COUNT } Number;

static const struct {
    LLVMOpcode opcode[NUMBER_COUNT];
    const char *intrinsic[NUMBER_COUNT];
    int predicate[NUMBER_COUNT];
} plain[OP_COUNT] = {
    [OP_ADD] = {.opcode = {LLVMFAdd, LLVMAdd, LLVMAdd}},
    [OP_SUB] = {.opcode = {LLVMFSub, LLVMSub, LLVMSub}},
    [OP_MUL] = {.opcode = {LLVMFMul, LLVMMul, LLVMMul}},
    [OP_DIV] = {.opcode = {LLVMFDiv}},
    [OP_AND] = {.opcode = {0, LLVMAnd, LLVMAnd}},
    [OP_OR] = {.opcode = {0, LLVMOr, LLVMOr}},
    [OP_XOR] = {.opcode = {0, LLVMXor, LLVMXor}},
    [OP_ABS] = {.intrinsic = {"llvm.fabs"}},
    [OP_MINIMUM] = {.intrinsic = {NULL, "llvm.smin", "llvm.umin"}},
    [OP_MAXIMUM] = {.intrinsic = {NULL, "llvm.smax", "llvm.umax"}},
    [OP_FMA] = {.intrinsic = {"llvm.fma"}},
    [OP_SQRT] = {.intrinsic = {"llvm.sqrt"}},
    [OP_FLOOR] = {.intrinsic = {"llvm.floor"}},
    [OP_CEIL] = {.intrinsic = {"llvm.ceil"}},
    [OP_TRUNC] = {.intrinsic = {"llvm.trunc"}},
    [OP_EQ] = {.predicate = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ}},
    [OP_NE] = {.predicate = {LLVMRealUNE, LLVMIntNE, LLVMIntNE}},
    [OP_LT] = {.predicate = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT}},
    [OP_LE] = {.predicate = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE}},
};

static Number number_of(DType dtype) {
    if (dtype_kind(dtype) == KIND_FLOAT) return NUMBER_FLOAT;
    return dtype_is_signed(dtype) ? NUMBER_SIGNED : NUMBER_UNSIGNED;
}

static Type type_of(const Primitive *p, DType dtype) {
    return unit_type(p->unit, (LoopType){.dtype = dtype, .lanes = p->inst->type.lanes});
}

static int width(const Primitive *p) { return 8 * dtype_bytes(p->dtype); }

static Value integer(const Primitive *p, int64_t value) { return unit_integer(p->type, value); }

static Value binary(const Primitive *p, LLVMOpcode opcode, Value a, Value b) {
    return LLVMBuildBinOp(p->builder, opcode, a, b, "");
}

static Value compare_integers(const Primitive *p, LLVMIntPredicate predicate, Value a, Value b) {
    if (p->simd128 && width(p) == 64 && (predicate == LLVMIntULT || predicate == LLVMIntULE)) {
        // It has only signed comparisons of those.
        predicate = predicate == LLVMIntULT ? LLVMIntSLT : LLVMIntSLE;
        a = binary(p, LLVMXor, a, integer(p, INT64_MIN));
        b = binary(p, LLVMXor, b, integer(p, INT64_MIN));
    }
    return LLVMBuildICmp(p->builder, predicate, a, b, "");
}

static Value compare(const Primitive *p, LLVMIntPredicate predicate, Value a, int64_t b) {
    return compare_integers(p, predicate, a, integer(p, b));
}

static Value compare_floats(const Primitive *p, LLVMRealPredicate predicate, Value a, Value b) {
    return LLVMBuildFCmp(p->builder, predicate, a, b, "");
}

static Value where(const Primitive *p, Value condition, Value a, Value b) {
    return LLVMBuildSelect(p->builder, condition, a, b, "");
}

static Value intrinsic(const Primitive *p, const char *name, Value *arguments, int count) {
    Type type = p->type;
    return unit_intrinsic(p->unit, name, &type, 1, arguments, count);
}

static const Constant *constant_operand(const Primitive *p, int index) {
    const LoopInst *operand = p->inst->operands[index];
    if (operand->kind == LOOP_SPLAT) operand = operand->operands[0];
    return operand->kind == LOOP_CONSTANT ? &operand->constant : NULL;
}

// x86's instruction gives its second operand if either is NaN, so only the first needs a test.
// `llvm.maximum` would also order the two zeros, at more than twice the cost. WebAssembly's `pmax`
// is the same instruction.
static Value float_extreme(const Primitive *p, bool greatest, Value a, Value b) {
    // PTX's instruction for f64 always passes over a NaN.
    if (p->nvptx && p->dtype == DTYPE_F64)
        return where(p, compare_floats(p, LLVMRealUNO, a, b), unit_float(p->type, NAN),
                     intrinsic(p, greatest ? "llvm.maxnum" : "llvm.minnum", VALUES(a, b)));
    if (!p->x86 && !p->wasm)
        return intrinsic(p, greatest ? "llvm.maximum" : "llvm.minimum", VALUES(a, b));
    const Constant *bound = constant_operand(p, 1);
    if (bound && !isnan(constant_convert(*bound, p->dtype).real))
        return p->wasm
                   ? where(p, compare_floats(p, greatest ? LLVMRealOLT : LLVMRealOGT, a, b), b, a)
                   : where(p, compare_floats(p, greatest ? LLVMRealUGT : LLVMRealULT, a, b), a, b);
    Value extreme = where(p, compare_floats(p, greatest ? LLVMRealOGT : LLVMRealOLT, a, b), a, b);
    Value result = where(p, compare_floats(p, LLVMRealUNO, a, a), a, extreme);
    // For a scalar, LLVM then makes a branch, which takes the test out of a recurrence's chain.
    if (p->inst->type.lanes == 1 && LLVMIsASelectInst(result)) unit_mark_rare(p->unit, result);
    return result;
}

// For scalars, a flag that is set is logic, which LLVM can simplify; and LLVM must not turn a
// select back into a branch, as it would wherever that shortens a chain.
static Value choose(const Primitive *p, Value condition, Value a, Value b) {
    if (p->inst->type.lanes > 1) return where(p, condition, a, b);
    if (p->dtype == DTYPE_BOOL && a == integer(p, 1)) return binary(p, LLVMOr, condition, b);
    Value select = where(p, condition, a, b);
    if (LLVMIsASelectInst(select))
        unit_metadata(p->unit, select, "unpredictable",
                      LLVMMDNodeInContext2(p->unit->context, NULL, 0));
    return select;
}

static Value magnitude(const Primitive *p, Value a) {
    if (!dtype_is_signed(p->dtype)) return a;
    return intrinsic(p, "llvm.abs", VALUES(a, unit_integer(p->unit->i1, false)));
}

static Value shift(const Primitive *p, bool left, Value a, Value b) {
    const Constant *count = constant_operand(p, 1);
    if (p->nvptx && count && count->integer >= 0 && count->integer < width(p))
        return binary(p, left ? LLVMShl : dtype_is_signed(p->dtype) ? LLVMAShr : LLVMLShr, a, b);
    if (!left && dtype_is_signed(p->dtype))
        return binary(p, LLVMAShr, a,
                      intrinsic(p, "llvm.umin", VALUES(b, integer(p, width(p) - 1))));
    // Unless it is masked, LLVM 22 leaves the test to PTX's shift, which sees only 32 bits of `b`.
    Value places = p->nvptx && width(p) == 64 ? binary(p, LLVMAnd, b, integer(p, 63)) : b;
    return where(p, compare(p, LLVMIntULT, b, width(p)),
                 binary(p, left ? LLVMShl : LLVMLShr, a, places), integer(p, 0));
}

// Floats as other floats, or as integers that can hold them.
static Value cast_float(const Primitive *p, Value a, DType from, DType to) {
    if (p->simd128 && from == DTYPE_F64 && dtype_bytes(to) == 4)
        return special_from_f64(p->unit, a, to);
    if (dtype_kind(to) == KIND_FLOAT) return LLVMBuildFPCast(p->builder, a, type_of(p, to), "");
    if (p->simd128 && dtype_bytes(to) < 4)
        return LLVMBuildTrunc(p->builder, cast_float(p, a, from, DTYPE_I32), type_of(p, to), "");
    return LLVMBuildCast(p->builder, dtype_is_signed(to) ? LLVMFPToSI : LLVMFPToUI, a,
                         type_of(p, to), "");
}

// Rounds toward zero, and `b` neither is 0 nor overflows. No CPU divides vectors of integers, but
// floats with enough digits give the exact quotient.
static Value divide(const Primitive *p, Value a, Value b) {
    bool is_signed = dtype_is_signed(p->dtype);
    if (p->inst->type.lanes == 1 || width(p) == 64 || (constant_operand(p, 1) && !p->simd128))
        return binary(p, is_signed ? LLVMSDiv : LLVMUDiv, a, b);
    DType through = width(p) == 32 ? DTYPE_F64 : DTYPE_F32;
    Type real = type_of(p, through);
    LLVMOpcode to = is_signed ? LLVMSIToFP : LLVMUIToFP;
    if (p->simd128) {
        a = LLVMBuildIntCast2(p->builder, a, type_of(p, DTYPE_I32), is_signed, "");
        b = LLVMBuildIntCast2(p->builder, b, type_of(p, DTYPE_I32), is_signed, "");
    }
    Value quotient = binary(p, LLVMFDiv, LLVMBuildCast(p->builder, to, a, real, ""),
                            LLVMBuildCast(p->builder, to, b, real, ""));
    return cast_float(p, quotient, through, p->dtype);
}

static Value divide_by_positive(const Primitive *p, bool remainder, Value a, uint64_t divisor) {
    bool is_signed = dtype_is_signed(p->dtype);
    if ((divisor & (divisor - 1)) == 0) {
        if (remainder) return binary(p, LLVMAnd, a, integer(p, (int64_t)(divisor - 1)));
        return binary(p, is_signed ? LLVMAShr : LLVMLShr, a, integer(p, __builtin_ctzll(divisor)));
    }
    // For a negative `a`, the floor of a / b is ~(~a / b).
    Value b = integer(p, (int64_t)divisor);
    Value sign = is_signed ? binary(p, LLVMAShr, a, integer(p, width(p) - 1)) : integer(p, 0);
    Value above = binary(p, LLVMXor, a, sign);
    Value quotient =
        p->simd128 && width(p) < 64 ? divide(p, above, b) : binary(p, LLVMUDiv, above, b);
    quotient = binary(p, LLVMXor, quotient, sign);
    return remainder ? binary(p, LLVMSub, a, binary(p, LLVMMul, quotient, b)) : quotient;
}

static Value floor_divide(const Primitive *p, bool remainder, Value a, Value b) {
    const Constant *constant = constant_operand(p, 1);
    Int128 known = constant ? constant_convert(*constant, p->dtype).integer : 0;
    if (known > 0) return divide_by_positive(p, remainder, a, (uint64_t)known);

    // A lane that a shuffle left unspecified must not trap either.
    if (!constant) {
        a = LLVMBuildFreeze(p->builder, a, "");
        b = LLVMBuildFreeze(p->builder, b, "");
    }
    // Dividing by 0 or -1 gives what multiplying does, and leaves what dividing by 1 does.
    bool is_signed = dtype_is_signed(p->dtype);
    Value special = is_signed ? compare(p, LLVMIntULE, binary(p, LLVMAdd, b, integer(p, 1)), 1)
                              : compare(p, LLVMIntEQ, b, 0);
    Value divisor = where(p, special, integer(p, 1), b);
    Value quotient = divide(p, a, divisor);
    Value rest = binary(p, LLVMSub, a, binary(p, LLVMMul, quotient, divisor));
    if (is_signed) {
        Value rounded_up = binary(p, LLVMAnd, compare(p, LLVMIntNE, rest, 0),
                                  compare(p, LLVMIntSLT, binary(p, LLVMXor, rest, b), 0));
        quotient = where(p, rounded_up, binary(p, LLVMSub, quotient, integer(p, 1)), quotient);
        rest = where(p, rounded_up, binary(p, LLVMAdd, rest, b), rest);
    }
    return remainder ? rest : where(p, special, binary(p, LLVMMul, a, b), quotient);
}

// Vectors, and WebAssembly, have only products of halves. No sum of those below can overflow.
static Value multiply_high(const Primitive *p, Value a, Value b) {
    if (p->inst->type.lanes == 1 && !p->wasm) {
        Type wide = LLVMInt128TypeInContext(p->unit->context);
        Value product = binary(p, LLVMMul, LLVMBuildZExt(p->builder, a, wide, ""),
                               LLVMBuildZExt(p->builder, b, wide, ""));
        return LLVMBuildTrunc(p->builder, binary(p, LLVMLShr, product, unit_integer(wide, 64)),
                              p->type, "");
    }
    Value half = integer(p, 32), low = integer(p, UINT32_MAX);
    Value a0 = binary(p, LLVMAnd, a, low), a1 = binary(p, LLVMLShr, a, half);
    Value b0 = binary(p, LLVMAnd, b, low), b1 = binary(p, LLVMLShr, b, half);
    Value first = binary(p, LLVMAdd, binary(p, LLVMMul, a1, b0),
                         binary(p, LLVMLShr, binary(p, LLVMMul, a0, b0), half));
    Value second = binary(p, LLVMAdd, binary(p, LLVMMul, a0, b1), binary(p, LLVMAnd, first, low));
    Value carried =
        binary(p, LLVMAdd, binary(p, LLVMLShr, first, half), binary(p, LLVMLShr, second, half));
    return binary(p, LLVMAdd, binary(p, LLVMMul, a1, b1), carried);
}

static Value fits(const Primitive *p, const char *name, Value a, Value b) {
    Value overflow = LLVMBuildExtractValue(p->builder, intrinsic(p, name, VALUES(a, b)), 1, "");
    return LLVMBuildNot(p->builder, overflow, "");
}

// For WebAssembly, LLVM would call a library to multiply in 128 bits.
static Value product_fits(const Primitive *p, Value a, Value b) {
    if (!p->wasm || width(p) < 64) return fits(p, "llvm.smul.with.overflow", a, b);
    Value high = multiply_high(p, a, b), top = integer(p, 63);
    high = binary(p, LLVMSub, high, binary(p, LLVMAnd, binary(p, LLVMAShr, a, top), b));
    high = binary(p, LLVMSub, high, binary(p, LLVMAnd, binary(p, LLVMAShr, b, top), a));
    return compare_integers(p, LLVMIntEQ, high, binary(p, LLVMAShr, binary(p, LLVMMul, a, b), top));
}

// Before AVX-512 no instruction makes a vector of i64 from floats. Each half of the whole number is
// added to a constant that leaves it in the low bits of the significand.
static Value i64_by_halves(const Primitive *p, Value a) {
    const int64_t shifter_bits = 0x4338000000000000;
    Type real = type_of(p, DTYPE_F64), result = type_of(p, DTYPE_I64);
    Value shifter = unit_float(real, 0x1.8p52);
    Value whole = LLVMBuildFPCast(p->builder, intrinsic(p, "llvm.trunc", VALUES(a)), real, "");
    Value high =
        binary(p, LLVMFAdd, binary(p, LLVMFMul, whole, unit_float(real, 0x1p-32)), shifter);
    Value taken = binary(p, LLVMFMul, binary(p, LLVMFSub, high, shifter), unit_float(real, 0x1p32));
    Value low = binary(p, LLVMFAdd, binary(p, LLVMFSub, whole, taken), shifter);
    high = binary(p, LLVMShl, LLVMBuildBitCast(p->builder, high, result, ""),
                  unit_integer(result, 32));
    low = binary(p, LLVMSub, LLVMBuildBitCast(p->builder, low, result, ""),
                 unit_integer(result, shifter_bits));
    return binary(p, LLVMAdd, high, low);
}

// The ends of an 8- or 16-bit range are exact as floats. Clamping once more as integers changes
// nothing, but lets LLVM narrow the lanes with x86's packs, and not with shuffles.
static Value float_to_narrow(const Primitive *p, Value a, DType to) {
    Type wide = type_of(p, DTYPE_I32);
    int64_t ends[] = {(int64_t)constant_lowest(to).integer, (int64_t)constant_highest(to).integer};
    if (ends[0]) a = where(p, compare_floats(p, LLVMRealUNO, a, a), LLVMConstNull(p->type), a);
    for (int i = 0; i < 2; i++) {
        Value end = unit_float(p->type, (double)ends[i]);
        a = where(p, compare_floats(p, i ? LLVMRealOLT : LLVMRealOGT, a, end), a, end);
    }
    Value value = cast_float(p, a, p->dtype, DTYPE_I32);
    for (int i = 0; i < 2; i++)
        value = unit_intrinsic(p->unit, i ? "llvm.smin" : "llvm.smax", &wide, 1,
                               VALUES(value, unit_integer(wide, ends[i])));
    return LLVMBuildTrunc(p->builder, value, type_of(p, to), "");
}

// On x86, LLVM's saturating intrinsics take vectors apart lane by lane.
static Value float_to_integer(const Primitive *p, Value a, DType to) {
    bool is_signed = dtype_is_signed(to);
    Type result = type_of(p, to);
    // PTX's instructions saturate, but most make the sign bit of a NaN.
    if (p->nvptx && dtype_bytes(to) >= 4) {
        const char *name =
            arena_format(p->unit->arena, "llvm.nvvm.%c2%s%s.rz", p->dtype == DTYPE_F32 ? 'f' : 'd',
                         is_signed ? "" : "u", dtype_bytes(to) == 4 ? "i" : "ll");
        return where(p, compare_floats(p, LLVMRealUNO, a, a), LLVMConstNull(result),
                     unit_intrinsic(p->unit, name, NULL, 0, VALUES(a)));
    }
    int bits = 8 * dtype_bytes(to);
    if ((p->x86 || p->simd128) && bits < 32) return float_to_narrow(p, a, to);
    if (p->simd128 && bits == 32 && p->dtype == DTYPE_F64) return special_from_f64(p->unit, a, to);
    if (!p->x86)
        return unit_intrinsic(p->unit, is_signed ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                              (Type[]){result, p->type}, 2, VALUES(a));
    double limit = ldexp(1, bits - is_signed);
    Value low = unit_float(p->type, is_signed ? -limit : 0);
    Value raised = where(p, compare_floats(p, LLVMRealOGT, a, low), a, low);
    Value value =
        to == DTYPE_I64 && p->inst->type.lanes > 2 && p->rounds && !p->avx512
            ? i64_by_halves(p, raised)
            : LLVMBuildCast(p->builder, is_signed ? LLVMFPToSI : LLVMFPToUI, raised, result, "");
    value = where(p, compare_floats(p, LLVMRealOGE, a, unit_float(p->type, limit)),
                  unit_integer(result, (int64_t)constant_highest(to).integer), value);
    if (!is_signed) return value;
    return where(p, compare_floats(p, LLVMRealUNO, a, a), LLVMConstNull(result), value);
}

// `usual`, unless some lane `is_far`: then a rare branch converts `a` in the `general` way.
static Value unless_far(const Primitive *p, Value is_far, Value usual,
                        Value (*general)(const Primitive *p, Value a, DType to), Value a) {
    Unit *unit = p->unit;
    is_far = lanes_any(unit, is_far);
    Label ways[] = {LLVMGetInsertBlock(p->builder), unit_label(unit, "far")};
    Label joined = unit_label(unit, "converted");
    unit_branch_rarely(unit, is_far, ways[1], joined);
    LLVMPositionBuilderAtEnd(p->builder, ways[1]);
    Value rare = general(p, a, p->inst->type.dtype);
    LLVMBuildBr(p->builder, joined);
    return unit_merge(unit, joined, (Value[]){usual, rare}, ways);
}

// What becomes an index is nearly always in range, and a branch that says so is cheaper than
// saturating. For a vector that is the range of an i32, which has an instruction.
static Value float_to_index(const Primitive *p, Value a, DType to) {
    DType narrow = p->inst->type.lanes > 1 ? DTYPE_I32 : to;
    a = LLVMBuildFreeze(p->builder, a, "");
    Value usual =
        LLVMBuildSExtOrBitCast(p->builder, cast_float(p, a, p->dtype, narrow), type_of(p, to), "");
    Value limit = unit_float(p->type, ldexp(1, 8 * dtype_bytes(narrow) - 1));
    Value is_far = compare_floats(p, LLVMRealUGE, intrinsic(p, "llvm.fabs", VALUES(a)), limit);
    return unless_far(p, is_far, usual, float_to_integer, a);
}

// Clears the bits of a large 64-bit integer that an f64 has no room for, and sets the next if any
// was set. That f64 then rounds to the same f32 as the integer does.
static Value round_to_odd(const Primitive *p, Value a) {
    const int64_t exact = (int64_t)1 << 53, low = (1 << 11) - 1;
    Value sticky = binary(p, LLVMAdd, binary(p, LLVMAnd, a, integer(p, low)), integer(p, low));
    Value odd = binary(p, LLVMAnd, binary(p, LLVMOr, a, sticky), integer(p, ~low));
    Value fits = dtype_is_signed(p->dtype)
                     ? compare(p, LLVMIntULT, binary(p, LLVMAdd, a, integer(p, exact)), 2 * exact)
                     : compare(p, LLVMIntULT, a, exact);
    return where(p, fits, a, odd);
}

// Each half goes into the significand of a power of two, which is then taken away again.
static Value halves_to_f64(const Primitive *p, Value a) {
    const int64_t two_52 = 0x4330000000000000, two_84 = 0x4530000000000000, sign = 0x80000000;
    Type real = type_of(p, DTYPE_F64);
    Value low =
        binary(p, LLVMOr, binary(p, LLVMAnd, a, integer(p, UINT32_MAX)), integer(p, two_52));
    Value high =
        binary(p, LLVMXor, binary(p, LLVMLShr, a, integer(p, 32)), integer(p, two_84 + sign));
    high = binary(p, LLVMFSub, LLVMBuildBitCast(p->builder, high, real, ""),
                  unit_float(real, 0x1p84 + 0x1p63 + 0x1p52));
    return binary(p, LLVMFAdd, high, LLVMBuildBitCast(p->builder, low, real, ""));
}

// Before AVX-512, LLVM takes vectors of i64 apart to convert them; for NEON, LLVM 19 rounds twice.
static Value integer_to_float(const Primitive *p, Value a, DType to) {
    bool is_signed = dtype_is_signed(p->dtype);
    LLVMOpcode opcode = is_signed ? LLVMSIToFP : LLVMUIToFP;
    if (p->inst->type.lanes == 1 || width(p) < 64 || p->avx512)
        return LLVMBuildCast(p->builder, opcode, a, type_of(p, to), "");
    if (to == DTYPE_F32) a = round_to_odd(p, a);
    Value real = (p->x86 || p->simd128) && is_signed
                     ? halves_to_f64(p, a)
                     : LLVMBuildCast(p->builder, opcode, a, type_of(p, DTYPE_F64), "");
    return cast_float(p, real, DTYPE_F64, to);
}

// The same goes for an index that becomes an f32.
static Value index_to_float(const Primitive *p, Value a, DType to) {
    a = LLVMBuildFreeze(p->builder, a, "");
    Value narrow = LLVMBuildTrunc(p->builder, a, type_of(p, DTYPE_I32), "");
    Value high = binary(p, LLVMLShr, binary(p, LLVMAdd, a, integer(p, 1LL << 31)), integer(p, 32));
    Value is_far = LLVMBuildIsNotNull(p->builder,
                                      LLVMBuildTrunc(p->builder, high, LLVMTypeOf(narrow), ""), "");
    return unless_far(p, is_far, LLVMBuildSIToFP(p->builder, narrow, type_of(p, to), ""),
                      integer_to_float, a);
}

// Between f32 and a 16-bit float. The host of a GPU is given what only the GPU has instructions
// for.
static Value convert_narrow(const Primitive *p, Value a, DType to) {
    Type result = type_of(p, to);
    if (p->dtype == DTYPE_BF16) {
        Type word = type_of(p, DTYPE_U32);
        a = binary(p, LLVMShl, LLVMBuildZExt(p->builder, a, word, ""), unit_integer(word, 16));
        return LLVMBuildBitCast(p->builder, a, result, "");
    }
    if (!(to == DTYPE_BF16 ? p->target->has_bf16 : p->target->has_f16)) {
        const char *name =
            arena_format(p->unit->arena, "%s_to_%s", dtype_name(p->dtype), dtype_name(to));
        return helper_call(p->unit, p->target, name, p->dtype, VALUES(a));
    }
    Type half = unit_lanes_of(result, (to == DTYPE_BF16 ? LLVMBFloatTypeInContext
                                                        : LLVMHalfTypeInContext)(p->unit->context));
    if (to == DTYPE_F32)
        return LLVMBuildFPExt(p->builder, LLVMBuildBitCast(p->builder, a, half, ""), result, "");
    return LLVMBuildBitCast(p->builder, LLVMBuildFPTrunc(p->builder, a, half, ""), result, "");
}

static Value convert(const Primitive *p, Value a, DType to) {
    Type result = type_of(p, to);
    bool from_float = dtype_kind(p->dtype) == KIND_FLOAT;
    if (to == p->dtype) return a;
    if (dtype_is_narrow_float(p->dtype) || dtype_is_narrow_float(to))
        return convert_narrow(p, a, to);
    if (to == DTYPE_BOOL)
        return from_float ? compare_floats(p, LLVMRealUNE, a, LLVMConstNull(p->type))
                          : compare(p, LLVMIntNE, a, 0);
    int lanes = p->inst->type.lanes;
    bool narrows = (p->x86 || p->simd128) && !p->avx512 && lanes > 2;
    if (narrows && p->dtype == DTYPE_I64 && to == DTYPE_F32) return index_to_float(p, a, to);
    if (dtype_kind(to) == KIND_FLOAT)
        return from_float ? cast_float(p, a, p->dtype, to) : integer_to_float(p, a, to);
    bool is_index =
        lanes == 1 ? p->x86 && (to == DTYPE_I32 || to == DTYPE_I64) : narrows && to == DTYPE_I64;
    if (from_float) return (is_index ? float_to_index : float_to_integer)(p, a, to);
    return LLVMBuildIntCast2(p->builder, a, result, dtype_is_signed(p->dtype), "");
}

// The conversion to a 16-bit float whose encoding the word `value` holds, or NULL.
static Value narrowing_in(Value value) {
    if (!LLVMIsAZExtInst(value) || !LLVMIsABitCastInst(LLVMGetOperand(value, 0))) return NULL;
    return LLVMIsAFPTruncInst(LLVMGetOperand(LLVMGetOperand(value, 0), 0));
}

// `low | high << 16` of two such words as one instruction of PTX's, which is several times as fast
// as either conversion; or NULL.
static Value narrow_pair(const Primitive *p, Value low, Value high) {
    if (!LLVMIsAInstruction(high) || LLVMGetInstructionOpcode(high) != LLVMShl ||
        LLVMGetOperand(high, 1) != integer(p, 16))
        return NULL;
    low = narrowing_in(low), high = narrowing_in(LLVMGetOperand(high, 0));
    if (!low || !high || LLVMTypeOf(low) != LLVMTypeOf(high)) return NULL;
    const char *name = LLVMGetTypeKind(LLVMTypeOf(low)) == LLVMHalfTypeKind
                           ? "llvm.nvvm.ff2f16x2.rn"
                           : "llvm.nvvm.ff2bf16x2.rn";
    Value pair = unit_intrinsic(p->unit, name, NULL, 0,
                                VALUES(LLVMGetOperand(high, 0), LLVMGetOperand(low, 0)));
    return LLVMBuildBitCast(p->builder, pair, p->type, "");
}

Value primitive_translate(Unit *unit, const Target *target, const LoopInst *inst, Value *operands) {
    int count = inst->operand_count;
    LoopType last = inst->operands[count - 1]->type;
    const Primitive *p =
        &(Primitive){.unit = unit,
                     .builder = unit->builder,
                     .target = target,
                     .inst = inst,
                     .x86 = target->architecture == ARCHITECTURE_X86_64,
                     .avx512 = target->has_scale,
                     .nvptx = target->architecture == ARCHITECTURE_NVPTX,
                     .wasm = target->architecture == ARCHITECTURE_WASM32,
                     .simd128 = target->architecture == ARCHITECTURE_WASM32 && inst->type.lanes > 1,
                     .rounds = target->has_rounding,
                     .dtype = last.pointer ? DTYPE_U64 : last.dtype,
                     .type = unit_type(unit, last)};
    Op op = inst->op;
    Number number = number_of(p->dtype);
    Value a = operands[0], b = count > 1 ? operands[1] : NULL;

    Value pair = op == OP_OR && p->nvptx && width(p) == 32 ? narrow_pair(p, a, b) : NULL;
    if (pair) return pair;
    // LLVM would call the C library's `fma`, and MinGW's rounds more than once.
    if (op == OP_FMA && target->system == SYSTEM_WINDOWS && !target->has_fma)
        return special_translate(unit, target, inst, operands);

    int predicate = plain[op].predicate[number];
    if (plain[op].opcode[number]) return binary(p, plain[op].opcode[number], a, b);
    if (plain[op].intrinsic[number])
        return intrinsic(p, plain[op].intrinsic[number], operands, count);
    if (predicate && number == NUMBER_FLOAT) return compare_floats(p, predicate, a, b);
    if (predicate) return compare_integers(p, predicate, a, b);

    switch (op) {
    case OP_NEG: return (number == NUMBER_FLOAT ? LLVMBuildFNeg : LLVMBuildNeg)(p->builder, a, "");
    case OP_NOT: return LLVMBuildNot(p->builder, a, "");
    case OP_ABS: return magnitude(p, a);
    // Not every C library has `roundeven`, and a kernel always rounds to nearest.
    case OP_ROUND: return intrinsic(p, p->rounds ? "llvm.roundeven" : "llvm.rint", VALUES(a));
    case OP_BIT_COUNT: return intrinsic(p, "llvm.ctpop", (Value[]){magnitude(p, a)}, 1);
    case OP_MINIMUM:
    case OP_MAXIMUM: return float_extreme(p, op == OP_MAXIMUM, a, b);
    case OP_LARGER:
        return p->x86 || p->wasm ? where(p, compare_floats(p, LLVMRealOGT, b, a), b, a)
                                 : float_extreme(p, true, a, b);
    case OP_REDO: return b;
    case OP_FLOOR_DIV:
    case OP_MOD: return floor_divide(p, op == OP_MOD, a, b);
    case OP_MUL_HIGH: return multiply_high(p, a, b);
    case OP_SHL:
    case OP_SHR: return shift(p, op == OP_SHL, a, b);
    case OP_ADD_FITS: return fits(p, "llvm.sadd.with.overflow", a, b);
    case OP_SUB_FITS: return fits(p, "llvm.ssub.with.overflow", a, b);
    case OP_MUL_FITS: return product_fits(p, a, b);
    case OP_WHERE: return choose(p, a, b, operands[2]);
    case OP_CONVERT: return convert(p, a, inst->type.dtype);
    case OP_BITCAST: return LLVMBuildBitCast(p->builder, a, unit_type(unit, inst->type), "");
    case OP_SCALE:
    case OP_LOOKUP:
    case OP_NEAR_EXP2:
    case OP_NEAR_RECIPROCAL:
    case OP_NEAR_RSQRT:
    case OP_RARE_DIV:
    case OP_DOT_BYTES:
    case OP_DOT_SIGNED:
    case OP_DOT_HALVES:
    case OP_DOT_PAIRS:
    case OP_DOT_BF16:
    case OP_RARE_SIN:
    case OP_RARE_COS:
    case OP_RARE_TAN:
    case OP_RARE_FMOD: return special_translate(unit, target, inst, operands);
    default:
        arena_abandon(unit->arena, arena_format(unit->arena, "`%s` of `%s` reached the back end",
                                                op_info(op)->name, dtype_name(p->dtype)));
    }
}
