// Gives light work inside a program's loop a second version, for when it is short. A row of a
// triangular solve is done before the usual code has counted its tasks:
//
//     for i in N
//       if i <= 2048
//         nest writing %1 over reduce $0: i
//       else
//         parallel tiles ...
//
// That version is one plain nest for each stage, with no tiles, threads or prefetches. The test
// bounds its extents, so its sums need no blocks and its locals fit on the stack. Outside any loop,
// reductions get one too, for the sake of a call on a few elements.
#include "schedule/scheduler.h"

// The most points along each axis of the short version; 0 if there is to be none.
static int brief_limit(Scheduler *s, Stages stages, Threading threading, bool repeated) {
    const Tuning *tuning = s->tuning;
    int cost = 0, rank = 0;
    bool keeps = false, reduces = false, varies = false, generates = false;
    LIST_EACH (item, stages) {
        const Stage *stage = stage_collapse(s->graph, *item);
        Product product;
        int axes = __builtin_popcount(stage_axes(stage));
        if (axes > 2 || stage->ordered || stage->bordered || product_find(s, stage, &product))
            return 0;
        if (axes && !stage_redo_test(stage)) cost += stage->cost;
        if (axes > rank) rank = axes;
        reduces |= stage->reduced != 0;
        varies |= !stage->running && !stage_redo_test(stage) &&
                  stage_points(s->graph, stage, stage->reduced)->term_count;
        generates |= axes && !stage->reads.count;
        LIST_EACH (output, stage->outputs)
            keeps |= output->place->axes && map_get(&s->locals, output->place->frame->storage);
    }
    // A stage or two along a constant length have little to set up.
    bool has_toll = varies || (reduces && rank == 2 && stages.count > 2);
    if (!repeated && (!has_toll || generates || cost > tuning->tiny_cost)) return 0;
    if (!repeated) return rank == 1 ? tuning->brief_kept_points : keeps ? tuning->tiny_side : 0;
    // Where no threads are to be had, a map has no toll.
    if (!rank || cost > tuning->brief_cost || (threading == THREADING_NONE && !reduces && !keeps))
        return 0;
    return rank == 2 ? tuning->brief_side
           : keeps   ? tuning->brief_kept_points
                     : tuning->brief_points;
}

void brief_find_recurrences(Scheduler *s, Actions actions, bool repeated) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        LIST_EACH (stage, action->stages) {
            const Storage *storage = (*stage)->outputs.items->place->frame->storage;
            if (repeated && !stage_axes(*stage))
                map_put(s->graph->arena, &s->recurrent, storage, storage);
        }
        brief_find_recurrences(s, action->body, repeated || action_is_loop(action));
        brief_find_recurrences(s, action->otherwise, repeated);
    }
}

// A vector load waits until an element that was just stored has reached the cache, while a scalar
// takes it straight from the store. In a recurrence that element is likely the last.
static void choose_tail(const Scheduler *s, const Stage *stage, RegisterTile *tile) {
    LIST_EACH (read, stage->reads) {
        if (!((*read)->axes & AXIS(tile->vector)) ||
            !map_get(&s->recurrent, (*read)->frame->storage))
            continue;
        tile->masked = false;
        tile->scalar_end = stage->reduced & AXIS(tile->vector);
    }
}

// `follows` says that a reduction has just stored what the stage reads, an element at a time.
static void add_brief_nest(Scheduler *s, const Stage *stage, bool follows, Actions *out) {
    Scheduler plain = *s;
    plain.optimize = false;
    int vector = propose_vector(s, stage);
    // Setting up the addresses of lanes that lie apart takes longer than a few steps do.
    Nodes accesses = stage_accesses(s->graph, stage);
    LIST_EACH (access, accesses)
        if (vector >= 0 && !(*access)->operand_count && !stage->reduced &&
            read_walk(s->graph, *access, vector) == WALK_SCATTERED)
            vector = -1;
    RegisterTile tile = propose_tile(&plain, stage, vector);
    if (vector >= 0 && stage->cost <= s->tuning->long_chain && !stage->running) {
        choose_tail(s, stage, &tile);
        tile.copies[vector] = tile.spare[vector] = s->tuning->brief_vectors;
    }
    if (follows) tile.masked = false;
    add_nest(&plain, stage, decide_tile(s, stage, tile), NEST_PLAIN, out);
}

Actions *schedule_brief(Scheduler *s, Stages stages, Threading threading, bool repeated,
                        Actions *out) {
    Graph *graph = s->graph;
    Sym limit = graph_number(graph, brief_limit(s, stages, threading, repeated)), longest = NULL;
    if (limit == graph->zero) return out;
    const Stage *last = stages.items[stages.count - 1];
    const Facts *facts = last->facts;
    LIST_EACH (stage, stages) {
        for (int a = 0; a < (*stage)->rank; a++) {
            Sym extent = (*stage)->ranges[a].extent;
            Answer fits = prove_le(facts, extent, limit);
            if (fits == ANSWER_NO) return out;
            if (fits == ANSWER_YES) continue;
            facts = facts_add_le(facts, extent, limit);
            longest = longest ? sym_max(longest, extent) : extent;
        }
    }
    if (!longest || !decide_flag(s, last, KNOB_BRIEF, true)) return out;
    Action *choice = add_choice(s, longest, limit, out);
    choice->minor = true;
    Map allocated = {0};
    LIST_EACH (item, stages) {
        Stage *stage = stage_part(graph, *item, "brief");
        stage->facts = facts, stage->prefetches.count = 0;
        Nodes accesses = stage_accesses(graph, stage);
        LIST_EACH (access, accesses) {
            const Storage *storage = (*access)->frame->storage;
            if (!map_get(&s->locals, storage) || map_get(&allocated, storage)) continue;
            map_put(graph->arena, &allocated, storage, storage);
            add_scratch(s, storage, facts, &choice->body);
        }
        Actions *inside = &choice->body;
        const Stage *guarded = guard_redo(s, stage, false, &inside);
        bool follows = !repeated && !stage->reduced && stage->rank < last->rank;
        add_brief_nest(s, stage_collapse(graph, guarded), follows, inside);
    }
    return &choice->otherwise;
}
