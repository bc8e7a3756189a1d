// Reads the places and the parts of an expression out of its compact form.
#include "syntax/ast.h"

#include <string.h>

_Static_assert(sizeof(Expr) <= 64, "a large source needs memory in proportion to this");

Span expr_span(const Expr *expr) { return (Span){expr->source, expr->start, expr->end}; }

Span expr_outer(const Expr *expr) {
    return (Span){expr->source, expr->outer_start, expr->outer_end};
}

Name expr_name(const Expr *expr) {
    uint32_t end = expr->word_start + (uint32_t)strlen(expr->name);
    return (Name){expr->name, {expr->source, expr->word_start, end}};
}

bool expr_is_range(const Expr *expr) {
    return expr->kind == EXPR_CALL && !expr->is_method && !strcmp(expr->name, "range");
}

bool expr_is_zip(const Expr *expr) {
    return expr->kind == EXPR_CALL && !expr->is_method &&
           (!strcmp(expr->name, "zip") || !strcmp(expr->name, "enumerate"));
}

int expr_part_count(const Expr *expr) {
    switch (expr->kind) {
    case EXPR_UNARY:
    case EXPR_NOT:
    case EXPR_SPREAD:
    case EXPR_ATTRIBUTE: return 1;
    case EXPR_BINARY:
    case EXPR_AND:
    case EXPR_OR: return 2;
    case EXPR_IF:
    case EXPR_SLICE: return 3;
    case EXPR_TUPLE:
    case EXPR_LIST: return expr->items.count;
    case EXPR_INDEX: return 1 + expr->items.count;
    case EXPR_CALL: return expr->arguments.count;
    default: return 0;
    }
}

const Expr *expr_part(const Expr *expr, int index) {
    switch (expr->kind) {
    case EXPR_TUPLE:
    case EXPR_LIST: return expr->items.items[index];
    case EXPR_INDEX: return index ? expr->items.items[index - 1] : expr->left;
    case EXPR_CALL: return expr->arguments.items[index].value;
    case EXPR_IF: return (const Expr *[]){expr->left, expr->condition, expr->right}[index];
    default: return (const Expr *[]){expr->left, expr->right, expr->step}[index];
    }
}
