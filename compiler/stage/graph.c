// Interning, rewriting and classifying the expressions of stages.
#include "stage/graph.h"

#include <string.h>

Graph *graph_new(Arena *arena, SymTable *syms) {
    Graph *graph = MAKE(arena, Graph, .arena = arena, .syms = syms, .zero = sym_constant(syms, 0),
                        .one = sym_constant(syms, 1));
    for (int a = 0; a < MAX_AXES; a++)
        graph->axes[a] = sym_variable(syms, arena_format(arena, "$%d", a), 0, INT64_MAX, NULL);
    for (int k = 0; k < MAX_RANK; k++)
        graph->gathered[k] = sym_variable(syms, arena_format(arena, "?%d", k), 0, INT64_MAX, NULL);
    return graph;
}

typedef struct AxisSearch {
    const Graph *graph;
    AxisSet found;
} AxisSearch;

static void note_axis(const Atom *atom, void *context) {
    AxisSearch *search = context;
    for (int a = 0; a < MAX_AXES; a++)
        if (atom->self == search->graph->axes[a]) search->found |= AXIS(a);
}

AxisSet graph_axes_of(const Graph *graph, Sym sym) {
    AxisSearch search = {graph, 0};
    sym_visit(sym, note_axis, &search);
    return search.found;
}

bool graph_is_gathered(const Graph *graph, Sym sym) {
    for (int k = 0; k < MAX_RANK; k++)
        if (sym_mentions(sym, graph->gathered[k])) return true;
    return false;
}

typedef struct KeySearch {
    const Map *among;
    Sym except;
    bool found;
} KeySearch;

static void note_key(const Atom *atom, void *context) {
    KeySearch *search = context;
    search->found |= atom->self != search->except && map_get(search->among, atom->self);
}

bool mentions_any(Sym sym, const Map *among, Sym except) {
    KeySearch search = {among, except, false};
    sym_visit(sym, note_key, &search);
    return search.found;
}

const char *name_once(Arena *arena, Map *taken, const char *name) {
    void **slot = map_slot(arena, taken, name, strlen(name));
    if (!*slot) *slot = NEW(arena, int);
    int count = ++*(int *)*slot;
    return count > 1 ? arena_format(arena, "%s.%d", name, count) : name;
}

const char *storage_word(Arena *arena, const Storage *storage) {
    size_t length = strcspn(storage->name, " \t\"(/.#=");
    return length ? arena_string(arena, storage->name, length) : "storage";
}

const char *storage_phrase(Arena *arena, const Storage *storage) {
    return *storage->name == '%' ? "a temporary" : arena_format(arena, "`%s`", storage->name);
}

Sym graph_variable(Graph *graph, const char *stem, int64_t low, int64_t high) {
    const char *name = arena_format(graph->arena, "%s%d", stem, ++graph->name_count);
    return sym_variable(graph->syms, name, low, high, NULL);
}

Sym graph_name(Graph *graph, const char *stem, Sym value) {
    const Atom *atom = sym_atom(value);
    if (!value->term_count || (atom && atom->kind == ATOM_VARIABLE)) return value;
    Interval range = sym_range(value);
    Sym variable =
        graph_variable(graph, stem, range.low < INT64_MIN ? INT64_MIN : (int64_t)range.low,
                       range.high > INT64_MAX ? INT64_MAX : (int64_t)range.high);
    map_put(graph->arena, &graph->definitions, variable, value);
    LIST_PUSH(graph->arena, graph->names, variable);
    return variable;
}

typedef struct Mention {
    const Graph *graph;
    Sym variable;
    bool found;
} Mention;

static void note_mention(const Atom *atom, void *context) {
    Mention *mention = context;
    Sym definition = map_get(&mention->graph->definitions, atom->self);
    mention->found |= atom->self == mention->variable;
    if (definition && !mention->found) sym_visit(definition, note_mention, mention);
}

bool graph_mentions(const Graph *graph, Sym sym, Sym variable) {
    Mention mention = {graph, variable, false};
    sym_visit(sym, note_mention, &mention);
    return mention.found;
}

const Node *node_intern(Graph *graph, Node model) {
    uint64_t key[7 + MAX_RANK + MAX_OPERANDS] = {
        model.kind,
        model.dtype,
        model.op,
        (uintptr_t)model.frame,
        (uintptr_t)model.view,
        (uintptr_t)model.offset,
    };
    size_t length = 7;
    if (model.kind == NODE_CONSTANT) constant_encode(model.constant, model.dtype, &key[6]);
    for (int d = 0; model.frame && d < model.frame->shape.rank; d++)
        key[length++] = (uintptr_t)model.index[d];
    for (int i = 0; i < model.operand_count; i++) key[length++] = (uintptr_t)model.operands[i];

    void **slot = map_slot(graph->arena, &graph->interned, key, length * sizeof *key);
    if (*slot) return *slot;
    model.axes = model.offset ? graph_axes_of(graph, model.offset) : 0;
    const Node **operands = NEW_ARRAY(graph->arena, const Node *, model.operand_count);
    for (int i = 0; i < model.operand_count; i++) {
        operands[i] = model.operands[i];
        model.axes |= operands[i]->axes;
    }
    model.operands = operands;
    *slot = arena_copy(graph->arena, &model, sizeof model);
    return *slot;
}

const Node *node_constant(Graph *graph, DType dtype, Constant value) {
    return node_intern(graph,
                       (Node){NODE_CONSTANT, dtype, .constant = constant_convert(value, dtype)});
}

const Node *node_scalar(Graph *graph, DType dtype, const char *name) {
    return MAKE(graph->arena, Node, NODE_SCALAR, dtype, .name = name);
}

const Node *node_index(Graph *graph, Sym value) {
    return node_intern(graph, (Node){NODE_INDEX, DTYPE_I64, .offset = value});
}

const Node *node_compute(Graph *graph, Op op, DType dtype, int count, const Node *const *operands) {
    return node_intern(
        graph, (Node){NODE_COMPUTE, dtype, .op = op, .operand_count = count, .operands = operands});
}

const Node *node_convert(Graph *graph, const Node *value, DType dtype) {
    return value->dtype == dtype ? value : NODE(graph, OP_CONVERT, dtype, value);
}

Node node_read_model(const Frame *frame, const Sym *index) {
    Node read = {NODE_READ, frame->dtype, .frame = frame, .offset = frame->offset};
    for (int d = 0; d < frame->shape.rank; d++) {
        read.index[d] = index[d];
        read.offset = sym_add(read.offset, sym_mul(index[d], frame->strides[d]));
    }
    return read;
}

const Node *node_element(Graph *graph, const Storage *storage, const Sym *index) {
    return node_intern(graph, node_read_model(storage->frame, index));
}

const Node *node_moved(Graph *graph, const Node *read, const Storage *storage, const Sym *index) {
    Node moved = node_read_model(storage->frame, index);
    moved.operand_count = read->operand_count, moved.operands = read->operands;
    return node_intern(graph, moved);
}

const Node *node_rewrite(Rewrite *rewrite, const Node *node) {
    const Node *result = map_get(&rewrite->done, node);
    if (result) return result;
    const Node *operands[MAX_OPERANDS];
    bool changed = false;
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = node_rewrite(rewrite, node->operands[i]);
        changed |= operands[i] != node->operands[i];
    }
    Node model = *node;
    model.operands = operands;
    result = changed ? node_intern(rewrite->graph, model) : node;
    if (rewrite->change) result = rewrite->change(rewrite->graph, result, rewrite->context);
    map_put(rewrite->graph->arena, &rewrite->done, node, result);
    return result;
}

typedef struct Substitution {
    int count;
    const Sym *from, *to;
} Substitution;

static const Node *substitute(Graph *graph, const Node *node, void *context) {
    const Substitution *s = context;
    if (!node->offset) return node;
    Node model = *node;
    model.offset = sym_substitute(node->offset, s->count, s->from, s->to);
    for (int d = 0; node->frame && d < node->frame->shape.rank; d++)
        model.index[d] = sym_substitute(node->index[d], s->count, s->from, s->to);
    return node_intern(graph, model);
}

Rewrite node_substitution(Graph *graph, int count, const Sym *from, const Sym *to) {
    return (Rewrite){graph, substitute,
                     .context = MAKE(graph->arena, Substitution, count, from, to)};
}

const Node *node_replace(Graph *graph, const Node *node, const Node *from, const Node *to) {
    Rewrite rewrite = {.graph = graph};
    map_put(graph->arena, &rewrite.done, from, to);
    return node_rewrite(&rewrite, node);
}

typedef struct Relocation {
    const Storage *from, *to;
    int dimension;
    Sym shift;
} Relocation;

static const Node *relocate(Graph *graph, const Node *node, void *context) {
    const Relocation *r = context;
    if (node->kind != NODE_READ || node->frame->storage != r->from) return node;
    Node moved = *node;
    moved.index[r->dimension] = sym_add(moved.index[r->dimension], r->shift);
    return node_moved(graph, node, r->to, moved.index);
}

Rewrite node_relocation(Graph *graph, const Storage *from, const Storage *to, int dimension,
                        Sym shift) {
    return (Rewrite){graph, relocate,
                     .context = MAKE(graph->arena, Relocation, from, to, dimension, shift)};
}

void node_collect(Arena *arena, const Node *node, Map *seen, Nodes *nodes) {
    if (map_get(seen, node)) return;
    map_put(arena, seen, node, node);
    for (int i = 0; i < node->operand_count; i++)
        node_collect(arena, node->operands[i], seen, nodes);
    LIST_PUSH(arena, *nodes, node);
}

Nodes node_all(Arena *arena, const Node *node) {
    Nodes nodes = {0};
    node_collect(arena, node, &(Map){0}, &nodes);
    return nodes;
}

bool node_widens(const Node *node) {
    if (node->kind != NODE_COMPUTE || node->op != OP_CONVERT) return false;
    DType from = node->operands[0]->dtype, to = node->dtype;
    return dtype_kind(from) == KIND_INTEGER && dtype_kind(to) == KIND_INTEGER &&
           dtype_bytes(to) > dtype_bytes(from) && (dtype_is_signed(to) || !dtype_is_signed(from));
}

bool node_is_dense(const Graph *graph, const Node *node, int axis) {
    return node->kind == NODE_READ && read_walk(graph, node, axis) == WALK_DENSE;
}

const Node *node_pair(Graph *graph, const Node *node, int axis, Sym start, bool both) {
    int bytes = dtype_bytes(node->dtype);
    DType wide = dtype_integer(2 * bytes, true);
    const Node *halves[2];
    for (int half = 0; half <= both; half++) {
        Sym index = sym_add(start, sym_add_int(sym_mul_int(graph->axes[axis], 2), half));
        Rewrite rewrite = node_substitution(graph, 1, &graph->axes[axis], &index);
        const Node *part = node_rewrite(&rewrite, node);
        if (both && node_is_dense(graph, node, axis)) {
            Node read = *part;
            read.dtype = wide;
            return node_intern(graph, read);
        }
        halves[half] =
            node_convert(graph, NODE(graph, OP_BITCAST, dtype_integer(bytes, false), part), wide);
    }
    if (!both) return halves[0];
    const Node *bits = node_constant(graph, wide, constant_integer(8L * bytes));
    return NODE(graph, OP_OR, wide, halves[0], NODE(graph, OP_SHL, wide, halves[1], bits));
}

bool node_fuses(const Node *value, Op combine) {
    return combine == OP_ADD && value->kind == NODE_COMPUTE &&
           (node_is_dot(value) ? value->op != OP_DOT_PAIRS
                               : value->op == OP_MUL && dtype_kind(value->dtype) == KIND_FLOAT);
}

Sym read_stride(const Graph *graph, const Node *read, int axis) {
    if (!(read->axes & AXIS(axis))) return graph->zero;
    for (int i = 0; i < read->operand_count; i++)
        if (read->operands[i]->axes & AXIS(axis)) return NULL;
    return sym_coefficient(read->offset, graph->axes[axis]);
}

bool read_is_loose(const Node *read) {
    const Frame *frame = read->frame->storage->frame;
    for (int d = frame->shape.rank - 1; d >= 0; d--)
        if (!frame->strides[d]->term_count) return false;
    return frame->shape.rank > 0;
}

bool read_is_aligned(const Node *read) {
    const Storage *storage = read->frame->storage;
    return frame_is_aligned(read->frame) &&
           (storage->kind == STORAGE_LOCAL ||
            dtype_bytes(read->dtype) <= dtype_bytes(dtype_component(storage->frame->dtype)));
}

bool read_same(const Node *a, const Node *b) {
    if (a->frame->storage != b->frame->storage || a->dtype != b->dtype || a->offset != b->offset ||
        a->operand_count != b->operand_count)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i]) return false;
    return true;
}

Walk read_walk(const Graph *graph, const Node *read, int axis) {
    Sym stride = read_stride(graph, read, axis);
    int64_t bytes = 0, size = dtype_bytes(read->dtype);
    if (!stride || !sym_is_constant(stride, &bytes) || bytes % size) return WALK_SCATTERED;
    int64_t step = bytes / size;
    if (step == 0) return WALK_FIXED;
    if (step == 1) return WALK_DENSE;
    if (step == -1) return WALK_REVERSED;
    return step > 0 && step <= MAX_SHUFFLED_STRIDE ? WALK_STRIDED : WALK_SCATTERED;
}
