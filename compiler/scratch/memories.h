// The accelerators' memories, the regions by which programs name them, and the profiles that size
// them. Each is a row of a table in `memories.c`.
#pragma once

#include "support/support.h"

typedef enum Memory {
    MEMORY_HBM, // Ordinary memory. All the others are on chip.
    MEMORY_SBUF,
    MEMORY_PSUM,
    MEMORY_UB,
    MEMORY_L1,
    MEMORY_L0A,
    MEMORY_L0B,
    MEMORY_L0C,
    MEMORY_COUNT
} Memory;

enum { PARTITION_LIMIT = 128 };

typedef struct MemoryInfo {
    const char *name;
    bool partitioned; // Then every count of bytes, here and in plans, is per partition.
    int64_t capacity; // Unless a profile or the user says otherwise.
    int64_t granule;  // Each allocation rounds up to a multiple of this.
} MemoryInfo;

const MemoryInfo *memory_info(Memory memory);

typedef struct Region {
    const char *name;
    Memory memory;
} Region;

// The regions, counting from 0; NULL past the last. `hbm` has one for each of its names.
const Region *region_at(int index);
const Region *region_named(const char *name); // NULL if there is none.

typedef struct Memories {
    const char *profile;
    int64_t chosen[MEMORY_COUNT]; // From `--capacity`; 0 where none was given.
} Memories;

// A zeroed Memories has the default profile. These two apply `--profile NAME` and `--capacity
// MEMORY=BYTES`, in either order. Each returns NULL, or a phrase that says what is wrong.
const char *memories_set_profile(Arena *arena, Memories *memories, const char *name);
const char *memories_set_capacity(Arena *arena, Memories *memories, const char *setting);

// `memories` may be NULL, for the defaults.
const char *memories_profile(const Memories *memories);
int64_t memories_capacity(const Memories *memories, Memory memory);
