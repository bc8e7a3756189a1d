// Each use of a `var` in an index binds a variable of its own. Once loads are forwarded, many of
// those turn out to be one value, or a polynomial, or the same throughout a loop. This says so,
// which lets checks leave the loop and its accesses be compared.
#include "transform/simplify.h"

// A chain of variables must not grow into a long polynomial.
enum { MAX_TERMS = 4 };

typedef struct Unifier {
    Function *kernel;
    Arena *arena;
    Map binds;  // By value: the latest `bind` of it that stays.
    Inst *root; // The outermost `for` around the walk, which is copied if anything is `known`.
    Map known;
    bool changed;
} Unifier;

// Whether the variable's range follows from the dtype that it came from, and not from a check.
static bool holds_anywhere(const Inst *bind) {
    const Inst *value = bind->operands[0];
    DType source = value->op == OP_CONVERT ? value->operands[0]->dtype : DTYPE_I64;
    if (dtype_kind(source) != KIND_INTEGER || source == DTYPE_U64) source = DTYPE_I64;
    Interval range = sym_range(bind->sym);
    return range.low <= constant_lowest(source).integer &&
           range.high >= constant_highest(source).integer;
}

static void hoist_bind(Unifier *u, Inst *bind) {
    Inst *outermost = NULL;
    for (Inst *owner = bind->block->owner; owner; owner = owner->block->owner) {
        const Block *home = bind->operands[0]->block;
        if (home->owner == owner || (home->owner && !block_contains(home, owner))) break;
        if (owner->op == OP_FOR) outermost = owner;
    }
    if (!outermost || !holds_anywhere(bind)) return;
    inst_move(bind, outermost->block, outermost);
    bind->facts = outermost->facts;
    u->changed = true;
}

// What the variable is known to equal, or NULL.
static Sym find_equal(Unifier *u, const Inst *bind) {
    const Inst *earlier = map_get(&u->binds, bind->operands[0]);
    Sym value = simplify_as_sym(u->kernel, bind->operands[0]);
    Rewriter known = sym_replacer(&u->known);
    if (value) value = known.apply(value, known.context);
    if (!value || sym_depth(value) || value->term_count > MAX_TERMS)
        value = earlier && block_contains(earlier->block, bind) ? earlier->sym : NULL;
    if (!value) return NULL;
    Interval range = prove_bounds(bind->facts, value), own = sym_range(bind->sym);
    return range.low >= own.low && range.high <= own.high ? value : NULL;
}

static void unify_bind(Unifier *u, Inst *bind) {
    Sym equal = u->root ? find_equal(u, bind) : NULL;
    if (equal) {
        map_put(u->arena, &u->known, sym_atom(bind->sym), equal);
        return;
    }
    hoist_bind(u, bind);
    map_put(u->arena, &u->binds, bind->operands[0], bind);
}

static void rewrite_root(Unifier *u) {
    Inst *root = u->root;
    u->root = NULL;
    if (!u->known.count) return;
    Builder builder = builder_before(u->kernel, root);
    Rewriter known = sym_replacer(&u->known);
    Inst *copy = build_part(&builder, root, sym_constant(u->kernel->syms, 0), root->count, &known,
                            &(Map){0});
    copy->part = root->part;
    simplify_decide(u->kernel, copy->body);
    inst_remove(root);
    u->known = (Map){0};
    u->changed = true;
}

static void unify_block(Unifier *u, const Block *block) {
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        if (inst->op == OP_BIND) unify_bind(u, inst);
        if (!inst_owns_blocks(inst)) continue;
        if (inst->op == OP_FOR && !u->root) u->root = inst;
        unify_block(u, inst->body);
        if (inst->op == OP_IF) unify_block(u, inst->otherwise);
        if (inst == u->root) rewrite_root(u);
    }
}

bool simplify_variables(Arena *arena, Function *kernel) {
    Unifier u = {kernel, arena};
    unify_block(&u, kernel->body);
    return u.changed;
}
