import numpy as np
from numba import prange

from . import program


def dictionary(r, count=8000):
    words = {"words": r.integers(97, 105, (count, 24)), "lengths": r.integers(8, 25, count)}
    return words | {"query": r.integers(97, 105, 14)}


@program(dictionary)
def edit_distance(query, words, lengths, distance):
    q = len(query)
    for block in prange((len(words) + 255) // 256):
        row = np.empty(q + 1, np.int32)
        for w in range(block * 256, min(block * 256 + 256, len(words))):
            for j in range(q + 1):
                row[j] = j
            for i in range(lengths[w]):
                diagonal, left, letter = row[0], i + 1, words[w, i]
                row[0] = left
                for j in range(q):
                    above = row[j + 1]
                    left = min(min(diagonal + (letter != query[j]), above + 1), left + 1)
                    row[j + 1], diagonal = left, above
            distance[w] = row[q]


def proteins(r):
    sequences = {"a": r.integers(0, 20, 900), "b": r.integers(0, 20, 1000)}
    return sequences | {"gap": 4, "similarity": r.integers(-4, 3, (20, 20)) + 7 * np.eye(20)}


@program(proteins)
def alignment(gap, a, b, similarity, score):
    for j in range(len(b) + 1):
        score[0, j] = -gap * j
    for i in range(len(a)):
        left = score[i + 1, 0] = -gap * (i + 1)
        against = similarity[a[i]]
        for j in range(len(b)):
            from_above = max(score[i, j] + against[b[j]], score[i, j + 1] - gap)
            left = max(from_above, left - gap)
            score[i + 1, j + 1] = left


@program(
    lambda r: {"weights": r.integers(1, 500, 300), "worths": r.integers(1, 999, 300), "C": 20_000}
)
def knapsack(weights, worths, best):
    old, new = np.zeros_like(best), np.empty_like(best)
    for item in range(len(weights)):
        weight, worth = weights[item], worths[item]
        for room in range(weight):
            new[room] = old[room]
        without, result = old[weight:], new[weight:]
        for room in range(len(result)):
            result[room] = max(without[room], np.int32(old[room] + worth))
        old, new = new, old
    best[:] = old


def markov_model(r, states=48):
    model = {"moves": np.log(r.random((states, states))), "emits": np.log(r.random((30, states)))}
    return model | {"seen": r.integers(0, 30, 800)}


@program(markov_model)
def viterbi(moves, emits, seen, path):
    states, into = len(moves), moves.T.copy()
    score, following = np.zeros(states), np.empty(states)
    origin = np.empty((len(seen), states), np.int32)
    for t in range(len(seen)):
        for to in range(states):
            best, source = -1e300, 0
            for state in range(states):
                candidate = score[state] + into[to, state]
                if candidate > best:
                    best, source = candidate, state
            following[to], origin[t, to] = best + emits[seen[t], to], source
        score, following = following, score
    state = score.argmax()
    for t in range(len(seen) - 1, -1, -1):
        path[t] = state
        state = origin[t, state]
