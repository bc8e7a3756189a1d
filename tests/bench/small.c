// Prints the seconds that a call on 8 elements takes, for each kernel of small.kdsl.
#include <stdio.h>
#include <time.h>

#include "small.h"

enum { CALLS = 20000, ROUNDS = 50 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(void) {
    static float x[64] = {1, 2, 3, 4, 5, 6, 7, 8}, y[64], total;
    for (int kernel = 0; kernel < 3; kernel++) {
        double best = 1;
        for (int round = 0; round < ROUNDS; round++) {
            double start = now();
            for (int call = 0; call < CALLS; call++)
                if (kernel == 0   ? saxpy(0.5f, x, y, 8)
                    : kernel == 1 ? dot(x, y, &total, 8)
                                  : row_softmax(x, y, 1, 8))
                    return 1;
            double each = (now() - start) / CALLS;
            if (each < best) best = each;
        }
        printf("%g\n", best);
    }
    // Linux lists a process's threads here, and these calls should have started none.
    FILE *status = fopen("/proc/self/status", "r");
    int threads = 1;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        sscanf(line, "Threads: %d", &threads);
    if (status) fclose(status);
    return threads != 1;
}
