// Runs blocks and their statements. A `parallel for` runs in order, which gives the lowest
// iteration's error, as the language asks.
#include "interp/interp.h"

#include "interp/machine.h"

#include <kdsl/abi.h>
#include <string.h>

typedef enum Flow { FLOW_ONWARD, FLOW_BREAK, FLOW_CONTINUE } Flow;

static Flow run_block(Machine *machine, const Block *block);

static Constant scalar_operand(Machine *machine, const Inst *inst, int index) {
    const Tensor *value = tensor_read(machine, inst->operands[index]);
    return element_read(value->dtype, value->data + value->start);
}

// Gives a storage its bytes: a parameter's are `data`, and a local one's are new.
static void open_storage(Machine *machine, const Storage *storage, char *data) {
    Tensor *memory = map_get(&machine->memories, storage);
    if (!memory) {
        memory = NEW(machine->arena, Tensor);
        map_put(machine->arena, &machine->memories, storage, memory);
    }
    Tensor whole = tensor_shaped(machine, storage->frame->dtype, &storage->frame->shape);
    int64_t bytes = tensor_lay_out(machine, &whole, 0);
    int64_t below = 0; // A parameter's strides may leave gaps, and may lead backwards.
    if (bytes && storage->kind != STORAGE_LOCAL) {
        bytes = dtype_bytes(whole.dtype);
        for (int axis = 0; axis < whole.rank; axis++) {
            int64_t reach = machine_evaluate(machine, storage->frame->strides[axis]) *
                            (whole.extents[axis] - 1);
            bytes += reach < 0 ? -reach : reach;
            below += reach < 0 ? -reach : 0;
        }
    }
    *memory =
        (Tensor){.dtype = DTYPE_U8, .rank = 1, .extents = {bytes}, .strides = {1}, .start = below};
    memory->data = below ? data - below : data;
    if (storage->kind == STORAGE_OUT) memory->written = machine_allocate(machine, bytes);
    if (storage->kind != STORAGE_LOCAL) return;
    // As in compiled code, a lack of memory matters only if the storage is used.
    memory->data = machine_try_allocate(machine, bytes);
    memory->written = machine_try_allocate(machine, bytes);
}

// Fails, saying `why`, at the first element of `storage` that was never written.
static Tensor require_whole(Machine *machine, const Storage *storage, const char *why) {
    const View *view = view_whole(storage);
    Tensor whole = tensor_of_view(machine, view);
    Index i = tensor_first_unwritten(&whole);
    if (i.valid)
        machine_fail(machine, ERROR_UNINIT, "%s %s", machine_describe(machine, view, i.at), why);
    return whole;
}

static void put(const Tensor *place, const int64_t *index, const char *element) {
    int64_t offset = tensor_offset(place, index);
    size_t bytes = (size_t)dtype_bytes(place->dtype);
    memmove(place->data + offset, element, bytes);
    if (place->dtype == DTYPE_BOOL) place->data[offset] = (char)(*element != 0);
    if (place->written) memset(place->written + offset, true, bytes);
}

static void show(Machine *machine, const Inst *inst, const Tensor *elements) {
    if (machine->witness)
        machine->witness->see(machine->witness, inst, elements->rank, elements->extents);
}

static void compute(Machine *machine, const Inst *inst) {
    value_compute(machine, inst);
    if (!machine->witness) return;
    bool reduces = op_info(inst->op)->op_class == CLASS_REDUCTION;
    Tensor elements = machine->values[(reduces ? inst->operands[0] : inst)->id];
    if (inst->op == OP_LOAD && index_first(&elements).valid) elements = tensor_distinct(&elements);
    show(machine, inst, &elements);
}

static void store(Machine *machine, const Inst *inst) {
    const Tensor *value = tensor_read(machine, inst->operands[0]);
    Tensor place = tensor_of_view(machine, inst->view);
    value_match(machine, value, &place);
    show(machine, inst, &place);
    if (place.dtype != DTYPE_BOOL)
        tensor_copy(&place, value);
    else
        for (Index i = index_first(&place); i.valid; index_next(&i, &place))
            put(&place, i.at, tensor_at(value, i.at));
}

// Combines an element of storage with a term, in the term's dtype.
static void update(Machine *machine, Op combine, DType stored, char *element, DType dtype,
                   const char *term) {
    Run runs[2];
    run_read(&runs[0], 1, stored, element, 0);
    run_read(&runs[1], 1, dtype, term, 0);
    if (stored != dtype) runs->at[0] = constant_convert(runs->at[0], dtype);
    if (!run_apply(combine, dtype, runs, 2))
        machine_fault(machine, ERROR_TYPE, "an operation has the wrong dtype");
    if (stored != dtype) runs->at[0] = constant_convert(runs->at[0], dtype);
    run_write(runs, stored, element, 0);
}

static void scatter(Machine *machine, const Inst *inst) {
    const Tensor *value = tensor_read(machine, inst->operands[0]);
    Tensor place = tensor_of_view(machine, inst->view);
    Tensor selection = value_selection(machine, inst, &place);
    value_match(machine, value, &selection);
    show(machine, inst, &selection);
    for (Index i = index_first(&selection); i.valid; index_next(&i, &selection)) {
        int64_t to[MAX_RANK];
        value_select(machine, inst, &place, &selection, i.at, to);
        if (inst->combine == OP_NONE)
            put(&place, to, tensor_at(value, i.at));
        else if (tensor_is_written(&place, tensor_offset(&place, to)))
            update(machine, inst->combine, place.dtype, tensor_at(&place, to), value->dtype,
                   tensor_at(value, i.at));
        else
            machine_fail(machine, ERROR_UNINIT, "%s is read before it is written",
                         machine_describe(machine, inst->view, to));
    }
}

// An operand as compiled code writes it in a message.
static const char *spell(Machine *machine, const Inst *inst, int index) {
    Constant value = scalar_operand(machine, inst, index);
    if (value.kind == KIND_INTEGER) return constant_format(machine->arena, value);
    return kdsl_rt_spell(arena_allocate(machine->arena, KDSL_RT_SPELLING_BYTES),
                         inst->operands[index]->dtype, constant_convert(value, DTYPE_F64).real);
}

static void check(Machine *machine, const Inst *inst) {
    if (scalar_operand(machine, inst, 0).integer) return;
    Text message = {.arena = machine->arena};
    text_print(&message, "%s", inst->texts[0]);
    for (int i = 1; i < inst->operand_count; i++)
        text_print(&message, "%s%s", spell(machine, inst, i), inst->texts[i]);
    machine_fail(machine, inst->error, "%s", text_string(&message));
}

static void print(Machine *machine, const Inst *inst) {
    int64_t bytes = (int64_t)sizeof(kdsl_rt_item) * inst->item_count;
    kdsl_rt_item *items = (void *)machine_allocate(machine, bytes);
    for (int i = 0; i < inst->item_count; i++) {
        const Storage *storage = inst->items[i].storage;
        items[i] = (kdsl_rt_item){.data = inst->items[i].text, .rank = -1};
        if (!storage) continue;
        Tensor whole = require_whole(machine, storage, "is read before it is written");
        items[i] = (kdsl_rt_item){.data = whole.data, .dtype = whole.dtype, .rank = whole.rank};
        memcpy(items[i].shape, whole.extents, sizeof items[i].shape);
    }
    kdsl_rt_print(items, inst->item_count);
}

static void run_for(Machine *machine, const Inst *inst) {
    int64_t count = machine_evaluate(machine, inst->count);
    for (int64_t i = 0; i < count; i++) {
        machine_bind(machine, inst->sym, i);
        if (run_block(machine, inst->body) == FLOW_BREAK) break;
    }
}

static Flow run_inst(Machine *machine, const Inst *inst) {
    machine->span = inst->span;
    switch (inst->op) {
    case OP_BIND:
        machine_bind(machine, inst->sym, (int64_t)scalar_operand(machine, inst, 0).integer);
        break;
    case OP_ALLOCATE: open_storage(machine, inst->storage, NULL); break;
    case OP_STORE: store(machine, inst); break;
    case OP_SCATTER: scatter(machine, inst); break;
    case OP_CHECK: check(machine, inst); break;
    case OP_PRINT: print(machine, inst); break;
    case OP_FOR: run_for(machine, inst); break;
    case OP_LOOP:
        while (run_block(machine, inst->body) != FLOW_BREAK) continue;
        break;
    case OP_IF:
        return run_block(machine,
                         scalar_operand(machine, inst, 0).integer ? inst->body : inst->otherwise);
    case OP_BREAK: return FLOW_BREAK;
    case OP_CONTINUE: return FLOW_CONTINUE;
    default: compute(machine, inst);
    }
    return FLOW_ONWARD;
}

static Flow run_insts(Machine *machine, const Block *block) {
    BLOCK_EACH (inst, block) {
        Flow flow = run_inst(machine, inst);
        if (flow != FLOW_ONWARD) return flow;
    }
    return FLOW_ONWARD;
}

static Flow run_block(Machine *machine, const Block *block) {
    int height = machine->heap.count;
    Flow flow = run_insts(machine, block);
    machine_free(machine, height);
    return flow;
}

static void run_body(Machine *machine) {
    const Function *kernel = machine->kernel;
    LIST_EACH (parameter, kernel->parameters) {
        machine->span = parameter->span;
        if (parameter->kind == PARAMETER_TENSOR)
            open_storage(machine, parameter->storage,
                         machine->arguments[parameter - kernel->parameters.items]);
    }
    run_block(machine, kernel->body);
    LIST_EACH (parameter, kernel->parameters) {
        machine->span = parameter->span;
        if (parameter->kind == PARAMETER_TENSOR)
            require_whole(machine, parameter->storage, "is never written");
    }
}

static void write_extents(Machine *machine, int64_t *extents) {
    LIST_EACH (parameter, machine->kernel->parameters) {
        if (parameter->kind != PARAMETER_TENSOR) continue;
        const Shape *shape = &parameter->storage->frame->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            *extents++ = machine_evaluate(machine, shape->extents[axis]);
    }
}

// Runs the entry block, whose values last to the end, and then the body unless `only_entry`.
static kdsl_status run(Machine *machine, bool only_entry, int64_t *extents) {
    if (!setjmp(machine->failure)) {
        run_insts(machine, machine->kernel->entry);
        if (only_entry)
            write_extents(machine, extents);
        else
            run_body(machine);
    }
    machine_free(machine, 0);
    return machine->status;
}

static void count_uses(Inst *inst, void *uses) {
    for (int i = 0; i < inst->operand_count; i++) ((int *)uses)[inst->operands[i]->id]++;
}

static Machine *machine_new(Arena *arena, const Function *kernel, void *const *arguments) {
    int *uses = NEW_ARRAY(arena, int, kernel->inst_count);
    block_walk(kernel->body, count_uses, uses);
    return MAKE(arena, Machine, .arena = arena, .kernel = kernel, .arguments = arguments,
                .uses = uses, .values = NEW_ARRAY(arena, Tensor, kernel->inst_count), .epoch = 1);
}

kdsl_status interp_watch(Arena *arena, const Function *kernel, void *const *arguments,
                         Witness *witness) {
    Machine *machine = machine_new(arena, kernel, arguments);
    machine->witness = witness;
    return run(machine, false, NULL);
}

kdsl_status interp_call(Arena *arena, const Function *kernel, void *const *arguments) {
    return interp_watch(arena, kernel, arguments, NULL);
}

kdsl_status interp_extents(Arena *arena, const Function *kernel, void *const *arguments,
                           int64_t *extents) {
    return run(machine_new(arena, kernel, arguments), true, extents);
}
