// Moves vectors between memory and the register tile, by the cheapest means that each walk allows:
//
//     x[$0]        one load                      x[2 * $0]     whole vectors, shuffled
//     x[9 - $0]    a load and a shuffle          x[$0, $1]     square blocks, transposed
//     x[$1]        a scalar                      x[ids[$0]]    a gather, or a load for each lane
//     x[$0, 0] to x[$0, 3]    16 bytes for each lane, transposed
//
// No access strays outside the span from the first to the last element that it needs.
#include "emit/gpu.h"

#include <assert.h>

static LoopBuilder *builder_of(const Tile *tile) { return &tile->emitter->builder; }

static Walk walk_of(const Tile *tile, const Node *access) {
    return tile->lanes == 1 ? WALK_FIXED : read_walk(tile->emitter->graph, access, tile->vector);
}

// Bools are masks in registers and bytes in memory, except that a gang's variables are registers.
static DType stored_dtype(const Tile *tile, const Node *access) {
    const Storage *storage = access->frame->storage;
    bool variable =
        tile->emitter->gang && storage->kind == STORAGE_LOCAL && !storage->frame->shape.rank;
    return access->dtype == DTYPE_BOOL && !variable ? DTYPE_U8 : access->dtype;
}

// For a strided walk, in elements.
static int step_of(const Tile *tile, const Node *access) {
    return (int)read_stride(tile->emitter->graph, access, tile->vector)->constant /
           dtype_bytes(access->dtype);
}

// A map that goes mostly through pairs, as one on complex numbers does, may keep its lanes in
// another order. With the middle quarters exchanged, pairs are split and joined within each half of
// a register, and only a dense access has lanes to move between them.
bool lanes_cross(const Emitter *emitter, const Nest *nest) {
    const Stage *stage = nest->stage;
    int vector = nest->tile.vector, lanes = nest->tile.lanes;
    if (!emitter->target->tuning.split_registers || stage->reduced || stage->ordered || lanes < 4 ||
        lanes > 8)
        return false;
    LIST_EACH (node, stage->nodes)
        if ((*node)->kind == NODE_INDEX && (*node)->axes & AXIS(vector) && stage->reads.count)
            return false;
    Nodes accesses = stage_accesses(emitter->graph, stage);
    int saved = 0;
    LIST_EACH (access, accesses) {
        int64_t size = dtype_bytes((*access)->dtype);
        Sym stride = read_stride(emitter->graph, *access, vector);
        if (stride && sym_is(stride, 0)) continue;
        if (!stride || size * lanes != 32 || !(sym_is(stride, size) || sym_is(stride, 2 * size)))
            return false;
        saved += sym_is(stride, size) ? -1 : 1;
    }
    return saved > 0;
}

// This is its own inverse.
static int point_in_lane(const Tile *tile, int lane) {
    if (!tile->crossed) return lane;
    static const int quarters[] = {0, 2, 1, 3};
    int quarter = tile->lanes / 4;
    assert(quarter > 0);
    return quarters[lane / quarter] * quarter + lane % quarter;
}

// From the order of memory to that of the lanes, or back.
static LoopInst *reordered(Tile *tile, LoopInst *lanes) {
    int picks[MAX_LANES];
    for (int i = 0; i < tile->lanes; i++) picks[i] = point_in_lane(tile, i);
    return tile->crossed ? loop_shuffle(builder_of(tile), lanes, NULL, tile->lanes, picks) : lanes;
}

LoopInst *tile_points(Tile *tile) {
    return reordered(tile, loop_lanes(builder_of(tile), loop_type(DTYPE_I64, tile->lanes)));
}

LoopInst *tile_address(Tile *tile, const Node *access, const TilePosition *position) {
    const Storage *storage = access->frame->storage;
    Sym offset = tile_offset(tile, access, position, false);
    AxisSet rows = access->axes & ~tile->stage->reduced;
    if (!tile->emitter->reduction_depth || access->operand_count ||
        !tile_number(tile, position, rows & ~AXIS(tile->vector)))
        return emit_address(tile->emitter, storage, offset, NULL);
    TilePosition first = *position;
    for (int a = 0; a < tile->stage->rank; a++)
        if (rows & AXIS(a)) first.copy[a] = 0;
    return emit_row_address(tile->emitter, storage, offset,
                            tile_offset(tile, access, &first, false));
}

// A map that goes through all its memory backwards leaves its lanes in the order of memory.
static bool is_mirrored(const Tile *tile) {
    const Stage *stage = tile->stage;
    if (stage->reduced) return false;
    LIST_EACH (item, stage->nodes) {
        const Node *node = *item;
        if (node->offset && node->axes & AXIS(tile->vector) &&
            (node->kind == NODE_INDEX || walk_of(tile, node) != WALK_REVERSED))
            return false;
    }
    LIST_EACH (output, stage->outputs)
        if (walk_of(tile, output->place) != WALK_REVERSED) return false;
    return true;
}

static LoopInst *reversed(Tile *tile, LoopInst *vector) {
    int picks[MAX_LANES];
    for (int i = 0; i < tile->lanes; i++) picks[i] = tile->lanes - 1 - i;
    return vector ? loop_shuffle(builder_of(tile), vector, NULL, tile->lanes, picks) : NULL;
}

static LoopInst *last_lane_address(Tile *tile, const Node *access, const TilePosition *position) {
    return loop_advance(builder_of(tile), tile_address(tile, access, position),
                        (int64_t)(1 - tile->lanes) * dtype_bytes(access->dtype));
}

// Lane i is lane `picks[i]` of the `count` vectors laid end to end.
static LoopInst *pick_lanes(Tile *tile, LoopInst *const *vectors, int count, const int *picks) {
    int lanes = tile->lanes, chosen[MAX_LANES];
    LoopInst *result = vectors[0];
    for (int next = 1; next < count; next++) {
        for (int i = 0; i < lanes; i++) {
            int source = picks[i] / lanes, lane = picks[i] % lanes;
            chosen[i] = source == next ? lanes + lane : source > next ? -1 : next == 1 ? lane : i;
        }
        result = loop_shuffle(builder_of(tile), result, vectors[next], lanes, chosen);
    }
    return result;
}

// A base and a vector of offsets from it, for a gather or a scatter.
typedef struct Spread {
    LoopInst *base, *indices;
} Spread;

static Spread spread_of(Tile *tile, const Node *access, const TilePosition *position) {
    Spread spread = {0};
    spread.base = emit_address(tile->emitter, access->frame->storage,
                               tile_offset(tile, access, position, true), &spread.indices);
    if (!spread.indices) spread.indices = loop_integer(builder_of(tile), 0);
    spread.indices = loop_splat(builder_of(tile), spread.indices, tile->lanes);
    return spread;
}

static LoopInst *load(Tile *tile, const Node *read, int lanes, LoopInst *pointer, LoopInst *mask) {
    LoopType type = loop_type(stored_dtype(tile, read), lanes);
    if (tile->emitter->entry) return entry_load(tile->emitter, read, type, pointer);
    if (tile->emitter->call)
        pointer = host_reach(tile->emitter, read->frame->storage, pointer, dtype_bytes(type.dtype));
    // A gathered index is known to be in range only where the loops get to it.
    bool stable = !read->operand_count && !stage_writes(tile->stage, read->frame->storage);
    return loop_load(builder_of(tile), type, pointer, mask, stable);
}

// The mask for memory vector `number` of a strided walk: the first `members` elements of each step
// whose lane is in range.
static LoopInst *spread_mask(Tile *tile, int step, int members, int number) {
    LoopBuilder *builder = builder_of(tile);
    LoopType type = loop_type(DTYPE_BOOL, tile->lanes);
    int picks[MAX_LANES];
    for (int i = 0, element = number * tile->lanes; i < tile->lanes; i++, element++)
        picks[i] = element % step < members ? element / step : tile->lanes;
    LoopInst *mask = tile->mask ? tile->mask : loop_constant(builder, type, constant_bool(true));
    return loop_shuffle(builder, mask, loop_constant(builder, type, constant_bool(false)),
                        tile->lanes, picks);
}

static LoopInst *load_strided(Tile *tile, const Node *read, const TilePosition *position) {
    int lanes = tile->lanes, step = step_of(tile, read), size = dtype_bytes(read->dtype);
    // The members of a record, such as a complex number, share the same whole vectors.
    const Frame *frame = read->frame;
    int last = frame->shape.rank - 1, member = 0, span = (lanes - 1) * step + 1;
    int64_t index = 0;
    if (last >= 0 && sym_is(frame->shape.extents[last], step) &&
        sym_is(frame->strides[last], size) &&
        sym_is_constant(tile_index(tile, read->index[last], position), &index) && index >= 0 &&
        index < step)
        member = (int)index, span = lanes * step;

    Sym offset = sym_add_int(tile_offset(tile, read, position, false), (Int128)-member * size);
    LoopInst *vectors[MAX_SHUFFLED_STRIDE] = {0};
    int count = (span + lanes - 1) / lanes, picks[MAX_LANES];
    // Narrow elements all come in one register.
    if (!tile->mask && span == lanes * step &&
        8 * span * size <= tile->emitter->target->vector_bits) {
        for (int i = 0; i < lanes; i++) picks[i] = member + point_in_lane(tile, i) * step;
        LoopInst *pointer = emit_address(tile->emitter, frame->storage, offset, NULL);
        return loop_shuffle(builder_of(tile), load(tile, read, span, pointer, NULL), NULL, lanes,
                            picks);
    }
    // Without a mask to stop it, the last vector moves back to end where the walk does.
    int back = tile->mask ? 0 : count * lanes - span;
    for (int v = 0; v < count; v++) {
        int start = v * lanes - (v + 1 < count ? 0 : back);
        LoopInst *pointer = emit_address(tile->emitter, frame->storage,
                                         sym_add_int(offset, (Int128)start * size), NULL);
        LoopInst *mask =
            tile->mask ? spread_mask(tile, step, span == lanes * step ? step : 1, v) : NULL;
        vectors[v] = load(tile, read, lanes, pointer, mask);
    }
    for (int i = 0; i < lanes; i++) {
        picks[i] = member + point_in_lane(tile, i) * step;
        if (picks[i] >= (count - 1) * lanes) picks[i] += back;
    }
    return pick_lanes(tile, vectors, count, picks);
}

static LoopInst *as_value(Tile *tile, const Node *read, LoopInst *loaded) {
    return loop_convert(builder_of(tile), loaded, read->dtype);
}

// How far along the vector axis a lane reads. Those out of range repeat the last that is in it.
static Sym lane_point(const Tile *tile, int lane) {
    Sym point = graph_number(tile->emitter->graph, lane);
    return tile->last_lane && lane ? sym_min(point, tile->last_lane) : point;
}

// Shuffles each two of the `count` rows that are `distance` apart, within groups of `group` lanes.
// The first gets the lower halves of both rows' groups, in turns of `turn` lanes, and the second
// the upper halves.
static void interleave_rows(Tile *tile, LoopInst **rows, int count, int distance, int group,
                            int turn) {
    int lanes = tile->lanes, low[MAX_LANES], high[MAX_LANES];
    for (int i = 0; i < lanes; i++) {
        int within = i % group;
        low[i] =
            within / turn % 2 * lanes + i - within + within / (2 * turn) * turn + within % turn;
        high[i] = low[i] + group / 2;
    }
    for (int r = 0; r < count; r++) {
        if (r & distance) continue;
        LoopInst *first = rows[r], *second = rows[r + distance];
        rows[r] = loop_shuffle(builder_of(tile), first, second, lanes, low);
        rows[r + distance] = loop_shuffle(builder_of(tile), first, second, lanes, high);
    }
}

// Loads a square block along the transposed axis, and turns it into that many positions' values.
// Shuffles are cheapest within 16 bytes. So squares of that size change places first, as they are
// loaded if a vector has just two, and then each is transposed.
static LoopInst *load_transposed(Tile *tile, const Node *read, const TilePosition *position,
                                 int axis) {
    int lanes = tile->lanes, size = dtype_bytes(read->dtype), all[MAX_LANES];
    int group = lanes * size > 16 ? 16 / size : lanes, loaded = lanes == 2 * group ? group : lanes;
    for (int i = 0; i < lanes; i++) all[i] = i;
    TilePosition at = *position;
    at.copy[axis] = 0;
    Sym offset = tile_offset(tile, read, &at, false);
    Sym stride = read_stride(tile->emitter->graph, read, tile->vector);
    LoopInst *rows[MAX_UNROLL] = {0};
    for (int r = 0; r < lanes; r++) {
        LoopInst *pieces[2] = {0};
        for (int p = 0; p < lanes / loaded; p++) {
            Sym row = sym_add(offset, sym_mul(stride, lane_point(tile, r % loaded + p * loaded)));
            row = sym_add_int(row, (Int128)(r - r % loaded) * size);
            pieces[p] = load(tile, read, loaded,
                             emit_address(tile->emitter, read->frame->storage, row, NULL), NULL);
        }
        rows[r] = pieces[1] ? loop_shuffle(builder_of(tile), pieces[0], pieces[1], lanes, all)
                            : pieces[0];
    }
    for (int distance = loaded / 2; distance > 0; distance /= 2)
        interleave_rows(tile, rows, lanes, distance, distance < group ? group : 2 * distance,
                        distance < group ? 1 : distance);
    for (at.copy[axis] = 0; at.copy[axis] < lanes; at.copy[axis]++)
        *tile_memory(tile, read, &at) = as_value(tile, read, rows[at.copy[axis]]);
    return *tile_memory(tile, read, position);
}

static bool find_quad(const Tile *tile, const Node *access, bool is_place, const Node **quad) {
    return tile->lanes >= QUAD && !tile->mask && !tile->emitter->entry &&
           stage_find_quad(tile->emitter->graph, tile->stage, access, is_place, tile->vector, quad);
}

static LoopInst *quad_address(Tile *tile, const Node *first, const TilePosition *position,
                              int lane) {
    Sym along = sym_mul_int(read_stride(tile->emitter->graph, first, tile->vector), lane);
    return emit_address(tile->emitter, first->frame->storage,
                        sym_add(tile_offset(tile, first, position, false), along), NULL);
}

// Transposes four vectors within each four lanes.
static void transpose_quads(Tile *tile, LoopInst **rows) {
    for (int distance = QUAD / 2; distance > 0; distance /= 2)
        interleave_rows(tile, rows, QUAD, distance, QUAD, 1);
}

// Loads four words for each lane, and turns them into the values of the `quad`.
static void load_quad(Tile *tile, const Node *const *quad, const TilePosition *position) {
    int lanes = tile->lanes, all[MAX_LANES];
    LoopInst *rows[MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++)
        all[i] = i,
        rows[i] = load(tile, quad[0], QUAD, quad_address(tile, quad[0], position, i), NULL);
    for (int width = QUAD; width < lanes; width *= 2)
        for (int i = 0; i < lanes; i++)
            if (i % (2 * width) < QUAD)
                rows[i] = loop_shuffle(builder_of(tile), rows[i], rows[i + width], 2 * width, all);
    transpose_quads(tile, rows);
    for (int m = 0; m < QUAD; m++) *tile_memory(tile, quad[m], position) = rows[m];
}

// Only a whole block can be transposed, though its lanes may be masked. Leftovers are gathered.
static int transposed_axis(const Tile *tile, const Node *read) {
    int axis = tile_transposed_axis(tile->emitter->graph, &tile->nest->tile, read),
        last = tile->lanes - 1;
    if (axis < 0 || (tile->mask && !tile->last_lane) || tile->width[axis] != tile->lanes) return -1;
    return tile->cursor[axis][last] == sym_add_int(tile->cursor[axis][0], last) ? axis : -1;
}

static bool goes_by_lanes(const Tile *tile, const Node *access) {
    return (!tile->mask || (tile->last_lane && !access->operand_count)) &&
           (!tile->emitter->target->tuning.native_gathers || dtype_bytes(access->dtype) < 4);
}

// One lane of an index. One that is in memory is read again, which beats taking a vector apart.
static LoopInst *index_in_lane(Tile *tile, Tile *single, const Node *index,
                               const TilePosition *position, int lane) {
    LoopBuilder *builder = builder_of(tile);
    if (index->kind == NODE_READ && !index->operand_count)
        return tile_value(single, index, position);
    const Node *first = index->operand_count ? index->operands[0] : index;
    if (index->kind == NODE_COMPUTE && index->op == OP_CONVERT &&
        dtype_kind(first->dtype) == KIND_INTEGER)
        return loop_convert(builder, index_in_lane(tile, single, first, position, lane),
                            index->dtype);
    if (index->kind == NODE_COMPUTE && (index->op == OP_ADD || index->op == OP_SUB) &&
        !(index->operands[1]->axes & AXIS(tile->vector)))
        return loop_binary(builder, index->op, index_in_lane(tile, single, first, position, lane),
                           tile_value(tile, index->operands[1], position));
    LoopInst *all = tile_value(tile, index, position);
    return all->type.lanes == 1 ? all : loop_shuffle(builder, all, NULL, 1, &lane);
}

static LoopInst *lane_address(Tile *tile, const Node *access, const TilePosition *position,
                              int lane) {
    Tile single = *tile;
    Sym *cursor = &single.cursor[tile->vector][position->copy[tile->vector]];
    *cursor = sym_add(*cursor, lane_point(tile, lane));
    single.lanes = 1, single.abreast = false, single.values = (Map){0};
    for (int k = 0; k < access->operand_count; k++) {
        LoopInst *index = index_in_lane(tile, &single, access->operands[k], position, lane);
        *tile_memory(&single, access->operands[k], position) = index;
    }
    return tile_address(&single, access, position);
}

static LoopInst *load_by_lanes(Tile *tile, const Node *read, const TilePosition *position) {
    LoopInst *vector = NULL;
    int picks[MAX_LANES];
    for (int lane = 0; lane < tile->lanes; lane++) {
        LoopInst *element = load(tile, read, 1, lane_address(tile, read, position, lane), NULL);
        for (int i = 0; i < tile->lanes; i++)
            picks[i] = i < lane ? i : i > lane ? -1 : lane ? tile->lanes : 0;
        vector = loop_shuffle(builder_of(tile), lane ? vector : element, lane ? element : NULL,
                              tile->lanes, picks);
    }
    return vector;
}

static LoopInst *load_stored(Tile *tile, const Node *read, const TilePosition *position,
                             Walk walk) {
    LoopInst *invariant = invariant_load(tile, read, position, stored_dtype(tile, read));
    if (invariant) return invariant;
    if (walk == WALK_FIXED) return load(tile, read, 1, tile_address(tile, read, position), NULL);
    LoopInst *half = pairs_load(tile, read, position);
    if (half) return half;
    if (walk == WALK_DENSE)
        return reordered(
            tile, load(tile, read, tile->lanes, tile_address(tile, read, position), tile->mask));
    if (walk == WALK_REVERSED) {
        LoopInst *pointer = last_lane_address(tile, read, position);
        LoopInst *loaded = load(tile, read, tile->lanes, pointer, reversed(tile, tile->mask));
        return is_mirrored(tile) ? loaded : reversed(tile, loaded);
    }
    if (walk == WALK_STRIDED) return load_strided(tile, read, position);
    if (goes_by_lanes(tile, read)) return load_by_lanes(tile, read, position);
    Spread spread = spread_of(tile, read, position);
    return loop_gather(builder_of(tile), stored_dtype(tile, read), spread.base, spread.indices,
                       tile->mask);
}

// The indices are computed first, since other reads may share them.
static LoopInst *load_guarded(Tile *tile, const Node *read, const TilePosition *position,
                              Walk walk) {
    LoopBuilder *builder = builder_of(tile);
    for (int k = 0; k < read->operand_count; k++) tile_value(tile, read->operands[k], position);
    LoopType type = loop_type(stored_dtype(tile, read), walk == WALK_FIXED ? 1 : tile->lanes);
    LoopInst *slot = loop_slot(builder, (int64_t)type.lanes * dtype_bytes(type.dtype));
    loop_store(builder, slot, loop_constant(builder, type, constant_bool(false)), NULL);
    loop_open_if(builder, tile_value(tile, read_guard(read), position));
    loop_store(builder, slot, load_stored(tile, read, position, walk), NULL);
    loop_close(builder);
    return loop_load(builder, type, slot, NULL, false);
}

LoopInst *tile_load(Tile *tile, const Node *read, const TilePosition *position) {
    Walk walk = walk_of(tile, read);
    if (read_guard(read)) return as_value(tile, read, load_guarded(tile, read, position, walk));
    int axis = walk == WALK_SCATTERED ? transposed_axis(tile, read) : -1;
    if (axis >= 0) return load_transposed(tile, read, position, axis);
    const Node *quad[QUAD];
    if (find_quad(tile, read, false, quad)) {
        load_quad(tile, quad, position);
        return *tile_memory(tile, read, position);
    }
    return as_value(tile, read, load_stored(tile, read, position, walk));
}

// A write whose value and address are computed.
typedef struct Ready {
    const Node *place;
    Walk walk;
    LoopInst *value; // NULL once it is stored.
    Sym offset;
    Spread spread;
    bool padded;
} Ready;

static Ready *find_write(Tile *tile, Ready *writes, int count, const Ready *like, int shift) {
    Sym offset = sym_add_int(like->offset, (Int128)shift * dtype_bytes(like->place->dtype));
    for (Ready *other = writes; other < writes + count; other++)
        if (other->value && other->walk == WALK_STRIDED && other->offset == offset &&
            other->place->dtype == like->place->dtype &&
            other->place->frame->storage == like->place->frame->storage &&
            step_of(tile, other->place) == step_of(tile, like->place))
            return other;
    return NULL;
}

// Stores a strided write, and those in the gaps after it, as whole vectors. Gaps that are left need
// a mask, so where masks are slow this does nothing.
static void store_interleaved(Tile *tile, Ready *writes, int count, Ready *first) {
    int step = step_of(tile, first->place), size = dtype_bytes(first->place->dtype),
        lanes = tile->lanes;
    Ready *members[MAX_SHUFFLED_STRIDE] = {first};
    int filled = 1;
    while (filled < step && (members[filled] = find_write(tile, writes, count, first, filled)))
        filled++;
    int maskable = tile->emitter->target->masked_bytes;
    if (filled < step && (!maskable || size < maskable)) return;
    LoopInst *vectors[MAX_SHUFFLED_STRIDE];
    for (int m = 0; m < step; m++) vectors[m] = members[m < filled ? m : 0]->value;
    for (int m = 0; m < filled; m++) members[m]->value = NULL;
    for (int v = 0; v < step; v++) {
        int picks[MAX_LANES];
        for (int i = 0; i < lanes; i++)
            picks[i] = (v * lanes + i) % step * lanes + point_in_lane(tile, (v * lanes + i) / step);
        Sym offset = sym_add_int(first->offset, (Int128)v * lanes * size);
        LoopInst *pointer = emit_address(tile->emitter, first->place->frame->storage, offset, NULL);
        loop_store(builder_of(tile), pointer, pick_lanes(tile, vectors, step, picks),
                   tile->mask || filled < step ? spread_mask(tile, step, filled, v) : NULL);
    }
}

static Ready prepare(Tile *tile, const Write *write) {
    Ready ready = {write->place, .walk = walk_of(tile, write->place), .padded = write->padded};
    ready.value = loop_convert(builder_of(tile), write->value, stored_dtype(tile, write->place));
    ready.value = loop_splat(builder_of(tile), ready.value, tile->lanes);
    if (ready.walk == WALK_DENSE) ready.value = reordered(tile, ready.value);
    if (ready.walk >= WALK_STRIDED)
        ready.spread = spread_of(tile, write->place, &write->position);
    else if (ready.walk == WALK_REVERSED)
        ready.spread.base = last_lane_address(tile, write->place, &write->position);
    else
        ready.spread.base = tile_address(tile, write->place, &write->position);
    if (ready.walk == WALK_STRIDED)
        ready.offset = tile_offset(tile, write->place, &write->position, false);
    return ready;
}

static LoopInst *half_of(LoopBuilder *builder, LoopInst *vector, int half) {
    int picks[MAX_LANES], lanes = vector->type.lanes / 2;
    for (int i = 0; i < lanes; i++) picks[i] = half * lanes + i;
    return loop_shuffle(builder, vector, NULL, lanes, picks);
}

// Stores the first `left` lanes of each write with no mask: half a vector, a quarter and so on, for
// each bit of that count.
static void store_in_pieces(Tile *tile, Ready *writes, int count) {
    LoopBuilder *builder = builder_of(tile);
    if (tile->full) {
        loop_open_if(builder, tile->full);
        for (int i = 0; i < count; i++)
            loop_store(builder, writes[i].spread.base, writes[i].value, NULL);
        loop_open_else(builder);
    }
    for (int width = tile->lanes / 2; width > 0; width /= 2) {
        LoopInst *bit = loop_binary(builder, OP_AND, tile->left, loop_integer(builder, width));
        LoopInst *taken = loop_binary(builder, OP_NE, bit, loop_integer(builder, 0));
        LoopInst *done = loop_binary(builder, OP_AND, tile->left,
                                     loop_integer(builder, tile->lanes - 2 * width));
        loop_open_if(builder, taken);
        for (const Ready *write = writes; write < writes + count; write++) {
            LoopInst *size = loop_integer(builder, dtype_bytes(write->place->dtype));
            loop_store(
                builder,
                loop_offset(builder, write->spread.base, loop_binary(builder, OP_MUL, done, size)),
                half_of(builder, write->value, 0), NULL);
        }
        loop_close(builder);
        for (Ready *write = writes; write < writes + count && width > 1; write++)
            write->value = loop_where(builder, taken, half_of(builder, write->value, 1),
                                      half_of(builder, write->value, 0));
    }
    if (tile->full) loop_close(builder);
}

static void store_dense(Tile *tile, const Ready *write) {
    LoopInst *mask = write->padded ? NULL : tile->mask;
    LoopInst *store = loop_store(builder_of(tile), write->spread.base, write->value, mask);
    store->streaming = !mask && tile->nest->address && tile->lanes > 1;
    store->unaligned = tile->emitter->entry && !read_is_aligned(write->place);
}

// Stores write `first` with the rest of its quad, if it has one.
static void store_quad(Tile *tile, Writes writes, Ready *all, int first) {
    const TilePosition *position = &writes.items[first].position;
    const Node *quad[QUAD];
    if (!find_quad(tile, all[first].place, true, quad)) return;
    LoopInst *rows[QUAD] = {0};
    for (int i = 0; i < writes.count; i++)
        for (int m = 0; m < QUAD; m++)
            if (all[i].place == quad[m] && tile_number(tile, &writes.items[i].position, ~0u) ==
                                               tile_number(tile, position, ~0u))
                rows[m] = all[i].value, all[i].value = NULL;
    transpose_quads(tile, rows);
    for (int lane = 0; lane < tile->lanes; lane++) {
        int at = lane - lane % QUAD, picks[] = {at, at + 1, at + 2, at + 3};
        loop_store(builder_of(tile), quad_address(tile, quad[0], position, lane),
                   loop_shuffle(builder_of(tile), rows[lane % QUAD], NULL, QUAD, picks), NULL);
    }
}

void tile_store(Tile *tile, Writes writes) {
    if (pairs_store(tile, writes)) return;
    LoopBuilder *builder = builder_of(tile);
    Ready *all = NEW_ARRAY(builder->arena, Ready, writes.count);
    for (int i = 0; i < writes.count; i++) all[i] = prepare(tile, &writes.items[i]);
    for (Ready *write = all; write < all + writes.count; write++)
        if (write->value && write->walk == WALK_STRIDED)
            store_interleaved(tile, all, writes.count, write);
    for (int i = 0; i < writes.count; i++)
        if (all[i].value && all[i].walk == WALK_SCATTERED) store_quad(tile, writes, all, i);
    int pieces = 0;
    for (const Ready *write = all; write < all + writes.count; write++) {
        const Spread *at = &write->spread;
        if (!write->value) continue;
        if (write->walk >= WALK_STRIDED)
            loop_scatter(builder, at->base, at->indices, write->value, tile->mask);
        else if (write->walk == WALK_REVERSED)
            loop_store(builder, at->base,
                       is_mirrored(tile) ? write->value : reversed(tile, write->value),
                       reversed(tile, tile->mask));
        else if (tile->left && !write->padded)
            all[pieces++] = *write;
        else
            store_dense(tile, write);
    }
    if (pieces) store_in_pieces(tile, all, pieces);
}
