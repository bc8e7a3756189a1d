// Moves bf16s without shuffling them. A bf16 is the high half of an f32, so a vector of words holds
// two vectors of them, each a shift or a mask away: the elements at even places, and those at odd
// ones. If every access of a nest goes that way, no lane needs to know which point it has:
//
//     words = x[i : i + 16]        copy 0 takes words << 16, and copy 1 words & 0xFFFF0000
#include "emit/emitter.h"

bool nest_pairs_lanes(const Emitter *emitter, const Nest *nest) {
    const Stage *stage = nest->stage;
    int vector = nest->tile.vector;
    if (vector < 0 || nest->tile.spread & AXIS(vector) || stage->running || stage->ordered ||
        stage->shifts || 32 * nest->tile.lanes != emitter->target->vector_bits)
        return false;
    LIST_EACH (node, stage->nodes)
        if ((*node)->kind == NODE_INDEX && (*node)->axes & AXIS(vector)) return false;
    Nodes accesses = stage_accesses(emitter->graph, stage);
    LIST_EACH (item, accesses) {
        const Node *access = *item;
        if (access->axes & AXIS(vector) &&
            (access->dtype != DTYPE_BF16 || access->operand_count ||
             read_walk(emitter->graph, access, vector) != WALK_DENSE))
            return false;
    }
    return true;
}

static bool is_paired(const Tile *tile) {
    return tile->paired && tile->lanes > 1 && !tile->mask && tile->width[tile->vector] % 2 == 0;
}

LoopInst *pairs_load(Tile *tile, const Node *read, const TilePosition *position) {
    if (!is_paired(tile)) return NULL;
    LoopBuilder *builder = &tile->emitter->builder;
    LoopType type = loop_type(DTYPE_U32, tile->lanes);
    TilePosition even = *position;
    even.copy[tile->vector] &= ~1;
    LoopInst *words = loop_load(builder, type, tile_address(tile, read, &even), NULL,
                                !stage_writes(tile->stage, read->frame->storage));
    words->unaligned = true;
    if (position->copy[tile->vector] % 2) words = emit_with(builder, OP_SHR, words, 16);
    return loop_from_word(builder, words, DTYPE_BF16);
}

// The writes come a position at a time, the vector axis fastest.
bool pairs_store(Tile *tile, Writes writes) {
    if (!is_paired(tile)) return false;
    LoopBuilder *builder = &tile->emitter->builder;
    LoopInst *half =
        loop_constant(builder, loop_type(DTYPE_U32, tile->lanes), constant_integer(16));
    LIST_EACH (even, writes) {
        if (even->position.copy[tile->vector] % 2) continue;
        const Write *odd = even + 1;
        while (odd->place != even->place) odd++;
        LoopInst *low = loop_to_word(builder, even->value, DTYPE_U32);
        LoopInst *high =
            loop_binary(builder, OP_SHL, loop_to_word(builder, odd->value, DTYPE_U32), half);
        LoopInst *store = loop_store(builder, tile_address(tile, even->place, &even->position),
                                     loop_binary(builder, OP_OR, low, high), NULL);
        store->unaligned = true;
        store->streaming = tile->nest->address != NULL;
    }
    return true;
}
