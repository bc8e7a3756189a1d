import numpy as np
from numba import prange
from numpy import float32 as f32

from . import helper, program


@program(lambda r: {"position": r.normal(size=(1200, 3)), "mass": r.random(1200)})
def gravity(position, mass, pull):
    x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    for i in prange(len(mass)):
        ax = ay = az = f32(0)
        for j in range(len(mass)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            square = dx * dx + dy * dy + dz * dz + f32(0.01)
            strength = mass[j] / (square * np.sqrt(square))
            ax += strength * dx
            ay += strength * dy
            az += strength * dz
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az


def liquid(r, side=20):
    shape = (side, side, side)
    cells = np.indices(shape).reshape(3, -1).T
    offsets = [d for d in np.indices((5, 5, 5)).reshape(3, -1).T - 2 if 0 < d @ d <= 5]
    neighbours = np.ravel_multi_index((cells[:, None] + offsets).T, shape, mode="wrap").T
    position = 1.1 * cells + r.uniform(-0.1, 0.1, cells.shape)
    return {"cutoff": 2.4, "position": position, "neighbours": neighbours}


@program(liquid)
def lennard_jones(cutoff, position, neighbours, force):
    for i in prange(len(position)):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        fx = fy = fz = 0.0
        for k in range(neighbours.shape[1]):
            j = neighbours[i, k]
            dx, dy, dz = x - position[j, 0], y - position[j, 1], z - position[j, 2]
            square = dx * dx + dy * dy + dz * dz
            if square < cutoff * cutoff:
                inverse = 1 / square
                sixth = inverse * inverse * inverse
                strength = 48 * inverse * sixth * (sixth - 0.5)
                fx += strength * dx
                fy += strength * dy
                fz += strength * dz
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


@program(lambda r: {"mean_anomaly": r.uniform(0, 6.28, 20_000), "eccentricity": r.random(20_000)})
def kepler(mean_anomaly, eccentricity, anomaly):
    for i in range(len(anomaly)):
        e, angle = eccentricity[i], np.pi
        for _ in range(50):
            change = (angle - e * np.sin(angle) - mean_anomaly[i]) / (1 - e * np.cos(angle))
            angle -= change
            if abs(change) < 1e-12:
                break
        anomaly[i] = angle


@helper
def lorenz_slope(x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


@program(lambda r: {"steps": 200, "dt": 0.005, "start": r.uniform(-10, 10, (2000, 3))})
def lorenz(steps, dt, start, finish):
    for i in prange(len(start)):
        x, y, z = start[i, 0], start[i, 1], start[i, 2]
        for _ in range(steps):
            a, b, c = lorenz_slope(x, y, z)
            dx, dy, dz = lorenz_slope(x + dt / 2 * a, y + dt / 2 * b, z + dt / 2 * c)
            x, y, z = x + dt * dx, y + dt * dy, z + dt * dz
        finish[i, 0], finish[i, 1], finish[i, 2] = x, y, z


@program(lambda r: {"points": r.random((30_000, 6)), "centres": r.random((20, 6))}, outliers=1e-4)
def nearest_centre(points, centres, labels):
    for i in prange(len(points)):
        least, label = f32(1e30), 0
        for k in range(len(centres)):
            distance = f32(0)
            for f in range(points.shape[1]):
                apart = points[i, f] - centres[k, f]
                distance += apart * apart
            if distance < least:
                least, label = distance, k
        labels[i] = label


@program(lambda r: {name: r.random(1500) for name in ("x", "y", "z", "charge")})
def coulomb(x, y, z, charge, energy, closest):
    total, least, n = 0.0, 1e300, len(x)
    for turn in prange(n):
        # Short rows and long ones alternate, so that threads have equal work.
        half = np.int64(turn) // 2
        i = n - 1 - half if turn % 2 else half
        potential, nearest = 0.0, 1e300
        for j in range(i):
            square = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2
            potential += charge[j] / np.sqrt(square)
            nearest = min(nearest, square)
        total += charge[i] * potential
        least = min(least, nearest)
    energy[()], closest[()] = total, least


def dust(r, count=400_000):
    return {"position": r.uniform(0, 62.9, (count, 2)), "mass": r.random(count), "H": 64, "W": 64}


@program(dust)
def deposit(position, mass, density):
    (h, w), parts, one = density.shape, 8, f32(1)
    grids = np.zeros((parts, h, w), f32)
    for part in prange(parts):
        grid = grids[part]
        for p in range(part * len(mass) // parts, (part + 1) * len(mass) // parts):
            y, x, m = position[p, 0], position[p, 1], mass[p]
            i, j = int(y), int(x)
            down, across = y - f32(i), x - f32(j)
            grid[i, j] += m * (one - down) * (one - across)
            grid[i, j + 1] += m * (one - down) * across
            grid[i + 1, j] += m * down * (one - across)
            grid[i + 1, j + 1] += m * down * across
    density[:] = grids.sum(axis=0)
