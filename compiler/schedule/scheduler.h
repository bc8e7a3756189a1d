// What the scheduler's files share. A batch goes through them from the outside in, and each calls
// only those below it, except that a packed product schedules its copies as any other stage:
//
//     schedule.c    walks the tree, and gives each batch to the rest
//     gangs.c       decides beforehand which loops run an iteration in each lane
//     skew.c        takes stencils through their rows together, as wave.c finds that they may
//     merge.c       joins stages point by point, and shift.c those of an update in place
//     brief.c       gives short work in a loop a version that skips the steps below
//     cluster.c     finds stages that can share tiles, and place.c puts them in one loop
//     borders.c     cuts a stage that joins or pads into pieces, and strips.c serves the thin ones
//     blocking.c    tiles one stage, for caches and threads; product.c and words.c, one product
//     inner.c       chains dot instructions through the blocks of a quantized product
//     skinny.c      gives a product its versions for few rows or columns
//     bfloats.c     restates a sum over pairs, and matrix.c packs one for a matrix instruction
//     scan.c        cuts a scan along its own axis
//     flatten.c     gives a task a version for short rows
//     registers.c   chooses the register tile, and nest.c lays out its loops
//
// decide.h says how each makes its choices, and cost.h what they cost.
#pragma once

#include "schedule/decide.h"

// Which loops may be given to threads.
typedef enum Threading {
    THREADING_NONE,
    THREADING_JOINED, // Only a loop around all the stages, which joins the parallel one outside it.
    THREADING_NESTED, // Any, though the parallel loop outside may already have taken the threads.
    THREADING_FREE,
} Threading;

// Proving independence takes time as the square of the accesses to one storage.
enum { MAX_ACCESSES = 48 };

enum { MAX_NEEDED = 2 * MAX_AXES };

// Some work matters only if all of these sizes are positive, or `never` does.
typedef struct Need {
    bool never;
    int count;
    Sym sizes[MAX_NEEDED];
} Need;

typedef struct Scheduler {
    Schedule *schedule;
    Graph *graph;
    const Target *target;
    const Tuning *tuning;
    bool optimize;
    bool serial;   // Inside a serial loop of the program.
    bool rare;     // Inside a test that seldom passes, where code is better short than quick.
    bool in_piece; // Inside a piece of a stage with borders, whose own parts are cut no further.
    Map locals;    // Storage that only the stages in hand use, and that nobody has allocated.
    Map needs;     // Of the tree's batches, outermost loops and storage.
    Map sizes;     // The variables that are bound outside all control flow.
    Map recurrent; // Storage that some loop writes an element at a time.
    Map *proofs;   // The bounds that a GPU's scheduler has asked about, by size.
    Need met;      // By a test around the actions in hand.
} Scheduler;

// The usual ways to `decide` something about a stage. Each takes the preferred value.

static inline int decide_word(Scheduler *s, const Stage *stage, Knob knob, int axis, int word,
                              unsigned legal) {
    return (int)decide(s->schedule, (Decision){stage->name, knob, axis, word, .words = legal},
                       stage->cost);
}

static inline bool decide_flag(Scheduler *s, const Stage *stage, Knob knob, bool flag) {
    return decide_word(s, stage, knob, -1, flag, 3);
}

// One of the `legal` axes, or -1.
static inline int decide_axis(Scheduler *s, const Stage *stage, Knob knob, int axis,
                              AxisSet legal) {
    return decide_word(s, stage, knob, -1, axis + 1, legal << 1 | 1) - 1;
}

static inline int decide_number(Scheduler *s, const Stage *stage, Knob knob, int number) {
    return (int)decide(s->schedule, (Decision){stage->name, knob, -1, .value = number},
                       stage->cost);
}

// Each function that takes `out` appends actions to it.

// merge.c: adds the locals of a batch to the scheduler's, and gives a list of its stages that may
// be changed. They are named as this `part`, unless it is NULL.
Stages open_batch(Scheduler *s, const Action *batch, const char *part);
// Joins stages that can share one loop nest, and drops what nothing reads.
Stages merge_stages(Scheduler *s, Stages stages);
// The same in a copy of some actions, whose stages are named as this `part`.
Actions merge_actions(const Scheduler *s, Actions actions, const char *part);
// The same for short sums of bytes, and the reductions that inner.c can write them out in.
Stages merge_inner_sums(Scheduler *s, Stages stages);
// The same for updates in place, and the copies that shift.c can spare them.
Stages merge_shifts(Scheduler *s, Stages stages);

// shift.c: `update` with the `copy` that it reads computed inside it, if some order of its points
// makes that safe; else NULL. And the loops of such a stage.
const Stage *shift_join(Scheduler *s, const Stage *copy, const Stage *update);
void schedule_shift(Scheduler *s, const Stage *whole, Threading threading, Actions *out);

// skew.c: gives a batch, or a loop around some, a version as a wave if it can have one. Returns the
// list for its usual version, or NULL if it needs none.
Actions *schedule_wave(Scheduler *s, Action *action, Threading threading, Actions *out);

// swap.c: whether a loop updates grids through copies, though each could take turns with a twin
// instead; and the loop with those, or else as it was.
bool can_swap(Scheduler *s, const Action *loop);
Action *swap_loop(Scheduler *s, Action *loop);

// checked.c: if `actions` start with the checks of some indices and then the batch that uses them,
// schedules those as one pass. Returns how many actions it took.
int schedule_checked(const Scheduler *outer, Actions actions, Threading threading, Actions *out);
// Gives the first `count` actions, if any, a version for a short row. The `actions` among them are
// still to be scheduled into `usual`.
typedef struct SparseRow {
    int count;
    Actions actions, *usual;
} SparseRow;
SparseRow schedule_sparse_row(const Scheduler *outer, Actions actions, Actions *out);

// scatter.c: schedules a scatter behind a stage that computes its operands. False if that is of no
// use.
bool schedule_scatter(Scheduler *s, const Stage *whole, Actions *out);

// empty.c: skips work whose results have no elements.
void needs_find(Scheduler *s, const Tree *tree);
// Gives an allocation the condition under which it is needed, if it has one.
void guard_allocation(Scheduler *s, Action *allocation);
// Whether a batch, or one in the `body` of an action, touches such storage. It may then run only
// through `guard_action`.
bool must_guard(const Scheduler *s, const Action *action);
// Each moves `*out` inside a test, if that could save much, and adds it to `s->met`. Only the
// `stages` read the keys of `own`.
void guard_action(Scheduler *s, const Action *action, Actions **out);
void guard_stages(Scheduler *s, Stages stages, const Map *own, Actions **out);
typedef void AddStage(Scheduler *s, const Stage *stage, Actions *out);
// Gives a batch a second version for when one of its reductions has no terms, if the first would
// then waste memory. It moves `*out` into the first, and gives `add` the stages of the second.
void guard_reductions(Scheduler *s, const Action *batch, AddStage *add, Actions **out);
// The same stage, with no long loop around an empty one of its reduction.
const Stage *guard_reduction(Scheduler *s, const Stage *stage);

// brief.c: gives stages a version for short extents, more readily if they are `repeated` by a
// program's loop. Returns the list for the usual one.
Actions *schedule_brief(Scheduler *s, Stages stages, Threading threading, bool repeated,
                        Actions *out);
void brief_find_recurrences(Scheduler *s, Actions actions, bool repeated);

// redo.c: the condition under which a stage has anything to do, if it only redoes rare rows; or
// NULL.
const Node *stage_redo_test(const Stage *stage);
// Moves `*out` inside a test of whether any of its rows is such a one, if it is such a stage.
// Returns the stage for in there.
const Stage *guard_redo(Scheduler *s, const Stage *stage, bool in_gang, Actions **out);

// full.c: schedules stages that work on a program's own tiles, with a version for full ones.
void schedule_tiled(Scheduler *s, Stages stages, Threading threading, Actions *out);

// place.c: schedules stages that are in program order, with scratch for their locals.
void schedule_stages(Scheduler *s, Stages stages, Threading threading, Actions *out);
// Allocates the locals that `user` is the first to need.
void allocate_locals(Scheduler *s, const Stage *user, Actions *out);

// recompute.c: the stages without the `own` locals that their readers can compute for themselves.
// Empty if there are none.
Stages stages_recompute(Scheduler *s, Stages stages, const Map *own);

// gangs.c: marks the loops whose iterations run one in each lane, in a copy of a tree that is not
// yet scheduled; and schedules the stages inside one.
Actions gangs_form(Scheduler *s, Actions actions);
void schedule_in_gang(Scheduler *s, Stages stages, Actions *out);
// Short constant axes are unrolled, which puts an iteration's own small tensors in registers.
RegisterTile propose_scalar_tile(Scheduler *s, const Stage *stage);

// prefetch.c: has one of the stages fetch what the others will want when `variable` has moved on by
// `step`.
void stages_prefetch(Scheduler *s, Stages stages, Sym variable, Sym step);

// Has a quantized product that is not packed fetch its larger operand ahead.
const Stage *stage_fetch_blocks(Scheduler *s, const Stage *stage, const RegisterTile *tile);

// borders.c: schedules one stage, in pieces if it has borders.
void schedule_stage(Scheduler *s, const Stage *stage, Threading threading, Actions *out);

// Just those pieces. An extent may be negative, and the reads rely on there being points.
typedef struct Piece {
    Stage *stage;
    bool thin;
    int axis; // Of the last cut.
} Piece;

typedef LIST(Piece) Pieces;

Pieces stage_pieces(Scheduler *s, const Stage *stage);

// strips.c: a piece that is thin along `axis` and has points, reading copies of what it would
// gather many times.
Stage *strips_copy(Scheduler *s, Stage *piece, int axis, Actions *out);

// product.c: schedules one piece, by whichever of the next three ways suit it.
void schedule_piece(Scheduler *s, const Stage *stage, Threading threading, Actions *out);

// short.c: the stage with an output for each point of a short axis, if they share much.
const Stage *stage_write_out(Scheduler *s, const Stage *stage);

// inner.c: `outer` with the sums of byte products that it reads of `inner` written out; or NULL.
const Stage *inner_join(Scheduler *s, const Stage *inner, const Stage *outer);
// The stage with such sums as chains of dot instructions, after the stages that prepare for them.
const Stage *inner_chain(Scheduler *s, const Stage *stage, Threading threading, Actions *out);

// parts.c: whether `node` varies along the reduction and any `along`, and not along `across`; and
// the largest subexpressions that do.
bool part_is_shared(const Stage *stage, const Node *node, AxisSet along, AxisSet across);
Nodes stage_parts(Graph *graph, const Stage *stage, AxisSet along, AxisSet across);

// Parts of one size, which lie `spacing` apart along the last dimension of `storage`.
typedef struct Parts {
    Nodes nodes;
    const Storage *storage;
    Sym spacing;
    bool padded; // As for an output.
} Parts;

// `point` is where the first lies. The stages that write them, over `axes` of `like`; and what
// makes a rewrite read them.
Stages parts_fill(Graph *graph, const Stage *like, const char *name, AxisSet axes,
                  const Parts *parts, Point point);
void parts_read(const Parts *parts, Point point, Rewrite *rewrite);

// words.c: as a sum of products of narrow integers. False if it is not one.
bool schedule_words(Scheduler *s, const Stage *stage, Threading threading, Actions *out);

// bfloats.c: the same for bf16s.
bool schedule_bfloats(Scheduler *s, const Stage *stage, Threading threading, Actions *out);

// blocking.c: without packing. `rows` is the axis of a product's few rows, if it is one; they stay
// together.
void schedule_direct(Scheduler *s, const Stage *stage, AxisSet rows, Threading threading,
                     Actions *out);

// flatten.c: gives one `task` of `whole` a version for short rows, and narrows it to the rows which
// that leaves. A task has rows of up to `uncut` points in one piece; if that is NULL, all.
void schedule_flat(Scheduler *s, Stage *task, const Stage *whole, const RegisterTile *tile,
                   Sym uncut, Actions *out);

// product.c: a reduction is a product if what varies along its `columns` is shared by its `rows`.
typedef struct Product {
    int rows, columns;
    AxisSet sharing; // `rows`, and any other axis that could serve as well.
} Product;

bool product_find(Scheduler *s, const Stage *stage, Product *product);

// skinny.c: schedules the versions of a product that pack nothing. Returns the list for the one
// that does, or NULL if it needs none.
Actions *schedule_skinny(Scheduler *s, const Stage *stage, Product product, Threading threading,
                         Actions *out);
// Whether it is of floats, with no dot instructions.
bool product_is_plain(const Stage *stage);

// registers.c: the best axis for vectors, or -1; the best tile around it; and the tile that is
// taken.
int propose_vector(Scheduler *s, const Stage *stage);
RegisterTile propose_tile(Scheduler *s, const Stage *stage, int vector);
RegisterTile decide_tile(Scheduler *s, const Stage *stage, RegisterTile tile);

// The lanes of its vectors, if the axis is long.
int widest_lanes(const Scheduler *s, const Stage *stage, int vector);

// nest.c: the loops of one stage. `NEST_WARM` prefers to prefetch a reduction's places.
typedef enum NestKind { NEST_PLAIN, NEST_WARM, NEST_STREAMING } NestKind;
void add_nest(Scheduler *s, const Stage *original, RegisterTile tile, NestKind kind, Actions *out);
// With the tile that is decided around `vector`.
void add_nest_along(Scheduler *s, const Stage *stage, int vector, Actions *out);
// With one copy of the body, and no decisions.
void add_plain_nest(Scheduler *s, const Stage *stage, int vector, Actions *out);
// The axis along which a tile transposes some read, or -1.
int nest_transposed_axis(const Scheduler *s, const Stage *stage, const RegisterTile *tile);

// loops.c: what goes around nests.
Action *add_scratch(Scheduler *s, const Storage *storage, const Facts *facts, Actions *out);
Sym add_threads(Scheduler *s, Actions *out);
const Node *node_at_most(Graph *graph, Sym left, Sym right);
// Its `body` runs if `left` <= `right`.
Action *add_choice(Scheduler *s, Sym left, Sym right, Actions *out);
// Returns NULL, and appends nothing, if one tile would always do.
Action *add_tiles(Scheduler *s, const Facts *facts, Sym total, Sym size, Actions *out);

// Decides whether a stage gets the version for large sizes, which, if it `pays` at all, does so
// where `excess` is positive. Gives the lists for the usual version and for that one; either may be
// NULL.
typedef struct Versions {
    Actions *usual, *large;
} Versions;
Versions decide_versions(Scheduler *s, const Stage *stage, Knob knob, bool pays, Sym excess,
                         Actions *out);

// Cuts an axis of `stage` into tiles, narrows the stage to one of them, and moves `*out` inside.
// Returns the offset of a tile.
typedef enum Cut { CUT_FORWARD, CUT_PARALLEL, CUT_BACKWARD } Cut;
Sym cut_axis(Scheduler *s, Stage *stage, int axis, Sym size, Cut cut, Actions **out);

// product.c: cuts a product's outputs into tasks of at most `most` columns, in whole tiles.
void product_cut(Scheduler *s, Stage *stage, Product product, Sym tile_rows, Sym tile_columns,
                 Sym most, Cut cut, Actions **out);

// matrix.c: packs a product of words for an instruction that multiplies matrices. False if there is
// none for it.
bool schedule_matrix(Scheduler *s, const Stage *stage, Product product, Cut cut, Actions *out);

// chain.c: `cut_axis` for a reduced axis, each of whose tiles goes on from the one before. `vector`
// is an output axis for the work between tiles, or -1 if that is too rare to matter.
void cut_sum(Scheduler *s, Stage *stage, int axis, Sym size, Cut cut, int vector, Actions **out);

// scan.c: the same for the axis of a scan. And the loops of a scan that has no other axis, in tiles
// of `size`, of which there are at most `most_partials`.
void cut_scan(Scheduler *s, Stage *stage, Sym size, Actions **out);
void split_scan(Scheduler *s, const Stage *whole, int vector, Sym size, Actions *out);

// loops.c: the size, a multiple of `multiple`, that cuts `total` evenly into tiles of about `most`
// or less.
Sym tile_size_even(Graph *graph, Sym total, Sym most, int64_t multiple);

// threads.c: makes one parallel loop of `loop` and those directly inside it, as far as it can.
void threads_collapse(Scheduler *s, Action *loop);
// Has a parallel loop leave the threads to those inside it, whenever it would use them badly.
void threads_defer(Scheduler *s, Action *loop, Actions *before);
