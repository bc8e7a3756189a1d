#include "peer.h"

static void accelerate(Size w, double pull, const double *height, const double *below,
                       double *restrict u, double *restrict v) {
    EACH(j, w - 1) u[j] -= pull * (height[j + 1] - height[j]);
    u[w - 1] -= pull * (height[0] - height[w - 1]);
    EACH(j, w) v[j] -= pull * (below[j] - height[j]);
}

static void drain(Size w, double dt, double *restrict height, const double *depth, const double *u,
                  const double *v, const double *depth_above, const double *v_above) {
    double inflow = depth[w - 1] * u[w - 1] + depth_above[0] * v_above[0];
    height[0] -= dt * (depth[0] * (u[0] + v[0]) - inflow);
    RANGE(j, 1, w) {
        inflow = depth[j - 1] * u[j - 1] + depth_above[j] * v_above[j];
        height[j] -= dt * (depth[j] * (u[j] + v[j]) - inflow);
    }
}

void shallow_water(Size h, Size w, int64_t steps, double dt, const double depth[][w],
                   double height[][w], double u[][w], double v[][w]) {
    EACH(step, steps) {
        SHARED EACH(i, h) {
            accelerate(w, 9.81 * dt, height[i], height[i < h - 1 ? i + 1 : 0], u[i], v[i]);
        }
        SHARED EACH(i, h) {
            Size above = i ? i - 1 : h - 1;
            drain(w, dt, height[i], depth[i], u[i], v[i], depth[above], v[above]);
        }
    }
}

static void subtract(Size n, double *restrict row, double factor, const double *unit) {
    EACH(j, n) row[j] -= factor * unit[j];
}

void gauss_jordan(Size n, const double a[][n], double inverse[restrict][n]) {
    double(*m)[2 * n] = calloc(n, sizeof *m);
    EACH(i, n) memcpy(m[i], a[i], sizeof *a), m[i][n + i] = 1;
    EACH(k, n) {
        Size pivot = k;
        RANGE(i, k + 1, n) {
            if (fabs(m[i][k]) > fabs(m[pivot][k])) pivot = i;
        }
        if (pivot != k) {
            EACH(j, 2 * n) {
                double kept = m[k][j];
                m[k][j] = m[pivot][j], m[pivot][j] = kept;
            }
        }
        double scale = 1 / m[k][k];
        RANGE(j, k, 2 * n) m[k][j] *= scale;
        EACH(i, n) {
            if (i != k) subtract(2 * n - k, m[i] + k, m[i][k], m[k] + k);
        }
    }
    EACH(i, n) memcpy(inverse[i], m[i] + n, sizeof *inverse);
    free(m);
}

void kaczmarz(Size m, Size entries, Size n, int64_t sweeps, const int32_t *starts,
              const int32_t columns[entries], const float *values, const float *b,
              float *restrict x) {
    memset(x, 0, n * sizeof *x);
    EACH(sweep, sweeps) EACH(i, m) {
        float product = 0, norm = 0;
        RANGE(e, starts[i], starts[i + 1]) {
            product += values[e] * x[columns[e]];
            norm += values[e] * values[e];
        }
        float step = (b[i] - product) / norm;
        RANGE(e, starts[i], starts[i + 1]) x[columns[e]] += step * values[e];
    }
}

void flocking(Size n, float sight, const float position[][2], const float velocity[][2],
              float steering[restrict][2]) {
    SHARED EACH(i, n) {
        float centre[2] = {0}, heading[2] = {0}, away[2] = {0};
        int seen = 0;
        EACH(j, n) {
            float dx = position[j][0] - position[i][0], dy = position[j][1] - position[i][1];
            float squared = dx * dx + dy * dy;
            if (j != i && squared < sight * sight) {
                centre[0] += dx, centre[1] += dy;
                EACH(c, 2) heading[c] += velocity[j][c] - velocity[i][c];
                seen++;
                if (squared < 0.1f * sight * sight) away[0] -= dx, away[1] -= dy;
            }
        }
        float share = 1.0f / MAX(seen, 1);
        EACH(c, 2) steering[i][c] = (0.01f * centre[c] + 0.125f * heading[c]) * share + away[c];
    }
}

static float draw(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    return (float)((*state >> 8) + 1) / 16777216;
}

static int fate(uint32_t *state, float thickness, float absorption) {
    float x = 0, cosine = 1;
    EACH(collision, 1000) {
        x -= cosine * logf(draw(state));
        if (x < 0) return 0;
        if (x > thickness) return 2;
        if (draw(state) < absorption) break;
        cosine = 2 * draw(state) - 1;
    }
    return 1;
}

void neutron_shield(Size n, int64_t neutrons, float thickness, float absorption,
                    const uint32_t *seeds, int32_t counts[restrict][3]) {
    memset(counts, 0, n * sizeof *counts);
    SHARED EACH(batch, n) {
        uint32_t state = seeds[batch];
        EACH(neutron, neutrons) counts[batch][fate(&state, thickness, absorption)]++;
    }
}

static void extend_seams(Size w, const int32_t *above, const int32_t *own, int32_t *restrict row) {
    row[0] = own[0] + MIN(above[0], above[MIN(1, w - 1)]);
    RANGE(j, 1, w - 1) row[j] = own[j] + MIN(MIN(above[j - 1], above[j]), above[j + 1]);
    row[w - 1] = own[w - 1] + MIN(above[MAX(w - 2, 0)], above[w - 1]);
}

void seam_carving(Size h, Size w, const int32_t energy[][w], int32_t *restrict seam) {
    int32_t(*cost)[w] = malloc(h * sizeof *cost);
    memcpy(cost, energy, sizeof *cost);
    RANGE(i, 1, h) extend_seams(w, cost[i - 1], energy[i], cost[i]);
    for (Size i = h - 1, left = 0, right = w; i >= 0; i--) {
        Size column = left;
        RANGE(j, left + 1, right) {
            if (cost[i][j] < cost[i][column]) column = j;
        }
        seam[i] = column;
        left = MAX(column - 1, 0), right = MIN(column + 2, w);
    }
    free(cost);
}

void count_triangles(Size n, Size edges, const int32_t *starts, const int32_t neighbours[edges],
                     int64_t *restrict triangles) {
    SHARED EACH(node, n) {
        int64_t total = 0;
        RANGE(e, starts[node], starts[node + 1]) {
            Size other = neighbours[e], i = starts[node], j = starts[other];
            while (i < starts[node + 1] && j < starts[other + 1]) {
                if (neighbours[i] < neighbours[j]) {
                    i++;
                } else if (neighbours[i] > neighbours[j]) {
                    j++;
                } else {
                    total++, i++, j++;
                }
            }
        }
        triangles[node] = total / 2;
    }
}

static void respond(Size w, const float dx[][w], const float dy[][w], float *restrict response) {
    EACH(j, w - 2) {
        float xx = 0, xy = 0, yy = 0;
        EACH(down, 3) EACH(across, 3) {
            float x = dx[down][j + across], y = dy[down][j + across];
            xx += x * x, xy += x * y, yy += y * y;
        }
        response[j] = xx * yy - xy * xy - 0.04f * (xx + yy) * (xx + yy);
    }
}

void harris_corners(Size h, Size w, const float image[][w], float response[restrict][w - 4]) {
    if (h < 5 || w < 5) return;
    float(*dx)[w - 2] = malloc(2 * (h - 2) * sizeof *dx), (*dy)[w - 2] = dx + h - 2;
    SHARED EACH(i, h - 2) EACH(j, w - 2) {
        dx[i][j] = (image[i + 1][j + 2] - image[i + 1][j]) / 2;
        dy[i][j] = (image[i + 2][j + 1] - image[i][j + 1]) / 2;
    }
    SHARED EACH(i, h - 4) respond(w - 2, dx + i, dy + i, response[i]);
    free(dx);
}

static void split_bands(Size n, const double *taps, const double *x, double *restrict smooth,
                        double *restrict detail) {
    double p = taps[0], q = taps[1], r = taps[2], s = taps[3];
    EACH(j, n / 2 - 1) {
        smooth[j] = p * x[2 * j] + q * x[2 * j + 1] + r * x[2 * j + 2] + s * x[2 * j + 3];
        detail[j] = s * x[2 * j] - r * x[2 * j + 1] + q * x[2 * j + 2] - p * x[2 * j + 3];
    }
    smooth[n / 2 - 1] = p * x[n - 2] + q * x[n - 1] + r * x[0] + s * x[1];
    detail[n / 2 - 1] = s * x[n - 2] - r * x[n - 1] + q * x[0] - p * x[1];
}

void wavelet(Size m, Size n, int64_t levels, const double *taps, const double signals[][n],
             double bands[restrict][n]) {
    SHARED EACH(i, m) {
        double scratch[n / 2];
        EACH(level, levels) {
            Size half = n >> (level + 1);
            split_bands(2 * half, taps, level ? scratch : signals[i], bands[i], bands[i] + half);
            memcpy(scratch, bands[i], half * sizeof *scratch);
        }
    }
}

static uint32_t rotate(uint32_t x, int count) { return x << count | x >> (32 - count); }

#define SHA1_ROUNDS(first, term)                                                                   \
    RANGE(t, first, (first) + 20) {                                                                \
        uint32_t mixed = rotate(a, 5) + (term) + e + w[t];                                         \
        e = d, d = c, c = rotate(b, 30), b = a, a = mixed;                                         \
    }

void sha1(Size n, Size blocks, const uint32_t messages[][blocks][16],
          uint32_t digests[restrict][5]) {
    SHARED EACH(i, n) {
        uint32_t h[] = {0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0}, w[80];
        EACH(block, blocks) {
            memcpy(w, messages[i][block], sizeof **messages);
            RANGE(t, 16, 80) w[t] = rotate(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1);
            uint32_t a = h[0], b = h[1], c = h[2], d = h[3], e = h[4];
            SHA1_ROUNDS(0, ((b & c) | (~b & d)) + 0x5A827999)
            SHA1_ROUNDS(20, (b ^ c ^ d) + 0x6ED9EBA1)
            SHA1_ROUNDS(40, ((b & c) | (b & d) | (c & d)) + 0x8F1BBCDC)
            SHA1_ROUNDS(60, (b ^ c ^ d) + 0xCA62C1D6)
            h[0] += a, h[1] += b, h[2] += c, h[3] += d, h[4] += e;
        }
        memcpy(digests[i], h, sizeof h);
    }
}
