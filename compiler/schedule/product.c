// Products: reductions whose body has one part that all rows share and another that all columns
// share. A matrix product is one; so are pairwise distances. Unless there are few rows, the shared
// parts are computed once a block, by inserted copy stages, into the order in which the register
// tile reads them. Conversions and transpositions happen there. `c = a @ b` becomes
//
//     parallel tiles of columns, as many as L2 holds
//       tiles of the reduction, `depth` steps each
//         packed[panel, step, column] = b[step, column]
//         tiles of rows, as many as L1 holds
//           tiles of one panel, `columns` wide
//             c[row, column] = add of a[row, step] * packed[panel, step, column]
#include "schedule/scheduler.h"

#include <assert.h>

static bool has_shared(const Stage *stage, int along, int across) {
    LIST_EACH (read, stage->reads)
        if (part_is_shared(stage, *read, AXIS(along), AXIS(across))) return true;
    return false;
}

bool product_find(Scheduler *s, const Stage *stage, Product *product) {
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
        int64_t width = stage_bound(stage, columns),
                score = width < s->tuning->wide_columns ? width : s->tuning->wide_columns;
        if (read_walk(s->graph, stage->outputs.items->place, columns) == WALK_DENSE)
            score += s->tuning->dense_columns;
        if (score >= best) best = score, *product = found;
    }
    return best > 0;
}

// One side of a product: the parts that vary along `axis`, and if they are packed, their panels.
typedef struct Side {
    const char *name;
    int axis;
    Sym width; // Of the register tile.
    Nodes parts;
    LIST(Parts) panels;
} Side;

// Narrows `stage`, which is part of `block`, to one register tile's width of a side. Gives the
// index of its point in the side's panels, each of which holds that width at every step of the
// reduction.
static Point enter_panel(Scheduler *s, const Stage *block, const Side *side, Stage *stage,
                         Actions **out) {
    Graph *graph = s->graph;
    Point point = {
        {sym_div(cut_axis(s, stage, side->axis, side->width, CUT_FORWARD, out), side->width)}};
    int rank = 1;
    for (int a = 0; a < block->rank; a++)
        if (block->reduced & AXIS(a))
            point.index[rank++] = sym_sub(graph->axes[a], block->ranges[a].start);
    point.index[rank] = sym_sub(graph->axes[side->axis], stage->ranges[side->axis].start);
    return point;
}

static bool reads_along(const Graph *graph, const Stage *block, const Node *part, int axis) {
    LIST_EACH (read, block->reads)
        if (!((*read)->axes & ~part->axes) && (*read)->axes & block->reduced &&
            read_walk(graph, *read, axis) == WALK_DENSE)
            return true;
    return false;
}

// Copies a few rows to one panel. The runs are too short for the CPU to foresee, so this fetches
// the same part of the next few rows of the block.
static void copy_across(Scheduler *s, const Stage *block, const Stage *piece, int vector,
                        Actions *out) {
    Graph *graph = s->graph;
    Stage *copy = stage_copy(graph, piece);
    int axis = __builtin_ctz(block->reduced & stage_axes(block));
    Sym left = sym_sub(range_end(&block->ranges[axis]), range_end(&copy->ranges[axis]));
    Sym later = sym_min(left, graph_number(graph, s->tuning->streams));
    later = sym_add(graph->axes[axis], graph_name(graph, "ahead", later));
    Rewrite shift = node_substitution(graph, 1, &graph->axes[axis], &later);
    LIST_EACH (read, piece->reads)
        if ((*read)->view && !(*read)->operand_count && (*read)->axes & AXIS(axis) &&
            (*read)->axes & AXIS(vector) && !sym_is(left, 0))
            LIST_PUSH(graph->arena, copy->prefetches,
                      (Prefetch){node_rewrite(&shift, *read), 0, 2});
    RegisterTile tile = propose_tile(s, copy, vector);
    if (tile_copies(&tile, ~0u) == 1 && copy->cost <= s->tuning->cheap_cost)
        tile.copies[axis] = s->tuning->copied_steps;
    add_nest(s, copy, decide_tile(s, copy, tile), NEST_PLAIN, out);
}

static void pack_panels(Scheduler *s, const Stage *block, const Side *side, Parts *parts,
                        Actions *out) {
    Graph *graph = s->graph;
    const Node *part = parts->nodes.items[0];
    Shape shape = {1, {sym_ceil_div(block->ranges[side->axis].extent, side->width)}};
    for (int a = 0; a < block->rank; a++)
        if (block->reduced & AXIS(a)) shape.extents[shape.rank++] = block->ranges[a].extent;
    // A source that runs across the panels is read a few rows at a time, from end to end. A spare
    // step then keeps the panels out of each other's sets in the cache.
    AxisSet deep = block->reduced & stage_axes(block);
    bool across = deep && reads_along(graph, block, part, side->axis);
    if (across) shape.extents[1] = sym_add_int(shape.extents[1], 1);
    // Where masks make stores slow, each step is padded to whole vectors.
    const Target *target = s->target;
    int bytes = dtype_bytes(part->dtype);
    parts->padded = s->tuning->slow_masked_stores && bytes >= target->masked_bytes;
    Sym lanes = graph_number(graph, parts->padded ? target->vector_bits / 8 / bytes : 1);
    parts->spacing = sym_mul(sym_ceil_div(side->width, lanes), lanes);
    shape.extents[shape.rank++] = sym_mul_int(parts->spacing, parts->nodes.count);
    parts->storage =
        storage_new(graph->syms, STORAGE_LOCAL, "packed", block->span, part->dtype, &shape);
    add_scratch(s, parts->storage, block->facts, out);

    Stage *piece = stage_copy(graph, block);
    if (across)
        cut_axis(s, piece, __builtin_ctz(deep), graph_number(graph, s->tuning->streams),
                 CUT_FORWARD, &out);
    Point point = enter_panel(s, block, side, piece, &out);
    Stages copies =
        parts_fill(graph, piece, side->name, block->reduced | AXIS(side->axis), parts, point);
    LIST_EACH (copy, copies) {
        if (across && product_is_plain(block))
            copy_across(s, block, *copy, side->axis, out);
        else
            add_nest_along(s, *copy, side->axis, out);
    }
}

// The many parts of a chain share their panels. Others have their own, and so their own copies.
static void pack_side(Scheduler *s, const Stage *block, Side *side, Actions *out) {
    Arena *arena = s->graph->arena;
    LIST_EACH (part, side->parts) {
        Parts *home = NULL;
        LIST_EACH (other, side->panels)
            if (block->chained &&
                dtype_bytes(other->nodes.items[0]->dtype) == dtype_bytes((*part)->dtype))
                home = other;
        if (!home) {
            LIST_PUSH(arena, side->panels, (Parts){0});
            home = &side->panels.items[side->panels.count - 1];
        }
        LIST_PUSH(arena, home->nodes, *part);
    }
    LIST_EACH (parts, side->panels) pack_panels(s, block, side, parts, out);
}

// Rows are read an element at a time, so those that run along the reduction need no panels. They
// are copied only to convert them. Returns what to read in place of `part`.
static const Node *copy_rows(Scheduler *s, const Stage *block, const Node *part, int rows,
                             Actions *out) {
    if (part->kind == NODE_READ) return part;
    AxisSet axes = block->reduced | AXIS(rows);
    const Node *copy = stage_scratch(s->graph, block, axes, "packed", part->dtype);
    add_scratch(s, copy->frame->storage, block->facts, out);
    schedule_stage(s, stage_map(s->graph, block, "rows", axes, copy, part), THREADING_NONE, out);
    return copy;
}

// Enters the loop over a side's panels, if it has any, and has `rewrite` read its parts from them.
static void read_panels(Scheduler *s, Stage *stage, const Side *side, Rewrite *rewrite,
                        Actions **out) {
    if (!side->panels.count) return;
    Point point = enter_panel(s, stage, side, stage, out);
    LIST_EACH (parts, side->panels) parts_read(parts, point, rewrite);
}

// Rows that are read where they lie are fetched a block ahead, `count` for each panel of columns.
// None is past the `last`, since a page that is not there takes long to look for.
static void fetch_rows(Graph *graph, Stage *stage, int rows, Sym height, Sym panel, int count,
                       Sym last) {
    Sym next = sym_add(stage->ranges[rows].start, height);
    last = graph_name(graph, "last", sym_min(last, sym_add_int(sym_add(next, height), -1)));
    LIST_EACH (read, stage->reads) {
        bool is_record = stage->chained && (*read)->axes & AXIS(rows) &&
                         sym_is((*read)->index[(*read)->frame->shape.rank - 1], 0);
        if (!(stage->chained ? is_record : (*read)->view != NULL) || (*read)->operand_count ||
            !((*read)->axes & stage->reduced))
            continue;
        for (int r = 0; r < count; r++) {
            Sym later = sym_add(next, sym_add_int(sym_mul_int(panel, count), r));
            later = graph_name(graph, "later", sym_min(later, last));
            Rewrite shift = node_substitution(graph, 1, &graph->axes[rows], &later);
            LIST_PUSH(graph->arena, stage->prefetches,
                      (Prefetch){node_rewrite(&shift, *read), 0, 2});
        }
    }
}

static Side find_side(Graph *graph, const Stage *stage, const char *name, int axis, int across) {
    return (Side){name, axis, .parts = stage_parts(graph, stage, AXIS(axis), AXIS(across))};
}

// The sizes of a packed product.
typedef struct Packing {
    Side rows, columns;
    bool packs_rows;
    int depth;   // Steps of the reduction in a block.
    int block;   // Bytes in a block of packed columns.
    int height;  // Register tiles down a block of rows.
    int fetched; // Rows of the next block that are prefetched with each panel of columns.
} Packing;

static int side_bytes(const Side *side) {
    int bytes = 0;
    LIST_EACH (part, side->parts) bytes += dtype_bytes((*part)->dtype);
    assert(bytes > 0);
    return bytes;
}

static AxisSet batch_axes(const Stage *stage, int rows, int columns) {
    return stage_axes(stage) & ~stage->reduced & ~AXIS(rows) & ~AXIS(columns);
}

// The tile that suits one product of the batch, once it reads both sides from panels.
static RegisterTile propose_packed_tile(Scheduler *s, const Stage *stage, const Packing *p) {
    Graph *graph = s->graph;
    Rewrite rewrite = {.graph = graph};
    int depth = __builtin_ctz(stage->reduced & stage_axes(stage));
    for (int i = 0; i < 2; i++) {
        const Side *side = i ? &p->rows : &p->columns;
        Shape shape = {2, {stage->ranges[depth].extent, stage->ranges[side->axis].extent}};
        LIST_EACH (part, side->parts) {
            const Storage *panel = storage_new(graph->syms, STORAGE_LOCAL, "packed", stage->span,
                                               (*part)->dtype, &shape);
            map_put(
                graph->arena, &rewrite.done, *part,
                node_element(graph, panel, (Sym[]){graph->axes[depth], graph->axes[side->axis]}));
        }
    }
    Stage *packed = stage_rewrite(stage, &rewrite);
    for (int a = 0; a < stage->rank; a++)
        if (batch_axes(stage, p->rows.axis, p->columns.axis) & AXIS(a))
            packed->ranges[a].extent = graph->one;
    return propose_tile(s, packed, p->columns.axis);
}

static Packing decide_packing(Scheduler *s, const Stage *stage, Product product) {
    const Tuning *tuning = s->tuning;
    Packing p = {find_side(s->graph, stage, "rows", product.rows, product.columns),
                 .columns = find_side(s->graph, stage, "columns", product.columns, product.rows)};
    RegisterTile tile = propose_packed_tile(s, stage, &p);
    int width = decide_number(s, stage, KNOB_COLUMNS, tile.lanes * tile.copies[product.columns]);
    p.columns.width = graph_number(s->graph, width);
    p.rows.width =
        graph_number(s->graph, decide_number(s, stage, KNOB_ROWS, tile.copies[product.rows]));
    LIST_EACH (part, p.rows.parts)
        p.packs_rows |= reads_along(s->graph, stage, *part, product.rows);
    p.packs_rows = decide_flag(s, stage, KNOB_PACK_ROWS, p.packs_rows);

    // Packing rows wants long runs to copy, and is repeated for each block of columns, so those are
    // wide. Narrow panels may even come from L3, since so many tiles then find them in L1.
    // Otherwise one tile's rows stay in L1 while narrow panels pass, and wide ones must be shared
    // as they pass.
    int links = stage->chained ? p.columns.parts.count : 1; // Each counts as a step.
    bool narrow = width * side_bytes(&p.columns) <= tuning->narrow_panel_bytes * links;
    int depth = p.packs_rows ? tuning->packed_depth : tuning->block_depth;
    p.depth = decide_number(s, stage, KNOB_DEPTH, (depth + links - 1) / links);
    p.block =
        decide_number(s, stage, KNOB_BLOCK,
                      p.packs_rows && narrow ? tuning->narrow_block_bytes : tuning->block_bytes);
    p.height = decide_number(s, stage, KNOB_HEIGHT,
                             p.packs_rows ? tuning->packed_tiles
                             : narrow     ? 1
                                          : tuning->shared_tiles);
    if (!p.packs_rows)
        p.fetched = decide_number(s, stage, KNOB_FETCH, narrow ? 1 : tuning->fetched_rows);
    return p;
}

// The size, in whole tiles of this `width`, that cuts `total` into `count` parts or fewer.
static Sym share_of(Graph *graph, Sym width, Sym total, Sym count) {
    Sym tiles = graph_name(graph, "units", sym_ceil_div(total, width));
    tiles = sym_max(sym_ceil_div(tiles, graph_name(graph, "count", count)), graph->one);
    return sym_mul(graph_name(graph, "size", tiles), width);
}

// The order of each sum does not depend on this, so it may follow the number of threads.
void product_cut(Scheduler *s, Stage *stage, Product product, Sym tile_rows, Sym tile_columns,
                 Sym most, Cut cut, Actions **out) {
    Graph *graph = s->graph;
    AxisSet batch = batch_axes(stage, product.rows, product.columns);
    Sym threads = graph->one;
    if (cut == CUT_PARALLEL)
        threads =
            sym_max(graph->one, sym_div(add_threads(s, *out),
                                        sym_max(stage_points(graph, stage, batch), graph->one)));
    for (int a = 0; a < stage->rank; a++)
        if (batch & AXIS(a)) cut_axis(s, stage, a, graph->one, cut, out);

    Sym columns = sym_max(stage->ranges[product.columns].extent, graph->one);
    Sym count = sym_mul(sym_ceil_div(sym_ceil_div(columns, most), threads), threads);
    Sym width = share_of(graph, tile_columns, columns, sym_max(count, graph->one));
    cut_axis(s, stage, product.columns, width, cut, out);
    if (cut != CUT_PARALLEL) return;
    Sym rows = sym_max(stage->ranges[product.rows].extent, graph->one);
    Sym shares = sym_max(sym_div(threads, sym_ceil_div(columns, width)), graph->one);
    cut_axis(s, stage, product.rows, share_of(graph, tile_rows, rows, shares), cut, out);
}

// With few rows, much of the time goes to reading the columns, which is quickest in long runs. So
// where those lie across the panels, a block is only as deep as repays its pass over the results.
static Sym block_depth(Scheduler *s, const Stage *stage, const Packing *p) {
    Graph *graph = s->graph;
    const Side *columns = &p->columns;
    Sym most = graph_number(graph, p->depth);
    if (!product_is_plain(stage) || p->packs_rows ||
        !reads_along(graph, stage, columns->parts.items[0], columns->axis))
        return most;
    Sym repaid = sym_mul_int(stage->ranges[p->rows.axis].nominal, s->tuning->depth_per_row);
    Sym whole = sym_div(graph_number(graph, p->block / side_bytes(columns)),
                        sym_max(stage->ranges[columns->axis].nominal, graph->one));
    Sym least = sym_max(whole, graph_number(graph, s->tuning->least_block_depth));
    return graph_name(graph, "depth", sym_min(most, sym_max(repaid, least)));
}

// Where a block of rows is one register tile, the last takes along a row or two that would be left
// over, so that its nest can make two good tiles of them.
static void cut_rows(Scheduler *s, Stage *stage, const Packing *p, Sym height, Actions **out) {
    Graph *graph = s->graph;
    AxisRange *range = &stage->ranges[p->rows.axis];
    if (p->packs_rows || p->height > 1 || !product_is_plain(stage) ||
        stage_bound(stage, p->rows.axis) <= height->constant) {
        cut_axis(s, stage, p->rows.axis, height, CUT_FORWARD, out);
        return;
    }
    Sym end = range_end(range), few = graph_number(graph, s->tuning->joined_rows);
    range->extent = sym_max(sym_sub(range->extent, few), sym_min(range->extent, graph->one));
    Sym cut_end = range_end(range);
    cut_axis(s, stage, p->rows.axis, height, CUT_FORWARD, out);
    Sym is_last = sym_max(sym_add_int(sym_sub(range_end(range), cut_end), 1), graph->zero);
    Sym rows = sym_add(range->extent, sym_mul(sym_min(is_last, graph->one), sym_sub(end, cut_end)));
    range->nominal = sym_add(height, few);
    range->extent = graph_name(graph, "n", sym_max(sym_min(rows, range->nominal), graph->zero));
}

// Whether a step computes floats on the way to its accumulators, as a distance does. With few
// registers, several such steps at once spill an accumulator.
static bool has_temporaries(const Scheduler *s, const Stage *stage) {
    int operations = stage->cost - stage->reads.count;
    return s->target->vector_registers <= 16 && product_is_plain(stage) &&
           operations > s->tuning->multiply_add_cost * stage->outputs.count;
}

static void apply_packing(Scheduler *s, Stage *stage, Packing p, Cut cut, Actions *out) {
    Graph *graph = s->graph;
    Side *rows = &p.rows, *columns = &p.columns;
    int axis = __builtin_ctz(stage->reduced & stage_axes(stage));
    Sym inner = sym_max(stage_points(graph, stage, stage->reduced & ~AXIS(axis)), graph->one);
    Sym depth = sym_max(sym_div(block_depth(s, stage, &p), inner), graph->one);
    depth = tile_size_even(graph, stage->ranges[axis].extent, depth, 1);
    Sym most = sym_div(graph_number(graph, p.block / side_bytes(columns)), sym_mul(depth, inner));
    product_cut(s, stage, (Product){rows->axis, columns->axis}, rows->width, columns->width,
                graph_name(graph, "most", sym_max(most, graph->one)), cut, &out);
    cut_sum(s, stage, axis, depth, CUT_FORWARD, -1, &out);
    pack_side(s, stage, columns, out);

    Sym height = sym_mul_int(rows->width, p.height);
    Sym last_row = sym_add_int(range_end(&stage->ranges[rows->axis]), -1);
    cut_rows(s, stage, &p, height, &out);
    Rewrite rewrite = {.graph = graph};
    if (p.packs_rows) pack_side(s, stage, rows, out);
    LIST_EACH (part, rows->parts)
        if (!p.packs_rows)
            map_put(graph->arena, &rewrite.done, *part,
                    copy_rows(s, stage, *part, rows->axis, out));

    Sym first_column = stage->ranges[columns->axis].start;
    read_panels(s, stage, columns, &rewrite, &out);
    read_panels(s, stage, rows, &rewrite, &out);
    stage = stage_rewrite(stage, &rewrite);
    Sym panel = sym_div(sym_sub(stage->ranges[columns->axis].start, first_column), columns->width);
    fetch_rows(graph, stage, rows->axis, height, panel, p.fetched, last_row);
    // The tile is for the usual height, whatever rows may have joined it.
    Stage *usual = stage_copy(graph, stage);
    usual->ranges[rows->axis].extent = sym_min(usual->ranges[rows->axis].extent, height);
    RegisterTile tile = propose_tile(s, usual, columns->axis);
    if (tile.copies[axis] == 1 && !stage->chained && !has_temporaries(s, stage) &&
        !(stage->reduced & stage_axes(stage) & ~AXIS(axis)))
        tile.copies[axis] = s->tuning->depth_unroll;
    add_nest(s, stage, decide_tile(s, stage, tile), NEST_WARM, out);
}

void schedule_piece(Scheduler *s, const Stage *stage, Threading threading, Actions *out) {
    stage = guard_reduction(s, stage_collapse(s->graph, stage));
    if (stage->shifts) {
        schedule_shift(s, stage, threading, out);
        return;
    }
    if (s->optimize) stage = stage_write_out(s, stage);
    if (s->optimize && schedule_scatter(s, stage, out)) return;
    if (s->optimize && schedule_words(s, stage, threading, out)) return;
    if (s->optimize && schedule_bfloats(s, stage, threading, out)) return;
    if (s->optimize) stage = inner_chain(s, stage, threading, out);
    Product product;
    if (!s->optimize || !product_find(s, stage, &product)) {
        schedule_direct(s, stage, 0, threading, out);
        return;
    }
    out = schedule_skinny(s, stage, product, threading, out);
    Cut cut = threading >= THREADING_NESTED ? CUT_PARALLEL : CUT_FORWARD;
    if (!out || schedule_matrix(s, stage, product, cut, out)) return;
    Stage *packed = stage_part(s->graph, stage, "packed");
    apply_packing(s, packed, decide_packing(s, packed, product), cut, out);
}
