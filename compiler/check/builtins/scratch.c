// The built-ins for scratch memory: `buffer` and `get`, `ndarray` and `empty_like`, and the copies
// `dma_transpose` and `data_copy_pad`.
#include "check/builtins/builtins.h"

#include <string.h>

enum { GET_ALIGNMENT = 32 };

// ---- Buffers

static const Value *check_buffer(Checker *c, const Call *call) {
    Request request = {.region = region_named("veccalc"), .dtype = DTYPE_U8, .shape.rank = 1};
    Sym bytes = integer_exact(c, call->arguments[0], "`nbytes`", ERROR_CAPACITY);
    if (!bytes || !expect_region(c, call->arguments[1], "`position`", &request.region) ||
        !expect_string(c, call->arguments[2], "`name`", &request.label))
        return NULL;
    if (region_is_partitioned(request.region)) {
        Diagnostic *error =
            REPORT(c, VALUE, "a `buffer` needs a flat region, but `%s` has partitions",
                   request.region->name);
        diagnostic_help(error, "use `ndarray(shape, dtype, %s)`", request.region->name);
        return NULL;
    }
    if (!require_le(c, sym_constant(c->syms, 1), bytes,
                    FAILURE(VALUE, "a `buffer` needs at least 1 byte, not {}", .values = {bytes})))
        return NULL;
    request.shape.extents[0] = bytes;
    const Value *storage = allocate_request(c, &request);
    if (!storage) return NULL;
    return VALUE(c, BUFFER, .born = storage->born, .region = request.region, .bytes = storage);
}

static Sym buffer_size(const Value *buffer) { return value_shape(buffer->bytes)->extents[0]; }

static Sym get_offset(Checker *c, const Value *argument, Sym size) {
    Sym zero = sym_constant(c->syms, 0);
    if (!argument) return zero;
    Sym offset = integer_exact(c, argument, "`offset`", ERROR_ADDRESS);
    if (!offset) return NULL;
    const Failure *outside =
        FAILURE(ADDRESS, "the offset {} is outside the buffer: it must be from 0 to {}",
                .values = {offset, size});
    if (!require_le(c, zero, offset, outside) || !require_le(c, offset, size, outside)) return NULL;
    Sym excess = sym_mod(offset, sym_constant(c->syms, GET_ALIGNMENT));
    const Failure *misaligned = FAILURE(ADDRESS, "the offset {} is not a multiple of {} bytes",
                                        .values = {offset, sym_constant(c->syms, GET_ALIGNMENT)});
    return require_eq(c, excess, zero, misaligned) ? offset : NULL;
}

// Requires that `length` elements, of which there is `room` for so many, fit after `offset`.
static bool check_length(Checker *c, const Value *buffer, DType dtype, Sym offset, Sym length,
                         Sym room) {
    if (!require_le(c, sym_constant(c->syms, 0), length,
                    FAILURE(VALUE, "`len` must not be negative, but it is {}", .values = {length})))
        return false;
    const Allocation *allocation = lifetime_allocation(c, buffer);
    const char *name =
        allocation->name ? arena_format(c->arena, "`%s`", allocation->name) : "the buffer";
    Sym size = buffer_size(buffer);
    int64_t wanted, most;
    if (!sym_is_constant(length, &wanted) || !sym_is_constant(room, &most)) {
        const char *text = arena_format(
            c->arena, "`get` needs {} `%s` elements but only {} fit: %s has {} bytes%s",
            dtype_name(dtype), name, sym_is(offset, 0) ? "" : ", and the offset is {}");
        return require_le(
            c, length, room,
            FAILURE(CAPACITY, text,
                    .values = {length, room, size, sym_is(offset, 0) ? NULL : offset}));
    }
    if (wanted <= most) return true;

    Sym needed = sym_add(offset, sym_mul_int(length, dtype_bytes(dtype)));
    Diagnostic *error = REPORT(c, CAPACITY, "`get` needs %s bytes but %s has %s",
                               sym_format(needed), name, sym_format(size));
    diagnostic_label(error, "%" PRId64 " elements of %d bytes%s%s", wanted, dtype_bytes(dtype),
                     sym_is(offset, 0) ? "" : ", from offset ",
                     sym_is(offset, 0) ? "" : sym_format(offset));
    diagnostic_note(error, allocation->span, "%s is declared here",
                    allocation->label ? plan_name(c->arena, allocation) : name);
    diagnostic_help(error, "at most %" PRId64 " `%s` elements fit", most, dtype_name(dtype));
    return false;
}

static const Value *check_get(Checker *c, const Call *call) {
    const Value *buffer = call->arguments[0], *len = call->arguments[2];
    if (buffer->kind != VALUE_BUFFER) {
        Diagnostic *error = expect_failed(c, buffer, "the first argument of `get`", "a buffer");
        if (value_is_numeric(buffer))
            diagnostic_help(error, "`view(x, dtype)` reinterprets the bytes of a tensor");
        return NULL;
    }
    DType dtype = DTYPE_U8;
    if (!expect_dtype(c, call->arguments[1], "`dtype`", &dtype)) return NULL;
    const Facts *before = c->builder.facts;
    Sym size = buffer_size(buffer), offset = get_offset(c, call->arguments[3], size);
    if (!offset) return NULL;
    Sym room = sym_div(sym_sub(size, offset), sym_constant(c->syms, dtype_bytes(dtype)));
    Sym length = len ? integer_exact(c, len, "`len`", ERROR_CAPACITY) : room;
    if (!length || (len && !check_length(c, buffer, dtype, offset, length, room))) return NULL;

    // A device has no run-time check of the offset, so its rules may not rely on the one here.
    MemoryPlan *plan = lifetime_plan(c);
    const Facts *facts = plan->memories && plan->memories->rules ? before : c->builder.facts;
    LIST_PUSH(c->arena, plan->cuts,
              (Cut){lifetime_allocation(c, buffer), offset, facts, c->builder.span});
    const Value *bytes = buffer->bytes;
    IndexMap map =
        index_map_identity(c->syms, &(Shape){1, {sym_mul_int(length, dtype_bytes(dtype))}});
    map.source[0].start = offset;
    const View *view = view_reframe(view_reindex(bytes->view, &map), dtype, &(Shape){1, {length}},
                                    sym_constant(c->syms, 0), NULL);
    return value_subview(c, bytes, view);
}

// ---- Transposition

static bool is_tensor_or_grid(Checker *c, const Value *value, const char *what) {
    if (value->kind == VALUE_GRID || value->kind == VALUE_VIEW) return true;
    if (value->kind == VALUE_COMPUTED && value_shape(value)->rank > 0) return true;
    expect_failed(c, value, what, "a tensor or a grid");
    return false;
}

static int tiled_rank(const Value *value) {
    return value->kind == VALUE_GRID ? value->grid->rank - value->grid->leading
                                     : value_shape(value)->rank;
}

// The one order that the DMA engines have for each rank: they swap the first axis and the last.
static const struct {
    int order[4];
    const char *text;
} transpositions[] = {
    [2] = {{1, 0}, "(1, 0)"}, [3] = {{2, 1, 0}, "(2, 1, 0)"}, [4] = {{3, 1, 2, 0}, "(3, 1, 2, 0)"}};

// Checks `axes`, which is named `what` and may be NULL, and returns the order that it stands for.
static const int *transposed_order(Checker *c, const Value *source, const Value *axes,
                                   const char *what) {
    if (axes && axes->kind != VALUE_TUPLE) {
        expect_failed(c, axes, what, "a tuple");
        return NULL;
    }
    int rank = tiled_rank(source);
    const char *noun = source->kind == VALUE_GRID ? "tiles" : "a tensor";
    if (rank < 2 || rank >= COUNT_OF(transpositions)) {
        REPORT(c, VALUE, "cannot transpose %s of rank %d: the rank must be 2, 3 or 4", noun, rank);
        return NULL;
    }
    const int *order = transpositions[rank].order;
    bool matches = !axes || axes->count == rank;
    for (int i = 0; axes && matches && i < rank; i++) {
        const Value *item = axes->items[i];
        matches = value_is_constant(item, KIND_INTEGER) && item->constant.integer == order[i];
    }
    if (matches) return order;
    REPORT(c, VALUE, "%s must be the constants %s for %s of rank %d, not `%s`", what,
           transpositions[rank].text, noun, rank, span_text(c->arena, axes->span));
    return NULL;
}

static bool check_destination(Checker *c, const Region *region) {
    if (region && region->memory == MEMORY_SBUF) return true;
    Diagnostic *error =
        REPORT(c, VALUE, "the destination of a transpose must be in `sbuf`, not `%s`",
               region ? region->name : "hbm");
    diagnostic_help(error, "allocate it with `buffer=sbuf`; `y = x.T` transposes into any region");
    return false;
}

static bool require_partitions(Checker *c, Sym extent) {
    Sym limit = sym_constant(c->syms, PARTITION_LIMIT);
    return require_le(
        c, extent, limit,
        FAILURE(PARTITION,
                "the source's last extent, {}, becomes the partition extent, which is at most {}",
                .values = {extent, limit}));
}

static bool transpose_tensor(Checker *c, const Value *to, const Value *from, const int *order) {
    IndexMap map = value_permutation(c, value_shape(from), order);
    if (!require_partitions(c, map.shape.extents[0])) return false;
    const Shape *shape = value_shape(to);
    const char *what =
        arena_format(c->arena, "cannot transpose `%s` into `%s`",
                     shape_format(c->arena, value_shape(from)), shape_format(c->arena, shape));
    if (shape->rank != map.shape.rank) {
        REPORT(c, SHAPE, "%s: the ranks differ", what);
        return false;
    }
    for (int axis = 0; axis < shape->rank; axis++)
        if (!require_same_extent(c, map.shape.extents[axis], shape->extents[axis], what))
            return false;
    const Value *turned = value_reindex(c, from, &map);
    Inst *contents = turned ? store_convert(c, to, turned) : NULL;
    if (contents) value_store(c, to->view, contents);
    return contents != NULL;
}

static bool transpose_grid(Checker *c, const Value *to, const Value *from, const int *order) {
    const GridAxis *last = &from->grid->axes[from->grid->rank - 1];
    if (!require_partitions(c, sym_min(sym_constant(c->syms, last->tile), last->elements)))
        return false;
    const Value *turned = grid_transpose(c, from->grid, order);
    return turned && grid_store(c, to, OP_NONE, turned);
}

static const Value *check_dma_transpose(Checker *c, const Call *call) {
    const Value *to = call->arguments[0], *from = call->arguments[1];
    if (!is_tensor_or_grid(c, to, "`dst`") || !is_tensor_or_grid(c, from, "`src`")) return NULL;
    bool of_grids = to->kind == VALUE_GRID;
    if (of_grids != (from->kind == VALUE_GRID)) {
        expect_failed(c, from, "`src`", of_grids ? "a grid, as `dst` is" : "a tensor, as `dst` is");
        return NULL;
    }
    const int *order = transposed_order(c, from, call->arguments[2], "`axes`");
    if (!order || !check_destination(c, to->region) ||
        !store_allowed(c, of_grids ? to->grid->base : to))
        return NULL;
    return (of_grids ? transpose_grid : transpose_tensor)(c, to, from, order) ? value_none(c)
                                                                              : NULL;
}

// ---- Copies of any length

// It is a plain store, but to Ascend's rules.
static const Value *check_data_copy_pad(Checker *c, const Call *call) {
    const Value *to = call->arguments[0], *from = call->arguments[1];
    if (from->kind != VALUE_VIEW) {
        expect_failed(c, from, "`src`", "a tensor in storage");
        return NULL;
    }
    if (!expect_numeric(c, to, "`dst`") || !store_selection(c, &(Selection){to}, OP_NONE, from))
        return NULL;
    map_put(c->arena, &lifetime_plan(c)->padded, c->builder.block->last, to);
    return value_none(c);
}

// ---- Typed allocations

static const Value *check_ndarray(Checker *c, const Call *call) {
    const Value *const *arguments = call->arguments;
    Request request = {.region = region_named("sbuf")};
    if (!integer_shape(c, arguments[0], "`shape`", &request.shape) ||
        !expect_dtype(c, arguments[1], "`dtype`", &request.dtype) ||
        !allocate_options(c, arguments[2], arguments[3], arguments[4], &request))
        return NULL;
    return allocate_request(c, &request);
}

static const Value *check_empty_like(Checker *c, const Call *call) {
    const Value *like = call->arguments[0], *dtype = call->arguments[1], *axes = call->arguments[4];
    if (!is_tensor_or_grid(c, like, "`x`")) return NULL;
    const Value *elements = like->kind == VALUE_GRID ? like->grid->base : like;
    if (!call->arguments[2]) snapshot_note_region(c, elements);
    Request request = {.region = like->region,
                       .dtype = value_dtype(c, elements),
                       .defaulted = elements->defaulted && !dtype};
    if (!expect_dtype(c, dtype, "`dtype`", &request.dtype) ||
        !allocate_options(c, call->arguments[2], call->arguments[3], call->arguments[5], &request))
        return NULL;
    const int *order = axes ? transposed_order(c, like, axes, "`transpose_axes`") : NULL;
    if (axes && (!order || !check_destination(c, request.region))) return NULL;

    if (like->kind == VALUE_GRID) {
        if (order) like = grid_transpose(c, like->grid, order);
        return like ? grid_allocate(c, like->grid, &request) : NULL;
    }
    request.shape =
        order ? value_permutation(c, value_shape(like), order).shape : *value_shape(like);
    return allocate_request(c, &request);
}

const Builtin scratch_builtins[] = {
    {"buffer", "nbytes, position=veccalc, name=\"\"", check_buffer, 0,
     "Untyped bytes in a flat region."},
    {"get", "buf, dtype, len=None, offset=0", check_get, 0, "A typed view of a buffer."},
    {"ndarray", "shape, dtype, buffer=sbuf, name=\"\", address=None", check_ndarray, 0,
     "Uninitialized storage in a region."},
    {"empty_like", "x, dtype=None, buffer=None, name=\"\", *, transpose_axes=None, address=None",
     check_empty_like, 0, "Uninitialized storage like a tensor or a grid."},
    {"dma_transpose", "dst, src, axes=None", check_dma_transpose, 0,
     "Stores `src` into `dst`, in `sbuf`, with its first and last axes swapped."},
    {"data_copy_pad", "dst, src", check_data_copy_pad, 0,
     "`dst = src`, which Ascend's rules allow for any length."},
    {0},
};
