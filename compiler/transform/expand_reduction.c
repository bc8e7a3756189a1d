// Expands what combines many elements in a way that lowering does not know: argmax and argmin,
// which become two reductions, and complex products and some scatters, which become serial loops.
#include "transform/expand.h"

// The map that stretches a value back along the axis that was reduced out of `shape`.
static IndexMap stretch_along(SymTable *syms, const Shape *shape, int axis) {
    IndexMap map = index_map_identity(syms, shape);
    map.source_rank--;
    for (int i = axis; i < map.source_rank; i++) map.source[i] = map.source[i + 1];
    return map;
}

// The extreme is NaN if any element is, and then no element equals it: the least index that is
// either equal or NaN is right in both cases.
Inst *expand_extreme_index(Expander *expander, const Inst *inst) {
    Builder *builder = &expander->builder;
    SymTable *syms = builder->function->syms;
    Inst *value = inst->operands[0];
    Kind kind = dtype_kind(value->dtype);
    if (kind == KIND_BOOL) value = expand_convert(expander, value, DTYPE_U8);
    if (kind == KIND_FLOAT && value->dtype != DTYPE_F64)
        value = expand_convert(expander, value, DTYPE_F32);

    unsigned axes = 1U << inst->axis;
    Op combine = inst->op == OP_ARGMAX ? OP_MAXIMUM : OP_MINIMUM;
    IndexMap stretch = stretch_along(syms, &value->shape, inst->axis);
    Inst *extreme = build_reindex(builder, build_reduce(builder, combine, value, axes), &stretch);
    Inst *is_found = BUILD(builder, OP_EQ, value, extreme);
    if (kind == KIND_FLOAT)
        is_found = BUILD(builder, OP_OR, is_found, BUILD(builder, OP_NE, value, value));

    IndexMap along = index_map_identity(syms, &value->shape);
    along.source[0] = along.source[inst->axis];
    along.source_rank = 1;
    Inst *iota = build_iota(builder, value->shape.extents[inst->axis]);
    Inst *index = build_reindex(builder, iota, &along);
    Inst *never = build_constant(builder, DTYPE_I64, constant_highest(DTYPE_I64));
    return build_reduce(builder, OP_MINIMUM, BUILD(builder, OP_WHERE, is_found, index, never),
                        axes);
}

// Magnitudes are in the order of their encodings, with NaN on top, so their maximum is one
// instruction on integers where x86 has three on floats.
Inst *expand_real_reduction(Expander *expander, Inst *reduce) {
    Builder *builder = &expander->builder;
    const Target *target = expander->target;
    Inst *terms = reduce->operands[0];
    if (reduce->combine != OP_MAXIMUM || terms->op != OP_ABS || reduce->dtype != DTYPE_F32 ||
        (target->architecture != ARCHITECTURE_X86_64 &&
         target->architecture != ARCHITECTURE_WASM32))
        return reduce;
    Inst *words = build_bitcast(builder, terms, DTYPE_I32);
    Inst *largest = build_reduce(builder, OP_MAXIMUM, words, reduce->axes);
    return expand_helper(expander, "magnitude_or_lowest", 1, &largest);
}

// Opens a loop over each of the `axes` of `shape`, leaves the builder in the innermost, and notes
// their variables in `at`, by axis.
static void open_loops(Builder *builder, const Shape *shape, unsigned axes, Sym *at) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(axes >> axis & 1)) continue;
        Inst *loop = build_for(builder, "element", shape->extents[axis], false);
        builder->block = loop->body;
        builder->before = NULL;
        at[axis] = loop->sym;
    }
}

// The map that indexes each axis of `shape` for which `at` has a position, and keeps the others.
static IndexMap pick(SymTable *syms, const Shape *shape, const Sym *at) {
    IndexMap map = index_map_identity(syms, shape);
    map.shape.rank = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (at[axis]) {
            map.source[axis] = (AxisMap){at[axis], sym_constant(syms, 0), -1};
        } else {
            map.source[axis].axis = map.shape.rank;
            map.shape.extents[map.shape.rank++] = shape->extents[axis];
        }
    }
    return map;
}

static Inst *pick_value(Expander *expander, Inst *value, const Sym *at) {
    IndexMap map = pick(expander->builder.function->syms, &value->shape, at);
    return expand_reindex(expander, value, &map);
}

// `view = combine(view, value)`, computed in the dtype of `value`.
static void update(Expander *expander, const View *view, Op combine, Inst *value) {
    Inst *old = expand_convert(expander, expand_load(expander, view), value->dtype);
    Inst *combined = EXPAND(expander, combine, old, value);
    expand_store(expander, view, expand_convert(expander, combined, view->frame->dtype));
}

Inst *expand_complex_product(Expander *expander, const Inst *reduce) {
    Builder *builder = &expander->builder, outside = *builder;
    const View *total = view_whole(build_allocate(builder, "prod", reduce->dtype, &reduce->shape));
    expand_store(expander, total, expand_constant(expander, reduce->dtype, constant_integer(1)));
    Inst *value = reduce->operands[0];
    Sym at[MAX_RANK] = {0};
    open_loops(builder, &value->shape, reduce->axes, at);
    update(expander, total, OP_MUL, pick_value(expander, value, at));
    *builder = outside;
    return expand_load(expander, total);
}

// Visits the indices in order, and updates the whole slice that each one names.
static void scatter_serially(Expander *expander, const Inst *scatter) {
    Builder *builder = &expander->builder, outside = *builder;
    const Shape *indices = &scatter->operands[1]->shape, *shape = &scatter->view->map.shape;
    Sym at[MAX_RANK] = {0}, value_at[MAX_RANK] = {0}, view_at[MAX_RANK] = {0};
    open_loops(builder, indices, ~0U, at);
    for (int i = 0; i < indices->rank; i++) value_at[scatter->axis + i] = at[i];
    for (int i = 1; i < scatter->operand_count; i++) {
        Inst *index = pick_value(expander, scatter->operands[i], at);
        view_at[scatter->axis + i - 1] = build_bind(builder, index, "index", 0, SIZE_LIMIT - 1);
    }
    IndexMap slice = pick(builder->function->syms, shape, view_at);
    update(expander, view_reindex(scatter->view, &slice), scatter->combine,
           pick_value(expander, scatter->operands[0], value_at));
    *builder = outside;
}

// Whether lowering can do a scatter of `value` to `view`, both real.
static bool scatters_natively(const Target *target, const View *view, Op combine, DType value) {
    return combine == OP_NONE || (expand_is_native(target, combine, value) &&
                                  expand_is_native_conversion(target, view->frame->dtype, value));
}

static void scatter_natively(Expander *expander, const Inst *scatter, const View *view,
                             Inst *value) {
    Inst *copy = build_inst(&expander->builder, scatter);
    copy->interior = false;
    copy->view = view;
    copy->operands[0] = value;
}

void expand_scatter(Expander *expander, const Inst *scatter) {
    const View *view = scatter->view;
    Inst *value = scatter->operands[0];
    Op combine = scatter->combine;
    if (expand_is_pair(value) && (combine == OP_NONE || combine == OP_ADD || combine == OP_SUB)) {
        for (int part = 0; part < 2; part++)
            scatter_natively(expander, scatter, expand_part_view(expander, view, part),
                             value->operands[part]);
    } else if (scatters_natively(expander->target, view, combine, value->dtype)) {
        scatter_natively(expander, scatter, expand_view(expander, view), value);
    } else {
        scatter_serially(expander, scatter);
    }
}
