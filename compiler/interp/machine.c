// The interpreter's memory, symbolic integers and views. Every view is checked against its frame,
// and every frame against its storage, whatever the checker has proved.
#include "interp/machine.h"

#include <inttypes.h>
#include <kdsl/abi.h>
#include <stdlib.h>
#include <string.h>

void machine_fail(Machine *machine, ErrorClass error, const char *format, ...) {
    Text message = {.arena = machine->arena};
    text_print(&message, "%s", diagnostic_prefix(machine->arena, error, machine->span));
    va_list arguments;
    va_start(arguments, format);
    text_vprint(&message, format, arguments);
    va_end(arguments);
    machine->status = kdsl_rt_fail((kdsl_status)error, "%s", text_string(&message));
    longjmp(machine->failure, 1);
}

void machine_fault(Machine *machine, ErrorClass error, const char *what) {
    machine_fail(machine, error, "%s, and no check caught it; this is a fault in the compiler",
                 what);
}

static _Noreturn void fail_to_allocate(Machine *machine, int64_t bytes) {
    machine_fail(machine, ERROR_MEMORY, "cannot allocate %" PRId64 " bytes of workspace", bytes);
}

char *machine_try_allocate(Machine *machine, int64_t bytes) {
    LIST_PUSH(machine->arena, machine->heap, NULL);
    return machine->heap.items[machine->heap.count - 1] = calloc((size_t)bytes + 1, 1);
}

char *machine_allocate(Machine *machine, int64_t bytes) {
    char *memory = machine_try_allocate(machine, bytes);
    if (!memory) fail_to_allocate(machine, bytes);
    return memory;
}

void machine_free(Machine *machine, int count) {
    while (machine->heap.count > count) free(machine->heap.items[--machine->heap.count]);
}

static AtomValue *atom_slot(Machine *machine, const Atom *atom) {
    while (machine->atoms.count <= atom->id)
        LIST_PUSH(machine->arena, machine->atoms, (AtomValue){0});
    return &machine->atoms.items[atom->id];
}

void machine_bind(Machine *machine, Sym variable, int64_t value) {
    const Atom *atom = sym_atom(variable);
    if (value < atom->low || value > atom->high)
        machine_fault(machine, ERROR_VALUE, "an integer is outside the range assumed for it");
    *atom_slot(machine, atom) = (AtomValue){value, ++machine->epoch};
}

int64_t interp_atom(AtomKind kind, int64_t a, int64_t b) {
    switch (kind) {
    case ATOM_MIN: return a < b ? a : b;
    case ATOM_MAX: return a > b ? a : b;
    case ATOM_DIV: return b <= 0 ? 0 : a / b - (a % b < 0);
    case ATOM_SUM: return (int64_t)((uint64_t)a + (uint64_t)b);
    default: return (int64_t)((uint64_t)a * (uint64_t)b);
    }
}

// Atoms share their operands, so without the epoch's memory the work could be exponential.
static int64_t atom_evaluate(Machine *machine, const Atom *atom) {
    AtomValue known = *atom_slot(machine, atom);
    if (atom->kind == ATOM_VARIABLE && known.epoch == 0)
        machine_fault(machine, ERROR_VALUE, "an integer is used before it has a value");
    if (atom->kind == ATOM_VARIABLE || known.epoch == machine->epoch) return known.value;
    int64_t value = interp_atom(atom->kind, machine_evaluate(machine, atom->left),
                                machine_evaluate(machine, atom->right));
    *atom_slot(machine, atom) = (AtomValue){value, machine->epoch};
    return value;
}

int64_t machine_evaluate(Machine *machine, Sym sym) {
    uint64_t sum = (uint64_t)sym->constant;
    for (int t = 0; t < sym->term_count; t++) {
        const Term *term = &sym->terms[t];
        uint64_t product = (uint64_t)term->coefficient;
        for (int i = 0; i < term->degree; i++)
            product *= (uint64_t)atom_evaluate(machine, term->factors[i]);
        sum += product;
    }
    return (int64_t)sum;
}

Tensor tensor_shaped(Machine *machine, DType dtype, const Shape *shape) {
    Tensor tensor; // Zeroing the axes that it lacks would take longer than all the rest.
    tensor.dtype = dtype, tensor.rank = shape->rank, tensor.start = 0;
    tensor.data = tensor.written = NULL, tensor.load = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        tensor.strides[axis] = 0;
        tensor.extents[axis] = machine_evaluate(machine, shape->extents[axis]);
        if (tensor.extents[axis] < 0) machine_fault(machine, ERROR_SHAPE, "an extent is negative");
    }
    return tensor;
}

int64_t tensor_lay_out(Machine *machine, Tensor *tensor, unsigned repeated) {
    int64_t bytes = index_first(tensor).valid ? dtype_bytes(tensor->dtype) : 0;
    tensor->start = 0;
    for (int axis = tensor->rank; axis-- > 0;) {
        bool repeats = repeated >> axis & 1;
        tensor->strides[axis] = repeats ? 0 : bytes;
        if (repeats) continue;
        if (__builtin_mul_overflow(bytes, tensor->extents[axis], &bytes) || bytes >= SIZE_LIMIT)
            machine_fail(machine, ERROR_MEMORY, "this needs 2**47 bytes of workspace or more");
    }
    return bytes;
}

Tensor tensor_keep(const Tensor *tensor, unsigned axes) {
    Tensor kept = *tensor;
    kept.rank = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (!(axes >> axis & 1)) continue;
        kept.extents[kept.rank] = tensor->extents[axis];
        kept.strides[kept.rank++] = tensor->strides[axis];
    }
    return kept;
}

Tensor tensor_distinct(const Tensor *tensor) {
    Tensor distinct = *tensor;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->strides[axis] == 0 && tensor->extents[axis] > 1) distinct.extents[axis] = 1;
    return distinct;
}

unsigned tensor_repeated(const Tensor *tensor) {
    unsigned axes = ~0U << tensor->rank;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->strides[axis] == 0) axes |= 1U << axis;
    return axes;
}

Tensor tensor_reindex(Machine *machine, const Tensor *source, const IndexMap *map) {
    Tensor result = tensor_shaped(machine, source->dtype, &map->shape);
    if (!index_first(&result).valid) return result;
    result.data = source->data;
    result.written = source->written;
    result.load = source->load;
    result.start = source->start;
    for (int axis = 0; axis < map->source_rank; axis++) {
        const AxisMap *from = &map->source[axis];
        int64_t count = from->axis < 0 ? 1 : result.extents[from->axis];
        int64_t step = count == 1 ? 0 : machine_evaluate(machine, from->step);
        int64_t first = machine_evaluate(machine, from->start);
        Int128 last = first + (Int128)step * (count - 1);
        int64_t extent = source->extents[axis];
        if (first < 0 || first >= extent || last < 0 || last >= extent)
            machine_fault(machine, ERROR_BOUNDS, "an index is out of bounds");
        result.start += first * source->strides[axis];
        if (from->axis >= 0) result.strides[from->axis] = step * source->strides[axis];
    }
    return result;
}

Tensor tensor_of_view(Machine *machine, const View *view) {
    const Frame *frame = view->frame;
    const Storage *storage = frame->storage;
    const Tensor *memory = storage->contents
                               ? &(Tensor){.data = (char *)storage->contents,
                                           .extents = {(int64_t)storage_bytes(storage)->constant}}
                               : map_get(&machine->memories, storage);
    Tensor whole = tensor_shaped(machine, frame->dtype, &frame->shape);
    whole.data = memory->data;
    whole.written = memory->written;
    whole.start = memory->start + machine_evaluate(machine, frame->offset);
    for (int axis = 0; axis < whole.rank; axis++)
        whole.strides[axis] = machine_evaluate(machine, frame->strides[axis]);

    Tensor result = tensor_reindex(machine, &whole, &view->map);
    if (!index_first(&result).valid) return result;
    if (storage->kind == STORAGE_LOCAL && !(memory->data && memory->written))
        fail_to_allocate(machine, memory->extents[0]);
    Int128 low = result.start, high = low + dtype_bytes(result.dtype);
    for (int axis = 0; axis < result.rank; axis++) {
        Int128 reach = (Int128)result.strides[axis] * (result.extents[axis] - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    if (low < 0 || high > memory->extents[0])
        machine_fault(machine, ERROR_BOUNDS, "a view reaches outside its storage");
    return result;
}

bool tensor_is_written(const Tensor *tensor, int64_t offset) {
    return !tensor->written ||
           !memchr(tensor->written + offset, false, (size_t)dtype_bytes(tensor->dtype));
}

Index tensor_first_unwritten(const Tensor *tensor) {
    if (!tensor->written) return (Index){0};
    int64_t bytes = dtype_bytes(tensor->dtype), step = tensor_step(tensor);
    Index i = index_first(tensor);
    while (i.valid) {
        const char *marks = tensor->written + tensor_offset(tensor, i.at);
        if (step == bytes && !memchr(marks, false, (size_t)(bytes * index_run(&i, tensor))))
            index_next_run(&i, tensor);
        else if (!memchr(marks, false, (size_t)bytes))
            index_next(&i, tensor);
        else
            break;
    }
    return i;
}

void tensor_copy(const Tensor *to, const Tensor *from) {
    int64_t bytes = dtype_bytes(to->dtype), to_step = tensor_step(to),
            from_step = tensor_step(from);
    bool is_dense = to_step == bytes && from_step == bytes;
    for (Index i = index_first(to); i.valid; index_next_run(&i, to)) {
        int64_t count = index_run(&i, to), offset = tensor_offset(to, i.at);
        size_t piece = (size_t)(is_dense ? count * bytes : bytes);
        const char *source = tensor_at(from, i.at);
        for (int64_t k = 0; k < (is_dense ? 1 : count); k++, offset += to_step) {
            memmove(to->data + offset, source + k * from_step, piece);
            if (to->written) memset(to->written + offset, true, piece);
        }
    }
}

const char *machine_describe(Machine *machine, const View *view, const int64_t *index) {
    const Storage *storage = view->frame->storage;
    Text place = {.arena = machine->arena};
    for (int axis = 0; axis < view->map.source_rank; axis++) {
        const AxisMap *from = &view->map.source[axis];
        int64_t at = machine_evaluate(machine, from->start);
        if (from->axis >= 0) at += machine_evaluate(machine, from->step) * index[from->axis];
        text_print(&place, "%s%" PRId64 "%s", axis ? ", " : "[", at,
                   axis == view->map.source_rank - 1 ? "]" : "");
    }
    if (view->frame == storage->frame)
        return arena_format(machine->arena, "`%s%s`", storage->name, text_string(&place));
    Tensor elements = tensor_of_view(machine, view);
    return arena_format(machine->arena,
                        "element %s of this `%s` view of `%s` (at byte %" PRId64 ")",
                        place.length ? text_string(&place) : "[]", dtype_name(elements.dtype),
                        storage->name, tensor_offset(&elements, index));
}
