// Products: reductions whose body has one part that all rows share and another that all columns
// share. A matrix product is one; so are pairwise distances. The shared parts are computed once a
// block, by inserted copy stages, into the order in which the register tile reads them. Conversions
// and transpositions happen there.
#include "lower/plan.h"

enum {
    DEPTH = 384,        // Steps of the reduction in a block.
    TILES_IN_BLOCK = 8, // Register tiles down a block of rows.
};

// Whether `expr` varies along the reduction and `along`, and not along `across`.
static bool is_shared(const Stage *stage, const Expr *expr, int along, int across) {
    return expr->axes & stage->reduced & stage_axes(stage) && expr->axes & AXIS(along) &&
           !(expr->axes & AXIS(across));
}

static bool has_shared(const Stage *stage, int along, int across) {
    LIST_EACH (read, stage->reads)
        if (is_shared(stage, *read, along, across)) return true;
    return false;
}

bool product_find(Planner *planner, const Stage *stage, Product *product) {
    AxisSet axes = stage_axes(stage) & ~stage->reduced;
    if (stage->running || __builtin_popcount(stage->reduced) > RANK_LIMIT) return false;
    LIST_EACH (output, stage->outputs)
        if (!output->combine) return false;
    // Columns want to be wide, and dense in the result.
    int64_t best = 0;
    for (int columns = 0; columns < stage->rank; columns++) {
        Product found = {.columns = columns};
        for (int rows = 0; rows < stage->rank && axes & AXIS(columns); rows++)
            if (axes & AXIS(rows) && has_shared(stage, columns, rows) &&
                has_shared(stage, rows, columns))
                found.rows = rows, found.sharing |= AXIS(rows);
        if (!found.sharing) continue;
        int64_t width = stage_bound(stage, columns), score = width < 8 ? width : 8;
        if (read_walk(planner->graph, stage->outputs.items->place, columns) == WALK_DENSE)
            score += 3;
        if (score >= best) best = score, *product = found;
    }
    return best > 0;
}

static void find_parts(Arena *arena, const Stage *stage, const Expr *expr, int along, int across,
                       Map *seen, Exprs *parts) {
    if (map_get(seen, expr)) return;
    map_put(arena, seen, expr, expr);
    if (is_shared(stage, expr, along, across))
        LIST_PUSH(arena, *parts, expr);
    else
        for (int i = 0; i < expr->operand_count; i++)
            find_parts(arena, stage, expr->operands[i], along, across, seen, parts);
}

// The largest subexpressions that are shared across an axis.
static Exprs shared_parts(Arena *arena, const Stage *stage, int along, int across) {
    Map seen = {0};
    Exprs parts = {0};
    LIST_EACH (output, stage->outputs)
        find_parts(arena, stage, output->value, along, across, &seen, &parts);
    return parts;
}

// A block of scratch under construction: its shape, and the index of the stage's point in it.
typedef struct Layout {
    Shape shape;
    Sym index[MAX_RANK];
} Layout;

static void add_axis(Layout *layout, Sym extent, Sym index) {
    layout->index[layout->shape.rank] = index;
    layout->shape.extents[layout->shape.rank++] = extent;
}

static void add_axes(const Graph *graph, Layout *layout, const Stage *stage, AxisSet axes) {
    for (int a = 0; a < stage->rank; a++)
        if (axes & stage_axes(stage) & AXIS(a))
            add_axis(layout, stage->ranges[a].extent,
                     sym_sub(graph->axes[a], stage->ranges[a].start));
}

static const Storage *allocate(Planner *planner, const Stage *stage, const Expr *part,
                               const Layout *layout, Plans *out) {
    const Storage *storage = storage_new(planner->graph->syms, STORAGE_LOCAL, "packed", stage->span,
                                         part->dtype, &layout->shape);
    plan_scratch(planner, storage, stage->facts, out);
    return storage;
}

// Columns are packed in panels as wide as the register tile. This narrows `stage` to one panel, and
// gives the layout of the whole block with the index of the stage's point.
static Layout enter_panel(Planner *planner, Stage *stage, int columns, Sym width, Plans **out) {
    Graph *graph = planner->graph;
    Layout layout = {0};
    Sym panels = sym_ceil_div(stage->ranges[columns].extent, width);
    const Plan *tiles = plan_cut(planner, stage, columns, width, false, out);
    add_axis(&layout, panels, tiles ? sym_div(tiles->offset, width) : graph->zero);
    add_axes(graph, &layout, stage, stage->reduced);
    add_axis(&layout, width, sym_sub(graph->axes[columns], stage->ranges[columns].start));
    return layout;
}

static const Storage *pack_columns(Planner *planner, const Stage *block, const Expr *part,
                                   int columns, Sym width, Plans *out) {
    Graph *graph = planner->graph;
    Plans loop = {0}, *inside = &loop;
    Stage *panel = stage_copy(graph, block);
    Layout layout = enter_panel(planner, panel, columns, width, &inside);
    const Storage *packed = allocate(planner, block, part, &layout, out);
    const Stage *copy = stage_map(graph, panel, block->reduced | AXIS(columns),
                                  expr_element(graph, packed, layout.index), part);
    plan_nest(planner, copy, schedule_around(planner, copy, columns, false), inside);
    LIST_EACH (plan, loop) LIST_PUSH(graph->arena, *out, *plan);
    return packed;
}

// Rows are read an element at a time, so they are packed only to convert them or to bring them
// close together, and they keep the order of their source. Returns what to read in place of `part`.
static const Expr *pack_rows(Planner *planner, const Stage *block, const Expr *part, int rows,
                             Plans *out) {
    Graph *graph = planner->graph;
    AxisSet axes = block->reduced | AXIS(rows);
    Layout layout = {0};
    bool down = false;
    LIST_EACH (read, block->reads)
        down |= !((*read)->axes & ~part->axes) && read_walk(graph, *read, rows) == WALK_DENSE;
    if (part->kind == EXPR_READ && !down) return part;
    add_axes(graph, &layout, block, down ? block->reduced : AXIS(rows));
    add_axes(graph, &layout, block, down ? AXIS(rows) : block->reduced);
    const Expr *packed =
        expr_element(graph, allocate(planner, block, part, &layout, out), layout.index);
    plan_stage(planner, stage_map(graph, block, axes, packed, part), THREADING_NONE, out);
    return packed;
}

// Cuts the outputs into tasks, each with few enough columns that a block of them stays in L2. The
// order of each sum does not depend on this, so it may follow the number of threads.
static void cut_tasks(Planner *planner, Stage *stage, Product product, Sym most, Schedule tile,
                      bool parallel, Plans **out) {
    Graph *graph = planner->graph;
    AxisSet batch =
        stage_axes(stage) & ~stage->reduced & ~AXIS(product.rows) & ~AXIS(product.columns);
    Sym threads = graph->one;
    if (parallel)
        threads =
            sym_max(graph->one, sym_div(plan_threads(planner, *out),
                                        sym_max(stage_points(graph, stage, batch), graph->one)));
    for (int a = 0; a < stage->rank; a++)
        if (batch & AXIS(a)) plan_cut(planner, stage, a, graph->one, parallel, out);

    Sym columns = sym_max(stage->ranges[product.columns].extent, graph->one);
    Sym count = sym_mul(sym_ceil_div(sym_ceil_div(columns, most), threads), threads);
    Sym width = tile_size_even(graph, columns, sym_max(sym_ceil_div(columns, count), graph->one),
                               (int64_t)tile.lanes * tile.unroll[product.columns]);
    plan_cut(planner, stage, product.columns, width, parallel, out);
    if (!parallel) return;
    Sym rows = sym_max(stage->ranges[product.rows].extent, graph->one);
    Sym shares = sym_max(sym_div(threads, sym_ceil_div(columns, width)), graph->one);
    Sym height = tile_size_even(graph, rows, sym_max(sym_ceil_div(rows, shares), graph->one),
                                tile.unroll[product.rows]);
    plan_cut(planner, stage, product.rows, height, true, out);
}

void plan_packed(Planner *planner, const Stage *whole, Product product, Threading threading,
                 Plans *out) {
    Graph *graph = planner->graph;
    Stage *stage = stage_copy(graph, whole);
    Schedule tile = schedule_around(planner, stage, product.columns, false);
    Exprs by_column = shared_parts(graph->arena, stage, product.columns, product.rows);
    Exprs by_row = shared_parts(graph->arena, stage, product.rows, product.columns);

    int axis = __builtin_ctz(stage->reduced & stage_axes(stage)), bytes = 0;
    LIST_EACH (part, by_column) bytes += dtype_bytes((*part)->dtype);
    Sym inner = sym_max(stage_points(graph, stage, stage->reduced & ~AXIS(axis)), graph->one);
    Sym depth = sym_max(sym_div(graph_number(graph, DEPTH), inner), graph->one);
    Sym most = graph_number(graph, planner->options->target->l2_bytes / 2 / DEPTH / bytes + 1);
    cut_tasks(planner, stage, product, most, tile, threading >= THREADING_NESTED, &out);
    plan_cut(planner, stage, axis, tile_size_even(graph, stage->ranges[axis].extent, depth, 1),
             false, &out);

    Sym width = graph_number(graph, (int64_t)tile.lanes * tile.unroll[product.columns]);
    const Storage **packed = NEW_ARRAY(graph->arena, const Storage *, by_column.count);
    for (int i = 0; i < by_column.count; i++)
        packed[i] = pack_columns(planner, stage, by_column.items[i], product.columns, width, out);

    Rewrite rewrite = {.graph = graph};
    Sym height = graph_number(graph, (int64_t)TILES_IN_BLOCK * tile.unroll[product.rows]);
    plan_cut(planner, stage, product.rows, height, false, &out);
    LIST_EACH (part, by_row)
        map_put(graph->arena, &rewrite.done, *part,
                pack_rows(planner, stage, *part, product.rows, out));
    Layout layout = enter_panel(planner, stage, product.columns, width, &out);
    for (int i = 0; i < by_column.count; i++)
        map_put(graph->arena, &rewrite.done, by_column.items[i],
                expr_element(graph, packed[i], layout.index));
    stage = stage_rewrite(stage, &rewrite);
    tile = schedule_around(planner, stage, product.columns, false);
    tile.warms = 1;
    plan_nest(planner, stage, tile, out);
}
