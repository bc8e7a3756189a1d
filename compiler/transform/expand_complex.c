// Turns complex values into pairs of reals, and complex frames into frames of their components with
// a last axis of 2.
#include "transform/expand.h"

bool expand_is_pair(const Inst *value) { return dtype_kind(value->dtype) == KIND_COMPLEX; }

static Inst *real(const Inst *pair) { return pair->operands[0]; }
static Inst *imaginary(const Inst *pair) { return pair->operands[1]; }

Inst *expand_pair(Expander *expander, Inst *real, Inst *imaginary) {
    Builder *builder = &expander->builder;
    if (real->shape.rank < imaginary->shape.rank)
        real = build_broadcast(builder, real, &imaginary->shape);
    if (imaginary->shape.rank < real->shape.rank)
        imaginary = build_broadcast(builder, imaginary, &real->shape);
    return BUILD(builder, OP_COMPLEX, real, imaginary);
}

// Applies `op` to the real parts and then to the imaginary ones. A real operand goes to both.
static void apply_to_parts(Expander *expander, Op op, Inst *const *operands, Inst *results[2]) {
    for (int part = 0; part < 2; part++) {
        Inst *parts[3];
        for (int i = 0; i < op_info(op)->operands; i++)
            parts[i] = expand_is_pair(operands[i]) ? operands[i]->operands[part] : operands[i];
        results[part] = expand_elementwise(expander, op, parts);
    }
}

// (a + bi)(c + di), elementwise or summed along axes. These are the program's own multiplications,
// so they may be contracted.
static Inst *multiply(Expander *expander, Inst *const *operands, unsigned dot_axes, bool is_dot) {
    Builder *builder = &expander->builder;
    Inst *products[2][2];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            Inst *left = operands[0]->operands[i], *right = operands[1]->operands[j];
            products[i][j] = is_dot ? build_dot(builder, left, right, dot_axes)
                                    : BUILD(builder, OP_MUL, left, right);
        }
    Inst *difference = BUILD(builder, OP_SUB, products[0][0], products[1][1]);
    return expand_pair(expander, difference,
                       BUILD(builder, OP_ADD, products[0][1], products[1][0]));
}

Inst *expand_complex_dot(Expander *expander, const Inst *dot) {
    return multiply(expander, dot->operands, dot->axes, true);
}

Inst *expand_complex_elementwise(Expander *expander, Op op, Inst *const *operands) {
    Builder *builder = &expander->builder;
    Inst *value = operands[0], *parts[2];
    switch (op) {
    case OP_REAL: return real(value);
    case OP_IMAG: return imaginary(value);
    case OP_MUL: return multiply(expander, operands, 0, false);
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_WHERE:
        apply_to_parts(expander, op, operands, parts);
        return expand_pair(expander, parts[0], parts[1]);
    case OP_EQ:
    case OP_NE:
        apply_to_parts(expander, op, operands, parts);
        return build_elementwise(builder, op == OP_EQ ? OP_AND : OP_OR, parts);
    default:
        return expand_helper(expander,
                             arena_format(builder->arena, "complex_%s", op_info(op)->name),
                             op_info(op)->operands, operands);
    }
}

Inst *expand_complex_convert(Expander *expander, Inst *value, DType dtype) {
    DType component = dtype_component(dtype);
    Inst *first = expand_convert(expander, expand_is_pair(value) ? real(value) : value, component);
    if (dtype != DTYPE_BOOL && dtype == component) return first;
    Inst *second = expand_is_pair(value)
                       ? expand_convert(expander, imaginary(value), component)
                       : expand_constant(expander, component, constant_integer(0));
    return dtype == DTYPE_BOOL ? BUILD(&expander->builder, OP_OR, first, second)
                               : expand_pair(expander, first, second);
}

Inst *expand_complex_linear(Expander *expander, const Inst *inst) {
    Inst *parts[2];
    for (int part = 0; part < 2; part++) {
        parts[part] = build_inst(&expander->builder, inst);
        parts[part]->dtype = dtype_component(inst->dtype);
        for (int i = 0; i < inst->operand_count; i++)
            if (expand_is_pair(inst->operands[i]))
                parts[part]->operands[i] = inst->operands[i]->operands[part];
    }
    return expand_pair(expander, parts[0], parts[1]);
}

Inst *expand_reindex(Expander *expander, Inst *value, const IndexMap *map) {
    Builder *builder = &expander->builder;
    if (!expand_is_pair(value)) return build_reindex(builder, value, map);
    Inst *first = build_reindex(builder, real(value), map);
    return expand_pair(expander, first, build_reindex(builder, imaginary(value), map));
}

static const Frame *expand_frame(Expander *expander, const Frame *frame) {
    const Frame *known = map_get(&expander->frames, frame);
    if (known) return known;
    Arena *arena = expander->builder.arena;
    Frame copy = *frame;
    // Frames keep their nesting, which is what proves most views disjoint.
    if (frame->within) copy.within = expand_view(expander, frame->within);
    if (dtype_kind(frame->dtype) == KIND_COMPLEX) {
        SymTable *syms = expander->builder.function->syms;
        if (!frame->within) copy.within = view_whole(frame->storage);
        copy.dtype = dtype_component(frame->dtype);
        copy.strides[copy.shape.rank] = sym_constant(syms, dtype_bytes(copy.dtype));
        copy.shape.extents[copy.shape.rank++] = sym_constant(syms, 2);
    }
    known = copy.within == frame->within && copy.dtype == frame->dtype
                ? frame
                : arena_copy(arena, &copy, sizeof copy);
    map_put(arena, &expander->frames, frame, known);
    return known;
}

// A complex view, which only a frame's `within` can be, gains the last axis whole.
const View *expand_view(Expander *expander, const View *view) {
    const Frame *frame = expand_frame(expander, view->frame);
    if (frame == view->frame) return view;
    View *result = MAKE(expander->builder.arena, View, frame, view->map);
    if (frame->dtype != view->frame->dtype) {
        SymTable *syms = expander->builder.function->syms;
        IndexMap *map = &result->map;
        map->source[map->source_rank++] =
            (AxisMap){sym_constant(syms, 0), sym_constant(syms, 1), map->shape.rank};
        map->shape.extents[map->shape.rank++] = sym_constant(syms, 2);
    }
    return result;
}

const View *expand_part_view(Expander *expander, const View *view, int part) {
    SymTable *syms = expander->builder.function->syms;
    View *result =
        MAKE(expander->builder.arena, View, expand_frame(expander, view->frame), view->map);
    result->map.source[result->map.source_rank++] =
        (AxisMap){sym_constant(syms, part), sym_constant(syms, 0), -1};
    return result;
}

Inst *expand_load(Expander *expander, const View *view) {
    Builder *builder = &expander->builder;
    if (dtype_kind(view->frame->dtype) != KIND_COMPLEX)
        return build_load(builder, expand_view(expander, view));
    Inst *first = build_load(builder, expand_part_view(expander, view, 0));
    return expand_pair(expander, first, build_load(builder, expand_part_view(expander, view, 1)));
}

void expand_store(Expander *expander, const View *view, Inst *value) {
    Builder builder = expander->builder;
    builder.interior = false;
    if (!expand_is_pair(value)) {
        build_store(&builder, expand_view(expander, view), value);
        return;
    }
    for (int part = 0; part < 2; part++)
        build_store(&builder, expand_part_view(expander, view, part), value->operands[part]);
}
