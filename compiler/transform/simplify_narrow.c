// Sums of integers are 64 bits wide, which takes twice the vectors and has no dot instructions.
// One walk finds the range of every value. A 64-bit tensor that is made of narrower ones, and stays
// within i32, gets a *twin*: the same value, computed in i32. Sums that fit, and conversions, then
// take the twins, and whichever of each pair is not used is dead.
//
//     f32(sum(i64(a) * i64(b)))    becomes    f32(sum(i32(a) * i32(b)))
#include "transform/simplify.h"

typedef struct Narrower {
    Function *kernel;
    Builder builder;
    Interval *ranges; // By id, for the instructions that there were at first,
    Inst **twins;     // as is this.
    bool changed;
} Narrower;

static bool is_wide(const Inst *value) {
    return value->dtype == DTYPE_I64 || value->dtype == DTYPE_U64;
}

static bool is_sum(const Inst *inst) {
    return inst->op == OP_DOT || (inst->op == OP_REDUCE && inst->combine == OP_ADD);
}

// The operands whose elements go into the result: all but a gather's indices.
static int count_inputs(const Inst *inst) {
    return inst->op == OP_GATHER ? 1 : inst->operand_count;
}

static Interval range_of_sum(const Narrower *narrower, const Inst *sum, const Interval *operands) {
    const Shape *all = &sum->operands[0]->shape;
    Shape summed = {0};
    for (int axis = 0; axis < all->rank; axis++)
        if (sum->axes >> axis & 1) summed.extents[summed.rank++] = all->extents[axis];
    Int128 terms = prove_high(sum->facts, shape_size(narrower->kernel->syms, &summed));
    Interval term = sum->op == OP_DOT ? op_range(OP_MUL, sum->dtype, operands) : operands[0];
    return interval_mul(term, (Interval){0, terms});
}

static Interval range_of(const Narrower *narrower, const Inst *inst) {
    Interval operands[3] = {0};
    if (dtype_kind(inst->dtype) != KIND_INTEGER || count_inputs(inst) > COUNT_OF(operands))
        return INTERVAL_ALL;
    for (int i = 0; i < count_inputs(inst); i++)
        operands[i] = narrower->ranges[inst->operands[i]->id];
    if (is_sum(inst)) return range_of_sum(narrower, inst, operands);
    if (op_is_elementwise(inst->op)) return op_range(inst->op, inst->dtype, operands);
    switch (inst->op) {
    case OP_CONSTANT: return interval_of(inst->constant.integer);
    case OP_SYM: return sym_range(inst->sym);
    case OP_IOTA: return (Interval){0, sym_range(inst->shape.extents[0]).high};
    case OP_EXTEND: return interval_join(operands[0], operands[1]);
    default: return op_info(inst->op)->op_class == CLASS_MOVE ? operands[0] : INTERVAL_ALL;
    }
}

static bool fits(const Narrower *narrower, const Inst *value) {
    return range_fits(narrower->ranges[value->id], DTYPE_I32);
}

// Whether `inst` gives the same on twins, and some tensor that it takes is narrow or has a twin.
static bool can_follow(const Narrower *narrower, const Inst *inst) {
    bool has_source = false, has_wide = false;
    if (!op_is_elementwise(inst->op) && op_info(inst->op)->op_class != CLASS_MOVE) return false;
    if (inst->op == OP_ADD_FITS || inst->op == OP_SUB_FITS || inst->op == OP_MUL_FITS) return false;
    for (int i = 0; i < count_inputs(inst); i++) {
        const Inst *operand = inst->operands[i];
        if (!fits(narrower, operand)) return false;
        has_wide |= is_wide(operand) || narrower->twins[operand->id];
        has_source |= narrower->twins[operand->id] || (!is_wide(operand) && operand->shape.rank);
    }
    return has_source && (has_wide || inst->op == OP_CONVERT);
}

// The i32 that stands for a wide value. A bool stays a bool.
static Inst *narrowed(Narrower *narrower, Inst *value) {
    if (narrower->twins[value->id]) return narrower->twins[value->id];
    return is_wide(value) ? build_convert(&narrower->builder, value, DTYPE_I32) : value;
}

static Inst *build_twin(Narrower *narrower, const Inst *inst) {
    Inst *inputs[3];
    for (int i = 0; i < count_inputs(inst); i++) inputs[i] = narrowed(narrower, inst->operands[i]);
    if (inst->op == OP_CONVERT) return build_convert(&narrower->builder, inputs[0], DTYPE_I32);
    Inst *twin = build_inst(&narrower->builder, inst);
    for (int i = 0; i < count_inputs(inst); i++) twin->operands[i] = inputs[i];
    if (is_wide(twin)) twin->dtype = DTYPE_I32;
    return twin;
}

static void become_conversion(Narrower *narrower, Inst *inst, Inst *twin) {
    inst->op = OP_CONVERT;
    inst->operand_count = 1;
    inst->operands[0] = twin;
    narrower->changed = true;
}

static void visit(Inst *inst, void *context) {
    Narrower *narrower = context;
    if (inst_is_statement(inst)) return;
    Interval range = range_of(narrower, inst);
    narrower->ranges[inst->id] = range_fits(range, inst->dtype) ? range : dtype_range(inst->dtype);
    narrower->builder = builder_before(narrower->kernel, inst);
    if (inst->op == OP_CONVERT && !is_wide(inst)) {
        Inst *twin = narrower->twins[inst->operands[0]->id];
        if (twin) become_conversion(narrower, inst, twin);
    } else if (is_wide(inst) && is_sum(inst) && fits(narrower, inst)) {
        narrower->twins[inst->id] = build_twin(narrower, inst);
        become_conversion(narrower, inst, narrower->twins[inst->id]);
    } else if ((is_wide(inst) || inst->dtype == DTYPE_BOOL) && fits(narrower, inst) &&
               can_follow(narrower, inst)) {
        narrower->twins[inst->id] = build_twin(narrower, inst);
    }
}

bool simplify_narrow(Function *kernel) {
    Arena *arena = sym_arena(kernel->syms);
    Narrower narrower = {kernel, .ranges = NEW_ARRAY(arena, Interval, kernel->inst_count + 1),
                         .twins = NEW_ARRAY(arena, Inst *, kernel->inst_count + 1)};
    block_walk(kernel->entry, visit, &narrower);
    block_walk(kernel->body, visit, &narrower);
    return narrower.changed;
}
