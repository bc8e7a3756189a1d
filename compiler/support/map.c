// Open addressing with linear probing, in a table that is never more than half full.
#include "support/map.h"

#include <string.h>

// A key compared by identity has no bytes of its own: its hash, which is one to one, stands for it.
typedef struct MapEntry {
    uint64_t hash;
    const struct MapKey *key; // NULL in a free entry.
    void *value;
} MapEntry;

typedef struct MapKey {
    size_t length;
    char bytes[];
} MapKey;

static const MapKey no_bytes;

// Both steps can be undone, so different words stay different.
static uint64_t mix(uint64_t word) {
    word *= 0x9E3779B97F4A7C15U;
    return word ^ (word >> 32);
}

static uint64_t hash_pointer(const void *key) { return mix(mix((uintptr_t)key)); }

static uint64_t hash_bytes(const char *key, size_t bytes) {
    uint64_t hash = bytes, word;
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, key + at, sizeof word);
        hash = mix(hash ^ word);
    }
    for (word = 0; at < bytes; at++) word = word << 8 | (unsigned char)key[at];
    return mix(mix(hash ^ word));
}

// The entry that holds the key, or the free one where it belongs.
static MapEntry *probe(const Map *map, uint64_t hash, const void *key, size_t bytes) {
    for (size_t at = hash;; at++) {
        MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->key->length == bytes &&
            (!bytes || memcmp(entry->key->bytes, key, bytes) == 0))
            return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->entries = NEW_ARRAY(arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const MapEntry *entry = &old.entries[i];
        if (!entry->key) continue;
        size_t at = entry->hash;
        while (map->entries[at & (map->capacity - 1)].key) at++;
        map->entries[at & (map->capacity - 1)] = *entry;
    }
}

static void **insert(Arena *arena, Map *map, uint64_t hash, const void *key, size_t bytes) {
    if (2 * map->count >= map->capacity) grow(arena, map);
    MapEntry *entry = probe(map, hash, key, bytes);
    if (entry->key) return &entry->value;

    *entry = (MapEntry){.hash = hash, .key = &no_bytes};
    if (bytes) {
        MapKey *copy = arena_allocate(arena, sizeof(MapKey) + bytes);
        copy->length = bytes;
        memcpy(copy->bytes, key, bytes);
        entry->key = copy;
    }
    map->count++;
    return &entry->value;
}

void *map_get(const Map *map, const void *key) {
    return map->count ? probe(map, hash_pointer(key), NULL, 0)->value : NULL;
}

void map_put(Arena *arena, Map *map, const void *key, const void *value) {
    *insert(arena, map, hash_pointer(key), NULL, 0) = (void *)value;
}

void *map_find(const Map *map, const void *key, size_t bytes) {
    return map->count ? probe(map, hash_bytes(key, bytes), key, bytes)->value : NULL;
}

void **map_slot(Arena *arena, Map *map, const void *key, size_t bytes) {
    return insert(arena, map, hash_bytes(key, bytes), key, bytes);
}
