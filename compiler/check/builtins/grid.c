// The built-ins that make grids: `tiles`, `blocks`, and their allocating forms.
#include "check/builtins/builtins.h"

// Reads `tile_shape` or `block_shape`, and returns its length, or 0 after an error.
static int read_nominal(Checker *c, const Value *value, const char *what, int64_t *extents) {
    if (!value_is_sequence(value) && !value_is_numeric(value)) {
        expect_failed(c, value, what, "a tuple of integers");
        return 0;
    }
    int count = value_item_count(value);
    if (count < 1 || count > RANK_LIMIT) {
        REPORT(c, VALUE, "%s must have from 1 to %d extents, not %d", what, RANK_LIMIT, count);
        return 0;
    }
    for (int i = 0; i < count; i++) {
        const Value *item = value_item(value, i);
        if (!value_is_constant(item, KIND_INTEGER)) {
            REPORT(c, VALUE, "%s must be positive constant integers, but it has %s", what,
                   value_describe(c, item));
            return 0;
        }
        if (item->constant.integer < 1 || item->constant.integer > SIZE_LIMIT) {
            REPORT(c, VALUE, "%s must be positive constants up to 2**47, but it has %s", what,
                   constant_format(c->arena, item->constant));
            return 0;
        }
        extents[i] = (int64_t)item->constant.integer;
    }
    return count;
}

// Gives `grid` all but its base. `block_shape` is NULL for a grid of tiles.
static bool cut_into_cells(Checker *c, const Shape *shape, const Value *tile_shape,
                           const Value *block_shape, Grid *grid) {
    int64_t tile[RANK_LIMIT], block[RANK_LIMIT];
    int count = read_nominal(c, tile_shape, "`tile_shape`", tile);
    int block_count =
        count && block_shape ? read_nominal(c, block_shape, "`block_shape`", block) : count;
    if (!block_count) return false;
    if (count > shape->rank) {
        REPORT(c, VALUE, "`tile_shape` has %d extents, but `%s` has only %d", count,
               shape_format(c->arena, shape), shape->rank);
        return false;
    }
    if (block_count != count) {
        REPORT(c, VALUE, "`block_shape` must have as many extents as `tile_shape`: %d, not %d",
               count, block_count);
        return false;
    }
    *grid = (Grid){
        .has_blocks = block_shape != NULL, .rank = shape->rank, .leading = shape->rank - count};
    for (int axis = 0; axis < shape->rank; axis++) {
        int i = axis - grid->leading;
        int64_t elements = i < 0 ? 1 : tile[i], tiles = i < 0 || !block_shape ? 1 : block[i];
        if (tiles > SIZE_LIMIT / elements) {
            REPORT(c, VALUE, "a block of %" PRId64 " tiles of %" PRId64 " is longer than 2**47",
                   tiles, elements);
            return false;
        }
        grid->axes[axis] = grid_axis_new(shape->extents[axis], elements, tiles);
    }
    return true;
}

// Both `tiles` and `blocks`. Given a grid and new tiles, they cut its `data` afresh.
static const Value *check_cut(Checker *c, const Call *call) {
    const Value *base = call->arguments[0], *tile_shape = call->arguments[1];
    if (base->kind == VALUE_GRID) {
        if (!tile_shape) return grid_of_tiles(c, base->grid);
        base = grid_data(c, base->grid);
        if (!base) return NULL;
    }
    if (base->kind != VALUE_VIEW && base->kind != VALUE_COMPUTED) {
        expect_failed(c, base, "`x`", "a tensor or a grid");
        return NULL;
    }
    if (!tile_shape) {
        REPORT(c, TYPE, "`tiles` of a tensor needs a `tile_shape`");
        return NULL;
    }
    Grid grid;
    if (!cut_into_cells(c, value_shape(base), tile_shape, call->arguments[2], &grid)) return NULL;
    grid.base = base;
    return grid_value(c, &grid);
}

// Both `alloc_tiles` and `alloc_blocks`, whose variant is 1 for its one more argument.
static const Value *check_alloc(Checker *c, const Call *call) {
    const Value *block_shape = call->builtin->variant ? call->arguments[1] : NULL;
    const Value *const *rest = &call->arguments[1 + call->builtin->variant];
    Request request = {.region = region_named("sbuf")};
    Shape shape;
    Grid grid;
    if (!integer_shape(c, rest[0], "`element_shape`", &shape) ||
        !expect_dtype(c, rest[1], "`dtype`", &request.dtype) ||
        !allocate_options(c, rest[2], rest[3], rest[4], &request) ||
        !cut_into_cells(c, &shape, call->arguments[0], block_shape, &grid))
        return NULL;
    return grid_allocate(c, &grid, &request);
}

const Builtin grid_builtins[] = {
    {"tiles", "x, tile_shape=None", check_cut, 0, "`x` as a grid of tiles."},
    {"blocks", "x, tile_shape, block_shape", check_cut, 0, "`x` as a grid of blocks of tiles."},
    {"alloc_tiles", "tile_shape, element_shape, dtype, buffer=sbuf, name=\"\", address=None",
     check_alloc, 0, "An uninitialized grid of tiles."},
    {"alloc_blocks",
     "tile_shape, block_shape, element_shape, dtype, buffer=sbuf, name=\"\", address=None",
     check_alloc, 1, "An uninitialized grid of blocks."},
    {0},
};
