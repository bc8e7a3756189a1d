// Scatters whose points go in any order, by atomics on integers, so that the order never shows. An
// integer of 32 or 64 bits is updated where it is. The rest go through a cleared copy of the
// target:
//
//     a narrow integer       the same in 32 bits
//     a float's extreme      that of integers in the same order
//     a store                the last point to reach each place, which then stores
//     a sum of floats        the largest term of each element, and then a sum in fixed point
//
// If many points meet in a small target, each block first combines its own in shared memory.
#include "gpu/launcher.h"

#include <math.h>

// A scatter's place as an element of a box: all of each dimension that it indexes, by its columns.
typedef struct Box {
    Sym size, index;  // The place's, counting through the box.
    const Stage *all; // Over the whole box. It writes each element of the target to itself.
    Sym number;       // That element's.
} Box;

static const Node *integer(Graph *graph, DType dtype, Int128 value) {
    return node_constant(graph, dtype, constant_integer(value));
}

static const Node *apply(Graph *graph, Op op, const Node *a, const Node *b) {
    bool compares = op == OP_EQ || op == OP_NE || op == OP_LT || op == OP_LE;
    return NODE(graph, op, compares ? DTYPE_BOOL : a->dtype, a, b);
}

static const Node *with(Graph *graph, Op op, const Node *a, Int128 b) {
    return apply(graph, op, a, integer(graph, a->dtype, b));
}

static const Node *where(Graph *graph, const Node *condition, const Node *a, const Node *b) {
    return NODE(graph, OP_WHERE, a->dtype, condition, a, b);
}

static const Node *bits_of(Graph *graph, const Node *value) {
    return NODE(graph, OP_BITCAST, dtype_integer(dtype_bytes(value->dtype), true), value);
}

static Box box_of(Graph *graph, const Stage *stage, const Node *place, bool with_columns) {
    Stage all = {stage->name, .span = stage->span, .facts = stage->facts};
    Box box = {graph->one, graph->zero, .number = graph->zero};
    Sym index[MAX_RANK];
    for (int d = 0; d < place->frame->shape.rank; d++) {
        Sym own = index[d] = place->index[d], extent = place->frame->shape.extents[d];
        Sym axis = graph->axes[all.rank];
        AxisSet column = graph_axes_of(graph, own);
        if (column ? !with_columns : !graph_is_gathered(graph, own)) continue;
        index[d] = axis;
        if (column) {
            own = graph->axes[__builtin_ctz(column)];
            extent = stage->ranges[__builtin_ctz(column)].extent;
            index[d] = sym_substitute(place->index[d], 1, &own, &axis);
        }
        all.ranges[all.rank++] = range_whole(graph, extent);
        box.size = sym_mul(box.size, extent), box.index = sym_add(sym_mul(box.index, extent), own);
        box.number = sym_add(sym_mul(box.number, extent), axis);
    }
    const Node *element = node_intern(graph, node_read_model(place->frame, index));
    LIST_PUSH(graph->arena, all.outputs, (Output){.place = element, .value = element});
    box.all = stage_finish(graph, all);
    return box;
}

// A copy of a box.
typedef struct Copy {
    const Node *place;   // For the scatter's own points,
    const Node *element; // and for those of the box.
} Copy;

static Copy copy_of(Graph *graph, const Box *box, const Node *place, DType dtype, Sym size) {
    const Storage *storage = storage_new(graph->syms, STORAGE_LOCAL, "%tally", box->all->span,
                                         dtype, &(Shape){1, {size}});
    return (Copy){node_moved(graph, place, storage, &box->index),
                  node_element(graph, storage, &box->number)};
}

static Stage *unordered(Graph *graph, const Stage *like, const Node *place, const Node *value) {
    Stage *stage = stage_map(graph, like, "tally", ~0u, place, value);
    stage->name = like->name;
    return stage;
}

Deal *tally_deal(Team *team, const Stage *like, const Node *place, const Node *term, Op combine,
                 Actions *out) {
    Graph *graph = team->s->graph;
    const Stage *stage = stage_collapse(graph, unordered(graph, like, place, term));
    Deal *deal = team_deal(team, stage, batch_dense_axis(graph, stage), team->launch->team, out);
    deal->atomic = combine, deal->space = "";
    return deal;
}

// Atomic launches

// `place` takes in each `term`. It and the scatter's own are at the same element of `box`.
typedef struct Tally {
    const Scatter *scatter;
    const Stage *stage;
    Box box;
    Copy target;
    const Node *term;
    Op combine;
} Tally;

static Team *begin_blocks(Scheduler *s, const Stage *stage) {
    Sym size = graph_number(s->graph, s->tuning->block_threads);
    return team_begin(s, stage->name, stage->span, stage->facts, size);
}

// Leaves each team `length` of a deal's points.
static void share_out(Team *team, Deal *deal, Sym length) {
    Sym from =
        sym_mul(team_add_dimension(team, team->action, sym_ceil_div(deal->end, length)), length);
    deal->start = sym_add(deal->start, from), deal->once = length == deal->stride;
    if (!deal->once) deal->end = sym_min(deal->end, sym_add(from, length));
}

static void launch_far(Scheduler *s, const Tally *t, Actions *out) {
    Team *team = begin_blocks(s, t->stage);
    Deal *deal =
        tally_deal(team, t->stage, t->target.place, t->term, t->combine, &team->action->body);
    deal->space = ".global";
    share_out(team, deal, deal->stride);
    team_end(team, out);
}

static void launch_near(Scheduler *s, const Tally *t, Sym size, Actions *out) {
    Graph *graph = s->graph;
    DType dtype = t->term->dtype;
    Team *team = begin_blocks(s, t->stage);
    Actions *body = &team->action->body;
    Copy near = copy_of(graph, &t->box, t->scatter->place, dtype, size);
    map_put(graph->arena, &team->spoiled, near.place->frame->storage, t);
    team_allocate(team, near.place->frame->storage, t->stage->facts, body);
    const Node *identity = node_constant(graph, dtype, op_identity(t->combine, dtype));
    team_stage(team, unordered(graph, t->box.all, near.element, identity), body);
    team_touch(team, unordered(graph, t->stage, near.place, t->term), body);
    Deal *deal = tally_deal(team, t->stage, near.place, t->term, t->combine, body);
    deal->space = ".shared";
    Sym length = sym_max(sym_mul_int(size, s->tuning->crowded_points / 4),
                         size_share(deal->end, s->tuning->split_teams));
    Sym rounds = size_clamp(sym_ceil_div(length, deal->stride), 2, SIZE_LIMIT);
    share_out(team, deal, sym_mul(graph_name(graph, "rounds", rounds), deal->stride));
    team_touch(team, unordered(graph, t->box.all, t->target.element, near.element), body);
    tally_deal(team, t->box.all, t->target.element, near.element, t->combine, body)->space =
        ".global";
    team->action->minor = true;
    team_end(team, out);
}

static void launch_tally(Scheduler *s, const Tally *t, Actions *out) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    Sym points = t->scatter->points,
        most = graph_number(graph, tuning->tally_bytes / dtype_bytes(t->term->dtype));
    Sym excess =
        sym_min(sym_sub(points, sym_mul_int(t->scatter->keys, tuning->crowded_points)),
                sym_add_int(size_product(points, t->scatter->columns), -tuning->launch_points));
    excess = sym_min(excess, sym_add_int(sym_sub(most, t->box.size), 1));
    Versions versions = {.usual = out};
    if (s->optimize &&
        prove_high(t->stage->facts, stage_points(graph, t->stage, ~0u)) > tuning->launch_points)
        versions = size_versions(s, t->stage->facts, excess, out);
    if (versions.usual) launch_far(s, t, versions.usual);
    if (versions.large)
        launch_near(s, t,
                    graph_name(graph, "size", size_clamp(t->box.size, 1, (int64_t)most->constant)),
                    versions.large);
}

static bool is_extreme(Op op) { return op == OP_MINIMUM || op == OP_MAXIMUM; }

static bool is_bitwise(Op op) { return op == OP_AND || op == OP_OR || op == OP_XOR; }

// Whether the terms may be cut down to the integers or bools of the place, and go in any order.
static bool is_whole(const Scatter *scatter) {
    DType kept = scatter->place->dtype, given = scatter->term->dtype;
    if (dtype_kind(kept) == KIND_INTEGER && dtype_kind(given) == KIND_INTEGER &&
        dtype_bytes(given) >= dtype_bytes(kept) &&
        (scatter->combine == OP_ADD || is_bitwise(scatter->combine)))
        return true;
    return kept == given && dtype_kind(kept) <= KIND_INTEGER &&
           (is_extreme(scatter->combine) || is_bitwise(scatter->combine));
}

const Node *tally_direct_term(Graph *graph, const Scatter *scatter) {
    const Node *place = scatter->place;
    if (!scatter->term || !is_whole(scatter) || dtype_bytes(place->dtype) < 4 ||
        !read_is_aligned(place))
        return NULL;
    return node_convert(graph, scatter->term, place->dtype);
}

void tally_directly(Scheduler *s, const Scatter *scatter, Actions *out) {
    Box box = box_of(s->graph, scatter->stage, scatter->place, true);
    Tally tally = {scatter,
                   scatter->stage,
                   box,
                   {scatter->place, box.all->outputs.items->place},
                   tally_direct_term(s->graph, scatter),
                   scatter->combine};
    launch_tally(s, &tally, out);
}

// Through a copy

static void launch_map(Scheduler *s, const Stage *like, const Node *place, const Node *value,
                       Actions *out) {
    const Stage *stage = stage_collapse(s->graph, unordered(s->graph, like, place, value));
    Team *team = begin_blocks(s, stage);
    Deal *deal = team_deal(team, stage, batch_dense_axis(s->graph, stage), team->launch->team,
                           &team->action->body);
    share_out(team, deal, deal->stride);
    team->action->minor = true;
    team_end(team, out);
}

// Combines each `term` into a new copy of the box, which starts as `empty`; or as 0, for NULL.
static Copy gather(Scheduler *s, Tally tally, Op combine, const Node *term, const Node *empty,
                   Actions *out) {
    tally.target = copy_of(s->graph, &tally.box, tally.scatter->place, term->dtype, tally.box.size);
    tally.combine = combine, tally.term = term;
    Action *allocation =
        add_scratch(s, tally.target.place->frame->storage, tally.stage->facts, out);
    allocation->minor = true, allocation->cleared = !empty;
    if (empty) launch_map(s, tally.box.all, tally.target.element, empty, out);
    launch_tally(s, &tally, out);
    return tally.target;
}

// Combines each element of the target with its `total`, unless it is `untouched`.
static void settle(Scheduler *s, const Tally *t, const Node *total, const Node *untouched,
                   Actions *out) {
    Graph *graph = s->graph;
    const Node *old = t->box.all->outputs.items->place;
    DType given = t->scatter->term->dtype; // A narrow float converts only to and from this.
    const Node *new = node_convert(graph, node_convert(graph, old, given), total->dtype);
    new = apply(graph, t->scatter->combine, new, total);
    new = node_convert(graph, node_convert(graph, new, given), old->dtype);
    launch_map(s, t->box.all, old, untouched ? where(graph, untouched, old, new) : new, out);
}

static void tally_integers(Scheduler *s, const Tally *t, Actions *out) {
    Graph *graph = s->graph;
    Op combine = t->scatter->combine;
    DType kept = t->scatter->place->dtype, dtype = dtype_bytes(kept) < 4 ? DTYPE_I32 : kept;
    const Node *term = node_convert(graph, node_convert(graph, t->scatter->term, kept), dtype);
    const Node *empty = is_extreme(combine) || combine == OP_AND
                            ? node_constant(graph, dtype, op_identity(combine, dtype))
                            : NULL;
    settle(s, t, gather(s, *t, combine, term, empty, out).element, NULL, out);
}

// Turns the bits of floats into integers in the same order, and back.
static const Node *flip(Graph *graph, const Node *bits) {
    int width = 8 * dtype_bytes(bits->dtype);
    const Node *sign = with(graph, OP_SHR, bits, width - 1);
    return apply(graph, OP_XOR, bits, with(graph, OP_AND, sign, ((Int128)1 << (width - 1)) - 1));
}

// Each end of the integers stands for a NaN, so one wins and the other is left for no term at all.
static void tally_extremes(Scheduler *s, const Tally *t, Actions *out) {
    Graph *graph = s->graph;
    Op combine = t->scatter->combine, opposite = combine == OP_MAXIMUM ? OP_MINIMUM : OP_MAXIMUM;
    const Node *term = t->scatter->term, *key = flip(graph, bits_of(graph, term));
    const Node *winner = node_constant(graph, key->dtype, op_identity(opposite, key->dtype));
    const Node *empty = node_constant(graph, key->dtype, op_identity(combine, key->dtype));
    key = where(graph, apply(graph, OP_NE, term, term), winner, key);
    const Node *best = gather(s, *t, combine, key, empty, out).element;
    settle(s, t, NODE(graph, OP_BITCAST, term->dtype, flip(graph, best)),
           apply(graph, OP_EQ, best, empty), out);
}

// A sum in fixed point. Each of an element's words takes `digits` bits of every term, counted down
// from the top of the largest, which leaves room for them all. An f32 has one word, and an f64 two.
typedef struct Fixed {
    Graph *graph;
    DType dtype;
    const Node *digits; // An i32.
} Fixed;

enum { F64_BIAS = 1023, F64_FRACTION = 52, F32_BIAS = 127, F32_FRACTION = 23 };

static const Node *power_of_two(Graph *graph, const Node *exponent) {
    const Node *biased = node_convert(graph, with(graph, OP_ADD, exponent, F64_BIAS), DTYPE_I64);
    return NODE(graph, OP_BITCAST, DTYPE_F64, with(graph, OP_SHL, biased, F64_FRACTION));
}

// An f64's exponent may be too much for one factor.
static const Node *scaled(const Fixed *f, const Node *value, const Node *exponent) {
    Graph *graph = f->graph;
    if (f->dtype == DTYPE_F64) {
        const Node *half = with(graph, OP_SHR, exponent, 1);
        value = apply(graph, OP_MUL, value, power_of_two(graph, half));
        exponent = apply(graph, OP_SUB, exponent, half);
    }
    return apply(graph, OP_MUL, value, power_of_two(graph, exponent));
}

// A term's rank is 0 for -0, which adds nothing, and otherwise one more than its exponent field. An
// infinity's is `rank_of_infinity`, and a NaN's is above that.
static int rank_of_infinity(const Fixed *f) {
    return 2 * (f->dtype == DTYPE_F64 ? F64_BIAS : F32_BIAS) + 2;
}

static const Node *rank_of(const Fixed *f, const Node *term) {
    Graph *graph = f->graph;
    const Node *bits = bits_of(graph, term);
    const Node *field =
        with(graph, OP_SHR, bits, f->dtype == DTYPE_F64 ? F64_FRACTION : F32_FRACTION);
    field = with(graph, OP_AND, node_convert(graph, field, DTYPE_I32), rank_of_infinity(f) - 1);
    const Node *least = node_constant(graph, bits->dtype, op_identity(OP_MAXIMUM, bits->dtype));
    const Node *counts = node_convert(graph, apply(graph, OP_NE, bits, least), DTYPE_I32);
    const Node *is_nan = node_convert(graph, apply(graph, OP_NE, term, term), DTYPE_I32);
    return apply(graph, OP_ADD, apply(graph, OP_ADD, field, counts), is_nan);
}

// Terms of this rank are below 2 ** digits once they are scaled by the power of two.
static const Node *scale_for(const Fixed *f, const Node *rank) {
    Graph *graph = f->graph;
    return apply(graph, OP_SUB, with(graph, OP_ADD, f->digits, rank_of_infinity(f) / 2 - 1), rank);
}

static Fixed fixed_for(Graph *graph, const Scatter *scatter) {
    Sym digits = graph_number(graph, 62 - 11);
    for (int bits = 11; bits < 31; bits += 4)
        digits = sym_sub(
            digits, sym_mul_int(size_is_positive(sym_add_int(scatter->points, -(1L << bits))), 4));
    return (Fixed){
        graph, scatter->term->dtype,
        node_convert(graph, node_index(graph, graph_name(graph, "digits", digits)), DTYPE_I32)};
}

// Beside an infinity only the others matter. The first word then counts those of each sign.
static const Node *count_infinity(Graph *graph, const Node *term) {
    const Node *counts[2];
    for (int i = 0; i < 2; i++) {
        const Node *infinity =
            node_constant(graph, term->dtype, constant_float(i ? -INFINITY : INFINITY));
        counts[i] = node_convert(graph, apply(graph, OP_EQ, term, infinity), DTYPE_I64);
    }
    return apply(graph, OP_OR, counts[0], with(graph, OP_SHL, counts[1], 32));
}

static const Node *unbounded_sum(const Fixed *f, const Node *rank, const Node *counts) {
    Graph *graph = f->graph;
    const Node *sum = node_constant(graph, DTYPE_F64, constant_float(NAN));
    const Node *halves[] = {with(graph, OP_SHR, counts, 32),
                            node_convert(graph, counts, DTYPE_U32)};
    const Node *is_infinite = with(graph, OP_EQ, rank, rank_of_infinity(f));
    for (int i = 0; i < 2; i++)
        sum = where(graph, apply(graph, OP_AND, is_infinite, with(graph, OP_EQ, halves[i], 0)),
                    node_constant(graph, DTYPE_F64, constant_float(i ? -INFINITY : INFINITY)), sum);
    return sum;
}

static void tally_sums(Scheduler *s, const Tally *t, Actions *out) {
    Graph *graph = s->graph;
    Fixed f = fixed_for(graph, t->scatter);
    const Node *term = t->scatter->term;
    Copy top = gather(s, *t, OP_MAXIMUM, rank_of(&f, term), NULL, out);
    const Node *exact = scaled(&f, node_convert(graph, term, DTYPE_F64), scale_for(&f, top.place));
    const Node *whole = NODE(graph, OP_ROUND, DTYPE_F64, exact);
    const Node *word = where(graph, with(graph, OP_LT, top.place, rank_of_infinity(&f)),
                             node_convert(graph, whole, DTYPE_I64), count_infinity(graph, term));
    const Node *high = gather(s, *t, OP_ADD, word, NULL, out).element;
    const Node *total = node_convert(graph, high, DTYPE_F64);
    if (f.dtype == DTYPE_F64) {
        const Node *unit = power_of_two(graph, f.digits);
        word = NODE(graph, OP_ROUND, DTYPE_F64,
                    apply(graph, OP_MUL, apply(graph, OP_SUB, exact, whole), unit));
        const Node *low =
            gather(s, *t, OP_ADD, node_convert(graph, word, DTYPE_I64), NULL, out).element;
        total = apply(graph, OP_ADD, total,
                      apply(graph, OP_DIV, node_convert(graph, low, DTYPE_F64), unit));
    }
    total = scaled(&f, total, NODE(graph, OP_NEG, DTYPE_I32, scale_for(&f, top.element)));
    total = where(graph, with(graph, OP_LT, top.element, rank_of_infinity(&f)), total,
                  unbounded_sum(&f, top.element, high));
    settle(s, t, total, with(graph, OP_EQ, top.element, 0), out);
}

// A team for each point stores its columns, if it was the last to reach their place.
static void tally_stores(Scheduler *s, Tally t, Actions *out) {
    Graph *graph = s->graph;
    const Stage *stage = t.stage;
    Scatter keys = *t.scatter;
    Sym columns = keys.columns;
    keys.columns = graph->one;
    Sym number = graph->zero;
    for (int a = 0; a < stage->rank; a++)
        if (stage->ordered & AXIS(a))
            number = sym_add(sym_mul(number, stage->ranges[a].extent), graph->axes[a]);
    const Node *own = node_convert(graph, node_index(graph, number), DTYPE_I32);
    t.scatter = &keys, t.stage = stage_map(graph, stage, "last", stage->ordered, keys.place, own);
    Copy last = gather(s, t, OP_MAXIMUM, own, NULL, out);

    Sym size =
        size_power(graph, size_share(columns, s->tuning->deal_steps), s->tuning->block_threads);
    Team *team = team_begin(s, stage->name, stage->span, stage->facts, size);
    Sym point = team_add_dimension(team, team->action, keys.points);
    Stage *test = unordered(graph, stage, last.place, apply(graph, OP_EQ, last.place, own));
    test->ordered = stage->ordered;
    Action *wins = action_add(
        graph, (Action){ACTION_IF, .value = scatter_pin(graph, test, point)->outputs.items->value},
        &team->action->body);
    team_stage(team, scatter_pin(graph, stage, point), &wins->body);
    team_end(team, out);
}

bool tally_can_copy(const Scheduler *s, const Scatter *scatter) {
    if (!scatter->term || !s->optimize) return false;
    if (!scatter->combine || is_whole(scatter)) return true;
    DType dtype = scatter->term->dtype;
    return dtype_kind(scatter->place->dtype) == KIND_FLOAT &&
           (dtype == DTYPE_F32 || dtype == DTYPE_F64) &&
           (is_extreme(scatter->combine) ||
            (scatter->combine == OP_ADD && !s->schedule->options.strict_fp));
}

void tally_in_copy(Scheduler *s, const Scatter *scatter, Actions *out) {
    Tally tally = {scatter, scatter->stage,
                   .box = box_of(s->graph, scatter->stage, scatter->place, scatter->combine)};
    if (!scatter->combine)
        tally_stores(s, tally, out);
    else if (is_whole(scatter))
        tally_integers(s, &tally, out);
    else
        (scatter->combine == OP_ADD ? tally_sums : tally_extremes)(s, &tally, out);
}
