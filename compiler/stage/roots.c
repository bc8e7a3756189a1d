// Builds the body of a stage by following operands from a root, one element at a time. For
// `y = x.T * 2`, the point `y[$0, $1]` asks the product for its element `[$0, $1]`, which asks the
// transposition, which asks the load for `[$1, $0]`. That gives `mul(x[$1, $0], 2)`.
#include "stage/roots.h"

static const Node *element(Stager *stager, const Inst *inst, const Point *point);

// While a body is built, a gathered index is a variable of its own. A finished read instead takes
// the indices that it depends on as operands.
typedef struct GatherSearch {
    const Stager *stager;
    int count;
    Sym variables[MAX_RANK];
    const Node *values[MAX_RANK];
} GatherSearch;

static void note_gathered(const Atom *atom, void *context) {
    GatherSearch *search = context;
    const Node *value = map_get(&search->stager->gathered, atom->self);
    if (!value) return;
    for (int k = 0; k < search->count; k++)
        if (search->variables[k] == atom->self) return;
    search->variables[search->count] = atom->self;
    search->values[search->count++] = value;
}

static const Node *finish_indexed(Stager *stager, Node model) {
    GatherSearch search = {.stager = stager};
    int rank = model.frame ? model.frame->shape.rank : 0;
    sym_visit(model.offset, note_gathered, &search);
    for (int d = 0; d < rank; d++) sym_visit(model.index[d], note_gathered, &search);
    const Sym *to = stager->graph->gathered;
    if (search.count) {
        model.offset = sym_substitute(model.offset, search.count, search.variables, to);
        for (int d = 0; d < rank; d++)
            model.index[d] = sym_substitute(model.index[d], search.count, search.variables, to);
    }
    model.operand_count = search.count;
    model.operands = search.values;
    return node_intern(stager->graph, model);
}

static const Node *read_view(Stager *stager, const View *view, const Point *point) {
    Node model = node_read_model(view->frame, point_through(&view->map, point).index);
    model.view = view;
    return finish_indexed(stager, model);
}

static const Node *operand(Stager *stager, const Inst *inst, int number, const Point *point) {
    Point at = operand_point(stager->graph, inst, number, point, NULL);
    return element(stager, inst->operands[number], &at);
}

// The point that a gather reads (`number` 0) or a scatter writes (-1).
static Point indexed_point(Stager *stager, const Inst *inst, int number, const Point *point) {
    Graph *graph = stager->graph;
    Sym gathered[MAX_RANK];
    for (int k = 1; k < inst->operand_count; k++) {
        const Node *index = operand(stager, inst, k, point);
        if (index->kind == NODE_INDEX && !index->operand_count && inst->op == OP_GATHER) {
            gathered[k - 1] = index->offset;
        } else {
            gathered[k - 1] = sym_variable(graph->syms, "gathered", 0, INT64_MAX, NULL);
            map_put(graph->arena, &stager->gathered, gathered[k - 1], index);
        }
    }
    return operand_point(graph, inst, number, point, gathered);
}

static const Node *index_of(Stager *stager, Sym value) {
    return finish_indexed(stager, (Node){NODE_INDEX, DTYPE_I64, .offset = value});
}

static const Node *add_guard(Graph *graph, const Node *node, void *guard) {
    if (node->kind != NODE_READ) return node;
    const Node *operands[MAX_OPERANDS], *old = read_guard(node);
    Node model = *node;
    model.operands = operands, model.operand_count += !old;
    for (int i = 0; i < node->operand_count; i++) operands[i] = node->operands[i];
    operands[model.operand_count - 1] = old ? NODE(graph, OP_AND, DTYPE_BOOL, old, guard) : guard;
    return node_intern(graph, model);
}

// A fill is chosen after the nearest element has been read, so only an empty axis needs a guard.
static const Node *extended(Stager *stager, const Inst *inst, const Point *point) {
    Graph *graph = stager->graph;
    Sym length = inst->operands[0]->shape.extents[inst->axis];
    const Node *index = index_of(stager, sym_sub(point->index[inst->axis], inst->before));
    const Node *extent = node_index(graph, length);
    bool fills = inst->border == OP_INSIDE;
    const Node *moved = NODE(graph, fills ? OP_CLAMP : inst->border, DTYPE_I64, index, extent);
    Sym variable = map_get(&stager->gathered, moved);
    if (!variable) {
        variable = sym_variable(graph->syms, "gathered", 0, INT64_MAX, NULL);
        map_put(graph->arena, &stager->gathered, variable, moved);
        map_put(graph->arena, &stager->gathered, moved, variable);
    }
    Point source = operand_point(graph, inst, 0, point, &variable);
    const Node *value = element(stager, inst->operands[0], &source);
    if (!fills) return value;
    if (prove_le(inst->facts, graph->one, length) != ANSWER_YES) {
        const Node *guard =
            NODE(graph, OP_INSIDE, DTYPE_BOOL, node_index(graph, graph->zero), extent);
        value = node_rewrite(&(Rewrite){graph, add_guard, (void *)guard}, value);
    }
    return NODE(graph, OP_WHERE, inst->dtype, NODE(graph, OP_INSIDE, DTYPE_BOOL, index, extent),
                value, operand(stager, inst, 1, point));
}

// An element of `inst`, from its definition.
static const Node *define(Stager *stager, const Inst *inst, const Point *point) {
    switch (inst->op) {
    case OP_CONSTANT: return node_constant(stager->graph, inst->dtype, inst->constant);
    case OP_SYM: return index_of(stager, inst->sym);
    case OP_IOTA: return index_of(stager, point->index[0]);
    case OP_LOAD: return read_view(stager, inst->view, point);
    case OP_REINDEX:
    case OP_WINDOW:
    case OP_RESHAPE: return operand(stager, inst, 0, point);
    case OP_EXTEND: return extended(stager, inst, point);
    case OP_GATHER: {
        Point source = indexed_point(stager, inst, 0, point);
        return element(stager, inst->operands[0], &source);
    }
    default: {
        const Node *operands[MAX_OPERANDS];
        for (int i = 0; i < inst->operand_count; i++) operands[i] = operand(stager, inst, i, point);
        return node_compute(stager->graph, inst->op, inst->dtype, inst->operand_count, operands);
    }
    }
}

static const Node *element(Stager *stager, const Inst *inst, const Point *point) {
    if (stager->scalars[inst->id]) return stager->scalars[inst->id];
    const Storage *stored = stager->stored[inst->id];
    if (stored) {
        Point kept = *point;
        for (unsigned rest = repeated_axes(inst); rest; rest &= rest - 1)
            kept.index[__builtin_ctz(rest)] = stager->graph->zero;
        return finish_indexed(stager, node_read_model(stored->frame, kept.index));
    }
    struct {
        const Inst *inst;
        Point point;
    } key = {inst, *point};
    const Node *node = map_find(&stager->built, &key, sizeof key);
    if (!node) {
        node = define(stager, inst, point);
        *map_slot(stager->graph->arena, &stager->built, &key, sizeof key) = (void *)node;
    }
    return node;
}

const Node *root_scalar(Stager *stager, const Inst *root) {
    return define(stager, root, &(Point){0});
}

const Node *root_result(Stager *stager, const Inst *root) {
    return element(stager, root, &(Point){0});
}

static Output scatter_output(Stager *stager, const Inst *root, const Point *point) {
    Graph *graph = stager->graph;
    Point target = indexed_point(stager, root, -1, point);
    const Node *place = read_view(stager, root->view, &target);
    const Node *value = operand(stager, root, 0, point);
    if (root->combine)
        value = NODE(graph, root->combine, value->dtype, node_convert(graph, place, value->dtype),
                     value);
    return (Output){.place = place, .value = node_convert(graph, value, place->dtype)};
}

static Output scan_output(Stager *stager, const Inst *root, const Point *point, AxisSet reduced) {
    if (!reduced) return (Output){.value = operand(stager, root, root->member, point)};
    const Node *members[MAX_MEMBERS];
    for (int m = 0; m < root->operand_count; m++) members[m] = operand(stager, root, m, point);
    const Node *all =
        node_compute(stager->graph, OP_SCAN, root->dtype, root->operand_count, members);
    return (Output){.value = all, .combine = OP_SCAN, .member = root->member};
}

static Output value_output(Stager *stager, const Inst *root, const Point *point, AxisSet reduced) {
    Graph *graph = stager->graph;
    Output output = {0};
    Point kept = *point;
    if (root->op == OP_SCAN) {
        output = scan_output(stager, root, point, reduced);
    } else if (op_info(root->op)->op_class == CLASS_REDUCTION) {
        output.value = operand(stager, root, 0, point);
        if (root->op == OP_DOT)
            output.value =
                NODE(graph, OP_MUL, root->dtype, output.value, operand(stager, root, 1, point));
        Op combine = root->op == OP_REDUCE ? root->combine : OP_ADD;
        if (reduced)
            output.combine = combine;
        else if (combine == OP_ADD && root->op != OP_CUMSUM &&
                 dtype_kind(root->dtype) == KIND_FLOAT) // -0 sums to 0.
            output.value = NODE(graph, OP_ADD, root->dtype, output.value,
                                node_constant(graph, root->dtype, constant_float(0)));
        for (int d = 0, rank = 0; root->op != OP_CUMSUM && d < root->operands[0]->shape.rank; d++)
            if (!(root->axes & AXIS(d))) kept.index[rank++] = point->index[d];
    } else {
        output.value = define(stager, root, point);
    }
    const char *name = arena_format(graph->arena, "%%%d", ++stager->temporaries);
    Shape shape = kept_shape(root);
    const Storage *storage =
        storage_new(graph->syms, STORAGE_LOCAL, name, root->span, root->dtype, &shape);
    stager->stored[root->id] = storage;
    output.place = node_element(graph, storage, kept.index);
    return output;
}

// A reshape that joins axes leaves `axis // width` in the indices. Splitting that axis in two makes
// them linear again.
typedef struct Split {
    const Graph *graph;
    const Stage *stage;
    const Shape *stored; // Of the value, whose extents may show their factors better.
    int axis;
    Sym quotient, width, count;
} Split;

static void find_split(const Atom *atom, void *context) {
    Split *split = context;
    if (split->quotient || atom->kind != ATOM_DIV || graph_axes_of(split->graph, atom->right))
        return;
    for (int a = 0; a < split->stage->rank; a++) {
        if (atom->left != split->graph->axes[a]) continue;
        Sym extent = split->stage->ranges[a].extent,
            count = sym_exact_quotient(extent, atom->right);
        for (int d = 0; !count && d < split->stored->rank; d++)
            if (prove_eq(split->stage->facts, split->stored->extents[d], extent) == ANSWER_YES)
                count = sym_exact_quotient(split->stored->extents[d], atom->right);
        if (!count) count = sym_div(extent, atom->right);
        if (prove_eq(split->stage->facts, sym_mul(count, atom->right), extent) == ANSWER_YES)
            *split = (Split){split->graph, split->stage, split->stored, a,
                             atom->self,   atom->right,  count};
    }
}

static const Stage *split_axes(Graph *graph, const Stage *stage, const Shape *stored) {
    Split split = {graph, stage, .stored = stored};
    LIST_EACH (node, stage->nodes)
        if ((*node)->offset) sym_visit((*node)->offset, find_split, &split);
    if (!split.quotient || stage->rank == MAX_AXES || stage->running || stage->ordered)
        return stage;

    int outer = split.axis, inner = stage->rank;
    Sym from[] = {split.quotient, graph->axes[outer]};
    Sym to[] = {from[1], sym_add(sym_mul(from[1], split.width), graph->axes[inner])};
    Stage *result = stage_substitute(graph, stage, 2, from, to);
    result->ranges[outer] = range_whole(graph, split.count);
    result->ranges[result->rank++] = range_whole(graph, split.width);
    if (stage->reduced & AXIS(outer)) result->reduced |= AXIS(inner);
    int order[MAX_AXES];
    for (int a = 0; a < result->rank; a++) order[a] = a == inner ? outer + 1 : a + (a > outer);
    return split_axes(graph, stage_permute(graph, result, order), stored);
}

const Stage *root_stage(Stager *stager, const Inst *root) {
    Graph *graph = stager->graph;
    Point point;
    Stage draft = root_axes(graph, root, &point);
    Output output;
    if (root->op == OP_STORE)
        output = (Output){.place = read_view(stager, root->view, &point),
                          .value = operand(stager, root, 0, &point)};
    else if (root->op == OP_SCATTER)
        output = scatter_output(stager, root, &point);
    else
        output = value_output(stager, root, &point, draft.reduced);
    LIST_PUSH(graph->arena, draft.outputs, output);
    draft.last_check = stager->placements.of[root->id].last_check;
    draft.name = name_once(graph->arena, &stager->names,
                           storage_word(graph->arena, output.place->frame->storage));
    return split_axes(graph, stage_finish(graph, draft),
                      &(root->op == OP_STORE ? root->operands[0] : root)->shape);
}
