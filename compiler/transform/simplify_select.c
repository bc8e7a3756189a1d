// Replaces a short branch on data, in a loop, by both its arms and a `where`. The CPU cannot
// foresee such a branch, and each wrong guess costs more than the arm that was not needed.
//
//     if t[i] == 32 { inside = False }     ->     inside = where(t[i] == 32, False, inside)
#include "transform/simplify.h"

typedef struct Selector {
    Function *kernel;
    const Tuning *tuning;
    const Inst *parallel; // The innermost such loop around the walk, or NULL.
    Map owners;           // From a storage to what `parallel` was at its allocation.
} Selector;

// One iteration of a parallel loop may set an outer variable, and the others must not put it back.
static bool is_own_variable(const Selector *s, const View *view) {
    return view_is_variable(view) && map_get(&s->owners, view->frame->storage) == s->parallel;
}

// Whether both arms end by storing to the same element.
static bool ends_alike(const Inst *branch) {
    const Inst *a = branch->body->last, *b = branch->otherwise->last;
    return a && b && a->op == OP_STORE && b->op == OP_STORE && view_equal(a->view, b->view);
}

static bool is_in_bounds(const Facts *facts, const View *element) {
    const Frame *frame = element->frame;
    for (int d = 0; d < frame->shape.rank; d++) {
        Sym index = element->map.source[d].start;
        if (prove_le(facts, sym_constant(index->table, 0), index) != ANSWER_YES ||
            prove_lt(facts, index, frame->shape.extents[d]) != ANSWER_YES)
            return false;
    }
    return frame == frame->storage->frame;
}

// Adds the instructions of an arm to `cost`, and returns whether it can run whatever the condition.
static bool can_run(const Selector *s, const Inst *branch, const Block *arm, int *cost) {
    BLOCK_EACH (inst, arm) {
        OpClass op_class = op_info(inst->op)->op_class;
        if (inst->shape.rank) return false;
        if (inst->op == OP_STORE) {
            if (inst->view->map.shape.rank ||
                !(is_own_variable(s, inst->view) || (inst == arm->last && ends_alike(branch))))
                return false;
        } else if (inst->op == OP_LOAD) {
            if (!is_in_bounds(branch->facts, inst->view)) return false;
        } else if (op_class != CLASS_SOURCE && op_class != CLASS_PRIMITIVE) {
            return false;
        }
        if (inst->op != OP_LOAD || !view_is_variable(inst->view)) *cost += op_info(inst->op)->cost;
    }
    return true;
}

// A place that an arm uses, and what each leaves there; NULL for what was there before.
typedef struct Change {
    const View *place;
    Inst *values[2];
    Inst *old; // A load of that in an arm, or NULL.
} Change;

typedef LIST(Change) Changes;

static Change *find_change(Changes changes, const View *place) {
    LIST_EACH (change, changes)
        if (view_equal(change->place, place)) return change;
    return NULL;
}

// Moves an arm in front of its branch, all but the stores, which join `changes`.
static void hoist_arm(Arena *arena, Inst *branch, int side, Changes *changes) {
    Map forwarded = {0};
    for (Inst *inst; (inst = (side ? branch->otherwise : branch->body)->first);) {
        inst_remove(inst);
        for (int i = 0; i < inst->operand_count; i++) {
            Inst *stored = map_get(&forwarded, inst->operands[i]);
            if (stored) inst->operands[i] = stored;
        }
        bool stores = inst->op == OP_STORE;
        bool accesses = stores || (inst->op == OP_LOAD && view_is_variable(inst->view));
        if (accesses && !find_change(*changes, inst->view))
            LIST_PUSH(arena, *changes, (Change){inst->view});
        Change *change = accesses ? find_change(*changes, inst->view) : NULL;
        if (stores) {
            change->values[side] = inst->operands[0];
        } else if (change && change->values[side]) {
            map_put(arena, &forwarded, inst, change->values[side]);
        } else {
            if (change) change->old = inst;
            inst->facts = branch->facts;
            inst_insert(inst, branch->block, branch);
        }
    }
}

// A count that one arm adds to then waits only for the addition, and not for the choice too.
static Inst *merge_change(Builder *builder, Inst *condition, Change change) {
    int side = !change.values[0];
    const Inst *sum = change.values[side];
    bool counts = !change.values[!side] && sum->op == OP_ADD && sum->operands[0] == change.old &&
                  dtype_kind(sum->dtype) == KIND_INTEGER;
    if (counts) change.values[side] = sum->operands[1];
    if (!change.values[!side])
        change.values[!side] = counts ? build_constant(builder, sum->dtype, constant_integer(0))
                                      : build_load(builder, change.place);
    Inst *chosen = BUILD(builder, OP_WHERE, condition, change.values[0], change.values[1]);
    return counts ? BUILD(builder, OP_ADD, change.old, chosen) : chosen;
}

static void select_branch(const Selector *s, Inst *branch) {
    int cost = 0;
    if (!can_run(s, branch, branch->body, &cost) || !can_run(s, branch, branch->otherwise, &cost) ||
        cost > s->tuning->selected_cost || simplify_gap(s->kernel, branch->operands[0]))
        return;
    Builder builder = builder_before(s->kernel, branch);
    Changes changes = {0};
    for (int side = 0; side < 2; side++) hoist_arm(builder.arena, branch, side, &changes);
    LIST_EACH (change, changes)
        if (change->values[0] || change->values[1])
            build_store(&builder, change->place,
                        merge_change(&builder, branch->operands[0], *change));
    inst_remove(branch);
}

static void select_block(Selector *s, Block *block, bool in_loop) {
    const Inst *parallel = s->parallel;
    BLOCK_EACH (inst, block) {
        if (inst->op == OP_ALLOCATE && parallel)
            map_put(sym_arena(s->kernel->syms), &s->owners, inst->storage, parallel);
        if (inst->op == OP_FOR && inst->parallel) s->parallel = inst;
        if (inst_owns_blocks(inst)) select_block(s, inst->body, in_loop || inst->op != OP_IF);
        s->parallel = parallel;
        if (inst->op != OP_IF) continue;
        select_block(s, inst->otherwise, in_loop);
        if (in_loop) select_branch(s, inst);
    }
}

void simplify_select(Function *kernel, const Tuning *tuning) {
    select_block(&(Selector){kernel, tuning}, kernel->body, false);
}
