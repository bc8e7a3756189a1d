#include "peer.h"

static double dot(Size n, const double *a, const double *b) {
    double total = 0;
    EACH(i, n) total += a[i] * b[i];
    return total;
}

void product(Size m, Size depth, Size n, const double a[restrict m][depth],
             const double b[restrict depth][n], double c[restrict m][n]) {
    SHARED EACH(i, m) {
        EACH(j, n) c[i][j] = 0;
        EACH(k, depth) {
            double factor = a[i][k];
            EACH(j, n) c[i][j] += factor * b[k][j];
        }
    }
}

void covariance(Size n, Size m, const double data[restrict n][m], double c[restrict m][m]) {
    double(*centred)[n] = malloc(m * sizeof *centred);
    SHARED EACH(f, m) {
        double centre = 0;
        EACH(i, n) centre += data[i][f];
        EACH(i, n) centred[f][i] = data[i][f] - centre / n;
    }
    SHARED EACH(f, m) EACH(g, m) c[f][g] = dot(n, centred[f], centred[g]) / (n - 1);
    free(centred);
}

void cholesky(Size n, const double a[restrict n][n], double lower[restrict n][n]) {
    memset(lower, 0, sizeof(double[n][n]));
    EACH(i, n) {
        EACH(j, i) lower[i][j] = (a[i][j] - dot(j, lower[i], lower[j])) / lower[j][j];
        lower[i][i] = sqrt(a[i][i] - dot(i, lower[i], lower[i]));
    }
}

void lu(Size n, const double *a, double m[restrict n][n]) {
    memcpy(m, a, sizeof(double[n][n]));
    EACH(k, n) {
        SHARED RANGE(i, k + 1, n) {
            double factor = m[i][k] /= m[k][k];
            RANGE(j, k + 1, n) m[i][j] -= factor * m[k][j];
        }
    }
}

void sparse_product(Size n, Size entries, const int32_t *starts, const int32_t columns[entries],
                    const float *values, const float *x, float *restrict y) {
    SHARED EACH(row, n) {
        float total = 0;
        RANGE(e, starts[row], starts[row + 1]) total += values[e] * x[columns[e]];
        y[row] = total;
    }
}

void conjugate_gradient(Size n, Size entries, int64_t steps, const int32_t *starts,
                        const int32_t columns[entries], const double *values, const double *b,
                        double *restrict x) {
    double *r = malloc(sizeof(double[3][n])), *p = r + n, *q = p + n, error = dot(n, b, b);
    EACH(i, n) x[i] = 0, r[i] = p[i] = b[i];
    EACH(step, steps) {
        double curvature = 0, remaining = 0;
#pragma omp parallel for reduction(+ : curvature)
        EACH(row, n) {
            double total = 0;
            RANGE(e, starts[row], starts[row + 1]) total += values[e] * p[columns[e]];
            q[row] = total;
            curvature += total * p[row];
        }
        double alpha = error / curvature;
#pragma omp parallel for reduction(+ : remaining)
        EACH(i, n) {
            x[i] += alpha * p[i];
            r[i] -= alpha * q[i];
            remaining += r[i] * r[i];
        }
        double beta = remaining / error;
        SHARED EACH(i, n) p[i] = r[i] + beta * p[i];
        error = remaining;
    }
    free(r);
}

void tridiagonal(Size systems, Size n, const double below[][n], const double middle[][n],
                 const double above[][n], const double right[][n], double x[restrict][n]) {
    SHARED EACH(s, systems) {
        double ratio[n], last_ratio = 0, last = 0;
        EACH(i, n) {
            double scale = 1 / (middle[s][i] - below[s][i] * last_ratio);
            ratio[i] = last_ratio = above[s][i] * scale;
            x[s][i] = last = (right[s][i] - below[s][i] * last) * scale;
        }
        for (Size i = n - 2; i >= 0; i--) x[s][i] = last = x[s][i] - ratio[i] * last;
    }
}

void small_solves(Size systems, const float matrices[][4][4], const float rights[][4],
                  float x[restrict][4]) {
    SHARED EACH(s, systems) {
        float a[4][5];
        EACH(i, 4) EACH(j, 5) a[i][j] = j < 4 ? matrices[s][i][j] : rights[s][i];
        EACH(k, 4) {
            Size pivot = k;
            RANGE(i, k + 1, 4) if (fabsf(a[i][k]) > fabsf(a[pivot][k])) pivot = i;
            RANGE(j, k, 5) {
                float held = a[k][j];
                a[k][j] = a[pivot][j];
                a[pivot][j] = held;
            }
            RANGE(i, k + 1, 4) {
                float factor = a[i][k] / a[k][k];
                RANGE(j, k + 1, 5) a[i][j] -= factor * a[k][j];
            }
        }
        for (Size i = 3; i >= 0; i--) {
            RANGE(j, i + 1, 4) a[i][4] -= a[i][j] * a[j][4];
            x[s][i] = a[i][4] /= a[i][i];
        }
    }
}
