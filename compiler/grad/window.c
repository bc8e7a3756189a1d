// Finds windows, and moves views from them to storage of their own.
#include "grad/window.h"

// Each try compares one access with all the others.
enum { MAX_TRIED = 4 };

typedef struct Run {
    Sym start, count; // `count` is NULL for a single index.
} Run;

// False if it has a step.
static bool run_along(const View *view, int axis, Run *run) {
    AxisMap map = view->map.source[axis];
    *run = (Run){map.start, map.axis < 0 ? NULL : view->map.shape.extents[map.axis]};
    return map.axis < 0 || sym_is(map.step, 1);
}

static Sym end_of(Run run) {
    return run.count ? sym_add(run.start, run.count) : sym_add_int(run.start, 1);
}

static bool is_inside(const Facts *facts, Run inner, Run outer) {
    if (inner.start == outer.start && inner.count == outer.count) return true;
    return outer.count && prove_le(facts, outer.start, inner.start) == ANSWER_YES &&
           prove_le(facts, end_of(inner), end_of(outer)) == ANSWER_YES;
}

typedef struct Sight {
    const Inst *from;
    const Inst *loop; // A loop whose own variable is in sight too, or NULL.
    bool is_blocked;
} Sight;

static bool encloses(const Inst *statement, const Inst *inst) {
    do inst = inst->block->owner;
    while (inst && inst != statement);
    return inst != NULL;
}

// A variable that an access before or in `from` uses has its value at `from`, unless it belongs to
// a statement that has ended, or is yet to start.
static void look_at(const Atom *atom, void *context) {
    Sight *sight = context;
    const Inst *origin = atom->origin;
    if (!origin || origin == sight->loop) return;
    const Inst *scope = origin->op == OP_FOR ? origin : origin->block->owner;
    sight->is_blocked |= scope && !encloses(scope, sight->from);
}

static bool is_in_sight(Sym a, const Inst *from, const Inst *loop) {
    Sight sight = {from, loop};
    if (a) sym_visit(a, look_at, &sight);
    return !sight.is_blocked;
}

static bool can_bound(const Insts *accesses, Vantage vantage, int axis, Run run) {
    const Inst *at = vantage.inst, *loop = vantage.is_inside && at->op == OP_FOR ? at : NULL;
    if (!is_in_sight(run.start, at, loop) || !is_in_sight(run.count, at, NULL)) return false;
    const Facts *facts =
        loop ? facts_add_le(at->facts, sym_add_int(at->sym, 1), at->count) : at->facts;
    Sym extent = accesses->items[0]->view->frame->storage->frame->shape.extents[axis];
    Sym zero = sym_constant(extent->table, 0);
    if (run.start == zero && run.count == extent) return false;
    if ((vantage.is_read || run.count) &&
        (!is_inside(facts, run, (Run){zero, extent}) ||
         (run.count && prove_le(facts, zero, run.count) != ANSWER_YES)))
        return false;
    LIST_EACH (access, *accesses) {
        Run own;
        if (!run_along(view_base((*access)->view), axis, &own) ||
            !is_inside((*access)->facts, own, run))
            return false;
    }
    return true;
}

// Tries the runs of the first few accesses, and of the views that those were selected from.
static bool find_run(const Insts *accesses, Vantage vantage, int axis, Run *run) {
    for (int i = 0; i < accesses->count && i < MAX_TRIED; i++)
        for (const View *view = view_base(accesses->items[i]->view); view; view = view->parent)
            if (run_along(view, axis, run) && can_bound(accesses, vantage, axis, *run)) return true;
    return false;
}

const View *window_around(const Insts *accesses, Vantage vantage) {
    const View *whole = view_whole(accesses->items[0]->view->frame->storage);
    bool has_frames = false, is_cut = false;
    LIST_EACH (access, *accesses) has_frames |= (*access)->view->frame->within != NULL;
    IndexMap map = whole->map;
    map.shape.rank = 0;
    for (int axis = 0; axis < map.source_rank; axis++) {
        // A frame relies on the layout, which only a window that is all in one piece keeps.
        Run run;
        if ((has_frames && is_cut) || !find_run(accesses, vantage, axis, &run))
            run = (Run){map.source[axis].start, whole->map.shape.extents[axis]};
        is_cut |= run.count != NULL;
        map.source[axis] = (AxisMap){run.start, sym_constant(run.start->table, run.count != NULL),
                                     run.count ? map.shape.rank : -1};
        if (run.count) map.shape.extents[map.shape.rank++] = run.count;
    }
    return view_reindex(whole, &map);
}

const View *window_move_frame(const View *view, Sym start, const View *onto, DType dtype) {
    const Frame *frame = view->frame;
    int scale = dtype_bytes(dtype) / dtype_bytes(frame->dtype);
    Sym strides[MAX_RANK];
    for (int i = 0; i < frame->shape.rank; i++) strides[i] = sym_mul_int(frame->strides[i], scale);
    Sym offset = sym_mul_int(sym_sub(frame->offset, start), scale);
    return view_reindex(view_reframe(onto, dtype, &frame->shape, offset, strides), &view->map);
}

const View *window_move(Trace *trace, const View *view, const View *window, const View *to) {
    const Frame *frame = view->frame;
    DType dtype = to->frame->dtype == window->frame->dtype ? frame->dtype : to->frame->dtype;
    if (frame->within) {
        if (!view_is_dense(window))
            trace_fail(trace, trace->site, "a `reshape` of a `strided` output",
                       "work on a `var`, and store that into the output");
        if (frame->within->frame->dtype != frame->dtype && dtype != frame->dtype)
            return window_move_frame(view, view_offset(window), to, dtype);
        return window_move_frame(view, view_offset(frame->within),
                                 window_move(trace, frame->within, window, to), dtype);
    }
    IndexMap map = {.shape = view->map.shape, .source_rank = window->map.shape.rank};
    for (int i = 0; i < window->map.source_rank; i++) {
        AxisMap outer = window->map.source[i];
        if (outer.axis < 0) continue;
        map.source[outer.axis] = view->map.source[i];
        map.source[outer.axis].start = sym_sub(view->map.source[i].start, outer.start);
    }
    return view_reindex(to, &map);
}
