// The task system that ISPC's `launch` calls, on OpenMP. A launch ends before it returns.
#include <stdint.h>
#include <stdlib.h>

typedef void Task(void *data, int thread, int threads, int task, int tasks, int x, int y, int z,
                  int x_count, int y_count, int z_count);

void *ISPCAlloc(void **handle, int64_t size, int32_t alignment) {
    free(*handle);
    return *handle = aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

void ISPCLaunch(void **handle, Task *task, void *data, int count, int y_count, int z_count) {
    (void)handle;
#pragma omp parallel for schedule(guided)
    for (int i = 0; i < count; i++) task(data, 0, 1, i, count, i, 0, 0, count, y_count, z_count);
}

void ISPCSync(void *handle) { free(handle); }
