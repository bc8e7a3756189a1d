// Finds reads that come before every store to their storage, and outputs that are never stored to.
// The rule looks only at the program's structure, so a better prover rejects nothing more.
#include "analysis/rules.h"

typedef struct Usage {
    const Inst *allocation; // NULL for a parameter.
    LIST(const Inst *) stores;
    bool reported;
} Usage;

typedef struct Read {
    const Inst *inst;
    const Storage *storage;
    const Inst *skipped; // The innermost loop around it that may come and go without reaching it.
} Read;

typedef struct Search {
    Arena *arena;
    Map usages;       // By storage.
    Map jumped;       // The loops in which a `break` or `continue` has been passed.
    LIST(Read) early; // Reads that no store precedes in the text.
} Search;

static Usage *usage_of(Search *search, const Storage *storage) {
    Usage *usage = map_get(&search->usages, storage);
    if (usage) return usage;
    usage = NEW(search->arena, Usage);
    map_put(search->arena, &search->usages, storage, usage);
    return usage;
}

static Sym zero_loop_variable(const Atom *atom, void *context) {
    (void)context;
    const Inst *origin = atom->origin;
    return origin && origin->op == OP_FOR ? sym_constant(atom->self->table, 0) : NULL;
}

// `a` in the first iteration of every loop.
static Sym at_first(Sym a) { return sym_rewrite(a, zero_loop_variable, NULL); }

static bool is_none(Sym count) { return count->term_count == 0 && count->constant <= 0; }

static void note_if_in_loop(const Atom *atom, void *varies) {
    const Inst *origin = atom->origin;
    if (origin && (origin->op == OP_FOR || origin->block->owner)) *(bool *)varies = true;
}

// Whether a loop may have no iterations the first time it is reached, and some later.
static bool may_start_late(const Inst *loop) {
    if (loop->op != OP_FOR) return false;
    bool varies = false;
    sym_visit(loop->count, note_if_in_loop, &varies);
    Sym first = at_first(loop->count);
    return varies && (first->term_count || is_none(first));
}

static void note_read(Search *search, const Inst *inst, const Storage *storage) {
    if (storage->kind != STORAGE_LOCAL && storage->kind != STORAGE_OUT) return;
    if (usage_of(search, storage)->stores.count || inst->is_backup) return;
    const Inst *elements = inst->op == OP_SCATTER ? inst->operands[1] : inst;
    for (int i = 0; i < elements->shape.rank; i++)
        if (is_none(at_first(elements->shape.extents[i]))) return;
    Read read = {inst, storage};
    for (const Block *block = inst->block; block->owner; block = block->owner->block) {
        const Inst *owner = block->owner;
        if (block->is_sequel && !inst_loop(owner)) continue;
        if (owner->op == OP_IF || (owner->op == OP_FOR && is_none(owner->count))) return;
        if (!read.skipped && (map_get(&search->jumped, owner) || may_start_late(owner)))
            read.skipped = owner;
    }
    LIST_PUSH(search->arena, search->early, read);
}

static void visit(Inst *inst, void *context) {
    Search *search = context;
    switch (inst->op) {
    case OP_ALLOCATE: usage_of(search, inst->storage)->allocation = inst; break;
    case OP_LOAD: note_read(search, inst, inst_storage(inst)); break;
    case OP_PRINT:
        for (int i = 0; i < inst->item_count; i++)
            if (inst->items[i].storage) note_read(search, inst, inst->items[i].storage);
        break;
    case OP_SCATTER:
    case OP_STORE: {
        const Storage *storage = inst_storage(inst);
        if (inst->op == OP_SCATTER && inst->combine) note_read(search, inst, storage);
        Usage *usage = usage_of(search, storage);
        LIST_PUSH(search->arena, usage->stores, inst);
        break;
    }
    case OP_BREAK:
    case OP_CONTINUE: map_put(search->arena, &search->jumped, inst_loop(inst), inst); break;
    default: break;
    }
}

// Whether an outer loop can skip the read, go on to a store, and come back: forward substitution
// reads `y[j]` for `j` in `range(i)`, and only then stores `y[i]`.
static bool may_follow_store(const Read *read, const Usage *usage) {
    if (!read->skipped) return false;
    const Inst *outer = read->skipped;
    while (outer->block->owner && !(usage->allocation && usage->allocation->block == outer->block))
        outer = outer->block->owner;
    if (usage->allocation && block_contains(outer->body, usage->allocation)) return false;
    LIST_EACH (store, usage->stores)
        if (block_contains(outer->body, *store) && !block_contains(read->skipped->body, *store))
            return true;
    return false;
}

static void report_read(Arena *arena, Diagnostics *diagnostics, const Read *read) {
    const char *name = analysis_describe(arena, read->storage);
    Diagnostic *error = diagnostic_error(diagnostics, ERROR_UNINIT, read->inst->span,
                                         "%s is read before anything is stored in it", name);
    if (read->storage->kind == STORAGE_OUT) {
        diagnostic_note(error, read->storage->span, "%s is an `out`, so it starts with no value",
                        name);
        diagnostic_help(error,
                        "store to it first, or declare it `inout` to read the caller's data");
    } else {
        diagnostic_note(error, read->storage->span, "%s is allocated here, uninitialized", name);
        diagnostic_help(error, "store to it first, or allocate it with `zeros` or `full`");
    }
}

void analysis_uninitialized(Arena *arena, Diagnostics *diagnostics, const Function *kernel) {
    Search search = {arena};
    block_walk(kernel->body, visit, &search);
    LIST_EACH (read, search.early) {
        Usage *usage = usage_of(&search, read->storage);
        if (usage->reported || may_follow_store(read, usage)) continue;
        usage->reported = true;
        report_read(arena, diagnostics, read);
    }
    LIST_EACH (parameter, kernel->parameters) {
        if (parameter->kind != PARAMETER_TENSOR || parameter->storage->kind != STORAGE_OUT)
            continue;
        const Usage *usage = usage_of(&search, parameter->storage);
        if (usage->stores.count || usage->reported) continue;
        Diagnostic *error =
            diagnostic_error(diagnostics, ERROR_UNINIT, parameter->span,
                             "nothing is stored in the output `%s`", parameter->name);
        diagnostic_help(error, "store to it with `%s = ...`; `let` and `var` make new names",
                        parameter->name);
    }
}
