// Describes each candidate by all that its translation depends on, and groups equal ones.
#include "llvm/siblings.h"

#include <string.h>

#include "llvm/pieces.h"
#include "llvm/polls.h"

enum { LONG_BRANCH = 200 }; // In values.

typedef struct Survey {
    Arena *arena;
    Siblings *siblings;
    const Target *target;
    Pieces pieces;
    const Poll *polls;
    Text key; // The description of the code at hand,
    Sibling *sibling;
    Map values, roots, texts; // and the numbers that it has given to these.
} Survey;

static void put(Survey *s, int64_t word) { text_append(&s->key, (char *)&word, sizeof word); }

static void put_bytes(Survey *s, const void *bytes, size_t count) {
    put(s, (int64_t)count);
    text_append(&s->key, bytes, count);
}

// Numbers things in the order in which they come up, and returns whether this one is new.
static bool put_number(Survey *s, Map *numbers, const void *thing, size_t bytes) {
    size_t **number = (size_t **)map_slot(s->arena, numbers, thing, bytes);
    bool is_new = !*number;
    if (is_new) *number = arena_copy(s->arena, &numbers->count, sizeof numbers->count);
    put(s, (int64_t)**number);
    return is_new;
}

static void put_text(Survey *s, const char *text) {
    if (put_number(s, &s->texts, text, strlen(text) + 1))
        LIST_PUSH(s->arena, s->sibling->texts, text);
}

static bool put_value(Survey *s, const LoopInst *value) {
    return put_number(s, &s->values, &value->id, sizeof value->id);
}

static void put_kind(Survey *s, const LoopInst *inst) {
    int fields[] = {inst->kind, inst->type.dtype, inst->type.lanes, inst->type.pointer};
    text_append(&s->key, (const char *)fields, sizeof fields);
}

// Of an input, translation asks only whether it is a constant, and what it may alias.
static void put_operand(Survey *s, const LoopInst *value) {
    if (!put_value(s, value)) return;
    LIST_PUSH(s->arena, s->sibling->inputs, value);
    const LoopInst *root = value->kind == LOOP_SPLAT ? value->operands[0] : pieces_root(value);
    bool is_tagged =
        root->type.pointer &&
        (root->kind == LOOP_ARGUMENT || root->kind == LOOP_WORKSPACE || root->kind == LOOP_SLOT);
    put_kind(s,
             &(LoopInst){root->kind == LOOP_CONSTANT ? LOOP_CONSTANT : LOOP_ARGUMENT, value->type});
    put(s, is_tagged);
    if (is_tagged) put_number(s, &s->roots, &root->id, sizeof root->id);
}

static void put_block(Survey *s, const LoopBlock *block);

// All but the operands.
static void put_inst(Survey *s, const LoopInst *inst) {
    put_value(s, inst);
    put_kind(s, inst);
    bool flags[] = {inst->safe,  inst->streaming, inst->unlikely,       inst->one_pass,
                    inst->brief, inst->unaligned, inst->constant_memory};
    text_append(&s->key, (const char *)flags, sizeof flags);
    put(s, inst->op);
    if (inst->kind != LOOP_LOAD) put(s, inst->number); // A load's is for the builder.
    if (s->siblings->by_line) {
        Span span = span_in_user_code(inst->span);
        put(s, (intptr_t)span.source);
        put(s, span.start);
    }
    int64_t bits[2] = {0};
    switch (inst->kind) {
    case LOOP_CONSTANT:
        constant_encode(inst->constant, inst->type.dtype, bits);
        put_bytes(s, bits, sizeof bits);
        break;
    case LOOP_STRING:
    case LOOP_WORKSPACE: put_text(s, inst->text); break;
    case LOOP_TABLE: put_bytes(s, inst->text, (size_t)inst->number); break;
    case LOOP_SHUFFLE: put_bytes(s, inst->picks, sizeof(int) * (size_t)inst->type.lanes); break;
    default:
        if (inst->text) put_bytes(s, inst->text, strlen(inst->text));
    }
    if (!inst->body) return;
    put_block(s, inst->body);
    if (inst->kind == LOOP_IF) {
        put_block(s, inst->otherwise ? inst->otherwise : &(LoopBlock){0});
        return;
    }
    const Poll *poll = &s->polls[inst->id];
    int64_t fields[] = {poll->kind,     poll->price, poll->breaks,
                        poll->is_tight, poll->strip, poll->inner != NULL};
    put_bytes(s, fields, sizeof fields);
    if (poll->inner) put_value(s, poll->inner);
    if (inst->kind == LOOP_REPEAT || poll->kind == POLL_EACH || poll->kind == POLL_STRIPS)
        put_text(s, diagnostic_prefix(s->arena, ERROR_CANCELLED, inst->span));
}

static void put_block(Survey *s, const LoopBlock *block) {
    // Pieces have polls of their own, so a block that is cut into them is like no other.
    put(s, pieces_needed(&s->pieces, block) ? (intptr_t)block : 0);
    put(s, block->insts.count);
    LIST_EACH (item, block->insts) {
        const LoopInst *inst = *item;
        put(s, inst->operand_count);
        for (int i = 0; i < inst->operand_count; i++) put_operand(s, inst->operands[i]);
        put_inst(s, inst);
    }
}

static void add_candidate(Survey *s, const LoopInst *inst) {
    Sibling *sibling = s->sibling = NEW(s->arena, Sibling);
    s->key.length = 0;
    s->values = s->roots = s->texts = (Map){0};
    put(s, (intptr_t)s->target);
    if (inst->kind == LOOP_IF) {
        put_operand(s, inst->operands[0]);
        put_text(s, diagnostic_prefix(s->arena, ERROR_CANCELLED, inst->span));
    }
    put_inst(s, inst);
    if (inst->kind == LOOP_IF && s->values.count < LONG_BRANCH) return;
    void **known = map_slot(s->arena, &s->siblings->families, s->key.bytes, s->key.length);
    if (!*known)
        *known = MAKE(s->arena, Family, sibling,
                      .varies = NEW_ARRAY(s->arena, bool, sibling->texts.count));
    Family *family = sibling->family = *known;
    family->count++;
    for (int i = 0; i < sibling->texts.count; i++)
        family->varies[i] |= strcmp(sibling->texts.items[i], family->first->texts.items[i]) != 0;
    map_put(s->arena, &s->siblings->insts, inst, sibling);
}

static void add_candidates(Survey *s, const LoopBlock *block) {
    bool is_cut = pieces_needed(&s->pieces, block);
    for (int i = 0; i < block->insts.count; i++) {
        const LoopInst *inst = block->insts.items[i];
        if (inst->kind == LOOP_PARALLEL || (inst->kind == LOOP_IF && is_cut && !inst->unlikely &&
                                            pieces_end(&s->pieces, block, i) > i))
            add_candidate(s, inst);
        if (inst->body) add_candidates(s, inst->body);
        if (inst->otherwise) add_candidates(s, inst->otherwise);
    }
}

void siblings_survey(Arena *arena, Siblings *siblings, const LoopKernel *kernel,
                     const Target *target) {
    for (; kernel; target = kernel->extension, kernel = kernel->extended)
        add_candidates(&(Survey){arena, siblings, target, pieces_measure(arena, kernel->run),
                                 polls_plan(arena, kernel->run), .key.arena = arena},
                       &kernel->run->body);
}

const Sibling *siblings_find(const Siblings *siblings, const LoopInst *inst) {
    const Sibling *sibling = map_get(&siblings->insts, inst);
    return sibling && sibling->family->count > 1 ? sibling : NULL;
}
