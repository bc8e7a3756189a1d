// Summarizes axis by axis. The starts of the views are the first one's plus whole multiples of a
// few directions, and each multiple becomes a variable. An axis with too many is taken whole.
#include "analysis/summary.h"

enum { MAX_DIRECTIONS = 4 };

typedef struct Direction {
    Sym unit;
    Int128 low, high, stride; // Of the multiples that occur.
} Direction;

typedef struct Directions {
    int count;
    Direction items[MAX_DIRECTIONS];
} Directions;

// The coefficient in `a` of the last term of `unit`, in multiples of that term.
static Int128 multiple_of(Sym a, Sym unit) {
    if (!unit->term_count) return a->constant / unit->constant;
    const Term *last = &unit->terms[unit->term_count - 1];
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++)
        if (term->factors == last->factors) return term->coefficient / last->coefficient;
    return 0;
}

static bool add_offset(Directions *directions, Sym offset) {
    for (int i = 0; !sym_is(offset, 0); i++) {
        if (i == MAX_DIRECTIONS) return false;
        Direction *direction = &directions->items[i];
        if (i == directions->count) {
            Sym factor = sym_constant(offset->table, sym_content(offset));
            *direction = (Direction){sym_exact_quotient(offset, factor)};
            if (!direction->unit) return false;
            directions->count++;
        }
        Int128 multiple = multiple_of(offset, direction->unit);
        if (multiple < -INT64_MAX || multiple > INT64_MAX) return false;
        offset = sym_sub(offset, sym_mul_int(direction->unit, multiple));
        if (multiple < direction->low) direction->low = multiple;
        if (multiple > direction->high) direction->high = multiple;
        direction->stride = integer_gcd(direction->stride, multiple);
    }
    return true;
}

// NULL stands for a single index.
static Sym length_along(const View *view, int axis) {
    int own = view->map.source[axis].axis;
    return own < 0 ? NULL : view->map.shape.extents[own];
}

// NULL unless the views differ along `axis` only in their starts, and those in few directions.
static Sym start_along(int count, const View *const *views, int axis) {
    AxisMap first = views[0]->map.source[axis];
    Directions directions = {0};
    for (int i = 1; i < count; i++) {
        AxisMap own = views[i]->map.source[axis];
        if (own.step != first.step ||
            length_along(views[i], axis) != length_along(views[0], axis) ||
            !add_offset(&directions, sym_sub(own.start, first.start)))
            return NULL;
    }
    Sym start = first.start;
    LIST_EACH (d, directions) {
        assert(d->stride > 0); // The offset that made the direction is a multiple of it.
        Int128 steps = (d->high - d->low) / d->stride;
        if (steps > INT64_MAX) return NULL;
        Sym k = sym_variable(start->table, "k", 0, (int64_t)steps, NULL);
        start = sym_add(start, sym_mul(d->unit, sym_add_int(sym_mul_int(k, d->stride), d->low)));
    }
    return start;
}

const View *summary_of(int count, const View *const *views) {
    const Frame *frame = views[0]->frame;
    SymTable *table = frame->offset->table;
    bool one_frame = true;
    for (int i = 1; i < count; i++) one_frame &= frame_equal(views[i]->frame, frame);
    if (!one_frame) {
        const View **outer = NEW_ARRAY(sym_arena(table), const View *, count);
        for (int i = 0; i < count; i++) outer[i] = view_base(views[i]);
        return summary_of(count, outer);
    }
    IndexMap map = index_map_identity(table, &frame->shape);
    map.shape.rank = 0;
    for (int axis = 0; axis < map.source_rank; axis++) {
        Sym start = start_along(count, views, axis);
        Sym length = start ? length_along(views[0], axis) : frame->shape.extents[axis];
        if (start) map.source[axis] = (AxisMap){start, views[0]->map.source[axis].step, -1};
        if (!length) continue;
        map.source[axis].axis = map.shape.rank;
        map.shape.extents[map.shape.rank++] = length;
    }
    // What a frame lies within is vouched for only where that view is used.
    if (frame->within) {
        Frame *bare = arena_copy(sym_arena(table), frame, sizeof *frame);
        bare->within = view_whole(frame->storage);
        frame = bare;
    }
    return MAKE(sym_arena(table), View, frame, map);
}

uint64_t summary_kind(const View *view) {
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    uint64_t kind = (uint64_t)view->map.source_rank;
    for (int axis = 0; axis < view->map.source_rank; axis++) {
        AxisMap own = view->map.source[axis];
        kind = (((kind * odd) + (uintptr_t)own.step) * odd) + (uintptr_t)length_along(view, axis);
        for (int t = 0; t < own.start->term_count; t++)
            kind = (kind * odd) + (uintptr_t)own.start->terms[t].factors;
    }
    return kind;
}
