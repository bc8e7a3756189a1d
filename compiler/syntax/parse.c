// Feeds the lexer's tokens to the grammar. It decides which line ends finish a statement, and after
// an error it skips to the next statement or declaration, so that one mistake gives one message.
#include "syntax/parser.h"

#include <ctype.h>

enum {
    DEEPEST_INDENTATION = 1000, // That is told apart from deeper ones.
    MOST_ERRORS = 200,          // Past this the text is hardly kdsl, and parsing stops.
    LONGEST_SEARCH = 20000      // In tokens, for the bracket that closes a statement with an error.
};

Span token_span(const Parser *p, const Token *token) {
    return (Span){.source = p->source, .start = token->start, .end = token->end};
}

const Token *parser_open_bracket(const Parser *p) {
    const Token *innermost = p->open_count ? p->open[p->open_count - 1] : NULL;
    return innermost && innermost->kind != TOKEN_LEFT_BRACE ? innermost : NULL;
}

Diagnostic *parser_error(Parser *p, ErrorClass error, Span span, const char *format, ...) {
    p->failed = true;
    if (p->declaration) p->declaration->is_broken = true;
    Diagnostics discarded = {.arena = p->arena};
    va_list arguments;
    va_start(arguments, format);
    Diagnostic *diagnostic =
        diagnostic_verror(p->muted ? &discarded : p->diagnostics, error, span, format, arguments);
    va_end(arguments);
    return diagnostic;
}

// Layout.

typedef enum Trait {
    OPENS = 1,
    CLOSES = 2,
    CONTINUES_LINE = 4,
    STARTS_STATEMENT = 8, // And cannot stand inside one, but see `starts_statement`.
    STARTS_DECLARATION = 16,
} Trait;

static bool has(const Token *token, int traits) {
    static const uint8_t table[UINT8_MAX + 1] = {
        [TOKEN_LEFT_PAREN] = OPENS,          [TOKEN_RIGHT_PAREN] = CLOSES,
        [TOKEN_LEFT_BRACKET] = OPENS,        [TOKEN_RIGHT_BRACKET] = CLOSES,
        [TOKEN_LEFT_BRACE] = OPENS,          [TOKEN_RIGHT_BRACE] = CLOSES,
        [TOKEN_OR] = CONTINUES_LINE,         [TOKEN_AND] = CONTINUES_LINE,
        [TOKEN_COMPARE] = CONTINUES_LINE,    [TOKEN_BAR] = CONTINUES_LINE,
        [TOKEN_CARET] = CONTINUES_LINE,      [TOKEN_AMPERSAND] = CONTINUES_LINE,
        [TOKEN_SHIFT] = CONTINUES_LINE,      [TOKEN_SIGN] = CONTINUES_LINE,
        [TOKEN_PRODUCT] = CONTINUES_LINE,    [TOKEN_POWER] = CONTINUES_LINE,
        [TOKEN_EQUALS] = CONTINUES_LINE,     [TOKEN_UPDATE] = CONTINUES_LINE,
        [TOKEN_COMMA] = CONTINUES_LINE,      [TOKEN_ELSE] = CONTINUES_LINE,
        [TOKEN_LET] = STARTS_STATEMENT,      [TOKEN_VAR] = STARTS_STATEMENT,
        [TOKEN_FOR] = STARTS_STATEMENT,      [TOKEN_WHILE] = STARTS_STATEMENT,
        [TOKEN_IF] = STARTS_STATEMENT,       [TOKEN_ASSERT] = STARTS_STATEMENT,
        [TOKEN_BREAK] = STARTS_STATEMENT,    [TOKEN_CONTINUE] = STARTS_STATEMENT,
        [TOKEN_RETURN] = STARTS_STATEMENT,   [TOKEN_CONST] = STARTS_DECLARATION,
        [TOKEN_FN] = STARTS_DECLARATION,     [TOKEN_KERNEL] = STARTS_DECLARATION,
        [TOKEN_IMPORT] = STARTS_DECLARATION, [TOKEN_STAR] = CONTINUES_LINE,
    };
    return table[token->kind] & traits;
}

// Whether a token that starts a line is no part of an expression, as an `if` is that meets its
// `else` before any brace.
static bool starts_statement(const Token *token) {
    if (token->kind != TOKEN_IF) return has(token, STARTS_STATEMENT);
    do token++;
    while (token->kind != TOKEN_ELSE && token->kind != TOKEN_LEFT_BRACE &&
           token->kind != TOKEN_END && !(token->kind == TOKEN_IF && token->starts_line));
    return token->kind != TOKEN_ELSE;
}

// The blanks that start the line of `token`.
static size_t indentation(const Parser *p, const Token *token) {
    int line = span_position(token_span(p, token)).line;
    const char *text = p->source->text + p->source->line_starts[line - 1];
    size_t count = 0;
    while (count < DEEPEST_INDENTATION && isblank((unsigned char)text[count])) count++;
    return count;
}

static bool is_at_margin(const Parser *p, const Token *token) {
    return token->start == 0 || p->source->text[token->start - 1] == '\n';
}

// Whether a line end before the next token finishes the statement.
static bool line_ends(const Parser *p) {
    const Token *next = p->next;
    if (next == p->statement || parser_open_bracket(p)) return false;
    if (next->kind == TOKEN_END) return true;
    if (!next->starts_line || has(next - 1, CONTINUES_LINE)) return false;
    if (next->kind == TOKEN_REQUIRES || next[-1].kind == TOKEN_REQUIRES)
        return grammar_accepts(p, TOKEN_NEWLINE);
    return next->kind != TOKEN_LEFT_BRACE && next->kind != TOKEN_ELSE;
}

static void begin_statement(Parser *p) {
    p->statement = p->next;
    if (p->open_count || p->over_limit) return;
    if (p->failed && !p->declaration) p->ast->is_partial = true;
    if (p->failed || p->declaration) p->after_failure = p->failed;
    p->declaration = NULL;
    p->misaligned = NULL;
    p->term_count = 0;
    p->failed = false;
}

// Feeds a token that stands for no text.
static void insert(Parser *p, int kind) {
    grammar_feed(p, &(Token){.kind = (uint8_t)kind});
    if (kind == TOKEN_NEWLINE) begin_statement(p);
}

static bool check_room(Parser *p, const Token *token) {
    Span span = token_span(p, token);
    if (has(token, OPENS) && p->open_count > LIMIT_NESTING)
        parser_error(p, ERROR_LIMIT, span, "brackets and blocks are nested over %d deep here",
                     LIMIT_NESTING);
    else if (grammar_is_full(p))
        parser_error(p, ERROR_LIMIT, span, "this is over %d operators or `else if`s deep",
                     LIMIT_EXPRESSION_DEPTH);
    else
        return true;
    p->over_limit = true;
    return false;
}

// Feeds the next token, which the grammar accepts.
static void advance(Parser *p) {
    const Token *token = p->next;
    if (!check_room(p, token)) return;
    grammar_feed(p, token);
    p->next += token->kind != TOKEN_END;
    if (has(token, OPENS)) p->open[p->open_count++] = token;
    if (has(token, CLOSES)) p->open_count--;

    if (token->kind == TOKEN_SEMICOLON || token->kind == TOKEN_LEFT_BRACE) begin_statement(p);
    if (token->kind == TOKEN_RIGHT_BRACE && token->starts_line && p->open_count && !p->misaligned) {
        const Token *opening = p->open[p->open_count];
        if (indentation(p, token) <= indentation(p, p->open[p->open_count - 1]) &&
            indentation(p, token) < indentation(p, opening))
            p->misaligned = opening;
    }
}

// Recovery.

// Whether a `{` is meant as a bracket, as in `let a = {1, 2}`, rather than as a block.
static bool opens_value(const Parser *p, const Token *brace, int depth) {
    if (brace == p->first) return false;
    return brace[-1].kind == TOKEN_EQUALS ||
           (depth > 0 && (brace[-1].kind == TOKEN_COMMA || has(brace - 1, OPENS)));
}

// The first token from the next one on that cannot belong to the current statement, which is
// `depth` brackets deep. NULL if those brackets are not closed by then.
static const Token *find_statement_end(const Parser *p, int depth) {
    int braces = 0;
    for (const Token *token = p->next;; token++) {
        bool starts_line = token->starts_line && token != p->statement;
        bool ends = token->kind == TOKEN_END || (token->kind == TOKEN_RIGHT_BRACE && !braces) ||
                    (token->kind == TOKEN_LEFT_BRACE && !opens_value(p, token, depth)) ||
                    (starts_line && starts_statement(token)) ||
                    (starts_line && has(token, STARTS_DECLARATION) && is_at_margin(p, token));
        if (ends || (depth > 0 && token - p->next > LONGEST_SEARCH)) return depth ? NULL : token;
        if (depth == 0 && token->kind == TOKEN_SEMICOLON) return token;
        if (depth == 0 && starts_line && !has(token - 1, CONTINUES_LINE) &&
            p->source->text[token[-1].start] != '\\' && token->kind != TOKEN_ELSE &&
            token->kind != TOKEN_REQUIRES)
            return token;
        depth += has(token, OPENS) - (depth > 0 && has(token, CLOSES));
        braces += (token->kind == TOKEN_LEFT_BRACE) - (token->kind == TOKEN_RIGHT_BRACE);
    }
}

// Skips to where the line ends or, unless all of it is a comment, to a block's brace.
static void skip_line(Parser *p, bool is_comment) {
    for (; p->next->kind != TOKEN_END; p->next++) {
        bool is_brace = p->next->kind == TOKEN_LEFT_BRACE || p->next->kind == TOKEN_RIGHT_BRACE;
        if ((p->next->starts_line && p->next != p->statement) || (is_brace && !is_comment)) return;
    }
}

static void skip_declaration(Parser *p) {
    for (int depth = p->open_count; p->next->kind != TOKEN_END; p->next++) {
        const Token *token = p->next;
        bool starts_line = token->starts_line && token != p->statement;
        bool at_margin = starts_line && is_at_margin(p, token);
        if (has(token, STARTS_DECLARATION) && (at_margin || (starts_line && depth <= 0))) break;
        if (token->kind == TOKEN_NAME && at_margin && depth <= 0) break;
        depth += has(token, OPENS) - has(token, CLOSES);
    }
    p->open_count = 0;
    p->over_limit = false;
    begin_statement(p);
    grammar_start(p, TOKEN_BEGIN_FILE);
}

static bool starts_declaration(const Parser *p, const Token *token) {
    return token->kind == TOKEN_END || (has(token, STARTS_DECLARATION) && is_at_margin(p, token));
}

// Whether a token shows that the bracket before it should have been closed already.
static bool is_beyond(const Parser *p, const Token *bracket, const Token *token) {
    return token->kind == TOKEN_END || token->kind == TOKEN_SEMICOLON ||
           token->kind == TOKEN_LEFT_BRACE || token->kind == TOKEN_RIGHT_BRACE ||
           span_position(token_span(p, token)).line > span_position(token_span(p, bracket)).line;
}

// Reports `token`, which is the next one or the line end before it, and skips its statement.
static void skip_statement(Parser *p, const Token *token) {
    const Token *bracket = parser_open_bracket(p);
    int depth = 0;
    while (depth < p->open_count && p->open[p->open_count - 1 - depth]->kind != TOKEN_LEFT_BRACE)
        depth++;
    const Token *end = find_statement_end(p, depth);

    bool is_comment = false;
    if (bracket && !end && token->kind != TOKEN_INVALID && is_beyond(p, bracket, token))
        mistake_unclosed(p, bracket, token);
    else
        is_comment = mistake_at(p, token);
    if (end && (!is_comment || bracket))
        p->next = end;
    else
        skip_line(p, is_comment);
    p->open_count -= depth;
    // A comment between declarations hides none of them.
    if (is_comment && !p->open_count && token == p->statement) p->failed = false;
}

static void recover(Parser *p, const Token *token) {
    if (p->open_count && !parser_open_bracket(p) && p->next == p->statement &&
        starts_declaration(p, token)) {
        p->muted = p->failed;
        mistake_unclosed(p, p->misaligned ? p->misaligned : p->open[p->open_count - 1], token);
        p->muted = false;
        p->statement = NULL;
        skip_declaration(p);
        return;
    }

    // An error that unbalanced a declaration's braces leaves its last lines outside it.
    p->muted = p->after_failure && !p->open_count && token == p->statement &&
               (token->kind == TOKEN_RIGHT_BRACE || !is_at_margin(p, token));
    skip_statement(p, token);
    p->muted = true;
    grammar_unwind(p);
    p->muted = false;

    bool has_block = p->next->kind == TOKEN_LEFT_BRACE;
    if (!p->open_count && !(has_block && p->declaration)) {
        skip_declaration(p);
        return;
    }
    insert(p, TOKEN_SKIPPED);
    if (!has_block) insert(p, TOKEN_NEWLINE);
}

// `var` is a keyword before the word that it declares, and elsewhere a name: `sqrt(var + eps)`.
static bool declares(const Parser *p, const Token *var) {
    const Token *next = var + 1;
    if (next->kind == TOKEN_END || next->starts_line) return false;
    unsigned char first = (unsigned char)p->source->text[next->start];
    bool joins = next->kind == TOKEN_IN || next->kind == TOKEN_IF || next->kind == TOKEN_ELSE ||
                 next->kind == TOKEN_AND || next->kind == TOKEN_OR;
    return (isalpha(first) || first == '_') && (!joins || next[1].kind == TOKEN_EQUALS);
}

static bool begin(Parser *p, int kind) {
    if (mistake_in_encoding(p)) return false;
    // Scanning twice costs less than the copies that a growing list leaves behind.
    int count = 0;
    for (Token token = {0}; token.kind != TOKEN_END; count++)
        token = lexer_scan(p->source, token.end);
    Token *tokens = NEW_ARRAY(p->arena, Token, count);
    for (int i = 0; i < count; i++) tokens[i] = lexer_scan(p->source, i ? tokens[i - 1].end : 0);
    for (int i = 0; i < count; i++)
        if (tokens[i].kind == TOKEN_VAR && !declares(p, &tokens[i])) tokens[i].kind = TOKEN_NAME;
    p->first = p->next = p->statement = tokens;
    grammar_start(p, kind);
    return true;
}

// A bracket that was left open must not take in the `if` statement below it.
static bool accepts_next(const Parser *p) {
    const Token *next = p->next;
    return grammar_accepts(p, next->kind) &&
           !(next->starts_line && parser_open_bracket(p) && starts_statement(next));
}

const Ast *parse_file(Arena *arena, Diagnostics *diagnostics, const Source *source) {
    return parse_sharing(arena, diagnostics, source, &(void *){NULL});
}

const Ast *parse_sharing(Arena *arena, Diagnostics *diagnostics, const Source *source,
                         void **engine) {
    Parser *p = MAKE(arena, Parser, .arena = arena, .diagnostics = diagnostics, .source = source,
                     .engine = *engine, .ast = MAKE(arena, Ast, .source = source));
    int errors_before = diagnostics->error_count;
    bool readable = begin(p, TOKEN_BEGIN_FILE);
    *engine = p->engine;
    while (readable && diagnostics->error_count - errors_before < MOST_ERRORS) {
        if (p->over_limit) {
            skip_declaration(p);
        } else if (line_ends(p)) {
            Token newline = {
                .kind = TOKEN_NEWLINE, .start = p->next[-1].end, .end = p->next[-1].end};
            if (grammar_accepts(p, TOKEN_NEWLINE))
                insert(p, TOKEN_NEWLINE);
            else
                recover(p, &newline);
        } else if (!accepts_next(p)) {
            recover(p, p->next);
        } else if (p->next->kind == TOKEN_END) {
            return p->ast;
        } else {
            advance(p);
        }
    }
    if (p->declaration) p->declaration->is_broken = true;
    p->ast->is_partial = true;
    return p->ast;
}

const Expr *parse_expression(Arena *arena, Diagnostics *diagnostics, const Source *source) {
    Parser *p = MAKE(arena, Parser, .arena = arena, .diagnostics = diagnostics, .source = source);
    if (!begin(p, TOKEN_BEGIN_EXPRESSION)) return NULL;
    while (!p->failed && !p->expression) {
        if (grammar_accepts(p, p->next->kind))
            advance(p);
        else
            mistake_at(p, p->next);
    }
    return p->failed ? NULL : p->expression;
}
