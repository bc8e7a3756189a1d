// Surveys a loop for gangs.c: whether its iterations may run one in each lane, and what one of them
// costs either way. A gang divides arithmetic by its lanes, but takes both arms of a branch, stays
// in a loop until its last lane is done, and gathers whatever is not side by side.
//
// What differs between lanes is only estimated here. The `gang` folder works it out exactly.
#include "schedule/cost.h"
#include "schedule/gangs.h"

#include <math.h>
#include <string.h>

// A longer body takes too long to compile several times over. An access to a tensor takes as long
// as several other nodes.
enum { MAX_GANG_NODES = 3000, ACCESS_NODES = 6 };

const int64_t gang_scales[GANG_SCALES] = {SIZE_LIMIT, 64, 24, 8, 4};

typedef struct Walker {
    Surveyor *surveyor;
    Scheduler *s;
    Prospect *prospect;
    Sym counter;
    Map inner;   // What an iteration defines: to itself, or from a loop's variable to its end.
    Map varying; // The variables, scalars and storages that differ between lanes.
    Map priced;  // The nodes of the action in hand.
    double bytes, values; // Of the values that differ, weighed by how often they are computed.
    double floats;        // The instructions on floats in the loop in hand.
    int nodes;
    double unrolled; // The copies that there will be of the stage in hand.
    int scale;       // Which of `gang_scales` the run-time extents are taken to be.
    bool divided;    // Under a branch that differs between lanes.
    bool ragged;     // In a loop whose count may.
    int depth;       // Of loops within the iteration.
} Walker;

static void obstruct(Walker *w, const char *obstacle, const char *help) {
    if (!w->prospect->obstacle) w->prospect->obstacle = obstacle, w->prospect->help = help;
}

static void mark(Walker *w, Map *map, const void *thing, bool holds) {
    if (holds) map_put(w->s->graph->arena, map, thing, thing);
}

static void add(GangCost *total, GangCost part, double plain_times, double ganged_times) {
    total->plain += part.plain * plain_times, total->ganged += part.ganged * ganged_times;
}

// Nodes.

static bool is_wide_integer(DType dtype) {
    return dtype_kind(dtype) == KIND_INTEGER && dtype_bytes(dtype) == 8;
}

// The instructions for one vector of a value.
static double vector_cost(const Walker *w, const Node *node) {
    const Tuning *tuning = w->s->tuning;
    DType last = node->operands[node->operand_count - 1]->dtype;
    int lanes = w->prospect->lanes, cost = op_info(node->op)->cost;
    bool divides = node->op == OP_FLOOR_DIV || node->op == OP_MOD;
    const Node *factor = node->operands[node->operand_count - 1];
    Int128 number = factor->kind == NODE_CONSTANT && dtype_kind(last) == KIND_INTEGER
                        ? factor->constant.integer
                        : 0;
    if ((divides || node->op == OP_MUL) && number > 0 && !(number & (number - 1))) return 2;
    if (is_wide_integer(last) && (divides || node->op == OP_MUL_FITS))
        return lanes * (cost + tuning->scatter_cost);
    if (is_wide_integer(last) && node->op == OP_MUL) cost = tuning->wide_multiply_cost;
    if (node->op == OP_CONVERT && is_wide_integer(node->dtype) != is_wide_integer(last) &&
        (dtype_kind(node->dtype) == KIND_FLOAT || dtype_kind(last) == KIND_FLOAT) &&
        node->operands[0]->kind != NODE_INDEX)
        cost = tuning->wide_convert_cost, last = DTYPE_I64;
    return cost * fmax(1, 8.0 * dtype_bytes(last) * lanes / w->s->target->vector_bits);
}

// What a vector of an access takes beyond a load or a store.
static double access_cost(Walker *w, const Node *access, bool indexed, bool writes) {
    const Tuning *tuning = w->s->tuning;
    bool own = map_get(&w->inner, access->frame->storage), masked = w->divided || w->ragged;
    // One that no inner loop changes is made ahead of them.
    if (w->depth && !writes && !own && !indexed && !access->axes &&
        !mentions_any(access->offset, &w->inner, w->counter))
        return 0;
    int64_t size = dtype_bytes(access->dtype), bytes = 0;
    Sym stride = indexed || mentions_any(access->offset, &w->varying, w->counter)
                     ? NULL
                     : sym_coefficient(access->offset, w->counter);
    if (stride && !own && sym_is_constant(stride, &bytes) && bytes % size == 0) {
        if (bytes == -size) return tuning->reverse_cost;
        if (bytes == size && (!masked || size >= w->s->target->masked_bytes)) return 0;
        if (bytes > size && bytes <= MAX_SHUFFLED_STRIDE * size && !writes && !masked)
            return tuning->stride_cost;
    }
    w->prospect->gathered = access;
    w->prospect->streams |= stride && w->depth;
    // Each lane's place must be taken out of a vector, unless it is the same few steps each time.
    int addressing = !stride || masked ? tuning->lane_address_cost : 0;
    return w->prospect->lanes *
           (addressing + 0.5 + (writes ? tuning->scatter_cost : tuning->gather_cost));
}

// An iteration's own storage gets a place for each lane after every element.
static void check_elements(Walker *w, const Node *access) {
    const Storage *storage = access->frame->storage;
    int size = dtype_bytes(access->dtype);
    bool is_flag = access->dtype == DTYPE_BOOL, holds_flags = storage->frame->dtype == DTYPE_BOOL;
    if (map_get(&w->inner, storage) &&
        (is_flag != holds_flags || size != dtype_bytes(dtype_component(storage->frame->dtype)) ||
         !sym_exact_quotient(access->offset, graph_number(w->s->graph, size))))
        obstruct(w, "it views its own storage as another dtype", "allocate each dtype apart");
}

// Adds the cost of a node and of those under it, and returns whether it differs between lanes.
static bool walk_node(Walker *w, const Node *node, bool writes, GangCost *cost) {
    if (node->kind == NODE_CONSTANT || node->kind == NODE_SCALAR ||
        (!writes && map_get(&w->priced, node)))
        return map_get(&w->varying, node);
    mark(w, &w->priced, node, true);
    w->nodes += node->frame && node->frame->shape.rank ? ACCESS_NODES : 1;
    bool indexed = false;
    for (int i = 0; i < node->operand_count; i++)
        indexed |= walk_node(w, node->operands[i], false, cost);
    bool varies = indexed || (node->offset && mentions_any(node->offset, &w->varying, NULL));
    double plain = node->kind == NODE_COMPUTE ? op_info(node->op)->cost : node->kind == NODE_READ;
    double vector = plain;
    if (node->frame) {
        check_elements(w, node);
        if (varies) vector += access_cost(w, node, indexed, writes);
        varies |= map_get(&w->varying, node->frame->storage) != NULL;
        if (!node->frame->storage->frame->shape.rank) plain = 0, vector = writes && varies;
    } else if (varies && node->kind == NODE_COMPUTE) {
        vector = vector_cost(w, node);
    }
    if (varies && node->kind != NODE_INDEX && node->dtype != DTYPE_BOOL) {
        double weight = plain * pow(w->s->tuning->typical_count, w->depth);
        w->values += weight, w->bytes += weight * dtype_bytes(node->dtype);
    }
    if (node->kind == NODE_COMPUTE && dtype_kind(node->dtype) == KIND_FLOAT) w->floats += plain;
    w->prospect->length += varies * vector * w->unrolled;
    // A gang has two vectors or more, which share what does not differ.
    add(cost, (GangCost){plain, vector}, 1, (varies ? 1.0 : 0.5) / w->prospect->lanes);
    mark(w, &w->varying, node, varies);
    return varies;
}

// Stages.

static void note_extent(Walker *w, Sym extent);

// A loop's variable is somewhere from 0 to its end, so both count.
static Sym from_outside(const Atom *atom, void *context) {
    Walker *w = context;
    Sym end = map_get(&w->inner, atom->self);
    if (end && end != atom->self) note_extent(w, end);
    return end ? w->s->graph->zero : NULL;
}

static void note_extent(Walker *w, Sym extent) {
    extent = sym_rewrite(extent, from_outside, w);
    if (!extent->term_count) return;
    w->prospect->longest = w->prospect->longest ? sym_max(w->prospect->longest, extent) : extent;
}

static GangCost walk_stage(Walker *w, const Stage *stage) {
    const Tuning *tuning = w->s->tuning;
    GangCost point = {0};
    bool ragged = false;
    for (int a = 0; a < stage->rank; a++)
        ragged |= mentions_any(stage->ranges[a].extent, &w->varying, NULL);
    bool outer = w->ragged;
    w->priced = (Map){0}, w->ragged |= ragged;
    w->unrolled = cost_points(w->s, stage) <= MAX_UNROLL ? cost_points(w->s, stage) : 1;
    LIST_EACH (output, stage->outputs) {
        const Storage *storage = output->place->frame->storage;
        bool varies = walk_node(w, output->value, false, &point) || ragged || w->divided;
        varies |= walk_node(w, output->place, true, output->combine ? &(GangCost){0} : &point);
        mark(w, &w->varying, storage, varies && map_get(&w->inner, storage));
        w->prospect->stores |= !map_get(&w->inner, storage);
        if (output->combine) add(&point, (GangCost){1, 1}, 1, 1.0 / w->prospect->lanes);
    }
    w->ragged = outer;
    if (!stage_axes(stage)) return point;

    w->prospect->loops = w->prospect->has_stages = true;
    Extents extents = cost_extents(w->s, stage);
    double points = 1;
    for (int a = 0; a < stage->rank; a++) {
        Sym extent = stage->ranges[a].extent;
        if (mentions_any(extent, &w->varying, NULL))
            extents.of[a] = fmin(extents.of[a], tuning->typical_count);
        else if (extent->term_count && extents.of[a] > (double)gang_scales[w->scale])
            extents.of[a] = (double)gang_scales[w->scale], note_extent(w, extent);
        points *= extents.of[a];
    }
    RegisterTile tile = propose_tile(w->s, stage, propose_vector(w->s, stage));
    for (int a = 0; a < stage->rank; a++) tile.copies[a] = 1;
    return (GangCost){points * cost_instructions(w->s, stage, &tile, &extents) +
                          tuning->entry_cycles * tuning->vector_ports,
                      points * point.ganged * (ragged ? tuning->divergence_percent / 100.0 : 1)};
}

// Actions.

static GangCost walk_actions(Walker *w, Actions actions);

static Sym at_start(const Atom *atom, void *context) {
    const Walker *w = context;
    Sym end = map_get(&w->inner, atom->self);
    return end && end != atom->self ? w->s->graph->zero : NULL;
}

static Sym at_end(const Atom *atom, void *context) {
    Sym end = map_get(&((Walker *)context)->inner, atom->self);
    return end && end != atom->self ? sym_rewrite(end, at_end, context) : NULL;
}

// A size that changes within an iteration counts as its bound, or as it is at either end of the
// loops that change it.
static void walk_storage(Walker *w, const Storage *storage, const Facts *facts) {
    mark(w, &w->inner, storage, true);
    Sym bytes = storage_bytes(storage);
    Int128 most = prove_high(facts, bytes);
    if (most <= w->s->tuning->gang_bytes)
        bytes = graph_number(w->s->graph, (int64_t)most);
    else
        bytes = sym_max(sym_rewrite(bytes, at_start, w), sym_rewrite(bytes, at_end, w));
    if (mentions_any(bytes, &w->inner, NULL))
        obstruct(w, "the size of a temporary differs between its iterations",
                 "bound that size with an `assert`, or use one that is known before the loop");
    else
        w->prospect->bytes = sym_add(w->prospect->bytes, bytes);
    if (!storage->frame->shape.rank)
        w->prospect->variables += (int)ceil(8.0 * (double)bytes->constant * w->prospect->lanes /
                                            w->s->target->vector_bits);
}

static GangCost walk_if(Walker *w, const Action *action, bool varies) {
    bool divided = w->divided;
    w->divided |= varies;
    GangCost cost = {varies ? w->s->tuning->branch_cost : 1, 2.0 / w->prospect->lanes};
    GangCost body = walk_actions(w, action->body), otherwise = walk_actions(w, action->otherwise);
    w->divided = divided;
    // Neighbours agree about half the time, and then a gang too takes just one arm.
    double both = 0.75;
    add(&cost, body, 0.5, varies ? both : 0.5);
    add(&cost, otherwise, 0.5, varies ? both : 0.5);
    return cost;
}

static GangCost walk_loop(Walker *w, const Action *loop) {
    const Tuning *tuning = w->s->tuning;
    double rounds = tuning->typical_count;
    bool ragged = true;
    if (loop->kind == ACTION_FOR) {
        const Dimension *d = loop->dimensions.items;
        map_put(w->s->graph->arena, &w->inner, d->offset, d->end);
        ragged = mentions_any(d->end, &w->varying, NULL);
        rounds = fmin(ragged ? rounds : tuning->typical_extent,
                      fmax(1, (double)prove_high(loop->facts, d->end)));
    }
    w->prospect->loops = true;
    w->prospect->variables += ragged; // Its mask.
    bool outer = w->ragged;
    double floats = w->floats;
    w->depth++, w->ragged |= ragged, w->floats = 0;
    GangCost round = walk_actions(w, loop->body), cost = {0};
    double chain = w->floats;
    w->depth--, w->ragged = outer, w->floats = floats;
    // Rounds that depend on one another wait for one another. Others might make gangs themselves.
    const Prospect *own = loop->kind == ACTION_FOR ? gang_survey(w->surveyor, loop) : NULL;
    if (!own || own->obstacle)
        round.plain = fmax(round.plain, tuning->latency * fmax(chain, tuning->vector_ports));
    else
        round.plain = fmin(round.plain, own->costs[w->scale].ganged * ceil(rounds / own->lanes) *
                                            own->lanes / rounds);
    add(&cost, round, rounds, rounds * (ragged ? tuning->divergence_percent / 100.0 : 1));
    return cost;
}

static GangCost walk_action(Walker *w, const Action *action) {
    GangCost cost = {0};
    w->priced = (Map){0}, w->unrolled = 1;
    bool varies = action->value && walk_node(w, action->value, false, &cost);
    switch (action->kind) {
    case ACTION_SCALAR: mark(w, &w->varying, action->scalar, varies); break;
    case ACTION_BIND:
        mark(w, &w->inner, action->variable, true);
        mark(w, &w->varying, action->variable, varies);
        break;
    case ACTION_ALLOCATE: walk_storage(w, action->storage, action->facts); break;
    case ACTION_CHECK: return (GangCost){1, 3.0 / w->prospect->lanes};
    case ACTION_PRINT: obstruct(w, "it prints", "take the `print` out of it"); break;
    case ACTION_INVOKE:
        obstruct(w, "it sorts or filters a tensor", "do that for all its iterations at once");
        break;
    case ACTION_BREAK:
        if (!w->depth)
            obstruct(w, "a `break` makes each iteration wait for those before it",
                     "put the loop inside one whose iterations are independent");
        break;
    case ACTION_IF: add(&cost, walk_if(w, action, varies), 1, 1); break;
    case ACTION_FOR:
    case ACTION_LOOP: return walk_loop(w, action);
    case ACTION_SCOPE: return walk_actions(w, action->body);
    default:
        LIST_EACH (local, action->locals) walk_storage(w, *local, action->stages.items[0]->facts);
        LIST_EACH (stage, action->stages) add(&cost, walk_stage(w, *stage), 1, 1);
    }
    return cost;
}

static GangCost walk_actions(Walker *w, Actions actions) {
    GangCost cost = {0};
    LIST_EACH (action, actions) {
        if (w->nodes > MAX_GANG_NODES)
            obstruct(w, "its body is too long", "split it into several loops");
        if (w->prospect->obstacle) break;
        add(&cost, walk_action(w, *action), 1, 1);
    }
    return cost;
}

// The lanes follow the size of most of the values that the last walk saw.
static GangCost walk_body(Walker *w, const Action *loop) {
    Prospect *prospect = w->prospect;
    *prospect =
        (Prospect){prospect->obstacle, prospect->help,
                   .lanes = w->s->target->vector_bits / (w->bytes > 6 * w->values ? 64 : 32),
                   .bytes = w->s->graph->zero};
    w->nodes = 0, w->bytes = w->values = 0;
    GangCost cost = walk_actions(w, loop->body);
    add(&cost, (GangCost){1, 1.0 / prospect->lanes}, w->s->tuning->loop_cost,
        w->s->tuning->loop_cost);
    return cost;
}

static void check_independence(Walker *w, const Action *loop) {
    Conflicts conflicts = analysis_conflicts(&w->surveyor->independence, loop->source);
    if (!conflicts.count) return;
    Arena *arena = w->s->graph->arena;
    const Storage *storage = conflicts.items->write->view->frame->storage;
    const char *name = storage_phrase(arena, storage);
    obstruct(w, arena_format(arena, "one iteration may use what another writes to %s", name),
             arena_format(arena,
                          storage->frame->shape.rank
                              ? "give each iteration its own elements of %s, or put the loop "
                                "inside one whose iterations are independent"
                              : "declare %s inside the loop, only accumulate into it, or put the "
                                "loop inside one whose iterations are independent",
                          name));
}

const Prospect *gang_survey(Surveyor *surveyor, const Action *loop) {
    Prospect *prospect = map_get(&surveyor->prospects, loop);
    if (prospect) return prospect;
    Scheduler *s = surveyor->s;
    prospect = NEW(s->graph->arena, Prospect);
    map_put(s->graph->arena, &surveyor->prospects, loop, prospect);
    Walker w = {surveyor, s, prospect, .counter = loop->dimensions.items->offset};
    mark(&w, &w.inner, w.counter, true);
    mark(&w, &w.varying, w.counter, true);
    // A variable may turn out to differ only after it was read, so it takes a few walks to see.
    walk_body(&w, loop);
    if (!prospect->stores) obstruct(&w, "it only looks for a check that fails", NULL);
    if (!prospect->obstacle && !loop->parallel) check_independence(&w, loop);
    walk_body(&w, loop);
    GangCost costs[GANG_SCALES];
    for (; w.scale < GANG_SCALES; w.scale++)
        costs[w.scale] = w.scale && !prospect->has_stages ? costs[0] : walk_body(&w, loop);
    memcpy(prospect->costs, costs, sizeof costs);
    return prospect;
}
