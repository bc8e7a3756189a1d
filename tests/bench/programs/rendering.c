#include "peer.h"

void escape_time(Size h, Size w, int32_t limit, int32_t steps[h][w]) {
    SHARED EACH(row, h) EACH(column, w) {
        float x0 = 3.2f * column / w - 2.2f, y0 = 2.4f * row / h - 1.2f, x = x0, y = y0;
        int32_t step = 0;
        for (; step < limit && x * x + y * y <= 4; step++) {
            float next = x * x - y * y + x0;
            y = 2 * x * y + y0;
            x = next;
        }
        steps[row][column] = step;
    }
}

static float scene(float x, float y, float z) {
    float ball = sqrtf(x * x + y * y + z * z) - 0.7f, outward = sqrtf(x * x + z * z) - 1.4f;
    return fminf(fminf(ball, sqrtf(outward * outward + y * y) - 0.25f), y + 1);
}

void ray_march(Size h, Size w, int32_t limit, float depth[h][w]) {
    SHARED EACH(row, h) EACH(column, w) {
        float u = (column - 0.5f * w) / h, v = 0.25f - (float)row / h;
        float scale = 1 / sqrtf(u * u + v * v + 1), t = 0;
        EACH(step, limit) {
            float gap = scene(t * u * scale, 1 + t * v * scale, t * scale - 4);
            t += gap;
            if (gap < 1e-4f || t > 20) break;
        }
        depth[row][column] = fminf(t, 20);
    }
}

static float dot(const float *a, const float *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

void ray_cast(Size n, Size count, const float rays[][3], const float spheres[][4],
              int32_t *restrict hit) {
    SHARED EACH(i, n) {
        float nearest = 1e30f;
        int32_t first = -1;
        EACH(s, count) {
            const float *sphere = spheres[s], along = dot(rays[i], sphere);
            float inside = along * along - dot(sphere, sphere) + sphere[3] * sphere[3];
            if (inside < 0) continue;
            float t = along - sqrtf(inside);
            if (t > 0 && t < nearest) nearest = t, first = s;
        }
        hit[i] = first;
    }
}
