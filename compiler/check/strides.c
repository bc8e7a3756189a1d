// The strides of a `strided` tensor, which are parameters after the sizes.
#include "check/evaluate.h"

#include <string.h>

static bool is_taken(const Function *function, const char *name) {
    LIST_EACH (parameter, function->parameters)
        if (parameter->name && !strcmp(parameter->name, name)) return true;
    return false;
}

// The runtime refuses a stride that is too long before the body starts. One that takes no step may
// be anything, and counts as 1.
static Sym declare_stride(Checker *c, const Storage *storage, int axis) {
    Builder *builder = &c->builder;
    Function *function = builder->function;
    const char *name = arena_format(c->arena, "%s_stride%d", storage->name, axis);
    while (is_taken(function, name)) name = arena_format(c->arena, "%s_", name);
    Inst *given = build_parameter(builder, function->parameters.count, DTYPE_I64);
    Inst *one = build_constant(builder, DTYPE_I64, constant_integer(1));
    Inst *low = build_constant(builder, DTYPE_I64, constant_integer(-SIZE_LIMIT));
    Inst *high = build_constant(builder, DTYPE_I64, constant_integer(SIZE_LIMIT));
    Inst *steps =
        BUILD(builder, OP_LT, one, build_sym(builder, storage->frame->shape.extents[axis]));
    Inst *held = BUILD(builder, OP_MINIMUM, BUILD(builder, OP_MAXIMUM, given, low), high);
    Sym variable = build_bind(builder, BUILD(builder, OP_WHERE, steps, held, one), name,
                              -SIZE_LIMIT, SIZE_LIMIT);
    LIST_PUSH(c->arena, function->parameters,
              (Parameter){PARAMETER_STRIDE, name, storage->span, DTYPE_I64, .declaration = name,
                          .variable = variable});
    return variable;
}

void strides_declare(Checker *c, Storage *storage) {
    Frame *frame = arena_copy(c->arena, storage->frame, sizeof *frame);
    for (int axis = 0; axis < frame->shape.rank; axis++)
        frame->strides[axis] =
            sym_mul_int(declare_stride(c, storage, axis), dtype_bytes(frame->dtype));
    storage->frame = frame;
}
