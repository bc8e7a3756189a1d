#include "peer.h"

static void relax(Size h, Size w, double from[restrict h][w], double to[restrict h][w]) {
    SHARED RANGE(i, 1, h - 1) RANGE(j, 1, w - 1) {
        to[i][j] = 0.25 * (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]);
    }
}

void jacobi(Size h, Size w, int64_t steps, double a[h][w], double b[h][w]) {
    EACH(step, steps) {
        relax(h, w, a, b);
        relax(h, w, b, a);
    }
}

static void diffuse(Size d, Size h, Size w, float rate, float u[restrict d][h][w],
                    float next[restrict d][h][w]) {
    SHARED RANGE(i, 1, d - 1) RANGE(j, 1, h - 1) RANGE(k, 1, w - 1) {
        float around = u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k] +
                       u[i][j][k - 1] + u[i][j][k + 1];
        next[i][j][k] = u[i][j][k] + rate * (around - 6 * u[i][j][k]);
    }
}

void heat(Size d, Size h, Size w, int64_t steps, float rate, void *u) {
    size_t bytes = sizeof(float[d][h][w]);
    void *grids[] = {u, memcpy(malloc(bytes), u, bytes)};
    EACH(step, steps) diffuse(d, h, w, rate, grids[step % 2], grids[1 - step % 2]);
    if (steps % 2) memcpy(u, grids[1], bytes);
    free(grids[1]);
}

void gauss_seidel(Size h, Size w, int64_t sweeps, const double source[restrict h][w],
                  double u[restrict h][w]) {
    EACH(sweep, sweeps) RANGE(i, 1, h - 1) RANGE(j, 1, w - 1) {
        u[i][j] = (source[i][j] + u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]) / 4;
    }
}

void maxwell(Size steps, Size h, Size w, const double *drive, double ex[restrict h][w],
             double ey[restrict h][w], double hz[restrict h][w]) {
    EACH(t, steps) {
        EACH(j, w) ey[0][j] = drive[t];
        SHARED EACH(i, h) {
            if (i > 0) EACH(j, w) ey[i][j] -= 0.5 * (hz[i][j] - hz[i - 1][j]);
            RANGE(j, 1, w) ex[i][j] -= 0.5 * (hz[i][j] - hz[i][j - 1]);
        }
        SHARED EACH(i, h - 1) EACH(j, w - 1) {
            hz[i][j] -= 0.7 * (ex[i][j + 1] - ex[i][j] + ey[i + 1][j] - ey[i][j]);
        }
    }
}

void life(Size h, Size w, int64_t generations, const uint8_t *start, uint8_t cells[restrict h][w]) {
    uint8_t(*old)[w] = malloc(h * w);
    memcpy(cells, start, h * w);
    EACH(generation, generations) {
        memcpy(old, cells, h * w);
        SHARED EACH(i, h) {
            const uint8_t *up = old[(i + h - 1) % h], *row = old[i], *down = old[(i + 1) % h];
            EACH(j, w) {
                Size left = j ? j - 1 : w - 1, right = j + 1 < w ? j + 1 : 0;
                int n = up[left] + up[j] + up[right] + row[left] + row[right] + down[left] +
                        down[j] + down[right];
                cells[i][j] = (n == 3) | ((n == 2) & (row[j] == 1));
            }
        }
    }
    free(old);
}
