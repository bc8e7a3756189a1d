// What each of the library's routines means, in the plainest terms. The interpreter goes by this,
// and never by the library's own code.
#include "interp/machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct Entry {
    Constant value;
    int64_t place;
    int direction;
} Entry;

static int compare_values(Constant a, Constant b) {
    if (a.kind != KIND_FLOAT) return (a.integer > b.integer) - (a.integer < b.integer);
    if (isnan(a.real) || isnan(b.real)) return !isnan(b.real) - !isnan(a.real);
    return (a.real > b.real) - (a.real < b.real);
}

static int compare_entries(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    int order = a->direction * compare_values(a->value, b->value);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

// `sort_rows` gives the first elements of the stable order, and `order_rows` their places.
static void sort_row(Machine *machine, const Inst *inst, const Tensor *row, const Tensor *result) {
    int64_t count = row->extents[0];
    Entry *entries = (void *)machine_allocate(machine, count * (int64_t)sizeof(Entry));
    for (int64_t i = 0; i < count; i++)
        entries[i] =
            (Entry){element_read(row->dtype, tensor_at(row, &i)), i, inst->variant ? -1 : 1};
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    bool gives_values = !strcmp(inst->callee->name, "sort_rows");
    for (int64_t i = 0; i < result->extents[0]; i++) {
        const int64_t *place = &entries[i].place;
        memcpy(tensor_at(result, &i), gives_values ? tensor_at(row, place) : (const char *)place,
               (size_t)dtype_bytes(result->dtype));
    }
}

// `count_places` gives how many elements of a mask are true, and `list_places` where they are.
static void find_places(const Inst *inst, const Tensor *row, const Tensor *result) {
    bool lists = !strcmp(inst->callee->name, "list_places");
    int64_t count = 0;
    for (int64_t i = 0; i < row->extents[0]; i++) {
        if (!*tensor_at(row, &i)) continue;
        if (lists) element_write(result->dtype, tensor_at(result, &count), constant_integer(i));
        count++;
    }
    if (!lists) element_write(result->dtype, result->data + result->start, constant_integer(count));
}

Tensor routine_compute(Machine *machine, const Inst *inst, Tensor result) {
    const Tensor *operand = tensor_read(machine, inst->operands[0]);
    if (!index_first(&result).valid) return result;
    unsigned last = 1U << (operand->rank - 1);
    Tensor sources = tensor_keep(operand, ~last), targets = tensor_keep(&result, ~last);
    Tensor from = tensor_keep(operand, last), to = tensor_keep(&result, last);
    int height = machine->heap.count;
    for (Index i = index_first(&targets); i.valid; index_next(&i, &targets)) {
        from.start = tensor_offset(&sources, i.at), to.start = tensor_offset(&targets, i.at);
        if (operand->dtype == DTYPE_BOOL)
            find_places(inst, &from, &to);
        else
            sort_row(machine, inst, &from, &to);
        machine_free(machine, height);
    }
    return result;
}
