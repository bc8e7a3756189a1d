// What the machine can do at best: multiply-adds from registers, and the fastest known ways to
// read, fill and copy memory. OpenMP runs each on every thread. Buffers are aligned to 64 bytes.
#include <stdint.h>
#include <string.h>

typedef float Vector __attribute__((vector_size(64)));

enum { LANES = sizeof(Vector) / sizeof(float), CHUNK = 1 << 14 };

#ifdef __AVX512F__
enum { CHAINS = 16 };
#else
enum { CHAINS = 6 }; // Each is several of the machine's vectors.
#endif

// Returns the floating-point operations that it did.
int64_t multiply_add(float *sink, int64_t steps) {
    int64_t operations = 0;
#pragma omp parallel reduction(+ : operations)
    {
        Vector sums[CHAINS], factor = (Vector){0} + *sink;
        for (int c = 0; c < CHAINS; c++) sums[c] = factor + (float)c;
        for (int64_t i = 0; i < steps; i++)
            for (int c = 0; c < CHAINS; c++) sums[c] = sums[c] * factor + factor;
        for (int c = 1; c < CHAINS; c++) sums[0] += sums[c];
        for (int lane = 0; lane < LANES; lane++)
            if (sums[0][lane] < 0) *sink = 0;
        operations += steps * CHAINS * LANES * 2;
    }
    return operations;
}

static void read_streams(const Vector *x, float *sink, int64_t count, int streams) {
#pragma omp parallel for
    for (int64_t at = 0; at < count / LANES; at += CHUNK) {
        Vector sums[4] = {0};
        for (int i = 0; i < CHUNK / 4; i++)
            for (int s = 0; s < 4; s++)
                sums[s] += x[at + (streams > 1 ? s * CHUNK / 4 + i : 4 * i + s)];
        Vector total = sums[0] + sums[1] + sums[2] + sums[3];
        for (int lane = 0; lane < LANES; lane++)
            if (total[lane] < 0) *sink = 0;
    }
}

void read_in_order(const Vector *x, float *y, int64_t count) { read_streams(x, y, count, 1); }
void read_four_streams(const Vector *x, float *y, int64_t count) { read_streams(x, y, count, 4); }

#define EACH_VECTOR _Pragma("omp parallel for") for (int64_t i = 0; i < count / LANES; i++)

void fill_cached(const Vector *x, Vector *y, int64_t count) {
    Vector value = *x;
    EACH_VECTOR y[i] = value;
}

void fill_streaming(const Vector *x, Vector *y, int64_t count) {
    Vector value = *x;
    EACH_VECTOR __builtin_nontemporal_store(value, &y[i]);
}

void copy_streaming(const Vector *x, Vector *y, int64_t count) {
    EACH_VECTOR __builtin_nontemporal_store(x[i], &y[i]);
}

void copy_four_streams(const Vector *x, Vector *y, int64_t count) {
#pragma omp parallel for
    for (int64_t at = 0; at < count / LANES; at += CHUNK)
        for (int64_t i = at; i < at + CHUNK / 4; i++)
            for (int64_t s = 0; s < CHUNK; s += CHUNK / 4)
                __builtin_nontemporal_store(x[i + s], &y[i + s]);
}

void copy_cached(const Vector *x, Vector *y, int64_t count) { EACH_VECTOR y[i] = x[i]; }

void copy_memcpy(const Vector *x, Vector *y, int64_t count) {
    int64_t half = count / LANES / 2;
#pragma omp parallel for
    for (int part = 0; part < 2; part++)
        memcpy(y + part * half, x + part * half, (size_t)half * sizeof *x);
}
