// Fusion at the level of tiles. Starting from the last stage and one of its axes, a cluster takes
// in each earlier stage that can follow it along that axis. The members then share one tile loop,
// and the storage between them shrinks to a tile. The same is done again inside, along other axes.
#include "schedule/scheduler.h"

enum {
    TILE_ELEMENTS = 4096,            // What a tile's stages pass between them stays in L1,
    PRODUCT_TILE_ELEMENTS = 1 << 17, // or in L2 around a product, which needs rows to share.
    MAX_HALO = 64,
};

// For the tile at `offset`, a member runs along `axis` from `start + offset`, for `halo` more steps
// than the tile has.
typedef struct Member {
    bool joined;
    int axis;
    Sym start;
    int64_t halo;
} Member;

typedef struct Cluster {
    Stages stages; // The candidates.
    Member *members;
    int count;
    double weight; // Of the members besides the last, each by its number of axes.
    Sym total;
    Sym depth; // Of the shallowest product whose rows or columns it cuts; NULL if there is none.
    bool cuts_columns, holds_product;
    bool cuts_rows_short; // Some member with several axes has its vectors along this one.
} Cluster;

// Where an index of a member's access is at the start of the first tile; NULL unless it follows the
// member's axis.
static Sym first_index(Graph *graph, const Member *member, Sym index, int64_t *step) {
    if (index_axis(graph, index, step) != member->axis) return NULL;
    return sym_substitute(index, 1, &graph->axes[member->axis], &member->start);
}

// Whether each tile of one access meets only the same tile of the other.
static bool in_step(Graph *graph, const Contact *contact, const Member *a, const Member *b) {
    if (a->halo || b->halo || !frame_equal(contact->first->frame, contact->second->frame))
        return false;
    for (int d = 0; d < contact->first->frame->shape.rank; d++) {
        int64_t step_a = 0, step_b = 0;
        Sym at = first_index(graph, a, contact->first->index[d], &step_a);
        if (at && at == first_index(graph, b, contact->second->index[d], &step_b) &&
            step_a == step_b)
            return true;
    }
    return false;
}

// The part of one axis of a storage that a tile touches, relative to the tile's offset.
typedef struct Window {
    Sym start;
    int64_t halo;
} Window;

static bool widen(Graph *graph, Window *window, const Member *member, const Expr *access, int d) {
    int64_t step = 0, shift = 0;
    if (access->frame != access->frame->storage->frame) return false;
    Sym at = first_index(graph, member, access->index[d], &step);
    if (!at || step != 1) return false;
    if (!window->start) window->start = at;
    if (!sym_is_constant(sym_sub(at, window->start), &shift) || shift < -MAX_HALO ||
        shift > MAX_HALO)
        return false;
    if (shift < 0) window->start = at, window->halo -= shift, shift = 0;
    if (shift + member->halo > window->halo) window->halo = shift + member->halo;
    return true;
}

// Finds the window on axis `d` of everything that uses `storage`, except stage `skipped`. Fails if
// a user is no member, or does not follow the cluster there.
static bool find_window(Graph *graph, const Cluster *cluster, const Storage *storage, int d,
                        int skipped, Window *window) {
    *window = (Window){0};
    for (int i = 0; i < cluster->stages.count; i++) {
        const Stage *stage = cluster->stages.items[i];
        const Member *member = &cluster->members[i];
        if (i == skipped) continue;
        if (!member->joined && (stage_reads(stage, storage) || stage_writes(stage, storage)))
            return false;
        LIST_EACH (read, stage->reads)
            if ((*read)->frame->storage == storage && !widen(graph, window, member, *read, d))
                return false;
        LIST_EACH (output, stage->outputs)
            if (output->place->frame->storage == storage &&
                (skipped >= 0 || !widen(graph, window, member, output->place, d)))
                return false;
    }
    return window->start != NULL;
}

// A stage that only fills a local for the members can compute just what each tile needs of it.
static bool follow_readers(Planner *planner, const Cluster *cluster, int number, Member *member) {
    const Stage *stage = cluster->stages.items[number];
    const Expr *place = stage->outputs.items->place;
    const Storage *storage = place->frame->storage;
    if (stage->outputs.count != 1 || place->view || !map_get(&planner->locals, storage) ||
        stage->ranges[member->axis].tiling)
        return false;
    for (int d = 0; d < place->frame->shape.rank; d++) {
        Window window;
        if (place->index[d] == planner->graph->axes[member->axis] &&
            find_window(planner->graph, cluster, storage, d, number, &window)) {
            member->start = window.start, member->halo = window.halo;
            return true;
        }
    }
    return false;
}

// Whether a stage may be cut along an axis, and if so notes what that means for a product.
static bool admit_axis(Planner *planner, Cluster *cluster, const Stage *stage, int axis) {
    Tiling tiling = stage->ranges[axis].tiling;
    if (!(stage_axes(stage) & ~stage->reduced & ~stage->ordered & AXIS(axis)) ||
        tiling == TILING_FINE)
        return false;
    cluster->cuts_rows_short |=
        stage_axes(stage) != AXIS(axis) && schedule_vector_axis(planner, stage) == axis;
    Product product;
    if (!product_find(planner, stage, &product)) return true;
    bool is_batch = !((product.sharing | AXIS(product.columns)) & AXIS(axis));
    if (!is_batch && tiling == TILING_COARSE) return false;
    cluster->holds_product = true;
    if (is_batch) return true;
    Sym depth = stage_points(planner->graph, stage, stage->reduced);
    cluster->depth = cluster->depth ? sym_min(cluster->depth, depth) : depth;
    cluster->cuts_columns |= axis == product.columns;
    return true;
}

static bool try_member(Planner *planner, Cluster *cluster, int number, int axis) {
    Graph *graph = planner->graph;
    const Stage *stage = cluster->stages.items[number];
    Member member = {true, axis, stage->ranges[axis].start, 0};
    bool follows = follow_readers(planner, cluster, number, &member), gains = follows;
    if (!follows &&
        prove_eq(stage->facts, stage->ranges[axis].extent, cluster->total) != ANSWER_YES)
        return false;
    for (int i = number + 1; i < cluster->stages.count; i++) {
        const Member *other = &cluster->members[i];
        Contacts contacts = stage_contacts(graph, stage, cluster->stages.items[i]);
        LIST_EACH (contact, contacts) {
            if (follows && contact->first_output) continue;
            bool together = other->joined && in_step(graph, contact, &member, other);
            if (contact->conflict && !together) return false;
            gains |= together;
        }
    }
    if (!gains || !admit_axis(planner, cluster, stage, axis)) return false;
    cluster->members[number] = member;
    cluster->count++;
    cluster->weight += (double)((int64_t)1 << 4 * __builtin_popcount(stage_axes(stage)));
    return true;
}

static Cluster grow(Planner *planner, Stages stages, int axis) {
    const Stage *last = stages.items[stages.count - 1];
    Cluster cluster = {.stages = stages, .total = last->ranges[axis].extent};
    if (!admit_axis(planner, &cluster, last, axis)) return cluster;
    cluster.members = NEW_ARRAY(planner->graph->arena, Member, stages.count);
    cluster.members[stages.count - 1] = (Member){true, axis, last->ranges[axis].start, 0};
    cluster.count = 1;
    for (int i = stages.count - 2; i >= 0; i--)
        for (int a = 0; a < stages.items[i]->rank && !try_member(planner, &cluster, i, a);) a++;
    return cluster;
}

// Reductions take four rows at a time, so from there on a tile has a multiple of that.
static Sym whole_fours(Graph *graph, Sym size) {
    size = graph_name(graph, "rows", size);
    return sym_max(sym_mul_int(sym_div(size, graph_number(graph, 4)), 4),
                   sym_min(size, graph_number(graph, 3)));
}

static Sym tile_size(Planner *planner, const Cluster *cluster) {
    Graph *graph = planner->graph;
    Sym widest = graph->one, passed = graph->one; // Elements for each step along the axis.
    int64_t least = 1;
    bool keeps_columns = false;
    for (int i = 0; i < cluster->stages.count; i++) {
        const Stage *stage = cluster->stages.items[i];
        const Member *member = &cluster->members[i];
        if (!member->joined) continue;
        AxisSet others = ~AXIS(member->axis);
        widest = sym_max(widest, stage_points(graph, stage, others));
        passed =
            sym_add(passed, stage_points(graph, stage, others & stage->outputs.items->place->axes));
        if (least < 8 * member->halo) least = 8 * member->halo;

        LIST_EACH (output, stage->outputs)
            keeps_columns |= stage->reduced && !output->combine &&
                             map_get(&planner->locals, output->place->frame->storage);
    }
    // Tiles that cut rows short must still be wide enough to stream.
    if (cluster->cuts_rows_short) least = keeps_columns ? 256 : 2048;
    Sym size =
        sym_max(sym_div(graph_number(graph, TILE_ELEMENTS), widest), graph_number(graph, least));
    if (!cluster->depth)
        return cluster->cuts_rows_short ? tile_size_even(graph, cluster->total, size, 64)
                                        : graph_name(graph, "size", whole_fours(graph, size));
    // Each tile of rows packs the columns again. The deeper the product, the more that costs, and
    // the less it matters that its results leave the cache.
    Sym rows = sym_min(sym_max(sym_mul_int(cluster->depth, 2), graph_number(graph, 96)),
                       graph_number(graph, 768));
    size = sym_max(sym_div(graph_number(graph, PRODUCT_TILE_ELEMENTS), passed),
                   cluster->cuts_columns ? graph_number(graph, 256) : rows);
    return tile_size_even(graph, cluster->total, size, cluster->cuts_columns ? 64 : 24);
}

typedef struct Shrink {
    const Storage *from, *to;
    int d;
    Sym origin;
} Shrink;

static const Expr *shrink_access(Graph *graph, const Expr *expr, void *context) {
    const Shrink *shrink = context;
    if (expr->kind != EXPR_READ || expr->frame->storage != shrink->from) return expr;
    Sym index[MAX_RANK];
    for (int d = 0; d < expr->frame->shape.rank; d++)
        index[d] = d == shrink->d ? sym_sub(expr->index[d], shrink->origin) : expr->index[d];
    Expr model = expr_read_model(shrink->to->frame, index);
    model.operand_count = expr->operand_count, model.operands = expr->operands;
    return expr_intern(graph, model);
}

// Gives the stages of one tile a local of their own in place of `storage`, if they can do with one.
static void shrink_local(Planner *planner, const Cluster *cluster, const Plan *tiles,
                         const Storage *storage, Stages inside) {
    Graph *graph = planner->graph;
    Shape shape = storage->frame->shape;
    for (int d = 0; d < shape.rank; d++) {
        Window window;
        if (!find_window(graph, cluster, storage, d, -1, &window)) continue;
        // With a halo, a tile could read what only another one writes, unless it was made to
        // follow.
        for (int i = 0; window.halo && i < cluster->stages.count; i++)
            if (stage_writes(cluster->stages.items[i], storage) &&
                cluster->members[i].halo != window.halo)
                return;
        shape.extents[d] = sym_add_int(tiles->extent, window.halo);
        const Storage *small = storage_new(graph->syms, STORAGE_LOCAL, storage->name, storage->span,
                                           storage->frame->dtype, &shape);
        Shrink shrink = {storage, small, d, sym_add(window.start, tiles->offset)};
        LIST_EACH (stage, inside)
            if (stage_reads(*stage, storage) || stage_writes(*stage, storage))
                *stage =
                    stage_rewrite(*stage, &(Rewrite){graph, shrink_access, .context = &shrink});
        map_put(graph->arena, &planner->locals, storage, NULL);
        map_put(graph->arena, &planner->locals, small, small);
        return;
    }
}

// Plans stages for which only the locals made since `outer` was current are local.
static void plan_inside(Planner *planner, Stages inside, const Map *outer_users,
                        Threading threading, Plans *out) {
    Planner inner = *planner;
    inner.locals = (Map){0};
    LIST_EACH (stage, inside) {
        LIST_EACH (output, (*stage)->outputs) {
            const Storage *storage = output->place->frame->storage;
            if (map_get(&planner->locals, storage) && !map_get(outer_users, storage))
                map_put(planner->graph->arena, &inner.locals, storage, storage);
        }
    }
    plan_stages(&inner, inside, threading, out);
}

static void plan_cluster(Planner *planner, const Cluster *cluster, Threading threading,
                         bool parallel, Plans *out) {
    Graph *graph = planner->graph;
    const Stage *last = cluster->stages.items[cluster->stages.count - 1];
    Sym size = tile_size(planner, cluster), cycles = graph->zero;
    Plan *tiles = plan_tiles(planner, last->facts, cluster->total, size, out);
    Stages inside = {0};
    for (int i = 0; i < cluster->stages.count; i++) {
        const Member *member = &cluster->members[i];
        if (!member->joined) continue;
        Stage *stage = stage_copy(graph, cluster->stages.items[i]);
        Range *range = &stage->ranges[member->axis];
        if (tiles) {
            range->start = sym_add(member->start, tiles->offset);
            range->extent = sym_add_int(tiles->extent, member->halo);
            range->nominal = sym_min(range->nominal, size);
        }
        range->tiling = cluster->depth ? TILING_COARSE : TILING_FINE;
        cycles = sym_add(cycles, stage_cycles(planner, stage));
        LIST_PUSH(graph->arena, inside, stage);
    }
    Map originals = {0};
    for (int i = 0; i < cluster->stages.count; i++) {
        LIST_EACH (output, cluster->stages.items[i]->outputs) {
            const Storage *storage = output->place->frame->storage;
            map_put(graph->arena, &originals, storage, storage);
            if (tiles && map_get(&planner->locals, storage))
                shrink_local(planner, cluster, tiles, storage, inside);
        }
    }
    if (tiles) stages_prefetch(planner, inside, tiles->offset, size);
    if (tiles && parallel) {
        tiles->cycles = cycles;
        threading = cluster->holds_product || cluster->cuts_rows_short ? THREADING_NESTED
                                                                       : THREADING_JOINED;
    }
    plan_inside(planner, inside, &originals, threading, tiles ? &tiles->body : out);
}

static Cluster best_cluster(Planner *planner, Stages stages) {
    Cluster best = {0};
    if (!planner->options->optimize || stages.count < 2) return best;
    for (int axis = 0; axis < stages.items[stages.count - 1]->rank; axis++) {
        Cluster cluster = grow(planner, stages, axis);
        // An outer axis is better unless another joins clearly more; but cutting a product's
        // columns repeats none of its packing.
        if (cluster.count > 1 &&
            cluster.weight * (cluster.cuts_columns ? 1.001 : 0.9) > best.weight)
            best = cluster;
    }
    return best;
}

static void allocate_locals(Planner *planner, const Stage *user, Plans *out) {
    Exprs accesses = stage_accesses(planner->graph, user);
    LIST_EACH (access, accesses) {
        const Storage *storage = (*access)->frame->storage;
        if (!map_get(&planner->locals, storage)) continue;
        map_put(planner->graph->arena, &planner->locals, storage, NULL);
        plan_scratch(planner, storage, user->facts, out);
    }
}

void plan_stages(Planner *planner, Stages stages, Threading threading, Plans *out) {
    Arena *arena = planner->graph->arena;
    LIST(Plans) parts = {0}; // Last first.
    for (Stages left = stages; left.count;) {
        Plans part = {0};
        Cluster cluster = best_cluster(planner, left);
        Stages planned = left;
        if (cluster.count > 1) {
            bool parallel = threading >= THREADING_NESTED ||
                            (threading == THREADING_JOINED && cluster.count == stages.count);
            plan_cluster(planner, &cluster, threading, parallel, &part);
            left = (Stages){0};
            for (int i = 0; i < cluster.stages.count; i++)
                if (!cluster.members[i].joined) LIST_PUSH(arena, left, cluster.stages.items[i]);
        } else {
            plan_stage(planner, left.items[--left.count], threading, &part);
        }
        LIST_PUSH(arena, parts, part);
        // What these stages still use is shared with earlier ones, and can no longer shrink.
        for (int i = 0; i < planned.count; i++)
            if (cluster.count > 1 ? cluster.members[i].joined : i == left.count)
                allocate_locals(planner, planned.items[i], out);
    }
    while (parts.count--) {
        Plans part = parts.items[parts.count];
        LIST_EACH (plan, part) LIST_PUSH(arena, *out, *plan);
    }
}
