// Makes one value of those that several paths end with: the sides of `a if c else b`, or a helper's
// `return`s. In general each path stores into storage that is allocated before them all.
#include "check/evaluate.h"

#include <string.h>

typedef struct Choice {
    Inst *first; // The paths lie in this, or in blocks after it. NULL if all of them have run,
    Inst *test;  // and then this tells whether the first of two counts.
    int count;
    Path *paths;
    bool is_returned;
} Choice;

typedef const Value *const *Values; // One for each path.

// ---- Paths

// Moves the builder to the end of a path, and back.
static Builder visit(Checker *c, const Choice *choice, int index) {
    Builder outer = c->builder;
    if (choice->first) c->builder = choice->paths[index].builder;
    return outer;
}

static void come_back(Checker *c, const Choice *choice, int index, const Builder *outer) {
    if (!choice->first) return;
    choice->paths[index].builder = c->builder;
    c->builder = *outer;
}

typedef struct Sight {
    const Inst *from;
    bool is_hidden;
} Sight;

static void look_at(const Atom *atom, void *context) {
    Sight *sight = context;
    const Inst *origin = atom->origin;
    if (atom->kind != ATOM_VARIABLE) return;
    const Block *scope = origin->op == OP_FOR ? origin->body : origin->block;
    sight->is_hidden |= scope->owner && !block_contains(scope, sight->from);
}

// Whether an integer of one path can be computed outside them all.
static bool is_known_outside(Checker *c, const Choice *choice, Sym sym) {
    if (!choice->first) return true;
    Sight sight = {choice->first};
    sym_visit(sym, look_at, &sight);
    return !sight.is_hidden && integer_fits(c, sym, DTYPE_I64);
}

// ---- Integers

// Whether on each of two paths its own integer is the greater, or the lesser.
static bool takes_extreme(const Choice *choice, const Sym *syms, bool greater) {
    for (int i = 0; i < 2; i++)
        if (prove_le(choice->paths[i].builder.facts, syms[i ^ greater], syms[i ^ !greater]) !=
            ANSWER_YES)
            return false;
    return true;
}

// The prover's form for the integer that is chosen, if it has one: `i - 1 if i > 0 else 0` is a
// `max`.
static Sym join_integers(Checker *c, const Choice *choice, Values values) {
    Sym syms[2] = {integer_known(c, values[0])};
    bool are_equal = true;
    for (int i = 0; i < choice->count; i++) {
        syms[1] = integer_known(c, values[i]);
        if (!syms[1] || !is_known_outside(c, choice, syms[1])) return NULL;
        are_equal &= syms[1] == syms[0];
    }
    if (are_equal) return syms[0];
    if (choice->count != 2) return NULL;
    if (takes_extreme(choice, syms, true)) return sym_max(syms[0], syms[1]);
    return takes_extreme(choice, syms, false) ? sym_min(syms[0], syms[1]) : NULL;
}

// ---- Shapes

static void report_unlike(Checker *c, const Choice *choice, ErrorClass class, const Value *first,
                          const Value *other) {
    Diagnostic *error =
        diagnostic_error(c->diagnostics, class, other->span,
                         choice->is_returned ? "this returns %s, but another `return` gives %s"
                                             : "this side is %s, but the other is %s",
                         value_describe(c, other), value_describe(c, first));
    if (!c->library_call) diagnostic_note(error, first->span, "the other one is here");
    diagnostic_help(error, "what is chosen at run time must be numbers or tensors of one shape, or "
                           "tuples of them");
}

// The best of the paths' extents to allocate by: one that is valid whichever is taken.
static Sym choose_extent(Checker *c, const Choice *choice, Values values, int axis) {
    Sym zero = sym_constant(c->syms, 0), chosen = NULL;
    for (int i = 0; i < choice->count; i++) {
        if (!value_shape(values[i])->rank) continue;
        Sym extent = value_shape(values[i])->extents[axis];
        if (!is_known_outside(c, choice, extent)) continue;
        if (prove_le(c->builder.facts, zero, extent) == ANSWER_YES) return extent;
        chosen = sym_max(extent, zero);
    }
    if (chosen) return chosen;
    Diagnostic *error =
        REPORT(c, SHAPE, "the extent of axis %d is known only once the choice is made", axis);
    diagnostic_help(error, choice->is_returned ? "work it out before the first `return`"
                                               : "work it out before, with `let`");
    return NULL;
}

// A conditional's scalar side stretches to the other.
static bool choose_shape(Checker *c, const Choice *choice, Values values, Shape *shape) {
    const Value *model = values[!choice->is_returned && !value_shape(values[0])->rank];
    *shape = (Shape){.rank = value_shape(model)->rank};
    for (int i = 0; i < choice->count; i++) {
        int rank = value_shape(values[i])->rank;
        if (rank == shape->rank || (!rank && !choice->is_returned)) continue;
        report_unlike(c, choice, ERROR_SHAPE, model, values[i]);
        return false;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->extents[axis] = choose_extent(c, choice, values, axis);
        if (!shape->extents[axis]) return false;
    }
    return true;
}

static Inst *conform(Checker *c, const Choice *choice, const Value *value, DType dtype,
                     const Shape *shape) {
    const Shape *own = value_shape(value);
    for (int axis = 0; axis < own->rank; axis++) {
        if (own->extents[axis] == shape->extents[axis]) continue;
        const char *what =
            arena_format(c->arena, "%s have the shapes `%s` and `%s`",
                         choice->is_returned ? "the values returned" : "the two sides",
                         shape_format(c->arena, shape), shape_format(c->arena, own));
        if (!require_same_extent(c, shape->extents[axis], own->extents[axis], what)) return NULL;
    }
    return value_convert(c, value, dtype);
}

// ---- Numbers

// A scalar starts as the last path's constant, if that has one, and the other paths overwrite it.
// So a search has the code of its form with `break`.
static Inst *store_paths(Checker *c, const Choice *choice, Inst *const *insts, const Shape *shape) {
    Builder outer = c->builder;
    const Inst *last = insts[choice->count - 1];
    c->builder = builder_before(outer.function, choice->first);
    c->builder.span = outer.span;
    require_size(c, shape, last->dtype, ERROR_MEMORY);
    const View *result = view_whole(build_allocate(&c->builder, "chosen", last->dtype, shape));
    bool is_preset = !shape->rank && last->op == OP_CONSTANT;
    if (!shape->rank)
        build_store(&c->builder, result,
                    build_constant(&c->builder, last->dtype,
                                   is_preset ? last->constant : constant_bool(false)));
    c->builder = outer;
    for (int i = 0; i < choice->count - is_preset; i++)
        build_store(&choice->paths[i].builder, result, insts[i]);
    return build_load(&c->builder, result);
}

static const Value *join_numbers(Checker *c, const Choice *choice, Values values) {
    Promotion promotion;
    Shape shape;
    if (!promotion_choose(c, choice->count, values, &promotion) ||
        !choose_shape(c, choice, values, &shape))
        return NULL;
    DType dtype = promotion.dtype;
    Inst **insts = NEW_ARRAY(c->arena, Inst *, choice->count);
    for (int i = 0; i < choice->count; i++) {
        Builder outer = visit(c, choice, i);
        insts[i] = conform(c, choice, values[i], dtype, &shape);
        come_back(c, choice, i, &outer);
        if (!insts[i]) return NULL;
    }
    Builder *builder = &c->builder;
    bool is_integer = !shape.rank && dtype_kind(dtype) == KIND_INTEGER && !c->scalar_only;
    Sym sym = is_integer ? join_integers(c, choice, values) : NULL;
    if (sym) {
        sym = integer_shallow(c, sym);
        return VALUE(c, COMPUTED, .inst = build_convert(builder, build_sym(builder, sym), dtype),
                     .sym = sym);
    }
    Inst *inst = choice->first ? store_paths(c, choice, insts, &shape)
                               : BUILD(builder, OP_WHERE, choice->test, insts[0], insts[1]);
    bool is_float = dtype_kind(dtype) >= KIND_FLOAT;
    return VALUE(c, COMPUTED, .inst = inst, .untyped = is_float && promotion.untyped,
                 .defaulted = is_float && promotion.defaulted);
}

// ---- Values of any kind

// Whether two values are one, as far as that is known at compile time.
static bool is_same(Checker *c, const Value *a, const Value *b) {
    if (a->kind != b->kind || value_is_sequence(a)) return false;
    if (a->kind == VALUE_FUNCTION) return a->helper == b->helper && a->builtin == b->builtin;
    const char *first = value_spell(c, a), *second = value_spell(c, b);
    return first && second && !strcmp(first, second);
}

static const Value *join(Checker *c, const Choice *choice, Values values) {
    const Value *model = values[0];
    bool are_same = true;
    for (int i = 1; i < choice->count; i++) {
        const Value *value = values[i];
        bool same = is_same(c, model, value);
        are_same &= same;
        if (same || (value_is_numeric(model) && value_is_numeric(value)) ||
            (value_is_sequence(model) && value_is_sequence(value) && model->count == value->count))
            continue;
        report_unlike(c, choice, ERROR_TYPE, model, value);
        return NULL;
    }
    if (!checker_spend(c, 0, choice->count)) return NULL;
    if (value_is_numeric(model) && !(are_same && model->kind == VALUE_CONSTANT))
        return join_numbers(c, choice, values);
    if (!value_is_sequence(model)) return value_new(c, model);

    const Value **items = NEW_ARRAY(c->arena, const Value *, model->count);
    const Value **parts = NEW_ARRAY(c->arena, const Value *, choice->count);
    for (int item = 0; item < model->count; item++) {
        for (int i = 0; i < choice->count; i++) parts[i] = values[i]->items[item];
        items[item] = join(c, choice, parts);
        if (!items[item]) return NULL;
    }
    Value *sequence = value_new(c, model);
    sequence->items = items;
    return sequence;
}

static const Value *join_paths(Checker *c, const Choice *choice) {
    const Value **values = NEW_ARRAY(c->arena, const Value *, choice->count);
    for (int i = 0; i < choice->count; i++) {
        values[i] = choice->paths[i].value;
        if (!values[i]) return NULL;
    }
    return join(c, choice, values);
}

const Value *choice_returned(Checker *c, Inst *first, int count, Path *paths) {
    return join_paths(c, &(Choice){first, NULL, count, paths, true});
}

// ---- Conditionals

// Whether an instruction of a side is cheap, and safe to run without the condition's facts.
static bool is_harmless(Checker *c, const Inst *inst) {
    bool needs_no_facts = inst->facts == c->builder.facts;
    const Storage *storage = inst->op == OP_LOAD ? inst_storage(inst) : NULL;
    switch (inst->op) {
    case OP_CONSTANT: return true;
    case OP_SYM: return !sym_depth(inst->sym) && integer_fits(c, inst->sym, DTYPE_I64);
    case OP_REINDEX: return needs_no_facts;
    case OP_LOAD: // Other storage may be uninitialized.
        return (storage->kind == STORAGE_IN || storage->kind == STORAGE_INOUT) &&
               (needs_no_facts || view_equal(inst->view, view_whole(storage)));
    default: break;
    }
    // The gradient of a side that was not chosen could be NaN.
    if (dtype_kind(inst->dtype) >= KIND_FLOAT && c->gradients.marks.count) return false;
    return op_info(inst->op)->op_class == CLASS_PRIMITIVE && op_info(inst->op)->cost <= 2;
}

// Whether a side may as well run always, so that a `where` can choose, and fuse with what is
// around.
static bool is_cheap(Checker *c, const Block *block) {
    enum { MOST_INSTRUCTIONS = 12 };
    int count = 0;
    BLOCK_EACH (inst, block)
        if (++count > MOST_INSTRUCTIONS || !is_harmless(c, inst)) return false;
    return true;
}

// Whether a `where` can take two sides as they are, with no check of either's shape.
static bool are_alike(const Value *a, const Value *b) {
    if (!a || !b || !value_is_numeric(a) || !value_is_numeric(b)) return false;
    const Shape *first = value_shape(a), *second = value_shape(b);
    return !first->rank || !second->rank || shape_identical(first, second);
}

const Value *choice_conditional(Checker *c, const Value *condition,
                                const Value *(*evaluate)(Checker *c, const void *context),
                                const void *const *sides) {
    Path paths[2];
    Inst *branch = c->in_entry ? NULL : build_if(&c->builder, condition->inst);
    for (int i = 0; i < 2; i++) {
        Builder outer = c->builder;
        if (branch) c->builder.block = i ? branch->otherwise : branch->body;
        const Value *value =
            branch ? NULL : logic_evaluate_waived(c, condition, !i, evaluate, sides[i]);
        logic_assume(c, condition, !i);
        if (branch) value = evaluate(c, sides[i]);
        if (value) value = value_map(c, value, value_read);
        paths[i] = (Path){c->builder, value};
        checker_leave_block(c, &outer);
    }
    if (branch && are_alike(paths[0].value, paths[1].value) && is_cheap(c, branch->body) &&
        is_cheap(c, branch->otherwise)) {
        logic_flatten(branch);
        branch = NULL;
    }
    return join_paths(c, &(Choice){branch, condition->inst, 2, paths});
}
