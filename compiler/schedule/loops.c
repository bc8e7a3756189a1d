// Builders for the parts of a plan.
#include "schedule/scheduler.h"

static Plan *append(Planner *planner, Plan model, Plans *out) {
    Plan *plan = arena_copy(planner->graph->arena, &model, sizeof model);
    LIST_PUSH(planner->graph->arena, *out, plan);
    return plan;
}

void plan_nest(Planner *planner, const Stage *stage, Schedule schedule, Plans *out) {
    append(planner, (Plan){PLAN_NEST, stage_copy(planner->graph, stage), .schedule = schedule},
           out);
}

void plan_scratch(Planner *planner, const Storage *storage, const Facts *facts, Plans *out) {
    append(planner, (Plan){PLAN_SCRATCH, .storage = storage, .facts = facts}, out);
}

Sym plan_threads(Planner *planner, Plans *out) {
    Sym threads = sym_variable(planner->graph->syms, "threads", 1, INT32_MAX, NULL);
    return append(planner, (Plan){PLAN_THREADS, .size = threads}, out)->size;
}

Plan *plan_choice(Planner *planner, Sym left, Sym right, Plans *out) {
    return append(planner, (Plan){PLAN_CHOICE, .left = left, .right = right}, out);
}

static int64_t upper_bound(const Facts *facts, Sym sym) {
    Int128 high = prove_bounds(facts, sym).high;
    return high > INT64_MAX ? INT64_MAX : high < 1 ? 1 : (int64_t)high;
}

Plan *plan_tiles(Planner *planner, const Facts *facts, Sym total, Sym size, Plans *out) {
    if (prove_le(facts, total, size) == ANSWER_YES) return NULL;
    Plan *plan = append(planner, (Plan){PLAN_TILES, .total = total, .size = size}, out);
    int64_t most = upper_bound(facts, total), widest = upper_bound(facts, size);
    plan->offset = graph_variable(planner->graph, "at", 0, most);
    if (sym_is_constant(size, NULL) &&
        prove_eq(facts, sym_mod(total, size), planner->graph->zero) == ANSWER_YES)
        plan->extent = size;
    else
        plan->extent = graph_variable(planner->graph, "n", 0, widest < most ? widest : most);
    return plan;
}

// In `y += sum(x)`, the float sum is complete before it meets `y`. So between blocks it needs
// storage of its own, which is empty if there is only one block.
static void keep_sums_apart(Planner *planner, Stage *stage, int axis, Sym size, Plans *out) {
    Graph *graph = planner->graph;
    Sym excess = sym_sub(stage->ranges[axis].extent, size);
    if (prove_le(stage->facts, excess, graph->zero) == ANSWER_YES) return;
    LIST_EACH (output, stage->outputs) {
        if (output->resume != graph->one || dtype_kind(output->value->dtype) != KIND_FLOAT)
            continue;
        const Expr *whole =
            stage_scratch(graph, stage, ~stage->reduced, "sums", output->value->dtype);
        Shape shape = whole->frame->shape;
        if (shape.rank)
            shape.extents[0] =
                sym_mul(shape.extents[0], sym_min(sym_max(excess, graph->zero), graph->one));
        const Storage *sums =
            storage_new(graph->syms, STORAGE_LOCAL, "sums", stage->span, whole->dtype, &shape);
        plan_scratch(planner, sums, stage->facts, out);
        output->interim = expr_element(graph, sums, whole->index);
        output->resume = NULL;
    }
}

Plan *plan_cut(Planner *planner, Stage *stage, int axis, Sym size, bool parallel, Plans **out) {
    Range *range = &stage->ranges[axis];
    if (stage->reduced & AXIS(axis) && !parallel) keep_sums_apart(planner, stage, axis, size, *out);
    Plan *tiles = plan_tiles(planner, stage->facts, range->extent, size, *out);
    if (!tiles) return NULL;
    if (stage->reduced & AXIS(axis) &&
        prove_le(stage->facts, planner->graph->one, range->extent) != ANSWER_YES) {
        // A reduction over nothing still writes its results.
        tiles->at_least_once = true;
        if (!sym_atom(tiles->extent))
            tiles->extent = graph_variable(planner->graph, "n", 0, upper_bound(NULL, size));
    }
    for (int i = 0; i < stage->outputs.count && stage->reduced & AXIS(axis); i++) {
        Output *output = &stage->outputs.items[i];
        output->resume = output->resume ? sym_add(output->resume, tiles->offset) : tiles->offset;
        output->unfinished = sym_sub(range->extent, sym_add(tiles->offset, tiles->extent));
    }
    Sym rest = sym_sub(range->extent, sym_add(tiles->offset, tiles->extent));
    range->start =
        sym_add(range->start,
                stage->backward && stage->reduced & AXIS(axis) && !parallel ? rest : tiles->offset);
    range->extent = tiles->extent;
    range->nominal = sym_min(range->nominal, size);
    if (parallel) tiles->cycles = stage_cycles(planner, stage);
    *out = &tiles->body;
    return tiles;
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

Sym stage_cycles(const Planner *planner, const Stage *stage) {
    // Two instructions a cycle on vectors of f32; but memory takes its time too.
    const Graph *graph = planner->graph;
    int per_cycle = 2 * planner->options->target->vector_bits / 32;
    Sym work = sym_mul_int(stage_points(graph, stage, ~0u), stage->cost + (stage->reduced ? 0 : 6));
    return sym_div(work, sym_constant(graph->syms, per_cycle));
}
