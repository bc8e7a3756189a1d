// Everything that differs between the versions of LLVM that kdsl supports.
#include "llvm/unit.h"

#include <llvm/Config/llvm-config.h>
#include <string.h>

// From LLVM 22, a masked access has no operand for its alignment, which is 1 unless an attribute
// says more, and a lifetime marker has none for its size.
enum { HAS_SIZE_OPERANDS = LLVM_VERSION_MAJOR < 22 };

static bool is_one_address(Value address) {
    return LLVMGetTypeKind(LLVMTypeOf(address)) == LLVMPointerTypeKind;
}

Value versions_masked_load(Unit *unit, Type type, Value address, Value mask) {
    const char *name = is_one_address(address) ? "llvm.masked.load" : "llvm.masked.gather";
    Type overloads[] = {type, LLVMTypeOf(address)};
    Value zero = LLVMConstNull(type), alignment = unit_integer(unit->i32, 1);
    if (HAS_SIZE_OPERANDS)
        return unit_intrinsic(unit, name, overloads, 2, VALUES(address, alignment, mask, zero));
    return unit_intrinsic(unit, name, overloads, 2, VALUES(address, mask, zero));
}

// For AVX-512, LLVM 22 folds a masked load into arithmetic that has the same mask, and may then
// unfold it as a plain load, which reads past the tensor. So it must not see that they are the
// same. It also makes a store of one constant lane a scalar's, and forgets to narrow an integer
// that is truncated on the way. LLVM 19 does neither.
Value versions_hide_mask(Unit *unit, const Target *target, Value mask, int lanes) {
    bool has_mask_registers = target->masked_bytes == 1;
    if (LLVM_VERSION_MAJOR == 19 || !has_mask_registers || lanes == 1) return mask;
    Value one = unit_opaque(unit, unit_integer(unit->i64, 1));
    Value all = lanes_splat(unit, LLVMBuildTrunc(unit->builder, one, unit->i1, ""), lanes);
    return LLVMBuildAnd(unit->builder, mask, all, "");
}

// For x86, LLVM's quick selector may fold the load of one float into a vector blend, which reads
// past the tensor. It folds no volatile load.
void versions_guard_loads(const Unit *unit) {
    if (strncmp(LLVMGetTarget(unit->module), "x86", 3) != 0) return;
    LLVM_EACH (Function, function, unit->module)
        LLVM_EACH (BasicBlock, block, function)
            LLVM_EACH (Instruction, inst, block) {
                if (!LLVMIsALoadInst(inst)) continue;
                LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(inst));
                if (kind == LLVMFloatTypeKind || kind == LLVMDoubleTypeKind)
                    LLVMSetVolatile(inst, true);
            }
}

Value versions_masked_store(Unit *unit, Value value, Value address, Value mask) {
    const char *name = is_one_address(address) ? "llvm.masked.store" : "llvm.masked.scatter";
    Type overloads[] = {LLVMTypeOf(value), LLVMTypeOf(address)};
    Value alignment = unit_integer(unit->i32, 1);
    if (HAS_SIZE_OPERANDS)
        return unit_intrinsic(unit, name, overloads, 2, VALUES(value, address, alignment, mask));
    return unit_intrinsic(unit, name, overloads, 2, VALUES(value, address, mask));
}

Value versions_lifetime(Unit *unit, bool start, Value local) {
    const char *name = start ? "llvm.lifetime.start" : "llvm.lifetime.end";
    Value whole = unit_integer(unit->i64, -1);
    if (HAS_SIZE_OPERANDS)
        return unit_intrinsic(unit, name, &unit->pointer, 1, VALUES(whole, local));
    return unit_intrinsic(unit, name, &unit->pointer, 1, VALUES(local));
}

// From LLVM 21 this is an attribute. Before, it was an annotation of the module.
void versions_annotate(Unit *unit, Value entry, const char *name, int number) {
    if (LLVM_VERSION_MAJOR >= 21) {
        LLVMAddTargetDependentFunctionAttr(entry, arena_format(unit->arena, "nvvm.%s", name),
                                           arena_format(unit->arena, "%d", number));
        return;
    }
    const char *key = strcmp(name, "maxntid") == 0 ? "maxntidx" : name;
    LLVMMetadataRef fields[] = {LLVMValueAsMetadata(entry),
                                LLVMMDStringInContext2(unit->context, key, strlen(key)),
                                LLVMValueAsMetadata(unit_integer(unit->i32, number))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(unit->context, fields, COUNT_OF(fields));
    LLVMAddNamedMetadataOperand(unit->module, "nvvm.annotations",
                                LLVMMetadataAsValue(unit->context, node));
}
