// Lists double as they grow, so the copies left behind on the arena are no larger than the list.
#include "support/list.h"

#include <limits.h>
#include <string.h>

void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
    if (count < *capacity) return items;
    if (count > INT_MAX / 2) arena_abandon(arena, "out of memory");
    *capacity = count ? 2 * count : 2;
    void *moved = arena_allocate(arena, (size_t)*capacity * item_bytes);
    return count ? memcpy(moved, items, (size_t)count * item_bytes) : moved;
}
