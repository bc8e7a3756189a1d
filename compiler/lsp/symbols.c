// Finds what names mean from the syntax alone, and so also in code that the checker never reaches:
// a helper that nothing calls, or the other side of a constant `if`. Also goes to definitions.
#include "lsp/study.h"

#include <ctype.h>
#include <string.h>

static Symbol *add(Symbols *symbols, SymbolKind kind, Name name) {
    Span span = study_origin(symbols->study, name.span);
    if (span.source && span.start == span.end) return NULL;
    LIST_PUSH(symbols->study->arena, symbols->all, (Symbol){kind, name.text, span});
    return &symbols->all.items[symbols->all.count - 1];
}

static uint32_t origin(const Symbols *symbols, uint32_t offset) {
    return study_origin(symbols->study, (Span){symbols->study->root->draft, offset, offset}).start;
}

// ---- In a function

static void add_pattern(Symbols *symbols, const Expr *pattern) {
    if (pattern->kind == EXPR_NAME)
        add(symbols, SYMBOL_LOCAL, expr_name(pattern));
    else
        LIST_EACH (item, pattern->items) add_pattern(symbols, *item);
}

// Whether the cursor is in the block of this statement, and not before the statement.
static bool is_in_rest_of_block(const Symbols *symbols, const Stmt *stmt) {
    uint32_t cursor = symbols->study->cursor;
    if (cursor < origin(symbols, stmt->span.start)) return false;
    Token token = {.end = stmt->span.start};
    for (int depth = 1; depth && token.kind != TOKEN_END;) {
        token = lexer_scan(stmt->span.source, token.end);
        depth += (token.kind == TOKEN_LEFT_BRACE) - (token.kind == TOKEN_RIGHT_BRACE);
    }
    return cursor <= origin(symbols, token.start);
}

// A name is known from the next statement or the loop's body on, and where it is declared.
static bool is_declared(const Symbols *symbols, const Stmt *stmt) {
    uint32_t cursor = symbols->study->cursor, end = origin(symbols, stmt->span.end);
    return cursor <= origin(symbols, stmt->target->end) ||
           cursor > end + strcspn(symbols->study->root->source->text + end, "\n;{");
}

static void add_locals(Symbols *symbols, const StmtList *block) {
    uint32_t cursor = symbols->study->cursor;
    int count = 0;
    while (count < block->count && origin(symbols, block->items[count]->span.start) <= cursor)
        count++;
    if (!count || !is_in_rest_of_block(symbols, block->items[count - 1])) return;

    const Stmt *last = block->items[count - 1];
    bool in_body = last->end.source && cursor <= origin(symbols, last->end.start);
    add_locals(symbols, in_body ? &last->body : &last->otherwise);
    while (count--) {
        const Stmt *stmt = block->items[count];
        bool declares = stmt->kind == STMT_LET || stmt->kind == STMT_VAR ||
                        (stmt->kind == STMT_FOR && stmt == last && in_body);
        if (declares && is_declared(symbols, stmt)) add_pattern(symbols, stmt->target);
    }
}

// A size that is not listed is declared by the first extent that has it.
static void add_sizes(Symbols *symbols, const Expr *expr) {
    if (!expr) return;
    for (int i = 0; i < expr_part_count(expr); i++) add_sizes(symbols, expr_part(expr, i));
    if (expr->kind != EXPR_NAME) return;
    const Global *global = program_global(symbols->program, expr->name);
    DType dtype;
    if ((!global || program_is_helper(global)) && !dtype_from_name(expr->name, &dtype))
        add(symbols, SYMBOL_SIZE, expr_name(expr));
}

static void add_function(Symbols *symbols, const Decl *decl) {
    add_locals(symbols, &decl->body);
    LIST_EACH (formal, decl->formals) add(symbols, SYMBOL_PARAMETER, formal->name);
    LIST_EACH (variable, decl->type_variables) add(symbols, SYMBOL_DTYPE, variable->name);
    LIST_EACH (size, decl->sizes) add(symbols, SYMBOL_SIZE, *size);
    LIST_EACH (formal, decl->formals)
        LIST_EACH (extent, formal->extents)
            if (!decl->lists_sizes) add_sizes(symbols, *extent);
}

// ---- Outside

static void add_declaration(Symbols *symbols, const Decl *decl) {
    static const SymbolKind kinds[] = {
        [DECL_CONST] = SYMBOL_CONSTANT, [DECL_FN] = SYMBOL_FUNCTION, [DECL_KERNEL] = SYMBOL_KERNEL};
    Symbol *symbol = decl->is_broken ? NULL : add(symbols, kinds[decl->kind], decl->name);
    if (symbol) symbol->decl = decl, symbol->comment = decl->comment;
}

static void add_builtin(Symbols *symbols, const char *name) {
    Global *global = program_builtin(symbols->program, name, false);
    if (!global) return;
    const Definition *definition = global->definition;
    const Value *value = global->value;
    Symbol symbol = {SYMBOL_CONSTANT, name};
    if (definition)
        symbol.parameters = definition->parameters, symbol.comment = definition->summary;
    else if (value->kind == VALUE_FUNCTION)
        symbol.parameters = value->builtin->parameters, symbol.comment = value->builtin->summary;
    else if (value->kind == VALUE_DTYPE)
        symbol.kind = SYMBOL_DTYPE;
    if (symbol.parameters) symbol.kind = SYMBOL_FUNCTION;
    LIST_PUSH(symbols->study->arena, symbols->all, symbol);
}

static void add_kernels(Symbols *symbols, const File *file) {
    LIST_EACH (decl, file->ast->decls)
        if ((*decl)->kind == DECL_KERNEL) add_declaration(symbols, *decl);
}

static void add_globals(Symbols *symbols) {
    const Program *program = symbols->program;
    LIST_EACH (global, program->global_list) {
        if ((*global)->decl)
            add_declaration(symbols, (*global)->decl);
        else
            add(symbols, SYMBOL_CONSTANT, (Name){(*global)->name.text});
    }
    LIST_EACH (name, program->predeclared) add_builtin(symbols, *name);
    for (int i = 0; i < library_count; i++) add_builtin(symbols, library_definitions[i].name);
    add_kernels(symbols, program->root);
    LIST_EACH (source, program->imports) add_kernels(symbols, map_get(&program->files, *source));
}

static bool is_word(const Symbols *symbols, const Token *token) {
    unsigned char first = (unsigned char)symbols->study->root->source->text[token->start];
    return token->kind != TOKEN_END && (isalpha(first) || first == '_');
}

Symbols symbols_at_cursor(Study *study) {
    Symbols symbols = {study, study_load(study), mend_tokens(study->arena, study->root->source)};
    uint32_t cursor = study->cursor;
    while (symbols.token->kind != TOKEN_END && symbols.token->end <= cursor) symbols.token++;
    if (symbols.token[-1].end == cursor && is_word(&symbols, symbols.token - 1)) symbols.token--;

    LIST_EACH (each, symbols.program->root->ast->decls) {
        const Decl *decl = *each;
        if (!decl->is_broken && decl->end.source &&
            origin(&symbols, decl->name.span.end) < cursor &&
            cursor <= origin(&symbols, decl->end.start))
            add_function(&symbols, decl);
    }
    add_globals(&symbols);
    return symbols;
}

// ---- Uses

static const char *spelling(const Symbols *symbols, const Token *token) {
    const Study *study = symbols->study;
    return span_text(study->arena, (Span){study->root->source, token->start, token->end});
}

// A kernel may share its name with a built-in. It is then meant only by a call that is a statement.
static bool means_kernel(const Token *token) {
    const Token *before = token - 1;
    return before->kind == TOKEN_KERNEL || before->kind == TOKEN_LEFT_BRACE ||
           before->kind == TOKEN_SEMICOLON ||
           (token->starts_line && before->op == OP_NONE && before->kind != TOKEN_EQUALS &&
            before->kind != TOKEN_COMMA && before->kind != TOKEN_LEFT_PAREN);
}

const Symbol *symbols_resolve(const Symbols *symbols, const Token *token) {
    if (!is_word(symbols, token)) return NULL;
    bool after_dot = token[-1].kind == TOKEN_DOT;
    if (after_dot && token[1].kind != TOKEN_LEFT_PAREN) return NULL;
    const char *name = spelling(symbols, token);
    const Symbol *found = NULL;
    LIST_EACH (symbol, symbols->all) {
        if (strcmp(symbol->name, name) != 0 || (after_dot && symbol->kind < SYMBOL_FUNCTION))
            continue;
        if (!found || (found->parameters && symbol->kind == SYMBOL_KERNEL && means_kernel(token)))
            found = symbol;
    }
    return found;
}

const Decl *symbols_callee(const Symbols *symbols, const Token *token) {
    if (token[-1].kind != TOKEN_COMMA && token[-1].kind != TOKEN_LEFT_PAREN) return NULL;
    for (int depth = 1; depth;) {
        int kind = (--token)->kind;
        if (kind == TOKEN_END || kind == TOKEN_LEFT_BRACE || kind == TOKEN_RIGHT_BRACE) return NULL;
        depth += (kind == TOKEN_RIGHT_PAREN || kind == TOKEN_RIGHT_BRACKET) -
                 (kind == TOKEN_LEFT_PAREN || kind == TOKEN_LEFT_BRACKET);
    }
    const Symbol *callee =
        token->kind == TOKEN_LEFT_PAREN ? symbols_resolve(symbols, token - 1) : NULL;
    if (!callee || callee->kind < SYMBOL_FUNCTION || token[-2].kind == TOKEN_FN ||
        token[-2].kind == TOKEN_KERNEL)
        return NULL;
    if (callee->decl) return callee->decl;
    Arena *arena = symbols->study->arena;
    const char *text = arena_format(arena, "fn f(%s) {}", callee->parameters);
    const Source *source = source_from_bytes(arena, "", text, strlen(text));
    return parse_file(arena, &(Diagnostics){.arena = arena}, source)->decls.items[0];
}

const char *symbols_signature(Arena *arena, const Symbol *symbol) {
    if (symbol->parameters)
        return arena_format(arena, "fn %s(%s)", symbol->name, symbol->parameters);
    if (!symbol->decl) return NULL;
    Span span = symbol->decl->name.span;
    if (symbol->kind == SYMBOL_CONSTANT) {
        span.end = symbol->decl->value->outer_end;
        return arena_format(arena, "const %s", span_text(arena, span));
    }
    for (Token next; (next = lexer_scan(span.source, span.end)).kind != TOKEN_LEFT_BRACE;)
        span.end = next.end;
    return arena_format(arena, "%s %s", symbol->kind == SYMBOL_KERNEL ? "kernel" : "fn",
                        span_text(arena, span));
}

static Span find_definition(const Symbols *symbols) {
    const Study *study = symbols->study;
    const Token *token = symbols->token;
    if (token->kind == TOKEN_END || token->start > study->cursor) return (Span){0};
    if (study->imported) return (Span){study->imported};
    const Decl *callee = token[1].kind == TOKEN_EQUALS ? symbols_callee(symbols, token) : NULL;
    if (callee) {
        LIST_EACH (formal, callee->formals)
            if (strcmp(formal->name.text, spelling(symbols, token)) == 0)
                return study_origin(study, formal->name.span);
        return (Span){0};
    }
    const Symbol *symbol = symbols_resolve(symbols, token);
    return symbol ? symbol->span : (Span){0};
}

json_t *symbols_define(Study *study) {
    Symbols symbols = symbols_at_cursor(study);
    Span span = find_definition(&symbols);
    return study_document(study, span) ? place_location(study, span) : json_null();
}
