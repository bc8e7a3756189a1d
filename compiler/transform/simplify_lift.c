// Turns nests of loops into whole-tensor statements, so that both ways of writing a kernel get the
// same code. Outer loops are tried first, and each is taken with all that it holds or not at all.
//
//     for i < M { for k < K { for j < N {                if 0 < M and 0 < K and 0 < N {
//         c[i, j] = c[i, j] + a[i, k] * b[k, j]    ->        c = c + reduce add (a * b) along k
//     } } }                                              }
//
// Checks become one test of all iterations, made before any store. If it fails the nest runs as it
// was written, and so finds the very error that it would have.
#include "transform/simplify_lift.h"

#include "analysis/analysis.h"

// These bound the time that the compiler takes.
enum { MAX_INSTRUCTIONS = 600, MAX_STORES = 24, MAX_ACCESSES = 32 };

Entry *outline_entry(const Outline *outline, const Inst *inst) {
    return map_get(&outline->entries, inst);
}

int outline_number(const Outline *outline, const Inst *loop) {
    int number = 0;
    while (outline->loops[number] != loop) number++;
    return number;
}

// ---- Outlining

static bool survey(Outline *outline, Inst *inst);

static bool survey_block(Outline *outline, const Block *block) {
    BLOCK_EACH (inst, block)
        if (!survey(outline, inst)) return false;
    return true;
}

// Only `if c { ...; continue }`, directly in a loop, is an `else` for the rest of its body.
static bool is_simple_continue(const Inst *jump) {
    const Inst *branch = jump->block->owner;
    return branch->op == OP_IF && branch->body == jump->block && branch->block->owner->op == OP_FOR;
}

static bool survey(Outline *outline, Inst *inst) {
    Arena *arena = sym_arena(outline->kernel->syms);
    if (outline->insts.count == MAX_INSTRUCTIONS) return false;
    Entry *entry = MAKE(arena, Entry, .position = outline->insts.count);
    map_put(arena, &outline->entries, inst, entry);
    LIST_PUSH(arena, outline->insts, inst);
    for (int i = 0; i < inst->operand_count; i++) {
        Entry *operand = outline_entry(outline, inst->operands[i]);
        if (operand) operand->uses++;
    }
    switch (inst->op) {
    case OP_ALLOCATE: map_put(arena, &outline->private, inst->storage, inst); return true;
    case OP_BIND: outline->binds = true; return true;
    case OP_CHECK: outline->checks = true; return true;
    case OP_CONTINUE: return is_simple_continue(inst);
    case OP_STORE: return true;
    case OP_IF:
        if (simplify_is_replay(inst)) return outline->checks = true;
        return survey_block(outline, inst->body) && survey_block(outline, inst->otherwise);
    case OP_FOR:
        if (outline->loop_count == MAX_LOOPS || (inst->part == PART_EDGE && inst != outline->root))
            return false;
        outline->loops[outline->loop_count++] = inst;
        if (inst != outline->root) outline_entry(outline, inst_loop(inst))->has_loops = true;
        return survey_block(outline, inst->body);
    default: return !inst_is_statement(inst);
    }
}

static bool accesses(const Inst *inst, const Storage *storage) {
    return (inst->op == OP_LOAD || inst->op == OP_STORE) && inst_storage(inst) == storage;
}

static bool is_within(const Outline *outline, const Storage *storage, const Inst *loop) {
    LIST_EACH (each, outline->insts) {
        if (!accesses(*each, storage)) continue;
        if (!block_contains(loop->body, *each)) return false;
        for (int d = 0; d < (*each)->view->map.source_rank; d++)
            if (sym_mentions((*each)->view->map.source[d].start, loop->sym)) return false;
    }
    return true;
}

// A variable from outside that only the nest reads, and only after its first `store`, may be
// scratch for each iteration of some loop. It is then private to the innermost such loop, and
// starts unknown.
static const Inst *find_borrower(const Outline *outline, const Inst *store) {
    const Storage *storage = inst_storage(store);
    const int *readers = map_get(outline->readers, storage);
    int inside = 0;
    LIST_EACH (each, outline->insts) {
        if ((*each)->op != OP_LOAD || !accesses(*each, storage)) continue;
        if (outline_entry(outline, *each)->position < outline_entry(outline, store)->position)
            return NULL;
        inside++;
    }
    if (storage->kind != STORAGE_LOCAL || !readers || inside != *readers) return NULL;
    for (const Inst *loop = inst_loop(store);; loop = inst_loop(loop)) {
        if (is_within(outline, storage, loop)) return loop;
        if (loop == outline->root) return NULL;
    }
}

// Tells private storage from that which the nest stores to for others to see.
static bool sort_stores(Outline *outline) {
    Arena *arena = sym_arena(outline->kernel->syms);
    LIST_EACH (each, outline->insts) {
        if ((*each)->op != OP_STORE) continue;
        const Storage *storage = inst_storage(*each);
        if (map_get(&outline->private, storage)) continue;
        const Inst *borrower =
            map_get(&outline->written, storage) ? NULL : find_borrower(outline, *each);
        map_put(arena, borrower ? &outline->private : &outline->written, storage,
                borrower ? borrower : *each);
        if (borrower) {
            LIST_PUSH(arena, outline_entry(outline, borrower)->borrowed, storage);
            continue;
        }
        if (++outline->stores > MAX_STORES) return false;
        for (const Inst *loop = *each; loop != outline->root;)
            outline_entry(outline, loop = inst_loop(loop))->stores++;
    }
    return outline->stores;
}

// How many axes come after the one that a loop steps along: in a store if there is one, or a load.
static int axes_after(const Outline *outline, const Inst *loop) {
    for (int loads = 0; loads < 2; loads++) {
        LIST_EACH (each, outline->insts) {
            const Inst *inst = *each;
            if (inst->op != (loads ? OP_LOAD : OP_STORE)) continue;
            const IndexMap *map = &inst->view->map;
            for (int d = map->source_rank - 1; d >= 0; d--)
                if (sym_mentions(map->source[d].start, loop->sym)) return map->source_rank - 1 - d;
        }
    }
    return 0;
}

static bool stores_backward(const Outline *outline, const Inst *loop) {
    LIST_EACH (inst, outline->insts) {
        if ((*inst)->op != OP_STORE) continue;
        Sym step = sym_coefficient(view_offset((*inst)->view), loop->sym);
        if (step && !sym_is(step, 0)) return sym_range(step).high < 0;
    }
    return false;
}

// Temporaries are laid out as the results are, however the loops are nested.
static void order_loops(Outline *outline) {
    int keys[MAX_LOOPS];
    for (int i = 0; i < outline->loop_count; i++) {
        Inst *loop = outline->loops[i];
        int key = axes_after(outline, loop), at = i;
        for (; at > 0 && keys[at - 1] < key; at--)
            keys[at] = keys[at - 1], outline->loops[at] = outline->loops[at - 1];
        keys[at] = key, outline->loops[at] = loop;
    }
    for (int i = 0; i < outline->loop_count; i++)
        if (stores_backward(outline, outline->loops[i])) outline->backward |= LOOP_BIT(i);
}

// ---- Translating

// How the root is cut into pieces that run one after the other.
typedef struct Cuts {
    Sym pivot;  // There are two, and the first ends with this iteration;
    Sym widest; // or each has temporaries of this many elements for an iteration.
    Sym lead;   // Unless NULL, it is translated only where this is not negative.
} Cuts;

static Piece open_pieces(Lifter *lifter, Cuts cuts) {
    const Outline *outline = lifter->outline;
    Builder *builder = &lifter->builder;
    SymTable *syms = outline->kernel->syms;
    Sym total = outline->root->count, one = sym_constant(syms, 1), size, count;
    if (cuts.pivot) {
        size = sym_add_int(sym_min(sym_max(cuts.pivot, sym_constant(syms, 0)), sym_sub(total, one)),
                           1);
        count = sym_add_int(sym_min(sym_sub(total, size), one), 1);
    } else {
        size = sym_max(sym_div(sym_constant(syms, outline->tuning->lifted_elements),
                               sym_max(cuts.widest, one)),
                       sym_constant(syms, outline->tuning->lifted_rows));
        count = sym_add_int(sym_div(sym_sub(total, one), size), 1);
    }
    Inst *loop = build_for(builder, "piece", count, false);
    builder->block = loop->body;
    Sym start = sym_mul(loop->sym, size), left = sym_sub(total, start);
    Sym extent = cuts.pivot ? sym_add(size, sym_mul(loop->sym, sym_sub(sym_sub(total, size), size)))
                            : sym_min(size, left);
    Int128 most = sym_range(cuts.pivot ? total : extent).high;
    return (Piece){start, build_bind(builder, build_sym(builder, extent), "length", 1,
                                     most > 0 && most < INT64_MAX ? (int64_t)most : INT64_MAX)};
}

typedef struct Translation {
    Lifter lifter;
    Block block;
    Block *tested; // Where the stores are.
    Sym extent;    // Of the root, or a piece of it.
} Translation;

static Translation *translate(const Outline *outline, bool guarded, Cuts cuts) {
    Translation *made = NEW(sym_arena(outline->kernel->syms), Translation);
    Lifter *lifter = &made->lifter;
    *lifter = (Lifter){outline, builder_before(outline->kernel, outline->root), .testing = true,
                       .guarded = guarded};
    lifter->builder.block = &made->block;
    lifter->builder.before = NULL;
    if (cuts.lead) {
        Builder *builder = &lifter->builder;
        Inst *zero = build_constant(builder, DTYPE_I64, constant_integer(0));
        lifter->untested = BUILD(builder, OP_LE, zero, build_sym(builder, cuts.lead));
        lifter->needs_original = true;
        lifter->lead = cuts.lead;
    }
    if (guarded && !lift_walk(lifter, NULL)) return NULL;
    made->tested = lifter->builder.block;
    lifter->testing = false;
    Piece piece = {.extent = outline->root->count};
    if (cuts.pivot || cuts.widest) piece = open_pieces(lifter, cuts);
    made->extent = piece.extent;
    return lift_walk(lifter, piece.start ? &piece : NULL) && lift_claims_hold(lifter) ? made : NULL;
}

// ---- Ordering

typedef struct Inquiry {
    const Lifter *lifter;
    const Inst *loop;
    Cuts *cuts;
    bool inside; // Set by `find_inside`.
} Inquiry;

static void find_inside(const Atom *atom, void *context) {
    Inquiry *inquiry = context;
    inquiry->inside |= atom->origin && outline_entry(inquiry->lifter->outline, atom->origin);
}

// The only iteration in which `store` can write what `load` reads, or NULL. In a step of
// Floyd-Warshall's algorithm, `d[i, j]` is `d[i, k]` only where `j` is `k`.
static Sym find_pivot(Inquiry *inquiry, const View *store, const View *load) {
    for (int d = 0; frame_equal(store->frame, load->frame) && d < store->map.source_rank; d++) {
        AxisMap written = store->map.source[d], read = load->map.source[d];
        Sym pivot = sym_sub(read.start, sym_sub(written.start, inquiry->loop->sym));
        inquiry->inside = written.axis >= 0 || read.axis >= 0;
        sym_visit(read.start, find_inside, inquiry);
        sym_visit(pivot, find_inside, inquiry);
        if (!inquiry->inside) return pivot;
    }
    return NULL;
}

// How far `load` is ahead of `store`, where both move by one element at a time; or NULL. As long as
// `w` is not negative, `t[i] = t[i + w]` reads nothing that it has written.
static Sym find_lead(Inquiry *inquiry, const View *store, const View *load) {
    Sym counter = inquiry->loop->sym;
    // Where the lead is negative the original runs, and would lose the lifting of its inner loops.
    if (inquiry->lifter->outline->loop_count > 1) return NULL;
    for (int d = 0; frame_equal(store->frame, load->frame) && d < store->map.source_rank; d++) {
        AxisMap written = store->map.source[d], read = load->map.source[d];
        Sym step = sym_coefficient(written.start, counter),
            gap = sym_sub(read.start, written.start);
        if (!step || !(sym_is(step, 1) || sym_is(step, -1))) continue;
        inquiry->inside = written.axis >= 0 || read.axis >= 0 || !gap->term_count;
        sym_visit(sym_sub(written.start, sym_mul(step, counter)), find_inside, inquiry);
        sym_visit(gap, find_inside, inquiry);
        if (!inquiry->inside) return sym_mul(gap, step);
    }
    return NULL;
}

// A nest may have one pivot and one lead.
static bool adopt(Sym *chosen, Sym found) {
    if (!*chosen) *chosen = found;
    return found && found == *chosen;
}

// Whether an element of one frame is an element of the other, wherever they overlap.
static bool share_elements(const Frame *a, const Frame *b) {
    return frame_equal(a, b) ||
           (a->dtype == b->dtype && frame_is_aligned(a) && frame_is_aligned(b));
}

// Whether the translation keeps two accesses in order, or need not.
static bool excuses(const Inst *earlier, const Inst *later, void *context) {
    Inquiry *inquiry = context;
    const Lifter *lifter = inquiry->lifter;
    const Outline *outline = lifter->outline;
    if (outline_entry(outline, earlier)->position < outline_entry(outline, later)->position)
        return true;
    const Inst *borrower = map_get(&outline->private, earlier->view->frame->storage);
    if (borrower && borrower->op == OP_FOR &&
        (borrower == inquiry->loop || block_contains(inquiry->loop->body, borrower)))
        return true;
    const Accumulator *first = map_get(&lifter->accumulators, earlier);
    const Accumulator *second = map_get(&lifter->accumulators, later);
    if (first && first == second)
        return first->free & LOOP_BIT(outline_number(outline, inquiry->loop));
    if (first && second)
        return first->combine && first->combine == second->combine &&
               share_elements(earlier->view->frame, later->view->frame);
    if (inquiry->loop != outline->root || later->op != OP_LOAD) return false;
    return adopt(&inquiry->cuts->pivot, find_pivot(inquiry, earlier->view, later->view)) ||
           adopt(&inquiry->cuts->lead, find_lead(inquiry, earlier->view, later->view));
}

static bool keeps_order(Independence *independence, const Lifter *lifter, Cuts *cuts) {
    Inquiry inquiry = {lifter, .cuts = cuts};
    independence->excuses = excuses;
    independence->context = &inquiry;
    bool kept = true;
    for (int i = 0; kept && i < lifter->outline->loop_count; i++) {
        inquiry.loop = lifter->outline->loops[i];
        kept = inquiry.loop->parallel || !analysis_conflicts(independence, inquiry.loop).count;
    }
    independence->excuses = NULL, independence->context = NULL;
    return kept;
}

// ---- Weighing

static bool is_small(const Outline *outline) {
    LIST_EACH (each, outline->insts) {
        Shape shape = (*each)->shape;
        for (const Inst *loop = *each; loop != outline->root && shape.rank < MAX_RANK;) {
            loop = inst_loop(loop);
            shape.extents[shape.rank++] = loop->count;
        }
        if (!lift_is_few(outline, &shape)) return false;
    }
    return true;
}

// Whether it stores only to what an iteration of an independent loop around it has to itself.
static bool fills_own_storage(const Outline *outline, Independence *independence) {
    const Inst *owner = NULL;
    LIST_EACH (each, outline->insts) {
        const Storage *storage = (*each)->op == OP_STORE ? inst_storage(*each) : NULL;
        if (!storage || !map_get(&outline->written, storage)) continue;
        const Inst *allocation = map_get(outline->allocations, storage);
        owner = allocation ? inst_loop(allocation) : NULL;
        if (!owner) return false;
    }
    return owner && owner->op == OP_FOR &&
           (owner->parallel || !analysis_conflicts(independence, owner).count);
}

// Whether it trades values between two places of one tensor, as a butterfly or a rotation does.
// Stages would copy both aside first.
static bool exchanges(const Outline *outline) {
    LIST_EACH (each, outline->insts) {
        const Inst *first = *each;
        if (first->op != OP_STORE || first->view->map.shape.rank) continue;
        const Storage *storage = first->view->frame->storage;
        for (const Inst *second = first->next; second; second = second->next) {
            if (second->op != OP_STORE || !accesses(second, storage) ||
                !map_get(&outline->written, storage) || view_equal(first->view, second->view))
                continue;
            for (const Inst *load = first->previous; load; load = load->previous)
                if (load->op == OP_LOAD && view_equal(load->view, second->view)) return true;
        }
    }
    return false;
}

// A sum of matrix products is the program's own blocking, and each is packed better by itself.
static bool sums_products(const Lifter *lifter) {
    LIST_EACH (inst, lifter->outline->insts)
        if ((*inst)->op == OP_DOT && (*inst)->shape.rank >= 2) return lifter->reduces;
    return false;
}

// Some loops are better left to run in gangs, or inside one. A gang checks its indices as it goes,
// and has each lane's own storage side by side.
static bool pays(const Lifter *lifter, Independence *independence) {
    const Outline *outline = lifter->outline;
    if (sums_products(lifter)) return false;
    if (!inst_loop(outline->root))
        return !lifter->tests_each || (outline->loop_count == 1 && lifter->reduces);
    return !lifter->tests_each && !is_small(outline) && !exchanges(outline) &&
           (lifter->reduces || !fills_own_storage(outline, independence));
}

// ---- Replacing

static void set_aside(Inst *inst, void *context) {
    (void)context;
    if (inst->op == OP_FOR) inst->parallel = false;
    if (inst->op == OP_FOR || inst->op == OP_CHECK) inst->interior = true;
}

// The block that runs if any test fails.
static Block *open_otherwise(Translation *made) {
    Inst *first = made->lifter.first_test;
    if (made->tested == first->body) return first->otherwise;
    Builder *builder = &made->lifter.builder;
    *builder = builder_before(builder->function, first);
    const View *failed = view_whole(build_allocate(builder, "failed", DTYPE_BOOL, &(Shape){0}));
    build_store(builder, failed, build_constant(builder, DTYPE_BOOL, constant_bool(true)));
    builder->block = made->tested;
    builder->before = made->tested->first;
    build_store(builder, failed, build_constant(builder, DTYPE_BOOL, constant_bool(false)));
    builder->block = &made->block;
    builder->before = NULL;
    return build_if(builder, build_load(builder, failed))->body;
}

static void replace(Inst *root, Translation *made) {
    Block *otherwise = made->lifter.needs_original ? open_otherwise(made) : NULL;
    block_move(&made->block, root->block, root);
    inst_remove(root);
    if (!otherwise) return;
    inst_insert(root, otherwise, NULL);
    block_walk(otherwise, set_aside, NULL);
}

static bool lift_nest(Outline outline, Independence *independence) {
    if (!survey(&outline, outline.root) || !sort_stores(&outline)) return false;
    order_loops(&outline);
    // Without a guard it can fuse with its neighbours. But it may do work though a loop is empty,
    // which would add up inside another loop.
    Cuts cuts = {0};
    Translation *made = NULL;
    if (!outline.checks && !inst_loop(outline.root)) made = translate(&outline, false, cuts);
    if (!made) made = translate(&outline, true, cuts);
    if (!made || !pays(&made->lifter, independence) ||
        !lift_fit(&outline, &made->block, made->extent, &cuts.widest) ||
        !keeps_order(independence, &made->lifter, &cuts) || (cuts.pivot && cuts.widest))
        return false;
    if (cuts.pivot || cuts.widest || cuts.lead) {
        made = translate(&outline, true, cuts);
        if (!made ||
            !lift_fit(&outline, &made->block, cuts.widest ? made->extent : NULL, &(Sym){0}))
            return false;
    }
    replace(outline.root, made);
    return true;
}

static bool lift_block(Outline blank, Independence *independence, const Block *block) {
    bool changed = false;
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        blank.root = inst;
        if (!inst_owns_blocks(inst) || (inst->op == OP_FOR && inst->interior)) continue;
        if (inst->op == OP_FOR && lift_nest(blank, independence)) {
            changed = true;
            continue;
        }
        changed |= lift_block(blank, independence, inst->body);
        if (inst->op == OP_IF) changed |= lift_block(blank, independence, inst->otherwise);
    }
    return changed;
}

static void count_reader(const Outline *blank, const Storage *storage) {
    Arena *arena = sym_arena(blank->kernel->syms);
    int *count = map_get(blank->readers, storage);
    if (!count) map_put(arena, blank->readers, storage, count = NEW(arena, int));
    ++*count;
}

static void note_storage(Inst *inst, void *context) {
    const Outline *blank = context;
    if (inst->op == OP_ALLOCATE)
        map_put(sym_arena(blank->kernel->syms), blank->allocations, inst->storage, inst);
    if (inst->op == OP_LOAD) count_reader(blank, inst_storage(inst));
    for (int i = 0; inst->op == OP_PRINT && i < inst->item_count; i++)
        if (inst->items[i].storage) count_reader(blank, inst->items[i].storage);
}

bool simplify_lift(Function *kernel, const Tuning *tuning, bool strict_fp) {
    Outline blank = {kernel, tuning, strict_fp, &(Map){0}, &(Map){0}};
    block_walk(kernel->body, note_storage, &blank);
    return lift_block(blank, &(Independence){kernel, MAX_ACCESSES}, kernel->body);
}
