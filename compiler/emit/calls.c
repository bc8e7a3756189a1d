// Code that reports to the runtime: failed checks, the checks of a kernel's pointers, and `print`.
// A check becomes a branch that is marked unlikely, with its message as a format:
//
//     if not %7 { kdsl_rt_fail(bounds, "k.kdsl:3:9: error[bounds]: index %lld is ...", %5); fail }
#include "emit/gpu.h"

#include <kdsl/abi.h>

static void append_literally(Text *format, const char *text) {
    for (; *text; text++) text_print(format, *text == '%' ? "%c%%" : "%c", *text);
}

// Appends the conversion that prints `value`, and returns it as that conversion takes it.
static LoopInst *append_value(LoopBuilder *builder, Text *format, LoopInst *value) {
    DType dtype = value->type.dtype;
    if (dtype_kind(dtype) == KIND_INTEGER) {
        text_print(format, "%%%s", dtype == DTYPE_U64 ? "llu" : "lld");
        return loop_convert(builder, value, dtype == DTYPE_U64 ? dtype : DTYPE_I64);
    }
    text_print(format, "%%s");
    LoopInst *text = loop_slot(builder, KDSL_RT_SPELLING_BYTES),
             *kind = loop_integer(builder, dtype);
    return loop_call(builder, "kdsl_rt_spell", LOOP_POINTER, 3,
                     (LoopInst *[]){text, kind, loop_convert(builder, value, DTYPE_F64)});
}

static void open_failure(LoopBuilder *builder, LoopInst *unless) {
    loop_open_if(builder, loop_compute(builder, OP_NOT, DTYPE_BOOL, 1, &unless))->unlikely = true;
}

// Fills in the first two of `arguments`. The others are those of the format.
static void close_failure(LoopBuilder *builder, ErrorClass error, const char *format, int count,
                          LoopInst **arguments) {
    LoopType status = loop_type(DTYPE_I32, 1);
    arguments[0] = loop_constant(builder, status, constant_integer(error));
    arguments[1] = loop_string(builder, format);
    loop_call(builder, "kdsl_rt_fail", status, count, arguments)->number = 2;
    LOOP_APPEND(builder, LOOP_FAIL, LOOP_VOID, arguments[0]);
    loop_close(builder);
}

static void fail_unless(Emitter *emitter, LoopInst *condition, ErrorClass error, Span span,
                        const char *const *texts, int value_count, LoopInst *const *values) {
    LoopBuilder *builder = &emitter->builder;
    open_failure(builder, condition);
    LoopInst **arguments = NEW_ARRAY(builder->arena, LoopInst *, value_count + 2);
    Text format = {.arena = builder->arena};
    append_literally(&format, diagnostic_prefix(builder->arena, error, span));
    for (int i = 0; i <= value_count; i++) {
        append_literally(&format, texts[i]);
        if (i < value_count) arguments[i + 2] = append_value(builder, &format, values[i]);
    }
    close_failure(builder, error, text_string(&format), value_count + 2, arguments);
}

void emit_failure(Emitter *emitter, const Action *check, LoopInst *condition,
                  LoopInst *const *values) {
    fail_unless(emitter, condition, check->source->error, check->span, check->source->texts,
                check->values.count - 1, values);
}

void emit_runtime_call(Emitter *emitter, const char *name, int count, LoopInst *const *arguments) {
    LoopBuilder *builder = &emitter->builder;
    LoopType type = loop_type(DTYPE_I32, 1);
    LoopInst *status = loop_call(builder, name, type, count, arguments);
    open_failure(builder, emit_with(builder, OP_EQ, status, KDSL_OK));
    LOOP_APPEND(builder, LOOP_FAIL, LOOP_VOID, status);
    loop_close(builder);
}

void emit_check(Emitter *emitter, const Action *check) {
    LoopInst **values = NEW_ARRAY(emitter->graph->arena, LoopInst *, check->values.count);
    for (int i = 0; i < check->values.count; i++)
        values[i] = emit_scalar(emitter, check->values.items[i]);
    emit_failure(emitter, check, values[0], values + 1);
}

// Where a tensor parameter lies.
typedef struct Bytes {
    const Parameter *parameter;
    LoopInst *begin, *end, *empty;
} Bytes;

#define OVERLAP_MESSAGE "`%s` is written, so it may not overlap `%s`"

static LoopInst *lie_apart(LoopBuilder *builder, const Bytes *output, const Bytes *other) {
    LoopInst *apart = loop_binary(builder, OP_LE, output->end, other->begin);
    apart =
        loop_binary(builder, OP_OR, apart, loop_binary(builder, OP_LE, other->end, output->begin));
    return loop_binary(builder, OP_OR, apart,
                       loop_binary(builder, OP_OR, output->empty, other->empty));
}

static void check_apart(Emitter *emitter, const Bytes *output, const Bytes *other) {
    LoopBuilder *builder = &emitter->builder;
    const char *text = arena_format(builder->arena, OVERLAP_MESSAGE, output->parameter->name,
                                    other->parameter->name);
    fail_unless(emitter, lie_apart(builder, output, other), ERROR_ALIAS, output->parameter->span,
                &text, 0, NULL);
}

// With more pairs than this, the tensors go in a table with these words in each row.
enum { MOST_PAIRS_IN_LINE = 64 };
enum { ROW_BEGIN, ROW_END, ROW_NAME, ROW_PREFIX, ROW_WORDS, ROW_BYTES = 8 * ROW_WORDS };

static Bytes load_row(LoopBuilder *builder, LoopInst *table, LoopInst *offset, LoopInst **words) {
    LoopInst *row = loop_offset(builder, table, offset);
    for (int i = 0; i < ROW_WORDS; i++)
        words[i] = loop_load(builder, i < ROW_NAME ? loop_type(DTYPE_U64, 1) : LOOP_POINTER,
                             loop_advance(builder, row, 8L * i), NULL, false);
    return (Bytes){NULL, words[ROW_BEGIN], words[ROW_END],
                   loop_binary(builder, OP_EQ, words[ROW_BEGIN], words[ROW_END])};
}

// Loops over the pairs, so that the code is not quadratic. The inputs have the first rows, and each
// output is compared with the rows before its own.
static void check_table(LoopBuilder *builder, const Bytes *tensors, int count, int inputs) {
    LoopInst *table = loop_slot(builder, (int64_t)count * ROW_BYTES);
    int64_t next_rows[2] = {0, inputs};
    for (const Bytes *tensor = tensors; tensor < tensors + count; tensor++) {
        const Parameter *parameter = tensor->parameter;
        int64_t row = next_rows[parameter->storage->kind != STORAGE_IN]++;
        const char *prefix = diagnostic_prefix(builder->arena, ERROR_ALIAS, parameter->span);
        LoopInst *words[] = {tensor->begin, tensor->end, loop_string(builder, parameter->name),
                             loop_string(builder, prefix)};
        for (int i = 0; i < ROW_WORDS; i++)
            loop_store(builder, loop_advance(builder, table, (row * ROW_BYTES) + (8L * i)),
                       words[i], NULL);
    }
    LoopInst *step = loop_integer(builder, ROW_BYTES), *own[ROW_WORDS], *others[ROW_WORDS];
    LoopInst *at = loop_open_for(builder, loop_integer(builder, (int64_t)inputs * ROW_BYTES),
                                 loop_integer(builder, (int64_t)count * ROW_BYTES), step);
    Bytes output = load_row(builder, table, at, own);
    at = loop_open_for(builder, loop_integer(builder, 0), at, step);
    Bytes other = load_row(builder, table, at, others);
    open_failure(builder, lie_apart(builder, &output, &other));
    LoopInst *arguments[] = {NULL, NULL, own[ROW_PREFIX], own[ROW_NAME], others[ROW_NAME]};
    close_failure(builder, ERROR_ALIAS, "%s" OVERLAP_MESSAGE, COUNT_OF(arguments), arguments);
    loop_close(builder);
    loop_close(builder);
}

static void store_word(LoopBuilder *builder, LoopInst *table, size_t offset, LoopInst *word) {
    loop_store(builder, loop_advance(builder, table, (int64_t)offset), word, NULL);
}

// Fills in a `kdsl_rt_tensor`. A dense one is described as a single row.
static void describe_tensor(Emitter *emitter, const Parameter *parameter, LoopInst *row) {
    LoopBuilder *builder = &emitter->builder;
    const Storage *storage = parameter->storage;
    Shape shape = storage->frame->shape;
    bool has_strides = parameter->is_strided && shape.rank;
    if (!has_strides) shape = (Shape){1, {shape_size(emitter->graph->syms, &shape)}};
    size_t bytes = sizeof(int64_t) * (size_t)shape.rank;
    LoopInst *axes = loop_slot(builder, 2 * (int64_t)bytes);
    LoopInst *strides = loop_advance(builder, axes, (int64_t)bytes);
    for (int axis = 0; axis < shape.rank; axis++) {
        size_t at = sizeof(int64_t) * (size_t)axis;
        store_word(builder, axes, at, emit_sym(emitter, shape.extents[axis]));
        if (has_strides)
            store_word(builder, strides, at, emit_sym(emitter, storage_stride(storage, axis)));
    }
    Position position = span_position(parameter->span);
    const char *location = arena_format(builder->arena, "%s:%d:%d", parameter->span.source->path,
                                        position.line, position.column);
    LoopInst *fields[] = {loop_string(builder, parameter->name),
                          loop_string(builder, location),
                          map_get(&emitter->pointers, storage),
                          axes,
                          has_strides ? strides : loop_integer(builder, 0),
                          loop_integer(builder, shape.rank),
                          loop_integer(builder, dtype_bytes(parameter->dtype)),
                          loop_integer(builder, storage->kind != STORAGE_IN)};
    for (int i = 0; i < COUNT_OF(fields); i++)
        store_word(builder, row, sizeof(int64_t) * (size_t)i, fields[i]);
}

// With strides, tensors may interleave. Telling that from an overlap is left to the runtime.
static void check_in_runtime(Emitter *emitter, const Function *kernel) {
    LoopBuilder *builder = &emitter->builder;
    int64_t count = 0, row = 0, bytes = sizeof(kdsl_rt_tensor);
    LIST_EACH (parameter, kernel->parameters) count += parameter->kind == PARAMETER_TENSOR;
    LoopInst *table = loop_slot(builder, count * bytes);
    LIST_EACH (parameter, kernel->parameters)
        if (parameter->kind == PARAMETER_TENSOR)
            describe_tensor(emitter, parameter, loop_advance(builder, table, row++ * bytes));
    emit_runtime_call(emitter, "kdsl_rt_check_tensors", INSTS(table, loop_integer(builder, count)));
}

// With pointers of 32 bits, the offsets in a tensor that is too long would wrap.
static void check_reach(Emitter *emitter, const Bytes *bytes) {
    LoopBuilder *builder = &emitter->builder;
    int bits = emitter->target->address_bits;
    if ((int64_t)1 << bits >= SIZE_LIMIT) return;

    const char *text =
        arena_format(builder->arena, "`%s` does not fit in an address space of 2**%d bytes",
                     bytes->parameter->name, bits);
    fail_unless(emitter, emit_with(builder, OP_LT, bytes->end, (int64_t)1 << bits), ERROR_ARGUMENT,
                bytes->parameter->span, &text, 0, NULL);
}

static void check_dense(Emitter *emitter, const Function *kernel) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *zero = loop_constant(builder, loop_type(DTYPE_U64, 1), constant_integer(0));
    LIST(Bytes) tensors = {0};
    int inputs = 0;
    int64_t pairs = 0;
    LIST_EACH (parameter, kernel->parameters) {
        if (parameter->kind != PARAMETER_TENSOR) continue;
        LoopInst *size =
            loop_convert(builder, emit_sym(emitter, storage_bytes(parameter->storage)), DTYPE_U64);
        Bytes bytes = {parameter, .begin = loop_address(
                                      builder, map_get(&emitter->pointers, parameter->storage))};
        bytes.end = loop_binary(builder, OP_ADD, bytes.begin, size);
        bytes.empty = loop_binary(builder, OP_EQ, size, zero);
        const char *text = arena_format(builder->arena, "`%s` is a null pointer, but has elements",
                                        parameter->name);
        LoopInst *present = loop_binary(builder, OP_NE, bytes.begin, zero);
        fail_unless(emitter, loop_binary(builder, OP_OR, present, bytes.empty), ERROR_ARGUMENT,
                    parameter->span, &text, 0, NULL);
        check_reach(emitter, &bytes);
        bool is_input = parameter->storage->kind == STORAGE_IN;
        pairs += is_input ? tensors.count - inputs : tensors.count;
        inputs += is_input;
        LIST_PUSH(builder->arena, tensors, bytes);
    }
    if (pairs > MOST_PAIRS_IN_LINE) {
        check_table(builder, tensors.items, tensors.count, inputs);
        return;
    }
    LIST_EACH (output, tensors) {
        if (output->parameter->storage->kind == STORAGE_IN) continue;
        LIST_EACH (other, tensors)
            if (other < output || other->parameter->storage->kind == STORAGE_IN)
                check_apart(emitter, output, other);
    }
}

// A GPU cannot reach an element that is not aligned.
static void check_aligned(Emitter *emitter, const Parameter *parameter) {
    LoopBuilder *builder = &emitter->builder;
    int bytes = dtype_bytes(dtype_component(parameter->dtype));
    LoopInst *address = loop_address(builder, emit_pointer(emitter, parameter->storage));
    LoopInst *rest = emit_with(builder, OP_MOD, address, bytes);
    const char *text =
        arena_format(builder->arena, "on a GPU, the address of `%s` must be a multiple of %d",
                     parameter->name, bytes);
    if (bytes > 1)
        fail_unless(emitter, emit_with(builder, OP_EQ, rest, 0), ERROR_ARGUMENT, parameter->span,
                    &text, 0, NULL);
}

void emit_pointer_checks(Emitter *emitter, const Function *kernel) {
    bool has_strides = false;
    LIST_EACH (parameter, kernel->parameters) has_strides |= parameter->kind == PARAMETER_STRIDE;
    (has_strides ? check_in_runtime : check_dense)(emitter, kernel);
    LIST_EACH (parameter, kernel->parameters)
        if (emitter->target->gpu && parameter->kind == PARAMETER_TENSOR)
            check_aligned(emitter, parameter);
}

void emit_print(Emitter *emitter, const Action *action) {
    LoopBuilder *builder = &emitter->builder;
    const Inst *print = action->source;
    LoopInst *items = map_get(&emitter->pointers, action->storage);
    for (int i = 0; i < print->item_count; i++) {
        const PrintItem *item = &print->items[i];
        const Frame *frame = item->storage ? item->storage->frame : NULL;
        LoopInst *fields[3 + MAX_RANK] = {frame ? map_get(&emitter->pointers, item->storage)
                                                : loop_string(builder, item->text)};
        if (emitter->call && frame && !frame->shape.rank)
            fields[0] = host_reach(emitter, item->storage, fields[0], dtype_bytes(frame->dtype));
        int count = 1;
        fields[count++] = loop_integer(builder, frame ? frame->dtype : 0);
        fields[count++] = loop_integer(builder, frame ? frame->shape.rank : -1);
        for (int d = 0; frame && d < frame->shape.rank; d++)
            fields[count++] = emit_sym(emitter, frame->shape.extents[d]);
        for (int f = 0; f < count; f++)
            loop_store(builder,
                       loop_advance(builder, items,
                                    (int64_t)(sizeof(kdsl_rt_item) * (size_t)i +
                                              sizeof(int64_t) * (size_t)f)),
                       fields[f], NULL);
    }
    LoopInst *count = loop_integer(builder, print->item_count);
    if (emitter->call)
        emit_runtime_call(emitter, "kdsl_rt_cuda_print", INSTS(emitter->call, items, count));
    else
        loop_call(builder, "kdsl_rt_print", LOOP_VOID, INSTS(items, count));
}
