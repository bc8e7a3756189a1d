import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint32 as u32

from . import helper, program


def sea(r, shape=(120, 160)):
    fields = {name: r.normal(0, 0.1, shape) for name in ("height", "u", "v")}
    return {"steps": 30, "dt": 0.05, "depth": r.uniform(1, 2, shape)} | fields


@helper
def accelerate(pull, height, below, u, v):
    for j in range(len(u) - 1):
        u[j] -= pull * (height[j + 1] - height[j])
        v[j] -= pull * (below[j] - height[j])
    u[-1] -= pull * (height[0] - height[-1])
    v[-1] -= pull * (below[-1] - height[-1])


@helper
def drain(dt, height, depth, u, v, depth_above, v_above):
    height[0] -= dt * (depth[0] * (u[0] + v[0]) - depth[-1] * u[-1] - depth_above[0] * v_above[0])
    for j in range(len(u) - 1):
        inflow = depth[j] * u[j] + depth_above[j + 1] * v_above[j + 1]
        height[j + 1] -= dt * (depth[j + 1] * (u[j + 1] + v[j + 1]) - inflow)


@program(sea)
def shallow_water(steps, dt, depth, height, u, v):
    h = len(height)
    for _ in range(steps):
        for i in prange(h):
            below = np.int64(i) + 1 if i < h - 1 else 0
            accelerate(9.81 * dt, height[i], height[below], u[i], v[i])
        for i in prange(h):
            above = np.int64(i) - 1
            drain(dt, height[i], depth[i], u[i], v[i], depth[above], v[above])


@program(lambda r: {"a": r.normal(size=(140, 140))})
def gauss_jordan(a, inverse):
    n = len(a)
    m, kept = np.zeros((n, 2 * n)), np.empty(2 * n)  # A row that cannot overlap the others.
    for i in range(n):
        for j in range(n):
            m[i, j] = a[i, j]
        m[i, n + i] = 1
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            if abs(m[i, k]) > abs(m[pivot, k]):
                pivot = i
        if pivot != k:
            for j in range(2 * n):
                m[k, j], m[pivot, j] = m[pivot, j], m[k, j]
        unit, scale = m[k, k:], 1 / m[k, k]
        for j in range(len(unit)):
            unit[j] = kept[j] = unit[j] * scale
        for i in range(n):
            if i != k:
                row, factor = m[i, k:], m[i, k]
                for j in range(len(row)):
                    row[j] -= factor * kept[j]
    for i in range(n):
        for j in range(n):
            inverse[i, j] = m[i, n + j]


def sparse_system(r, m=4000, n=3000):
    rows = [np.sort(r.choice(n, count, replace=False)) for count in r.integers(10, 50, m)]
    starts = np.cumsum([0, *map(len, rows)])
    matrix = {"starts": starts, "columns": np.concatenate(rows), "values": r.random(starts[-1])}
    return {"sweeps": 4, "b": r.normal(size=m), "N": n} | matrix


@program(sparse_system)
def kaczmarz(sweeps, starts, columns, values, b, x):
    x[:] = 0
    for _ in range(sweeps):
        for i in range(len(b)):
            row, at = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
            product, norm = f32(0), f32(0)
            for e in range(len(row)):
                product += row[e] * x[at[e]]
                norm += row[e] * row[e]
            step = (b[i] - product) / norm
            for e in range(len(row)):
                x[at[e]] += step * row[e]


def birds(r, shape=(1200, 2)):
    return {"sight": 0.1, "position": r.random(shape), "velocity": r.normal(size=shape)}


@program(birds, outliers=0.005)
def flocking(sight, position, velocity, steering):
    n = len(position)
    position, velocity = position.reshape(2 * n), velocity.reshape(2 * n)  # A known stride.
    for i in prange(n):
        x, y, u, v = position[2 * i], position[2 * i + 1], velocity[2 * i], velocity[2 * i + 1]
        centre_x = centre_y = heading_x = heading_y = away_x = away_y = f32(0)
        seen = 0
        for j in range(n):
            dx, dy = position[2 * j] - x, position[2 * j + 1] - y
            squared = dx * dx + dy * dy
            if j != i and squared < sight * sight:
                centre_x += dx
                centre_y += dy
                heading_x += velocity[2 * j] - u
                heading_y += velocity[2 * j + 1] - v
                seen += 1
                if squared < f32(0.1) * sight * sight:
                    away_x -= dx
                    away_y -= dy
        share = f32(1) / f32(max(seen, 1))
        steering[i, 0] = (f32(0.01) * centre_x + f32(0.125) * heading_x) * share + away_x
        steering[i, 1] = (f32(0.01) * centre_y + f32(0.125) * heading_y) * share + away_y


def slab(r):
    seeds = r.integers(1, 1 << 32, 400)
    return {"neutrons": 50, "thickness": 4, "absorption": 0.1, "seeds": seeds}


@helper
def draw(state):
    state = u32(state ^ (state << u32(13)))
    state = u32(state ^ (state >> u32(17)))
    state = u32(state ^ (state << u32(5)))
    return state, f32(i32(state >> u32(8)) + 1) / f32(16777216)


@helper
def fate(state, thickness, absorption):
    x, cosine = f32(0), f32(1)
    for _ in range(1000):
        state, chance = draw(state)
        x -= cosine * np.log(chance)
        if x < f32(0):
            return state, 0
        if x > thickness:
            return state, 2
        state, chance = draw(state)
        if chance < absorption:
            break
        state, chance = draw(state)
        cosine = f32(2) * chance - f32(1)
    return state, 1


@program(slab, outliers=0.005)
def neutron_shield(neutrons, thickness, absorption, seeds, counts):
    for batch in prange(len(seeds)):
        state, tally = seeds[batch], counts[batch]
        tally[0] = tally[1] = tally[2] = 0
        for _ in range(neutrons):
            state, end = fate(state, thickness, absorption)
            tally[end] += 1


@program(lambda r: {"energy": r.integers(0, 256, (1080, 1920))})
def seam_carving(energy, seam):
    h, w = energy.shape
    cost = np.empty_like(energy)
    for j in range(w):
        cost[0, j] = energy[0, j]
    for i in range(1, h):
        above, row, own = cost[i - 1], cost[i], energy[i]
        row[0] = own[0] + min(above[0], above[min(1, w - 1)])
        for j in range(w - 2):
            row[j + 1] = own[j + 1] + min(above[j], above[j + 1], above[j + 2])
        row[-1] = own[-1] + min(above[max(w - 2, 0)], above[-1])
    left, right = 0, w
    for i in range(h - 1, -1, -1):
        column = left
        for j in range(left + 1, right):
            if cost[i, j] < cost[i, column]:
                column = j
        seam[i] = column
        left, right = max(column - 1, 0), min(column + 2, w)


def network(r, n=800):
    linked = np.triu(r.random((n, n)) < 0.016, 1)
    linked = linked | linked.T
    return {"starts": np.cumsum([0, *linked.sum(1)]), "neighbours": linked.nonzero()[1], "N": n}


@helper
def in_common(a, b):
    i = j = count = 0
    while i < len(a) and j < len(b):
        if a[i] < b[j]:
            i += 1
        elif a[i] > b[j]:
            j += 1
        else:
            count, i, j = count + 1, i + 1, j + 1
    return count


@program(network)
def count_triangles(starts, neighbours, triangles):
    for node in prange(len(triangles)):
        own = neighbours[starts[node] : starts[node + 1]]
        total = 0
        for other in own:
            total += in_common(own, neighbours[starts[other] : starts[other + 1]])
        triangles[node] = total // 2


@helper
def window_sum(a, b, i, j):
    total = f32(0)
    for down in range(3):
        row_a, row_b = a[i + down], b[i + down]
        total += row_a[j] * row_b[j] + row_a[j + 1] * row_b[j + 1] + row_a[j + 2] * row_b[j + 2]
    return total


@program(lambda r: {"image": r.random((720, 960))})
def harris_corners(image, response):
    h, w = image.shape
    slopes = np.empty((2, h - 2, w - 2), f32)
    dx, dy = slopes[0], slopes[1]
    for i in prange(h - 2):
        for j in range(w - 2):
            dx[i, j] = (image[i + 1, j + 2] - image[i + 1, j]) * f32(0.5)
            dy[i, j] = (image[i + 2, j + 1] - image[i, j + 1]) * f32(0.5)
    for i in prange(h - 4):
        for j in range(w - 4):
            xx, yy = window_sum(dx, dx, i, j), window_sum(dy, dy, i, j)
            xy = window_sum(dx, dy, i, j)
            response[i, j] = xx * yy - xy * xy - f32(0.04) * (xx + yy) * (xx + yy)


def recordings(r):
    daubechies = (np.array([1, 3, 3, 1]) + np.sqrt(3) * np.array([1, 1, -1, -1])) / np.sqrt(32)
    return {"levels": 6, "taps": daubechies, "signals": r.normal(size=(128, 4096))}


@helper
def split_bands(taps, x, smooth, detail):
    p, q, r, s = taps[0], taps[1], taps[2], taps[3]
    for j in range(len(smooth) - 1):
        smooth[j] = p * x[2 * j] + q * x[2 * j + 1] + r * x[2 * j + 2] + s * x[2 * j + 3]
        detail[j] = s * x[2 * j] - r * x[2 * j + 1] + q * x[2 * j + 2] - p * x[2 * j + 3]
    smooth[-1] = p * x[-2] + q * x[-1] + r * x[0] + s * x[1]
    detail[-1] = s * x[-2] - r * x[-1] + q * x[0] - p * x[1]


@program(recordings)
def wavelet(levels, taps, signals, bands):
    for i in prange(len(signals)):
        row, source, n = bands[i], signals[i], signals.shape[1]
        scratch = np.empty(n // 2)
        for _ in range(levels):
            split_bands(taps, source[:n], row[: n // 2], row[n // 2 : n])
            source, n = scratch, n // 2
            for j in range(n):
                scratch[j] = row[j]


@helper
def rotate(x, count):
    return u32((u32(x) << u32(count)) | (u32(x) >> u32(32 - count)))


@helper
def sha1_round(a, b, c, d, e, term):
    return u32(rotate(a, 5) + u32(term) + e), a, rotate(b, 30), c, d


@program(lambda r: {"messages": r.integers(0, 1 << 32, (1000, 8, 16))})
def sha1(messages, digests):
    for i in prange(len(messages)):
        h, w = digests[i], np.empty(80, u32)
        h[0], h[1], h[2], h[3], h[4] = 0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0
        for block in range(messages.shape[1]):
            for t in range(16):
                w[t] = messages[i, block, t]
            for t in range(16, 80):
                w[t] = rotate(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1)
            a, b, c, d, e = h[0], h[1], h[2], h[3], h[4]
            for t in range(20):
                term = ((b & c) | (~b & d)) + u32(0x5A827999)
                a, b, c, d, e = sha1_round(a, b, c, d, e, term + w[t])
            for t in range(20, 40):
                a, b, c, d, e = sha1_round(a, b, c, d, e, (b ^ c ^ d) + u32(0x6ED9EBA1) + w[t])
            for t in range(40, 60):
                term = ((b & c) | (b & d) | (c & d)) + u32(0x8F1BBCDC)
                a, b, c, d, e = sha1_round(a, b, c, d, e, term + w[t])
            for t in range(60, 80):
                a, b, c, d, e = sha1_round(a, b, c, d, e, (b ^ c ^ d) + u32(0xCA62C1D6) + w[t])
            h[0], h[1], h[2], h[3], h[4] = h[0] + a, h[1] + b, h[2] + c, h[3] + d, h[4] + e
