// Builds tensor IR. The builder infers dtypes and shapes, and trusts its caller: rules are
// enforced on users' programs by the checker, and on the IR by `function_verify`.
#pragma once

#include "ir/function.h"

// Callers set the fields directly. New instructions take `span`, `facts` and `interior`.
typedef struct Builder {
    Arena *arena;
    Function *function;
    Block *block;
    Inst *before; // Insert before this instruction of `block`; NULL appends.
    Span span;
    const Facts *facts;
    bool interior;
} Builder;

// An empty function with a symbol table of its own.
Function *function_new(Arena *arena, const char *name, Span span);

// A builder that inserts just before or after `inst`, with its span and facts.
Builder builder_before(Function *function, Inst *inst);
Builder builder_after(Function *function, Inst *inst);
Builder builder_inside(Builder builder, Block *block); // The same one, at the end of `block`.

// Inserts a copy of `inst`, with a new id and its own copy of the operand array.
Inst *build_inst(Builder *builder, const Inst *inst);

Inst *build_constant(Builder *builder, DType dtype, Constant value); // Converts `value`.
Inst *build_sym(Builder *builder, Sym sym);
Inst *build_parameter(Builder *builder, int index, DType dtype);
Inst *build_new_parameter(Builder *builder, DType dtype); // Also adds it to a scalar function.
Inst *build_iota(Builder *builder, Sym extent);
Inst *build_load(Builder *builder, const View *view);

// Each returns `value` itself where it would change nothing.
Inst *build_reindex(Builder *builder, Inst *value, const IndexMap *map);
Inst *build_reshape(Builder *builder, Inst *value, const Shape *shape);
// By NumPy's rule: axes align at the end, and one whose extent is the constant 1 stretches.
Inst *build_broadcast(Builder *builder, Inst *value, const Shape *shape);
Inst *build_convert(Builder *builder, Inst *value, DType dtype);
Inst *build_bitcast(Builder *builder, Inst *value, DType dtype);

Inst *build_window(Builder *builder, Inst *value, int axis, Sym size);
// Of the last two axes, which have one extent. It is a gather.
Inst *build_diagonal(Builder *builder, Inst *value);
Inst *build_gather(Builder *builder, Inst *value, int axis, int count, Inst *const *indices);
Shape gathered_shape(const Inst *inst); // Of what a gather reads, or a scatter writes.

// The result has `extent` along `axis`. A NULL `fill` is 0.
Inst *build_extend(Builder *builder, Inst *value, int axis, Sym before, Sym extent, Op border,
                   Inst *fill);

Inst *build_elementwise(Builder *builder, Op op, Inst *const *operands);
#define BUILD(builder, op, ...) build_elementwise(builder, op, (Inst *[]){__VA_ARGS__})
Inst *build_call(Builder *builder, const Definition *callee, Inst *const *operands);

// `extent` is that of the result's last axis.
Inst *build_routine(Builder *builder, const char *name, int variant, Inst *value, DType dtype,
                    Sym extent);

Inst *build_reduce(Builder *builder, Op combine, Inst *value, unsigned axes);
Inst *build_dot(Builder *builder, Inst *a, Inst *b, unsigned axes);
Inst *build_along(Builder *builder, Op op, Inst *value, int axis); // argmax, argmin, cumsum
Inst *build_scan(Builder *builder, const Function *combiner, Inst *const *operands, int axis,
                 int member);
// Copies straight-line code on scalars onto arguments of one shape. Gives the copies, by id.
Inst **build_inlined(Builder *builder, const Function *function, Inst *const *arguments);

// Returns a new variable with the value of an i64 scalar that is known to lie in a range.
Sym build_bind(Builder *builder, Inst *value, const char *name, int64_t low, int64_t high);

// Makes a local storage and allocates it here.
const Storage *build_allocate(Builder *builder, const char *name, DType dtype, const Shape *shape);
Inst *build_store(Builder *builder, const View *view, Inst *value);
Inst *build_scatter(Builder *builder, const View *view, int axis, int count, Inst *const *indices,
                    Op combine, Inst *value);

// `texts` has one more entry than `values`.
Inst *build_check(Builder *builder, Inst *condition, ErrorClass error, const char *const *texts,
                  int value_count, Inst *const *values);
Inst *build_print(Builder *builder, int count, const PrintItem *items);

// These make the instruction and its empty blocks, and leave the builder where it is.
Inst *build_for(Builder *builder, const char *name, Sym count, bool parallel);
Inst *build_loop(Builder *builder);
Inst *build_if(Builder *builder, Inst *condition);
Inst *build_jump(Builder *builder, Op op); // break, continue

// Copies the body of a `for`, with its variable replaced by `index`, and with variables and storage
// of its own. `copies` is filled in, from each instruction to its copy.
void build_iteration(Builder *builder, const Inst *loop, Sym index, Map *copies);

// Copies a block of any statement into the builder's. `index` stands for the variable of a `for`.
// If the builder's block is that of a `for`, the copies know the bounds of its variable.
void build_copy(Builder *builder, const Block *block, Sym index, Map *copies);

// Makes a loop of `count` of the iterations of `loop`, from `start` on. `known`, unless NULL, takes
// each Sym of the body to one that is equal to it in those iterations.
Inst *build_part(Builder *builder, const Inst *loop, Sym start, Sym count, const Rewriter *known,
                 Map *copies);

// Copies a kernel's `body`, with each atom that is a key of `known` replaced by its value there.
// The strided parameters get stand-ins, whose frames have those values too.
void build_version(Builder *builder, const Block *body, const Map *known);
