#include "tasks.isph"

task void gravity_chunk(uniform int n, const uniform float position[], const uniform float mass[],
                        uniform float pull[]) {
    IN_CHUNK(i, n) {
        float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
        float ax = 0, ay = 0, az = 0;
        for (uniform int j = 0; j < n; j++) {
            float dx = position[3 * j] - x, dy = position[3 * j + 1] - y;
            float dz = position[3 * j + 2] - z;
            float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
            float strength = mass[j] * inverse * inverse * inverse;
            ax += strength * dx, ay += strength * dy, az += strength * dz;
        }
        pull[3 * i] = ax, pull[3 * i + 1] = ay, pull[3 * i + 2] = az;
    }
}

export void gravity(uniform int n, const uniform float position[], const uniform float mass[],
                    uniform float pull[]) {
    launch[CHUNKS(n)] gravity_chunk(n, position, mass, pull);
}

struct Point {
    double x, y, z;
};

static inline Point advance(Point from, Point at, uniform double dt) {
    Point to = {from.x + dt * 10 * (at.y - at.x), from.y + dt * (at.x * (28 - at.z) - at.y),
                from.z + dt * (at.x * at.y - 8.0d / 3 * at.z)};
    return to;
}

task void lorenz_chunk(uniform int n, uniform int64 steps, uniform double dt,
                       const uniform Point start[], uniform Point finish[]) {
    IN_CHUNK(i, n) {
        Point p = start[i];
        for (uniform int step = 0; step < steps; step++) p = advance(p, advance(p, p, dt / 2), dt);
        finish[i] = p;
    }
}

export void lorenz(uniform int n, uniform int64 steps, uniform double dt,
                   const uniform Point start[], uniform Point finish[]) {
    launch[CHUNKS(n)] lorenz_chunk(n, steps, dt, start, finish);
}

task void nearest_chunk(uniform int n, uniform int features, uniform int count,
                        const uniform float points[], const uniform float centres[],
                        uniform int labels[]) {
    varying float *uniform point = uniform new varying float[features];
    IN_CHUNK(i, n) {
        for (uniform int f = 0; f < features; f++) point[f] = points[i * features + f];
        float least = 1e30f;
        int label = 0;
        for (uniform int k = 0; k < count; k++) {
            float distance = 0;
            for (uniform int f = 0; f < features; f++) {
                float apart = point[f] - centres[k * features + f];
                distance += apart * apart;
            }
            label = select(distance < least, k, label);
            least = min(least, distance);
        }
        labels[i] = label;
    }
    delete[] point;
}

export void nearest_centre(uniform int n, uniform int features, uniform int count,
                           const uniform float points[], const uniform float centres[],
                           uniform int labels[]) {
    launch[CHUNKS(n)] nearest_chunk(n, features, count, points, centres, labels);
}
