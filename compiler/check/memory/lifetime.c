// Follows allocations through a kernel: their names, the blocks that end their lives, and which of
// the hand-placed ones share bytes.
//
// Nearly every allocation gets a dense storage of its own, whatever its address. Hand-placed ones
// that overlap, in time and in bytes, form a pool, which is one storage that just spans them. Since
// an allocation may be overlapped by a later one, a kernel with pools is checked twice: the first
// pass finds them, and the second uses them.
#include "check/memory/memory.h"

typedef struct Record {
    Allocation *allocation;
    Storage *storage; // NULL if it lies in a pool.
    bool renamable;   // It has no name yet, or none outside the helper that returned it.
    bool kept;
} Record;

typedef struct MemoryState {
    MemoryPlan *plan;
    int clock;
    int errors_before;
    Map records; // By frame.
    Record *newest;
    LIST(Record *) live; // On chip, oldest first.
    LIST(int) scopes;    // How many were live as each open block began.
    LIST(Placement) placed;
    bool has_pools;
    const struct MemoryState *first_pass;
} MemoryState;

void memory_begin(Checker *c) {
    const MemoryState *before = c->memory;
    c->memory =
        MAKE(c->arena, MemoryState, .plan = MAKE(c->arena, MemoryPlan, .memories = c->memories),
             .errors_before = c->diagnostics->error_count,
             .first_pass = before && before->has_pools ? before : NULL);
}

// What a block ends, it ends at one moment.
static void end_life(const MemoryState *state, const Record *record, Span end) {
    record->allocation->dead = state->clock;
    record->allocation->last = end;
}

bool memory_end(Checker *c) {
    MemoryState *state = c->memory;
    state->clock++;
    LIST_EACH (each, state->live) end_life(state, *each, (*each)->allocation->span);
    state->has_pools =
        !state->first_pass && pools_find(c, state->placed.count, state->placed.items);
    plan_place(state->plan, c->diagnostics);
    if (c->builder.function) c->builder.function->plan = state->plan;
    state->has_pools &= c->diagnostics->error_count == state->errors_before;
    return state->has_pools;
}

static Record *record_of(Checker *c, const Value *value) {
    if (value->kind == VALUE_BUFFER) value = value->bytes;
    if (value->kind == VALUE_GRID) value = value->grid->base;
    if (value->kind != VALUE_VIEW) return NULL;
    if (value->view->frame->storage->kind != STORAGE_LOCAL) return NULL;
    Record *record = NULL;
    for (const View *view = value->view; view && !record; view = view->frame->within)
        record = map_get(&c->memory->records, view->frame);
    // A frame that is laid over this one need not search as far.
    if (record) map_put(c->arena, &c->memory->records, value->view->frame, record);
    return record;
}

const Allocation *lifetime_allocation(Checker *c, const Value *value) {
    const Record *record = record_of(c, value);
    return record ? record->allocation : NULL;
}

void memory_name(Checker *c, const Value *value, const char *name) {
    if (value_is_sequence(value))
        for (int i = 0; i < value->count; i++) memory_name(c, value->items[i], name);
    Record *record = record_of(c, value);
    if (!record || !record->renamable) return;
    record->renamable = false;
    if (!record->allocation->inner_name) record->allocation->inner_name = record->allocation->name;
    record->allocation->name = name;
    if (record->storage) record->storage->name = plan_name(c->arena, record->allocation);
}

// ---- Blocks

void memory_enter(Checker *c) { LIST_PUSH(c->arena, c->memory->scopes, c->memory->live.count); }

// `first` is the oldest allocation of the block that ends.
static void mark_kept(Checker *c, const Value *value, const Allocation *first, bool kept) {
    if (value_is_sequence(value))
        for (int i = 0; i < value->count; i++) mark_kept(c, value->items[i], first, kept);
    Record *record = record_of(c, value);
    if (!record) return;
    record->kept = kept;
    if (record->allocation->born >= first->born)
        snapshot_note_region(c, value->kind == VALUE_GRID ? value->grid->base : value);
}

void memory_leave(Checker *c, Span end, const Value *kept) {
    MemoryState *state = c->memory;
    int count = state->scopes.items[--state->scopes.count];
    state->clock++;
    if (count == state->live.count) return;
    const Allocation *first = state->live.items[count]->allocation;
    if (kept) mark_kept(c, kept, first, true);
    for (int i = count; i < state->live.count; i++) {
        Record *record = state->live.items[i];
        if (record->kept) {
            record->renamable = true;
            state->live.items[count++] = record;
        } else {
            end_life(state, record, end);
        }
    }
    state->live.count = count;
    if (kept) mark_kept(c, kept, first, false);
}

// ---- Pools

static const Inst *enclosing_parallel(const Block *block) {
    while (block->owner && !(block->owner->op == OP_FOR && block->owner->parallel))
        block = block->owner->block;
    return block->owner;
}

// Notes a hand-placed allocation, and gives the pool that the first pass found for it, or NULL.
static Pool *note_placement(Checker *c, const Allocation *allocation) {
    MemoryState *state = c->memory;
    int index = state->placed.count;
    LIST_PUSH(c->arena, state->placed,
              (Placement){allocation, enclosing_parallel(c->builder.block)});
    if (!state->first_pass || index >= state->first_pass->placed.count) return NULL;
    const Placement *before = &state->first_pass->placed.items[index];
    // The passes fall out of step only after an error.
    bool in_step = before->allocation->offset == allocation->offset &&
                   before->allocation->first_partition == allocation->first_partition;
    return in_step ? before->pool : NULL;
}

static bool block_encloses(const Block *outer, const Block *block) {
    while (block != outer && block->owner) block = block->owner->block;
    return block == outer;
}

// A pool is allocated with its first member, which outlasts the rest in the IR unless it was made
// in a condition, whose block of the IR is not a block of the source.
static const Storage *pool_storage(Checker *c, Pool *pool) {
    if (!pool->allocate) {
        Shape shape = {2,
                       {sym_constant(c->syms, pool->end_partition - pool->first_partition),
                        sym_constant(c->syms, pool->bytes.end - pool->bytes.start)}};
        const char *name = arena_format(c->arena, "%s/%s", plan_name(c->arena, pool->founders[0]),
                                        plan_name(c->arena, pool->founders[1]));
        Storage *storage =
            storage_new(c->syms, STORAGE_LOCAL, name, c->builder.span, DTYPE_U8, &shape);
        pool->allocate = build_inst(&c->builder, &(Inst){.op = OP_ALLOCATE, .storage = storage});
    }
    while (!block_encloses(pool->allocate->block, c->builder.block)) {
        Builder outside = builder_before(c->builder.function, pool->allocate->block->owner);
        const Storage *storage = pool->allocate->storage;
        inst_remove(pool->allocate);
        pool->allocate = build_inst(&outside, &(Inst){.op = OP_ALLOCATE, .storage = storage});
    }
    return pool->allocate->storage;
}

static const View *pool_bytes(Checker *c, Pool *pool, const Allocation *allocation) {
    Shape shape = {
        2,
        {sym_constant(c->syms, allocation->partitions), sym_constant(c->syms, allocation->bytes)}};
    IndexMap map = index_map_identity(c->syms, &shape);
    map.source[0].start =
        sym_constant(c->syms, allocation->first_partition - pool->first_partition);
    map.source[1].start = sym_constant(c->syms, allocation->offset - pool->bytes.start);
    return view_reindex(view_whole(pool_storage(c, pool)), &map);
}

// ---- Births

const View *lifetime_start(Checker *c, Allocation *allocation, DType dtype, const Shape *shape,
                           bool *shared) {
    MemoryState *state = c->memory;
    Record *record = MAKE(c->arena, Record, .allocation = allocation, .renamable = true);
    state->newest = record;
    if (allocation->region) {
        allocation->born = ++state->clock;
        LIST_PUSH(c->arena, state->plan->allocations, allocation);
        LIST_PUSH(c->arena, state->live, record);
    }

    Pool *pool = allocation->by_hand ? note_placement(c, allocation) : NULL;
    *shared = pool != NULL;
    if (pool) return pool_bytes(c, pool, allocation);
    record->storage = storage_new(c->syms, STORAGE_LOCAL, plan_name(c->arena, allocation),
                                  allocation->span, dtype, shape);
    build_inst(&c->builder, &(Inst){.op = OP_ALLOCATE, .storage = record->storage});
    return view_whole(record->storage);
}

void lifetime_claim(Checker *c, const Frame *frame) {
    map_put(c->arena, &c->memory->records, frame, c->memory->newest);
    c->memory->newest->allocation->frame = frame;
    map_put(c->arena, &c->memory->plan->by_frame, frame, c->memory->newest->allocation);
}

bool lifetime_is_pooled_rows(Checker *c, const Value *value) {
    const Record *record = record_of(c, value);
    const View *view = value->view;
    const Shape *shape = &view->map.shape, *whole = &view->frame->shape;
    if (!record || record->storage || !shape->rank || shape->rank != whole->rank) return false;
    Sym stride = sym_constant(c->syms, dtype_bytes(view->frame->dtype));
    for (int axis = shape->rank - 1; axis > 0; axis--) {
        if (shape->extents[axis] != whole->extents[axis] || view_stride(view, axis) != stride)
            return false;
        stride = sym_mul(stride, shape->extents[axis]);
    }
    return view_stride(view, 0) == view->frame->strides[0];
}

MemoryPlan *lifetime_plan(Checker *c) { return c->memory->plan; }
