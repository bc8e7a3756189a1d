// What the runtime's tests share.
#pragma once

#include <kdsl/abi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void expect(bool holds, const char *file, int line, const char *condition) {
    if (holds) return;
    fprintf(stderr, "%s:%d: expected %s\nlast error: %s\n", file, line, condition,
            kdsl_last_error());
    abort();
}

#define EXPECT(condition) expect(condition, __FILE__, __LINE__, #condition)
#define EXPECT_ERROR(call, status, text)                                                           \
    EXPECT((call) == (status) && strstr(kdsl_last_error(), text))
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

// A host's allocator that counts, refuses what would pass `limit`, and gives odd addresses.
typedef struct Heap {
    _Atomic size_t calls, live;
    size_t limit;
} Heap;

static inline void *heap_allocate(void *context, size_t bytes) {
    Heap *heap = context;
    if (bytes > heap->limit - heap->live) return NULL;
    heap->calls++;
    heap->live += bytes;
    char *memory = malloc(bytes + 1);
    return memory + 1;
}

static inline void heap_deallocate(void *context, void *memory, size_t bytes) {
    Heap *heap = context;
    heap->live -= bytes;
    free((char *)memory - 1);
}
