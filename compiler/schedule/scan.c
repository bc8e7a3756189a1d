// Cuts a scan along its own axis, with a state for what the tiles so far came to. That lets a scan
// down columns read memory in order. And if each tile is scanned by itself before it meets the
// state, the threads can share one long vector:
//
//     parallel tiles of all parts but the last      totals[tile] = the end of its scan
//     parallel parts, one for each thread           state = the end of the scan of earlier totals
//       tiles                                       y = f(state, its scan), and a new state
//
// The parts follow the threads, but the tiles follow the shape alone, and `state` goes through the
// same values whichever way it gets to a tile. One thread has one part, and so makes one pass.
#include "schedule/scheduler.h"

// A state for each point of the stage's other axes.
static Carry *add_carry(Scheduler *s, const Stage *stage, bool compensates, Actions *out) {
    Carry *carry = MAKE(s->graph->arena, Carry, .resume = s->graph->zero);
    int count = stage_members(stage);
    for (int m = 0; m < count + compensates; m++) {
        const Node *place = stage_scratch(s->graph, stage, ~stage->reduced, "state",
                                          stage_member(stage, m % count)->dtype);
        add_scratch(s, place->frame->storage, stage->facts, out);
        *(m < count ? &carry->state[m] : &carry->lost) = place;
    }
    return carry;
}

void cut_scan(Scheduler *s, Stage *stage, Sym size, Actions **out) {
    Carry *carry = add_carry(s, stage, output_rounds(stage->outputs.items), *out);
    carry->seeds = !carry->lost;
    carry->resume = cut_axis(s, stage, __builtin_ctz(stage->reduced), size, CUT_FORWARD, out);
    stage->carry = carry;
}

typedef struct Split {
    int axis;
    RegisterTile tile;
    Sym size; // Of a tile.
    const Storage *totals[MAX_MEMBERS];
} Split;

// Finds the totals of the tiles in the first `length` points.
static void add_totals(Scheduler *s, const Stage *whole, const Split *split, Sym length,
                       Actions *out) {
    Stage *stage = stage_part(s->graph, whole, "totals");
    stage->ranges[split->axis].extent = length;
    Sym number =
        sym_div(cut_axis(s, stage, split->axis, split->size, CUT_PARALLEL, &out), split->size);
    Carry *carry = MAKE(s->graph->arena, Carry, .resume = s->graph->zero, .silent = true);
    for (int m = 0; m < stage_members(whole); m++)
        carry->state[m] = node_element(s->graph, split->totals[m], &number);
    stage->carry = carry;
    add_nest(s, stage, split->tile, NEST_PLAIN, out);
}

// Leaves in `state` what the first `count` totals come to.
static void add_start(Scheduler *s, const Stage *whole, const Split *split, Sym count, Carry state,
                      Actions *out) {
    Graph *graph = s->graph;
    const Node *totals[MAX_MEMBERS] = {0};
    for (int m = 0; m < stage_members(whole); m++)
        totals[m] = node_element(graph, split->totals[m], graph->axes);
    state.silent = true;
    Stage stage = {whole->name,
                   .rank = 1,
                   .ranges = {{graph->zero, count, count}},
                   .reduced = AXIS(0),
                   .running = true,
                   .combiner = whole->combiner,
                   .carry = arena_copy(graph->arena, &state, sizeof state),
                   .span = whole->span,
                   .facts = whole->facts};
    const Node *value = whole->combiner
                            ? node_compute(graph, OP_SCAN, stage_member(whole, 0)->dtype,
                                           stage_members(whole), totals)
                            : totals[0];
    LIST_PUSH(graph->arena, stage.outputs,
              (Output){state.state[0], value, whole->outputs.items->combine});
    add_plain_nest(s, stage_part(graph, stage_finish(graph, stage), "start"), -1, out);
}

void split_scan(Scheduler *s, const Stage *whole, int vector, Sym size, Actions *out) {
    Graph *graph = s->graph;
    Split split = {__builtin_ctz(whole->reduced),
                   decide_tile(s, whole, propose_tile(s, whole, vector)), size};
    Sym total = whole->ranges[split.axis].extent;
    Sym most = graph_number(graph, s->tuning->most_partials);
    for (int m = 0; m < stage_members(whole); m++) {
        split.totals[m] = storage_new(graph->syms, STORAGE_LOCAL, "totals", whole->span,
                                      stage_member(whole, m)->dtype, &(Shape){1, {most}});
        add_scratch(s, split.totals[m], whole->facts, out);
    }
    Sym tiles = graph_name(graph, "tiles", sym_max(sym_ceil_div(total, size), graph->one));
    Sym each = sym_max(sym_ceil_div(tiles, add_threads(s, out)),
                       graph_number(graph, s->tuning->least_partials));
    Sym span = graph_name(graph, "span", sym_mul(graph_name(graph, "each", each), size));
    Sym lead = sym_mul(sym_div(sym_max(sym_add_int(total, -1), graph->zero), span), span);
    Action *several = add_choice(s, sym_add_int(span, 1), total, out);
    several->minor = true;
    add_totals(s, whole, &split, graph_name(graph, "lead", lead), &several->body);

    Stage *stage = stage_copy(graph, whole);
    Sym part = cut_axis(s, stage, split.axis, span, CUT_PARALLEL, &out);
    Carry *carry = add_carry(s, stage, false, out);
    add_start(s, whole, &split, sym_min(sym_div(part, size), most), *carry, out);
    carry->resume = sym_add(part, cut_axis(s, stage, split.axis, size, CUT_FORWARD, &out));
    stage->carry = carry;
    add_nest(s, stage, split.tile, NEST_PLAIN, out);
}
