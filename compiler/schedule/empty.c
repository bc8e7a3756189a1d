// Skips work that nothing comes of. A tensor with no elements may still have 2^40 rows, so with N
// of 0 in
//
//     y = x / sum(x, axis=1, keepdims=True)
//
// neither may its rows be counted, nor their sums be given memory. A walk from the end finds the
// sizes that each piece of work needs to be positive: those of what it writes, and those that all
// the readers of that need.
#include "schedule/scheduler.h"

// A loop of no more steps is quick even if they do nothing.
enum { FEW_STEPS = 1 << 16 };
// Bounds the stages that are compiled twice, and the time to find them.
enum { MAX_REMNANT = 8 };

static const Need never = {.never = true}, always = {0};

static bool is_always(Need need) { return !need.count && !need.never; }

static bool has_size(const Need *need, Sym size) {
    for (int i = 0; i < need->count; i++)
        if (need->sizes[i] == size) return true;
    return need->never;
}

static void add_size(Need *need, Sym size) {
    if (!has_size(need, size) && need->count < MAX_NEEDED) need->sizes[need->count++] = size;
}

// What matters if both do.
static Need both(Need a, Need b) {
    for (int i = 0; i < b.count; i++) add_size(&a, b.sizes[i]);
    return b.never ? b : a;
}

// What matters if either does, as far as a `Need` can say.
static Need either(Need a, Need b) {
    Need common = {0};
    for (int i = 0; i < a.count; i++)
        if (has_size(&b, a.sizes[i])) add_size(&common, a.sizes[i]);
    return a.never ? b : common;
}

static Need extent_need(Sym extent) {
    Interval range = sym_range(extent);
    Need need = {.never = range.high <= 0};
    if (range.low > 0 || need.never) return need;
    bool is_product =
        extent->term_count == 1 && !extent->constant && extent->terms->coefficient > 0;
    for (int f = 0; is_product && f < extent->terms->degree; f++) {
        is_product = sym_range(extent->terms->factors[f]->self).low >= 0;
        add_size(&need, extent->terms->factors[f]->self);
    }
    return is_product ? need : (Need){.count = 1, .sizes = {extent}};
}

static Need box_need(const Stage *stage, AxisSet axes) {
    Need need = {0};
    for (int a = 0; a < stage->rank; a++)
        if (axes & AXIS(a)) need = both(need, extent_need(stage->ranges[a].extent));
    return need;
}

static Need output_need(const Stage *stage, const Output *output) {
    return box_need(stage, output->combine && !stage->running ? ~stage->reduced : ~0u);
}

typedef struct Scope {
    const Map *variables;
    bool holds;
} Scope;

static void note_variable(const Atom *atom, void *context) {
    Scope *scope = context;
    scope->holds &= atom->kind != ATOM_VARIABLE || map_get(scope->variables, atom->self);
}

// The part of a need that mentions only these variables.
static Need within(const Map *variables, Need need) {
    Need known = {.never = need.never};
    for (int i = 0; i < need.count; i++) {
        Scope scope = {variables, true};
        sym_visit(need.sizes[i], note_variable, &scope);
        if (scope.holds) add_size(&known, need.sizes[i]);
    }
    return known;
}

// Finding the needs.

typedef struct Demand {
    int unseen; // The stages that read it, and that the walk has not passed.
    Need need;  // Of every other use.
} Demand;

typedef struct Finder {
    Scheduler *s;
    Arena *arena;
    Map demands; // By storage.
    Map visible; // The sizes that are bound by now.
    int loops;   // Around the action in hand. In one, earlier readers also come later.
} Finder;

static Demand *demand_of(Finder *f, const Storage *storage) {
    Demand *demand = map_get(&f->demands, storage);
    if (demand) return demand;
    demand = MAKE(f->arena, Demand, .need.never = storage->kind == STORAGE_LOCAL);
    map_put(f->arena, &f->demands, storage, demand);
    return demand;
}

static void count_readers(Finder *f, Actions actions) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        Nodes reads = action_reads(f->s->graph, action);
        LIST_EACH (read, reads) demand_of(f, (*read)->frame->storage)->need = always;
        LIST_EACH (stage, action->stages)
            LIST_EACH (read, (*stage)->reads) demand_of(f, (*read)->frame->storage)->unseen++;
        for (int i = 0; action->kind == ACTION_PRINT && i < action->source->item_count; i++)
            if (action->source->items[i].storage)
                demand_of(f, action->source->items[i].storage)->need = always;
        if (action->kind == ACTION_INVOKE)
            LIST_EACH (parameter, action->source->instance->parameters)
                demand_of(f, parameter->storage)->need = always;
        count_readers(f, action->body);
        count_readers(f, action->otherwise);
    }
}

static Need demanded(Finder *f, const Storage *storage) {
    const Demand *demand = demand_of(f, storage);
    return demand->unseen && f->loops ? always : demand->need;
}

// What the batch keeps to itself is needed only as the rest is.
static Need batch_need(Finder *f, const Action *batch) {
    Map own = {0};
    LIST_EACH (local, batch->locals) map_put(f->arena, &own, *local, *local);
    Need need = never;
    LIST_EACH (stage, batch->stages) {
        LIST_EACH (output, (*stage)->outputs) {
            const Storage *storage = output->place->frame->storage;
            if (!map_get(&own, storage))
                need = either(need, both(output_need(*stage, output), demanded(f, storage)));
        }
    }
    return within(&f->visible, need);
}

// The need of everything that some actions do, besides writing what is `own` to them.
static Need effects(Finder *f, Actions actions, Map *own) {
    Need need = never;
    LIST_EACH (item, actions) {
        const Action *action = *item;
        ActionKind kind = action->kind;
        if (kind == ACTION_CHECK || kind == ACTION_PRINT || kind == ACTION_LOOP) return always;
        // A GPU's host has nests already, for the variables that it keeps.
        if (kind == ACTION_NEST &&
            !map_get(own, action->nest->stage->outputs.items->place->frame->storage))
            return always;
        if (kind == ACTION_INVOKE && !map_get(own, action->source->view->frame->storage))
            need = either(need, extent_need(action->source->view->map.shape.extents[1]));
        if (kind == ACTION_ALLOCATE) map_put(f->arena, own, action->storage, action);
        LIST_EACH (local, action->locals) map_put(f->arena, own, *local, action);
        LIST_EACH (stage, action->stages)
            LIST_EACH (output, (*stage)->outputs)
                if (!map_get(own, output->place->frame->storage))
                    need = either(need, output_need(*stage, output));
        Need inside = either(effects(f, action->body, own), effects(f, action->otherwise, own));
        // An inner loop that has joined a launch runs once even if empty, for what came before it.
        LIST_EACH (d, action->dimensions)
            if (sym_range(d->end).low <= 0) inside = both(inside, extent_need(d->total));
        need = either(need, inside);
    }
    return need;
}

static void add_demands(Finder *f, const Stage *stage, Need need) {
    Nodes accesses = stage_accesses(f->s->graph, stage);
    LIST_EACH (access, accesses) {
        Demand *demand = demand_of(f, (*access)->frame->storage);
        demand->need = either(demand->need, need);
    }
}

// Settles the need of a batch, and passes it on to all that the batch touches.
static Need pass_batch(Finder *f, const Action *batch) {
    LIST_EACH (stage, batch->stages)
        LIST_EACH (read, (*stage)->reads) demand_of(f, (*read)->frame->storage)->unseen--;
    Need need = batch_need(f, batch);
    LIST_EACH (stage, batch->stages) add_demands(f, *stage, need);
    return need;
}

// Whether this many steps could be long, though `need` is not met.
static bool may_be_wasted(const Facts *facts, Sym steps, Need need) {
    Need own = extent_need(steps);
    bool differs = need.never && !own.never;
    for (int i = 0; i < need.count; i++) differs |= !has_size(&own, need.sizes[i]);
    return differs && prove_high(facts, steps) > FEW_STEPS;
}

static void note_need(Finder *f, const void *key, Need need) {
    map_put(f->arena, &f->s->needs, key, arena_copy(f->arena, &need, sizeof need));
}

// Nothing inside a GPU's launch is tested, so all that it touches is needed whenever it runs.
static void pass_launch(Finder *f, const Action *action, Need need) {
    LIST_EACH (stage, action->stages) {
        LIST_EACH (read, (*stage)->reads) demand_of(f, (*read)->frame->storage)->unseen--;
        add_demands(f, *stage, need);
    }
    LIST_EACH (inner, action->body) pass_launch(f, *inner, need);
    LIST_EACH (inner, action->otherwise) pass_launch(f, *inner, need);
}

static void find_needs(Finder *f, Actions actions, bool in_for) {
    for (int i = actions.count - 1; i >= 0; i--) {
        const Action *action = actions.items[i];
        if (action->kind == ACTION_LAUNCH) {
            Need need = within(&f->visible, effects(f, (Actions){actions.items + i, 1}, &(Map){0}));
            note_need(f, action, need), pass_launch(f, action, need);
            continue;
        }
        // A loop may have a version for the host too, in which the launch's reads would seem to
        // come later.
        bool launches = action->kind == ACTION_IF && action->body.count &&
                        action->body.items[action->body.count - 1]->kind == ACTION_LAUNCH;
        if (!launches) find_needs(f, action->otherwise, in_for);
        bool loops = action_is_loop(action);
        f->loops += loops;
        find_needs(f, action->body, in_for || action->kind == ACTION_FOR);
        f->loops -= loops;
        if (launches) find_needs(f, action->otherwise, in_for);
        if (action->kind == ACTION_BIND) {
            map_put(f->arena, &f->visible, action->variable, NULL);
        } else if (action->kind == ACTION_BATCH) {
            note_need(f, action, pass_batch(f, action));
        } else if (action->kind == ACTION_ALLOCATE) {
            Need need = within(&f->visible, demanded(f, action->storage));
            if (may_be_wasted(action->facts, storage_bytes(action->storage), need))
                note_need(f, action->storage, need);
        } else if (action->kind == ACTION_FOR && !in_for) {
            Need need = within(&f->visible, effects(f, action->body, &(Map){0}));
            if (may_be_wasted(action->facts, action->dimensions.items->total, need))
                note_need(f, action, need);
        }
    }
}

void needs_find(Scheduler *s, const Tree *tree) {
    Finder f = {s, .arena = s->graph->arena};
    for (int part = 0; part < 2; part++) {
        Actions actions = part ? tree->body : tree->entry;
        LIST_EACH (action, actions) {
            if ((*action)->kind != ACTION_BIND) continue;
            map_put(f.arena, &s->sizes, (*action)->variable, *action);
            map_put(f.arena, &f.visible, (*action)->variable, *action);
        }
    }
    count_readers(&f, tree->body);
    find_needs(&f, tree->body, false);
}

// Applying them.

// The part of a need that has yet to be tested.
static Need unmet(const Scheduler *s, const Facts *facts, Need need) {
    Need rest = {.never = need.never && !s->met.never};
    for (int i = 0; i < need.count; i++)
        if (!has_size(&s->met, need.sizes[i]) &&
            prove_le(facts, s->graph->one, need.sizes[i]) != ANSWER_YES)
            add_size(&rest, need.sizes[i]);
    return rest;
}

// Positive if the need is met.
static Sym least_size(const Scheduler *s, Need need) {
    Sym least = need.never ? s->graph->zero : need.count ? need.sizes[0] : s->graph->one;
    for (int i = 1; i < need.count; i++) least = sym_min(least, need.sizes[i]);
    return least;
}

static void guard(Scheduler *s, Need need, Actions **out) {
    if (is_always(need)) return;
    *out = &add_choice(s, s->graph->one, least_size(s, need), *out)->body;
    s->met = both(s->met, need);
}

static bool stages_may_be_wasted(Stages stages, Need need) {
    LIST_EACH (stage, stages)
        for (int a = 0; a < (*stage)->rank; a++)
            if (may_be_wasted((*stage)->facts, (*stage)->ranges[a].extent, need)) return true;
    return false;
}

bool must_guard(const Scheduler *s, const Action *action) {
    LIST_EACH (stage, action->stages) {
        Nodes accesses = stage_accesses(s->graph, *stage);
        LIST_EACH (access, accesses)
            if (map_get(&s->needs, (*access)->frame->storage)) return true;
    }
    LIST_EACH (inner, action->body)
        if (must_guard(s, *inner)) return true;
    return false;
}

void guard_action(Scheduler *s, const Action *action, Actions **out) {
    const Need *found = map_get(&s->needs, action);
    if (!found) return;
    Stages stages = action->stages;
    Need need = unmet(s, stages.count ? stages.items[0]->facts : action->facts, *found);
    if (!stages.count || stages_may_be_wasted(stages, need) || must_guard(s, action))
        guard(s, need, out);
}

void guard_allocation(Scheduler *s, Action *allocation) {
    const Need *need = map_get(&s->needs, allocation->storage);
    if (need) allocation->value = node_at_most(s->graph, s->graph->one, least_size(s, *need));
}

void guard_stages(Scheduler *s, Stages stages, const Map *own, Actions **out) {
    Need need = never;
    LIST_EACH (stage, stages)
        LIST_EACH (output, (*stage)->outputs)
            if (!map_get(own, output->place->frame->storage))
                need = either(need, output_need(*stage, output));
    need = unmet(s, stages.items[0]->facts, within(&s->sizes, need));
    if (stages_may_be_wasted(stages, need)) guard(s, need, out);
}

// What is left of a batch where a need is not met.
typedef struct Remnant {
    Stages stages; // Last first.
    Map locals, read;
    bool saves;    // A long local is not among what they read.
    bool is_heavy; // One of them has loops within loops.
} Remnant;

static bool implies(Need a, Need b) {
    for (int i = 0; i < b.count; i++)
        if (!has_size(&a, b.sizes[i])) return false;
    return a.never || !b.never;
}

static const Stage *without_terms(Graph *graph, const Stage *stage) {
    Stage *empty = stage_copy(graph, stage);
    for (int a = 0; a < stage->rank; a++)
        if (stage->reduced & AXIS(a)) empty->ranges[a].extent = graph->zero;
    LIST_EACH (output, empty->outputs) {
        DType dtype = output->value->dtype;
        output->value = node_constant(graph, dtype, op_identity(output->combine, dtype));
    }
    return stage_finish(graph, *empty);
}

static Remnant find_remnant(Graph *graph, const Action *batch, Need need) {
    Remnant remnant = {0};
    LIST_EACH (local, batch->locals) map_put(graph->arena, &remnant.locals, *local, *local);
    for (int i = batch->stages.count - 1; i >= 0; i--) {
        const Stage *stage = batch->stages.items[i];
        bool matters = false;
        LIST_EACH (output, stage->outputs) {
            const Storage *storage = output->place->frame->storage;
            if (implies(output_need(stage, output), need)) continue;
            if (map_get(&remnant.locals, storage) && !map_get(&remnant.read, storage))
                remnant.saves |= may_be_wasted(stage->facts, storage_bytes(storage), need);
            else
                matters = true;
        }
        if (!matters) continue;
        if (implies(box_need(stage, ~0u), need))
            stage = without_terms(graph, stage);
        else
            remnant.is_heavy |= stage->rank > 1;
        LIST_EACH (read, stage->reads)
            map_put(graph->arena, &remnant.read, (*read)->frame->storage, *read);
        LIST_PUSH(graph->arena, remnant.stages, stage);
    }
    return remnant;
}

void guard_reductions(Scheduler *s, const Action *batch, AddStage *add, Actions **out) {
    int tried = 0;
    LIST_EACH (stage, batch->stages) {
        if (!(*stage)->reduced || (*stage)->rank < 2) continue;
        Need need = within(&s->sizes, box_need(*stage, ~0u));
        need = unmet(s, batch->stages.items[0]->facts, need);
        if (is_always(need) || ++tried > MAX_REMNANT) continue;
        Remnant remnant = find_remnant(s->graph, batch, need);
        if (!remnant.saves || remnant.is_heavy || remnant.stages.count > MAX_REMNANT) continue;
        Action *choice = add_choice(s, s->graph->one, least_size(s, need), *out);
        LIST_EACH (local, batch->locals)
            if (map_get(&remnant.read, *local))
                add_scratch(s, *local, batch->stages.items[0]->facts, &choice->otherwise);
        while (remnant.stages.count--)
            add(s, remnant.stages.items[remnant.stages.count], &choice->otherwise);
        s->met = both(s->met, need);
        *out = &choice->body;
        return;
    }
}

const Stage *guard_reduction(Scheduler *s, const Stage *stage) {
    AxisSet reduced = stage->reduced & stage_axes(stage);
    if (!(reduced & (reduced - 1))) return stage;
    Stage *guarded = stage_copy(s->graph, stage);
    for (int a = 0; a < stage->rank; a++) {
        Sym extent = stage->ranges[a].extent;
        Need need = unmet(s, stage->facts, box_need(stage, reduced & ~AXIS(a)));
        if (reduced & AXIS(a) && may_be_wasted(stage->facts, extent, need))
            guarded->ranges[a].extent = graph_name(
                s->graph, "n", sym_mul(extent, sym_min(least_size(s, need), s->graph->one)));
    }
    return guarded;
}
