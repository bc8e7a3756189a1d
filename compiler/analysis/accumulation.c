// Finds the storage that a loop only accumulates into. The checker has spelled `t += v` out, so an
// update is known by its form, where each step is used by the next alone:
//
//     store t = convert(add(convert(load t), v))
#include "analysis/analysis.h"
#include "analysis/twins.h"

#include <string.h>

enum { MAX_INDEX_DEPTH = 6 };

typedef struct Finder {
    Arena *arena;
    Independence *independence;
    Accumulations *found;
    Map private, last_write; // By storage.
    Map used, reused;        // The values with at least one use, and with more.
    Map write_before;        // By load: the last write to its storage then.
    Map claimed;             // The loads that belong to updates.
} Finder;

static void note_uses(Inst *inst, void *context) {
    Finder *finder = context;
    for (int i = 0; i < inst->operand_count; i++) {
        const Inst *operand = inst->operands[i];
        Map *uses = map_get(&finder->used, operand) ? &finder->reused : &finder->used;
        map_put(finder->arena, uses, operand, operand);
    }
    if (inst->op == OP_ALLOCATE) map_put(finder->arena, &finder->private, inst->storage, inst);
    Map *by_storage = &finder->found->by_storage;
    if (inst_writes(inst) && !map_get(&finder->private, inst_storage(inst)) &&
        !map_get(by_storage, inst_storage(inst)))
        map_put(finder->arena, by_storage, inst_storage(inst), NEW(finder->arena, Accumulation));
}

static bool same_view(Finder *finder, const View *a, const View *b) {
    if (view_equal(a, b)) return true;
    Independence *independence = finder->independence;
    if (!independence->twins.apply)
        independence->twins = twins_find(finder->arena, independence->kernel);
    return view_equal(view_rewrite(a, &independence->twins), view_rewrite(b, &independence->twins));
}

// `t[ids] = maximum(t[ids], v)` works out its indices twice.
static bool same_indices(Finder *finder, const Inst *a, const Inst *b, int depth) {
    if (a == b) return true;
    if (a->op != b->op || a->operand_count != b->operand_count || depth == MAX_INDEX_DEPTH)
        return false;
    if (a->op == OP_LOAD)
        return same_view(finder, a->view, b->view) &&
               map_get(&finder->write_before, a) == map_get(&finder->write_before, b) &&
               a->block == b->block;
    for (int i = 0; i < a->operand_count; i++)
        if (!same_indices(finder, a->operands[i], b->operands[i], depth + 1)) return false;
    Inst like = *b;
    like.operands = a->operands;
    InstKey keys[2];
    inst_key(finder->arena, a, &keys[0]);
    inst_key(finder->arena, &like, &keys[1]);
    return keys[0].count == keys[1].count &&
           !memcmp(keys[0].words, keys[1].words, sizeof *keys->words * (size_t)keys->count);
}

// Steps down from `value` through at most one conversion. NULL if another instruction uses a step.
static Inst *descend(Finder *finder, Update *update, Inst *value) {
    for (bool converted = false;; value = value->operands[0]) {
        if (map_get(&finder->reused, value) || value->block != update->write->block) return NULL;
        LIST_PUSH(finder->arena, update->steps, value);
        if (value->op == OP_CONVERT && !converted)
            converted = true;
        else if (!inst_renames_extents(value))
            return value;
    }
}

// Whether `value` is what the update's place holds just before it is written.
static bool is_old_value(Finder *finder, Update *update, Inst *value) {
    const Inst *write = update->write, *old = descend(finder, update, value);
    if (old && write->op == OP_SCATTER) {
        if (old->op != OP_GATHER || old->axis != write->axis ||
            old->operand_count != write->operand_count)
            return false;
        for (int i = 1; i < old->operand_count; i++)
            if (!same_indices(finder, old->operands[i], write->operands[i], 0)) return false;
        old = old->operands[0]->op == OP_LOAD ? descend(finder, update, old->operands[0]) : NULL;
    }
    return old && old->op == OP_LOAD && inst_storage(old) == inst_storage(write) &&
           same_view(finder, old->view, write->view) &&
           map_get(&finder->write_before, old) == map_get(&finder->last_write, inst_storage(write));
}

static bool read_update(Finder *finder, Update *update) {
    const Inst *write = update->write;
    if (write->op == OP_SCATTER && write->combine) {
        update->op = write->combine;
        update->term = write->operands[0];
        return true;
    }
    const Inst *value = descend(finder, update, write->operands[0]);
    if (!value || !op_is_elementwise(value->op) || value->operand_count != 2) return false;
    update->op = value->op;
    int steps = update->steps.count;
    for (int side = 0; side < (value->op == OP_SUB ? 1 : 2); side++) {
        update->steps.count = steps;
        update->term = value->operands[!side];
        if (is_old_value(finder, update, value->operands[side])) return true;
    }
    return false;
}

static const char *spelling(Op combine) {
    static const char *const spellings[OP_COUNT] = {
        [OP_ADD] = "`+=`", [OP_MUL] = "`*=`",          [OP_OR] = "`|=`",
        [OP_AND] = "`&=`", [OP_MAXIMUM] = "`maximum`", [OP_MINIMUM] = "`minimum`"};
    return spellings[combine];
}

// Adds a write to an accumulation, or else returns why it cannot be.
static const char *add_update(Finder *finder, Accumulation *accumulation, Inst *write) {
    Update update = {write};
    bool is_update = read_update(finder, &update);
    Op combine = update.op == OP_SUB ? OP_ADD : update.op;
    if (!is_update || !spelling(combine))
        return "is not one of `t += v`, `t -= v`, `t *= v`, `t |= v`, `t &= v`, "
               "`t = maximum(t, v)` and `t = minimum(t, v)`, with no other use of `t`";
    DType dtype = write->view->frame->dtype, computed = update.term->dtype, joined;
    if (dtype_kind(dtype) != dtype_kind(computed) || !dtype_promote(dtype, computed, &joined) ||
        joined != computed)
        return arena_format(finder->arena, "rounds between `%s` and `%s` at each step",
                            dtype_name(dtype), dtype_name(computed));
    if (accumulation->updates.count) {
        DType first = accumulation->updates.items->write->view->frame->dtype;
        if (accumulation->combine != combine)
            return arena_format(finder->arena, "uses %s, where an earlier update uses %s",
                                spelling(combine), spelling(accumulation->combine));
        if (first != dtype)
            return arena_format(finder->arena, "takes it as `%s`, and an earlier update as `%s`",
                                dtype_name(dtype), dtype_name(first));
    }
    accumulation->combine = combine;
    LIST_PUSH(finder->arena, accumulation->updates, update);
    LIST_EACH (step, update.steps) map_put(finder->arena, &finder->claimed, *step, *step);
    return NULL;
}

static void note_write(Inst *inst, void *context) {
    Finder *finder = context;
    if (inst->op == OP_LOAD)
        map_put(finder->arena, &finder->write_before, inst,
                map_get(&finder->last_write, inst_storage(inst)));
    if (!inst_writes(inst)) return;
    Accumulation *accumulation = map_get(&finder->found->by_storage, inst_storage(inst));
    if (accumulation && !accumulation->spoiler) {
        accumulation->why = add_update(finder, accumulation, inst);
        if (accumulation->why) accumulation->spoiler = inst;
    }
    map_put(finder->arena, &finder->last_write, inst_storage(inst), inst);
}

static void spoil_by_reading(Finder *finder, const Inst *inst, const Storage *storage) {
    Accumulation *accumulation = storage ? map_get(&finder->found->by_storage, storage) : NULL;
    if (!accumulation || accumulation->spoiler) return;
    accumulation->spoiler = inst;
    accumulation->why = "reads it before the loop has finished";
}

static void note_read(Inst *inst, void *context) {
    Finder *finder = context;
    if (inst->op == OP_LOAD && !map_get(&finder->claimed, inst))
        spoil_by_reading(finder, inst, inst_storage(inst));
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        spoil_by_reading(finder, inst, inst->items[i].storage);
}

static void note_survivor(Inst *inst, void *context) {
    Accumulations *found = context;
    const Accumulation *accumulation =
        inst_writes(inst) ? map_get(&found->by_storage, inst_storage(inst)) : NULL;
    found->any |= accumulation && !accumulation->spoiler;
}

Accumulations analysis_accumulations(Independence *independence, const Inst *loop) {
    Accumulations found = {0};
    Finder finder = {sym_arena(independence->kernel->syms), independence, &found};
    block_walk(loop->body, note_uses, &finder);
    block_walk(loop->body, note_write, &finder);
    block_walk(loop->body, note_read, &finder);
    block_walk(loop->body, note_survivor, &found);
    return found;
}
