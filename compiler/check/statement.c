// Checks statements. Every source block is a scope; it is a block of the IR too unless it is a
// helper's body, the branch that a constant condition takes, or unrolled. What gives a bool tells
// whether the statements after it are to be checked: those after a `return` are not.
#include "check/evaluate.h"

static bool check_block(Checker *c, const StmtList *body, Span end);

static void declare(Checker *c, const Expr *pattern, const Value *value) {
    if (pattern->kind == EXPR_NAME) {
        if (value && !c->library_call) memory_name(c, value, pattern->name);
        scope_declare(c, expr_name(pattern), value);
        return;
    }
    int count = pattern->items.count;
    value = iterable_unpack(c, value, count);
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
    value = iterable_unpack(c, value, count);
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
    ValueList given = {0};
    bool is_poisoned = false;
    LIST_EACH (argument, call->arguments) {
        int first = given.count;
        is_poisoned |= !expression_item(c, argument->value, &given);
        for (int i = first; i < given.count && !is_poisoned; i++)
            given.items[i] = value_read(c, given.items[i]);
    }
    if (is_poisoned) return false;
    if (given.count < 1 || given.count > 3) {
        REPORT(c, TYPE, "`range` takes 1 to 3 integers, not %d", given.count);
        return false;
    }
    const Value *arguments[3] = {0};
    for (int i = 0; i < given.count; i++) arguments[given.count == 1 ? 1 : i] = given.items[i];
    return integer_range(c, arguments[0], arguments[1], arguments[2], range, end);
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

static bool check_item(Checker *c, const Stmt *stmt, const Value *item) {
    scope_enter(c, false);
    declare(c, stmt->target, item);
    bool goes_on = check_block(c, &stmt->body, stmt->end);
    scope_leave(c);
    return goes_on;
}

static bool check_unrolled(Checker *c, const Stmt *stmt, const Iterable *source) {
    if (stmt->is_parallel)
        diagnostic_help(REPORT(c, TYPE, "a `parallel for` cannot run over a tuple or a list"),
                        "its loop is unrolled: write a plain `for`");
    Stretch loop, iteration;
    flow_enter(c, &loop, STRETCH_UNROLLED);
    int errors = c->diagnostics->error_count;
    bool goes_on = true;
    for (int i = 0;
         i < source->length->constant.integer && goes_on && errors == c->diagnostics->error_count;
         i++) {
        flow_enter(c, &iteration, STRETCH_ITEM);
        goes_on =
            check_item(c, stmt, iterable_item(c, source, value_constant(c, constant_integer(i))));
        goes_on = flow_leave(c, goes_on) && checker_spend(c, 0, 1);
    }
    return flow_leave(c, goes_on);
}

// Whether it is the loop over a block's threads in a GPU's routine. Their integers are not
// symbolic, which keeps narrow arithmetic narrow and spares the prover.
static bool is_over_threads(const Checker *c, const Inst *loop) {
    const Inst *outer = loop->block->owner;
    return c->trusted && c->builder.function->device == DEVICE_CUDA && outer &&
           outer->op == OP_FOR && outer->parallel;
}

static bool check_for(Checker *c, const Stmt *stmt) {
    bool counts = expr_is_range(stmt->value);
    const Iterable *source = counts ? NULL : iterable_evaluate(c, stmt->value);
    if (source && source->is_unrolled) return check_unrolled(c, stmt, source);
    Range range;
    Sym end;
    bool is_valid = counts ? evaluate_range(c, stmt->value, &range, &end)
                           : source && integer_range(c, NULL, source->length, NULL, &range, &end);
    Sym count = is_valid ? range.count : sym_constant(c->syms, 1);
    const char *name = stmt->target->kind == EXPR_NAME ? stmt->target->name : "item";
    Inst *loop = build_for(&c->builder, name, count, stmt->is_parallel);
    Builder outer = checker_enter_block(c, loop->body);
    const Value *item = is_valid ? loop_index(c, loop, &range, end) : NULL;
    Stretch stretch;
    flow_enter(c, &stretch, STRETCH_LOOP);
    bool was_plain = c->scalar_only;
    if (is_over_threads(c, loop)) c->scalar_only = true, c->builder.facts = NULL;
    check_item(c, stmt, item && source ? iterable_item(c, source, item) : item);
    c->scalar_only = was_plain;
    flow_leave(c, true);
    checker_leave_block(c, &outer);
    flow_skip(c, stretch.since, true);
    return true;
}

static bool is_constant(const Value *condition, bool truth) {
    return condition && condition->kind == VALUE_CONSTANT &&
           (condition->constant.integer != 0) == truth;
}

static bool check_while(Checker *c, const Stmt *stmt) {
    Inst *loop = build_loop(&c->builder);
    Builder outer = checker_enter_block(c, loop->body);
    Stretch stretch;
    flow_enter(c, &stretch, STRETCH_LOOP);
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
        check_block(c, &stmt->body, stmt->end);
    }
    flow_leave(c, true);
    checker_leave_block(c, &outer);
    flow_skip(c, stretch.since, true);
    return !is_constant(condition, true) || stretch.exits.count ||
           !flow_has_returned(c, stretch.since);
}

static bool check_branch(Checker *c, const Stmt *stmt, bool truth) {
    const StmtList *body = truth ? &stmt->body : &stmt->otherwise;
    return !body->count ||
           check_block(c, body, truth ? stmt->end : body->items[body->count - 1]->span);
}

// How one branch of a run-time `if` ends.
typedef struct Ending {
    Builder builder;
    bool goes_on, leaves; // A `break` leaves, though what follows it is checked.
} Ending;

static Ending check_side(Checker *c, const Stmt *stmt, Inst *branch, const Value *condition,
                         bool truth) {
    Block *block = truth ? branch->body : branch->otherwise;
    Builder outer = c->builder;
    c->builder.block = block;
    if (!(truth ? stmt->body : stmt->otherwise).count) {
        Ending ending = {c->builder, true};
        c->builder = outer;
        return ending;
    }
    logic_assume(c, condition, truth);
    bool goes_on = check_branch(c, stmt, truth);
    Ending ending = {c->builder, goes_on, !goes_on};
    ending.leaves |= inst_is_jump(block->last);
    checker_leave_block(c, &outer);
    return ending;
}

static bool check_if(Checker *c, const Stmt *stmt) {
    const Value *condition = expression_condition(c, stmt->value, "the condition of `if`");
    if (condition && condition->kind == VALUE_CONSTANT)
        return check_branch(c, stmt, is_constant(condition, true));
    Inst *test =
        condition ? condition->inst : build_constant(&c->builder, DTYPE_BOOL, constant_bool(true));
    Inst *branch = build_if(&c->builder, test);
    int since = c->exits;
    Ending body = check_side(c, stmt, branch, condition, true);
    Ending otherwise = check_side(c, stmt, branch, condition, false);
    if (body.leaves == otherwise.leaves) {
        if (body.leaves && !(body.goes_on && otherwise.goes_on)) return false;
        flow_skip(c, since, false);
        return true;
    }
    if (flow_must_skip(c, since)) { // What follows can simply join the branch that goes on.
        (otherwise.leaves ? branch->body : branch->otherwise)->is_sequel = true;
        c->builder = (otherwise.leaves ? body : otherwise).builder;
    }
    logic_assume(c, condition, otherwise.leaves);
    return true;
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

static bool check_statement(Checker *c, const Stmt *stmt) {
    switch (stmt->kind) {
    case STMT_LET: declare(c, stmt->target, expression_snapshot(c, stmt->value)); break;
    case STMT_VAR: check_var(c, stmt); break;
    case STMT_STORE: check_store(c, stmt); break;
    case STMT_CALL: expression_perform(c, stmt->value); break;
    case STMT_FOR: return check_for(c, stmt);
    case STMT_WHILE: return check_while(c, stmt);
    case STMT_IF: return check_if(c, stmt);
    case STMT_BREAK: return flow_jump(c, OP_BREAK);
    case STMT_CONTINUE: return flow_jump(c, OP_CONTINUE);
    case STMT_ASSERT: check_assert(c, stmt); break;
    case STMT_RETURN:
        return flow_return(c, stmt->value ? expression_evaluate(c, stmt->value) : value_none(c));
    }
    return true;
}

// What the library allocates belongs to the block of the user's call.
static bool check_block(Checker *c, const StmtList *body, Span end) {
    Span outer = c->builder.span;
    bool goes_on = true;
    scope_enter(c, false);
    if (!c->library_call) memory_enter(c);
    for (int i = 0; i < body->count && goes_on; i++) {
        const Stmt *stmt = body->items[i];
        c->builder.span = checker_span(c, stmt->span);
        bool is_operation =
            stmt->kind != STMT_LET && stmt->kind != STMT_CALL && stmt->kind != STMT_RETURN;
        goes_on = checker_spend(c, is_operation, 1) && check_statement(c, stmt);
    }
    if (!c->library_call) memory_leave(c, checker_span(c, end), flow_result(c));
    scope_leave(c);
    c->builder.span = outer;
    return goes_on;
}

const Value *statement_body(Checker *c, const Decl *decl) {
    Stretch stretch;
    flow_enter(c, &stretch, STRETCH_BODY);
    return flow_leave_body(c, check_block(c, &decl->body, decl->end), decl);
}
