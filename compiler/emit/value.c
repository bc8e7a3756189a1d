// Evaluates the body of a stage at each position of the register tile. A node is computed once for
// each position along the axes that it varies on, and remembered. So in a tile of 6 x 2, `a[$0,
// $2]` is loaded 6 times as a scalar, `b[$2, $1]` twice as a vector, and their product made 12
// times.
#include "emit/gpu.h"
#include "emit/sums.h"

Tile tile_begin(Emitter *emitter, const Nest *nest) {
    Tile tile = {emitter, nest->stage, nest, .vector = nest->tile.vector, .lanes = 1};
    for (int a = 0; a < tile.stage->rank; a++)
        tile.width[a] = 1, tile.cursor[a][0] = tile.stage->ranges[a].start;
    return tile;
}

bool tile_next(const Tile *tile, TilePosition *position) {
    for (int turn = tile->stage->rank; turn >= 0; turn--) {
        int a = turn == tile->stage->rank ? tile->vector : turn;
        if (a < 0 || (turn < tile->stage->rank && a == tile->vector)) continue;
        if (++position->copy[a] < tile->width[a]) return true;
        position->copy[a] = 0;
    }
    return false;
}

int tile_number(const Tile *tile, const TilePosition *position, AxisSet axes) {
    int number = 0;
    for (int a = 0; a < tile->stage->rank; a++)
        if (axes & AXIS(a)) number = number * tile->width[a] + position->copy[a];
    return number;
}

LoopInst **tile_memory(Tile *tile, const Node *node, const TilePosition *position) {
    LoopInst **values = map_get(&tile->values, node);
    if (!values) {
        Arena *arena = tile->emitter->graph->arena;
        int count = 1;
        for (int a = 0; a < tile->stage->rank; a++)
            if (node->axes & AXIS(a)) count *= tile->width[a];
        values = NEW_ARRAY(arena, LoopInst *, count);
        map_put(arena, &tile->values, node, (const void *)values);
    }
    return &values[tile_number(tile, position, node->axes)];
}

Sym tile_index(const Tile *tile, Sym index, const TilePosition *position) {
    Sym cursors[MAX_AXES];
    for (int a = 0; a < tile->stage->rank; a++) cursors[a] = tile->cursor[a][position->copy[a]];
    return sym_substitute(index, tile->stage->rank, tile->emitter->graph->axes, cursors);
}

Sym tile_offset(Tile *tile, const Node *node, const TilePosition *position, bool spread) {
    Emitter *emitter = tile->emitter;
    Sym from[MAX_AXES + MAX_RANK], to[MAX_AXES + MAX_RANK];
    int count = 0;
    for (int a = 0; a < tile->stage->rank; a++) {
        if (!(node->axes & AXIS(a))) continue;
        from[count] = emitter->graph->axes[a];
        to[count] = tile->cursor[a][position->copy[a]];
        if (spread && a == tile->vector)
            to[count] = sym_add(to[count], emit_name(emitter, tile_points(tile)));
        count++;
    }
    for (int k = 0; k < node->operand_count - (read_guard(node) != NULL); k++) {
        from[count] = emitter->graph->gathered[k];
        to[count++] = emit_name(emitter, tile_value(tile, node->operands[k], position));
    }
    return count ? sym_substitute(node->offset, count, from, to) : node->offset;
}

static LoopInst *border(LoopBuilder *b, Op op, LoopInst *index, LoopInst *extent) {
    LoopInst *one = loop_integer(b, 1), *last = loop_binary(b, OP_SUB, extent, one);
    if (op == OP_INSIDE)
        return loop_binary(b, OP_LT, loop_convert(b, index, DTYPE_U64),
                           loop_convert(b, extent, DTYPE_U64));
    if (op == OP_CLAMP)
        return loop_binary(b, OP_MINIMUM, loop_binary(b, OP_MAXIMUM, index, loop_integer(b, 0)),
                           last);
    if (op == OP_WRAP) return loop_binary(b, OP_MOD, index, extent);
    // A period of 0, for a single element, leaves 0.
    LoopInst *turn = loop_binary(b, OP_ADD, last, op == OP_REFLECT ? last : extent);
    LoopInst *period = op == OP_REFLECT ? turn : loop_binary(b, OP_ADD, turn, one);
    LoopInst *phase = loop_binary(b, OP_MOD, index, period);
    return loop_binary(b, OP_MINIMUM, phase, loop_binary(b, OP_SUB, turn, phase));
}

static LoopInst *known_scalar(Emitter *emitter, const Node *node) {
    LoopInst *value = map_get(&emitter->scalars, node);
    if (value || !emitter->entry) return value;
    return entry_capture(emitter, known_scalar(emitter->entry->host, node));
}

static LoopInst *compute(Tile *tile, const Node *node, const TilePosition *position) {
    LoopBuilder *builder = &tile->emitter->builder;
    switch (node->kind) {
    case NODE_CONSTANT: return loop_constant(builder, loop_type(node->dtype, 1), node->constant);
    case NODE_SCALAR: return known_scalar(tile->emitter, node);
    case NODE_INDEX:
        return emit_sym(tile->emitter, tile_offset(tile, node, position, tile->lanes > 1));
    case NODE_READ: return tile_load(tile, node, position);
    case NODE_COMPUTE: break;
    }
    LoopInst *operands[MAX_OPERANDS] = {0};
    // A chain's earlier links go first, or all its words would be loaded and kept.
    if (node_is_dot(node)) tile_value(tile, node->operands[2], position);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = tile_value(tile, node->operands[i], position);
    if (node_is_border(node)) return border(builder, node->op, operands[0], operands[1]);
    LoopInst *value = loop_compute(builder, node->op, node->dtype, node->operand_count, operands);
    bool links = node->op == OP_FMA || (tile->stage->chained && node_is_dot(node));
    bool pinned = tile->abreast && links && value->type.lanes > 1;
    return pinned ? LOOP_APPEND(builder, LOOP_PIN, value->type, value) : value;
}

// One branch for all the copies of an operation that has a rare case. Division's slow way gives the
// usual results too, so there it needs no more.
static void compute_rare(Tile *tile, const Node *node) {
    LoopBuilder *builder = &tile->emitter->builder;
    LoopInst *any = NULL;
    TilePosition each = {0};
    do {
        for (int i = 0; i < node->operand_count; i++) tile_value(tile, node->operands[i], &each);
        LoopInst *is_rare = tile_value(tile, node->operands[0], &each);
        any = any ? loop_binary(builder, OP_OR, any, is_rare) : is_rare;
        *tile_memory(tile, node, &each) =
            sums_slot(builder, tile_value(tile, node->operands[node->operand_count - 1], &each));
    } while (tile_next(tile, &each));
    loop_open_if(builder, any)->unlikely = true;
    do {
        LoopInst *value =
            node->op == OP_RARE_DIV
                ? loop_binary(builder, OP_DIV, tile_value(tile, node->operands[1], &each),
                              tile_value(tile, node->operands[2], &each))
                : compute(tile, node, &each);
        loop_store(builder, *tile_memory(tile, node, &each), value, NULL);
    } while (tile_next(tile, &each));
    loop_close(builder);
    do {
        LoopInst **value = tile_memory(tile, node, &each);
        *value = loop_load(builder, loop_type(node->dtype, 1), *value, NULL, false);
    } while (tile_next(tile, &each));
}

// Whether it is such an operation, with a copy at each of the tile's positions.
static bool is_rare_together(const Tile *tile, const Node *node) {
    if (!tile->one_branch || node->kind != NODE_COMPUTE || node->op == OP_WHERE ||
        op_info(node->op)->typing != TYPING_SELECT)
        return false;
    int copies = 1;
    for (int a = 0; a < tile->stage->rank; a++) {
        if (tile->width[a] > 1 && !(node->axes & AXIS(a))) return false;
        copies *= tile->width[a];
    }
    return copies > 1;
}

LoopInst *tile_value(Tile *tile, const Node *node, const TilePosition *position) {
    LoopInst **memory = tile_memory(tile, node, position);
    if (!*memory && is_rare_together(tile, node)) compute_rare(tile, node);
    if (*memory) return *memory;
    if (!tile->abreast) return *memory = compute(tile, node, position);
    TilePosition each = {0};
    do {
        LoopInst **value = tile_memory(tile, node, &each);
        if (!*value) *value = compute(tile, node, &each);
    } while (tile_next(tile, &each));
    return *memory;
}

LoopInst *emit_scalar(Emitter *emitter, const Node *node) {
    static const Stage no_axes;
    Tile tile = {emitter, &no_axes, .vector = -1, .lanes = 1};
    loop_stabilize(&emitter->builder);
    return tile_value(&tile, node, &(TilePosition){0});
}
