// What a value or a `bind` computes, as a key for a map. Instructions with equal keys give equal
// results, provided that loads among them see the same contents.
#pragma once

#include "ir/function.h"

// There is always room for a caller to append a word.
typedef struct InstKey {
    int count;
    uint64_t *words;
} InstKey;

void inst_key(Arena *arena, const Inst *inst, InstKey *key);

// As `map_slot`.
void **inst_key_slot(Arena *arena, Map *map, const InstKey *key);
