// What the unit tests share: an arena, a seeded generator, and a check that reports and goes on.
#pragma once

#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Unit {
    Arena arena;
    uint64_t seed;
    int failures;
} Unit;

#define EXPECT(unit, condition) unit_expect(unit, condition, #condition, __FILE__, __LINE__)

static inline bool unit_expect(Unit *unit, bool holds, const char *text, const char *file,
                               int line) {
    if (!holds && unit->failures++ < 20) printf("%s:%d: failed: %s\n", file, line, text);
    return holds;
}

static inline uint64_t unit_bits(Unit *unit) {
    unit->seed = unit->seed * 6364136223846793005U + 1442695040888963407U;
    return unit->seed ^ unit->seed >> 32;
}

// From `low` to `high`, inclusive.
static inline int unit_between(Unit *unit, int low, int high) {
    return low + (int)((unit_bits(unit) >> 16) % (uint64_t)(high - low + 1));
}

// Runs `test` and returns the exit status. A property test takes its number of rounds from the
// command line, if one is given.
static inline int unit_run(void (*test)(Unit *unit, int rounds), int rounds, char **arguments) {
    static Unit unit;
    static jmp_buf escape;
    unit.arena.escape = &escape;
    if (setjmp(escape))
        EXPECT(&unit, !unit.arena.failure);
    else
        test(&unit, arguments[1] ? (int)strtol(arguments[1], NULL, 10) : rounds);
    arena_free(&unit.arena);
    return unit.failures != 0;
}
