// Helpers that nothing calls have no dtypes or shapes to be checked with. What their text alone
// shows is still reported: recursion, and names that nothing declares.
#include "check/evaluate.h"

#include <string.h>

typedef struct Reader {
    Program *program;
    Map locals; // Every name that the helper has declared so far, in any block.
} Reader;

static void read_helper(Program *program, Global *helper);

static void declare(Reader *reader, Name name) {
    *map_slot(reader->program->arena, &reader->locals, name.text, strlen(name.text)) = reader;
}

static void declare_pattern(Reader *reader, const Expr *pattern) {
    if (pattern->kind == EXPR_NAME) {
        declare(reader, expr_name(pattern));
        return;
    }
    LIST_EACH (item, pattern->items) declare_pattern(reader, *item);
}

static void read_name(Reader *reader, Name name, bool is_call) {
    Program *program = reader->program;
    size_t length = strlen(name.text);
    if (map_find(&reader->locals, name.text, length)) return;
    Global *global = program_global(program, name.text);
    if (!global && !program_builtin(program, name.text, false) && !callee_find(program, name)) {
        // A file that imports this one, or `-D`, may yet declare it.
        diagnostic_warning(program->diagnostics, ERROR_NAME, name.span, "`%s` is not declared",
                           name.text);
        declare(reader, name);
    } else if (global && is_call && global->active) {
        call_report_recursion(program, global, name.span);
        declare(reader, name);
    } else if (global && is_call) {
        read_helper(program, global);
    }
}

// What a constant condition might skip is left out, here and in `read_block`.
static void read_expression(Reader *reader, const Expr *expr) {
    if (!expr) return;
    if (expr->kind == EXPR_NAME || expr->kind == EXPR_CALL)
        read_name(reader, expr_name(expr), expr->kind == EXPR_CALL);
    if (expr->kind == EXPR_IF) {
        read_expression(reader, expr->condition);
        return;
    }
    bool may_skip = expr->kind == EXPR_AND || expr->kind == EXPR_OR || expr->is_chained;
    int count = may_skip ? 1 : expr_part_count(expr);
    for (int i = 0; i < count; i++) read_expression(reader, expr_part(expr, i));
}

static void read_iterable(Reader *reader, const Expr *expr) {
    if (!expr_is_range(expr) && !expr_is_zip(expr)) {
        read_expression(reader, expr);
        return;
    }
    LIST_EACH (argument, expr->arguments) read_iterable(reader, argument->value);
}

static void read_block(Reader *reader, const StmtList *body) {
    LIST_EACH (item, *body) {
        const Stmt *stmt = *item;
        (stmt->kind == STMT_FOR ? read_iterable : read_expression)(reader, stmt->value);
        if (stmt->kind == STMT_STORE)
            read_expression(reader, stmt->target);
        else if (stmt->target)
            declare_pattern(reader, stmt->target);
        if (stmt->kind == STMT_FOR) read_block(reader, &stmt->body);
    }
}

static void read_helper(Program *program, Global *helper) {
    if (!program_is_helper(helper) || helper->seen || helper->decl->is_broken ||
        helper->name.span.source != program->root->ast->source ||
        program->budget.depth == LIMIT_CALL_DEPTH)
        return;
    Reader reader = {program};
    LIST_EACH (formal, helper->decl->formals) declare(&reader, formal->name);
    helper->seen = helper->active = true;
    program->budget.depth++;
    read_block(&reader, &helper->decl->body);
    program->budget.depth--;
    helper->active = false;
}

void uncalled_check(Program *program) {
    LIST_EACH (global, program->global_list) read_helper(program, *global);
}
