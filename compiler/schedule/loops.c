// Builds what goes around nests: scratch, choices between versions, and tile loops. Cutting `$0` of
//
//     stage y over $0: N
//
// by 64 appends `tiles n2 from at1 in N by 64`, and leaves the stage over `$0: n2 from at1`.
#include "schedule/cost.h"

Action *add_scratch(Scheduler *s, const Storage *storage, const Facts *facts, Actions *out) {
    return action_add(
        s->graph,
        (Action){ACTION_ALLOCATE, storage->span, facts, .storage = storage, .scratch = true}, out);
}

Sym add_threads(Scheduler *s, Actions *out) {
    Sym threads = graph_variable(s->graph, "threads", 1, INT32_MAX);
    return action_add(s->graph, (Action){ACTION_THREADS, .variable = threads}, out)->variable;
}

const Node *node_at_most(Graph *graph, Sym left, Sym right) {
    return NODE(graph, OP_LE, DTYPE_BOOL, node_index(graph, left), node_index(graph, right));
}

Action *add_choice(Scheduler *s, Sym left, Sym right, Actions *out) {
    return action_add(s->graph, (Action){ACTION_IF, .value = node_at_most(s->graph, left, right)},
                      out);
}

Versions decide_versions(Scheduler *s, const Stage *stage, Knob knob, bool pays, Sym excess,
                         Actions *out) {
    Answer small = pays ? prove_le(stage->facts, excess, s->graph->zero) : ANSWER_YES;
    When when = small == ANSWER_YES ? WHEN_NEVER : small == ANSWER_NO ? WHEN_ALWAYS : WHEN_LARGE;
    when = decide_word(s, stage, knob, -1, when,
                       1u << WHEN_NEVER | 1u << WHEN_ALWAYS | 1u << WHEN_LARGE);
    if (when != WHEN_LARGE)
        return when == WHEN_NEVER ? (Versions){.usual = out} : (Versions){.large = out};
    Action *choice = add_choice(s, excess, s->graph->zero, out);
    return (Versions){&choice->body, &choice->otherwise};
}

static int64_t upper_bound(const Facts *facts, Sym sym) {
    Int128 high = prove_high(facts, sym);
    return high > INT64_MAX ? INT64_MAX : high < 1 ? 1 : (int64_t)high;
}

Action *add_tiles(Scheduler *s, const Facts *facts, Sym total, Sym size, Actions *out) {
    if (prove_le(facts, total, size) == ANSWER_YES) return NULL;
    int64_t most = upper_bound(facts, total), widest = upper_bound(facts, size);
    Dimension tiles = {graph_variable(s->graph, "at", 0, most), size, total, size, total};
    if (!sym_is_constant(size, NULL) ||
        prove_eq(facts, sym_mod(total, size), s->graph->zero) != ANSWER_YES)
        tiles.extent = graph_variable(s->graph, "n", 0, widest < most ? widest : most);
    Action *loop = action_add(s->graph, (Action){.kind = ACTION_FOR}, out);
    LIST_PUSH(s->graph->arena, loop->dimensions, tiles);
    return loop;
}

Sym cut_axis(Scheduler *s, Stage *stage, int axis, Sym size, Cut cut, Actions **out) {
    AxisRange *range = &stage->ranges[axis];
    Action *loop = add_tiles(s, stage->facts, range->extent, size, *out);
    if (!loop) return s->graph->zero;
    Dimension *tiles = loop->dimensions.items;
    // Even over nothing, one tile of a reduction must run, to write the results.
    if (stage->reduced & AXIS(axis) &&
        prove_le(stage->facts, s->graph->one, tiles->total) != ANSWER_YES) {
        tiles->end = sym_max(tiles->total, s->graph->one);
        if (!sym_atom(tiles->extent))
            tiles->extent = graph_variable(s->graph, "n", 0, upper_bound(NULL, tiles->size));
    }
    Sym rest = sym_sub(range->extent, sym_add(tiles->offset, tiles->extent));
    range->start = sym_add(range->start, cut == CUT_BACKWARD ? rest : tiles->offset);
    range->extent = tiles->extent;
    range->nominal = sym_min(range->nominal, size);
    loop->parallel = cut == CUT_PARALLEL;
    if (loop->parallel) loop->cycles = cost_stage(s, stage);
    *out = &loop->body;
    return tiles->offset;
}

Sym tile_size_even(Graph *graph, Sym total, Sym most, int64_t multiple) {
    // Tiles no larger than `most`, counted in units, are as few as their number allows.
    Sym unit = sym_constant(graph->syms, multiple), one = graph->one;
    Sym units = graph_name(graph, "units", sym_max(sym_ceil_div(total, unit), one));
    most = graph_name(graph, "most", sym_max(sym_ceil_div(most, unit), one));
    Sym even =
        sym_ceil_div(units, graph_name(graph, "tiles", sym_max(sym_ceil_div(units, most), one)));
    return sym_mul(graph_name(graph, "size", sym_max(sym_min(even, most), one)), unit);
}
