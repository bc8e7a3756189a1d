// Takes the test out of a loop that filters or searches. Such a loop must run in order, and a CPU
// cannot guess its branch. But the test alone can run in vectors, a tile at a time:
//
//     for i < N {                    for each tile {
//         if x[i] > 0 {                  passes = x[tile] > 0
//             y[n] = x[i]     ->         places = where in the tile `passes` holds
//             n = n + 1                  for i in places { y[n] = x[i]; n = n + 1 }
//         }                          }
//     }
//
// The test has no effect, cannot fail, and reads nothing that the loop writes. All the rest runs as
// it was written, so it stores the same elements and meets the same error.
#include "transform/simplify.h"

#include "analysis/analysis.h"

// These bound the time that the compiler takes.
enum { MAX_INSTRUCTIONS = 200, MAX_ACCESSES = 16 };

// Tiles are whole blocks, which leaves their vectors no tail.
enum { BLOCK = 32 };

typedef struct Filter {
    Builder builder;
    Inst *loop;
    Inst *branch; // Everything before it is the test.
    bool skips;   // It is `if c { continue }`, so an iteration passes if `c` does not hold.
    Map written;  // The storage from outside that the loop writes.
    Map own;
    int instructions;
    bool nests, breaks; // Whether the loop holds another, and a `break`.
    bool impure, streams;
} Filter;

// ---- Recognizing

static void note_effects(Inst *inst, void *context) {
    Filter *f = context;
    f->instructions++;
    f->nests |= inst->op == OP_FOR || inst->op == OP_LOOP;
    f->breaks |= inst->op == OP_BREAK;
    if (inst->op == OP_ALLOCATE) map_put(f->builder.arena, &f->own, inst->storage, inst);
    if (inst_writes(inst) && !map_get(&f->own, inst_storage(inst)))
        map_put(f->builder.arena, &f->written, inst_storage(inst), inst);
}

static void note_test(Inst *inst, void *context) {
    Filter *f = context;
    f->impure |= inst->shape.rank > 0;
    if (inst->op == OP_LOAD || inst->op == OP_STORE) {
        Sym stride = sym_coefficient(view_offset(inst->view), f->loop->sym);
        f->impure |=
            !stride || inst->view->map.shape.rank || map_get(&f->written, inst_storage(inst));
        f->streams |= stride && !sym_is(stride, 0);
    } else if (inst->op != OP_IF && inst->op != OP_ALLOCATE) {
        f->impure |= inst_is_statement(inst);
    }
}

static bool find_branch(Filter *f) {
    BLOCK_EACH (inst, f->loop->body) {
        if (inst->op == OP_IF && !inst->otherwise->first) {
            f->branch = inst;
            f->skips = inst->body->first && inst->body->first->op == OP_CONTINUE;
            if (f->skips || !inst->next) return !f->impure && f->streams;
        }
        note_test(inst, f);
        if (inst->op == OP_IF) inst_walk_blocks(inst, note_test, f);
    }
    return false;
}

static bool find_filter(Filter *f, Independence *independence) {
    Inst *loop = f->loop;
    if (loop->parallel || loop->interior || sym_range(loop->count).high < 2 * BLOCK) return false;
    block_walk(loop->body, note_effects, f);
    if (f->nests || f->instructions > MAX_INSTRUCTIONS || !find_branch(f)) return false;
    return f->breaks || analysis_conflicts(independence, loop).count;
}

typedef struct Sharing {
    const Filter *f;
    Sym outer;
    bool is_shared;
} Sharing;

static void note_sharing(Inst *inst, void *context) {
    Sharing *sharing = context;
    if (inst->op != OP_LOAD) return;
    Sym offset = view_offset(inst->view);
    sharing->is_shared &= !sym_mentions(offset, sharing->f->loop->sym) ||
                          !sym_mentions(offset, sharing->outer) ||
                          sym_coefficient(offset, sharing->outer) ==
                              sym_constant(offset->table, dtype_bytes(inst->dtype));
}

// Many searches through the same data do better one in each lane, where they share every load or
// make it side by side.
static bool suits_gang(const Filter *f, Independence *independence) {
    const Inst *outer = inst_loop(f->loop);
    if (!f->breaks || !outer || outer->op != OP_FOR) return false;
    Sharing sharing = {f, outer->sym, true};
    block_walk(f->loop->body, note_sharing, &sharing);
    return sharing.is_shared && (outer->parallel || !analysis_conflicts(independence, outer).count);
}

// ---- Building

static Sym number(const Builder *b, int64_t value) {
    return sym_constant(b->function->syms, value);
}

static Builder inside_loop(Builder b, const Inst *loop) {
    b.facts = facts_add_le(b.facts, sym_add_int(loop->sym, 1), loop->count);
    return builder_inside(b, loop->body);
}

static const View *variable(Builder *b, const char *name, DType dtype) {
    const View *view = view_whole(build_allocate(b, name, dtype, &(Shape){0}));
    build_store(b, view, build_constant(b, dtype, constant_integer(0)));
    return view;
}

static IndexMap at(Sym index) {
    return (IndexMap){.source_rank = 1, .source = {{index, sym_constant(index->table, 0), -1}}};
}

static const View *element(const View *view, Sym index) {
    IndexMap map = at(index);
    return view_reindex(view, &map);
}

static Inst *element_of(Builder *b, Inst *vector, Sym index) {
    IndexMap map = at(index);
    return build_reindex(b, vector, &map);
}

static Sym bind(Builder *b, Inst *value, const char *name, int64_t most) {
    return build_bind(b, build_convert(b, value, DTYPE_I64), name, 0, most);
}

static void add_test(const Filter *f, Builder *b, Sym start, const View *passes) {
    Map copies = {0};
    Inst *loop = build_part(b, f->loop, start, passes->map.shape.extents[0], NULL, &copies);
    Inst *branch = map_get(&copies, f->branch);
    Builder in = builder_before(b->function, branch);
    Inst *holds = f->skips ? BUILD(&in, OP_NOT, branch->operands[0]) : branch->operands[0];
    Inst *store = build_store(&in, element(passes, loop->sym), build_convert(&in, holds, DTYPE_U8));
    while (store->next) inst_remove(store->next);
}

typedef struct Exit {
    Function *kernel;
    const View *done;
} Exit;

static void note_exit(Inst *inst, void *context) {
    const Exit *exit = context;
    if (inst->op != OP_BREAK) return;
    Builder b = builder_before(exit->kernel, inst);
    build_store(&b, exit->done, build_constant(&b, DTYPE_BOOL, constant_bool(true)));
}

static void add_passing(const Filter *f, Builder *b, Sym start, Inst *places, Sym count, int tile) {
    Inst *loop = build_for(b, sym_atom(f->loop->sym)->name, count, false);
    loop->interior = true;
    Builder in = inside_loop(*b, loop);
    Sym place = bind(&in, element_of(&in, places, loop->sym), "place", tile - 1);
    Map copies = {0};
    build_iteration(&in, f->loop, sym_add(start, place), &copies);
    Inst *branch = map_get(&copies, f->branch);
    in = builder_before(b->function, branch);
    branch->operands[0] = build_constant(&in, DTYPE_BOOL, constant_bool(!f->skips));
}

static void add_tile(const Filter *f, Builder *b, Sym start, Sym blocks, int tile) {
    Shape shape = {1, {sym_mul_int(blocks, BLOCK)}};
    const View *passes = view_whole(build_allocate(b, "passes", DTYPE_U8, &shape));
    add_test(f, b, start, passes);
    Inst *flags = build_load(b, passes);
    Inst *total = element_of(b, build_routine(b, "count_places", 0, flags, DTYPE_I64, number(b, 1)),
                             number(b, 0));
    Sym count = bind(b, total, "passed", tile);
    Builder in = builder_inside(*b, build_if(b, build_convert(b, total, DTYPE_BOOL))->body);
    flags = build_load(&in, passes);
    Inst *places = build_routine(&in, "list_places", true, flags, DTYPE_I32, number(b, tile));
    add_passing(f, &in, start, places, count, tile);
}

// What does not fill a block goes first, as it was written. So does one block of a search, which
// may well end there.
static void rebuild(Filter *f, int tile) {
    Builder *b = &f->builder;
    Sym zero = number(b, 0), count = sym_max(f->loop->count, zero);
    Sym blocks = sym_max(sym_add_int(sym_div(count, number(b, BLOCK)), -f->breaks), zero);
    Sym head = sym_sub(count, sym_mul_int(blocks, BLOCK)), each = number(b, tile / BLOCK);
    Exit exit = {b->function, f->breaks ? variable(b, "done", DTYPE_BOOL) : NULL};
    block_walk(f->loop->body, note_exit, &exit);
    build_part(b, f->loop, zero, head, NULL, &(Map){0})->interior = true;

    Inst *tiles = build_for(b, "tile", sym_ceil_div(blocks, each), false);
    Builder in = inside_loop(*b, tiles);
    if (exit.done) {
        Builder leave = builder_inside(in, build_if(&in, build_load(&in, exit.done))->body);
        build_jump(&leave, OP_BREAK);
    }
    Sym left = sym_min(each, sym_sub(blocks, sym_mul(tiles->sym, each)));
    Sym start = sym_add(head, sym_mul_int(tiles->sym, tile));
    add_tile(f, &in, start, build_bind(&in, build_sym(&in, left), "blocks", 1, tile / BLOCK), tile);
    inst_remove(f->loop);
}

static bool filter_block(Function *kernel, const Tuning *tuning, Independence *independence,
                         const Block *block) {
    bool changed = false;
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        if (!inst_owns_blocks(inst) || (inst->op == OP_FOR && inst->interior)) continue;
        Filter f = {builder_before(kernel, inst), inst};
        if (inst->op == OP_FOR && find_filter(&f, independence) && !suits_gang(&f, independence)) {
            rebuild(&f, f.breaks ? tuning->search_tile : tuning->filter_tile);
            changed = true;
            continue;
        }
        changed |= filter_block(kernel, tuning, independence, inst->body);
        if (inst->op == OP_IF)
            changed |= filter_block(kernel, tuning, independence, inst->otherwise);
    }
    return changed;
}

bool simplify_filter(Function *kernel, const Tuning *tuning) {
    return tuning->filter_tile &&
           filter_block(kernel, tuning, &(Independence){kernel, MAX_ACCESSES}, kernel->body);
}
