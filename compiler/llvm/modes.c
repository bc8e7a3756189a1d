// The floating-point control register. Constants are folded, and the library is written, for
// rounding to nearest with no traps, so kernels run that way. Flushing to zero is the host's
// choice.
#include "llvm/unit.h"

enum {
    MXCSR_ROUNDING = 0x6000,
    MXCSR_TRAP_MASKS = 0x1F80,
    FPCR_ROUNDING = 0xC00000,
    FPCR_TRAPS = 0x9F00,
};

Value modes_read(Unit *unit, Architecture architecture) {
    if (architecture == ARCHITECTURE_AARCH64)
        return unit_intrinsic(unit, "llvm.aarch64.get.fpcr", NULL, 0, NULL, 0);
    Value place = LLVMBuildAlloca(unit->builder, unit->i32, "");
    unit_intrinsic(unit, "llvm.x86.sse.stmxcsr", NULL, 0, VALUES(place));
    return LLVMBuildLoad2(unit->builder, unit->i32, place, "");
}

void modes_write(Unit *unit, Architecture architecture, Value modes) {
    if (architecture == ARCHITECTURE_AARCH64) {
        unit_intrinsic(unit, "llvm.aarch64.set.fpcr", NULL, 0, VALUES(modes));
        return;
    }
    Value place = LLVMBuildAlloca(unit->builder, unit->i32, "");
    LLVMBuildStore(unit->builder, modes, place);
    unit_intrinsic(unit, "llvm.x86.sse.ldmxcsr", NULL, 0, VALUES(place));
}

Value modes_for_kernel(Unit *unit, Architecture architecture, Value modes) {
    LLVMBuilderRef builder = unit->builder;
    if (architecture == ARCHITECTURE_AARCH64)
        return LLVMBuildAnd(builder, modes, unit_integer(unit->i64, ~(FPCR_ROUNDING | FPCR_TRAPS)),
                            "");
    modes = LLVMBuildAnd(builder, modes, unit_integer(unit->i32, ~MXCSR_ROUNDING), "");
    return LLVMBuildOr(builder, modes, unit_integer(unit->i32, MXCSR_TRAP_MASKS), "");
}

// Reading MXCSR takes AMD's CPUs 4 ns, which is much of a small call. Rounding two numbers is
// nearly free, and only one mode takes both away from zero.
static Value rounds_to_nearest(Unit *unit) {
    static const float probes[] = {0.75F, -0.75F};
    LLVMBuilderRef builder = unit->builder;
    Type single = LLVMFloatTypeInContext(unit->context);
    Value table = unit_table(unit, (const char *)probes, sizeof probes), rounded[2];
    for (int i = 0; i < 2; i++) {
        Value probe = LLVMBuildLoad2(
            builder, single, memory_offset(unit, table, unit_integer(unit->i64, 4L * i)), "");
        LLVMSetVolatile(probe, true);
        probe = LLVMBuildInsertElement(builder, LLVMGetPoison(LLVMVectorType(single, 4)), probe,
                                       unit_integer(unit->i32, 0), "");
        rounded[i] = unit_intrinsic(unit, "llvm.x86.sse.cvtss2si", NULL, 0, VALUES(probe));
    }
    return LLVMBuildICmp(builder, LLVMIntEQ, LLVMBuildSub(builder, rounded[0], rounded[1], ""),
                         unit_integer(unit->i32, 2), "");
}

Value modes_suit_kernel(Unit *unit, Architecture architecture, bool in_haste) {
    if (in_haste && architecture == ARCHITECTURE_X86_64) return rounds_to_nearest(unit);
    Value modes = modes_read(unit, architecture);
    return LLVMBuildICmp(unit->builder, LLVMIntEQ, modes,
                         modes_for_kernel(unit, architecture, modes), "");
}
