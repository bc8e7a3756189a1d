#include "tasks.isph"

task void solve_chunk(uniform int systems, const uniform float matrices[],
                      const uniform float rights[], uniform float x[]) {
    IN_CHUNK(s, systems) {
        float a[4][5];
        for (uniform int i = 0; i < 4; i++) {
            for (uniform int j = 0; j < 4; j++) a[i][j] = matrices[s * 16 + i * 4 + j];
            a[i][4] = rights[s * 4 + i];
        }
#pragma unroll
        for (uniform int k = 0; k < 4; k++) {
            // Swapping with each greater row in turn keeps every index uniform.
            for (uniform int i = k + 1; i < 4; i++) {
                bool greater = abs(a[i][k]) > abs(a[k][k]);
                for (uniform int j = k; j < 5; j++) {
                    float held = a[k][j];
                    a[k][j] = select(greater, a[i][j], held);
                    a[i][j] = select(greater, held, a[i][j]);
                }
            }
            for (uniform int i = k + 1; i < 4; i++) {
                float factor = a[i][k] / a[k][k];
                for (uniform int j = k + 1; j < 5; j++) a[i][j] -= factor * a[k][j];
            }
        }
        for (uniform int i = 3; i >= 0; i--) {
            for (uniform int j = i + 1; j < 4; j++) a[i][4] -= a[i][j] * a[j][4];
            a[i][4] /= a[i][i];
            x[s * 4 + i] = a[i][4];
        }
    }
}

export void small_solves(uniform int systems, const uniform float matrices[],
                         const uniform float rights[], uniform float x[]) {
    launch[CHUNKS(systems)] solve_chunk(systems, matrices, rights, x);
}
