// Simplifies loads and stores. Both passes walk the kernel in order, and remember for each storage
// a few recent accesses that nothing since may have disturbed.
#include "transform/simplify.h"

enum { MAX_RECENT = 8 };

typedef struct History {
    Inst *recent[MAX_RECENT]; // Oldest first.
    int count;
    bool needed; // Something reads the storage that forwarding cannot serve.
} History;

// A load, the store that it reads, and where in the stored value.
typedef struct Forwarding {
    Inst *load;
    const Inst *store;
    const IndexMap *map;
} Forwarding;

typedef struct Tracker {
    Arena *arena;
    Function *kernel;
    Map histories; // By storage.
    LIST(Forwarding) forwardings;
    bool changed;
    int jump_count;
    int *jumps_before; // By a store's id.
} Tracker;

static History *history_of(Tracker *tracker, const Storage *storage) {
    History *history = map_get(&tracker->histories, storage);
    if (history) return history;
    history = MAKE(tracker->arena, History, .needed = storage->kind != STORAGE_LOCAL);
    map_put(tracker->arena, &tracker->histories, storage, history);
    return history;
}

static History *history_at(Tracker *tracker, const Inst *access) {
    return history_of(tracker, inst_storage(access));
}

static void forget(History *history, int index) {
    history->count--;
    for (int i = index; i < history->count; i++) history->recent[i] = history->recent[i + 1];
}

// Makes room by forgetting the oldest load, or else the oldest store.
static void remember(History *history, Inst *access) {
    if (history->count == MAX_RECENT) {
        int oldest = 0;
        while (oldest < MAX_RECENT && history->recent[oldest]->op != OP_LOAD) oldest++;
        if (oldest == MAX_RECENT && access->op == OP_LOAD) return;
        forget(history, oldest % MAX_RECENT);
    }
    history->recent[history->count++] = access;
}

// Forgets what `access` may overlap, and what is out of scope there.
static void disturb(History *history, const Inst *access) {
    for (int i = history->count - 1; i >= 0; i--) {
        const Inst *old = history->recent[i];
        if (!block_contains(old->block, access) ||
            !view_disjoint(access->facts, old->view, access->view))
            forget(history, i);
    }
}

static void disturb_if_write(Inst *inst, void *tracker) {
    if (inst_writes(inst)) disturb(history_at(tracker, inst), inst);
}

// Turns a load into a reading of `value`. A NULL map takes it whole, or spreads a scalar.
static void become_reindex(Tracker *tracker, Inst *load, Inst *value, const IndexMap *map) {
    if (!map) {
        IndexMap whole = index_map_identity(tracker->kernel->syms, &value->shape);
        whole.shape = load->shape;
        map = arena_copy(tracker->arena, &whole, sizeof whole);
    }
    load->op = OP_REINDEX;
    load->map = map;
    load->operand_count = 1;
    load->operands = NEW(tracker->arena, Inst *);
    load->operands[0] = value;
    tracker->changed = true;
}

// Whether `load` reads only whole elements that `store` wrote, perhaps through a `reshape`.
static bool reads_inside(const Inst *load, const Inst *store) {
    IndexMap map;
    if (view_covers(load->facts, store->view, load->view, &map)) return true;
    const View *within = load->view->frame->within;
    return within && within->frame->dtype == load->dtype && frame_is_aligned(load->view->frame) &&
           frame_is_aligned(within->frame) && view_covers(load->facts, store->view, within, &map);
}

// Returns whether the load is served, or will be if that lets the storage go.
static bool forward_from(Tracker *tracker, Inst *load, Inst *old) {
    if (old->op == OP_LOAD) {
        if (!view_equal(old->view, load->view)) return false;
        become_reindex(tracker, load, old, NULL);
        return true;
    }
    Inst *scalar = simplify_splat(old->operands[0]);
    if (scalar) {
        if (!reads_inside(load, old)) return false;
        become_reindex(tracker, load, scalar, NULL);
        return true;
    }
    // A value that is used in a deeper loop might be computed again in each iteration.
    IndexMap map;
    if (inst_loop(load) != inst_loop(old) || !view_covers(load->facts, old->view, load->view, &map))
        return false;
    LIST_PUSH(tracker->arena, tracker->forwardings,
              (Forwarding){load, old, arena_copy(tracker->arena, &map, sizeof map)});
    return true;
}

static void forward_load(Tracker *tracker, Inst *load) {
    History *history = history_at(tracker, load);
    bool served = false;
    for (int i = history->count - 1; i >= 0 && !served; i--) {
        Inst *old = history->recent[i];
        // An earlier load in an outer loop would carry the stored value into this one.
        if (old->op == OP_LOAD && inst_loop(old) != inst_loop(load) && old->shape.rank) continue;
        served = block_contains(old->block, load) && forward_from(tracker, load, old);
    }
    history->needed |= !served;
    if (load->op == OP_LOAD) remember(history, load);
}

// Part of a load that still holds is a load of that part.
static void narrow_load(Tracker *tracker, Inst *reindex) {
    const Inst *load = reindex->operands[0];
    if (load->op != OP_LOAD || load->shape.rank == 0) return;
    const History *history = history_at(tracker, load);
    bool holds = inst_storage(load)->kind == STORAGE_IN;
    for (int i = 0; i < history->count; i++) holds |= history->recent[i] == load;
    if (!holds) return;
    const View *view = view_reindex(load->view, reindex->map);
    reindex->op = OP_LOAD;
    reindex->operand_count = 0;
    reindex->view = view;
    tracker->changed = true;
}

static void forward(Inst *inst, void *context) {
    Tracker *tracker = context;
    if (inst->op == OP_REINDEX) narrow_load(tracker, inst);
    disturb_if_write(inst, tracker);
    switch (inst->op) {
    case OP_LOAD:
        if (inst_storage(inst)->kind != STORAGE_IN) forward_load(tracker, inst);
        break;
    case OP_STORE: remember(history_at(tracker, inst), inst); break;
    case OP_PRINT:
        for (int i = 0; i < inst->item_count; i++)
            if (inst->items[i].storage) history_of(tracker, inst->items[i].storage)->needed = true;
        break;
    case OP_FOR:
    case OP_LOOP: block_walk(inst->body, disturb_if_write, tracker); break;
    default: break;
    }
}

bool simplify_forward(Arena *arena, Function *kernel) {
    Tracker tracker = {arena, kernel};
    block_walk(kernel->body, forward, &tracker);
    LIST_EACH (each, tracker.forwardings)
        if (!history_at(&tracker, each->store)->needed)
            become_reindex(&tracker, each->load, each->store->operands[0], each->map);
    return tracker.changed;
}

// Here a history holds the stores that nothing has read yet.
static void drop_overwritten(Inst *inst, void *context) {
    Tracker *tracker = context;
    if (inst_is_jump(inst)) tracker->jump_count++;
    if (inst->op == OP_LOAD || inst->op == OP_SCATTER) disturb(history_at(tracker, inst), inst);
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        if (inst->items[i].storage) history_of(tracker, inst->items[i].storage)->count = 0;
    if (inst->op != OP_STORE) return;
    History *history = history_at(tracker, inst);
    for (int i = history->count - 1; i >= 0; i--) {
        Inst *old = history->recent[i];
        IndexMap map;
        if (old->block == inst->block && tracker->jumps_before[old->id] == tracker->jump_count &&
            view_covers(inst->facts, inst->view, old->view, &map)) {
            inst_remove(old);
            forget(history, i);
        }
    }
    tracker->jumps_before[inst->id] = tracker->jump_count;
    remember(history, inst);
}

void simplify_overwritten(Arena *arena, Function *kernel) {
    Tracker tracker = {arena, kernel,
                       .jumps_before = NEW_ARRAY(arena, int, kernel->inst_count + 1)};
    block_walk(kernel->body, drop_overwritten, &tracker);
}
