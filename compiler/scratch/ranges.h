// Sets of byte ranges for the planner. Their cost for each range grows only with the logarithm of
// how many there are, or with the gaps that have to be passed over.
#pragma once

#include "scratch/plan.h"

// How many bytes some range covers, as ranges come and go. All lie below `limit`.
typedef struct Coverage {
    Arena *arena;
    int64_t limit;
    struct CoverageNode *root;
} Coverage;

// `change` is 1 to add a range, and -1 to take away one that was added.
void coverage_change(Coverage *coverage, ByteRange range, int change);
int64_t coverage_bytes(const Coverage *coverage);

// The moments from `first` up to `end`.
typedef struct Period {
    int first, end;
} Period;

// Which bytes are taken at which moments.
typedef struct Occupancy Occupancy;

Occupancy *occupancy_new(Arena *arena, int moments);
void occupancy_take(Occupancy *occupancy, Period period, ByteRange range);
// The lowest address from which `bytes` are free throughout a period.
int64_t occupancy_find_gap(const Occupancy *occupancy, Period period, int64_t bytes);
