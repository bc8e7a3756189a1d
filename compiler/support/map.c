// Open addressing with linear probing, in a table that is never more than three quarters full.
#include "support/map.h"

#include <string.h>

// A key compared by identity needs only its hash, which is one to one. For one compared by content,
// `value` is its MapKey.
typedef struct MapEntry {
    uint64_t hash; // 0 in a free entry.
    void *value;
} MapEntry;

typedef struct MapKey {
    void *value;
    size_t length;
    char bytes[];
} MapKey;

// Both steps can be undone, so different words stay different.
static uint64_t mix(uint64_t word) {
    word *= 0x9E3779B97F4A7C15U;
    return word ^ (word >> 32);
}

static uint64_t hash_pointer(const void *key) { return mix(mix(~(uintptr_t)key)); }

static uint64_t hash_bytes(const char *key, size_t bytes) {
    uint64_t hash = bytes, word;
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, key + at, sizeof word);
        hash = mix(hash ^ word);
    }
    for (word = 0; at < bytes; at++) word = word << 8 | (unsigned char)key[at];
    return mix(mix(hash ^ word)) | (uint64_t)1 << 63;
}

static bool holds(const MapKey *held, const void *key, size_t bytes) {
    return held->length == bytes && memcmp(held->bytes, key, bytes) == 0;
}

// The entry that holds the key, or the free one where it belongs. `key` is NULL if the hash is all.
static inline MapEntry *probe(const Map *map, uint64_t hash, const void *key, size_t bytes) {
    for (size_t at = hash;; at++) {
        MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->hash || (entry->hash == hash && (!key || holds(entry->value, key, bytes))))
            return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->entries = NEW_ARRAY(arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        size_t at = old.entries[i].hash;
        if (!at) continue;
        while (map->entries[at & (map->capacity - 1)].hash) at++;
        map->entries[at & (map->capacity - 1)] = old.entries[i];
    }
}

static inline MapEntry *insert(Arena *arena, Map *map, uint64_t hash, const void *key,
                               size_t bytes) {
    if (4 * map->count >= 3 * map->capacity) grow(arena, map);
    MapEntry *entry = probe(map, hash, key, bytes);
    map->count += !entry->hash;
    entry->hash = hash;
    return entry;
}

void *map_get(const Map *map, const void *key) {
    return map->count ? probe(map, hash_pointer(key), NULL, 0)->value : NULL;
}

void map_put(Arena *arena, Map *map, const void *key, const void *value) {
    insert(arena, map, hash_pointer(key), NULL, 0)->value = (void *)value;
}

void *map_find(const Map *map, const void *key, size_t bytes) {
    const MapKey *held = map->count ? probe(map, hash_bytes(key, bytes), key, bytes)->value : NULL;
    return held ? held->value : NULL;
}

void **map_slot(Arena *arena, Map *map, const void *key, size_t bytes) {
    MapEntry *entry = insert(arena, map, hash_bytes(key, bytes), key, bytes);
    MapKey *held = entry->value;
    if (!held) {
        held = entry->value = arena_allocate(arena, sizeof(MapKey) + bytes);
        held->length = bytes;
        if (bytes) memcpy(held->bytes, key, bytes);
    }
    return &held->value;
}
