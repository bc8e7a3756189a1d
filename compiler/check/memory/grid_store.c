// Allocates grids, and stores into them: cell by cell where they have gaps, else all at once.
#include "check/memory/memory.h"

const Value *grid_allocate(Checker *c, const Grid *like, Request *request) {
    Grid grid = *like;
    request->shape = grid_element_shape(like);
    request->tile_rank = grid.rank - grid.leading;
    for (int i = 0; i < grid.rank; i++) {
        GridAxis *axis = &grid.axes[i];
        if (i >= grid.leading) request->tile[i - grid.leading] = axis->tile;
        axis->first = sym_constant(c->syms, 0);
        axis->stride = sym_constant(c->syms, axis->block);
        axis->run = 0;
    }
    grid.base = allocate_request(c, request);
    if (!grid.base) return NULL;
    grid.layout = !request->region                            ? LAYOUT_TENSOR
                  : value_shape(grid.base)->rank == grid.rank ? LAYOUT_CHIP
                                                              : LAYOUT_SLOTS;
    Value *value = grid_value(c, &grid);
    value->born = grid.base->born;
    return value;
}

// What is stored in a grid: another of the same geometry, or else one scalar.
typedef struct Transfer {
    Grid to, from;
    const Value *fill;
    Op update; // As in `to += from`, or OP_NONE.
} Transfer;

// The first axis along which the transfer must go cell by cell, or -1.
static int broken_axis(const Transfer *transfer) {
    for (int axis = 0; axis < transfer->to.rank; axis++) {
        if (!grid_is_solid(&transfer->to, axis)) return axis;
        if (!transfer->fill && !grid_is_solid(&transfer->from, axis)) return axis;
    }
    return -1;
}

static bool transfer_whole(Checker *c, const Transfer *transfer) {
    const Value *place = grid_cover(c, &transfer->to);
    if (!place) return false;
    const Value *source = transfer->fill ? transfer->fill : grid_cover(c, &transfer->from);
    if (source && transfer->update != OP_NONE) source = APPLY(c, transfer->update, place, source);
    Inst *contents = source ? store_convert(c, place, source) : NULL;
    if (contents) value_store(c, place->view, contents);
    return contents != NULL;
}

// Loops over the axes with gaps, and moves all that lies along the others in one store.
static bool transfer_cells(Checker *c, Transfer transfer) {
    int axis = broken_axis(&transfer);
    if (axis < 0) return transfer_whole(c, &transfer);
    GridAxis *to = &transfer.to.axes[axis], *from = &transfer.from.axes[axis];
    if (sym_is(to->cells, 1) && sym_is(from->cells, 1)) {
        grid_axis_split(to);
        grid_axis_split(from);
        return transfer_cells(c, transfer);
    }
    Builder outside = c->builder;
    const Inst *loop = build_for(&c->builder, "cell", to->cells, false);
    c->builder.block = loop->body;
    c->builder.facts = facts_add_le(outside.facts, sym_add_int(loop->sym, 1), to->cells);
    grid_axis_narrow(to, loop->sym);
    grid_axis_narrow(from, loop->sym);
    bool done = transfer_cells(c, transfer);
    c->builder = outside;
    return done;
}

static const char *describe_grid(Checker *c, const Grid *grid) {
    Shape elements = grid_element_shape(grid), tile = grid_nominal_shape(c, grid, false);
    Shape block = grid_nominal_shape(c, grid, true);
    return arena_format(c->arena, "`%s` in tiles of %s%s%s", shape_format(c->arena, &elements),
                        shape_format(c->arena, &tile), grid->has_blocks ? " and blocks of " : "",
                        grid->has_blocks ? shape_format(c->arena, &block) : "");
}

// Requires one geometry, and then describes both grids in the same terms.
static bool match_geometry(Checker *c, const Grid *to, Grid *from) {
    const char *what = arena_format(c->arena, "cannot copy %s into %s", describe_grid(c, from),
                                    describe_grid(c, to));
    bool alike = to->rank == from->rank && to->leading == from->leading &&
                 to->has_blocks == from->has_blocks;
    for (int axis = 0; alike && axis < to->rank; axis++)
        alike = to->axes[axis].tile == from->axes[axis].tile &&
                to->axes[axis].block == from->axes[axis].block;
    if (!alike) {
        diagnostic_help(
            REPORT(c, SHAPE, "%s", what),
            "the grids must have one geometry; `dst.data = src.data` copies the tensors "
            "that they cover");
        return false;
    }
    for (int axis = 0; axis < to->rank; axis++) {
        GridAxis *other = &from->axes[axis];
        if (!require_same_extent(c, other->elements, to->axes[axis].elements, what)) return false;
        other->elements = to->axes[axis].elements;
        other->cells = to->axes[axis].cells;
        other->even = to->axes[axis].even;
    }
    return true;
}

const Value *grid_snapshot(Checker *c, const Value *grid) {
    Request request = {.dtype = value_dtype(c, grid->grid->base)};
    const Value *copy = grid_allocate(c, grid->grid, &request);
    return copy && transfer_cells(c, (Transfer){*copy->grid, *grid->grid, NULL}) ? copy : NULL;
}

static bool share_storage(const Value *a, const Value *b) {
    return a->kind == VALUE_VIEW && b->kind == VALUE_VIEW &&
           a->view->frame->storage == b->view->frame->storage;
}

bool grid_store(Checker *c, const Value *grid, Op update, const Value *value) {
    Transfer transfer = {*grid->grid, *grid->grid, NULL, update};
    if (!store_allowed(c, transfer.to.base)) return false;
    if (value->kind != VALUE_GRID) {
        if (!value_is_numeric(value) || value_shape(value)->rank > 0) {
            Diagnostic *error =
                expect_failed(c, value, "what is stored in a grid", "a grid or a scalar");
            if (value_is_numeric(value))
                diagnostic_help(
                    error,
                    "cut it into the same tiles with `tiles`, or store it in the grid's `data`");
            return false;
        }
        transfer.fill = value_read(c, value);
        return transfer_cells(c, transfer);
    }

    transfer.from = *value->grid;
    if (!match_geometry(c, &transfer.to, &transfer.from)) return false;
    // A loop could overwrite a cell before reading it.
    if (broken_axis(&transfer) >= 0 && share_storage(transfer.to.base, transfer.from.base)) {
        const Value *copy = grid_snapshot(c, grid_value(c, &transfer.from));
        if (!copy) return false;
        transfer.from = *copy->grid;
    }
    return transfer_cells(c, transfer);
}
