// The emitter: from plans, and the polynomials and storage in them, to the loop IR.
#pragma once

#include "loop/build.h"
#include "schedule/scheduler.h"

typedef struct Emitter {
    LoopBuilder builder;
    Graph *graph;
    const LowerOptions *options;
    Map variables;       // The value of each variable of the polynomials.
    Map pointers;        // To the first byte of each storage.
    int64_t stack_bytes; // Of the scratch that is live.
} Emitter;

// emit_index.c

void emit_bind(Emitter *emitter, Sym variable, LoopInst *value);
// A new variable that stands for `value`.
Sym emit_name(Emitter *emitter, LoopInst *value);
// An i64; a vector of them if one of its variables is.
LoopInst *emit_sym(Emitter *emitter, Sym sym);
// The address `offset` bytes into a storage. Terms that are vectors are left in `*lanes` instead.
LoopInst *emit_address(Emitter *emitter, const Storage *storage, Sym offset, LoopInst **lanes);
// A storage's size in bytes, or -1 if that reaches SIZE_LIMIT.
LoopInst *emit_storage_bytes(Emitter *emitter, const Storage *storage, const Facts *facts);

// emit_plan.c

// On the stack if it is certainly small, else in the workspace. It lasts to the end of the block.
void emit_allocate(Emitter *emitter, const Storage *storage, const Facts *facts);
void emit_plans(Emitter *emitter, Plans plans);

// Opens one parallel loop over several dimensions, and gives the index along each.
void emit_open_parallel(Emitter *emitter, int rank, LoopInst *const *counts, LoopInst *cycles,
                        LoopInst **indices);

// emit_nest.c

void emit_nest(Emitter *emitter, const Stage *stage, const Schedule *schedule);

// emit_value.c and emit_access.c

// The register tile that the innermost loop body works on. Along each axis it has `width` copies,
// each at its own `cursor`. A position picks one copy on every axis.
typedef struct Tile {
    Emitter *emitter;
    const Stage *stage;
    const Schedule *schedule;
    int vector, lanes;
    LoopInst *mask; // NULL when every lane is in range.
    LoopInst *full; // If set, a bool that says the mask is not needed after all.
    int width[MAX_AXES];
    Sym cursor[MAX_AXES][MAX_UNROLL];
    Map values; // From an expression to its value at each position.
} Tile;

typedef struct TilePosition {
    int copy[MAX_AXES];
} TilePosition;

// Steps through the positions from all zeros, the vector axis fastest. False after the last.
bool tile_next(const Tile *tile, TilePosition *position);
// Numbers the positions that differ along `axes`.
int tile_number(const Tile *tile, const TilePosition *position, AxisSet axes);
// Where the value of `expr` at a position is remembered.
LoopInst **tile_memory(Tile *tile, const Expr *expr, const TilePosition *position);

// A scalar unless `expr` varies along the vector axis.
LoopInst *tile_value(Tile *tile, const Expr *expr, const TilePosition *position);
// The offset of a read or an index at the first lane, or with `spread` at each lane.
Sym tile_offset(Tile *tile, const Expr *expr, const TilePosition *position, bool spread);

// An expression that depends on no axis.
LoopInst *emit_scalar(Emitter *emitter, const Expr *expr);

LoopInst *tile_load(Tile *tile, const Expr *read, const TilePosition *position);
// The address of the first lane.
LoopInst *tile_address(Tile *tile, const Expr *access, const TilePosition *position);

typedef struct Write {
    const Expr *place;
    TilePosition position;
    LoopInst *value;
} Write;

typedef LIST(Write) Writes;

void tile_store(Tile *tile, Writes writes);
