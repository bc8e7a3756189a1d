// The tables of memories, regions and profiles, and the options that change them.
#include "scratch/memories.h"

#include "ir/ir.h"

#include <stdlib.h>
#include <string.h>

#define KIB INT64_C(1024)

static const MemoryInfo memory_table[MEMORY_COUNT] = {
    [MEMORY_HBM] = {"hbm", false, 0, 1},
    [MEMORY_SBUF] = {"sbuf", true, 224 * KIB, 32},
    [MEMORY_PSUM] = {"psum", true, 16 * KIB, 2 * KIB},
    [MEMORY_UB] = {"ub", false, 192 * KIB, 32},
    [MEMORY_L1] = {"l1", false, 512 * KIB, 32},
    [MEMORY_L0A] = {"l0a", false, 64 * KIB, 512},
    [MEMORY_L0B] = {"l0b", false, 64 * KIB, 512},
    [MEMORY_L0C] = {"l0c", false, 128 * KIB, 64},
};

static const Region region_table[] = {
    {"hbm", MEMORY_HBM},  {"private_hbm", MEMORY_HBM}, {"shared_hbm", MEMORY_HBM},
    {"gm", MEMORY_HBM},   {"sbuf", MEMORY_SBUF},       {"psum", MEMORY_PSUM},
    {"vecin", MEMORY_UB}, {"vecout", MEMORY_UB},       {"veccalc", MEMORY_UB},
    {"a1", MEMORY_L1},    {"b1", MEMORY_L1},           {"a2", MEMORY_L0A},
    {"b2", MEMORY_L0B},   {"co1", MEMORY_L0C},
};

// A profile lists the capacities in which it differs from `memory_table`.
static const struct {
    const char *name;
    int64_t capacities[MEMORY_COUNT];
} profile_table[] = {
    {"trn1", {[MEMORY_SBUF] = 192 * KIB}},
    {"trn2", {0}},
    {"trn3", {[MEMORY_SBUF] = 256 * KIB}},
};

const MemoryInfo *memory_info(Memory memory) { return &memory_table[memory]; }

const Region *region_at(int index) {
    return index < COUNT_OF(region_table) ? &region_table[index] : NULL;
}

const Region *region_named(const char *name) {
    for (int row = 0; row < COUNT_OF(region_table); row++)
        if (strcmp(name, region_table[row].name) == 0) return &region_table[row];
    return NULL;
}

const char *memories_set_profile(Arena *arena, Memories *memories, const char *name) {
    Text known = {.arena = arena};
    for (int row = 0; row < COUNT_OF(profile_table); row++) {
        if (strcmp(name, profile_table[row].name) == 0) {
            memories->profile = profile_table[row].name;
            return NULL;
        }
        text_print(&known, "%s%s", row ? ", " : "", profile_table[row].name);
    }
    return arena_format(arena, "there is no profile `%s`; the profiles are %s", name,
                        text_string(&known));
}

// The on-chip memory that has this name, or has a region of this name; else MEMORY_HBM.
static Memory find_memory(const char *name) {
    for (int row = 0; row < MEMORY_COUNT; row++)
        if (strcmp(name, memory_table[row].name) == 0) return (Memory)row;
    return region_named(name) ? region_named(name)->memory : MEMORY_HBM;
}

const char *memories_set_capacity(Arena *arena, Memories *memories, const char *setting) {
    const char *equals = strchr(setting, '=');
    if (!equals) return arena_format(arena, "`--capacity` takes MEMORY=BYTES, not `%s`", setting);

    const char *name = arena_string(arena, setting, (size_t)(equals - setting));
    Memory memory = find_memory(name);
    if (memory == MEMORY_HBM) {
        Text known = {.arena = arena};
        for (int row = MEMORY_HBM + 1; row < MEMORY_COUNT; row++)
            text_print(&known, "%s%s", known.length ? ", " : "", memory_table[row].name);
        return arena_format(arena, "`%s` is not a memory with a capacity; those are %s", name,
                            text_string(&known));
    }

    char *end;
    long long bytes = strtoll(equals + 1, &end, 10);
    if (*end || bytes <= 0 || bytes >= SIZE_LIMIT)
        return arena_format(arena, "a capacity is a count of bytes from 1 to 2**47 - 1, not `%s`",
                            equals + 1);
    memories->chosen[memory] = bytes;
    return NULL;
}

const char *memories_profile(const Memories *memories) {
    return memories && memories->profile ? memories->profile : "trn2";
}

int64_t memories_capacity(const Memories *memories, Memory memory) {
    if (memories && memories->chosen[memory]) return memories->chosen[memory];
    for (int row = 0; row < COUNT_OF(profile_table); row++) {
        int64_t capacity = profile_table[row].capacities[memory];
        if (capacity && strcmp(profile_table[row].name, memories_profile(memories)) == 0)
            return capacity;
    }
    return memory_table[memory].capacity;
}
