// Slots, loads and stores, gathers and scatters.
//
// A read of memory that was never written must give some fixed value, but to LLVM it is undefined
// and may void the check on an index. Our passes see that only where they turn a slot into
// registers. So each place in a slot that is read starts as zero, which costs nothing once a store
// covers it; and a slot with a run-time index stays in memory, and is left alone.
#include "llvm/pieces.h"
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

bool memory_is_register(const Memory *memory, const LoopInst *inst) {
    return inst->kind == LOOP_SLOT && inst->safe &&
           memory->target->architecture != ARCHITECTURE_NVPTX &&
           inst->number <= memory->target->vector_bits / 8;
}

static Value slot(Memory *memory, const LoopInst *inst) {
    Unit *unit = memory->unit;
    unsigned alignment = 1;
    while (alignment < inst->number && alignment < (unsigned)memory->target->vector_bits / 8)
        alignment *= 2;
    Value local = memory_local(unit, LLVMArrayType2(unit->i8, (uint64_t)inst->number), alignment);
    if (memory_is_register(memory, inst)) return local;
    Slot *record =
        MAKE(unit->arena, Slot, local, versions_lifetime(unit, true, local), inst->number);
    map_put(unit->arena, &memory->slots, inst, record);
    if (!inst->safe) LIST_PUSH(unit->arena, memory->all, record);
    return local;
}

// Code that never runs may read outside its slot.
static bool lies_within(const Unit *unit, const Slot *record, int64_t offset, Type type) {
    int64_t bytes = (int64_t)LLVMStoreSizeOfType(LLVMGetModuleDataLayout(unit->module), type);
    return offset >= 0 && offset <= record->bytes - bytes;
}

// If `address` is in a slot, records an access to it: a read of a `type`, or with none a write.
static void note_access(Memory *memory, const LoopInst *inst, Value address, Type type) {
    Slot *record = map_get(&memory->slots, pieces_root(inst->operands[0]));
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
static Value tag_root(Memory *memory, const LoopInst *inst, Value access) {
    if (memory_is_register(memory, inst->operands[0])) return access;
    Unit *unit = memory->unit;
    const LoopInst *root = pieces_root(inst->operands[0]);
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
static Value masked_load(Memory *memory, const LoopInst *inst, Value address, Value mask) {
    Unit *unit = memory->unit;
    Type type = unit_type(unit, inst->type);
    bool scalar = inst->type.lanes == 1;
    Value value = versions_masked_load(unit, scalar ? LLVMVectorType(type, 1) : type, address,
                                       lanes_as_vector(unit, mask));
    tag_root(memory, inst, value);
    return scalar ? lanes_at(unit, value, 0) : value;
}

static Value masked_store(Memory *memory, const LoopInst *inst, Value value, Value address,
                          Value mask) {
    Unit *unit = memory->unit;
    return tag_root(memory, inst,
                    versions_masked_store(unit, lanes_as_vector(unit, value), address,
                                          lanes_as_vector(unit, mask)));
}

// A GPU takes apart any access that it does not know to be aligned.
static void align(const Memory *memory, const LoopInst *inst, Value access, Type type) {
    bool aligned = memory->target->architecture == ARCHITECTURE_NVPTX && !inst->unaligned;
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(memory->unit->module);
    LLVMSetAlignment(access, aligned ? (unsigned)LLVMStoreSizeOfType(layout, type) : 1);
}

// A scalar bool is kept as a byte, because LLVM leaves a slot of one bit in memory.
static Value load(Memory *memory, const LoopInst *inst, Type type, Value address) {
    Unit *unit = memory->unit;
    Type stored = type == unit->i1 ? unit->i8 : type;
    note_access(memory, inst, address, stored);
    Value value = tag_root(memory, inst, LLVMBuildLoad2(unit->builder, stored, address, ""));
    align(memory, inst, value, stored);
    if (inst->constant_memory)
        unit_metadata(unit, value, "invariant.load", LLVMMDNodeInContext2(unit->context, NULL, 0));
    return stored == type ? value : LLVMBuildTrunc(unit->builder, value, type, "");
}

static Value store(Memory *memory, const LoopInst *inst, Value address, Value value) {
    Unit *unit = memory->unit;
    note_access(memory, inst, address, NULL);
    if (LLVMTypeOf(value) == unit->i1) value = LLVMBuildZExt(unit->builder, value, unit->i8, "");
    Value access = tag_root(memory, inst, LLVMBuildStore(unit->builder, value, address));
    align(memory, inst, access, LLVMTypeOf(value));
    if (inst->streaming) {
        LoopType type = inst->operands[1]->type;
        LLVMMetadataRef one = LLVMValueAsMetadata(unit_integer(unit->i32, 1));
        unit_metadata(unit, access, "nontemporal", LLVMMDNodeInContext2(unit->context, &one, 1));
        LLVMSetAlignment(access, (unsigned)(type.lanes * dtype_bytes(type.dtype)));
    }
    return access;
}

// Where the lanes of an access are: `indices` times `scale` bytes from `base`.
typedef struct Places {
    Value base, indices, mask; // `mask` may be NULL.
    int64_t scale;
    int lanes;
} Places;

static Places places_of(Unit *unit, const LoopInst *inst, Value *operands, LoopType type) {
    bool dense = inst->kind == LOOP_LOAD || inst->kind == LOOP_STORE;
    int mask = 1 + !dense + (inst->type.lanes == 0);
    Places places = {operands[0], operands[1], mask < inst->operand_count ? operands[mask] : NULL,
                     dense ? dtype_bytes(type.dtype) : inst->number, type.lanes};
    if (dense) places.indices = lanes_count_up(unit, &(LoopInst){.type = {DTYPE_I64, type.lanes}});
    if (places.scale >= 0) return places;
    Type wide = unit_lanes_of(LLVMTypeOf(places.indices), unit->i64);
    places.indices = LLVMBuildNeg(
        unit->builder, LLVMBuildSExtOrBitCast(unit->builder, places.indices, wide, ""), "");
    places.scale = -places.scale;
    return places;
}

// Scaling in the type lets LLVM scale in the instruction.
static Value addresses(Unit *unit, const Places *places, Value indices) {
    Type step = LLVMArrayType2(unit->i8, (uint64_t)places->scale);
    return LLVMBuildGEP2(unit->builder, step, places->base, &indices, 1, "");
}

// The address of each lane. Idle ones get `spare`, where LLVM would branch around each.
static Value *lane_addresses(Unit *unit, const Places *places, Value spare) {
    Value *each = NEW_ARRAY(unit->arena, Value, places->lanes), all = NULL;
    if (places->mask)
        all = LLVMBuildSelect(unit->builder, places->mask, addresses(unit, places, places->indices),
                              lanes_splat(unit, spare, places->lanes), "");
    for (int i = 0; i < places->lanes; i++)
        each[i] = all ? lanes_at(unit, all, i)
                      : addresses(unit, places, lanes_at(unit, places->indices, i));
    return each;
}

static Value load_lanes(Memory *memory, const LoopInst *inst, const Places *places) {
    Unit *unit = memory->unit;
    static const char zero[sizeof(int64_t)];
    Value *each =
        lane_addresses(unit, places, places->mask ? unit_table(unit, zero, sizeof zero) : NULL);
    Type type = unit_type(unit, inst->type);
    Value vector = LLVMGetPoison(type);
    for (int i = 0; i < places->lanes; i++)
        vector = LLVMBuildInsertElement(unit->builder, vector,
                                        load(memory, inst, LLVMGetElementType(type), each[i]),
                                        unit_integer(unit->i32, i), "");
    return vector;
}

static Value store_lanes(Memory *memory, const LoopInst *inst, const Places *places, Value vector) {
    Unit *unit = memory->unit;
    Value *each =
        lane_addresses(unit, places, places->mask ? memory_local(unit, unit->i64, 8) : NULL);
    for (int i = 0; i < places->lanes; i++) store(memory, inst, each[i], lanes_at(unit, vector, i));
    return vector;
}

// A masked load with no instruction of its own, which is a plain one whenever the mask is full.
static Value load_unless_partial(Memory *memory, const LoopInst *inst, const Places *places) {
    Unit *unit = memory->unit;
    LLVMBuilderRef builder = unit->builder;
    Label ways[] = {unit_label(unit, "partial"), unit_label(unit, "whole")};
    Label joined = unit_label(unit, "loaded");
    Value some_idle = lanes_any(unit, LLVMBuildNot(builder, places->mask, ""));
    LLVMBuildCondBr(builder, some_idle, ways[0], ways[1]);
    Value values[2];
    for (int i = 0; i < 2; i++) {
        LLVMPositionBuilderAtEnd(builder, ways[i]);
        values[i] = i ? load(memory, inst, unit_type(unit, inst->type), places->base)
                      : load_lanes(memory, inst, places);
        LLVMBuildBr(builder, joined);
    }
    return unit_merge(unit, joined, values, ways);
}

// A masked access, a gather or a scatter: by the target's own instruction, or lane by lane.
static Value access_lanes(Memory *memory, const LoopInst *inst, Value *operands) {
    Unit *unit = memory->unit;
    const Target *target = memory->target;
    bool dense = inst->kind == LOOP_LOAD || inst->kind == LOOP_STORE, loads = inst->type.lanes;
    int stored = dense ? 1 : 2;
    LoopType type = loads ? inst->type : inst->operands[stored]->type;
    Places places = places_of(unit, inst, operands, type);
    int size = dtype_bytes(type.dtype);
    bool native = dense ? type.lanes == 1 || (target->masked_bytes && size >= target->masked_bytes)
                        : size >= 4 && (loads ? target->tuning.native_gathers
                                              : target->tuning.native_scatters);
    if (!native && !loads) return store_lanes(memory, inst, &places, operands[stored]);
    if (!native) return (dense ? load_unless_partial : load_lanes)(memory, inst, &places);
    Value address = dense ? places.base : addresses(unit, &places, places.indices);
    Value mask = places.mask ? places.mask
                             : unit_integer(LLVMVectorType(unit->i1, (unsigned)type.lanes), true);
    bool may_truncate = dtype_kind(type.dtype) < KIND_FLOAT && size < 8;
    if (dense && (loads || may_truncate)) mask = versions_hide_mask(unit, target, mask, type.lanes);
    return loads ? masked_load(memory, inst, address, mask)
                 : masked_store(memory, inst, operands[stored], address, mask);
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
        if (inst->operand_count > 1) return access_lanes(memory, inst, operands);
        return load(memory, inst, unit_type(unit, inst->type), operands[0]);
    case LOOP_STORE:
        if (inst->operand_count > 2) return access_lanes(memory, inst, operands);
        return store(memory, inst, operands[0], operands[1]);
    case LOOP_GATHER:
    case LOOP_SCATTER: return access_lanes(memory, inst, operands);
    case LOOP_PREFETCH: return prefetch(unit, operands[0], inst->number);
    default:
        if (memory->target->architecture == ARCHITECTURE_X86_64)
            return unit_intrinsic(unit, "llvm.x86.sse.sfence", NULL, 0, NULL, 0);
        if (memory->target->architecture == ARCHITECTURE_WASM32) return NULL; // It has one thread.
        return LLVMBuildFence(unit->builder, LLVMAtomicOrderingRelease, false, "");
    }
}
