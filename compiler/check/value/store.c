// Stores and scatters: what may be written to, and which conversions happen on the way.
#include "check/value/value.h"

// Advice for a value that only copies storage, where a store to another copy would be lost too.
static const char *advise_on_copy(const Value *place) {
    if (place->kind != VALUE_COMPUTED) return NULL;
    const Inst *source = place->inst;
    Op copier = OP_LOAD;
    for (; op_info(source->op)->op_class == CLASS_MOVE && source->operand_count;
         source = source->operands[0])
        if (source->op != OP_REINDEX) copier = source->op;
    if (source->op != OP_LOAD || source->view->frame->storage->kind == STORAGE_IN) return NULL;
    if (copier == OP_RESHAPE)
        return "this `reshape` is a copy, since it joins axes that are not known to be contiguous; "
               "to change the original, store into it: `a = changed.reshape(a.shape)`";
    if (copier == OP_GATHER)
        return "a gather is a copy; to change the original, put all the indices in the place of "
               "the store: `a[ids, 0] = value`";
    return copier != OP_LOAD ? NULL
           : source->shape.rank
               ? "a `let` of a bare name is a snapshot; `let name = a[...]` gives an alias"
               : "this is a copy of an element; to change the original, write `a[i] = value`";
}

bool store_allowed(Checker *c, const Value *place) {
    if (place->kind == VALUE_VIEW && place->writable) {
        snapshot_note_place(place);
        return true;
    }
    const char *name = value_quote(c, place, "this");
    if (!value_is_numeric(place)) {
        Diagnostic *error = REPORT_AT(c, TYPE, place->span, "cannot store into %s, which is %s",
                                      name, value_describe(c, place));
        diagnostic_help(error, "`=` always stores into a tensor; `let` gives a new name");
        return false;
    }
    Diagnostic *error =
        REPORT_AT(c, TYPE, place->span, "cannot store into %s: it is read-only", name);
    const Storage *storage = place->kind == VALUE_VIEW ? place->view->frame->storage : NULL;
    if (storage && window_is_under(c, place->view)) {
        diagnostic_help(error, "windows and diagonals are only read; store into what they view, as "
                               "in `a[arange(N), arange(N)] = value`");
    } else if (storage && storage->kind == STORAGE_IN) {
        diagnostic_note(error, storage->span, "`%s` is an input", storage->name);
        diagnostic_help(error, "declare it `out %s` or `inout %s`, or copy it with `var`",
                        storage->name, storage->name);
    } else {
        const char *advice = advise_on_copy(place);
        if (advice) diagnostic_help(error, "%s", advice);
        diagnostic_help(error, "`var name = value` makes a copy that can be changed%s",
                        advice ? ", leaving the original as it is" : "");
    }
    return false;
}

static void note_declaration(Diagnostic *error, const Value *place) {
    const Storage *storage = place->view->frame->storage;
    diagnostic_note(error, storage->span, "the storage is declared here");
}

// The rules for storing a typed value, or for an untyped one just that of its kind.
static bool check_conversion(Checker *c, const Value *place, const Value *value, DType from) {
    DType to = value_dtype(c, place);
    if (dtype_kind(from) > dtype_kind(to)) {
        Diagnostic *error = REPORT(c, TYPE, "cannot store %s into `%s` storage",
                                   value_describe(c, value), dtype_name(to));
        diagnostic_help(error, "a store never converts to a lower kind: use `astype(%s)`",
                        dtype_name(to));
        if (to == DTYPE_I64 && place->view->frame->storage->kind == STORAGE_LOCAL)
            diagnostic_help(error, "`var total = 0` is an integer; for a float, start it at `0.0`");
        return false;
    }
    if (place->defaulted && !value_is_untyped(value) && dtype_component(from) == DTYPE_F64 &&
        dtype_component(to) != DTYPE_F64) {
        Diagnostic *error = REPORT(
            c, TYPE, "storing `%s` would lose precision: the storage is `%s` only by default",
            dtype_name(from), dtype_name(to));
        note_declaration(error, place);
        diagnostic_help(error, "give it a dtype, as in `zeros(shape, f64)` or `f64(0.0)`");
        return false;
    }
    return true;
}

Inst *store_convert(Checker *c, const Value *place, const Value *value) {
    if (!check_conversion(c, place, value, value_dtype(c, value))) return NULL;
    return value_convert(c, value, value_dtype(c, place));
}

// Broadcasts a value to the shape of its place. A scalar needs no broadcasting.
static Inst *stretch(Checker *c, Inst *inst, const Shape *shape) {
    if (!inst || inst->shape.rank == 0) return inst;
    IndexMap map;
    if (!require_stretch(c, &inst->shape, shape, "store", &map)) return NULL;
    bool changes = inst->shape.rank != shape->rank;
    for (int axis = 0; axis < map.source_rank; axis++) changes |= map.source[axis].axis != axis;
    return changes ? build_reindex(&c->builder, inst, &map) : inst;
}

// The value of a plain store, converted. A tuple or list is a tensor of the place's dtype.
static Inst *stored_value(Checker *c, const Value *place, const Value *value) {
    if (value_is_sequence(value)) {
        DType own, dtype = value_dtype(c, place);
        bool defaulted;
        if (!array_dtype(c, value, &own, &defaulted) ||
            (value->count && !check_conversion(c, place, value, own)))
            return NULL;
        value = array_make(c, value, &dtype);
    }
    return value && expect_numeric(c, value, "a stored value") ? store_convert(c, place, value)
                                                               : NULL;
}

static bool store_value(Checker *c, const Value *place, const Value *value) {
    Inst *inst = stretch(c, stored_value(c, place, value), value_shape(place));
    if (inst) value_store(c, place->view, inst);
    return inst != NULL;
}

// Whether a load or a store takes in all of `view`.
static bool covers(const Checker *c, const Inst *access, const View *view) {
    if (inst_storage(access) != view->frame->storage) return false;
    while (view && !view_covers(c->builder.facts, access->view, view, &(IndexMap){0}))
        view = view->frame->within;
    return view != NULL;
}

// Whether computing `value` has read all of `view`, as far as a few steps show.
static bool has_read(const Checker *c, const Inst *value, const View *view, int steps) {
    for (int i = 0; steps > 0 && i < value->operand_count; i++) {
        const Inst *operand = value->operands[i];
        if (operand->op == OP_LOAD ? op_is_elementwise(value->op) && covers(c, operand, view)
                                   : has_read(c, operand, view, steps - 1))
            return true;
    }
    return false;
}

// Whether every element under a mask, true or not, is known to have a value by now.
static bool is_initialized(const Checker *c, const View *view, const Inst *mask) {
    enum { MAX_DEPTH = 6, MAX_STEPS = 2000 };
    if (view->frame->storage->kind == STORAGE_INOUT || has_read(c, mask, view, MAX_DEPTH))
        return true;
    const Block *block = c->builder.block;
    const Inst *inst = block->last;
    for (int steps = 0; steps < MAX_STEPS && (inst || block->owner); steps++) {
        if (inst && inst->op == OP_STORE && covers(c, inst, view)) return true;
        if (!inst) inst = block->owner, block = inst->block;
        inst = inst->previous;
    }
    return false;
}

// Whether other iterations of a `parallel for` may be updating the same elements.
static bool may_be_shared(const Checker *c, const View *view) {
    for (const Inst *owner = c->builder.block->owner; owner; owner = owner->block->owner) {
        if (owner->op != OP_FOR || !owner->parallel) continue;
        Sym ahead = sym_variable(c->syms, "ahead", 1, SIZE_LIMIT, NULL);
        Map later = {0};
        map_put(c->arena, &later, sym_atom(owner->sym), sym_add(owner->sym, ahead));
        Rewriter rewriter = sym_replacer(&later);
        if (!view_disjoint(c->builder.facts, view, view_rewrite(view, &rewriter))) return true;
    }
    return false;
}

// Where a mask's elements all get the same value, the store can be a `where` over all of them.
// Gives that value in the shape of the place's base, or NULL.
static Inst *spread_under_mask(Checker *c, const Selection *place, Op op, Inst *value) {
    const View *view = place->base->view;
    if (!place->mask || (op && may_be_shared(c, view)) || !is_initialized(c, view, place->mask))
        return NULL;
    if (value->shape.rank == 0) return value;
    if (value->op != OP_REINDEX) return NULL;
    IndexMap map = *value->map;
    map.shape = view->map.shape;
    for (AxisMap *source = map.source; source < map.source + map.source_rank; source++) {
        if (source->axis == place->axis) return NULL;
        if (source->axis > place->axis) source->axis += place->count - 1;
    }
    return build_reindex(&c->builder, value->operands[0], &map);
}

static void store_under_mask(Checker *c, const Selection *place, Op op, Inst *value) {
    Builder *builder = &c->builder;
    Inst *old = build_load(builder, place->base->view);
    if (op) value = BUILD(builder, op, build_convert(builder, old, value->dtype), value);
    value = build_convert(builder, value, old->dtype);
    value_store(c, place->base->view, BUILD(builder, OP_WHERE, place->mask, value, old));
}

static bool scatter(Checker *c, const Selection *place, Op op, const Value *value) {
    const Value *base = place->base;
    Inst *inst = NULL;
    if (op == OP_NONE) {
        inst = stored_value(c, base, value);
    } else if (op == OP_DOT) {
        REPORT(c, TYPE, "`@=` cannot scatter");
    } else if (expect_numeric(c, value, "a stored value")) {
        value = elementwise_update(c, &op, value_dtype(c, base), value);
        if (value && check_conversion(c, base, value, value->inst->dtype)) inst = value->inst;
    }
    inst = stretch(c, inst, &place->shape);
    if (!inst) return false;
    Inst *spread = spread_under_mask(c, place, op, inst);
    if (spread) {
        store_under_mask(c, place, op, spread);
        return true;
    }
    value_forget_loads(c, base->view);
    build_scatter(&c->builder, base->view, place->axis, place->count, place->indices, op, inst);
    return true;
}

bool store_selection(Checker *c, const Selection *place, Op op, const Value *value) {
    const Value *base = place->base;
    if (op) value = array_operand(c, value, base);
    if (!value || !store_allowed(c, base)) return false;
    if (place->count) return scatter(c, place, op, value);
    if (op) value = op == OP_DOT ? product_apply(c, base, value) : APPLY(c, op, base, value);
    return value && store_value(c, base, value);
}
