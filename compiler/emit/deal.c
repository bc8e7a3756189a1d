// One thread's part of a deal. It first asks for what all its steps will read, so that those loads
// wait for memory together. A step that is in range has all before it in range too:
//
//     if first < end { a = x[first : first + 4];  if first + gap < end { b = ... } }
//     if first < end { y[first : first + 4] = f(a);  if first + gap < end { ... = f(b) } }
//
// The arithmetic is all on scalars. The tile has a copy for each point of a step's width.
#include "emit/gpu.h"
#include "emit/sums.h"

typedef struct Dealer {
    Emitter *gpu;
    LoopBuilder *builder;
    const Deal *deal;
    Tile tile;
    Sums sums;
    int axis; // The last in the order, or -1.
    int step;
    LoopInst *first, *left; // Of this round: its first point, and as an i32 how far it may go on.
    LoopInst **early;       // A slot for each of those reads, with room for every step.
    Map packets;            // Of the reads that this step has made whole.
} Dealer;

// The elements of one access in a step. Narrow ones stay packed, so that they take few registers.
typedef struct Packet {
    LoopType unit;
    int count, each; // Units, and elements in a unit.
    LoopInst *units[MAX_UNROLL];
} Packet;

static Packet packet_for(const Dealer *w, DType dtype) {
    int width = w->deal->width, size = dtype_bytes(dtype);
    int bytes = size >= 4 ? size : width * size < 4 ? width * size : 4;
    return (Packet){loop_type(size >= 4 ? dtype : dtype_integer(bytes, false), 1),
                    width * size / bytes, .each = bytes / size};
}

static int64_t packet_bytes(const Packet *packet) {
    return (int64_t)packet->count * dtype_bytes(packet->unit.dtype);
}

static TilePosition position_of(const Dealer *w, int point) {
    TilePosition position = {0};
    if (w->axis >= 0) position.copy[w->axis] = point;
    return position;
}

static LoopInst *shift_of(const Dealer *w, const Packet *packet, int point) {
    int bits = 8 * dtype_bytes(packet->unit.dtype) / packet->each;
    return loop_constant(w->builder, packet->unit,
                         constant_integer((Int128)bits * (point % packet->each)));
}

static void unpack(Dealer *w, const Node *read, Packet packet) {
    for (int point = 0; point < w->deal->width; point++) {
        LoopInst *value = packet.units[point / packet.each];
        if (point % packet.each)
            value = loop_binary(w->builder, OP_SHR, value, shift_of(w, &packet, point));
        if (dtype_bytes(read->dtype) < 4) value = loop_from_word(w->builder, value, read->dtype);
        TilePosition position = position_of(w, point);
        *tile_memory(&w->tile, read, &position) = value;
    }
    // Any byte but 0 is true, and is stored as 1.
    if (read->dtype == DTYPE_BOOL) return;
    map_put(w->builder->arena, &w->packets, read,
            arena_copy(w->builder->arena, &packet, sizeof packet));
}

static Packet pack(Dealer *w, const Node *node) {
    const Packet *whole = map_get(&w->packets, node);
    if (whole) return *whole;
    Packet packet = packet_for(w, node->dtype);
    for (int point = 0; point < w->deal->width; point++) {
        TilePosition position = position_of(w, point);
        LoopInst *value = tile_value(&w->tile, node, &position),
                 **unit = &packet.units[point / packet.each];
        if (dtype_bytes(node->dtype) < 4)
            value = loop_to_word(w->builder, value, packet.unit.dtype);
        *unit =
            !*unit
                ? value
                : loop_binary(w->builder, OP_OR, *unit,
                              loop_binary(w->builder, OP_SHL, value, shift_of(w, &packet, point)));
    }
    return packet;
}

// A slot has a packet for each step.
static LoopInst *unit_in(const Dealer *w, LoopInst *slot, const Packet *packet, int unit) {
    return loop_advance(w->builder, slot,
                        (w->step * packet_bytes(packet)) +
                            ((int64_t)unit * dtype_bytes(packet->unit.dtype)));
}

static Packet take(const Dealer *w, LoopInst *slot, DType dtype) {
    Packet packet = packet_for(w, dtype);
    for (int i = 0; i < packet.count; i++)
        packet.units[i] =
            loop_load(w->builder, packet.unit, unit_in(w, slot, &packet, i), NULL, false);
    return packet;
}

static void keep(const Dealer *w, LoopInst *slot, Packet packet) {
    for (int i = 0; i < packet.count; i++)
        loop_store(w->builder, unit_in(w, slot, &packet, i), packet.units[i], NULL);
}

static int units_at_once(const Packet *packet) {
    int most = WIDE_BYTES / dtype_bytes(packet->unit.dtype);
    return packet->count < most ? packet->count : most;
}

static LoopInst *unit_address(Dealer *w, const Node *access, const Packet *packet, int unit) {
    return loop_advance(w->builder, tile_address(&w->tile, access, &(TilePosition){0}),
                        (int64_t)unit * dtype_bytes(packet->unit.dtype));
}

static Packet load_wide(Dealer *w, const Node *read) {
    Packet packet = packet_for(w, read->dtype);
    for (int first = 0, lanes = units_at_once(&packet); first < packet.count; first += lanes) {
        LoopInst *vector = entry_load(w->gpu, read, loop_type(packet.unit.dtype, lanes),
                                      unit_address(w, read, &packet, first));
        vector->unaligned = false;
        for (int i = 0; i < lanes; i++) packet.units[first + i] = loop_lane(w->builder, vector, i);
    }
    return packet;
}

static void store_wide(Dealer *w, const Node *place, const Packet *packet) {
    for (int first = 0, lanes = units_at_once(packet); first < packet->count; first += lanes)
        loop_store(w->builder, unit_address(w, place, packet, first),
                   loop_join(w->builder, lanes, packet->units + first), NULL);
}

static int find(Nodes nodes, const Node *node) {
    for (int i = 0; i < nodes.count; i++)
        if (nodes.items[i] == node) return i;
    return -1;
}

static const Action *own_storage(const Dealer *w, const Node *access) {
    return map_get(&w->gpu->stacked, access->frame->storage);
}

// The slot, if the access is of held storage.
static LoopInst *held(const Dealer *w, const Node *access) {
    const Action *own = own_storage(w, access);
    return own && own->held ? emit_pointer(w->gpu, own->storage) : NULL;
}

// Opens the test of a step, and moves the tile there. What varies along no axis is remembered from
// the step before, whose test is still open.
static void enter_step(Dealer *w, int step) {
    Emitter *gpu = w->gpu;
    const Deal *deal = w->deal;
    Tile *tile = &w->tile;
    int run = deal->run ? deal->run : 1;
    Sym ahead = sym_add_int(sym_mul_int(deal->gap, step / run), step % run);
    Sym point = sym_add(emit_name(gpu, w->first), ahead);
    LoopInst *reached = loop_convert(w->builder, emit_sym(gpu, ahead), DTYPE_I32);
    loop_open_if(w->builder, loop_binary(w->builder, OP_LT, reached, w->left));
    for (int i = deal->rank - 1; i >= 0; i--) {
        const AxisRange *range = &deal->stage->ranges[deal->order[i]];
        Sym index = point;
        if (i > 0) {
            point = emit_name(gpu, entry_quotient(gpu, emit_sym(gpu, index), range->extent));
            index = emit_name(gpu, emit_sym(gpu, sym_sub(index, sym_mul(point, range->extent))));
        }
        for (int c = 0; c < tile->width[deal->order[i]]; c++)
            tile->cursor[deal->order[i]][c] = sym_add_int(sym_add(range->start, index), c);
    }
    Map before = tile->values;
    tile->values = w->packets = (Map){0};
    LIST_EACH (node, deal->stage->nodes)
        if (step > 0 && !(*node)->axes && map_get(&before, *node))
            map_put(w->builder->arena, &tile->values, *node, map_get(&before, *node));
    w->step = step;
}

static void load_early(Dealer *w) {
    const Deal *deal = w->deal;
    w->early = NEW_ARRAY(w->builder->arena, LoopInst *, deal->early.count);
    for (int i = 0; i < deal->early.count; i++) {
        w->early[i] = loop_slot(w->builder, (int64_t)deal->steps * deal->width *
                                                dtype_bytes(deal->early.items[i]->dtype));
        w->early[i]->safe = true;
        // Left unset by a step out of range, their registers would be taken all around a loop.
        Packet blank = packet_for(w, deal->early.items[i]->dtype);
        for (int unit = 0; unit < blank.count; unit++)
            blank.units[unit] = loop_constant(w->builder, blank.unit, constant_bool(false));
        for (w->step = 0; deal->repeats && w->step < deal->steps; w->step++)
            keep(w, w->early[i], blank);
    }
    for (int step = 0; step < deal->steps; step++) {
        enter_step(w, step);
        for (int i = 0; i < deal->early.count; i++) {
            const Node *read = deal->early.items[i];
            keep(w, w->early[i], find(deal->wide, read) >= 0 ? load_wide(w, read) : pack(w, read));
        }
    }
    for (int step = 0; step < deal->steps; step++) loop_close(w->builder);
}

static void compute_step(Dealer *w) {
    const Deal *deal = w->deal;
    const Stage *stage = deal->stage;
    LIST_EACH (item, stage->reads) {
        const Node *read = *item;
        int early = find(deal->early, read);
        LoopInst *slot = early >= 0 ? w->early[early] : held(w, read);
        if (slot || find(deal->wide, read) >= 0)
            unpack(w, read, slot ? take(w, slot, read->dtype) : load_wide(w, read));
    }
    Packet *packets = NEW_ARRAY(w->builder->arena, Packet, stage->outputs.count);
    Writes writes = {0};
    for (int o = 0; o < stage->outputs.count; o++) {
        const Output *output = &stage->outputs.items[o];
        bool whole =
            !output->combine && (held(w, output->place) || find(deal->wide, output->place) >= 0);
        if (whole) packets[o] = pack(w, output->value);
        for (int point = 0; point < deal->width && !whole; point++) {
            TilePosition position = position_of(w, point);
            if (output->combine)
                sums_add(&w->sums, o, &position);
            else if (deal->atomic)
                emit_atomic(w->gpu, deal, tile_address(&w->tile, output->place, &position),
                            tile_value(&w->tile, output->value, &position));
            else
                LIST_PUSH(w->builder->arena, writes,
                          (Write){output->place, position,
                                  tile_value(&w->tile, output->value, &position)});
        }
    }
    tile_store(&w->tile, writes);
    for (int o = 0; o < stage->outputs.count; o++) {
        const Node *place = stage->outputs.items[o].place;
        if (packets[o].count && held(w, place))
            keep(w, held(w, place), packets[o]);
        else if (packets[o].count)
            store_wide(w, place, &packets[o]);
    }
}

// It goes no further than `most` points from `first`.
static void take_steps(Dealer *w, LoopInst *first, LoopInst *most) {
    LoopBuilder *builder = w->builder;
    LoopInst *left = loop_binary(builder, OP_SUB, emit_sym(w->gpu, w->deal->end), first);
    if (w->deal->once) left = loop_binary(builder, OP_MAXIMUM, left, loop_integer(builder, 0));
    w->first = first;
    w->left = loop_convert(builder, loop_binary(builder, OP_MINIMUM, left, most), DTYPE_I32);
    if (w->deal->early.count) load_early(w);
    for (int step = 0; step < w->deal->steps; step++) enter_step(w, step), compute_step(w);
    for (int step = 0; step < w->deal->steps; step++) loop_close(w->builder);
}

// A long sum ends a block after the same terms, however many of them a round has.
static void take_rounds(Dealer *w) {
    Emitter *gpu = w->gpu;
    LoopBuilder *builder = w->builder;
    const Deal *deal = w->deal;
    LoopInst *terms = sums_slot(builder, entry_word(gpu, 0));
    LoopInst *start = emit_sym(gpu, deal->start), *end = emit_sym(gpu, deal->end);
    LoopInst *first = loop_open_for(builder, start, end, emit_sym(gpu, deal->stride));
    LoopInst *most = loop_integer(builder, INT32_MAX), *one = loop_integer(builder, 1);
    LoopInst *taken = entry_word(gpu, (uint32_t)(deal->steps * deal->width));
    if (deal->singly) {
        LoopInst *singly = loop_binary(builder, OP_LE, one, emit_sym(gpu, deal->singly));
        most = loop_where(builder, singly, one, most);
        taken = loop_where(builder, singly, entry_word(gpu, 1), taken);
    }
    bool runs = deal->singly && !sym_is(deal->streak, 1);
    if (runs)
        first = loop_open_for(
            builder, first, loop_binary(builder, OP_ADD, first, emit_sym(gpu, deal->streak)), one);
    take_steps(w, first, most);
    if (w->tile.nest->blocked) {
        LoopInst *count =
            loop_binary(builder, OP_ADD,
                        loop_load(builder, loop_type(DTYPE_U32, 1), terms, NULL, false), taken);
        loop_store(builder, terms, count, NULL);
        LoopInst *block = entry_word(gpu, (uint32_t)gpu->target->tuning.sum_block);
        loop_open_if(builder, loop_binary(builder, OP_LE, block, count));
        loop_store(builder, terms, entry_word(gpu, 0), NULL);
        sums_end_block(&w->sums, gpu->graph->one);
        loop_close(builder);
    }
    if (runs) loop_close(builder);
    loop_close(builder);
    sums_end_block(&w->sums, gpu->graph->zero);
}

static void combine_results(Dealer *w) {
    Share shares[MAX_OUTPUTS];
    int count = 0;
    for (int o = 0; o < w->deal->stage->outputs.count; o++) {
        const Output *output = &w->deal->stage->outputs.items[o];
        if (output->combine)
            shares[count++] =
                (Share){output->combine, output->value->dtype,
                        (sums_has_total(&w->sums, output) ? w->sums.total : w->sums.partial)[o][0]};
    }
    crew_combine(w->gpu, w->deal, shares, count);
}

static Writes lone_values(Dealer *w) {
    Writes writes = {0};
    TilePosition only = {0};
    LIST_EACH (output, w->deal->stage->outputs)
        LIST_PUSH(w->builder->arena, writes,
                  (Write){output->place, only, tile_value(&w->tile, output->value, &only)});
    return writes;
}

// What has one value for the whole crew. Each thread stores its own copy, and only the first what
// they share. If the others compute it too, they must have read what that overwrites.
static void store_once(Dealer *w) {
    Emitter *gpu = w->gpu;
    const Deal *deal = w->deal;
    bool all_compute = false;
    LIST_EACH (output, deal->stage->outputs)
        all_compute |= (output->combine || !deal->stage->reduced) && own_storage(w, output->place);
    LoopInst *is_first =
        loop_binary(w->builder, OP_EQ, emit_sym(gpu, deal->crew.lane), loop_integer(w->builder, 0));
    if (!all_compute) loop_open_if(w->builder, is_first);
    w->tile.values = (Map){0};
    if (w->axis >= 0) w->tile.width[w->axis] = 1;
    Writes writes = deal->stage->reduced ? sums_results(&w->sums) : lone_values(w), own = {0},
           shared = {0};
    LIST_EACH (write, writes) {
        Writes *list = own_storage(w, write->place) ? &own : &shared;
        LIST_PUSH(w->builder->arena, *list, *write);
    }
    tile_store(&w->tile, own);
    if (!shared.count) return;
    if (all_compute) crew_barrier(gpu, deal->crew), loop_open_if(w->builder, is_first);
    tile_store(&w->tile, shared);
    loop_close(w->builder);
}

void emit_deal(Emitter *gpu, const Deal *deal) {
    const Stage *stage = deal->stage;
    Nest nest = {stage, .tile = {.vector = -1}};
    LIST_EACH (output, stage->outputs) nest.blocked |= !deal->once && output_rounds(output);
    Dealer w = {gpu, &gpu->builder, deal, tile_begin(gpu, &nest),
                .axis = deal->rank ? deal->order[deal->rank - 1] : -1};
    w.tile.one_branch = true;
    w.sums = (Sums){&w.tile, w.builder, .stage = stage};
    if (w.axis >= 0) w.tile.width[w.axis] = deal->width;
    // Whether a term is a product depends on what the deal's version keeps, and its sum must not.
    bool strict_fp = gpu->strict_fp;
    gpu->strict_fp = true;
    sums_start(&w.sums);
    if (!deal->once)
        take_rounds(&w);
    else if (deal->rank || stage->reduced)
        take_steps(&w, emit_sym(gpu, deal->start), loop_integer(w.builder, INT32_MAX));
    gpu->strict_fp = strict_fp;
    if (stage->reduced) combine_results(&w);
    if (stage->reduced || !deal->rank) store_once(&w);
}
