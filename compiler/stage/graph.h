// The bodies of stages: scalar expressions over indexed reads. They are interned, so a repeated
// subexpression is one node. Indices are polynomials in the variables of a stage's axes; all stages
// use the same variables, by position.
#pragma once

#include "loop/loop.h"
#include "support/map.h"

enum { MAX_AXES = MAX_RANK };

typedef unsigned AxisSet;
#define AXIS(number) (1u << (number))

typedef struct Graph {
    Arena *arena;
    SymTable *syms;
    Sym zero, one;
    Sym axes[MAX_AXES];
    Sym gathered[MAX_RANK]; // In a read or an index, `gathered[k]` is the value of operand k.
    Map interned;
    Map definitions; // Of the variables that `graph_name` made.
    int name_count;
} Graph;

typedef enum ExprKind {
    EXPR_CONSTANT,
    EXPR_VALUE,   // A scalar that has already been computed.
    EXPR_INDEX,   // `offset` as an i64.
    EXPR_READ,    // An element of `frame`. It also serves as the place that a stage writes.
    EXPR_COMPUTE, // A primitive.
} ExprKind;

typedef struct Expr {
    ExprKind kind;
    DType dtype;
    AxisSet axes; // Those that it varies along.
    Op op;
    int operand_count;
    const struct Expr *const *operands;
    Constant constant;
    LoopInst *value;
    const Frame *frame;
    const View *view;    // Contains every element that it reads; NULL if unknown.
    Sym index[MAX_RANK]; // In the frame.
    Sym offset;          // In bytes, in the frame's storage.
} Expr;

typedef LIST(const Expr *) Exprs;

Graph *graph_new(Arena *arena, SymTable *syms);
AxisSet graph_axes_of(const Graph *graph, Sym sym);

static inline Sym graph_number(const Graph *graph, int64_t value) {
    return sym_constant(graph->syms, value);
}

// A new variable, which is called `stem` and a number.
Sym graph_variable(Graph *graph, const char *stem, int64_t low, int64_t high);
// A variable that stands for `value`, which mentions no axis; this keeps tile sizes short.
Sym graph_name(Graph *graph, const char *stem, Sym value);
// Like `sym_mentions`, but sees through names.
bool graph_mentions(const Graph *graph, Sym sym, Sym variable);

// The one node that equals `model`, whose `axes` need not be set.
const Expr *expr_intern(Graph *graph, Expr model);

const Expr *expr_constant(Graph *graph, DType dtype, Constant value);
const Expr *expr_value(Graph *graph, LoopInst *value);
const Expr *expr_compute(Graph *graph, Op op, DType dtype, int count, const Expr *const *operands);
#define EXPR(graph, op, dtype, ...)                                                                \
    expr_compute(graph, op, dtype, COUNT_OF(((const Expr *[]){__VA_ARGS__})),                      \
                 (const Expr *[]){__VA_ARGS__})

const Expr *expr_convert(Graph *graph, const Expr *value, DType dtype);

// A read with no operands, not yet interned.
Expr expr_read_model(const Frame *frame, const Sym *index);
// An element of a storage's own frame.
const Expr *expr_element(Graph *graph, const Storage *storage, const Sym *index);

// Rebuilds expressions from the leaves up. `change`, if set, sees each node once, with its operands
// already rebuilt, and returns it or its replacement. Replacements may also be put in `done`.
typedef struct Rewrite {
    Graph *graph;
    const Expr *(*change)(Graph *graph, const Expr *expr, void *context);
    void *context;
    Map done;
} Rewrite;

const Expr *expr_rewrite(Rewrite *rewrite, const Expr *expr);

// The rewrite that replaces atoms in every index.
Rewrite expr_substitution(Graph *graph, int count, const Sym *from, const Sym *to);
const Expr *expr_replace(Graph *graph, const Expr *expr, const Expr *from, const Expr *to);

// Appends the nodes under `expr` that are not in `seen`, operands first.
void expr_collect(Arena *arena, const Expr *expr, Map *seen, Exprs *nodes);

// How many bytes a read moves for each step along an axis; NULL if that is not uniform.
Sym read_stride(const Graph *graph, const Expr *read, int axis);

// Whether two reads are of the same element, at every point.
bool read_same(const Expr *a, const Expr *b);

// How a read goes through memory along an axis.
typedef enum Walk {
    WALK_FIXED,     // It stays on one element.
    WALK_DENSE,     // To the next element.
    WALK_REVERSED,  // To the previous one.
    WALK_STRIDED,   // A constant few elements on, up to MAX_SHUFFLED_STRIDE.
    WALK_SCATTERED, // Any other way.
} Walk;

enum { MAX_SHUFFLED_STRIDE = 4 };

Walk read_walk(const Graph *graph, const Expr *read, int axis);
