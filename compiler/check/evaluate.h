// The half of the checker that walks the syntax tree: files, names, expressions and statements.
#pragma once

#include "check/builtins/builtins.h"
#include "check/check.h"
#include "syntax/syntax.h"

enum { LIMIT_CALL_DEPTH = 64 };

// A `const`, a `fn`, a kernel or a built-in name.
typedef struct Global {
    Name name;
    const Decl *decl; // NULL if only `-D` defines it, or the library's is not parsed yet.
    const Definition *definition; // If it is the library's.
    bool is_public;               // A built-in name that users see.
    const Expr *initializer; // A const's, from `-D` or its declaration; NULL after a syntax error.
    const Value *value;
    bool evaluated;
    bool seen;   // A helper whose body has been checked.
    bool active; // Being evaluated or searched, so that meeting it again is a cycle.
} Global;

typedef struct File {
    const Ast *ast;
    int order; // Greater than that of each file that it imports.
} File;

struct Program {
    Arena *arena;
    Diagnostics *diagnostics;
    const CheckOptions *options;
    const File *root;
    LIST(const Source *) imports;
    Map paths; // The real path of each file read.
    Map files; // From each Source to its File.
    int file_count;
    Map globals, builtins; // From names to Globals. The library's enter as they are asked for.
    LIST(Global *) global_list;
    Map kernels, callees; // By name, and by Decl. They belong to the `callee_` functions.
    int kernel_depth;     // Of kernels that are being checked, each for a call in the one before.
    LIST(const char *) predeclared; // The public built-in names that are not the library's.
    void *engine;                   // That parses the library's definitions.
    Map instances;                  // If it is only the library: by name and dtypes.
    Program *rules; // Otherwise: the library that instances of gradients come from, once one has.
    DType default_float;
    Budget budget;
    Map snapshot_places;
    bool is_partial; // Some declarations could not be read, so unknown names are not reported.
};

// ---- program.c

// A program with only the built-in names, and one with a file's and its imports' too.
Program *program_new(Arena *arena, Diagnostics *diagnostics, const CheckOptions *options);
Program *program_load(Arena *arena, Diagnostics *diagnostics, const Source *source,
                      const CheckOptions *options);
void program_predeclare(Program *program, const char *name, bool is_public, Value value);

// Starts on a new function, building at the end of its body.
Checker checker_new(Program *program, const char *name, Span span);
// The same around a constant expression, whose instructions are thrown away.
Checker checker_begin_constant(Program *program, Name name);
void checker_end_constant(Checker *c);
// A place in the syntax tree, with the chain of calls that led there. In the library's code it
// is the user's call.
Span checker_span(const Checker *c, Span span);
// Shows the observer, if there is one, what stands at `span`. Takes poison.
static inline void checker_observe(Checker *c, Span span, const Value *value) {
    Observer *observer = c->program->options->observer;
    if (observer && observer->see && value) observer->see(observer, c, span, value);
}

Global *program_global(const Program *program, const char *name);
// A built-in name, among those that users see or those that the library does; or NULL.
Global *program_builtin(Program *program, const char *name, bool in_library);
const Decl *program_declaration(Program *program, Global *global); // Parses it if need be.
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
// The kernel that a call names, if it does. One hides a built-in only if the call `is_statement`.
Global *scope_find_kernel(Checker *c, const Expr *call, bool is_statement);
bool scope_has_function(Checker *c, Name name); // Among the local names.
bool scope_has(Checker *c, Name name);          // Whether the user has declared it.

// ---- iterable.c: what a `for` runs over

typedef struct Iterable {
    const Value *length;
    bool is_unrolled;   // It has a tuple or a list. Its length and its indices are constants.
    const Value *value; // Without one, an item is a tuple of those of `parts`,
    bool counts;        // after the index if this is set.
    LIST(const struct Iterable *) parts;
} Iterable;

const Iterable *iterable_evaluate(Checker *c, const Expr *expr);
const Value *iterable_item(Checker *c, const Iterable *iterable, const Value *index);
// The rows of a tensor whose first extent is the constant `count`, as a tuple; or else `value`.
const Value *iterable_unpack(Checker *c, const Value *value, int count);

// ---- choice.c: a value that depends on the path taken at run time

// Where one path ends, and the value that it has there, which has been read.
typedef struct Path {
    Builder builder;
    const Value *value;
} Path;

// The value of whichever path was taken. All lie in `first`, or in blocks after it, and the builder
// is past them. Takes poison.
const Value *choice_returned(Checker *c, Inst *first, int count, Path *paths);
// `a if condition else b` for a run-time condition, where `sides` are the contexts of `a` and `b`.
const Value *choice_conditional(Checker *c, const Value *condition,
                                const Value *(*evaluate)(Checker *c, const void *context),
                                const void *const *sides);

// ---- flow.c: `break`, `continue` and `return`

typedef enum StretchKind {
    STRETCH_BODY,     // Of a helper or a kernel.
    STRETCH_LOOP,     // Of the IR.
    STRETCH_UNROLLED, // A loop over a tuple,
    STRETCH_ITEM,     // and one of its iterations.
} StretchKind;

// Code that a jump can leave.
typedef struct Stretch {
    StretchKind kind;
    struct Stretch *outer;
    Block *home;       // Where it began. For a loop of the IR, its body.
    LIST(Path) exits;  // The jumps to its end. A loop of the IR notes only its `break`s.
    int since, latest; // `Checker.exits` when it began, and after the last of them.
    Inst *first;       // What holds the first, in `home`; NULL if that one is always taken.
    const View *flag;  // Whether one was taken, once some code has to ask.
    int flagged;       // How many of them set it.
} Stretch;

// Around a stretch. `goes_on` tells whether its last statement can finish, and the result whether
// anything after it can run.
void flow_enter(Checker *c, Stretch *stretch, StretchKind kind);
bool flow_leave(Checker *c, bool goes_on);
const Value *flow_leave_body(Checker *c, bool goes_on, const Decl *decl); // What it returns.

// Each tells whether the statements after it are still to be checked.
bool flow_jump(Checker *c, Op op);
bool flow_return(Checker *c, const Value *value); // Takes poison.
// What the body at hand is sure to have returned, or NULL.
const Value *flow_result(const Checker *c);

// These are about the jumps made since `Checker.exits` was `since`.
bool flow_has_returned(const Checker *c, int since);
// Whether the code from here on has to be skipped for them, with no `break` to do it.
bool flow_must_skip(const Checker *c, int since);
// Sees to it that it is. `after_loop`, a `return` may also have to leave the next loop out.
void flow_skip(Checker *c, int since, bool after_loop);

// ---- attribute.c, expression.c and call.c

const Value *attribute_find(Checker *c, const Value *value, const char *name);
int attribute_names(const Value *value, const char *const **names); // Gives how many it has.
const Value *expression_evaluate(Checker *c, const Expr *expr);
// Adds an item of a tuple or an argument, or all those of `*items`. False if it adds poison.
typedef LIST(const Value *) ValueList;
bool expression_item(Checker *c, const Expr *expr, ValueList *items);
// As `expression_evaluate`, but a bare name of storage gives its contents now, inside tuples too.
const Value *expression_snapshot(Checker *c, const Expr *expr);
// The target of a store. An element is left as a view, and a gather is not carried out.
bool expression_place(Checker *c, const Expr *expr, Selection *place);
void expression_perform(Checker *c, const Expr *call); // A call that is a statement.
const Value *expression_condition(Checker *c, const Expr *expr, const char *what);

const Value *call_evaluate(Checker *c, const Expr *call, bool is_statement);
// Inlines a helper, which `is_passed` if a local name stands for it. `keywords` is NULL, or has a
// name or no text for each argument.
const Value *call_helper(Checker *c, Global *helper, bool is_passed, int count,
                         const Value *const *values, const Name *keywords);
// The same for any function, built-in ones too.
const Value *call_function(Checker *c, const Value *function, bool is_passed, int count,
                           const Value *const *values, const Name *keywords);

// ---- generic.c

// The type variables of a kernel that has some. NULL if they have an error.
const Generic *generic_read(Program *program, const Decl *decl);
// Gives each variable its dtype, in the current scope. Here and below `generic` may be NULL.
void generic_declare(Checker *c, const Generic *generic, int instance);
// The default of a scalar parameter, as an element of `dtype`. NULL if it has an error.
const Constant *generic_default(Program *program, const Generic *generic, int instance,
                                const Formal *formal, DType dtype);

// ---- combiner.c

// `function` as the combiner of a scan of `like`, which is a tensor or a tuple of them; or NULL.
// The members' `dtypes` are widened until it returns what it takes.
const Function *combiner_check(Checker *c, const Value *function, const Value *like, DType *dtypes);

// ---- strides.c

// Gives a parameter's storage strides of its own, and appends them to the kernel's parameters.
void strides_declare(Checker *c, Storage *storage);

// ---- backward.c

typedef struct Backward Backward;

// The kernel that `--backward` asks for, or NULL after an error.
Function *backward_check(Program *program, const char *request);
void backward_body(Checker *c, const Backward *backward);

// ---- statement.c and kernel.c

// Checks the body of a helper or a kernel. Gives what it returns, or `None`.
const Value *statement_body(Checker *c, const Decl *decl);

// NULL if the kernel has an error. `generic` is NULL unless it has type variables, and `backward`
// unless it is derived.
Function *kernel_check(Program *program, const Decl *decl, const Generic *generic, int instance,
                       const Backward *backward);

// Checks the `requires` of a kernel that is being inlined, whose names are in scope.
void kernel_require(Checker *c, const Decl *decl);

// ---- callee.c and kernel_call.c

void callee_declare(Program *program, const Decl *decl);
// The kernel of this name in the file that the name is in, or else the last one read; or NULL.
Global *callee_find(const Program *program, Name name);
bool callee_is_unique(Program *program, const Global *kernel, Span call); // Reports if not.
// `generic_read` and `kernel_check`, each done only once. Call them in that order.
const Generic *callee_generic(Program *program, const Decl *decl);
Function *callee_check(Program *program, const Decl *decl, int instance);

// Inlines a kernel. `given` has an argument for each parameter, or NULL where it has a default.
const Value *kernel_call(Checker *c, Global *kernel, const Value **given);

// Reports that the call at `span` comes back to `helper`.
void call_report_recursion(Program *program, const Global *helper, Span span);

// Checks what it can of the root file's helpers that were never inlined.
void uncalled_check(Program *program);
