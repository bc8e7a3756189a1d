// Checks `view_disjoint` and `view_covers` against the bytes that random views really touch. The
// views depend on one variable, and are compared at each of its values.
#include "ir/ir.h"
#include "unit.h"

#include <string.h>

enum { ROWS = 4, COLUMNS = 12, ELEMENT = 2, BYTES = ROWS * COLUMNS * ELEMENT, VALUES = 3 };

typedef struct World {
    Unit *unit;
    SymTable *table;
    Sym variable;
    const Storage *storage;
} World;

static int value_at(const World *world, Sym a, int value) {
    Sym constant = sym_constant(world->table, value);
    return (int)sym_substitute(a, 1, &world->variable, &constant)->constant;
}

static Sym small(const World *world, int low, int high) {
    Sym constant = sym_constant(world->table, unit_between(world->unit, low, high));
    if (unit_between(world->unit, 0, 2)) return constant;
    return sym_add(constant, sym_mul_int(world->variable, unit_between(world->unit, -1, 2)));
}

static bool stays_inside(const World *world, AxisMap axis, Sym count, Sym extent) {
    for (int value = 0; value < VALUES; value++) {
        int start = value_at(world, axis.start, value), step = value_at(world, axis.step, value);
        int length = value_at(world, count, value), limit = value_at(world, extent, value);
        int last = start + step * (length - 1);
        if (length < 0 || start < 0 || last < 0 || start >= limit || last >= limit) return false;
    }
    return true;
}

static const View *slice(const World *world, const View *view) {
    IndexMap map = index_map_identity(world->table, &view->map.shape);
    bool swap = unit_between(world->unit, 0, 3) == 0;
    for (int i = 0; i < 2; i++) {
        map.source[i].axis = i ^ swap;
        map.shape.extents[i ^ swap] = view->map.shape.extents[i];
        for (int attempt = unit_between(world->unit, 0, 30); attempt > 0; attempt--) {
            AxisMap axis = {small(world, 0, COLUMNS), small(world, -2, 3), i ^ swap};
            Sym count = small(world, 0, 5);
            if (!stays_inside(world, axis, count, view->map.shape.extents[i])) continue;
            map.source[i] = axis;
            map.shape.extents[i ^ swap] = count;
            break;
        }
    }
    return view_reindex(view, &map);
}

// A slice of the storage, or of a frame of bytes over one row.
static const View *random_view(const World *world) {
    const View *view = view_whole(world->storage);
    if (unit_between(world->unit, 0, 2) == 0) {
        Sym zero = sym_constant(world->table, 0), one = sym_constant(world->table, 1);
        Sym row = unit_between(world->unit, 0, 1) ? sym_add(world->variable, one) : one;
        IndexMap map = {{1, {view->map.shape.extents[1]}}, 2, {{row, zero, -1}, {zero, one, 0}}};
        Shape shape = {2, {sym_constant(world->table, 3), sym_constant(world->table, 8)}};
        view = view_reframe(view_reindex(view, &map), DTYPE_U8, &shape, zero, NULL);
    }
    return slice(world, view);
}

static void mark_bytes(const World *world, const View *view, int value, bool touched[BYTES]) {
    int offset = value_at(world, view_offset(view), value), strides[2], extents[2];
    for (int i = 0; i < 2; i++) {
        strides[i] = value_at(world, view_stride(view, i), value);
        extents[i] = value_at(world, view->map.shape.extents[i], value);
    }
    for (int i = 0; i < extents[0]; i++)
        for (int j = 0; j < extents[1]; j++)
            memset(&touched[offset + i * strides[0] + j * strides[1]], true,
                   (size_t)dtype_bytes(view->frame->dtype));
}

static void compare(const World *world, int *disjoint_count, int *covered_count) {
    const View *a = random_view(world);
    const View *b = unit_between(world->unit, 0, 4) ? random_view(world) : slice(world, a);
    IndexMap map;
    bool disjoint = view_disjoint(NULL, a, b), covers = view_covers(NULL, a, b, &map);
    if (covers) EXPECT(world->unit, view_equal(view_reindex(a, &map), b));
    for (int value = 0; value < VALUES; value++) {
        bool in_a[BYTES] = {0}, in_b[BYTES] = {0};
        mark_bytes(world, a, value, in_a);
        mark_bytes(world, b, value, in_b);
        bool meets = false, strays = false;
        for (int byte = 0; byte < BYTES; byte++) *(in_a[byte] ? &meets : &strays) |= in_b[byte];
        if (EXPECT(world->unit, !(disjoint && meets)) && EXPECT(world->unit, !(covers && strays)))
            continue;
        Arena *arena = &world->unit->arena;
        printf("  %s and %s, with v = %d\n", index_map_format(arena, &a->map, &a->frame->shape),
               index_map_format(arena, &b->map, &b->frame->shape), value);
    }
    *disjoint_count += disjoint;
    *covered_count += covers;
}

static const View *every_other(SymTable *table, const Storage *storage, int start) {
    Sym two = sym_constant(table, 2), n = storage->frame->shape.extents[0];
    Shape shape = {1, {sym_ceil_div(sym_add_int(n, -start), two)}};
    IndexMap map = {shape, 1, {{sym_constant(table, start), two, 0}}};
    return view_reindex(view_whole(storage), &map);
}

static void test(Unit *unit, int rounds) {
    SymTable *table = sym_table_new(&unit->arena);
    Shape shape = {2, {sym_constant(table, ROWS), sym_constant(table, COLUMNS)}};
    World world = {unit, table, sym_variable(table, "v", 0, VALUES - 1, NULL),
                   storage_new(table, STORAGE_LOCAL, "t", (Span){0}, DTYPE_I16, &shape)};
    int disjoint = 0, covered = 0;
    for (int i = 0; i < rounds; i++) compare(&world, &disjoint, &covered);
    printf("%d disjoint and %d covered\n", disjoint, covered);
    EXPECT(unit, disjoint > rounds / 4 && covered > rounds / 20);

    shape = (Shape){1, {sym_variable(table, "N", 0, SIZE_LIMIT - 1, NULL)}};
    const Storage *y = storage_new(table, STORAGE_OUT, "y", (Span){0}, DTYPE_F32, &shape);
    EXPECT(unit, view_disjoint(NULL, every_other(table, y, 0), every_other(table, y, 1)));
    EXPECT(unit, !view_disjoint(NULL, every_other(table, y, 0), every_other(table, y, 2)));

    // `9::-2` and `2 - v::2 * v + 2` meet when `v` is 1.
    Sym v = world.variable, step = sym_add_int(sym_mul_int(v, 2), 2);
    shape = (Shape){1, {sym_constant(table, 5)}};
    IndexMap odd = {shape, 1, {{sym_constant(table, 9), sym_constant(table, -2), 0}}};
    IndexMap moving = {shape, 1, {{sym_sub(sym_constant(table, 2), v), step, 0}}};
    const View *whole = view_whole(y);
    EXPECT(unit, !view_disjoint(NULL, view_reindex(whole, &odd), view_reindex(whole, &moving)));
}

int main(int count, char **arguments) { return count < 1 || unit_run(test, 5000, arguments); }
