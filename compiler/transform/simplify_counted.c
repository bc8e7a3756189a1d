// Turns a `while` that walks through a tensor into a `for`, so that the other steps serve it too:
//
//     var i = 0                            i = N
//     while i < N and x[i] != 0 {    ->    for t < N {
//         i += 1                               if x[t] == 0 { i = t; break }
//     }                                    }
#include "transform/simplify.h"

// How far back the counter's first value is looked for.
enum { MAX_DISTANCE = 32 };

typedef struct Walk {
    Function *kernel;
    Inst *loop;
    Inst *load, *store; // Of the counter.
    Inst *test;
    LIST(Inst *) breaks;
    bool indexes; // An access follows the counter.
    bool spoiled;
} Walk;

static bool is_counter(const Walk *w, const Inst *value) {
    const Atom *atom = value->op == OP_SYM ? sym_atom(value->sym) : NULL;
    const Inst *bind = atom ? atom->origin : NULL;
    return value == w->load || (bind && bind->op == OP_BIND && bind->operands[0] == w->load);
}

static bool is_increment(const Walk *w, const Inst *value) {
    return value->op == OP_ADD && is_counter(w, value->operands[0]) &&
           value->operands[1]->op == OP_CONSTANT && value->operands[1]->constant.integer == 1;
}

static void note_index(const Atom *atom, void *context) {
    Walk *w = context;
    const Inst *bind = atom->origin;
    w->indexes |= bind && bind->op == OP_BIND && bind->operands[0] == w->load;
}

static void note_inner(const Atom *atom, void *context) {
    Walk *w = context;
    w->spoiled |= block_contains(w->loop->body, atom->origin);
    w->spoiled |= atom->kind == ATOM_DIV && sym_range(atom->right).low < 0;
}

static void note_inst(Inst *inst, void *context) {
    Walk *w = context;
    w->spoiled |= inst->op == OP_PRINT || (inst->op == OP_CONTINUE && inst_loop(inst) == w->loop);
    if (inst->op == OP_BREAK && inst_loop(inst) == w->loop)
        LIST_PUSH(sym_arena(w->kernel->syms), w->breaks, inst);
    if (!inst_accesses(inst) || inst == w->load) return;
    sym_visit(view_offset(inst->view), note_index, w);
    if (inst_storage(inst) != inst_storage(w->load)) return;
    w->spoiled |= w->store || inst->op != OP_STORE || inst->block != w->loop->body ||
                  !view_equal(inst->view, w->load->view) || !is_increment(w, inst->operands[0]);
    w->store = inst;
}

// Whether a round in which the test fails ends the loop, having done nothing. `and` goes through a
// variable of the round's own.
static bool test_ends_loop(const Walk *w) {
    Arena *arena = sym_arena(w->kernel->syms);
    Map untrue = {0}, own = {0};
    BLOCK_EACH (inst, w->loop->body) {
        const Inst *first = inst->operand_count ? inst->operands[0] : inst;
        bool fails = inst == w->test;
        if (inst->op == OP_AND)
            fails = map_get(&untrue, first) || map_get(&untrue, inst->operands[1]);
        if (inst->op == OP_LOAD) fails = map_get(&untrue, inst_storage(inst));
        if (fails) map_put(arena, &untrue, inst, inst);
        if (inst->op == OP_ALLOCATE && !inst->storage->frame->shape.rank) {
            map_put(arena, &own, inst->storage, inst);
        } else if (inst->op == OP_STORE && map_get(&own, inst_storage(inst)) &&
                   map_get(&untrue, first)) {
            map_put(arena, &untrue, inst_storage(inst), inst);
        } else if (inst->op == OP_IF && (inst->otherwise->first || !map_get(&untrue, first))) {
            return first->op == OP_NOT && map_get(&untrue, first->operands[0]) &&
                   inst->body->first && inst->body->first->op == OP_BREAK;
        } else if (inst_is_statement(inst) && inst->op != OP_IF && inst->op != OP_BIND) {
            return false;
        }
    }
    return false;
}

static Sym find_start(const Walk *w) {
    const Inst *inst = w->loop->previous;
    for (int i = 0; inst && i < MAX_DISTANCE && !inst_owns_blocks(inst); i++, inst = inst->previous)
        if (inst_writes(inst) && inst_storage(inst) == inst_storage(w->load))
            return inst->op == OP_STORE && view_equal(inst->view, w->load->view)
                       ? simplify_as_sym(w->kernel, inst->operands[0])
                       : NULL;
    return NULL;
}

// Finds the first comparison of the counter, and returns the value at which it fails; or NULL.
static Sym find_end(Walk *w) {
    BLOCK_EACH (inst, w->loop->body) {
        if ((inst->op != OP_LT && inst->op != OP_LE) || !is_counter(w, inst->operands[0])) continue;
        Sym bound = simplify_as_sym(w->kernel, inst->operands[1]);
        if (bound) sym_visit(bound, note_inner, w);
        w->test = inst;
        return bound ? sym_add_int(bound, inst->op == OP_LE) : NULL;
    }
    return NULL;
}

static bool fits(const Walk *w, Sym a) {
    return prove_within(w->loop->facts, a, (Interval){INT64_MIN, INT64_MAX});
}

static void rewrite(Walk *w, Sym start, Sym end) {
    const View *counter = w->load->view;
    Builder b = builder_before(w->kernel, w->loop);
    build_store(&b, counter, build_sym(&b, sym_max(start, end)));
    Inst *loop = build_for(&b, inst_storage(w->load)->name, sym_sub(end, start), false);
    LIST_EACH (jump, w->breaks) {
        const Inst *later = *jump;
        while (later->block != w->loop->body) later = later->block->owner;
        while (later && later != w->store) later = later->next;
        b = builder_before(w->kernel, *jump);
        build_store(&b, counter, build_sym(&b, sym_add_int(sym_add(start, loop->sym), !later)));
    }
    inst_remove(w->store);
    w->load->op = OP_SYM;
    w->load->sym = sym_add(start, loop->sym);
    simplify_become_bool(w->test, true);
    loop->body = w->loop->body;
    loop->body->owner = loop;
    inst_remove(w->loop);
}

static void visit(Inst *loop, void *kernel) {
    if (loop->op != OP_LOOP) return;
    Walk w = {kernel, loop, loop->body->first};
    while (w.load && (w.load->op == OP_CONSTANT || w.load->op == OP_SYM)) w.load = w.load->next;
    if (!w.load || w.load->op != OP_LOAD || w.load->dtype != DTYPE_I64 ||
        inst_storage(w.load)->frame->shape.rank || w.load->shape.rank)
        return;
    Sym start = find_start(&w), end = start ? find_end(&w) : NULL;
    if (!end || !test_ends_loop(&w)) return;
    block_walk(loop->body, note_inst, &w);
    if (w.store && w.indexes && !w.spoiled && fits(&w, end) && fits(&w, sym_sub(end, start)))
        rewrite(&w, start, end);
}

void simplify_counted(Function *kernel) { block_walk(kernel->body, visit, kernel); }
