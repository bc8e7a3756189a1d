// Translates the values and the control flow of a nest. Loops vanish into axes. A branch that
// differs between iterations becomes a mask, and both of its sides are computed, so they must be
// short and safe to run.
#include "transform/simplify_lift.h"

// ---- Values

Lifted lift_operand(const Lifter *lifter, Inst *value) {
    if (!outline_entry(lifter->outline, value)) return (Lifted){value};
    const Lifted *known = map_get(&lifter->values, value);
    return known ? *known : (Lifted){0};
}

void lift_remember(Lifter *lifter, Map *map, const void *key, Lifted value) {
    Arena *arena = lifter->builder.arena;
    map_put(arena, map, key, arena_copy(arena, &value, sizeof value));
}

static bool has_room(LoopSet loops, const Shape *own) {
    return !loops || __builtin_popcount(loops) + own->rank <= RANK_LIMIT;
}

Shape lift_shape(const Lifter *lifter, LoopSet loops, const Shape *own) {
    Shape shape = {0};
    LOOPS_EACH(loop, loops) shape.extents[shape.rank++] = lifter->extents[loop];
    for (int d = 0; d < own->rank; d++) shape.extents[shape.rank++] = own->extents[d];
    return shape;
}

Shape lift_own_shape(Lifted value) {
    Shape own = {0};
    for (int d = __builtin_popcount(value.loops); d < value.inst->shape.rank; d++)
        own.extents[own.rank++] = value.inst->shape.extents[d];
    return own;
}

static int axis_of(int loop, LoopSet loops) {
    return __builtin_popcount(loops & (LOOP_BIT(loop) - 1));
}

Inst *lift_spread(Lifter *lifter, Lifted value, LoopSet loops, const Shape *own) {
    if (!value.inst || !has_room(loops, own)) return NULL;
    IndexMap map = index_map_identity(lifter->outline->kernel->syms, &value.inst->shape);
    map.shape = lift_shape(lifter, loops, own);
    if (map.shape.rank == map.source_rank) return value.inst;
    int d = 0;
    LOOPS_EACH(loop, value.loops) map.source[d++].axis = axis_of(loop, loops);
    for (; d < map.source_rank; d++) map.source[d].axis = d + map.shape.rank - map.source_rank;
    return build_reindex(&lifter->builder, value.inst, &map);
}

// Brings values to one shape, except that scalars stay so if `keeps_scalars`. Returns whether it
// could.
static bool align(Lifter *lifter, int count, const Lifted *values, bool keeps_scalars,
                  Inst **aligned, LoopSet *loops) {
    Shape own = {0};
    for (int i = 0; i < count; i++) {
        if (!values[i].inst) return false;
        *loops |= values[i].loops;
        if (!own.rank) own = lift_own_shape(values[i]);
    }
    for (int i = 0; i < count; i++) {
        bool stays = keeps_scalars && !values[i].inst->shape.rank;
        aligned[i] = stays ? values[i].inst : lift_spread(lifter, values[i], *loops, &own);
        if (!aligned[i]) return false;
    }
    return true;
}

Lifted lift_apply(Lifter *lifter, Op op, const Lifted operands[MAX_APPLIED]) {
    Inst *aligned[MAX_APPLIED];
    int count = op_info(op)->operands < MAX_APPLIED ? op_info(op)->operands : MAX_APPLIED;
    LoopSet loops = 0;
    if (!align(lifter, count, operands, true, aligned, &loops)) return (Lifted){0};
    return (Lifted){build_elementwise(&lifter->builder, op, aligned), loops};
}

Lifted lift_convert(Lifter *lifter, Lifted value, DType dtype) {
    if (value.inst) value.inst = build_convert(&lifter->builder, value.inst, dtype);
    return value;
}

Lifted lift_constant(Lifter *lifter, DType dtype, Constant value) {
    return (Lifted){build_constant(&lifter->builder, dtype, value)};
}

Lifted lift_reduce(Lifter *lifter, Op combine, Lifted value, LoopSet loops) {
    if (!value.inst || !loops) return value;
    Shape own = lift_own_shape(value);
    LoopSet all = value.loops | loops;
    Inst *terms = lift_spread(lifter, value, all, &own);
    if (!terms) return (Lifted){0};
    unsigned axes = 0;
    LOOPS_EACH(loop, loops) axes |= 1U << axis_of(loop, all);
    Builder *builder = &lifter->builder;
    bool joins = terms->op == OP_REDUCE || terms->op == OP_DOT;
    if (!joins || terms->combine != combine || terms->block != builder->block)
        return (Lifted){build_reduce(builder, combine, terms, axes), all & ~loops};

    // A sum of sums is one sum, with nothing stored in between.
    unsigned joined = terms->axes;
    for (int d = 0, kept = 0; d < terms->operands[0]->shape.rank; d++)
        if (!(terms->axes >> d & 1)) joined |= (axes >> kept++ & 1) << d;
    return (Lifted){terms->op == OP_DOT
                        ? build_dot(builder, terms->operands[0], terms->operands[1], joined)
                        : build_reduce(builder, combine, terms->operands[0], joined),
                    all & ~loops};
}

// The instruction's shape in the translation's variables. Where no check vouches for its extents,
// they must be constants.
static bool restate_shape(Lifter *lifter, const Shape *shape, Shape *own) {
    *own = *shape;
    for (int d = 0; d < shape->rank; d++) {
        own->extents[d] = lift_invariant(lifter, shape->extents[d]);
        if (!own->extents[d] || (lifter->speculation && own->extents[d]->term_count)) return false;
    }
    return !lifter->mask.inst || lift_is_few(lifter->outline, own);
}

// An operation that does to each iteration's part of its operands what it did to the whole.
static Lifted lift_operation(Lifter *lifter, const Inst *inst, const Shape *own) {
    Lifted operands[MAX_OPERANDS] = {0};
    Inst *aligned[MAX_OPERANDS], copy = *inst;
    for (int i = 0; i < inst->operand_count; i++)
        operands[i] = lift_operand(lifter, inst->operands[i]);
    int first = inst->op == OP_GATHER;
    LoopSet loops = 0;
    if (!align(lifter, inst->operand_count - first, operands + first, op_is_elementwise(inst->op),
               aligned + first, &loops) ||
        !has_room(loops, own))
        return (Lifted){0};
    if (inst->op == OP_GATHER) {
        aligned[0] = operands[0].inst;
        if (!aligned[0] || operands[0].loops || (loops && inst->axis) || lifter->speculation ||
            (aligned[0]->op == OP_LOAD &&
             map_get(&lifter->outline->written, aligned[0]->view->frame->storage)))
            return (Lifted){0};
    }
    copy.operands = aligned;
    copy.shape = lift_shape(lifter, loops, own);
    if (op_info(inst->op)->op_class == CLASS_REDUCTION || inst->op == OP_WINDOW) {
        copy.axes <<= __builtin_popcount(loops);
        copy.axis += __builtin_popcount(loops);
    }
    Inst *made = build_inst(&lifter->builder, &copy);
    made->interior = inst->interior;
    return (Lifted){made, loops};
}

static Lifted lift_extend(Lifter *lifter, const Inst *inst, const Shape *own) {
    Lifted value = lift_operand(lifter, inst->operands[0]);
    Lifted fill = lift_operand(lifter, inst->operands[1]);
    Sym before = lift_invariant(lifter, inst->before);
    if (!value.inst || !fill.inst || !before || lifter->speculation) return (Lifted){0};
    LoopSet loops = value.loops | fill.loops;
    Shape narrow = lift_own_shape(value);
    Inst *source = lift_spread(lifter, value, loops, &narrow);
    Inst *rest = fill.inst->shape.rank ? lift_spread(lifter, fill, loops, own) : fill.inst;
    if (!source || !rest) return (Lifted){0};
    return (Lifted){build_extend(&lifter->builder, source, inst->axis + __builtin_popcount(loops),
                                 before, own->extents[inst->axis], inst->border, rest),
                    loops};
}

static Lifted lift_value(Lifter *lifter, const Inst *inst) {
    Shape own;
    if (!restate_shape(lifter, &inst->shape, &own)) return (Lifted){0};
    switch (inst->op) {
    case OP_SYM: return lift_integer(lifter, inst->sym);
    case OP_LOAD: return lift_load(lifter, inst->view);
    case OP_REINDEX:
        return lift_reindex(lifter, lift_operand(lifter, inst->operands[0]), inst->map);
    case OP_EXTEND: return lift_extend(lifter, inst, &own);
    default: return lift_operation(lifter, inst, &own);
    }
}

static void lift_bind(Lifter *lifter, const Inst *bind) {
    const Atom *atom = sym_atom(bind->sym);
    // Its range may hold only where the program would have come to it.
    Lifted value = lifter->speculation ? (Lifted){0} : lift_operand(lifter, bind->operands[0]);
    if (value.inst && !value.loops)
        map_put(lifter->builder.arena, &lifter->replacements, atom,
                build_bind(&lifter->builder, value.inst, atom->name, atom->low, atom->high));
    else
        lift_remember(lifter, &lifter->variables, atom, value);
}

// ---- Tests

static void make_tests(Lifter *lifter) {
    if (!lifter->untested) return;
    Inst *test = build_if(&lifter->builder, lifter->untested);
    if (!lifter->first_test) lifter->first_test = test;
    lifter->builder.block = test->body;
    lifter->untested = NULL, lifter->untested_corners = false;
}

static void require(Lifter *lifter, Inst *condition) {
    lifter->untested =
        lifter->untested ? BUILD(&lifter->builder, OP_AND, lifter->untested, condition) : condition;
}

// Whether a comparison of integers with a bound holds throughout, as a comparison of their extreme.
// That is found before they are widened, and so with more of them in a vector.
static Inst *compare_extreme(Lifter *lifter, const Inst *test) {
    if (test->op != OP_LE && test->op != OP_LT) return NULL;
    int side = !test->operands[0]->shape.rank;
    const Inst *wide = test->operands[side];
    if (test->operands[!side]->shape.rank || wide->op != OP_CONVERT || wide->dtype != DTYPE_I64)
        return NULL;
    Inst *narrow = wide->operands[0], *operands[] = {test->operands[0], test->operands[1]};
    if (dtype_kind(narrow->dtype) != KIND_INTEGER || narrow->dtype == DTYPE_U64) return NULL;
    Builder *builder = &lifter->builder;
    Inst *extreme =
        build_reduce(builder, side ? OP_MINIMUM : OP_MAXIMUM, narrow, shape_axes(&narrow->shape));
    operands[side] = build_convert(builder, extreme, DTYPE_I64);
    return build_elementwise(builder, test->op, operands);
}

static bool require_throughout(Lifter *lifter, Lifted condition) {
    if (lifter->mask.inst)
        condition = LIFT(lifter, OP_OR, LIFT(lifter, OP_NOT, lifter->mask), condition);
    if (!condition.inst) return false;
    LOOPS_EACH(loop, condition.loops)
    lifter->tests_each |= !outline_entry(lifter->outline, lifter->outline->loops[loop])->has_loops;
    // The tests so far may show at once that a very long loop fails.
    if (condition.loops && lifter->untested && lifter->untested_corners) make_tests(lifter);
    Inst *all = condition.loops ? compare_extreme(lifter, condition.inst) : NULL;
    require(lifter, all ? all : lift_reduce(lifter, OP_AND, condition, condition.loops).inst);
    return lifter->needs_original = true;
}

static bool require_check(Lifter *lifter, const Inst *check) {
    Inst *corners = lifter->speculation
                        ? NULL
                        : simplify_corners(&lifter->builder, lifter->outline->root, check);
    if (!corners)
        return !lifter->mask_unknown &&
               require_throughout(lifter, lift_operand(lifter, check->operands[0]));
    require(lifter, corners);
    return lifter->untested_corners = lifter->needs_original = true;
}

// Whether the tests depend on any of the nest's values.
static bool tests_values(const Lifter *lifter) {
    return lifter->outline->checks || lifter->outline->binds;
}

// Whether it is safe to compute before the checks above it have been tested.
static bool is_harmless(const Inst *inst) {
    return inst->op == OP_CHECK || inst->op == OP_SYM || inst->op == OP_CONSTANT ||
           inst->op == OP_PARAMETER || op_is_elementwise(inst->op);
}

// ---- Control flow

static bool lift_from(Lifter *lifter, Inst *inst);

static void open_private(Lifter *lifter, const Storage *storage) {
    Arena *arena = lifter->builder.arena;
    map_put(arena, &lifter->privates, storage,
            MAKE(arena, Private, lifter->open, .mask = lifter->mask.inst));
}

static bool lift_loop(Lifter *lifter, const Inst *loop, Sym extent) {
    const Outline *outline = lifter->outline;
    Builder *builder = &lifter->builder;
    if (!extent) return false;
    Sym zero = sym_constant(extent->table, 0);
    if (!lifter->guarded && prove_le(outline->root->facts, zero, extent) != ANSWER_YES)
        return false;
    Shape shape = {1, {extent}};
    if (lifter->mask.inst && (lifter->mask.loops || !lifter->testing) &&
        (extent->term_count || !lift_is_few(outline, &shape)))
        return false;
    if (lifter->testing && prove_lt(outline->root->facts, zero, extent) != ANSWER_YES) {
        require(lifter,
                BUILD(builder, OP_LT, build_sym(builder, zero), build_sym(builder, extent)));
        lifter->needs_original |= outline_entry(outline, loop)->stores < outline->stores;
    }
    int number = outline_number(outline, loop);
    lifter->extents[number] = extent;
    if (outline->backward & LOOP_BIT(number)) {
        const Atom *counter = sym_atom(loop->sym);
        Sym forward = map_get(&lifter->replacements, counter);
        Sym from_end = sym_sub(sym_add_int(extent, -1), loop->sym);
        map_put(builder->arena, &lifter->replacements, counter,
                sym_substitute(forward ? forward : loop->sym, 1, &loop->sym, &from_end));
    }
    lifter->open |= LOOP_BIT(number);
    LIST_EACH (storage, outline_entry(outline, loop)->borrowed) open_private(lifter, *storage);
    bool lifted = lift_from(lifter, loop->body->first);
    lifter->open &= ~LOOP_BIT(number);
    return lifted;
}

// An `if` that all iterations take alike can stay one, unless a private value must leave it.
static bool can_stay(const Lifter *lifter, const Inst *branch) {
    LIST_EACH (each, lifter->outline->insts) {
        const Inst *inst = *each;
        if (inst->op == OP_STORE && map_get(&lifter->privates, inst_storage(inst)) &&
            (block_contains(branch->body, inst) || block_contains(branch->otherwise, inst)))
            return false;
    }
    return true;
}

static bool skips_rest(const Inst *branch) {
    return branch->body->last && branch->body->last->op == OP_CONTINUE;
}

static bool lift_branch(Lifter *lifter, Inst *branch) {
    Lifted condition = lift_operand(lifter, branch->operands[0]), mask = lifter->mask;
    if (simplify_is_replay(branch))
        return !lifter->testing || require_throughout(lifter, LIFT(lifter, OP_NOT, condition));
    if (!lifter->testing && lift_is_contest(lifter, branch)) return lift_contest(lifter, branch);
    if (!condition.inst && !lifter->testing) return false;
    bool stays =
        !lifter->testing && !condition.loops && !skips_rest(branch) && can_stay(lifter, branch);
    Inst *kept = stays ? build_if(&lifter->builder, condition.inst) : NULL;
    const Inst *speculation = lifter->speculation;
    bool lifted = true, unknown = lifter->mask_unknown;
    if (!kept && !speculation) lifter->speculation = branch;
    for (int side = 0; side < 2 && lifted; side++) {
        if (kept) {
            lifter->builder.block = side ? kept->otherwise : kept->body;
        } else {
            Lifted taken = side ? LIFT(lifter, OP_NOT, condition) : condition;
            lifter->mask = mask.inst ? LIFT(lifter, OP_AND, mask, taken) : taken;
            lifter->mask_unknown = unknown || !lifter->mask.inst;
        }
        lifted = lift_from(lifter, (side ? branch->otherwise : branch->body)->first) &&
                 (!side || !skips_rest(branch) || lift_from(lifter, branch->next));
    }
    if (kept) lifter->builder.block = kept->block;
    lifter->mask = mask, lifter->mask_unknown = unknown, lifter->speculation = speculation;
    return lifted;
}

static bool lift_statement(Lifter *lifter, Inst *inst) {
    switch (inst->op) {
    case OP_ALLOCATE: open_private(lifter, inst->storage); return true;
    case OP_BIND: lift_bind(lifter, inst); return true;
    case OP_CHECK: return !lifter->testing || require_check(lifter, inst);
    case OP_FOR: return lift_loop(lifter, inst, lift_invariant(lifter, inst->count));
    case OP_IF: return lift_branch(lifter, inst);
    case OP_STORE: return lift_store(lifter, inst);
    default: return true;
    }
}

// Translates `inst` and the rest of its block.
static bool lift_from(Lifter *lifter, Inst *inst) {
    for (; inst; inst = inst->next) {
        const Inst *vouched = lifter->speculation ? lifter->speculation : inst;
        lifter->builder.facts = (lifter->testing ? lifter->outline->root : vouched)->facts;
        if (lifter->lead && !lifter->testing)
            lifter->builder.facts = facts_add_le(
                lifter->builder.facts, sym_constant(lifter->lead->table, 0), lifter->lead);
        lifter->builder.span = inst->span;
        if (lifter->testing && tests_values(lifter) && !is_harmless(inst)) make_tests(lifter);
        if (inst_is_statement(inst)) {
            if (!lift_statement(lifter, inst)) return false;
            if (inst->op == OP_IF && skips_rest(inst)) break;
        } else if (!lifter->testing || tests_values(lifter)) {
            lift_remember(lifter, &lifter->values, inst, lift_value(lifter, inst));
        }
    }
    return true;
}

bool lift_walk(Lifter *lifter, const Piece *piece) {
    const Inst *root = lifter->outline->root;
    lifter->values = lifter->variables = lifter->replacements = lifter->privates = (Map){0};
    lifter->accumulators = lifter->claims = (Map){0};
    lifter->rename = sym_replacer(&lifter->replacements);
    lifter->speculation = lifter->guarded ? NULL : root;
    if (piece)
        map_put(lifter->builder.arena, &lifter->replacements, sym_atom(root->sym),
                sym_add(piece->start, root->sym));
    if (!lift_loop(lifter, root, piece ? piece->extent : root->count)) return false;
    make_tests(lifter);
    return true;
}
