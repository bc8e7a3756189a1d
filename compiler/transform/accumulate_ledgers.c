// Frees a loop's iterations of the regions that they share, with no copy for each thread. They
// write their updates down, and one scatter then makes them all:
//
//     parallel for i in N                    parallel for i in N
//         for k in 2                  ->         for k in 2
//             t[f(i, k)] += v                        places[i, k] = f(i, k);  terms[i, k] = v
//                                            t[places] += terms
//
// So each update must run a number of times that is known beforehand, at the most. The entry of one
// that does not run changes nothing.
#include "transform/accumulate.h"

// What an iteration counts as, at the least. A strip then has a bound that the scheduler believes.
enum { LEAST_BYTES = 16 };

static Sym size_of(const Place *place) {
    return shape_size(place->target->frame->offset->table, &place->target->map.shape);
}

static Shape shape_written(const Inst *write) {
    return write->op == OP_STORE ? write->view->map.shape : gathered_shape(write);
}

// The entries of an iteration: an axis for each loop around the update, and then its own. False if
// they are not known.
static bool find_entries(const Inst *loop, const Inst *write, Shape *entries) {
    Shape own = shape_written(write);
    int depth = 0;
    for (const Inst *inner = inst_loop(write); inner != loop; inner = inst_loop(inner), depth++)
        if (inner->op != OP_FOR) return false;
    entries->rank = depth + own.rank;
    if (entries->rank + 2 > RANK_LIMIT) return false;
    for (int axis = 0; axis < own.rank; axis++) entries->extents[depth + axis] = own.extents[axis];
    for (const Inst *inner = inst_loop(write); inner != loop; inner = inst_loop(inner))
        entries->extents[--depth] = inner->count;
    for (int axis = 0; axis < entries->rank; axis++) {
        Sym extent = entries->extents[axis];
        if (!sym_is_invariant(loop, extent) ||
            prove_le(loop->facts, sym_constant(loop->count->table, 0), extent) != ANSWER_YES)
            return false;
    }
    return true;
}

Sym ledgers_strip(const Cutting *cutting) {
    SymTable *syms = cutting->loop->count->table;
    const Tuning *tuning = cutting->tuning;
    if (!tuning->ledger_bytes || !cutting->is_complete) return NULL;
    int64_t used = 0;
    LIST_EACH (place, cutting->places)
        used += place->is_small ? dtype_bytes(place->dtype) * (int64_t)size_of(place)->constant
                                : place->updates.count * (dtype_bytes(place->dtype) + 8L);
    Sym one = sym_constant(syms, 1);
    Sym most = sym_constant(syms, tuning->ledger_bytes / (used > LEAST_BYTES ? used : LEAST_BYTES));
    Sym strip = sym_min(most, cutting->loop->count);
    LIST_EACH (place, cutting->places) {
        for (int i = 0; i < place->updates.count && !place->is_small; i++) {
            Shape entries;
            if (!find_entries(cutting->loop, place->updates.items[i].write, &entries)) return NULL;
            Sym room = most;
            for (int axis = 0; axis < entries.rank; axis++)
                room = sym_div(room, sym_max(entries.extents[axis], one));
            strip = sym_min(strip, room);
        }
    }
    return sym_max(strip, one);
}

// A float sum is kept negated and then subtracted, since only that leaves a zero's sign to an entry
// of 0.
static Op op_of(const Place *place) {
    return place->combine == OP_ADD && dtype_kind(place->dtype) >= KIND_FLOAT ? OP_SUB
                                                                              : place->combine;
}

static Inst *count_through(Builder *b, const Shape *shape) {
    return build_reshape(b, build_iota(b, shape_size(b->function->syms, shape)), shape);
}

static void note_jump(Inst *inst, void *jumps) { *(bool *)jumps |= inst_is_jump(inst); }

static bool always_runs(const Inst *loop, const Inst *write) {
    bool may_not = false;
    block_walk(loop->body, note_jump, &may_not);
    for (const Inst *inst = write; inst != loop; inst = inst->block->owner)
        may_not |= inst->op == OP_IF;
    return !may_not;
}

// Room for a `strip` of the entries of each update, of which `count` are used.
static const View *allocate_rows(Builder *b, const char *name, DType dtype, const Ledger *ledger,
                                 Sym strip, Sym count) {
    Shape shape = {2, {sym_constant(strip->table, ledger->updates.count), strip}};
    for (int axis = 0; axis < ledger->entries.rank; axis++)
        shape.extents[shape.rank++] = ledger->entries.extents[axis];
    const View *room = view_whole(build_allocate(b, name, dtype, &shape));
    IndexMap used = room->map;
    used.shape.extents[1] = count;
    return view_reindex(room, &used);
}

// Blank entries are spread over the region, so that they do not all collide.
static void open_ledger(Builder *b, const Inst *loop, Ledger *ledger, Sym strip, Sym count) {
    const Place *place = ledger->place;
    DType index = sym_range(size_of(place)).high <= INT32_MAX ? DTYPE_I32 : DTYPE_I64;
    ledger->places = allocate_rows(b, "places", index, ledger, strip, count);
    ledger->terms = allocate_rows(b, "terms", place->dtype, ledger, strip, count);
    bool has_blanks = false;
    LIST_EACH (update, ledger->updates) has_blanks |= !always_runs(loop, update->write);
    if (!has_blanks) return;
    Inst *spread = BUILD(b, OP_MOD, count_through(b, &ledger->places->map.shape),
                         build_sym(b, size_of(place)));
    build_store(b, ledger->places, build_convert(b, spread, index));
    build_store(b, ledger->terms,
                build_constant(b, place->dtype, op_identity(place->combine, place->dtype)));
}

Ledgers ledgers_open(Builder *b, const Cutting *cutting, Sym strip, Sym count) {
    Ledgers ledgers = {0};
    LIST_EACH (place, cutting->places) {
        for (int i = 0; i < place->updates.count && !place->is_small; i++) {
            Ledger model = {.place = place};
            find_entries(cutting->loop, place->updates.items[i].write, &model.entries);
            int at = 0;
            while (at < ledgers.count &&
                   (ledgers.items[at].place != place ||
                    !shape_identical(&ledgers.items[at].entries, &model.entries)))
                at++;
            if (at == ledgers.count) LIST_PUSH(b->arena, ledgers, model);
            LIST_PUSH(b->arena, ledgers.items[at].updates, place->updates.items[i]);
        }
    }
    LIST_EACH (ledger, ledgers) open_ledger(b, cutting->loop, ledger, strip, count);
    return ledgers;
}

// The entry of the update with this `number`, for the present iteration of each loop from `write`
// out to `loop`.
static const View *entry_of(const View *ledger, int number, const Inst *write, const Inst *loop) {
    SymTable *syms = loop->count->table;
    IndexMap map = index_map_identity(syms, &ledger->map.shape);
    int depth = 2;
    for (const Inst *inner = inst_loop(write); inner != loop; inner = inst_loop(inner)) depth++;
    map.shape.rank -= depth;
    for (int axis = 0; axis < map.shape.rank; axis++) {
        map.shape.extents[axis] = map.shape.extents[axis + depth];
        map.source[axis + depth].axis = axis;
    }
    map.source[0] = (AxisMap){sym_constant(syms, number), sym_constant(syms, 0), -1};
    for (const Inst *inner = inst_loop(write); depth > 1; inner = inst_loop(inner))
        map.source[--depth] = (AxisMap){inner->sym, sym_constant(syms, 0), -1};
    return view_reindex(ledger, &map);
}

static void write_entry(Function *kernel, const Ledger *ledger, int number, const Inst *loop,
                        const Map *copied) {
    const Update *original = &ledger->updates.items[number];
    const Place *place = ledger->place;
    Inst *write = map_get(copied, original->write), *term = map_get(copied, original->term);
    Builder b = builder_before(kernel, write);
    term = build_convert(&b, term ? term : original->term, place->dtype);
    if (original->op != op_of(place)) term = BUILD(&b, OP_NEG, term);
    IndexMap map = accumulate_within(place, write->view);
    Inst *places = build_reindex(&b, count_through(&b, &place->target->map.shape), &map);
    if (write->op == OP_SCATTER)
        places =
            build_gather(&b, places, write->axis, write->operand_count - 1, write->operands + 1);
    build_store(&b, entry_of(ledger->places, number, write, loop),
                build_convert(&b, places, ledger->places->frame->dtype));
    build_store(&b, entry_of(ledger->terms, number, write, loop), term);
    inst_remove(write);
    LIST_EACH (step, original->steps) inst_remove(map_get(copied, *step));
}

void ledgers_write(Function *kernel, Ledgers ledgers, const Inst *loop, const Map *copied) {
    LIST_EACH (ledger, ledgers)
        for (int i = 0; i < ledger->updates.count; i++)
            write_entry(kernel, ledger, i, loop, copied);
}

// A target that is not dense, or is narrower than its terms, is updated in a copy.
static void settle(Builder b, const Place *place, Ledgers ledgers) {
    const View *target = place->target, *own = target;
    Sym size = size_of(place), zero = sym_constant(size->table, 0);
    b = builder_inside(
        b, build_if(&b, BUILD(&b, OP_LT, build_sym(&b, zero), build_sym(&b, size)))->body);
    if (!view_is_dense(target) || target->frame->dtype != place->dtype) {
        own = view_whole(
            build_allocate(&b, target->frame->storage->name, place->dtype, &target->map.shape));
        build_store(&b, own, build_convert(&b, build_load(&b, target), place->dtype));
    }
    const View *flat = own->map.shape.rank == 1
                           ? own
                           : view_reframe(own, place->dtype, &(Shape){1, {size}}, zero, NULL);
    LIST_EACH (ledger, ledgers) {
        if (ledger->place != place) continue;
        Inst *places = build_convert(&b, build_load(&b, ledger->places), DTYPE_I64);
        build_scatter(&b, flat, 0, 1, &places, op_of(place), build_load(&b, ledger->terms));
    }
    if (own != target)
        build_store(&b, target, build_convert(&b, build_load(&b, own), target->frame->dtype));
}

void ledgers_close(Builder b, const Cutting *cutting, Ledgers ledgers) {
    LIST_EACH (place, cutting->places)
        if (!place->is_small) settle(b, place, ledgers);
}
