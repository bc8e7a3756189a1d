// The built-in functions that are written in C. They work on values that have been evaluated, and
// know nothing of syntax, names or helpers.
#pragma once

#include "check/memory/memory.h"

enum { PARAMETER_LIMIT = 10 };

// Arguments in the order of the parameters. None is poison: an optional one that was left out, or
// given as `None`, is NULL. The call is the current span.
typedef struct Call {
    const Builtin *builtin;
    const Value *arguments[PARAMETER_LIMIT];
    bool has_keywords;
} Call;

// `parameters` is like "x, dtype=None, *, address=None". A default is there for the reader, and
// only makes the parameter optional. Those after `*` are given by keyword only, and `*name` takes
// the remaining positional arguments as a tuple.
struct Builtin {
    const char *name, *parameters;
    const Value *(*check)(Checker *c, const Call *call);
    int variant;         // Tells apart rows that share a function; often an Op.
    const char *summary; // Its entry in the reference. Without one, only the library sees it.
};

// Each table ends with an empty row, and so does the list of them.
typedef struct BuiltinTable {
    const char *family; // Its heading in the reference.
    const Builtin *rows;
} BuiltinTable;

extern const BuiltinTable builtin_tables[];
extern const Builtin einsum_builtins[], scan_builtins[];
extern const Builtin elementwise_builtins[], reduction_builtins[], view_builtins[],
    creation_builtins[], print_builtins[], scratch_builtins[], grid_builtins[], gradient_builtins[],
    intrinsic_builtins[], routine_builtins[], moving_builtins[], window_builtins[];

// For each axis of the first argument, the indices of its elements that are not zero.
const Value *call_nonzero(Checker *c, const Call *call);
// The class that the library names by a string such as "type".
ErrorClass builtin_error_class(const Value *name);
