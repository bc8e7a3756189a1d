#include "peer.h"

static float laplacian(const float *at, Size w) {
    return at[-w] + at[w] + at[-1] + at[1] - 4 * at[0];
}

static void react(Size w, const float *u, const float *v, float *restrict next_u,
                  float *restrict next_v) {
    RANGE(j, 1, w - 1) {
        float reaction = u[j] * v[j] * v[j];
        next_u[j] = u[j] + 0.16f * laplacian(u + j, w) - reaction + 0.04f * (1 - u[j]);
        next_v[j] = v[j] + 0.08f * laplacian(v + j, w) + reaction - 0.1f * v[j];
    }
}

void gray_scott(Size h, Size w, int64_t steps, float *u, float *v) {
    size_t bytes = h * w * sizeof *u;
    float *us[] = {u, memcpy(malloc(bytes), u, bytes)};
    float *vs[] = {v, memcpy(malloc(bytes), v, bytes)};
    EACH(step, steps) {
        int from = step % 2, to = 1 - from;
        SHARED RANGE(i, 1, h - 1) {
            react(w, us[from] + i * w, vs[from] + i * w, us[to] + i * w, vs[to] + i * w);
        }
    }
    if (steps % 2) memcpy(u, us[1], bytes), memcpy(v, vs[1], bytes);
    free(us[1]), free(vs[1]);
}

static double dot(Size n, const double *a, const double *b) {
    double total = 0;
    EACH(j, n) total += a[j] * b[j];
    return total;
}

void gram_schmidt(Size m, Size n, const double a[][n], double q[restrict][n]) {
    memcpy(q, a, m * sizeof *q);
    EACH(k, m) {
        double scale = 1 / sqrt(dot(n, q[k], q[k]));
        EACH(j, n) q[k][j] *= scale;
        SHARED RANGE(i, k + 1, m) {
            double overlap = dot(n, q[i], q[k]);
            EACH(j, n) q[i][j] -= overlap * q[k][j];
        }
    }
}

void fluid_density(Size n, float width, const float *x, const float *y, const float *z,
                   const float *mass, float *restrict density) {
    SHARED EACH(i, n) {
        float total = 0;
        EACH(j, n) {
            float dx = x[i] - x[j], dy = y[i] - y[j], dz = z[i] - z[j];
            float q = sqrtf(dx * dx + dy * dy + dz * dz) / width, rest = fmaxf(2 - q, 0);
            float near = 1 - 1.5f * q * q + 0.75f * q * q * q;
            total += mass[j] * (q < 1 ? near : 0.25f * rest * rest * rest);
        }
        density[i] = total / ((float)M_PI * width * width * width);
    }
}

static double uniform(uint32_t *state) {
    *state = *state * 1664525 + 1013904223;
    return (*state >> 8) / 16777216.0;
}

void metropolis(Size n, int64_t steps, double coldness, const uint32_t *seeds,
                double *restrict mean_energy) {
    SHARED EACH(chain, n) {
        uint32_t state = seeds[chain];
        double x = 1, energy = 0, total = 0;
        EACH(step, steps) {
            double trial = x + 2 * uniform(&state) - 1, chance = uniform(&state);
            double trial_energy = (trial * trial - 1) * (trial * trial - 1);
            if (trial_energy < energy || chance < exp(coldness * (energy - trial_energy)))
                x = trial, energy = trial_energy;
            total += energy;
        }
        mean_energy[chain] = total / steps;
    }
}

void matrix_chain(Size n, const int32_t *sides, int32_t *fewest) {
    Size count = n - 1;
    // Symmetric, so that a column can be read as a row.
    int32_t(*cost)[count] = calloc(count, sizeof *cost);
    RANGE(span, 1, count) EACH(i, count - span) {
        Size j = i + span;
        int32_t best = INT32_MAX, ends = sides[i] * sides[j + 1];
        RANGE(k, i, j) best = MIN(best, cost[i][k] + cost[j][k + 1] + ends * sides[k + 1]);
        cost[i][j] = cost[j][i] = best;
    }
    *fewest = cost[0][count - 1];
    free(cost);
}

void bellman_ford(Size edges, Size n, const int32_t *tails, const int32_t *heads,
                  const float *lengths, float *restrict distance) {
    EACH(i, n) distance[i] = 1e30f;
    distance[0] = 0;
    for (int changed = 1; changed;) {
        changed = 0;
        EACH(e, edges) {
            float through = distance[tails[e]] + lengths[e];
            if (through < distance[heads[e]]) distance[heads[e]] = through, changed = 1;
        }
    }
}

void sobel(Size h, Size w, const uint8_t image[][w], uint8_t edges[restrict][w - 2]) {
    SHARED EACH(i, h - 2) {
        const uint8_t *up = image[i], *row = image[i + 1], *down = image[i + 2];
        EACH(j, w - 2) {
            int16_t falling = down[j + 2] - up[j], rising = up[j + 2] - down[j];
            int16_t across = falling + rising + 2 * (row[j + 2] - row[j]);
            int16_t along = falling - rising + 2 * (down[j + 1] - up[j + 1]);
            int16_t strength = abs(across) + abs(along);
            edges[i][j] = MIN(strength, 255);
        }
    }
}

void autocorrelation(Size n, Size lags, const double *signal, double *restrict correlation) {
    double *centred = calloc(n, sizeof *centred), total = 0;
    EACH(i, n) total += signal[i];
    EACH(i, n) centred[i] = signal[i] - total / n;
    double power = dot(n, centred, centred);
    SHARED EACH(lag, lags) correlation[lag] = dot(n - lag, centred + lag, centred) / power;
    free(centred);
}

void volume_render(Size side, Size h, Size w, const float cloud[][side][side],
                   float picture[restrict][w]) {
    SHARED EACH(row, h) EACH(column, w) {
        float u = (column + 0.5f) / w - 0.5f, v = (row + 0.5f) / h - 0.5f, light = 0, clear = 1;
        EACH(z, side) {
            float reach = 0.7f * (side + z);
            float x = 0.5f * side + u * reach, y = 0.5f * side + v * reach;
            if (x < 0 || x >= side || y < 0 || y >= side) break;
            float thickness = cloud[z][(int)y][(int)x], passed = expf(-thickness);
            light += clear * (1 - passed) * thickness;
            clear *= passed;
            if (clear < 0.02f) break;
        }
        picture[row][column] = light;
    }
}

void min_hash(Size documents, Size length, Size count, const uint32_t words[][length],
              const uint32_t *salts, uint32_t signatures[restrict][count]) {
    SHARED EACH(d, documents) EACH(k, count) {
        uint32_t least = UINT32_MAX;
        EACH(j, length) {
            uint32_t mixed = (words[d][j] ^ salts[k]) * 2654435761U;
            least = MIN(least, mixed ^ (mixed >> 15));
        }
        signatures[d][k] = least;
    }
}
