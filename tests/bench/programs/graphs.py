import numpy as np
from numba import prange

from . import program


@program(lambda r: {"lengths": r.integers(1, 1000, (250, 250)) * (1 - np.eye(250))})
def floyd_warshall(lengths, distance):
    n = len(lengths)
    for i in range(n):
        for j in range(n):
            distance[i, j] = lengths[i, j]
    for via in range(n):
        onward = distance[via].copy()
        for i in prange(n):
            first = distance[i, via]
            for j in range(n):
                distance[i, j] = min(distance[i, j], np.int32(first + onward[j]))


def web(r, pages=20_000, links=200_000):
    ends = {"sources": r.integers(0, pages, links), "targets": pages * r.random(links) ** 2}
    return ends | {"steps": 10, "N": pages}


@program(web)
def page_rank(steps, sources, targets, rank):
    n = len(rank)
    degree, share = np.zeros(n, np.int32), np.empty(n)
    for source in sources:
        degree[source] += 1
    rank[:] = 1 / n
    for _ in range(steps):
        for page in range(n):
            share[page] = 0.85 * rank[page] / max(degree[page], 1)
            rank[page] = 0.15 / n
        for e in range(len(sources)):
            rank[targets[e]] += share[sources[e]]


def network(r, n=50_000):
    starts = np.concatenate([[0], r.integers(1, 12, n).cumsum()])
    return {"starts": starts, "targets": r.integers(0, n, starts[-1]), "N": n}


@program(network)
def breadth_first(starts, targets, depth):
    queue = np.empty(len(depth), np.int32)
    depth[:] = -1
    queue[0], depth[0], head, tail = 0, 0, 0, 1
    while head < tail:
        vertex = queue[head]
        head += 1
        for e in range(starts[vertex], starts[vertex + 1]):
            following = targets[e]
            if depth[following] < 0:
                depth[following] = depth[vertex] + 1
                queue[tail] = following
                tail += 1
