// Small pieces of LLVM IR that the whole back end uses.
#include "llvm/unit.h"

#include <llvm-c/DebugInfo.h>
#include <llvm-c/Target.h>
#include <string.h>

Type unit_type(Unit *unit, LoopType type) {
    if (type.pointer) return unit->pointer;
    if (type.lanes == 0) return unit->nothing;
    Type element;
    switch (type.dtype) {
    case DTYPE_BOOL: element = unit->i1; break;
    case DTYPE_F32: element = LLVMFloatTypeInContext(unit->context); break;
    case DTYPE_F64: element = LLVMDoubleTypeInContext(unit->context); break;
    default: element = LLVMIntTypeInContext(unit->context, 8 * (unsigned)dtype_bytes(type.dtype));
    }
    return type.lanes == 1 ? element : LLVMVectorType(element, (unsigned)type.lanes);
}

static bool is_vector(Type type) { return LLVMGetTypeKind(type) == LLVMVectorTypeKind; }

static Type element_of(Type type) { return is_vector(type) ? LLVMGetElementType(type) : type; }

int unit_lane_count(Value value) {
    Type type = LLVMTypeOf(value);
    return is_vector(type) ? (int)LLVMGetVectorSize(type) : 1;
}

Type unit_lanes_of(Type like, Type element) {
    return is_vector(like) ? LLVMVectorType(element, LLVMGetVectorSize(like)) : element;
}

static Value unit_spread(Type type, Value scalar) {
    if (!is_vector(type)) return scalar;
    Type i32 = LLVMInt32TypeInContext(LLVMGetTypeContext(type));
    Value first = LLVMConstInsertElement(LLVMGetPoison(type), scalar, LLVMConstNull(i32));
    return LLVMConstShuffleVector(first, first, LLVMConstNull(unit_lanes_of(type, i32)));
}

Value unit_integer(Type type, int64_t value) {
    Type element = element_of(type);
    unsigned width = LLVMGetIntTypeWidth(element);
    uint64_t bits = (uint64_t)value & (width < 64 ? ((uint64_t)1 << width) - 1 : UINT64_MAX);
    return unit_spread(type, LLVMConstInt(element, bits, width > 64));
}

Value unit_float(Type type, double value) {
    return unit_spread(type, LLVMConstReal(element_of(type), value));
}

Value unit_bytes(Unit *unit, const char *data, size_t count) {
    void **known = map_slot(unit->arena, &unit->strings, data, count);
    if (*known) return *known;
    Value bytes = LLVMConstStringInContext2(unit->context, data, count, true);
    Value global = LLVMAddGlobal(unit->module, LLVMTypeOf(bytes), "");
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetUnnamedAddress(global, LLVMGlobalUnnamedAddr);
    LLVMSetAlignment(global, 1);
    *known = global;
    return global;
}

Value unit_string(Unit *unit, const char *text) { return unit_bytes(unit, text, strlen(text) + 1); }

Value unit_table(Unit *unit, const char *bytes, size_t count) {
    enum { CACHE_LINE = 64 };
    Value global = unit_bytes(unit, bytes, count);
    LLVMSetAlignment(global, CACHE_LINE);
    return global;
}

void unit_attribute(Unit *unit, Value function, unsigned index, const char *name, uint64_t value) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, index, LLVMCreateEnumAttribute(unit->context, kind, value));
}

Value unit_function(Unit *unit, const char *name, Type type, const Target *target) {
    enum { ASYNCHRONOUS = 2 }; // Unwind tables that a profiler can use at any instruction.
    Value function = LLVMAddFunction(unit->module, name, type);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    unit_attribute(unit, function, LLVMAttributeFunctionIndex, "nounwind", 0);
    unit_attribute(unit, function, LLVMAttributeFunctionIndex, "uwtable", ASYNCHRONOUS);
    // Apple's ABI wants a chain of frames, whose register it reserves anyway.
    const Target *platform = unit->target;
    if (platform && platform->system == SYSTEM_MACOS &&
        platform->architecture == ARCHITECTURE_AARCH64)
        LLVMAddTargetDependentFunctionAttr(function, "frame-pointer", "non-leaf");
    if (!target) return function;
    LLVMAddTargetDependentFunctionAttr(function, "target-features", target->features);
    LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", target->model);
    // Intel's tunings would otherwise split 512-bit vectors in two.
    const char *bits = arena_format(unit->arena, "%d", target->vector_bits);
    LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", bits);
    LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", bits);
    return function;
}

Label unit_label(Unit *unit, const char *name) {
    Value function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(unit->builder));
    return LLVMAppendBasicBlockInContext(unit->context, function, name);
}

Value unit_merge(Unit *unit, Label joined, Value *values, Label *ways) {
    LLVMPositionBuilderAtEnd(unit->builder, joined);
    Value merged = LLVMBuildPhi(unit->builder, LLVMTypeOf(values[0]), "");
    LLVMAddIncoming(merged, values, ways, 2);
    return merged;
}

Value unit_begin(Unit *unit, const char *name, Type type, Span span) {
    Value function = unit_function(unit, name, type, NULL);
    LLVMPositionBuilderAtEnd(unit->builder,
                             LLVMAppendBasicBlockInContext(unit->context, function, ""));
    debug_function(unit, function, span);
    debug_locate(unit, span);
    return function;
}

Value *unit_arguments(Unit *unit, Value function) {
    Value *arguments = NEW_ARRAY(unit->arena, Value, LLVMCountParams(function));
    LLVMGetParams(function, arguments);
    return arguments;
}

Value unit_call(Unit *unit, const char *name, Type result, int variadic, Value *arguments,
                int count) {
    int fixed = variadic ? variadic : count;
    Type *types = NEW_ARRAY(unit->arena, Type, fixed);
    for (int i = 0; i < fixed; i++) types[i] = LLVMTypeOf(arguments[i]);
    Type type = LLVMFunctionType(result, types, (unsigned)fixed, variadic > 0);
    Value function = LLVMGetNamedFunction(unit->module, name);
    if (!function) {
        function = LLVMAddFunction(unit->module, name, type);
        unit_attribute(unit, function, LLVMAttributeFunctionIndex, "nounwind", 0);
    }
    return LLVMBuildCall2(unit->builder, type, function, arguments, (unsigned)count, "");
}

Value unit_intrinsic(Unit *unit, const char *name, Type *overloads, int overload_count,
                     Value *arguments, int count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    Value function = LLVMGetIntrinsicDeclaration(
        unit->module, id, overloads, LLVMIntrinsicIsOverloaded(id) ? (size_t)overload_count : 0);
    // The type that an intrinsic gives to a vector of bytes depends on the version of LLVM.
    for (int i = 0; i < count; i++)
        arguments[i] = LLVMBuildBitCast(unit->builder, arguments[i],
                                        LLVMTypeOf(LLVMGetParam(function, (unsigned)i)), "");
    return LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(function), function, arguments,
                          (unsigned)count, "");
}

void unit_metadata(Unit *unit, Value instruction, const char *kind, LLVMMetadataRef node) {
    unsigned id = LLVMGetMDKindIDInContext(unit->context, kind, (unsigned)strlen(kind));
    LLVMSetMetadata(instruction, id, LLVMMetadataAsValue(unit->context, node));
}

void unit_align_loop(Unit *unit, Value latch) {
    const char *name = "llvm.loop.align";
    LLVMMetadataRef hint[] = {LLVMMDStringInContext2(unit->context, name, strlen(name)),
                              LLVMValueAsMetadata(unit_integer(unit->i32, 32))};
    // A loop's metadata starts with itself.
    LLVMMetadataRef itself = LLVMTemporaryMDNode(unit->context, NULL, 0);
    LLVMMetadataRef fields[] = {itself, LLVMMDNodeInContext2(unit->context, hint, COUNT_OF(hint))};
    LLVMMetadataRef loop = LLVMMDNodeInContext2(unit->context, fields, COUNT_OF(fields));
    LLVMMetadataReplaceAllUsesWith(itself, loop);
    unit_metadata(unit, latch, "llvm.loop", loop);
}

void unit_mark_rare(Unit *unit, Value choice) {
    const char *name = "branch_weights";
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(unit->context, name, strlen(name)),
                                 LLVMValueAsMetadata(unit_integer(unit->i32, 1)),
                                 LLVMValueAsMetadata(unit_integer(unit->i32, 2000))};
    unit_metadata(unit, choice, "prof",
                  LLVMMDNodeInContext2(unit->context, weights, COUNT_OF(weights)));
}

void unit_branch_rarely(Unit *unit, Value condition, Label rare, Label usual) {
    unit_mark_rare(unit, LLVMBuildCondBr(unit->builder, condition, rare, usual));
}

#define INITIALIZE(Name)                                                                           \
    (LLVMInitialize##Name##TargetInfo(), LLVMInitialize##Name##Target(),                           \
     LLVMInitialize##Name##TargetMC(), LLVMInitialize##Name##AsmPrinter())

void unit_initialize(Architecture architecture) {
    if (architecture == ARCHITECTURE_X86_64)
        INITIALIZE(X86);
    else if (architecture == ARCHITECTURE_AARCH64)
        INITIALIZE(AArch64);
    else if (architecture == ARCHITECTURE_WASM32)
        INITIALIZE(WebAssembly);
    else
        INITIALIZE(NVPTX);
}

void unit_promise(Unit *unit, Value call, const char *attribute) {
    unsigned kind = LLVMGetEnumAttributeKindForName(attribute, strlen(attribute));
    LLVMAddCallSiteAttribute(call, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                             LLVMCreateEnumAttribute(unit->context, kind, 0));
}

void unit_promise_pure(Unit *unit, Value call) {
    unit_promise(unit, call, "memory"); // memory(none) is 0.
    unit_promise(unit, call, "nounwind");
    unit_promise(unit, call, "willreturn");
}

Value unit_hold(Unit *unit, Value value, const char *constraints, bool in_place) {
    Type type = LLVMTypeOf(value), signature = LLVMFunctionType(type, &type, 1, false);
    Value empty = LLVMGetInlineAsm(signature, "", 0, constraints, strlen(constraints), in_place,
                                   false, LLVMInlineAsmDialectATT, false);
    Value call = LLVMBuildCall2(unit->builder, signature, empty, &value, 1, "");
    if (!in_place) unit_promise_pure(unit, call);
    return call;
}

Value unit_opaque(Unit *unit, Value value) { return unit_hold(unit, value, "=r,0", false); }
