// What gangs.c needs to know of a loop, to decide whether its iterations should run one in each
// lane. gang_survey.c finds it out.
#pragma once

#include "analysis/analysis.h"
#include "schedule/scheduler.h"

// Instructions for one iteration, as it is and in a gang.
typedef struct GangCost {
    double plain, ganged;
} GangCost;

// A stage gains less from vectors of its own the shorter it is, so a loop is priced with run-time
// extents up to each of these. The first is no limit.
enum { GANG_SCALES = 5 };
extern const int64_t gang_scales[GANG_SCALES];

typedef struct Prospect {
    // Why its iterations cannot share vectors, and what would change that; NULL if they can.
    // A loop that the compiler made for itself has no `help`.
    const char *obstacle, *help;
    int lanes;
    int variables;               // The registers that its variables take, for each vector.
    double length;               // The instructions in the code for one vector.
    const Node *gathered;        // An access that would go a lane at a time, or NULL.
    bool streams;                // Each iteration goes along a row of its own.
    bool stores;                 // To storage from outside. Otherwise it only looks for an error.
    bool loops;                  // Its body has a loop, or a stage with axes,
    bool has_stages;             // and this says which.
    Sym bytes;                   // That an iteration allocates.
    Sym longest;                 // The greatest run-time extent of its stages, or NULL.
    GangCost costs[GANG_SCALES]; // If `longest` is no more than each of `gang_scales`.
} Prospect;

typedef struct Surveyor {
    Scheduler *s;
    Independence independence;
    Map prospects; // By loop.
} Surveyor;

// `loop` is a `for` that is not yet scheduled.
const Prospect *gang_survey(Surveyor *surveyor, const Action *loop);

// gang_rows.c: the loop as a gang would run it, which may be `loop` itself.
const Action *gang_copy_rows(Graph *graph, const Action *loop);
