import numpy as np
from numba import prange
from numpy import float32 as f32

from . import helper, program


@program(lambda r: {"limit": 100, "H": 240, "W": 320}, outliers=0.005)
def escape_time(limit, steps):
    h, w = steps.shape
    for row in prange(h):
        y0 = f32(2.4) * f32(row) / f32(h) - f32(1.2)
        for column in range(w):
            x0 = f32(3.2) * f32(column) / f32(w) - f32(2.2)
            x, y, step = x0, y0, 0
            while step < limit and x * x + y * y <= f32(4):
                x, y = x * x - y * y + x0, f32(2) * x * y + y0
                step += 1
            steps[row, column] = step


@helper
def scene(x, y, z):
    ball = np.sqrt(x * x + y * y + z * z) - f32(0.7)
    outward = np.sqrt(x * x + z * z) - f32(1.4)
    ring = np.sqrt(outward * outward + y * y) - f32(0.25)
    return min(ball, ring, y + f32(1))


@program(lambda r: {"limit": 64, "H": 90, "W": 120}, outliers=0.001)
def ray_march(limit, depth):
    h, w = depth.shape
    for row in prange(h):
        for column in range(w):
            u, v = (f32(column) - f32(0.5 * w)) / f32(h), f32(0.25) - f32(row) / f32(h)
            scale, t = f32(1) / np.sqrt(u * u + v * v + f32(1)), f32(0)
            for _ in range(limit):
                gap = scene(t * u * scale, f32(1) + t * v * scale, t * scale - f32(4))
                t += gap
                if gap < f32(1e-4) or t > f32(20):
                    break
            depth[row, column] = min(t, f32(20))


def marbles(r):
    y, x = np.mgrid[-0.5:0.5:150j, -0.6:0.6:200j].reshape(2, -1)
    rays = np.stack([x, y, np.ones_like(x)], axis=1) / np.sqrt(x * x + y * y + 1)[:, None]
    return {"rays": rays, "spheres": r.uniform([-4, -3, 6, 0.2], [4, 3, 12, 0.8], (60, 4))}


@program(marbles, outliers=0.001)
def ray_cast(rays, spheres, hit):
    for i in prange(len(rays)):
        dx, dy, dz = rays[i, 0], rays[i, 1], rays[i, 2]
        nearest, first = f32(1e30), -1
        for s in range(len(spheres)):
            x, y, z, radius = spheres[s, 0], spheres[s, 1], spheres[s, 2], spheres[s, 3]
            along = dx * x + dy * y + dz * z
            inside = along * along - (x * x + y * y + z * z) + radius * radius
            if inside >= 0:
                t = along - np.sqrt(inside)
                if 0 < t < nearest:
                    nearest, first = t, s
        hit[i] = first
