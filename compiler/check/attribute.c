// The attributes of tensors and buffers, such as `x.shape`. Grids have their own.
#include "check/evaluate.h"

#include <string.h>

static const Value *transpose_matrices(Checker *c, const Value *value) {
    int rank = value_shape(value)->rank, axes[MAX_RANK];
    if (rank < 2) {
        REPORT(c, SHAPE, "`mT` needs two axes or more, but this is %s", value_describe(c, value));
        return NULL;
    }
    for (int i = 0; i < rank; i++) axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return value_permute(c, value, axes);
}

static const char *const tensor_names[] = {"shape", "dtype",    "buffer", "ndim", "size", "T",
                                           "mT",    "itemsize", "data",   "real", "imag"};

int attribute_names(const Value *value, const char *const **names) {
    static const char *const buffer_names[] = {"nbytes", "buffer"};
    if (value->kind == VALUE_GRID) return *names = grid_attribute_names, GRID_ATTRIBUTE_COUNT;
    if (value->kind == VALUE_BUFFER) return *names = buffer_names, COUNT_OF(buffer_names);
    return *names = tensor_names, value_is_numeric(value) ? COUNT_OF(tensor_names) : 0;
}

static const Value *tensor_attribute(Checker *c, const Value *value, const char *name) {
    const Shape *shape = value_shape(value);
    if (!strcmp(name, "shape")) return value_from_syms(c, shape->rank, shape->extents);
    if (!strcmp(name, "dtype")) return VALUE(c, DTYPE, .dtype = value_dtype(c, value));
    if (!strcmp(name, "ndim")) return value_constant(c, constant_integer(shape->rank));
    if (!strcmp(name, "size")) return value_from_sym(c, require_count(c, shape, ERROR_MEMORY));
    if (!strcmp(name, "T")) return value_permute(c, value, NULL);
    if (!strcmp(name, "mT")) return transpose_matrices(c, value);
    if (!strcmp(name, "itemsize"))
        return value_constant(c, constant_integer(dtype_bytes(value_dtype(c, value))));
    if (!strcmp(name, "data")) return value_new(c, value);
    if (!strcmp(name, "real")) return APPLY(c, OP_REAL, value);
    if (!strcmp(name, "imag")) return APPLY(c, OP_IMAG, value);

    Diagnostic *error = REPORT(c, NAME, "a tensor has no attribute `%s`", name);
    const char *suggestion = diagnostic_suggest(name, tensor_names, COUNT_OF(tensor_names));
    if (suggestion)
        diagnostic_help(error, "did you mean `%s`?", suggestion);
    else if (program_builtin(c->program, name, false) || program_global(c->program, name))
        diagnostic_help(error, "a function is called as `x.%s()`", name);
    else
        diagnostic_help(error, "it has `shape`, `dtype`, `buffer`, `ndim`, `size`, `itemsize`, "
                               "`T`, `mT`, `data`, `real` and `imag`");
    return NULL;
}

const Value *attribute_find(Checker *c, const Value *value, const char *name) {
    if (!value_is_numeric(value) && value->kind != VALUE_BUFFER && value->kind != VALUE_GRID) {
        REPORT(c, TYPE, "%s has no attribute `%s`", value_describe(c, value), name);
        return NULL;
    }
    if (!strcmp(name, "buffer")) {
        snapshot_note_region(c, value->kind == VALUE_GRID ? value->grid->base : value);
        return VALUE(c, REGION, .region = value->region);
    }
    if (value_is_numeric(value)) return tensor_attribute(c, value, name);
    if (value->kind == VALUE_GRID) return grid_attribute(c, value->grid, name);
    if (!strcmp(name, "nbytes")) return value_from_sym(c, value_shape(value->bytes)->extents[0]);
    diagnostic_help(REPORT(c, NAME, "a buffer has no attribute `%s`", name),
                    "it has `nbytes` and `buffer`; `get(dtype)` gives a tensor");
    return NULL;
}
