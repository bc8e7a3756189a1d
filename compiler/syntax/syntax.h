// The parser: source text to the syntax tree of `ast.h`.
#pragma once

#include "syntax/ast.h"

enum {
    LIMIT_NESTING = 200,           // Of brackets and blocks together, in a declaration's body.
    LIMIT_EXPRESSION_DEPTH = 4000, // In operators.
    // Names, literals and operators in one declaration. This is ten for each operation that a
    // kernel may have, and it keeps a far larger one from filling memory before it is refused.
    LIMIT_TERMS = 2000000,
};

// Always returns a tree. After errors it still holds every declaration that has none, so that the
// checker can report the mistakes in those too.
const Ast *parse_file(Arena *arena, Diagnostics *diagnostics, const Source *source);
// The same, for one of many small sources. They share `*engine`, which is large and starts as NULL.
const Ast *parse_sharing(Arena *arena, Diagnostics *diagnostics, const Source *source,
                         void **engine);

// Parses a source that is one expression, such as a `-D` value. NULL after an error.
const Expr *parse_expression(Arena *arena, Diagnostics *diagnostics, const Source *source);

void ast_print(const Ast *ast, Text *out);
