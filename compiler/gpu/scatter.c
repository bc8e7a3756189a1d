// Schedules a scatter, whose points may collide. Where their order cannot show, tally.c takes them
// all at once. Otherwise the places are divided among warps, by a hash of their indices. Each warp
// sifts all the indices for its own and takes those in order, so the results are those of a CPU:
//
//     t[ids[$0], $1] += x[$0, $1]     ->     launch, a warp for each class and part of a row
//                                              for p in N where class of ids[p] is this one
//                                                deal t[ids[p], $1] += x[p, $1]
#include "gpu/launcher.h"

#include <assert.h>

static const Node *unconverted(const Node *node) {
    return node->kind == NODE_COMPUTE && node->op == OP_CONVERT ? node->operands[0] : node;
}

// Whether `node` reads anything that may be written at `place`; `place` itself is `excused`.
static bool reads_target(Graph *graph, const Stage *stage, const Node *node, const Node *place,
                         bool excused) {
    Nodes nodes = node_all(graph->arena, node);
    LIST_EACH (item, nodes) {
        const Node *read = *item;
        if (read->kind == NODE_READ && read->frame->storage == place->frame->storage &&
            !(excused && read == place) &&
            !(read->view && place->view && view_disjoint(stage->facts, read->view, place->view)))
            return true;
    }
    return false;
}

static Sym count_points(Graph *graph, const Stage *stage, AxisSet axes) {
    Sym count = graph->one;
    for (int a = 0; a < stage->rank; a++)
        if (axes & AXIS(a))
            count = size_product(count, size_clamp(stage->ranges[a].extent, 0, SIZE_LIMIT));
    return graph_name(graph, "points", count);
}

static Scatter scatter_of(Graph *graph, const Stage *stage, int output) {
    assert(stage->outputs.items);
    Stage alone = *stage;
    alone.outputs.items += output, alone.outputs.count = 1;
    const Node *place = alone.outputs.items->place, *value = alone.outputs.items->value;
    Scatter scatter = {stage_finish(graph, alone),
                       place,
                       value,
                       .keys = graph->one,
                       .points = count_points(graph, stage, stage->ordered),
                       .columns = count_points(graph, stage, ~stage->ordered)};
    value = unconverted(value);
    if (value->kind == NODE_COMPUTE && value->operand_count == 2 &&
        unconverted(value->operands[0]) == place)
        scatter.combine = value->op, scatter.term = value->operands[1];
    if (reads_target(graph, stage, scatter.term, place, false)) scatter.term = NULL;
    if (scatter.term && scatter.combine == OP_SUB)
        scatter.combine = OP_ADD, scatter.term = NODE(graph, OP_NEG, value->dtype, scatter.term);
    for (int d = 0; d < place->frame->shape.rank; d++)
        if (graph_is_gathered(graph, place->index[d]))
            scatter.keys = size_product(scatter.keys,
                                        size_clamp(place->frame->shape.extents[d], 0, SIZE_LIMIT));
    scatter.keys = graph_name(graph, "keys", scatter.keys);
    return scatter;
}

// Whether each point depends on no other, but through its own place.
static bool only_collides(Graph *graph, const Stage *stage) {
    LIST_EACH (written, stage->outputs) {
        const Node *place = written->place;
        if (graph_axes_of(graph, place->offset) & stage->ordered) return false;
        LIST_EACH (output, stage->outputs) {
            if (reads_target(graph, stage, output->value, place, output == written)) return false;
            for (int k = 0; k < output->place->operand_count; k++)
                if (output->place->operands[k]->axes & ~stage->ordered ||
                    reads_target(graph, stage, output->place->operands[k], place, false))
                    return false;
        }
    }
    return true;
}

static bool is_short(const Scheduler *s, const Stage *stage) {
    double points = 1;
    for (int a = 0; a < stage->rank; a++)
        if (stage->ordered & AXIS(a)) points *= (double)stage_bound(stage, a);
    return points <= s->tuning->thread_points;
}

Stage *scatter_pin(Graph *graph, const Stage *stage, Sym point) {
    Sym from[MAX_AXES], to[MAX_AXES];
    int count = 0;
    for (int a = stage->rank - 1; a >= 0; a--) {
        if (!(stage->ordered & AXIS(a))) continue;
        const AxisRange *range = &stage->ranges[a];
        Sym rest = stage->ordered & (AXIS(a) - 1) ? sym_div(point, range->extent) : graph->zero;
        from[count] = graph->axes[a];
        to[count++] = sym_add(range->start, sym_sub(point, sym_mul(rest, range->extent)));
        point = rest;
    }
    Stage *pinned = stage_substitute(graph, stage, count, from, to);
    for (int a = 0; a < stage->rank; a++)
        if (stage->ordered & AXIS(a)) pinned->ranges[a] = range_whole(graph, graph->one);
    pinned->ordered = 0;
    return pinned;
}

bool scatter_is_shared(const Scheduler *s, const Stage *stage) {
    if (is_short(s, stage) || !only_collides(s->graph, stage)) return false;
    for (int o = 0; o < stage->outputs.count; o++) {
        Scatter scatter = scatter_of(s->graph, stage, o);
        if (!tally_direct_term(s->graph, &scatter)) return false;
    }
    return true;
}

void scatter_in_team(Team *team, const Stage *stage, Actions *out) {
    for (int o = 0; o < stage->outputs.count; o++) {
        Scatter scatter = scatter_of(team->s->graph, stage, o);
        tally_deal(team, stage, scatter.place, tally_direct_term(team->s->graph, &scatter),
                   scatter.combine, out);
    }
}

// Multiples of the golden ratio spread any run of indices evenly, whatever its stride.
static const Node *is_in_class(Graph *graph, const Node *place, Sym class, Sym classes) {
    const Node *golden = node_constant(graph, DTYPE_U32, constant_integer(0x9E3779B1));
    const Node *hash = node_constant(graph, DTYPE_U32, constant_integer(0));
    for (int k = 0; k < place->operand_count; k++) {
        const Node *index = node_convert(graph, place->operands[k], DTYPE_U32);
        hash = NODE(graph, OP_MUL, DTYPE_U32,
                    k ? NODE(graph, OP_ADD, DTYPE_U32, hash, index) : index, golden);
    }
    // The hashes of a class are a range.
    Sym size = graph_name(graph, "hashes", sym_div(graph_number(graph, UINT32_MAX), classes));
    const Node *first =
        node_convert(graph, node_index(graph, sym_mul(class, sym_add_int(size, 1))), DTYPE_U32);
    return NODE(graph, OP_LE, DTYPE_BOOL, NODE(graph, OP_SUB, DTYPE_U32, hash, first),
                node_convert(graph, node_index(graph, size), DTYPE_U32));
}

static int fewer_steps(const Scheduler *s, int steps, int cost, Sym points) {
    while (steps > 1 && (steps * cost > 2 * s->tuning->step_cost || !s->optimize ||
                         steps / 2 * WARP >= sym_range(points).high))
        steps /= 2;
    return steps;
}

static int cost_of_indices(Graph *graph, const Stage *stage, const Node *place) {
    return stage_map(graph, stage, "indices", ~0u, place, place)->cost;
}

static void launch_in_order(Scheduler *s, const Scatter *scatter, Actions *out) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    const Stage *stage = scatter->stage;
    int steps = fewer_steps(s, tuning->sieve_columns, stage->cost, scatter->columns);
    Sym parts = graph_name(graph, "parts", size_share(scatter->columns, (int64_t)WARP * steps));
    Sym wanted =
        sym_min(sym_min(size_share(scatter->points, 2), sym_mul_int(scatter->keys, 2)),
                sym_div(graph_number(graph, tuning->sieve_warps), sym_max(parts, graph->one)));
    // As a power of two, they divide the hashes exactly.
    Sym classes = size_power(graph, wanted, tuning->sieve_warps);
    Team *team = team_begin(s, stage->name, stage->span, stage->facts, graph_number(graph, WARP));
    Sym class = team_add_dimension(team, team->action, classes);
    Sym part = team_add_dimension(team, team->action, parts);
    Action *loop =
        action_add(graph, (Action){ACTION_SIEVE, stage->span, .crew = team->launch->team},
                   &team->action->body);
    Sym point = team_add_dimension(team, loop, scatter->points);
    loop->copies = fewer_steps(s, tuning->sieve_steps,
                               cost_of_indices(graph, stage, scatter->place), scatter->points);
    const Stage *row = scatter_pin(graph, stage, point);
    loop->sieve = is_in_class(graph, row->outputs.items->place, class, classes);
    Deal *deal = team_deal(team, row, batch_dense_axis(graph, row), loop->crew, &loop->body);
    deal->steps = steps, deal->once = true, deal->early.count = 0;
    deal->start = sym_add(deal->start, sym_mul_int(part, (int64_t)WARP * steps));
    LIST_EACH (read, row->reads)
        if ((*read)->axes && steps > 1 && deal->early.count < tuning->early_reads)
            LIST_PUSH(graph->arena, deal->early, *read);
    team_end(team, out);
}

// Positive where passes over a copy of the target are quicker than keeping the order.
static Sym excess_of(const Scheduler *s, const Scatter *scatter) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    Sym points = scatter->points;
    Sym copied = scatter->combine ? size_product(scatter->keys, scatter->columns) : scatter->keys;
    Sym crowded = sym_sub(points, sym_mul_int(scatter->keys, tuning->crowded_points));
    Sym many = sym_min(sym_add_int(points, -tuning->launch_points),
                       sym_sub(sym_mul_int(points, tuning->sparse_points), copied));
    if (scatter->combine)
        many = sym_min(many, sym_sub(graph_number(graph, 2L * WARP), scatter->columns));
    Sym fits = sym_min(sym_add_int(points, -tuning->ordered_points),
                       sym_sub(graph_number(graph, INT32_MAX), points));
    return graph_name(graph, "excess",
                      sym_min(sym_min(fits, scatter->columns), sym_max(crowded, many)));
}

void scatter_launch(Scheduler *s, const Stage *stage, Actions *out) {
    if (is_short(s, stage) || !only_collides(s->graph, stage)) {
        batch_launch_points(s, stage, stage_axes(stage) & ~stage->ordered, out);
        return;
    }
    for (int o = 0; o < stage->outputs.count; o++) {
        Scatter scatter = scatter_of(s->graph, stage, o);
        if (tally_direct_term(s->graph, &scatter)) {
            tally_directly(s, &scatter, out);
            continue;
        }
        Versions versions = {.usual = out};
        if (tally_can_copy(s, &scatter) &&
            prove_high(stage->facts, stage_points(s->graph, stage, stage->ordered)) >
                s->tuning->ordered_points)
            versions = size_versions(s, stage->facts, excess_of(s, &scatter), out);
        if (versions.usual) launch_in_order(s, &scatter, versions.usual);
        if (versions.large) tally_in_copy(s, &scatter, versions.large);
    }
}
