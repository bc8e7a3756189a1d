// Turns a loop with a plain body and independent iterations into whole-tensor statements: each
// value that changes from one iteration to the next gains a leading axis. Lowering can then tile
// and vectorize across iterations, so a loop over short rows, or over single elements, becomes as
// fast as the same thing written without a loop.
#include "analysis/analysis.h"
#include "transform/simplify.h"

// A longer body might not fuse back into one tile loop, and would then need storage for every row.
enum { MAX_STEPS = 12, MAX_INSTRUCTIONS = 400 };

// A plain loop is lifted only if it reaches each tensor that it updates through one view. Others
// may be independent too, and gain when they are long; but a short one, such as a row of a small
// elimination, runs several times slower as stages.
enum { MAX_ACCESSES = 1 };

typedef struct Lifter {
    Function *kernel;
    const Inst *loop;
    Map varying; // The instructions that depend on the counter.
    int steps, instructions;
} Lifter;

static bool varies(const Lifter *lifter, const Inst *inst) {
    return map_get(&lifter->varying, inst);
}

static bool shape_mentions(const Shape *shape, Sym counter) {
    for (int d = 0; d < shape->rank; d++)
        if (sym_mentions(shape->extents[d], counter)) return true;
    return false;
}

// How many source axes follow the counter: 0 or 1; or -1 if the map cannot take it as a new axis.
static int map_follows(const IndexMap *map, Sym counter) {
    int count = 0;
    for (const AxisMap *axis = map->source; axis < map->source + map->source_rank; axis++) {
        if (sym_mentions(axis->step, counter)) return -1;
        if (!sym_mentions(axis->start, counter)) continue;
        if (count++ || axis->axis >= 0 || !sym_coefficient(axis->start, counter)) return -1;
    }
    return shape_mentions(&map->shape, counter) ? -1 : count;
}

static int view_follows(const View *view, Sym counter) {
    const Frame *frame = view->frame;
    bool moves = sym_mentions(frame->offset, counter) || shape_mentions(&frame->shape, counter);
    for (int d = 0; d < frame->shape.rank; d++) moves |= sym_mentions(frame->strides[d], counter);
    return moves || view->map.shape.rank >= RANK_LIMIT ? -1 : map_follows(&view->map, counter);
}

// Whether an instruction varies, given whether an operand does; or -1 if it cannot be lifted.
static int inst_follows(const Inst *inst, Sym counter, bool inherits) {
    if (shape_mentions(&inst->shape, counter) || inst->shape.rank >= RANK_LIMIT) return -1;
    switch (inst->op) {
    case OP_SYM:
        return !sym_mentions(inst->sym, counter) ? 0 : sym_coefficient(inst->sym, counter) ? 1 : -1;
    case OP_LOAD: return view_follows(inst->view, counter);
    case OP_STORE: return view_follows(inst->view, counter) == 1 ? 1 : -1;
    case OP_REINDEX: {
        int own = map_follows(inst->map, counter);
        return own < 0 || (own && inherits) ? -1 : own || inherits;
    }
    case OP_GATHER:
    case OP_IF: return inherits ? -1 : 0;
    default: return op_info(inst->op)->op_class == CLASS_STATEMENT ? -1 : inherits;
    }
}

static bool survey(Lifter *lifter, const Block *block) {
    BLOCK_EACH (inst, block) {
        bool inherits = false;
        for (int i = 0; i < inst->operand_count; i++) inherits |= varies(lifter, inst->operands[i]);
        int follows = inst_follows(inst, lifter->loop->sym, inherits);
        lifter->steps += inst->op == OP_STORE || op_info(inst->op)->op_class == CLASS_REDUCTION;
        if (follows < 0 || lifter->steps > MAX_STEPS || ++lifter->instructions > MAX_INSTRUCTIONS)
            return false;
        if (follows) map_put(sym_arena(lifter->kernel->syms), &lifter->varying, inst, inst);
        if (inst->op == OP_IF && !(survey(lifter, inst->body) && survey(lifter, inst->otherwise)))
            return false;
    }
    return true;
}

static Shape lifted_shape(const Lifter *lifter, const Shape *shape) {
    Shape lifted = {shape->rank + 1, {lifter->loop->count}};
    for (int d = 0; d < shape->rank; d++) lifted.extents[d + 1] = shape->extents[d];
    return lifted;
}

// The map with a new first axis, which either a lifted source has too, or the counter stood for.
static IndexMap lifted_map(const Lifter *lifter, const IndexMap *map, bool source_is_lifted) {
    SymTable *syms = lifter->kernel->syms;
    Sym counter = lifter->loop->sym, zero = sym_constant(syms, 0);
    IndexMap lifted = {.shape = lifted_shape(lifter, &map->shape)};
    if (source_is_lifted)
        lifted.source[lifted.source_rank++] = (AxisMap){zero, sym_constant(syms, 1), 0};
    for (int d = 0; d < map->source_rank; d++) {
        AxisMap axis = map->source[d];
        if (axis.axis >= 0)
            axis.axis++;
        else if (sym_mentions(axis.start, counter))
            axis = (AxisMap){sym_substitute(axis.start, 1, &counter, &zero),
                             sym_coefficient(axis.start, counter), 0};
        lifted.source[lifted.source_rank++] = axis;
    }
    return lifted;
}

// Gives an operand, which had the shape `shape` or none, the lifted form of that shape.
static Inst *spread(Lifter *lifter, Builder *builder, Inst *operand, const Shape *shape) {
    bool lifted = varies(lifter, operand);
    if (operand->shape.rank == (lifted ? shape->rank + 1 : 0)) return operand;
    IndexMap map =
        lifted ? (IndexMap){.shape = *shape} : index_map_identity(lifter->kernel->syms, shape);
    map = lifted_map(lifter, &map, lifted);
    return build_reindex(builder, operand, &map);
}

static void lift_sym(Lifter *lifter, Builder *builder, Inst *inst) {
    Sym counter = lifter->loop->sym, zero = sym_constant(lifter->kernel->syms, 0);
    Inst *step = build_sym(builder, sym_coefficient(inst->sym, counter));
    Inst *operands[] = {BUILD(builder, OP_MUL, build_iota(builder, lifter->loop->count), step),
                        NULL};
    operands[1] = build_sym(builder, sym_substitute(inst->sym, 1, &counter, &zero));
    inst->op = OP_ADD;
    inst->operand_count = COUNT_OF(operands);
    inst->operands = (Inst **)arena_copy(builder->arena, (const void *)operands, sizeof operands);
}

// The shape that an instruction's operands had in the loop.
static Shape operand_shape(const Lifter *lifter, const Inst *inst) {
    if (inst->op == OP_STORE) return inst->view->map.shape;
    if (op_is_elementwise(inst->op)) return inst->shape;
    const Shape *first = &inst->operands[0]->shape;
    Shape shape = {0};
    for (int d = varies(lifter, inst->operands[0]); d < first->rank; d++)
        shape.extents[shape.rank++] = first->extents[d];
    return shape;
}

static void lift_inst(Inst *inst, void *context) {
    Lifter *lifter = context;
    if (!varies(lifter, inst)) return;
    Builder builder = builder_before(lifter->kernel, inst);
    if (inst->op == OP_REINDEX) {
        IndexMap map = lifted_map(lifter, inst->map, varies(lifter, inst->operands[0]));
        inst->map = arena_copy(builder.arena, &map, sizeof map);
    } else if (inst->operand_count) {
        Shape shape = operand_shape(lifter, inst);
        for (int i = 0; i < inst->operand_count; i++)
            inst->operands[i] = spread(lifter, &builder, inst->operands[i], &shape);
    }
    if (inst->op == OP_SYM) lift_sym(lifter, &builder, inst);
    if (inst->op == OP_LOAD || inst->op == OP_STORE)
        inst->view = MAKE(builder.arena, View, inst->view->frame,
                          lifted_map(lifter, &inst->view->map, false));
    if (op_info(inst->op)->op_class == CLASS_REDUCTION) inst->axes <<= 1, inst->axis++;
    if (inst->op != OP_STORE) inst->shape = lifted_shape(lifter, &inst->shape);
}

// Inner loops go first, and leave an `if` that an outer one can lift.
static void lift_block(Function *kernel, Independence *independence, Block *block) {
    BLOCK_EACH (inst, block) {
        if (inst_owns_blocks(inst)) lift_block(kernel, independence, inst->body);
        if (inst->op == OP_IF) lift_block(kernel, independence, inst->otherwise);
        Lifter lifter = {kernel, .loop = inst};
        if (inst->op != OP_FOR || !survey(&lifter, inst->body) ||
            (!inst->parallel && analysis_conflicts(independence, inst).count))
            continue;
        block_walk(inst->body, lift_inst, &lifter);
        // The checks before the loop vouch for its body only if it runs.
        Builder builder = builder_before(kernel, inst);
        Inst *zero = build_sym(&builder, sym_constant(kernel->syms, 0));
        Inst *guard =
            build_if(&builder, BUILD(&builder, OP_LT, zero, build_sym(&builder, inst->count)));
        for (Inst *moved; (moved = inst->body->first);) {
            inst_remove(moved);
            inst_insert(moved, guard->body, NULL);
        }
        inst_remove(inst);
    }
}

void simplify_lift(Function *kernel) {
    lift_block(kernel, &(Independence){kernel, MAX_ACCESSES}, kernel->body);
}
