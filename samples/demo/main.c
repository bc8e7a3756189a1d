// Calls the kernel in samples/softmax.kdsl, checks its result, and times it beside a plain C loop.
#include "softmax.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 256, COLUMNS = 1024, ROUNDS = 100 };

static float input[ROWS * COLUMNS], output[ROWS * COLUMNS];

static kdsl_status plain_softmax(const float *x, float *y, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++, x += columns, y += columns) {
        float largest = -INFINITY, total = 0;
        for (int64_t j = 0; j < columns; j++) largest = x[j] > largest ? x[j] : largest;
        for (int64_t j = 0; j < columns; j++) y[j] = expf(x[j] - largest);
        for (int64_t j = 0; j < columns; j++) total += y[j];
        for (int64_t j = 0; j < columns; j++) y[j] /= total;
    }
    return KDSL_OK;
}

// The output's largest relative error against double precision. Infinite if it holds a NaN.
static double largest_error(void) {
    double largest = 0;
    for (int row = 0; row < ROWS * COLUMNS; row += COLUMNS) {
        double total = 0;
        for (int i = row; i < row + COLUMNS; i++) total += exp((double)input[i]);
        for (int i = row; i < row + COLUMNS; i++) {
            double error = fabs(output[i] * total / exp((double)input[i]) - 1);
            largest = fmax(largest, isnan(error) ? INFINITY : error);
        }
    }
    return largest;
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

// Prints and returns the best time, and exits if the result is wrong.
static double measure(const char *name,
                      kdsl_status (*run)(const float *, float *, int64_t, int64_t)) {
    for (int i = 0; i < ROWS * COLUMNS; i++) output[i] = NAN;
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = microseconds();
        if (run(input, output, ROWS, COLUMNS) != KDSL_OK) {
            fprintf(stderr, "%s\n", kdsl_last_error());
            exit(1);
        }
        best = fmin(best, microseconds() - start);
    }
    double error = largest_error();
    bool is_right = error < 1e-5;
    printf("  %-18s %7.1f us   %s (relative error %.1e)\n", name, best,
           is_right ? "right" : "WRONG", error);
    if (!is_right) exit(1);
    return best;
}

int main(void) {
    for (int i = 0; i < ROWS * COLUMNS; i++) input[i] = (float)(8 * sin(i));
    printf("softmax of %d x %d floats, best of %d runs\n", ROWS, COLUMNS, ROUNDS);

    int threads = kdsl_get_num_threads();
    double plain = measure("plain C", plain_softmax);
    kdsl_set_num_threads(1);
    double compiled = measure("kdsl, 1 thread", softmax);
    if (threads > 1) {
        char name[32];
        snprintf(name, sizeof name, "kdsl, %d threads", threads);
        kdsl_set_num_threads(threads);
        measure(name, softmax);
    }
    printf("On one thread, kdsl is %.1f times as fast as plain C.\n", plain / compiled);
    return 0;
}
