// Whether the iterations of a `for` keep to their own elements. Each access is described twice: as
// iteration `v` makes it, and as a later iteration `v + distance` does, with a copy of each
// variable that may differ between them. A write in either must be disjoint from every access in
// the other.
//
//     for i in range(N) { y[2 * i] = y[2 * i + 1] }
//
// Here `y[2 * v]` is never `y[2 * (v + distance)]` or the element after it, nor the other way
// round.
#include "analysis/analysis.h"
#include "analysis/twins.h"

// With more accesses than this, a box around them all is tried before each pair.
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

// The state for one loop.
typedef struct Nest {
    Arena *arena;
    Independence *independence;
    const Inst *loop;
    Map by_storage;
    LIST(Shared *) storages;
    Map varying;      // The values that may differ between iterations.
    Map renamed;      // From the `Atom` of a variable of the loop to its value in the later one.
    Rewriter later;   // Applies `renamed`.
    Map first_access; // By view.
    bool found;       // Set by `find_renamed`.
} Nest;

static Shared *shared_of(Nest *nest, const Storage *storage) {
    Shared *shared = map_get(&nest->by_storage, storage);
    if (shared) return shared;
    shared = MAKE(nest->arena, Shared, .storage = storage);
    map_put(nest->arena, &nest->by_storage, storage, shared);
    LIST_PUSH(nest->arena, nest->storages, shared);
    return shared;
}

static void note_storage(Inst *inst, void *nest) {
    if (inst->op == OP_ALLOCATE) shared_of(nest, inst->storage)->is_private = true;
    if (inst_writes(inst)) shared_of(nest, inst->view->frame->storage)->written = true;
}

// A variable that the loop binds gets a copy, unless it has been found to be the same throughout.
// Facts may tell of one whose `bind` has been pruned, which no walk of the loop would come to.
static Sym later_atom(const Atom *atom, void *context) {
    Nest *nest = context;
    if (atom->kind != ATOM_VARIABLE) return NULL;
    Sym later = map_get(&nest->renamed, atom);
    if (later) return later;
    if (atom->origin && !block_contains(nest->loop->body, atom->origin)) return atom->self;
    later = sym_variable(atom->self->table, atom->name, atom->low, atom->high, NULL);
    map_put(nest->arena, &nest->renamed, atom, later);
    return later;
}

static Sym later_sym(Sym a, void *nest) { return sym_rewrite(a, later_atom, nest); }

static void find_renamed(const Atom *atom, void *context) {
    Nest *nest = context;
    nest->found |= atom->kind == ATOM_VARIABLE && later_atom(atom, nest) != atom->self;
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

static const Facts *twinned_facts(Nest *nest, const Facts *facts) {
    Rewriter *twins = &nest->independence->twins;
    return ((const Map *)twins->context)->count ? facts_rewrite(facts, NULL, twins) : facts;
}

static void add_access(Nest *nest, const Inst *inst, const View *view) {
    Shared *shared = shared_of(nest, view->frame->storage);
    if (shared->is_private || !shared->written) return;
    view = view_rewrite(view, &nest->independence->twins);
    Access access = {inst, inst_writes(inst), {view, twinned_facts(nest, inst->facts)}};

    // An access adds nothing to an equal one that always comes before it.
    InstKey key;
    Inst load = {
        .op = OP_LOAD, .dtype = view->frame->dtype, .shape = view->map.shape, .view = view};
    inst_key(&load, &key);
    key.words[key.count++] = access.writes;
    void **first = inst_key_slot(nest->arena, &nest->first_access, &key);
    if (*first && block_contains(((const Inst *)*first)->block, inst)) return;
    *first = (void *)inst;
    LIST_PUSH(nest->arena, shared->accesses, access);
}

static void note_access(Inst *inst, void *context) {
    Nest *nest = context;
    if (inst->op == OP_LOAD || inst_writes(inst)) add_access(nest, inst, inst->view);
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        if (inst->items[i].storage) add_access(nest, inst, view_whole(inst->items[i].storage));
    bool differs = varies(nest, inst);
    if (differs) map_put(nest->arena, &nest->varying, inst, inst);
    if (inst->op != OP_BIND && inst->op != OP_FOR) return;
    const Atom *atom = sym_atom(inst->sym);
    map_put(nest->arena, &nest->renamed, atom, differs ? later_atom(atom, nest) : inst->sym);
}

static Sym later_index(Nest *nest) { return later_atom(sym_atom(nest->loop->sym), nest); }

static void describe_later(Nest *nest, Access *access) {
    if (access->later.view) return;
    const Facts *base = twinned_facts(nest, nest->loop->facts);
    const Facts *facts = facts_rewrite(access->earlier.facts, base, &nest->later);
    // A variable's own range is not among the facts, and the later index is no longer a variable.
    Sym index = later_index(nest);
    facts = facts_add_le(facts, index, sym_constant(index->table, sym_atom(nest->loop->sym)->high));
    access->later = (Touch){view_rewrite(access->earlier.view, &nest->later), facts};
}

static bool may_meet(Nest *nest, const Access *first, Access *second) {
    describe_later(nest, second);
    const Facts *facts = facts_join(nest->arena, first->earlier.facts, second->later.facts);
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

// The view of the first write, if every access is to just those elements.
static const View *only_view(const Shared *shared) {
    const Access *write = shared->accesses.items;
    while (!write->writes) write++;
    LIST_EACH (access, shared->accesses)
        if (!view_equal(access->earlier.view, write->earlier.view)) return NULL;
    return write->earlier.view;
}

static bool keeps_apart(Nest *nest, const View *view, const Facts *facts) {
    Access all = {.earlier = {view, facts}};
    return view && !may_meet(nest, &all, &all);
}

static bool has_too_many(const Nest *nest, const Shared *shared) {
    int most = nest->independence->most_accesses;
    return most && shared->accesses.count > most;
}

// Tries single views that hold all the accesses, since there are many more pairs of them.
static bool apart_as_a_whole(Nest *nest, const Shared *shared) {
    const Inst *common = shared->accesses.items->inst;
    LIST_EACH (access, shared->accesses)
        while (!block_contains(common->block, access->inst)) common = common->block->owner;
    const Facts *facts = twinned_facts(nest, common->facts);
    if (keeps_apart(nest, only_view(shared), facts)) return true;
    if (shared->accesses.count <= FEW_ACCESSES || has_too_many(nest, shared)) return false;
    for (int axis = 0; axis < shared->storage->frame->shape.rank; axis++)
        if (keeps_apart(nest, hull_along(shared, axis), facts)) return true;
    return false;
}

static void find_conflict(Nest *nest, const Shared *shared, Conflicts *conflicts) {
    if (shared->accesses.count > 1 && apart_as_a_whole(nest, shared)) return;
    LIST_EACH (write, shared->accesses) {
        if (!write->writes) continue;
        LIST_EACH (other, shared->accesses) {
            // Two writes come up in both orders anyway.
            if (has_too_many(nest, shared) || may_meet(nest, write, other) ||
                (!other->writes && may_meet(nest, other, write))) {
                LIST_PUSH(nest->arena, *conflicts, (Conflict){write->inst, other->inst});
                return;
            }
        }
    }
}

Conflicts analysis_conflicts(Independence *independence, const Inst *loop) {
    Conflicts conflicts = {0};
    SymTable *table = independence->kernel->syms;
    if (prove_le(loop->facts, loop->count, sym_constant(table, 1)) == ANSWER_YES) return conflicts;
    Nest nest = {sym_arena(table), independence, loop, .later = {later_sym, &nest}};
    if (!independence->twins.apply)
        independence->twins = twins_find(nest.arena, independence->kernel);

    Sym distance = sym_variable(table, "distance", 1, INT64_MAX, NULL);
    map_put(nest.arena, &nest.renamed, sym_atom(loop->sym), sym_add(loop->sym, distance));
    block_walk(loop->body, note_storage, &nest);
    block_walk(loop->body, note_access, &nest);
    LIST_EACH (shared, nest.storages) find_conflict(&nest, *shared, &conflicts);
    return conflicts;
}
