// The race check. Each access in a `parallel for` is described twice: as iteration `v` makes it,
// and as a later iteration `v + distance` does, with a copy of each variable that may differ
// between them. A write in either must be disjoint from every access in the other.
#include "analysis/analysis.h"
#include "analysis/twins.h"
#include "ir/key.h"

#include <string.h>

// With more accesses than this, one view that holds them all is tried before each pair.
enum { FEW_ACCESSES = 6 };

typedef struct Touch {
    const View *view;
    const Facts *facts;
} Touch;

typedef struct Access {
    const Inst *inst;
    bool writes;
    Touch earlier, later;
} Access;

typedef struct Shared {
    const Storage *storage;
    bool is_private, written;
    LIST(Access) accesses;
} Shared;

typedef struct Races {
    Arena *arena;
    Diagnostics *diagnostics;
    const Function *kernel;
    bool numbered;
    Rewriter twins;
    Map reported; // Accesses, so that nested loops report each once.
} Races;

// The state for one `parallel for`.
typedef struct Nest {
    Races *races;
    const Inst *loop;
    Map by_storage;
    LIST(Shared *) storages;
    Map varying; // The values that may differ between iterations.
    Map renamed; // From an `Atom` to what it is in the later iteration.
    Rewriter later;
    Map first_access; // By view.
    bool found;       // Set by `find_renamed`.
} Nest;

static Shared *shared_of(Nest *nest, const Storage *storage) {
    Shared *shared = map_get(&nest->by_storage, storage);
    if (shared) return shared;
    Arena *arena = nest->races->arena;
    shared = MAKE(arena, Shared, .storage = storage);
    map_put(arena, &nest->by_storage, storage, shared);
    LIST_PUSH(arena, nest->storages, shared);
    return shared;
}

static bool is_write(const Inst *inst) { return inst->op == OP_STORE || inst->op == OP_SCATTER; }

static void note_storage(Inst *inst, void *nest) {
    if (inst->op == OP_ALLOCATE) shared_of(nest, inst->storage)->is_private = true;
    if (is_write(inst)) shared_of(nest, inst->view->frame->storage)->written = true;
}

static Sym look_up(const Atom *atom, void *map) { return map_get(map, atom); }

static void find_renamed(const Atom *atom, void *context) {
    Nest *nest = context;
    nest->found |= look_up(atom, &nest->renamed) != NULL;
}

static void search_sym(Sym sym, void *nest) { sym_visit(sym, find_renamed, nest); }

static bool varies(Nest *nest, const Inst *inst) {
    if (inst->op == OP_FOR) return true;
    if (inst->op == OP_LOAD) {
        const Shared *shared = shared_of(nest, inst->view->frame->storage);
        if (shared->written || shared->is_private) return true;
    }
    for (int i = 0; i < inst->operand_count; i++)
        if (map_get(&nest->varying, inst->operands[i])) return true;
    nest->found = false;
    inst_each_sym(inst, search_sym, nest);
    return nest->found;
}

static const Facts *twinned_facts(Races *races, const Facts *facts) {
    if (((Map *)races->twins.context)->count == 0) return facts;
    return facts_rewrite(facts, NULL, &races->twins);
}

static void add_access(Nest *nest, const Inst *inst, const View *view) {
    Races *races = nest->races;
    Shared *shared = shared_of(nest, view->frame->storage);
    if (shared->is_private || !shared->written) return;
    view = view_rewrite(view, &races->twins);
    Access access = {inst, is_write(inst), {view, twinned_facts(races, inst->facts)}};

    // An access adds nothing to an equal one that always comes before it.
    InstKey key;
    Inst load = {
        .op = OP_LOAD, .dtype = view->frame->dtype, .shape = view->map.shape, .view = view};
    inst_key(&load, &key);
    key.words[key.count++] = access.writes;
    void **first = inst_key_slot(races->arena, &nest->first_access, &key);
    if (*first && block_contains(((const Inst *)*first)->block, inst)) return;
    *first = (void *)inst;
    LIST_PUSH(races->arena, shared->accesses, access);
}

static void note_access(Inst *inst, void *context) {
    Nest *nest = context;
    Arena *arena = nest->races->arena;
    if (inst->op == OP_LOAD || is_write(inst)) add_access(nest, inst, inst->view);
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        if (inst->items[i].storage) add_access(nest, inst, view_whole(inst->items[i].storage));
    if (!varies(nest, inst)) return;
    map_put(arena, &nest->varying, inst, inst);
    if (inst->op != OP_BIND && inst->op != OP_FOR) return;
    const Atom *atom = sym_atom(inst->sym);
    map_put(arena, &nest->renamed, atom,
            sym_variable(inst->sym->table, atom->name, atom->low, atom->high, NULL));
}

static Sym later_index(const Nest *nest) {
    return map_get(&nest->renamed, sym_atom(nest->loop->sym));
}

static void describe_later(Nest *nest, Access *access) {
    if (access->later.view) return;
    const Facts *base = twinned_facts(nest->races, nest->loop->facts);
    const Facts *facts = facts_rewrite(access->earlier.facts, base, &nest->later);
    // A variable's own range is not among the facts, and the later index is no longer a variable.
    Sym index = later_index(nest);
    facts = facts_add_le(facts, index, sym_constant(index->table, sym_atom(nest->loop->sym)->high));
    access->later = (Touch){view_rewrite(access->earlier.view, &nest->later), facts};
}

static bool may_meet(Nest *nest, const Access *first, Access *second) {
    describe_later(nest, second);
    const Facts *facts = facts_join(nest->races->arena, first->earlier.facts, second->later.facts);
    // However intricate a selection is, it lies within what it was selected from.
    for (const View *a = first->earlier.view; a; a = a->parent)
        for (const View *b = second->later.view; b; b = b->parent)
            if (view_disjoint(facts, a, b)) return false;
    // No two iterations may get this far, as under `if i == 0`.
    Sym index = later_index(nest);
    return !prove_impossible(facts, 1, &index);
}

// A view of all that the accesses touch along `axis`, and everything along the others. NULL unless
// their ends differ only by constants, as in code that is unrolled by hand.
static const View *hull_along(const Shared *shared, int axis) {
    const Frame *frame = shared->storage->frame;
    Sym ends[2] = {NULL, NULL};
    LIST_EACH (access, shared->accesses) {
        const View *view = access->earlier.view;
        while (view->frame->within) view = view->frame->within;
        AxisMap run = view->map.source[axis];
        if (sym_range(run.step).low < 0) return NULL;
        Sym own[] = {run.start, run.start};
        if (run.axis >= 0)
            own[1] = sym_add(run.start,
                             sym_mul(run.step, sym_add_int(view->map.shape.extents[run.axis], -1)));
        for (int i = 0; i < 2; i++) {
            if (ends[i] && sym_sub(own[i], ends[i])->term_count) return NULL;
            ends[i] = ends[i] ? sym_apply(i ? ATOM_MAX : ATOM_MIN, ends[i], own[i]) : own[i];
        }
    }
    IndexMap map = index_map_identity(frame->offset->table, &frame->shape);
    map.source[axis].start = ends[0];
    map.shape.extents[axis] = sym_add_int(sym_sub(ends[1], ends[0]), 1);
    return view_reindex(view_whole(shared->storage), &map);
}

static bool apart_as_a_whole(Nest *nest, const Shared *shared) {
    const Inst *common = shared->accesses.items->inst;
    LIST_EACH (access, shared->accesses)
        while (!block_contains(common->block, access->inst)) common = common->block->owner;
    const Facts *facts = twinned_facts(nest->races, common->facts);
    for (int axis = 0; axis < shared->storage->frame->shape.rank; axis++) {
        Access all = {.earlier = {hull_along(shared, axis), facts}};
        if (all.earlier.view && !may_meet(nest, &all, &all)) return true;
    }
    return false;
}

static void report(Nest *nest, const Shared *shared, const Access *write, const Access *other) {
    Races *races = nest->races;
    if (map_get(&races->reported, write->inst)) return;
    map_put(races->arena, &races->reported, write->inst, write);
    const char *name = analysis_describe(races->arena, shared->storage);
    const char *index = sym_atom(nest->loop->sym)->name, *verb = other->writes ? "write" : "read";
    Diagnostic *error =
        diagnostic_error(races->diagnostics, ERROR_RACE, write->inst->span,
                         "one iteration may write an element of %s that another %ss", name, verb);
    diagnostic_label(error, "written here");
    const char *source = span_text(races->arena, other->inst->span);
    diagnostic_note(error, other->inst->span, "another iteration may %s it here: `%.*s`", verb,
                    (int)strcspn(source, "\n"), source);
    diagnostic_note(error, nest->loop->span, "the iterations over `%s` run in parallel", index);
    diagnostic_help(error,
                    "give each iteration its own part along one axis, such as `[%s]` or "
                    "`[%s * T : (%s + 1) * T]`, or use a plain `for`",
                    index, index, index);
}

static void check_storage(Nest *nest, const Shared *shared) {
    if (shared->accesses.count > FEW_ACCESSES && apart_as_a_whole(nest, shared)) return;
    LIST_EACH (write, shared->accesses) {
        if (!write->writes) continue;
        LIST_EACH (other, shared->accesses) {
            // Two writes come up in both orders anyway.
            if (may_meet(nest, write, other) || (!other->writes && may_meet(nest, other, write))) {
                report(nest, shared, write, other);
                return;
            }
        }
    }
}

static void check_loop(Inst *loop, void *context) {
    Races *races = context;
    if (loop->op != OP_FOR || !loop->parallel) return;
    SymTable *table = races->kernel->syms;
    if (prove_le(loop->facts, loop->count, sym_constant(table, 1)) == ANSWER_YES) return;
    if (!races->numbered) races->twins = twins_find(races->arena, races->kernel);
    races->numbered = true;

    Nest nest = {races, loop, .later = sym_replacer(&nest.renamed)};
    Sym distance = sym_variable(table, "distance", 1, INT64_MAX, NULL);
    map_put(races->arena, &nest.renamed, sym_atom(loop->sym), sym_add(loop->sym, distance));
    block_walk(loop->body, note_storage, &nest);
    block_walk(loop->body, note_access, &nest);
    LIST_EACH (shared, nest.storages) check_storage(&nest, *shared);
}

void analysis_races(Arena *arena, Diagnostics *diagnostics, const Function *kernel) {
    block_walk(kernel->body, check_loop, &(Races){arena, diagnostics, kernel});
}
