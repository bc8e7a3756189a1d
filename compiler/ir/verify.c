// Checks the rules of `function.h`: links, scopes, dtypes and shapes. Extents that must agree may
// be different polynomials, so only two unequal constants are caught.
#include "ir/ir.h"

typedef struct Verifier {
    Arena *arena;
    const Function *function;
    const Inst **visible; // By id: the values and the definitions of variables that are in scope.
    bool *seen;
    Map allocations; // From a storage to its `allocate`.
    Map definitions; // From a variable to its `bind` or `for`.
    const Inst *inst;
    const char *problem;
} Verifier;

static bool expect(Verifier *verifier, bool holds, const char *rule) {
    const Inst *inst = verifier->inst;
    if (!holds && !verifier->problem)
        verifier->problem =
            arena_format(verifier->arena, "`%s` (instruction %d of `%s`, line %d): %s",
                         op_info(inst->op)->name, inst->id, verifier->function->name,
                         inst->span.source ? span_position(inst->span).line : 0, rule);
    return holds;
}

static bool is_visible(const Verifier *verifier, const Inst *inst) {
    return inst && inst->id < verifier->function->inst_count && verifier->visible[inst->id] == inst;
}

static bool shapes_agree(const Shape *a, const Shape *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->extents[i] != b->extents[i] && !a->extents[i]->term_count &&
            !b->extents[i]->term_count)
            return false;
    return true;
}

static bool is_scalar(const Inst *inst, DType dtype) {
    return inst->dtype == dtype && inst->shape.rank == 0;
}

static bool fills(const Inst *value, const Shape *shape) {
    return value->shape.rank == 0 || shapes_agree(&value->shape, shape);
}

static void verify_atom(const Atom *atom, void *context) {
    Verifier *verifier = context;
    if (atom->kind != ATOM_VARIABLE) return;
    expect(verifier, is_visible(verifier, map_get(&verifier->definitions, atom->self)),
           "a variable is not in scope");
}

static void verify_sym(Sym sym, void *context) {
    Verifier *verifier = context;
    if (expect(verifier, sym && sym->table == verifier->function->syms, "a foreign or missing sym"))
        sym_visit(sym, verify_atom, verifier);
}

static void verify_storage(Verifier *verifier, const Storage *storage) {
    expect(verifier,
           storage->kind != STORAGE_LOCAL ||
               is_visible(verifier, map_get(&verifier->allocations, storage)),
           "its storage is not allocated here");
}

static void verify_map(Verifier *verifier, const IndexMap *map, const Shape *source) {
    expect(verifier, map->source_rank == source->rank, "the map does not match its source's rank");
    unsigned named = 0;
    for (const AxisMap *axis = map->source; axis < map->source + map->source_rank; axis++) {
        if (axis->axis < 0) {
            expect(verifier, sym_is(axis->step, 0), "a fixed axis has a step");
        } else if (expect(verifier, axis->axis < map->shape.rank, "the map names a missing axis")) {
            expect(verifier, !(named >> axis->axis & 1), "the map names an axis twice");
            named |= 1U << axis->axis;
        }
    }
}

static void verify_view(Verifier *verifier, const Inst *inst) {
    const Frame *frame = inst->view->frame;
    verify_storage(verifier, frame->storage);
    verify_map(verifier, &inst->view->map, &frame->shape);
    const Inst *value = inst->op == OP_LOAD ? inst : inst->operands[0];
    if (inst->op != OP_LOAD)
        expect(verifier, frame->storage->kind != STORAGE_IN, "it writes to an input");
    if (inst->op != OP_SCATTER || !inst->combine)
        expect(verifier, value->dtype == frame->dtype, "the value's dtype is not the view's");
    if (inst->op != OP_SCATTER)
        expect(verifier, fills(value, &inst->view->map.shape),
               "the value's shape is not the view's");
}

// `value` is what a gather gives or a scatter takes.
static void verify_indices(Verifier *verifier, const Shape *source, const Inst *value) {
    const Inst *inst = verifier->inst;
    int count = inst->operand_count - 1;
    if (!expect(verifier, count > 0 && inst->axis >= 0 && inst->axis + count <= source->rank,
                "it indexes axes that are not there"))
        return;
    const Shape *index = &inst->operands[1]->shape;
    for (int i = 1; i <= count; i++) {
        const Inst *operand = inst->operands[i];
        expect(verifier, operand->dtype == DTYPE_I64 && shapes_agree(&operand->shape, index),
               "its indices are not i64 of one shape");
    }
    expect(verifier,
           value->shape.rank == source->rank - count + index->rank ||
               (value != inst && value->shape.rank == 0),
           "the value does not have the gathered shape");
}

static void verify_elementwise(Verifier *verifier, const Inst *inst) {
    DType dtype = inst->operands[inst->operand_count - 1]->dtype;
    bool given = op_info(inst->op)->typing == TYPING_GIVEN, any_tensor = false;
    for (int i = 0; i < inst->operand_count; i++) {
        const Inst *operand = inst->operands[i];
        bool is_condition = op_info(inst->op)->typing == TYPING_SELECT && i == 0;
        expect(verifier, operand->dtype == (is_condition ? DTYPE_BOOL : dtype),
               "its operands' dtypes differ");
        expect(verifier, fills(operand, &inst->shape), "an operand has another shape");
        any_tensor |= operand->shape.rank > 0;
    }
    expect(verifier, any_tensor || inst->shape.rank == 0, "it makes a tensor of scalars");
    expect(verifier, given || inst->dtype == op_result(inst->op, dtype), "its dtype is wrong");
    expect(verifier, given || inst->op == OP_WHERE || !dtype_is_narrow_float(dtype),
           "it computes in a narrow float");
    if (inst->op == OP_DIV) expect(verifier, dtype_kind(dtype) >= KIND_FLOAT, "it is for floats");
    if (inst->op == OP_BITCAST)
        expect(verifier, dtype_bytes(dtype) == dtype_bytes(inst->dtype), "it changes the size");
}

static void verify_reduction(Verifier *verifier, const Inst *inst) {
    const Inst *value = inst->operands[0], *last = inst->operands[inst->operand_count - 1];
    bool locates = op_info(inst->op)->typing == TYPING_GIVEN;
    unsigned axes = locates || inst->op == OP_CUMSUM ? 1U << inst->axis : inst->axes;
    expect(verifier, axes >> value->shape.rank == 0, "it runs along an axis that is not there");
    expect(verifier, last->dtype == value->dtype && shapes_agree(&last->shape, &value->shape),
           "its operands differ in dtype or shape");
    expect(verifier, inst->dtype == (locates ? DTYPE_I64 : value->dtype), "its dtype is wrong");
    Shape kept = {0};
    for (int i = 0; i < value->shape.rank; i++)
        if (inst->op == OP_CUMSUM || !(axes >> i & 1))
            kept.extents[kept.rank++] = value->shape.extents[i];
    expect(verifier, shapes_agree(&inst->shape, &kept), "its shape is wrong");
}

static void verify_window(Verifier *verifier, const Inst *inst) {
    const Shape *source = &inst->operands[0]->shape;
    if (!expect(verifier, inst->shape.rank == source->rank + 1 && inst->axis < source->rank,
                "it slides along an axis that is not there"))
        return;
    Shape windows = shape_of_windows(source, inst->axis, inst->shape.extents[source->rank]);
    expect(verifier, shapes_agree(&inst->shape, &windows), "its shape is wrong");
}

static void verify_scan(Verifier *verifier, const Inst *inst) {
    const Function *combiner = inst->combiner;
    int count = inst->operand_count;
    if (!expect(verifier,
                combiner->results.count == count && combiner->parameters.count == 2 * count &&
                    inst->member < count && inst->axis < inst->shape.rank,
                "its members or its axis are not there"))
        return;
    for (int i = 0; i < count; i++) {
        const Inst *operand = inst->operands[i];
        expect(verifier, shapes_agree(&operand->shape, &inst->shape), "its shape is wrong");
        expect(verifier,
               is_scalar(combiner->results.items[i], operand->dtype) &&
                   combiner->parameters.items[i].dtype == operand->dtype &&
                   combiner->parameters.items[count + i].dtype == operand->dtype,
               "its combiner has other dtypes");
    }
    expect(verifier, inst->dtype == inst->operands[inst->member]->dtype, "its dtype is wrong");
    if (!verifier->problem) verifier->problem = function_verify(combiner);
}

static void verify_jump(Verifier *verifier, const Inst *inst) {
    const Inst *loop = inst_loop(inst);
    expect(verifier, loop && !(loop->op == OP_FOR && loop->parallel), "it is in no serial loop");
    expect(verifier, !inst->next, "it does not end its block");
}

static void verify_extend(Verifier *verifier, const Inst *inst) {
    Shape shape = inst->operands[0]->shape;
    expect(verifier, op_info(inst->border)->op_class == CLASS_BORDER, "it has no border");
    expect(verifier, inst->axis >= 0 && inst->axis < shape.rank, "there is no such axis");
    shape.extents[inst->axis] = inst->shape.extents[inst->axis];
    expect(verifier, shapes_agree(&inst->shape, &shape), "its shape is wrong");
    expect(verifier, inst->operands[1]->dtype == inst->dtype && fills(inst->operands[1], &shape),
           "its fill has another dtype or shape");
}

static void verify_meaning(Verifier *verifier, const Inst *inst) {
    Inst *const *operands = inst->operands;
    OpClass op_class = op_info(inst->op)->op_class;
    if (op_is_elementwise(inst->op)) verify_elementwise(verifier, inst);
    if (op_class == CLASS_REDUCTION)
        (inst->op == OP_SCAN ? verify_scan : verify_reduction)(verifier, inst);
    if (op_class == CLASS_MOVE)
        expect(verifier, inst->dtype == operands[0]->dtype, "it changes the dtype");
    switch (inst->op) {
    case OP_CONSTANT:
        expect(verifier, inst->constant.kind == dtype_kind(inst->dtype), "it is of another kind");
        break;
    case OP_PARAMETER:
        expect(verifier, inst->index < verifier->function->parameters.count, "there is none");
        break;
    case OP_REINDEX:
        verify_map(verifier, inst->map, &operands[0]->shape);
        expect(verifier, shapes_agree(&inst->shape, &inst->map->shape), "its shape is wrong");
        break;
    case OP_WINDOW: verify_window(verifier, inst); break;
    case OP_EXTEND: verify_extend(verifier, inst); break;
    case OP_GATHER: verify_indices(verifier, &operands[0]->shape, inst); break;
    case OP_SCATTER:
        verify_indices(verifier, &inst->view->map.shape, operands[0]);
        verify_view(verifier, inst);
        break;
    case OP_LOAD:
    case OP_STORE: verify_view(verifier, inst); break;
    case OP_BIND: expect(verifier, is_scalar(operands[0], DTYPE_I64), "it needs an i64"); break;
    case OP_CHECK:
    case OP_IF:
        expect(verifier, is_scalar(operands[0], DTYPE_BOOL), "it needs a bool scalar");
        for (int i = 1; i < inst->operand_count; i++)
            expect(verifier,
                   operands[i]->shape.rank == 0 && !dtype_is_narrow_float(operands[i]->dtype) &&
                       dtype_kind(operands[i]->dtype) != KIND_COMPLEX,
                   "its message shows a value that is not a plain scalar");
        break;
    case OP_PRINT:
        for (int i = 0; i < inst->item_count; i++)
            if (inst->items[i].storage) verify_storage(verifier, inst->items[i].storage);
        break;
    case OP_ROUTINE:
        expect(verifier, inst->shape.rank > 0 && inst->shape.rank == operands[0]->shape.rank,
               "it does not keep its rows");
        break;
    case OP_INVOKE:
        LIST_EACH (parameter, inst->instance->parameters)
            verify_storage(verifier, parameter->storage);
        break;
    case OP_BREAK:
    case OP_CONTINUE: verify_jump(verifier, inst); break;
    default: break;
    }
}

// Returns whether the instruction is sound enough to look at further.
static bool verify_structure(Verifier *verifier, const Block *block, const Inst *inst) {
    if (!expect(verifier, inst->id < verifier->function->inst_count && !verifier->seen[inst->id],
                "its id is not its own"))
        return false;
    verifier->seen[inst->id] = true;
    expect(verifier,
           inst->block == block && (inst->next ? inst->next->previous : block->last) == inst,
           "it is badly linked");
    int arity = inst->op == OP_CALL ? inst->callee->arity : op_info(inst->op)->operands;
    expect(verifier, arity < 0 ? inst->operand_count > 0 : inst->operand_count == arity,
           "it has the wrong number of operands");
    for (int i = 0; i < inst->operand_count; i++)
        expect(verifier,
               is_visible(verifier, inst->operands[i]) && !inst_is_statement(inst->operands[i]),
               "an operand is not a value in scope");
    if (block == verifier->function->entry)
        expect(verifier, inst->shape.rank == 0, "the entry is for scalars");
    inst_each_sym(inst, verify_sym, verifier);
    return !verifier->problem;
}

static void verify_block(Verifier *verifier, const Block *block);

static void verify_nested(Verifier *verifier, const Inst *owner, const Block *block) {
    verifier->inst = owner;
    if (!expect(verifier, block && block->owner == owner, "it does not own its block") || !block)
        return;
    verify_block(verifier, block);
    if (verifier->problem) return;
    BLOCK_EACH (inst, block) verifier->visible[inst->id] = NULL;
}

static void verify_block(Verifier *verifier, const Block *block) {
    for (const Inst *inst = block->first; inst && !verifier->problem; inst = inst->next) {
        verifier->inst = inst;
        if (!verify_structure(verifier, block, inst)) return;
        verify_meaning(verifier, inst);
        verifier->visible[inst->id] = inst;
        if (inst->op == OP_ALLOCATE)
            map_put(verifier->arena, &verifier->allocations, inst->storage, inst);
        if (inst->op == OP_BIND || inst->op == OP_FOR)
            map_put(verifier->arena, &verifier->definitions, inst->sym, inst);
        if (!inst_owns_blocks(inst)) continue;
        verify_nested(verifier, inst, inst->body);
        if (inst->op == OP_IF) verify_nested(verifier, inst, inst->otherwise);
        verifier->visible[inst->id] = NULL;
    }
}

const char *function_verify(const Function *function) {
    Arena *arena = sym_arena(function->syms);
    Verifier verifier = {arena, function, NEW_ARRAY(arena, const Inst *, function->inst_count + 1),
                         .seen = NEW_ARRAY(arena, bool, function->inst_count + 1)};
    verify_block(&verifier, function->entry);
    verify_block(&verifier, function->body);
    LIST_EACH (result, function->results)
        if (!verifier.problem && !is_visible(&verifier, *result)) return "a result is not in scope";
    return verifier.problem;
}
