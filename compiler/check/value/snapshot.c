// A `reshape` of storage that is not dense is a value, unless something stores through it. A view
// differs from that only if it is read after a store to that storage, or where it matters that it
// lies on chip. So it starts as a view, and where that turns out to show, the kernel is checked
// again with a copy in its place.
#include "check/value/value.h"

struct Snapshot {
    int number;
    Snapshot *source;         // The one that it is taken from, if any.
    Snapshot *older;          // Of the same storage, and not yet overwritten either.
    const Inst *loop;         // The innermost one around the `reshape`.
    const Inst *reading_loop; // `repeater` at the latest read.
    bool is_overwritten, is_place;
    bool differs;    // The program could tell the view from a value,
    bool is_located; // and did so by its region, before any error.
};

static const Inst *loop_around(const Block *block) {
    const Inst *owner = block->owner;
    return owner && owner->op == OP_IF ? inst_loop(owner) : owner;
}

// The outermost loop that repeats the code at hand but not the `reshape`, or NULL.
static const Inst *repeater(const Checker *c, const Snapshot *snapshot) {
    const Inst *outermost = NULL, *loop = loop_around(c->builder.block);
    for (; loop && loop != snapshot->loop; loop = inst_loop(loop)) outermost = loop;
    return outermost;
}

// A called kernel means what it does by itself, though its caller's sizes and strides may make more
// of its storage dense. So a `reshape` is known by its place, and the calls from its kernel to
// there.
bool snapshot_is_due(Checker *c, bool is_dense) {
    if (is_dense && !c->kernel_call) return false;
    Text key = {.arena = c->arena};
    for (const Span *at = &c->builder.span; at && at != c->kernel_call; at = at->caller)
        text_print(&key, "%p %u %u ", (const void *)at->source, at->start, at->end);
    if (!c->kernel_call) *map_slot(c->arena, c->snapshots.places, key.bytes, key.length) = c->arena;
    return !is_dense || map_find(c->snapshots.places, key.bytes, key.length);
}

bool snapshot_needs_copy(const Checker *c, int number) {
    return map_find(&c->snapshots.copies, &number, sizeof number) != NULL;
}

const Value *snapshot_begin(Checker *c, int number, const Value *view) {
    const Storage *storage = view->view->frame->storage;
    Value *result = arena_copy(c->arena, view, sizeof *view);
    result->snapshot = MAKE(c->arena, Snapshot, number, view->snapshot,
                            map_get(&c->snapshots.intact, storage), loop_around(c->builder.block));
    map_put(c->arena, &c->snapshots.intact, storage, result->snapshot);
    LIST_PUSH(c->arena, c->snapshots.all, result->snapshot);
    return result;
}

void snapshot_note_read(Checker *c, const Value *view) {
    for (Snapshot *each = view->snapshot; each && checker_spend(c, 0, 1); each = each->source) {
        each->differs |= each->is_overwritten;
        each->reading_loop = repeater(c, each);
    }
}

void snapshot_note_store(Checker *c, const Storage *storage) {
    Snapshot *newest = map_get(&c->snapshots.intact, storage);
    for (Snapshot *each = newest; each; each = each->older) {
        each->is_overwritten = true;
        each->differs |= each->reading_loop && each->reading_loop == repeater(c, each);
    }
    if (newest) map_put(c->arena, &c->snapshots.intact, storage, NULL);
}

static bool has_failed(const Checker *c) {
    return c->diagnostics->error_count != c->snapshots.errors_before;
}

// A copy lies in `hbm`, so an error from here on may be the view's alone, as it is if `empty_like`
// of it has too many partitions.
void snapshot_note_region(Checker *c, const Value *value) {
    if (value->kind != VALUE_VIEW || !value->region) return;
    for (Snapshot *each = value->snapshot; each; each = each->source) {
        each->differs = true;
        each->is_located |= !has_failed(c);
    }
    if (!snapshot_is_value(value) || !c->snapshots.may_mute || has_failed(c)) return;
    c->snapshots.may_mute = false;
    c->diagnostics =
        MAKE(c->arena, Diagnostics, c->arena, .error_count = c->snapshots.errors_before);
}

void snapshot_note_place(const Value *view) {
    for (Snapshot *each = view->snapshot; each && !each->is_place; each = each->source)
        each->is_place = true;
}

bool snapshot_is_value(const Value *view) { return view->snapshot && !view->snapshot->is_place; }

// After an error, code goes unchecked that may have more reshapes, or store through these.
bool snapshot_find_copies(Checker *c) {
    bool found = false;
    LIST_EACH (item, c->snapshots.all) {
        Snapshot *each = *item;
        if (!(has_failed(c) ? each->is_located : each->differs) || each->is_place) continue;
        *map_slot(c->arena, &c->snapshots.copies, &each->number, sizeof each->number) = each;
        found = true;
    }
    return found;
}
