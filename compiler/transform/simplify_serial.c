// Shortens the iterations of the loops that are left, and must run one after the other. This comes
// last, since what it makes would hide a loop's form from the other steps.
#include "transform/simplify.h"

#include <string.h>

// Each takes a register.
enum { MAX_CARRIED = 4 };

// ---- Values that one iteration stores and the next loads

typedef struct Carrier {
    Function *kernel;
    Inst *loop;
    LIST(Inst *) writes;
    bool is_plain; // It has no inner loop and no `continue`.
    bool is_inner; // Set by `find_inner`.
} Carrier;

static void note_write(Inst *inst, void *context) {
    Carrier *c = context;
    if (inst_writes(inst)) LIST_PUSH(sym_arena(c->kernel->syms), c->writes, inst);
    c->is_plain &= inst->op != OP_FOR && inst->op != OP_LOOP && inst->op != OP_CONTINUE;
}

static void note_stop(Inst *inst, void *context) {
    Carrier *c = context;
    c->is_plain &= inst->op != OP_CHECK && inst->op != OP_BREAK;
}

static void find_inner(const Atom *atom, void *context) {
    Carrier *c = context;
    c->is_inner |= block_contains(c->loop->body, atom->origin);
}

static void find_inner_in(Sym a, void *c) { sym_visit(a, find_inner, c); }

static const View *view_at(const Carrier *c, const View *view, Sym iteration) {
    Map counter = {0};
    map_put(sym_arena(c->kernel->syms), &counter, sym_atom(c->loop->sym), iteration);
    Rewriter rewriter = sym_replacer(&counter);
    return view_rewrite(view, &rewriter);
}

// The loop's only write to what `load` reads, if that is the element which it stored the last time.
static Inst *find_source(Carrier *c, const Inst *load) {
    Inst *store = NULL;
    LIST_EACH (write, c->writes) {
        if ((*write)->view->frame->storage != inst_storage(load)) continue;
        if (store) return NULL;
        store = *write;
    }
    if (!store || store->op != OP_STORE || store->block != load->block ||
        store->view->map.shape.rank || store->view->frame->dtype != load->dtype)
        return NULL;
    c->is_inner = false;
    inst_each_sym(load, find_inner_in, c);
    Sym counter = c->loop->sym, next = sym_add_int(counter, 1), read = view_offset(load->view);
    if (c->is_inner || !sym_mentions(read, counter) ||
        sym_substitute(read, 1, &counter, &next) != view_offset(store->view))
        return NULL;
    const Inst *later = load;
    while (later && later != store) later = later->next;
    return later ? store : NULL;
}

// A value takes several cycles more through memory than in a register, and the next iteration waits
// for it. The first is loaded before the loop, so nothing that could stop the loop may come
// earlier.
static void carry_values(Function *kernel, Inst *loop) {
    Carrier c = {kernel, loop, .is_plain = true};
    block_walk(loop->body, note_write, &c);
    int carried = 0;
    BLOCK_EACH (inst, loop->body) {
        if (!c.is_plain || carried == MAX_CARRIED || inst->op == OP_CHECK) return;
        if (inst->op == OP_IF) inst_walk_blocks(inst, note_stop, &c);
        Inst *store = inst->op == OP_LOAD && !inst->shape.rank ? find_source(&c, inst) : NULL;
        if (!store) continue;
        carried++;
        Builder b = builder_before(kernel, loop);
        Sym zero = sym_constant(kernel->syms, 0);
        const Storage *held = build_allocate(&b, inst_storage(inst)->name, inst->dtype,
                                             &(Shape){1, {sym_constant(kernel->syms, 1)}});
        const View *last = view_reindex(
            view_whole(held), &(IndexMap){.source_rank = 1, .source = {{zero, zero, -1}}});
        b = builder_inside(
            b,
            build_if(&b, BUILD(&b, OP_LT, build_sym(&b, zero), build_sym(&b, loop->count)))->body);
        build_store(&b, last, build_load(&b, view_at(&c, inst->view, zero)));
        b = builder_before(kernel, store);
        build_store(&b, last, store->operands[0]);
        inst->view = last;
    }
}

// ---- The two checks of an index

static bool say_the_same(const Inst *a, const Inst *b) {
    if (a->error != b->error || a->operand_count != b->operand_count ||
        a->span.source != b->span.source || a->span.start != b->span.start)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if ((i && a->operands[i] != b->operands[i]) || strcmp(a->texts[i], b->texts[i]) != 0)
            return false;
    return true;
}

// `0 <= i` and `i <= N - 1` are one comparison of unsigned numbers.
static void join_checks(Function *kernel, Inst *second) {
    Inst *first = second->previous;
    while (first && (first->op == OP_SYM || first->op == OP_CONSTANT || first->op == OP_LE))
        first = first->previous;
    if (!first || first->op != OP_CHECK || !say_the_same(first, second)) return;
    const Inst *low = first->operands[0], *high = second->operands[0];
    if (low->op != OP_LE || high->op != OP_LE || low->operands[1] != high->operands[0]) return;
    Sym least = simplify_as_sym(kernel, low->operands[0]);
    Sym most = simplify_as_sym(kernel, high->operands[1]);
    if (!least || !most || !sym_is(least, 0)) return;
    Sym extent = sym_add_int(most, 1);
    Interval range = prove_bounds(first->facts, extent);
    if (range.low < 0 || range.high > INT64_MAX) return;
    Builder b = builder_before(kernel, second);
    b.facts = second->facts = first->facts;
    second->operands[0] = BUILD(&b, OP_LT, build_convert(&b, low->operands[1], DTYPE_U64),
                                build_convert(&b, build_sym(&b, extent), DTYPE_U64));
    inst_remove(first);
}

static void visit(Inst *inst, void *kernel) {
    if (inst->op == OP_FOR && !inst->parallel) carry_values(kernel, inst);
    if (inst->op == OP_CHECK && inst_loop(inst)) join_checks(kernel, inst);
}

void simplify_serial(Function *kernel) { block_walk(kernel->body, visit, kernel); }
