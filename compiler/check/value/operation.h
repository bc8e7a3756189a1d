// Operations on values that need no syntax: what operators, statements and built-ins are made of.
// The rules of `checker.h` about poison hold here too.
#pragma once

#include "check/value/value.h"

// ---- value.c

bool value_is_integer(const Checker *c, const Value *value); // A numeric scalar of that kind.
bool value_is_sequence(const Value *value);                  // A tuple or a list.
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
// Read-only storage for the checker's own use.
const View *value_temporary(Checker *c, DType dtype, const Shape *shape);

// Counts work against the limits on a kernel. False once one is passed.
bool checker_spend(Checker *c, int operations, int steps);

// ---- integer.c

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

// ---- require.c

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

// ---- elementwise.c

// Applies an elementwise operation by the rules for constants, dtypes and broadcasting. Takes
// poison.
const Value *elementwise_apply(Checker *c, Op op, const Value *const *operands);
#define APPLY(c, op, ...) elementwise_apply(c, op, (const Value *[3]){__VA_ARGS__})
// For `old op= value` at elements of `dtype` that are not read here: `value` in the dtype that the
// operation computes in. `*op` becomes the IR's operation for it.
const Value *elementwise_update(Checker *c, Op *op, DType dtype, const Value *value);
const Value *elementwise_astype(Checker *c, const Value *value, DType dtype);

// ---- promotion.c

// How an elementwise operation is carried out.
typedef struct Promotion {
    Op op;         // OP_NONE if it changes nothing.
    DType dtype;   // What the operands are converted to,
    DType literal; // and what the untyped ones pass through on the way.
    bool untyped, defaulted;
} Promotion;

bool promotion_find(Checker *c, Op op, const Value *const *operands, Promotion *promotion);
bool promotion_join(Checker *c, DType a, DType b, DType *result); // Reports a pair that has none.
DType promotion_widen_float(DType dtype);                         // f32 for f16 and bf16.
DType promotion_widen(DType dtype); // That, and i32 for 8- and 16-bit integers.
const char *promotion_spelling(Op op);

// ---- logic.c

// `left op right` for a comparison, of numbers or of anything else that has `==`.
const Value *logic_compare(Checker *c, Op op, const Value *left, const Value *right);
// A constant or computed bool scalar, read from `value`. Takes poison.
const Value *logic_condition(Checker *c, const Value *value, const char *what);
const Value *logic_not(Checker *c, const Value *condition);
// `left and right` or `left or right`, of conditions. `right` is called only if it may be needed.
const Value *logic_short_circuit(Checker *c, Op op, const Value *left,
                                 const Value *(*right)(Checker *c, const void *context),
                                 const void *context);
// Adds to the facts what follows from a condition being `truth`.
void logic_assume(Checker *c, const Value *condition, bool truth);

// Moves the builder into a block of the IR, and back to where it was, with the facts it had.
Builder checker_enter_block(Checker *c, Block *block);
void checker_leave_block(Checker *c, const Builder *outer);

// ---- index.c and store.c

// What an index selects: `base`, with `count` adjacent axes from `axis` on still to be gathered.
typedef struct Selection {
    const Value *base;
    int axis, count;
    Inst *indices[RANK_LIMIT];
    Shape shape;     // After gathering, if there is any.
    bool is_element; // Every axis had an integer.
} Selection;

bool index_select(Checker *c, const Value *base, int count, const Value *const *indices,
                  Selection *selection);
const Value *index_read(Checker *c, const Selection *selection);

// `place = value`, or `place op= value` unless `op` is OP_NONE.
bool store_selection(Checker *c, const Selection *place, Op op, const Value *value);

// ---- The families of built-ins

const Value *reduction_product(Checker *c, const Value *left, const Value *right); // `@`
const Value *view_attribute(Checker *c, const Value *value, const char *name);     // Of a number.
// `array(items, dtype)`. The dtype is inferred if `dtype` is NULL.
const Value *creation_array(Checker *c, const Value *items, const DType *dtype);
// The dtype that would be inferred.
bool creation_array_dtype(Checker *c, const Value *items, DType *dtype, bool *defaulted);
