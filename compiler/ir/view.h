// Shapes, storage and views. A view is a frame (an array laid over some storage's bytes) and an
// index map into that frame. Indices stay apart, axis by axis, until lowering flattens them,
// because disjointness is easy to prove for one axis and hard for `i * N + j`.
#pragma once

#include "ir/dtype.h"
#include "symbolic/symbolic.h"

enum {
    RANK_LIMIT = 8,            // What a program may use.
    MAX_RANK = RANK_LIMIT + 2, // Products and complex numbers each add an axis.
};

// No size, extent or tensor's byte count reaches this.
#define SIZE_LIMIT ((int64_t)1 << 47)

typedef struct Shape {
    int rank;
    Sym extents[MAX_RANK];
} Shape;

Sym shape_size(SymTable *table, const Shape *shape);
const char *shape_format(Arena *arena, const Shape *shape); // "[M, 2 * N]"
// Whether the extents are the same polynomials.
bool shape_identical(const Shape *a, const Shape *b);
// All its axes, as a bit set.
static inline unsigned shape_axes(const Shape *shape) { return (1U << shape->rank) - 1; }
// With the axes of `index` in the place of `count` of its own, from `axis` on.
Shape shape_gathered(const Shape *shape, int axis, int count, const Shape *index);
// Of the runs of `size` elements along `axis`, which go along a new last axis.
Shape shape_of_windows(const Shape *shape, int axis, Sym size);

// Where one axis of a source is read: at `start + step * i`, with `i` the result's index on
// `axis`; or just at `start`, if `axis` is -1 (then `step` is 0).
typedef struct AxisMap {
    Sym start, step;
    int axis;
} AxisMap;

// Any mix of slicing, indexing, transposing and broadcasting. No two source axes name the same
// result axis, and a result axis that none names is broadcast.
typedef struct IndexMap {
    Shape shape; // Of the result.
    int source_rank;
    AxisMap source[MAX_RANK];
} IndexMap;

IndexMap index_map_identity(SymTable *table, const Shape *shape);
// The map that applies `first`, then `second` to its result.
IndexMap index_map_compose(const IndexMap *first, const IndexMap *second);
// Turns a map of the windows along `axis` into one of what they slide over. That takes a map that
// fixes the window, or the place in it; any other is left alone, and gives false.
bool index_map_pass_window(IndexMap *map, int axis);
// Whether the map reads all of a source of this shape, as it is.
bool index_map_is_identity(const IndexMap *map, const Shape *source);
const char *index_map_format(Arena *arena, const IndexMap *map, const Shape *source); // "[i, 2:]"

typedef enum StorageKind { STORAGE_LOCAL, STORAGE_IN, STORAGE_OUT, STORAGE_INOUT } StorageKind;

// Bytes that alias no other storage, except that inputs may alias each other.
typedef struct Storage {
    StorageKind kind;
    const char *name;
    Span span;
    // Its own dtype and shape, from byte 0. It is dense and row-major, unless it is `strided`.
    const struct Frame *frame;
    const struct Storage
        *parameter;       // In a version of a kernel, the one that it stands for; or NULL.
    const char *contents; // The bytes of a table of constants, which is an input too; or NULL.
} Storage;

// `get`, `view`, `reshape` and hand placement each lay a new frame over part of an older view.
typedef struct Frame {
    const Storage *storage;
    const struct View *within; // Covers every byte of this frame; NULL for a storage's own frame.
    DType dtype;
    Shape shape;
    Sym offset;            // In bytes from the start of the storage, at any alignment.
    Sym strides[MAX_RANK]; // In bytes. Elements overlap only if they are never written.
} Frame;

typedef struct View {
    const Frame *frame;
    IndexMap map;
    const struct View *parent; // A view that it was selected from, or NULL.
    int generation;            // The length of that chain, which is kept short.
} View;

Storage *storage_new(SymTable *table, StorageKind kind, const char *name, Span span, DType dtype,
                     const Shape *shape);
Sym storage_bytes(const Storage *storage);            // Of its elements.
Sym storage_stride(const Storage *storage, int axis); // In elements.

const View *view_whole(const Storage *storage);
const View *view_base(const View *view); // The one under it that has the storage's own frame.
const View *view_reindex(const View *view, const IndexMap *map);
// The whole of a new frame over the bytes of `within`, starting `offset` bytes after its first
// element. NULL `strides` means dense and row-major.
const View *view_reframe(const View *within, DType dtype, const Shape *shape, Sym offset,
                         const Sym *strides);

// These apply a rewriter to every Sym: in place, or in a copy. A view stays a view of the same
// storage, unless that rewriter has copied the storage.
void shape_rewrite(Shape *shape, Rewriter *rewriter);
void index_map_rewrite(IndexMap *map, Rewriter *rewriter);
const View *view_rewrite(const View *view, Rewriter *rewriter);
const Storage *storage_rewrite(const Storage *storage, Rewriter *rewriter);

// In bytes: where the first element lies in the storage, and the step along one axis.
Sym view_offset(const View *view);
Sym view_stride(const View *view, int axis);

// Whether its elements lie one after another in row-major order, whatever the sizes are.
bool view_is_dense(const View *view);
bool view_is_broadcast(const View *view); // Along some axis it repeats an element.

bool view_is_variable(const View *view); // It is of a local scalar, in its own frame.
// Whether every element starts at a multiple of its size.
bool frame_is_aligned(const Frame *frame);
// Whether two frames give every index the same bytes.
bool frame_equal(const Frame *a, const Frame *b);
// Whether two views have the same elements in the same order.
bool view_equal(const View *a, const View *b);
// Whether two views provably share no byte.
bool view_disjoint(const Facts *facts, const View *a, const View *b);
// The same, but it also tries what each was selected from, however intricate the selection is.
bool view_nest_disjoint(const Facts *facts, const View *a, const View *b);
// Whether each element of `inner` is provably one of `outer`. If so, `map` reindexes `outer` to it.
bool view_covers(const Facts *facts, const View *outer, const View *inner, IndexMap *map);
