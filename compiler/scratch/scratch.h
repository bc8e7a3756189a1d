// The on-chip memory that a program asks for by name: what there is, whether its allocations fit,
// and the reports of `kdsl plan`.
#pragma once

#include "scratch/memories.h" // The accelerators' memories and their capacities.
#include "scratch/plan.h"     // Where and when each allocation lies in them.
