// A whole kernel as one tree of control flow, scalars and stages. This is the folder's header for
// outsiders.
//
// The tree has two states. As `tree_build` leaves it, all work on tensors is in batches: stages
// that nothing else comes between, which the scheduler may therefore fuse.
//
//     scalar1 = x[0]
//     batch with %1: f32[]
//       stage %1 over reduce $0: N ...
//       stage y over $0: N ...
//
// Once it is scheduled, each batch has become tile loops, scratch and nests. What is left to the
// emitter is the choice and the order of the instructions in one step.
#pragma once

#include "machine/machine.h"
#include "stage/launch.h"

enum { MAX_UNROLL = 16, MAX_GANG_UNROLL = 8 };

// What becomes of the rows that whole register tiles leave over.
typedef enum Leftover {
    LEFTOVER_SINGLES,
    LEFTOVER_PAIRS,    // Then a single one.
    LEFTOVER_REPEATED, // In smaller tiles, of which the last may repeat a row.
    LEFTOVER_HALVES,   // Of vectors: half a tile, a quarter and so on.
} Leftover;

// The block of a stage's points that one step of its innermost loop works on.
typedef struct RegisterTile {
    int vector, lanes;    // `vector` is an axis, or -1 for scalar code.
    bool masked;          // The last vector is masked. Otherwise scalar code does the rest.
    bool scalar_end;      // The rest includes the last point, even after whole vectors.
    int copies[MAX_AXES]; // Of the body. Along the vector axis, each is a vector.
    int spare[MAX_AXES];  // The same while an outer axis is in its leftover, which frees registers.
    Leftover leftover[MAX_AXES];
    AxisSet spread; // Along these each copy has a part of the axis to itself, and so a stream.
} RegisterTile;

static inline int tile_most_copies(const RegisterTile *tile, int axis) {
    return tile->spare[axis] > tile->copies[axis] ? tile->spare[axis] : tile->copies[axis];
}

typedef LIST(struct Run) Runs;

// One loop of a nest. An axis takes a few in turn, such as whole tiles and then a masked tail. Copy
// `c` goes through the `length` points from `start + c * spacing`, in steps of `step`.
typedef struct Run {
    int axis, copies, lanes;
    Sym start, length, spacing;
    int64_t step;
    Sym counter; // The variable for 0, `step`, ...; NULL if there is one step at most.
    bool few;    // It is known to take only a few.
    bool ragged; // The last step may overshoot: its lanes are masked, and its copies clamped.
    // If set, each step is a block of a long sum, which `inside` goes through along this same axis.
    // The accumulators then go into a total, and start afresh. It is positive if another block
    // follows.
    Sym more;
    Runs inside;
} Run;

// The loops of one stage. Output axes are outside reduced ones.
typedef struct Nest {
    const Stage *stage;
    RegisterTile tile;
    AxisSet axes; // Those that have runs. The others have one point.
    Runs runs;
    bool blocked; // Some run goes in blocks.
    // If set, vector stores bypass the cache. They must be aligned, so this variable is given the
    // address of the first element, for the runs to go by.
    Sym address;
    // If set, this instruction multiplies whole matrices. There are no runs, and the axes are those
    // below.
    const char *matrix;
} Nest;

// The panel of columns and that of rows; the point within them; and the step of the reduction.
enum { MATRIX_ACROSS, MATRIX_DOWN, MATRIX_ROW, MATRIX_COLUMN, MATRIX_STEP, MATRIX_AXES };

// The variable `offset` goes from 0 to `end` in steps of `size`. Unless `extent` is a constant, it
// is a variable for `minimum(size, total - offset)`. A program's own loop has steps of 1.
typedef struct Dimension {
    Sym offset, extent, total, size;
    Sym end; // `total`, or more if an empty tile must run.
} Dimension;

typedef enum ActionKind {
    ACTION_SCALAR,   // Computes `value`, which later nodes know as `scalar`.
    ACTION_BIND,     // Gives `variable` the `value`.
    ACTION_ALLOCATE, // `storage` exists from here to the end of the list, unless `value` is false.
    ACTION_CHECK,    // The IR's check `source`, on the operands `values`.
    ACTION_PRINT,  // The IR's print `source`, whose items are described in `storage` for the call.
    ACTION_INVOKE, // The IR's invoke `source`, which needs no schedule.
    ACTION_FOR,    // Runs `body` over `dimensions`. Only a parallel loop has several. One of the
                   // program's own has its `source`.
    ACTION_LOOP,   // Runs `body` until a break.
    ACTION_IF,     // Runs `body` if `value`, else `otherwise`.
    ACTION_SCOPE,  // Runs `body`, to bound the life of what it allocates.
    ACTION_BREAK,
    ACTION_CONTINUE,

    // Only before scheduling. Runs `stages` in order; nothing else uses its `locals`, which are not
    // allocated. In the body of a `parallel for`, `variable` is that loop's.
    ACTION_BATCH,

    // Only after scheduling.
    ACTION_NEST,    // Runs `nest`.
    ACTION_THREADS, // Gives `variable` the number of threads that a parallel loop here could use.

    // Only after scheduling for a GPU.
    ACTION_ADDRESS, // Gives `variable` the address of `storage`.
    ACTION_LAUNCH,  // Runs `body` on the GPU, as `launch` says, for all of its `dimensions`.
    ACTION_DEAL,    // Runs `deal`.
    ACTION_BARRIER, // Waits until all of the `crew` are here, and can see what each has written.
    ACTION_ROUND,   // Runs `round`.
    ACTION_TICKET, // Gives `variable` the number of blocks that came before to the counter `value`,
                   // if the `round` has several parts; else 0.
    ACTION_SIEVE,  // A warp runs `body` for each iteration where `sieve` holds, in order. Each of
                   // its threads tests `copies` at a time.
    ACTION_CAPABILITY, // Gives `variable` the GPU's compute capability, such as 90.
    ACTION_MULTIPLY,   // Runs `multiply`.
} ActionKind;

typedef LIST(struct Action *) Actions;

typedef struct Action {
    ActionKind kind;
    Span span;
    const Facts *facts;
    const Node *value, *scalar;
    Nodes values;
    Sym variable;
    const Inst *source;
    const Storage *storage;
    bool scratch;        // The scheduler made this storage, or chose where in a batch it lives.
    int64_t stack_bytes; // Set by the scheduler; 0 for storage in the workspace.
    LIST(Dimension) dimensions;
    bool parallel;
    bool yields;   // A plain loop that was made parallel. Its stages may take the threads instead.
    bool brief;    // A serial loop with few steps, and little in each.
    bool unlikely; // An `if` whose `body` fails.
    bool minor;    // The `body` is for short work, or rare, and remarks leave it out.
    Sym cycles;    // Set by the scheduler: about how long an iteration of a parallel loop takes.
    // Set by the scheduler. Unless 0, a loop's iterations run in gangs of `copies` vectors of
    // `lanes`. Otherwise `obstacle` may say why not, and `help` what would change that.
    int lanes, copies;
    bool masked; // The iterations after the last full gang are in masked ones, and not scalar.
    const char *obstacle, *help;
    Stages stages;
    LIST(const Storage *) locals;
    const Nest *nest;
    // For a GPU. A parallel loop in a launch starts at its crew's `lane`, in steps of its `size`.
    // Storage with `stack_bytes` is the host's or one thread's. If it is `held`, only deals use
    // it, and each thread has just its own points.
    const Launch *launch;
    const Deal *deal;
    const Multiply *multiply;
    const Home *home;
    Crew crew;
    bool held;
    bool cleared; // Storage that starts as zeros.
    const Round *round;
    const Node *sieve;
    Actions body, otherwise;
} Action;

typedef struct Tree {
    const Function *kernel;
    Graph *graph;
    const Node **parameters; // The scalar of each parameter that is not a tensor.
    Actions entry, body;     // As in the kernel.
    bool scheduled;
} Tree;

// `kernel` has been through `transform_expand`, and is not changed. Without `optimize`, every value
// that the program names is stored, and each stage is a batch of its own.
Tree tree_build(Arena *arena, const Function *kernel, const Tuning *tuning, bool optimize);

// Appends a copy of `model` to `out`, and returns it.
Action *action_add(Graph *graph, Action model, Actions *out);

static inline bool action_is_loop(const Action *action) {
    return action->kind == ACTION_FOR || action->kind == ACTION_LOOP;
}

// What holds at the start of every iteration of one of the program's own loops.
const Facts *action_iteration_facts(const Action *loop);

// Puts the storage that the actions write or allocate in `written`.
void actions_note_writes(Arena *arena, Actions actions, Map *written);

// Whether they have a `break` or a `continue`, as `kind` says, for a loop around them.
bool actions_jump(Actions actions, ActionKind kind);

// The stage that a nest, a deal or a product's tile runs, or NULL.
const Stage *action_stage(const Action *action);
// The nodes of an action's own scalars, and the reads among them.
Nodes action_nodes(Graph *graph, const Action *action);
Nodes action_reads(Graph *graph, const Action *action);
// A copy, with every scalar and stage rewritten.
Actions actions_rewrite(Actions actions, Rewrite *rewrite);

// The copies of the body in a step that differ along `axes`.
int tile_copies(const RegisterTile *tile, AxisSet axes);

// An axis along which a tile loads `read` in square blocks, to shuffle them into its vectors; or
// -1.
int tile_transposed_axis(const Graph *graph, const RegisterTile *tile, const Node *read);

// The text form, for `--dump`.
void tree_print(const Tree *tree, Text *out);

// Returns a description of the first broken rule of this header, or NULL.
const char *tree_verify(const Tree *tree);
