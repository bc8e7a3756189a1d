// Compiled kernels are good guests in their host's process.
//
// RUN: rm -rf %t && mkdir %t
// RUN: kdsl build %S/Inputs/guest.kdsl -o %t/guest.o
// RUN: %cc -O1 -D_GNU_SOURCE -I%t %s %t/guest.o %runtime -o %t/host
// RUN: %t/host | count 0
#include "guest.h"

#include "../../runtime/expect.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { M = 96, N = 512 };

// Row i is 7 plus and minus i in turn, so element (i, j) of the result is exactly i * j * N.
static float x[M * N];

static void expect_right_gram(void) {
    float *y = malloc(sizeof(float[M * M]));
    if (!y) abort();
    EXPECT(gram(x, y, M, N) == KDSL_OK);
    for (int i = 0; i < M; i++)
        for (int j = 0; j < M; j++) EXPECT(y[i * M + j] == (float)(i * j * N));
    free(y);
}

static void test_the_hosts_allocator(void) {
    Heap heap = {.limit = SIZE_MAX};
    kdsl_set_allocator(heap_allocate, heap_deallocate, &heap);
    kdsl_set_num_threads(1);
    expect_right_gram();
    size_t calls = heap.calls, needed = heap.live;
    expect_right_gram();
    EXPECT(calls > 0 && heap.calls == calls);

    // However early memory runs out, the kernel says so, and shutdown leaves nothing behind.
    kdsl_set_num_threads(3);
    static float y[M * M];
    for (size_t limit = 0; limit < 2 * needed; limit += 16 << 10) {
        kdsl_shutdown();
        EXPECT(heap.live == 0);
        heap.limit = limit;
        kdsl_status status = gram(x, y, M, N);
        if (limit > 0 && status == KDSL_OK) continue;
        EXPECT_ERROR(status, KDSL_ERROR_MEMORY, "guest.kdsl:");
    }
    heap.limit = SIZE_MAX;
    expect_right_gram();
    kdsl_shutdown();
    EXPECT(heap.live == 0);
    kdsl_set_allocator(NULL, NULL, NULL);
}

static void keep_line(void *line, const char *text, size_t length) { memcpy(line, text, length); }

static void test_the_hosts_print(void) {
    char line[64] = "";
    kdsl_set_print(keep_line, line);
    EXPECT(announce((int32_t[]){1, 2}, 2) == KDSL_OK);
    EXPECT(strcmp(line, "sum of [1, 2] is 3\n") == 0);
    kdsl_set_print(NULL, NULL);
}

// Each caller gets right results, and hears of its own first bad index.
static void *call_and_fail(void *argument) {
    int64_t bad = *(int64_t *)argument, *ids = calloc(M * N, sizeof *ids);
    int32_t *y = calloc(M * N, sizeof *y);
    if (!ids || !y) abort();
    ids[M / 3 * N] = bad;
    ids[M * N - 1] = -1;
    char text[24];
    snprintf(text, sizeof text, " %d ", (int)bad);
    for (int round = 0; round < 10; round++) {
        expect_right_gram();
        EXPECT_ERROR(pick((int32_t[]){5}, ids, y, 1, M, N), KDSL_ERROR_BOUNDS, text);
    }
    free(ids);
    free(y);
    return NULL;
}

static void test_many_callers_on_small_stacks(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    EXPECT(pthread_attr_setstacksize(&small, 128 << 10) == 0);
    pthread_t callers[8];
    int64_t bad[COUNT(callers)];
    for (int i = 0; i < COUNT(callers); i++) {
        bad[i] = 1000 + i;
        EXPECT(pthread_create(&callers[i], &small, call_and_fail, &bad[i]) == 0);
    }
    for (int i = 0; i < COUNT(callers); i++) pthread_join(callers[i], NULL);
    pthread_attr_destroy(&small);
}

static void test_fork(void) {
    expect_right_gram();
    pid_t child = fork();
    expect_right_gram();
    if (child == 0) _exit(0);
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

// Pages that are only read take no memory.
static void test_past_two_to_the_31_elements(void) {
    const int64_t rows = 32770, columns = 65537, size = rows * columns;
    uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(bytes != MAP_FAILED);
    madvise(bytes, size, MADV_HUGEPAGE);
    bytes[0] = 1;
    bytes[size - 9] = 200;
    bytes[size - 1] = 30;
    int64_t total, place;
    uint8_t corner;
    EXPECT(survey(bytes, &total, &place, &corner, rows, columns) == KDSL_OK);
    EXPECT(total == 231 && place == size - 9 && corner == 30);
    munmap(bytes, size);
}

int main(void) {
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) x[i * N + j] = (float)(j % 2 ? 7 + i : 7 - i);
    test_the_hosts_allocator();
    test_the_hosts_print();
    test_many_callers_on_small_stacks();
    test_fork();
    test_past_two_to_the_31_elements();
    return 0;
}
