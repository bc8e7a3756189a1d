// Tokens. Their kinds, TOKEN_NAME and the rest, are numbered by Lemon from grammar/parser.y.
#pragma once

#include "grammar/parser.h"
#include "ir/ir.h"

typedef struct Token {
    uint8_t kind;
    uint8_t op;       // An operator's `Op`.
    bool reversed;    // `>` and `>=` are `<` and `<=` with the operands changing places.
    bool starts_line; // No token stands before it on its line.
    uint32_t start, end;
} Token;

// The first token at or after `offset`. Text that is no token is TOKEN_INVALID.
Token lexer_scan(const Source *source, uint32_t offset);
