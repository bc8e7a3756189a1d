// Cuts a reduced axis into tiles, each of which goes on from the result of the one before. A float
// sum would lose more with each tile, so now and then it moves to a bank, and only what that
// addition rounds away stays behind:
//
//     tiles n2 from at1 in K by 512
//       if 64 more tiles are done:  bank[$0], y[$0] = bank[$0] + y[$0], what that lost
//       if this is the last tile:   y[$0] += bank[$0]
//       y[$0] += add of x[$1, $0] over $1: n2 from at1
#include "schedule/scheduler.h"

// Scratch for the results of an output, which exists only if `excess` is positive. NULL if it never
// is.
static const Node *add_rare_scratch(Scheduler *s, const Stage *stage, const Output *output,
                                    const char *name, Sym excess, Actions *out) {
    Graph *graph = s->graph;
    if (prove_le(stage->facts, excess, graph->zero) == ANSWER_YES) return NULL;
    const Node *scratch = stage_scratch(graph, stage, ~stage->reduced, name, output->value->dtype);
    add_scratch(s, scratch->frame->storage, stage->facts, out)->value =
        node_at_most(graph, graph->one, excess);
    return scratch;
}

// What rounding took from `sum`, which is `a + b`: Knuth's two-sum. Past an infinity it is 0.
static const Node *rounding_loss(Graph *graph, const Node *a, const Node *b, const Node *sum) {
    DType dtype = sum->dtype;
    const Node *taken = NODE(graph, OP_SUB, dtype, sum, a);
    const Node *of_a = NODE(graph, OP_SUB, dtype, a, NODE(graph, OP_SUB, dtype, sum, taken));
    const Node *lost = NODE(graph, OP_ADD, dtype, of_a, NODE(graph, OP_SUB, dtype, b, taken));
    return NODE(graph, OP_WHERE, dtype, NODE(graph, OP_EQ, DTYPE_BOOL, lost, lost), lost,
                node_constant(graph, dtype, constant_float(0)));
}

static const Node *where_le(Graph *graph, Sym left, Sym right, const Node *a, const Node *b) {
    return NODE(graph, OP_WHERE, a->dtype, node_at_most(graph, left, right), a, b);
}

// The stage that moves a sum to its bank at each `period`, and back where nothing is `unfinished`.
static const Stage *banking(Graph *graph, const Stage *stage, const Output *output,
                            const Node *bank, Sym done, Sym period) {
    const Node *sum = output->interim ? output->interim : output->place;
    const Node *before =
        where_le(graph, done, period, node_constant(graph, bank->dtype, constant_float(0)), bank);
    const Node *after = NODE(graph, OP_ADD, bank->dtype, before, sum);
    Stage draft = *stage_map(graph, stage, "bank", ~stage->reduced, bank, after);
    LIST_PUSH(graph->arena, draft.outputs,
              (Output){sum, .value = where_le(graph, output->unfinished, graph->zero, after,
                                              rounding_loss(graph, before, sum, after))});
    return stage_finish(graph, draft);
}

void cut_sum(Scheduler *s, Stage *stage, int axis, Sym size, Cut cut, int vector, Actions **out) {
    Graph *graph = s->graph;
    Sym total = stage->ranges[axis].extent, period = sym_mul_int(size, s->tuning->chained_tiles);
    const Node *banks[MAX_OUTPUTS] = {0};
    for (int o = 0; o < stage->outputs.count; o++) {
        Output *output = &stage->outputs.items[o];
        if (!output_rounds(output)) continue;
        // In `y += sum(x)`, the sum is complete before it meets `y`.
        if (output->resume && !output->finish)
            output->interim =
                add_rare_scratch(s, stage, output, "sums", sym_sub(total, size), *out);
        if (output->interim) output->resume = NULL;
        banks[o] = add_rare_scratch(s, stage, output, "bank", sym_sub(total, period), *out);
    }
    Sym done = cut_axis(s, stage, axis, size, cut, out);
    if (done == graph->zero) return;
    Sym unfinished = sym_sub(total, sym_add(done, stage->ranges[axis].extent));
    Actions *between = NULL;
    for (int o = 0; o < stage->outputs.count; o++) {
        Output *output = &stage->outputs.items[o];
        output->resume = output->resume ? sym_add(output->resume, done) : done;
        output->unfinished = unfinished;
        if (!banks[o]) continue;
        if (!between) {
            Action *late = add_choice(s, period, done, *out);
            late->minor = true, between = &late->body;
            between =
                &add_choice(s, sym_min(sym_mod(done, period), unfinished), graph->zero, between)
                     ->body;
        }
        add_plain_nest(s, banking(graph, stage, output, banks[o], done, period), vector, between);
    }
}
