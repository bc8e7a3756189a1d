// Moves checks out of a nest of `for` loops. A check that is monotone in each loop variable holds
// everywhere if it holds at the corners of the nest, so the nest becomes
//
//     if not (the checks hold at every corner) { the nest with nothing in it but the checks }
//     the nest without them
//
// The replay runs only on the way to an error, and finds the very one that the program would have:
// the same check, in the same iteration, with the same values in its message. That needs all of a
// nest's checks to move together. Where they cannot, only invariant ones at its start do.
//
// At a corner a Sym may not fit in i64, if a check before it fails; the test is then false anyway.
#include "transform/simplify.h"

enum { MAX_LOOPS = 4, MAX_DEPTH = 6 };

typedef struct Hoister {
    Builder builder;
    Inst *root;             // The outermost loop of the nest.
    Inst *loops[MAX_LOOPS]; // Around the current instruction, from `root` inward.
    int depth;
    LIST(Inst *) checks;                // Those that will move, in order.
    Sym from[MAX_LOOPS], to[MAX_LOOPS]; // For the variables of `loops`.
    // What `inspect_atom` found: a bit for each of `loops`, and anything that cannot move.
    unsigned mentioned;
    bool pinned;
} Hoister;

static void inspect_atom(const Atom *atom, void *context) {
    Hoister *hoister = context;
    if (atom->kind == ATOM_DIV) {
        // Before the loop, nothing has yet checked that a divisor is not negative.
        Interval divisor = prove_bounds(hoister->root->facts, atom->right);
        hoister->pinned |= divisor.low < 0 || divisor.high > INT64_MAX;
    }
    if (atom->kind != ATOM_VARIABLE) return;
    for (int i = 0; i < hoister->depth; i++) {
        if (hoister->loops[i]->sym != atom->self) continue;
        hoister->mentioned |= 1U << i;
        return;
    }
    hoister->pinned |= block_contains(hoister->root->body, atom->origin);
}

static void inspect_value(Hoister *hoister, const Inst *value, int depth) {
    if (!block_contains(hoister->root->body, value)) return;
    if (value->op == OP_SYM) {
        sym_visit(value->sym, inspect_atom, hoister);
    } else if (op_info(value->op)->op_class == CLASS_PRIMITIVE && depth < MAX_DEPTH) {
        for (int i = 0; i < value->operand_count; i++)
            inspect_value(hoister, value->operands[i], depth + 1);
    } else if (value->op != OP_CONSTANT && value->op != OP_PARAMETER) {
        hoister->pinned = true;
    }
}

// Whether a scalar can be computed outside the nest, given the loop variables in `mentioned`.
static bool can_move(Hoister *hoister, const Inst *value) {
    hoister->mentioned = 0;
    hoister->pinned = false;
    inspect_value(hoister, value, 0);
    return !hoister->pinned;
}

enum { RISES = 1, FALLS = 2, WANDERS = RISES | FALLS };

// Which ways `a` may go as `variable` grows.
static int trend(Sym a, Sym variable, int depth) {
    int all = 0;
    for (const Term *term = a->terms; term < a->terms + a->term_count; term++) {
        Interval scale = interval_of(term->coefficient);
        const Atom *moving = NULL;
        for (int i = 0; i < term->degree; i++) {
            Sym factor = term->factors[i]->self;
            if (!sym_mentions(factor, variable))
                scale = interval_mul(scale, sym_range(factor));
            else if (moving || depth == MAX_DEPTH)
                return WANDERS;
            else
                moving = term->factors[i];
        }
        if (!moving) continue;
        int own = RISES;
        if (moving->kind != ATOM_VARIABLE) {
            int right = trend(moving->right, variable, depth + 1);
            if (moving->kind == ATOM_PRODUCT || (moving->kind == ATOM_DIV && right)) return WANDERS;
            own = trend(moving->left, variable, depth + 1) | right;
        }
        if (scale.high > 0) all |= own;
        if (scale.low < 0) all |= (own & RISES ? FALLS : 0) | (own & FALLS ? RISES : 0);
    }
    return all;
}

// Whether a condition that holds at the corners holds between them.
static bool is_monotone(Hoister *hoister, const Inst *condition) {
    if (!can_move(hoister, condition)) return false;
    if (!hoister->mentioned) return true;
    Inst *const *operands = condition->operands;
    if (condition->op == OP_AND)
        return is_monotone(hoister, operands[0]) && is_monotone(hoister, operands[1]);
    static Sym (*const tested[OP_COUNT])(Sym, Sym) = {
        [OP_LE] = sym_sub,       [OP_LT] = sym_sub,       [OP_EQ] = sym_sub,
        [OP_ADD_FITS] = sym_add, [OP_SUB_FITS] = sym_sub, [OP_MUL_FITS] = sym_mul,
    };
    if (!tested[condition->op]) return false;
    const Function *kernel = hoister->builder.function;
    Sym a = simplify_as_sym(kernel, operands[0]), b = simplify_as_sym(kernel, operands[1]);
    if (!a || !b) return false;
    Sym quantity = tested[condition->op](a, b);
    for (int i = 0; i < hoister->depth; i++) {
        Sym variable = hoister->loops[i]->sym;
        if (!sym_coefficient(quantity, variable) && trend(quantity, variable, 0) == WANDERS)
            return false;
    }
    return true;
}

static bool can_hoist(Hoister *hoister, const Inst *check) {
    for (int i = 1; i < check->operand_count; i++)
        if (!can_move(hoister, check->operands[i])) return false;
    return is_monotone(hoister, check->operands[0]);
}

// Whether anything in `inst` could show that a check ran early: another check, a `print`, or a jump
// in `loop`.
static bool is_barrier(const Inst *inst, const Inst *loop) {
    if (inst->op == OP_CHECK || inst->op == OP_PRINT) return true;
    if (inst_is_jump(inst)) return inst_loop(inst) == loop;
    if (!inst_owns_blocks(inst)) return false;
    for (int i = 0; i <= (inst->op == OP_IF); i++)
        BLOCK_EACH (inner, i ? inst->otherwise : inst->body)
            if (is_barrier(inner, loop)) return true;
    return false;
}

// Collects the checks of `loop`, and returns whether all of them can move.
static bool collect_all(Hoister *hoister, Inst *loop) {
    hoister->mentioned = 0;
    hoister->pinned = false;
    if (loop != hoister->root) sym_visit(loop->count, inspect_atom, hoister);
    if (hoister->mentioned || hoister->pinned || hoister->depth == MAX_LOOPS) return false;
    hoister->loops[hoister->depth++] = loop;
    BLOCK_EACH (inst, loop->body) {
        if (!is_barrier(inst, loop)) continue;
        if (inst->op == OP_CHECK && can_hoist(hoister, inst))
            LIST_PUSH(hoister->builder.arena, hoister->checks, inst);
        else if (inst->op != OP_FOR || !collect_all(hoister, inst))
            return false;
    }
    hoister->depth--;
    return true;
}

static void collect_leading(Hoister *hoister) {
    hoister->checks.count = 0;
    hoister->loops[0] = hoister->root;
    hoister->depth = 1;
    BLOCK_EACH (inst, hoister->root->body) {
        if (!is_barrier(inst, hoister->root)) continue;
        if (inst->op != OP_CHECK || !can_hoist(hoister, inst) ||
            !can_move(hoister, inst->operands[0]) || hoister->mentioned)
            return;
        LIST_PUSH(hoister->builder.arena, hoister->checks, inst);
    }
}

// Builds a scalar again, with the loop variables replaced.
static Inst *rebuild(Hoister *hoister, Inst *value) {
    if (!block_contains(hoister->root->body, value)) return value;
    Builder *builder = &hoister->builder;
    if (value->op == OP_SYM)
        return build_sym(builder,
                         sym_substitute(value->sym, hoister->depth, hoister->from, hoister->to));
    Inst copy = *value;
    copy.operands = NEW_ARRAY(builder->arena, Inst *, value->operand_count + 1);
    for (int i = 0; i < value->operand_count; i++)
        copy.operands[i] = rebuild(hoister, value->operands[i]);
    return build_inst(builder, &copy);
}

// Sets `loops` and `from` for a check.
static void locate(Hoister *hoister, const Inst *check) {
    hoister->depth = 1;
    for (const Inst *loop = check->block->owner; loop != hoister->root; loop = loop->block->owner)
        hoister->depth++;
    Inst *loop = check->block->owner;
    for (int i = hoister->depth - 1; i >= 0; i--, loop = loop->block->owner) {
        hoister->loops[i] = loop;
        hoister->from[i] = loop->sym;
    }
}

// Whether `check` passes at each corner of the loops around it, none of which is empty.
static Inst *test_corners(Hoister *hoister, Inst *all, const Inst *check) {
    Builder *builder = &hoister->builder;
    Sym zero = sym_constant(builder->function->syms, 0);
    locate(hoister, check);
    for (int i = 0; i < hoister->depth; i++) {
        Inst *count = build_sym(builder, hoister->loops[i]->count);
        all = BUILD(builder, OP_AND, all, BUILD(builder, OP_LT, build_sym(builder, zero), count));
    }
    (void)can_move(hoister, check->operands[0]);
    for (unsigned corner = 0; corner <= hoister->mentioned; corner++) {
        if (corner & ~hoister->mentioned) continue;
        for (int i = 0; i < hoister->depth; i++)
            hoister->to[i] = corner >> i & 1 ? sym_add_int(hoister->loops[i]->count, -1) : zero;
        all = BUILD(builder, OP_AND, all, rebuild(hoister, check->operands[0]));
    }
    return all;
}

// Moves the checks into copies of their loops, made in the builder's block.
static void build_replay(Hoister *hoister) {
    Builder *builder = &hoister->builder;
    Block *outside = builder->block;
    Map copies = {0};
    LIST_EACH (each, hoister->checks) {
        Inst *check = *each;
        locate(hoister, check);
        builder->block = outside;
        for (int i = 0; i < hoister->depth; i++) {
            const Inst *loop = hoister->loops[i];
            Inst *copy = map_get(&copies, loop);
            if (!copy) copy = build_for(builder, sym_atom(loop->sym)->name, loop->count, false);
            map_put(builder->arena, &copies, loop, copy);
            hoister->to[i] = copy->sym;
            builder->block = copy->body;
        }
        for (int i = 0; i < check->operand_count; i++)
            check->operands[i] = rebuild(hoister, check->operands[i]);
        inst_move(check, builder->block, NULL);
        check->facts = builder->facts;
        check->interior = true;
    }
}

static void hoist_from(Inst *loop, void *kernel) {
    if (loop->op != OP_FOR || loop->interior) return;
    // A replay between two `parallel for`s would keep them from sharing out one iteration space.
    const Inst *owner = loop->block->owner;
    if (loop->parallel && !loop->next && owner && owner->op == OP_FOR && owner->parallel) return;
    Hoister hoister = {builder_before(kernel, loop), loop};
    if (!collect_all(&hoister, loop)) collect_leading(&hoister);
    if (hoister.checks.count == 0) return;
    Builder *builder = &hoister.builder;
    builder->interior = true;
    Inst *all = build_constant(builder, DTYPE_BOOL, constant_bool(true));
    LIST_EACH (check, hoister.checks) all = test_corners(&hoister, all, *check);
    builder->block = build_if(builder, BUILD(builder, OP_NOT, all))->body;
    builder->before = NULL;
    build_replay(&hoister);
}

Inst *simplify_corners(Builder *builder, Inst *root, const Inst *check) {
    Hoister hoister = {*builder, root};
    int depth = 0;
    for (const Inst *loop = check; loop != root;) {
        loop = loop->block->owner;
        if (loop->op != OP_FOR || ++depth > MAX_LOOPS) return NULL;
        if (loop != root) sym_visit(loop->count, inspect_atom, &hoister);
    }
    locate(&hoister, check);
    if (hoister.pinned || !is_monotone(&hoister, check->operands[0])) return NULL;
    return test_corners(&hoister, build_constant(builder, DTYPE_BOOL, constant_bool(true)), check);
}

bool simplify_is_replay(const Inst *inst) {
    const Inst *first = inst->op == OP_IF ? inst->body->first : NULL;
    return first && inst->interior && first->interior && first->op == OP_FOR;
}

void simplify_hoist(Function *kernel) { block_walk(kernel->body, hoist_from, kernel); }

// ---- Guards

// An `if` with no `else`, which does not end in a jump.
static bool is_guard(const Inst *inst) {
    return inst && inst->op == OP_IF && !inst->otherwise->first && inst->body->last &&
           !inst_is_jump(inst->body->last);
}

// Takes a guard out of a loop that holds nothing else.
static void lift_guard(Function *kernel, Inst *loop) {
    Inst *guard = loop->body->last;
    Hoister hoister = {builder_before(kernel, loop), loop, {loop}, .depth = 1};
    if (loop->parallel || !guard || !is_guard(guard)) return;
    for (const Inst *inst = loop->body->first; inst != guard; inst = inst->next)
        if (inst->shape.rank || !can_move(&hoister, inst) || hoister.mentioned) return;
    block_move(loop->body, loop->block, loop);
    guard->facts = loop->facts;
    block_move(guard->body, loop->body, NULL);
    inst_move(loop, guard->body, NULL);
}

static void gather_guards(Function *kernel, Block *block) {
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        if (!inst_owns_blocks(inst)) continue;
        while (is_guard(inst) && is_guard(next) && inst->operands[0] == next->operands[0]) {
            block_move(next->body, inst->body, NULL);
            inst_remove(next);
            next = inst->next;
        }
        gather_guards(kernel, inst->body);
        if (inst->op == OP_IF) gather_guards(kernel, inst->otherwise);
        if (inst->op == OP_FOR) lift_guard(kernel, inst);
    }
}

void simplify_guards(Function *kernel) { gather_guards(kernel, kernel->body); }
