/* What compiled kernels call. Hosts use <kdsl/runtime.h> instead. */
#ifndef KDSL_ABI_H
#define KDSL_ABI_H

#include <kdsl/runtime.h>

/* Sets the calling thread's error message, as printf would, and returns `status`. */
kdsl_status kdsl_rt_fail(kdsl_status status, const char *format, ...);

/* Workspace is a stack of allocations in chunks that never move. A function that needs some
   acquires an arena, and releases it, with whatever is still allocated, before it returns.
   `kdsl_rt_acquire` and `kdsl_rt_allocate` return NULL when memory runs out; the other functions
   accept a NULL arena. Allocations are aligned to 64 bytes, and a negative size fails.
   `kdsl_rt_rewind` frees `allocation` and all that came after it. */
typedef struct kdsl_rt_arena kdsl_rt_arena;
kdsl_rt_arena *kdsl_rt_acquire(void);
void *kdsl_rt_allocate(kdsl_rt_arena *arena, int64_t bytes);
void kdsl_rt_rewind(kdsl_rt_arena *arena, void *allocation);
void kdsl_rt_release(kdsl_rt_arena *arena);

/* Runs `body` over ranges that cover [0, count), where an iteration takes about `cycles`. Small
   and nested work stays on the calling thread. The status and message are those of the lowest range
   that failed. */
typedef kdsl_status (*kdsl_rt_body)(void *environment, int64_t begin, int64_t end);
kdsl_status kdsl_rt_parallel(kdsl_rt_body body, void *environment, int64_t count, int64_t cycles);

/* How many threads a parallel loop that began now could use. */
int64_t kdsl_rt_threads(void);

/* Prints one line. Each item is text if `rank` is -1, else a dense tensor. */
typedef struct kdsl_rt_item {
    const void *data;
    int64_t dtype, rank, shape[8];
} kdsl_rt_item;
void kdsl_rt_print(const kdsl_rt_item *items, int64_t count);

#endif
