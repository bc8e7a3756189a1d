// Loads in a gang from storage that the gang never writes. They may be gathers, which LLVM neither
// shares nor moves. So each is made once, and one that every iteration may make, whatever path it
// takes, goes ahead of the loops that do not change it:
//
//     for j in N { d = p[i] - p[j] }      ->      t = p[i];  for j in N { d = t - p[j] }
#include "emit/emitter.h"

void invariant_begin(Emitter *emitter, const Action *loop, const LoopInst *counter) {
    Arena *arena = emitter->graph->arena;
    emitter->gang = MAKE(arena, Invariants, counter, .facts = action_iteration_facts(loop));
    actions_note_writes(arena, loop->body, &emitter->gang->written);
}

static bool always_in_range(const Tile *tile, const Node *read, const TilePosition *position) {
    const Emitter *emitter = tile->emitter;
    const Frame *frame = read->frame;
    if (read->operand_count || frame != frame->storage->frame) return false;
    for (int d = 0; d < frame->shape.rank; d++) {
        Sym index = tile_index(tile, read->index[d], position);
        if (prove_le(emitter->gang->facts, emitter->graph->zero, index) != ANSWER_YES ||
            prove_lt(emitter->gang->facts, index, frame->shape.extents[d]) != ANSWER_YES)
            return false;
    }
    return true;
}

LoopInst *invariant_load(Tile *tile, const Node *read, const TilePosition *position, DType dtype) {
    const Invariants *gang = tile->emitter->gang;
    if (!gang || map_get(&gang->written, read->frame->storage)) return NULL;
    return loop_load_within(&tile->emitter->builder, loop_type(dtype, 1),
                            tile_address(tile, read, position), gang->counter,
                            always_in_range(tile, read, position));
}
