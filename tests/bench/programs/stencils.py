import numpy as np
from numba import prange

from . import program


@program(lambda r: {"steps": 20, "a": r.random((350, 350)), "b": r.random((350, 350))})
def jacobi(steps, a, b):
    h, w = a.shape
    for _ in range(steps):
        for i in prange(1, h - 1):
            for j in range(w - 2):
                b[i, j + 1] = 0.25 * (a[i - 1, j + 1] + a[i + 1, j + 1] + a[i, j] + a[i, j + 2])
        for i in prange(1, h - 1):
            for j in range(w - 2):
                a[i, j + 1] = 0.25 * (b[i - 1, j + 1] + b[i + 1, j + 1] + b[i, j] + b[i, j + 2])


@program(lambda r: {"steps": 10, "rate": 0.1, "u": r.random((70, 80, 90))})
def heat(steps, rate, u):
    d, h, w = u.shape
    old, new = u, u.copy()
    for _ in range(steps):
        for i in prange(1, d - 1):
            for j in range(1, h - 1):
                row = old[i, j]
                for k in range(w - 2):
                    around = old[i - 1, j, k + 1] + old[i + 1, j, k + 1] + old[i, j - 1, k + 1]
                    around += old[i, j + 1, k + 1] + row[k] + row[k + 2]
                    new[i, j, k + 1] = row[k + 1] + rate * (around - np.float32(6) * row[k + 1])
        old, new = new, old
    if steps % 2:
        u[:] = old


@program(lambda r: {"sweeps": 8, "source": r.random((300, 300)), "u": r.random((300, 300))})
def gauss_seidel(sweeps, source, u):
    h, w = u.shape
    for _ in range(sweeps):
        for i in range(1, h - 1):
            left = u[i, 0]
            for j in range(1, w - 1):
                left = (source[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + left) / 4
                u[i, j] = left


@program(lambda r: {"drive": r.random(30)} | {n: r.random((200, 260)) for n in ("ex", "ey", "hz")})
def maxwell(drive, ex, ey, hz):
    h, w = hz.shape
    for t in range(len(drive)):
        for i in prange(h):
            if i == 0:
                for j in range(w):
                    ey[0, j] = drive[t]
            else:
                for j in range(w):
                    ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
            for j in range(w - 1):
                ex[i, j + 1] -= 0.5 * (hz[i, j + 1] - hz[i, j])
        for i in prange(h - 1):
            for j in range(w - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


@program(lambda r: {"generations": 8, "start": r.random((250, 300)) < 0.3})
def life(generations, start, cells):
    h, w = start.shape
    for generation in range(generations):
        old = cells.copy() if generation else start
        for i in prange(h):
            up, row, down = old[(i + h - 1) % h], old[i], old[(i + 1) % h]
            for j in range(w):
                right = j + 1 if j + 1 < w else 0
                n = up[j - 1] + up[j] + up[right] + row[j - 1] + row[right]
                n += down[j - 1] + down[j] + down[right]
                cells[i, j] = (n == 3) | ((n == 2) & (row[j] == 1))
