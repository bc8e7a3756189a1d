// Checks the indices of a gather or a scatter as it goes. The program has a pass of its own for
// that, which finds their least and greatest; here each tile has those of its own indices, and
// keeps the indices if they were computed.
//
//     %1[] = maximum of f(x[$0])         tiles n from at in N
//     check %1 < V                         %1[] = maximum of f(x[$0]), indices[$0 - at] = the same
//     y[$0] = t[?0](f(x[$0]))     ->       if not %1 < V
//                                            the first two lines, as they were
//                                          y[$0] = t[?0](indices[$0 - at])
//
// So an error is the one that the program gives, whichever tile comes upon it. A short row
// in a program's loop, as of a sparse matrix, is one scalar loop whose tiles are single points.
#include "schedule/scheduler.h"

typedef struct Checked {
    Actions before; // Scalars that have nothing to do with the indices.
    Actions tests;  // The other scalars, and the checks.
    Stage extremes; // All the reductions.
    Map sources;    // From each of those scalars, and each reduction's storage, to that storage.
    LIST(const Inst *) awaited; // The last check on each reduction, until it has come.
    const Action *batch;
    int count; // Of all these actions.
} Checked;

static bool add_extremes(Arena *arena, Checked *checked, const Action *batch) {
    Stage *all = &checked->extremes;
    LIST_EACH (item, batch->stages) {
        const Stage *stage = *item;
        const Output *output = stage->outputs.items;
        if (!stage->last_check || !stage->rank || stage->reduced != AXIS(stage->rank) - 1 ||
            (output->combine != OP_MINIMUM && output->combine != OP_MAXIMUM) ||
            batch->locals.count || (all->rank && !stage_same_box(all, stage)) ||
            all->outputs.count == MAX_OUTPUTS / 2)
            return false;
        // An index such as `arange(N)` needs its check in stages that do not gather by it.
        if (!stage->reads.count) return false;
        LIST_EACH (read, stage->reads)
            if ((*read)->operand_count) return false;
        if (!all->rank) *all = *stage, all->outputs.count = all->outputs.capacity = 0;
        LIST_PUSH(arena, all->outputs, *output);
        LIST_PUSH(arena, checked->awaited, stage->last_check);
        map_put(arena, &checked->sources, output->place->frame->storage,
                output->place->frame->storage);
    }
    return true;
}

// Finds the reduction that a scalar comes from, if any. False if there are several.
static bool find_source(Arena *arena, const Checked *checked, const Node *value,
                        const void **source) {
    Nodes nodes = node_all(arena, value);
    // An element such as the `y[i]` of `y[i] += ...` may be read before the checks.
    if (value->kind == NODE_READ && !value->operand_count &&
        !map_get(&checked->sources, value->frame->storage))
        return true;
    LIST_EACH (item, nodes) {
        const Node *node = *item;
        const void *own =
            map_get(&checked->sources, node->frame ? (const void *)node->frame->storage : node);
        if ((node->frame && !own) || (own && *source && own != *source)) return false;
        if (own) *source = own;
    }
    return true;
}

static bool add_action(Arena *arena, Checked *checked, Action *action) {
    const void *source = NULL;
    switch (action->kind) {
    case ACTION_BATCH: return add_extremes(arena, checked, action);
    case ACTION_ALLOCATE: break;
    case ACTION_SCALAR:
        if (!find_source(arena, checked, action->value, &source)) return false;
        map_put(arena, &checked->sources, action->scalar, source);
        break;
    case ACTION_CHECK:
        if (!find_source(arena, checked, action->values.items[0], &source) || !source) return false;
        for (int i = checked->awaited.count - 1; i >= 0; i--)
            if (checked->awaited.items[i] == action->source)
                checked->awaited.items[i] = checked->awaited.items[--checked->awaited.count];
        break;
    default: return false;
    }
    Actions *list = source ? &checked->tests : &checked->before;
    LIST_PUSH(arena, *list, action);
    return true;
}

static bool find_checked(Arena *arena, Actions actions, Checked *checked) {
    for (; checked->count < actions.count; checked->count++) {
        Action *action = actions.items[checked->count];
        if (action->kind == ACTION_BATCH && !action->stages.items[0]->last_check) {
            checked->batch = action, checked->count++;
            return checked->tests.count && !checked->awaited.count;
        }
        if ((!checked->count && action->kind != ACTION_BATCH) ||
            !add_action(arena, checked, action))
            return false;
    }
    return false;
}

static bool is_extreme(const Checked *checked, const Node *index) {
    for (;; index = index->operands[0]) {
        LIST_EACH (output, checked->extremes.outputs)
            if (output->value == index) return true;
        if (index->kind != NODE_COMPUTE || index->op != OP_CONVERT) return false;
    }
}

// Whether an index comes from other parameters than those that are checked, and so has its own
// check.
static bool is_unrelated(Arena *arena, const Checked *checked, const Node *index) {
    Nodes nodes = node_all(arena, index);
    LIST_EACH (node, nodes) {
        const Storage *storage = (*node)->frame ? (*node)->frame->storage : NULL;
        if (storage && (storage->kind == STORAGE_LOCAL || stage_reads(&checked->extremes, storage)))
            return false;
    }
    return true;
}

// How many of these indices a stage uses; or -1 if it may use one that is not of the same point.
static int count_indices(Graph *graph, const Checked *checked, const Stage *stage) {
    Nodes nodes = stage_accesses(graph, stage);
    LIST_EACH (node, stage->nodes)
        if ((*node)->kind == NODE_INDEX) LIST_PUSH(graph->arena, nodes, *node);
    int count = 0;
    LIST_EACH (node, nodes) {
        for (int i = 0; i < (*node)->operand_count; i++) {
            const Node *index = (*node)->operands[i];
            if (is_extreme(checked, index))
                count++;
            else if (!is_unrelated(graph->arena, checked, index))
                return -1;
        }
    }
    return count;
}

// The number of the one stage that relies on the checks, if it can do them itself; else -1.
static int find_user(Scheduler *s, const Checked *checked, Stages stages) {
    int user = -1;
    for (int i = 0; i < stages.count && user < 0; i++) {
        const Stage *stage = stages.items[i];
        int indices = count_indices(s->graph, checked, stage);
        if (indices < 0 || stage_conflicts(s->graph, &checked->extremes, stage)) return -1;
        if (indices) user = i;
    }
    if (user < 0) return -1;
    const Stage *stage = stages.items[user];
    Product product;
    if (!stage_same_box(&checked->extremes, stage) || stage->reduced & AXIS(0) ||
        stage_bound(stage, 0) < s->tuning->least_prepared || product_find(s, stage, &product))
        return -1;
    // A large local would rather share tiles with its other stages.
    Nodes accesses = stage_accesses(s->graph, stage);
    LIST_EACH (access, accesses)
        if (!(*access)->operand_count && map_get(&s->locals, (*access)->frame->storage)) return -1;
    return user;
}

static void add_tests(Graph *graph, const Checked *checked, bool fail, Actions *out) {
    LIST_EACH (action, checked->tests)
        if (fail || (*action)->kind != ACTION_CHECK) action_add(graph, **action, out);
}

// Checks the indices of a tile of `user`, and returns that, with the computed ones read back.
static const Stage *check_tile(Scheduler *s, const Checked *checked, const Stage *user,
                               Actions *out) {
    Graph *graph = s->graph;
    Stage *tile = stage_part(graph, &checked->extremes, "tile");
    tile->ranges[0] = user->ranges[0];
    Rewrite rewrite = {.graph = graph};
    Stages closing = {0};
    for (int i = 0; i < checked->extremes.outputs.count; i++) {
        Output *output = &tile->outputs.items[i];
        const Node *place = output->place, *index = output->value;
        add_scratch(s, place->frame->storage, user->facts, out);
        if (node_widens(index)) {
            index = output->value = index->operands[0];
            output->place = stage_scratch(graph, tile, 0, "extreme", index->dtype);
            add_scratch(s, output->place->frame->storage, user->facts, out);
            LIST_PUSH(graph->arena, closing,
                      stage_map(graph, tile, "wide", 0, place,
                                node_convert(graph, output->place, place->dtype)));
        }
        bool is_next = index->kind == NODE_COMPUTE && index->op == OP_ADD &&
                       !index->operands[1]->axes && is_extreme(checked, index->operands[0]);
        if (index->kind != NODE_COMPUTE || is_next || map_get(&rewrite.done, index)) continue;
        const Node *kept = stage_scratch(graph, tile, ~0u, "indices", index->dtype);
        add_scratch(s, kept->frame->storage, user->facts, out);
        LIST_PUSH(graph->arena, tile->outputs, (Output){kept, .value = index});
        map_put(graph->arena, &rewrite.done, index, kept);
    }
    schedule_stage(s, stage_finish(graph, *tile), THREADING_NONE, out);
    LIST_EACH (stage, closing) add_plain_nest(s, *stage, -1, out);
    add_tests(graph, checked, false, out);
    const Node *passes = node_constant(graph, DTYPE_BOOL, constant_bool(true));
    LIST_EACH (action, checked->tests)
        if ((*action)->kind == ACTION_CHECK)
            passes = NODE(graph, OP_AND, DTYPE_BOOL, passes, (*action)->values.items[0]);
    Action *failure = action_add(
        graph, (Action){ACTION_IF, .value = NODE(graph, OP_NOT, DTYPE_BOOL, passes)}, out);
    failure->unlikely = true;
    add_plain_nest(s, &checked->extremes, -1, &failure->body);
    add_tests(graph, checked, true, &failure->body);
    return stage_rewrite(user, &rewrite);
}

static void schedule_user(Scheduler *s, const Checked *checked, const Stage *whole,
                          Threading threading, Actions *out) {
    Graph *graph = s->graph;
    Stage *user = stage_copy(graph, whole);
    Sym row = sym_max(stage_points(graph, user, ~AXIS(0)), graph->one);
    int points[] = {s->tuning->task_points,
                    decide_number(s, user, KNOB_TILE, s->tuning->checked_points)};
    for (int level = threading != THREADING_FREE || user->ordered; level < 2; level++) {
        Sym rows = sym_max(sym_div(graph_number(graph, points[level]), row), graph->one);
        cut_axis(s, user, 0, graph_name(graph, "rows", rows), level ? CUT_FORWARD : CUT_PARALLEL,
                 &out);
    }
    out = &action_add(graph, (Action){ACTION_SCOPE, user->span}, out)->body;
    schedule_stage(s, check_tile(s, checked, user, out), THREADING_NONE, out);
}

// The stages, each as this `part`, of the batch that the first actions check for. None if they do
// not.
static Stages find_stages(Scheduler *s, Actions actions, const char *part, Checked *checked) {
    Graph *graph = s->graph;
    if (!s->optimize || !find_checked(graph->arena, actions, checked) ||
        must_guard(s, checked->batch))
        return (Stages){0};
    checked->extremes = *stage_finish(graph, checked->extremes);
    return merge_stages(s, open_batch(s, checked->batch, part));
}

// Takes the points of `whole` one at a time, each after its own check.
static void schedule_singly(Scheduler *s, const Checked *checked, const Stage *whole,
                            Actions *out) {
    Graph *graph = s->graph;
    Stage *step = stage_copy(graph, whole), *start = stage_copy(graph, whole),
          *end = stage_copy(graph, whole);
    start->outputs.count = end->outputs.count = 0;
    LIST_EACH (output, step->outputs) {
        if (!output->combine) continue;
        Output last = *output;
        last.value = stage_scratch(graph, whole, 0, "sum", output->value->dtype);
        add_scratch(s, last.value->frame->storage, whole->facts, out);
        LIST_PUSH(graph->arena, end->outputs, last);
        LIST_PUSH(graph->arena, start->outputs,
                  (Output){last.value, last.value, .combine = last.combine});
        *output = (Output){last.value, output->value, last.combine, .resume = graph->one};
    }
    start->ranges[0].extent = graph->zero;
    step->ranges[0].extent = end->ranges[0].extent = graph->one;
    if (whole->reduced) add_plain_nest(s, stage_finish(graph, *start), -1, out);
    Action *loop = add_tiles(s, whole->facts, whole->ranges[0].extent, graph->one, out);
    if (!loop) arena_abandon(graph->arena, "a row of one point has no loop");
    loop->brief = true;
    step->ranges[0].start = sym_add(step->ranges[0].start, loop->dimensions.items->offset);
    const Stage *point = check_tile(s, checked, step, &loop->body);
    // A failure never gets as far as this, but LLVM would keep registers for its return.
    action_add(graph, (Action){.kind = ACTION_BREAK},
               &loop->body.items[loop->body.count - 1]->body);
    add_plain_nest(s, point, -1, &loop->body);
    if (whole->reduced) add_plain_nest(s, stage_finish(graph, *end), -1, out);
}

// Whether the first stage is one row that can check its own indices, and the others are scalars.
static bool is_sparse_row(Scheduler *s, const Checked *checked, Stages stages) {
    const Stage *row = stages.items[0];
    for (int i = 1; i < stages.count; i++)
        if (stages.items[i]->rank) return false;
    return row->rank == 1 && !row->running && row->cost <= s->tuning->brief_cost &&
           stage_same_box(&checked->extremes, row) && count_indices(s->graph, checked, row) > 0 &&
           !stage_conflicts(s->graph, &checked->extremes, row) &&
           prove_le(row->facts, row->ranges[0].extent, s->graph->one) != ANSWER_YES;
}

SparseRow schedule_sparse_row(const Scheduler *outer, Actions actions, Actions *out) {
    Graph *graph = outer->graph;
    Checked checked = {0};
    SparseRow row = {0};
    Scheduler s = *outer;
    Stages stages = find_stages(&s, actions, "single", &checked);
    if (!stages.count || !is_sparse_row(&s, &checked, stages) ||
        !decide_flag(&s, stages.items[0], KNOB_BRIEF, true))
        return row;
    for (int before = 0; row.count < checked.count; row.count++) {
        Action *action = actions.items[row.count];
        if (before < checked.before.count && action == checked.before.items[before])
            action_add(graph, *checked.before.items[before++], out);
        else
            LIST_PUSH(graph->arena, row.actions, action);
    }
    // The short version comes second, since it gives the extremes storage of its own.
    Action *choice = add_choice(&s, graph_number(graph, s.tuning->single_points + 1),
                                stages.items[0]->ranges[0].extent, out);
    row.usual = &choice->body;
    out = &action_add(graph, (Action){ACTION_SCOPE, .minor = true}, &choice->otherwise)->body;
    LIST_EACH (stage, stages) allocate_locals(&s, *stage, out);
    schedule_singly(&s, &checked, stages.items[0], out);
    for (int i = 1; i < stages.count; i++) add_plain_nest(&s, stages.items[i], -1, out);
    return row;
}

static Stages part_of(Stages stages, int first, int end) {
    return (Stages){stages.items + first, end - first, end - first};
}

int schedule_checked(const Scheduler *outer, Actions actions, Threading threading, Actions *out) {
    Graph *graph = outer->graph;
    Checked checked = {0};
    Scheduler s = *outer;
    Stages stages = find_stages(&s, actions, "checked", &checked);
    int user = stages.items ? find_user(&s, &checked, stages) : -1;
    if (user < 0 || !decide_flag(&s, stages.items[user], KNOB_CHECK, true)) return 0;

    LIST_EACH (action, checked.before) action_add(graph, **action, out);
    out = &action_add(graph, (Action){ACTION_SCOPE, checked.batch->span}, out)->body;
    LIST_EACH (local, checked.batch->locals) {
        int first = stages.count, last = -1;
        for (int i = 0; i < stages.count; i++)
            if (stage_touches(stages.items[i], *local)) first = first < i ? first : i, last = i;
        if (first > user || last < user) continue;
        map_put(graph->arena, &s.locals, *local, NULL);
        add_scratch(&s, *local, stages.items[first]->facts, out);
    }
    schedule_stages(&s, part_of(stages, 0, user), threading, out);
    schedule_user(&s, &checked, stages.items[user], threading, out);
    schedule_stages(&s, part_of(stages, user + 1, stages.count), threading, out);
    return checked.count;
}
