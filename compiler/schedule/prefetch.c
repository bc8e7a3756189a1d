// Keeps memory busy while fused stages compute. The hardware follows a stream only while a loop is
// reading it, so a norm would otherwise wait for each row, and then leave memory idle as it
// computes. So the stage with the most to do asks for the next tile's rows as it goes:
//
//     y[$0, $1] = (x[$0, $1] - %1[$0]) * %2[$0]       prefetch x[$0 + 4, $1]
#include "schedule/scheduler.h"

#include <limits.h>

// Whether an access goes through a parameter once, in order.
static bool is_stream(const Graph *graph, const Stage *stage, const Node *access) {
    return access->frame->storage->kind != STORAGE_LOCAL && !access->operand_count &&
           !(stage_axes(stage) & ~access->axes) && stage->rank > 0 &&
           read_walk(graph, access, stage->rank - 1) == WALK_DENSE;
}

// The offset of an access in the next round.
static Sym next_offset(const Graph *graph, const Stage *stage, const Node *access, Sym variable,
                       Sym step) {
    Sym from[MAX_AXES + 1] = {variable}, to[MAX_AXES + 1] = {sym_add(variable, step)};
    for (int a = 0; a < stage->rank; a++) {
        Sym start = stage->ranges[a].start;
        from[a + 1] = graph->axes[a];
        to[a + 1] = sym_add(graph->axes[a], sym_sub(sym_substitute(start, 1, from, to), start));
    }
    return sym_substitute(access->offset, stage->rank + 1, from, to);
}

static void fetch(Scheduler *s, Stage *host, Node access) {
    // One neighbour in a stencil brings the others.
    LIST_EACH (other, host->prefetches)
        if (other->access->frame->storage == access.frame->storage) return;
    if (host->prefetches.count < s->tuning->prefetched_streams)
        LIST_PUSH(s->graph->arena, host->prefetches,
                  (Prefetch){node_intern(s->graph, access), 0, 2});
}

// A light update in place keeps memory busy by itself. In a program's loop it is also likely to
// have left the storage in a cache, for any other `reader`.
static bool is_updated(const Scheduler *s, Stages stages, const Stage *reader,
                       const Storage *storage) {
    LIST_EACH (stage, stages)
        if ((*stage == reader || s->serial) && (*stage)->cost <= s->tuning->long_chain &&
            stage_writes(*stage, storage))
            return true;
    return false;
}

void stages_prefetch(Scheduler *s, Stages stages, Sym variable, Sym step) {
    Graph *graph = s->graph;
    // Of the stages with the most axes, the host is the dearest. The last has its stores to wait
    // for, and reductions that share the first pass have its loads.
    int chosen = -1, rank = 0, most = INT_MIN;
    for (int i = 0; i < stages.count; i++) {
        const Stage *stage = stages.items[i];
        Product product;
        if (product_find(s, stage, &product)) return;
        if (stage_redo_test(stage)) continue;
        bool waits = stage->reduced ? i == 0 && stage->outputs.count > 1 : i + 1 == stages.count;
        int cost = stage->cost - (waits ? s->tuning->traffic_cost : 0);
        if (stage->rank > rank || (stage->rank == rank && cost >= most))
            chosen = i, rank = stage->rank, most = cost;
    }
    if (chosen < 0) return;
    // An update in place, behind stages that only copy a column for it, keeps memory busy itself.
    int peers = 0;
    LIST_EACH (stage, stages) peers += (*stage)->rank == rank;
    const Stage *last = stages.items[stages.count - 1];
    if (peers == 1 && chosen > 0 && last->rank == rank &&
        stage_reads(last, last->outputs.items->place->frame->storage))
        return;
    Stage *host = stage_copy(graph, stages.items[chosen]);
    // A slow reduction gives the hardware time to follow its own streams, and has time itself for
    // the places that later stages write.
    bool heavy = host->reduced && host->cost > s->tuning->long_chain;
    host->prefetches.count = host->prefetches.capacity = 0;
    for (int i = 0; i < stages.count; i++) {
        const Stage *stage = stages.items[i];
        LIST_EACH (item, stage->reads) {
            const Node *read = stage->bordered ? read_interior(graph, *item) : *item;
            if (!read->frame || !stage_same_box(host, stage) || !is_stream(graph, stage, read))
                continue;
            if (i == chosen && heavy) continue;
            if (is_updated(s, stages, stage, read->frame->storage)) continue;
            Node access = *read;
            Sym next = next_offset(graph, stage, &access, variable, step);
            if (next == access.offset) continue;
            if (i <= chosen) access.offset = next;
            fetch(s, host, access);
        }
        LIST_EACH (output, stage->outputs)
            if (heavy && i > chosen && stage_same_box(host, stage) &&
                is_stream(graph, stage, output->place))
                fetch(s, host, *output->place);
    }
    if (host->prefetches.count && !decide_flag(s, host, KNOB_PREFETCH, true))
        host->prefetches.count = 0;
    stages.items[chosen] = host;
}

// A quantized product does too much with each line for the hardware to run far enough ahead.
const Stage *stage_fetch_blocks(Scheduler *s, const Stage *stage, const RegisterTile *tile) {
    Graph *graph = s->graph;
    const Tuning *tuning = s->tuning;
    AxisSet reduced = stage->reduced & stage_axes(stage);
    if (!reduced) return stage;
    int vector = tile->vector, depth = 31 - __builtin_clz(reduced);
    Stage *host = stage_copy(graph, stage);
    Map fetched = {0};
    LIST_EACH (item, stage->reads) {
        Node read = **item;
        const Storage *storage = read.frame->storage;
        Sym step = read_stride(graph, &read, depth), across = read_stride(graph, &read, vector);
        if (storage->kind == STORAGE_LOCAL || !step || !across || step->term_count ||
            step->constant <= 0 || step->constant > tuning->block_lead || sym_is(across, 0) ||
            map_get(&fetched, storage))
            continue;
        map_put(graph->arena, &fetched, storage, storage);
        int lanes = tile->lanes * tile->copies[vector], bytes = (int)step->constant;
        // Rows that follow each other are one stream, which a tile takes at the pace of all its
        // lanes. It fetches the next tile's.
        if (read_walk(graph, &read, vector) != WALK_DENSE) {
            Sym done = sym_sub(graph->axes[depth], stage->ranges[depth].start);
            read.offset = sym_add(read.offset, sym_add(sym_mul_int(across, lanes),
                                                       sym_mul_int(done, (lanes - 1) * bytes)));
            bytes *= lanes;
        }
        int lead = read.offset == (*item)->offset ? tuning->block_lead : 0;
        for (int at = 0; at < bytes; at += tuning->line_bytes)
            LIST_PUSH(graph->arena, host->prefetches,
                      (Prefetch){node_intern(graph, read), lead + at, 1, true});
    }
    return host->prefetches.count && decide_flag(s, host, KNOB_PREFETCH, true) ? host : stage;
}
