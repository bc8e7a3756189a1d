// Rebuilds a loop that accumulates as chunks, for threads, and strips within them:
//
//     parallel for chunk                   # how many follows from sizes alone
//         for strip
//             for j                        # independent, so it can be vectorized
//                 var own = 0
//                 ... own += v ...
//                 terms[j] = own
//             totals[chunk] += sum(terms)
//     t += sum(totals)
//
// A place that is not small has one `own` for a whole strip, and no terms. Iterations keep their
// order within a chunk, so the lowest one's error is still the one reported.
#include "transform/accumulate.h"

#include <math.h>

// The copies of a place.
typedef struct Copies {
    const Place *place;
    const View *total, *terms, *own;
} Copies;

typedef struct Cutter {
    const Cutting *cutting;
    LIST(Copies) copies;
    bool has_terms, has_ledgers;
    Sym strip; // The iterations in one.
} Cutter;

static const Shape *shape_of(const Copies *copies) { return &copies->place->target->map.shape; }

static bool is_float_sum(const Place *place) {
    return place->combine == OP_ADD && dtype_kind(place->dtype) >= KIND_FLOAT;
}

// The totals of a float sum are wide, so its error does not grow with the number of strips.
static DType total_dtype(const Place *place) {
    if (!is_float_sum(place)) return place->dtype;
    return dtype_kind(place->dtype) == KIND_FLOAT ? DTYPE_F64 : DTYPE_C128;
}

static Inst *identity(Builder *b, const Place *place, DType dtype) {
    return build_constant(b, dtype, op_identity(place->combine, dtype));
}

// Storage for a copy, or for `rows` of them.
static const View *allocate(Builder *b, const Copies *copies, const char *role, DType dtype,
                            Sym rows) {
    Shape shape = {rows != NULL, {rows}};
    for (int axis = 0; axis < shape_of(copies)->rank; axis++)
        shape.extents[shape.rank++] = shape_of(copies)->extents[axis];
    return view_whole(build_allocate(b, role, dtype, &shape));
}

static const View *row_of(const View *rows, Sym row) {
    IndexMap map = index_map_identity(row->table, &rows->map.shape);
    map.source[0] = (AxisMap){row, sym_constant(row->table, 0), -1};
    map.shape.rank--;
    for (int axis = 0; axis < map.shape.rank; axis++) {
        map.shape.extents[axis] = map.shape.extents[axis + 1];
        map.source[axis + 1].axis = axis;
    }
    return view_reindex(rows, &map);
}

static void clear(Builder *b, const Copies *copies, const View *view) {
    build_store(b, view, identity(b, copies->place, view->frame->dtype));
}

// `view = op(view, value)`, computed in the dtype of `value`.
static void update(Builder *b, const View *view, Op op, Inst *value) {
    Inst *old = build_convert(b, build_load(b, view), value->dtype);
    build_store(b, view, build_convert(b, BUILD(b, op, old, value), view->frame->dtype));
}

// ---- Strips

IndexMap accumulate_within(const Place *region, const View *view) {
    IndexMap map = {.shape = view->map.shape};
    for (int axis = 0; axis < view->map.source_rank; axis++)
        if (region->target->map.source[axis].axis >= 0)
            map.source[map.source_rank++] = view->map.source[axis];
    return map;
}

// Where a write to a place goes in its copy.
static const View *redirect(const Copies *copies, const View *view) {
    if (copies->place->is_small) return copies->own;
    IndexMap map = accumulate_within(copies->place, view);
    return view_reindex(copies->own, &map);
}

static void redirect_update(Function *kernel, const Copies *copies, const Update *original,
                            const Map *copied) {
    Inst *write = map_get(copied, original->write), *term = map_get(copied, original->term);
    Builder b = builder_before(kernel, write);
    term = build_convert(&b, term ? term : original->term, copies->place->dtype);
    const View *own = redirect(copies, write->view);
    int count = write->operand_count - 1;
    if (write->op == OP_STORE) {
        update(&b, own, original->op, term);
    } else if (write->combine) {
        build_scatter(&b, own, write->axis, count, write->operands + 1, write->combine, term);
    } else {
        Inst *old = build_gather(&b, build_load(&b, own), write->axis, count, write->operands + 1);
        build_scatter(&b, own, write->axis, count, write->operands + 1, OP_NONE,
                      BUILD(&b, original->op, old, term));
    }
    inst_remove(write);
    LIST_EACH (step, original->steps) inst_remove(map_get(copied, *step));
}

static void start_own(Builder *b, Cutter *cutter) {
    LIST_EACH (copies, cutter->copies) {
        const char *name = copies->place->target->frame->storage->name;
        copies->own = allocate(b, copies, name, copies->place->dtype, NULL);
        clear(b, copies, copies->own);
    }
}

// Stores an iteration's terms wherever it ends: at the end of `b.block`, and at each `continue`.
static void store_terms(Builder b, const Cutter *cutter, const Inst *loop) {
    BLOCK_EACH (inst, b.block) {
        if (inst->op != OP_IF) continue;
        store_terms(builder_inside(b, inst->body), cutter, loop);
        store_terms(builder_inside(b, inst->otherwise), cutter, loop);
    }
    if (b.block->last && b.block->last->op == OP_CONTINUE)
        b.before = b.block->last;
    else if (b.block != loop->body)
        return;
    LIST_EACH (copies, cutter->copies)
        build_store(&b, row_of(copies->terms, loop->sym), build_load(&b, copies->own));
}

static void build_strip(Builder b, Cutter *cutter, Sym start, Sym count) {
    const Inst *original = cutter->cutting->loop;
    if (cutter->has_terms) {
        LIST_EACH (copies, cutter->copies) {
            const View *room = allocate(&b, copies, "terms", copies->place->dtype, cutter->strip);
            IndexMap used = room->map;
            used.shape.extents[0] = count;
            copies->terms = view_reindex(room, &used);
        }
    } else {
        start_own(&b, cutter);
    }
    Ledgers ledgers = {0};
    if (cutter->has_ledgers) ledgers = ledgers_open(&b, cutter->cutting, cutter->strip, count);
    const Inst *loop = build_for(&b, sym_atom(original->sym)->name, count,
                                 cutter->has_terms && original->parallel);
    Builder body = builder_inside(b, loop->body);
    if (cutter->has_terms) start_own(&body, cutter);
    Map copied = {0};
    build_iteration(&body, original, sym_add(start, loop->sym), &copied);
    LIST_EACH (copies, cutter->copies)
        LIST_EACH (each, copies->place->updates) redirect_update(b.function, copies, each, &copied);
    ledgers_write(b.function, ledgers, loop, &copied);
    if (cutter->has_terms) store_terms(body, cutter, loop);
    if (cutter->has_ledgers) ledgers_close(b, cutter->cutting, ledgers);
    LIST_EACH (copies, cutter->copies) {
        Op combine = copies->place->combine;
        Inst *part = cutter->has_terms ? build_reduce(&b, combine, build_load(&b, copies->terms), 1)
                                       : build_load(&b, copies->own);
        update(&b, copies->total, combine, build_convert(&b, part, total_dtype(copies->place)));
    }
}

static Sym bind(Builder *b, const char *name, Sym value, int64_t low, Int128 high) {
    high = high > INT64_MAX ? INT64_MAX : high < low ? low : high;
    return build_bind(b, build_sym(b, value), name, low, (int64_t)high);
}

// A loop over `length`, which is positive, in pieces of `size`. Returns the builder for its body.
static Builder cut_up(Builder b, const Inst *loop, Sym length, Sym size, Sym *start, Sym *count) {
    b = builder_inside(b, loop->body);
    Sym offset = sym_mul(loop->sym, size), own = sym_min(size, sym_sub(length, offset));
    Int128 most = sym_range(size).high < sym_range(length).high ? sym_range(size).high
                                                                : sym_range(length).high;
    *start = bind(&b, "start", sym_add(*start, offset), 0, sym_range(sym_add(*start, length)).high);
    *count = bind(&b, "count", own, 1, most);
    return b;
}

static Sym count_pieces(Sym length, Sym size) {
    return sym_add_int(sym_div(sym_add_int(length, -1), size), 1);
}

static void build_strips(Builder b, Cutter *cutter, Sym start, Sym length) {
    LIST_EACH (copies, cutter->copies) clear(&b, copies, copies->total);
    const Inst *loop = build_for(&b, "strip", count_pieces(length, cutter->strip), false);
    Sym count;
    b = cut_up(b, loop, length, cutter->strip, &start, &count);
    build_strip(b, cutter, start, count);
}

// A small place is left alone unless some update ran: it may be out of bounds, or another thread's.
// In a region, a sum that no update reached keeps the sign of a zero.
static void finish(Builder b, const Place *place, Inst *total) {
    total = build_convert(&b, total, place->dtype);
    Inst *none = identity(&b, place, place->dtype);
    if (place->is_small) {
        Inst *ran = BUILD(&b, OP_NE, total, none);
        if (ran->shape.rank) ran = build_reduce(&b, OP_OR, ran, shape_axes(&ran->shape));
        b = builder_inside(b, build_if(&b, ran)->body);
    }
    if (is_float_sum(place) && place->target->map.shape.rank && !place->is_small)
        update(&b, place->target, OP_SUB, BUILD(&b, OP_SUB, none, total));
    else
        update(&b, place->target, place->combine, total);
}

static Builder if_it_runs(Builder b, const Inst *loop) {
    Inst *zero = build_constant(&b, DTYPE_I64, constant_integer(0));
    return builder_inside(b,
                          build_if(&b, BUILD(&b, OP_LT, zero, build_sym(&b, loop->count)))->body);
}

static Cutter cutter_new(Builder *b, const Cutting *cutting, bool with_regions) {
    Cutter cutter = {cutting, .has_terms = cutting->is_complete,
                     .strip = sym_constant(b->function->syms, cutting->tuning->strip_iterations)};
    LIST_EACH (place, cutting->places) {
        cutter.has_terms &= place->is_small;
        if (place->is_small || with_regions) LIST_PUSH(b->arena, cutter.copies, (Copies){place});
    }
    return cutter;
}

// All the iterations as one chunk.
static void build_whole(Builder b, Cutter cutter) {
    const Inst *loop = cutter.cutting->loop;
    b = if_it_runs(b, loop);
    LIST_EACH (copies, cutter.copies)
        copies->total = allocate(&b, copies, "total", total_dtype(copies->place), NULL);
    build_strips(b, &cutter, sym_constant(b.function->syms, 0), loop->count);
    LIST_EACH (copies, cutter.copies) finish(b, copies->place, build_load(&b, copies->total));
}

void accumulate_serially(Builder b, const Cutting *cutting) {
    const Inst *loop = cutting->loop;
    Cutter cutter = cutter_new(&b, cutting, false);
    if (cutter.copies.count == 0) {
        const Inst *plain = build_for(&b, sym_atom(loop->sym)->name, loop->count, false);
        b = builder_inside(b, plain->body);
        build_iteration(&b, loop, plain->sym, &(Map){0});
        return;
    }
    build_whole(b, cutter);
}

void accumulate_in_ledgers(Builder b, const Cutting *cutting, Sym strip) {
    Cutter cutter = cutter_new(&b, cutting, false);
    cutter.has_terms = cutter.has_ledgers = true, cutter.strip = strip;
    build_whole(b, cutter);
}

// ---- Chunks. Their number is worked out at run time in f64, where nothing overflows.

static Inst *number(Builder *b, double value) {
    return build_constant(b, DTYPE_F64, constant_float(value));
}

static Inst *as_number(Builder *b, Sym a) { return build_convert(b, build_sym(b, a), DTYPE_F64); }

static void note_divisor(const Atom *atom, void *is_safe) {
    if (atom->kind == ATOM_DIV && sym_range(atom->right).low < 0) *(bool *)is_safe = false;
}

// An extent in the middle of the loop, or a guess. No check has vouched for it yet.
static Inst *estimate_extent(Builder *b, const Cutting *cutting, Sym extent) {
    const Inst *loop = cutting->loop;
    Sym middle = sym_div(loop->count, sym_constant(extent->table, 2));
    Sym typical = sym_substitute(extent, 1, &loop->sym, &middle);
    bool is_safe = sym_is_invariant(loop, typical);
    sym_visit(typical, note_divisor, &is_safe);
    if (is_safe) return BUILD(b, OP_MAXIMUM, as_number(b, typical), number(b, 0));
    return number(b, fmax(0, fmin((double)sym_range(extent).high, cutting->tuning->typical_count)));
}

static Inst *estimate_size(Builder *b, const Cutting *cutting, const Shape *shape, double scale) {
    Inst *size = number(b, scale);
    for (int axis = 0; axis < shape->rank; axis++)
        size = BUILD(b, OP_MUL, size, estimate_extent(b, cutting, shape->extents[axis]));
    return size;
}

static Inst *estimate_cost(Builder *b, const Cutting *cutting, const Block *block) {
    const Tuning *tuning = cutting->tuning;
    Inst *total = number(b, 0);
    double scalars = 0;
    BLOCK_EACH (inst, block) {
        const OpInfo *info = op_info(inst->op);
        double own = info->op_class == CLASS_FUNCTION ? tuning->heavy_cost : info->cost;
        const Shape *shape = inst->operand_count && inst->op != OP_GATHER
                                 ? &inst->operands[inst->op == OP_SCATTER]->shape
                                 : &inst->shape;
        if (inst->op == OP_STORE || op_is_elementwise(inst->op))
            shape = inst->op == OP_STORE ? &inst->view->map.shape : &inst->shape;
        Inst *cost = NULL;
        if (inst->op == OP_IF) {
            cost = BUILD(b, OP_MAXIMUM, estimate_cost(b, cutting, inst->body),
                         estimate_cost(b, cutting, inst->otherwise));
        } else if (inst_owns_blocks(inst)) {
            Inst *rounds = inst->op == OP_FOR ? estimate_extent(b, cutting, inst->count)
                                              : number(b, tuning->typical_count);
            cost = BUILD(b, OP_MUL, rounds, estimate_cost(b, cutting, inst->body));
        } else if (shape->rank && own > 0) {
            cost = estimate_size(b, cutting, shape, own / tuning->tensor_discount);
        } else {
            scalars += own;
        }
        if (cost) total = BUILD(b, OP_ADD, total, cost);
    }
    return BUILD(b, OP_ADD, total, number(b, scalars));
}

// A count between 1 and `most`, at or above `value` where it can be.
static Sym bind_count(Builder *b, const char *name, Inst *value, Sym most) {
    value = BUILD(b, OP_MINIMUM, BUILD(b, OP_CEIL, value), number(b, 0x1p62));
    Inst *count = BUILD(b, OP_MINIMUM, build_convert(b, value, DTYPE_I64), build_sym(b, most));
    count = BUILD(b, OP_MAXIMUM, count, build_constant(b, DTYPE_I64, constant_integer(1)));
    Int128 high = sym_range(most).high;
    return build_bind(b, count, name, 1,
                      high > INT64_MAX ? INT64_MAX
                      : high < 1       ? 1
                                       : (int64_t)high);
}

// The iterations in a chunk, for `chunks` of them or a few less.
static Sym chunk_size(Builder *b, const Cutting *cutting, Inst *chunks) {
    Inst *unit = number(b, cutting->tuning->least_strip);
    Inst *size = BUILD(b, OP_DIV, as_number(b, cutting->loop->count), chunks);
    Inst *rounded = BUILD(b, OP_MUL, BUILD(b, OP_CEIL, BUILD(b, OP_DIV, size, unit)), unit);
    Inst *is_long = BUILD(b, OP_LE, unit, BUILD(b, OP_ADD, size, size));
    return bind_count(b, "size", BUILD(b, OP_WHERE, is_long, rounded, size), cutting->loop->count);
}

static void build_chunks(Builder b, Cutter *cutter, Sym size) {
    const Cutting *cutting = cutter->cutting;
    Sym length = cutting->loop->count, start = sym_constant(b.function->syms, 0), count;
    // Rounding in f64 may leave a few iterations for one more.
    Sym chunks =
        bind(&b, "chunks", count_pieces(length, size), 1, cutting->tuning->most_partials + 2);
    const View **totals = NEW_ARRAY(b.arena, const View *, cutter->copies.count);
    for (int i = 0; i < cutter->copies.count; i++) {
        const Copies *copies = &cutter->copies.items[i];
        totals[i] = allocate(&b, copies, "totals", total_dtype(copies->place), chunks);
    }
    const Inst *loop = build_for(&b, "chunk", chunks, true);
    for (int i = 0; i < cutter->copies.count; i++)
        cutter->copies.items[i].total = row_of(totals[i], loop->sym);
    Builder body = cut_up(b, loop, length, size, &start, &count);
    build_strips(body, cutter, start, count);
    for (int i = 0; i < cutter->copies.count; i++) {
        const Place *place = cutter->copies.items[i].place;
        finish(b, place, build_reduce(&b, place->combine, build_load(&b, totals[i]), 1));
    }
}

void accumulate_in_chunks(Builder b, const Cutting *cutting) {
    const Tuning *tuning = cutting->tuning;
    Cutter cutter = cutter_new(&b, cutting, true);
    b = if_it_runs(b, cutting->loop);
    Inst *upkeep = number(&b, 1), *bytes = number(&b, 1);
    bool sums_floats = false;
    LIST_EACH (place, cutting->places) {
        const Shape *shape = &place->target->map.shape;
        Inst *size = as_number(&b, shape_size(b.function->syms, shape));
        upkeep = BUILD(&b, OP_ADD, upkeep,
                       BUILD(&b, OP_MUL, size, number(&b, tuning->accumulator_cost)));
        bytes = BUILD(&b, OP_ADD, bytes,
                      BUILD(&b, OP_MUL, size, number(&b, dtype_bytes(total_dtype(place)))));
        sums_floats |= is_float_sum(place);
    }
    Inst *each = BUILD(&b, OP_ADD, estimate_cost(&b, cutting, cutting->loop->body), number(&b, 1));
    each = BUILD(&b, OP_MINIMUM, each, number(&b, 0x1p62));
    Inst *cost = BUILD(&b, OP_MUL, each, as_number(&b, cutting->loop->count));
    Inst *most = BUILD(&b, OP_MINIMUM, BUILD(&b, OP_DIV, cost, upkeep),
                       BUILD(&b, OP_DIV, number(&b, tuning->accumulator_bytes), bytes));
    if (!cutter.has_terms) {
        const Inst *choice = build_if(&b, BUILD(&b, OP_LE, number(&b, 2), most));
        accumulate_serially(builder_inside(b, choice->otherwise), cutting);
        b = builder_inside(b, choice->body);
    }
    most = BUILD(&b, OP_MINIMUM, most, BUILD(&b, OP_DIV, cost, number(&b, tuning->chunk_cost)));
    most = BUILD(&b, OP_MINIMUM, BUILD(&b, OP_FLOOR, most), number(&b, tuning->most_partials));
    Sym size = chunk_size(&b, cutting, BUILD(&b, OP_MAXIMUM, most, number(&b, 1)));
    if (!cutter.has_terms) {
        Inst *least = BUILD(&b, OP_MAXIMUM, BUILD(&b, OP_DIV, upkeep, each),
                            number(&b, tuning->strip_iterations));
        cutter.strip = sums_floats ? bind_count(&b, "strip", least, size) : size;
    }
    build_chunks(b, &cutter, size);
}
