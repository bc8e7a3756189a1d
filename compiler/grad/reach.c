// The search goes back from a load, and keeps a box around the elements that no write so far is
// sure to have written. A loop that writes one row after another counts as one write of them all:
//
//     h[0] = x                                    leaves nothing
//     for t in range(T) { h[t + 1] = f(h[t]) }    leaves h[0:1]
//     sum(h)                                      reads h[0:T + 1]
#include "grad/reach.h"

// Comparing a store with a load takes a few proofs, so it counts as many steps.
enum { STEPS_PER_STORE = 20 };

// An allocation, store or scatter, among those of its storage in program order.
typedef struct Write {
    Inst *inst; // NULL for the start of the kernel.
    struct Write *previous, *next;
} Write;

struct History {
    Arena *arena;
    const Inst *site;
    Map latest; // From a storage to its last Write, and from a load to the last before it.
    Map jumps;  // The loops that have any.
    Map fresh;  // The loops around the `grad` that make its leaves anew in each iteration.
};

// ---- Forms

// Passes conversions between floats, and other polynomials for the same extents.
static Inst *look_through(Inst *value) {
    for (;; value = value->operands[0]) {
        if (value->op == OP_CONVERT && dtype_kind(value->dtype) == KIND_FLOAT &&
            dtype_kind(value->operands[0]->dtype) == KIND_FLOAT)
            continue;
        if (!inst_renames_extents(value)) return value;
    }
}

static bool is_old_value(const Inst *store, const Inst *old) {
    enum { MAX_DISTANCE = 256 };
    if (old->op != OP_LOAD || old->block != store->block || !view_equal(old->view, store->view))
        return false;
    const Inst *inst = store->previous;
    for (int i = 0; inst != old && i < MAX_DISTANCE; i++, inst = inst->previous)
        if (inst_owns_blocks(inst) ||
            (inst_writes(inst) && !view_disjoint(store->facts, inst->view, store->view)))
            return false;
    return inst == old;
}

bool reach_addition(const Inst *store, Addition *addition) {
    if (store->op != OP_STORE) return false;
    const Inst *sum = look_through(store->operands[0]);
    if (sum->op != OP_ADD && sum->op != OP_SUB) return false;
    for (int side = 0; side < (sum->op == OP_ADD ? 2 : 1); side++) {
        Inst *old = look_through(sum->operands[side]);
        if (!is_old_value(store, old)) continue;
        *addition = (Addition){old, sum->operands[!side], sum->op == OP_SUB};
        return true;
    }
    return false;
}

bool reach_has_jump(const Block *block, Op op) {
    BLOCK_EACH (inst, block) {
        if (inst_is_jump(inst) && (!op || inst->op == op)) return true;
        if (inst->op == OP_IF &&
            (reach_has_jump(inst->body, op) || reach_has_jump(inst->otherwise, op)))
            return true;
    }
    return false;
}

// ---- The history

static void record(Inst *inst, void *context) {
    History *history = context;
    if (inst_is_jump(inst)) map_put(history->arena, &history->jumps, inst_loop(inst), inst);
    if (inst->op != OP_ALLOCATE && !inst_accesses(inst)) return;
    const Storage *storage = inst->op == OP_ALLOCATE ? inst->storage : inst_storage(inst);
    Write *last = map_get(&history->latest, storage);
    if (!last)
        map_put(history->arena, &history->latest, storage, last = NEW(history->arena, Write));
    if (inst->op == OP_LOAD) {
        map_put(history->arena, &history->latest, inst, last);
    } else {
        last->next = MAKE(history->arena, Write, .inst = inst, .previous = last);
        map_put(history->arena, &history->latest, storage, last->next);
    }
}

static bool is_made_in(const History *history, const Storage *storage, const Inst *loop) {
    const Write *write = map_get(&history->latest, storage);
    while (write->inst && write->inst->op != OP_ALLOCATE) write = write->previous;
    return write->inst && block_contains(loop->body, write->inst);
}

History *reach_history(Function *function, const Inst *site, int count,
                       const Storage *const *leaves) {
    Arena *arena = sym_arena(function->syms);
    History *history = MAKE(arena, History, arena, site);
    block_walk(function->body, record, history);
    for (const Inst *loop = inst_loop(site); loop; loop = inst_loop(loop)) {
        bool is_fresh = true;
        for (int i = 0; i < count; i++) is_fresh &= is_made_in(history, leaves[i], loop);
        if (is_fresh) map_put(arena, &history->fresh, loop, loop);
    }
    return history;
}

// ---- Boxes

// From `low` up to but not including `high`, along each axis of a storage.
typedef struct Box {
    int rank;
    Sym low[MAX_RANK], high[MAX_RANK];
} Box;

// Gives a box around the view, and tells whether the view fills it.
static bool box_around(const View *view, Box *box) {
    bool fills = !view->frame->within;
    view = view_base(view);
    *box = (Box){view->map.source_rank};
    for (int i = 0; i < box->rank; i++) {
        AxisMap run = view->map.source[i];
        box->low[i] = run.start;
        box->high[i] = sym_add_int(run.start, 1);
        if (run.axis < 0) continue;
        Sym count = view->map.shape.extents[run.axis];
        if (sym_is(run.step, 1)) {
            box->high[i] = sym_add(run.start, count);
        } else if (sym_is(run.step, -1)) {
            box->low[i] = sym_sub(box->high[i], count);
        } else {
            box->low[i] = sym_constant(count->table, 0);
            box->high[i] = view->frame->shape.extents[i];
            fills = false;
        }
    }
    return fills;
}

// Widens what one iteration of a `for` writes to what the first `count` do, if that is a box too.
static bool box_sweep(Box *box, const Inst *loop, Sym count) {
    Sym zero = sym_constant(count->table, 0);
    int moving = 0;
    for (int i = 0; i < box->rank; i++) {
        Sym width = sym_sub(box->high[i], box->low[i]);
        Sym step = sym_coefficient(box->low[i], loop->sym);
        if (!step || !sym_is_invariant(loop, width)) return false;
        Sym first = sym_substitute(box->low[i], 1, &loop->sym, &zero);
        if (!sym_is_invariant(loop, first)) return false;
        if (step == zero) continue;
        moving++;
        bool rises = step == width;
        if (!rises && step != sym_sub(zero, width)) return false;
        Sym start = rises ? first : sym_add(first, width),
            end = sym_add(start, sym_mul(step, count));
        box->low[i] = rises ? start : end;
        box->high[i] = rises ? end : start;
    }
    return moving == 1;
}

static bool at_most(const Facts *facts, Sym a, Sym b) {
    return a == b || prove_le(facts, a, b) == ANSWER_YES;
}

// Takes `written` out of `box` if a box is left, and tells whether nothing is.
static bool box_trim(const Facts *facts, Box *box, const Box *written) {
    int open = -1;
    bool from_below = false, from_above = false;
    for (int i = 0; i < written->rank; i++) {
        bool below = at_most(facts, written->low[i], box->low[i]);
        bool above = at_most(facts, box->high[i], written->high[i]);
        if (below && above) continue;
        if (open >= 0) return false;
        open = i;
        from_below = below;
        from_above = above;
    }
    if (open < 0) return true;
    if (from_below && !at_most(facts, written->high[open], box->low[open]))
        box->low[open] = written->high[open];
    if (from_above && !at_most(facts, box->high[open], written->low[open]))
        box->high[open] = written->low[open];
    return false;
}

// Whether `write` stays out of `box` in every iteration of `loop`.
static bool always_misses(const Facts *facts, const Box *box, const Inst *write, const Inst *loop) {
    Box written;
    box_around(write->view, &written);
    for (int i = 0; i < box->rank; i++) {
        Sym low = written.low[i], high = written.high[i];
        Int128 least = sym_range(low).low, most = sym_range(high).high;
        if (!sym_is_invariant(loop, low)) low = sym_constant(low->table, least < 0 ? 0 : least);
        if (!sym_is_invariant(loop, high))
            high = sym_constant(low->table, most > SIZE_LIMIT ? SIZE_LIMIT : most);
        if (at_most(facts, box->high[i], low) || at_most(facts, high, box->low[i])) return true;
    }
    return false;
}

// ---- Searching

typedef struct Finder {
    History *history;
    const Inst *load;
    Box box;
    Reached reached;
    int64_t *steps;
} Finder;

static bool replaces(const Inst *write) {
    return write->op == OP_STORE && !reach_addition(write, &(Addition){0});
}

static bool always_replaces(const Block *block, const View *view) {
    BLOCK_EACH (inst, block)
        if (inst->op == OP_IF
                ? always_replaces(inst->body, view) && always_replaces(inst->otherwise, view)
                : inst->op == OP_STORE && view_equal(inst->view, view) && replaces(inst))
            return true;
    return false;
}

// What `write` is sure to write each time that control passes through `home`, or else through the
// innermost block that holds both it and the load.
static bool surely_written(const Finder *finder, const Write *entry, const Block *home, Box *box) {
    const Inst *write = entry->inst, *earlier = entry->previous->inst;
    if (!replaces(write) || !box_around(write->view, box)) return false;
    // The first side of an `if` stands for both, since the search has been through the other.
    bool is_swept = false;
    for (const Block *block = write->block;
         home ? block != home : !block_contains(block, finder->load); block = block->owner->block) {
        const Inst *owner = block->owner;
        if (owner->op == OP_IF && block == owner->body && !is_swept &&
            always_replaces(owner->otherwise, write->view))
            continue;
        is_swept = true;
        // A write that comes earlier in the loop comes later too.
        if (owner->op != OP_FOR || (earlier && block_contains(block, earlier)) ||
            map_get(&finder->history->jumps, owner) || !box_sweep(box, owner, owner->count))
            return false;
    }
    return true;
}

static bool box_is_invariant(const Box *box, const Inst *loop) {
    for (int i = 0; i < box->rank; i++)
        if (!sym_is_invariant(loop, box->low[i]) || !sym_is_invariant(loop, box->high[i]))
            return false;
    return true;
}

// Adds what earlier iterations of `loop` wrote. Its writes follow `before`. Tells whether they
// hide all that came before the loop.
static bool search_iterations(Finder *finder, Inst *loop, const Write *before) {
    // Only an accumulation sees another parallel iteration, and a `grad` in one cannot read that.
    if (loop->parallel && block_contains(loop->body, finder->history->site)) return false;
    const Facts *facts = finder->load->facts;
    const Write *write = before;
    while (write->next && block_contains(loop->body, write->next->inst)) write = write->next;
    bool is_completed = write == before || !reach_has_jump(loop->body, OP_CONTINUE);
    for (Box unwritten = finder->box, written; write != before; write = write->previous) {
        *finder->steps += STEPS_PER_STORE;
        if (always_misses(facts, &unwritten, write->inst, loop)) continue;
        LIST_PUSH(finder->history->arena, finder->reached.writes, (Seen){write->inst, loop});
        if (!is_completed || !surely_written(finder, write, loop->body, &written)) continue;
        if (box_is_invariant(&written, loop)) {
            if (box_trim(facts, &unwritten, &written)) break;
        } else if (loop->op == OP_FOR && box_sweep(&written, loop, loop->sym) &&
                   box_trim(facts, &finder->box, &written) && write->previous == before) {
            return true;
        }
    }
    return false;
}

// Whether they are on different sides of an `if`.
static bool are_exclusive(const Inst *write, const Inst *load) {
    for (const Block *block = write->block; block->owner; block = block->owner->block)
        if (block->owner->op == OP_IF && block == block->owner->body &&
            block_contains(block->owner->otherwise, load))
            return true;
    return false;
}

static bool hides_the_past(Finder *finder, const Write *entry) {
    const Inst *load = finder->load, *write = entry->inst;
    IndexMap unused;
    Box written;
    if (replaces(write) && block_contains(write->block, load) &&
        view_covers(load->facts, write->view, load->view, &unused)) {
        if (finder->reached.writes.count == 1 && view_equal(write->view, load->view))
            finder->reached.value = write->operands[0];
        return true;
    }
    return surely_written(finder, entry, NULL, &written) &&
           box_trim(load->facts, &finder->box, &written);
}

Reached reach_find(History *history, const Inst *load, int64_t *steps) {
    Finder finder = {history, load, .steps = steps};
    box_around(load->view, &finder.box);
    Inst *loop = inst_loop(load);
    for (const Write *write = map_get(&history->latest, load);; write = write->previous) {
        Inst *inst = write->inst;
        for (; loop && !(inst && block_contains(loop->body, inst)); loop = inst_loop(loop))
            if (map_get(&history->fresh, loop) || search_iterations(&finder, loop, write))
                return finder.reached;
        if (!inst || inst->op == OP_ALLOCATE) return finder.reached;
        *steps += STEPS_PER_STORE;
        if (are_exclusive(inst, load) || view_disjoint(load->facts, inst->view, load->view))
            continue;
        LIST_PUSH(history->arena, finder.reached.writes, (Seen){inst});
        if (hides_the_past(&finder, write)) return finder.reached;
    }
}
