// Decides when waiting stages run, and takes each batch through fusion, planning and the emitter.
#include "stage/batch.h"

enum { MAX_WAITING = 32, MAX_TILE_EXTENTS = 6 };

typedef struct Deferred {
    const Storage *storage;
    const Facts *facts;
    int last_use;
} Deferred;

void group_defer(Group *group, const Storage *storage, const Facts *facts, int last_use) {
    Arena *arena = group->emitter->graph->arena;
    LIST_PUSH(arena, group->deferred, MAKE(arena, Deferred, storage, facts, last_use));
}

static bool touches(Stages stages, const Storage *storage) {
    LIST_EACH (stage, stages)
        if (stage_reads(*stage, storage) || stage_writes(*stage, storage)) return true;
    return false;
}

// Settles the storage that `batch` touches. If nothing else will, it is put in `locals`.
static void settle_storage(Group *group, Stages batch, Map *locals) {
    int kept = 0;
    LIST_EACH (item, group->deferred) {
        const Deferred *deferred = *item;
        const Storage *storage = deferred->storage;
        if (!touches(batch, storage))
            group->deferred.items[kept++] = deferred;
        else if (locals && deferred->last_use < group->position &&
                 !touches(group->waiting, storage))
            map_put(group->emitter->graph->arena, locals, storage, storage);
        else
            emit_allocate(group->emitter, storage, deferred->facts);
    }
    group->deferred.count = kept;
}

// The extent of a tile is `minimum(T, what is left)`. These are such atoms, each with the operand
// that it equals in a full tile, and a polynomial that is 0 or less if all tiles are full.
typedef struct FullTiles {
    int count;
    Sym atoms[MAX_TILE_EXTENTS], values[MAX_TILE_EXTENTS];
    Sym excess, extent;
} FullTiles;

static void note_tile_extent(const Atom *atom, void *context) {
    FullTiles *full = context;
    if (atom->kind != ATOM_MIN || full->count == MAX_TILE_EXTENTS) return;
    for (int i = 0; i < full->count; i++)
        if (full->atoms[i] == atom->self) return;
    for (int side = 0; side < 2; side++) {
        Sym value = side ? atom->right : atom->left;
        int64_t extent = 0;
        if (!sym_is_constant(sym_substitute(full->extent, 1, &atom->self, &value), &extent) ||
            extent < 2)
            continue;
        // The extent is largest in a full tile, unless the atom is subtracted.
        Sym slope =
            sym_sub(sym_substitute(full->extent, 1, &atom->self, (Sym[]){sym_add_int(value, 1)}),
                    sym_constant(value->table, extent));
        if (!sym_is(slope, 1)) continue;
        Sym excess = sym_sub(value, atom->self);
        full->excess = full->count ? sym_max(full->excess, excess) : excess;
        full->atoms[full->count] = atom->self;
        full->values[full->count++] = value;
        return;
    }
}

static void plan_batch(Planner *planner, Group *group, Stages batch, Plans *out) {
    Graph *graph = planner->graph;
    Threading threading = group->threaded ? THREADING_FREE : THREADING_NONE;
    FullTiles full = {0};
    LIST_EACH (stage, batch) {
        for (int a = 0; a < (*stage)->rank && group->repeated && planner->options->optimize; a++) {
            full.extent = (*stage)->ranges[a].extent;
            sym_visit(full.extent, note_tile_extent, &full);
        }
    }
    if (full.count) {
        Planner twin = *planner;
        twin.locals = (Map){0};
        Stages constant = {0};
        LIST_EACH (stage, batch) {
            LIST_PUSH(graph->arena, constant,
                      stage_substitute(graph, *stage, full.count, full.atoms, full.values));
            Exprs accesses = stage_accesses(graph, *stage);
            LIST_EACH (access, accesses) {
                const Storage *storage = (*access)->frame->storage;
                map_put(graph->arena, &twin.locals, storage, map_get(&planner->locals, storage));
            }
        }
        Plan *choice = plan_choice(planner, full.excess, graph->zero, out);
        plan_stages(&twin, constant, threading, &choice->body);
        out = &choice->otherwise;
    }
    plan_stages(planner, batch, threading, out);
}

static void run_batch(Group *group, Stages batch) {
    if (!batch.count) return;
    Emitter *emitter = group->emitter;
    const LowerOptions *options = emitter->options;
    Planner planner = {.graph = emitter->graph, .options = options};
    settle_storage(group, batch, &planner.locals);
    if (options->optimize) batch = merge_stages(&planner, batch);
    LIST_EACH (stage, batch)
        if (options->stage_dump) stage_print(emitter->graph, *stage, options->stage_dump);
    if (options->optimize && group->counter)
        stages_prefetch(&planner, batch, group->counter, emitter->graph->one);
    Plans plans = {0};
    plan_batch(&planner, group, batch, &plans);
    if (options->schedule_dump) plans_print(plans, 0, options->schedule_dump);
    if (options->remarks) plans_remark(emitter->graph, plans, options->remarks);
    loop_open_scope(&emitter->builder);
    emit_plans(emitter, plans);
    loop_close(&emitter->builder);
}

// Reductions of the same data to scalars can share a pass, so one brings the other along.
static bool are_siblings(Graph *graph, const Stage *a, const Stage *b) {
    return a->reduced && a->reduced == AXIS(a->rank) - 1 && a->reduced == b->reduced &&
           stage_contacts(graph, a, b).count;
}

void group_run_before(Group *group, const Stage *stage) {
    Graph *graph = group->emitter->graph;
    Stages waiting = group->waiting, batch = {0};
    bool needed[MAX_WAITING];
    for (int i = waiting.count - 1; i >= 0; i--) {
        needed[i] = stage_conflicts(graph, waiting.items[i], stage);
        for (int j = i + 1; j < waiting.count && !needed[i]; j++)
            needed[i] = needed[j] && (stage_conflicts(graph, waiting.items[i], waiting.items[j]) ||
                                      are_siblings(graph, waiting.items[i], waiting.items[j]));
    }
    group->waiting.count = 0;
    for (int i = 0; i < waiting.count; i++) {
        if (needed[i])
            LIST_PUSH(graph->arena, batch, waiting.items[i]);
        else
            group->waiting.items[group->waiting.count++] = waiting.items[i];
    }
    run_batch(group, batch);
    if (stage->reads.count || stage->outputs.count)
        settle_storage(group, (Stages){&stage, 1, 1}, NULL);
}

static void run_waiting(Group *group) {
    Stages batch = group->waiting;
    group->waiting = (Stages){0};
    run_batch(group, batch);
}

void group_add(Group *group, const Stage *stage) {
    if (group->waiting.count == (group->emitter->options->optimize ? MAX_WAITING : 1))
        run_waiting(group);
    LIST_PUSH(group->emitter->graph->arena, group->waiting, stage);
}

void group_run_all(Group *group) {
    run_waiting(group);
    LIST_EACH (deferred, group->deferred)
        if ((*deferred)->last_use >= group->position)
            emit_allocate(group->emitter, (*deferred)->storage, (*deferred)->facts);
    group->deferred.count = 0;
}
