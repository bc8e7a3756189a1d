// The workloads as plain C loops, with the signatures that kdsl gives its kernels. OpenMP shares
// out the outer loops.
#include <math.h>
#include <stdint.h>

#define EACH(i, count) for (int64_t i = 0; (i) < (count); (i)++)
#define SHARED _Pragma("omp parallel for")

typedef const float *restrict In;
typedef float *restrict Out;

static float row_max(In x, int64_t n) {
    float top = -INFINITY;
    EACH(j, n) top = x[j] > top ? x[j] : top;
    return top;
}

void softmax(In x, Out y, int64_t m, int64_t n) {
    SHARED EACH(i, m) {
        float top = row_max(x + i * n, n), total = 0;
        EACH(j, n) total += y[i * n + j] = expf(x[i * n + j] - top);
        EACH(j, n) y[i * n + j] /= total;
    }
}

void layer_norm(In x, In w, In b, Out y, int64_t m, int64_t n) {
    SHARED EACH(i, m) {
        In row = x + i * n;
        float mean = 0, variance = 0;
        EACH(j, n) mean += row[j];
        mean /= (float)n;
        EACH(j, n) variance += (row[j] - mean) * (row[j] - mean);
        float scale = 1 / sqrtf(variance / (float)n + 1e-5f);
        EACH(j, n) y[i * n + j] = (row[j] - mean) * scale * w[j] + b[j];
    }
}

void bias_gelu(In x, In b, Out y, int64_t m, int64_t n) {
    SHARED EACH(i, m) EACH(j, n) {
        float v = x[i * n + j] + b[j];
        y[i * n + j] = 0.5f * v * (1 + erff(v * sqrtf(0.5f)));
    }
}

void swiglu(In a, In b, Out y, int64_t m, int64_t n) {
    SHARED EACH(i, m * n) y[i] = a[i] / (1 + expf(-a[i])) * b[i];
}

void cross_entropy(In x, const int64_t *target, Out loss, int64_t m, int64_t n) {
    SHARED EACH(i, m) {
        float top = row_max(x + i * n, n), total = 0;
        EACH(j, n) total += expf(x[i * n + j] - top);
        loss[i] = logf(total) + top - x[i * n + target[i]];
    }
}

void column_stats(In x, Out mean, Out variance, int64_t m, int64_t n) {
    EACH(j, n) mean[j] = variance[j] = 0;
    EACH(i, m) EACH(j, n) mean[j] += x[i * n + j];
    EACH(j, n) mean[j] /= (float)m;
    EACH(i, m) EACH(j, n) variance[j] += (x[i * n + j] - mean[j]) * (x[i * n + j] - mean[j]);
    EACH(j, n) variance[j] /= (float)m;
}

void blur(In x, Out y, int64_t h, int64_t w) {
    SHARED EACH(i, h - 2) EACH(j, w - 2) {
        float total = 0;
        EACH(r, 3) EACH(s, 3) total += x[(i + r) * w + j + s];
        y[i * (w - 2) + j] = total * (1.0f / 9);
    }
}

void transpose(In x, Out y, int64_t m, int64_t n) {
    SHARED EACH(j, n) EACH(i, m) y[j * m + i] = x[i * n + j];
}

void complex_multiply(In a, In b, Out y, int64_t n) {
    SHARED EACH(i, n) {
        y[2 * i] = a[2 * i] * b[2 * i] - a[2 * i + 1] * b[2 * i + 1];
        y[2 * i + 1] = a[2 * i] * b[2 * i + 1] + a[2 * i + 1] * b[2 * i];
    }
}

void distances(In a, In b, Out y, int64_t m, int64_t k, int64_t n) {
    SHARED EACH(i, m) EACH(j, n) {
        float total = 0;
        EACH(p, k) total += (a[i * k + p] - b[j * k + p]) * (a[i * k + p] - b[j * k + p]);
        y[i * n + j] = sqrtf(total);
    }
}

void matmul(In a, In b, Out c, int64_t m, int64_t k, int64_t n) {
    SHARED EACH(i, m) {
        EACH(j, n) c[i * n + j] = 0;
        EACH(p, k) EACH(j, n) c[i * n + j] += a[i * k + p] * b[p * n + j];
    }
}

void fill(Out y, int64_t n) { SHARED EACH(i, n) y[i] = 1.5f; }

void copy(In x, Out y, int64_t n) { SHARED EACH(i, n) y[i] = x[i]; }
