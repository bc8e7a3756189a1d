// Fusion at the level of tiles: proposes which stages share a tile loop, and the size of its tiles.
// Starting from the last stage and one of its axes, a cluster takes in each earlier stage that can
// follow it along that axis. In a softmax of rows,
//
//     %1[$0] = maximum of x[$0, $1]
//     %2[$0, $1] = exp(x[$0, $1] - %1[$0]),  %3[$0] = add of the same
//     y[$0, $1] = %2[$0, $1] / %3[$0]
//
// all three follow `$0`. None follows `y` along `$1`, since a row's sum needs the whole row.
#include "schedule/cluster.h"
#include "schedule/cost.h"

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

static bool take_in(const Scheduler *s, Window *window, const Member *member, Sym index) {
    int64_t step = 0, shift = 0;
    Sym at = first_index(s->graph, member, index, &step);
    if (!at || step != 1) return false;
    if (!window->start) window->start = at;
    if (!sym_is_constant(sym_sub(at, window->start), &shift) || shift < -s->tuning->most_halo ||
        shift > s->tuning->most_halo)
        return false;
    if (shift < 0) window->start = at, window->halo -= shift, shift = 0;
    if (shift + member->halo > window->halo) window->halo = shift + member->halo;
    window->overhangs |= member->overhangs;
    return true;
}

static bool widen(const Scheduler *s, Window *window, const Stage *stage, const Member *member,
                  const Node *access, int d) {
    Sym ends[2];
    if (access->frame != access->frame->storage->frame ||
        !access_reach(s->graph, stage, access, d, ends))
        return false;
    window->overhangs |= ends[0] != ends[1];
    return take_in(s, window, member, ends[0]) &&
           (ends[0] == ends[1] || take_in(s, window, member, ends[1]));
}

bool cluster_window(const Scheduler *s, const Cluster *cluster, const Storage *storage, int d,
                    int skipped, Window *window) {
    *window = (Window){0};
    for (int i = 0; i < cluster->stages.count; i++) {
        const Stage *stage = cluster->stages.items[i];
        const Member *member = &cluster->members[i];
        if (i == skipped) continue;
        if (!member->joined && stage_touches(stage, storage)) return false;
        LIST_EACH (read, stage->reads)
            if ((*read)->frame->storage == storage && !widen(s, window, stage, member, *read, d))
                return false;
        LIST_EACH (output, stage->outputs)
            if (output->place->frame->storage == storage &&
                (skipped >= 0 || !widen(s, window, stage, member, output->place, d)))
                return false;
    }
    return window->start != NULL;
}

// Widens `all` by what the members read of a local that stage `number` fills along `axis`.
static bool add_readers(Scheduler *s, const Cluster *cluster, int number, const Node *place,
                        int axis, Window *all) {
    const Storage *storage = place->frame->storage;
    if (place->view || !map_get(&s->locals, storage)) return false;
    for (int d = 0; d < place->frame->shape.rank; d++) {
        Window own;
        if (place->index[d] == s->graph->axes[axis] &&
            cluster_window(s, cluster, storage, d, number, &own))
            return take_in(s, all, &(Member){true, axis, own.start, own.halo, own.overhangs},
                           place->index[d]);
    }
    return false;
}

// A stage that only fills locals for the members can compute just what each tile needs of them.
static bool follow_readers(Scheduler *s, const Cluster *cluster, int number, Member *member) {
    const Stage *stage = cluster->stages.items[number];
    Window window = {0};
    if (stage->ranges[member->axis].tiling) return false;
    LIST_EACH (output, stage->outputs)
        if (!add_readers(s, cluster, number, output->place, member->axis, &window)) return false;
    if (stage->outputs.count > 1 && !window.halo) return false; // It can go in step.
    *member = (Member){true, member->axis, window.start, window.halo, window.overhangs};
    return true;
}

// Whether a stage may be cut along an axis, and if so notes what that means for a product.
static bool admit_axis(Scheduler *s, Cluster *cluster, const Stage *stage, int axis) {
    Tiling tiling = stage->ranges[axis].tiling;
    if (!(stage_axes(stage) & ~stage->reduced & ~stage->ordered & AXIS(axis)) ||
        tiling == TILING_FINE)
        return false;
    cluster->cuts_rows_short |= stage_axes(stage) != AXIS(axis) && propose_vector(s, stage) == axis;
    Product product;
    if (!product_find(s, stage, &product)) return true;
    bool is_batch = !((product.sharing | AXIS(product.columns)) & AXIS(axis));
    if (!is_batch && tiling == TILING_COARSE) return false;
    cluster->holds_product = true;
    if (is_batch) return true;
    Sym depth = stage_points(s->graph, stage, stage->reduced);
    cluster->depth = cluster->depth ? sym_min(cluster->depth, depth) : depth;
    cluster->cuts_columns |= axis == product.columns;
    return true;
}

static void join(Scheduler *s, Cluster *cluster, int number, Member member) {
    cluster->members[number] = member;
    cluster->holds_generator |= member.generates;
    cluster->count++;
    cluster->weight += cost_points(s, cluster->stages.items[number]);
}

static bool try_member(Scheduler *s, Cluster *cluster, int number, int axis) {
    Graph *graph = s->graph;
    const Stage *stage = cluster->stages.items[number];
    Member member = {true, axis, stage->ranges[axis].start, 0};
    bool follows = follow_readers(s, cluster, number, &member), gains = follows;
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
    if (!gains || !admit_axis(s, cluster, stage, axis)) return false;
    join(s, cluster, number, member);
    return true;
}

static Cluster grow(Scheduler *s, Stages stages, int axis) {
    const Stage *last = stages.items[stages.count - 1];
    Cluster cluster = {.stages = stages, .total = last->ranges[axis].extent};
    if (!admit_axis(s, &cluster, last, axis)) return cluster;
    cluster.members = NEW_ARRAY(s->graph->arena, Member, stages.count);
    cluster.members[stages.count - 1] = (Member){true, axis, last->ranges[axis].start, 0};
    cluster.count = 1;
    for (int i = stages.count - 2; i >= 0; i--) {
        for (int a = 0; a < stages.items[i]->rank && !try_member(s, &cluster, i, a);) a++;
        if (cluster.members[i].joined || !generator_follows(s, &cluster, i)) continue;
        join(s, &cluster, i, (Member){true, .start = s->graph->zero, .generates = true});
    }
    return cluster;
}

// Whether the first stage makes long, light sums, and the others only work on those. Tiles would
// then keep next to nothing in a cache, and leave the sums too few rows to stream through at once.
static bool only_finishes_sums(const Scheduler *s, const Cluster *cluster) {
    const Stage *sums = NULL;
    for (int i = 0; i < cluster->stages.count; i++) {
        const Stage *stage = cluster->stages.items[i];
        if (!cluster->members[i].joined) continue;
        if ((sums && stage->reduced) || __builtin_popcount(stage_axes(stage) & ~stage->reduced) > 1)
            return false;
        if (!sums) sums = stage;
    }
    if (!sums || sums->running) return false;
    // Narrow integers will go several to an instruction.
    int together = sums->outputs.items->value->dtype == DTYPE_I32 ? 2 : 1;
    if (sums->cost > together * s->tuning->long_chain) return false;
    LIST_EACH (output, sums->outputs)
        if (!output->combine) return false;
    Extents extents = cost_extents(s, sums);
    double terms = 1;
    for (int a = 0; a < sums->rank; a++)
        if (sums->reduced & AXIS(a)) terms *= extents.of[a];
    return terms >= s->tuning->streamed_terms;
}

Cluster decide_cluster(Scheduler *s, Stages stages) {
    const Stage *last = stages.items[stages.count - 1];
    Cluster candidates[MAX_AXES];
    AxisSet legal = 0;
    int best = -1;
    for (int axis = 0; axis < last->rank && stages.count > 1 && s->optimize; axis++) {
        const Cluster *cluster = &candidates[axis];
        candidates[axis] = grow(s, stages, axis);
        if (cluster->count < 2) continue;
        legal |= AXIS(axis);
        if (only_finishes_sums(s, cluster)) continue;
        // An outer axis is better unless another joins clearly more; but cutting a product's
        // columns repeats none of its packing.
        if (best < 0 || (cluster->cuts_columns ? cluster->weight >= candidates[best].weight
                                               : cluster->weight * s->tuning->outer_axis_percent >
                                                     candidates[best].weight * 100))
            best = axis;
    }
    best = decide_axis(s, last, KNOB_CLUSTER, best, legal);
    return best < 0 ? (Cluster){.stages = stages} : candidates[best];
}

// Reductions take several rows at a time, so from there on a tile has a multiple of that.
static Sym whole_steps(const Scheduler *s, Sym size) {
    int rows = s->tuning->step_vectors;
    size = graph_name(s->graph, "rows", size);
    return sym_max(sym_mul_int(sym_div(size, graph_number(s->graph, rows)), rows),
                   sym_min(size, graph_number(s->graph, rows - 1)));
}

Sym cluster_kept(Scheduler *s, const Cluster *cluster, const Map *own) {
    Sym bytes = s->graph->zero;
    for (int i = 0; i < cluster->stages.count; i++) {
        const Stage *stage = cluster->stages.items[i];
        LIST_EACH (output, stage->outputs) {
            const Node *place = output->place;
            if (!cluster->members[i].joined || !map_get(own, place->frame->storage)) continue;
            Sym points =
                stage_points(s->graph, stage, place->axes & ~AXIS(cluster->members[i].axis));
            bytes = sym_add(bytes, sym_mul_int(points, dtype_bytes(place->dtype)));
        }
    }
    return bytes;
}

Sym cluster_excess(Scheduler *s, const Cluster *cluster) {
    if (!cluster->cuts_rows_short || cluster->depth || !cluster->kept->term_count) return NULL;
    Sym width = sym_min(cluster->total, graph_number(s->graph, s->tuning->short_kept_row));
    return sym_add_int(sym_mul(cluster->kept, width), -s->tuning->kept_bytes);
}

Sym decide_cluster_size(Scheduler *s, const Cluster *cluster) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    Sym widest = graph->one, passed = graph->one; // Elements for each step along the axis.
    int least = 1;
    bool keeps_columns = false;
    for (int i = 0; i < cluster->stages.count; i++) {
        const Stage *stage = cluster->stages.items[i];
        const Member *member = &cluster->members[i];
        if (!member->joined) continue;
        AxisSet others = ~AXIS(member->axis);
        widest = sym_max(widest, stage_points(graph, stage, others));
        passed =
            sym_add(passed, stage_points(graph, stage, others & stage->outputs.items->place->axes));
        if (least < tuning->halo_ratio * member->halo)
            least = tuning->halo_ratio * (int)member->halo;
        LIST_EACH (output, stage->outputs)
            keeps_columns |= stage->reduced && !output->combine &&
                             map_get(&s->locals, output->place->frame->storage);
    }
    if (cluster->cuts_rows_short)
        least = keeps_columns ? tuning->short_kept_row : tuning->short_row;
    if (cluster->depth)
        least = cluster->cuts_columns ? tuning->least_product_columns : tuning->most_product_rows;

    const Stage *last = cluster->stages.items[cluster->stages.count - 1];
    // Rows that are kept share L1 with those that they come from, and those that they become.
    int usual = tuning->tile_elements / (keeps_columns && !cluster->cuts_rows_short ? 2 : 1);
    int elements =
        decide_number(s, last, KNOB_TILE, cluster->depth ? tuning->product_tile_elements : usual);
    Sym floor = graph_number(graph, decide_number(s, last, KNOB_LEAST, least));
    if (cluster_excess(s, cluster))
        floor = sym_min(floor, sym_max(sym_div(graph_number(graph, tuning->kept_bytes),
                                               sym_max(cluster->kept, graph->one)),
                                       graph->one));
    bool product_rows = cluster->depth && !cluster->cuts_columns;
    if (product_rows)
        floor = sym_min(sym_max(sym_mul_int(cluster->depth, tuning->rows_per_depth),
                                graph_number(graph, tuning->least_product_rows)),
                        floor);
    Sym size =
        sym_max(sym_div(graph_number(graph, elements), cluster->depth ? passed : widest), floor);
    if (cluster->count * (int64_t)elements > tuning->product_tile_elements && !cluster->depth)
        size = sym_max(
            sym_min(size, sym_div(graph_number(graph, tuning->product_tile_elements), passed)),
            floor);
    if (!cluster->depth && !cluster->cuts_rows_short)
        return graph_name(graph, "size", whole_steps(s, size));
    return tile_size_even(graph, cluster->total, size,
                          product_rows ? tuning->row_multiple : tuning->column_multiple);
}
