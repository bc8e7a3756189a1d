// Computes the instructions that have a value, each one whole, in runs of elements.
//
// A load copies unwritten bytes along with the rest, and the error waits until one is used. A
// gather reads only the elements that its indices select, and where it can, straight from the
// storage.
#include "interp/machine.h"

#include <math.h>
#include <string.h>

static void allocate(Machine *machine, Tensor *tensor, unsigned repeated) {
    tensor->data = machine_allocate(machine, tensor_lay_out(machine, tensor, repeated));
}

static Tensor result_of(Machine *machine, const Inst *inst, unsigned repeated) {
    Tensor result = tensor_shaped(machine, inst->dtype, &inst->shape);
    allocate(machine, &result, repeated);
    return result;
}

// Makes an instruction's value a scalar that needs no memory but its own.
static Tensor *scalar(Machine *machine, const Inst *inst) {
    Tensor *value = &machine->values[inst->id];
    value->dtype = inst->dtype, value->start = 0;
    value->data = value->cell, value->written = NULL;
    return value;
}

static const Tensor *operand(const Machine *machine, const Inst *inst, int index) {
    return &machine->values[inst->operands[index]->id];
}

static Constant read_at(const Tensor *tensor, const int64_t *index) {
    return element_read(tensor->dtype, tensor_at(tensor, index));
}

static void read_run(Run *run, int count, const Tensor *tensor, const int64_t *index) {
    run_read(run, count, tensor->dtype, tensor_at(tensor, index), tensor_step(tensor));
}

static _Noreturn void fail_unwritten(Machine *machine, const Inst *load, const int64_t *index) {
    machine->span = load->span;
    machine_fail(machine, ERROR_UNINIT, "%s is read before it is written",
                 machine_describe(machine, load->view, index));
}

// Fails, at the load that it came from, if a value's element at `offset` was never written.
static void require_written(Machine *machine, const Tensor *value, int64_t offset) {
    if (tensor_is_written(value, offset)) return;
    const Tensor *loaded = &machine->values[value->load->id];
    Index index = {0};
    for (int axis = 0; axis < loaded->rank; axis++)
        if (loaded->strides[axis])
            index.at[axis] = offset / loaded->strides[axis] % loaded->extents[axis];
    fail_unwritten(machine, value->load, index.at);
}

const Tensor *tensor_read(Machine *machine, const Inst *inst) {
    const Tensor *value = &machine->values[inst->id];
    if (!value->written) return value;
    Tensor distinct = tensor_distinct(value);
    Index i = tensor_first_unwritten(&distinct);
    if (i.valid) require_written(machine, value, tensor_offset(value, i.at));
    return value;
}

void value_match(Machine *machine, const Tensor *value, const Tensor *shape) {
    size_t bytes = sizeof(int64_t) * (size_t)shape->rank;
    if (value->rank == 0) return;
    if (value->rank != shape->rank || memcmp(value->extents, shape->extents, bytes) != 0)
        machine_fault(machine, ERROR_SHAPE, "two shapes differ");
}

// Whether a load serves only a gather that comes before its storage can change.
static bool is_only_gathered(const Machine *machine, const Inst *load) {
    if (!load->shape.rank || machine->uses[load->id] != 1) return false;
    const Storage *storage = load->view->frame->storage;
    for (const Inst *inst = load->next; inst && !inst_owns_blocks(inst); inst = inst->next) {
        for (int i = 0; i < inst->operand_count; i++)
            if (inst->operands[i] == load) return inst->op == OP_GATHER && i == 0;
        if (inst_writes(inst) && inst->view->frame->storage == storage) break;
    }
    return false;
}

static Tensor copy_of(Machine *machine, const Inst *inst, const Tensor *place) {
    Tensor result = *place;
    int64_t total = tensor_lay_out(machine, &result, tensor_repeated(place));
    result.data = machine_allocate(machine, total);
    result.written = NULL;
    result.load = inst;
    Tensor from = tensor_distinct(place), to = tensor_distinct(&result);
    tensor_copy(&to, &from);
    if (inst->is_backup || !tensor_first_unwritten(&from).valid) return result;
    to.data = result.written = machine_allocate(machine, total);
    from.data = from.written;
    tensor_copy(&to, &from);
    return result;
}

static void load(Machine *machine, const Inst *inst) {
    Tensor place = tensor_of_view(machine, inst->view);
    if (!place.rank && tensor_is_written(&place, place.start))
        memcpy(scalar(machine, inst)->data, place.data + place.start,
               (size_t)dtype_bytes(place.dtype));
    else if (inst->view->frame->storage->kind == STORAGE_IN || is_only_gathered(machine, inst))
        machine->values[inst->id] = place; // It does not change while it is needed.
    else
        machine->values[inst->id] = copy_of(machine, inst, &place);
}

static Tensor iota(Machine *machine, const Inst *inst) {
    Tensor result = result_of(machine, inst, 0);
    for (int64_t i = 0; i < result.extents[0]; i++) memcpy(tensor_at(&result, &i), &i, sizeof i);
    return result;
}

static Tensor reshape(Machine *machine, const Inst *inst) {
    const Tensor *source = tensor_read(machine, inst->operands[0]);
    Tensor result = result_of(machine, inst, 0);
    size_t bytes = (size_t)dtype_bytes(result.dtype);
    Index from = index_first(source), to = index_first(&result);
    for (; from.valid && to.valid; index_next(&from, source), index_next(&to, &result))
        memcpy(tensor_at(&result, to.at), tensor_at(source, from.at), bytes);
    if (from.valid || to.valid) machine_fault(machine, ERROR_SHAPE, "`reshape` changes the size");
    return result;
}

static Tensor window(Machine *machine, const Inst *inst) {
    Tensor result = machine->values[inst->operands[0]->id];
    int64_t size = machine_evaluate(machine, inst->shape.extents[result.rank]);
    if (size < 0 || size > result.extents[inst->axis])
        machine_fault(machine, ERROR_SHAPE, "a window does not fit");
    result.extents[inst->axis] -= size - 1;
    result.strides[result.rank] = result.strides[inst->axis];
    result.extents[result.rank++] = size;
    return result;
}

Tensor value_selection(Machine *machine, const Inst *inst, const Tensor *source) {
    const Tensor *first = operand(machine, inst, 1);
    for (int i = 1; i < inst->operand_count; i++)
        value_match(machine, tensor_read(machine, inst->operands[i]), first);
    Tensor shape = {.dtype = source->dtype};
    for (int axis = 0; axis < inst->axis; axis++)
        shape.extents[shape.rank++] = source->extents[axis];
    for (int axis = 0; axis < first->rank; axis++)
        shape.extents[shape.rank++] = first->extents[axis];
    for (int axis = inst->axis + inst->operand_count - 1; axis < source->rank; axis++)
        shape.extents[shape.rank++] = source->extents[axis];
    return shape;
}

void value_select(Machine *machine, const Inst *inst, const Tensor *source, const Tensor *selection,
                  const int64_t *index, int64_t *selected) {
    int axis = 0;
    for (; axis < inst->axis; axis++) selected[axis] = index[axis];
    for (int i = 1; i < inst->operand_count; i++, axis++) {
        const Tensor *indices = operand(machine, inst, i);
        memcpy(&selected[axis], tensor_at(indices, index + inst->axis), sizeof(int64_t));
        if (selected[axis] < 0 || selected[axis] >= source->extents[axis])
            machine_fault(machine, ERROR_BOUNDS, "an index is out of bounds");
    }
    for (; axis < source->rank; axis++)
        selected[axis] = index[axis - source->rank + selection->rank];
}

static Tensor gather(Machine *machine, const Inst *inst) {
    const Tensor *source = operand(machine, inst, 0);
    Tensor result = value_selection(machine, inst, source);
    allocate(machine, &result, 0);
    size_t bytes = (size_t)dtype_bytes(result.dtype);
    for (Index i = index_first(&result); i.valid; index_next(&i, &result)) {
        int64_t selected[MAX_RANK];
        value_select(machine, inst, source, &result, i.at, selected);
        int64_t offset = tensor_offset(source, selected);
        if (inst->operands[0]->op == OP_LOAD && !tensor_is_written(source, offset))
            fail_unwritten(machine, inst->operands[0], selected);
        require_written(machine, source, offset);
        memcpy(tensor_at(&result, i.at), source->data + offset, bytes);
    }
    return result;
}

// The position on an axis of this extent that a border has at `index`; -1 if it has none.
static int64_t border_position(Op border, int64_t index, int64_t extent) {
    if (index >= 0 && index < extent) return index;
    if (border == OP_INSIDE || extent == 0) return -1;
    if (border == OP_CLAMP || extent == 1) return index < 0 ? 0 : extent - 1;
    int64_t leg = extent - (border == OP_REFLECT), rest = (index % leg + leg) % leg;
    bool returns = border != OP_WRAP && (index - rest) / leg % 2;
    return returns ? extent - 1 - rest : rest;
}

static Tensor extend(Machine *machine, const Inst *inst) {
    const Tensor *source = tensor_read(machine, inst->operands[0]);
    const Tensor *fill = tensor_read(machine, inst->operands[1]);
    Tensor result = result_of(machine, inst, 0), across = result;
    across.extents[inst->axis] = source->extents[inst->axis];
    value_match(machine, source, &across);
    value_match(machine, fill, &result);
    int64_t before = machine_evaluate(machine, inst->before);
    for (Index i = index_first(&result); i.valid; index_next(&i, &result)) {
        Index from = i;
        int64_t *at = &from.at[inst->axis];
        *at = border_position(inst->border, *at - before, source->extents[inst->axis]);
        if (*at < 0 && inst->border != OP_INSIDE)
            machine_fault(machine, ERROR_BOUNDS, "an empty axis is extended");
        memcpy(tensor_at(&result, i.at),
               *at < 0 ? tensor_at(fill, i.at) : tensor_at(source, from.at),
               (size_t)dtype_bytes(result.dtype));
    }
    return result;
}

// `where` and `bitcast` move bytes, so that every NaN stays as it is.
static void choose(Machine *machine, const Inst *inst, const Tensor *result) {
    const Tensor *first = operand(machine, inst, 0);
    size_t bytes = (size_t)dtype_bytes(result->dtype);
    for (Index i = index_first(result); i.valid; index_next(&i, result)) {
        int chosen = inst->op == OP_BITCAST ? 0 : *tensor_at(first, i.at) ? 1 : 2;
        memcpy(tensor_at(result, i.at), tensor_at(operand(machine, inst, chosen), i.at), bytes);
    }
}

static void calculate(Machine *machine, const Inst *inst, const Tensor *result) {
    const Reference *reference = inst->op == OP_CALL ? reference_find(inst->callee) : NULL;
    Run runs[3];
    for (Index i = index_first(result); i.valid; index_next_run(&i, result)) {
        int count = index_run(&i, result), last = inst->operand_count - 1;
        for (int k = 0; k <= last; k++) read_run(&runs[k], count, operand(machine, inst, k), i.at);
        bool means = reference || run_apply(inst->op, inst->operands[0]->dtype, runs, last + 1);
        for (int n = 0; reference && n < count; n++)
            means &= reference_apply(reference, (Constant[]){runs->at[n], runs[last].at[n]},
                                     &runs->at[n]);
        if (!means) machine_fault(machine, ERROR_TYPE, "an operation has the wrong dtype");
        run_write(runs, result->dtype, tensor_at(result, i.at), tensor_step(result));
    }
}

// Where every operand repeats along an axis, so does the result.
static void elementwise(Machine *machine, const Inst *inst) {
    Tensor *result = scalar(machine, inst), distinct;
    if (inst->shape.rank) *result = tensor_shaped(machine, inst->dtype, &inst->shape);
    unsigned repeated = ~0U;
    for (int k = 0; k < inst->operand_count; k++) {
        value_match(machine, tensor_read(machine, inst->operands[k]), result);
        repeated &= tensor_repeated(operand(machine, inst, k));
    }
    if (result->rank) {
        allocate(machine, result, repeated);
        distinct = tensor_distinct(result);
        result = &distinct;
    }
    (inst->op == OP_WHERE || inst->op == OP_BITCAST ? choose : calculate)(machine, inst, result);
}

Constant interp_scalar(const Inst *inst, const Constant operands[3]) {
    DType from = inst->operands[0]->dtype;
    Constant value = operands[0];
    if (inst->op == OP_WHERE) return operands[operands[0].integer ? 1 : 2];
    if (inst->op == OP_CALL)
        reference_apply(reference_find(inst->callee), operands, &value);
    else if (inst->op != OP_BITCAST)
        element_apply(inst->op, from, operands, &value);
    char bytes[2 * sizeof(double)];
    element_write(inst->op == OP_BITCAST ? from : inst->dtype, bytes, value);
    return element_read(inst->dtype, bytes);
}

// The elements along `axes` at one index on the other axes.
static Tensor lane(const Tensor *tensor, unsigned axes, const int64_t *index) {
    Tensor others = tensor_keep(tensor, ~axes), result = tensor_keep(tensor, axes);
    result.start = tensor_offset(&others, index);
    return result;
}

// Combines the elements of `a`, or their products with those of `b` if there is one.
static Constant lane_reduce(Total total, const Tensor *a, const Tensor *b) {
    Run runs[2];
    for (Index i = index_first(a); i.valid; index_next_run(&i, a)) {
        read_run(&runs[0], index_run(&i, a), a, i.at);
        if (b) {
            read_run(&runs[1], runs[0].count, b, i.at);
            run_apply(OP_MUL, a->dtype, runs, 2);
        }
        total_include(&total, runs);
    }
    return total_value(&total);
}

// The position of the first NaN, else of the first extreme.
static Constant lane_extreme(Op op, const Tensor *a) {
    int64_t best = 0;
    for (int64_t i = 0; i < a->extents[0]; i++) {
        Constant element = read_at(a, &i), pair[3] = {0}, better;
        if (element.kind == KIND_FLOAT && isnan(element.real)) return constant_integer(i);
        pair[op == OP_ARGMAX] = element;
        pair[op != OP_ARGMAX] = read_at(a, &best);
        element_apply(OP_LT, a->dtype, pair, &better);
        if (better.integer) best = i;
    }
    return constant_integer(best);
}

static Tensor reduction(Machine *machine, const Inst *inst) {
    const Tensor *a = tensor_read(machine, inst->operands[0]);
    const Tensor *b = inst->op == OP_DOT ? tensor_read(machine, inst->operands[1]) : a;
    unsigned axes = inst->op == OP_REDUCE || inst->op == OP_DOT ? inst->axes : 1U << inst->axis;
    // Where there is nothing to combine, all the results are the same.
    Tensor result = result_of(machine, inst, index_first(a).valid ? 0 : ~0U);
    Tensor others = tensor_keep(a, ~axes), distinct = tensor_distinct(&result);
    value_match(machine, b, a);
    value_match(machine, &others, &result);
    Tensor left = tensor_keep(a, axes), right = tensor_keep(b, axes),
           across = tensor_keep(b, ~axes);
    Total empty = total_start(inst->op == OP_REDUCE ? inst->combine : OP_ADD, a->dtype);
    for (Index i = index_first(&distinct); i.valid; index_next(&i, &distinct)) {
        left.start = tensor_offset(&others, i.at), right.start = tensor_offset(&across, i.at);
        Constant value = inst->op == OP_REDUCE ? lane_reduce(empty, &left, NULL)
                         : inst->op == OP_DOT  ? lane_reduce(empty, &left, &right)
                                               : lane_extreme(inst->op, &left);
        element_write(result.dtype, tensor_at(&result, i.at), value);
    }
    return result;
}

static Tensor cumsum(Machine *machine, const Inst *inst) {
    const Tensor *a = tensor_read(machine, inst->operands[0]);
    unsigned axes = 1U << inst->axis;
    Tensor result = result_of(machine, inst, 0), others = tensor_keep(&result, ~axes);
    value_match(machine, a, &result);
    if (!index_first(a).valid) return result;
    for (Index i = index_first(&others); i.valid; index_next(&i, &others)) {
        Tensor from = lane(a, axes, i.at), to = lane(&result, axes, i.at);
        Total total = total_start(OP_ADD, a->dtype);
        for (int64_t k = 0; k < to.extents[0]; k++) {
            Run term;
            read_run(&term, 1, &from, &k);
            if (k == 0)
                total.value = term.at[0]; // Adding it to 0 would lose a -0.0.
            else
                total_include(&total, &term);
            element_write(to.dtype, tensor_at(&to, &k), total_value(&total));
        }
    }
    return result;
}

// Runs a combiner on the elements that `arguments` point to, and leaves its results in the first of
// them.
static void combine(Machine *machine, const Function *combiner, int count, Tensor *values,
                    void *const *arguments) {
    Tensor *outer_values = machine->values;
    void *const *outer_arguments = machine->arguments;
    int allocated = machine->heap.count;
    machine->values = values, machine->arguments = arguments;
    BLOCK_EACH (step, combiner->body) value_compute(machine, step);
    machine->values = outer_values, machine->arguments = outer_arguments;
    Constant results[MAX_MEMBERS];
    for (int m = 0; m < count; m++) {
        const Tensor *result = &values[combiner->results.items[m]->id];
        results[m] = element_read(result->dtype, result->data);
    }
    for (int m = 0; m < count; m++)
        element_write(combiner->results.items[m]->dtype, arguments[m], results[m]);
    machine_free(machine, allocated);
}

static Tensor scan(Machine *machine, const Inst *inst) {
    int count = inst->operand_count;
    Tensor result = result_of(machine, inst, 0), others = tensor_keep(&result, ~(1U << inst->axis));
    void *values = machine_allocate(machine, (int64_t)sizeof(Tensor) * inst->combiner->inst_count);
    Tensor lanes[MAX_MEMBERS];
    void *arguments[2 * MAX_MEMBERS];
    for (int m = 0; m < count; m++) {
        value_match(machine, tensor_read(machine, inst->operands[m]), &result);
        arguments[m] = machine_allocate(machine, dtype_bytes(inst->operands[m]->dtype));
    }
    if (!index_first(&result).valid) return result;
    for (Index i = index_first(&others); i.valid; index_next(&i, &others)) {
        Tensor to = lane(&result, 1U << inst->axis, i.at);
        for (int m = 0; m < count; m++)
            lanes[m] = lane(operand(machine, inst, m), 1U << inst->axis, i.at);
        for (int64_t k = 0; k < to.extents[0]; k++) {
            for (int m = 0; m < count; m++) arguments[count + m] = tensor_at(&lanes[m], &k);
            for (int m = 0; m < count && k == 0; m++)
                memcpy(arguments[m], arguments[count + m], (size_t)dtype_bytes(lanes[m].dtype));
            if (k) combine(machine, inst->combiner, count, values, arguments);
            memcpy(tensor_at(&to, &k), arguments[inst->member], (size_t)dtype_bytes(to.dtype));
        }
    }
    return result;
}

void value_compute(Machine *machine, const Inst *inst) {
    Tensor *value = &machine->values[inst->id];
    switch (inst->op) {
    case OP_CONSTANT:
        element_write(inst->dtype, scalar(machine, inst)->data, inst->constant);
        break;
    case OP_SYM:
        element_write(inst->dtype, scalar(machine, inst)->data,
                      constant_integer(machine_evaluate(machine, inst->sym)));
        break;
    case OP_PARAMETER: scalar(machine, inst)->data = machine->arguments[inst->index]; break;
    case OP_IOTA: *value = iota(machine, inst); break;
    case OP_LOAD: load(machine, inst); break;
    case OP_REINDEX: *value = tensor_reindex(machine, operand(machine, inst, 0), inst->map); break;
    case OP_RESHAPE: *value = reshape(machine, inst); break;
    case OP_WINDOW: *value = window(machine, inst); break;
    case OP_EXTEND: *value = extend(machine, inst); break;
    case OP_GATHER: *value = gather(machine, inst); break;
    case OP_REDUCE:
    case OP_DOT:
    case OP_ARGMAX:
    case OP_ARGMIN: *value = reduction(machine, inst); break;
    case OP_CUMSUM: *value = cumsum(machine, inst); break;
    case OP_SCAN: *value = scan(machine, inst); break;
    case OP_ROUTINE: *value = routine_compute(machine, inst, result_of(machine, inst, 0)); break;
    default: elementwise(machine, inst);
    }
}
