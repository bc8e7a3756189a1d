// The tensor IR: structured blocks of instructions in single-assignment form. A value is a pure
// tensor (a scalar has rank 0), visible to the end of its block. Only statements have effects, and
// only `check` can fail: every other instruction relies on the checks before it.
#pragma once

#include "ir/op.h"
#include "ir/view.h"
#include "library/library.h"

typedef struct Inst Inst;

enum { MAX_MEMBERS = 32 }; // Of a scan.

typedef struct Block {
    Inst *first, *last;
    Inst *owner;    // The `for`, `loop` or `if`; NULL at the top.
    bool is_sequel; // As the checker leaves it: a branch that holds what follows a `return`.
} Block;

#define BLOCK_EACH(inst, block) for (Inst *inst = (block)->first; inst; inst = inst->next)

// One piece of a printed line: text, or the whole of a storage.
typedef struct PrintItem {
    const char *text;
    const Storage *storage;
} PrintItem;

// What a `for` is of a loop that was split.
typedef enum LoopPart { PART_WHOLE, PART_EDGE, PART_MIDDLE } LoopPart;

// What each operation uses, besides its operands (a0, a1, ...):
//
//   constant   `constant`, exactly an element of the dtype. Rank 0.
//   sym        `sym` as an i64. Rank 0.
//   parameter  The scalar parameter, size or stride numbered `index`. Rank 0.
//   iota       0, 1, 2, ... as i64. Rank 1.
//   load       The contents of `view` at this point.
//   reindex    a0 read through `map`.
//   reshape    a0's elements in row-major order, in another shape.
//   window     The runs of consecutive elements along a0's `axis`. That axis numbers the runs,
//              and a new last one goes through each.
//   gather     a0 with the adjacent axes from `axis` on indexed by a1, a2, ..., which are i64, in
//              range, and of one shape. That shape takes the place of those axes.
//   extend     Along `axis`, element i is a0's element i - `before`. Where a0 has none, it is a1's
//              element i if the `border` is `inside`; any other picks one of a0's, which then has
//              one. a1 has a0's dtype, and the result's shape or rank 0.
//   (elementwise)  Each operand has the result's shape, or rank 0. Narrow floats appear only in
//              `convert`, `bitcast` and `where`.
//   call       The library's math function `callee`, elementwise, on floats or complex numbers.
//   reduce     a0 combined by `combine` (add, mul, minimum, maximum, and, or) along the axes in the
//              bit set `axes`, which the result lacks.
//   dot        The sum of a0 * a1 along `axes`. Both have one shape; a product broadcasts them to
//              it, and the shape need not fit in memory.
//   argmax, argmin  As i64, along `axis`, which is not empty.
//   cumsum     Along `axis`.
//   scan       The operands have one shape, and are the members of a tuple at each point. This is
//              one `member` of the running results of `combiner` along `axis`, in any grouping. The
//              combiner is straight-line code on scalars, which never changes. It takes the earlier
//              tuple and then the later one. A `reshape` in it only detaches its operand.
//   routine    The library's routine `callee`, given `variant`, on each row of the operands along
//              their last axis. Only that axis may have another extent in the result.
//   shuffle    Lane i is the lane of a0 then a1 that the constant a(i + 2) numbers.
//   compress   The lanes of a0 where a1 holds, in order, and then the others in reverse.
//   prefetch   Asks for the cache line at `view`, which may lie anywhere.
//   assembly   Runs the PTX texts[0], whose $0, $1, ... are its scalar result, if it has an integer
//              dtype, and then its operands. A `load` of rank 1 stands for its address.
//   bind       Gives the variable `sym` the value of a0, an i64 scalar.
//   allocate   `storage` exists, uninitialized, from here to the end of the block.
//   store      Writes a0 to `view`. a0 has the view's dtype, and its shape or rank 0.
//   scatter    Writes a0 to the elements of `view` that `gather` would read with the indices a1,
//              a2, ..., in row-major order. With a `combine` it writes `combine(old, a0)` instead,
//              computed in a0's dtype. a0 has the gathered shape, or rank 0.
//   check      Unless the bool scalar a0 holds, fails with `error` and the message texts[0], a1,
//              texts[1], a2, ..., where the operands are real scalars but no narrow floats.
//   print      Prints `items` as one line, with spaces between.
//   invoke     What expansion makes of a `routine`: runs `instance`, which writes `view`. Its body
//              uses this function's variables, and the storage that it has as parameters.
//   for        Runs `body` with the variable `sym` at 0, 1, ..., `count` - 1. `count` may be
//              negative. If `parallel`, iterations are independent; until `transform_accumulate`
//              they may also accumulate into the same storage.
//   loop       Runs `body` until a `break`.
//   if         Runs `body` if the bool scalar a0 holds, else `otherwise`.
//   break, continue  Of the innermost `for` or `loop`. Each ends its block.
//
// Shapes that must agree are equal at run time, but may be different polynomials.
struct Inst {
    Op op;
    DType dtype;
    int id; // Unique in its function, and below the function's `inst_count`.
    int operand_count;
    Inst **operands;
    Shape shape;
    Span span;
    const Facts *facts; // What holds whenever this instruction is reached.
    Block *block;
    Inst *previous, *next;
    bool interior;  // A step inside an expanded operation, not a value that the program names.
    bool is_backup; // A `load` that only saves elements, of which some may be unwritten.

    union {
        Constant constant;
        int index;
        const IndexMap *map;
        const Storage *storage;
        struct {
            const Definition *callee;
            int variant;
        };
        struct {
            const View *view;
            const struct Function *instance;
            Op combine, border;
            int axis;
            unsigned axes;
            Sym before;
            int member;
            const struct Function *combiner;
        };
        struct {
            ErrorClass error;
            const char *const *texts; // As many as the operands.
        };
        struct {
            const PrintItem *items;
            int item_count;
        };
        struct {
            Sym sym, count;
            bool parallel;
            LoopPart part;
            Block *body, *otherwise;
        };
    };
};

typedef enum ParameterKind {
    PARAMETER_TENSOR,
    PARAMETER_SCALAR,
    PARAMETER_SIZE,
    PARAMETER_STRIDE
} ParameterKind;

typedef struct Parameter {
    ParameterKind kind;
    const char *name;
    Span span;
    DType dtype;
    const Storage *storage;  // Tensors: the direction and the shape.
    const char *declaration; // As written: "out y: f32[H - 2, W]".
    Sym variable;            // Sizes, strides and integer scalars: the variable bound to it.
    const char *type_name;   // What stands for its dtype in the declaration: "f32" or "T".
    bool is_strided;
    bool is_batched;   // A tensor whose first extent is `...`, or the size that stands for it.
    bool is_separable; // That size, if the kernel does the same to each row, apart from the others.
    const Constant *fallback; // A scalar's default, exactly an element of the dtype; or NULL.
} Parameter;

// A type variable, and the dtypes that it may be.
typedef struct Choices {
    const char *name;
    Span span;
    LIST(DType) dtypes;
} Choices;

// A kernel with type variables. Each way to choose their dtypes is an instance: a Function of its
// own. They are numbered in row-major order, and lie side by side in their module.
typedef struct Generic {
    const char *name;
    LIST(Choices) variables;
    LIST(const char *) instances; // Their names: "k_f32".
} Generic;

DType generic_dtype(const Generic *generic, int instance, int variable);
int generic_variable(const Generic *generic, const char *name); // Or -1. Either may be NULL.
const char *generic_describe(Arena *arena, const Generic *generic, int instance); // "T = f32"

typedef enum Device { DEVICE_CPU, DEVICE_CUDA } Device;

// A kernel, a scalar helper of the library, or a scan's combiner.
typedef struct Function {
    const char *name;
    Span span;
    const char *comment;        // The comment lines just above it, without their `#`; or NULL.
    const char *requirements;   // The text after `requires`, or NULL.
    LIST(Parameter) parameters; // As declared, the sizes, then each strided tensor's strides.
    const Generic *generic;     // If it is an instance of one,
    int instance;               // and which.
    Device device;              // Where a kernel runs, and all its tensors live.
    // `entry` has only scalar instructions: it binds the sizes and checks them, the parameters'
    // extents and `requires`. `body` continues it, and sees its values.
    Block *entry, *body;
    LIST(Inst *) results;            // Helpers only.
    Sym work;                        // Routines only: how many elements it reads,
    const struct Function *for_team; // and, in a loop for a GPU, the form that one team runs.
    struct MemoryPlan *plan;         // Its on-chip allocations.
    SymTable *syms;
    int inst_count;
} Function;

typedef struct Module {
    const Source *source;
    LIST(const Source *) imports;
    LIST(Function *) kernels;
} Module;

// Calls `visit` on each instruction in program order, an owner before its blocks. `visit` may
// remove the instruction that it is given.
void block_walk(Block *block, void (*visit)(Inst *inst, void *context), void *context);

// The same for the blocks that `inst` owns, if it has any.
void inst_walk_blocks(const Inst *inst, void (*visit)(Inst *inst, void *context), void *context);
// Whether `inst` lies in `block`, at any depth.
bool block_contains(const Block *block, const Inst *inst);

// Whether it is a `for`, `loop` or `if`.
bool inst_owns_blocks(const Inst *inst);

// Whether it is a `store` or a `scatter`.
bool inst_writes(const Inst *inst);

// Whether it is one of those or a `load`; and the storage that such an access has.
static inline bool inst_accesses(const Inst *inst) {
    return inst->op == OP_LOAD || inst_writes(inst);
}
static inline const Storage *inst_storage(const Inst *access) {
    return access->view->frame->storage;
}
// Whether it is a `break` or a `continue`. It may be NULL.
static inline bool inst_is_jump(const Inst *inst) {
    return inst && (inst->op == OP_BREAK || inst->op == OP_CONTINUE);
}
static inline bool inst_is_statement(const Inst *inst) {
    return op_info(inst->op)->op_class == CLASS_STATEMENT;
}
// Whether it is a `reindex` that only gives other polynomials for the same extents.
bool inst_renames_extents(const Inst *inst);
// The innermost `for` or `loop` around `inst`, or NULL.
Inst *inst_loop(const Inst *inst);

// Calls `visit` on each Sym that `inst` uses: in its shape, view, map or count.
void inst_each_sym(const Inst *inst, void (*visit)(Sym sym, void *context), void *context);

// Whether `a`, or every Sym that `inst` uses, mentions no variable of `statement` or in it.
bool sym_is_invariant(const Inst *statement, Sym a);
bool inst_is_invariant(const Inst *statement, const Inst *inst);
// A removed instruction keeps its own links. `before` is in `block`, or NULL for its end.
void inst_remove(Inst *inst);
void inst_insert(Inst *inst, Block *block, Inst *before);
void inst_move(Inst *inst, Block *block, Inst *before);
void block_move(Block *from, Block *block, Inst *before); // All that it holds, in order.

// The parameters' numbers in the order of the C arguments, where strides follow their tensor.
const int *function_c_order(const Function *function);

// A copy that shares nothing that a pass can change, and that compiles to the very same code.
Function *function_clone(const Function *function);

// The text form, for `--dump`.
void function_print(const Function *function, Text *out);

// Returns a description of the first broken rule of this header, or NULL.
const char *function_verify(const Function *function);
