// The half of the checker that walks the syntax tree: files, names, expressions and statements.
#pragma once

#include "check/builtins/builtins.h"
#include "check/check.h"
#include "syntax/ast.h"

enum { LIMIT_CALL_DEPTH = 64 };

// A `const` or a `fn`.
typedef struct Global {
    Name name;
    const Decl *decl;       // NULL if only `-D` defines it.
    const Expr *definition; // A const's, from `-D` or its declaration; NULL after a syntax error.
    const Value *value;
    bool evaluated;
    bool seen;   // A helper whose body has been checked.
    bool active; // Being evaluated or inlined, so that meeting it again is a cycle.
} Global;

typedef struct File {
    const Ast *ast;
    int order; // Greater than that of each file that it imports.
} File;

typedef struct Program {
    Arena *arena;
    Diagnostics *diagnostics;
    const CheckOptions *options;
    const File *root;
    LIST(const Source *) imports;
    Map paths; // The real path of each file read.
    Map files; // From each Source to its File.
    int file_count;
    Map globals, predeclared; // From names to Globals, and to Values.
    LIST(Global *) global_list;
    LIST(const char *) predeclared_names;
    DType default_float;
    Budget budget;
    bool is_partial; // Some declarations could not be read, so unknown names are not reported.
} Program;

// ---- program.c

// Starts on a new function, building at the end of its body.
Checker checker_new(Program *program, const char *name, Span span);
// A place in the syntax tree, with the chain of calls that led there.
Span checker_span(const Checker *c, Span span);

Global *program_global(const Program *program, const char *name);
bool program_is_helper(const Global *global);
const Value *program_value(Program *program, Global *global);

// ---- scope.c

// A helper's scope hides all those around it.
void scope_enter(Checker *c, bool is_helper);
void scope_leave(Checker *c);
void scope_declare(Checker *c, Name name, const Value *value); // Takes poison.

typedef enum NameUse {
    NAME_PLAIN,
    NAME_METHOD, // Whatever is not a function is passed over.
    NAME_TYPE,   // The type of a parameter: a helper called `f32` is passed over.
    NAME_PLACE,  // The target of a store: if it is unknown, a `let` may be missing.
} NameUse;

const Value *scope_find(Checker *c, Name name, NameUse use);

// ---- attribute.c, expression.c and call.c

const Value *attribute_find(Checker *c, const Value *value, const char *name);
const Value *expression_evaluate(Checker *c, const Expr *expr);
// The same, but a bare name of storage gives its contents now, inside tuples too.
const Value *expression_snapshot(Checker *c, const Expr *expr);
// The target of a store. An element is left as a view, and a gather is not carried out.
bool expression_place(Checker *c, const Expr *expr, Selection *place);
const Value *expression_condition(Checker *c, const Expr *expr, const char *what);

const Value *call_evaluate(Checker *c, const Expr *call);
// Inlines a helper. `keywords` is NULL, or has a name or no text for each argument.
const Value *call_helper(Checker *c, Global *helper, int count, const Value *const *values,
                         const Name *keywords);

// ---- statement.c and kernel.c

// Checks a block in a scope of its own. Gives what it returns, or `None`.
const Value *statement_block(Checker *c, const StmtList *body, Span end);

// NULL if the kernel has an error.
Function *kernel_check(Program *program, const Decl *decl);

// Reports that the call at `span` comes back to `helper`.
void call_report_recursion(Program *program, const Global *helper, Span span);

// Checks what it can of the root file's helpers that were never inlined.
void uncalled_check(Program *program);
