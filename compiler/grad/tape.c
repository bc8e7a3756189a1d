// Sizes tapes, and makes those that turn out to be needed. A tape has an axis for each loop around
// its value, as long as that loop ever is, and then the value's own axes at their longest.
#include "grad/sweep.h"

static Builder builder_at_top(Function *function, Inst *loop) {
    return builder_before(function, loop->body->first);
}

static const View *allocate_count(Builder builder, const char *name) {
    const View *count = view_whole(build_allocate(&builder, name, DTYPE_I64, &(Shape){0}));
    build_store(&builder, count, build_constant(&builder, DTYPE_I64, constant_integer(0)));
    return count;
}

// The iteration of the forward pass that a loop is at, or is the reverse of.
static Sym index_of(Sweep *sweep, Inst *loop) {
    Sym index = map_get(loop->op == OP_FOR ? &sweep->indices : &sweep->counters, loop);
    if (index || loop->op == OP_FOR) return index ? index : loop->sym;
    Function *function = sweep->trace->function;
    const View *counter = allocate_count(builder_before(function, loop), "iteration");
    Builder top = builder_at_top(function, loop);
    index = build_bind(&top, build_load(&top, counter), "iteration", 0, INT64_MAX - 1);
    build_store(&top, counter, build_sym(&top, sym_add_int(index, 1)));
    map_put(sweep->arena, &sweep->counters, loop, index);
    return index;
}

// ---- Measuring

static bool may_stop_early(const Inst *loop) {
    return loop->op == OP_LOOP || reach_has_jump(loop->body, OP_BREAK);
}

// The number that is measured, at the place where it is known.
static Inst *build_measured(Sweep *sweep, Inst *inst, int axis, Builder *builder) {
    *builder = builder_before(sweep->trace->function, inst);
    if (!inst_owns_blocks(inst)) return build_sym(builder, inst->shape.extents[axis]);
    if (!may_stop_early(inst)) return build_sym(builder, inst->count);
    Sym index = index_of(sweep, inst);
    *builder = builder_at_top(sweep->trace->function, inst);
    if (inst->op == OP_LOOP) builder->before = ((const Inst *)sym_atom(index)->origin)->next;
    return build_sym(builder, sym_add_int(index, 1));
}

// The largest that `number` ever is in a statement, or 0, as a variable after it.
static Sym find_most(Sweep *sweep, Inst *statement, Builder inside, Inst *number) {
    Builder outside = builder_before(sweep->trace->function, statement);
    const View *most = allocate_count(outside, "most");
    build_store(&inside, most, BUILD(&inside, OP_MAXIMUM, build_load(&inside, most), number));
    outside.before = statement->next;
    return build_bind(&outside, build_load(&outside, most), "most", 0, INT64_MAX - 1);
}

Sym tape_count_past(Sweep *sweep, Inst *loop, Inst *test) {
    Builder past = builder_before(sweep->trace->function, test->next);
    return find_most(sweep, loop, past, build_sym(&past, sym_add_int(loop->sym, 1)));
}

static Sym measure(Sweep *sweep, Measures *measures, Inst *inst, int axis) {
    Builder inside;
    Inst *number = build_measured(sweep, inst, axis, &inside);
    Sym bound = find_most(sweep, measures->statement, inside, number);
    LIST_PUSH(sweep->arena, measures->list, (Measure){inst, axis, bound});
    return bound;
}

void tape_guard(Sweep *sweep, const Measure *measure, Inst *inst) {
    Builder builder;
    Inst *number = build_measured(sweep, inst, measure->axis, &builder);
    const char *text =
        "a loop ran longer for its gradient than it did at first, as rounding differed";
    build_check(&builder, BUILD(&builder, OP_LE, number, build_sym(&builder, measure->most)),
                ERROR_MEMORY, &text, 0, NULL);
}

// A bound on `a` that holds throughout the statement and is not much too large, or NULL.
static Sym bound_of(const Inst *statement, Sym a) {
    enum { SMALL = 64 };
    if (sym_is_invariant(statement, a)) return a;
    return sym_range(a).high <= SMALL ? sym_constant(a->table, sym_range(a).high) : NULL;
}

Sym tape_count(Sweep *sweep, Measures *measures, Inst *loop) {
    Sym count = map_get(&measures->counts, loop);
    if (count) return count;
    // The count of a loop that is not reached may be anything.
    bool is_guarded = false;
    for (const Inst *inst = loop; inst != measures->statement;) {
        inst = inst->block->owner;
        is_guarded |= inst->op == OP_IF;
    }
    if (!may_stop_early(loop) && !is_guarded) count = bound_of(measures->statement, loop->count);
    if (!count) count = measure(sweep, measures, loop, 0);
    map_put(sweep->arena, &measures->counts, loop, count);
    return count;
}

Tape *tape_new(Sweep *sweep, Measures *measures, Inst *origin) {
    Inst *statement = measures->statement;
    Tape *tape = MAKE(sweep->arena, Tape, origin, statement, .shape = origin->shape);
    for (Inst *inst = origin; inst != statement;) {
        inst = inst->block->owner;
        if (inst->op != OP_IF)
            LIST_PUSH(sweep->arena, tape->counts, tape_count(sweep, measures, inst));
    }
    for (int axis = 0; axis < origin->shape.rank; axis++) {
        Sym bound = bound_of(statement, origin->shape.extents[axis]);
        tape->shape.extents[axis] = bound ? bound : measure(sweep, measures, origin, axis);
    }
    return tape;
}

// ---- Recording

// With too many loops for an axis each, they share one.
static bool is_flat(const Tape *tape) {
    return tape->counts.count > 1 && tape->counts.count + tape->shape.rank > RANK_LIMIT;
}

static Sym at_least_zero(const Facts *facts, Sym a) {
    Sym zero = sym_constant(a->table, 0);
    return prove_le(facts, zero, a) == ANSWER_YES ? a : sym_max(a, zero);
}

// A product in f64 cannot overflow, and it is exact up to well past the limit.
static void check_size(Builder *builder, const Tape *tape) {
    Inst *one = algebra_number(builder, DTYPE_F64, 1);
    Inst *bytes = algebra_number(builder, DTYPE_F64, dtype_bytes(tape->origin->dtype));
    for (int i = 0; i < tape->counts.count + tape->shape.rank; i++) {
        Sym extent = i < tape->shape.rank ? tape->shape.extents[i]
                                          : tape->counts.items[i - tape->shape.rank];
        Inst *factor = build_convert(builder, build_sym(builder, extent), DTYPE_F64);
        bytes = BUILD(builder, OP_MUL, bytes, BUILD(builder, OP_MAXIMUM, factor, one));
    }
    const char *text =
        arena_format(builder->arena, "what `grad` keeps of this loop would take %lld bytes or more",
                     (long long)SIZE_LIMIT);
    Inst *limit = algebra_number(builder, DTYPE_F64, (double)SIZE_LIMIT);
    build_check(builder, BUILD(builder, OP_LT, bytes, limit), ERROR_MEMORY, &text, 0, NULL);
}

static void allocate_tape(Sweep *sweep, Tape *tape) {
    Builder builder = builder_before(sweep->trace->function, tape->statement);
    if (tape->counts.count) check_size(&builder, tape);
    Shape shape = {0};
    for (int i = tape->counts.count - 1; i >= 0; i--) {
        Sym count = tape->counts.items[i] = at_least_zero(builder.facts, tape->counts.items[i]);
        if (tape->has_end) count = sym_add_int(count, 1);
        if (is_flat(tape) && shape.rank)
            shape.extents[0] = sym_mul(shape.extents[0], count);
        else
            shape.extents[shape.rank++] = count;
    }
    for (int axis = 0; axis < tape->shape.rank; axis++)
        shape.extents[shape.rank++] = at_least_zero(builder.facts, tape->shape.extents[axis]);
    tape->storage = build_allocate(&builder, "tape", tape->origin->dtype, &shape);
}

// Where `inst`, the tape's origin or a replay of it, has its present value; or so many rows on.
static const View *place_on(Sweep *sweep, const Tape *tape, const Inst *inst, int ahead) {
    SymTable *syms = sweep->trace->function->syms;
    Sym zero = sym_constant(syms, 0), stride = sym_constant(syms, 1);
    IndexMap map = {.shape = inst->shape, .source_rank = tape->storage->frame->shape.rank};
    int leading = map.source_rank - inst->shape.rank;
    for (int axis = 0; axis < map.source_rank; axis++)
        map.source[axis] =
            axis < leading ? (AxisMap){zero, zero, -1} : (AxisMap){zero, stride, axis - leading};
    Inst *loop = inst_loop(inst);
    for (int i = 0; i < tape->counts.count; i++, loop = inst_loop(loop)) {
        AxisMap *row = &map.source[is_flat(tape) ? 0 : leading - 1 - i];
        row->start = sym_add(row->start, sym_mul(stride, index_of(sweep, loop)));
        if (is_flat(tape)) stride = sym_mul(stride, tape->counts.items[i]);
    }
    if (ahead) map.source[0].start = sym_add_int(map.source[0].start, ahead);
    return view_reindex(view_whole(tape->storage), &map);
}

static void record(Sweep *sweep, Tape *tape) {
    allocate_tape(sweep, tape);
    Inst *value = tape->origin;
    const View *place = place_on(sweep, tape, value, 0);
    Builder builder = builder_after(sweep->trace->function, value);
    if (value->op == OP_LOAD && value->shape.rank && !value->is_backup &&
        !map_get(&sweep->recalled, value)) {
        value = build_load(&builder, value->view);
        value->is_backup = true;
    }
    build_store(&builder, place, value);
    if (!tape->has_end) return;
    builder = builder_after(sweep->trace->function, tape->statement);
    IndexMap end = place->map;
    end.source[0].start = tape->counts.items[0];
    build_store(&builder, view_reindex(view_whole(tape->storage), &end),
                build_inst(&builder, value));
}

const View *tape_keep(Sweep *sweep, Inst *loop, Inst *value) {
    Tape *tape = tape_new(sweep, &(Measures){loop}, value);
    record(sweep, tape);
    return view_whole(tape->storage);
}

void tape_record(Sweep *sweep) {
    sweep->counters = (Map){0}; // They may have been pruned.
    LIST_EACH (item, sweep->reads) {
        Inst *read = *item;
        Tape *tape = map_get(&sweep->recalled, read);
        bool is_ahead = tape->ahead_of;
        if (is_ahead) tape = tape->ahead_of;
        if (!tape->storage && !tape->is_in_place) record(sweep, tape);
        read->op = OP_LOAD;
        read->operand_count = 0;
        read->is_backup = false;
        read->view = tape->is_in_place ? tape->origin->view : place_on(sweep, tape, read, is_ahead);
    }
}
