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

// Tiles are whole blocks, which leaves their vectors no tail. A place in a tile is a byte, and
// places are listed a word of them at a time.
enum { BLOCK = 32, WORD = 8, PATTERNS = 1 << WORD };
#define EACH_BYTE 0x0101010101010101
// A word of 0s and 1s times this has them as the bits of its top byte.
#define GATHER_BITS 0x0102040810204080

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
    if (inst_writes(inst) && !map_get(&f->own, inst->view->frame->storage))
        map_put(f->builder.arena, &f->written, inst->view->frame->storage, inst);
}

static void note_test(Inst *inst, void *context) {
    Filter *f = context;
    f->impure |= inst->shape.rank > 0;
    if (inst->op == OP_LOAD || inst->op == OP_STORE) {
        Sym stride = sym_coefficient(view_offset(inst->view), f->loop->sym);
        f->impure |= !stride || inst->view->map.shape.rank ||
                     map_get(&f->written, inst->view->frame->storage);
        f->streams |= stride && !sym_is(stride, 0);
    } else if (inst->op != OP_IF && inst->op != OP_ALLOCATE) {
        f->impure |= op_info(inst->op)->op_class == CLASS_STATEMENT;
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
        if (inst->op == OP_IF) block_walk(inst->body, note_test, f);
        if (inst->op == OP_IF) block_walk(inst->otherwise, note_test, f);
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

static Inst *word(Builder *b, int64_t value) {
    return build_constant(b, DTYPE_U64, constant_integer(value));
}

static Builder inside(Builder b, Block *block) {
    b.block = block, b.before = NULL;
    return b;
}

static Builder inside_loop(Builder b, const Inst *loop) {
    b.facts = facts_add_le(b.facts, sym_add_int(loop->sym, 1), loop->count);
    return inside(b, loop->body);
}

static const View *variable(Builder *b, const char *name, DType dtype) {
    const View *view = view_whole(build_allocate(b, name, dtype, &(Shape){0}));
    build_store(b, view, build_constant(b, dtype, constant_integer(0)));
    return view;
}

static const View *element(const View *view, Sym index) {
    IndexMap map = {.source_rank = 1, .source = {{index, sym_constant(index->table, 0), -1}}};
    return view_reindex(view, &map);
}

static const View *word_at(const View *bytes, Sym offset) {
    return view_reframe(bytes, DTYPE_U64, &(Shape){0}, offset, NULL);
}

// For each pattern of bits, a word whose first bytes are the numbers of those that are set.
static const View *place_table(Builder *b) {
    char *bytes = NEW_ARRAY(b->arena, char, PATTERNS *WORD);
    for (int pattern = 0; pattern < PATTERNS; pattern++)
        for (int bit = 0, at = pattern * WORD; bit < WORD; bit++)
            if (pattern >> bit & 1) bytes[at++] = (char)bit;
    Storage *table = storage_new(b->function->syms, STORAGE_IN, "table", b->span, DTYPE_U64,
                                 &(Shape){1, {number(b, PATTERNS)}});
    table->contents = bytes;
    return view_whole(table);
}

static Sym bind(Builder *b, Inst *value, const char *name, int64_t most) {
    return build_bind(b, build_convert(b, value, DTYPE_I64), name, 0, most);
}

// Lists the places of the 1s among `passes`, with no branch, and returns how many there are. Each
// word is stored whole, and the next overwrites what it had too much.
static Sym list_places(Builder *b, const View *passes, Sym words, const View *places, int tile) {
    const View *total = variable(b, "passed", DTYPE_U64);
    const View *first = variable(b, "first", DTYPE_U64);
    Inst *loop = build_for(b, "word", words, false);
    loop->interior = true;
    Builder in = inside_loop(*b, loop);
    Inst *flags = build_load(&in, word_at(passes, sym_mul_int(loop->sym, WORD)));
    Inst *top = word(&in, 8 * (WORD - 1));
    Inst *bits = BUILD(&in, OP_SHR, BUILD(&in, OP_MUL, flags, word(&in, GATHER_BITS)), top);
    Inst *count = BUILD(&in, OP_SHR, BUILD(&in, OP_MUL, flags, word(&in, EACH_BYTE)), top);
    Inst *own = build_load(&in, element(place_table(&in), bind(&in, bits, "bits", PATTERNS - 1)));
    Inst *before = build_load(&in, total), *base = build_load(&in, first);
    build_store(&in, word_at(places, bind(&in, before, "passed", tile - WORD)),
                BUILD(&in, OP_ADD, own, base));
    build_store(&in, total, BUILD(&in, OP_ADD, before, count));
    build_store(&in, first, BUILD(&in, OP_ADD, base, word(&in, WORD * EACH_BYTE)));
    return bind(b, build_load(b, total), "passed", tile);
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

static void add_passing(const Filter *f, Builder *b, Sym start, const View *places, Sym count,
                        int tile) {
    Inst *loop = build_for(b, sym_atom(f->loop->sym)->name, count, false);
    loop->interior = true;
    Builder in = inside_loop(*b, loop);
    Sym place = bind(&in, build_load(&in, element(places, loop->sym)), "place", tile - 1);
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
    Inst *any = build_reduce(b, OP_MAXIMUM, build_load(b, passes), 1);
    Builder in = inside(*b, build_if(b, build_convert(b, any, DTYPE_BOOL))->body);
    const View *places =
        view_whole(build_allocate(&in, "places", DTYPE_U8, &(Shape){1, {number(b, tile)}}));
    Sym count = list_places(&in, passes, sym_mul_int(blocks, BLOCK / WORD), places, tile);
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
        Builder leave = inside(in, build_if(&in, build_load(&in, exit.done))->body);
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
    return filter_block(kernel, tuning, &(Independence){kernel, MAX_ACCESSES}, kernel->body);
}
