// One question about one file, and the means to answer it. All of it is on an arena that ends with
// the answer.
#pragma once

#include "check/evaluate.h"
#include "lsp/lsp.h"
#include "syntax/token.h"

// A file, from the editor if it is open there.
typedef struct Document {
    const char *uri;
    const char *key;         // Its real path, as far as it has one.
    const Source *source;    // As the user has it.
    bool has_mark;           // The editor's text starts with a byte-order mark, which it counts.
    const Source *draft;     // What the checker is given: `source`, or a mended copy.
    const uint32_t *origins; // If a copy: for each offset in it, one in `source`.
    Span import;             // What first led to it.
} Document;

typedef struct Study {
    Observer observer; // First, so that it leads to the rest.
    // The question.
    const LspOptions *options;
    json_t *texts;     // Of the open files, by URI.
    bool counts_bytes; // Columns are in UTF-8's units, not UTF-16's.
    bool has_markdown;
    const char *uri;
    const json_t *params;

    Arena *arena;
    LIST(Document *) documents; // The open ones come first.
    Document *root;             // The one that is asked about.
    uint32_t cursor;            // In its source.
    const Source *imported;     // What the path at the cursor leads to, if an import has it.
    bool mends;                 // The checker is given mended copies.
    void *findings;             // For `observer.see`.
} Study;

typedef json_t *Answerer(Study *study);
Answerer problems_find, hover_find, symbols_define, completion_find, hints_find, tidy_find;
json_t *problems_of_failure(Arena *arena, const char *why); // If they could not be looked for.

// ---- study.c: the files, and the checker

json_t *study_answer(Study *study, Answerer *answer);
// The first checks the root as it is. The others mend each file first, and drop the diagnostics.
Diagnostics study_check(Study *study);
Program *study_load(Study *study);
// A file without kernels has values only where it is used, so the other open files are checked too.
void study_watch(Study *study, void (*see)(Observer *, Checker *, Span, const Value *),
                 void *findings);

const Document *study_document(const Study *study, Span span); // NULL if it is in none.
// A span of a draft as one of its document's source, which is empty if mending made it up.
Span study_origin(const Study *study, Span span);

// ---- places.c: URIs and positions

const char *place_path(Arena *arena, const char *uri);
const char *place_uri(Arena *arena, const char *path);
bool place_is_position(const json_t *position);
uint32_t place_offset(const Study *study, const json_t *position); // In the root, or at its end.
// These take spans of a document's source.
json_t *place_position(const Study *study, const Document *document, uint32_t offset);
json_t *place_range(const Study *study, Span span);
json_t *place_location(const Study *study, Span span);

// ---- mend.c: half-typed files

// All of them, between two of the kind TOKEN_END: so that each has a neighbour on either side.
const Token *mend_tokens(Arena *arena, const Source *source);
// Sets `draft`, and `origins` unless the source parses as it is.
void mend_document(Arena *arena, Document *document);

// ---- symbols.c: what names mean

typedef enum SymbolKind {
    SYMBOL_LOCAL,
    SYMBOL_PARAMETER,
    SYMBOL_SIZE,
    SYMBOL_DTYPE,
    SYMBOL_CONSTANT,
    SYMBOL_FUNCTION,
    SYMBOL_KERNEL,
} SymbolKind;

typedef struct Symbol {
    SymbolKind kind;
    const char *name;
    Span span;              // Of its name in a document's source. A built-in has none.
    const Decl *decl;       // If it is at the top of a file.
    const char *parameters; // A built-in function's.
    const char *comment;
} Symbol;

// The root's tokens, and the names that can be seen from the cursor.
typedef struct Symbols {
    Study *study;
    Program *program;
    const Token *token; // The one at the cursor, or else the next. A word that ends there counts.
    LIST(Symbol) all;   // One hides those of its name that come later.
} Symbols;

Symbols symbols_at_cursor(Study *study);
const Symbol *symbols_resolve(const Symbols *symbols, const Token *token); // Or NULL.
// The function or kernel of which an argument starts at `token`, if one does; else NULL.
const Decl *symbols_callee(const Symbols *symbols, const Token *token);
const char *symbols_signature(Arena *arena, const Symbol *symbol); // NULL if it has none.
