// Chooses the loops whose accumulations are to be kept apart, and the places that get copies. All
// loops are judged first, on the IR that passed the race check; then inner ones are cut before
// outer ones, which see an inner loop's result as one more update.
#include "transform/accumulate.h"

#include "transform/transform.h"

// Bounds the time that a plain loop's analysis may take.
enum { MAX_PLAIN_ACCESSES = 16 };

typedef struct Verdict {
    Conflicts conflicts;
    bool only_accumulates; // If it has conflicts.
} Verdict;

typedef struct Accumulator {
    Arena *arena;
    Function *kernel;
    const Tuning *tuning;
    bool parallel, strict_fp; // Which kind of loop is to be cut, and how.
    Independence independence;
    Map verdicts, chosen; // By loop.
} Accumulator;

// ---- Judging

static const Verdict *judge(Accumulator *a, const Inst *loop) {
    Verdict *verdict = map_get(&a->verdicts, loop);
    if (verdict) return verdict;
    Accumulations found = analysis_accumulations(&a->independence, loop);
    a->independence.most_accesses = loop->parallel ? 0 : MAX_PLAIN_ACCESSES;
    verdict = MAKE(a->arena, Verdict, analysis_conflicts(&a->independence, loop), true);
    LIST_EACH (conflict, verdict->conflicts) {
        const Accumulation *each = map_get(&found.by_storage, inst_storage(conflict->write));
        verdict->only_accumulates &= !each->spoiler;
    }
    map_put(a->arena, &a->verdicts, loop, verdict);
    return verdict;
}

typedef struct Contents {
    const Inst *loop;
    bool branches, keeps_order, has_sizes;
} Contents;

static void note_contents(Inst *inst, void *context) {
    Contents *contents = context;
    contents->branches |= inst->op == OP_IF || inst->op == OP_LOOP;
    contents->keeps_order |=
        inst->op == OP_PRINT || (inst->op == OP_BREAK && inst_loop(inst) == contents->loop);
    for (int axis = 0; axis < inst->shape.rank; axis++)
        contents->has_sizes |= inst->shape.extents[axis]->term_count > 0;
}

static bool is_long(const Accumulator *a, const Inst *loop) {
    return sym_range(loop->count).high >= a->tuning->least_strip;
}

typedef struct Weight {
    const Accumulator *a;
    bool is_heavy;
} Weight;

static void note_weight(Inst *inst, void *context) {
    Weight *weight = context;
    const Accumulator *a = weight->a;
    Sym size =
        shape_size(a->kernel->syms, inst->op == OP_STORE ? &inst->view->map.shape : &inst->shape);
    if (inst->op == OP_FOR) size = inst->count;
    weight->is_heavy |= sym_range(size).high > a->tuning->thread_points;
}

// Whether a plain loop could have a whole GPU, if its iterations were free of each other.
static bool has_gpu(const Accumulator *a, const Inst *loop) {
    for (const Inst *outer = inst_loop(loop); outer; outer = inst_loop(outer))
        if (outer->parallel) return false;
    return a->tuning->ledger_bytes > 0;
}

// Whether one thread of it would otherwise run them all.
static bool is_for_one_thread(const Accumulator *a, const Inst *loop) {
    Weight weight = {a, !has_gpu(a, loop)};
    if (!weight.is_heavy) block_walk(loop->body, note_weight, &weight);
    return !weight.is_heavy;
}

// Whether the loop around can fill the lanes, each with an accumulator of its own.
static bool yields_to_outer(Accumulator *a, const Inst *loop, const Verdict *verdict) {
    const Inst *outer = inst_loop(loop);
    if (!outer || outer->op != OP_FOR || !is_long(a, outer)) return false;
    const Verdict *around = judge(a, outer);
    LIST_EACH (conflict, around->conflicts)
        if (inst_storage(conflict->write) == inst_storage(verdict->conflicts.items->write))
            return false;
    return around->only_accumulates;
}

// An update that binds its index twice is given one, so that it is known again once it is copied.
static void unify(const Update *update) {
    LIST_EACH (step, update->steps) {
        if ((*step)->op == OP_LOAD) update->write->view = (*step)->view;
        for (int i = 1; (*step)->op == OP_GATHER && i < (*step)->operand_count; i++)
            update->write->operands[i] = (*step)->operands[i];
    }
}

static void choose(Inst *loop, void *context) {
    Accumulator *a = context;
    if (loop->op != OP_FOR || loop->parallel != a->parallel) return;
    if (!loop->parallel) {
        if (loop->interior || !is_long(a, loop)) return;
        Contents contents = {loop};
        block_walk(loop->body, note_contents, &contents);
        bool suits_lanes = contents.branches && !contents.has_sizes;
        if (contents.keeps_order || !(suits_lanes || has_gpu(a, loop))) return;
    }
    Accumulations found = analysis_accumulations(&a->independence, loop);
    if (!found.any) return;
    const Verdict *verdict = judge(a, loop);
    if (verdict->conflicts.count == 0) return;
    if (!loop->parallel && (!verdict->only_accumulates || yields_to_outer(a, loop, verdict)))
        return;
    map_put(a->arena, &a->chosen, loop, verdict);
    LIST_EACH (conflict, verdict->conflicts) {
        const Accumulation *each = map_get(&found.by_storage, inst_storage(conflict->write));
        LIST_EACH (update, each->updates) unify(update);
    }
}

// ---- Places

static bool is_small(const Cutting *cutting, const Inst *write) {
    int64_t size;
    const View *view = write->view;
    return inst_is_invariant(cutting->loop, write) &&
           sym_is_constant(shape_size(view->frame->offset->table, &view->map.shape), &size) &&
           size > 0 && size <= cutting->tuning->term_elements;
}

// Makes a place of each view that is updated, if all are small and few. They may overlap.
static bool add_small_places(Arena *arena, Cutting *cutting, const Accumulation *accumulation,
                             Place model) {
    Places *places = &cutting->places;
    int first = places->count;
    model.is_small = true;
    LIST_EACH (update, accumulation->updates) {
        model.target = update->write->view;
        int at = first;
        while (at < places->count && !view_equal(places->items[at].target, model.target)) at++;
        if (at >= cutting->tuning->most_terms || !is_small(cutting, update->write)) {
            places->count = first;
            return false;
        }
        if (at == places->count) LIST_PUSH(arena, *places, model);
        LIST_PUSH(arena, places->items[at].updates, *update);
    }
    return true;
}

// Whether all the updates have one index on `axis`, which is in bounds even if none of them runs.
static bool share_index(const Inst *loop, const Accumulation *accumulation, int axis) {
    const View *first = accumulation->updates.items->write->view;
    Sym index = first->map.source[axis].start;
    LIST_EACH (update, accumulation->updates) {
        AxisMap own = update->write->view->map.source[axis];
        if (own.axis >= 0 || own.start != index) return false;
    }
    return sym_is_invariant(loop, index) &&
           prove_le(loop->facts, sym_constant(index->table, 0), index) == ANSWER_YES &&
           prove_lt(loop->facts, index, first->frame->shape.extents[axis]) == ANSWER_YES;
}

static bool add_region(Arena *arena, Cutting *cutting, const Accumulation *accumulation,
                       Place place) {
    const View *first = accumulation->updates.items->write->view;
    const Frame *frame = first->frame;
    LIST_EACH (update, accumulation->updates) {
        const Frame *own = update->write->view->frame;
        if (!frame_equal(own, frame)) return false;
        LIST_PUSH(arena, place.updates, *update);
    }
    // Another frame will do if it just gives the same bytes another shape.
    const Storage *storage = frame->storage;
    SymTable *syms = frame->offset->table;
    const View *whole = view_whole(storage);
    if (frame->within) {
        whole = view_reframe(whole, frame->dtype, &frame->shape, sym_constant(syms, 0), NULL);
        Sym bytes = sym_mul_int(shape_size(syms, &frame->shape), dtype_bytes(frame->dtype));
        if (!frame_equal(whole->frame, frame) || bytes != storage_bytes(storage)) return false;
        for (int axis = 0; axis < frame->shape.rank; axis++)
            if (!sym_is_invariant(cutting->loop, frame->shape.extents[axis]) ||
                sym_range(frame->shape.extents[axis]).low < 0)
                return false;
    }
    IndexMap map = index_map_identity(syms, &frame->shape);
    map.shape.rank = 0;
    for (int axis = 0; axis < map.source_rank; axis++) {
        if (share_index(cutting->loop, accumulation, axis)) {
            map.source[axis] = first->map.source[axis];
        } else {
            map.source[axis].axis = map.shape.rank;
            map.shape.extents[map.shape.rank++] = frame->shape.extents[axis];
        }
    }
    if (map.shape.rank > RANK_LIMIT) return false;
    place.target = view_reindex(whole, &map);
    LIST_PUSH(arena, cutting->places, place);
    return true;
}

static bool add_places(Accumulator *a, Cutting *cutting, const Accumulation *accumulation) {
    if (!accumulation || accumulation->spoiler) return false;
    DType stored = accumulation->updates.items->write->view->frame->dtype;
    Place model = {.combine = accumulation->combine, .dtype = stored};
    LIST_EACH (update, accumulation->updates)
        if (!dtype_promote(model.dtype, update->term->dtype, &model.dtype)) return false;
    // A complex 1 times an infinity is not that infinity.
    Kind kind = dtype_kind(stored);
    if (kind == KIND_COMPLEX && model.combine == OP_MUL) return false;
    if (cutting->loop->parallel)
        return add_small_places(a->arena, cutting, accumulation, model) ||
               add_region(a->arena, cutting, accumulation, model);

    // A plain loop has an order, which shows in rounding, and in an extreme that wraps when stored.
    bool is_extreme = model.combine == OP_MAXIMUM || model.combine == OP_MINIMUM;
    bool order_shows = kind >= KIND_FLOAT ? a->strict_fp || dtype_is_narrow_float(stored)
                                          : is_extreme && model.dtype != stored;
    return !order_shows && (add_small_places(a->arena, cutting, accumulation, model) ||
                            (is_for_one_thread(a, cutting->loop) &&
                             add_region(a->arena, cutting, accumulation, model)));
}

// ---- Cutting

static bool cut(Accumulator *a, Inst *loop, const Verdict *verdict, bool has_threads) {
    Cutting cutting = {a->tuning, loop, .is_complete = true};
    Accumulations found = analysis_accumulations(&a->independence, loop);
    LIST_EACH (conflict, verdict->conflicts)
        cutting.is_complete &=
            add_places(a, &cutting, map_get(&found.by_storage, inst_storage(conflict->write)));
    if (!loop->parallel && !cutting.is_complete) return false;
    bool in_chunks = loop->parallel && cutting.is_complete && has_threads;
    Builder builder = builder_before(a->kernel, loop);
    Sym strip = has_threads ? ledgers_strip(&cutting) : NULL;
    LIST_EACH (place, cutting.places)
        if (!loop->parallel && !strip && !place->is_small) return false;
    if (strip)
        accumulate_in_ledgers(builder, &cutting, strip);
    else
        (in_chunks ? accumulate_in_chunks : accumulate_serially)(builder, &cutting);
    inst_remove(loop);
    return true;
}

// Returns whether any loop in the block was cut.
static bool cut_block(Accumulator *a, Block *block, bool has_threads) {
    bool any = false;
    BLOCK_EACH (inst, block) {
        if (!inst_owns_blocks(inst)) continue;
        bool parallel = inst->op == OP_FOR && inst->parallel;
        bool inner = cut_block(a, inst->body, has_threads && !parallel);
        if (inst->op == OP_IF) inner |= cut_block(a, inst->otherwise, has_threads);
        const Verdict *verdict = map_get(&a->chosen, inst);
        if (verdict && (parallel || !inner)) any |= cut(a, inst, verdict, has_threads);
        any |= inner;
    }
    return any;
}

bool transform_accumulate(Function *kernel, const Tuning *tuning, bool parallel, bool strict_fp) {
    Accumulator a = {sym_arena(kernel->syms), kernel, tuning, parallel, strict_fp, {kernel}};
    block_walk(kernel->body, choose, &a);
    // What was known of twins does not hold of copies, and is no longer needed.
    a.independence.twins = sym_replacer(NEW(a.arena, Map));
    return cut_block(&a, kernel->body, true);
}
