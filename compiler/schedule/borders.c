// Cuts a stage that joins or pads into pieces, most of which have plain reads. A seam is the
// stretch of an axis in which some border's index crosses an end. A stencil on a padded vector
// becomes
//
//     y over $0: 1                 y[$0] = x[0] + x[$0] + x[clamp($0 + 1, N)]
//     y over $0: N - 2 from 1      y[$0] = x[$0 - 1] + x[$0] + x[$0 + 1]
//     y over $0: 1 from N - 1      y[$0] = x[$0 - 1] + x[$0] + x[N - 1]
//
// Inner axes are cut first and thin pieces are cut no further, so a stencil on n axes has 2n + 1.
// Which piece has a point depends on shapes alone.
#include "schedule/cost.h"

typedef struct Cutter {
    Scheduler *s;
    const Stage *whole;
    int cuts_left;
    AxisSet cut;
    Pieces pieces;
} Cutter;

// An index is on one side of an end before `from`, and on the other from `to` on.
typedef struct Seam {
    int axis;
    Sym from, to;
} Seam;

typedef LIST(Seam) Seams;

// What holds at each of a stage's points.
static const Facts *box_facts(const Graph *graph, const Stage *stage) {
    const Facts *facts = stage->facts;
    for (int a = 0; a < stage->rank; a++) {
        facts = facts_add_le(facts, stage->ranges[a].start, graph->axes[a]);
        facts = facts_add_le(facts, graph->axes[a], sym_add_int(range_end(&stage->ranges[a]), -1));
    }
    return facts;
}

// Tiles, and axes whose extent is not known to be short, all count as long.
static int64_t presumed_extent(const Cutter *cutter, int axis) {
    int64_t bound = stage_bound(cutter->whole, axis), typical = cutter->s->tuning->typical_extent;
    return cutter->whole->ranges[axis].tiling || bound > typical ? typical : bound;
}

// Where `index` reaches `limit`, along the longest of its axes. False if it does not step evenly.
static bool find_seam(const Cutter *cutter, Sym index, Sym limit, Seam *seam) {
    Graph *graph = cutter->s->graph;
    const Stage *whole = cutter->whole;
    AxisSet axes = graph_axes_of(graph, index);
    int64_t step = 0, best = -1;
    for (int a = 0; a < whole->rank; a++) {
        if (!(axes & AXIS(a))) continue;
        int64_t score = 2 * presumed_extent(cutter, a) + !(whole->reduced & AXIS(a));
        if (score > best) best = score, seam->axis = a;
    }
    if (!axes || (whole->running && whole->reduced & AXIS(seam->axis))) return false;
    Sym at = graph->axes[seam->axis], stride = sym_coefficient(index, at), low, high;
    if (!stride || !sym_is_constant(stride, &step) ||
        !index_bounds(graph, whole, sym_sub(index, sym_mul(stride, at)), &low, &high))
        return false;
    if (step < 0)
        return find_seam(cutter, sym_sub(graph->zero, index), sym_sub(graph->one, limit), seam);
    seam->from = sym_ceil_div(sym_sub(limit, high), stride);
    seam->to = sym_ceil_div(sym_sub(limit, low), stride);
    return true;
}

// The seams of the innermost axis that has any.
static Seams find_seams(const Cutter *cutter, const Stage *stage, const Facts *facts) {
    Graph *graph = cutter->s->graph;
    Seams seams = {0};
    LIST_EACH (node, stage->nodes) {
        if (!node_is_border(*node) || !(*node)->axes) continue;
        const Node *index = (*node)->operands[0];
        Sym limits[] = {graph->zero, (*node)->operands[1]->offset};
        for (int i = 0; i < 2 && index->kind == NODE_INDEX && !index->operand_count; i++) {
            Seam seam = {0};
            if (border_is_below(facts, index, limits[i]) != ANSWER_UNKNOWN ||
                !find_seam(cutter, index->offset, limits[i], &seam) ||
                (seams.count && seam.axis < seams.items->axis))
                continue;
            if (seams.count && seam.axis > seams.items->axis) seams.count = 0;
            LIST_PUSH(graph->arena, seams, seam);
        }
    }
    return seams;
}

static bool is_thin(const Cutter *cutter, int axis, Int128 width) {
    const Tuning *tuning = cutter->s->tuning;
    return width <= tuning->border_width &&
           width * tuning->border_ratio <= presumed_extent(cutter, axis);
}

// The middle seam, widened to take in those nearby for as long as it stays thin.
static Seam join_seams(const Cutter *cutter, Seams seams) {
    Seam joined = seams.items[seams.count / 2];
    LIST_EACH (seam, seams) {
        if (sym_sub(seam->from, joined.from)->term_count ||
            sym_sub(seam->to, joined.to)->term_count)
            continue;
        Sym from = sym_min(seam->from, joined.from), to = sym_max(seam->to, joined.to);
        if (is_thin(cutter, joined.axis, sym_range(sym_sub(to, from)).high))
            joined.from = from, joined.to = to;
    }
    return joined;
}

static Sym least_of(const Facts *facts, Sym a, Sym b) {
    if (prove_le(facts, a, b) == ANSWER_YES) return a;
    return prove_le(facts, b, a) == ANSWER_YES ? b : sym_min(a, b);
}

static Sym greatest_of(const Facts *facts, Sym a, Sym b) {
    Sym least = least_of(facts, a, b);
    return least == a ? b : least == b ? a : sym_max(a, b);
}

// Narrows an axis to what lies from `from` up to `to`. Either may be NULL.
static void narrow(Stage *stage, int axis, Sym from, Sym to) {
    AxisRange *range = &stage->ranges[axis];
    const Facts *facts = stage->facts;
    Sym end = to ? least_of(facts, range_end(range), to) : range_end(range);
    if (from) range->start = greatest_of(facts, range->start, from);
    range->extent = sym_sub(end, range->start);
}

// The parts of a reduction go on from one another, and the last finishes it.
static void chain_parts(Graph *graph, Piece *parts, int count) {
    for (int i = 0; i < count; i++) {
        LIST_EACH (output, parts[i].stage->outputs) {
            if (output->combine && i > 0) output->resume = graph->one;
            if (i < count - 1) output->finish = output->result = NULL;
        }
    }
}

// Where a seam leaves only a thin part of `stage` on one side, it takes that too, and has no bound.
static Seam reach_ends(const Cutter *cutter, const Stage *stage, Seam seam) {
    const AxisRange *range = &stage->ranges[seam.axis];
    if (seam.from == seam.to) return seam;
    if (is_thin(cutter, seam.axis, prove_high(stage->facts, sym_sub(seam.to, range->start))))
        seam.from = NULL;
    else if (is_thin(cutter, seam.axis,
                     prove_high(stage->facts, sym_sub(range_end(range), seam.from))))
        seam.to = NULL;
    return seam;
}

// Here an extent may be negative, and `facts` hold only if none is.
static void cut_piece(Cutter *cutter, Piece piece, const Facts *facts, bool is_seam) {
    Graph *graph = cutter->s->graph;
    piece.stage = stage_resolve(graph, piece.stage, facts);
    Seams seams = {0};
    if (!piece.thin && !is_seam && cutter->cuts_left)
        seams = find_seams(cutter, piece.stage, facts);
    if (!seams.count) {
        LIST_PUSH(graph->arena, cutter->pieces, piece);
        return;
    }
    Seam seam = reach_ends(cutter, piece.stage, join_seams(cutter, seams));
    cutter->cuts_left--, cutter->cut |= AXIS(seam.axis);
    Sym at = graph->axes[seam.axis], bounds[] = {NULL, seam.from, seam.to, NULL};
    Piece parts[3];
    const Facts *known[3];
    int count = 0, middle = -1, last = seam.to ? 2 : 1;
    for (int i = !seam.from; i <= last; i++) {
        Stage *part = stage_copy(graph, piece.stage);
        Sym from = bounds[i], to = bounds[i + 1];
        // A window with no elements has a seam that ends before it starts.
        narrow(part, seam.axis,
               i == 2 && seam.from ? greatest_of(part->facts, seam.from, from) : from, to);
        Int128 width = prove_high(part->facts, part->ranges[seam.axis].extent);
        if (width <= 0 && (count || i < last)) continue;
        known[count] = from ? facts_add_le(facts, from, at) : facts;
        if (to) known[count] = facts_add_le(known[count], at, sym_add_int(to, -1));
        if (i == 1) middle = count;
        parts[count++] = (Piece){part, is_thin(cutter, seam.axis, width), seam.axis};
    }
    if (cutter->whole->reduced & AXIS(seam.axis)) chain_parts(graph, parts, count);
    for (int i = 0; i < count; i++) cut_piece(cutter, parts[i], known[i], i == middle);
}

// A short axis along which tensors are stacked is written out instead: as the terms of a reduction,
// or as outputs that lie side by side. NULL if the axis is not like that.
static Stage *unroll_axis(Scheduler *s, const Stage *stage, int axis, int joined) {
    Graph *graph = s->graph;
    int64_t extent = 0;
    bool reduced = stage->reduced & AXIS(axis);
    if (!sym_is_constant(stage->ranges[axis].extent, &extent) || extent < 2 || stage->running ||
        extent * stage->outputs.count > MAX_OUTPUTS ||
        (extent > MAX_SHUFFLED_STRIDE && extent > joined) ||
        (!reduced &&
         (stage->reduced || stage_axes(stage) >> axis != 1 || stage_axes(stage) == AXIS(axis))))
        return NULL;
    Stage draft = *stage;
    draft.outputs.count = draft.outputs.capacity = 0;
    draft.ranges[axis].extent = draft.ranges[axis].nominal = graph->one;
    LIST_EACH (old, stage->outputs) {
        for (int i = 0; i < extent; i++) {
            Sym at = sym_add_int(stage->ranges[axis].start, i);
            Rewrite fix = node_substitution(graph, 1, &graph->axes[axis], &at);
            Output output = *old;
            output.place = node_rewrite(&fix, old->place);
            output.value = node_rewrite(&fix, old->value);
            if (old->combine && i > 0)
                output.value = NODE(graph, old->combine, output.value->dtype,
                                    draft.outputs.items[--draft.outputs.count].value, output.value);
            LIST_PUSH(graph->arena, draft.outputs, output);
        }
    }
    return stage_finish(graph, draft);
}

// How many tensors are joined along just these axes, or along any if that is 0.
static int count_joined(const Stage *stage, AxisSet axes) {
    int count = 0;
    LIST_EACH (node, stage->nodes)
        count += (*node)->op == OP_INSIDE && (*node)->axes && (!axes || (*node)->axes == axes);
    return count;
}

static const Stage *unroll_stacks(Scheduler *s, const Stage *stage) {
    stage = stage_resolve(s->graph, stage, box_facts(s->graph, stage));
    for (int a = stage->rank - 1; a >= 0; a--) {
        int joined = count_joined(stage, AXIS(a));
        const Stage *unrolled = joined ? unroll_axis(s, stage, a, joined) : NULL;
        if (unrolled) return unroll_stacks(s, unrolled);
    }
    return stage;
}

// Joins the axes that the borders' indices run through as one, as they do after a reshape.
static const Stage *join_axes(Graph *graph, const Stage *stage) {
    const Stage *joined = stage_collapse(graph, stage);
    Sym at[MAX_AXES];
    for (int a = 0; a < stage->rank; a++)
        at[a] = stage_axes(joined) & AXIS(a) ? graph->axes[a] : joined->ranges[a].start;
    AxisSet gone = stage_axes(stage) & ~stage_axes(joined);
    LIST_EACH (node, stage->nodes)
        if (node_is_border(*node) && (*node)->axes & gone)
            return stage_substitute(graph, joined, stage->rank, graph->axes, at);
    return stage;
}

// A part of a reduction that has no terms may still have to start it, or to finish it.
static void add_termless(Scheduler *s, const Stage *piece, Actions *out) {
    Graph *graph = s->graph;
    Stage draft = *stage_part(graph, piece, "none");
    draft.outputs.count = draft.outputs.capacity = draft.prefetches.count = 0;
    LIST_EACH (old, piece->outputs) {
        if (!old->combine || piece->running || (old->resume == graph->one && !old->finish))
            continue;
        Output output = *old;
        output.value = node_constant(graph, old->value->dtype, constant_bool(false));
        LIST_PUSH(graph->arena, draft.outputs, output);
    }
    for (int a = 0; a < draft.rank; a++)
        if (draft.reduced & AXIS(a)) draft.ranges[a].extent = graph->zero;
    if (draft.outputs.count) add_plain_nest(s, stage_finish(graph, draft), -1, out);
}

// Moves `*out` inside a test that these axes have points, which the piece's reads rely on. Returns
// the test, if one is needed.
static Action *require_points(Scheduler *s, Stage *stage, AxisSet axes, Actions **out) {
    Graph *graph = s->graph;
    Sym least = NULL;
    for (int a = 0; a < stage->rank; a++) {
        AxisRange *range = &stage->ranges[a];
        if (!(axes & AXIS(a))) continue;
        Interval bounds = prove_bounds(stage->facts, range->extent);
        if (bounds.low < 1) least = least ? sym_min(least, range->extent) : range->extent;
        if (bounds.high <= 1)
            range->extent = graph->one;
        else if (bounds.low < 1)
            stage->facts = facts_add_le(stage->facts, graph->one, range->extent);
        if (bounds.high <= s->tuning->border_width) range->nominal = range->extent;
    }
    Action *test = least ? add_choice(s, graph->one, least, *out) : NULL;
    if (test) *out = &test->body;
    return test;
}

// The last axis along which a thin piece needs no gather, an output one if it can be; or -1, since
// scalars then take less code and time than vectors of 64-bit indices.
static int thin_vector(const Scheduler *s, const Stage *stage) {
    Nodes accesses = stage_accesses(s->graph, stage);
    AxisSet axes = stage_axes(stage) & ~(stage->running ? stage->reduced : 0);
    LIST_EACH (access, accesses) {
        bool once = stage->reduced && !((*access)->axes & stage->reduced);
        for (int a = 0; a < stage->rank && !once; a++)
            if (read_walk(s->graph, *access, a) == WALK_SCATTERED) axes &= ~AXIS(a);
    }
    if (axes & ~stage->reduced) axes &= ~stage->reduced;
    return axes ? 31 - __builtin_clz(axes) : -1;
}

static void add_piece(Scheduler *s, Piece piece, Threading threading, Actions *out) {
    Stage *stage = piece.stage;
    Action *results = require_points(s, stage, ~stage->reduced, &out);
    const Stage *termless = stage_copy(s->graph, stage);
    Action *terms = require_points(s, stage, stage->reduced, &out);
    if (terms) add_termless(s, termless, &terms->otherwise);
    if (results) results->minor = piece.thin;
    if (!piece.thin || product_find(s, stage, &(Product){0})) {
        s->in_piece = true;
        schedule_piece(s, stage, threading, out);
        s->in_piece = false;
        return;
    }
    stage->prefetches.count = 0;
    AxisSet outputs = stage_axes(stage) & ~stage->reduced;
    if (outputs >> piece.axis == 1 && outputs != AXIS(piece.axis)) // It is a few columns.
        stage = strips_copy(s, stage, piece.axis, out);
    add_plain_nest(s, stage, thin_vector(s, stage), out);
}

// Pieces that lie side by side take their rows together, while those are in the cache. Narrows
// `task` to some rows, and moves `*out` inside the loops over them. Returns the axes of the rows.
static AxisSet cut_rows(const Cutter *cutter, Stage *task, Threading threading, Actions **out) {
    Scheduler *s = cutter->s;
    Graph *graph = s->graph;
    AxisSet rows = 0;
    for (int a = 0; a < MAX_AXES && cutter->cut >> a > 1; a++)
        rows |= stage_axes(task) & ~task->reduced & AXIS(a);
    LIST_EACH (piece, cutter->pieces)
        if (product_find(s, piece->stage, &(Product){0})) return 0;
    for (int a = 0; a < task->rank; a++)
        if (task->ranges[a].tiling) return 0;
    if (!rows) return 0;
    Sym points = graph_number(graph, decide_number(s, task, KNOB_TASK, s->tuning->task_points));
    Sym sizes[MAX_AXES] = {0}, inner = stage_points(graph, task, ~rows);
    Sym multiple = graph_number(graph, s->tuning->piece_rows);
    for (int a = MAX_AXES - 1; a >= 0; a--) {
        if (!(rows & AXIS(a))) continue;
        Sym steps = sym_max(sym_div(points, sym_max(inner, graph->one)), graph->one);
        sizes[a] = sym_mul(sym_ceil_div(graph_name(graph, "steps", steps), multiple), multiple);
        inner = sym_mul(inner, task->ranges[a].nominal);
        multiple = graph_number(graph, s->tuning->stencil_rows);
    }
    for (int a = 0; a < task->rank; a++)
        if (sizes[a])
            cut_axis(s, task, a, sizes[a],
                     threading >= THREADING_NESTED ? CUT_PARALLEL : CUT_FORWARD, out);
    return rows;
}

static Cutter cut_stage(Scheduler *s, const Stage *stage) {
    stage = unroll_stacks(s, join_axes(s->graph, stage));
    Cutter cutter = {s, stage, s->tuning->border_cuts + count_joined(stage, 0)};
    cut_piece(&cutter, (Piece){stage_copy(s->graph, stage)}, box_facts(s->graph, stage), false);
    return cutter;
}

Pieces stage_pieces(Scheduler *s, const Stage *stage) { return cut_stage(s, stage).pieces; }

void schedule_stage(Scheduler *s, const Stage *stage, Threading threading, Actions *out) {
    Graph *graph = s->graph;
    if (!stage->bordered || !s->optimize || s->in_piece || stage->ordered || stage->shifts ||
        !decide_flag(s, stage, KNOB_PIECES, true)) {
        schedule_piece(s, stage, threading, out);
        return;
    }
    Cutter cutter = cut_stage(s, stage);
    stage = cutter.whole;
    Stage *task = stage_copy(graph, stage);
    AxisSet rows = cutter.cut ? cut_rows(&cutter, task, threading, &out) : 0;
    for (int i = 0; i < cutter.pieces.count; i++) {
        Piece piece = cutter.pieces.items[i];
        if (cutter.cut)
            piece.stage = stage_part(graph, piece.stage, arena_format(graph->arena, "%d", i + 1));
        for (int a = 0; a < stage->rank; a++) {
            const AxisRange *tile = &task->ranges[a];
            AxisRange *range = &piece.stage->ranges[a];
            if (rows & cutter.cut & AXIS(a))
                narrow(piece.stage, a, tile->start, range_end(tile));
            else if (rows & AXIS(a))
                *range = *tile;
            range->nominal = cutter.cut & ~rows & AXIS(a) ? range->extent : tile->nominal;
        }
        add_piece(s, piece, rows ? THREADING_NONE : threading, out);
    }
}
