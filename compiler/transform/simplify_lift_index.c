// Turns the indices of an access into axes, in the cheapest way that serves:
//
//     a[j, 2 * i]            a slice, transposed
//     x[i + k], a[i, i]      a frame of its own, with a stride for each loop
//     x[ids[i]], x[i % N]    a gather, with the indices as a tensor
#include "transform/simplify_lift.h"

// Bounds the instructions that one Sym becomes, since its atoms may be shared many times over.
enum { MAX_INTEGER_STEPS = 64 };

// ---- Syms

// What a Sym depends on.
typedef struct Reach {
    const Lifter *lifter;
    LoopSet loops;
    bool computed; // Some of that is through a variable other than a counter,
    bool unknown;  // or one that could not be lifted.
} Reach;

static void reach_atom(const Atom *atom, void *context) {
    Reach *reach = context;
    const Outline *outline = reach->lifter->outline;
    const Inst *origin = atom->origin;
    if (!origin || !outline_entry(outline, origin)) return;
    const Lifted *value = map_get(&reach->lifter->variables, atom);
    if (!value && origin->op == OP_FOR) {
        reach->loops |= LOOP_BIT(outline_number(outline, origin));
        return;
    }
    reach->computed = true;
    reach->unknown |= !value || !value->inst;
    if (value) reach->loops |= value->loops;
}

static void reach_sym(Sym a, void *reach) { sym_visit(a, reach_atom, reach); }

static Reach reach_of(const Lifter *lifter, Sym a) {
    Reach reach = {lifter};
    reach_sym(a, &reach);
    return reach;
}

static bool varies(const Lifter *lifter, Sym a) {
    Reach reach = reach_of(lifter, a);
    return reach.loops || reach.computed;
}

static Sym renamed(Lifter *lifter, Sym a) {
    return lifter->rename.apply(a, lifter->rename.context);
}

Sym lift_invariant(Lifter *lifter, Sym a) {
    a = renamed(lifter, a);
    return varies(lifter, a) ? NULL : a;
}

// `start`, plus a step for each iteration of each of `loops`.
typedef struct Linear {
    Sym start, steps[MAX_LOOPS];
    LoopSet loops;
} Linear;

static bool as_linear(const Lifter *lifter, Sym a, Linear *linear) {
    Reach reach = reach_of(lifter, a);
    *linear = (Linear){a, .loops = reach.loops};
    if (reach.computed) return false;
    LOOPS_EACH(loop, reach.loops) {
        Sym counter = lifter->outline->loops[loop]->sym, step = sym_coefficient(a, counter);
        if (!step || varies(lifter, step)) return false;
        linear->steps[loop] = step;
        linear->start = sym_sub(linear->start, sym_mul(step, counter));
    }
    return true;
}

Lifted lift_counter(Lifter *lifter, int loop) {
    return (Lifted){build_iota(&lifter->builder, lifter->extents[loop]), LOOP_BIT(loop)};
}

static Lifted compute(Lifter *lifter, Sym a, int *steps);

static Lifted compute_atom(Lifter *lifter, const Atom *atom, int *steps) {
    static const Op ops[] = {[ATOM_MIN] = OP_MINIMUM,
                             [ATOM_MAX] = OP_MAXIMUM,
                             [ATOM_DIV] = OP_FLOOR_DIV,
                             [ATOM_SUM] = OP_ADD,
                             [ATOM_PRODUCT] = OP_MUL};
    if (!varies(lifter, atom->self)) return (Lifted){build_sym(&lifter->builder, atom->self)};
    if (atom->kind != ATOM_VARIABLE) {
        Lifted left = compute(lifter, atom->left, steps);
        return LIFT(lifter, ops[atom->kind], left, compute(lifter, atom->right, steps));
    }
    const Lifted *value = map_get(&lifter->variables, atom);
    return value ? *value : lift_counter(lifter, outline_number(lifter->outline, atom->origin));
}

static Lifted compute(Lifter *lifter, Sym a, int *steps) {
    Reach reach = reach_of(lifter, a);
    if (reach.unknown || --*steps < 0) return (Lifted){0};
    if (!reach.loops && !reach.computed) return (Lifted){build_sym(&lifter->builder, a)};
    Lifted sum = {0};
    if (a->constant) sum = lift_constant(lifter, DTYPE_I64, constant_integer(a->constant));
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        Lifted product = compute_atom(lifter, term->factors[0], steps);
        for (int i = 1; i < term->degree; i++)
            product = LIFT(lifter, OP_MUL, product, compute_atom(lifter, term->factors[i], steps));
        if (term->coefficient != 1)
            product = LIFT(lifter, OP_MUL, product,
                           lift_constant(lifter, DTYPE_I64, constant_integer(term->coefficient)));
        sum = sum.inst ? LIFT(lifter, OP_ADD, sum, product) : product;
        if (!sum.inst) break;
    }
    return sum;
}

Lifted lift_integer(Lifter *lifter, Sym a) {
    return compute(lifter, renamed(lifter, a), &(int){MAX_INTEGER_STEPS});
}

// ---- Maps

// Whether a map stays inside its source, by what is known where the program may not use it.
static bool is_in_bounds(const Lifter *lifter, const IndexMap *map, const Shape *source) {
    const Facts *facts = lifter->speculation->facts;
    Sym zero = sym_constant(lifter->outline->kernel->syms, 0);
    Reach reach = {lifter};
    for (int d = 0; d < map->source_rank; d++) reach_sym(map->source[d].start, &reach);
    LOOPS_EACH(number, reach.loops) {
        const Inst *loop = lifter->outline->loops[number];
        facts = facts_add_le(facts, sym_add_int(loop->sym, 1), loop->count);
    }
    for (int d = 0; d < map->source_rank; d++) {
        AxisMap axis = map->source[d];
        Sym ends[] = {axis.start, axis.start};
        if (axis.axis >= 0)
            ends[1] = sym_add(axis.start,
                              sym_mul(axis.step, sym_add_int(map->shape.extents[axis.axis], -1)));
        for (int i = 0; i <= (axis.axis >= 0); i++)
            if (prove_le(facts, zero, ends[i]) != ANSWER_YES ||
                prove_lt(facts, ends[i], source->extents[d]) != ANSWER_YES)
                return false;
    }
    return true;
}

// Whether only its starts vary, and it does not step through tiles. Those are the program's own
// schedule.
static bool can_follow(const Lifter *lifter, const IndexMap *map) {
    for (int d = 0; d < map->shape.rank; d++)
        if (varies(lifter, map->shape.extents[d])) return false;
    for (const AxisMap *axis = map->source; axis < map->source + map->source_rank; axis++) {
        if (axis->axis < 0) continue;
        Linear linear;
        if (varies(lifter, axis->step) || !as_linear(lifter, axis->start, &linear)) return false;
        Shape width = {1, {map->shape.extents[axis->axis]}};
        LOOPS_EACH(loop, linear.loops)
        if (linear.steps[loop] == width.extents[0] && !lift_is_few(lifter->outline, &width))
            return false;
    }
    return true;
}

// How each axis of a source is reached.
typedef struct Routes {
    Linear linear[MAX_RANK];
    unsigned computed; // The axes whose index is not linear,
    unsigned tangled;  // and those that have two things to follow, or share a loop.
    LoopSet loops;
} Routes;

static Routes find_routes(const Lifter *lifter, const IndexMap *map) {
    Routes routes = {0};
    LoopSet taken = 0;
    for (int d = 0; d < map->source_rank; d++) {
        bool is_linear = as_linear(lifter, map->source[d].start, &routes.linear[d]);
        LoopSet loops = routes.linear[d].loops;
        routes.loops |= loops;
        if (!is_linear)
            routes.computed |= 1U << d;
        else if (loops & taken || __builtin_popcount(loops) + (map->source[d].axis >= 0) > 1)
            routes.tangled |= 1U << d;
        else
            taken |= loops;
    }
    return routes;
}

// The loops from the first that an index is computed from to the last.
static LoopSet indexed_loops(const Routes *routes, unsigned indexed) {
    LoopSet loops = 0;
    for (int d = 0; d < MAX_RANK; d++)
        if (indexed >> d & 1) loops |= routes->linear[d].loops;
    if (!loops) return 0;
    return routes->loops & (LOOP_BIT(32 - __builtin_clz(loops)) - LOOP_BIT(__builtin_ctz(loops)));
}

// Makes the map that puts a source's axes in order for a gather or a scatter, and finds the
// indices.
static bool select_axes(Lifter *lifter, const IndexMap *map, const Shape *source, IndexMap *ordered,
                        Place *place) {
    Routes routes = find_routes(lifter, map);
    unsigned indexed = routes.computed | routes.tangled;
    *place = (Place){.loops = routes.loops, .scattered = indexed_loops(&routes, indexed)};
    if (routes.loops &&
        __builtin_popcount(routes.loops) + __builtin_popcount(indexed) + map->shape.rank >
            RANK_LIMIT)
        return false;
    if (indexed && !place->scattered) return false;
    SymTable *syms = lifter->outline->kernel->syms;
    *ordered = (IndexMap){.source_rank = map->source_rank};
    Shape *shape = &ordered->shape;
    Lifted indices[MAX_RANK];
    LOOPS_EACH(loop, routes.loops) {
        bool opens = place->scattered && loop == __builtin_ctz(place->scattered);
        if (opens) place->axis = shape->rank;
        for (int d = 0; d < map->source_rank; d++) {
            const Linear *linear = &routes.linear[d];
            if (indexed >> d & 1 ? !opens : linear->loops != LOOP_BIT(loop)) continue;
            if (indexed >> d & 1) {
                if (map->source[d].axis >= 0) return false;
                indices[place->count++] =
                    compute(lifter, map->source[d].start, &(int){MAX_INTEGER_STEPS});
                ordered->source[d] =
                    (AxisMap){sym_constant(syms, 0), sym_constant(syms, 1), shape->rank};
                shape->extents[shape->rank++] = source->extents[d];
            } else {
                if (place->scattered & LOOP_BIT(loop))
                    indices[place->count++] = lift_counter(lifter, loop);
                ordered->source[d] = (AxisMap){linear->start, linear->steps[loop], shape->rank};
                shape->extents[shape->rank++] = lifter->extents[loop];
            }
        }
    }
    for (int d = 0; d < map->source_rank; d++) {
        if (routes.linear[d].loops) continue;
        if (indexed >> d & 1) return false;
        ordered->source[d] = map->source[d];
        if (map->source[d].axis >= 0) ordered->source[d].axis += shape->rank;
    }
    for (int d = 0; d < map->shape.rank; d++) shape->extents[shape->rank++] = map->shape.extents[d];
    for (int i = 0; i < place->count; i++) {
        place->indices[i] = lift_spread(lifter, indices[i], place->scattered, &(Shape){0});
        if (!place->indices[i]) return false;
    }
    return true;
}

static Lifted gather(Lifter *lifter, Inst *source, const Place *place) {
    if (place->count)
        source = build_gather(&lifter->builder, source, place->axis, place->count, place->indices);
    return (Lifted){source, place->loops};
}

Lifted lift_reindex(Lifter *lifter, Lifted source, const IndexMap *map) {
    if (!source.inst) return source;
    Shape own = lift_own_shape(source);
    if (lifter->speculation && !is_in_bounds(lifter, map, &own)) return (Lifted){0};
    IndexMap inner = *map, whole = {0}, ordered;
    index_map_rewrite(&inner, &lifter->rename);
    whole.shape = inner.shape;
    LOOPS_EACH(loop, source.loops) {
        Sym counter = lifter->outline->loops[loop]->sym;
        whole.source[whole.source_rank++] = (AxisMap){counter, sym_constant(counter->table, 0), -1};
    }
    for (int d = 0; d < inner.source_rank; d++) whole.source[whole.source_rank++] = inner.source[d];
    Place place;
    if (!can_follow(lifter, &inner) ||
        !select_axes(lifter, &whole, &source.inst->shape, &ordered, &place))
        return (Lifted){0};
    return gather(lifter, build_reindex(&lifter->builder, source.inst, &ordered), &place);
}

// ---- Views

static bool frame_varies(const Lifter *lifter, const Frame *frame) {
    if (!frame->within) return false;
    Reach reach = {lifter};
    View whole = {frame, index_map_identity(frame->offset->table, &frame->shape)};
    inst_each_sym(&(Inst){.op = OP_LOAD, .view = &whole}, reach_sym, &reach);
    return reach.loops || reach.computed;
}

// The same elements in a new frame, where each loop and each of the view's own axes has an axis to
// itself, and so has each computed index. NULL if there is none.
static const View *untangle(const Lifter *lifter, const View *view, unsigned computed) {
    const Frame *frame = view->frame;
    Sym offset = frame->offset, strides[MAX_RANK];
    Sym zero = sym_constant(offset->table, 0), one = sym_constant(offset->table, 1);
    for (int d = 0; d < frame->shape.rank; d++) {
        if (varies(lifter, frame->strides[d]) || varies(lifter, frame->shape.extents[d]))
            return NULL;
        if (!(computed >> d & 1))
            offset = sym_add(offset, sym_mul(view->map.source[d].start, frame->strides[d]));
    }
    Linear linear;
    if (!as_linear(lifter, offset, &linear) ||
        __builtin_popcount(linear.loops) + __builtin_popcount(computed) + view->map.shape.rank >
            RANK_LIMIT)
        return NULL;
    Shape shape = {0};
    IndexMap map = {.shape = view->map.shape};
    LOOPS_EACH(loop, linear.loops) {
        map.source[shape.rank] = (AxisMap){lifter->outline->loops[loop]->sym, zero, -1};
        strides[shape.rank] = linear.steps[loop];
        shape.extents[shape.rank++] = lifter->extents[loop];
    }
    for (int d = 0; d < frame->shape.rank; d++) {
        if (!(computed >> d & 1)) continue;
        map.source[shape.rank] = view->map.source[d];
        strides[shape.rank] = frame->strides[d];
        shape.extents[shape.rank++] = frame->shape.extents[d];
    }
    for (int d = 0; d < view->map.shape.rank; d++) {
        map.source[shape.rank] = (AxisMap){zero, one, d};
        strides[shape.rank] = view_stride(view, d);
        shape.extents[shape.rank++] = view->map.shape.extents[d];
    }
    map.source_rank = shape.rank;
    const View *whole = view_whole(frame->storage);
    return view_reindex(view_reframe(whole, frame->dtype, &shape, linear.start, strides), &map);
}

// `overlaps` tells whether its elements might not be distinct.
static bool select_view(Lifter *lifter, const View *view, Place *place, bool *overlaps) {
    if (lifter->speculation &&
        (view->frame->within || !is_in_bounds(lifter, &view->map, &view->frame->shape)))
        return false;
    view = view_rewrite(view, &lifter->rename);
    if (!can_follow(lifter, &view->map)) return false;
    Routes routes = find_routes(lifter, &view->map);
    *overlaps = routes.tangled || frame_varies(lifter, view->frame);
    if (*overlaps) view = untangle(lifter, view, routes.computed);
    IndexMap ordered;
    if (!view || !select_axes(lifter, &view->map, &view->frame->shape, &ordered, place))
        return false;
    place->view = place->loops ? MAKE(lifter->builder.arena, View, view->frame, ordered)
                               : MAKE(lifter->builder.arena, View, view->frame, view->map);
    return true;
}

Lifted lift_load(Lifter *lifter, const View *view) {
    const Storage *storage = view->frame->storage;
    const Private *private = map_get(&lifter->privates, storage);
    if (private)
        return view->frame->within ? (Lifted){0}
                                   : lift_reindex(lifter, private->contents, &view->map);
    // A gather from what the nest changes might have to copy all of it first.
    bool changes = map_get(&lifter->outline->written, storage);
    Place place;
    if ((changes && lifter->testing) || !select_view(lifter, view, &place, &(bool){0}) ||
        (changes && place.count))
        return (Lifted){0};
    return gather(lifter, build_load(&lifter->builder, place.view), &place);
}

// Whether a view reaches each element of its storage once, in order.
static bool is_whole(const Lifter *lifter, const View *view) {
    const IndexMap *map = &view->map;
    if (view->frame->within || map->source_rank != map->shape.rank) return false;
    for (int d = 0; d < map->source_rank; d++) {
        AxisMap axis = map->source[d];
        if (axis.axis < 0 || !sym_is(axis.start, 0) || !sym_is(axis.step, 1) ||
            prove_eq(lifter->builder.facts, map->shape.extents[axis.axis],
                     view->frame->shape.extents[d]) != ANSWER_YES)
            return false;
    }
    return true;
}

bool lift_place(Lifter *lifter, const View *view, Place *place) {
    const Private *private = map_get(&lifter->privates, view->frame->storage);
    bool overlaps;
    if (!select_view(lifter, view, place, &overlaps)) return false;
    if (private)
        return !place->count && !(place->loops & private->around) && is_whole(lifter, place->view);
    // Only the iterations that store are known to keep apart.
    const IndexMap *map = &place->view->map;
    for (const AxisMap *axis = map->source; axis < map->source + map->source_rank; axis++)
        overlaps |=
            axis->axis >= 0 && sym_range(axis->step).low <= 0 && sym_range(axis->step).high >= 0;
    return !(overlaps && lifter->mask.inst);
}

// Makes the loops of a place into the axes of the private storage that it is all of.
static Lifted as_contents(Lifter *lifter, const Place *place, Lifted value, const Shape *own) {
    LoopSet all = value.loops | place->loops, around = all & ~place->loops;
    Inst *spread = lift_spread(lifter, value, all, own);
    if (!spread) return (Lifted){0};
    const IndexMap *view = &place->view->map;
    int first = __builtin_popcount(around), storage_axis[MAX_RANK] = {0};
    IndexMap map = index_map_identity(lifter->outline->kernel->syms, &spread->shape);
    map.shape = lift_shape(lifter, around, &view->shape);
    for (int d = 0; d < view->source_rank; d++) {
        storage_axis[view->source[d].axis] = first + d;
        map.shape.extents[first + d] = view->shape.extents[view->source[d].axis];
    }
    int d = 0, outer = 0, inner = 0;
    LOOPS_EACH(loop, all)
    map.source[d++].axis = around & LOOP_BIT(loop) ? outer++ : storage_axis[inner++];
    while (d < map.source_rank) map.source[d++].axis = storage_axis[inner++];
    return (Lifted){build_reindex(&lifter->builder, spread, &map), around};
}

bool lift_write(Lifter *lifter, const Place *place, Lifted value, Op combine) {
    const Shape *shape = &place->view->map.shape;
    int loop_axes = __builtin_popcount(place->loops & ~place->scattered) + place->count;
    Shape own = {0};
    for (int d = loop_axes; d < shape->rank; d++) own.extents[own.rank++] = shape->extents[d];
    Private *private = map_get(&lifter->privates, place->view->frame->storage);
    if (private) {
        private->contents = as_contents(lifter, place, value, &own);
        return private->contents.inst;
    }
    Inst *spread = lift_spread(lifter, value, place->loops, &own);
    if (!spread) return false;
    if (place->count)
        build_scatter(&lifter->builder, place->view, place->axis, place->count, place->indices,
                      combine, spread);
    else
        build_store(&lifter->builder, place->view, spread);
    return true;
}
