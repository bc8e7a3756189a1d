// Which element of each operand an instruction needs for one element of its result.
#include "stage/uses.h"

unsigned repeated_axes(const Inst *value) {
    if (value->op != OP_REINDEX && value->op != OP_LOAD) return 0;
    const IndexMap *map = value->op == OP_LOAD ? &value->view->map : value->map;
    unsigned axes = 0;
    for (int d = 0; d < value->shape.rank; d++)
        if (!sym_is(value->shape.extents[d], 1)) axes |= AXIS(d);
    for (int d = 0; d < map->source_rank; d++)
        if (map->source[d].axis >= 0) axes &= ~AXIS(map->source[d].axis);
    return axes;
}

// A value with no elements must read none, so an axis that may be the only empty one stays so.
Shape kept_shape(const Inst *value) {
    Shape shape = value->shape;
    unsigned repeated = repeated_axes(value);
    for (int d = 0; d < shape.rank; d++) {
        if (!(repeated & AXIS(d))) continue;
        Sym extent = shape.extents[d], one = sym_constant(extent->table, 1);
        bool filled = prove_le(value->facts, one, extent) == ANSWER_YES;
        for (int other = 0; other < shape.rank; other++)
            filled |= !(repeated & AXIS(other)) && shape.extents[other] == extent;
        shape.extents[d] = filled ? one : sym_min(extent, one);
    }
    return shape;
}

// Whether a reduction has a result at every point.
static bool is_running(const Inst *root) { return root->op == OP_CUMSUM || root->op == OP_SCAN; }

Stage root_axes(Graph *graph, const Inst *root, Point *point) {
    Shape shape = kept_shape(root);
    unsigned reduced = 0, ordered = 0;
    if (root->op == OP_STORE) {
        shape = root->view->map.shape;
    } else if (root->op == OP_SCATTER) {
        shape = gathered_shape(root);
        ordered = (AXIS(root->operands[1]->shape.rank) - 1) << root->axis;
    } else if (op_info(root->op)->op_class == CLASS_REDUCTION) {
        shape = root->operands[0]->shape;
        reduced = is_running(root) ? AXIS(root->axis) : root->axes;
    }
    Stage stage = {.span = root->span, .facts = root->facts};
    *point = (Point){0};
    for (int d = 0; d < shape.rank; d++) {
        Sym extent = shape.extents[d];
        point->index[d] = graph->zero;
        if (sym_is(extent, 1)) continue;
        if (reduced & AXIS(d)) stage.reduced |= AXIS(stage.rank);
        if (ordered & AXIS(d)) stage.ordered |= AXIS(stage.rank);
        point->index[d] = graph->axes[stage.rank];
        stage.ranges[stage.rank++] = range_whole(graph, extent);
    }
    stage.running = is_running(root) && stage.reduced;
    if (stage.running) stage.combiner = root->combiner;
    return stage;
}

Point point_through(const IndexMap *map, const Point *point) {
    Point source = {0};
    for (int d = 0; d < map->source_rank; d++) {
        const AxisMap *axis = &map->source[d];
        source.index[d] = axis->start;
        if (axis->axis >= 0)
            source.index[d] = sym_add(axis->start, sym_mul(axis->step, point->index[axis->axis]));
    }
    return source;
}

// Spreads a row-major position over the axes from `first` to before `end`.
static void unflatten(Graph *graph, Sym flat, const Shape *shape, int first, int end,
                      Point *point) {
    while (first < end && sym_is(shape->extents[first], 1)) point->index[first++] = graph->zero;
    for (int d = end - 1; d > first; d--) {
        point->index[d] = sym_mod(flat, shape->extents[d]);
        flat = sym_div(flat, shape->extents[d]);
    }
    if (first < end) point->index[first] = flat;
}

// The two shapes are cut wherever their leading axes hold equally many elements, so that axes the
// reshape leaves alone keep a plain index.
static Point reshaped_point(Graph *graph, const Inst *inst, const Point *point) {
    const Shape *to = &inst->shape, *from = &inst->operands[0]->shape;
    Point source = {0};
    Sym flat = graph->zero, count = graph->one;
    int first = 0;
    for (int d = 0; d < to->rank; d++) {
        flat = sym_add(sym_mul(flat, to->extents[d]), point->index[d]);
        count = sym_mul(count, to->extents[d]);
        Sym matched = graph->one;
        for (int end = first + 1; end < from->rank && d + 1 < to->rank; end++) {
            matched = sym_mul(matched, from->extents[end - 1]);
            if (prove_eq(inst->facts, matched, count) != ANSWER_YES) continue;
            unflatten(graph, flat, from, first, end, &source);
            first = end, flat = graph->zero, count = graph->one;
            break;
        }
    }
    unflatten(graph, flat, from, first, from->rank, &source);
    return source;
}

static Point slid_point(const Inst *inst, const Point *point) {
    Point source = *point;
    int last = inst->shape.rank - 1;
    source.index[inst->axis] = sym_add(point->index[inst->axis], point->index[last]);
    source.index[last] = NULL;
    return source;
}

static Point gathered_point(const Inst *inst, int number, const Point *point, const Sym *gathered) {
    Point result = {0};
    int index_rank = inst->operands[1]->shape.rank, rank = 0;
    if (number > 0) {
        for (int d = 0; d < index_rank; d++) result.index[d] = point->index[inst->axis + d];
        return result;
    }
    for (int d = 0; d < inst->axis; d++) result.index[rank++] = point->index[d];
    for (int k = 0; k < inst->operand_count - 1; k++) result.index[rank++] = gathered[k];
    for (int d = inst->axis + index_rank; d < gathered_shape(inst).rank; d++)
        result.index[rank++] = point->index[d];
    return result;
}

static Point extended_point(const Inst *inst, const Point *point, const Sym *gathered) {
    Point source = *point;
    source.index[inst->axis] = gathered[0];
    return source;
}

Point operand_point(Graph *graph, const Inst *inst, int number, const Point *point,
                    const Sym *gathered) {
    if (number >= 0 && inst->operands[number]->shape.rank == 0) return (Point){0};
    switch (inst->op) {
    case OP_REINDEX: return point_through(inst->map, point);
    case OP_RESHAPE: return reshaped_point(graph, inst, point);
    case OP_WINDOW: return slid_point(inst, point);
    case OP_GATHER: return gathered_point(inst, number, point, gathered);
    case OP_EXTEND: return number ? *point : extended_point(inst, point, gathered);
    case OP_SCATTER: return number ? gathered_point(inst, number, point, gathered) : *point;
    default: return *point;
    }
}
