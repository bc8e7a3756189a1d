// Long sums of products of narrow integers. CPUs have instructions that multiply the four bytes, or
// the two halves, of each 32-bit word and add them up, so such a sum is restated as a shorter one
// over words. It is then scheduled like any other, and a product's packing assembles the words.
//
//     add of i32(a[$0]) * i32(b[$0])            over K
//     add of dot_bytes(a[4 * $0], b[4 * $0])    over K // 4
//
// with a second stage for the K % 4 elements that are left.
#include "schedule/dots.h"

int words_axis(const Graph *graph, const Stage *stage) {
    AxisSet reduced = stage->reduced & stage_axes(stage);
    int best = 31 - __builtin_clz(reduced ? reduced : stage->reduced), most = 0;
    LIST_EACH (read, stage->reads)
        for (int a = 0; a < stage->rank; a++)
            if (reduced & AXIS(a) && read_walk(graph, *read, a) == WALK_DENSE &&
                __builtin_popcount((*read)->axes) > most)
                best = a, most = __builtin_popcount((*read)->axes);
    return best;
}

// `node` at each of the `count` elements of a word, when `axis` counts words.
static void find_members(Graph *graph, const Stage *stage, int axis, int count, const Node *node,
                         const Node **members) {
    Sym first = sym_add(stage->ranges[axis].start, sym_mul_int(graph->axes[axis], count));
    for (int m = 0; m < count; m++) {
        Sym index = sym_add_int(first, m);
        Rewrite rewrite = node_substitution(graph, 1, &graph->axes[axis], &index);
        members[m] = node_rewrite(&rewrite, node);
    }
}

static Dots byte_dots(Scheduler *s, const Stage *stage, int axis, int columns) {
    const Node *members[WORD_BYTES];
    Nodes terms = {0};
    find_members(s->graph, stage, axis, WORD_BYTES, stage->outputs.items->value, members);
    return terms_collect_word(s->graph, members, &terms) ? dots_of(s, terms, columns, false)
                                                         : (Dots){0};
}

static Dots half_dots(Scheduler *s, const Stage *stage, int axis) {
    const Node *value = stage->outputs.items->value, *words[2], *members[2];
    Dots dots = {.op = OP_DOT_HALVES};
    if (!s->target->has_half_dot || value->kind != NODE_COMPUTE || value->op != OP_MUL) return dots;
    for (int i = 0; i < 2; i++) {
        const Node *factor = value->operands[i];
        if (!(factor->axes & AXIS(axis)) || !range_fits(node_range(factor), DTYPE_I16)) return dots;
        find_members(s->graph, stage, axis, 2, factor, members);
        words[i] = word_of_halves(s->graph, members, &dots.assembled);
    }
    dots.value =
        NODE(s->graph, OP_DOT_HALVES, DTYPE_I32, words[0], words[1], word_constant(s->graph, 0));
    return dots;
}

// Sums the excess apart, for `main` to take in at the end.
static void compensate(Scheduler *s, Stage *main, const Node *excess, Threading threading,
                       Actions *out) {
    Graph *graph = s->graph;
    const Node *total =
        stage_scratch(graph, main, excess->axes & ~main->reduced, "excess", DTYPE_I32);
    add_scratch(s, total->frame->storage, main->facts, out);
    Stage *sums = stage_map(graph, main, "excess", excess->axes | main->reduced, total, excess);
    sums->reduced = main->reduced;
    sums->outputs.items->combine = OP_ADD;
    schedule_stage(s, sums, threading, out);
    Output *output = main->outputs.items;
    output->result = output->place;
    output->finish = NODE(graph, OP_ADD, DTYPE_I32, output->result, total);
}

static void apply_words(Scheduler *s, const Stage *stage, int axis, int count, Dots dots,
                        Threading threading, Actions *out) {
    Graph *graph = s->graph;
    Stage *main = stage_copy(graph, stage), *rest = stage_part(graph, stage, "rest");
    AxisRange whole = stage->ranges[axis];
    Sym each = graph_number(graph, count), left = sym_mod(whole.extent, each);
    main->ranges[axis] = (AxisRange){graph->zero, sym_div(whole.extent, each),
                                     sym_div(whole.nominal, each), TILING_NONE};
    if (dots.excess) compensate(s, main, dots.excess, threading, out);
    main->outputs.items->value = dots.value;
    schedule_stage(s, stage_finish(graph, *main), threading, out);

    if (prove_eq(stage->facts, left, graph->zero) == ANSWER_YES) return;
    rest->ranges[axis] =
        (AxisRange){sym_add(whole.start, sym_sub(whole.extent, left)), left, left, TILING_NONE};
    rest->outputs.items->resume = graph->one;
    schedule_direct(s, rest, 0, THREADING_NONE, &add_choice(s, graph->one, left, out)->body);
}

bool schedule_words(Scheduler *s, const Stage *stage, Threading threading, Actions *out) {
    Graph *graph = s->graph;
    const Output *output = stage->outputs.items;
    if (stage->outputs.count != 1 || output->combine != OP_ADD || output->finish ||
        stage->running || !(stage->reduced & stage_axes(stage)) ||
        output->value->dtype != DTYPE_I32)
        return false;
    Product product;
    bool is_product = product_find(s, stage, &product);
    int axis = words_axis(graph, stage), word = 0;
    Dots ways[] = {{0},
                   half_dots(s, stage, axis),
                   byte_dots(s, stage, axis, is_product ? product.columns : -1)};
    unsigned legal = 1;
    for (int i = 1; i < COUNT_OF(ways); i++) {
        // Only packing repays assembling words, and it makes halves as easily as bytes.
        if (!ways[i].value || (ways[i].assembled && !is_product)) continue;
        legal |= 1u << i;
        if (!word || ways[i].op != OP_DOT_HALVES || !ways[i].assembled) word = i;
    }
    if (legal == 1) return false;
    Sym points = stage_points(graph, stage, stage->reduced);
    if (prove_high(stage->facts, points) < s->tuning->least_word_depth ||
        stage_bound(stage, axis) < 1 << word)
        word = 0;
    word = decide_word(s, stage, KNOB_WORD, -1, word, legal);
    if (word) apply_words(s, stage, axis, 1 << word, ways[word], threading, out);
    return word;
}
