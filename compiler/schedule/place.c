// Applies clusters: puts their stages in one tile loop, and shrinks the storage between them to a
// tile. The same is then done inside, along other axes. A softmax of rows becomes
//
//     parallel tiles n2 from at1 in M by size3
//       scratch %2: f32[n2, N]
//       nest writing %1 over $0: n2 from at1, reduce $1: N
//       ...
//
// Stages are placed last first, since it is a stage's readers that say what it must compute.
#include "schedule/cluster.h"
#include "schedule/cost.h"

// Gives the stages of one tile a local of their own in place of `storage`, if they can do with one.
static void shrink_local(Scheduler *s, const Cluster *cluster, const Dimension *tiles,
                         const Storage *storage, Stages inside) {
    Graph *graph = s->graph;
    Shape shape = storage->frame->shape;
    for (int d = 0; d < shape.rank; d++) {
        Window window;
        if (!cluster_window(s, cluster, storage, d, -1, &window)) continue;
        // With a halo, a tile could read what only another one writes, unless it was made to
        // follow.
        for (int i = 0; window.halo && i < cluster->stages.count; i++)
            if (stage_writes(cluster->stages.items[i], storage) &&
                cluster->members[i].halo != window.halo)
                return;
        shape.extents[d] = sym_add_int(tiles->extent, window.halo);
        const Storage *small = storage_new(graph->syms, STORAGE_LOCAL, storage->name, storage->span,
                                           storage->frame->dtype, &shape);
        Rewrite shrink = node_relocation(graph, storage, small, d,
                                         sym_mul_int(sym_add(window.start, tiles->offset), -1));
        LIST_EACH (stage, inside)
            if (stage_touches(*stage, storage)) *stage = stage_rewrite(*stage, &shrink);
        map_put(graph->arena, &s->locals, storage, NULL);
        map_put(graph->arena, &s->locals, small, small);
        return;
    }
}

// Schedules the stages of one tile. What `outer_users` names is shared between tiles, and so no
// local.
static void schedule_inside(Scheduler *s, Stages inside, const Map *outer_users,
                            Threading threading, Actions *out) {
    Scheduler inner = *s;
    inner.locals = (Map){0};
    LIST_EACH (stage, inside) {
        LIST_EACH (output, (*stage)->outputs) {
            const Storage *storage = output->place->frame->storage;
            if (map_get(&s->locals, storage) && !map_get(outer_users, storage))
                map_put(s->graph->arena, &inner.locals, storage, storage);
        }
    }
    schedule_stages(&inner, inside, threading, out);
}

static void enter_tile(Stage *stage, const Member *member, const Dimension *tiles) {
    AxisRange *range = &stage->ranges[member->axis], whole = *range;
    range->start = sym_add(member->start, tiles->offset);
    range->extent = sym_add_int(tiles->extent, member->halo);
    range->nominal = sym_min(range->nominal, tiles->size);
    if (stage->bordered)
        stage->facts =
            facts_add_le(stage->facts, sym_add(tiles->offset, tiles->extent), tiles->total);
    if (!member->overhangs) return;
    Sym end = sym_min(range_end(range), range_end(&whole));
    range->start = sym_max(range->start, whole.start);
    range->extent = sym_sub(end, range->start);
}

static void apply_cluster(Scheduler *s, const Cluster *cluster, Threading threading, bool parallel,
                          Actions *out) {
    Graph *graph = s->graph;
    const Stage *last = cluster->stages.items[cluster->stages.count - 1];
    Sym size = decide_cluster_size(s, cluster), cycles = graph->zero;
    Action *loop = add_tiles(s, last->facts, cluster->total, size, out);
    const Dimension *tiles = loop ? loop->dimensions.items : NULL;
    Stages inside = {0};
    for (int i = 0; i < cluster->stages.count; i++) {
        const Member *member = &cluster->members[i];
        if (!member->joined) continue;
        Stage *stage = stage_copy(graph, cluster->stages.items[i]);
        AxisRange *range = &stage->ranges[member->axis];
        if (tiles && member->generates)
            *range = generator_range(s, cluster, i, tiles, size);
        else if (tiles)
            enter_tile(stage, member, tiles);
        range->tiling = cluster->depth && !member->generates ? TILING_COARSE : TILING_FINE;
        if (!stage_redo_test(stage)) cycles = sym_add(cycles, cost_stage(s, stage));
        LIST_PUSH(graph->arena, inside, stage);
    }
    Map originals = {0};
    for (int i = 0, joined = 0; i < cluster->stages.count; joined += cluster->members[i++].joined) {
        if (tiles && cluster->members[i].generates) generator_shrink(s, inside, joined);
        LIST_EACH (output, cluster->stages.items[i]->outputs) {
            const Storage *storage = output->place->frame->storage;
            map_put(graph->arena, &originals, storage, storage);
            if (tiles && map_get(&s->locals, storage))
                shrink_local(s, cluster, tiles, storage, inside);
        }
    }
    if (tiles) stages_prefetch(s, inside, tiles->offset, size);
    if (tiles && parallel) {
        loop->parallel = true, loop->cycles = cycles;
        bool may_be_large = cluster->holds_product || cluster->cuts_rows_short ||
                            (cluster->holds_generator && last->rank > 1);
        threading = may_be_large ? THREADING_NESTED : THREADING_JOINED;
    }
    schedule_inside(s, inside, &originals, threading, loop ? &loop->body : out);
}

// The locals that no stage outside the cluster touches.
static Map own_locals(Scheduler *s, const Cluster *cluster) {
    Map own = {0};
    for (int joined = 1; joined >= 0; joined--) {
        for (int i = 0; i < cluster->stages.count; i++) {
            if (cluster->members[i].joined != joined) continue;
            Nodes accesses = stage_accesses(s->graph, cluster->stages.items[i]);
            LIST_EACH (access, accesses) {
                const Storage *storage = (*access)->frame->storage;
                map_put(s->graph->arena, &own, storage,
                        joined ? map_get(&s->locals, storage) : NULL);
            }
        }
    }
    return own;
}

// Where even the narrowest tile would keep too much, its stages compute their values again.
static void place_cluster(Scheduler *s, Cluster *cluster, Stages members, Threading threading,
                          bool parallel, Actions *out) {
    Map own = own_locals(s, cluster);
    guard_stages(s, members, &own, &out);
    cluster->kept = cluster_kept(s, cluster, &own);
    Sym excess = cluster_excess(s, cluster);
    LIST_EACH (stage, members) // What had to be gathered is worth keeping.
        if (excess && stage_is_loose(s->graph, *stage)) excess = NULL;
    Stages again = excess ? stages_recompute(s, members, &own) : (Stages){0};
    Versions versions = {.usual = out};
    if (again.count && members.items)
        versions =
            decide_versions(s, members.items[members.count - 1], KNOB_RECOMPUTE, true, excess, out);
    if (versions.usual) apply_cluster(s, cluster, threading, parallel, versions.usual);
    if (!versions.large) return;
    Scheduler twin = *s;
    twin.locals = own;
    // What the other version could not shrink is allocated outside both.
    LIST_EACH (stage, members) {
        LIST_EACH (output, (*stage)->outputs) {
            const Storage *storage = output->place->frame->storage;
            if (map_get(&own, storage) && (!versions.usual || !map_get(&s->locals, storage)))
                map_put(s->graph->arena, &s->locals, storage, NULL);
            else
                map_put(s->graph->arena, &twin.locals, storage, NULL);
        }
    }
    schedule_stages(&twin, again, threading, versions.large);
}

void allocate_locals(Scheduler *s, const Stage *user, Actions *out) {
    Nodes accesses = stage_accesses(s->graph, user);
    LIST_EACH (access, accesses) {
        const Storage *storage = (*access)->frame->storage;
        if (!map_get(&s->locals, storage)) continue;
        map_put(s->graph->arena, &s->locals, storage, NULL);
        add_scratch(s, storage, user->facts, out);
    }
}

void schedule_stages(Scheduler *s, Stages stages, Threading threading, Actions *out) {
    Arena *arena = s->graph->arena;
    LIST(Actions) parts = {0}; // Last first.
    for (Stages left = stages; left.count;) {
        Actions part = {0}, *inside = &part;
        Cluster cluster = decide_cluster(s, left);
        Need met = s->met;
        Stages placed = {0};
        if (cluster.count > 1) {
            bool parallel = threading >= THREADING_NESTED ||
                            (threading == THREADING_JOINED && cluster.count == stages.count);
            left = (Stages){0};
            for (int i = 0; i < cluster.stages.count; i++) {
                Stages *side = cluster.members[i].joined ? &placed : &left;
                LIST_PUSH(arena, *side, cluster.stages.items[i]);
            }
            place_cluster(s, &cluster, placed, threading, parallel, inside);
        } else {
            LIST_PUSH(arena, placed, left.items[--left.count]);
            guard_stages(s, placed, &(Map){0}, &inside);
            bool rare = s->rare;
            const Stage *stage = guard_redo(s, placed.items[0], false, &inside);
            s->rare |= stage != placed.items[0];
            schedule_stage(s, stage, threading, inside);
            s->rare = rare;
        }
        s->met = met;
        LIST_PUSH(arena, parts, part);
        // What these stages still use is shared with earlier ones, and can no longer shrink.
        LIST_EACH (stage, placed) allocate_locals(s, *stage, out);
    }
    while (parts.count--) {
        Actions part = parts.items[parts.count];
        LIST_EACH (action, part) LIST_PUSH(arena, *out, *action);
    }
}
