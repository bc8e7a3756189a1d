// Where a view would lie on the device: in which memory and partitions, and at which address.
#include "rules/inspector.h"

enum { MOST_UNIT = 1 << 16 };

int64_t upper_bound(const Inspector *in, Sym size) {
    Int128 high = prove_high(in->facts, size);
    return high > SIZE_LIMIT ? SIZE_LIMIT : (int64_t)high;
}

// ---- Multiples. Each `unit` is a power of two.

static bool is_multiple(const Facts *facts, Sym value, int unit);

static bool is_proved_multiple(const Facts *facts, Sym value, int unit) {
    Sym rest = sym_mod(value, sym_constant(value->table, unit));
    return prove_eq(facts, rest, sym_constant(value->table, 0)) == ANSWER_YES;
}

static bool atom_is_multiple(const Facts *facts, const Atom *atom, int unit) {
    if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX)
        return is_multiple(facts, atom->left, unit) && is_multiple(facts, atom->right, unit);
    for (; unit <= MOST_UNIT; unit *= 2)
        if (is_proved_multiple(facts, atom->self, unit)) return true;
    return false;
}

static bool term_is_multiple(const Facts *facts, const Term *term, int unit) {
    for (Int128 rest = term->coefficient; unit > 1 && rest % 2 == 0; rest /= 2) unit /= 2;
    for (int i = 0; i < term->degree && unit > 1; i++) {
        int part = unit;
        while (part > 1 && !atom_is_multiple(facts, term->factors[i], part)) part /= 2;
        unit /= part;
    }
    return unit == 1;
}

// The prover knows little of remainders, so this also goes term by term.
static bool is_multiple(const Facts *facts, Sym value, int unit) {
    bool holds = value->constant % unit == 0;
    for (int i = 0; holds && i < value->term_count; i++)
        holds = term_is_multiple(facts, &value->terms[i], unit);
    return holds || is_proved_multiple(facts, value, unit);
}

Diagnostic *require_multiple(Inspector *in, const Rule *rule, Span span, const char *what,
                             Sym value, int unit, const char *why) {
    if (is_multiple(in->facts, value, unit)) return NULL;
    if (sym_is_constant(value, NULL))
        return breach(in, rule, span, "%s %s, but %s a multiple of %d", what, sym_format(value),
                      why, unit);
    Diagnostic *diagnostic = breach(in, rule, span, "%s `%s`, but %s a multiple of %d", what,
                                    sym_format(value), why, unit);
    diagnostic_label(diagnostic, "that is not known to be one");
    diagnostic_help(diagnostic, "if it is one, say so with `%%` in `requires` or in an `assert`");
    return diagnostic;
}

// ---- Partitions

// Follows the partitions of an allocation into a view of it. False unless they are consecutive.
static bool follow_partitions(const Allocation *allocation, const View *view, Place *place) {
    const Frame *frame = view->frame;
    int axis = allocation->partition_axis;
    if (frame == allocation->frame) {
        place->first_partition = sym_constant(frame->offset->table, allocation->first_partition);
    } else {
        if (!follow_partitions(allocation, frame->within, place)) return false;
        if (place->axis == AXIS_NONE) return true;
        axis = frame->shape.rank - 1;
        while (axis >= 0 &&
               (frame->strides[axis] != view_stride(frame->within, place->axis) ||
                frame->shape.extents[axis] != frame->within->map.shape.extents[place->axis]))
            axis--;
        if (axis < 0) return false;
    }
    place->axis = AXIS_NONE;
    place->partitions = sym_constant(frame->offset->table, 1);
    if (axis < 0) return true;
    AxisMap map = view->map.source[axis];
    if (frame == allocation->frame && allocation->slot[0])
        map.start = sym_mod(map.start, sym_constant(map.start->table, allocation->slot[axis]));
    place->first_partition = sym_add(place->first_partition, map.start);
    if (map.axis < 0 || sym_is(view->map.shape.extents[map.axis], 1)) return true;
    place->axis = map.axis;
    place->partitions = view->map.shape.extents[map.axis];
    return sym_is(map.step, 1);
}

static bool check_first_partition(Inspector *in, const Place *place) {
    const Rule *rule = rule_of(in, RULE_PARTITION_START);
    if (!rule) return true;
    int64_t count = upper_bound(in, place->partitions);
    if (count > place->allocation->partitions) count = place->allocation->partitions;
    int unit = rule->number;
    while (unit < count) unit *= 2;
    Diagnostic *error = require_multiple(
        in, rule, place->span,
        arena_format(in->arena, "this view of %s starts at partition", say_name(in, place)),
        place->first_partition, unit,
        arena_format(in->arena, "an operand of %" PRId64 " partition%s starts at", count,
                     count == 1 ? "" : "s"));
    if (error) diagnostic_help(error, "a copy within `sbuf` can move it to a tile of its own");
    return !error;
}

// ---- Addresses

// In bytes from the start of the allocation.
static Sym offset_in(const Allocation *allocation, const View *view) {
    const Frame *frame = view->frame;
    if (frame != allocation->frame)
        return sym_add(offset_in(allocation, frame->within),
                       sym_sub(view_offset(view), view_offset(frame->within)));
    if (!allocation->slot[0]) return sym_sub(view_offset(view), frame->offset);
    SymTable *table = frame->offset->table;
    Sym slots = sym_constant(table, 0), inside = slots;
    int64_t slot_size = 1;
    for (int axis = 0; axis < frame->shape.rank; axis++) {
        Sym start = view->map.source[axis].start,
            tile = sym_constant(table, allocation->slot[axis]);
        slots = sym_add(sym_mul(slots, sym_ceil_div(frame->shape.extents[axis], tile)),
                        sym_div(start, tile));
        inside = sym_add(sym_mul(inside, tile), sym_mod(start, tile));
        slot_size *= allocation->slot[axis];
    }
    return sym_mul_int(sym_add(sym_mul_int(slots, slot_size), inside), dtype_bytes(frame->dtype));
}

static Sym address_of(const Allocation *allocation, const View *view) {
    return sym_add_int(offset_in(allocation, view), allocation->by_hand ? allocation->offset : 0);
}

// The cube's matrices lie in fractals, so this is the start of the matrix that the view is cut
// from.
static const View *whole_matrix(const View *view) {
    const Frame *frame = view->frame;
    View whole = *view;
    for (int axis = frame->shape.rank - 2; axis < frame->shape.rank; axis++)
        whole.map.source[axis].start = sym_constant(frame->offset->table, 0);
    return arena_copy(sym_arena(frame->offset->table), &whole, sizeof whole);
}

static const Rule *fractal_rule(const Inspector *in, const Place *place) {
    return place->view->frame->shape.rank < 2 ? NULL : rule_for(in, RULE_FRACTAL, place->memory);
}

Sym place_address(const Inspector *in, const Place *place) {
    return address_of(place->allocation,
                      fractal_rule(in, place) ? whole_matrix(place->view) : place->view);
}

static bool check_fractal(Inspector *in, const Rule *rule, const Place *place) {
    const View *view = place->view;
    // A fractal of 4-byte operands is half as long one way, which the layout decides.
    bool is_half = place->memory != MEMORY_L0C && dtype_bytes(view->frame->dtype) == 4;
    for (int rank = view->frame->shape.rank, axis = rank - 2; axis < rank; axis++) {
        const char *what = arena_format(in->arena, "this view of %s starts at %s",
                                        say_place(in, place), axis == rank - 1 ? "column" : "row");
        Diagnostic *error =
            require_multiple(in, rule, place->span, what, view->map.source[axis].start,
                             rule->number >> is_half, "a fractal starts at");
        if (!error) continue;
        diagnostic_help(error,
                        "cut the matrix between fractals, or give the part a tile of its own");
        return false;
    }
    return true;
}

// The step along an axis, in bytes. In a grid on chip it is a step within a slot.
static Sym stride_of(const Place *place, int axis) {
    const Allocation *allocation = place->allocation;
    const View *view = place->view;
    if (!allocation || !allocation->slot[0] || view->frame != allocation->frame)
        return view_stride(view, axis);
    int64_t stride = dtype_bytes(view->frame->dtype);
    for (int source = view->map.source_rank - 1; source >= 0; source--) {
        if (view->map.source[source].axis == axis)
            return sym_mul_int(view->map.source[source].step, stride);
        stride *= allocation->slot[source];
    }
    return view_stride(view, axis);
}

int place_run(const Place *place) {
    const Shape *shape = &place->view->map.shape;
    Sym bytes =
        sym_constant(place->view->frame->offset->table, dtype_bytes(place->view->frame->dtype));
    int axis = shape->rank;
    while (axis > 0 && (sym_is(shape->extents[axis - 1], 1) || stride_of(place, axis - 1) == bytes))
        bytes = sym_mul(bytes, shape->extents[--axis]);
    return axis;
}

static bool check_address(Inspector *in, const Place *place, int run) {
    const Rule *rule = rule_for(in, RULE_ALIGNMENT, place->memory),
               *fractal = fractal_rule(in, place);
    if (!rule) return true;
    if (fractal && !check_fractal(in, fractal, place)) return false;
    const char *name = say_place(in, place);
    Diagnostic *error = require_multiple(
        in, rule, place->span, arena_format(in->arena, "this view of %s starts at byte", name),
        place_address(in, place), rule->number, "an operand there starts at");
    if (error) {
        diagnostic_help(error, "start it at a multiple of %d elements",
                        rule->number / dtype_bytes(place->view->frame->dtype));
        return false;
    }
    // Matrices for the cube are laid out again as they come in, so only vectors have such rows.
    for (int axis = 0; axis < run && place->memory == MEMORY_UB; axis++) {
        Sym stride = stride_of(place, axis);
        if (sym_is(place->view->map.shape.extents[axis], 1) ||
            sym_is(stride, dtype_bytes(place->view->frame->dtype)))
            continue;
        error = require_multiple(
            in, rule, place->span,
            arena_format(in->arena, "along axis %d, the step in bytes of %s is", axis, name),
            stride, rule->number, "each piece of an operand starts at");
        if (!error) continue;
        diagnostic_help(error, "pad its rows to a multiple of %d bytes, and slice with a step of 1",
                        rule->number);
        blame(in, place);
        return false;
    }
    return true;
}

bool place_check_start(Inspector *in, const Place *place, bool by_engine, int run) {
    if (!place->allocation) return true;
    if (!place->first_partition) return check_address(in, place, run);
    return !by_engine || check_first_partition(in, place);
}

bool place_check_operand(Inspector *in, const Place *place) {
    return !place->allocation || place_check_start(in, place, true, place_run(place));
}

// ---- Finding

Place place_temporary(const Inspector *in, Span span, int axis) {
    Memory memory = (Memory)__builtin_ctz(rule_of(in, RULE_ARITHMETIC)->memories);
    return (Place){.memory = memory, .span = span, .axis = axis};
}

bool place_check_dtype(Inspector *in, DType dtype, Span span) {
    const Rule *rule = rule_of(in, RULE_DTYPES);
    if (rule->dtypes & BIT(dtype)) return true;
    if (in->lacking & BIT(dtype)) return false;
    in->lacking |= BIT(dtype);
    diagnostic_help(breach(in, rule, span, "%s has no `%s`", in->profile->name, dtype_name(dtype)),
                    "use %s", say_dtypes(in, rule->dtypes));
    return false;
}

bool place_find(Inspector *in, const Inst *access, Place *place) {
    const View *view = access->view;
    const Storage *storage = view->frame->storage;
    const Allocation *allocation = plan_allocation_of(in->plan, view);
    bool is_on_chip = allocation && allocation->region;
    bool is_named = allocation ? allocation->name != NULL
                               : storage->kind != STORAGE_LOCAL && !storage->contents;
    if (!is_on_chip && (!is_named || (allocation && !storage->frame->shape.rank))) {
        *place = place_temporary(in, access->span, AXIS_ANY);
        return true;
    }
    *place = (Place){view, is_on_chip ? allocation : NULL,
                     is_on_chip ? allocation->region->memory : MEMORY_HBM, access->span, AXIS_ANY};
    if (is_on_chip && is_blamed(in, place)) return false;
    DType dtype = view->frame->dtype;
    bool is_declared = dtype == (allocation ? allocation->frame : storage->frame)->dtype;
    if (!place_check_dtype(in, dtype,
                           !is_declared ? access->span
                           : allocation ? allocation->span
                                        : storage->span))
        return false;
    if (!memory_info(place->memory)->partitioned || follow_partitions(allocation, view, place))
        return true;
    diagnostic_help(breach(in, rule_of(in, RULE_PARTITION_STEP), access->span,
                           "this view of %s does not take its partitions one after another",
                           say_place(in, place)),
                    "slice axis 0 with a step of 1, and leave it as it is in a `reshape`");
    return false;
}
