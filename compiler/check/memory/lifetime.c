// Follows allocations through a kernel: their names, the blocks that end their lives, and which of
// the hand-placed ones share bytes.
//
// Nearly every allocation gets a dense storage of its own, whatever its address. Hand-placed ones
// that overlap, in time and in bytes, form a pool, which is one storage that just spans them. Since
// an allocation may be overlapped by a later one, a kernel with pools is checked twice: the first
// pass finds them, and the second uses them.
#include "check/memory/memory.h"

// Hand-placed bytes: a range of them in each of a range of partitions.
typedef struct Area {
    int first_partition, end_partition;
    int64_t start, end;
} Area;

typedef struct Pool {
    struct Pool *merged; // Into which other pool, if any.
    Area area;
    const struct Record *founders[2]; // The first two members; just one if it is no real pool.
    Inst *allocate;                   // In the second pass, once its storage exists.
} Pool;

typedef struct Record {
    Allocation *allocation;
    Storage *storage;     // NULL if it lies in a pool.
    Pool *pool;           // If placed by hand.
    const Inst *parallel; // The innermost `parallel for` around it.
    bool renamable;       // It has no name yet, or none outside the helper that returned it.
    bool kept;
} Record;

typedef LIST(Record *) RecordList;

typedef struct MemoryState {
    MemoryPlan *plan;
    int clock;
    int errors_before;
    Map records; // By frame.
    Record *newest;
    RecordList live;  // On chip, oldest first.
    LIST(int) scopes; // How many were live as each open block began.
    RecordList placed, live_placed;
    bool has_pools;
    const struct MemoryState *first_pass;
} MemoryState;

void memory_begin(Checker *c) {
    const MemoryState *before = c->memory;
    c->memory =
        MAKE(c->arena, MemoryState, .plan = MAKE(c->arena, MemoryPlan, .memories = c->memories),
             .errors_before = c->diagnostics->error_count,
             .first_pass = before && before->has_pools && !before->first_pass ? before : NULL);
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
    plan_place(state->plan, c->diagnostics);
    if (c->builder.function) c->builder.function->plan = state->plan;
    state->has_pools &= c->diagnostics->error_count == state->errors_before;
    return state->has_pools && !state->first_pass;
}

static Record *record_of(Checker *c, const Value *value) {
    if (value->kind == VALUE_BUFFER) value = value->bytes;
    if (value->kind == VALUE_GRID) value = value->grid->base;
    if (value->kind != VALUE_VIEW) return NULL;
    for (const View *view = value->view; view; view = view->frame->within) {
        Record *record = map_get(&c->memory->records, view->frame);
        if (record) return record;
    }
    return NULL;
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

static void mark_kept(Checker *c, const Value *value, bool kept) {
    if (value_is_sequence(value))
        for (int i = 0; i < value->count; i++) mark_kept(c, value->items[i], kept);
    Record *record = record_of(c, value);
    if (record) record->kept = kept;
}

void memory_leave(Checker *c, Span end, const Value *kept) {
    MemoryState *state = c->memory;
    int count = state->scopes.items[--state->scopes.count];
    state->clock++;
    if (kept) mark_kept(c, kept, true);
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
    if (kept) mark_kept(c, kept, false);
}

// ---- Pools

static Area area_of(const Allocation *allocation) {
    return (Area){allocation->first_partition, allocation->first_partition + allocation->partitions,
                  allocation->offset, allocation->offset + allocation->bytes};
}

static bool overlap(const Allocation *a, const Allocation *b) {
    Area x = area_of(a), y = area_of(b);
    return a->region->memory == b->region->memory && a->bytes && b->bytes &&
           x.first_partition < y.end_partition && y.first_partition < x.end_partition &&
           x.start < y.end && y.start < x.end;
}

static Area area_around(Area a, Area b) {
    if (b.first_partition < a.first_partition) a.first_partition = b.first_partition;
    if (b.end_partition > a.end_partition) a.end_partition = b.end_partition;
    if (b.start < a.start) a.start = b.start;
    if (b.end > a.end) a.end = b.end;
    return a;
}

static Pool *pool_of(Record *record) {
    while (record->pool->merged) record->pool = record->pool->merged;
    return record->pool;
}

static void merge_pools(Record *older, Record *newer) {
    Pool *into = pool_of(older), *from = pool_of(newer);
    if (into == from) return;
    from->merged = into;
    into->area = area_around(into->area, from->area);
    if (!into->founders[1]) into->founders[1] = newer;
}

static const Inst *enclosing_parallel(const Block *block) {
    while (block->owner && !(block->owner->op == OP_FOR && block->owner->parallel))
        block = block->owner->block;
    return block->owner;
}

static void report_shared_by_threads(Checker *c, const Record *inner, const Record *outer) {
    const Allocation *other = outer->allocation;
    const char *name = plan_name(c->arena, other);
    Diagnostic *error = REPORT(
        c, ADDRESS, "this allocation in a `parallel for` overlaps `%s`, which is outside it", name);
    diagnostic_label(error, "%" PRId64 " bytes at %" PRId64, inner->allocation->bytes,
                     inner->allocation->offset);
    diagnostic_note(error, other->span, "`%s` has %" PRId64 " bytes at %" PRId64, name,
                    other->bytes, other->offset);
    diagnostic_help(error,
                    "what a `parallel for` allocates is private to an iteration; move one of "
                    "the two, or leave out its `address`");
}

// Pools a hand-placed allocation with the live ones that it overlaps.
static bool find_overlaps(Checker *c, Record *record) {
    MemoryState *state = c->memory;
    record->parallel = enclosing_parallel(c->builder.block);
    record->pool = MAKE(c->arena, Pool, .area = area_of(record->allocation), .founders = {record});
    RecordList *live = &state->live_placed;
    int count = 0;
    LIST_EACH (each, *live)
        if (!(*each)->allocation->dead) live->items[count++] = *each;
    live->count = count;

    LIST_EACH (each, *live) {
        if (!overlap((*each)->allocation, record->allocation)) continue;
        if ((*each)->parallel != record->parallel) {
            report_shared_by_threads(c, record, *each);
            return false;
        }
        merge_pools(*each, record);
        state->has_pools = true;
    }
    LIST_PUSH(c->arena, *live, record);
    LIST_PUSH(c->arena, state->placed, record);
    return true;
}

// The pool that the first pass found for the newest hand-placed allocation, or NULL.
static Pool *foreseen_pool(const MemoryState *state) {
    int index = state->placed.count - 1;
    if (!state->first_pass || index >= state->first_pass->placed.count) return NULL;
    Record *before = state->first_pass->placed.items[index];
    // The passes fall out of step only after an error.
    if (!overlap(before->allocation, state->placed.items[index]->allocation)) return NULL;
    return pool_of(before)->founders[1] ? pool_of(before) : NULL;
}

static bool block_encloses(const Block *outer, const Block *block) {
    while (block != outer && block->owner) block = block->owner->block;
    return block == outer;
}

// A pool is allocated with its first member, which outlasts the rest in the IR unless it was made
// in a condition, whose block of the IR is not a block of the source.
static const Storage *pool_storage(Checker *c, Pool *pool) {
    if (!pool->allocate) {
        Area area = pool->area;
        Shape shape = {2,
                       {sym_constant(c->syms, area.end_partition - area.first_partition),
                        sym_constant(c->syms, area.end - area.start)}};
        const char *name =
            arena_format(c->arena, "%s/%s", plan_name(c->arena, pool->founders[0]->allocation),
                         plan_name(c->arena, pool->founders[1]->allocation));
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
        sym_constant(c->syms, allocation->first_partition - pool->area.first_partition);
    map.source[1].start = sym_constant(c->syms, allocation->offset - pool->area.start);
    return view_reindex(view_whole(pool_storage(c, pool)), &map);
}

// ---- Births

const View *lifetime_start(Checker *c, Allocation *allocation, DType dtype, const Shape *shape,
                           bool *shared) {
    MemoryState *state = c->memory;
    Record *record = MAKE(c->arena, Record, .allocation = allocation, .renamable = true);
    if (allocation->by_hand && !find_overlaps(c, record)) return NULL;
    state->newest = record;
    if (allocation->region) {
        allocation->born = ++state->clock;
        LIST_PUSH(c->arena, state->plan->allocations, allocation);
        LIST_PUSH(c->arena, state->live, record);
    }

    Pool *pool = allocation->by_hand ? foreseen_pool(state) : NULL;
    *shared = pool != NULL;
    if (pool) return pool_bytes(c, pool, allocation);
    record->storage = storage_new(c->syms, STORAGE_LOCAL, plan_name(c->arena, allocation),
                                  allocation->span, dtype, shape);
    build_inst(&c->builder, &(Inst){.op = OP_ALLOCATE, .storage = record->storage});
    return view_whole(record->storage);
}

void lifetime_claim(Checker *c, const Frame *frame) {
    map_put(c->arena, &c->memory->records, frame, c->memory->newest);
}
