// Writes a reduction over small windows as the stencil that it is, so both get the same code:
//
//     sum(sliding_window_view(x, 3) * w, axis=1)   ->   x[:-2] * w[0] + x[1:-1] * w[1] + ...
//
// So too one over a point's coordinates or the like, which then fuses with what reads it.
#include "transform/simplify.h"

enum { MAX_STEPS = 48 }; // Instructions between a reduction and its windows, counting repeats.

static bool is_transparent(const Inst *value) {
    return value->op == OP_REINDEX || op_is_elementwise(value->op);
}

// Whether `value` is made of windows, element by element.
static bool has_windows(const Inst *value, int *steps) {
    if (value->op == OP_WINDOW) return true;
    if (!value->shape.rank || !is_transparent(value) || --*steps < 0) return false;
    bool found = false;
    for (int i = 0; i < value->operand_count; i++) found |= has_windows(value->operands[i], steps);
    return found;
}

// `value` read through `map`, with the map moved down to what its windows slide over. What is the
// same everywhere comes as a scalar.
static Inst *take(Builder *builder, Inst *value, IndexMap map) {
    if (!value->shape.rank) return value;
    if (value->op == OP_REINDEX)
        return take(builder, value->operands[0], index_map_compose(value->map, &map));
    if (value->op == OP_WINDOW && index_map_pass_window(&map, value->axis))
        return take(builder, value->operands[0], map);
    if (op_is_elementwise(value->op) && has_windows(value, &(int){MAX_STEPS})) {
        Inst copy = *value, *operands[MAX_OPERANDS];
        copy.operands = operands;
        copy.shape.rank = 0;
        for (int i = 0; i < value->operand_count; i++) {
            operands[i] = take(builder, value->operands[i], map);
            if (operands[i]->shape.rank) copy.shape = map.shape;
        }
        return build_inst(builder, &copy);
    }
    bool is_fixed = true;
    for (int d = 0; d < map.source_rank; d++) is_fixed &= map.source[d].axis < 0;
    if (is_fixed) map.shape.rank = 0;
    return build_reindex(builder, value, &map);
}

// The map to the terms numbered `number` of each of a reduction's results.
static IndexMap term_map(SymTable *syms, const Inst *reduction, int64_t number) {
    const Shape *shape = &reduction->operands[0]->shape;
    IndexMap map = index_map_identity(syms, shape);
    map.shape = reduction->shape;
    for (int d = shape->rank - 1, kept = map.shape.rank; d >= 0; d--) {
        if (!(reduction->axes >> d & 1)) {
            map.source[d].axis = --kept;
            continue;
        }
        int64_t extent = (int64_t)shape->extents[d]->constant;
        map.source[d] = (AxisMap){sym_constant(syms, number % extent), sym_constant(syms, 0), -1};
        number /= extent;
    }
    return map;
}

typedef struct Unroller {
    Function *kernel;
    const Tuning *tuning;
    int few;
} Unroller;

static void unroll(Inst *inst, void *context) {
    const Unroller *unroller = context;
    if ((inst->op != OP_REDUCE && inst->op != OP_DOT) || !inst->shape.rank) return;
    SymTable *syms = unroller->kernel->syms;
    Inst *value = inst->operands[0], *factor = inst->op == OP_DOT ? inst->operands[1] : NULL;
    Sym count = sym_constant(syms, 1);
    for (int d = 0; d < value->shape.rank; d++)
        if (inst->axes >> d & 1) count = sym_mul(count, value->shape.extents[d]);
    int64_t terms;
    int steps = MAX_STEPS;
    if (!sym_is_constant(count, &terms) || terms < 1 || terms > unroller->tuning->window_terms)
        return;
    bool found = has_windows(value, &steps);
    found |= factor && has_windows(factor, &steps);
    // Products of narrow integers are left for the instructions that take four at once.
    bool is_short =
        terms > 1 && terms <= unroller->few && (!factor || dtype_kind(inst->dtype) >= KIND_FLOAT);
    if ((!found && !is_short) || steps < 0) return;
    // Each product is made beside its addition, so that the two can fuse.
    if (!factor && value->op == OP_MUL) factor = value->operands[1], value = value->operands[0];

    Builder builder = builder_before(unroller->kernel, inst);
    Inst *total = NULL;
    for (int64_t number = 0; number < terms; number++) {
        IndexMap map = term_map(syms, inst, number);
        Inst *term = take(&builder, value, map);
        if (factor) term = BUILD(&builder, OP_MUL, term, take(&builder, factor, map));
        if (!total && inst->combine == OP_ADD) // A sum of -0.0 is 0.0.
            total = build_constant(&builder, inst->dtype, constant_integer(0));
        total = total ? BUILD(&builder, inst->combine, total, term) : term;
    }
    IndexMap whole = index_map_identity(syms, &total->shape);
    whole.shape = inst->shape;
    inst->op = OP_REINDEX;
    inst->map = arena_copy(builder.arena, &whole, sizeof whole);
    inst->operand_count = 1;
    inst->operands[0] = total;
}

void simplify_windows(Function *kernel, const Tuning *tuning, int few) {
    block_walk(kernel->body, unroll, &(Unroller){kernel, tuning, few});
}
