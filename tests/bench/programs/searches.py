import numpy as np
from numba import prange
from numpy import uint32 as u32

from . import program


@program(lambda r: {"records": r.integers(0, 256, (50_000, 40))})
def hash_records(records, hashes):
    for i in prange(len(records)):
        value = u32(2166136261)
        for j in range(records.shape[1]):
            value = u32((value ^ records[i, j]) * u32(16777619))
        hashes[i] = value


def half_full_table(r, size=1 << 16):
    keys, table = r.integers(1, 1 << 32, size), [0] * size
    for key in keys[: size // 2].tolist():
        slot = (key * 2654435761 >> 8) % size
        while table[slot]:
            slot = (slot + 1) % size
        table[slot] = key
    return {"table": table, "keys": r.choice(keys, 200_000)}


@program(half_full_table)
def hash_lookup(table, keys, slots):
    mask = len(table) - 1
    for i in prange(len(keys)):
        key = keys[i]
        slot = np.int64(u32(key * u32(2654435761)) >> u32(8)) & mask
        while table[slot] != key and table[slot] != 0:
            slot = (slot + 1) & mask
        slots[i] = slot if table[slot] else -1


@program(lambda r: {"sorted": np.sort(r.random(20_000)), "queries": r.random(40_000)})
def binary_search(ordered, queries, ranks):
    for i in range(len(queries)):
        low, high = 0, len(ordered)
        while low < high:
            middle = (low + high) >> 1
            if ordered[middle] < queries[i]:
                low = middle + 1
            else:
                high = middle
        ranks[i] = low


@program(lambda r: {"text": r.choice(list(b"ACGT"), 600_000), "pattern": list(b"GATTACA")})
def count_matches(text, pattern, count):
    found = 0
    for start in range(len(text) - len(pattern) + 1):
        for k in range(len(pattern)):
            if text[start + k] != pattern[k]:
                break
        else:
            found += 1
    count[()] = found


@program(lambda r: {"N": 20_000})
def collatz(lengths):
    for i in prange(len(lengths)):
        n, steps = np.int64(i) + 1, 0
        while n != 1:
            n = 3 * n + 1 if n & 1 else n >> 1
            steps += 1
        lengths[i] = steps
