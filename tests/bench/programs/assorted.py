import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint32 as u32

from . import helper, program


def chemicals(r, shape=(300, 400)):
    return {"steps": 20, "u": r.uniform(0.4, 0.6, shape), "v": r.uniform(0.2, 0.3, shape)}


@helper
def laplacian(a, i, j):
    """At the point (i + 1, j + 1)."""
    return a[i, j + 1] + a[i + 2, j + 1] + a[i + 1, j] + a[i + 1, j + 2] - f32(4) * a[i + 1, j + 1]


@helper
def react(u, v, next_u, next_v, i):
    for j in range(u.shape[1] - 2):
        a, b = u[i + 1, j + 1], v[i + 1, j + 1]
        reaction = a * b * b
        change_u = f32(0.16) * laplacian(u, i, j) - reaction + f32(0.04) * (f32(1) - a)
        change_v = f32(0.08) * laplacian(v, i, j) + reaction - f32(0.1) * b
        next_u[i + 1, j + 1], next_v[i + 1, j + 1] = a + change_u, b + change_v


@program(chemicals)
def gray_scott(steps, u, v):
    old_u, old_v, new_u, new_v = u, v, u.copy(), v.copy()
    for _ in range(steps):
        for i in prange(len(u) - 2):
            react(old_u, old_v, new_u, new_v, np.int64(i))
        old_u, old_v, new_u, new_v = new_u, new_v, old_u, old_v
    if steps % 2:
        u[:], v[:] = old_u, old_v


@helper
def dot(a, b):
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@program(lambda r: {"a": r.normal(size=(160, 400))})
def gram_schmidt(a, q):
    m, n = a.shape
    for i in range(m):
        for j in range(n):
            q[i, j] = a[i, j]
    for k in range(m):
        unit = q[k]
        scale = 1 / np.sqrt(dot(unit, unit))
        for j in range(n):
            unit[j] *= scale
        for i in prange(k + 1, m):
            row = q[i]
            overlap = dot(row, unit)
            for j in range(n):
                row[j] -= overlap * unit[j]


@program(lambda r: {"width": 0.15} | {name: r.random(1600) for name in ("x", "y", "z", "mass")})
def fluid_density(width, x, y, z, mass, density):
    for i in prange(len(mass)):
        total = f32(0)
        for j in range(len(mass)):
            dx, dy, dz = x[i] - x[j], y[i] - y[j], z[i] - z[j]
            q = np.sqrt(dx * dx + dy * dy + dz * dz) / width
            rest = max(f32(2) - q, f32(0))
            near = f32(1) - f32(1.5) * q * q + f32(0.75) * q * q * q
            total += mass[j] * (near if q < f32(1) else f32(0.25) * rest * rest * rest)
        density[i] = total / (f32(np.pi) * width * width * width)


@helper
def uniform(state):
    state = u32(state * u32(1664525) + u32(1013904223))
    return state, i32(state >> u32(8)) / 16777216


@program(lambda r: {"steps": 250, "coldness": 2, "seeds": r.integers(0, 1 << 32, 1000)})
def metropolis(steps, coldness, seeds, mean_energy):
    for chain in prange(len(seeds)):
        state, x, energy, total = seeds[chain], 1.0, 0.0, 0.0
        for _ in range(steps):
            state, move = uniform(state)
            state, chance = uniform(state)
            trial = x + 2 * move - 1
            trial_energy = (trial * trial - 1) ** 2
            if trial_energy < energy or chance < np.exp(coldness * (energy - trial_energy)):
                x, energy = trial, trial_energy
            total += energy
        mean_energy[chain] = total / steps


@program(lambda r: {"sides": r.integers(5, 100, 300)})
def matrix_chain(sides, fewest):
    count = len(sides) - 1
    cost = np.zeros((count, count), i32)  # Symmetric, so that a column can be read as a row.
    for span in range(1, count):
        for i in range(count - span):
            j = i + span
            left, right, middle = cost[i, i:], cost[j, i + 1 :], sides[i + 1 :]
            best, ends = i32(2147483647), sides[i] * sides[j + 1]
            for k in range(span):
                best = min(best, i32(left[k] + right[k] + ends * middle[k]))
            cost[i, j] = cost[j, i] = best
    fewest[()] = cost[0, count - 1]


def roads(r, nodes=15_000, edges=120_000):
    """As many edges enter each node, and node 0 reaches them all."""
    tails, heads = np.sort(r.integers(0, nodes, edges)), r.permutation(edges) % nodes
    return {"tails": tails, "heads": heads, "lengths": r.uniform(1, 10, edges), "N": nodes}


@program(roads)
def bellman_ford(tails, heads, lengths, distance):
    far = f32(1e30)  # Fast math assumes that there are no infinities.
    distance[:] = far
    distance[0] = 0
    changed = True
    while changed:
        changed = False
        for e in range(len(tails)):
            through, head = distance[u32(tails[e])] + lengths[e], u32(heads[e])
            if through < distance[head]:
                distance[head] = through
                changed = True


@program(lambda r: {"image": r.integers(80, 176, (1500, 2000))})
def sobel(image, edges):
    for i in prange(len(edges)):
        up, row, down, result = image[i], image[i + 1], image[i + 2], edges[i]
        for j in range(len(result)):
            falling, rising = i32(down[j + 2]) - i32(up[j]), i32(up[j + 2]) - i32(down[j])
            across = np.int16(falling + rising + 2 * (i32(row[j + 2]) - i32(row[j])))
            along = np.int16(falling - rising + 2 * (i32(down[j + 1]) - i32(up[j + 1])))
            result[j] = min(np.int16(abs(across) + abs(along)), np.int16(255))


@program(lambda r: {"signal": r.normal(size=30_000).cumsum(), "L": 300})
def autocorrelation(signal, correlation):
    centred = signal - signal.mean()
    power = dot(centred, centred)
    for lag in prange(len(correlation)):
        correlation[lag] = dot(centred[lag:], centred) / power


def smoke(r, side=64):
    z, y, x = np.indices((side, side, side)) / side - 0.5
    swirl = 1 + 0.6 * np.sin(14 * x + 5 * z) * np.cos(11 * y - 7 * z)
    return {"cloud": 0.3 * swirl * np.exp(-12 * (x * x + y * y + z * z)), "H": 96, "W": 128}


@program(smoke, outliers=0.01)
def volume_render(cloud, picture):
    (h, w), side, half = picture.shape, f32(len(cloud)), f32(0.5)
    for row in prange(h):
        v = (f32(row) + half) / f32(h) - half
        for column in range(w):
            u = (f32(column) + half) / f32(w) - half
            light, clear = f32(0), f32(1)
            for z in range(len(cloud)):
                reach = f32(0.7) * (side + f32(z))
                x, y = half * side + u * reach, half * side + v * reach
                if x < 0 or x >= side or y < 0 or y >= side:
                    break
                thickness = cloud[z, u32(y), u32(x)]
                passed = np.exp(-thickness)
                light += clear * (f32(1) - passed) * thickness
                clear *= passed
                if clear < f32(0.02):
                    break
            picture[row, column] = light


def documents(r):
    return {"words": r.integers(0, 1 << 32, (600, 200)), "salts": r.integers(0, 1 << 32, 100)}


@program(documents)
def min_hash(words, salts, signatures):
    for d in prange(len(words)):
        for k in range(len(salts)):
            least = u32(4294967295)
            for j in range(words.shape[1]):
                mixed = u32((words[d, j] ^ salts[k]) * u32(2654435761))
                least = min(least, u32(mixed ^ (mixed >> u32(15))))
            signatures[d, k] = least
