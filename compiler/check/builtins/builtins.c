// The families of built-ins, with their headings in the reference.
#include "check/builtins/builtins.h"

#include <string.h>

const BuiltinTable builtin_tables[] = {
    {"Elementwise", elementwise_builtins},
    {"Reducing", reduction_builtins},
    {"Reducing", einsum_builtins},
    {"Scanning", scan_builtins},
    {"Rearranging", view_builtins},
    {"Rearranging", window_builtins},
    {"Making", creation_builtins},
    {"Memory", scratch_builtins},
    {"Grids", grid_builtins},
    {"Gradients", gradient_builtins},
    {"Output", print_builtins},
    {"Intrinsics", intrinsic_builtins},
    {"Intrinsics", moving_builtins},
    {"Intrinsics", routine_builtins},
    {0},
};

ErrorClass builtin_error_class(const Value *name) {
    ErrorClass error = ERROR_CLASS_COUNT - 1;
    while (error && strcmp(error_class_name(error), name->string) != 0) error--;
    return error;
}
