// The bodies of stages: a graph of scalar operations over indexed reads. Nodes are interned, so a
// repeated subexpression is one node. Indices are polynomials in the variables of a stage's axes,
// `$0`, `$1` and so on; all stages use the same variables, by position. `x.T * 2` is
//
//     mul.f32(x[$1, $0], 2)
#pragma once

#include "ir/ir.h"

enum { MAX_AXES = MAX_RANK };

typedef unsigned AxisSet;
#define AXIS(number) (1u << (number))

// An element of a value: one polynomial for each of its axes.
typedef struct Point {
    Sym index[MAX_RANK];
} Point;

typedef struct Graph {
    Arena *arena;
    SymTable *syms;
    Sym zero, one;
    Sym axes[MAX_AXES];
    Sym gathered[MAX_RANK]; // In a read or an index, `gathered[k]` is the value of operand k.
    Map interned;
    LIST(Sym) names; // The variables that `graph_name` made,
    Map definitions; // and what each stands for.
    int name_count;
} Graph;

typedef enum NodeKind {
    NODE_CONSTANT,
    NODE_SCALAR,  // Computed before the stage, or a parameter.
    NODE_INDEX,   // `offset` as an i64.
    NODE_READ,    // An element of `frame`. It also serves as the place that a stage writes.
    NODE_COMPUTE, // A primitive.
} NodeKind;

typedef struct Node {
    NodeKind kind;
    DType dtype;
    AxisSet axes; // Those that it varies along.
    Op op;
    int operand_count;
    const struct Node *const *operands;
    Constant constant;
    const char *name; // A scalar's.
    const Frame *frame;
    const View *view;    // Contains every element that it reads; NULL if unknown.
    Sym index[MAX_RANK]; // In the frame.
    Sym offset;          // In bytes, in the frame's storage.
} Node;

typedef LIST(const Node *) Nodes;

Graph *graph_new(Arena *arena, SymTable *syms);
AxisSet graph_axes_of(const Graph *graph, Sym sym);
// Whether it mentions a gathered index.
bool graph_is_gathered(const Graph *graph, Sym sym);
// Whether it mentions a variable that is a key of `among`, other than `except`.
bool mentions_any(Sym sym, const Map *among, Sym except);

static inline Sym graph_number(const Graph *graph, int64_t value) {
    return sym_constant(graph->syms, value);
}

// `name`, if `taken` does not have it yet; else `name.2`, `name.3` and so on.
const char *name_once(Arena *arena, Map *taken, const char *name);

// A storage's name as one word. It may go on with a label, or be just that.
const char *storage_word(Arena *arena, const Storage *storage);

// Its name in backticks, or words for one that the program has not named.
const char *storage_phrase(Arena *arena, const Storage *storage);

// A new variable, which is called `stem` and a number.
Sym graph_variable(Graph *graph, const char *stem, int64_t low, int64_t high);
// A variable that stands for `value`, which mentions no axis; this keeps tile sizes short.
Sym graph_name(Graph *graph, const char *stem, Sym value);
// Like `sym_mentions`, but sees through names.
bool graph_mentions(const Graph *graph, Sym sym, Sym variable);

// The one node that equals `model`, whose `axes` need not be set.
const Node *node_intern(Graph *graph, Node model);

const Node *node_constant(Graph *graph, DType dtype, Constant value);
// A new scalar, distinct from all others.
const Node *node_scalar(Graph *graph, DType dtype, const char *name);
const Node *node_compute(Graph *graph, Op op, DType dtype, int count, const Node *const *operands);
#define NODE(graph, op, dtype, ...)                                                                \
    node_compute(graph, op, dtype, COUNT_OF(((const Node *[]){__VA_ARGS__})),                      \
                 (const Node *[]){__VA_ARGS__})

const Node *node_index(Graph *graph, Sym value); // Which mentions no gathered index.
const Node *node_convert(Graph *graph, const Node *value, DType dtype);

// A read with no operands, not yet interned.
Node node_read_model(const Frame *frame, const Sym *index);
// An element of a storage's own frame.
const Node *node_element(Graph *graph, const Storage *storage, const Sym *index);
// The same, with the gathered indices and the guard of `read`.
const Node *node_moved(Graph *graph, const Node *read, const Storage *storage, const Sym *index);

// Rebuilds expressions from the leaves up. `change`, if set, sees each node once, with its operands
// already rebuilt, and returns it or its replacement. Replacements may also be put in `done`.
typedef struct Rewrite {
    Graph *graph;
    const Node *(*change)(Graph *graph, const Node *node, void *context);
    void *context;
    Map done;
} Rewrite;

const Node *node_rewrite(Rewrite *rewrite, const Node *node);

// The rewrite that replaces atoms in every index.
Rewrite node_substitution(Graph *graph, int count, const Sym *from, const Sym *to);
const Node *node_replace(Graph *graph, const Node *node, const Node *from, const Node *to);

// The rewrite that moves the accesses of `from` to `to`, with `shift` added to one of their
// indices.
Rewrite node_relocation(Graph *graph, const Storage *from, const Storage *to, int dimension,
                        Sym shift);

// Appends the nodes under `node` that are not in `seen`, operands first.
void node_collect(Arena *arena, const Node *node, Map *seen, Nodes *nodes);
// All of them, with itself last.
Nodes node_all(Arena *arena, const Node *node);

// Whether it converts an integer to a wider one that has all the same values.
bool node_widens(const Node *node);

// Whether it is a read that goes to the next element with each step along `axis`.
bool node_is_dense(const Graph *graph, const Node *node, int axis);
// An integer twice as wide, when `axis` counts pairs of points from `start`. Its low half has the
// bits of `node` at the first of them. Its high half has those at the second if `both`, or else 0.
const Node *node_pair(Graph *graph, const Node *node, int axis, Sym start, bool both);

// Whether an accumulator can take in a value with the instruction that computes it.
bool node_fuses(const Node *value, Op combine);

// How many bytes a read moves for each step along an axis; NULL if that is not uniform.
Sym read_stride(const Graph *graph, const Node *read, int axis);

// A read's last operand may be a bool that varies along no axis. Where that is false, the read
// touches no memory and its indices mean nothing. NULL if it has none.
static inline const Node *read_guard(const Node *read) {
    const Node *last = read->operand_count ? read->operands[read->operand_count - 1] : NULL;
    return last && last->dtype == DTYPE_BOOL ? last : NULL;
}

static inline bool node_is_border(const Node *node) {
    return node->kind == NODE_COMPUTE && op_info(node->op)->op_class == CLASS_BORDER;
}

static inline bool node_is_dot(const Node *node) {
    return node->kind == NODE_COMPUTE &&
           (node->op == OP_DOT_BYTES || node->op == OP_DOT_SIGNED || node->op == OP_DOT_HALVES ||
            node->op == OP_DOT_PAIRS || node->op == OP_DOT_BF16);
}

// Whether it is of a `strided` parameter none of whose strides is known.
bool read_is_loose(const Node *read);

// Whether its address is a multiple of its size, given that a parameter's own elements are.
bool read_is_aligned(const Node *read);

// Whether two reads are of the same element, at every point.
bool read_same(const Node *a, const Node *b);

// How a read goes through memory along an axis.
typedef enum Walk {
    WALK_FIXED,     // It stays on one element.
    WALK_DENSE,     // To the next element.
    WALK_REVERSED,  // To the previous one.
    WALK_STRIDED,   // A constant few elements on, up to MAX_SHUFFLED_STRIDE.
    WALK_SCATTERED, // Any other way.
} Walk;

enum { MAX_SHUFFLED_STRIDE = 4 };

Walk read_walk(const Graph *graph, const Node *read, int axis);
