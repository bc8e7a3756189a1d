// Evaluates the body of a stage at each position of the register tile.
#include "emit/emitter.h"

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

LoopInst **tile_memory(Tile *tile, const Expr *expr, const TilePosition *position) {
    LoopInst **values = map_get(&tile->values, expr);
    if (!values) {
        Arena *arena = tile->emitter->graph->arena;
        int count = 1;
        for (int a = 0; a < tile->stage->rank; a++)
            if (expr->axes & AXIS(a)) count *= tile->width[a];
        values = NEW_ARRAY(arena, LoopInst *, count);
        map_put(arena, &tile->values, expr, (const void *)values);
    }
    return &values[tile_number(tile, position, expr->axes)];
}

Sym tile_offset(Tile *tile, const Expr *expr, const TilePosition *position, bool spread) {
    Emitter *emitter = tile->emitter;
    Sym from[MAX_AXES + MAX_RANK], to[MAX_AXES + MAX_RANK];
    int count = 0;
    for (int a = 0; a < tile->stage->rank; a++) {
        if (!(expr->axes & AXIS(a))) continue;
        from[count] = emitter->graph->axes[a];
        to[count] = tile->cursor[a][position->copy[a]];
        if (spread && a == tile->vector) {
            LoopInst *lanes = loop_lanes(&emitter->builder, loop_type(DTYPE_I64, tile->lanes));
            to[count] = sym_add(to[count], emit_name(emitter, lanes));
        }
        count++;
    }
    for (int k = 0; k < expr->operand_count; k++) {
        from[count] = emitter->graph->gathered[k];
        to[count++] = emit_name(emitter, tile_value(tile, expr->operands[k], position));
    }
    return count ? sym_substitute(expr->offset, count, from, to) : expr->offset;
}

static LoopInst *compute(Tile *tile, const Expr *expr, const TilePosition *position) {
    LoopBuilder *builder = &tile->emitter->builder;
    switch (expr->kind) {
    case EXPR_CONSTANT: return loop_constant(builder, loop_type(expr->dtype, 1), expr->constant);
    case EXPR_VALUE: return expr->value;
    case EXPR_INDEX:
        return emit_sym(tile->emitter, tile_offset(tile, expr, position, tile->lanes > 1));
    case EXPR_READ: return tile_load(tile, expr, position);
    case EXPR_COMPUTE: break;
    }
    LoopInst *operands[MAX_OPERANDS];
    for (int i = 0; i < expr->operand_count; i++)
        operands[i] = tile_value(tile, expr->operands[i], position);
    LoopInst *value = loop_compute(builder, expr->op, expr->dtype, expr->operand_count, operands);
    bool pinned = tile->schedule->abreast && expr->op == OP_FMA && value->type.lanes > 1;
    return pinned ? LOOP_APPEND(builder, LOOP_PIN, value->type, value) : value;
}

LoopInst *tile_value(Tile *tile, const Expr *expr, const TilePosition *position) {
    LoopInst **memory = tile_memory(tile, expr, position);
    if (*memory) return *memory;
    if (!tile->schedule->abreast) return *memory = compute(tile, expr, position);
    TilePosition each = {0};
    do {
        LoopInst **value = tile_memory(tile, expr, &each);
        if (!*value) *value = compute(tile, expr, &each);
    } while (tile_next(tile, &each));
    return *memory;
}

LoopInst *emit_scalar(Emitter *emitter, const Expr *expr) {
    static const Stage no_axes;
    static const Schedule scalar = {.transposed = -1};
    Tile tile = {emitter, &no_axes, &scalar, .vector = -1, .lanes = 1};
    loop_stabilize(&emitter->builder);
    return tile_value(&tile, expr, &(TilePosition){0});
}
