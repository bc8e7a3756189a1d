// The parser: source text to syntax tree.
#pragma once

#include "support/diagnostic.h"
#include "syntax/ast.h"

enum {
    LIMIT_NESTING = 200,          // Of brackets and blocks together.
    LIMIT_EXPRESSION_DEPTH = 4000 // In operators.
};

// Always returns a tree. After errors it still holds every declaration that has none, so that the
// checker can report the mistakes in those too.
const Ast *parse_file(Arena *arena, Diagnostics *diagnostics, const Source *source);

// Parses a source that is one expression, such as a `-D` value. NULL after an error.
const Expr *parse_expression(Arena *arena, Diagnostics *diagnostics, const Source *source);

void ast_print(const Ast *ast, Text *out);
