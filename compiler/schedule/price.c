// Prices a scheduled tree at given sizes: the cycles of its nests, by cost.c, and those of moving
// its data. A loop whose body fits in a cache brings each byte there once. One whose body does not
// fit brings all of it again in every round. So in
//
//     tiles of 4 rows:  %1 = max(x)   %2 = exp(x - %1)   y = %2 / sum(%2)
//
// `x` and `y` come from memory once, and `%2` never leaves L1; without the tile loop, `x` comes
// twice and `%2` goes out and back. Prefetches, threads and conflicts in a cache are not counted.
#include "schedule/cost.h"

#include <math.h>
#include <string.h>

enum { LEVELS = 3 };

// The part of a storage that some code touches.
typedef struct Touch {
    const Node *access;
    Sym origin; // Where it starts.
    double bytes;
} Touch;

typedef LIST(Touch) Touches;

typedef struct Price {
    double cycles;
    double traffic[LEVELS]; // Bytes brought into each cache, if it starts empty.
    Touches touches;
} Price;

typedef struct Pricer {
    Scheduler s;
    Map values; // Of variables.
    double capacity[LEVELS];
    int threads;
    uint64_t outline;
} Pricer;

static Sym variable_value(const Atom *atom, void *context) {
    Pricer *p = context;
    if (atom->kind != ATOM_VARIABLE) return NULL;
    Sym known = map_get(&p->values, atom->self),
        definition = map_get(&p->s.graph->definitions, atom->self);
    if (known || definition) return known ? known : sym_rewrite(definition, variable_value, p);
    int64_t typical = p->s.tuning->typical_count;
    return graph_number(p->s.graph, typical < atom->low    ? atom->low
                                    : typical > atom->high ? atom->high
                                                           : typical);
}

static double evaluate(Pricer *p, Sym sym) {
    return (double)sym_rewrite(sym, variable_value, p)->constant;
}

static void assign(Pricer *p, Sym variable, double value) {
    map_put(p->s.graph->arena, &p->values, variable,
            graph_number(p->s.graph, (int64_t)fmin(value, (double)SIZE_LIMIT)));
}

// The outline takes in whatever is priced, and also what the price leaves out.
static void outline_all(Pricer *p, const double *facts, int count) {
    for (int i = 0; i < count; i++) {
        p->outline = (p->outline + (uint64_t)(int64_t)facts[i] + 1) * 0x9E3779B97F4A7C15;
        p->outline ^= p->outline >> 29;
    }
}

#define OUTLINE(p, ...) outline_all(p, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static void outline_runs(Pricer *p, Runs runs) {
    LIST_EACH (run, runs) {
        double length = evaluate(p, run->length);
        if (length < 1) continue;
        OUTLINE(p, run->axis, run->copies, run->lanes, length, run->ragged,
                run->copies > 1 ? evaluate(p, run->spacing) : 0);
        outline_runs(p, run->inside);
    }
}

static void outline_nest(Pricer *p, const Nest *nest) {
    const Stage *stage = nest->stage;
    OUTLINE(p, stage->nodes.count, stage->outputs.count, nest->address != NULL);
    for (int a = 0; a < stage->rank; a++) OUTLINE(p, evaluate(p, stage->ranges[a].start));
    LIST_EACH (prefetch, stage->prefetches) OUTLINE(p, prefetch->lead, prefetch->level);
    outline_runs(p, nest->runs);
}

// Accesses to one storage are taken to overlap, as those of a stencil do.
static void touch(Pricer *p, Touches *touches, Touch new) {
    LIST_EACH (old, *touches) {
        if (old->access->frame->storage != new.access->frame->storage) continue;
        if (new.bytes > old->bytes) *old = new;
        return;
    }
    LIST_PUSH(p->s.graph->arena, *touches, new);
}

static double footprint(Touches touches) {
    double bytes = 0;
    LIST_EACH (each, touches) bytes += each->bytes;
    return bytes;
}

// The traffic of `rounds` of `price`, which together touch `all`.
static void repeat(Pricer *p, Price *price, double rounds, Touches all) {
    for (int level = 0; level < LEVELS; level++)
        price->traffic[level] = footprint(price->touches) <= p->capacity[level]
                                    ? footprint(all)
                                    : rounds * price->traffic[level];
    price->touches = all;
}

// What a stage touches in a box of these extents. An element with no neighbour takes a whole line.
static Touches touches_in(Pricer *p, const Stage *stage, const Extents *box) {
    Graph *graph = p->s.graph;

    Touches touches = {0};
    Nodes accesses = stage_accesses(graph, stage);
    LIST_EACH (access, accesses) {
        double size = dtype_bytes((*access)->dtype), line = p->s.tuning->line_bytes, elements = 1,
               run = 1;
        for (int a = 0; a < stage->rank; a++) {
            if (!((*access)->axes & AXIS(a))) continue;
            Sym stride = read_stride(graph, *access, a);
            elements *= box->of[a];
            if (stride && fabs(evaluate(p, stride)) < line) run *= box->of[a];
        }
        touch(p, &touches,
              (Touch){*access, stage_at_start(graph, stage, (*access)->offset),
                      elements / run * (run < elements ? fmax(run * size, line) : run * size)});
    }
    return touches;
}

static Price price_nest(Pricer *p, const Nest *nest) {
    const Stage *stage = nest->stage;
    RegisterTile tile = nest->tile;
    Extents extents, box;
    double points = 1, steps = 1;
    for (int a = 0; a < stage->rank; a++) {
        int lanes = a == tile.vector ? tile.lanes : 1;
        points *= extents.of[a] = evaluate(p, stage->ranges[a].extent);
        if (extents.of[a] < 1) return (Price){0};
        tile.copies[a] = (int)fmin(tile.copies[a], ceil(extents.of[a] / lanes));
        box.of[a] = fmin(extents.of[a], tile.copies[a] * lanes);
        steps *= extents.of[a] / box.of[a];
    }
    outline_nest(p, nest);
    Price price = {points * cost_cycles(&p->s, stage, &tile, &extents),
                   .touches = touches_in(p, stage, &box)};
    if (nest->axes)
        price.cycles +=
            p->s.tuning->entry_cycles + steps * p->s.tuning->loop_cost / p->s.tuning->vector_ports;
    int order[MAX_AXES];
    for (int level = stage_loop_order(stage, tile.vector, order) - 1; level >= 0; level--) {
        int a = order[level];
        double rounds = extents.of[a] / box.of[a];
        box.of[a] = extents.of[a];
        repeat(p, &price, rounds, touches_in(p, stage, &box));
    }
    return price;
}

static Price price_actions(Pricer *p, Actions actions);

// The loop over a dimension, and all inside it. Its middle round stands for every one.
static Price price_for(Pricer *p, const Action *loop, int dimension) {
    if (dimension == loop->dimensions.count) return price_actions(p, loop->body);
    const Dimension *d = &loop->dimensions.items[dimension];
    double total = evaluate(p, d->end), size = fmax(evaluate(p, d->size), 1),
           rounds = fmax(total / size, 1);
    if (total < 1) return (Price){0};
    OUTLINE(p, fmin(size, total), total, loop->parallel, loop->lanes, loop->copies, loop->masked);
    assign(p, d->offset, floor((rounds - 1) / 2) * size);
    if (d->extent->term_count) assign(p, d->extent, fmin(size, total));
    Price price = price_for(p, loop, dimension + 1);
    Touches all = {0};
    LIST_EACH (each, price.touches) {
        Touch grown = *each;
        if (each->access->operand_count || graph_mentions(p->s.graph, each->origin, d->offset))
            grown.bytes = fmin(each->bytes * rounds,
                               evaluate(p, storage_bytes(each->access->frame->storage)));
        touch(p, &all, grown);
    }
    repeat(p, &price, rounds, all);
    price.cycles = rounds * (price.cycles + p->s.tuning->loop_cost) / fmax(loop->lanes, 1);
    return price;
}

// A test of sizes is decided. Of any other, the dearer branch counts, unless it is rare.
static Price price_if(Pricer *p, const Action *action) {
    const Node *test = action->value;
    if ((test->op == OP_LE || test->op == OP_EQ) && test->operands[0]->kind == NODE_INDEX &&
        test->operands[1]->kind == NODE_INDEX) {
        double excess =
            evaluate(p, test->operands[0]->offset) - evaluate(p, test->operands[1]->offset);
        bool holds = test->op == OP_LE ? excess <= 0 : excess == 0;
        return price_actions(p, holds ? action->body : action->otherwise);
    }
    if (action->unlikely) return price_actions(p, action->otherwise);
    Price body = price_actions(p, action->body), otherwise = price_actions(p, action->otherwise);
    return body.cycles > otherwise.cycles ? body : otherwise;
}

static Price price_action(Pricer *p, const Action *action) {
    Price price = {0};
    switch (action->kind) {
    case ACTION_NEST: return price_nest(p, action->nest);
    case ACTION_FOR: return price_for(p, action, 0);
    case ACTION_IF: return price_if(p, action);
    case ACTION_SCOPE: return price_actions(p, action->body);
    case ACTION_THREADS: assign(p, action->variable, p->threads); break;
    case ACTION_SCALAR:
        price.cycles = (double)cost_scalar(&p->s, action->value) / p->s.tuning->vector_ports;
        break;
    case ACTION_ALLOCATE:
        OUTLINE(p, action->stack_bytes > 0);
        price.cycles = action->stack_bytes ? 0 : p->s.tuning->entry_cycles;
        break;
    case ACTION_LOOP:
        price = price_actions(p, action->body);
        price.cycles *= p->s.tuning->typical_count;
        repeat(p, &price, p->s.tuning->typical_count, price.touches);
        break;
    default: break;
    }
    return price;
}

static Price price_actions(Pricer *p, Actions actions) {
    Price total = {0};
    LIST_EACH (action, actions) {
        Price price = price_action(p, *action);
        total.cycles += price.cycles;
        for (int level = 0; level < LEVELS; level++) total.traffic[level] += price.traffic[level];
        LIST_EACH (each, price.touches) touch(p, &total.touches, *each);
    }
    return total;
}

Estimate schedule_estimate(const Schedule *schedule, int threads) {
    const Target *target = schedule->options.target;
    const Tuning *tuning = &target->tuning;
    Pricer p = {{.graph = schedule->tree.graph, target, tuning},
                .capacity = {target->l1_bytes, target->l2_bytes, tuning->l3_bytes},
                threads};
    LIST_EACH (decision, schedule->decisions)
        LIST_EACH (parameter, schedule->tree.kernel->parameters)
            if ((*decision)->knob == KNOB_SIZE && !strcmp((*decision)->subject, parameter->name))
                assign(&p, parameter->variable, (double)(*decision)->value);
    // A kernel is called again and again, so what fits in a cache is there already.
    Price price = price_actions(&p, schedule->tree.body);
    repeat(&p, &price, 1, (Touches){0});
    double cycles = price.cycles + price.traffic[0] / tuning->l2_speed +
                    price.traffic[1] / tuning->l3_speed + price.traffic[2] / tuning->memory_speed;
    return (Estimate){cycles, p.outline};
}
