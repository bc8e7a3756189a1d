// Hash maps on an arena, from keys to pointers. A zeroed map is empty. Maps cannot be iterated,
// so that no output depends on an address.
#pragma once

#include "support/arena.h"

typedef struct Map {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

// Keyed by a pointer's identity. A missing key gives NULL.
void *map_get(const Map *map, const void *key);
void map_put(Arena *arena, Map *map, const void *key, const void *value);

// Keyed by content; one map takes one kind of key. `map_slot` copies a new key, and returns the
// place of its value (NULL when new), which is good until the next insertion.
void *map_find(const Map *map, const void *key, size_t bytes);
void **map_slot(Arena *arena, Map *map, const void *key, size_t bytes);
