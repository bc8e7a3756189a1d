// Slots, loads and stores.
//
// A read of memory that was never written must give some fixed value, but to LLVM it is undefined
// and may void the check on an index. Our passes see that only where they turn a slot into
// registers. So each place in a slot that is read starts as zero, which costs nothing once a store
// covers it; and a slot with a run-time index stays in memory, and is left alone.
#include "llvm/unit.h"

#include <llvm-c/Target.h>
#include <string.h>

typedef struct Read {
    int64_t offset;
    Type type;
} Read;

typedef struct Slot {
    Value local;
    Value start; // The instruction at which its life begins.
    int64_t bytes;
    bool indexed;
    LIST(Read) reads;
} Slot;

Value memory_local(Unit *unit, Type type, unsigned alignment) {
    Label entry =
        LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(LLVMGetInsertBlock(unit->builder)));
    LLVMPositionBuilder(unit->aside, entry, LLVMGetFirstInstruction(entry));
    LLVMSetCurrentDebugLocation2(unit->aside, NULL);
    Value local = LLVMBuildAlloca(unit->aside, type, "");
    LLVMSetAlignment(local, alignment);
    return local;
}

Value memory_offset(Unit *unit, Value pointer, Value bytes) {
    return LLVMBuildGEP2(unit->builder, unit->i8, pointer, &bytes, 1, "");
}

static Value slot(Memory *memory, const LoopInst *inst) {
    Unit *unit = memory->unit;
    unsigned alignment = 1;
    while (alignment < inst->number && alignment < (unsigned)memory->target->vector_bits / 8)
        alignment *= 2;
    Value local = memory_local(unit, LLVMArrayType2(unit->i8, (uint64_t)inst->number), alignment);
    Slot *record =
        MAKE(unit->arena, Slot, local, versions_lifetime(unit, true, local), inst->number);
    map_put(unit->arena, &memory->slots, inst, record);
    LIST_PUSH(unit->arena, memory->all, record);
    return local;
}

// Code that never runs may read outside its slot.
static bool lies_within(const Unit *unit, const Slot *record, int64_t offset, Type type) {
    int64_t bytes = (int64_t)LLVMStoreSizeOfType(LLVMGetModuleDataLayout(unit->module), type);
    return offset >= 0 && offset <= record->bytes - bytes;
}

// If `address` is in a slot, records an access to it: a read of a `type`, or with none a write.
static void note_access(Memory *memory, const LoopInst *inst, Value address, Type type) {
    const LoopInst *root = inst->operands[0];
    while (root->kind == LOOP_OFFSET) root = root->operands[0];
    Slot *record = map_get(&memory->slots, root);
    if (!record) return;
    int64_t offset = 0;
    for (; LLVMIsAGetElementPtrInst(address); address = LLVMGetOperand(address, 0)) {
        Value bytes = LLVMGetOperand(address, 1);
        if (!LLVMIsAConstantInt(bytes)) break;
        offset += LLVMConstIntGetSExtValue(bytes);
    }
    // A parallel body has its parent's slots as plain pointers, which keeps them in memory too.
    if (address != record->local)
        record->indexed = true;
    else if (type && lies_within(memory->unit, record, offset, type))
        LIST_PUSH(memory->unit->arena, record->reads, (Read){offset, type});
}

void memory_finish(Memory *memory) {
    Unit *unit = memory->unit;
    LIST_EACH (each, memory->all) {
        const Slot *record = *each;
        if (record->indexed) continue;
        LLVMPositionBuilderBefore(unit->builder, LLVMGetNextInstruction(record->start));
        Map done = {0};
        LIST_EACH (read, record->reads) {
            void **seen = map_slot(unit->arena, &done, read, sizeof *read);
            if (*seen) continue;
            Value place = memory_offset(unit, record->local, unit_integer(unit->i64, read->offset));
            *seen = LLVMBuildStore(unit->builder, LLVMConstNull(read->type), place);
            LLVMSetAlignment(*seen, 1);
        }
    }
}

// Tells LLVM that what is written through one argument or allocation is not read through another,
// by giving each a type of its own for alias analysis. Unlike `noalias`, that survives outlining.
static Value tag_root(Unit *unit, const LoopInst *inst, Value access) {
    const LoopInst *root = inst->operands[0];
    while (root->kind == LOOP_OFFSET) root = root->operands[0];
    if (root->kind != LOOP_ARGUMENT && root->kind != LOOP_WORKSPACE && root->kind != LOOP_SLOT)
        return access;
    int64_t identity = root->kind == LOOP_ARGUMENT ? -1 - root->number : root->id;
    const char *name = arena_format(unit->arena, "%lld", (long long)identity);
    LLVMContextRef context = unit->context;
    LLVMMetadataRef zero = LLVMValueAsMetadata(unit_integer(unit->i64, 0));
    LLVMMetadataRef top = LLVMMDStringInContext2(context, "kdsl", strlen("kdsl"));
    LLVMMetadataRef fields[] = {LLVMMDStringInContext2(context, name, strlen(name)),
                                LLVMMDNodeInContext2(context, &top, 1), zero};
    LLVMMetadataRef type = LLVMMDNodeInContext2(context, fields, 3);
    unit_metadata(unit, access, "tbaa",
                  LLVMMDNodeInContext2(context, (LLVMMetadataRef[]){type, type, zero}, 3));
    return access;
}

// Masked accesses take vectors, so a masked scalar is a vector of one.
static Value as_vector(Unit *unit, Value value) {
    Type type = LLVMTypeOf(value);
    if (LLVMGetTypeKind(type) == LLVMVectorTypeKind) return value;
    return LLVMBuildInsertElement(unit->builder, LLVMGetPoison(LLVMVectorType(type, 1)), value,
                                  unit_integer(unit->i32, 0), "");
}

static Value masked_load(Unit *unit, const LoopInst *inst, Value address, Value mask) {
    Type type = unit_type(unit, inst->type);
    bool scalar = inst->type.lanes == 1;
    Value value = versions_masked_load(unit, scalar ? LLVMVectorType(type, 1) : type, address,
                                       as_vector(unit, mask));
    tag_root(unit, inst, value);
    return scalar ? LLVMBuildExtractElement(unit->builder, value, unit_integer(unit->i32, 0), "")
                  : value;
}

static Value masked_store(Unit *unit, const LoopInst *inst, Value value, Value address,
                          Value mask) {
    return tag_root(
        unit, inst,
        versions_masked_store(unit, as_vector(unit, value), address, as_vector(unit, mask)));
}

// A scalar bool is kept as a byte, because LLVM leaves a slot of one bit in memory.
static Value load(Memory *memory, const LoopInst *inst, Value address) {
    Unit *unit = memory->unit;
    Type type = unit_type(unit, inst->type), stored = type == unit->i1 ? unit->i8 : type;
    note_access(memory, inst, address, stored);
    Value value = tag_root(unit, inst, LLVMBuildLoad2(unit->builder, stored, address, ""));
    LLVMSetAlignment(value, 1);
    return stored == type ? value : LLVMBuildTrunc(unit->builder, value, type, "");
}

static Value store(Memory *memory, const LoopInst *inst, Value address, Value value) {
    Unit *unit = memory->unit;
    note_access(memory, inst, address, NULL);
    if (LLVMTypeOf(value) == unit->i1) value = LLVMBuildZExt(unit->builder, value, unit->i8, "");
    Value access = tag_root(unit, inst, LLVMBuildStore(unit->builder, value, address));
    LLVMSetAlignment(access, 1);
    if (inst->streaming) {
        LoopType type = inst->operands[1]->type;
        LLVMMetadataRef one = LLVMValueAsMetadata(unit_integer(unit->i32, 1));
        unit_metadata(unit, access, "nontemporal", LLVMMDNodeInContext2(unit->context, &one, 1));
        LLVMSetAlignment(access, (unsigned)(type.lanes * dtype_bytes(type.dtype)));
    }
    return access;
}

// The addresses of a gather or a scatter. Scaling in the type lets LLVM scale in the instruction.
static Value addresses(Unit *unit, const LoopInst *inst, Value *operands) {
    Value indices = operands[1];
    if (inst->number < 0) {
        Type wide = unit_lanes_of(LLVMTypeOf(indices), unit->i64);
        indices = LLVMBuildNeg(unit->builder,
                               LLVMBuildSExtOrBitCast(unit->builder, indices, wide, ""), "");
    }
    Type step =
        LLVMArrayType2(unit->i8, (uint64_t)(inst->number < 0 ? -inst->number : inst->number));
    return LLVMBuildGEP2(unit->builder, step, operands[0], &indices, 1, "");
}

static Value mask_or_all(Unit *unit, const LoopInst *inst, Value *operands, int index) {
    if (index < inst->operand_count) return operands[index];
    return unit_integer(unit_lanes_of(LLVMTypeOf(operands[1]), unit->i1), true);
}

static Value prefetch(Unit *unit, Value address, int64_t level) {
    Value read = unit_integer(unit->i32, 0), locality = unit_integer(unit->i32, 4 - level),
          data = unit_integer(unit->i32, 1);
    return unit_intrinsic(unit, "llvm.prefetch", &unit->pointer, 1,
                          VALUES(address, read, locality, data));
}

Value memory_translate(Memory *memory, const LoopInst *inst, Value *operands) {
    Unit *unit = memory->unit;
    switch (inst->kind) {
    case LOOP_SLOT: return slot(memory, inst);
    case LOOP_LOAD:
        if (inst->operand_count == 1) return load(memory, inst, operands[0]);
        return masked_load(unit, inst, operands[0], operands[1]);
    case LOOP_STORE:
        if (inst->operand_count == 2) return store(memory, inst, operands[0], operands[1]);
        return masked_store(unit, inst, operands[1], operands[0], operands[2]);
    case LOOP_GATHER: {
        Value places = addresses(unit, inst, operands);
        return masked_load(unit, inst, places, mask_or_all(unit, inst, operands, 2));
    }
    case LOOP_SCATTER: {
        Value places = addresses(unit, inst, operands);
        return masked_store(unit, inst, operands[2], places, mask_or_all(unit, inst, operands, 3));
    }
    case LOOP_PREFETCH: return prefetch(unit, operands[0], inst->number);
    default:
        if (memory->target->architecture == ARCHITECTURE_X86_64)
            return unit_intrinsic(unit, "llvm.x86.sse.sfence", NULL, 0, NULL, 0);
        return LLVMBuildFence(unit->builder, LLVMAtomicOrderingRelease, false, "");
    }
}
