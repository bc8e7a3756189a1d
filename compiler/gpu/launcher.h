// What the files of the GPU's scheduler share. A tree goes through them in this order:
//
//     loops.c      decides which of the program's loops become launches, as survey.c finds them
//     scalars.c    decides which of the scalars outside those the host computes
//     schedule.c   walks what is left to the host, and gives each batch to
//     batch.c      which launches its stages, one by one or in the groups of groups.c
//     rows.c       gives each row of some stages to a team, and wide.c moves 16 bytes at a time
//     reduce.c     cuts up a reduction that has too few results to fill the GPU
//     maps.c       reshapes any other stage, and transpose.c takes a tile through shared memory
//     scan.c       takes a scan through a team's registers, or down its columns in parts
//     scatter.c    keeps the order of points that collide, unless tally.c can do without it
//     product.c    cuts a product into tiles
//     team.c       schedules what a team does, and homes.c finds its storage a place
//
// Each function that takes `out` appends actions to it. How many threads do what follows from
// shapes alone, and so then does the order of every sum.
#pragma once

#include "gpu/gpu.h"
#include "schedule/scheduler.h"

// sizes.c: arithmetic on sizes, which the host does before a launch.

Sym size_clamp(Sym size, int64_t low, int64_t high);
Sym size_is_positive(Sym size);             // 1 or 0.
Sym size_choose(Sym flag, Sym yes, Sym no); // By a 1 or a 0.
Sym size_product(Sym a, Sym b);             // Of two from 0 to SIZE_LIMIT, and no more than that.
Sym size_share(Sym total, int64_t each);    // How many parts of `each` it takes.
// How many iterations a launch has, up to SIZE_LIMIT.
Sym size_iterations(const Graph *graph, const Action *launch);
// Whether it plainly leaves a remainder, whatever its variables are.
bool size_is_never_multiple(Sym size, int divisor);
// The least power of two that is no less than `size`, but at most `most`.
Sym size_power(Graph *graph, Sym size, int most);

// The lists for the version where `excess` is 0 or less, and for the other. One that cannot run is
// NULL, and then the other is `out`.
Versions size_versions(Scheduler *s, const Facts *facts, Sym excess, Actions *out);

// survey.c: what some actions would ask of a team.

typedef struct Survey {
    const char *obstacle; // Why no team can run them, or NULL.
    Sym width;            // The most points that a team could share out at once;
    Sym likely;           // the same, with a guess for the long extents that are known only inside;
    Sym work;             // and the most that one stage or parallel loop has.
    Sym steps;            // Of the longest serial loop in which a team has nothing to share out.
    Sym bytes;            // That they allocate.
    bool checks, touches_memory;
} Survey;

// `inner` has the variables that the host does not know, and gains those of the actions.
Survey survey_actions(Scheduler *s, Actions actions, Map *inner);
void survey_enter(Scheduler *s, const Action *loop, Map *inner);
// A bound that the host knows on the bytes of a storage, or NULL.
Sym survey_bytes(Scheduler *s, const Storage *storage, const Facts *facts, const Map *inner);
// What holds where a batch's local is first written.
const Facts *survey_local_facts(const Action *batch, const Storage *local);
// Whether one thread had better run all of an iteration with such a body; and whether it can, in a
// team that shares out the iterations.
bool survey_is_narrow(const Scheduler *s, const Survey *body);
bool survey_can_spread(const Scheduler *s, const Survey *body);

// loops.c: a copy in which those loops and branches are launches. Their bodies are not scheduled.
Actions loops_launch(Scheduler *s, Actions actions);

// scalars.c: a copy in which the host computes no scalar that it would have to wait for, unless it
// needs it. The variables that it keeps for itself have `stack_bytes`.
Actions scalars_place(Scheduler *s, Actions actions);

// touches.c

typedef struct Touch {
    const Storage *storage;
    bool writes;
} Touch;

typedef LIST(Touch) Touches;

void touches_add(Graph *graph, Touches *touches, Touch touch);
void touches_of_stage(Graph *graph, const Stage *stage, Touches *touches);
void touches_of_action(Graph *graph, const Action *action, Touches *touches); // And all inside it.

// team.c

// Storage that waits for a place in shared memory or workspace.
typedef struct Tenant {
    Home *home;
    Sym bytes;
} Tenant;

// A launch under construction.
typedef struct Team {
    Scheduler *s;
    Action *action;
    Launch *launch;
    Map inner; // The variables that the host does not know.
    LIST(Sym) indices;
    Map own;         // Storage that each thread has to itself,
    Map spoiled;     // and that of one element which it cannot.
    Touches pending; // Since the last barrier.
    bool alone;      // The actions in hand are one thread's.
    bool repeats;    // They are in a loop.
    bool waits;      // Its threads wait for each other somewhere.
    int exchange_bytes;
    int64_t stack_bytes;
    LIST(Tenant) tenants;
} Team;

Team *team_begin(Scheduler *s, const char *name, Span span, const Facts *facts, Sym size);
// Adds a dimension of `count` iterations to a launch or a loop, and returns its variable.
Sym team_add_dimension(Team *team, Action *loop, Sym count);
void team_count(Team *team, Action *loop, Sym variable, Sym count); // The same, for a given one.
// Says that a variable takes all the values from 0 up, as those do.
void team_note_index(Team *team, Sym variable);
void team_barrier(Team *team, Actions *out); // Unless nothing has been touched since the last.
// The stage at one point of `axes`, which become dimensions of `loop`. The axis `last` is the last.
Stage *team_pin(Team *team, Action *loop, const Stage *stage, AxisSet axes, int last);
void team_allocate(Team *team, const Storage *storage, const Facts *facts, Actions *out);
// Adds a barrier if a stage needs one before it.
void team_touch(Team *team, const Stage *stage, Actions *out);
// A deal over all of a stage with `last` as its last axis, at a pace that the caller may change.
Deal *team_deal(Team *team, const Stage *stage, int last, Crew crew, Actions *out);
void team_stage(Team *team, const Stage *stage, Actions *out);
// What stands for a launch of a loop or some actions, in decisions and in its entry's name.
const char *team_name(const Graph *graph, const Action *launch);
// Launches a loop or some actions from loops.c.
void team_launch(Scheduler *s, const Action *launch, Actions *out);

// homes.c: completes a launch whose body is scheduled, and appends it.
void team_end(Team *team, Actions *out);

// batch.c

// The axis along which most of the bytes that a stage moves are dense; -1 if it has no axis.
int batch_dense_axis(const Graph *graph, const Stage *stage);
void batch_launch(Scheduler *outer, const Action *batch, Actions *out);
// One stage, whose storage has been allocated.
void batch_launch_stage(Scheduler *s, const Stage *stage, Actions *out);
// A thread for each point of `axes`, which goes through the other axes by itself.
void batch_launch_points(Scheduler *s, const Stage *stage, AxisSet axes, Actions *out);

// rows.c

// Stages whose first `outer` axes number the rows. The others, if a stage has any, are the same in
// all, with the densest last.
typedef struct Rows {
    Stages stages;
    int outer;
    Map own; // Storage that only these stages use, and that nobody has allocated.
    // Unless NULL, a row is cut into `parts` of `length` points, which the variable `part` numbers.
    Sym part, parts, length;
    bool plain;       // It is not worth a wide version.
    bool are_columns; // The last outer axis is the dense one instead, so a thread takes each.
} Rows;

// One stage as rows along `inner`.
Rows rows_of(Graph *graph, const Stage *stage, AxisSet inner);
void rows_launch(Scheduler *s, Rows rows, Actions *out);

// groups.c: takes the first of `stages` off the list, with those that can share its rows. Unless
// there are any, it takes none.
Rows groups_take(Scheduler *s, Stages *stages);

// wide.c

// A polynomial that must be a multiple of `modulus`.
typedef struct Multiple {
    Sym value;
    int modulus;
} Multiple;

// What has to hold for some accesses to be wide.
typedef struct Wide {
    LIST(Multiple) multiples;
    LIST(const Storage *) parameters; // Whose addresses are multiples of WIDE_BYTES.
} Wide;

// Makes those accesses of a deal wide that can be. Returns whether any can.
bool wide_choose(Team *team, Wide *wide, Deal *deal);
// What is 0 where all of that holds, and otherwise positive.
Sym wide_excess(Scheduler *s, const Wide *wide, Actions *out);

// product.c: takes the first of `stages` off the list if it is a product that may go in tiles, with
// a map of its results. It may have parted that stage's outputs even if it returns false.
bool product_launch(Scheduler *s, Stages *stages, Actions *out);

// product_halves.c: a factor that tensor cores will want a copy of gets a stage of its own, if that
// may then merge with the one before.
Stages halves_round_early(Scheduler *s, Stages stages);
// A local that a product reads keeps 16-bit floats as they are, and not as f32.
void halves_narrow_locals(Scheduler *s, Stages stages);
// If a stage is a product of such floats, leaves a remark on why tensor cores do not take it.
void halves_excuse(Scheduler *s, const Stage *stage, const char *reason, Actions *out);

// maps.c and reduce.c
void map_launch(Scheduler *s, const Stage *stage, Actions *out);
void reduce_launch(Scheduler *s, const Stage *stage, Actions *out);

// scan.c

// Whether a crew can share out the points of a row.
bool scan_is_shared(const Scheduler *s, const Stage *stage);
void scan_in_team(Team *team, const Stage *row, Crew crew, Actions *out);
void scan_launch(Scheduler *s, const Stage *stage, Actions *out);

// scatter.c

// A scatter with one output, which does `place = combine(place, term)`, or else `place = term`.
typedef struct Scatter {
    const Stage *stage;
    const Node *place, *term; // No term, if it is anything else.
    Op combine;
    Sym points, columns; // Along the ordered axes, and along the others.
    Sym keys;            // How many places its indices can name.
} Scatter;

// The stage at the `point` that counts through its ordered axes.
Stage *scatter_pin(Graph *graph, const Stage *stage, Sym point);
// Whether a team can share out all its points, by atomics.
bool scatter_is_shared(const Scheduler *s, const Stage *stage);
void scatter_in_team(Team *team, const Stage *stage, Actions *out);
void scatter_launch(Scheduler *s, const Stage *stage, Actions *out);

// tally.c

// The term to combine atomically with the place itself; NULL if the GPU has no such instruction.
const Node *tally_direct_term(Graph *graph, const Scatter *scatter);
Deal *tally_deal(Team *team, const Stage *like, const Node *place, const Node *term, Op combine,
                 Actions *out);
void tally_directly(Scheduler *s, const Scatter *scatter, Actions *out);
// Whether it can go through a copy of its target instead, and its launches if so.
bool tally_can_copy(const Scheduler *s, const Scatter *scatter);
void tally_in_copy(Scheduler *s, const Scatter *scatter, Actions *out);

// transpose.c: launches a map that reads across the direction in which it writes. False if it is
// not one.
bool transpose_launch(Scheduler *s, const Stage *stage, Actions *out);
