// Copies blocks of the forward pass, to run again without their effects.
//
// A tape is allocated before the statement that fills it. Where its size cannot be told then, as
// for a `while`, the statement only measures. A second run of it, on copies of the storage that it
// changes, fills the tapes, and is the one that is reversed.
#include "grad/sweep.h"

typedef struct Copy {
    const View *window, *whole;
    bool is_undone; // One copy serves all iterations, so the replay must leave it as it is.
} Copy;

typedef struct Copier {
    Sweep *sweep;
    Replay *replay;
    bool is_second_run;
    Map copies;  // From an instruction to its copy.
    Map storage; // From a storage to its Copy.
} Copier;

// ---- Copying

static void copy_mark(Sweep *sweep, const void *original, const void *copy) {
    Mark mark = grad_marked(sweep->gradients, original);
    if (mark) grad_mark(sweep->arena, sweep->gradients, copy, mark);
}

// Gives what `load` reads a storage of its own, which stands for it from there on.
static Copy *copy_window(Copier *copier, Builder builder, Inst *load) {
    Sweep *sweep = copier->sweep;
    const Storage *original = inst_storage(load);
    const Storage *storage = build_allocate(&builder, original->name, load->dtype, &load->shape);
    build_store(&builder, view_whole(storage), load);
    map_put(sweep->arena, &sweep->windows, storage, load->view);
    Copy *copy = MAKE(sweep->arena, Copy, load->view, view_whole(storage));
    map_put(sweep->arena, &copier->storage, original, copy);
    return copy;
}

static void copy_node(Copier *copier, const Inst *original, Inst *inst) {
    Trace *trace = copier->sweep->trace;
    const Traced *node = trace_find(trace, original);
    if (!node) return;
    Inst *source = node->source ? map_get(&copier->copies, node->source) : NULL;
    map_put(trace->arena, &trace->swept, inst,
            MAKE(trace->arena, Traced, .inst = inst, .is_active = node->is_active,
                 .source = source ? source : node->source, .subtracts = node->subtracts,
                 .reads_leaf = node->reads_leaf, .original = node->original));
}

// Moves an access to the copy of its storage. With none, a load needs no more care and a write is
// a ghost.
static void redirect(Copier *copier, const Inst *original, Inst *inst) {
    Sweep *sweep = copier->sweep;
    const Storage *storage = inst_storage(inst);
    const Copy *copy = map_get(&copier->storage, storage);
    bool is_outside = storage == original->view->frame->storage;
    if (copy) {
        inst->view = window_move(sweep->trace, inst->view, copy->window, copy->whole);
        if (inst_writes(inst) && grad_marked(sweep->gradients, storage))
            grad_mark(sweep->arena, sweep->gradients, copy->whole->frame->storage, MARK_LEAF_COPY);
    }
    if (!is_outside || (copy && !copy->is_undone)) return;
    map_put(sweep->arena, inst_writes(inst) ? &sweep->is_ghost : &sweep->settled, inst, inst);
    if (inst_writes(inst)) LIST_PUSH(sweep->arena, sweep->ghosts, inst);
}

// Gives the copy of an instruction what the sweep knows of the original.
static void adopt(Inst *original, void *context) {
    Copier *copier = context;
    Sweep *sweep = copier->sweep;
    Inst *inst = map_get(&copier->copies, original);
    if (original->block->owner == copier->replay->test && copier->replay->test) return;
    if (inst->op == OP_PRINT || original == copier->replay->test ||
        (!copier->is_second_run && map_get(&copier->replay->survey.is_sure, original))) {
        inst_remove(inst);
        return;
    }
    copy_mark(sweep, original, inst);
    if (inst->op == OP_ALLOCATE) {
        copy_mark(sweep, original->storage, inst->storage);
        map_put(sweep->arena, &sweep->homes, inst->storage, inst);
    }
    copy_node(copier, original, inst);
    const Tape *tape = map_get(&sweep->recalled, original);
    if (!tape && !copier->is_second_run) tape = map_get(&copier->replay->tapes, original);
    if (tape) {
        map_put(sweep->arena, &sweep->recalled, inst, tape);
        map_put(sweep->arena, &sweep->settled, inst, inst);
    }
    bool is_state = tape && tape->is_state && tape->origin == original;
    if (is_state) {
        Builder after = builder_after(sweep->trace->function, inst);
        copy_window(copier, after, inst);
    } else if (inst_accesses(inst)) {
        redirect(copier, original, inst);
    }
}

// ---- Jumps

static bool may_jump(const Inst *inst) {
    return inst->op == OP_IF &&
           (reach_has_jump(inst->body, OP_NONE) || reach_has_jump(inst->otherwise, OP_NONE));
}

// The test of a `while`, or one like it: no write that is swept, and no jump, comes before it.
static Inst *find_test(const Trace *trace, const Inst *loop) {
    BLOCK_EACH (inst, loop->body) {
        if (may_jump(inst))
            return inst->body->first && inst->body->first->op == OP_BREAK &&
                           !inst->otherwise->first && inst->next
                       ? inst
                       : NULL;
        if (inst_is_statement(inst) && trace_find(trace, inst)) break;
    }
    return NULL;
}

// Moves `first`, and all after it, to the end of a block of an `if`.
static void move_rest(Trace *trace, Inst *first, Block *into) {
    for (Inst *inst = first, *next; inst; inst = next) {
        next = inst->next;
        inst_move(inst, into, NULL);
        if (trace_find(trace, inst) && !trace_find(trace, into->owner))
            map_put(trace->arena, &trace->swept, into->owner,
                    MAKE(trace->arena, Traced, .inst = into->owner));
    }
}

// Removes the jumps out of a block, by putting what follows each where it would not have run.
// `goes_on` is for the places that have no such side of an `if`.
static void remove_jumps(Trace *trace, Block *block, const View *goes_on) {
    BLOCK_EACH (inst, block) {
        Builder builder = builder_before(trace->function, inst);
        if (inst_is_jump(inst)) {
            build_store(&builder, goes_on,
                        build_constant(&builder, DTYPE_BOOL, constant_bool(false)));
            inst_remove(inst);
            return;
        }
        if (!may_jump(inst)) continue;
        Inst *rest = inst->next;
        if (rest && inst_is_jump(inst->body->last) != inst_is_jump(inst->otherwise->last)) {
            move_rest(trace, rest, inst_is_jump(inst->body->last) ? inst->otherwise : inst->body);
        } else if (rest) {
            builder.before = rest;
            move_rest(trace, rest, build_if(&builder, build_load(&builder, goes_on))->body);
        }
        remove_jumps(trace, inst->body, goes_on);
        remove_jumps(trace, inst->otherwise, goes_on);
    }
}

static Inst *load_backup(Builder builder, const View *view) {
    Inst *load = build_load(&builder, view);
    load->is_backup = true;
    return load;
}

// Whether each iteration that is replayed ran to its end.
static bool runs_through(const Replay *replay) {
    const Inst *loop = replay->survey.statement;
    BLOCK_EACH (inst, loop->body)
        if (inst != replay->test && (inst_is_jump(inst) || may_jump(inst))) return false;
    return loop->op == OP_FOR;
}

// What the last store of an iteration leaves in a state need not be computed again.
static void read_ahead(Sweep *sweep, Replay *replay, Tape *state, const Insts *accesses) {
    const Inst *loop = state->statement, *last = NULL;
    const View *window = state->origin->view;
    LIST_EACH (access, *accesses)
        if (inst_writes(*access)) last = *access;
    if (!runs_through(replay) || !last || last->op != OP_STORE || last->block != loop->body ||
        !view_equal(last->view, window) || !sym_is_invariant(loop, view_offset(window)) ||

        grad_marked(sweep->gradients, window->frame->storage))
        return;
    Inst *value = last->operands[0];
    OpClass op_class = op_info(value->op)->op_class;
    if (value->block != loop->body || value->shape.rank != window->map.shape.rank ||
        op_class == CLASS_SOURCE || op_class == CLASS_MOVE || map_get(&replay->tapes, value))
        return;
    state->has_end = true;
    Tape *ahead = arena_copy(sweep->arena, state, sizeof *state);
    ahead->ahead_of = state;
    map_put(sweep->arena, &replay->tapes, value, ahead);
}

// Has the replay load a value from where the statement stored it.
static void read_back(Copier *copier, const Inst *store) {
    Sweep *sweep = copier->sweep;
    Inst *value = map_get(&copier->copies, store->operands[0]);
    const Inst *ghost = map_get(&copier->copies, store);
    if (map_get(&sweep->recalled, value)) return;
    Builder builder = builder_before(sweep->trace->function, value);
    map_put(sweep->arena, &sweep->recalled, value,
            MAKE(sweep->arena, Tape, build_load(&builder, ghost->view), .shape = value->shape,
                 .is_in_place = true));
}

static bool moves_with_index(const Inst *loop, const View *view) {
    Sym zero = sym_constant(loop->sym->table, 0), offset = view_offset(view);
    bool holds = sym_mentions(offset, loop->sym) &&
                 sym_is_invariant(loop, sym_substitute(offset, 1, &loop->sym, &zero));
    for (int axis = 0; axis < view->map.shape.rank; axis++)
        holds &= sym_is_invariant(loop, view->map.shape.extents[axis]) &&
                 sym_is_invariant(loop, view_stride(view, axis));
    return holds && !view->frame->within;
}

// Whether each iteration reads a state, and then changes only a part that its number tells.
static bool can_undo(const Replay *replay, const Insts *accesses, const View *window) {
    const Inst *loop = replay->survey.statement;
    if (replay->trips == loop->sym || replay->test || !runs_through(replay) ||
        !sym_is_invariant(loop, view_offset(window)))
        return false;
    bool has_written = false;
    LIST_EACH (item, *accesses) {
        const Inst *access = *item;
        has_written |= inst_writes(access);
        if (has_written && (access->op != OP_STORE || access->block != loop->body ||
                            !moves_with_index(loop, access->view)))
            return false;
    }
    return has_written;
}

// Tapes what a replay needs to have a state as it was. If that is just what the stores write over,
// the loads of it go to `undone`.
static void tape_state(Copier *copier, Block *block, const Insts *accesses, Insts *undone) {
    Sweep *sweep = copier->sweep;
    Replay *replay = copier->replay;
    Inst *statement = replay->survey.statement;
    Measures measures = {statement};
    if (statement->op == OP_FOR) map_put(sweep->arena, &measures.counts, statement, replay->most);
    const View *window = window_around(accesses, (Vantage){statement, true, true});
    if (!can_undo(replay, accesses, window)) {
        Inst *load = load_backup(builder_before(sweep->trace->function, block->first), window);
        Tape *tape = tape_new(sweep, &measures, load);
        tape->is_state = true;
        map_put(sweep->arena, &replay->tapes, load, tape);
        read_ahead(sweep, replay, tape, accesses);
        return;
    }
    Builder after = builder_after(sweep->trace->function, statement);
    window = window_around(accesses, (Vantage){statement, false, true});
    copy_window(copier, after, load_backup(after, window))->is_undone = true;
    LIST_EACH (store, *accesses) {
        if (!inst_writes(*store)) continue;
        Inst *old = load_backup(builder_before(sweep->trace->function, *store), (*store)->view);
        map_put(sweep->arena, &replay->tapes, old, tape_new(sweep, &measures, old));
        LIST_PUSH(sweep->arena, *undone, old);
    }
}

// Puts back, before all else, what a store wrote over.
static void undo_first(Function *function, Inst *old) {
    inst_move(old, old->block, old->block->first);
    Builder builder = builder_after(function, old);
    build_store(&builder, old->view, old);
}

void replay_block(Sweep *sweep, Replay *replay, Block *block, Builder *builder, Sym index) {
    Trace *trace = sweep->trace;
    Copier copier = {sweep, replay};
    Insts undone = {0};
    LIST_EACH (state, replay->survey.states)
        tape_state(&copier, block, map_get(&replay->survey.accesses, *state), &undone);
    build_copy(builder, block, index, &copier.copies);
    block_walk(block, adopt, &copier);
    LIST_EACH (old, undone) undo_first(trace->function, map_get(&copier.copies, *old));
    LIST_EACH (store, replay->survey.kept) read_back(&copier, *store);
    if (!reach_has_jump(builder->block, OP_NONE)) return;
    Builder top = builder_before(trace->function, builder->block->first);
    const View *goes_on = view_whole(build_allocate(&top, "goes_on", DTYPE_BOOL, &(Shape){0}));
    build_store(&top, goes_on, build_constant(&top, DTYPE_BOOL, constant_bool(true)));
    remove_jumps(trace, builder->block, goes_on);
}

// ---- The second run

static void copy_statement(Copier *copier, Builder builder, const Inst *statement) {
    Replay *replay = copier->replay;
    bool is_for = statement->op == OP_FOR;
    Inst *copy = statement->op == OP_IF
                     ? build_if(&builder, statement->operands[0])
                     : build_for(&builder, is_for ? sym_atom(statement->sym)->name : "iteration",
                                 replay->most, is_for && statement->parallel);
    builder.before = NULL;
    for (int i = 0; i <= (statement->op == OP_IF); i++) {
        Block *block = i ? statement->otherwise : statement->body;
        builder.block = i ? copy->otherwise : copy->body;
        build_copy(&builder, block, is_for ? copy->sym : NULL, &copier->copies);
        block_walk(block, adopt, copier);
    }
    replay->survey.statement = copy;
}

// Makes the survey and the tapes tell of the second run.
static void transfer(Copier *copier) {
    Arena *arena = copier->sweep->arena;
    Replay *replay = copier->replay;
    Survey *survey = &replay->survey;
    survey->kept.count = 0;
    LIST_EACH (state, survey->states) {
        const Copy *copy = map_get(&copier->storage, *state);
        Insts *accesses = map_get(&survey->accesses, *state);
        LIST_EACH (access, *accesses) *access = map_get(&copier->copies, *access);
        if (copy) *state = copy->whole->frame->storage;
        map_put(arena, &survey->accesses, *state, accesses);
    }
    LIST_EACH (value, survey->taped) {
        Tape *tape = map_get(&replay->tapes, *value);
        tape->origin = map_get(&copier->copies, *value);
        tape->statement = survey->statement;
        map_put(arena, &replay->tapes, tape->origin, tape);
    }
}

static void note_if_sure(Inst *check, void *context) {
    Copier *copier = context;
    Map *is_sure = &copier->replay->survey.is_sure;
    if (map_get(is_sure, check))
        map_put(copier->sweep->arena, is_sure, map_get(&copier->copies, check), check);
}

// `after` is where it goes: past the first run, and what that has measured.
static void run_again(Sweep *sweep, Replay *replay, const Measures *measures, Builder after) {
    Inst *statement = replay->survey.statement;
    Copier copier = {sweep, replay, true};
    Builder before = builder_before(sweep->trace->function, statement);
    LIST_EACH (storage, replay->survey.changed)
        copy_window(&copier, before,
                    load_backup(before, window_around(map_get(&replay->survey.accesses, *storage),
                                                      (Vantage){statement, false, true})));
    copy_statement(&copier, after, statement);
    inst_walk_blocks(statement, note_if_sure, &copier);
    transfer(&copier);
    LIST_EACH (measure, measures->list)
        if (measure->inst != statement)
            tape_guard(sweep, measure, map_get(&copier.copies, measure->inst));
}

Replay *replay_prepare(Sweep *sweep, Inst *statement, bool is_running) {
    Replay *replay = MAKE(sweep->arena, Replay, survey_statement(sweep, statement));
    Builder after = builder_after(sweep->trace->function, statement);
    Measures measures = {statement};
    if (is_running) map_put(sweep->arena, &measures.counts, statement, statement->count);
    if (statement->op != OP_IF) replay->most = tape_count(sweep, &measures, statement);
    LIST_EACH (value, replay->survey.taped)
        map_put(sweep->arena, &replay->tapes, *value, tape_new(sweep, &measures, *value));

    if (is_running && measures.list.count)
        trace_fail(sweep->trace, measures.list.items[0].inst,
                   "earlier iterations of the loop around it, when this varies in size",
                   "store `detach(...)` of what one iteration leaves to the next");
    else if (measures.list.count)
        run_again(sweep, replay, &measures, after);
    if (statement->op == OP_IF) return replay;
    statement = replay->survey.statement;
    replay->test = is_running ? NULL : find_test(sweep->trace, statement);
    replay->trips = is_running     ? statement->sym
                    : replay->test ? tape_count_past(sweep, statement, replay->test)
                                   : tape_count(sweep, &(Measures){statement}, statement);
    return replay;
}
