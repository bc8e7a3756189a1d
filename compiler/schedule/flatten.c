// Fills the vectors of a stage whose rows turn out to be short, such as the 3 channels of an image.
// Rows that lie end to end are one long row, if what is broadcast is first written out like them:
//
//     y[$0, $1] = x[$0, $1] * w[$1] + s[$0]
//
//     if C <= 16
//       flat[C * $0 + $1] = w[$1]                for 32 rows
//       tiles of 32 rows
//         flat.2[C * $0 + $1] = s[$0]
//         y[$1] = x[$1] * flat[$1] + flat.2[$1]  over 32 * C
//
// A reduction along such rows takes each in one masked vector, after any heavy work has been done
// flat. The rows that do not make whole vectors are left to the usual nest, so this version needs
// no tails, and little code.
#include "schedule/scheduler.h"

typedef struct Flat {
    int rows, axis; // `axis` is the short one.
    int lanes, limit;
    int height;    // The rows in a tile.
    bool computes; // Some of the work is done flat.
    Nodes parts;   // The reads and indices that must be written out for that.
} Flat;

static bool lies_flat(const Graph *graph, const Stage *stage, const Flat *flat, const Node *node) {
    Sym along = read_stride(graph, node, flat->axis), down = read_stride(graph, node, flat->rows);
    return along && down && down == sym_mul(along, stage->ranges[flat->axis].extent) &&
           (node->kind == NODE_INDEX || read_walk(graph, node, flat->axis) <= WALK_STRIDED);
}

static void find_parts(Graph *graph, const Stage *stage, const Node *node, Map *seen, Flat *flat) {
    if (map_get(seen, node) || !(node->axes & (AXIS(flat->rows) | AXIS(flat->axis)))) return;
    map_put(graph->arena, seen, node, node);
    if (node->kind != NODE_COMPUTE && !lies_flat(graph, stage, flat, node))
        LIST_PUSH(graph->arena, flat->parts, node);
    else
        for (int i = 0; i < node->operand_count; i++)
            find_parts(graph, stage, node->operands[i], seen, flat);
}

static bool find_flat(Scheduler *s, const Stage *stage, const RegisterTile *tile, Flat *flat) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    int axis = tile->vector;
    AxisSet others = axis < 0 ? 0 : stage_axes(stage) & ~AXIS(axis);
    if (!others || stage->reduced & others || stage->ordered || stage->running ||
        (stage->reduced && !(stage->reduced & AXIS(axis))) || stage->cost > tuning->step_cost)
        return false;
    *flat = (Flat){31 - __builtin_clz(others), axis, widest_lanes(s, stage, axis),
                   .computes = !stage->reduced || stage->cost > tuning->long_chain};
    flat->limit = stage->reduced ? tile->lanes : tuning->short_row_vectors * flat->lanes;
    flat->height = flat->lanes > tuning->flat_rows ? flat->lanes : tuning->flat_rows;
    Map seen = {0};
    LIST_EACH (output, stage->outputs) {
        if (!output->combine && (read_walk(graph, output->place, axis) != WALK_DENSE ||
                                 !lies_flat(graph, stage, flat, output->place)))
            return false;
        flat->computes |= !output->combine;
        find_parts(graph, stage, output->value, &seen, flat);
    }
    // What is written out for each row must be quick: one store.
    LIST_EACH (part, flat->parts)
        if ((*part)->axes & AXIS(flat->rows) && flat->limit > flat->lanes)
            flat->limit = flat->lanes;
    Sym width = stage->ranges[axis].extent, lanes = graph_number(graph, tile->lanes);
    return (!flat->computes || flat->parts.count <= tuning->flat_parts) &&
           (flat->computes || width->term_count) &&
           stage_bound(stage, flat->rows) >= 2 * flat->lanes &&
           prove_le(stage->facts, width, graph_number(graph, flat->limit)) != ANSWER_NO &&
           prove_eq(stage->facts, sym_mod(width, lanes), graph->zero) != ANSWER_YES;
}

// Scratch for a tile of rows, and for a vector that starts in the last.
static const Storage *add_flat_scratch(Scheduler *s, const Stage *stage, const Flat *flat,
                                       DType dtype, Actions *out) {
    Shape shape = {1, {graph_number(s->graph, (int64_t)flat->height * flat->limit + flat->lanes)}};
    const Storage *storage =
        storage_new(s->graph->syms, STORAGE_LOCAL, "flat", stage->span, dtype, &shape);
    add_scratch(s, storage, stage->facts, out);
    return storage;
}

static const Node *flat_element(Graph *graph, const Stage *stage, const Flat *flat,
                                const Storage *storage) {
    const AxisRange *rows = &stage->ranges[flat->rows], *row = &stage->ranges[flat->axis];
    Sym index = sym_add(sym_mul(sym_sub(graph->axes[flat->rows], rows->start), row->extent),
                        sym_sub(graph->axes[flat->axis], row->start));
    return node_element(graph, storage, &index);
}

// Has no decisions, and one vector in a step for each of the `rows`.
static void add_flat_nest(Scheduler *s, const Stage *stage, const Flat *flat, int rows,
                          Actions *out) {
    Scheduler plain = *s;
    plain.optimize = false;
    RegisterTile tile = propose_tile(&plain, stage, flat->axis);
    if (tile.lanes > flat->lanes) tile.lanes = flat->lanes;
    tile.copies[flat->rows] = tile.spare[flat->rows] = rows;
    add_nest(&plain, stage, tile, NEST_PLAIN, out);
}

// Each row is stored in whole vectors, whose excess the next row overwrites.
static void write_out(Scheduler *s, const Stage *stage, const Flat *flat, const Node *part,
                      const Storage *storage, Actions *out) {
    Stage *copy = stage_map(s->graph, stage, "spread", AXIS(flat->rows) | AXIS(flat->axis),
                            flat_element(s->graph, stage, flat, storage), part);
    copy->outputs.items->padded = true;
    if (!(part->axes & AXIS(flat->axis)))
        copy->ranges[flat->axis].extent = graph_number(s->graph, flat->lanes);
    add_flat_nest(s, copy, flat, 1, out);
}

// Cuts the rows into tiles, each of which the prover knows to be whole vectors.
static void cut_rows(Scheduler *s, Stage *stage, const Flat *flat, Sym units, Actions **out) {
    Graph *graph = s->graph;
    AxisRange *rows = &stage->ranges[flat->rows];
    Action *loop =
        add_tiles(s, stage->facts, units, graph_number(graph, flat->height / flat->lanes), *out);
    if (!loop) return;
    rows->start = sym_add(rows->start, sym_mul_int(loop->dimensions.items->offset, flat->lanes));
    rows->extent = sym_mul_int(loop->dimensions.items->extent, flat->lanes);
    *out = &loop->body;
}

// Writes out the parts that are the same in every row, enters the loop over tiles of rows, and
// there writes out the others. Returns the stage that reads them.
static Stage *enter_flat(Scheduler *s, Stage *stage, const Flat *flat, Sym units, Actions **out) {
    Graph *graph = s->graph;
    for (int a = 0; a < stage->rank; a++)
        if (a != flat->rows && a != flat->axis) cut_axis(s, stage, a, graph->one, CUT_FORWARD, out);
    const Storage **spread = NEW_ARRAY(graph->arena, const Storage *, flat->parts.count);
    Stage *first = stage_copy(graph, stage);
    first->ranges[flat->rows].extent = graph_number(graph, flat->height);
    for (int i = 0; i < flat->parts.count; i++) {
        const Node *part = flat->parts.items[i];
        spread[i] = add_flat_scratch(s, stage, flat, part->dtype, *out);
        if (!(part->axes & AXIS(flat->rows))) write_out(s, first, flat, part, spread[i], *out);
    }
    cut_rows(s, stage, flat, units, out);
    Rewrite rewrite = {.graph = graph};
    for (int i = 0; i < flat->parts.count; i++) {
        const Node *part = flat->parts.items[i];
        if (part->axes & AXIS(flat->rows)) write_out(s, stage, flat, part, spread[i], *out);
        map_put(graph->arena, &rewrite.done, part, flat_element(graph, stage, flat, spread[i]));
    }
    Stage *reader = stage_rewrite(stage, &rewrite);
    for (int o = 0; o < stage->outputs.count; o++)
        reader->outputs.items[o].place = stage->outputs.items[o].place; // It may be a part too.
    return reader;
}

// Does all but the reductions of a stage, flat. Returns the stage that is left, or NULL.
static Stage *compute_flat(Scheduler *s, const Stage *stage, const Flat *flat, Actions *out) {
    Graph *graph = s->graph;
    Stage map = *stage, rest = *stage;
    map.outputs.count = map.outputs.capacity = rest.outputs.count = rest.outputs.capacity = 0;
    map.reduced = 0;
    LIST_EACH (output, stage->outputs)
        if (!output->combine) LIST_PUSH(graph->arena, map.outputs, *output);
    LIST_EACH (old, stage->outputs) {
        if (!old->combine) continue;
        Output output = *old;
        const Node *kept = NULL;
        LIST_EACH (other, map.outputs)
            if (other->value == output.value) kept = other->place;
        if (!kept) {
            kept = flat_element(graph, stage, flat,
                                add_flat_scratch(s, stage, flat, output.value->dtype, out));
            LIST_PUSH(graph->arena, map.outputs, (Output){kept, .value = output.value});
        }
        output.value = kept;
        LIST_PUSH(graph->arena, rest.outputs, output);
    }
    add_flat_nest(s, stage_collapse(graph, stage_finish(graph, map)), flat, 1, out);
    return rest.outputs.count ? stage_finish(graph, rest) : NULL;
}

// Where stages share tiles of columns, short rows are whole in the one tile. Returns the width of
// such rows, by the first place; or NULL.
static Sym whole_width(const Graph *graph, const Stage *stage, int axis) {
    AxisSet others = stage_axes(stage) & ~AXIS(axis);
    const Atom *width = sym_atom(stage->ranges[axis].extent);
    if (!others || stage->reduced || !stage->ranges[axis].tiling || !width ||
        width->kind != ATOM_VARIABLE)
        return NULL;
    const Node *place = stage->outputs.items->place;
    Sym down = read_stride(graph, place, 31 - __builtin_clz(others));
    if (!down || graph_axes_of(graph, down) || read_walk(graph, place, axis) != WALK_DENSE)
        return NULL;
    return sym_exact_quotient(down, graph_number(graph, dtype_bytes(place->dtype)));
}

void schedule_flat(Scheduler *s, Stage *task, const Stage *whole, const RegisterTile *tile,
                   Sym uncut, Actions *out) {
    Graph *graph = s->graph;
    Stage *stage = stage_part(graph, task, "flat");
    Flat flat;
    if (tile->vector < 0) return;
    stage->ranges[tile->vector] = whole->ranges[tile->vector];
    Sym part = stage->ranges[tile->vector].extent, width = whole_width(graph, stage, tile->vector);
    if (width) stage = stage_substitute(graph, stage, 1, &part, &width);
    if (!find_flat(s, stage, tile, &flat) || !decide_flag(s, task, KNOB_FLAT, true)) return;
    width = stage->ranges[flat.axis].extent;
    Sym limit = graph_number(graph, flat.limit);
    stage->facts = facts_add_le(facts_add_le(stage->facts, width, limit), graph->one, width);
    stage->prefetches.count = 0;
    if (uncut) limit = sym_min(limit, uncut);
    if (part != width) limit = sym_min(limit, part);

    // The rows that this version takes, in units of a vector's lanes: none, if they are long.
    AxisRange *rows = &task->ranges[flat.rows];
    Sym fits = sym_min(sym_min(sym_add_int(sym_sub(limit, width), 1),
                               sym_min(width, sym_add_int(sym_sub(width, part), 1))),
                       graph->one);
    Sym units =
        sym_mul(sym_div(rows->extent, graph_number(graph, flat.lanes)), sym_max(fits, graph->zero));
    units = graph_name(graph, "units", units);
    Sym taken = stage->ranges[flat.rows].extent = sym_mul_int(units, flat.lanes);
    rows->start = sym_add(rows->start, taken);
    rows->extent = graph_name(graph, "n", sym_max(sym_sub(rows->extent, taken), graph->zero));

    Action *choice = add_choice(s, graph->one, units, out);
    choice->minor = true, out = &choice->body;
    if (flat.computes) stage = enter_flat(s, stage, &flat, units, &out);
    if (flat.computes) stage = compute_flat(s, stage, &flat, out);
    if (stage)
        add_flat_nest(s, stage, &flat,
                      s->tuning->short_rows < flat.lanes ? s->tuning->short_rows : flat.lanes, out);
}
