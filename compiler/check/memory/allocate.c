// Allocation in a region. What an on-chip allocation takes is measured at the upper bounds of its
// extents, and held to the limits on partitions and addresses here; capacity, which depends on
// what else is live, is the planner's to check.
#include "check/memory/memory.h"

// A larger bound comes from the range of an integer type, not from anything the program says.
#define REAL_BOUND_LIMIT ((int64_t)1 << 30)

// Besides all of an allocation's extents, the prover is asked about the product of each few.
enum { GROUP_LIMIT = 3 };

bool region_is_partitioned(const Region *region) {
    return region && memory_info(region->memory)->partitioned;
}

bool expect_region(Checker *c, const Value *value, const char *what, const Region **result) {
    if (!value) return true;
    if (value->kind == VALUE_REGION) {
        *result = value->region;
        return true;
    }
    Text names = {.arena = c->arena};
    for (int i = 0; region_at(i); i++)
        if (memories_region(c->memories, region_at(i))->memory != MEMORY_HBM)
            text_print(&names, ", %s", region_at(i)->name);
    diagnostic_help(expect_failed(c, value, what, "a region"), "the regions are hbm%s%s",
                    text_string(&names), value->kind == VALUE_STRING ? ", without quotes" : "");
    return false;
}

bool allocate_options(Checker *c, const Value *buffer, const Value *name, const Value *address,
                      Request *request) {
    request->address = address;
    return expect_region(c, buffer, "`buffer`", &request->region) &&
           expect_string(c, name, "`name`", &request->label);
}

// ---- Measuring

// An allocation at its largest: for each axis, the extent of a tile and how many tiles there are.
// A tensor is one tile.
typedef struct Measure {
    int leading;
    int64_t extents[RANK_LIMIT], counts[RANK_LIMIT];
    int64_t bounds[RANK_LIMIT]; // Of the whole extents.
    // What holds if the allocation has any elements, and so takes any bytes. Only then does
    // `M * N <= 1024` say anything of `N`.
    const Facts *filled;
} Measure;

static int64_t bound_given(const Facts *facts, Sym extent) {
    Int128 high = prove_high(facts, extent);
    return high < 0 ? 0 : high > SIZE_LIMIT ? SIZE_LIMIT : (int64_t)high;
}

static int64_t upper_bound(Checker *c, Sym extent) { return bound_given(c->builder.facts, extent); }

static int64_t capacity_of(const Checker *c, const Region *region) {
    return memories_capacity(c->memories, region->memory);
}

bool allocate_check_partitions(Checker *c, Sym extent, const char *what) {
    int64_t bound = upper_bound(c, extent);
    if (bound <= PARTITION_LIMIT) return true;
    const char *text = sym_format(extent);
    if (sym_is_constant(extent, NULL)) {
        Diagnostic *error = REPORT(c, PARTITION, "%s is %s, but there are only %d partitions", what,
                                   text, PARTITION_LIMIT);
        diagnostic_help(error, "work on tiles of at most %d along that axis", PARTITION_LIMIT);
        return false;
    }
    const char *reach = bound < REAL_BOUND_LIMIT
                            ? arena_format(c->arena, "may reach %" PRId64, bound)
                            : "has no upper bound";
    Diagnostic *error = REPORT(c, PARTITION, "%s, `%s`, %s, but there are only %d partitions", what,
                               text, reach, PARTITION_LIMIT);
    diagnostic_help(error, "add `requires %s <= %d`, bound it with `minimum`, or work on tiles",
                    text, PARTITION_LIMIT);
    return false;
}

static void report_unbounded(Checker *c, const Request *request, int axis) {
    const char *text = sym_format(request->shape.extents[axis]);
    Diagnostic *error = REPORT(
        c, CAPACITY, "the extent `%s` has no upper bound, but `%s` holds only %" PRId64 " bytes%s",
        text, memory_info(request->region->memory)->name, capacity_of(c, request->region),
        region_is_partitioned(request->region) ? " per partition" : "");
    diagnostic_help(error, "add `requires %s <= ...`, bound it with `minimum`, or work on tiles",
                    text);
}

static void bound_extents(Checker *c, const Request *request, Measure *result) {
    const Shape *shape = &request->shape;
    result->filled = c->builder.facts;
    for (int axis = 0; axis < shape->rank; axis++)
        result->filled =
            facts_add_le(result->filled, sym_constant(c->syms, 1), shape->extents[axis]);
    bool is_huge_if_empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t *bound = &result->bounds[axis];
        *bound = upper_bound(c, shape->extents[axis]);
        if (*bound < REAL_BOUND_LIMIT) continue;
        *bound = bound_given(result->filled, shape->extents[axis]);
        if (*bound >= REAL_BOUND_LIMIT)
            *bound = bound_given(result->filled, shape_size(c->syms, shape));
        is_huge_if_empty |= *bound < REAL_BOUND_LIMIT;
    }
    if (is_huge_if_empty) require_size(c, shape, request->dtype, ERROR_MEMORY);
}

static bool measure(Checker *c, const Request *request, Measure *result) {
    const Shape *shape = &request->shape;
    bool is_grid = request->tile_rank > 0;
    result->leading = is_grid ? shape->rank - request->tile_rank : 0;
    bound_extents(c, request, result);
    if (region_is_partitioned(request->region) && shape->rank > 0 &&
        result->bounds[result->leading] > PARTITION_LIMIT) {
        Sym extent = shape->extents[result->leading];
        if (is_grid && result->bounds[result->leading] >= request->tile[0])
            extent = sym_constant(c->syms, request->tile[0]);
        if (!allocate_check_partitions(
                c, extent, is_grid ? "a tile's partition extent" : "the partition extent"))
            return false;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t bound = result->bounds[axis];
        if (bound >= REAL_BOUND_LIMIT && bound > capacity_of(c, request->region) &&
            !sym_is_constant(shape->extents[axis], NULL)) {
            report_unbounded(c, request, axis);
            return false;
        }
        int64_t tile = axis < result->leading ? 1
                       : is_grid              ? request->tile[axis - result->leading]
                                              : SIZE_LIMIT;
        result->extents[axis] = bound < tile ? bound : tile;
        result->counts[axis] = (bound + tile - 1) / tile;
    }
    return true;
}

// Stops at SIZE_LIMIT, which is past every capacity.
static int64_t multiply(int64_t a, int64_t b) {
    Int128 product = (Int128)a * b;
    return product > SIZE_LIMIT ? SIZE_LIMIT : (int64_t)product;
}

// The factors of an allocation's size that vary at run time, and a bound on each.
typedef struct Factors {
    int count;
    Sym syms[RANK_LIMIT];
    int64_t bounds[RANK_LIMIT];
} Factors;

// The least bound on the product that comes from cutting the factors into groups in any way, since
// the program may have bounded a group as a whole.
static int64_t bound_product(Checker *c, const Facts *facts, const Factors *factors) {
    int64_t best[1 << RANK_LIMIT] = {1};
    unsigned all = (1U << factors->count) - 1;
    for (unsigned set = 1; set <= all; set++) {
        Sym product = sym_constant(c->syms, 1);
        for (int i = 0; i < factors->count; i++)
            if (set >> i & 1) product = sym_mul(product, factors->syms[i]);
        int members = __builtin_popcount(set);
        best[set] = members == 1                           ? factors->bounds[__builtin_ctz(set)]
                    : members <= GROUP_LIMIT || set == all ? bound_given(facts, product)
                                                           : SIZE_LIMIT;
        for (unsigned part = (set - 1) & set; part; part = (part - 1) & set)
            if (multiply(best[part], best[set ^ part]) < best[set])
                best[set] = multiply(best[part], best[set ^ part]);
    }
    return best[all];
}

static bool count_bytes(Checker *c, const Request *request, const Measure *measured,
                        Allocation *allocation) {
    bool partitioned = region_is_partitioned(request->region);
    allocation->partitions = 1;
    allocation->bytes = dtype_bytes(request->dtype);
    Factors factors = {0};
    for (int axis = 0; axis < request->shape.rank; axis++) {
        bool across = partitioned && axis == measured->leading;
        if (across) allocation->partitions = (int)measured->extents[axis];
        Sym factor = request->shape.extents[axis];
        int64_t bound = measured->bounds[axis];
        if (request->tile_rank && axis >= measured->leading) {
            // Each tile has a slot of the full size.
            if (!across) allocation->bytes = multiply(allocation->bytes, measured->extents[axis]);
            Sym tile = sym_constant(c->syms, request->tile[axis - measured->leading]);
            factor = sym_ceil_div(factor, tile);
            bound = measured->counts[axis];
        } else if (across) {
            factor = sym_constant(c->syms, bound = measured->counts[axis]);
        }
        if (factor->term_count) {
            factors.syms[factors.count] = factor;
            factors.bounds[factors.count++] = bound;
        } else {
            allocation->bytes = multiply(allocation->bytes, bound);
        }
    }
    allocation->bytes = multiply(allocation->bytes, bound_product(c, measured->filled, &factors));
    if (allocation->bytes < SIZE_LIMIT) return true;
    REPORT(c, CAPACITY, "`%s%s` takes 2**47 bytes or more, but `%s` holds %" PRId64,
           dtype_name(request->dtype), shape_format(c->arena, &request->shape),
           memory_info(request->region->memory)->name, capacity_of(c, request->region));
    return false;
}

// "f32[128, 512]", with each run-time extent as its bound.
static const char *describe_contents(Checker *c, const Request *request, const Measure *measured) {
    Text text = {.arena = c->arena};
    text_print(&text, "%s[", dtype_name(request->dtype));
    for (int axis = 0; axis < request->shape.rank; axis++) {
        Sym extent = request->shape.extents[axis];
        text_print(&text, "%s%s%" PRId64, axis ? ", " : "",
                   sym_is_constant(extent, NULL) ? "" : "<=", measured->bounds[axis]);
    }
    text_print(&text, "]");
    for (int axis = 0; axis < request->tile_rank; axis++)
        text_print(&text, "%s%" PRId64, axis ? " x " : " in tiles of ", request->tile[axis]);
    return text_string(&text);
}

// ---- Hand placement

// Reads `address` as its partition offset, which is 0 in a flat region, and its byte offset.
static bool read_address(Checker *c, const Request *request, int64_t offsets[2]) {
    const Value *address = request->address;
    int count = region_is_partitioned(request->region) ? 2 : 1;
    bool fits = value_is_sequence(address) && address->count == count;
    if (!fits) {
        REPORT(c, ADDRESS, "an `address` in `%s` is `%s`, but this is %s", request->region->name,
               count == 2 ? "(partition_offset, free_offset)" : "(offset,)",
               value_describe(c, address));
        return false;
    }
    for (int i = 0; i < count; i++) {
        const Value *item = address->items[i];
        if (!value_is_constant(item, KIND_INTEGER)) {
            REPORT(c, ADDRESS, "an `address` is made of constant integers, but this one has %s",
                   value_describe(c, item));
            return false;
        }
        if (item->constant.integer < 0 || item->constant.integer >= SIZE_LIMIT) {
            REPORT(c, ADDRESS, "the offset %s is outside `%s`, whose offsets start at 0",
                   constant_format(c->arena, item->constant), request->region->name);
            return false;
        }
        offsets[2 - count + i] = (int64_t)item->constant.integer;
    }
    return true;
}

static bool check_first_partition(Checker *c, int64_t first, int partitions) {
    static const struct {
        int most;
        const char *starts;
    } groups[] = {{32, "0, 32, 64 or 96"}, {64, "0 or 64"}, {PARTITION_LIMIT, "0"}};
    int row = 0;
    while (partitions > groups[row].most) row++;
    if (first < PARTITION_LIMIT && first % groups[row].most == 0) return true;
    REPORT(c, ADDRESS, "an allocation of %d partition%s must start at partition %s, not %" PRId64,
           partitions, partitions == 1 ? "" : "s", groups[row].starts, first);
    return false;
}

static bool place_by_hand(Checker *c, const Request *request, Allocation *allocation) {
    int64_t offsets[2] = {0};
    if (!read_address(c, request, offsets) ||
        !check_first_partition(c, offsets[0], allocation->partitions))
        return false;

    int64_t offset = offsets[1], capacity = capacity_of(c, request->region);
    bool partitioned = region_is_partitioned(request->region);
    int element = dtype_bytes(request->dtype);
    int alignment = !partitioned ? 32 : element > 4 ? element : 4;
    if (offset % alignment) {
        REPORT(c, ADDRESS, "the offset %" PRId64 " is not a multiple of %d, as `%s` in `%s` needs",
               offset, alignment, dtype_name(request->dtype), request->region->name);
        return false;
    }
    if (offset + allocation->bytes > capacity) {
        Diagnostic *error = REPORT(c, ADDRESS,
                                   "%" PRId64 " bytes at offset %" PRId64 " end at %" PRId64
                                   ", but `%s` holds %" PRId64 "%s",
                                   allocation->bytes, offset, offset + allocation->bytes,
                                   memory_info(request->region->memory)->name, capacity,
                                   partitioned ? " per partition" : "");
        if (allocation->bytes <= capacity)
            diagnostic_help(error, "the last offset that fits is %" PRId64,
                            (capacity - allocation->bytes) / alignment * alignment);
        return false;
    }
    allocation->by_hand = true;
    allocation->first_partition = (int)offsets[0];
    allocation->offset = offset;
    return true;
}

// Lays an allocation over the bytes that it shares, as the accelerator would: a row of them for
// each partition, and in a row a slot for each tile.
static const View *lay_out(Checker *c, const Request *request, const Measure *measured,
                           const View *bytes) {
    Shape shape = request->shape;
    int rank = shape.rank, partition_axis = 0;
    if (request->tile_rank) {
        if (rank + request->tile_rank > MAX_RANK) {
            REPORT(c, LIMIT,
                   "a grid that overlaps another allocation may have at most %d axes, "
                   "counting tiled ones twice; this has %d",
                   MAX_RANK, rank + request->tile_rank);
            return NULL;
        }
        partition_axis = rank;
        for (int axis = 0; axis < rank; axis++) {
            if (axis < measured->leading) continue;
            Sym tile = sym_constant(c->syms, request->tile[axis - measured->leading]);
            shape.extents[axis] = sym_ceil_div(shape.extents[axis], tile);
            shape.extents[shape.rank++] = sym_constant(c->syms, measured->extents[axis]);
        }
    }
    Sym strides[MAX_RANK], stride = sym_constant(c->syms, dtype_bytes(request->dtype));
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        bool across = axis == partition_axis && region_is_partitioned(request->region);
        strides[axis] = across ? view_stride(bytes, 0) : stride;
        if (!across) stride = sym_mul(stride, shape.extents[axis]);
    }
    return view_reframe(bytes, request->dtype, &shape, sym_constant(c->syms, 0), strides);
}

// Records how the allocation's frame would lie on the accelerator.
static void note_layout(const Request *request, const Measure *measured, bool shared,
                        Allocation *allocation) {
    int rank = request->shape.rank;
    allocation->partition_axis = !region_is_partitioned(request->region) || !rank ? -1
                                 : shared && request->tile_rank                   ? rank
                                                                : measured->leading;
    if (!request->region || !request->tile_rank || shared) return;
    for (int axis = 0; axis < rank; axis++)
        allocation->slot[axis] = measured->extents[axis] ? measured->extents[axis] : 1;
}

// ---- Allocating

const Value *allocate_request(Checker *c, const Request *request) {
    Allocation *allocation =
        MAKE(c->arena, Allocation, .span = c->builder.span, .region = request->region,
             .label = request->label && *request->label ? request->label : NULL);
    Measure measured = {0};
    if (request->region) {
        if (!measure(c, request, &measured) || !count_bytes(c, request, &measured, allocation))
            return NULL;
        if (request->address && !place_by_hand(c, request, allocation)) return NULL;
        allocation->contents = describe_contents(c, request, &measured);
    } else if (request->address) {
        diagnostic_help(REPORT(c, ADDRESS, "an allocation in `hbm` cannot have an `address`"),
                        "choose an on-chip region, as in `buffer=sbuf`");
        return NULL;
    } else {
        require_size(c, &request->shape, request->dtype, ERROR_MEMORY);
    }

    bool shared = false;
    const View *view = lifetime_start(c, allocation, request->dtype, &request->shape, &shared);
    if (shared) view = lay_out(c, request, &measured, view);
    if (!view) return NULL;
    lifetime_claim(c, view->frame);
    note_layout(request, &measured, shared, allocation);
    Value *value = value_allocation(c, view, request->region);
    value->defaulted = request->defaulted;
    return value;
}

const Value *allocate_copy(Checker *c, const Value *value) {
    Inst *inst = value_inst(c, value);
    if (!inst) return NULL;
    const Value *copy = allocate_request(
        c, &(Request){NULL, inst->dtype, value_derived(c, inst, value)->defaulted, inst->shape});
    if (copy) value_store(c, copy->view, inst);
    return copy;
}
