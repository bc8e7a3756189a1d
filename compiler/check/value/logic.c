// Conditions: comparisons, `and`, `or` and `not`, and the facts that follow from them.
#include "check/value/value.h"

#include <string.h>

enum { CONDITION_LIMIT = 64 };

Builder checker_enter_block(Checker *c, Block *block) {
    Builder outer = c->builder;
    c->builder.block = block;
    if (block->owner->op != OP_IF) c->recent_loads.count = 0; // A later iteration may have stored.
    return outer;
}

void checker_leave_block(Checker *c, const Builder *outer) {
    c->builder = *outer;
    c->recent_loads.count = 0;
}

static int condition_size(const Value *value) {
    return value && value->kind == VALUE_COMPUTED && value->condition ? value->condition->size : 0;
}

static const Value *explained(Checker *c, Inst *inst, Op op, const Value *left,
                              const Value *right) {
    int size = 1 + condition_size(left) + condition_size(right);
    const Condition *condition =
        size > CONDITION_LIMIT ? NULL : MAKE(c->arena, Condition, op, left, right, size);
    return VALUE(c, COMPUTED, .inst = inst, .condition = condition);
}

static bool is_symbolic_operand(const Checker *c, const Value *value) {
    if (value_is_constant(value, KIND_INTEGER))
        return constant_fits(value->constant.integer, DTYPE_I64);
    return value_is_integer(c, value) && value_dtype(c, value) != DTYPE_U64;
}

static bool is_unsigned_64(const Checker *c, const Value *value) {
    return value_is_integer(c, value) && value_dtype(c, value) == DTYPE_U64;
}

static const Value *compare_numbers(Checker *c, Op op, const Value *left, const Value *right) {
    left = value_read(c, left);
    right = value_read(c, right);
    const Value *result = APPLY(c, op, left, right);
    if (!result || result->kind == VALUE_CONSTANT || c->scalar_only) return result;
    if ((is_unsigned_64(c, left) && is_symbolic_operand(c, right)) ||
        (is_unsigned_64(c, right) && is_symbolic_operand(c, left)))
        return explained(c, result->inst, op, left, right);
    if (!is_symbolic_operand(c, left) || !is_symbolic_operand(c, right)) return result;

    Sym a = integer_known(c, left), b = integer_known(c, right);
    if (c->in_entry) {
        a = integer_exact(c, left, "`requires`", ERROR_SHAPE);
        b = integer_exact(c, right, "`requires`", ERROR_SHAPE);
        if (!a || !b) return NULL;
    }
    if (!a || !b) return explained(c, result->inst, op, left, right);
    // A called kernel's sizes may be constants, and its `if N > 3` must then still guard `x[3]`.
    if (c->kernel_call && !a->term_count && !b->term_count)
        return APPLY(c, op, value_from_sym(c, a), value_from_sym(c, b));
    left = VALUE(c, COMPUTED, .inst = build_sym(&c->builder, a), .sym = a);
    right = VALUE(c, COMPUTED, .inst = build_sym(&c->builder, b), .sym = b);
    return explained(c, BUILD(&c->builder, op, left->inst, right->inst), op, left, right);
}

static const Value *truth_value(Checker *c, bool truth) {
    return value_constant(c, constant_bool(truth));
}

static const Value *already_evaluated(Checker *c, const void *value) {
    return logic_condition(c, value, "a comparison of items");
}

static const Value *compare_items(Checker *c, const Value *left, const Value *right) {
    const Value *all = truth_value(c, left->count == right->count);
    if (left->count != right->count) return all;
    for (int i = 0; all && i < left->count; i++) {
        const Value *same = logic_compare(c, OP_EQ, left->items[i], right->items[i]);
        all = same ? logic_short_circuit(c, OP_AND, all, already_evaluated, same) : NULL;
    }
    return all;
}

static const Value *compare_others(Checker *c, const Value *left, const Value *right) {
    if (left->kind == VALUE_NONE || right->kind == VALUE_NONE)
        return truth_value(c, left->kind == right->kind);
    if (value_is_sequence(left) && value_is_sequence(right)) return compare_items(c, left, right);
    if (left->kind == right->kind) {
        if (left->kind == VALUE_DTYPE) return truth_value(c, left->dtype == right->dtype);
        if (left->kind == VALUE_REGION) return truth_value(c, left->region == right->region);
        if (left->kind == VALUE_STRING) return truth_value(c, !strcmp(left->string, right->string));
    }
    REPORT(c, TYPE, "cannot compare %s with %s", value_describe(c, left), value_describe(c, right));
    return NULL;
}

const Value *logic_compare(Checker *c, Op op, const Value *left, const Value *right) {
    if (op == OP_LT || op == OP_LE || (value_is_numeric(left) && value_is_numeric(right)))
        return compare_numbers(c, op, left, right);
    const Value *same = compare_others(c, left, right);
    return same && op == OP_NE ? logic_not(c, same) : same;
}

const Value *logic_condition(Checker *c, const Value *value, const char *what) {
    if (!value) return NULL;
    bool is_numeric = value_is_numeric(value);
    bool is_bool = is_numeric && value_dtype(c, value) == DTYPE_BOOL;
    if (is_bool && value_shape(value)->rank == 0) return value_read(c, value);
    Diagnostic *error = expect_failed(c, value, what, "a `bool` scalar");
    if (is_bool)
        diagnostic_help(error, "reduce it with `any` or `all`, or work element by element with "
                               "`where`, `&`, `|` and `~`");
    else if (is_numeric && value_shape(value)->rank == 0)
        diagnostic_help(error, "compare it, as in `x != 0`");
    return NULL;
}

const Value *logic_not(Checker *c, const Value *condition) {
    if (condition->kind == VALUE_CONSTANT) return truth_value(c, !condition->constant.integer);
    return explained(c, BUILD(&c->builder, OP_NOT, condition->inst), OP_NOT, condition, NULL);
}

static void assume_comparison(Checker *c, const Condition *condition, bool truth) {
    Op op = condition->op;
    bool differs = op == (truth ? OP_NE : OP_EQ);
    int known = !!integer_known(c, condition->left) + !!integer_known(c, condition->right);
    if (known < (differs ? 2 : 1)) return; // It is not worth a variable.

    // A u64 past i64 has a negative variable, so only an upper bound says anything about it.
    const Facts **facts = &c->builder.facts;
    const Value *sides[] = {condition->left, condition->right};
    for (int i = 0; i < 2; i++) {
        if (!is_unsigned_64(c, sides[i])) continue;
        bool is_bounded = op == OP_EQ || op == OP_NE ? !differs : truth == (i == 0);
        if (!is_bounded) return;
        *facts = facts_add_le(*facts, sym_constant(c->syms, 0), integer_variable(c, sides[i]));
    }

    Sym a = integer_variable(c, condition->left), b = integer_variable(c, condition->right);
    if (differs)
        *facts = facts_add_ne(*facts, a, b);
    else if (op == OP_EQ || op == OP_NE)
        *facts = facts_add_eq(*facts, a, b);
    else if (truth)
        *facts = facts_add_le(*facts, sym_add_int(a, op == OP_LT), b);
    else
        *facts = facts_add_le(*facts, sym_add_int(b, op == OP_LE), a);
}

void logic_assume(Checker *c, const Value *condition, bool truth) {
    if (!condition_size(condition)) return;
    const Condition *why = condition->condition;
    if (why->op == OP_NOT) {
        logic_assume(c, why->left, !truth);
    } else if (why->op != OP_AND && why->op != OP_OR) {
        assume_comparison(c, why, truth);
    } else if (truth == (why->op == OP_AND)) {
        logic_assume(c, why->left, truth);
        logic_assume(c, why->right, truth);
    }
}

static void find_division(const Atom *atom, void *found) {
    if (atom->kind == ATOM_DIV && atom->right->term_count) *(bool *)found = true;
}

// Whether a block is cheap, and safe to run with only the current facts.
static bool is_speculable(Checker *c, const Block *block) {
    BLOCK_EACH (inst, block) {
        if (inst->shape.rank || inst_is_statement(inst) ||
            op_info(inst->op)->op_class == CLASS_MOVE ||
            op_info(inst->op)->op_class == CLASS_REDUCTION)
            return false;
        if (inst->op == OP_LOAD) {
            const Storage *storage = inst_storage(inst);
            if (storage->frame->shape.rank || storage->kind == STORAGE_OUT) return false;
        } else if (inst->op == OP_SYM) {
            bool divides = false;
            sym_visit(inst->sym, find_division, &divides);
            if (divides || !integer_fits(c, inst->sym, DTYPE_I64)) return false;
        }
    }
    return true;
}

void logic_flatten(Inst *branch) {
    for (Inst *inst;
         (inst = branch->body->first ? branch->body->first : branch->otherwise->first);) {
        inst_move(inst, branch->block, branch);
        inst->facts = branch->facts;
    }
    inst_remove(branch);
}

typedef const Value *(*Operand)(Checker *c, const void *context);

const Value *logic_evaluate_waived(Checker *c, const Value *condition, bool truth, Operand evaluate,
                                   const void *context) {
    Inst *waived = c->check_waived;
    const Facts *facts = c->builder.facts;
    Inst *skipped = truth ? BUILD(&c->builder, OP_NOT, condition->inst) : condition->inst;
    c->check_waived = waived ? BUILD(&c->builder, OP_OR, waived, skipped) : skipped;
    const Value *value = evaluate(c, context);
    c->check_waived = waived;
    c->builder.facts = facts;
    return value;
}

static const Value *evaluate_waived(Checker *c, Op op, const Value *left, Operand right,
                                    const void *context) {
    const Value *other = logic_evaluate_waived(c, left, op == OP_AND, right, context);
    if (!other) return NULL;
    return explained(c, BUILD(&c->builder, op, left->inst, value_inst(c, other)), op, left, other);
}

const Value *logic_short_circuit(Checker *c, Op op, const Value *left, Operand right,
                                 const void *context) {
    bool goes_on = op == OP_AND; // What `left` is when `right` is needed.
    if (left->kind == VALUE_CONSTANT)
        return (left->constant.integer != 0) == goes_on ? right(c, context) : left;
    if (c->in_entry) return evaluate_waived(c, op, left, right, context);

    Inst *branch = build_if(&c->builder, left->inst);
    Block *inner = goes_on ? branch->body : branch->otherwise;
    Builder outer = checker_enter_block(c, inner);
    logic_assume(c, left, goes_on);
    const Value *other = right(c, context);
    Inst *other_inst = other ? value_inst(c, other) : NULL;
    Builder inside = c->builder;
    c->builder = outer;
    if (other && is_speculable(c, inner)) {
        logic_flatten(branch);
        return explained(c, BUILD(&c->builder, op, left->inst, other_inst), op, left, other);
    }
    checker_leave_block(c, &outer);
    if (!other) return NULL;

    Builder before = builder_before(outer.function, branch);
    const View *result = view_whole(build_allocate(&before, "condition", DTYPE_BOOL, &(Shape){0}));
    build_store(&before, result, left->inst);
    build_store(&inside, result, other_inst);
    return explained(c, build_load(&c->builder, result), op, left, NULL);
}
