// A loop holds one iteration's values at a time, and its translation must not need much more. So a
// value may be stored only if one of the nest's own tensors is as large. Between N bodies the
// distances are [N, N]: they are computed again in each sum that uses them. The result of a
// reduction cannot be, and so has the nest cut into pieces.
#include "transform/simplify_lift.h"

typedef struct Sizer {
    const Outline *outline;
    Arena *arena;
    LIST(const Shape *) models;
    LIST(Inst *) insts;
} Sizer;

// The most elements that a shape can have, or more than `limit`.
static Int128 most_elements(const Shape *shape, Int128 limit) {
    Int128 most = 1;
    for (int d = 0; d < shape->rank && most <= limit; d++) {
        Int128 extent = sym_range(shape->extents[d]).high;
        most *= extent > limit ? limit + 1 : extent;
    }
    return most;
}

bool lift_is_few(const Outline *outline, const Shape *shape) {
    return most_elements(shape, outline->tuning->lifted_few) <= outline->tuning->lifted_few;
}

// Takes one axis of this extent out of a shape, and tells whether it had one.
static bool take_extent(Shape *shape, Sym extent) {
    for (int d = 0; d < shape->rank; d++) {
        if (shape->extents[d] != extent) continue;
        shape->extents[d] = shape->extents[--shape->rank];
        return true;
    }
    return false;
}

static bool is_modest(const Sizer *sizer, const Shape *shape) {
    int limit = sizer->outline->tuning->lifted_elements;
    if (most_elements(shape, limit) <= limit) return true;
    LIST_EACH (model, sizer->models) {
        Shape rest = *shape;
        for (int d = 0; d < (*model)->rank; d++) take_extent(&rest, (*model)->extents[d]);
        if (lift_is_few(sizer->outline, &rest)) return true;
    }
    return false;
}

static void note_inst(Inst *inst, void *context) {
    Sizer *sizer = context;
    LIST_PUSH(sizer->arena, sizer->insts, inst);
    if (inst->op != OP_LOAD && inst->op != OP_STORE) return;
    // The elements of a window are not distinct.
    if (inst->op == OP_STORE || !inst->view->frame->within)
        LIST_PUSH(sizer->arena, sizer->models, &inst->view->map.shape);
    LIST_PUSH(sizer->arena, sizer->models, &inst_storage(inst)->frame->shape);
}

// What one iteration stores anyway.
static void note_original(Sizer *sizer, const Inst *inst) {
    if (op_info(inst->op)->op_class == CLASS_REDUCTION || inst->op == OP_ROUTINE)
        LIST_PUSH(sizer->arena, sizer->models, &inst->shape);
    if (inst->op == OP_ALLOCATE)
        LIST_PUSH(sizer->arena, sizer->models, &inst->storage->frame->shape);
}

// A load is copied if a store may overtake it.
static bool may_be_stored(const Sizer *sizer, const Inst *inst) {
    return op_info(inst->op)->op_class == CLASS_REDUCTION || inst->op == OP_ROUTINE ||
           (inst->op == OP_LOAD && map_get(&sizer->outline->written, inst_storage(inst)));
}

// A sum of a point's coordinates is not worth keeping for each pair of points. A gang has it in a
// register.
static bool is_short(const Outline *outline, const Inst *inst) {
    if (inst->op != OP_REDUCE && inst->op != OP_DOT) return false;
    Shape terms = {0};
    for (int d = 0; d < inst->operands[0]->shape.rank; d++)
        if (inst->axes >> d & 1) terms.extents[terms.rank++] = inst->operands[0]->shape.extents[d];
    return most_elements(&terms, outline->tuning->short_axis) <= outline->tuning->short_axis;
}

static void find_bound(const Atom *atom, void *context) {
    const Block **block = context;
    if (*block && block_contains(*block, atom->origin)) *block = NULL;
}

// A shape's size; or the most that it can be, if only the translation in `block` finds that out.
static Sym width_before(const Outline *outline, const Block *block, const Shape *shape) {
    SymTable *syms = outline->kernel->syms;
    Sym width = shape_size(syms, shape);
    sym_visit(width, find_bound, (void *)&block);
    return block ? width
                 : sym_constant(syms, most_elements(shape, outline->tuning->lifted_elements));
}

bool lift_fit(const Outline *outline, Block *block, Sym spare, Sym *widest) {
    Sizer sizer = {outline, sym_arena(outline->kernel->syms)};
    block_walk(block, note_inst, &sizer);
    LIST_EACH (inst, outline->insts) note_original(&sizer, *inst);
    Map needed = {0};
    for (int i = sizer.insts.count - 1; i >= 0; i--) {
        Inst *inst = sizer.insts.items[i];
        if (!inst_is_statement(inst) && !map_get(&needed, inst)) continue;
        for (int k = 0; k < inst->operand_count; k++)
            map_put(sizer.arena, &needed, inst->operands[k], inst);
        if (is_modest(&sizer, &inst->shape)) continue;
        Shape rest = inst->shape;
        bool fits_piece = take_extent(&rest, spare) && is_modest(&sizer, &rest);
        if (!may_be_stored(&sizer, inst)) {
            inst->interior |= !fits_piece || spare == outline->root->count;
            continue;
        }
        if (!fits_piece || is_short(outline, inst)) return false;
        Sym width = width_before(outline, block, &rest);
        *widest = *widest ? sym_max(*widest, width) : width;
    }
    return true;
}
