// A bump allocator over zeroed chunks. Under AddressSanitizer a poisoned gap follows each piece.
#include "support/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "support/text.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ARENA_SANITIZED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(ARENA_SANITIZED)
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif

enum { CHUNK_BYTES = 256 * 1024, ALIGNMENT = alignof(max_align_t) };

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    alignas(max_align_t) char bytes[];
} ArenaChunk;

static char *add_chunk(Arena *arena, size_t bytes) {
    ArenaChunk *chunk = calloc(1, sizeof(ArenaChunk) + bytes);
    if (!chunk) arena_abandon(arena, "out of memory");
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_allocate(Arena *arena, size_t bytes) {
    if (bytes > SIZE_MAX / 2) arena_abandon(arena, "out of memory");
    // A large piece gets a chunk to itself, so that the rest of the current one is not wasted.
    if (bytes > CHUNK_BYTES / 4) return add_chunk(arena, bytes);

    // Even an empty piece has an address of its own.
    size_t padded = ((bytes ? bytes : 1) + GAP_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->next || (size_t)(arena->end - arena->next) < padded) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->end = arena->next + CHUNK_BYTES;
        ASAN_POISON_MEMORY_REGION(arena->next, CHUNK_BYTES);
    }
    char *piece = arena->next;
    arena->next += padded;
    ASAN_UNPOISON_MEMORY_REGION(piece, bytes);
    return piece;
}

void *arena_copy(Arena *arena, const void *from, size_t bytes) {
    void *copy = arena_allocate(arena, bytes);
    return bytes ? memcpy(copy, from, bytes) : copy;
}

char *arena_string(Arena *arena, const char *from, size_t length) {
    char *copy = arena_allocate(arena, length + 1);
    return length ? memcpy(copy, from, length) : copy;
}

char *arena_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprint(&text, format, arguments);
    va_end(arguments);
    return text.bytes;
}

void arena_free(Arena *arena) {
    while (arena->chunks) {
        ArenaChunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    arena->next = arena->end = NULL;
}

_Noreturn void arena_abandon(Arena *arena, const char *why) {
    arena->failure = why;
    if (!arena->escape) abort();
    longjmp(*arena->escape, 1);
}
