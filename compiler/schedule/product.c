// Products: reductions whose body has one part that all rows share and another that all columns
// share. A matrix product is one; so are pairwise distances. The shared parts are computed once a
// block, by inserted copy stages, into the order in which the register tile reads them. Conversions
// and transpositions happen there.
#include "schedule/scheduler.h"
#include "stage/uses.h"

#include <assert.h>

enum {
    NARROW_BYTES = 64, // In a step of a panel that L2 delivers as fast as it is used.
    ROWS_COPIED = 16,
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

// The largest subexpressions that are shared across an axis.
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

// One side of a product: the parts that vary along `axis`, and where each is packed, if it is.
typedef struct Side {
    int axis;
    Sym width; // Of the register tile.
    Exprs parts;
    const Storage **panels;
} Side;

// Narrows `stage`, which is part of `block`, to one register tile's width of a side. Gives the
// index of its point in the side's panels, each of which holds that width at every step of the
// reduction.
static Point enter_panel(Planner *planner, const Stage *block, const Side *side, Stage *stage,
                         Plans **out) {
    Graph *graph = planner->graph;
    const Plan *tiles = plan_cut(planner, stage, side->axis, side->width, false, out);
    Point point = {{tiles ? sym_div(tiles->offset, side->width) : graph->zero}};
    int rank = 1;
    for (int a = 0; a < block->rank; a++)
        if (block->reduced & AXIS(a))
            point.index[rank++] = sym_sub(graph->axes[a], block->ranges[a].start);
    point.index[rank] = sym_sub(graph->axes[side->axis], stage->ranges[side->axis].start);
    return point;
}

static bool reads_along(const Graph *graph, const Stage *block, const Expr *part, int axis) {
    LIST_EACH (read, block->reads)
        if (!((*read)->axes & ~part->axes) && (*read)->axes & block->reduced &&
            read_walk(graph, *read, axis) == WALK_DENSE)
            return true;
    return false;
}

static const Storage *pack_panels(Planner *planner, const Stage *block, const Side *side,
                                  const Expr *part, Plans *out) {
    Graph *graph = planner->graph;
    Shape shape = {1, {sym_ceil_div(block->ranges[side->axis].extent, side->width)}};
    for (int a = 0; a < block->rank; a++)
        if (block->reduced & AXIS(a)) shape.extents[shape.rank++] = block->ranges[a].extent;
    // Masks make stores slow on AMD's AVX2, so there each step is padded to whole vectors.
    const Target *target = planner->options->target;
    bool padded = target->masked_bytes > 1 && dtype_bytes(part->dtype) >= target->masked_bytes;
    Sym lanes =
        graph_number(graph, padded ? target->vector_bits / 8 / dtype_bytes(part->dtype) : 1);
    shape.extents[shape.rank++] = sym_mul(sym_ceil_div(side->width, lanes), lanes);
    const Storage *panels =
        storage_new(graph->syms, STORAGE_LOCAL, "packed", block->span, part->dtype, &shape);
    plan_scratch(planner, panels, block->facts, out);

    // A source that runs across the panels is read a few rows at a time, from end to end.
    Stage *piece = stage_copy(graph, block);
    if (reads_along(graph, block, part, side->axis))
        plan_cut(planner, piece, __builtin_ctz(block->reduced), graph_number(graph, ROWS_COPIED),
                 false, &out);
    Point point = enter_panel(planner, block, side, piece, &out);
    const Stage *copy = stage_map(graph, piece, block->reduced | AXIS(side->axis),
                                  expr_element(graph, panels, point.index), part);
    Schedule schedule = schedule_around(planner, copy, side->axis);
    schedule.overruns = padded;
    plan_nest(planner, copy, schedule, out);
    return panels;
}

// Rows are read an element at a time, so those that run along the reduction need no panels. They
// are copied only to convert them. Returns what to read in place of `part`.
static const Expr *copy_rows(Planner *planner, const Stage *block, const Expr *part, int rows,
                             Plans *out) {
    if (part->kind == EXPR_READ) return part;
    AxisSet axes = block->reduced | AXIS(rows);
    const Expr *copy = stage_scratch(planner->graph, block, axes, "packed", part->dtype);
    plan_scratch(planner, copy->frame->storage, block->facts, out);
    plan_stage(planner, stage_map(planner->graph, block, axes, copy, part), THREADING_NONE, out);
    return copy;
}

// Enters the loop over a side's panels, if it has any, and has `rewrite` read its parts from them.
static void read_panels(Planner *planner, Stage *stage, const Side *side, Rewrite *rewrite,
                        Plans **out) {
    Point point = {0};
    for (int i = 0; i < side->parts.count; i++) {
        if (!side->panels[i]) continue;
        if (!point.index[0]) point = enter_panel(planner, stage, side, stage, out);
        map_put(planner->graph->arena, &rewrite->done, side->parts.items[i],
                expr_element(planner->graph, side->panels[i], point.index));
    }
}

// Rows that are read where they lie are fetched a block ahead, `count` for each panel of columns.
static void fetch_rows(Graph *graph, Stage *stage, int rows, Sym height, Sym panel, int count) {
    LIST_EACH (read, stage->reads) {
        if (!(*read)->view || (*read)->operand_count || !((*read)->axes & stage->reduced)) continue;
        for (int r = 0; r < count; r++) {
            Sym later = sym_add(sym_add(graph->axes[rows], height),
                                sym_add_int(sym_mul_int(panel, count), r));
            Rewrite shift = expr_substitution(graph, 1, &graph->axes[rows], &later);
            LIST_PUSH(graph->arena, stage->ahead, expr_rewrite(&shift, *read));
        }
    }
}

static Side find_side(Graph *graph, const Stage *stage, int axis, int across, int width) {
    Side side = {axis, .width = graph_number(graph, width)};
    Map seen = {0};
    LIST_EACH (output, stage->outputs)
        find_parts(graph->arena, stage, output->value, axis, across, &seen, &side.parts);
    side.panels = NEW_ARRAY(graph->arena, const Storage *, side.parts.count);
    return side;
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

typedef struct Blocks {
    int steps;   // Of the reduction in a block.
    int bytes;   // Of a block of packed columns.
    int tiles;   // Register tiles down a block of rows.
    int fetched; // Rows of the next block that are prefetched with each panel of columns.
} Blocks;

// `step` is the bytes in one step of a panel of columns, and `down` says that rows are packed too.
static Blocks choose_blocks(const Target *target, int step, bool down) {
    // Up to half of L2. A power of two cuts the usual sizes into tasks that threads share evenly.
    int half = 1 << (30 - __builtin_clz((unsigned)target->l2_bytes));
    bool narrow = step <= NARROW_BYTES;
    // Packing wants long runs to copy, and is repeated for each block of columns, so those are
    // wide. Narrow panels may even come from L3, since so many tiles then find them in L1.
    if (down) return (Blocks){256, narrow ? 4 * half : half, 32, 0};
    // One tile's rows stay in L1 while narrow panels pass. Wide ones must be shared as they pass.
    return narrow ? (Blocks){512, half, 1, 1} : (Blocks){512, half, 4, 2};
}

void plan_packed(Planner *planner, const Stage *whole, Product product, Threading threading,
                 Plans *out) {
    Graph *graph = planner->graph;
    Stage *stage = stage_copy(graph, whole);
    Schedule tile = schedule_around(planner, stage, product.columns);
    Side columns = find_side(graph, stage, product.columns, product.rows,
                             tile.lanes * tile.unroll[product.columns]);
    Side rows = find_side(graph, stage, product.rows, product.columns, tile.unroll[product.rows]);

    int axis = __builtin_ctz(stage->reduced & stage_axes(stage)), bytes = 0;
    LIST_EACH (part, columns.parts) bytes += dtype_bytes((*part)->dtype);
    assert(bytes > 0);
    bool down = false;
    LIST_EACH (part, rows.parts) down |= reads_along(graph, stage, *part, rows.axis);
    const Target *target = planner->options->target;
    Blocks blocks = choose_blocks(target, tile.lanes * tile.unroll[product.columns] * bytes, down);
    Sym inner = sym_max(stage_points(graph, stage, stage->reduced & ~AXIS(axis)), graph->one);
    Sym depth = sym_max(sym_div(graph_number(graph, blocks.steps), inner), graph->one);
    depth = tile_size_even(graph, stage->ranges[axis].extent, depth, 1);
    Sym most = sym_div(graph_number(graph, blocks.bytes / bytes), sym_mul(depth, inner));
    most = graph_name(graph, "most", sym_max(most, graph->one));
    cut_tasks(planner, stage, product, most, tile, threading >= THREADING_NESTED, &out);
    plan_cut(planner, stage, axis, depth, false, &out);
    for (int i = 0; i < columns.parts.count; i++)
        columns.panels[i] = pack_panels(planner, stage, &columns, columns.parts.items[i], out);

    Sym height = sym_mul_int(rows.width, blocks.tiles);
    plan_cut(planner, stage, rows.axis, height, false, &out);
    Rewrite rewrite = {.graph = graph};
    for (int i = 0; i < rows.parts.count; i++) {
        const Expr *part = rows.parts.items[i];
        if (down)
            rows.panels[i] = pack_panels(planner, stage, &rows, part, out);
        else
            map_put(graph->arena, &rewrite.done, part,
                    copy_rows(planner, stage, part, rows.axis, out));
    }

    Sym first_column = stage->ranges[columns.axis].start;
    read_panels(planner, stage, &columns, &rewrite, &out);
    read_panels(planner, stage, &rows, &rewrite, &out);
    stage = stage_rewrite(stage, &rewrite);
    fetch_rows(graph, stage, rows.axis, height,
               sym_div(sym_sub(stage->ranges[columns.axis].start, first_column), columns.width),
               blocks.fetched);
    tile = schedule_around(planner, stage, product.columns);
    tile.warms = true;
    // LLVM overlaps the unrolled steps, which takes spare registers.
    if (tile.unroll[axis] == 1 && stage->reduced == AXIS(axis))
        tile.unroll[axis] = target->vector_registers > 16 ? 4 : 2;
    plan_nest(planner, stage, tile, out);
}
