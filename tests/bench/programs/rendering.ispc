#include "tasks.isph"

task void escape_row(uniform int h, uniform int w, uniform int limit, uniform int steps[]) {
    uniform int row = taskIndex;
    uniform float y0 = 2.4f * row / h - 1.2f;
    foreach (column = 0 ... w) {
        float x0 = 3.2f * column / w - 2.2f;
        float x = x0, y = y0;
        int step = 0;
        for (; step < limit; step++) {
            if (x * x + y * y > 4) break;
            unmasked {
                float next = x * x - y * y + x0;
                y = 2 * x * y + y0;
                x = next;
            }
        }
        steps[row * w + column] = step;
    }
}

export void escape_time(uniform int h, uniform int w, uniform int limit, uniform int steps[]) {
    launch[h] escape_row(h, w, limit, steps);
}

static inline float scene(float x, float y, float z) {
    float ball = sqrt(x * x + y * y + z * z) - 0.7f, outward = sqrt(x * x + z * z) - 1.4f;
    return min(min(ball, sqrt(outward * outward + y * y) - 0.25f), y + 1);
}

task void march_row(uniform int h, uniform int w, uniform int limit, uniform float depth[]) {
    uniform int row = taskIndex;
    uniform float v = 0.25f - (uniform float)row / h;
    foreach (column = 0 ... w) {
        float u = (column - 0.5f * w) / h;
        float scale = rsqrt(u * u + v * v + 1), t = 0;
        for (uniform int step = 0; step < limit; step++) {
            float gap = scene(t * u * scale, 1 + t * v * scale, t * scale - 4);
            t += gap;
            if (or(gap < 1e-4f, t > 20)) break;
        }
        depth[row * w + column] = min(t, 20.0f);
    }
}

export void ray_march(uniform int h, uniform int w, uniform int limit, uniform float depth[]) {
    launch[h] march_row(h, w, limit, depth);
}

struct Sphere {
    float x, y, z, radius;
};

task void cast_chunk(uniform int n, uniform int count, const uniform float rays[],
                     const uniform Sphere spheres[], uniform int hit[]) {
    IN_CHUNK(i, n) {
        float dx = rays[3 * i], dy = rays[3 * i + 1], dz = rays[3 * i + 2], nearest = 1e30f;
        int first = -1;
        for (uniform int s = 0; s < count; s++) {
            uniform Sphere c = spheres[s];
            uniform float outside = c.x * c.x + c.y * c.y + c.z * c.z - c.radius * c.radius;
            float along = dx * c.x + dy * c.y + dz * c.z;
            float inside = along * along - outside;
            cif (inside >= 0) {
                float t = along - sqrt(inside);
                if (and(t > 0, t < nearest)) nearest = t, first = s;
            }
        }
        hit[i] = first;
    }
}

export void ray_cast(uniform int n, uniform int count, const uniform float rays[],
                     const uniform Sphere spheres[], uniform int hit[]) {
    launch[CHUNKS(n)] cast_chunk(n, count, rays, spheres, hit);
}
