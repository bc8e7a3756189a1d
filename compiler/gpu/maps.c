// Launches a stage that reduces nothing. It goes by rows, but may first be reshaped so that a
// thread reads less: tensors that are joined get plain reads, and a stencil takes several rows at
// once.
//
//     y[$0] = where(inside($0, N), f(a[clamp($0, N)]), g(a[clamp($0 - N, N)]))
//                                                 ->      y[$0] = f(a[$0]),  y[N + $0] = g(a[$0])
#include "gpu/launcher.h"

enum { MOST_PIECES = 9 };

static void launch_rows(Scheduler *s, const Stage *stage, bool plain, Actions *out) {
    if (!stage_axes(stage)) {
        batch_launch_points(s, stage, 0, out);
        return;
    }
    Rows rows = rows_of(s->graph, stage, AXIS(batch_dense_axis(s->graph, stage)));
    rows.plain = plain;
    rows_launch(s, rows, out);
}

// The stage with `count` points along an axis: `first`, and then one every `step`.
static Stage *along(Graph *graph, const Stage *stage, int axis, Sym first, int step, Sym count) {
    Sym index = sym_add(first, sym_mul_int(graph->axes[axis], step));
    Stage *part = stage_substitute(graph, stage, 1, &graph->axes[axis], &index);
    part->ranges[axis] = range_whole(graph, count);
    return part;
}

// The stage for each few rows along `axis`, if that saves a third of its reads; or NULL.
static const Stage *rows_together(Scheduler *s, const Stage *stage, int axis) {
    Graph *graph = s->graph;
    int count = s->tuning->stencil_height;
    Sym groups = sym_div(stage->ranges[axis].extent, graph_number(graph, count));
    const Stage *all = along(graph, stage, axis, graph->zero, count, groups);
    for (int row = 1; all && row < count; row++)
        all = stage_side_by_side(
            graph, all, along(graph, stage, axis, graph_number(graph, row), count, groups));
    if (!all || all->cost > s->tuning->merged_cost) return NULL;
    // Reads of one element through different views are different nodes, until they are made one.
    Rewrite rewrite = {.graph = graph};
    int distinct = 0, before = 0;
    LIST_EACH (read, stage->reads) before += (*read)->axes == stage_axes(stage);
    LIST_EACH (read, all->reads) {
        const Node **same = all->reads.items;
        while (!read_same(*same, *read)) same++;
        map_put(graph->arena, &rewrite.done, *read, *same);
        distinct += same == read && (*read)->axes == stage_axes(stage);
    }
    return before && 3 * distinct <= 2 * count * before ? stage_rewrite(all, &rewrite) : NULL;
}

static void launch_piece(Scheduler *s, const Stage *stage, Actions *out) {
    Graph *graph = s->graph;
    stage = stage_collapse(graph, stage);
    if (transpose_launch(s, stage, out)) return;
    int dense = batch_dense_axis(graph, stage);
    AxisSet others = dense < 0 ? 0 : stage_axes(stage) & ~AXIS(dense);
    int axis = others ? 31 - __builtin_clz(others) : -1;
    const Stage *together = others ? rows_together(s, stage, axis) : NULL;
    Sym excess = sym_add_int(stage_points(graph, stage, ~0u), -s->tuning->stencil_points);
    Versions versions = together ? decide_versions(s, stage, KNOB_STENCIL, true, excess, out)
                                 : (Versions){.usual = out};
    if (versions.usual) launch_rows(s, stage, false, versions.usual);
    if (!versions.large) return;
    Sym done = sym_mul_int(together->ranges[axis].extent, s->tuning->stencil_height);
    Sym rest = sym_sub(stage->ranges[axis].extent, done);
    launch_rows(s, stage_part(graph, together, "rows"), true, versions.large);
    if (!sym_is(rest, 0))
        launch_rows(s, stage_part(graph, along(graph, stage, axis, done, 1, rest), "rest"), true,
                    versions.large);
}

// A piece's own extents start at 0, and none is negative.
static const Stage *settled(Graph *graph, const Stage *piece) {
    for (int a = 0; a < piece->rank; a++) {
        AxisRange range = piece->ranges[a];
        if (prove_le(piece->facts, graph->zero, range.extent) != ANSWER_YES)
            range.extent = sym_max(range.extent, graph->zero);
        piece = along(graph, piece, a, range.start, 1, range.extent);
    }
    return piece;
}

void map_launch(Scheduler *s, const Stage *stage, Actions *out) {
    Graph *graph = s->graph;
    if (!s->optimize) {
        launch_rows(s, stage_collapse(graph, stage), true, out);
        return;
    }
    Pieces pieces = stage->bordered ? stage_pieces(s, stage) : (Pieces){0};
    if (!pieces.count || pieces.count > MOST_PIECES || !decide_flag(s, stage, KNOB_PIECES, true)) {
        launch_piece(s, stage, out);
        return;
    }
    for (int i = 0; i < pieces.count; i++) {
        if (!pieces.items[i].stage) continue;
        const Stage *piece = settled(graph, pieces.items[i].stage);
        for (int j = i + 1; j < pieces.count; j++) {
            const Stage *other = pieces.items[j].stage;
            const Stage *both =
                other ? stage_side_by_side(graph, piece, settled(graph, other)) : NULL;
            if (both) piece = both, pieces.items[j].stage = NULL;
        }
        piece = stage_part(graph, piece, arena_format(graph->arena, "%d", i + 1));
        if (pieces.items[i].thin)
            launch_rows(s, piece, true, out);
        else
            launch_piece(s, piece, out);
    }
}
