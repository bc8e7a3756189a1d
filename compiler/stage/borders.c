// Simplifies the borders of a stage, in a part of its box. Where `$0` is at least 1,
//
//     where(inside($0 - 1, N), x[clamp($0 - 1, N)], 0)      ->      x[$0 - 1]
#include "stage/stage.h"

static bool is_plain_index(const Node *node) {
    return node->kind == NODE_INDEX && !node->operand_count;
}

Answer border_is_below(const Facts *facts, const Node *index, Sym limit) {
    return is_plain_index(index) ? prove_lt(facts, index->offset, limit) : ANSWER_UNKNOWN;
}

// Where a border takes an index that is just below the axis, or just above it.
static Sym bring_back(Op border, Sym index, Sym extent, bool below) {
    Sym end = below ? sym_constant(index->table, 0) : sym_add_int(extent, -1);
    if (border == OP_CLAMP) return end;
    if (border == OP_WRAP) return (below ? sym_add : sym_sub)(index, extent);
    Sym reflected = sym_sub(sym_mul_int(end, 2), index);
    return border == OP_REFLECT ? reflected : sym_add_int(reflected, below ? -1 : 1);
}

static const Node *resolve_border(Graph *graph, const Node *node, const Facts *facts) {
    const Node *index = node->operands[0];
    if (!is_plain_index(node->operands[1])) return node;
    Sym extent = node->operands[1]->offset;
    Answer below = border_is_below(facts, index, graph->zero);
    Answer within = below == ANSWER_YES ? below : border_is_below(facts, index, extent);
    bool inside = below == ANSWER_NO && within == ANSWER_YES;
    if (!inside && below != ANSWER_YES && within != ANSWER_NO) return node;
    if (node->op == OP_INSIDE) return node_constant(graph, DTYPE_BOOL, constant_bool(inside));
    if (inside) return index;
    Sym back = bring_back(node->op, index->offset, extent, below == ANSWER_YES);
    bool arrives = prove_le(facts, graph->zero, back) == ANSWER_YES &&
                   prove_lt(facts, back, extent) == ANSWER_YES;
    return arrives || node->op == OP_CLAMP ? node_index(graph, back) : node;
}

// Moves the operands that are now polynomials into the indices, and drops a guard that is known.
static const Node *absorb_operands(Graph *graph, const Node *node) {
    const Node *guard = read_guard(node), *operands[MAX_OPERANDS];
    bool known = guard && guard->kind == NODE_CONSTANT;
    if (known && !guard->constant.integer)
        return node_constant(graph, node->dtype, constant_bool(false));
    Node model = *node;
    model.operands = operands, model.operand_count = 0;
    Sym to[MAX_RANK];
    int count = node->operand_count - (guard != NULL);
    for (int k = 0; k < count; k++) {
        const Node *index = node->operands[k];
        to[k] = is_plain_index(index) ? index->offset : graph->gathered[model.operand_count];
        if (!is_plain_index(index)) operands[model.operand_count++] = index;
    }
    if (guard && !known) operands[model.operand_count++] = guard;
    model.offset = sym_substitute(node->offset, count, graph->gathered, to);
    for (int d = 0; node->frame && d < node->frame->shape.rank; d++)
        model.index[d] = sym_substitute(node->index[d], count, graph->gathered, to);
    return node_intern(graph, model);
}

static const Node *resolve(Graph *graph, const Node *node, void *facts) {
    if (node_is_border(node)) return resolve_border(graph, node, facts);
    if (node->kind != NODE_COMPUTE)
        return node->operand_count ? absorb_operands(graph, node) : node;
    const Node *const *operands = node->operands;
    if (node->op == OP_WHERE && operands[0]->kind == NODE_CONSTANT)
        return operands[operands[0]->constant.integer ? 1 : 2];
    for (int i = 0; i < 2 && node->op == OP_AND && node->dtype == DTYPE_BOOL; i++)
        if (operands[i]->kind == NODE_CONSTANT)
            return operands[operands[i]->constant.integer ? !i : i];
    return node;
}

const Node *node_resolve(Graph *graph, const Node *node, const Facts *facts) {
    return resolve(graph, node, (void *)facts);
}

Stage *stage_resolve(Graph *graph, const Stage *stage, const Facts *facts) {
    return stage_rewrite(stage, &(Rewrite){graph, resolve, (void *)facts});
}

static const Node *assume_inside(Graph *graph, const Node *node, void *context) {
    if (!node_is_border(node)) return resolve(graph, node, context);
    return node->op == OP_INSIDE ? node_constant(graph, DTYPE_BOOL, constant_bool(true))
                                 : node->operands[0];
}

const Node *read_interior(Graph *graph, const Node *read) {
    return node_rewrite(&(Rewrite){graph, assume_inside}, read);
}

// No border but `wrap` takes an index further from a position on its axis than it was. So if `$0`
// is always one, `clamp($0 + 2, N)` lies from `$0` to `$0 + 2`, and a reflection from `$0 - 2` on.
bool access_reach(const Graph *graph, const Stage *stage, const Node *access, int d, Sym ends[2]) {
    ends[0] = ends[1] = access->index[d];
    if (!access->operand_count || !graph_is_gathered(graph, ends[0])) return true;
    int k = 0;
    while (k < access->operand_count && ends[0] != graph->gathered[k]) k++;
    const Node *border = k < access->operand_count ? access->operands[k] : NULL;
    if (!border || !node_is_border(border) || border->op == OP_WRAP ||
        !is_plain_index(border->operands[0]))
        return false;
    ends[0] = border->operands[0]->offset;
    int axis = index_axis(graph, ends[0], &(int64_t){0});
    if (axis < 0) return false;
    const AxisRange *range = &stage->ranges[axis];
    Sym home = graph->axes[axis], stop = range_end(range);
    ends[1] = border->op == OP_CLAMP ? home : sym_sub(sym_mul_int(home, 2), ends[0]);
    return prove_le(stage->facts, graph->zero, range->start) == ANSWER_YES &&
           prove_le(stage->facts, stop, border->operands[1]->offset) == ANSWER_YES;
}
