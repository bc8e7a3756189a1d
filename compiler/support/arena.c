// A bump allocator of zeroed pieces. Under AddressSanitizer a poisoned gap follows each piece.
#include "support/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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

// Chunks double in size. The larger ones lie on huge pages, since touching small ones for the first
// time would take a quarter of the compiler's own time.
enum { FIRST_CHUNK = 256 << 10, HUGE_PAGE = 2 << 20, LARGEST_CHUNK = 16 << 20 };
enum { ALIGNMENT = alignof(max_align_t) };

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    size_t total; // The bytes of this chunk and the earlier ones.
    alignas(max_align_t) char bytes[];
} ArenaChunk;

// In a thread's heap `calloc` touches every page at once, so a chunk for many pieces does without.
static char *add_chunk(Arena *arena, size_t bytes, bool zeroed) {
    size_t slack = bytes < HUGE_PAGE ? 0 : HUGE_PAGE;
    size_t size = sizeof(ArenaChunk) + slack + bytes;
    ArenaChunk *chunk = zeroed ? calloc(1, size) : malloc(size);
    if (!chunk) arena_abandon(arena, "out of memory");
    *chunk = (ArenaChunk){arena->chunks, bytes + (arena->chunks ? arena->chunks->total : 0)};
    arena->chunks = chunk;
    if (!slack) return chunk->bytes;
    char *start = chunk->bytes + -(uintptr_t)chunk->bytes % HUGE_PAGE;
#ifdef MADV_HUGEPAGE
    (void)madvise(start, bytes, MADV_HUGEPAGE);
#endif
    return start;
}

void *arena_allocate(Arena *arena, size_t bytes) {
    if (bytes > SIZE_MAX / 2) arena_abandon(arena, "out of memory");
    // Even an empty piece has an address of its own.
    size_t padded = ((bytes ? bytes : 1) + GAP_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->next || (size_t)(arena->end - arena->next) < padded) {
        size_t size = FIRST_CHUNK;
        while (arena->chunks && size < arena->chunks->total && size < LARGEST_CHUNK) size *= 2;
        // A large piece gets a chunk to itself, so that the rest of the current one is not wasted.
        if (bytes > size / 4) return add_chunk(arena, bytes, true);
        arena->next = add_chunk(arena, size, false);
        arena->end = arena->next + size;
        ASAN_POISON_MEMORY_REGION(arena->next, size);
    }
    char *piece = arena->next;
    arena->next += padded;
    ASAN_UNPOISON_MEMORY_REGION(piece, bytes);
    return memset(piece, 0, bytes);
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
    if (!arena->escape) {
        (void)fprintf(stderr, "internal error: %s\n", why);
        abort();
    }
    longjmp(*arena->escape, 1);
}
