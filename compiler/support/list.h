// Growable arrays on an arena. A zeroed list is empty.
#pragma once

#include "support/arena.h"

#define LIST(Type)                                                                                 \
    struct {                                                                                       \
        Type *items;                                                                               \
        int count, capacity;                                                                       \
    }

// Returns `items`, moved if need be so that one more fits.
void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t item_bytes);

// Appends a value. `list` is evaluated more than once, and pointers into it go stale.
#define LIST_PUSH(arena, list, ...)                                                                \
    do {                                                                                           \
        __typeof__(*(list).items) pushed_ = __VA_ARGS__;                                           \
        (list).items = (__typeof__((list).items))list_make_room(                                   \
            arena, (void *)(list).items, (list).count, &(list).capacity, sizeof pushed_);          \
        (list).items[(list).count++] = pushed_;                                                    \
    } while (0)

// Loops with `item` pointing at each element. The body must not push to the same list.
#define LIST_EACH(item, list)                                                                      \
    for (__typeof__(&*(list).items) item = (list).items;                                           \
         item && item < (list).items + (list).count; item++)
