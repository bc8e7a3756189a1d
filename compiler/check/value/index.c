// Indexing tensors: integers, slices, `None` and `...` make an index map, and integer tensors
// and masks gather along the axes that it leaves for them.
#include "check/value/value.h"

static bool is_run_time(const Value *value) { return value && value->kind != VALUE_CONSTANT; }

// A negative constant counts from the end.
static bool is_from_end(const Value *value) {
    return value && value_is_constant(value, KIND_INTEGER) && value->constant.integer < 0;
}

Sym index_position(Checker *c, const Value *index, Sym extent, const char *what) {
    Sym given = integer_exact(c, index, "an index", ERROR_BOUNDS);
    if (!given) return NULL;
    const char *text =
        arena_format(c->arena, "index {} is out of bounds for %s, of extent {}", what);
    const Failure *failure =
        FAILURE(BOUNDS, text, .values = {given, extent}, .waits = is_run_time(index));
    Sym zero = sym_constant(c->syms, 0);
    if (is_from_end(index)) {
        Sym position = sym_add(extent, given);
        return require_le(c, zero, position, failure) ? position : NULL;
    }
    bool is_inside = require_le(c, zero, given, failure) &&
                     require_le(c, given, sym_add_int(extent, -1), failure);
    return is_inside ? given : NULL;
}

// One end of a slice, which is `fallback` if it was left out and otherwise lies in [low, high].
static Sym slice_bound(Checker *c, const Value *bound, const char *end, Sym fallback, int low,
                       Sym high, Sym extent, const char *what) {
    if (!bound) return fallback;
    Sym given = integer_exact(c, bound, "a bound of a slice", ERROR_BOUNDS);
    if (!given) return NULL;
    const char *text =
        arena_format(c->arena, "slice %s {} is out of bounds for %s, of extent {}", end, what);
    const Failure *failure =
        FAILURE(BOUNDS, text, .values = {given, extent}, .waits = is_run_time(bound));
    Sym position = is_from_end(bound) ? sym_add(extent, given) : given;
    bool is_inside = require_le(c, sym_constant(c->syms, low), position, failure) &&
                     require_le(c, position, high, failure);
    return is_inside ? position : NULL;
}

bool index_range(Checker *c, const Value *slice, Sym extent, const char *what, Range *range) {
    Sym step = integer_step(c, slice->step), last = sym_add_int(extent, -1);
    if (!step) return false;
    int64_t constant = 1;
    if (sym_is_constant(step, &constant) && (constant > SIZE_LIMIT || constant < -SIZE_LIMIT))
        step = sym_constant(c->syms, constant < 0 ? -SIZE_LIMIT : SIZE_LIMIT); // Strides must fit.

    bool descends = constant < 0;
    Sym zero = sym_constant(c->syms, 0), before = sym_constant(c->syms, -1);
    Sym start = slice_bound(c, slice->start, "start", descends ? last : zero, 0,
                            descends ? last : extent, extent, what);
    if (!start) return false;
    Sym stop = slice_bound(c, slice->stop, "stop", descends ? before : extent,
                           descends && is_from_end(slice->stop) ? -1 : 0, extent, extent, what);
    if (!stop) return false;

    Sym low = descends ? stop : start, high = descends ? start : stop;
    const char *text = arena_format(c->arena, "slice start {} is beyond its stop {}, on %s", what);
    bool waits = is_run_time(slice->start) || is_run_time(slice->stop);
    if (!require_le(c, low, high, FAILURE(BOUNDS, text, .values = {start, stop}, .waits = waits)))
        return false;
    Sym stride = descends ? sym_mul_int(step, -1) : step;
    Sym length = require_settle(sym_sub(high, low), 0);
    *range = (Range){start, step, integer_shallow(c, integer_count_steps(c, length, stride))};
    return true;
}

// Whether every element is known to be below `limit`.
static bool is_below(Checker *c, const Inst *inst, Sym limit) {
    const Facts *facts = c->builder.facts;
    if (inst->op == OP_MINIMUM && inst->operands[1]->op == OP_SYM)
        return prove_lt(facts, inst->operands[1]->sym, limit) == ANSWER_YES;
    const Inst *source = inst->op == OP_REINDEX ? inst->operands[0] : inst;
    if (source->op == OP_IOTA)
        return prove_le(facts, source->shape.extents[0], limit) == ANSWER_YES;
    return prove_lt(facts, sym_constant(c->syms, integer_bounds(inst).high), limit) == ANSWER_YES;
}

// The scalar that an `op` of i64s has on its right, if that is symbolic; else NULL.
static Sym right_side(Checker *c, const Inst *inst, Op op) {
    if (inst->op != op || inst->dtype != DTYPE_I64) return NULL;
    const Inst *right = inst->operands[1];
    if (right->op == OP_CONSTANT) return sym_constant(c->syms, right->constant.integer);
    return right->op == OP_SYM ? right->sym : NULL;
}

// For `clip(t, low, high) + shift` that could leave `extent` only by `high + shift` being negative,
// which every element then is, returns that sum; else NULL.
static Sym clipped_end(Checker *c, const Inst *inst, Sym extent) {
    Sym zero = sym_constant(c->syms, 0), shift = right_side(c, inst, OP_ADD);
    if (shift) inst = inst->operands[0];
    Sym high = right_side(c, inst, OP_MINIMUM);
    Sym low = high ? right_side(c, inst->operands[0], OP_MAXIMUM) : NULL;
    if (!low) return NULL;
    if (shift) low = sym_add(low, shift), high = sym_add(high, shift);
    const Facts *facts = c->builder.facts;
    bool holds = prove_le(facts, zero, low) == ANSWER_YES &&
                 prove_lt(facts, high, extent) == ANSWER_YES && sym_range(high).low >= INT64_MIN;
    return holds ? high : NULL;
}

// Checks the least and the greatest of a tensor of indices, and returns it as i64.
static Inst *check_indices(Checker *c, Inst *indices, Sym extent, const char *what) {
    Builder *builder = &c->builder;
    const char *text =
        arena_format(c->arena, "index {} is out of bounds for %s, of extent {}", what);
    Inst *wide = build_convert(builder, indices, DTYPE_I64), *limit = build_sym(builder, extent);
    Sym end = clipped_end(c, indices, extent);
    if (end) {
        Inst *least = build_sym(builder, end), *zero = build_sym(builder, sym_constant(c->syms, 0));
        Inst *fine = BUILD(builder, OP_LE, zero, least);
        for (int d = 0; d < indices->shape.rank; d++)
            fine =
                BUILD(builder, OP_OR, fine,
                      BUILD(builder, OP_EQ, build_sym(builder, indices->shape.extents[d]), zero));
        require_true(c, fine, ERROR_BOUNDS, text, 2, (Inst *[]){least, limit});
        return wide;
    }
    unsigned axes = shape_axes(&indices->shape);
    // The greatest of no unsigned elements is 0, which an empty axis would refuse.
    Inst *tested = dtype_is_signed(indices->dtype) ? indices : wide;
    // Both reductions come before either check, so that they share one pass.
    Inst *greatest =
        is_below(c, wide, extent) ? NULL : build_reduce(builder, OP_MAXIMUM, tested, axes);
    if (integer_bounds(wide).low < 0) {
        Inst *least = build_reduce(builder, OP_MINIMUM, tested, axes);
        Inst *zero = build_constant(builder, least->dtype, constant_integer(0));
        Inst *shown = build_convert(builder, least, indices->dtype);
        require_true(c, BUILD(builder, OP_LE, zero, least), ERROR_BOUNDS, text, 2,
                     (Inst *[]){shown, limit});
    }
    if (greatest) {
        greatest = build_convert(builder, greatest, DTYPE_I64);
        require_true(c, BUILD(builder, OP_LT, greatest, limit), ERROR_BOUNDS, text, 2,
                     (Inst *[]){greatest, limit});
    }
    return wide;
}

// A list is a tensor whose items are indices one by one, so that a negative one counts back.
static Inst *list_indices(Checker *c, const Value *list, Sym extent, const char *what) {
    const Value **positions = NEW_ARRAY(c->arena, const Value *, list->count);
    for (int i = 0; i < list->count; i++) {
        Sym position = index_position(c, list->items[i], extent, what);
        if (!position) return NULL;
        positions[i] = value_from_sym(c, position);
    }
    const Value *items = value_tuple(c, list->count, positions);
    const Value *array = items ? array_make(c, items, &(DType){DTYPE_I64}) : NULL;
    return array ? array->inst : NULL;
}

static bool is_gather(const Value *index) {
    return value_is_sequence(index) || (value_is_numeric(index) && value_shape(index)->rank > 0);
}

static Inst *gather_indices(Checker *c, const Value *index, Sym extent, const char *what) {
    if (value_is_sequence(index)) return list_indices(c, index, extent, what);
    Kind kind = dtype_kind(value_dtype(c, index));
    if (kind == KIND_INTEGER) return check_indices(c, value_inst(c, index), extent, what);
    expect_failed(c, index, "an index", "an integer, or a tensor of integers or bools");
    return NULL;
}

// How many axes a mask covers; 0 for any other index. A list of bools is a mask too.
static int mask_rank(const Checker *c, const Value *index) {
    int rank = 0;
    for (; value_is_sequence(index) && index->count; index = index->items[0]) rank++;
    bool is_bool = value_is_numeric(index) && value_dtype(c, index) == DTYPE_BOOL;
    return is_bool ? rank + value_shape(index)->rank : 0;
}

// How a list of indices divides up the axes.
typedef struct Division {
    int rest;    // How many axes no index names.
    int gathers; // How many indices are tensors.
    // As in NumPy, gathered axes go first if anything else stands between the tensors and integers.
    bool gathers_first;
} Division;

static bool divide_axes(Checker *c, const Value *base, int count, const Value *const *indices,
                        Division *division) {
    int rank = value_shape(base)->rank, used = 0, ellipses = 0, kept = 0, runs = 0;
    bool in_run = false;
    *division = (Division){0};
    for (int i = 0; i < count; i++) {
        ValueKind kind = indices[i]->kind;
        bool is_basic = kind == VALUE_NONE || kind == VALUE_SLICE || kind == VALUE_ELLIPSIS;
        int covered = mask_rank(c, indices[i]);
        used += covered ? covered : kind != VALUE_NONE && kind != VALUE_ELLIPSIS;
        kept += kind == VALUE_NONE || kind == VALUE_SLICE;
        ellipses += kind == VALUE_ELLIPSIS;
        division->gathers += covered ? covered : is_gather(indices[i]);
        runs += !is_basic && !in_run;
        in_run = !is_basic;
    }
    if (ellipses > 1) {
        REPORT(c, VALUE, "an index can have only one `...`");
        return false;
    }
    if (used > rank) {
        REPORT(c, SHAPE, "too many indices: %d for %s", used, value_describe(c, base));
        return false;
    }
    division->rest = rank - used;
    division->gathers_first = runs > 1;
    return require_rank(c, kept + division->rest + division->gathers);
}

// Broadcasts the index tensors together, and puts their shape in place of the gathered axes.
static bool finish_gather(Checker *c, Selection *selection) {
    Shape together = {0};
    for (int i = 0; i < selection->count; i++)
        if (!require_broadcast(c, &together, &selection->indices[i]->shape)) return false;
    const Shape *base = value_shape(selection->base);
    if (!require_rank(c, base->rank - selection->count + together.rank)) return false;
    for (int i = 0; i < selection->count; i++)
        selection->indices[i] = build_broadcast(&c->builder, selection->indices[i], &together);
    selection->shape = shape_gathered(base, selection->axis, selection->count, &together);
    return true;
}

// An index map in the making: `map.source_rank` and `map.shape.rank` count the axes done.
typedef struct Indexer {
    const Value *base;
    Division division;
    IndexMap map;
    Selection *selection;
    Inst *mask, *places; // If a mask is the only tensor among the indices.
} Indexer;

static void keep_axis(Indexer *indexer, Range range, int axis) {
    indexer->map.shape.extents[axis] = range.count;
    indexer->map.source[indexer->map.source_rank++] = (AxisMap){range.start, range.step, axis};
}

static Range whole_axis(Checker *c, const Indexer *indexer) {
    return (Range){sym_constant(c->syms, 0), sym_constant(c->syms, 1),
                   value_shape(indexer->base)->extents[indexer->map.source_rank]};
}

static void keep_the_rest(Checker *c, Indexer *indexer) {
    for (; indexer->division.rest > 0; indexer->division.rest--)
        keep_axis(indexer, whole_axis(c, indexer), indexer->map.shape.rank++);
}

static void gather_axis(Checker *c, Indexer *indexer, Inst *indices) {
    Selection *selection = indexer->selection;
    int axis = indexer->division.gathers_first ? selection->count : indexer->map.shape.rank++;
    if (selection->count == 0) selection->axis = axis;
    selection->indices[selection->count++] = indices;
    keep_axis(indexer, whole_axis(c, indexer), axis);
}

// A mask stands for the indices of its true elements, on as many axes as it has.
static bool index_by_mask(Checker *c, Indexer *indexer, const Value *index) {
    if (value_is_sequence(index)) index = array_make(c, index, NULL);
    if (!index) return false;
    if (value_dtype(c, index) != DTYPE_BOOL) {
        REPORT_AT(c, TYPE, index->span, "an index cannot mix bools with other numbers");
        return false;
    }
    Inst *mask = value_inst(c, index);
    const Shape *shape = &mask->shape;
    for (int d = 0, axis = indexer->map.source_rank; d < shape->rank; d++, axis++) {
        const char *what = arena_format(
            c->arena, "a mask of shape `%s` does not match axis %d of %s",
            shape_format(c->arena, shape), axis, value_quote(c, indexer->base, "the tensor"));
        Sym extent = value_shape(indexer->base)->extents[axis];
        if (!require_same_extent(c, shape->extents[d], extent, what)) return false;
    }
    Inst *places = mask_places(c, mask);
    for (int d = 0; d < shape->rank; d++)
        gather_axis(c, indexer, mask_indices(c, places, shape, d));
    if (indexer->division.gathers == shape->rank) indexer->mask = mask, indexer->places = places;
    return true;
}

// Keeps a lone mask for stores, and joins its axes where it can, which spares dividing its places.
static void finish_mask(Checker *c, const Indexer *indexer) {
    Selection *selection = indexer->selection;
    const Value *base = selection->base;
    Inst *mask = indexer->mask;
    Shape joined = selection->shape;
    joined.extents[selection->axis] = shape_size(c->syms, &mask->shape);
    const View *view = base->kind == VALUE_VIEW && selection->count > 1
                           ? reshape_view(c, base->view, &joined)
                           : NULL;
    if (view) {
        selection->base = value_subview(c, base, view);
        selection->count = 1, selection->indices[0] = indexer->places;
        mask = build_reshape(&c->builder, mask, &(Shape){1, {joined.extents[selection->axis]}});
    }
    IndexMap map = index_map_identity(c->syms, &mask->shape);
    map.shape = *value_shape(selection->base);
    for (int d = 0; d < mask->shape.rank; d++) map.source[d].axis += selection->axis;
    selection->mask = build_reindex(&c->builder, mask, &map);
}

// Applies an index that uses up the next axis.
static bool index_axis(Checker *c, Indexer *indexer, const Value *index) {
    if (mask_rank(c, index)) return index_by_mask(c, indexer, index);
    IndexMap *map = &indexer->map;
    Range range = whole_axis(c, indexer);
    const char *what = arena_format(c->arena, "axis %d of %s", map->source_rank,
                                    value_quote(c, indexer->base, "the tensor"));
    if (index->kind == VALUE_SLICE) {
        if (!index_range(c, index, range.count, what, &range)) return false;
        keep_axis(indexer, range, map->shape.rank++);
    } else if (is_gather(index)) {
        Inst *inst = gather_indices(c, index, range.count, what);
        if (!inst) return false;
        gather_axis(c, indexer, inst);
    } else {
        Sym position = index_position(c, index, range.count, what);
        if (!position) return false;
        map->source[map->source_rank++] = (AxisMap){position, range.start, -1};
    }
    return true;
}

bool index_select(Checker *c, const Value *base, int count, const Value *const *indices,
                  Selection *selection) {
    *selection = (Selection){.is_element = true};
    Indexer indexer = {.base = base, .selection = selection};
    if (!divide_axes(c, base, count, indices, &indexer.division)) return false;
    Shape *shape = &indexer.map.shape;
    if (indexer.division.gathers_first) shape->rank = indexer.division.gathers;
    for (int i = 0; i < count; i++) {
        if (indices[i]->kind == VALUE_NONE) {
            shape->extents[shape->rank++] = sym_constant(c->syms, 1);
        } else if (indices[i]->kind == VALUE_ELLIPSIS) {
            selection->is_element = false;
            keep_the_rest(c, &indexer);
        } else if (!index_axis(c, &indexer, indices[i])) {
            return false;
        }
    }
    keep_the_rest(c, &indexer);
    selection->is_element &= shape->rank == 0;
    selection->base = value_reindex(c, base, &indexer.map);
    if (!selection->base || (selection->count && !finish_gather(c, selection))) return false;
    if (indexer.mask) finish_mask(c, &indexer);
    return true;
}

const Value *index_read(Checker *c, const Selection *selection) {
    const Value *base = selection->base;
    if (selection->count == 0) return selection->is_element ? value_read(c, base) : base;
    Inst *gathered = build_gather(&c->builder, value_inst(c, base), selection->axis,
                                  selection->count, selection->indices);
    return value_derived(c, gathered, base);
}
