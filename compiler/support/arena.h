// Memory for one compilation: allocated piece by piece and freed all at once.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// A zeroed Arena is empty. Unless its owner sets `escape`, `arena_abandon` aborts.
typedef struct Arena {
    struct ArenaChunk *chunks;
    char *next, *end;
    jmp_buf *escape;     // Where `arena_abandon` jumps to.
    const char *failure; // Why it jumped.
} Arena;

// Returns zeroed memory aligned for any type. Never returns NULL: see `arena_abandon`.
void *arena_allocate(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *from, size_t bytes);
char *arena_string(Arena *arena, const char *from, size_t length);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_free(Arena *arena);

// Gives up the compilation, because memory ran out or the compiler found a fault in itself.
_Noreturn void arena_abandon(Arena *arena, const char *why);

#define NEW(arena, Type) ((Type *)arena_allocate(arena, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count)                                                              \
    ((Type *)arena_allocate(arena, sizeof(Type) * (size_t)(count)))
// A copy on the arena of an initializer: `MAKE(arena, Point, .x = 1)`.
#define MAKE(arena, Type, ...) ((Type *)arena_copy(arena, &(Type){__VA_ARGS__}, sizeof(Type)))
