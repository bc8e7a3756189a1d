// Builds the tree, by one walk over a kernel's blocks. Control flow and scalars become actions
// where they stand. Work on tensors becomes stages (roots.c), which wait to be put in a batch
// (batch.c). Which values get a stage of their own has been settled beforehand (uses.c).
//
//     %3 = load s[0]                     scalar1 = s[0]
//     %4 = load x                        batch
//     %5 = mul %4, %3          ->          stage y over $0: N
//     store y = %5                           y[$0] = mul(x[$0], scalar1)
#include "stage/batch.h"
#include "stage/roots.h"

#include <kdsl/abi.h>
#include <limits.h>

typedef struct Walker {
    Stager stager;
    const Node **parameters;
    int capacity, scalar_count;
} Walker;

static Actions build_block(Walker *walker, const Block *block);

static void add(Batcher *batcher, const Inst *inst, Action action) {
    action.span = inst->span, action.facts = inst->facts;
    action_add(batcher->graph, action, &batcher->actions);
}

// Runs the stages that write what a scalar reads, and returns the scalar.
static const Node *await(Batcher *batcher, const Node *value) {
    if (value->kind != NODE_READ && !value->operand_count) return value;
    Arena *arena = batcher->graph->arena;
    Stage reader = {.nodes = node_all(arena, value)};
    LIST_EACH (node, reader.nodes)
        if ((*node)->kind == NODE_READ) LIST_PUSH(arena, reader.reads, *node);
    if (reader.reads.count) batch_run_before(batcher, &reader);
    return value;
}

static const Node *await_operand(Walker *walker, Batcher *batcher, const Inst *inst, int number) {
    return await(batcher, root_result(&walker->stager, inst->operands[number]));
}

// A scalar is computed where the program has it, since what it reads may change later.
static const Node *build_scalar(Walker *walker, Batcher *batcher, const Inst *inst) {
    Graph *graph = batcher->graph;
    if (inst->op == OP_PARAMETER) return walker->parameters[inst->index];
    const Node *value = await(batcher, root_scalar(&walker->stager, inst));
    if (value->kind == NODE_CONSTANT || value->kind == NODE_SCALAR) return value;
    if (value->kind == NODE_INDEX && !value->offset->term_count)
        return node_constant(graph, DTYPE_I64, constant_integer(value->offset->constant));
    const char *name = arena_format(graph->arena, "scalar%d", ++walker->scalar_count);
    const Node *scalar = node_scalar(graph, value->dtype, name);
    add(batcher, inst, (Action){ACTION_SCALAR, .value = value, .scalar = scalar});
    return scalar;
}

static void build_value(Walker *walker, Batcher *batcher, const Inst *inst) {
    Stager *stager = &walker->stager;
    const Placement *placement = &stager->placements.of[inst->id];
    if (placement->inlined) return;
    if (inst->shape.rank == 0 && op_info(inst->op)->op_class != CLASS_REDUCTION) {
        stager->scalars[inst->id] = build_scalar(walker, batcher, inst);
    } else {
        batch_add(batcher, root_stage(stager, inst));
        batch_defer(batcher, stager->stored[inst->id], inst->facts, placement->last_use);
    }
}

static void add_store(Walker *walker, Batcher *batcher, const Inst *store) {
    const Stage *stage = root_stage(&walker->stager, store);
    // One element gains nothing by waiting, unless it may join a stage that already does.
    bool alone = stage->rank == 0 && batcher->waiting.count == 0;
    if (alone) batch_run_before(batcher, stage);
    batch_add(batcher, stage);
    if (alone) batch_run_waiting(batcher);
}

static void add_check(Walker *walker, Batcher *batcher, const Inst *check) {
    Nodes values = {0};
    for (int i = 0; i < check->operand_count; i++)
        LIST_PUSH(batcher->graph->arena, values, await_operand(walker, batcher, check, i));
    add(batcher, check, (Action){ACTION_CHECK, .values = values, .source = check});
}

static void add_print(Batcher *batcher, const Inst *print) {
    Graph *graph = batcher->graph;
    Shape size = {1, {graph_number(graph, (int64_t)sizeof(kdsl_rt_item) * print->item_count)}};
    const Storage *items =
        storage_new(graph->syms, STORAGE_LOCAL, "items", print->span, DTYPE_U8, &size);
    Actions body = {0};
    action_add(graph, (Action){ACTION_ALLOCATE, print->span, .storage = items}, &body);
    action_add(graph, (Action){ACTION_PRINT, print->span, .source = print, .storage = items},
               &body);
    batch_run_all(batcher);
    add(batcher, print, (Action){ACTION_SCOPE, .body = body});
}

static void build_control(Walker *walker, Batcher *batcher, const Inst *inst, ActionKind kind) {
    Sym one = batcher->graph->one;
    batch_run_all(batcher);
    Action action = {.kind = kind};
    if (kind == ACTION_FOR) {
        LIST_PUSH(batcher->graph->arena, action.dimensions,
                  (Dimension){inst->sym, one, inst->count, one, inst->count});
        action.parallel = inst->parallel, action.source = inst;
    }
    if (kind == ACTION_IF) action.value = await_operand(walker, batcher, inst, 0);
    if (inst_owns_blocks(inst)) action.body = build_block(walker, inst->body);
    if (kind == ACTION_IF) action.otherwise = build_block(walker, inst->otherwise);
    add(batcher, inst, action);
}

static void build_action(Walker *walker, Batcher *batcher, const Inst *inst) {
    const Placements *placements = &walker->stager.placements;
    batcher->position = placements->of[inst->id].position;
    switch (inst->op) {
    case OP_BIND:
        add(batcher, inst,
            (Action){ACTION_BIND, .value = await_operand(walker, batcher, inst, 0),
                     .variable = inst->sym});
        break;
    case OP_ALLOCATE:
        if (inst->storage->frame->shape.rank == 0)
            add(batcher, inst, (Action){ACTION_ALLOCATE, .storage = inst->storage});
        else
            batch_defer(batcher, inst->storage, inst->facts,
                        storage_last_use(placements, inst->storage));
        break;
    case OP_STORE:
    case OP_SCATTER: add_store(walker, batcher, inst); break;
    case OP_CHECK: add_check(walker, batcher, inst); break;
    case OP_PRINT: add_print(batcher, inst); break;
    case OP_INVOKE:
        batch_run_all(batcher);
        add(batcher, inst, (Action){ACTION_INVOKE, .source = inst});
        break;
    case OP_FOR: build_control(walker, batcher, inst, ACTION_FOR); break;
    case OP_LOOP: build_control(walker, batcher, inst, ACTION_LOOP); break;
    case OP_IF: build_control(walker, batcher, inst, ACTION_IF); break;
    case OP_BREAK: build_control(walker, batcher, inst, ACTION_BREAK); break;
    case OP_CONTINUE: build_control(walker, batcher, inst, ACTION_CONTINUE); break;
    default: build_value(walker, batcher, inst);
    }
}

static Actions build_block(Walker *walker, const Block *block) {
    Batcher batcher = {walker->stager.graph, .capacity = walker->capacity};
    if (block->owner && block->owner->op == OP_FOR && block->owner->parallel)
        batcher.counter = block->owner->sym;
    BLOCK_EACH (inst, block) build_action(walker, &batcher, inst);
    batcher.position = INT_MAX;
    batch_run_all(&batcher);
    return batcher.actions;
}

Tree tree_build(Arena *arena, const Function *kernel, const Tuning *tuning, bool optimize) {
    Graph *graph = graph_new(arena, kernel->syms);
    Walker walker = {
        .stager = {graph, place_values(graph, kernel, tuning, optimize),
                   NEW_ARRAY(arena, const Node *, kernel->inst_count),
                   .stored = NEW_ARRAY(arena, const Storage *, kernel->inst_count)},
        .parameters = NEW_ARRAY(arena, const Node *, kernel->parameters.count),
        .capacity = optimize ? MAX_BATCH : 1,
    };
    for (int i = 0; i < kernel->parameters.count; i++) {
        const Parameter *parameter = &kernel->parameters.items[i];
        if (parameter->kind != PARAMETER_TENSOR)
            walker.parameters[i] = node_scalar(graph, parameter->dtype, parameter->name);
    }
    Actions entry = build_block(&walker, kernel->entry);
    return (Tree){kernel, graph, walker.parameters, entry,
                  .body = build_block(&walker, kernel->body)};
}
