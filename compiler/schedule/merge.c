// Fusion at the level of points. Two stages over the same box become one when each point of the
// later needs only that point of the earlier:
//
//     %2[$0, $1] = exp(...)                      %2[$0, $1] = exp(...)
//     %3[$0] = add of %2[$0, $1]        ->       %3[$0] = add of exp(...)
//
// A reduction that is only copied somewhere goes straight there, and what is written to a local and
// never read is dropped.
#include "schedule/scheduler.h"

// Pairs each axis of `stage` with one of `model`: first as their contacts suggest, then in order.
static bool match_axes(Graph *graph, const Stage *model, const Stage *stage, Contacts contacts,
                       int *to) {
    AxisSet matched = 0, taken = 0;
    for (int conflicts = 1; conflicts >= 0; conflicts--) {
        LIST_EACH (contact, contacts) {
            const Node *first = contact->first, *second = contact->second;
            if (contact->conflict != conflicts || !frame_equal(first->frame, second->frame))
                continue;
            for (int d = 0; d < first->frame->shape.rank; d++) {
                int64_t step;
                int a = index_axis(graph, first->index[d], &step);
                int b = index_axis(graph, second->index[d], &step);
                if (a < 0 || b < 0 || taken & AXIS(a) || matched & AXIS(b)) continue;
                to[b] = a, taken |= AXIS(a), matched |= AXIS(b);
            }
        }
    }
    for (int b = 0; b < stage->rank; b++) {
        if (!(matched & AXIS(b))) {
            to[b] = __builtin_ctz(~taken);
            taken |= AXIS(to[b]);
        }
        if (prove_eq(stage->facts, model->ranges[to[b]].extent, stage->ranges[b].extent) !=
            ANSWER_YES)
            return false;
    }
    return true;
}

static bool share_work(Arena *arena, const Stage *first, const Stage *second) {
    Map nodes = {0};
    LIST_EACH (node, first->nodes)
        if ((*node)->kind == NODE_COMPUTE && (*node)->axes == AXIS(first->rank) - 1)
            map_put(arena, &nodes, *node, *node);
    LIST_EACH (node, second->nodes)
        if (map_get(&nodes, *node)) return true;
    return false;
}

// Whether running the two in step is right, and saves work or a trip through memory.
static bool gains_from_merging(Graph *graph, const Stage *first, const Stage *second) {
    if (first->reduced && second->reduced && first->reduced != second->reduced) return false;
    bool gains = false;
    Contacts contacts = stage_contacts(graph, first, second);
    LIST_EACH (c, contacts) {
        bool same = read_same(c->first, c->second) && !c->first->operand_count;
        bool reduces = (c->first_output && c->first_output->combine) ||
                       (c->second_output && c->second_output->combine);
        if (c->conflict && (!same || reduces)) return false;
        bool neighbours = c->first_output && c->second_output &&
                          sym_is_constant(sym_sub(c->first->offset, c->second->offset), NULL);
        AxisSet shared = c->first->axes;
        gains |=
            (same || neighbours) && (shared == AXIS(first->rank) - 1 ||
                                     (first->reduced && shared & first->reduced & second->reduced));
    }
    return gains || share_work(graph->arena, first, second);
}

static int count_reductions(const Stage *stage) {
    int count = 0;
    LIST_EACH (output, stage->outputs) count += output->combine != OP_NONE;
    return count;
}

static const Stage *join_in_step(Graph *graph, const Stage *first, const Stage *second) {
    Stage *both = stage_side_by_side(graph, first, second);
    if (both) both->facts = second->facts;
    return both;
}

// Scatters to different storage go in step if they have indices or values in common.
static const Stage *join_scatters(Graph *graph, const Stage *first, const Stage *second) {
    if (first->ordered != second->ordered || stage_conflicts(graph, first, second) ||
        !stage_contacts(graph, first, second).count)
        return NULL;
    return join_in_step(graph, first, second);
}

// The members of one scan are computed together.
static const Stage *join_scans(Graph *graph, const Stage *first, const Stage *second) {
    if (first->combiner != second->combiner || first->reduced != second->reduced ||
        stage_conflicts(graph, first, second))
        return NULL;
    for (int m = 0; m < stage_members(first); m++)
        if (stage_member(first, m) != stage_member(second, m)) return NULL;
    return join_in_step(graph, first, second);
}

// The two stages as one, or NULL.
static const Stage *join(Scheduler *s, const Stage *first, const Stage *second) {
    Graph *graph = s->graph;
    if (first->rank != second->rank || first->outputs.count + second->outputs.count > MAX_OUTPUTS)
        return NULL;
    if (stage_redo_test(first) != stage_redo_test(second)) return NULL;
    if (first->combiner) return join_scans(graph, first, second);
    if (count_reductions(first) + count_reductions(second) > s->tuning->merged_reductions ||
        first->cost + second->cost > s->tuning->merged_cost)
        return NULL;
    if (first->ordered) return join_scatters(graph, first, second);
    if (!stage_is_plain(first) || !stage_is_plain(second)) return NULL;
    Contacts contacts = stage_contacts(graph, first, second);
    int to[MAX_AXES];
    if (!(contacts.count || share_work(graph->arena, first, second)) ||
        !match_axes(graph, first, second, contacts, to))
        return NULL;
    second = stage_permute(graph, second, to);
    if (!gains_from_merging(graph, first, second)) return NULL;

    Stage draft = *second;
    draft.reduced |= first->reduced;
    draft.outputs.count = draft.outputs.capacity = 0;
    LIST_EACH (early, first->outputs) {
        bool overwritten = false;
        LIST_EACH (late, second->outputs) overwritten |= read_same(early->place, late->place);
        if (!overwritten) LIST_PUSH(graph->arena, draft.outputs, *early);
    }
    Rewrite rewrite = stage_forwarding(graph, first);
    LIST_EACH (late, second->outputs) {
        Output output = *late;
        output.value = node_rewrite(&rewrite, late->value);
        LIST_PUSH(graph->arena, draft.outputs, output);
    }
    return stage_finish(graph, draft);
}

// A stage that only passes on what a reduction left in a storage.
typedef struct Relay {
    const Node *read;
    bool adds;          // To what its place holds.
    const Node *finish; // Or what it makes of the value, if anything.
} Relay;

static bool find_relay(Scheduler *s, const Stage *source, const Stage *copy, Relay *relay) {
    if (!stage_is_map(copy)) return false;
    const Output *output = copy->outputs.items;
    const Node *value = output->value;
    *relay = (Relay){.read = value};
    if (value->kind == NODE_COMPUTE && value->op == OP_ADD &&
        value->operands[0]->kind == NODE_READ && read_same(value->operands[0], output->place)) {
        *relay = (Relay){value->operands[1], .adds = true};
    } else if (value->kind == NODE_COMPUTE) {
        // Only a product has a tile of results in registers, with work for them to overlap.
        Product product;
        if (copy->reads.count != 1 || copy->cost > s->tuning->finish_cost ||
            !product_find(s, source, &product))
            return false;
        LIST_EACH (node, copy->nodes)
            if ((*node)->kind == NODE_INDEX) return false;
        *relay = (Relay){copy->reads.items[0], .finish = value};
    }
    const Node *read = relay->read;
    return read->kind == NODE_READ && read->dtype == value->dtype &&
           stage_writes(source, read->frame->storage);
}

// `source`, writing to the place of `copy` rather than to the storage of `read`; or NULL.
static const Stage *redirect(Graph *graph, const Stage *source, const Stage *copy, Relay relay) {
    const Node *read = relay.read;
    const Storage *between = read->frame->storage;
    Stage draft = *stage_copy(graph, source);
    Output *output = draft.outputs.items;
    while (output->place->frame->storage != between) output++;
    if (!output->combine || output->resume || output->place->frame != read->frame ||
        (output->finish && (relay.adds || relay.finish)) ||
        (relay.adds && (output->combine != OP_ADD || source->running)))
        return NULL;

    Sym to[MAX_AXES] = {0};
    int matched = 0;
    for (int d = 0; d < read->frame->shape.rank; d++) {
        int64_t step;
        int a = index_axis(graph, output->place->index[d], &step);
        int b = index_axis(graph, read->index[d], &step);
        if (a < 0 && b < 0 && output->place->index[d] == read->index[d]) continue;
        if (a < 0 || b < 0 || to[b] || output->place->index[d] != graph->axes[a] ||
            read->index[d] != graph->axes[b] ||
            prove_eq(copy->facts, source->ranges[a].extent, copy->ranges[b].extent) != ANSWER_YES)
            return NULL;
        to[b] = graph->axes[a], matched++;
    }
    if (matched != copy->rank) return NULL;
    Contacts contacts = stage_contacts(graph, source, copy);
    LIST_EACH (c, contacts)
        if (c->conflict && (c->first != output->place || c->second != read || !c->first_output))
            return NULL;
    output->place =
        stage_substitute(graph, copy, copy->rank, graph->axes, to)->outputs.items->place;
    output->resume = relay.adds ? graph->one : NULL;
    if (relay.finish) output->finish = relay.finish, output->result = read;
    draft.name = copy->name, draft.facts = copy->facts;
    return stage_finish(graph, draft);
}

static bool only_between(Scheduler *s, Stages stages, const Storage *storage, int writer,
                         int reader) {
    if (!map_get(&s->locals, storage)) return false;
    for (int i = 0; i < stages.count; i++) {
        const Stage *stage = stages.items[i];
        if (stage && ((i != reader && stage_reads(stage, storage)) ||
                      (i != writer && stage_writes(stage, storage))))
            return false;
    }
    return true;
}

// Whether stage `moved` could cross all the stages between `low` and `high`.
static bool can_cross(Graph *graph, Stages stages, int moved, int low, int high) {
    for (int i = low + 1; i < high; i++) {
        const Stage *other = stages.items[i], *stage = stages.items[moved];
        if (other && (moved < i ? stage_conflicts(graph, stage, other)
                                : stage_conflicts(graph, other, stage)))
            return false;
    }
    return true;
}

// Merged stages leave NULL behind them. `apart` has the names of those that are to stay as they
// are.
static bool try_pair(Scheduler *s, Stages stages, int early, int late, Map *apart) {
    Graph *graph = s->graph;
    const Stage *first = stages.items[early], *second = stages.items[late], *merged = NULL;
    if (!first || !second || map_get(apart, second->name)) return false;
    Relay relay;
    if (find_relay(s, first, second, &relay) &&
        only_between(s, stages, relay.read->frame->storage, early, late))
        merged = redirect(graph, first, second, relay);
    if (!merged) merged = join(s, first, second);
    if (!merged) return false;
    bool rises = can_cross(graph, stages, late, early, late);
    if (!rises && !can_cross(graph, stages, early, early, late)) return false;
    if (!decide_flag(s, second, KNOB_MERGE, true)) {
        map_put(graph->arena, apart, second->name, second);
        return false;
    }
    stages.items[early] = rises ? merged : NULL;
    stages.items[late] = rises ? NULL : merged;
    return true;
}

static bool drop_unread(Scheduler *s, Stages stages, int number) {
    const Stage *stage = stages.items[number];
    if (!stage) return false;
    Stage draft = *stage;
    draft.outputs.count = draft.outputs.capacity = 0;
    LIST_EACH (output, stage->outputs) {
        const Storage *storage = output->place->frame->storage;
        bool needed = !map_get(&s->locals, storage);
        for (int i = number + 1; i < stages.count && !needed; i++) {
            const Stage *later = stages.items[i];
            needed = later && (stage_reads(later, storage) ||
                               (later->reduced && stage_writes(later, storage)));
        }
        if (needed) LIST_PUSH(s->graph->arena, draft.outputs, *output);
    }
    if (draft.outputs.count == stage->outputs.count) return false;
    if (!count_reductions(&draft)) draft.reduced = 0;
    stages.items[number] = draft.outputs.count ? stage_finish(s->graph, draft) : NULL;
    return true;
}

// A reduction that reads again what the one before it did had better start from the other end.
static const Stage *turn_around(Graph *graph, Stages earlier, const Stage *stage) {
    for (int i = earlier.count - 1; i >= 0 && stage->reduced && !stage->running; i--) {
        const Stage *before = earlier.items[i];
        if (!before->reduced) continue;
        Contacts contacts = stage_contacts(graph, before, stage);
        Stage *turned = stage_copy(graph, stage);
        LIST_EACH (contact, contacts)
            turned->backward |= !before->backward && contact->first->axes == stage_axes(before);
        return turned;
    }
    return stage;
}

Stages open_batch(Scheduler *s, const Action *batch, const char *part) {
    Graph *graph = s->graph;
    LIST_EACH (local, batch->locals) map_put(graph->arena, &s->locals, *local, *local);
    Stages stages = {0};
    LIST_EACH (stage, batch->stages)
        LIST_PUSH(graph->arena, stages, part ? stage_part(graph, *stage, part) : *stage);
    return stages;
}

Stages merge_stages(Scheduler *s, Stages stages) {
    Map apart = {0};
    for (bool changed = true; changed;) {
        changed = false;
        for (int late = 1; late < stages.count; late++)
            for (int early = late - 1; early >= 0; early--)
                changed |= try_pair(s, stages, early, late, &apart);
        for (int i = stages.count - 1; i >= 0; i--) changed |= drop_unread(s, stages, i);
    }
    Stages left = {0};
    LIST_EACH (stage, stages)
        if (*stage) LIST_PUSH(s->graph->arena, left, turn_around(s->graph, left, *stage));
    return left;
}

static Stages without_gaps(Graph *graph, Stages stages) {
    Stages left = {0};
    LIST_EACH (stage, stages)
        if (*stage) LIST_PUSH(graph->arena, left, *stage);
    return left;
}

Stages merge_inner_sums(Scheduler *s, Stages stages) {
    for (int early = 0; early < stages.count; early++) {
        const Stage *inner = stages.items[early];
        const Storage *between = inner->outputs.items->place->frame->storage;
        int late = early + 1;
        if (!inner->reduced || between->frame->dtype != DTYPE_I32) continue;
        while (late < stages.count && !stage_reads(stages.items[late], between)) late++;
        if (late == stages.count || !only_between(s, stages, between, early, late) ||
            !can_cross(s->graph, stages, early, early, late))
            continue;
        const Stage *joined = inner_join(s, inner, stages.items[late]);
        if (joined) stages.items[early] = NULL, stages.items[late] = joined;
    }
    return without_gaps(s->graph, stages);
}

Stages merge_shifts(Scheduler *s, Stages stages) {
    for (int late = 1; late < stages.count; late++) {
        for (int early = late - 1; early >= 0; early--) {
            const Stage *copy = stages.items[early], *update = stages.items[late];
            if (!copy || !stage_reads(copy, update->outputs.items->place->frame->storage)) continue;
            const Storage *between = copy->outputs.items->place->frame->storage;
            if (!stage_reads(update, between) || !only_between(s, stages, between, early, late) ||
                !can_cross(s->graph, stages, early, early, late))
                continue;
            const Stage *joined = shift_join(s, copy, update);
            if (joined && decide_flag(s, update, KNOB_SHIFT, true))
                stages.items[early] = NULL, stages.items[late] = joined;
        }
    }
    return without_gaps(s->graph, stages);
}

Actions merge_actions(const Scheduler *s, Actions actions, const char *part) {
    Graph *graph = s->graph;
    Actions out = {0};
    LIST_EACH (old, actions) {
        Action *action = action_add(graph, **old, &out);
        action->body = merge_actions(s, action->body, part);
        action->otherwise = merge_actions(s, action->otherwise, part);
        Scheduler own = *s;
        own.locals = (Map){0};
        action->stages = merge_stages(&own, open_batch(&own, action, part));
        action->locals.count = action->locals.capacity = 0;
        LIST_EACH (local, (*old)->locals)
            if (stages_touch(action->stages, *local))
                LIST_PUSH(graph->arena, action->locals, *local);
    }
    return out;
}
