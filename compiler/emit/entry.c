// A function for the GPU, and its launch. Whatever it needs of the host's becomes a parameter, as
// it is first asked for. So what is the same for all threads is computed once, by the host.
#include "emit/gpu.h"

#include <ctype.h>

// The driver takes 4096 bytes of parameters. The last may point to the rest, in workspace.
enum { WORD = sizeof(uint64_t), MOST_DIRECT = (4096 / WORD) - 1 };

Emitter *entry_open(Emitter *host, const char *name, int most_threads) {
    Arena *arena = host->graph->arena;
    Emitter *gpu =
        MAKE(arena, Emitter, loop_begin(arena, host->builder.span), host->graph, host->target->gpu,
             .strict_fp = host->strict_fp, .entry = MAKE(arena, Entry, host));
    // Profilers show the name. The prefix keeps it from being one of PTX's own.
    char *word = arena_format(arena, "kdsl_%s_%s", host->name, name);
    for (char *c = word; *c; c++)
        if (!isalnum((unsigned char)*c)) *c = '_';
    gpu->builder.function->name = word;
    gpu->builder.function->most_threads = most_threads;
    return gpu;
}

// Other launches put them there, since a captured copy would read the host's stack too late.
static LoopInst *send_words(Emitter *host, LoopInst *const *words, int count) {
    LoopBuilder *builder = &host->builder;
    LoopInst *memory =
        host_allocate(host, loop_integer(builder, (int64_t)count * WORD), builder->span);
    LoopInst *one = loop_integer(builder, 1);
    for (int64_t sent = 0; sent < count;) {
        Emitter *gpu = entry_open(host, "parameters", 1);
        LoopInst *first = entry_capture(gpu, memory);
        for (; sent < count && gpu->entry->words.count < MOST_DIRECT; sent++)
            loop_store(&gpu->builder, loop_advance(&gpu->builder, first, sent * WORD),
                       entry_capture(gpu, words[sent]), NULL);
        entry_close(gpu, one, one, loop_integer(builder, 0));
    }
    return memory;
}

void entry_close(Emitter *gpu, LoopInst *blocks, LoopInst *threads, LoopInst *shared_bytes) {
    Entry *entry = gpu->entry;
    Emitter *host = entry->host;
    LoopBuilder *builder = &host->builder;
    int depth = host->depth;
    loop_open_scope(builder);
    if (entry->rest)
        LIST_PUSH(builder->arena, entry->words,
                  send_words(host, entry->far.items, entry->far.count));
    int count = entry->words.count;
    LoopInst *words = loop_slot(builder, (count + 1L) * WORD);
    for (int64_t i = 0; i < count; i++)
        loop_store(builder, loop_advance(builder, words, i * WORD), entry->words.items[i], NULL);
    LoopInst *function = loop_append(builder, LOOP_ENTRY, LOOP_POINTER, 0, NULL);
    function->entry = gpu->builder.function;
    emit_runtime_call(host, "kdsl_rt_cuda_launch",
                      INSTS(host->call, function, blocks, threads, shared_bytes, words,
                            loop_integer(builder, count)));
    loop_close(builder);
    host->depth = depth;
}

// One of the host's words, as the entry has it: a parameter, or else at a place in the `rest`.
typedef struct Capture {
    LoopType type;
    LoopInst *parameter;
    int64_t place;
} Capture;

static Capture *add_capture(Emitter *gpu, LoopInst *word) {
    Entry *entry = gpu->entry;
    LoopBuilder *builder = &gpu->builder;
    if (entry->words.count < MOST_DIRECT) {
        LIST_PUSH(builder->arena, entry->words, word);
        return MAKE(builder->arena, Capture, .parameter = loop_argument(builder, word->type));
    }
    if (!entry->rest) entry->rest = loop_argument(builder, LOOP_POINTER);
    LIST_PUSH(builder->arena, entry->far, word);
    return MAKE(builder->arena, Capture, word->type, .place = (entry->far.count - 1L) * WORD);
}

LoopInst *entry_capture(Emitter *gpu, LoopInst *value) {
    Entry *entry = gpu->entry;
    LoopBuilder *builder = &gpu->builder;
    if (value->kind == LOOP_CONSTANT) return loop_constant(builder, value->type, value->constant);
    const Capture *capture = map_get(&entry->captures, value);
    if (!capture) {
        bool fits = dtype_bytes(value->type.dtype) == WORD;
        capture =
            add_capture(gpu, fits ? value : loop_to_word(&entry->host->builder, value, DTYPE_U64));
        map_put(builder->arena, &entry->captures, value, capture);
    }
    LoopInst *word = capture->parameter;
    if (!word)
        word = loop_load(builder, capture->type, loop_advance(builder, entry->rest, capture->place),
                         NULL, true);
    if (word->type.dtype == value->type.dtype) return word;
    return loop_from_word(builder, word, value->type.dtype);
}

typedef struct Inquiry {
    const Emitter *gpu;
    bool known;
} Inquiry;

static void inquire(const Atom *atom, void *context) {
    Inquiry *inquiry = context;
    const Emitter *gpu = inquiry->gpu;
    if (!inquiry->known || atom->kind != ATOM_VARIABLE) return;
    Sym definition = map_get(&gpu->graph->definitions, atom->self);
    if (definition)
        sym_visit(definition, inquire, inquiry);
    else if (map_get(&gpu->variables, atom->self) ||
             !map_get(&gpu->entry->host->variables, atom->self))
        inquiry->known = false;
}

bool entry_host_knows(const Emitter *gpu, Sym sym) {
    Inquiry inquiry = {gpu, true};
    sym_visit(sym, inquire, &inquiry);
    return inquiry.known;
}

LoopInst *entry_quotient(Emitter *gpu, LoopInst *dividend, Sym divisor) {
    if (sym_is(divisor, 1)) return dividend;
    LoopBuilder *builder = &gpu->builder;
    LoopInst *a = loop_convert(builder, dividend, DTYPE_U64), *quotient;
    if (!divisor->term_count) {
        quotient = emit_with(builder, OP_FLOOR_DIV, a, (int64_t)divisor->constant);
    } else if (entry_host_knows(gpu, divisor)) {
        LoopBuilder *host = &gpu->entry->host->builder;
        LoopInst *b = loop_convert(host, emit_sym(gpu->entry->host, divisor), DTYPE_U64);
        LoopInst *reciprocal =
            loop_binary(host, OP_FLOOR_DIV, loop_constant(host, b->type, constant_integer(-1)), b);
        b = entry_capture(gpu, b);
        quotient =
            loop_divide_by_invariant(builder, OP_FLOOR_DIV, a, b, entry_capture(gpu, reciprocal));
    } else {
        quotient = loop_binary(builder, OP_FLOOR_DIV, a,
                               loop_convert(builder, emit_sym(gpu, divisor), DTYPE_U64));
    }
    return loop_convert(builder, quotient, DTYPE_I64);
}

LoopInst *entry_thread(Emitter *gpu) {
    return loop_pure_ptx(&gpu->builder, loop_type(DTYPE_U32, 1), "mov.u32 $0, %tid.x;", 0, NULL);
}

LoopInst *entry_block(Emitter *gpu) {
    return loop_pure_ptx(&gpu->builder, loop_type(DTYPE_U32, 1), "mov.u32 $0, %ctaid.x;", 0, NULL);
}

LoopInst *entry_word(Emitter *gpu, uint32_t value) {
    return loop_constant(&gpu->builder, loop_type(DTYPE_U32, 1), constant_integer(value));
}

LoopInst *entry_shared_address(Emitter *gpu, LoopInst *pointer) {
    return loop_pure_ptx(&gpu->builder, loop_type(DTYPE_U64, 1), "cvta.to.shared.u64 $0, $1;",
                         INSTS(pointer));
}

LoopInst *entry_open_count(Emitter *gpu, LoopInst *count) {
    LoopBuilder *builder = &gpu->builder;
    count = loop_convert(builder, count, DTYPE_I32);
    LoopInst *zero = loop_constant(builder, count->type, constant_integer(0));
    LoopInst *one = loop_constant(builder, count->type, constant_integer(1));
    return loop_convert(builder, loop_open_for(builder, zero, count, one), DTYPE_U32);
}

// It stays where it is. Ahead of a loop that takes no step, it might read a tensor with no bytes.
LoopInst *entry_load(Emitter *gpu, const Node *read, LoopType type, LoopInst *pointer) {
    LoopInst *load = loop_load(&gpu->builder, type, pointer, NULL, false);
    load->unaligned = !read_is_aligned(read);
    load->constant_memory = read->frame->storage->kind == STORAGE_IN;
    return load;
}
