// What the parts of the parser share. The rest of the compiler uses syntax.h.
#pragma once

#include "syntax/syntax.h"
#include "syntax/token.h"

typedef struct Parser {
    Arena *arena;
    Diagnostics *diagnostics;
    const Source *source;
    void *engine; // Lemon's state.

    const Token *first, *next;            // All tokens, up to a TOKEN_END, and the one to be read.
    const Token *statement;               // Where the current statement or declaration began.
    const Token *open[LIMIT_NESTING + 1]; // The brackets and braces that have not been closed.
    int open_count;
    const Token *misaligned; // The declaration's first `{` whose `}` is indented less than it.

    Ast *ast;
    const char *recent_names[128]; // By a hash of their text.
    Decl *declaration;             // NULL until the current one's name has been read.
    Expr *expression;              // What `parse_expression` gives.
    int term_count;                // Of the current declaration.
    bool failed;                   // The current declaration has an error.
    bool over_limit;               // And the rest of it is not to be read.
    bool after_failure;            // The previous declaration had an error.
    bool muted;                    // Errors are consequences of one that has been reported.
} Parser;

// grammar/parser.y

// Starts afresh, with TOKEN_BEGIN_FILE or TOKEN_BEGIN_EXPRESSION.
void grammar_start(Parser *p, int begin);
bool grammar_accepts(const Parser *p, int kind);
bool grammar_is_full(const Parser *p);
// The token must be one that is accepted, and must outlive the statement.
void grammar_feed(Parser *p, const Token *token);
// Drops the unfinished statement or declaration, so that TOKEN_SKIPPED is accepted.
void grammar_unwind(Parser *p);

// parse.c

Span token_span(const Parser *p, const Token *token);
// The innermost `(` or `[` that the parser is in; NULL if it is directly in a block or in none.
const Token *parser_open_bracket(const Parser *p);
// Reports an error, and marks the current declaration as broken.
Diagnostic *parser_error(Parser *p, ErrorClass error, Span span, const char *format, ...)
    PRINTF_LIKE(4, 5);

// mistakes.c

// Reports a source that is too long or is not UTF-8 text, and returns whether it did.
bool mistake_in_encoding(Parser *p);
// Reports a token that the grammar does not accept. Returns whether the rest of its line is a
// comment in another language's style.
bool mistake_at(Parser *p, const Token *token);
void mistake_unclosed(Parser *p, const Token *opening, const Token *noticed);

// literal.c

Constant literal_number(Parser *p, const Token *token);
const char *literal_string(Parser *p, const Token *token);

// make.c: the grammar's actions.

typedef struct Body {
    StmtList statements;
    const Token *end;
} Body;

Name make_name(Parser *p, const Token *token);
Expr *make_variable(Parser *p, const Token *name);
Expr *make_literal(Parser *p, const Token *token);
Expr *make_group(const Token *left, Expr *inner, const Token *right);
Expr *make_sequence(Parser *p, const Token *left, ExprList items, const Token *right);
Expr *make_unary(Parser *p, ExprKind kind, const Token *sign, Expr *operand);
Expr *make_binary(Parser *p, ExprKind kind, Expr *left, const Token *sign, Expr *right);
Expr *make_chain(Parser *p, Expr *comparison, const Token *sign, Expr *right);
Expr *make_conditional(Parser *p, Expr *left, Expr *condition, Expr *right);
Expr *make_attribute(Parser *p, Expr *object, const Token *name);
Expr *make_index(Parser *p, Expr *object, ExprList items, const Token *end);
Expr *make_slice(Parser *p, Expr *start, const Token *first_colon, Expr *stop,
                 const Token *last_colon, Expr *step);
Expr *make_call(Parser *p, Expr *receiver, const Token *name, ArgumentList arguments,
                const Token *end);
ExprList make_items(Parser *p, ExprList items, Expr *item);
ArgumentList make_arguments(Parser *p, ArgumentList arguments, Argument argument);

Stmt *make_statement(Parser *p, StmtKind kind, const Token *keyword, Expr *value);
Stmt *make_binding(Parser *p, StmtKind kind, const Token *keyword, Expr *target, Expr *value);
Stmt *make_store(Parser *p, Expr *target, const Token *sign, Expr *value);
Stmt *make_effect(Parser *p, Expr *value);
Stmt *make_assert(Parser *p, const Token *keyword, Expr *condition, Expr *message);
Stmt *make_for(Parser *p, const Token *keyword, Expr *pattern, Expr *source, Body body);
Stmt *make_while(Parser *p, const Token *keyword, Expr *condition, Body body);
Stmt *make_if(Parser *p, const Token *keyword, Expr *condition, Body body, StmtList otherwise);
StmtList make_statements(Parser *p, StmtList statements, Stmt *statement);

void make_declaration(Parser *p, DeclKind kind, const Token *keyword, const Token *name);
void make_size(Parser *p, const Token *name);
void make_fn_formal(Parser *p, const Token *name, Expr *fallback);
void make_type_variable(Parser *p, const Token *name, Expr *choices);
void make_kernel_formal(Parser *p, const Token *passing, const Token *strided, const Token *name,
                        Expr *type);
void make_default(Parser *p, Expr *fallback); // Of the kernel's latest parameter.
void make_star_formal(Parser *p, const Token *star, const Token *name);
void make_body(Parser *p, Body body);
