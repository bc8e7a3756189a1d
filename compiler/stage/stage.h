// The one form of all computation. A stage visits every point of a box of axes; at each point it
// evaluates the values of all its outputs, and only then writes them. Elementwise work has no
// reduced axis, `@` is a sum of products, and sibling reductions are outputs of one stage.
//
//     stage c over $0: M, $1: N, reduce $2: K
//       c[$0, $1] = add of mul.f32(a[$0, $2], b[$2, $1])
#pragma once

#include "stage/graph.h"

enum { MAX_OUTPUTS = 12 };

typedef enum Tiling {
    TILING_NONE,
    TILING_COARSE, // Cut up for a product's sake. Other stages may cut it again.
    TILING_FINE,
} Tiling;

// An axis runs from `start` for `extent` steps. Inside a tile loop those change from tile to tile,
// and `nominal` is the extent of a full one.
typedef struct AxisRange {
    Sym start, extent, nominal;
    Tiling tiling;
} AxisRange;

static inline AxisRange range_whole(const Graph *graph, Sym extent) {
    return (AxisRange){graph->zero, extent, extent, TILING_NONE};
}

static inline Sym range_end(const AxisRange *range) { return sym_add(range->start, range->extent); }

// Writes `value` to `place`; or, with a `combine`, its reduction along the stage's reduced axes.
typedef struct Output {
    const Node *place, *value;
    Op combine;
    Sym resume; // Where this is positive, a reduction also combines with what `place` held.
    // If set, what is written in the end is `finish`, in which the node `result` stands for the
    // reduction; only its own operands may be other reads, and no rewrite reaches it. Where
    // `unfinished` is positive, the end is still to come.
    const Node *finish, *result;
    Sym unfinished;
    // If set, the unfinished reduction is kept here instead, and the finished one is added to
    // `place`.
    const Node *interim;
    int member;  // Of a scan with a combiner, whose `value` is a `scan` node of all the members.
    bool padded; // Nothing lies after each row of `place`, up to a whole vector.
} Output;

// Whether it is a sum of floats, whose error grows with each addition to one accumulator.
static inline bool output_rounds(const Output *output) {
    return output->combine == OP_ADD && dtype_kind(output->value->dtype) == KIND_FLOAT;
}

// At each point of a stage, asks for the line `lead` bytes past an element, into the cache of this
// `level`. One that does not follow the reduced axes comes once, ahead of their loops.
typedef struct Prefetch {
    const Node *access;
    int lead, level;
    bool once; // Only for the first lane of a row of vectors, however far apart the others are.
} Prefetch;

// How a scan that is cut along its axis goes on from tile to tile. Where `resume` is positive, what
// `state` holds comes before all its points. Its last results are left there. No rewrite reaches
// it.
typedef struct Carry {
    const Node *state[MAX_MEMBERS];
    const Node *lost; // If set, what rounding has taken from a sum's state.
    Sym resume;
    bool seeds;  // The steps go on from `state`, which otherwise meets each of their results.
    bool silent; // Nothing else is written.
} Carry;

typedef struct Stage {
    // After the storage that it writes, and unique in its kernel. What the scheduler makes of the
    // stage `c` is called `c/packed` and the like.
    const char *name;
    int rank;
    AxisRange ranges[MAX_AXES];
    AxisSet reduced;
    AxisSet ordered; // A scatter's: points that differ along these may collide, and go in order.
    bool shifts;     // It is an update in place instead, whose points may also go together.
    bool cached;     // What it writes is likely to be in a cache already.
    bool backward;   // The stage before has just read the same data, whose end is still cached.
    bool running;    // A scan: the reduction so far is written at every point.
    const Function *combiner; // A scan's, unless it is a sum.
    const Carry *carry;
    const Inst *last_check; // If nothing uses its result but checks of bounds, the last of them.
    LIST(Output) outputs;
    Span span;
    const Facts *facts;
    LIST(Prefetch) prefetches;

    // Set by `stage_finish`. After that only a copy may change, and not in its values.
    Nodes nodes; // Under the values and the places' indices, operands first.
    Nodes reads;
    int cost;      // Instructions per point.
    bool bordered; // Some node is a border.
    bool chained;  // A point has several dot instructions, each adding to the one before.
} Stage;

typedef LIST(const Stage *) Stages;

// The values that a scan combines at each point, and the instructions that combine two of those.
int stage_members(const Stage *scan);
const Node *stage_member(const Stage *scan, int member);
int stage_combiner_cost(const Stage *scan);

// A copy of `draft` with the derived fields set.
Stage *stage_finish(Graph *graph, Stage draft);
Stage *stage_copy(Graph *graph, const Stage *stage);

// A copy that is called `stage/part`.
Stage *stage_part(Graph *graph, const Stage *stage, const char *part);

// A part of `like` with its axes that are in `axes`, and one output that writes `value` to
// `place`. Its other axes have extent 1.
Stage *stage_map(Graph *graph, const Stage *like, const char *part, AxisSet axes, const Node *place,
                 const Node *value);

// The part of `like`, which reduces to scalars, that reduces a `range` of partial results to them.
// Those of each output that is a reduction are in a new local storage of `most` elements.
Stage *stage_total(Graph *graph, const Stage *like, AxisRange range, Sym most);

// The stage's point in a new local storage that holds its box along `axes`.
const Node *stage_scratch(Graph *graph, const Stage *stage, AxisSet axes, const char *name,
                          DType dtype);

// Rewrites the values and the places.
Stage *stage_rewrite(const Stage *stage, Rewrite *rewrite);
// The rewrite that takes the values of `writer` in place of reads of what it writes.
Rewrite stage_forwarding(Graph *graph, const Stage *writer);
// Replaces atoms in every index and range.
Stage *stage_substitute(Graph *graph, const Stage *stage, int count, const Sym *from,
                        const Sym *to);
// One stage with the outputs of both; NULL unless they have the same box, and it has room for them.
Stage *stage_side_by_side(Graph *graph, const Stage *first, const Stage *second);
// Axis `a` becomes axis `to[a]`.
Stage *stage_permute(Graph *graph, const Stage *stage, const int *to);

// Joins the axes that memory does not tell apart. Those that are gone keep an extent of 1.
const Stage *stage_collapse(Graph *graph, const Stage *stage);

bool stage_same_box(const Stage *a, const Stage *b); // By their extents alone.
// Whether it is neither a scan nor a scatter; and whether it also has one output, and no reduction.
bool stage_is_plain(const Stage *stage);
bool stage_is_map(const Stage *stage);
// An index at its first point.
Sym stage_at_start(const Graph *graph, const Stage *stage, Sym index);
// The axes that may have more than one point.
AxisSet stage_axes(const Stage *stage);
// Those axes and `vector`, which may be -1, in the order of their loops: output axes outside
// reduced ones, and `vector` the innermost of its sort. Returns how many there are.
int stage_loop_order(const Stage *stage, int vector, int *order);
// The most points that an axis can have, up to SIZE_LIMIT.
int64_t stage_bound(const Stage *stage, int axis);
// The nominal number of points in the box of these axes.
Sym stage_points(const Graph *graph, const Stage *stage, AxisSet axes);

// Whether `access` is one of four words that lie side by side, far from those of the next point
// along `axis`, and the stage reads all four, or writes them. A vector moves such a `quad`
// together.
enum { QUAD = 4 };
bool stage_find_quad(const Graph *graph, const Stage *stage, const Node *access, bool is_place,
                     int axis, const Node **quad);

// Its places and its reads.
Nodes stage_accesses(Graph *graph, const Stage *stage);
bool stage_is_loose(Graph *graph, const Stage *stage); // In any of those.
// Whether some read is scattered along `vector`.
bool stage_gathers(const Graph *graph, const Stage *stage, int vector);
bool stage_writes(const Stage *stage, const Storage *storage);
bool stage_reads(const Stage *stage, const Storage *storage);
bool stage_touches(const Stage *stage, const Storage *storage); // In either way.
bool stages_touch(Stages stages, const Storage *storage);

// A read or a place of each of two stages, in the same storage.
typedef struct Contact {
    const Node *first, *second;
    const Output *first_output, *second_output; // NULL for a read.
    bool conflict;                              // One is written, and they may share bytes.
} Contact;

typedef LIST(Contact) Contacts;

// `first` comes before `second` in the program.
Contacts stage_contacts(Graph *graph, const Stage *first, const Stage *second);
// Whether the two must run in that order.
bool stage_conflicts(Graph *graph, const Stage *first, const Stage *second);

// If `index` is `step * axis + rest`, with a constant step and no other axis, gives the axis; else
// -1.
int index_axis(const Graph *graph, Sym index, int64_t *step);
// The least and the greatest that an index is in a box that has points. False unless its steps are
// constants.
bool index_bounds(const Graph *graph, const Stage *stage, Sym index, Sym *low, Sym *high);

// borders.c: whether an index is below `limit`, given `facts` about the axes.
Answer border_is_below(const Facts *facts, const Node *index, Sym limit);
// The stage without the borders and guards that those facts decide.
Stage *stage_resolve(Graph *graph, const Stage *stage, const Facts *facts);
// The same for one node, whose operands are done.
const Node *node_resolve(Graph *graph, const Node *node, const Facts *facts);
// What a read is far from its borders. Elsewhere that may be out of bounds.
const Node *read_interior(Graph *graph, const Node *read);
// Two polynomials, in either order, between which index `d` of an access lies at each point. They
// differ only for a read through a border, and may then pass its ends. False if there are none.
bool access_reach(const Graph *graph, const Stage *stage, const Node *access, int d, Sym ends[2]);
