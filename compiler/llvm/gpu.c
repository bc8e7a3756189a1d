// Code for a GPU. Each entry is compiled by itself, and its PTX becomes a string in the host's
// module. What only a GPU does is inline assembly, which every version of LLVM takes alike.
#include "llvm/unit.h"

#include <kdsl/cuda.h>
#include <string.h>

enum { SHARED_SPACE = 3, SHARED_ALIGNMENT = 1024 };

static LLVMTargetMachineRef machine_for(Unit *host, const Target *target, const char *gpu) {
    void **known = map_slot(host->arena, &host->gpus, gpu, strlen(gpu));
    if (*known) return *known;
    *known = compile_machine(host->arena, target, gpu, host->options);
    LIST_PUSH(host->arena, host->machines, *known);
    return *known;
}

static const char *compile_entry(Unit *host, const Target *target, const LoopInst *inst) {
    const LoopFunction *entry = inst->entry;
    Unit unit = compile_begin(host->arena, host->context,
                              machine_for(host, target, entry->gpu ? entry->gpu : target->cpu),
                              host->options);
    Value function = function_translate(&unit, entry, entry->name, inst->span, target, true);
    LLVMSetLinkage(function, LLVMExternalLinkage);
    LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
    unit_attribute(&unit, function, LLVMAttributeFunctionIndex, "convergent", 0);
    versions_annotate(&unit, function, "maxntid", entry->most_threads);
    if (entry->roomy) versions_annotate(&unit, function, "minctasm", 1);
    Text ptx = {.arena = host->arena};
    compile_end(&unit, BACKEND_ASSEMBLY, &ptx);
    if (host->options->ptx_dump) text_append(host->options->ptx_dump, ptx.bytes, ptx.length);
    return text_string(&ptx);
}

// A record of the runtime's that has `count` pointers, and then zeros up to its `bytes`.
static Value record(Unit *unit, size_t bytes, const Value *pointers, int count) {
    Value *fields = NEW_ARRAY(unit->arena, Value, count + 1);
    for (int i = 0; i < count; i++) fields[i] = pointers[i];
    fields[count] = LLVMConstNull(LLVMArrayType2(unit->i64, bytes / 8 - (size_t)count));
    return LLVMConstStructInContext(unit->context, fields, (unsigned)count + 1, false);
}

static Value location(Unit *unit, Span span) {
    span = span_in_user_code(span);
    Position position = span_position(span);
    return unit_string(unit, arena_format(unit->arena, "%s:%d:%d", span.source->path, position.line,
                                          position.column));
}

Value gpu_entry(Unit *host, const Target *target, const LoopInst *inst) {
    Value fields = record(host, sizeof(kdsl_rt_cuda_function),
                          VALUES(unit_string(host, compile_entry(host, target, inst)),
                                 unit_string(host, inst->entry->name), location(host, inst->span)));
    Value global = LLVMAddGlobal(host->module, LLVMTypeOf(fields), "");
    LLVMSetInitializer(global, fields);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return global;
}

Value gpu_shared(Unit *unit) {
    const char *name = "shared_memory";
    Value global = LLVMGetNamedGlobal(unit->module, name);
    if (!global) {
        global = LLVMAddGlobalInAddressSpace(unit->module, LLVMArrayType2(unit->i8, 0), name,
                                             SHARED_SPACE);
        LLVMSetAlignment(global, SHARED_ALIGNMENT);
    }
    return LLVMConstAddrSpaceCast(global, unit->pointer);
}

// The letter for a register of this type.
static char constraint(LoopType type) {
    if (type.pointer) return 'l';
    if (type.dtype == DTYPE_BOOL) return 'b';
    if (type.dtype == DTYPE_F32 || type.dtype == DTYPE_F64)
        return type.dtype == DTYPE_F32 ? 'f' : 'd';
    int bytes = dtype_bytes(type.dtype);
    return (char)(bytes == 8 ? 'l' : bytes == 4 ? 'r' : 'h');
}

Value gpu_assembly(Unit *unit, const LoopInst *inst, Value *operands) {
    Arena *arena = unit->arena;
    LLVMBuilderRef builder = unit->builder;
    Text constraints = {.arena = arena};
    LIST(Type) types = {0};
    LIST(Value) arguments = {0};
    int lanes = inst->type.lanes;
    Type result = unit_type(unit, inst->type), *results = NEW_ARRAY(arena, Type, lanes);
    for (int i = 0; i < lanes; i++) {
        text_print(&constraints, ",=%c", constraint(inst->type));
        results[i] = lanes > 1 ? LLVMGetElementType(result) : result;
    }
    if (lanes > 1) result = LLVMStructTypeInContext(unit->context, results, (unsigned)lanes, false);
    for (int k = 0; k < inst->operand_count; k++) {
        LoopType type = inst->operands[k]->type;
        for (int i = 0; i < type.lanes; i++) {
            Value value = type.lanes > 1 ? lanes_at(unit, operands[k], i) : operands[k];
            if (inst->number && arguments.count < lanes)
                text_print(&constraints, ",%d", arguments.count);
            else
                text_print(&constraints, ",%c", constraint(type));
            LIST_PUSH(arena, arguments, value);
            LIST_PUSH(arena, types, LLVMTypeOf(value));
        }
    }
    if (!inst->safe) text_print(&constraints, ",~{memory}");
    Type signature = LLVMFunctionType(result, types.items, (unsigned)types.count, false);
    Value assembly = LLVMGetInlineAsm(signature, inst->text, strlen(inst->text),
                                      constraints.bytes + 1, constraints.length - 1, !inst->safe,
                                      false, LLVMInlineAsmDialectATT, false);
    Value call =
        LLVMBuildCall2(builder, signature, assembly, arguments.items, (unsigned)types.count, "");
    if (inst->safe)
        unit_promise_pure(unit, call);
    else
        unit_promise(unit, call, "convergent");
    if (lanes <= 1) return call;
    Value *scalars = NEW_ARRAY(arena, Value, lanes);
    for (int i = 0; i < lanes; i++)
        scalars[i] = LLVMBuildExtractValue(builder, call, (unsigned)i, "");
    return lanes_join(unit, inst, scalars);
}

Value gpu_wrap_call(Unit *unit, Value run, Span span) {
    LLVMBuilderRef builder = unit->builder;
    Type type = LLVMGlobalGetValueType(run);
    const char *name = LLVMGetValueName2(run, &(size_t){0});
    Value function = unit_begin(unit, arena_format(unit->arena, "%s.queue", name), type, span);
    unsigned count = LLVMCountParams(function);
    Value *arguments = unit_arguments(unit, function);
    Value fields = record(unit, sizeof(kdsl_rt_cuda_call),
                          VALUES(LLVMConstNull(unit->pointer), location(unit, span)));
    Value call = memory_local(unit, LLVMTypeOf(fields), 8);
    LLVMBuildStore(builder, fields, call);
    LLVMBuildStore(builder, arguments[count - 1], call);
    arguments[count - 1] = call;
    Value status = LLVMBuildCall2(builder, type, run, arguments, count, "");
    LLVMBuildRet(builder, unit_call(unit, "kdsl_rt_cuda_end", unit->i32, 0, VALUES(call, status)));
    return function;
}
