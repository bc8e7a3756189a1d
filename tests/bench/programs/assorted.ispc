#include "tasks.isph"

task void fluid_chunk(uniform int n, uniform float width, const uniform float x[],
                      const uniform float y[], const uniform float z[], const uniform float mass[],
                      uniform float density[]) {
    uniform float inverse = 1 / width;
    IN_CHUNK(i, n) {
        float own_x = x[i], own_y = y[i], own_z = z[i], total = 0;
        for (uniform int j = 0; j < n; j++) {
            float dx = own_x - x[j], dy = own_y - y[j], dz = own_z - z[j];
            float q = sqrt(dx * dx + dy * dy + dz * dz) * inverse;
            float rest = max(2 - q, 0.0f);
            float near = 1 + q * q * (0.75f * q - 1.5f);
            total += mass[j] * select(q < 1, near, 0.25f * rest * rest * rest);
        }
        density[i] = total * (inverse * inverse * inverse / PI);
    }
}

export void fluid_density(uniform int n, uniform float width, const uniform float x[],
                          const uniform float y[], const uniform float z[],
                          const uniform float mass[], uniform float density[]) {
    launch[CHUNKS(n)] fluid_chunk(n, width, x, y, z, mass, density);
}

static inline double draw(uint32 &state) {
    state = state * 1664525 + 1013904223;
    return (int)(state >> 8) * (1.0d / 16777216);
}

task void metropolis_chunk(uniform int n, uniform int64 steps, uniform double coldness,
                           const uniform uint32 seeds[], uniform double mean_energy[]) {
    IN_CHUNK(chain, n) {
        uint32 state = seeds[chain];
        double x = 1, energy = 0, total = 0;
        for (uniform int step = 0; step < steps; step++) {
            double trial = x + 2 * draw(state) - 1;
            double trial_energy = (trial * trial - 1) * (trial * trial - 1);
            bool accept = draw(state) < exp(coldness * (energy - trial_energy));
            x = select(accept, trial, x);
            energy = select(accept, trial_energy, energy);
            total += energy;
        }
        mean_energy[chain] = total / steps;
    }
}

export void metropolis(uniform int n, uniform int64 steps, uniform double coldness,
                       const uniform uint32 seeds[], uniform double mean_energy[]) {
    launch[CHUNKS(n)] metropolis_chunk(n, steps, coldness, seeds, mean_energy);
}

task void volume_row(uniform int side, uniform int h, uniform int w, const uniform float cloud[],
                     uniform float picture[]) {
    uniform int row = taskIndex;
    uniform float v = (row + 0.5f) / h - 0.5f;
    foreach (column = 0 ... w) {
        float u = (column + 0.5f) / w - 0.5f, light = 0, clear = 1;
        for (uniform int z = 0; z < side; z++) {
            uniform float reach = 0.7f * (side + z);
            uniform float y = 0.5f * side + v * reach;
            float x = 0.5f * side + u * reach;
            if (y < 0 || y >= side) break;
            if (or(x < 0, x >= side)) break;
            float thickness = cloud[(z * side + (uniform int)y) * side + (int)x];
            float passed = exp(-thickness);
            light += clear * (1 - passed) * thickness;
            clear *= passed;
            if (clear < 0.02f) break;
        }
        picture[row * w + column] = light;
    }
}

export void volume_render(uniform int side, uniform int h, uniform int w,
                          const uniform float cloud[], uniform float picture[]) {
    launch[h] volume_row(side, h, w, cloud, picture);
}
