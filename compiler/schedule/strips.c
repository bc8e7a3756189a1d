// A wide stencil reads each element of a border many times, and would gather it every time. So a
// thin piece first copies the strip that it reads, with the border spelled out:
//
//     y[$0, $1] = add of x[$0, reflect($1 + $2 - 4, N)]       over $1: 4, reduce $2: 9
//
//     strip[$0, $1] = x[$0, reflect($1 - 4, N)]               over $1: 12
//     y[$0, $1] = add of strip[$0, $1 + $2]
#include "schedule/scheduler.h"

// A read, with each index as it is before its border.
typedef struct Tap {
    const Node *read;
    const Node *borders[MAX_RANK]; // NULL where there is none.
    Sym shifts[MAX_RANK];          // What is added after the border.
    Sym index[MAX_RANK], low[MAX_RANK], high[MAX_RANK];
} Tap;

typedef LIST(Tap) Taps;

static bool find_tap(const Graph *graph, const Stage *stage, const Node *read, Tap *tap) {
    *tap = (Tap){read};
    for (int d = 0; d < read->frame->shape.rank; d++) {
        tap->index[d] = read->index[d];
        for (int k = 0; k < read->operand_count; k++) {
            if (!sym_mentions(read->index[d], graph->gathered[k])) continue;
            const Node *border = tap->borders[d] = read->operands[k];
            tap->shifts[d] = sym_sub(read->index[d], graph->gathered[k]);
            if (!node_is_border(border) || border->operands[0]->operand_count ||
                graph_axes_of(graph, tap->shifts[d]))
                return false;
            for (int other = 0; other < read->operand_count; other++)
                if (sym_mentions(tap->shifts[d], graph->gathered[other])) return false;
            tap->index[d] = border->operands[0]->offset;
        }
        if (!index_bounds(graph, stage, tap->index[d], &tap->low[d], &tap->high[d])) return false;
    }
    return true;
}

// Whether two taps go through the same borders, a few elements apart.
static bool are_neighbours(const Scheduler *s, const Tap *a, const Tap *b) {
    if (a->read->frame != b->read->frame || read_guard(a->read) != read_guard(b->read))
        return false;
    for (int d = 0; d < a->read->frame->shape.rank; d++) {
        const Node *first = a->borders[d], *second = b->borders[d];
        Sym apart = sym_sub(a->index[d], b->index[d]);
        if (a->shifts[d] != b->shifts[d] || apart->term_count ||
            apart->constant > s->tuning->most_halo || apart->constant < -s->tuning->most_halo ||
            (first && (first->op != second->op || first->operands[1] != second->operands[1])))
            return false;
    }
    return true;
}

// The element of the strip that starts at `hull->low`, at the point of the stage that copies it.
static const Node *strip_source(Graph *graph, const Tap *hull) {
    const Node *operands[MAX_RANK + 1], *guard = read_guard(hull->read);
    Sym index[MAX_RANK];
    int count = 0;
    for (int d = 0; d < hull->read->frame->shape.rank; d++) {
        const Node *border = hull->borders[d];
        index[d] = sym_add(hull->low[d], graph->axes[d]);
        if (!border) continue;
        operands[count] =
            NODE(graph, border->op, DTYPE_I64, node_index(graph, index[d]), border->operands[1]);
        index[d] = sym_add(graph->gathered[count++], hull->shifts[d]);
    }
    if (guard) operands[count++] = guard;
    Node model = node_read_model(hull->read->frame, index);
    model.operand_count = count, model.operands = operands;
    return node_intern(graph, model);
}

// Copies all that the first tap and its neighbours read, and has `rewrite` read the copy for them.
static void add_strip(Scheduler *s, const Stage *stage, Taps taps, Rewrite *rewrite, Actions *out) {
    Graph *graph = s->graph;
    Tap hull = *taps.items;
    Shape shape = {hull.read->frame->shape.rank};
    Stage box = {stage->name, shape.rank, .span = stage->span, .facts = stage->facts};
    for (int d = 0; d < shape.rank; d++) {
        LIST_EACH (tap, taps) {
            if (!are_neighbours(s, taps.items, tap)) continue;
            hull.low[d] = sym_min(hull.low[d], tap->low[d]);
            hull.high[d] = sym_max(hull.high[d], tap->high[d]);
        }
        Sym extent = shape.extents[d] = sym_add_int(sym_sub(hull.high[d], hull.low[d]), 1);
        box.ranges[d] = (AxisRange){graph->zero, extent, extent, TILING_FINE};
    }
    const Storage *strip =
        storage_new(graph->syms, STORAGE_LOCAL, "strip", stage->span, hull.read->dtype, &shape);
    add_scratch(s, strip, stage->facts, out);
    const Node *place = node_element(graph, strip, graph->axes);
    add_plain_nest(s, stage_map(graph, &box, "strip", ~0u, place, strip_source(graph, &hull)), -1,
                   out);
    LIST_EACH (tap, taps) {
        if (!are_neighbours(s, taps.items, tap)) continue;
        Sym index[MAX_RANK];
        for (int d = 0; d < shape.rank; d++) index[d] = sym_sub(tap->index[d], hull.low[d]);
        map_put(graph->arena, &rewrite->done, tap->read, node_element(graph, strip, index));
    }
}

// How many times a tap reads each element of its strip, roughly.
static int64_t count_uses(const Scheduler *s, const Stage *stage, Taps taps) {
    int64_t uses = 0;
    LIST_EACH (tap, taps) uses += are_neighbours(s, taps.items, tap);
    for (int d = 0; d < taps.items->read->frame->shape.rank; d++) {
        AxisSet axes = graph_axes_of(s->graph, taps.items->index[d]);
        AxisSet window = axes & ~stage->reduced ? axes & stage->reduced : 0;
        if (window && uses < s->tuning->strip_uses)
            uses *= stage_bound(stage, __builtin_ctz(window));
    }
    return uses;
}

Stage *strips_copy(Scheduler *s, Stage *piece, int axis, Actions *out) {
    Graph *graph = s->graph;
    Taps taps = {0};
    LIST_EACH (read, piece->reads) {
        Tap tap;
        if (!read_stride(graph, *read, axis) && find_tap(graph, piece, *read, &tap))
            LIST_PUSH(graph->arena, taps, tap);
    }
    Rewrite rewrite = {.graph = graph};
    for (; taps.count; taps.items++, taps.count--)
        if (!map_get(&rewrite.done, taps.items->read) &&
            count_uses(s, piece, taps) >= s->tuning->strip_uses)
            add_strip(s, piece, taps, &rewrite, out);
    return stage_rewrite(piece, &rewrite);
}
