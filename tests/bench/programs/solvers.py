import numpy as np
from numba import prange

from . import program


@program(lambda r: {"a": r.random((220, 240)), "b": r.random((240, 260))})
def product(a, b, c):
    for i in prange(len(a)):
        for j in range(b.shape[1]):
            c[i, j] = 0
        for k in range(len(b)):
            factor = a[i, k]
            for j in range(b.shape[1]):
                c[i, j] += factor * b[k, j]


@program(lambda r: {"data": r.random((1200, 100))})
def covariance(data, c):
    count, features = data.shape
    centred = np.empty((features, count))
    for f in prange(features):
        centre = 0.0
        for n in range(count):
            centre += data[n, f]
        for n in range(count):
            centred[f, n] = data[n, f] - centre / count
    for f in prange(features):
        for g in range(features):
            total = 0.0
            for n in range(count):
                total += centred[f, n] * centred[g, n]
            c[f, g] = total / (count - 1)


def positive_definite(r, n):
    a = r.random((n, n))
    return a + a.T + 2 * n * np.eye(n)


@program(lambda r: {"a": positive_definite(r, 250)})
def cholesky(a, lower):
    lower[:] = 0
    for i in range(len(a)):
        for j in range(i + 1):
            known = 0.0
            for k in range(j):
                known += lower[i, k] * lower[j, k]
            lower[i, j] = (a[i, j] - known) / lower[j, j] if j < i else np.sqrt(a[i, i] - known)


@program(lambda r: {"a": positive_definite(r, 250)})
def lu(a, lu):
    n = len(a)
    for i in range(n):
        for j in range(n):
            lu[i, j] = a[i, j]
    for k in range(n):
        for i in prange(k + 1, n):
            factor = lu[i, k] / lu[k, k]
            lu[i, k] = factor
            row, pivots = lu[i, k + 1 :], lu[k, k + 1 :]
            for j in range(len(row)):
                row[j] -= factor * pivots[j]


def ragged_rows(r, n=40_000):
    starts = np.concatenate([[0], r.integers(4, 40, n).cumsum()])
    columns, values = r.integers(0, n, starts[-1]), r.random(starts[-1])
    return {"starts": starts, "columns": columns, "values": values, "x": r.random(n)}


@program(ragged_rows)
def sparse_product(starts, columns, values, x, y):
    for row in prange(len(y)):
        total = np.float32(0)
        for e in range(starts[row], starts[row + 1]):
            total += values[e] * x[columns[e]]
        y[row] = total


def poisson(r, side=100):
    n = side * side
    columns = np.arange(n)[:, None] + [-side, -1, 0, 1, side]
    inside = (columns >= 0) & (columns < n)
    values = np.broadcast_to([-1, -1, 4.1, -1, -1], columns.shape)[inside]
    starts = np.concatenate([[0], inside.sum(axis=1).cumsum()])
    matrix = {"starts": starts, "columns": columns[inside], "values": values}
    return matrix | {"steps": 30, "b": r.random(n)}


@program(poisson)
def conjugate_gradient(steps, starts, columns, values, b, x):
    n = len(b)
    x[:] = 0
    r, p, q = b.copy(), b.copy(), np.empty(n)
    error = (r * r).sum()
    for _ in range(steps):
        curvature = 0.0
        for row in prange(n):
            total = 0.0
            for e in range(starts[row], starts[row + 1]):
                total += values[e] * p[columns[e]]
            q[row] = total
            curvature += total * p[row]
        alpha, remaining = error / curvature, 0.0
        for i in prange(n):
            x[i] += alpha * p[i]
            r[i] -= alpha * q[i]
            remaining += r[i] * r[i]
        beta, error = remaining / error, remaining
        for i in prange(n):
            p[i] = r[i] + beta * p[i]


def diagonals(r, shape=(2000, 100)):
    sides = {name: r.random(shape) for name in ("below", "above", "right")}
    return sides | {"middle": 3 + r.random(shape)}


@program(diagonals)
def tridiagonal(below, middle, above, right, x):
    systems, n = x.shape
    for s in prange(systems):
        ratio = np.empty(n)
        last_ratio = ratio[0] = above[s, 0] / middle[s, 0]
        last = x[s, 0] = right[s, 0] / middle[s, 0]
        for i in range(1, n):
            scale = 1 / (middle[s, i] - below[s, i] * last_ratio)
            last_ratio = ratio[i] = above[s, i] * scale
            last = x[s, i] = (right[s, i] - below[s, i] * last) * scale
        for i in range(n - 2, -1, -1):
            last = x[s, i] = x[s, i] - ratio[i] * last


def shuffled_systems(r, count=30_000):
    rows = r.random((count, 4)).argsort(axis=1)
    return {
        "matrices": r.random((count, 4, 4)) + 4 * np.eye(4)[rows],
        "rights": r.random((count, 4)),
    }


@program(shuffled_systems)
def small_solves(matrices, rights, x):
    for block in prange((len(x) + 255) // 256):
        a = np.empty((4, 5), np.float32)
        for s in range(block * 256, min(block * 256 + 256, len(x))):
            for i in range(4):
                for j in range(4):
                    a[i, j] = matrices[s, i, j]
                a[i, 4] = rights[s, i]
            for k in range(4):
                pivot = k
                for i in range(k + 1, 4):
                    if abs(a[i, k]) > abs(a[pivot, k]):
                        pivot = i
                for j in range(5):
                    a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
                for i in range(k + 1, 4):
                    factor = a[i, k] / a[k, k]
                    for j in range(k + 1, 5):
                        a[i, j] -= factor * a[k, j]
            for i in range(3, -1, -1):
                rest = a[i, 4]
                for j in range(i + 1, 4):
                    rest -= a[i, j] * x[s, j]
                x[s, i] = rest / a[i, i]
