// The interpreter's state, and the strided tensors that hold both its values and its storage.
#pragma once

#include "interp/element.h"
#include "interp/interp.h"

// Element `i` lies at `data + tensor_offset(tensor, i)`. A stride of 0 repeats an element, so a
// broadcast costs no memory.
typedef struct Tensor {
    DType dtype;
    int rank;
    int64_t extents[MAX_RANK], strides[MAX_RANK];
    int64_t start;
    char *data;
    char *written;    // For each byte of `data`, whether it has a value; NULL if all do.
    const Inst *load; // For a value with unwritten bytes, where they were copied from storage.
    char cell[sizeof(Int128)]; // Where a scalar in `Machine.values` may keep its bytes.
} Tensor;

// Steps through a tensor in row-major order:
// `for (Index i = index_first(t); i.valid; index_next(&i, t))`.
typedef struct Index {
    int64_t at[MAX_RANK];
    bool valid;
} Index;

static inline Index index_first(const Tensor *tensor) {
    Index index = {.valid = true};
    for (int axis = 0; axis < tensor->rank; axis++) index.valid &= tensor->extents[axis] > 0;
    return index;
}

static inline void index_next(Index *index, const Tensor *tensor) {
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (++index->at[axis] < tensor->extents[axis]) return;
        index->at[axis] = 0;
    }
    index->valid = false;
}

// A tensor of rank 0 has its one element at every index.
static inline int64_t tensor_offset(const Tensor *tensor, const int64_t *index) {
    int64_t offset = tensor->start;
    for (int axis = 0; axis < tensor->rank; axis++) offset += index[axis] * tensor->strides[axis];
    return offset;
}

static inline char *tensor_at(const Tensor *tensor, const int64_t *index) {
    return tensor->data + tensor_offset(tensor, index);
}

// The bytes from one element to the next along the last axis.
static inline int64_t tensor_step(const Tensor *tensor) {
    return tensor->rank ? tensor->strides[tensor->rank - 1] : 0;
}

// How many elements from `index` on make one run, which stays in a row.
static inline int index_run(const Index *index, const Tensor *tensor) {
    int64_t left =
        tensor->rank ? tensor->extents[tensor->rank - 1] - index->at[tensor->rank - 1] : 1;
    return left < RUN_LENGTH ? (int)left : RUN_LENGTH;
}

static inline void index_next_run(Index *index, const Tensor *tensor) {
    if (tensor->rank) index->at[tensor->rank - 1] += RUN_LENGTH - 1;
    index_next(index, tensor);
}

// A variable's value, or what a compound atom came to in some epoch.
typedef struct AtomValue {
    int64_t value;
    uint64_t epoch;
} AtomValue;

typedef struct Machine {
    Arena *arena;
    const Function *kernel;
    void *const *arguments;
    Tensor *values;        // By instruction id.
    int *uses;             // Likewise.
    Map memories;          // From each live `Storage` to a tensor of its bytes.
    LIST(AtomValue) atoms; // By atom id.
    uint64_t epoch;        // Counts the changes to variables.
    LIST(void *) heap;     // A stack, which each block leaves as it found it.
    Span span;             // Of the instruction that is running.
    Witness *witness;      // Or NULL.
    kdsl_status status;
    jmp_buf failure;
} Machine;

// Ends the run with an error at `machine->span`.
_Noreturn void machine_fail(Machine *machine, ErrorClass error, const char *format, ...)
    PRINTF_LIKE(3, 4);
// The same, where the IR breaks a rule that the checker should have enforced.
_Noreturn void machine_fault(Machine *machine, ErrorClass error, const char *what);

// Zeroed bytes that last until `machine_free` goes back to a lower `heap.count`.
char *machine_allocate(Machine *machine, int64_t bytes);
char *machine_try_allocate(Machine *machine, int64_t bytes); // Gives NULL rather than failing.
void machine_free(Machine *machine, int count);

void machine_bind(Machine *machine, Sym variable, int64_t value);
int64_t machine_evaluate(Machine *machine, Sym sym);

// A tensor with extents but no elements yet.
Tensor tensor_shaped(Machine *machine, DType dtype, const Shape *shape);
// Gives it row-major strides, in which each axis of the bit set `repeated` is one element, and
// returns the bytes that it then takes.
int64_t tensor_lay_out(Machine *machine, Tensor *tensor, unsigned repeated);
// The same elements with only the axes of a bit set, at index 0 on the others.
Tensor tensor_keep(const Tensor *tensor, unsigned axes);
// The same elements with each repeated axis cut to one element, at most.
Tensor tensor_distinct(const Tensor *tensor);
// The bit set of the axes along which it repeats one element.
unsigned tensor_repeated(const Tensor *tensor);
// Each fails unless every element that it reaches is inside its source.
Tensor tensor_reindex(Machine *machine, const Tensor *source, const IndexMap *map);
Tensor tensor_of_view(Machine *machine, const View *view);

// Whether every byte of the element at `offset` has a value.
bool tensor_is_written(const Tensor *tensor, int64_t offset);
// The first element of which some byte has none; not `valid` if there is no such element.
Index tensor_first_unwritten(const Tensor *tensor);
// Copies the bytes of each element of `to` from `from`, and marks them as written.
void tensor_copy(const Tensor *to, const Tensor *from);
// Names, for a message, the element of `view` at `index`: "`t[0, 16]`".
const char *machine_describe(Machine *machine, const View *view, const int64_t *index);

// The value of an operand, all of whose elements are about to be read.
const Tensor *tensor_read(Machine *machine, const Inst *inst);
// Runs an instruction that has a value, and keeps that in `machine->values`.
void value_compute(Machine *machine, const Inst *inst);

// For `gather` and `scatter`: the shape of what their indices select from `source`, and the index
// `selected` in `source` of the element at `index` in that shape.
Tensor value_selection(Machine *machine, const Inst *inst, const Tensor *source);
void value_select(Machine *machine, const Inst *inst, const Tensor *source, const Tensor *selection,
                  const int64_t *index, int64_t *selected);
// Fails unless `value` has the extents of `shape`, or rank 0.
void value_match(Machine *machine, const Tensor *value, const Tensor *shape);

// Fills `result`, which is dense and zeroed, with the value of a `routine`, and returns it.
Tensor routine_compute(Machine *machine, const Inst *inst, Tensor result);
