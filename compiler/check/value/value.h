// What the checker's files share. The checker is an interpreter of the syntax tree whose values
// are partly known: evaluating an expression gives a Value, and emits the IR for the rest of it.
//
// A NULL Value is poison. It means that an error has been reported, and whoever gets one gives up
// in silence, so one mistake gives one message. So it is with a NULL Sym or Inst, and with false.
// Functions here take no poison unless they say so.
#pragma once

#include "check/check.h"
#include "grad/grad.h"
#include "ir/build.h"
#include "support/map.h"

typedef struct Value Value;
typedef struct Builtin Builtin;

// The state of checking one kernel. `builder.span` is the expression or statement at hand: errors
// point at it, and new values and instructions take it. `builder.facts` is what is known there.
typedef struct Checker {
    Arena *arena;
    Diagnostics *diagnostics;
    const CheckOptions *options;
    Library *library; // The names declared at the top of files.
    Builder builder;
    SymTable *syms;
    DType default_float;
    struct MemoryState *memory; // Belongs to the `memory_` functions.
    Gradients gradients;

    struct Scopes *scopes;
    const Span *caller; // The call of the helper being inlined.
    int call_depth;
    const Inst *loop;   // What `break` would leave; NULL outside the loops of this helper.
    int operations;     // How many have been evaluated, which also serves as a clock.
    int64_t steps;      // The same for all work, however small.
    bool met_poison;    // Some name was poisoned, perhaps by an error outside this kernel.
    bool scalar_only;   // A helper of a library, whose integers are never symbolic.
    bool in_entry;      // In a kernel's signature, where comparisons are of exact integers.
    Inst *check_waived; // In `entry`, which has no `if`: new checks pass wherever this holds.
    Map ties;       // From each size to another that a `==` in `requires` ties it to, or to itself.
    Map bound;      // The variable bound to each integer scalar that has needed one.
    Map remembered; // Checks and divisions that need not be made again.
    LIST(const Value *) recent_loads; // Integer scalars that no store has changed since.
} Checker;

// ---- value.c: values, and what built-ins expect of their arguments

typedef enum ValueKind {
    VALUE_CONSTANT, // An untyped number.
    VALUE_COMPUTED, // A read-only tensor or scalar of the IR.
    VALUE_VIEW,     // Storage, not yet read.
    VALUE_NONE,
    VALUE_STRING,
    VALUE_DTYPE,
    VALUE_TUPLE,
    VALUE_LIST,
    VALUE_SLICE,    // Only between the brackets of an index,
    VALUE_ELLIPSIS, // and so is this.
    VALUE_FUNCTION,
    VALUE_REGION,
    VALUE_BUFFER,
    VALUE_GRID,
} ValueKind;

// The integer arithmetic that made a scalar, kept because it may have wrapped. Where the scalar is
// used as an index, the arithmetic is done again, exactly and with checks.
typedef struct Formula {
    Op op;
    bool round_up; // With OP_FLOOR_DIV: `cdiv`.
    bool shifts;   // It was written as a shift.
    const Value *left, *right;
    int size;
} Formula;

// Why a bool scalar holds: a comparison of integer scalars, or `and`, `or` or `not` of others.
typedef struct Condition {
    Op op;
    const Value *left, *right;
    int size;
} Condition;

struct Value {
    ValueKind kind;
    Span span;
    int born;       // For the whole of an allocation, the clock when it was made; otherwise 0.
    bool defaulted; // Its dtype is `default_float`, or that one's complex, only by omission.
    const struct Region *region; // A region, or where a view, buffer or grid lies. NULL is `hbm`.
    union {
        Constant constant;
        struct {
            Inst *inst;
            bool untyped; // An f64 or c128 scalar made only of integers and constants.
            bool named;   // It has passed through a `let` or a helper.
            Sym sym;      // An integer scalar's value, if known.
            const Formula *formula;
            const Condition *condition;
        };
        struct {
            const View *view;
            bool writable;
        };
        struct {
            const Value *const *items; // Of a tuple or list.
            int count, weight;         // `weight` counts the items at every depth.
        };
        struct {
            const Value *start, *stop, *step; // Each NULL if left out.
        };
        struct {
            const Builtin *builtin; // One of the two is set.
            struct Global *helper;
        };
        const char *string;
        DType dtype;
        const struct Buffer *buffer;
        const struct Grid *grid;
    };
};

// A copy of `value` on the arena, with the current span.
Value *value_new(Checker *c, const Value *value);
#define VALUE(c, which, ...) value_new(c, &(Value){.kind = VALUE_##which, __VA_ARGS__})

const Value *value_none(Checker *c);
const Value *value_constant(Checker *c, Constant constant);
const Value *value_computed(Checker *c, Inst *inst);
const Value *value_from_sym(Checker *c, Sym sym); // A constant if `sym` is one, else an i64.
const Value *value_tuple(Checker *c, int count, const Value *const *items); // Takes poison.
const Value *value_from_syms(Checker *c, int count, const Sym *syms);       // A tuple.
// The whole of a new allocation: writable, and adopted rather than copied by `var`.
Value *value_allocation(Checker *c, const View *view, const struct Region *region);
// Another view of the storage under the view `base`, as writable as it is.
const Value *value_subview(Checker *c, const Value *base, const View *view);

// A numeric value is a constant, a computed value or a view. The rest of this group needs one.
bool value_is_numeric(const Value *value);
bool value_is_untyped(const Value *value);
DType value_dtype(const Checker *c, const Value *value); // If untyped, what it would be alone.
const Shape *value_shape(const Value *value);
const Value *value_read(Checker *c, const Value *value); // Loads a view; takes anything else too.
// Reads and converts, as `astype` does, except that an integer constant must fit. May fail.
Inst *value_convert(Checker *c, const Value *value, DType dtype);
Inst *value_inst(Checker *c, const Value *value); // In its own dtype. May fail.
// A view of it: itself, or a read-only copy in new storage. May fail.
const Value *value_as_view(Checker *c, const Value *value);
const Value *value_reindex(Checker *c, const Value *value, const IndexMap *map); // May fail.

// For messages: "a tuple", "an `f32[M, N]` tensor".
const char *value_describe(Checker *c, const Value *value);

// Reports `error[type]`: "WHAT must be WANTED, but this is ...". `what` is like "`axis`".
Diagnostic *expect_failed(Checker *c, const Value *value, const char *what, const char *wanted);
// Each reports that error unless the value is as its name says. Those with a `result` leave it
// alone, and succeed, when `value` is an argument that was left out.
bool expect_numeric(Checker *c, const Value *value, const char *what);
bool expect_dtype(Checker *c, const Value *value, const char *what, DType *result);
bool expect_bool(Checker *c, const Value *value, const char *what, bool *result);
bool expect_string(Checker *c, const Value *value, const char *what, const char **result);
bool expect_integer(Checker *c, const Value *value, const char *what, int64_t *result); // Constant.

// Starts an error at the current span, or at another.
#define REPORT(c, class, ...) REPORT_AT(c, class, (c)->builder.span, __VA_ARGS__)
#define REPORT_AT(c, class, span, ...)                                                             \
    diagnostic_error((c)->diagnostics, ERROR_##class, span, __VA_ARGS__)

// ---- integer.c: from integer scalars to symbolic integers

// The exact value of an integer scalar that serves as `what` ("an index"). Arithmetic in it that
// passes i64 is an error of class `error`.
Sym integer_exact(Checker *c, const Value *value, const char *what, ErrorClass error);
// An integer, or a tuple or list of them, as a shape. A negative extent is `error[value]`.
bool integer_shape(Checker *c, const Value *value, const char *what, Shape *shape);

// ---- require.c: rules that are proved, refused, or left to run time

// What is reported when a rule is broken. Each `{}` in `text` stands for the next of `values`.
typedef struct Failure {
    ErrorClass error;
    const char *text;
    Sym values[4];
    bool
        waits; // A run-time value is involved, even if it cancels out, so this is no compile error.
} Failure;
#define FAILURE(class, ...) (&(Failure){.error = ERROR_##class, .text = __VA_ARGS__})

// For example `require_le(c, n, room, FAILURE(CAPACITY, "{} exceeds {}", .values = {n, room}))`.
// A breach between constants is an error, and gives false. Otherwise, unless the rule is proved, a
// check is emitted, with a warning if it is sure to fail. Either way the rule is a fact afterwards.
bool require_le(Checker *c, Sym a, Sym b, const Failure *failure);
bool require_eq(Checker *c, Sym a, Sym b, const Failure *failure);
// Emits a check of a bool scalar, whose message has `{}` for each of the real scalars `values`.
void require_true(Checker *c, Inst *condition, ErrorClass error, const char *text, int count,
                  Inst *const *values);
// The rule for two extents that must agree. Returns the one to go on with. `what` leads the
// message: "cannot store `[M]` into `[N]`".
Sym require_same_extent(Checker *c, Sym a, Sym b, const char *what);
// Checks at run time that each extent, and the bytes of the whole, stay under SIZE_LIMIT.
void require_size(Checker *c, const Shape *shape, DType dtype, ErrorClass error);

// ---- index.c and store.c

// An integer index on an axis, checked; a negative constant counts from the end. `what` names the
// axis in messages: "axis 0 of `x`".
Sym index_position(Checker *c, const Value *index, Sym extent, const char *what);

// A slice of an axis, checked. `step` is a non-zero constant, or positive.
typedef struct Range {
    Sym start, step, count;
} Range;
bool index_range(Checker *c, const Value *slice, Sym extent, const char *what, Range *range);

// `place = value`, with all its rules. `place` may be any value; a grid goes to `grid_store`.
bool store_value(Checker *c, const Value *place, const Value *value);
// Reports unless `place` is a writable view.
bool store_allowed(Checker *c, const Value *place);
// Converts a numeric value for a store into the view `place`, by the rules for kinds and defaults.
Inst *store_convert(Checker *c, const Value *place, const Value *value);
// `build_store`, for a value that is ready. Every store must go through here.
void store_emit(Checker *c, const View *view, Inst *value);

// ---- call.c: built-in functions

enum { PARAMETER_LIMIT = 10 };

// Arguments in the order of the parameters. None is poison: an optional one that was left out, or
// given as `None`, is NULL. The call is the current span.
typedef struct Call {
    const Builtin *builtin;
    const Value *arguments[PARAMETER_LIMIT];
} Call;

// `parameters` is like "x, dtype?, *, address?": `?` marks an optional one, those after `*` are
// given by keyword only, and `*name` takes the remaining positional arguments as a tuple.
struct Builtin {
    const char *name, *parameters;
    const Value *(*check)(Checker *c, const Call *call);
    int variant; // Tells apart rows that share a function; often an Op.
};

// A file for each family. Each table ends with a row that has no name.
extern const Builtin elementwise_builtins[], reduction_builtins[], view_builtins[],
    creation_builtins[], print_builtins[], memory_builtins[], grid_builtins[], gradient_builtins[];

// Declares a name that every file sees, and may shadow.
void library_predeclare(Checker *c, const char *name, const Value *value);

// ---- Regions, allocations and their lifetimes

// Predeclares each region, as a value. Called once for each library.
void memory_declare_regions(Checker *c);
const char *memory_region_name(const struct Region *region);

// Around each kernel, and anything else that is evaluated: a `const`, a helper of a library.
void memory_begin(Checker *c);
// `memory_end` gives true to have the kernel checked again, with `memory` carried over.
bool memory_end(Checker *c);

// Around each block of the source, a kernel's body and an inlined helper's included; they need not
// be blocks of the IR. `end` is the closing brace. What `kept` refers to, if it is not NULL, is a
// helper's result and lives on in the enclosing block.
void memory_enter(Checker *c);
void memory_leave(Checker *c, Span end, const Value *kept);

// Uninitialized storage, for `var`, `full` and their kin, as `value_allocation` gives it. No extent
// is negative; the limits of the region and `require_size` are checked here. `name` is the
// `name=` argument, or NULL.
Value *memory_allocate(Checker *c, const struct Region *region, DType dtype, const Shape *shape,
                       const char *name);

// `let` or `var` gave `name` to a value of any kind. An allocation takes the first name it gets.
void memory_name(Checker *c, const Value *value, const char *name);

// A view of `value` in another shape, if it is whole rows of an allocation that only its `address`
// keeps from being dense; else NULL.
const View *memory_reshape(Checker *c, const Value *value, const Shape *shape);

// Each of these is given a buffer or a grid. `memory_attribute` reports a name that it lacks.
const Value *memory_attribute(Checker *c, const Value *value, const char *name);
// Each index is an evaluated expression, a slice or an ellipsis. A result that is a view is also
// the place for a store.
const Value *grid_index(Checker *c, const Value *value, int count, const Value *const *indices);
bool grid_store(Checker *c, const Value *grid, Op update, const Value *value);
// A new grid with the contents that this one has now. May fail.
const Value *grid_snapshot(Checker *c, const Value *grid);
