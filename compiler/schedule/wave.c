// Finds whether stages depend only on nearby rows of one another, and so how far each must lag. In
//
//     for t in steps
//       %1[$0, $1] = add(u[$0, $1], u[$0 + 2, $1])
//       u[$0 + 1, $1] = %1[$0, $1]
//
// the second stage overwrites what the first still needs for its next tile, so it lags by one. The
// next round's first stage needs that result a tile ahead, so the period is two.
#include "schedule/wave.h"

// Every pair of stages is looked at. Only a chain with many locals is worth that for more.
enum { MAX_FOLLOWERS = 24, CHAIN_LOCALS = 8 };

Sym follower_rows(const Graph *graph, const Follower *follower) {
    return follower->axis < 0 ? graph->one : follower->stage->ranges[follower->axis].extent;
}

static Track *track_of(const Wave *wave, const Storage *storage) {
    LIST_EACH (track, wave->tracks)
        if (track->storage == storage) return track;
    return NULL;
}

static bool changes(const Wave *wave, Sym sym) {
    return wave->time && sym_mentions(sym, wave->time);
}

static bool is_scalar(const Node *access) { return access->frame->storage->frame->shape.rank == 0; }

static bool is_closed_over(const Wave *wave, const Storage *storage) {
    LIST_EACH (stage, wave->closing)
        if (storage->frame->shape.rank == 0 && stage_writes(*stage, storage)) return true;
    return false;
}

static bool add_stage(Graph *graph, Wave *wave, const Stage *stage) {
    if (stage->ordered || stage->running ||
        (wave->followers.count == MAX_FOLLOWERS && !wave->chain) ||
        (stage->reduced && stage->reduced != AXIS(stage->rank) - 1))
        return false;
    for (int a = 0; a < stage->rank; a++)
        if (changes(wave, stage->ranges[a].extent)) return false;
    bool closes = false, follows = stage->rank > 0;
    Nodes accesses = stage_accesses(graph, stage);
    LIST_EACH (access, accesses) follows |= !is_scalar(*access);
    LIST_EACH (output, stage->outputs) {
        const Storage *storage = output->place->frame->storage;
        if (is_scalar(output->place) != (output->combine || !follows)) return false;
        closes |= is_scalar(output->place);
        if (!is_scalar(output->place) && !track_of(wave, storage))
            LIST_PUSH(graph->arena, wave->tracks, (Track){storage});
    }
    LIST_EACH (read, stage->reads)
        if (follows && is_closed_over(wave, (*read)->frame->storage)) return false;
    if (follows) LIST_PUSH(graph->arena, wave->followers, (Follower){stage});
    if (closes) LIST_PUSH(graph->arena, wave->closing, stage);
    return !closes || !wave->time;
}

static bool add_batch(Graph *graph, Wave *wave, const Action *batch) {
    int locals = 0;
    LIST_EACH (local, batch->locals) locals += (*local)->frame->shape.rank > 0;
    LIST_EACH (stage, batch->stages)
        wave->chain |= !wave->time && locals >= CHAIN_LOCALS && (*stage)->reduced;
    LIST_EACH (stage, batch->stages)
        if (!add_stage(graph, wave, *stage)) return false;
    LIST_EACH (local, batch->locals) {
        Track *track = track_of(wave, *local);
        if (is_closed_over(wave, *local))
            LIST_PUSH(graph->arena, wave->scalars, *local);
        else if (!track || changes(wave, storage_bytes(*local)))
            return false;
        else
            track->local = true;
    }
    return true;
}

// Scalars and conditions are evaluated again for each tile, so what they read is collected too. A
// local is allocated ahead of them, so it cannot be under a condition.
static bool add_actions(Graph *graph, Wave *wave, Actions actions, bool certain, Nodes *scalars) {
    LIST_EACH (item, actions) {
        const Action *action = *item;
        if (action->kind == ACTION_BATCH) {
            if ((action->locals.count && !certain) || !add_batch(graph, wave, action)) return false;
        } else if (action->kind == ACTION_SCALAR || action->kind == ACTION_IF) {
            node_collect(graph->arena, action->value, &(Map){0}, scalars);
            if (!add_actions(graph, wave, action->body, false, scalars) ||
                !add_actions(graph, wave, action->otherwise, false, scalars))
                return false;
        } else {
            return false;
        }
    }
    return true;
}

// The row that an access touches, less the position of the point; NULL unless that is fixed.
// Through a border it may be any from `end` 0 to `end` 1.
static Sym offset_of(const Graph *graph, const Wave *wave, const Follower *follower,
                     const Node *access, int end) {
    const Frame *frame = access->frame;
    Sym rows[2];
    if (!frame_equal(frame, frame->storage->frame) || frame->shape.rank <= wave->dimension ||
        (access->operand_count && !follower->stage->bordered) ||
        !access_reach(graph, follower->stage, access, wave->dimension, rows))
        return NULL;
    Sym offset = sym_sub(rows[end], follower->origin);
    if (follower->axis >= 0) offset = sym_sub(offset, graph->axes[follower->axis]);
    return graph_axes_of(graph, offset) || changes(wave, offset) ? NULL : offset;
}

// Positions are the rows of the storage that a stage writes; but a local takes its numbering from
// its last reader, which is why the stages come last first.
static bool align(Graph *graph, Wave *wave, Follower *follower) {
    Nodes accesses = stage_accesses(graph, follower->stage);
    const Node *place = NULL; // A reduction has none with rows, and goes by what it reads.
    LIST_EACH (access, accesses)
        if (!place && track_of(wave, (*access)->frame->storage)) place = *access;
    if (!place || place->frame->shape.rank <= wave->dimension) return false;
    int64_t step = 0;
    follower->axis = index_axis(graph, place->index[wave->dimension], &step);
    follower->origin = graph->zero;
    Sym first = offset_of(graph, wave, follower, place, 0);
    if (!first) return false;
    const Track *own = track_of(wave, place->frame->storage);
    follower->origin = own->local && own->offset ? sym_sub(first, own->offset) : first;

    LIST_EACH (access, accesses) {
        Track *track = track_of(wave, (*access)->frame->storage);
        if (!track) continue;
        for (int end = 0; end <= follower->stage->bordered; end++) {
            Sym offset = offset_of(graph, wave, follower, *access, end);
            if (!offset) return false;
            if (!track->offset) track->offset = offset, track->aligned = true;
            track->aligned &= offset == track->offset && (*access)->frame == track->storage->frame;
        }
    }
    return true;
}

// Makes `*lag` enough for `second` to come after `first`, whose own is `first_lag`.
static bool follow(Scheduler *s, Wave *wave, const Follower *first, const Follower *second,
                   int *lag) {
    Contacts contacts = stage_contacts(s->graph, first->stage, second->stage);
    LIST_EACH (c, contacts) {
        if ((!c->first_output && !c->second_output) || is_scalar(c->first)) continue;
        Int128 gap = 0; // One of the two is a place, whose ends are the same.
        for (int end = 0; end <= (first->stage->bordered || second->stage->bordered); end++) {
            Sym apart = sym_sub(offset_of(s->graph, wave, first, c->first, end),
                                offset_of(s->graph, wave, second, c->second, end));
            if (apart->term_count) return false;
            if (gap < apart->constant) gap = apart->constant;
            if (gap < -apart->constant) gap = -apart->constant;
        }
        if (gap > s->tuning->most_halo) return false;
        if (gap > wave->reach) wave->reach = (int)gap;
        if (*lag < first->lag + (gap > 0)) *lag = first->lag + (gap > 0);
        wave->overwrites |= !c->first_output && first <= second && (gap > 0 || wave->time);
    }
    return true;
}

static bool find_lags(Scheduler *s, Wave *wave) {
    Follower *all = wave->followers.items;
    int count = wave->followers.count;
    for (int i = count - 1; i >= 0; i--)
        if (!align(s->graph, wave, &all[i])) return false;
    for (int late = 0; late < count; late++) {
        for (int early = 0; early < late; early++)
            if (!follow(s, wave, &all[early], &all[late], &all[late].lag)) return false;
        if (all[late].lag > wave->lag) wave->lag = all[late].lag;
    }
    for (int next = 0; next < count && wave->time; next++) {
        int lag = 0;
        for (int last = 0; last < count; last++)
            if (!follow(s, wave, &all[last], &all[next], &lag)) return false;
        if (lag - all[next].lag > wave->period) wave->period = lag - all[next].lag;
    }
    return true;
}

// Whether some stage may have rows enough to be worth cutting.
static bool is_long(const Scheduler *s, const Wave *wave) {
    LIST_EACH (follower, wave->followers)
        if (follower->axis >= 0 &&
            stage_bound(follower->stage, follower->axis) >= s->tuning->least_wave_tiles)
            return true;
    return false;
}

bool wave_find(Scheduler *s, Actions actions, Sym time, Wave *wave) {
    for (int dimension = 0; dimension < 2; dimension++) {
        *wave = (Wave){dimension, time};
        Nodes scalars = {0};
        if (!add_actions(s->graph, wave, actions, true, &scalars)) return false;
        LIST_EACH (node, scalars)
            if ((*node)->frame && track_of(wave, (*node)->frame->storage)) return false;
        if (find_lags(s, wave) && (wave->overwrites || wave->chain) && is_long(s, wave))
            return true;
    }
    return false;
}
