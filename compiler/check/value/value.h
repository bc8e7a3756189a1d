// The checker's values, and the operations on them that need no syntax. The checker is an
// interpreter of the syntax tree whose values are partly known: evaluating an expression gives a
// Value, and emits the IR for the rest of it. Each file here calls only those listed before it.
//
// A NULL Value is poison. It means that an error has been reported, and whoever gets one gives up
// in silence, so one mistake gives one message. So it is with a NULL Sym or Inst, and with false.
// Functions here take no poison unless they say so.
#pragma once

#include "grad/grad.h"
#include "scratch/scratch.h"

typedef struct Value Value;
typedef struct Builtin Builtin;
typedef struct Snapshot Snapshot;

enum {
    LIMIT_OPERATIONS = 200000,
    // What is not an operation still takes time and memory, so that has limits too.
    LIMIT_STEPS = 20 * LIMIT_OPERATIONS,
    LIMIT_INSTRUCTIONS = 10 * LIMIT_OPERATIONS,
    LIMIT_INLINED_DEPTH = 50000,
};

// What the kernels and `const`s of a program share of those limits.
typedef struct Budget {
    int depth;      // Of expressions being evaluated, through helpers and consts.
    bool exhausted; // A limit was passed, and nothing more is evaluated.
} Budget;

// The state of the `snapshot_` functions.
typedef struct Snapshots {
    Map *places; // Where the program's kernels, each checked by itself, have had one.
    Map copies;  // The numbers of those that an earlier pass over this kernel found to need a copy.
    int reshapes; // How many there have been, of any kind. That numbers them.
    Map intact;   // For each storage, the newest since the last store to it.
    LIST(Snapshot *) all;
    bool may_mute;     // This pass can be repeated, so its diagnostics need not be kept.
    int errors_before; // At its start.
} Snapshots;

// The state of checking one kernel. `builder.span` is the expression or statement at hand: errors
// point at it, and new values and instructions take it. `builder.facts` is what is known there.
typedef struct Checker {
    Arena *arena;
    Diagnostics *diagnostics;
    const Memories *memories;
    Budget *budget;
    struct Program *program; // The names declared at the top of files.
    Builder builder;
    SymTable *syms;
    DType default_float;
    struct MemoryState *memory; // Belongs to the `memory_` functions.
    Gradients gradients;
    Snapshots snapshots;
    Span device_span; // Of the first `device=` in the kernel that names one, if any does.
    // `combiner_check`, for the built-ins, which cannot call a function themselves.
    const Function *(*check_combiner)(struct Checker *c, const Value *function, const Value *like,
                                      DType *dtypes);

    struct Scopes *scopes;
    const Span *caller; // The call of the helper being inlined.
    // In the library's code, the function that the user called; otherwise NULL. That code acts as
    // one operation at the call, and ends at its first error.
    const char *library_call;
    int errors_before_call;
    const struct Activation *activation; // The innermost helper being inlined.
    int call_depth;
    const Span *kernel_call; // The innermost of those calls that is of a kernel, or NULL.
    struct Stretch *stretch; // The innermost body or loop that a jump could leave.
    int exits; // How many jumps have left one, other than those that are a loop's own in the IR.
    int allocations; // How many have been made.
    int64_t operations;
    int64_t steps;      // All that is evaluated, however small.
    bool met_poison;    // Some name was poisoned, perhaps by an error outside this kernel.
    bool scalar_only;   // An instance, whose integers are never symbolic.
    bool trusted;       // A routine, which is taken to keep every rule.
    bool in_entry;      // In a kernel's signature, where comparisons are of exact integers.
    Inst *check_waived; // In `entry`, which has no `if`: new checks pass wherever this holds.
    Map ties;       // From each size to another that a `==` in `requires` ties it to, or to itself.
    Map bound;      // The variable bound to each integer scalar that has needed one.
    Map windows;    // The frames that window.c has made.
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
    const char *parameter; // In the library's code, which of the user's arguments it is.
    int born;              // For the whole of an allocation, its number, from 1; otherwise 0.
    bool defaulted;        // Its dtype is `default_float`, or that one's complex, only by omission.
    const Region *region;  // A region, or where a view, buffer or grid lies. NULL is `hbm`.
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
            Snapshot *snapshot; // If it comes from a `reshape` of storage that is not dense.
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
        const Value *bytes; // A buffer's, as a `u8` view.
        const struct Grid *grid;
    };
};

// A copy of `value` on the arena, with the current span. In the library's code, a value of the
// user's keeps its own.
Value *value_new(Checker *c, const Value *value);
#define VALUE(c, which, ...) value_new(c, &(Value){.kind = VALUE_##which, __VA_ARGS__})

const Value *value_none(Checker *c);
const Value *value_constant(Checker *c, Constant constant);
const Value *value_computed(Checker *c, Inst *inst);
const Value *value_from_sym(Checker *c, Sym sym); // A constant if `sym` is one, else an i64.
const Value *value_tuple(Checker *c, int count, const Value *const *items); // Takes poison.
const Value *value_from_syms(Checker *c, int count, const Sym *syms);       // A tuple.
// The whole of a new allocation: writable, and adopted rather than copied by `var`.
Value *value_allocation(Checker *c, const View *view, const Region *region);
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
const Value *value_reindex(Checker *c, const Value *value, const IndexMap *map); // May fail.
// Puts axes in the order of `axes`, or reverses them if that is NULL. The second may fail.
IndexMap value_permutation(Checker *c, const Shape *shape, const int *axes);
const Value *value_permute(Checker *c, const Value *value, const int *axes);

// `build_store`, for a value that is ready. Every store must go through here, and a scatter must
// forget the loads of its view.
void value_store(Checker *c, const View *view, Inst *value);
void value_forget_loads(Checker *c, const View *view);

bool value_is_integer(const Checker *c, const Value *value); // A numeric scalar of that kind.
bool value_is_constant(const Value *value, Kind kind);
bool value_is_sequence(const Value *value); // A tuple or a list.
// The items of a sequence. Any other value counts as its own only item.
int value_item_count(const Value *value);
const Value *value_item(const Value *value, int index);
DType value_default_dtype(const Checker *c, Kind kind);
// Whether a float's dtype was never stated: it is untyped, or got `default_float` by omission.
bool value_is_defaulted(const Checker *c, const Value *value);
// A computed value whose dtype is as stated, or not, as that of `source`.
const Value *value_derived(Checker *c, Inst *inst, const Value *source);
// Applies `map` to a value, or to all that a tuple or list holds at any depth. May fail.
const Value *value_map(Checker *c, const Value *value,
                       const Value *(*map)(Checker *, const Value *));
// What a name holds for `value`. Takes poison, and may fail.
const Value *value_named(Checker *c, const Value *value);
// As it would be written, if all of it is known at compile time; otherwise NULL.
const char *value_spell(Checker *c, const Value *value);
// The source text of a value in backticks, if that is short; otherwise `fallback`.
const char *value_quote(Checker *c, const Value *value, const char *fallback);

// Counts work against the limits on a kernel. False once one is passed.
bool checker_spend(Checker *c, int operations, int steps);
// Counts a text that is compared or copied. The next `checker_spend` sees a limit that it passes.
void checker_spend_text(Checker *c, const char *text);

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

// ---- snapshot.c: reshapes that keep their values. value.c tells it of reads and stores.

bool snapshot_is_due(Checker *c, bool is_dense); // Whether the `reshape` at hand is one.
bool snapshot_needs_copy(const Checker *c, int number);
const Value *snapshot_begin(Checker *c, int number, const Value *view); // `view`, as a new one.
void snapshot_note_read(Checker *c, const Value *view);
void snapshot_note_store(Checker *c, const Storage *storage);
// The region of `value`, which may be anything, is asked for or is kept occupied by it.
// That may leave `c->diagnostics` muted, and then the kernel must be checked again.
void snapshot_note_region(Checker *c, const Value *value);
void snapshot_note_place(const Value *view); // It is stored through, and so stays a view.
bool snapshot_is_value(const Value *view);   // It is part of one that is no place so far.
// At the end of a kernel. True if `copies` has grown, and the kernel must be checked again.
bool snapshot_find_copies(Checker *c);

// ---- require.c: rules that are proved, refused, or left to run time

// What is reported when a rule is broken. Each `{}` in `text` stands for the next of `values`.
typedef struct Failure {
    ErrorClass error;
    const char *text;
    Sym values[4];
    bool waits; // A run-time value is involved, even if it cancels, so this is no compile error.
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
// The number of elements, once `require_size` has held it to what a tensor can have.
Sym require_count(Checker *c, const Shape *shape, ErrorClass error);
// Widens `shape` by NumPy's rule so that `other` broadcasts to it.
bool require_broadcast(Checker *c, Shape *shape, const Shape *other);
// The map that broadcasts `from` to exactly `to`; extra leading axes of extent 1 are dropped.
// `action` is "store" or "broadcast".
bool require_stretch(Checker *c, const Shape *from, const Shape *to, const char *action,
                     IndexMap *map);
// `sym`, which a check holds to at least `least`. If it is a smaller constant, that check always
// fails, and `least` takes its place so that the code after it is well formed.
Sym require_settle(Sym sym, int least);
bool require_rank(Checker *c, int rank);
// A constant axis, which may count from the end.
bool require_axis(Checker *c, const Value *value, int rank, int *axis);
// The size that stands for all those tied to `size`; NULL if it is no size.
Sym require_tie_root(Checker *c, Sym size);

// ---- integer.c: from integer scalars to symbolic integers

// The exact value of an integer scalar that serves as `what` ("an index"). Arithmetic in it that
// passes i64 is an error of class `error`.
Sym integer_exact(Checker *c, const Value *value, const char *what, ErrorClass error);
// An integer, or a tuple or list of them, as a shape. A negative extent is `error[value]`.
bool integer_shape(Checker *c, const Value *value, const char *what, Shape *shape);

// The positions of a slice or a `range`. `step` is a non-zero constant, or positive.
typedef struct Range {
    Sym start, step, count;
} Range;

// The integer scalar `formula` in `dtype`, if it is made of symbolic integers and cannot wrap.
const Value *integer_symbolic(Checker *c, const Formula *formula, DType dtype);
// What to keep of `formula` for a scalar of `dtype` that was computed with wrapping; or NULL.
const Formula *integer_formula(Checker *c, const Formula *formula, DType dtype);
// The value that an integer scalar holds, if it is a constant or symbolic; otherwise NULL.
Sym integer_known(Checker *c, const Value *value);
// The same for any but a u64, by binding a variable to it where need be.
Sym integer_variable(Checker *c, const Value *value);
bool integer_fits(Checker *c, Sym sym, DType dtype); // Provably, and in i64 too.
// Bounds on the elements of an integer or bool instruction.
Interval integer_bounds(const Inst *inst);

// The integers of `range(start, stop, step)`, where `start` and `step` may be NULL. The count is
// not positive if there are none. `*end` is `stop`.
bool integer_range(Checker *c, const Value *start, const Value *stop, const Value *step,
                   Range *range, Sym *end);
// A checked step of a range or a slice, 1 if `step` is NULL.
Sym integer_step(Checker *c, const Value *step);
// How many steps start within `length`. Both fit in i64, and so does `length - 1`.
Sym integer_count_steps(Checker *c, Sym length, Sym step);
// A variable equal to `sym`, which fits in i64, if it is deep or long; else `sym`. Each step of
// a long chain of arithmetic would otherwise carry all the steps before it through every pass.
Sym integer_shallow(Checker *c, Sym sym);

// ---- promotion.c: the dtypes of elementwise operations

// How an elementwise operation is carried out.
typedef struct Promotion {
    Op op;                    // OP_NONE if it changes nothing.
    const Definition *callee; // For a `call`.
    int count;                // Of operands.
    DType dtype;              // What the operands are converted to,
    DType literal;            // and what the untyped ones pass through on the way.
    bool untyped, defaulted;
} Promotion;

bool promotion_find(Checker *c, Op op, const Definition *callee, const Value *const *operands,
                    Promotion *promotion);
// The dtype that `where` would choose among any number of values.
bool promotion_choose(Checker *c, int count, const Value *const *values, Promotion *promotion);
bool promotion_join(Checker *c, DType a, DType b, DType *result); // Reports a pair that has none.
DType promotion_widen_float(DType dtype);                         // f32 for a narrow float.
DType promotion_widen(DType dtype); // That, and i32 for 8- and 16-bit integers.
// What the user wrote for an operation: `+`, `exp`, or the library's function that has it inside.
const char *promotion_spelling(const Checker *c, Op op, const Definition *callee);

// ---- elementwise.c and product.c: operators

// Applies an elementwise operation by the rules for constants, dtypes and broadcasting. Takes
// poison. `callee` is NULL but for a `call`.
const Value *elementwise_apply(Checker *c, Op op, const Definition *callee,
                               const Value *const *operands);
#define APPLY(c, op, ...) elementwise_apply(c, op, NULL, (const Value *[3]){__VA_ARGS__})
// For `old op= value` at elements of `dtype` that are not read here: `value` in the dtype that the
// operation computes in. `*op` becomes the IR's operation for it.
const Value *elementwise_update(Checker *c, Op *op, DType dtype, const Value *value);
const Value *elementwise_astype(Checker *c, const Value *value, DType dtype);
const Value *product_apply(Checker *c, const Value *left, const Value *right); // `@`

// ---- logic.c: conditions

// `left op right` for a comparison, of numbers or of anything else that has `==`.
const Value *logic_compare(Checker *c, Op op, const Value *left, const Value *right);
// A constant or computed bool scalar, read from `value`. Takes poison.
const Value *logic_condition(Checker *c, const Value *value, const char *what);
const Value *logic_not(Checker *c, const Value *condition);
// `left and right` or `left or right`, of conditions. `right` is called only if it may be needed.
const Value *logic_short_circuit(Checker *c, Op op, const Value *left,
                                 const Value *(*right)(Checker *c, const void *context),
                                 const void *context);
// For `entry`, which has no `if`: evaluates as if only where `condition` is `truth`, though it
// always runs, by waiving its checks elsewhere.
const Value *logic_evaluate_waived(Checker *c, const Value *condition, bool truth,
                                   const Value *(*evaluate)(Checker *c, const void *context),
                                   const void *context);
void logic_flatten(Inst *branch); // Replaces an `if` with the instructions of both its blocks.
// Adds to the facts what follows from a condition being `truth`.
void logic_assume(Checker *c, const Value *condition, bool truth);

// Moves the builder into a block of the IR, and back to where it was, with the facts it had.
Builder checker_enter_block(Checker *c, Block *block);
void checker_leave_block(Checker *c, const Builder *outer);

// ---- array.c: tensors made of numbers and lists

// A read-only copy in new storage.
const View *array_spill(Checker *c, Inst *inst);
// Converts a value that is to fill a tensor. Unlike `astype`, this never wraps or saturates a
// scalar. May fail.
Inst *array_element(Checker *c, const Value *value, DType dtype);
// `array(items, dtype)`. The dtype is inferred if `dtype` is NULL.
const Value *array_make(Checker *c, const Value *items, const DType *dtype);
// A tuple or a list as an array, whose untyped floats have double precision if `other`, which may
// be anything or NULL, has. Any other value stays as it is.
const Value *array_operand(Checker *c, const Value *value, const Value *other);
// The dtype that would be inferred.
bool array_dtype(Checker *c, const Value *items, DType *dtype, bool *defaulted);

// ---- window.c: windows and diagonals, which are read-only

// The runs of `size` elements along `axis`, which has that many.
const Value *window_slide(Checker *c, const Value *x, int axis, Sym size);
const Value *window_diagonal(Checker *c, const Value *x); // Of the last two axes, of one extent.
bool window_is_under(const Checker *c, const View *view); // Whether it is a part of either.
Inst *window_load(Checker *c, Builder *builder, const View *view); // `build_load`, for any view.

// ---- reshape.c: strides

// The same elements in a shape that has as many, or NULL if no strides are known to reach them.
const View *reshape_view(Checker *c, const View *view, const Shape *shape);

// ---- mask.c: bool tensors as indices

// Where a bool tensor is true, counted in row-major order. The extent is a new variable.
Inst *mask_places(Checker *c, Inst *mask);
// The index along one axis of `shape` at each of those places.
Inst *mask_indices(Checker *c, Inst *places, const Shape *shape, int axis);

// ---- apart.c

// Requires that two views share no element. `text` is the message, of the class `alias`.
bool apart_require(Checker *c, const View *a, const View *b, const char *text);

// ---- index.c and store.c

// An integer index on an axis, checked; a negative constant counts from the end. `what` names the
// axis in messages: "axis 0 of `x`".
Sym index_position(Checker *c, const Value *index, Sym extent, const char *what);

// A slice of an axis, checked.
bool index_range(Checker *c, const Value *slice, Sym extent, const char *what, Range *range);

// What an index selects: `base`, with `count` adjacent axes from `axis` on still to be gathered.
typedef struct Selection {
    const Value *base;
    int axis, count;
    Inst *indices[RANK_LIMIT];
    Inst *mask;      // If the indices all come from one mask, that, in the shape of `base`.
    Shape shape;     // After gathering, if there is any.
    bool is_element; // Every axis had an integer.
} Selection;

bool index_select(Checker *c, const Value *base, int count, const Value *const *indices,
                  Selection *selection);
const Value *index_read(Checker *c, const Selection *selection);

// `place = value`, or `place op= value` unless `op` is OP_NONE.
bool store_selection(Checker *c, const Selection *place, Op op, const Value *value);

// Reports unless `place` is a writable view. It then counts as stored through.
bool store_allowed(Checker *c, const Value *place);
// Converts a numeric value for a store into the view `place`, by the rules for kinds and defaults.
Inst *store_convert(Checker *c, const Value *place, const Value *value);
