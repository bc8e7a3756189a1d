#include "peer.h"

void gravity(Size n, const float position[][3], const float *mass, float pull[restrict][3]) {
    float(*axes)[n] = malloc(3 * sizeof *axes), *x = axes[0], *y = axes[1], *z = axes[2];
    EACH(i, n) EACH(axis, 3) axes[axis][i] = position[i][axis];
    SHARED EACH(i, n) {
        float ax = 0, ay = 0, az = 0;
        EACH(j, n) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float square = dx * dx + dy * dy + dz * dz + 0.01f;
            float strength = mass[j] / (square * sqrtf(square));
            ax += strength * dx, ay += strength * dy, az += strength * dz;
        }
        pull[i][0] = ax, pull[i][1] = ay, pull[i][2] = az;
    }
    free(axes);
}

void lennard_jones(Size n, Size count, double cutoff, const double position[][3],
                   const int32_t neighbours[][count], double force[restrict][3]) {
    SHARED EACH(i, n) {
        double total[3] = {0};
        EACH(k, count) {
            double apart[3], square = 0;
            EACH(axis, 3) apart[axis] = position[i][axis] - position[neighbours[i][k]][axis];
            EACH(axis, 3) square += apart[axis] * apart[axis];
            if (square >= cutoff * cutoff) continue;
            double inverse = 1 / square, sixth = inverse * inverse * inverse;
            EACH(axis, 3) total[axis] += 48 * inverse * sixth * (sixth - 0.5) * apart[axis];
        }
        EACH(axis, 3) force[i][axis] = total[axis];
    }
}

void kepler(Size n, const double *mean_anomaly, const double *eccentricity,
            double *restrict anomaly) {
    EACH(i, n) {
        double e = eccentricity[i], angle = M_PI;
        EACH(attempt, 50) {
            double change = (angle - e * sin(angle) - mean_anomaly[i]) / (1 - e * cos(angle));
            angle -= change;
            if (fabs(change) < 1e-12) break;
        }
        anomaly[i] = angle;
    }
}

typedef struct {
    double x, y, z;
} Point;

static Point advance(Point from, Point at, double dt) {
    return (Point){from.x + dt * 10 * (at.y - at.x), from.y + dt * (at.x * (28 - at.z) - at.y),
                   from.z + dt * (at.x * at.y - 8.0 / 3 * at.z)};
}

void lorenz(Size n, int64_t steps, double dt, const Point *start, Point *restrict finish) {
    SHARED EACH(i, n) {
        Point p = start[i];
        EACH(step, steps) p = advance(p, advance(p, p, dt / 2), dt);
        finish[i] = p;
    }
}

void nearest_centre(Size n, Size features, Size count, const float points[][features],
                    const float centres[][features], int32_t *restrict labels) {
    SHARED EACH(i, n) {
        float least = 1e30f;
        int32_t label = 0;
        EACH(k, count) {
            float distance = 0;
            EACH(f, features) {
                float apart = points[i][f] - centres[k][f];
                distance += apart * apart;
            }
            if (distance < least) least = distance, label = k;
        }
        labels[i] = label;
    }
}

void coulomb(Size n, const double *x, const double *y, const double *z, const double *charge,
             double *energy, double *closest) {
    double total = 0, least = 1e300;
#pragma omp parallel for schedule(static, 8) reduction(+ : total) reduction(min : least)
    EACH(i, n) EACH(j, i) {
        double dx = x[i] - x[j], dy = y[i] - y[j], dz = z[i] - z[j];
        double square = dx * dx + dy * dy + dz * dz;
        total += charge[i] * charge[j] / sqrt(square);
        least = fmin(least, square);
    }
    *energy = total, *closest = least;
}

void deposit(Size n, Size h, Size w, const float position[][2], const float *mass,
             float *restrict density) {
    EACH(i, h * w) density[i] = 0;
#pragma omp parallel for reduction(+ : density[ : h * w])
    EACH(p, n) {
        Size i = (Size)position[p][0], j = (Size)position[p][1];
        float down = position[p][0] - i, across = position[p][1] - j, m = mass[p];
        density[i * w + j] += m * (1 - down) * (1 - across);
        density[i * w + j + 1] += m * (1 - down) * across;
        density[(i + 1) * w + j] += m * down * (1 - across);
        density[(i + 1) * w + j + 1] += m * down * across;
    }
}
