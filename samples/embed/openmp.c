// Runs a kernel's parallel loops on the program's OpenMP threads. The runtime then starts none.
#include "norm.h"

#include <stdio.h>

enum { ROWS = 512, COLUMNS = 1024 };

static float x[ROWS * COLUMNS], weight[COLUMNS], y[ROWS * COLUMNS];

static void openmp_for(void *loop_count, kdsl_task task, void *closure, int64_t count) {
    ++*(int *)loop_count;
#pragma omp parallel for num_threads(count)
    for (int64_t i = 0; i < count; i++) task(closure, i);
}

int main(void) {
    int loop_count = 0;
    kdsl_set_parallel_for(openmp_for, &loop_count);
    kdsl_set_num_threads(4);

    for (int i = 0; i < ROWS * COLUMNS; i++) x[i] = 5;
    for (int i = 0; i < COLUMNS; i++) weight[i] = 2;
    if (rms_norm_f32(x, weight, y, ROWS, COLUMNS) != KDSL_OK) {
        fprintf(stderr, "%s\n", kdsl_last_error());
        return 1;
    }
    double total = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++) total += y[i];
    printf("mean %.3f; loops run by OpenMP: %d\n", total / (ROWS * COLUMNS), loop_count);
    return 0;
}
