// What an object shows of each kernel: its C function and its descriptor.
//
// The C function jumps through a pointer. That starts at a function which tests the CPU, points it
// at the best variant, and goes there. Threads that race to do so all store the same address.
// A caller whose floating-point modes do not suit a kernel takes a detour, which sets them aside.
// WebAssembly has one variant and no modes, so there the C function only goes to a guard.
#include "llvm/unit.h"

#include <assert.h>
#include <kdsl/abi.h>
#include <string.h>

typedef struct Export {
    Unit *unit;
    const Function *kernel;
    const char *name; // With its prefix.
    Architecture architecture;
    Type type;    // Of each variant.
    Value chosen; // The global pointer.
    Value detour;
    Value guard; // Unless NULL, there is neither of those.
} Export;

static const char *name_with(const Export *e, const char *suffix) {
    char *name = arena_format(e->unit->arena, "%s.%s", e->name, suffix);
    for (char *dash = name; (dash = strpbrk(dash, "-+"));) *dash = '_';
    return name;
}

static Value begin(const Export *e, const char *name, Type type) {
    return unit_begin(e->unit, name, type, e->kernel->span);
}

static Value relaxed(Value access) {
    LLVMSetOrdering(access, LLVMAtomicOrderingMonotonic);
    return access;
}

static Value load_chosen(const Export *e) {
    return relaxed(LLVMBuildLoad2(e->unit->builder, e->unit->pointer, e->chosen, ""));
}

static void return_call(Unit *unit, Type type, Value callee, Value *arguments) {
    Value status =
        LLVMBuildCall2(unit->builder, type, callee, arguments, LLVMCountParamTypes(type), "");
    LLVMSetTailCall(status, true);
    LLVMBuildRet(unit->builder, status);
}

static Value detour(const Export *e) {
    Unit *unit = e->unit;
    Value function = begin(e, name_with(e, "detour"), e->type);
    unit_attribute(unit, function, LLVMAttributeFunctionIndex, "cold", 0);
    Value modes = modes_read(unit, e->architecture);
    modes_write(unit, e->architecture, modes_for_kernel(unit, e->architecture, modes));
    Value status = LLVMBuildCall2(unit->builder, e->type, load_chosen(e),
                                  unit_arguments(e->unit, function), LLVMCountParams(function), "");
    modes_write(unit, e->architecture, modes);
    LLVMBuildRet(unit->builder, status);
    return function;
}

// Ends a function by going to the chosen variant.
static void enter(const Export *e, Value *arguments, bool in_haste) {
    Unit *unit = e->unit;
    if (e->guard) {
        return_call(unit, e->type, e->guard, arguments);
        return;
    }
    Value is_unusual =
        LLVMBuildNot(unit->builder, modes_suit_kernel(unit, e->architecture, in_haste), "");
    Label usual = unit_label(unit, "usual"), unusual = unit_label(unit, "unusual");
    unit_branch_rarely(unit, is_unusual, unusual, usual);
    LLVMPositionBuilderAtEnd(unit->builder, usual);
    return_call(unit, e->type, load_chosen(e), arguments);
    LLVMPositionBuilderAtEnd(unit->builder, unusual);
    return_call(unit, e->type, e->detour, arguments);
}

typedef struct Variant {
    Value function;
    unsigned needs;
} Variant;

// In order of preference.
typedef LIST(Variant) Variants;

// The instructions that the CPU has, and that a kernel which `wants` them may use.
static Value ask_cpu(const Export *e, unsigned wants) {
    Unit *unit = e->unit;
    LLVMBuilderRef builder = unit->builder;
    Value found = unit_call(unit, "kdsl_rt_cpu", unit->i64, 0, NULL, 0);
    if (e->architecture != ARCHITECTURE_X86_64 || !(wants & KDSL_RT_CPU_AMX)) return found;
    Label ways[] = {LLVMGetInsertBlock(builder), unit_label(unit, "ask")};
    Label asked = unit_label(unit, "asked");
    Value amx = LLVMBuildAnd(builder, found, unit_integer(unit->i64, KDSL_RT_CPU_AMX), "");
    LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, amx, ""), asked, ways[1]);
    LLVMPositionBuilderAtEnd(builder, ways[1]);
    Value allowed = unit_call(unit, "kdsl_rt_cpu_with_amx", unit->i64, 0, NULL, 0);
    LLVMSetLinkage(LLVMGetCalledValue(allowed), LLVMExternalWeakLinkage);
    LLVMBuildBr(builder, asked);
    return unit_merge(unit, asked, (Value[]){found, allowed}, ways);
}

// Makes the object fail to link with a runtime that is too old for it.
static void require_runtime(const Export *e) {
    Unit *unit = e->unit;
    int version = descriptor_version(unit->arena, e->kernel);
    unit_call(unit, arena_format(unit->arena, "kdsl_rt_abi_%d", version), unit->nothing, 0, NULL,
              0);
}

// Calls `variant`, and explains a lack of stack.
static Value guard(const Export *e, Value variant) {
    Value function = begin(e, name_with(e, "guard"), e->type);
    require_runtime(e);
    Value status = LLVMBuildCall2(e->unit->builder, e->type, variant,
                                  unit_arguments(e->unit, function), LLVMCountParams(function), "");
    stack_report(e->unit, status, e->kernel->span);
    return function;
}

static Value first_call(const Export *e, Variants variants) {
    Unit *unit = e->unit;
    LLVMBuilderRef builder = unit->builder;
    Value function = begin(e, name_with(e, "first"), e->type);
    unit_attribute(unit, function, LLVMAttributeFunctionIndex, "cold", 0);
    require_runtime(e);
    unsigned wants = 0;
    LIST_EACH (variant, variants) wants |= variant->needs;
    Value lacking = LLVMBuildNot(builder, ask_cpu(e, wants), "");
    Value best = LLVMConstNull(unit->pointer);
    for (int i = variants.count - 1; i >= 0; i--) {
        Value needs = unit_integer(unit->i64, variants.items[i].needs);
        Value runs = LLVMBuildIsNull(builder, LLVMBuildAnd(builder, lacking, needs, ""), "");
        best = LLVMBuildSelect(builder, runs, variants.items[i].function, best, "");
    }
    Label none = unit_label(unit, "none"), found = unit_label(unit, "found");
    LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, best, ""), none, found);

    LLVMPositionBuilderAtEnd(builder, none);
    Value prefix = unit_string(unit, diagnostic_prefix(unit->arena, ERROR_CPU, e->kernel->span));
    Value least = unit_integer(unit->i64, variants.items[variants.count - 1].needs);
    LLVMBuildRet(builder, unit_call(unit, "kdsl_rt_fail_cpu", unit->i32, 0, VALUES(prefix, least)));

    LLVMPositionBuilderAtEnd(builder, found);
    relaxed(LLVMBuildStore(builder, best, e->chosen));
    return_call(unit, e->type, best, unit_arguments(e->unit, function));
    return function;
}

// Translates `run` or `extents` for a target, after the `run` of its extensions.
static void add_variant(const Export *e, const Target *target, const LoopKernel *kernel,
                        bool extents, Variants *variants) {
    if (kernel->extended && !extents)
        add_variant(e, kernel->extension, kernel->extended, false, variants);
    Value function = function_translate(e->unit, extents ? kernel->extents : kernel->run,
                                        name_with(e, target->cpu), e->kernel->span, target, false);
    if (target->gpu && !extents) function = gpu_wrap_call(e->unit, function, e->kernel->span);
    LIST_PUSH(e->unit->arena, *variants, (Variant){function, target->needs});
}

// Does that for each target, and makes what `enter` needs.
static void add_variants(Export *e, const Targets *targets, const LoopKernel *kernels,
                         bool extents) {
    Unit *unit = e->unit;
    Variants variants = {0};
    for (int i = 0; i < targets->count; i++)
        add_variant(e, &targets->items[i], &kernels[i], extents, &variants);
    assert(variants.count > 0);
    e->type = LLVMGlobalGetValueType(variants.items->function);
    if (e->architecture == ARCHITECTURE_WASM32) {
        e->guard = guard(e, variants.items->function);
        return;
    }
    e->chosen = LLVMAddGlobal(unit->module, unit->pointer, name_with(e, "chosen"));
    LLVMSetLinkage(e->chosen, LLVMInternalLinkage);
    LLVMSetInitializer(e->chosen, first_call(e, variants));
    e->detour = detour(e);
}

// Whether floats do more than estimate a product of integers, as the check of a tensor's size does.
static bool computes_floats(const LoopBlock *block) {
    LIST_EACH (item, block->insts) {
        const LoopInst *inst = *item;
        bool is_estimate =
            inst->type.dtype == DTYPE_F64 && (inst->op == OP_CONVERT || inst->op == OP_MUL);
        if (inst->kind == LOOP_COMPUTE && dtype_kind(inst->type.dtype) == KIND_FLOAT &&
            !is_estimate)
            return true;
        for (int i = 0; i < inst->operand_count; i++)
            if (inst->operands[i]->kind == LOOP_ARGUMENT &&
                dtype_kind(inst->operands[i]->type.dtype) == KIND_FLOAT)
                return true;
        if (inst->body && computes_floats(inst->body)) return true;
        if (inst->otherwise && computes_floats(inst->otherwise)) return true;
    }
    return false;
}

// Code on floats was expanded for one target, so it is chosen as `run` is, and agrees with it. Any
// other is the same for all, and runs on any CPU, unless it needs a guard.
static Value extents_function(const Export *run, const Targets *targets,
                              const LoopKernel *variants) {
    Export e = {run->unit, run->kernel, name_with(run, "extents"), run->architecture};
    int least = targets->count - 1;
    if (!run->guard && !computes_floats(&variants[least].extents->body))
        return function_translate(e.unit, variants[least].extents, e.name, e.kernel->span,
                                  &targets->items[least], true);
    add_variants(&e, targets, variants, true);
    Value function = begin(&e, e.name, e.type);
    enter(&e, unit_arguments(e.unit, function), false);
    return function;
}

static Value load_pointer(Unit *unit, Value array, int index) {
    Value place = LLVMBuildGEP2(unit->builder, unit->pointer, array,
                                VALUES(unit_integer(unit->i32, index)), "");
    return LLVMBuildLoad2(unit->builder, unit->pointer, place, "");
}

// The descriptor's `run`, or given the function that writes extents, its `extents`.
static Value unpacking_call(const Export *e, Value extents) {
    Unit *unit = e->unit;
    LLVMBuilderRef builder = unit->builder;
    Type pointers[] = {unit->pointer, unit->pointer};
    Value function = begin(e, name_with(e, extents ? "call_extents" : "call"),
                           LLVMFunctionType(unit->i32, pointers, extents ? 2 : 1, false));
    int count = e->kernel->parameters.count;
    Value *arguments = NEW_ARRAY(unit->arena, Value, count + 1);
    const int *order = function_c_order(e->kernel);
    for (int i = 0; i < count; i++) {
        const Parameter *parameter = &e->kernel->parameters.items[order[i]];
        arguments[i] = load_pointer(unit, LLVMGetParam(function, 0), order[i]);
        if (parameter->kind == PARAMETER_TENSOR) continue;
        Type type = unit_type(unit, (LoopType){.dtype = parameter->dtype, .lanes = 1});
        arguments[i] =
            LLVMBuildLoad2(builder, type == unit->i1 ? unit->i8 : type, arguments[i], "");
        if (type == unit->i1) arguments[i] = LLVMBuildIsNotNull(builder, arguments[i], "");
    }
    if (extents) {
        arguments[count] = LLVMGetParam(function, 1);
        return_call(unit, LLVMGlobalGetValueType(extents), extents, arguments);
    } else {
        if (e->kernel->device == DEVICE_CUDA)
            arguments[count] = load_pointer(unit, LLVMGetParam(function, 0), count);
        enter(e, arguments, false);
    }
    return function;
}

void export_kernel(Unit *unit, const Targets *targets, const LoopKernel *variants,
                   const char *prefix) {
    const Function *kernel = variants[0].source;
    Export e = {unit, kernel, arena_format(unit->arena, "%s%s", prefix, kernel->name),
                targets->items[0].architecture};
    add_variants(&e, targets, variants, false);
    Value function = begin(&e, e.name, e.type);
    LLVMSetLinkage(function, LLVMExternalLinkage);
    enter(&e, unit_arguments(e.unit, function), true);
    Value extents = extents_function(&e, targets, variants);
    Value run = unpacking_call(&e, NULL);
    descriptor_export(unit, kernel, prefix, run, unpacking_call(&e, extents));
}
