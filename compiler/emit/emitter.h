// What the emitter's files share. emit.c walks the tree, and gives each nest to nest.c, which opens
// its loops. Inside them value.c evaluates the body, access.c loads and stores, and sums.c keeps
// the accumulators. All of them ask index.c for polynomials and addresses.
#pragma once

#include "emit/emit.h"

// What holds throughout a gang.
typedef struct Invariants {
    const LoopInst *counter;
    const Facts *facts; // At the start of each iteration.
    Map written;        // The storage that it writes or allocates.
} Invariants;

typedef struct Emitter {
    LoopBuilder builder;
    Graph *graph;
    const Target *target;
    bool strict_fp;
    Map variables;    // The value of each variable of the polynomials,
    Map scalars;      // and of each scalar node.
    Map pointers;     // To the first byte of each storage.
    Map sizes;        // The variables that are the kernel's.
    Map slabs;        // The Slab, if any, through which each storage is read here.
    Invariants *gang; // NULL outside one.
    // In a tile whose rows each keep a pointer of their own, the depth of its loops; otherwise 0.
    int reduction_depth;
    // In a kernel for a GPU, the host's emitter has `call`, and that of each entry has `entry`.
    const char *name; // The kernel's.
    LoopInst *call;
    LoopInst *gpu_facts; // Points to two i64s: its compute capability, and its multiprocessors.
    int depth;           // How many allocations of the GPU's workspace are live.
    struct Entry *entry;
    Map stacked; // The action that allocates each storage which is on the stack.
} Emitter;

// emit.c

void emit_actions(Emitter *emitter, Actions actions);
// Binds the variables of a dimension, for the tile at `offset`.
void emit_tile(Emitter *emitter, const Dimension *d, LoopInst *offset, LoopInst *total,
               LoopInst *size);

// index.c

void emit_bind(Emitter *emitter, Sym variable, LoopInst *value);
// A new variable that stands for `value`.
Sym emit_name(Emitter *emitter, LoopInst *value);
// An i64; a vector of them if one of its variables is.
LoopInst *emit_sym(Emitter *emitter, Sym sym);
LoopInst *emit_pointer(Emitter *emitter, const Storage *storage);
// The address `offset` bytes into a storage. Terms that are vectors are left in `*lanes` instead.
LoopInst *emit_address(Emitter *emitter, const Storage *storage, Sym offset, LoopInst **lanes);
// The same, for a row of a product's tile whose first row is at the offset `first`.
LoopInst *emit_row_address(Emitter *emitter, const Storage *storage, Sym offset, Sym first);
// Opens a loop from 0. `facts` may be NULL.
LoopInst *emit_counted_loop(Emitter *emitter, const Facts *facts, Sym end, Sym step);
// `op` of a value and an integer of the same type.
LoopInst *emit_with(LoopBuilder *builder, Op op, LoopInst *value, int64_t number);
// A storage's size in bytes, or -1 if that reaches SIZE_LIMIT.
LoopInst *emit_storage_bytes(Emitter *emitter, const Storage *storage, const Facts *facts);

// slabs.c

// Where one action's reads of an input start, in bytes.
typedef struct Slab {
    const Action *action;
    const Storage *storage;
    Sym start;
    LoopInst *pointer;
} Slab;

typedef LIST(Slab) Slabs;

Slabs slabs_find(const Emitter *emitter, Actions actions);
// Between these, `emit_address` goes from the action's slabs.
void slabs_enter(Emitter *emitter, Slabs slabs, const Action *action);
void slabs_leave(Emitter *emitter, Slabs slabs, const Action *action);

// calls.c

void emit_check(Emitter *emitter, const Action *check);
// Fails with the check's message, which shows `values`, unless `condition` holds.
void emit_failure(Emitter *emitter, const Action *check, LoopInst *condition,
                  LoopInst *const *values);
// Calls a function of the runtime, and returns its status from the kernel unless that is 0.
void emit_runtime_call(Emitter *emitter, const char *name, int count, LoopInst *const *arguments);
// No tensor with elements may be null, and no output may overlap another argument.
void emit_pointer_checks(Emitter *emitter, const Function *kernel);
void emit_print(Emitter *emitter, const Action *action);

// routine.c

void emit_routine(Emitter *emitter, const Action *action);

// nest.c and matrix.c

void emit_nest(Emitter *emitter, const Nest *nest);
void emit_matrix(Emitter *emitter, const Nest *nest);

// value.c and access.c

// The register tile that the innermost loop body works on. Along each axis it has `width` copies,
// each at its own `cursor`. A position picks one copy on every axis.
typedef struct Tile {
    Emitter *emitter;
    const Stage *stage;
    const Nest *nest;
    bool abreast; // The copies take each operation together.
    bool crossed; // The middle quarters of the lanes have changed places.
    int vector, lanes;
    LoopInst *mask; // NULL when every lane is in range.
    Sym last_lane;  // That is in range, or beyond; if there is a mask and this is known.
    // Where stores do without the mask: the points that are left, and a bool that says that they
    // fill a vector, unless they cannot.
    LoopInst *left, *full;
    int width[MAX_AXES];
    Sym cursor[MAX_AXES][MAX_UNROLL];
    Map values;      // From an expression to its value at each position.
    bool paired;     // See pairs.c.
    bool one_branch; // Its copies are scalars, all in range, and may share a test for rare cases.
} Tile;

typedef struct TilePosition {
    int copy[MAX_AXES];
} TilePosition;

// One scalar copy of the body, at the first point of a nest.
Tile tile_begin(Emitter *emitter, const Nest *nest);
// Steps through the positions from all zeros, the vector axis fastest. False after the last.
bool tile_next(const Tile *tile, TilePosition *position);
// Numbers the positions that differ along `axes`.
int tile_number(const Tile *tile, const TilePosition *position, AxisSet axes);
// Where the value of `node` at a position is remembered.
LoopInst **tile_memory(Tile *tile, const Node *node, const TilePosition *position);

// A scalar unless `node` varies along the vector axis.
LoopInst *tile_value(Tile *tile, const Node *node, const TilePosition *position);
// An index at the first lane, with any gathered ones left as they are.
Sym tile_index(const Tile *tile, Sym index, const TilePosition *position);
// The offset of a read or an index at the first lane, or with `spread` at each lane.
Sym tile_offset(Tile *tile, const Node *node, const TilePosition *position, bool spread);

// An expression that depends on no axis.
LoopInst *emit_scalar(Emitter *emitter, const Node *node);

// Whether a nest does better with its lanes crossed.
bool lanes_cross(const Emitter *emitter, const Nest *nest);

LoopInst *tile_load(Tile *tile, const Node *read, const TilePosition *position);
LoopInst *tile_points(Tile *tile); // How far along the vector axis each lane is from the first.
// The address of the first lane.
LoopInst *tile_address(Tile *tile, const Node *access, const TilePosition *position);

typedef struct Write {
    const Node *place;
    TilePosition position;
    LoopInst *value;
    bool padded; // It needs no mask.
} Write;

typedef LIST(Write) Writes;

void tile_store(Tile *tile, Writes writes);

// pairs.c

// Whether the steps of a nest move two vectors of bf16s at once, as the halves of a vector of
// words.
bool nest_pairs_lanes(const Emitter *emitter, const Nest *nest);
// NULL, or false, unless the access and the step at hand are such.
LoopInst *pairs_load(Tile *tile, const Node *read, const TilePosition *position);
bool pairs_store(Tile *tile, Writes writes);

// invariant.c

// Call it once the loop of a gang is open.
void invariant_begin(Emitter *emitter, const Action *loop, const LoopInst *counter);
// A scalar `read` as a `dtype`; NULL unless it is in a gang that does not write its storage.
LoopInst *invariant_load(Tile *tile, const Node *read, const TilePosition *position, DType dtype);
