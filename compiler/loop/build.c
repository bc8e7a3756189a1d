// The builder keeps a stack of open blocks. An instruction that owns a block joins its parent only
// when the block closes, so appending to an outer block places code in front of the open loop.
#include "loop/build.h"

typedef struct OpenBlock {
    LoopBlock *block;
    LoopInst *owner;
    int floor;    // Code in this block may move out to this depth: past loops, never past an `if`.
    int function; // The depth of the innermost parallel body, which recomputes rather than
                  // captures.
} OpenBlock;

typedef struct Site {
    const LoopBlock *block;
    int depth;
} Site;

static int top(const LoopBuilder *builder) { return builder->open.count - 1; }

LoopBuilder loop_begin(Arena *arena, Span span) {
    LoopBuilder builder = {.arena = arena, .function = NEW(arena, LoopFunction), .span = span};
    LIST_PUSH(arena, builder.open, (OpenBlock){.block = &builder.function->body});
    return builder;
}

int loop_depth(const LoopBuilder *builder, const LoopInst *value) {
    return builder->homes.items[value->id].depth;
}

// Makes an instruction whose value belongs to the open block at `depth`.
static LoopInst *create(LoopBuilder *builder, LoopInst model, int depth) {
    LoopInst *inst = arena_copy(builder->arena, &model, sizeof model);
    inst->id = builder->function->inst_count++;
    inst->span = builder->span;
    inst->operands = NEW_ARRAY(builder->arena, LoopInst *, model.operand_count);
    inst->operand_count = 0;
    for (int i = 0; i < model.operand_count; i++)
        if (model.operands[i]) inst->operands[inst->operand_count++] = model.operands[i];
    LIST_PUSH(builder->arena, builder->homes, (Site){builder->open.items[depth].block, depth});
    return inst;
}

static LoopInst *insert(LoopBuilder *builder, LoopInst model, int depth) {
    LoopInst *inst = create(builder, model, depth);
    LIST_PUSH(builder->arena, builder->open.items[depth].block->insts, inst);
    return inst;
}

// What tells one pure instruction from another. It has no padding.
typedef struct Key {
    uint8_t kind, op, dtype, pointer;
    int lanes;
    int64_t number, value[2];
    int parts[120]; // Its operands' ids, and then its picks. The rest are left out.
} Key;

// Finds the pure instruction `model`, or places it as far out as it can go, but not past `floor`.
static LoopInst *share(LoopBuilder *builder, LoopInst model, int floor) {
    Key key;
    key.kind = model.kind, key.op = model.op, key.number = model.number;
    key.dtype = model.type.dtype, key.pointer = model.type.pointer, key.lanes = model.type.lanes;
    key.value[0] = key.value[1] = 0;
    if (model.kind == LOOP_CONSTANT) constant_encode(model.constant, model.type.dtype, key.value);
    if (model.kind == LOOP_TABLE || model.kind == LOOP_PTX) key.value[0] = (intptr_t)model.text;
    int count = 0;
    const OpenBlock *open = &builder->open.items[top(builder)];
    int depth = floor > open->floor ? floor : open->floor;
    for (int i = 0; i < model.operand_count && model.operands[i]; i++) {
        key.parts[count++] = model.operands[i]->id;
        int needed = loop_depth(builder, model.operands[i]);
        if (needed > depth) depth = needed;
    }
    for (int i = 0; model.picks && i < model.type.lanes; i++) key.parts[count++] = model.picks[i];

    size_t bytes = offsetof(Key, parts) + sizeof *key.parts * (size_t)count;
    void **slot = map_slot(builder->arena, &builder->known, &key, bytes);
    LoopInst *found = *slot;
    if (found) {
        Site home = builder->homes.items[found->id];
        if (home.depth >= open->function && home.depth <= top(builder) &&
            builder->open.items[home.depth].block == home.block)
            return found;
    }
    if (model.picks)
        model.picks =
            arena_copy(builder->arena, model.picks, sizeof(int) * (size_t)model.type.lanes);
    *slot = insert(builder, model, depth);
    return *slot;
}

#define OPERANDS(...)                                                                              \
    .operand_count = COUNT_OF(((LoopInst *[]){__VA_ARGS__})), .operands = (LoopInst *[]) {         \
        __VA_ARGS__                                                                                \
    }
#define PURE(builder, ...) share(builder, (LoopInst){__VA_ARGS__}, 0)

LoopInst *loop_append(LoopBuilder *builder, LoopOp kind, LoopType type, int count,
                      LoopInst *const *operands) {
    LoopInst model = {kind, type, .operand_count = count, .operands = (LoopInst **)operands};
    return insert(builder, model, top(builder));
}

LoopInst *loop_argument(LoopBuilder *builder, LoopType type) {
    LoopInst *inst = insert(builder, (LoopInst){.kind = LOOP_ARGUMENT, .type = type}, 0);
    inst->number = builder->function->arguments.count;
    LIST_PUSH(builder->arena, builder->function->arguments, type);
    return inst;
}

LoopInst *loop_constant(LoopBuilder *builder, LoopType type, Constant value) {
    return PURE(builder, LOOP_CONSTANT, type, .constant = constant_convert(value, type.dtype));
}

LoopInst *loop_integer(LoopBuilder *builder, int64_t value) {
    return loop_constant(builder, loop_type(DTYPE_I64, 1), constant_integer(value));
}

LoopInst *loop_string(LoopBuilder *builder, const char *text) {
    return insert(builder, (LoopInst){LOOP_STRING, LOOP_POINTER, .text = text}, top(builder));
}

LoopInst *loop_table(LoopBuilder *builder, const char *bytes, int64_t count) {
    return share(builder, (LoopInst){LOOP_TABLE, LOOP_POINTER, .number = count, .text = bytes}, 0);
}

LoopInst *loop_lanes(LoopBuilder *builder, LoopType type) {
    return PURE(builder, .kind = LOOP_LANES, .type = type);
}

LoopInst *loop_splat(LoopBuilder *builder, LoopInst *value, int lanes) {
    LoopType type = loop_type(value->type.dtype, lanes);
    if (value->type.lanes == lanes) return value;
    if (value->kind == LOOP_CONSTANT) return loop_constant(builder, type, value->constant);
    return PURE(builder, LOOP_SPLAT, type, OPERANDS(value));
}

LoopInst *loop_shuffle(LoopBuilder *builder, LoopInst *first, LoopInst *second, int lanes,
                       const int *picks) {
    return PURE(builder, LOOP_SHUFFLE, loop_type(first->type.dtype, lanes), OPERANDS(first, second),
                .picks = picks);
}

LoopInst *loop_join(LoopBuilder *builder, int lanes, LoopInst *const *scalars) {
    if (lanes == 1) return scalars[0];
    return PURE(builder, LOOP_JOIN, loop_type(scalars[0]->type.dtype, lanes),
                .operand_count = lanes, .operands = (LoopInst **)scalars);
}

LoopInst *loop_lane(LoopBuilder *builder, LoopInst *value, int lane) {
    if (value->kind == LOOP_JOIN) return value->operands[lane];
    return value->type.lanes == 1 ? value : loop_shuffle(builder, value, NULL, 1, &lane);
}

LoopInst *loop_any(LoopBuilder *builder, LoopInst *bools) {
    return PURE(builder, LOOP_ANY, loop_type(DTYPE_BOOL, 1), OPERANDS(bools));
}

LoopInst *loop_opaque(LoopBuilder *builder, LoopInst *value) {
    return PURE(builder, LOOP_OPAQUE, value->type, OPERANDS(value));
}

LoopInst *loop_address(LoopBuilder *builder, LoopInst *pointer) {
    return PURE(builder, LOOP_ADDRESS, loop_type(DTYPE_U64, 1), OPERANDS(pointer));
}

LoopInst *loop_offset(LoopBuilder *builder, LoopInst *pointer, LoopInst *bytes) {
    return PURE(builder, LOOP_OFFSET, LOOP_POINTER, OPERANDS(pointer, bytes));
}

LoopInst *loop_advance(LoopBuilder *builder, LoopInst *pointer, int64_t bytes) {
    return bytes ? loop_offset(builder, pointer, loop_integer(builder, bytes)) : pointer;
}

// The scalar that `b` is, if it stays the same in a loop that changes `a`; or NULL.
static LoopInst *invariant_divisor(const LoopBuilder *builder, const LoopInst *a, LoopInst *b) {
    if (b->kind == LOOP_SPLAT) b = b->operands[0];
    int floor = builder->open.items[top(builder)].floor;
    bool in_loop = false;
    for (int d = loop_depth(builder, a); d > loop_depth(builder, b) && d > floor; d--) {
        const LoopInst *owner = builder->open.items[d].owner;
        in_loop |= owner && (owner->kind == LOOP_FOR || owner->kind == LOOP_REPEAT);
    }
    return in_loop && b->type.lanes == 1 && b->kind != LOOP_CONSTANT ? b : NULL;
}

LoopInst *loop_compute(LoopBuilder *builder, Op op, DType dtype, int count,
                       LoopInst *const *operands) {
    if ((op == OP_FLOOR_DIV || op == OP_MOD) && dtype_bytes(dtype) == sizeof(int64_t)) {
        LoopInst *divisor = invariant_divisor(builder, operands[0], operands[1]);
        if (divisor) return loop_divide_by_invariant(builder, op, operands[0], divisor, NULL);
    }
    int lanes = 1;
    for (int i = 0; i < count; i++)
        if (operands[i]->type.lanes > lanes) lanes = operands[i]->type.lanes;
    LoopInst *matched[MAX_OPERANDS];
    for (int i = 0; i < count; i++) matched[i] = loop_splat(builder, operands[i], lanes);
    return PURE(builder, LOOP_COMPUTE, loop_type(dtype, lanes), .op = op, .operand_count = count,
                .operands = matched);
}

LoopInst *loop_binary(LoopBuilder *builder, Op op, LoopInst *a, LoopInst *b) {
    return loop_compute(builder, op, op_result(op, b->type.dtype), 2, (LoopInst *[]){a, b});
}

LoopInst *loop_where(LoopBuilder *builder, LoopInst *condition, LoopInst *a, LoopInst *b) {
    return loop_compute(builder, OP_WHERE, a->type.dtype, 3, (LoopInst *[]){condition, a, b});
}

LoopInst *loop_convert(LoopBuilder *builder, LoopInst *value, DType dtype) {
    return value->type.dtype == dtype ? value : loop_compute(builder, OP_CONVERT, dtype, 1, &value);
}

static LoopInst *reinterpret(LoopBuilder *builder, LoopInst *value, DType dtype) {
    if (dtype == DTYPE_BOOL || value->type.dtype == DTYPE_BOOL || value->type.dtype == dtype)
        return loop_convert(builder, value, dtype);
    return loop_compute(builder, OP_BITCAST, dtype, 1, &value);
}

LoopInst *loop_to_word(LoopBuilder *builder, LoopInst *value, DType word) {
    DType bits = dtype_integer(dtype_bytes(value->type.dtype), false);
    return loop_convert(builder, reinterpret(builder, value, bits), word);
}

LoopInst *loop_from_word(LoopBuilder *builder, LoopInst *word, DType dtype) {
    DType bits = dtype_integer(dtype_bytes(dtype), false);
    return reinterpret(builder, loop_convert(builder, word, bits), dtype);
}

LoopInst *loop_load(LoopBuilder *builder, LoopType type, LoopInst *pointer, LoopInst *mask,
                    bool stable) {
    LoopInst model = {LOOP_LOAD, type, OPERANDS(pointer, mask)};
    if (!stable) return insert(builder, model, top(builder));
    model.number = builder->stable_epoch;
    return share(builder, model, builder->stable_depth);
}

LoopInst *loop_load_within(LoopBuilder *builder, LoopType type, LoopInst *pointer,
                           const LoopInst *loop, bool safe) {
    LoopInst model = {LOOP_LOAD, type, OPERANDS(pointer), .number = -loop->id, .safe = safe};
    return share(builder, model, safe ? loop_depth(builder, loop) : top(builder));
}

void loop_stabilize(LoopBuilder *builder) {
    builder->stable_depth = top(builder);
    builder->stable_epoch++;
}

LoopInst *loop_store(LoopBuilder *builder, LoopInst *pointer, LoopInst *value, LoopInst *mask) {
    return LOOP_APPEND(builder, LOOP_STORE, LOOP_VOID, pointer, value, mask);
}

// Replaces offsets in bytes by the narrow integers that they were widened from, as i32, where it
// can. Returns what those were multiplied by.
static int64_t narrow_indices(LoopBuilder *builder, LoopInst **indices) {
    LoopInst *value = *indices;
    int64_t scale = 1;
    if (value->kind == LOOP_COMPUTE && value->op == OP_MUL &&
        value->operands[1]->kind == LOOP_CONSTANT) {
        scale = (int64_t)value->operands[1]->constant.integer;
        if (value->operands[0]->kind == LOOP_LANES && scale > -(1 << 24) && scale < 1 << 24) {
            LoopType type = loop_type(DTYPE_I32, value->type.lanes);
            value = loop_binary(builder, OP_MUL, loop_lanes(builder, type),
                                loop_constant(builder, type, constant_integer(scale)));
            scale = 1;
        } else {
            value = value->operands[0];
        }
    }
    if (value->kind == LOOP_COMPUTE && value->op == OP_CONVERT) {
        DType from = value->operands[0]->type.dtype;
        if (dtype_kind(from) == KIND_INTEGER && (from == DTYPE_I32 || dtype_bytes(from) < 4))
            value = loop_convert(builder, value->operands[0], DTYPE_I32);
    }
    *indices = value;
    return scale;
}

LoopInst *loop_gather(LoopBuilder *builder, DType dtype, LoopInst *pointer, LoopInst *offsets,
                      LoopInst *mask) {
    int64_t scale = narrow_indices(builder, &offsets);
    LoopInst *gather = LOOP_APPEND(builder, LOOP_GATHER, loop_type(dtype, offsets->type.lanes),
                                   pointer, offsets, mask);
    gather->number = scale;
    return gather;
}

void loop_scatter(LoopBuilder *builder, LoopInst *pointer, LoopInst *offsets, LoopInst *value,
                  LoopInst *mask) {
    int64_t scale = narrow_indices(builder, &offsets);
    LOOP_APPEND(builder, LOOP_SCATTER, LOOP_VOID, pointer, offsets, value, mask)->number = scale;
}

LoopInst *loop_slot(LoopBuilder *builder, int64_t bytes) {
    return insert(builder, (LoopInst){LOOP_SLOT, LOOP_POINTER, .number = bytes}, top(builder));
}

LoopInst *loop_call(LoopBuilder *builder, const char *name, LoopType type, int count,
                    LoopInst *const *arguments) {
    LoopInst *call = loop_append(builder, LOOP_CALL, type, count, arguments);
    call->text = name;
    return call;
}

LoopInst *loop_ptx(LoopBuilder *builder, LoopType type, const char *text, int count,
                   LoopInst *const *operands) {
    LoopInst *inst = loop_append(builder, LOOP_PTX, type, count, operands);
    inst->text = text;
    return inst;
}

LoopInst *loop_pure_ptx(LoopBuilder *builder, LoopType type, const char *text, int count,
                        LoopInst *const *operands) {
    return PURE(builder, LOOP_PTX, type, .operand_count = count, .operands = (LoopInst **)operands,
                .text = text, .safe = true);
}

LoopInst *loop_shared(LoopBuilder *builder) {
    return PURE(builder, .kind = LOOP_SHARED, .type = LOOP_POINTER);
}

static LoopInst *open_block(LoopBuilder *builder, LoopInst model) {
    OpenBlock open = builder->open.items[top(builder)];
    int depth = builder->open.count;
    open.block = model.body = NEW(builder->arena, LoopBlock);
    if (model.kind == LOOP_IF) model.otherwise = NEW(builder->arena, LoopBlock);
    if (model.kind == LOOP_IF || model.kind == LOOP_PARALLEL) open.floor = depth;
    if (model.kind == LOOP_PARALLEL) open.function = depth;
    LIST_PUSH(builder->arena, builder->open, open);
    return builder->open.items[depth].owner = create(builder, model, depth);
}

LoopInst *loop_open_for(LoopBuilder *builder, LoopInst *from, LoopInst *to, LoopInst *step) {
    return open_block(builder, (LoopInst){LOOP_FOR, to->type, OPERANDS(from, to, step)});
}

LoopInst *loop_open_parallel(LoopBuilder *builder, LoopInst *count, LoopInst *cycles) {
    return open_block(builder, (LoopInst){LOOP_PARALLEL, count->type, OPERANDS(count, cycles)});
}

void loop_open_repeat(LoopBuilder *builder) {
    open_block(builder, (LoopInst){.kind = LOOP_REPEAT, .type = LOOP_VOID});
}

LoopInst *loop_open_if(LoopBuilder *builder, LoopInst *condition) {
    return open_block(builder, (LoopInst){LOOP_IF, LOOP_VOID, OPERANDS(condition)});
}

void loop_open_else(LoopBuilder *builder) {
    OpenBlock *open = &builder->open.items[top(builder)];
    open->block = open->owner->otherwise;
}

void loop_open_scope(LoopBuilder *builder) {
    int floor = builder->open.items[top(builder)].floor;
    loop_open_if(builder, loop_constant(builder, loop_type(DTYPE_BOOL, 1), constant_bool(true)));
    builder->open.items[top(builder)].floor = floor;
}

LoopInst *loop_detach(LoopBuilder *builder) {
    return builder->open.items[--builder->open.count].owner;
}

void loop_attach(LoopBuilder *builder, LoopInst *owner) {
    LIST_PUSH(builder->arena, builder->open.items[top(builder)].block->insts, owner);
}

void loop_close(LoopBuilder *builder) { loop_attach(builder, loop_detach(builder)); }
