// Walks the scheduled tree, and turns each action into loop IR where it stands:
//
//     tiles n2 from at1 in N by 64          for %5 in 0, N, 64 {
//       scratch %1: f32[n2] on the stack        %7 = minimum 64, N - %5
//       nest ...                                %8 = slot 256 ...
//
// A kernel becomes two functions. Both start with its entry; one runs it, and one gives its
// extents.
#include "emit/gpu.h"

#include <assert.h>

#include "gang/gang.h"

static_assert((int)MAX_GANG_UNROLL <= MAX_GANG_COPIES, "a gang has room for its copies");

static void clear(Emitter *emitter, const Action *action, LoopInst *pointer) {
    LoopBuilder *builder = &emitter->builder;
    if (!action->stack_bytes) {
        host_fill(emitter, pointer, 0, emit_storage_bytes(emitter, action->storage, action->facts));
        return;
    }
    DType dtype = action->storage->frame->dtype;
    int size = dtype_bytes(dtype);
    LoopType type = loop_type(size < 4 ? dtype_integer(size, false) : dtype, 1);
    for (int64_t at = 0; at < action->stack_bytes; at += size)
        loop_store(builder, loop_advance(builder, pointer, at),
                   loop_constant(builder, type, constant_bool(false)), NULL);
}

static void emit_allocate(Emitter *emitter, const Action *action) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *pointer;
    if (action->stack_bytes) {
        pointer = loop_slot(builder, action->stack_bytes);
        pointer->safe = action->held;
        map_put(builder->arena, &emitter->stacked, action->storage, action);
    } else if (action->home) {
        pointer = crew_home(emitter, action->home);
    } else if (emitter->call) {
        LoopInst *bytes = emit_storage_bytes(emitter, action->storage, action->facts);
        if (action->value)
            bytes = loop_where(builder, emit_scalar(emitter, action->value), bytes,
                               loop_integer(builder, 0));
        pointer = host_allocate(emitter, bytes, action->storage->span);
    } else {
        pointer = LOOP_APPEND(builder, LOOP_WORKSPACE, LOOP_POINTER,
                              emit_storage_bytes(emitter, action->storage, action->facts),
                              action->value ? emit_scalar(emitter, action->value) : NULL);
        pointer->text = diagnostic_prefix(builder->arena, ERROR_MEMORY, action->storage->span);
    }
    map_put(builder->arena, &emitter->pointers, action->storage, pointer);
    if (action->cleared) clear(emitter, action, pointer);
}

void emit_tile(Emitter *emitter, const Dimension *d, LoopInst *offset, LoopInst *total,
               LoopInst *size) {
    LoopBuilder *builder = &emitter->builder;
    emit_bind(emitter, d->offset, offset);
    if (d->extent->term_count)
        emit_bind(
            emitter, d->extent,
            loop_binary(builder, OP_MINIMUM, size, loop_binary(builder, OP_SUB, total, offset)));
}

static void open_serial(Emitter *emitter, const Action *action) {
    const Dimension *d = action->dimensions.items;
    LoopInst *total = emit_sym(emitter, d->total), *size = emit_sym(emitter, d->size);
    LoopInst *loop = emit_counted_loop(emitter, NULL, d->end, d->size);
    loop->one_pass = loop->brief = action->brief;
    emit_tile(emitter, d, loop, total, size);
}

// The runtime counts through all the dimensions at once, the last fastest.
static void open_parallel(Emitter *emitter, const Action *loop) {
    LoopBuilder *builder = &emitter->builder;
    int rank = loop->dimensions.count;
    assert(rank > 0);
    LoopInst *counts[MAX_AXES], *totals[MAX_AXES], *sizes[MAX_AXES], *all = NULL;
    for (int i = 0; i < rank; i++) {
        const Dimension *d = &loop->dimensions.items[i];
        totals[i] = emit_sym(emitter, d->total);
        sizes[i] = emit_sym(emitter, d->size);
        counts[i] = emit_sym(emitter, sym_ceil_div(d->end, d->size));
        all = !all ? counts[i]
                   : loop_where(builder, loop_binary(builder, OP_MUL_FITS, all, counts[i]),
                                loop_binary(builder, OP_MUL, all, counts[i]),
                                loop_integer(builder, INT64_MAX));
    }
    LoopInst *flat = loop_open_parallel(builder, all, emit_sym(emitter, loop->cycles));
    for (int i = rank - 1; i >= 0; i--) {
        const Dimension *d = &loop->dimensions.items[i];
        LoopInst *index = flat;
        if (i > 0) {
            flat = loop_binary(builder, OP_FLOOR_DIV, index, counts[i]);
            index =
                loop_binary(builder, OP_SUB, index, loop_binary(builder, OP_MUL, flat, counts[i]));
        }
        emit_tile(emitter, d,
                  sym_is(d->size, 1) ? index : loop_binary(builder, OP_MUL, index, sizes[i]),
                  totals[i], sizes[i]);
    }
}

typedef struct Names {
    Emitter *emitter;
    LIST(Sym) found;
} Names;

// Finds the names with no value yet whose definitions are long.
static void find_long_names(const Atom *atom, void *context) {
    enum { LONG_DEPTH = 9 };
    Names *names = context;
    const Graph *graph = names->emitter->graph;
    Sym definition = map_get(&graph->definitions, atom->self);
    if (!definition || map_get(&names->emitter->variables, atom->self)) return;
    Names inner = {names->emitter};
    sym_visit(definition, find_long_names, &inner);
    if (inner.found.count || sym_depth(definition) >= LONG_DEPTH)
        LIST_PUSH(graph->arena, names->found, atom->self);
}

// A name is computed again wherever it is used. But the size of the tiles that many stages share
// may rest on all their sizes, and would make the code of each long, and unlike the others'.
static Names keep_tile_sizes(Emitter *emitter, const Action *action) {
    Names names = {emitter};
    if (!action->parallel || emitter->entry || emitter->call) return names;
    LIST_EACH (d, action->dimensions) sym_visit(d->size, find_long_names, &names);
    LIST_EACH (name, names.found) emit_bind(emitter, *name, emit_sym(emitter, *name));
    return names;
}

static void emit_block(Emitter *emitter, const Action *action) {
    LoopBuilder *builder = &emitter->builder;
    Names kept = keep_tile_sizes(emitter, action);
    if (action->crew.size)
        crew_open_loop(emitter, action);
    else if (action->parallel)
        open_parallel(emitter, action);
    else if (action->kind == ACTION_FOR)
        open_serial(emitter, action);
    else if (action->kind == ACTION_LOOP)
        loop_open_repeat(builder);
    else if (action->kind == ACTION_IF)
        loop_open_if(builder, emit_scalar(emitter, action->value))->unlikely = action->unlikely;
    else
        loop_open_scope(builder);
    emit_actions(emitter, action->body);
    if (action->otherwise.count) loop_open_else(builder);
    emit_actions(emitter, action->otherwise);
    loop_close(builder);
    LIST_EACH (name, kept.found) emit_bind(emitter, *name, NULL);
}

static void emit_gang(Emitter *emitter, const Action *loop) {
    const Dimension *d = loop->dimensions.items;
    open_serial(emitter, loop);
    invariant_begin(emitter, loop, map_get(&emitter->variables, d->offset));
    emit_actions(emitter, loop->body);
    emitter->gang = NULL;
    gang_widen(&emitter->builder, emitter->target, loop_detach(&emitter->builder), loop->lanes,
               loop->copies, loop->masked);
}

void emit_actions(Emitter *emitter, Actions actions) {
    LoopBuilder *builder = &emitter->builder;
    int depth = emitter->depth;
    Slabs slabs = slabs_find(emitter, actions);
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->span.source) builder->span = action->span;
        switch (action->kind) {
        case ACTION_SCALAR:
            map_put(builder->arena, &emitter->scalars, action->scalar,
                    emit_scalar(emitter, action->value));
            break;
        case ACTION_BIND:
            emit_bind(emitter, action->variable, emit_scalar(emitter, action->value));
            break;
        case ACTION_THREADS:
            emit_bind(emitter, action->variable,
                      loop_call(builder, "kdsl_rt_threads", loop_type(DTYPE_I64, 1), 0, NULL));
            break;
        case ACTION_ALLOCATE: emit_allocate(emitter, action); break;
        case ACTION_CHECK: (emitter->entry ? launch_check : emit_check)(emitter, action); break;
        case ACTION_PRINT: emit_print(emitter, action); break;
        case ACTION_INVOKE: emit_routine(emitter, action); break;
        case ACTION_NEST:
            (action->nest->matrix ? emit_matrix : emit_nest)(emitter, action->nest);
            break;
        case ACTION_BREAK: loop_append(builder, LOOP_BREAK, LOOP_VOID, 0, NULL); break;
        case ACTION_CONTINUE: loop_append(builder, LOOP_CONTINUE, LOOP_VOID, 0, NULL); break;
        case ACTION_ADDRESS:
            emit_bind(emitter, action->variable,
                      loop_convert(builder,
                                   loop_address(builder, emit_pointer(emitter, action->storage)),
                                   DTYPE_I64));
            break;
        case ACTION_LAUNCH: emit_launch(emitter, action); break;
        case ACTION_CAPABILITY:
            emit_bind(emitter, action->variable,
                      loop_load(builder, loop_type(DTYPE_I64, 1), emitter->gpu_facts, NULL, false));
            break;
        case ACTION_MULTIPLY: emit_multiply(emitter, action->multiply); break;
        case ACTION_DEAL: emit_deal(emitter, action->deal); break;
        case ACTION_ROUND: emit_round(emitter, action->round); break;
        case ACTION_TICKET: emit_ticket(emitter, action); break;
        case ACTION_SIEVE: emit_sieve(emitter, action); break;
        case ACTION_BARRIER: crew_barrier(emitter, action->crew); break;
        default:
            slabs_enter(emitter, slabs, action);
            (action->lanes ? emit_gang : emit_block)(emitter, action);
            slabs_leave(emitter, slabs, action);
        }
    }
    emitter->depth = depth;
}

// Starts a function with the kernel's arguments and its entry.
static Emitter begin_function(const Tree *tree, const Target *target, bool strict_fp) {
    Arena *arena = tree->graph->arena;
    const Function *kernel = tree->kernel;
    Emitter emitter = {loop_begin(arena, kernel->span), tree->graph, target,
                       .strict_fp = strict_fp};
    const int *order = function_c_order(kernel);
    for (int at = 0; at < kernel->parameters.count; at++) {
        int i = order[at];
        const Parameter *parameter = &kernel->parameters.items[i];
        if (parameter->kind == PARAMETER_SIZE)
            map_put(arena, &emitter.sizes, parameter->variable, parameter);
        if (parameter->kind == PARAMETER_TENSOR)
            map_put(arena, &emitter.pointers, parameter->storage,
                    loop_argument(&emitter.builder, LOOP_POINTER));
        else
            map_put(arena, &emitter.scalars, tree->parameters[i],
                    loop_argument(&emitter.builder, loop_type(parameter->dtype, 1)));
    }
    emit_actions(&emitter, tree->entry);
    return emitter;
}

static void write_extents(Emitter *emitter, const Function *kernel) {
    LoopBuilder *builder = &emitter->builder;
    LoopInst *extents = loop_argument(builder, LOOP_POINTER);
    int64_t written = 0;
    LIST_EACH (parameter, kernel->parameters) {
        if (parameter->kind != PARAMETER_TENSOR) continue;
        const Shape *shape = &parameter->storage->frame->shape;
        for (int d = 0; d < shape->rank; d++) {
            LoopInst *place = loop_advance(builder, extents, written++ * (int64_t)sizeof(int64_t));
            loop_store(builder, place, emit_sym(emitter, shape->extents[d]), NULL);
        }
    }
}

LoopKernel emit_kernel(const Tree *tree, const Target *target, bool strict_fp) {
    Emitter extents = begin_function(tree, target, strict_fp);
    write_extents(&extents, tree->kernel);

    Emitter run = begin_function(tree, target, strict_fp);
    emit_pointer_checks(&run, tree->kernel);
    if (target->gpu) host_begin(&run, tree->kernel);
    emit_actions(&run, tree->body);
    return (LoopKernel){tree->kernel, run.builder.function, extents.builder.function};
}
