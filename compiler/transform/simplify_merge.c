// Folds each value to its simplest form, then looks for an equal one in scope. Every rule is exact:
// `x + 0.0` stays, because it turns -0.0 into 0.0.
#include "transform/simplify.h"

typedef struct Merger {
    Function *kernel;
    Builder builder;
    Map known;           // By key: the latest instruction that computes it.
    Inst **replacements; // By id. New instructions are never replaced once they are in use.
} Merger;

// `op(x, neutral) == x`, and the other way round if it commutes.
static const struct {
    bool exists, commutes;
    double neutral;
} identities[OP_COUNT] = {
    [OP_ADD] = {true, true, -0.0}, [OP_SUB] = {true, false, 0},       [OP_MUL] = {true, true, 1},
    [OP_DIV] = {true, false, 1},   [OP_FLOOR_DIV] = {true, false, 1}, [OP_AND] = {true, true, -1},
    [OP_OR] = {true, true, 0},     [OP_XOR] = {true, true, 0},        [OP_SHL] = {true, false, 0},
    [OP_SHR] = {true, false, 0},
};

static Inst *settle(Merger *merger, Inst *inst);

Inst *simplify_splat(Inst *value) {
    if (value->shape.rank == 0) return value;
    bool moves = value->op == OP_REINDEX || value->op == OP_RESHAPE;
    return moves && value->operands[0]->shape.rank == 0 ? value->operands[0] : NULL;
}

Sym simplify_as_sym(const Function *kernel, const Inst *value) {
    if (value->op == OP_CONSTANT && value->dtype == DTYPE_I64)
        return sym_constant(kernel->syms, value->constant.integer);
    return value->op == OP_SYM ? value->sym : NULL;
}

static Inst *spread(Merger *merger, Inst *value, const Shape *shape) {
    if (value->shape.rank == shape->rank) return value;
    return settle(merger, build_broadcast(&merger->builder, value, shape));
}

// A reduction has already started from its identity, so even `0.0 + sum` is the sum.
static bool starts_from(const Inst *inst, const Inst *operand, const Inst *other) {
    return (other->op == OP_REDUCE || other->op == OP_DOT) && other->combine == inst->op &&
           operand->op == OP_CONSTANT &&
           constant_identical(operand->constant, op_identity(inst->op, inst->dtype));
}

static bool is_neutral(const Inst *inst, const Inst *operand) {
    Kind kind = dtype_kind(inst->dtype);
    if (!identities[inst->op].exists || operand->op != OP_CONSTANT) return false;
    if (kind == KIND_COMPLEX || (kind == KIND_FLOAT && inst->op == OP_FLOOR_DIV)) return false;
    double neutral = identities[inst->op].neutral;
    Constant value = kind == KIND_FLOAT ? constant_float(neutral) : constant_integer((int)neutral);
    return constant_identical(operand->constant, constant_convert(value, inst->dtype));
}

// Folds conversions, and primitives on integers, where exact arithmetic then wraps to the same.
static Inst *fold_constants(Merger *merger, const Inst *inst) {
    Constant operands[3], result;
    if (inst->operand_count > COUNT_OF(operands)) return NULL;
    for (int i = 0; i < inst->operand_count; i++) {
        if (inst->operands[i]->op != OP_CONSTANT) return NULL;
        operands[i] = inst->operands[i]->constant;
    }
    if (inst->op == OP_CONVERT)
        result = inst->operands[0]->constant;
    else if (dtype_kind(inst->operands[0]->dtype) >= KIND_FLOAT ||
             op_fold(inst->op, operands, &result) != FOLD_OK ||
             result.kind != dtype_kind(inst->dtype))
        return NULL;
    return settle(merger, build_constant(&merger->builder, inst->dtype, result));
}

// `minimum(wide(a), n)` is `wide(minimum(a, n))` if `n` is not below every `a`, and likewise
// `maximum`. An index that is clipped to a size so stays narrow.
static Inst *fold_clipping(Merger *merger, Inst *inst) {
    Inst *wide = inst->operands[0], *limit = inst->operands[1];
    if (!inst->shape.rank || wide->op != OP_CONVERT || limit->op != OP_SYM) return NULL;
    DType narrow = wide->operands[0]->dtype;
    if (dtype_kind(narrow) != KIND_INTEGER || dtype_bytes(narrow) == 8) return NULL;
    SymTable *syms = merger->kernel->syms;
    Sym low = sym_constant(syms, constant_lowest(narrow).integer);
    Sym high = sym_constant(syms, constant_highest(narrow).integer);
    bool least = inst->op == OP_MINIMUM;
    if (prove_le(inst->facts, least ? low : limit->sym, least ? limit->sym : high) != ANSWER_YES)
        return NULL;
    Builder *builder = &merger->builder;
    limit = settle(merger, build_sym(builder, sym_max(sym_min(limit->sym, high), low)));
    limit = settle(merger, build_convert(builder, limit, narrow));
    Inst *clipped = settle(merger, BUILD(builder, inst->op, wide->operands[0], limit));
    return settle(merger, build_convert(builder, clipped, inst->dtype));
}

static Inst *fold_elementwise(Merger *merger, Inst *inst) {
    Inst **operands = inst->operands;
    bool all_scalars = true;
    for (int i = 0; i < inst->operand_count; i++) {
        if (simplify_splat(operands[i])) operands[i] = simplify_splat(operands[i]);
        all_scalars &= operands[i]->shape.rank == 0;
    }
    if (all_scalars && inst->shape.rank) {
        Inst *scalar = build_inst(&merger->builder, inst);
        scalar->shape.rank = 0;
        return spread(merger, settle(merger, scalar), &inst->shape);
    }
    if (inst->op == OP_WHERE && operands[0]->op == OP_CONSTANT)
        return spread(merger, operands[operands[0]->constant.integer ? 1 : 2], &inst->shape);
    if (inst->op == OP_CONVERT && operands[0]->dtype == inst->dtype) return operands[0];
    if ((inst->op == OP_NEG || inst->op == OP_NOT) && operands[0]->op == inst->op)
        return operands[0]->operands[0];
    for (int i = 0; inst->dtype == DTYPE_BOOL && (inst->op == OP_AND || inst->op == OP_OR) && i < 2;
         i++)
        if (operands[i]->op == OP_CONSTANT && operands[i]->constant.integer == (inst->op == OP_OR))
            return spread(merger, operands[i], &inst->shape);
    if (inst->operand_count == 2) {
        if (is_neutral(inst, operands[1])) return operands[0];
        if (starts_from(inst, operands[0], operands[1])) return operands[1];
        if (identities[inst->op].commutes && is_neutral(inst, operands[0])) return operands[1];
    }
    Inst *clipped =
        inst->op == OP_MINIMUM || inst->op == OP_MAXIMUM ? fold_clipping(merger, inst) : NULL;
    return clipped ? clipped : fold_constants(merger, inst);
}

static Inst *fold_move(Merger *merger, Inst *inst) {
    if (inst->op == OP_EXTEND) return NULL;
    Inst *source = inst->operands[0], *scalar = simplify_splat(source);
    if (scalar && (scalar != source || inst->op != OP_REINDEX || inst->shape.rank == 0))
        return spread(merger, scalar, &inst->shape);
    if (inst->op == OP_GATHER || inst->op == OP_WINDOW) return NULL;
    if (inst->op == OP_REINDEX && source->op == OP_WINDOW) {
        IndexMap map = *inst->map;
        if (index_map_pass_window(&map, source->axis))
            return settle(merger, build_reindex(&merger->builder, source->operands[0], &map));
    }
    if (source->op == inst->op) {
        if (inst->op == OP_REINDEX) {
            IndexMap map = index_map_compose(source->map, inst->map);
            inst->map = arena_copy(merger->builder.arena, &map, sizeof map);
        }
        source = inst->operands[0] = source->operands[0];
    }
    bool same = inst->op == OP_REINDEX ? index_map_is_identity(inst->map, &source->shape)
                                       : shape_identical(&inst->shape, &source->shape);
    return same ? source : NULL;
}

// The first instruction in scope with this key, which may be `inst`.
static Inst *find_equal(Merger *merger, Inst *inst, const InstKey *key) {
    void **slot = inst_key_slot(merger->builder.arena, &merger->known, key);
    const Inst *known = *slot;
    if (!known || !block_contains(known->block, inst)) *slot = inst;
    return *slot;
}

// What to use for a value whose operands are settled.
static Inst *settle(Merger *merger, Inst *inst) {
    if (inst->op == OP_LOAD && inst_storage(inst)->kind != STORAGE_IN) return inst;
    Inst *folded = NULL;
    int64_t value;
    if (inst->op == OP_SYM && sym_is_constant(inst->sym, &value))
        folded =
            settle(merger, build_constant(&merger->builder, DTYPE_I64, constant_integer(value)));
    if (op_is_elementwise(inst->op)) folded = fold_elementwise(merger, inst);
    if (op_info(inst->op)->op_class == CLASS_MOVE) folded = fold_move(merger, inst);
    InstKey key;
    if (!folded) {
        inst_key(merger->builder.arena, inst, &key);
        folded = find_equal(merger, inst, &key);
    }
    return folded;
}

static bool cannot_fail(Merger *merger, Inst *check) {
    const Inst *condition = check->operands[0];
    if (condition->op == OP_CONSTANT) return condition->constant.integer;
    return find_equal(merger, check, &(InstKey){2, (uint64_t[]){OP_CHECK, (uintptr_t)condition}}) !=
           check;
}

static void visit(Inst *inst, void *context) {
    Merger *merger = context;
    for (int i = 0; i < inst->operand_count; i++) {
        Inst *replacement = merger->replacements[inst->operands[i]->id];
        if (replacement) inst->operands[i] = replacement;
    }
    merger->builder = builder_before(merger->kernel, inst);
    if (!inst_is_statement(inst)) {
        Inst *settled = settle(merger, inst);
        if (settled == inst) return;
        merger->replacements[inst->id] = settled;
        inst_remove(inst);
    } else if (inst->op == OP_STORE && simplify_splat(inst->operands[0])) {
        inst->operands[0] = simplify_splat(inst->operands[0]);
    } else if (inst->op == OP_CHECK && cannot_fail(merger, inst)) {
        inst_remove(inst);
    }
}

void simplify_merge(Arena *arena, Function *kernel) {
    Merger merger = {kernel, .replacements = NEW_ARRAY(arena, Inst *, kernel->inst_count + 1)};
    block_walk(kernel->body, visit, &merger);
}
