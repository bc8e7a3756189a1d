// Whether a kernel does the same to each row of its batch, and to each apart from the others.
//
// A shape may have the batch's size as one whole extent. A value is *mixed* if it depends on more
// than its own row: on others, on its place, or on how many there are. No statement may use one.
#include "analysis/analysis.h"

typedef struct Survey {
    const Function *kernel;
    Sym batch;
    const Inst *loop; // The `for` over all rows that is being read, or NULL.
    Map locals;       // For each storage that is allocated in such a loop, the loop.
    bool *is_mixed;   // By instruction.
} Survey;

// Whether it is the same in every row of every batch.
static bool is_plain(const Survey *survey, Sym sym) {
    return !sym_mentions(sym, survey->batch) &&
           !(survey->loop && sym_mentions(sym, survey->loop->sym));
}

static int batch_axis(const Survey *survey, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] == survey->batch) return axis;
    return -1;
}

static bool is_plain_but(const Survey *survey, const Sym *syms, int count, int exception) {
    for (int i = 0; i < count; i++)
        if (i != exception && !is_plain(survey, syms[i])) return false;
    return true;
}

// In a loop over the rows, nothing may span them.
static bool shape_fits(const Survey *survey, const Shape *shape) {
    return is_plain_but(survey, shape->extents, shape->rank,
                        survey->loop ? -1 : batch_axis(survey, shape));
}

static bool map_keeps_rows(const Survey *survey, const IndexMap *map, const Shape *source) {
    for (int axis = 0; axis < map->source_rank; axis++) {
        AxisMap from = map->source[axis];
        bool spans = from.axis >= 0 && map->shape.extents[from.axis] == survey->batch;
        bool is_right;
        if (source->extents[axis] != survey->batch)
            is_right = !spans && is_plain(survey, from.start) && is_plain(survey, from.step);
        else if (survey->loop)
            is_right = from.axis < 0 && from.start == survey->loop->sym;
        else
            is_right = spans && sym_is(from.start, 0) && sym_is(from.step, 1);
        if (!is_right) return false;
    }
    return shape_fits(survey, &map->shape);
}

static bool view_keeps_rows(const Survey *survey, const View *view) {
    const Frame *frame = view->frame;
    const View *within = frame->within;
    if (!map_keeps_rows(survey, &view->map, &frame->shape)) return false;
    if (!within) return true;
    int own = batch_axis(survey, &frame->shape), outer = batch_axis(survey, &within->map.shape);
    return view_keeps_rows(survey, within) && shape_fits(survey, &frame->shape) &&
           is_plain(survey, sym_sub(frame->offset, view_offset(within))) &&
           is_plain_but(survey, frame->strides, frame->shape.rank, own) &&
           (own < 0 ? outer < 0 : outer >= 0 && frame->strides[own] == view_stride(within, outer));
}

// Whether the batch is one of `count` axes from `first` on.
static bool is_among(const Survey *survey, const Shape *shape, int first, int count) {
    int axis = batch_axis(survey, shape);
    return axis >= 0 && axis >= first && axis < first + count;
}

// Whether the operation takes each row of its result from the same row of this operand.
static bool operand_keeps_rows(const Survey *survey, const Inst *inst, int index) {
    const Shape *shape = &inst->operands[index]->shape;
    int from = batch_axis(survey, shape), to = batch_axis(survey, &inst->shape);
    if (inst->op == OP_REINDEX) return map_keeps_rows(survey, inst->map, shape);
    if (from >= 0 && to < 0) return false;
    switch (inst->op) {
    case OP_RESHAPE: return from == to && from <= 0;
    case OP_GATHER: return index || !is_among(survey, shape, inst->axis, inst->operand_count - 1);
    case OP_ROUTINE: return to != inst->shape.rank - 1 && (from < 0 || from != shape->rank - 1);
    case OP_EXTEND: return to != inst->axis && is_plain(survey, inst->before);
    case OP_WINDOW:
    case OP_CUMSUM:
    case OP_SCAN: return from != inst->axis;
    default: return op_is_elementwise(inst->op) || op_info(inst->op)->op_class == CLASS_REDUCTION;
    }
}

static bool value_keeps_rows(const Survey *survey, const Inst *inst) {
    if (!shape_fits(survey, &inst->shape)) return false;
    for (int i = 0; i < inst->operand_count; i++)
        if (survey->is_mixed[inst->operands[i]->id] || !operand_keeps_rows(survey, inst, i))
            return false;
    switch (inst->op) {
    case OP_SYM: return is_plain(survey, inst->sym);
    case OP_PARAMETER: return !survey->kernel->parameters.items[inst->index].is_batched;
    case OP_IOTA: return batch_axis(survey, &inst->shape) < 0;
    case OP_LOAD: return view_keeps_rows(survey, inst->view);
    default: return true;
    }
}

// Whether it is a value of each row, or else what `combine` makes of those.
static bool combines_rows(const Survey *survey, const Inst *inst, Op combine) {
    bool widens = inst->op == OP_CONVERT && inst->dtype == DTYPE_I64 &&
                  dtype_kind(inst->operands[0]->dtype) == KIND_INTEGER &&
                  inst->operands[0]->dtype != DTYPE_U64;
    if (widens) inst = inst->operands[0];
    if (inst->op == OP_REDUCE && inst->combine == combine) inst = inst->operands[0];
    return !survey->is_mixed[inst->id];
}

// It holds for a batch just when it does for each row, or it only limits the size of a tensor.
static bool check_keeps_rows(const Survey *survey, const Inst *check) {
    const Inst *condition = check->operands[0];
    if (check->error == ERROR_ARGUMENT || check->error == ERROR_MEMORY) return true;
    if (condition->op != OP_LT && condition->op != OP_LE)
        return combines_rows(survey, condition, OP_AND);
    const Inst *low = condition->operands[0], *high = condition->operands[1];
    return combines_rows(survey, low, OP_MAXIMUM) && combines_rows(survey, high, OP_MINIMUM) &&
           !(survey->is_mixed[low->id] && survey->is_mixed[high->id]);
}

static bool write_keeps_rows(const Survey *survey, const Inst *inst) {
    const Storage *storage = inst_storage(inst);
    const Shape *shape = &inst->view->map.shape;
    if (survey->loop && batch_axis(survey, &storage->frame->shape) < 0 &&
        map_get(&survey->locals, storage) != survey->loop)
        return false;
    for (int i = 1; i < inst->operand_count; i++)
        if (batch_axis(survey, &inst->operands[i]->shape) >= 0) return false;
    return view_keeps_rows(survey, inst->view) &&
           !(inst->op == OP_SCATTER &&
             is_among(survey, shape, inst->axis, inst->operand_count - 1));
}

// A size or a stride, which reaches the body only as an extent or in a tensor's own frame.
static bool binds_parameter(const Survey *survey, const Inst *inst) {
    LIST_EACH (parameter, survey->kernel->parameters)
        if (inst->op == OP_BIND && parameter->variable == inst->sym) return true;
    return false;
}

static bool block_keeps_rows(Survey *survey, const Block *block);

static bool for_keeps_rows(Survey *survey, const Inst *loop) {
    if (survey->loop || loop->count != survey->batch)
        return is_plain(survey, loop->count) && block_keeps_rows(survey, loop->body);
    survey->loop = loop;
    bool keeps = block_keeps_rows(survey, loop->body);
    survey->loop = NULL;
    return keeps;
}

static bool statement_keeps_rows(Survey *survey, const Inst *inst) {
    if (inst->op == OP_CHECK) return check_keeps_rows(survey, inst);
    for (int i = 0; i < inst->operand_count; i++)
        if (survey->is_mixed[inst->operands[i]->id]) return binds_parameter(survey, inst);
    switch (inst->op) {
    case OP_ALLOCATE:
        map_put(sym_arena(survey->kernel->syms), &survey->locals, inst->storage, survey->loop);
        return shape_fits(survey, &inst->storage->frame->shape);
    case OP_STORE:
    case OP_SCATTER: return write_keeps_rows(survey, inst);
    case OP_FOR: return for_keeps_rows(survey, inst);
    case OP_LOOP: return block_keeps_rows(survey, inst->body);
    case OP_IF:
        return block_keeps_rows(survey, inst->body) && block_keeps_rows(survey, inst->otherwise);
    case OP_BREAK: return inst_loop(inst) != survey->loop;
    default: return inst->op == OP_BIND || inst->op == OP_CONTINUE;
    }
}

static bool block_keeps_rows(Survey *survey, const Block *block) {
    BLOCK_EACH (inst, block) {
        if (!inst_is_statement(inst))
            survey->is_mixed[inst->id] = !value_keeps_rows(survey, inst);
        else if (!statement_keeps_rows(survey, inst))
            return false;
    }
    return true;
}

static bool parameter_keeps_rows(const Survey *survey, const Parameter *parameter) {
    if (parameter->kind != PARAMETER_TENSOR) return true;
    const Shape *shape = &parameter->storage->frame->shape;
    return (parameter->is_batched || parameter->storage->kind == STORAGE_IN) &&
           is_plain_but(survey, shape->extents, shape->rank, parameter->is_batched ? 0 : -1);
}

void analysis_mark_separable(Arena *arena, Function *kernel) {
    LIST_EACH (size, kernel->parameters) {
        if (size->kind != PARAMETER_SIZE || !size->is_batched) continue;
        Survey survey = {kernel, size->variable,
                         .is_mixed = NEW_ARRAY(arena, bool, kernel->inst_count)};
        LIST_EACH (parameter, kernel->parameters)
            if (!parameter_keeps_rows(&survey, parameter)) return;
        size->is_separable =
            block_keeps_rows(&survey, kernel->entry) && block_keeps_rows(&survey, kernel->body);
    }
}
