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
#include "analysis/digits.h"
#include "analysis/summary.h"
#include "analysis/twins.h"

// With more accesses than this, a view that stands for them all is tried before each pair.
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
typedef struct Survey {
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
} Survey;

static Shared *shared_of(Survey *survey, const Storage *storage) {
    Shared *shared = map_get(&survey->by_storage, storage);
    if (shared) return shared;
    shared = MAKE(survey->arena, Shared, .storage = storage);
    map_put(survey->arena, &survey->by_storage, storage, shared);
    LIST_PUSH(survey->arena, survey->storages, shared);
    return shared;
}

static void note_storage(Inst *inst, void *survey) {
    if (inst->op == OP_ALLOCATE) shared_of(survey, inst->storage)->is_private = true;
    if (inst_writes(inst)) shared_of(survey, inst_storage(inst))->written = true;
}

// A variable that the loop binds gets a copy, unless it has been found to be the same throughout.
// Facts may tell of one whose `bind` has been pruned, which no walk of the loop would come to.
static Sym later_atom(const Atom *atom, void *context) {
    Survey *survey = context;
    if (atom->kind != ATOM_VARIABLE) return NULL;
    Sym later = map_get(&survey->renamed, atom);
    if (later) return later;
    if (atom->origin && !block_contains(survey->loop->body, atom->origin)) return atom->self;
    later = sym_variable(atom->self->table, atom->name, atom->low, atom->high, NULL);
    map_put(survey->arena, &survey->renamed, atom, later);
    return later;
}

static Sym later_sym(Sym a, void *survey) { return sym_rewrite(a, later_atom, survey); }

static void find_renamed(const Atom *atom, void *context) {
    Survey *survey = context;
    survey->found |= atom->kind == ATOM_VARIABLE && later_atom(atom, survey) != atom->self;
}

static void search_sym(Sym sym, void *survey) { sym_visit(sym, find_renamed, survey); }

static bool varies(Survey *survey, const Inst *inst) {
    if (inst->op == OP_FOR) return true;
    if (inst->op == OP_LOAD) {
        const Shared *shared = shared_of(survey, inst_storage(inst));
        if (shared->written || shared->is_private) return true;
    }
    for (int i = 0; i < inst->operand_count; i++)
        if (map_get(&survey->varying, inst->operands[i])) return true;
    survey->found = false;
    inst_each_sym(inst, search_sym, survey);
    return survey->found;
}

static const Facts *twinned_facts(Survey *survey, const Facts *facts) {
    Rewriter *twins = &survey->independence->twins;
    return ((const Map *)twins->context)->count ? facts_rewrite(facts, NULL, twins) : facts;
}

static void add_access(Survey *survey, const Inst *inst, const View *view) {
    Shared *shared = shared_of(survey, view->frame->storage);
    if (shared->is_private || !shared->written) return;
    view = view_rewrite(view, &survey->independence->twins);
    Access access = {inst, inst_writes(inst), {view, twinned_facts(survey, inst->facts)}};

    // An access adds nothing to an equal one that always comes before it.
    InstKey key;
    Inst load = {
        .op = OP_LOAD, .dtype = view->frame->dtype, .shape = view->map.shape, .view = view};
    inst_key(survey->arena, &load, &key);
    key.words[key.count++] = access.writes;
    void **first = inst_key_slot(survey->arena, &survey->first_access, &key);
    if (*first && !survey->independence->excuses &&
        block_contains(((const Inst *)*first)->block, inst))
        return;
    *first = (void *)inst;
    LIST_PUSH(survey->arena, shared->accesses, access);
}

static void note_access(Inst *inst, void *context) {
    Survey *survey = context;
    if (inst_accesses(inst)) add_access(survey, inst, inst->view);
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        if (inst->items[i].storage) add_access(survey, inst, view_whole(inst->items[i].storage));
    bool differs = varies(survey, inst);
    if (differs) map_put(survey->arena, &survey->varying, inst, inst);
    if (inst->op != OP_BIND && inst->op != OP_FOR) return;
    const Atom *atom = sym_atom(inst->sym);
    map_put(survey->arena, &survey->renamed, atom, differs ? later_atom(atom, survey) : inst->sym);
}

static Sym later_index(Survey *survey) { return later_atom(sym_atom(survey->loop->sym), survey); }

static void describe_later(Survey *survey, Access *access) {
    if (access->later.view) return;
    const Facts *base = twinned_facts(survey, survey->loop->facts);
    const Facts *facts = facts_rewrite(access->earlier.facts, base, &survey->later);
    // A variable's own range is not among the facts, and the later index is no longer a variable.
    Sym index = later_index(survey);
    facts =
        facts_add_le(facts, index, sym_constant(index->table, sym_atom(survey->loop->sym)->high));
    access->later = (Touch){view_rewrite(access->earlier.view, &survey->later), facts};
}

// Whether one iteration's flat index, cut up by `//` and `%`, names other elements than another's.
static bool digits_differ(Survey *survey, const Facts *facts, Touch first, Touch second) {
    const View *own = digits_restate(first.facts, first.view);
    const View *other = digits_restate(second.facts, second.view);
    return digits_disjoint(facts, own, view_rewrite(other, &survey->later), &survey->later);
}

static bool may_meet(Survey *survey, const Access *first, Access *second) {
    describe_later(survey, second);
    const Facts *facts = facts_join(survey->arena, first->earlier.facts, second->later.facts);
    if (view_nest_disjoint(facts, first->earlier.view, second->later.view)) return false;
    if (digits_differ(survey, facts, first->earlier, second->earlier)) return false;
    // No two iterations may get this far, as under `if i == 0`.
    Sym index = later_index(survey);
    return !prove_impossible(facts, 1, &index);
}

// The first and the last index of an access along an axis of its storage. False if it goes
// backward.
static bool ends_along(const Access *access, int axis, Sym ends[2]) {
    const View *view = view_base(access->earlier.view);
    AxisMap run = view->map.source[axis];
    ends[0] = ends[1] = run.start;
    if (run.axis >= 0)
        ends[1] = sym_add(run.start,
                          sym_mul(run.step, sym_add_int(view->map.shape.extents[run.axis], -1)));
    return sym_range(run.step).low >= 0;
}

// Whether every access of iteration `i` is within `T * i : T * (i + 1)` along `axis`, for one `T`.
static bool in_own_block(Survey *survey, const Shared *shared, int axis) {
    Sym ends[2], index = survey->loop->sym;
    ends_along(shared->accesses.items, axis, ends);
    Sym size = sym_coefficient(ends[0], index);
    if (!size || later_sym(size, survey) != size) return false;
    Sym start = sym_mul(size, index);
    LIST_EACH (access, shared->accesses) {
        const Facts *facts = access->earlier.facts;
        if (!ends_along(access, axis, ends) || prove_le(facts, start, ends[0]) != ANSWER_YES ||
            prove_lt(facts, ends[1], sym_add(start, size)) != ANSWER_YES)
            return false;
    }
    return true;
}

// A view of all that the accesses touch along `axis`, and everything along the others. NULL unless
// their ends differ only by constants, as in code that is unrolled by hand.
static const View *hull_along(const Shared *shared, int axis) {
    const Frame *frame = shared->storage->frame;
    Sym ends[2] = {NULL, NULL};
    LIST_EACH (access, shared->accesses) {
        Sym own[2];
        if (!ends_along(access, axis, own)) return NULL;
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

static bool keeps_apart(Survey *survey, const View *view, const Facts *facts) {
    Access all = {.earlier = {view, facts}};
    return view && !may_meet(survey, &all, &all);
}

static bool has_too_many(const Survey *survey, const Shared *shared) {
    int most = survey->independence->most_accesses;
    return most && shared->accesses.count > most;
}

// What holds at all of some accesses, of which `first` comes first in the loop.
static const Facts *common_facts(Survey *survey, const Access *first, int count,
                                 Access *const *accesses) {
    const Inst *common = first->inst;
    for (int i = 0; i < count; i++)
        while (!block_contains(common->block, accesses[i]->inst)) common = common->block->owner;
    return twinned_facts(survey, common->facts);
}

// Tries single views that hold all the accesses, since there are many more pairs of them.
static bool apart_as_a_whole(Survey *survey, const Shared *shared, Access *const *all) {
    const Facts *facts = common_facts(survey, shared->accesses.items, shared->accesses.count, all);
    if (keeps_apart(survey, only_view(shared), facts)) return true;
    if (shared->accesses.count <= FEW_ACCESSES || has_too_many(survey, shared)) return false;
    for (int axis = 0; axis < shared->storage->frame->shape.rank; axis++)
        if (keeps_apart(survey, hull_along(shared, axis), facts) ||
            in_own_block(survey, shared, axis))
            return true;
    return false;
}

// Some of a storage's accesses, and one that stands for them all.
typedef struct Group {
    int count;
    Access **accesses;
    Access summary;
    struct Group *halves[2];
} Group;

static Group *group_new(Survey *survey, int count, Access **accesses) {
    Group *group = MAKE(survey->arena, Group, count, accesses);
    const View **views = NEW_ARRAY(survey->arena, const View *, count);
    const Access *first = accesses[0];
    for (int i = 0; i < count; i++) {
        views[i] = accesses[i]->earlier.view;
        group->summary.writes |= accesses[i]->writes;
        if (accesses[i] < first) first = accesses[i];
    }
    group->summary.earlier =
        (Touch){summary_of(count, views), common_facts(survey, first, count, accesses)};
    return group;
}

static Group *half_of(Survey *survey, Group *group, int which) {
    int middle = group->count / 2;
    if (!group->halves[which])
        group->halves[which] =
            which ? group_new(survey, group->count - middle, group->accesses + middle)
                  : group_new(survey, middle, group->accesses);
    return group->halves[which];
}

static bool clash(Survey *survey, const Access *first, Access *second) {
    const Independence *asker = survey->independence;
    return may_meet(survey, first, second) &&
           !(asker->excuses && asker->excuses(first->inst, second->inst, asker->context));
}

// The first conflict of a write in `a` with an access in `b`.
static bool compare_pairs(Survey *survey, const Group *a, const Group *b, Conflict *conflict) {
    for (Access **write = a->accesses; write < a->accesses + a->count; write++) {
        if (!(*write)->writes) continue;
        for (Access **other = b->accesses; other < b->accesses + b->count; other++) {
            *conflict = (Conflict){(*write)->inst, (*other)->inst};
            // Two writes come up in both orders anyway.
            if (clash(survey, *write, *other) ||
                (!(*other)->writes && clash(survey, *other, *write)))
                return true;
        }
    }
    return false;
}

// Finds a conflict between two groups, or within one, by halving those that it cannot tell apart.
static bool compare_groups(Survey *survey, Group *a, Group *b, Conflict *conflict) {
    if (a->count < b->count) return compare_groups(survey, b, a, conflict);
    if (!a->summary.writes && !b->summary.writes) return false;
    if (!may_meet(survey, &a->summary, &b->summary) &&
        (a == b || !may_meet(survey, &b->summary, &a->summary)))
        return false;
    if (a->count <= FEW_ACCESSES)
        return compare_pairs(survey, a, b, conflict) ||
               (a != b && compare_pairs(survey, b, a, conflict));
    Group *low = half_of(survey, a, 0), *high = half_of(survey, a, 1);
    if (a != b)
        return compare_groups(survey, low, b, conflict) ||
               compare_groups(survey, high, b, conflict);
    return compare_groups(survey, low, low, conflict) ||
           compare_groups(survey, high, high, conflict) ||
           compare_groups(survey, low, high, conflict);
}

// Puts accesses of one kind next to each other.
static void sort_by_kind(Survey *survey, const Shared *shared, Access **sorted) {
    typedef LIST(Access *) Alike;
    LIST(Alike *) kinds = {0};
    Map by_kind = {0};
    LIST_EACH (access, shared->accesses) {
        uint64_t key[] = {summary_kind(access->earlier.view), access->writes};
        void **slot = map_slot(survey->arena, &by_kind, key, sizeof key);
        if (!*slot) LIST_PUSH(survey->arena, kinds, *slot = NEW(survey->arena, Alike));
        LIST_PUSH(survey->arena, *(Alike *)*slot, access);
    }
    LIST_EACH (kind, kinds)
        LIST_EACH (access, **kind) *sorted++ = *access;
}

static bool find_conflict(Survey *survey, const Shared *shared, Conflict *conflict) {
    int count = shared->accesses.count;
    Group all = {count, NEW_ARRAY(survey->arena, Access *, count)};
    for (int i = 0; i < count; i++) all.accesses[i] = &shared->accesses.items[i];
    if (count > 1 && apart_as_a_whole(survey, shared, all.accesses)) return false;
    if (has_too_many(survey, shared)) {
        const Access *write = shared->accesses.items;
        while (!write->writes) write++;
        *conflict = (Conflict){write->inst, shared->accesses.items->inst};
        return true;
    }
    if (count <= FEW_ACCESSES) return compare_pairs(survey, &all, &all, conflict);
    sort_by_kind(survey, shared, all.accesses);
    Group *group = group_new(survey, count, all.accesses);
    return compare_groups(survey, group, group, conflict);
}

Conflicts analysis_conflicts(Independence *independence, const Inst *loop) {
    Conflicts conflicts = {0};
    SymTable *table = independence->kernel->syms;
    if (prove_le(loop->facts, loop->count, sym_constant(table, 1)) == ANSWER_YES) return conflicts;
    Survey survey = {sym_arena(table), independence, loop, .later = {later_sym, &survey}};
    if (!independence->twins.apply)
        independence->twins = twins_find(survey.arena, independence->kernel);

    Sym distance = sym_variable(table, "distance", 1, INT64_MAX, NULL);
    map_put(survey.arena, &survey.renamed, sym_atom(loop->sym), sym_add(loop->sym, distance));
    block_walk(loop->body, note_storage, &survey);
    block_walk(loop->body, note_access, &survey);
    LIST_EACH (shared, survey.storages) {
        Conflict conflict;
        if (find_conflict(&survey, *shared, &conflict))
            LIST_PUSH(survey.arena, conflicts, conflict);
    }
    return conflicts;
}
