// Interning, rewriting and classifying the expressions of stages.
#include "stage/graph.h"

#include "loop/build.h"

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

const Expr *expr_intern(Graph *graph, Expr model) {
    uint64_t key[8 + MAX_RANK + MAX_OPERANDS] = {
        model.kind,
        model.dtype,
        model.op,
        (uintptr_t)model.value,
        (uintptr_t)model.frame,
        (uintptr_t)model.view,
        (uintptr_t)model.offset,
    };
    size_t length = 8;
    if (model.kind == EXPR_CONSTANT) constant_encode(model.constant, model.dtype, &key[7]);
    for (int d = 0; model.frame && d < model.frame->shape.rank; d++)
        key[length++] = (uintptr_t)model.index[d];
    for (int i = 0; i < model.operand_count; i++) key[length++] = (uintptr_t)model.operands[i];

    void **slot = map_slot(graph->arena, &graph->interned, key, length * sizeof *key);
    if (*slot) return *slot;
    model.axes = model.offset ? graph_axes_of(graph, model.offset) : 0;
    const Expr **operands = NEW_ARRAY(graph->arena, const Expr *, model.operand_count);
    for (int i = 0; i < model.operand_count; i++) {
        operands[i] = model.operands[i];
        model.axes |= operands[i]->axes;
    }
    model.operands = operands;
    *slot = arena_copy(graph->arena, &model, sizeof model);
    return *slot;
}

const Expr *expr_constant(Graph *graph, DType dtype, Constant value) {
    return expr_intern(graph,
                       (Expr){EXPR_CONSTANT, dtype, .constant = constant_convert(value, dtype)});
}

const Expr *expr_value(Graph *graph, LoopInst *value) {
    if (value->kind == LOOP_CONSTANT)
        return expr_constant(graph, value->type.dtype, value->constant);
    return expr_intern(graph, (Expr){EXPR_VALUE, value->type.dtype, .value = value});
}

const Expr *expr_compute(Graph *graph, Op op, DType dtype, int count, const Expr *const *operands) {
    return expr_intern(
        graph, (Expr){EXPR_COMPUTE, dtype, .op = op, .operand_count = count, .operands = operands});
}

const Expr *expr_convert(Graph *graph, const Expr *value, DType dtype) {
    return value->dtype == dtype ? value : EXPR(graph, OP_CONVERT, dtype, value);
}

Expr expr_read_model(const Frame *frame, const Sym *index) {
    Expr read = {EXPR_READ, frame->dtype, .frame = frame, .offset = frame->offset};
    for (int d = 0; d < frame->shape.rank; d++) {
        read.index[d] = index[d];
        read.offset = sym_add(read.offset, sym_mul(index[d], frame->strides[d]));
    }
    return read;
}

const Expr *expr_element(Graph *graph, const Storage *storage, const Sym *index) {
    return expr_intern(graph, expr_read_model(storage->frame, index));
}

const Expr *expr_rewrite(Rewrite *rewrite, const Expr *expr) {
    const Expr *result = map_get(&rewrite->done, expr);
    if (result) return result;
    const Expr *operands[MAX_OPERANDS];
    bool changed = false;
    for (int i = 0; i < expr->operand_count; i++) {
        operands[i] = expr_rewrite(rewrite, expr->operands[i]);
        changed |= operands[i] != expr->operands[i];
    }
    Expr model = *expr;
    model.operands = operands;
    result = changed ? expr_intern(rewrite->graph, model) : expr;
    if (rewrite->change) result = rewrite->change(rewrite->graph, result, rewrite->context);
    map_put(rewrite->graph->arena, &rewrite->done, expr, result);
    return result;
}

typedef struct Substitution {
    int count;
    const Sym *from, *to;
} Substitution;

static const Expr *substitute(Graph *graph, const Expr *expr, void *context) {
    const Substitution *s = context;
    if (!expr->offset) return expr;
    Expr model = *expr;
    model.offset = sym_substitute(expr->offset, s->count, s->from, s->to);
    for (int d = 0; expr->frame && d < expr->frame->shape.rank; d++)
        model.index[d] = sym_substitute(expr->index[d], s->count, s->from, s->to);
    return expr_intern(graph, model);
}

Rewrite expr_substitution(Graph *graph, int count, const Sym *from, const Sym *to) {
    return (Rewrite){graph, substitute,
                     .context = MAKE(graph->arena, Substitution, count, from, to)};
}

const Expr *expr_replace(Graph *graph, const Expr *expr, const Expr *from, const Expr *to) {
    Rewrite rewrite = {.graph = graph};
    map_put(graph->arena, &rewrite.done, from, to);
    return expr_rewrite(&rewrite, expr);
}

void expr_collect(Arena *arena, const Expr *expr, Map *seen, Exprs *nodes) {
    if (map_get(seen, expr)) return;
    map_put(arena, seen, expr, expr);
    for (int i = 0; i < expr->operand_count; i++)
        expr_collect(arena, expr->operands[i], seen, nodes);
    LIST_PUSH(arena, *nodes, expr);
}

Sym read_stride(const Graph *graph, const Expr *read, int axis) {
    if (!(read->axes & AXIS(axis))) return graph->zero;
    for (int i = 0; i < read->operand_count; i++)
        if (read->operands[i]->axes & AXIS(axis)) return NULL;
    return sym_coefficient(read->offset, graph->axes[axis]);
}

bool read_same(const Expr *a, const Expr *b) {
    if (a->frame->storage != b->frame->storage || a->dtype != b->dtype || a->offset != b->offset ||
        a->operand_count != b->operand_count)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i]) return false;
    return true;
}

Walk read_walk(const Graph *graph, const Expr *read, int axis) {
    Sym stride = read_stride(graph, read, axis);
    int64_t bytes = 0, size = dtype_bytes(read->dtype);
    if (!stride || !sym_is_constant(stride, &bytes) || bytes % size) return WALK_SCATTERED;
    int64_t step = bytes / size;
    if (step == 0) return WALK_FIXED;
    if (step == 1) return WALK_DENSE;
    if (step == -1) return WALK_REVERSED;
    return step > 0 && step <= MAX_SHUFFLED_STRIDE ? WALK_STRIDED : WALK_SCATTERED;
}
