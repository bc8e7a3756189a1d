// Checks statements. Every source block is a scope; it is a block of the IR too unless it is a
// helper's body or the branch that a constant condition takes.
#include "check/evaluate.h"

static void declare(Checker *c, const Expr *pattern, const Value *value) {
    if (pattern->kind == EXPR_NAME) {
        if (value && !c->library_call) memory_name(c, value, pattern->name);
        scope_declare(c, expr_name(pattern), value);
        return;
    }
    int count = pattern->items.count;
    if (value && (!value_is_sequence(value) || value->count != count)) {
        REPORT_AT(c, TYPE, checker_span(c, expr_span(pattern)), "cannot unpack %s into %d name%s",
                  value_describe(c, value), count, count == 1 ? "" : "s");
        value = NULL;
    }
    for (int i = 0; i < count; i++)
        declare(c, pattern->items.items[i], value ? value->items[i] : NULL);
}

static const Value *copy_to_storage(Checker *c, const Value *value) {
    if (value->kind == VALUE_GRID) return grid_snapshot(c, value);
    return expect_numeric(c, value, "the value of a `var`") ? allocate_copy(c, value) : NULL;
}

static void check_var(Checker *c, const Stmt *stmt) {
    int start = c->allocations;
    const Value *value = expression_evaluate(c, stmt->value);
    if (value && value->born <= start) value = copy_to_storage(c, value);
    declare(c, stmt->target, value);
}

static const Value *read_now(Checker *c, const Value *value) {
    return value->kind == VALUE_GRID ? grid_snapshot(c, value) : value_read(c, value);
}

typedef struct Assignment {
    Selection place;
    const Value *value;
} Assignment;

typedef LIST(Assignment) Assignments;

// Evaluates each place in `target`, and pairs it with its part of `value`, which may be poison.
static void pair_places(Checker *c, const Expr *target, const Value *value, Assignments *pairs) {
    if (target->kind != EXPR_TUPLE) {
        Assignment pair = {.value = value};
        if (expression_place(c, target, &pair.place) && value) LIST_PUSH(c->arena, *pairs, pair);
        return;
    }
    int count = target->items.count;
    if (value && (!value_is_sequence(value) || value->count != count)) {
        REPORT(c, TYPE, "cannot unpack %s into %d place%s", value_describe(c, value), count,
               count == 1 ? "" : "s");
        value = NULL;
    }
    for (int i = 0; i < count; i++)
        pair_places(c, target->items.items[i], value ? value->items[i] : NULL, pairs);
}

static void store(Checker *c, const Selection *place, Op op, const Value *value) {
    if (place->base->kind != VALUE_GRID)
        store_selection(c, place, op, value);
    else if (op == OP_DOT)
        expect_numeric(c, place->base, "the place of `@=`");
    else
        grid_store(c, place->base, op, value);
}

static void check_store(Checker *c, const Stmt *stmt) {
    const Value *value = expression_evaluate(c, stmt->value);
    if (value && value->kind != VALUE_GRID) value = value_map(c, value, read_now);
    if (stmt->target->kind != EXPR_TUPLE || stmt->op != OP_NONE) {
        Selection place;
        if (expression_place(c, stmt->target, &place) && value) store(c, &place, stmt->op, value);
        return;
    }
    Assignments pairs = {0};
    pair_places(c, stmt->target, value, &pairs);
    LIST_EACH (pair, pairs) {
        if (checker_spend(c, 1, 1)) store(c, &pair->place, OP_NONE, pair->value);
    }
}

static bool evaluate_range(Checker *c, const Expr *call, Range *range, Sym *end) {
    const Value *arguments[3] = {0};
    int count = call->arguments.count;
    bool is_poisoned = false;
    for (int i = 0; i < count; i++) {
        const Value *argument = expression_evaluate(c, call->arguments.items[i].value);
        is_poisoned |= !argument;
        arguments[count == 1 ? 1 : i] = argument ? value_read(c, argument) : NULL;
    }
    return !is_poisoned && integer_range(c, arguments[0], arguments[1], arguments[2], range, end);
}

// The user's index in terms of the loop's own variable, which counts from 0.
static const Value *loop_index(Checker *c, const Inst *loop, const Range *range, Sym end) {
    Sym index = sym_add(range->start, sym_mul(range->step, loop->sym));
    int64_t step;
    const Facts **facts = &c->builder.facts;
    *facts = facts_add_le(*facts, sym_add_int(loop->sym, 1), range->count);
    if (sym_is_constant(range->step, &step) && step < 0)
        *facts = facts_add_le(*facts, sym_add_int(end, 1), index);
    else if (sym_sub(end, index) != sym_sub(range->count, loop->sym))
        *facts = facts_add_le(*facts, sym_add_int(index, 1), end);
    return VALUE(c, COMPUTED, .inst = build_sym(&c->builder, index), .sym = index);
}

static void check_loop_body(Checker *c, const Stmt *stmt, const Inst *loop) {
    const Inst *outer = c->loop;
    c->loop = loop;
    statement_block(c, &stmt->body, stmt->end);
    c->loop = outer;
}

static void check_for(Checker *c, const Stmt *stmt) {
    Range range;
    Sym end;
    bool is_valid = evaluate_range(c, stmt->value, &range, &end);
    Sym count = is_valid ? range.count : sym_constant(c->syms, 1);
    Inst *loop = build_for(&c->builder, stmt->target->name, count, stmt->is_parallel);
    Builder outer = checker_enter_block(c, loop->body);
    scope_enter(c, false);
    scope_declare(c, expr_name(stmt->target), is_valid ? loop_index(c, loop, &range, end) : NULL);
    check_loop_body(c, stmt, loop);
    scope_leave(c);
    checker_leave_block(c, &outer);
}

static bool is_constant(const Value *condition, bool truth) {
    return condition && condition->kind == VALUE_CONSTANT &&
           (condition->constant.integer != 0) == truth;
}

static void check_while(Checker *c, const Stmt *stmt) {
    Inst *loop = build_loop(&c->builder);
    Builder outer = checker_enter_block(c, loop->body);
    const Value *condition = expression_condition(c, stmt->value, "the condition of `while`");
    if (is_constant(condition, false)) {
        build_jump(&c->builder, OP_BREAK);
    } else {
        if (condition && condition->kind == VALUE_COMPUTED) {
            Builder leave = c->builder;
            leave.block = build_if(&c->builder, logic_not(c, condition)->inst)->body;
            build_jump(&leave, OP_BREAK);
            logic_assume(c, condition, true);
        }
        check_loop_body(c, stmt, loop);
    }
    checker_leave_block(c, &outer);
}

static bool check_block(Checker *c, const StmtList *body, Span end, const Value **result);

// Checks one branch of a run-time `if`, and tells whether it ends in a jump.
static bool check_branch(Checker *c, const Stmt *stmt, Inst *branch, const Value *condition,
                         bool truth) {
    Block *block = truth ? branch->body : branch->otherwise;
    const StmtList *body = truth ? &stmt->body : &stmt->otherwise;
    if (body->count == 0) return false;
    Builder outer = checker_enter_block(c, block);
    logic_assume(c, condition, truth);
    const Value *result = NULL;
    check_block(c, body, truth ? stmt->end : body->items[body->count - 1]->span, &result);
    if (result) arena_abandon(c->arena, "the library returns from inside an `if` at run time");
    checker_leave_block(c, &outer);
    return block->last && (block->last->op == OP_BREAK || block->last->op == OP_CONTINUE);
}

static bool check_if(Checker *c, const Stmt *stmt, const Value **result) {
    const Value *condition = expression_condition(c, stmt->value, "the condition of `if`");
    if (is_constant(condition, true)) return check_block(c, &stmt->body, stmt->end, result);
    if (is_constant(condition, false)) {
        const StmtList *body = &stmt->otherwise;
        return body->count && check_block(c, body, body->items[body->count - 1]->span, result);
    }
    Inst *test =
        condition ? condition->inst : build_constant(&c->builder, DTYPE_BOOL, constant_bool(true));
    Inst *branch = build_if(&c->builder, test);
    bool body_jumps = check_branch(c, stmt, branch, condition, true);
    bool otherwise_jumps = check_branch(c, stmt, branch, condition, false);
    if (body_jumps != otherwise_jumps) logic_assume(c, condition, otherwise_jumps);
    return false;
}

static void check_jump(Checker *c, Op op) {
    const char *word = op_info(op)->name;
    if (!c->loop) {
        REPORT(c, SYNTAX, "`%s` is not inside a loop", word);
    } else if (c->loop->op == OP_FOR && c->loop->parallel) {
        Diagnostic *error = REPORT(c, SYNTAX, "`%s` cannot be used in a `parallel for`", word);
        diagnostic_help(error, "put the rest of the body under an `if`");
    } else {
        build_jump(&c->builder, op);
        // What follows is still checked, in a block that is no part of the function.
        c->builder.block = MAKE(c->arena, Block, .owner = c->builder.block->owner);
    }
}

static void check_assert(Checker *c, const Stmt *stmt) {
    const Value *condition = expression_condition(c, stmt->value, "the condition of `assert`");
    const char *why = NULL;
    if (stmt->message) {
        const Value *message = expression_evaluate(c, stmt->message);
        if (!message || !expect_string(c, message, "the message of `assert`", &why)) return;
    }
    if (!condition || is_constant(condition, true)) return;
    const char *text = arena_format(c->arena, "assertion failed: %s",
                                    why ? why : span_text(c->arena, expr_span(stmt->value)));
    checker_spend_text(c, text);
    if (is_constant(condition, false)) {
        REPORT(c, ASSERT, "%s", text);
        return;
    }
    require_true(c, condition->inst, ERROR_ASSERT, text, 0, NULL);
    logic_assume(c, condition, true);
}

// Tells whether it returned, and then gives `*result`. So do `check_if` and `check_block`.
static bool check_statement(Checker *c, const Stmt *stmt, const Value **result) {
    switch (stmt->kind) {
    case STMT_LET: declare(c, stmt->target, expression_snapshot(c, stmt->value)); break;
    case STMT_VAR: check_var(c, stmt); break;
    case STMT_STORE: check_store(c, stmt); break;
    case STMT_CALL: expression_evaluate(c, stmt->value); break;
    case STMT_FOR: check_for(c, stmt); break;
    case STMT_WHILE: check_while(c, stmt); break;
    case STMT_IF: return check_if(c, stmt, result);
    case STMT_BREAK: check_jump(c, OP_BREAK); break;
    case STMT_CONTINUE: check_jump(c, OP_CONTINUE); break;
    case STMT_ASSERT: check_assert(c, stmt); break;
    case STMT_RETURN:
        *result = stmt->value ? expression_evaluate(c, stmt->value) : value_none(c);
        return true;
    }
    return false;
}

// What the library allocates belongs to the block of the user's call.
static bool check_block(Checker *c, const StmtList *body, Span end, const Value **result) {
    Span outer = c->builder.span;
    bool returned = false;
    scope_enter(c, false);
    if (!c->library_call) memory_enter(c);
    for (int i = 0; i < body->count && !returned; i++) {
        const Stmt *stmt = body->items[i];
        c->builder.span = checker_span(c, stmt->span);
        bool is_operation =
            stmt->kind != STMT_LET && stmt->kind != STMT_CALL && stmt->kind != STMT_RETURN;
        returned = !checker_spend(c, is_operation, 1) || check_statement(c, stmt, result);
    }
    if (!c->library_call) memory_leave(c, checker_span(c, end), *result);
    scope_leave(c);
    c->builder.span = outer;
    return returned;
}

const Value *statement_block(Checker *c, const StmtList *body, Span end) {
    const Value *result = NULL;
    return check_block(c, body, end, &result) ? result : value_none(c);
}
