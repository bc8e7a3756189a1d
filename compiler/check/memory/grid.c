// The geometry of grids: selecting cells, and finding the tensor that they cover. A grid exists
// only here. By the time that it reaches the IR, each cell is a plain view with exact extents.
#include "check/memory/memory.h"

#include <string.h>

Value *grid_value(Checker *c, const Grid *grid) {
    return VALUE(c, GRID, .region = grid->base->region,
                 .grid = arena_copy(c->arena, grid, sizeof *grid));
}

Shape grid_element_shape(const Grid *grid) {
    Shape shape = {.rank = grid->rank};
    for (int axis = 0; axis < grid->rank; axis++) shape.extents[axis] = grid->axes[axis].elements;
    return shape;
}

// ---- One axis

static Sym constant_like(Sym other, int64_t value) { return sym_constant(other->table, value); }

static bool is_multiple(Sym a, int64_t b) {
    return sym_exact_quotient(a, constant_like(a, b)) != NULL;
}

GridAxis grid_axis_new(Sym elements, int64_t tile, int64_t block) {
    return (GridAxis){.tile = tile,
                      .block = block,
                      .cells = sym_ceil_div(elements, constant_like(elements, tile * block)),
                      .elements = elements,
                      .even = is_multiple(elements, tile),
                      .open = true,
                      .first = constant_like(elements, 0),
                      .stride = constant_like(elements, block)};
}

// The number in the base of a cell's first tile.
static Sym first_tile(const GridAxis *axis, Sym cell) {
    Sym tile = sym_add(axis->first, sym_mul(axis->stride, cell));
    if (!axis->run) return tile;
    Sym runs = sym_div(tile, constant_like(tile, axis->run));
    return sym_add(sym_add(axis->origin, tile), sym_mul(axis->skip, runs));
}

// How many elements the cells in `range` have. For one cell it is `minimum(full, rest)`, the form
// in which bounds are plain to the prover and full tiles to lowering.
static Sym selected_elements(const GridAxis *axis, const Range *range) {
    int64_t size = axis->tile * axis->block, count = 0;
    Sym all_full = sym_mul_int(range->count, size);
    if (sym_is_constant(range->count, &count) && count == 0) return all_full;
    if (axis->block == 1 ? axis->even : is_multiple(axis->elements, size)) return all_full;

    Sym skipped = sym_mul(sym_add_int(range->step, -1), sym_add_int(range->count, -1));
    Sym rest = sym_sub(axis->elements, sym_mul_int(sym_add(range->start, skipped), size));
    Sym elements = sym_min(all_full, rest);
    return count > 0 ? elements : sym_max(elements, constant_like(elements, 0));
}

static void select_cells(GridAxis *axis, Range range) {
    if (sym_is(range.count, 1)) range.step = range.count;
    if (range.count == axis->cells && sym_is(range.step, 1)) return;
    Sym elements = selected_elements(axis, &range);
    // A selection is no larger than the whole. Saying so keeps its bound whatever the step is.
    bool is_plain = sym_is(range.step, 1) && range.start->term_count == 0;
    axis->elements =
        is_plain || range.count->term_count == 0 ? elements : sym_min(elements, axis->elements);
    axis->cells = range.count;
    axis->first = sym_add(axis->first, sym_mul(axis->stride, range.start));
    axis->stride = sym_is(range.count, 1) ? constant_like(range.count, axis->block)
                                          : sym_mul(axis->stride, range.step);
}

void grid_axis_narrow(GridAxis *axis, Sym cell) {
    Sym one = constant_like(cell, 1);
    select_cells(axis, (Range){cell, one, one});
}

void grid_axis_split(GridAxis *axis) {
    axis->open = true;
    if (axis->block == 1) return;
    if (!sym_is(axis->stride, axis->block)) {
        axis->run = axis->block;
        axis->origin = axis->first;
        axis->skip = sym_add_int(axis->stride, -axis->block);
        axis->first = constant_like(axis->first, 0);
    }
    axis->block = 1;
    axis->stride = constant_like(axis->stride, 1);
    axis->cells = sym_ceil_div(axis->elements, constant_like(axis->elements, axis->tile));
}

// How many tiles of the base lie between the cells.
static Sym gaps(const GridAxis *axis) {
    Sym zero = constant_like(axis->cells, 0), last = sym_max(sym_add_int(axis->cells, -1), zero);
    Sym distance = sym_sub(first_tile(axis, last), first_tile(axis, zero));
    return sym_sub(distance, sym_mul_int(last, axis->block));
}

static bool is_one_tile(const GridAxis *axis) {
    int64_t elements;
    return (axis->block == 1 && sym_is(axis->cells, 1)) ||
           (sym_is_constant(axis->elements, &elements) && elements <= axis->tile);
}

bool grid_is_solid(const Grid *grid, int axis) {
    if (grid->layout == LAYOUT_SLOTS && axis >= grid->leading)
        return is_one_tile(&grid->axes[axis]);
    return sym_is(gaps(&grid->axes[axis]), 0);
}

// ---- Covering

const Value *grid_cover(Checker *c, const Grid *grid) {
    Shape shape = grid_element_shape(grid);
    IndexMap map = index_map_identity(c->syms, &shape);
    Sym zero = sym_constant(c->syms, 0);
    for (int axis = 0; axis < grid->rank; axis++) {
        Sym tile = first_tile(&grid->axes[axis], zero);
        if (grid->layout == LAYOUT_SLOTS && axis >= grid->leading) {
            map.source[map.source_rank++] = map.source[axis];
            map.source[axis] = (AxisMap){tile, zero, -1};
        } else {
            map.source[axis].start = sym_mul_int(tile, grid->axes[axis].tile);
        }
    }
    return value_reindex(c, grid->base, &map);
}

// The same for a gapless grid in slots, which is a tensor only where one slot continues another.
static const Value *cover_slots(Checker *c, const Grid *grid) {
    const View *slots = grid->base->view;
    IndexMap map = index_map_identity(c->syms, &slots->map.shape);
    Sym strides[MAX_RANK], zero = sym_constant(c->syms, 0);
    for (int i = 0; i < grid->rank; i++) {
        const GridAxis *axis = &grid->axes[i];
        map.source[i].start = first_tile(axis, zero);
        map.shape.extents[i] = sym_ceil_div(axis->elements, sym_constant(c->syms, axis->tile));
        strides[i] = view_stride(slots, i < grid->leading ? i : i - grid->leading + grid->rank);
        if (grid_is_solid(grid, i) || view_stride(slots, i) == sym_mul_int(strides[i], axis->tile))
            continue;
        Diagnostic *error = REPORT(c, VALUE,
                                   "this grid has no `data`: it shares bytes with another "
                                   "allocation, so its tiles really lie side by side");
        diagnostic_help(error, "index its tiles, or copy it into another grid");
        return NULL;
    }
    Shape shape = grid_element_shape(grid);
    return value_subview(
        c, grid->base,
        view_reframe(view_reindex(slots, &map), slots->frame->dtype, &shape, zero, strides));
}

static bool require_gapless(Checker *c, const GridAxis *axis, int index) {
    Sym skipped = gaps(axis);
    bool steps_are_constant = sym_is_constant(axis->stride, NULL) && !axis->run;
    if (!sym_is(skipped, 0) && steps_are_constant) {
        Diagnostic *error =
            REPORT(c, VALUE, "this grid has gaps along axis %d, so it has no `data`", index);
        diagnostic_help(error,
                        "`empty_like` of it is a grid with no gaps, into which it can be copied");
        return false;
    }
    const char *text = arena_format(
        c->arena, "this grid skips {} tiles along axis %d, so it has no `data`", index);
    return require_eq(c, skipped, sym_constant(c->syms, 0),
                      FAILURE(VALUE, text, .values = {skipped}));
}

const Value *grid_data(Checker *c, const Grid *grid) {
    for (int axis = 0; axis < grid->rank; axis++)
        if (!require_gapless(c, &grid->axes[axis], axis)) return NULL;
    if (grid->layout != LAYOUT_TENSOR && region_is_partitioned(grid->base->region)) {
        const char *what = "the partition extent of this grid's `data`";
        if (!allocate_check_partitions(c, grid->axes[0].elements, what) ||
            !allocate_check_partitions(c, grid->axes[grid->leading].elements, what))
            return NULL;
    }
    return grid->layout == LAYOUT_SLOTS ? cover_slots(c, grid) : grid_cover(c, grid);
}

const Value *grid_transpose(Checker *c, const Grid *grid, const int *order) {
    const Shape *shape = value_shape(grid->base);
    IndexMap map = index_map_identity(c->syms, shape);
    int tiled = grid->rank - grid->leading;
    // In slots the base has the tiled axes twice over.
    for (int start = grid->leading; start < shape->rank; start += tiled) {
        for (int i = 0; i < tiled; i++) {
            map.shape.extents[start + i] = shape->extents[start + order[i]];
            map.source[start + order[i]].axis = start + i;
        }
    }
    Grid turned = *grid;
    for (int i = 0; i < tiled; i++)
        turned.axes[grid->leading + i] = grid->axes[grid->leading + order[i]];
    turned.base = value_reindex(c, grid->base, &map);
    return turned.base ? grid_value(c, &turned) : NULL;
}

// ---- Indexing

Shape grid_shape(const Grid *grid) {
    Shape shape = {0};
    for (int axis = 0; axis < grid->rank; axis++)
        if (grid->axes[axis].open) shape.extents[shape.rank++] = grid->axes[axis].cells;
    return shape;
}

static bool slice_axis(Checker *c, GridAxis *axis, const Value *slice, const char *what) {
    const Value *step = slice->step;
    if (step && value_is_constant(step, KIND_INTEGER) && step->constant.integer <= 0) {
        REPORT(c, VALUE, "a slice of a grid must have a positive step, not %s",
               constant_format(c->arena, step->constant));
        return false;
    }
    Range range;
    if (!index_range(c, slice, axis->cells, what, &range)) return false;
    // A longer step selects the same one cell, and could overflow as a count of elements.
    range.step =
        sym_min(range.step, sym_constant(c->syms, SIZE_LIMIT / (axis->tile * axis->block) + 1));
    select_cells(axis, range);
    axis->elements = integer_shallow(c, axis->elements);
    return true;
}

static bool index_axis(Checker *c, GridAxis *axis, const Value *index, int coordinate) {
    const char *what = arena_format(c->arena, "axis %d of the grid", coordinate);
    if (index->kind == VALUE_SLICE) return slice_axis(c, axis, index, what);
    if (!value_is_numeric(index) || value_shape(index)->rank > 0) {
        expect_failed(c, index, "an index of a grid", "an integer or a slice");
        return false;
    }
    Sym cell = index_position(c, index, axis->cells, what);
    if (!cell) return false;
    grid_axis_narrow(axis, cell);
    axis->open = false;
    return true;
}

// Takes the leading axes that have been indexed out of the grid and its base.
static bool drop_leading(Checker *c, Grid *grid) {
    Sym zero = sym_constant(c->syms, 0);
    for (int axis = grid->leading - 1; axis >= 0; axis--) {
        if (grid->axes[axis].open) continue;
        IndexMap map = index_map_identity(c->syms, value_shape(grid->base));
        map.source[axis] = (AxisMap){first_tile(&grid->axes[axis], zero), zero, -1};
        map.shape.rank--;
        for (int i = axis; i < map.shape.rank; i++) {
            map.shape.extents[i] = map.shape.extents[i + 1];
            map.source[i + 1].axis = i;
        }
        grid->base = value_reindex(c, grid->base, &map);
        if (!grid->base) return false;
        grid->rank--;
        grid->leading--;
        for (int i = axis; i < grid->rank; i++) grid->axes[i] = grid->axes[i + 1];
    }
    return true;
}

const Value *grid_of_tiles(Checker *c, const Grid *grid) {
    Grid tiles = *grid;
    tiles.has_blocks = false;
    for (int axis = 0; grid->has_blocks && axis < grid->rank; axis++)
        grid_axis_split(&tiles.axes[axis]);
    return grid_value(c, &tiles);
}

const Value *grid_index(Checker *c, const Value *value, int count, const Value *const *indices) {
    Grid grid = *value->grid;
    GridAxis *open[RANK_LIMIT];
    int coordinates = 0, ellipses = 0;
    for (int axis = 0; axis < grid.rank; axis++)
        if (grid.axes[axis].open) open[coordinates++] = &grid.axes[axis];
    for (int i = 0; i < count; i++) ellipses += indices[i]->kind == VALUE_ELLIPSIS;
    if (ellipses > 1) {
        REPORT(c, VALUE, "an index can have only one `...`");
        return NULL;
    }
    if (count - ellipses > coordinates) {
        Diagnostic *error = REPORT(c, SHAPE, "too many indices: %d for a grid with %d coordinate%s",
                                   count - ellipses, coordinates, coordinates == 1 ? "" : "s");
        diagnostic_help(error, "index the cell in brackets of its own, as in `g[i, j][k]`");
        return NULL;
    }
    for (int i = 0, next = 0; i < count; i++) {
        if (indices[i]->kind == VALUE_ELLIPSIS) {
            next += coordinates - (count - 1);
        } else {
            if (!index_axis(c, open[next], indices[i], next)) return NULL;
            next++;
        }
    }
    if (!drop_leading(c, &grid)) return NULL;
    if (grid_shape(&grid).rank > 0) return grid_value(c, &grid);
    return grid.has_blocks ? grid_of_tiles(c, &grid) : grid_cover(c, &grid);
}

// ---- Attributes

Shape grid_nominal_shape(Checker *c, const Grid *grid, bool of_block) {
    Shape shape = {0};
    for (const GridAxis *axis = &grid->axes[grid->leading]; axis < &grid->axes[grid->rank]; axis++)
        shape.extents[shape.rank++] = sym_constant(c->syms, of_block ? axis->block : axis->tile);
    return shape;
}

static const Value *as_tuple(Checker *c, Shape shape) {
    return value_from_syms(c, shape.rank, shape.extents);
}

const char *const grid_attribute_names[GRID_ATTRIBUTE_COUNT] = {
    "shape", "ndim", "element_shape", "tile_shape", "block_shape", "dtype", "buffer", "data"};

const Value *grid_attribute(Checker *c, const Grid *grid, const char *name) {
    if (strcmp(name, "shape") == 0) return as_tuple(c, grid_shape(grid));
    if (strcmp(name, "ndim") == 0)
        return value_constant(c, constant_integer(grid_shape(grid).rank));
    if (strcmp(name, "element_shape") == 0) return as_tuple(c, grid_element_shape(grid));
    if (strcmp(name, "tile_shape") == 0) return as_tuple(c, grid_nominal_shape(c, grid, false));
    if (strcmp(name, "block_shape") == 0)
        return grid->has_blocks ? as_tuple(c, grid_nominal_shape(c, grid, true)) : value_none(c);
    if (strcmp(name, "dtype") == 0) return VALUE(c, DTYPE, .dtype = value_dtype(c, grid->base));
    if (strcmp(name, "data") == 0) return grid_data(c, grid);

    const char *const *names = grid_attribute_names;
    Diagnostic *error = REPORT(c, NAME, "a grid has no attribute `%s`", name);
    const char *meant = diagnostic_suggest(name, names, GRID_ATTRIBUTE_COUNT);
    Text all = {.arena = c->arena};
    for (int i = 0; i < GRID_ATTRIBUTE_COUNT; i++)
        text_print(&all, "%s`%s`", i ? ", " : "", names[i]);
    if (meant)
        diagnostic_help(error, "did you mean `%s`?", meant);
    else
        diagnostic_help(error, "it has %s", text_string(&all));
    return NULL;
}
