// The reverse sweep, which passes adjoints from a result back to its leaves.
//
// A value's adjoint is a value where it can be, and otherwise is added up in storage. A storage's
// adjoint is its *shadow*: a load adds to the shadow, and a store takes its part out.
//
// The reverse of a loop or an `if` is another, whose block first *replays* the original block and
// then sweeps the replay. So the values of one iteration live no longer than they did, and an inner
// loop is reversed in its turn, whatever its count. A replay writes no storage from outside. What
// it reads from there is still in place, or else the original has put it on a *tape*.
//
//     for t in range(T) {              for t in reversed(range(T)) {
//         tape[t] = h                      let old = tape[t]
//         h = f(h, x[t])                   (dh, dx[t]) = what f(old, x[t]) passes back for dh
//     }                                }
#pragma once

#include "analysis/analysis.h"
#include "grad/rules.h"
#include "grad/window.h"

// What is yet to be added to a shadow.
typedef struct Part {
    const View *place;
    Inst *g;
} Part;

// A block of the backward pass that is being built.
typedef struct Level {
    Builder builder;
    Inst *open; // Its last statement, while the blocks of that are being built.
    struct Level *outer;
    LIST(Part) parts;
} Level;

// The values that one instruction has in all the iterations of a statement.
typedef struct Tape {
    Inst *origin, *statement;
    LIST(Sym) counts; // The most iterations of each loop around `origin`, out to the statement.
    Shape shape;      // The largest of `origin`.
    bool is_state;    // The replay works on a copy of what `origin` loads.
    // What an iteration leaves in a state is read from the next row. So the state's tape has one
    // more, and that value has only a stand-in for a tape.
    bool has_end;
    struct Tape *ahead_of;
    bool is_in_place; // It needs no tape: `origin` loads it from where it was stored.
    const Storage *storage;
} Tape;

typedef struct Sweep {
    Arena *arena;
    Gradients *gradients;
    Trace *trace;
    int first; // The id of the first instruction that it made.
    Level root, *level;
    const Inst *at; // The instruction in hand.
    Map levels;     // By block, other than the root.
    Map homes;      // From a storage that a replay allocates to that instruction.
    Map shadows;    // By storage and dtype.
    Map is_shared;  // Storage of the program's, only a part of which holds an adjoint.
    Map later;      // From a storage to the Insts that write it between `at` and the `grad`.

    // What replays are made of.
    Map windows;  // From a copy to the window that it is a copy of.
    Map settled;  // Loads that need no more care, however often they are replayed.
    Map recalled; // From a value to the Tape that it will be read from.
    Map indices;  // From a reversed loop to the iteration that it is at.
    Map counters; // From a `loop` to the iteration that it is at.
    Map is_ghost;
    Insts ghosts; // Writes that are there only to be swept.
    Insts reads;  // The keys of `recalled` that are used, once `prune_sweep` has run.

    Independence independence;
    bool has_reversed; // Some statement.
} Sweep;

// ---- sweep.c

Sweep *sweep_new(Trace *trace);
void sweep_note_write(Inst *inst, void *context); // For `block_walk`, with the sweep.
// Leaves the backward pass in the root's block, which is no part of the function yet.
void sweep_run(Sweep *sweep, Inst *y, Inst *seed);
// Whether the iterations of some `parallel for` depend on one another, as a tape or a shadow can
// make them. If it `mends`, such a loop becomes a plain one.
bool sweep_find_races(Function *function, bool mends);

// ---- adjoint.c

// Each adds `g` to an adjoint: that of a value, of the elements in a view, of a gather's source.
void adjoint_add(Sweep *sweep, Inst *value, Inst *g);
void adjoint_add_to_view(Sweep *sweep, const View *view, Inst *g);
void adjoint_add_gathered(Sweep *sweep, const Inst *gather, Inst *g);
// Adds the level's `parts`, as must be done before a shadow is read.
void adjoint_flush(Sweep *sweep);
// `place += g`, with a sum along the axes that `place` broadcasts.
void adjoint_add_in_place(Builder *builder, const View *place, Inst *g);
// The sum of the two, either of which may be NULL.
Inst *adjoint_total(Builder *builder, Inst *value, const View *place);
const View *adjoint_shadow(Sweep *sweep, const View *view);

// ---- survey.c

// How a statement will be replayed.
typedef struct Survey {
    Inst *statement;
    bool is_ordered; // Whether its iterations must be reversed, and not just repeated.
    Map accesses;    // From a storage outside it to the Insts that load or write it.
    // Storage that each replay gets its own copy of, as it was at the top of the block.
    LIST(const Storage *) states;
    LIST(const Storage *) changed; // Storage that it both reads and writes.
    Insts taped;                   // Other values that cannot be had again.
    Insts kept;                    // Stores of costly values, which stay where they are put.
    Map is_sure;                   // Checks that a replay could not fail.
} Survey;

Survey survey_statement(Sweep *sweep, Inst *statement);

// ---- replay.c

typedef struct Replay {
    Survey survey;
    Map tapes;       // By origin.
    Sym most, trips; // How many iterations of a loop its tapes hold, and how many are reversed.
    Inst *test; // An `if` that only breaks, before all that counts. No reversed iteration took it.
} Replay;

// For a loop around the `grad`, `is_running`: only the iterations before this one are replayed.
Replay *replay_prepare(Sweep *sweep, Inst *statement, bool is_running);
// Fills the builder's block. It has no jump out of it, no `print`, and writes only as ghosts.
void replay_block(Sweep *sweep, Replay *replay, Block *block, Builder *builder, Sym index);

// ---- tape.c

// An extent of a tape that only running the statement can tell.
typedef struct Measure {
    Inst *inst; // A loop, whose iterations are counted; or a value,
    int axis;   // with this extent.
    Sym most;
} Measure;

typedef struct Measures {
    Inst *statement;
    LIST(Measure) list;
    Map counts; // By loop: the most iterations that it has.
} Measures;

// The most iterations that a loop has, in or being the statement. This and `tape_new` make the
// statement measure what they need.
Sym tape_count(Sweep *sweep, Measures *measures, Inst *loop);
// How many iterations of a `for` get past `test`, which is in its own block.
Sym tape_count_past(Sweep *sweep, Inst *loop, Inst *test);
Tape *tape_new(Sweep *sweep, Measures *measures, Inst *origin);
// Has `inst`, a copy of what was measured, fail if it passes the measure.
void tape_guard(Sweep *sweep, const Measure *measure, Inst *inst);
// Tapes a value of a reversed loop's own block now, and gives the whole tape.
const View *tape_keep(Sweep *sweep, Inst *loop, Inst *value);
// Makes the tapes that are read, and the stores and loads of them.
void tape_record(Sweep *sweep);

// ---- prune.c

// Removes the ghosts, and whatever else the sweep made that `results`, some NULL, do not need.
void prune_sweep(Sweep *sweep, int count, Inst *const *results);
