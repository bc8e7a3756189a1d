// Walks a kernel's blocks. Control flow and scalars are emitted where they stand; tensor work
// becomes stages, which wait in their block's group to be fused.
#include "stage/tree.h"

#include <limits.h>

#include "emit/calls.h"
#include "schedule/cost.h"
#include "stage/batch.h"
#include "stage/roots.h"

typedef struct Lowering {
    Emitter emitter;
    Stager stager;
    LoopInst **arguments;
} Lowering;

static void lower_block(Lowering *lowering, const Block *block, bool threaded, bool repeated);

static LoopInst *evaluate(Lowering *lowering, Group *group, const Expr *expr) {
    if (expr->kind == EXPR_VALUE) return expr->value;
    Graph *graph = lowering->emitter.graph;
    Stage reader = {0};
    expr_collect(graph->arena, expr, &(Map){0}, &reader.nodes);
    LIST_EACH (node, reader.nodes)
        if ((*node)->kind == EXPR_READ) LIST_PUSH(graph->arena, reader.reads, *node);
    Span span = lowering->emitter.builder.span;
    if (reader.reads.count) group_run_before(group, &reader);
    lowering->emitter.builder.span = span;
    return emit_scalar(&lowering->emitter, expr);
}

static LoopInst *scalar_operand(Lowering *lowering, Group *group, const Inst *inst, int number) {
    return evaluate(lowering, group, root_result(&lowering->stager, inst->operands[number]));
}

static void lower_value(Lowering *lowering, Group *group, const Inst *inst) {
    Stager *stager = &lowering->stager;
    const Placement *placement = &stager->placements.of[inst->id];
    if (placement->inlined) return;
    if (inst->op == OP_PARAMETER) {
        stager->scalars[inst->id] = expr_value(stager->graph, lowering->arguments[inst->index]);
    } else if (inst->shape.rank == 0 && op_info(inst->op)->op_class != CLASS_REDUCTION) {
        stager->scalars[inst->id] =
            expr_value(stager->graph, evaluate(lowering, group, root_scalar(stager, inst)));
    } else {
        group_add(group, root_stage(stager, inst));
        group_defer(group, stager->stored[inst->id], inst->facts, placement->last_use);
    }
}

static void lower_check(Lowering *lowering, Group *group, const Inst *check) {
    LoopInst **values = NEW_ARRAY(lowering->stager.graph->arena, LoopInst *, check->operand_count);
    for (int i = 0; i < check->operand_count; i++)
        values[i] = scalar_operand(lowering, group, check, i);
    emit_check(&lowering->emitter, values[0], check->error, check->span, check->texts,
               check->operand_count - 1, values + 1);
    Diagnostics *remarks = lowering->emitter.options->remarks;
    if (remarks && group->repeated)
        diagnostic_remark(remarks, check->span, "a `%s` check is left in a loop",
                          error_class_name(check->error));
}

typedef struct Dependence {
    const Inst *loop;
    bool found;
} Dependence;

static void note_dependence(const Atom *atom, void *context) {
    Dependence *dependence = context;
    const Inst *origin = atom->kind == ATOM_VARIABLE ? atom->origin : NULL;
    if (origin && (origin == dependence->loop || block_contains(dependence->loop->body, origin)))
        dependence->found = true;
}

// The `parallel for` that ends the body of `loop`, if the two can share out one iteration space:
// its count is known outside `outermost`, and what precedes it can be repeated freely. Else NULL.
static const Inst *directly_nested(const Lowering *lowering, const Inst *loop,
                                   const Inst *outermost) {
    const Inst *inner = loop->body->last;
    if (!inner || inner->op != OP_FOR || !inner->parallel) return NULL;
    for (const Inst *inst = loop->body->first; inst != inner; inst = inst->next) {
        OpClass op_class = op_info(inst->op)->op_class;
        if (inst->op == OP_CHECK || inst->op == OP_BIND) continue;
        if (op_class == CLASS_STATEMENT || op_class == CLASS_REDUCTION ||
            (inst->shape.rank > 0 && !lowering->stager.placements.of[inst->id].inlined) ||
            (inst->op == OP_LOAD && inst->view->frame->storage->kind != STORAGE_IN))
            return NULL;
    }
    Dependence dependence = {outermost, false};
    sym_visit(inner->count, note_dependence, &dependence);
    // A count that the checks before it vouch for may not be evaluated ahead of them.
    Interval bounds = prove_bounds(outermost->facts, inner->count);
    return dependence.found || bounds.low < INT64_MIN || bounds.high > INT64_MAX ? NULL : inner;
}

static void lower_inst(Lowering *lowering, Group *group, const Inst *inst);

static void lower_parallel(Lowering *lowering, const Inst *outermost) {
    Emitter *emitter = &lowering->emitter;
    LoopBuilder *builder = &emitter->builder;
    const Inst *loops[MAX_AXES] = {outermost};
    int rank = 1;
    while (rank < MAX_AXES && (loops[rank] = directly_nested(lowering, loops[rank - 1], outermost)))
        rank++;
    // An inner loop with no iterations gets one, in which only what precedes it runs.
    LoopInst *counts[MAX_AXES], *indices[MAX_AXES];
    for (int d = 0; d < rank; d++)
        counts[d] = emit_sym(
            emitter, sym_max(loops[d]->count, d ? emitter->graph->one : emitter->graph->zero));
    Sym cycles = estimate_iteration(emitter->options->target, loops[rank - 1], outermost);
    emit_open_parallel(emitter, rank, counts, emit_sym(emitter, cycles), indices);
    for (int d = 0; d < rank; d++) {
        if (d > 0) {
            Group prefix = {emitter, .repeated = true};
            for (const Inst *inst = loops[d - 1]->body->first; inst != loops[d]; inst = inst->next)
                lower_inst(lowering, &prefix, inst);
            loop_open_if(builder, loop_binary(builder, OP_LT, indices[d],
                                              emit_sym(emitter, loops[d]->count)));
        }
        emit_bind(emitter, loops[d]->sym, indices[d]);
    }
    lower_block(lowering, loops[rank - 1]->body, false, true);
    for (int d = 0; d < rank; d++) loop_close(builder);
}

static void lower_control(Lowering *lowering, Group *group, const Inst *inst) {
    Emitter *emitter = &lowering->emitter;
    LoopBuilder *builder = &emitter->builder;
    group_run_all(group);
    builder->span = inst->span;
    if (inst->op == OP_FOR && inst->parallel && group->threaded) {
        lower_parallel(lowering, inst);
        return;
    }
    if (inst->op == OP_FOR) {
        LoopInst *count = emit_sym(emitter, inst->count), *zero = loop_integer(builder, 0);
        emit_bind(emitter, inst->sym,
                  loop_open_for(builder, zero, count, loop_integer(builder, 1)));
    } else if (inst->op == OP_LOOP) {
        loop_open_repeat(builder);
    } else {
        loop_open_if(builder, scalar_operand(lowering, group, inst, 0));
    }
    lower_block(lowering, inst->body, group->threaded, group->repeated || inst->op != OP_IF);
    if (inst->op == OP_IF) {
        loop_open_else(builder);
        lower_block(lowering, inst->otherwise, group->threaded, group->repeated);
    }
    loop_close(builder);
}

static void lower_store(Lowering *lowering, Group *group, const Inst *store) {
    const Stage *stage = root_stage(&lowering->stager, store);
    if (stage->rank > 0 || group->waiting.count > 0) {
        group_add(group, stage);
    } else {
        group_run_before(group, stage);
        emit_nest(&lowering->emitter, stage,
                  &(Schedule){.vector = -1,
                              .lanes = 1,
                              .transposed = -1,
                              .interleaved = -1,
                              .store_lead = -1,
                              .blocked = -1});
    }
}

static void lower_inst(Lowering *lowering, Group *group, const Inst *inst) {
    Emitter *emitter = &lowering->emitter;
    const Placements *placements = &lowering->stager.placements;
    group->position = placements->of[inst->id].position;
    emitter->builder.span = inst->span;
    switch (inst->op) {
    case OP_BIND: emit_bind(emitter, inst->sym, scalar_operand(lowering, group, inst, 0)); break;
    case OP_ALLOCATE:
        if (inst->storage->frame->shape.rank == 0)
            emit_allocate(emitter, inst->storage, inst->facts);
        else
            group_defer(group, inst->storage, inst->facts,
                        storage_last_use(placements, inst->storage));
        break;
    case OP_STORE:
    case OP_SCATTER: lower_store(lowering, group, inst); break;
    case OP_CHECK: lower_check(lowering, group, inst); break;
    case OP_PRINT:
        group_run_all(group);
        emit_print(emitter, inst);
        break;
    case OP_FOR:
    case OP_LOOP:
    case OP_IF: lower_control(lowering, group, inst); break;
    case OP_BREAK:
    case OP_CONTINUE:
        group_run_all(group);
        loop_append(&emitter->builder, inst->op == OP_BREAK ? LOOP_BREAK : LOOP_CONTINUE, LOOP_VOID,
                    0, NULL);
        break;
    default: lower_value(lowering, group, inst);
    }
}

static void lower_block(Lowering *lowering, const Block *block, bool threaded, bool repeated) {
    int64_t stack_bytes = lowering->emitter.stack_bytes;
    Group group = {&lowering->emitter, .threaded = threaded, .repeated = repeated};
    if (block->owner && block->owner->op == OP_FOR && block->owner->parallel)
        group.counter = block->owner->sym;
    BLOCK_EACH (inst, block) lower_inst(lowering, &group, inst);
    group.position = INT_MAX;
    group_run_all(&group);
    lowering->emitter.stack_bytes = stack_bytes;
}

// Starts a function with the kernel's arguments, and lowers its entry block there.
static Lowering begin_function(Graph *graph, const Function *kernel, Placements placements,
                               const LowerOptions *options) {
    Arena *arena = graph->arena;
    Lowering lowering = {
        .emitter = {loop_begin(arena, kernel->span), graph, .options = options},
        .stager = {graph, placements, NEW_ARRAY(arena, const Expr *, kernel->inst_count),
                   .stored = NEW_ARRAY(arena, const Storage *, kernel->inst_count)},
        .arguments = NEW_ARRAY(arena, LoopInst *, kernel->parameters.count),
    };
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Parameter *parameter = &kernel->parameters.items[i];
        bool is_tensor = parameter->kind == PARAMETER_TENSOR;
        lowering.arguments[i] = loop_argument(
            &lowering.emitter.builder, is_tensor ? LOOP_POINTER : loop_type(parameter->dtype, 1));
        if (is_tensor)
            map_put(arena, &lowering.emitter.pointers, parameter->storage, lowering.arguments[i]);
    }
    lower_block(&lowering, kernel->entry, false, false);
    return lowering;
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

LoopKernel lower_kernel(Arena *arena, const Function *kernel, const LowerOptions *options) {
    Graph *graph = graph_new(arena, kernel->syms);
    Placements placements = place_values(graph, kernel, options->optimize);

    Lowering extents = begin_function(graph, kernel, placements, options);
    write_extents(&extents.emitter, kernel);

    Lowering run = begin_function(graph, kernel, placements, options);
    emit_pointer_checks(&run.emitter, kernel);
    lower_block(&run, kernel->body, true, false);
    return (LoopKernel){kernel, run.emitter.builder.function, extents.emitter.builder.function};
}
