// Goes backward through the instructions, and builds the reverse of each.
#include "grad/sweep.h"

Sweep *sweep_new(Trace *trace) {
    Sweep *sweep = MAKE(trace->arena, Sweep, trace->arena, trace->gradients, trace,
                        trace->function->inst_count, .independence = {trace->function});
    sweep->root.builder = builder_before(trace->function, trace->site);
    sweep->root.builder.block = MAKE(trace->arena, Block, .owner = trace->site->block->owner);
    sweep->root.builder.before = NULL;
    sweep->level = &sweep->root;
    sweep->at = trace->site;
    return sweep;
}

void sweep_note_write(Inst *inst, void *context) {
    Sweep *sweep = context;
    if (inst_writes(inst) && !map_get(&sweep->is_ghost, inst))
        insts_add(sweep->arena, &sweep->later, inst_storage(inst), inst);
}

static void note_writes(Sweep *sweep, Inst *inst) {
    sweep_note_write(inst, sweep);
    inst_walk_blocks(inst, sweep_note_write, sweep);
}

// ---- Values

static void pull_back_load(Sweep *sweep, const Traced *node, Inst *g) {
    const Storage *storage = inst_storage(node->inst);
    if (node->source) {
        adjoint_add(sweep, node->source, g);
    } else if (grad_marked(sweep->gradients, node->inst) == MARK_ASSEMBLED) {
        for (Inst *inst = node->inst; inst->op != OP_ALLOCATE || inst->storage != storage;
             inst = inst->previous) {
            Traced *write = inst_writes(inst) ? trace_find(sweep->trace, inst) : NULL;
            if (write && inst_storage(inst) == storage) write->adjoint = g;
        }
    } else {
        adjoint_add_to_view(sweep, node->inst->view, g);
    }
}

static void pull_back(Sweep *sweep, const Traced *node, Inst *g) {
    Builder *builder = &sweep->level->builder;
    Inst *inst = node->inst;
    if (inst->op == OP_REDUCE && (inst->combine == OP_MAXIMUM || inst->combine == OP_MINIMUM) &&
        invariance_holds(sweep->trace, node->original))
        return;

    int count = inst->op == OP_SCATTER ? 1 : inst->operand_count;
    if (inst->op == OP_MUL && inst->operands[0] == inst->operands[1]) {
        g = ALGEBRA(builder, ADD, g, g);
        count = 1;
    }
    for (int which = 0; which < count; which++) {
        if (!trace_find(sweep->trace, inst->operands[which])) continue;
        Inst *part = rules_pull_back(sweep->gradients, builder, inst, which, g);
        if (part)
            adjoint_add(sweep, inst->operands[which], algebra_fill(builder, part, &inst->shape));
    }
}

// ---- Writes

static void pass_to_written(Sweep *sweep, Inst *value, Inst *g, bool subtracts) {
    Builder *builder = &sweep->level->builder;
    g = algebra_convert(builder, subtracts ? ALGEBRA(builder, NEG, g) : g,
                        adjoint_dtype(value->dtype));
    adjoint_add(sweep, value, g);
}

static void pull_back_store(Sweep *sweep, const Traced *node) {
    const View *shadow = adjoint_shadow(sweep, node->inst->view);
    Builder *builder = &sweep->level->builder;
    Inst *g = build_load(builder, shadow);
    if (!node->source) build_store(builder, shadow, algebra_number(builder, g->dtype, 0));
    if (node->is_active)
        pass_to_written(sweep, node->source ? node->source : node->inst->operands[0], g,
                        node->subtracts);
}

// `g` where a plain scatter's write is the last to its element, and 0 where it is written over.
// The same scatter of the writes' numbers tells which.
static Inst *only_last(Builder *builder, const Inst *scatter, Inst *g) {
    Inst *const *indices = scatter->operands + 1;
    const Shape *shape = &indices[0]->shape;
    if (shape->rank == 0) return g;
    Shape indexed = {scatter->operand_count - 1};
    for (int i = 0; i < indexed.rank; i++)
        indexed.extents[i] = scatter->view->map.shape.extents[scatter->axis + i];
    Inst *numbers = build_iota(builder, shape_size(builder->function->syms, shape));
    numbers = build_reshape(builder, numbers, shape);
    const View *last = view_whole(build_allocate(builder, "last", DTYPE_I64, &indexed));
    build_scatter(builder, last, 0, indexed.rank, indices, OP_NONE, numbers);
    Inst *winners = build_gather(builder, build_load(builder, last), 0, indexed.rank, indices);
    Inst *wins = algebra_spread(builder, BUILD(builder, OP_EQ, winners, numbers), &g->shape,
                                ~(shape_axes(shape) << scatter->axis));
    return ALGEBRA(builder, WHERE, wins, g, algebra_number(builder, g->dtype, 0));
}

static void pull_back_scatter(Sweep *sweep, const Traced *node) {
    const Inst *inst = node->inst;
    const View *shadow = adjoint_shadow(sweep, inst->view);
    Builder *builder = &sweep->level->builder;
    int count = inst->operand_count - 1;
    Inst *g =
        build_gather(builder, build_load(builder, shadow), inst->axis, count, inst->operands + 1);
    if (!inst->combine)
        build_scatter(builder, shadow, inst->axis, count, inst->operands + 1, OP_NONE,
                      algebra_number(builder, g->dtype, 0));
    if (node->is_active)
        pass_to_written(sweep, inst->operands[0], inst->combine ? g : only_last(builder, inst, g),
                        inst->combine == OP_SUB);
}

// Whether it helps to assemble a temporary whose load has no adjoint.
static bool is_idle_part(const Sweep *sweep, const Traced *write) {
    LIST_EACH (user, write->original->users)
        if (grad_marked(sweep->gradients, (*user)->inst) == MARK_ASSEMBLED) return true;
    return false;
}

static void reverse_inst(Sweep *sweep, Traced *node) {
    Inst *inst = node->inst;
    Inst *g = adjoint_total(&sweep->level->builder, node->adjoint, node->place);
    if (!g) {
        if (!inst_writes(inst) || is_idle_part(sweep, node)) return;
        adjoint_flush(sweep);
        (inst->op == OP_STORE ? pull_back_store : pull_back_scatter)(sweep, node);
    } else if (inst->op == OP_LOAD) {
        pull_back_load(sweep, node, g);
    } else if (inst->op == OP_GATHER) {
        adjoint_add_gathered(sweep, inst, g);
    } else if (inst->op == OP_REINDEX) { // Only a broadcast that is gathered from has its own.
        adjoint_add(sweep, inst, g);
    } else {
        pull_back(sweep, node, g);
    }
}

// ---- Threads

typedef struct Judge {
    Independence independence;
    bool mends, has_race;
} Judge;

static void judge_loop(Inst *loop, void *context) {
    Judge *judge = context;
    if (loop->op != OP_FOR || !loop->parallel) return;
    Conflicts conflicts = analysis_conflicts(&judge->independence, loop);
    if (!conflicts.count) return;
    Accumulations accumulations = analysis_accumulations(&judge->independence, loop);
    LIST_EACH (conflict, conflicts) {
        const Accumulation *accumulation =
            map_get(&accumulations.by_storage, inst_storage(conflict->write));
        if (!accumulation->spoiler) continue;
        judge->has_race = true;
        if (judge->mends) loop->parallel = false;
    }
}

bool sweep_find_races(Function *function, bool mends) {
    Judge judge = {{function}, mends};
    block_walk(function->body, judge_loop, &judge);
    return judge.has_race;
}

// ---- Statements

static void sweep_from(Sweep *sweep, Inst *last);

static void reverse_block(Sweep *sweep, Replay *replay, Block *block, Block *into, Sym index) {
    bool is_swept = false;
    BLOCK_EACH (inst, block) is_swept |= trace_find(sweep->trace, inst) != NULL;
    if (!is_swept) return;
    Level *outer = sweep->level, *inner = MAKE(sweep->arena, Level, outer->builder, .outer = outer);
    inner->builder.block = into;
    map_put(sweep->arena, &sweep->levels, into, inner);
    replay_block(sweep, replay, block, &inner->builder, index);
    inner->builder.facts = into->last->facts;
    outer->open = into->owner;
    sweep->level = inner;
    sweep_from(sweep, into->last);
    adjoint_flush(sweep);
    sweep->level = outer;
    outer->open = NULL;
}

static void reverse_statement(Sweep *sweep, Inst *statement, bool is_running) {
    Trace *trace = sweep->trace;
    adjoint_flush(sweep);
    // The program's own race is left as it is, for the analyses to report.
    trace->has_failed |=
        !sweep->gradients->has_reversed && sweep_find_races(trace->function, false);
    if (trace->has_failed) return;
    sweep->has_reversed = sweep->gradients->has_reversed = true;
    Replay *replay = replay_prepare(sweep, statement, is_running);
    if (trace->has_failed) return;
    statement = replay->survey.statement;
    Builder builder = sweep->level->builder;
    builder.span = statement->span;
    if (statement->op == OP_IF) {
        Inst *branch = build_if(&builder, statement->operands[0]);
        reverse_block(sweep, replay, statement->body, branch->body, NULL);
        reverse_block(sweep, replay, statement->otherwise, branch->otherwise, NULL);
        return;
    }
    bool is_ordered = replay->survey.is_ordered;
    Inst *loop = build_for(&builder, sym_atom(statement->sym)->name, replay->trips,
                           statement->parallel && !is_ordered);
    Sym index = is_ordered ? sym_sub(sym_add_int(replay->trips, -1), loop->sym) : loop->sym;
    map_put(sweep->arena, &sweep->indices, loop, index);
    reverse_block(sweep, replay, statement->body, loop->body, index);
}

// Sweeps from `last` to the start of its block.
static void sweep_from(Sweep *sweep, Inst *last) {
    Trace *trace = sweep->trace;
    for (Inst *inst = last, *previous; inst && !trace->has_failed; inst = previous) {
        if (sweep->level == &sweep->root && !trace->remaining) return;
        previous = inst->previous;
        Traced *node = trace_find(trace, inst);
        sweep->at = inst;
        if (node && inst_owns_blocks(inst))
            reverse_statement(sweep, inst, false);
        else if (node)
            reverse_inst(sweep, node);
        if (node && sweep->level == &sweep->root) trace->remaining--;
        note_writes(sweep, inst);
        if (trace->function->inst_count > trace->most) trace_fail_limit(trace);
    }
}

void sweep_run(Sweep *sweep, Inst *y, Inst *seed) {
    Trace *trace = sweep->trace;
    if (trace->result) adjoint_add(sweep, y, seed);
    for (Inst *at = trace->site; at && trace->remaining; at = at->block->owner) {
        Inst *previous = at->previous;
        LIST_EACH (carrier, trace->carriers)
            if (*carrier == at) reverse_statement(sweep, at, true);
        if (at->op == OP_FOR || at->op == OP_LOOP) note_writes(sweep, at);
        sweep_from(sweep, previous);
    }
    adjoint_flush(sweep);
}
