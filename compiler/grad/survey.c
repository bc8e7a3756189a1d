// Decides how a replay gets each value that the statement read from storage outside it.
//
// If nothing writes over it before the backward pass, it is loaded again. Otherwise, if a pass
// through the block goes over the whole of the storage's window anyway, that is a *state*, and the
// replay works on a copy of it. Failing both, just what was loaded or gathered is taped.
//
// A float may round differently when it is computed again, and a replay must still take the way
// that the statement took. So conditions, masks and indices that rest on floats are taped too.
#include "grad/sweep.h"

enum {
    MAX_ACCESSES = 32, // Past this many of one storage, any is taken to meet any other.
    SHORT_AXIS = 8,    // An axis this short may as well be taped whole.
};

// How the statement uses a value, from least to most.
typedef enum Need { NEED_NONE, NEED_GATHERED, NEED_WHOLE } Need;

typedef struct Surveyor {
    Sweep *sweep;
    Survey survey;
    Insts insts; // All in the statement, in order.
    LIST(const Storage *) storages;
    Map uses;       // From a value to the Insts that use it.
    Map is_private; // Storage that the statement allocates.
    Map is_adding;  // Writes that only add, and loads that only serve those.
    Map is_unstable, is_state, is_taped, is_inexact;
    const Inst *loop; // Whose iterations are being compared.
} Surveyor;

static void note(Surveyor *surveyor, Map *set, const void *member) {
    map_put(surveyor->sweep->arena, set, member, member);
}

static void collect(Inst *inst, void *context) {
    Surveyor *surveyor = context;
    Sweep *sweep = surveyor->sweep;
    LIST_PUSH(sweep->arena, surveyor->insts, inst);
    for (int i = 0; i < inst->operand_count; i++)
        insts_add(sweep->arena, &surveyor->uses, inst->operands[i], inst);
    if (inst->op == OP_ALLOCATE) note(surveyor, &surveyor->is_private, inst->storage);
    if (!inst_accesses(inst) || inst_storage(inst)->kind == STORAGE_IN ||
        map_get(&surveyor->is_private, inst_storage(inst)))
        return;
    if (!map_get(&surveyor->survey.accesses, inst_storage(inst)))
        LIST_PUSH(sweep->arena, surveyor->storages, inst_storage(inst));
    insts_add(sweep->arena, &surveyor->survey.accesses, inst_storage(inst), inst);
}

static void note_if_adding(Surveyor *surveyor, const Inst *write) {
    Addition addition;
    if (write->op == OP_SCATTER && (write->combine == OP_ADD || write->combine == OP_SUB))
        note(surveyor, &surveyor->is_adding, write);
    if (!reach_addition(write, &addition)) return;
    note(surveyor, &surveyor->is_adding, write);
    for (const Inst *step = addition.old; step != write;) {
        const Insts *uses = map_get(&surveyor->uses, step);
        if (uses->count > 1) return;
        step = uses->items[0];
    }
    note(surveyor, &surveyor->is_adding, addition.old);
}

static Need need_of(const Surveyor *surveyor, const Inst *access) {
    const Insts *uses = map_get(&surveyor->uses, access);
    if (access->op != OP_LOAD || !uses || map_get(&surveyor->is_adding, access) ||
        map_get(&surveyor->sweep->settled, access))
        return NEED_NONE;
    LIST_EACH (use, *uses)
        if ((*use)->op != OP_GATHER || (*use)->operands[0] != access) return NEED_WHOLE;
    return NEED_GATHERED;
}

// ---- What is written over

static bool note_meeting(const Inst *earlier, const Inst *later, void *context) {
    Surveyor *surveyor = context;
    if (inst_writes(later)) note(surveyor, &surveyor->is_unstable, earlier);
    if (surveyor->loop == surveyor->survey.statement)
        surveyor->survey.is_ordered |=
            !map_get(&surveyor->is_adding, earlier) || !map_get(&surveyor->is_adding, later);
    return true;
}

static void compare_iterations(Surveyor *surveyor, const Inst *loop) {
    Independence *independence = &surveyor->sweep->independence;
    independence->most_accesses = MAX_ACCESSES;
    independence->excuses = note_meeting;
    independence->context = surveyor;
    surveyor->loop = loop;
    Conflicts untold = analysis_conflicts(independence, loop);
    LIST_EACH (conflict, untold) {
        note(surveyor, &surveyor->is_unstable, inst_storage(conflict->write));
        surveyor->survey.is_ordered = true;
    }
}

static bool may_overlap(Arena *arena, const Inst *load, const Inst *write) {
    return !view_disjoint(facts_join(arena, load->facts, write->facts), load->view, write->view);
}

// The outermost `while` around `inst`, up to and with the statement; or NULL.
static const Inst *outermost_while(const Inst *statement, const Inst *inst) {
    const Inst *found = NULL;
    while (inst != statement) {
        inst = inst->block->owner;
        if (inst->op == OP_LOOP) found = inst;
    }
    return found;
}

// Whether a write after one of the accesses may change what that loaded or stored.
static bool is_written_over(const Surveyor *surveyor, const Insts *accesses, int which) {
    Sweep *sweep = surveyor->sweep;
    const Inst *load = accesses->items[which];
    if (map_get(&surveyor->is_unstable, load) ||
        map_get(&surveyor->is_unstable, inst_storage(load)))
        return true;
    const Inst *repeats = outermost_while(surveyor->survey.statement, load);
    for (int i = 0; i < accesses->count; i++) {
        const Inst *write = accesses->items[i];
        if (!inst_writes(write)) continue;
        if (accesses->count > MAX_ACCESSES || (repeats && block_contains(repeats->body, write)) ||
            (i > which && may_overlap(sweep->arena, load, write)))
            return true;
    }
    const Insts *later = map_get(&sweep->later, inst_storage(load));
    for (int i = 0; later && i < later->count; i++)
        if (later->count > MAX_ACCESSES || may_overlap(sweep->arena, load, later->items[i]))
            return true;
    return false;
}

// ---- States

static bool is_most_of(Sym count, Sym extent) {
    int64_t part, whole;
    return !sym_is_constant(count, &part) || (sym_is_constant(extent, &whole) && part >= whole / 4);
}

// Whether one pass through the statement's block takes `view` along most of an axis of its frame.
static bool spans_axis(const Inst *statement, const Inst *access, const View *view, int axis,
                       Sym extent) {
    AxisMap run = view->map.source[axis];
    Sym zero = sym_constant(extent->table, 0), start = run.start;
    bool spans = run.axis >= 0 && is_most_of(view->map.shape.extents[run.axis], extent);
    for (const Inst *loop = access->block->owner; loop != statement; loop = loop->block->owner) {
        if (loop->op != OP_FOR || !sym_mentions(start, loop->sym)) continue;
        spans |= is_most_of(loop->count, extent);
        start = sym_substitute(start, 1, &loop->sym, &zero);
    }
    return sym_range(extent).high <= SHORT_AXIS || (spans && sym_is_invariant(statement, start));
}

static bool spans(Trace *trace, const Inst *statement, const Inst *access, const View *window) {
    const View *view = access->view;
    for (; view->frame->within; view = view->frame->within)
        for (int axis = 0; axis < view->map.source_rank; axis++)
            if (!spans_axis(statement, access, view, axis, view->frame->shape.extents[axis]))
                return false;
    const Shape *shape = &window->map.shape;
    const Storage *copy = storage_new(trace->function->syms, STORAGE_LOCAL, "", access->span,
                                      window->frame->dtype, shape);
    view = window_move(trace, view, window, view_whole(copy));
    for (int axis = 0; axis < shape->rank; axis++)
        if (!spans_axis(statement, access, view, axis, shape->extents[axis])) return false;
    return true;
}

static bool is_conditional(const Inst *statement, const Inst *inst) {
    for (inst = inst->block->owner; inst != statement; inst = inst->block->owner)
        if (inst->op == OP_IF) return true;
    return false;
}

static bool is_state(const Surveyor *surveyor, const Insts *accesses, const Insts *lost) {
    Trace *trace = surveyor->sweep->trace;
    const Inst *statement = surveyor->survey.statement;
    const View *window = window_around(accesses, (Vantage){statement, true, true});
    LIST_EACH (access, *accesses)
        if ((*access)->view->frame->within && !view_is_dense(window)) return false;
    LIST_EACH (load, *lost)
        if (need_of(surveyor, *load) == NEED_WHOLE && spans(trace, statement, *load, window))
            return true;
    LIST_EACH (store, *accesses)
        if ((*store)->op == OP_STORE && !is_conditional(statement, *store) &&
            spans(trace, statement, *store, window))
            return true;
    return false;
}

static void tape(Surveyor *surveyor, Inst *value) {
    if (map_get(&surveyor->is_taped, value)) return;
    note(surveyor, &surveyor->is_taped, value);
    LIST_PUSH(surveyor->sweep->arena, surveyor->survey.taped, value);
}

// Whether a recurrence could load this store's value from its view, in place of working it out.
static bool is_worth_loading(const Surveyor *surveyor, const Inst *store) {
    const Inst *loop = surveyor->survey.statement;
    if (store->op != OP_STORE || loop->op != OP_FOR || !surveyor->survey.is_ordered ||
        store->block != loop->body || map_get(&surveyor->sweep->is_ghost, store) ||
        grad_marked(surveyor->sweep->gradients, inst_storage(store)))
        return false;
    const Inst *value = store->operands[0];
    OpClass op_class = op_info(value->op)->op_class;
    if (value->block != loop->body || value->shape.rank != store->view->map.shape.rank ||
        op_class == CLASS_SOURCE || op_class == CLASS_MOVE)
        return false;
    for (const Inst *inst = value; inst != store; inst = inst->next)
        if (inst->op == OP_BIND) return false;
    return !reach_has_jump(loop->body, OP_NONE);
}

static void survey_storage(Surveyor *surveyor, const Storage *storage) {
    Arena *arena = surveyor->sweep->arena;
    const Insts *accesses = map_get(&surveyor->survey.accesses, storage);
    Insts lost = {0};
    for (int i = 0; i < accesses->count; i++)
        if (need_of(surveyor, accesses->items[i]) && is_written_over(surveyor, accesses, i))
            LIST_PUSH(arena, lost, accesses->items[i]);
    if (lost.count && is_state(surveyor, accesses, &lost)) {
        note(surveyor, &surveyor->is_state, storage);
        LIST_PUSH(arena, surveyor->survey.states, storage);
        return;
    }
    for (int i = 0; i < accesses->count; i++)
        if (is_worth_loading(surveyor, accesses->items[i]) &&
            !is_written_over(surveyor, accesses, i))
            LIST_PUSH(arena, surveyor->survey.kept, accesses->items[i]);
    LIST_EACH (load, lost) {
        if (need_of(surveyor, *load) == NEED_WHOLE) {
            tape(surveyor, *load);
            continue;
        }
        const Insts *gathers = map_get(&surveyor->uses, *load);
        LIST_EACH (gather, *gathers) tape(surveyor, *gather);
    }
}

static bool is_read_and_written(Surveyor *surveyor, const Insts *accesses) {
    bool is_read = false, is_written = false;
    LIST_EACH (access, *accesses)
        if (inst_writes(*access)) note_if_adding(surveyor, *access);
    LIST_EACH (access, *accesses) {
        is_read |= need_of(surveyor, *access) != NEED_NONE;
        is_written |= inst_writes(*access);
    }
    return is_read && is_written;
}

// ---- Decisions

typedef struct Doubt {
    const Surveyor *surveyor;
    bool is_found;
} Doubt;

static void doubt_atom(const Atom *atom, void *context) {
    Doubt *doubt = context;
    doubt->is_found |= atom->origin && map_get(&doubt->surveyor->is_inexact, atom->origin);
}

static void doubt_sym(Sym a, void *doubt) { sym_visit(a, doubt_atom, doubt); }

// Whether a replay might find another value for it.
static bool is_inexact(const Surveyor *surveyor, const Inst *inst) {
    if (map_get(&surveyor->is_taped, inst) || map_get(&surveyor->sweep->recalled, inst))
        return false;
    OpClass op_class = op_info(inst->op)->op_class;
    Doubt doubt = {surveyor};
    if (inst->op == OP_LOAD)
        doubt.is_found = map_get(&surveyor->is_private, inst_storage(inst)) ||
                         map_get(&surveyor->is_state, inst_storage(inst));
    else if (op_class != CLASS_SOURCE && op_class != CLASS_MOVE && op_class != CLASS_STATEMENT)
        doubt.is_found = dtype_kind(inst->dtype) >= KIND_FLOAT;
    for (int i = 0; i < (inst->op == OP_CHECK ? 1 : inst->operand_count); i++)
        doubt.is_found |= map_get(&surveyor->is_inexact, inst->operands[i]) != NULL;
    inst_each_sym(inst, doubt_sym, &doubt);
    return doubt.is_found;
}

static bool is_in_inner_loop(const Inst *statement, const Inst *inst) {
    for (inst = inst->block->owner; inst != statement; inst = inst->block->owner)
        if (inst->op != OP_IF) return true;
    return false;
}

// Whether its first operand steers what follows. A mask's places must agree with their count.
static bool is_decision(const Inst *inst) {
    return inst->op == OP_IF || inst->op == OP_BIND ||
           (inst->op == OP_ROUTINE && inst->operands[0]->dtype == DTYPE_BOOL);
}

// An inner loop that reads no tape may go its own way, with its checks.
static void survey_decisions(Surveyor *surveyor) {
    const Inst *statement = surveyor->survey.statement;
    bool must_follow = false;
    LIST_EACH (value, surveyor->survey.taped) must_follow |= is_in_inner_loop(statement, *value);
    LIST_EACH (item, surveyor->insts) {
        Inst *inst = *item;
        bool follows = must_follow || !is_in_inner_loop(statement, inst);
        if (follows && is_decision(inst) && map_get(&surveyor->is_inexact, inst->operands[0])) {
            tape(surveyor, inst->operands[0]);
            map_put(surveyor->sweep->arena, &surveyor->is_inexact, inst->operands[0], NULL);
        }
        bool may_differ = is_inexact(surveyor, inst);
        if (may_differ) note(surveyor, &surveyor->is_inexact, inst);
        if (inst->op == OP_CHECK && (!may_differ || (follows && inst->error == ERROR_ASSERT)))
            note(surveyor, &surveyor->survey.is_sure, inst);
    }
}

Survey survey_statement(Sweep *sweep, Inst *statement) {
    Surveyor surveyor = {sweep, {statement, .is_ordered = statement->op == OP_LOOP}};
    inst_walk_blocks(statement, collect, &surveyor);
    LIST_EACH (storage, surveyor.storages)
        if (is_read_and_written(&surveyor, map_get(&surveyor.survey.accesses, *storage)))
            LIST_PUSH(sweep->arena, surveyor.survey.changed, *storage);
    if (statement->op == OP_FOR) compare_iterations(&surveyor, statement);
    LIST_EACH (inst, surveyor.insts) {
        if ((*inst)->op == OP_FOR && surveyor.survey.changed.count)
            compare_iterations(&surveyor, *inst);
        // The stand-in of a `grad` in a loop that is still running.
        if ((*inst)->op == OP_NONE) tape(&surveyor, *inst);
    }
    LIST_EACH (storage, surveyor.storages) survey_storage(&surveyor, *storage);
    survey_decisions(&surveyor);
    return surveyor.survey;
}
