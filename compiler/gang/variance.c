// Finds what differs between the lanes of a gang. The counter does, and so does whatever is made
// from it, the contents of an allocation that it is stored in, and the paths that depend on those.
//
//     var k = 0                    the same in all lanes that are still in the loop
//     var n = 0                    differs, since lanes that left must keep their own
//     while k < 99 and z < 4 { k += 1; n += 1; ... }
//     y[i] = n
//
// Each walk can only find more that differs, and they go on until one finds nothing.
#include "gang/widener.h"

#include <limits.h>

// A block that the walk is in.
typedef struct Around {
    const struct Around *outer;
    const LoopInst *owner;
    int arm;
} Around;

typedef struct Survey {
    Traits traits;
    int position;
    bool changed;
    Arena *arena;
    Map loaded;     // The storage from outside that is read.
    int overwrites; // Where the first store to any of that may be reached from,
    int last_fail;  // and the last failure.
} Survey;

Trait *trait_of(const Traits *traits, const LoopInst *inst) {
    int index = inst->id - traits->loop->id;
    return &traits->items[index < 0 ? traits->count : index];
}

static const LoopInst *root_of(const LoopInst *pointer) {
    while (pointer->kind == LOOP_OFFSET) pointer = pointer->operands[0];
    return pointer;
}

const LoopInst *private_root(const Traits *traits, const LoopInst *pointer) {
    pointer = root_of(pointer);
    bool allocates = pointer->kind == LOOP_SLOT || pointer->kind == LOOP_WORKSPACE;
    return allocates && trait_of(traits, pointer)->inside ? pointer : NULL;
}

static Trait *trait(const Survey *survey, const LoopInst *inst) {
    return trait_of(&survey->traits, inst);
}

static void note(Survey *survey, bool *flag, bool holds) {
    survey->changed |= holds && !*flag;
    *flag |= holds;
}

// Whether lanes that came to an `if` or a loop together may be idle inside it.
static bool divides(const Survey *survey, const LoopInst *owner) {
    const Trait *t = trait(survey, owner);
    return owner->kind == LOOP_IF ? trait(survey, owner->operands[0])->varies
                                  : t->parts || t->skips;
}

// Whether a lane that is idle at a store may come back to read what it had in `root`.
static bool must_keep(const Survey *survey, const Around *around, const LoopInst *root) {
    const Trait *storage = trait(survey, root);
    bool idle = false;
    for (; around->outer && trait(survey, around->owner)->position > storage->position;
         around = around->outer) {
        const Trait *t = trait(survey, around->owner);
        if (around->owner->kind != LOOP_IF && (idle || t->skips)) return true;
        idle |= divides(survey, around->owner);
        if (idle && storage->last_read > t->ends[around->arm]) return true;
    }
    return false;
}

static void survey_jump(Survey *survey, const Around *around, const LoopInst *jump) {
    bool masked = false;
    for (; around->outer && around->owner->kind == LOOP_IF; around = around->outer)
        masked |= divides(survey, around->owner);
    Trait *loop = trait(survey, around->owner), *t = trait(survey, jump);
    // Lanes that have skipped the rest of the round do not take a later `break`.
    masked |= jump->kind == LOOP_BREAK ? loop->skips : !around->outer;
    note(survey, jump->kind == LOOP_BREAK ? &loop->parts : &loop->skips, masked);
    t->jumps = t->masked = masked;
    loop->leaves = true;
}

// If the first lane is sure to be among those that fail, the others do not matter.
static void survey_fail(Survey *survey, const Around *around, Trait *t) {
    for (; around; around = around->outer) t->masked |= divides(survey, around->owner);
    t->fails = t->masked;
    survey->last_fail = t->position;
}

// Whether an access is to a fixed place within a slot of the loop's, as a variable's are.
static bool is_register(const Survey *survey, const LoopInst *pointer) {
    Int128 offset = 0;
    for (; pointer->kind == LOOP_OFFSET && pointer->operands[1]->kind == LOOP_CONSTANT;
         pointer = pointer->operands[0])
        offset += pointer->operands[1]->constant.integer;
    return pointer->kind == LOOP_SLOT && trait(survey, pointer)->inside && offset >= 0 &&
           offset < pointer->number;
}

static void survey_outside(Survey *survey, const Around *around, const LoopInst *access) {
    const LoopInst *root = root_of(access->operands[0]), *from = access;
    if (access->kind == LOOP_LOAD) map_put(survey->arena, &survey->loaded, root, root);
    if (access->kind == LOOP_LOAD || !map_get(&survey->loaded, root)) return;
    for (; around->outer; around = around->outer)
        if (around->owner->kind != LOOP_IF) from = around->owner;
    if (trait(survey, from)->position < survey->overwrites)
        survey->overwrites = trait(survey, from)->position;
}

static void survey_access(Survey *survey, const Around *around, const LoopInst *access) {
    const LoopInst *pointer = access->operands[0], *root = private_root(&survey->traits, pointer);
    Trait *t = trait(survey, access);
    t->weight = is_register(survey, pointer) ? 0 : UNSAFE;
    if (!root) {
        survey_outside(survey, around, access);
        return;
    }
    Trait *storage = trait(survey, root);
    if (access->kind == LOOP_STORE) {
        t->masked = must_keep(survey, around, root);
        t->weight += t->masked;
        note(survey, &storage->varies, t->varies || t->masked);
    } else if (storage->last_read < t->position) {
        storage->last_read = t->position, survey->changed = true;
    }
}

static void survey_block(Survey *survey, const Around *around);

static void survey_owner(Survey *survey, const Around *around, const LoopInst *owner) {
    Trait *t = trait(survey, owner);
    if (!t->ends[0]) t->ends[0] = t->ends[1] = INT_MAX;
    if (owner->kind == LOOP_FOR) note(survey, &t->parts, trait(survey, owner->operands[1])->varies);
    survey_block(survey, &(Around){around, owner, 0});
    if (owner->kind == LOOP_IF)
        survey_block(survey, &(Around){around, owner, 1});
    else
        t->jumps = false, t->weight = UNSAFE;
    // An arm that is unsafe or long gets a test of its own.
    if (owner->kind == LOOP_IF && divides(survey, owner)) t->weight = t->weight % UNSAFE + 1;
}

static void survey_inst(Survey *survey, const Around *around, const LoopInst *inst) {
    Trait *t = trait(survey, inst);
    t->inside = true, t->position = ++survey->position;
    t->weight = inst->kind == LOOP_COMPUTE                                ? op_info(inst->op)->cost
                : inst->kind == LOOP_CALL || inst->kind == LOOP_WORKSPACE ? UNSAFE
                                                                          : 0;
    if (inst->body) {
        survey_owner(survey, around, inst);
        return;
    }
    for (int i = 0; i < inst->operand_count && inst->kind != LOOP_CALL; i++)
        note(survey, &t->varies, trait(survey, inst->operands[i])->varies);
    if (inst->kind == LOOP_LOAD || inst->kind == LOOP_STORE) survey_access(survey, around, inst);
    if (inst->kind == LOOP_BREAK || inst->kind == LOOP_CONTINUE) survey_jump(survey, around, inst);
    if (inst->kind == LOOP_FAIL) survey_fail(survey, around, t), t->weight = UNSAFE;
}

static void survey_block(Survey *survey, const Around *around) {
    Trait *owner = trait(survey, around->owner);
    LIST_EACH (inst, (around->arm ? around->owner->otherwise : around->owner->body)->insts) {
        survey_inst(survey, around, *inst);
        const Trait *t = trait(survey, *inst);
        owner->jumps |= t->jumps, owner->fails |= t->fails;
        owner->weight = owner->weight + t->weight < UNSAFE ? owner->weight + t->weight : UNSAFE;
    }
    owner->ends[around->arm] = survey->position;
}

Traits traits_find(Arena *arena, const LoopFunction *function, const LoopInst *loop) {
    int count = function->inst_count - loop->id;
    Survey survey = {
        {loop, NEW_ARRAY(arena, Trait, count + 1), count}, .arena = arena, .overwrites = INT_MAX};
    *trait(&survey, loop) = (Trait){.inside = true, .varies = true};
    // The first walk has yet to learn where blocks end.
    for (int walks = 0; walks < 2 || survey.changed; walks++) {
        survey.position = 0, survey.changed = false;
        survey_block(&survey, &(Around){.owner = loop});
    }
    survey.traits.repeatable = survey.last_fail < survey.overwrites;
    return survey.traits;
}
