"""Sorting, selecting and searching."""

import numpy as np

from . import kernel, row

DTYPES = {"f32": np.float32, "i32": np.int32, "f64": np.float64}


def numbers(random, dtype, *shape):
    return (random.standard_normal(shape) * 1e8).astype(DTYPES[dtype])


def add_sort(name, dtype, rows, n, goal):
    def make(random):
        x, result = numbers(random, dtype, rows, n), "i64" if name == "argsort" else dtype
        ours = kernel(f"kernel k(x: {dtype}[M, N], out y: {result}[M, N]) {{ y = {name}(x) }}")
        y, theirs = ours(x), getattr(np, name)
        latest[:] = [x]
        return {"kdsl": lambda: ours(x, y=y), "NumPy": lambda: theirs(x)}

    def check(ours, theirs):
        if name == "argsort":  # NumPy's default is not stable.
            ours, theirs = (np.take_along_axis(latest[0], order, -1) for order in (ours, theirs))
        return np.array_equal(ours, theirs)

    latest = []
    row(f"{name} {rows:,} x {n:,} {dtype}", goal, check)(make)


for name in ("sort", "argsort"):
    for dtype in DTYPES:
        for n in (100_000, 1_000_000):
            add_sort(name, dtype, 1, n, goal=1)
    for n in (8, 32, 100):
        add_sort(name, "f32", 160_000 // n, n, goal=3)
    add_sort(name, "f64", 5000, 32, goal=3)
    add_sort(name, "f32", 160, 1000, goal=1)


def add_topk(k, rows, n):
    @row(f"topk {k} of {rows:,} x {n:,} f32", goal=2)
    def _(random):
        import torch

        x = random.permutation(rows * n).astype(np.float32).reshape(rows, n)
        ours = kernel("""
            kernel k(x: f32[M, N], out v: f32[M, K], out i: i64[M, K]) { (v, i) = topk(x, K) }
        """)
        (v, i), tensor = ours(x, K=k), torch.from_numpy(x)
        return {"kdsl": lambda: ours(x, v=v, i=i), "PyTorch": lambda: tuple(tensor.topk(k))}


for case in [(5, 16, 50_000), (50, 16, 50_000), (2, 10_000, 8), (8, 2000, 64), (8, 600, 256)]:
    add_topk(*case)


def add_selection(name, expression, dtype, theirs, share):
    @row(f"{name}, {share:.0%} of 1,000,000", goal=1)
    def _(random):
        x, mask = random.random(1_000_000, np.float32), random.random(1_000_000) < share
        ours = kernel(f"""
            kernel k(x: f32[N], mask: bool[N], out y: {dtype}[K]) {{ y = {expression} }}
        """)
        y = theirs(x, mask)
        return {"kdsl": lambda: ours(x, mask, y=y), "NumPy": lambda: theirs(x, mask)}


for share in (0.01, 0.5, 0.99):
    add_selection("x[mask]", "x[mask]", "f32", lambda x, mask: x[mask], share)
    add_selection("nonzero", "nonzero(mask)[0]", "i64", lambda x, mask: mask.nonzero()[0], share)


@row("searchsorted 100,000 in 1,000 f32", goal=1)
def _(random):
    a, v = np.sort(numbers(random, "f32", 1000)), numbers(random, "f32", 100_000)
    ours = kernel("kernel k(a: f32[E], v: f32[N], out y: i64[N]) { y = searchsorted(a, v) }")
    y = ours(a, v)
    return {"kdsl": lambda: ours(a, v, y=y), "NumPy": lambda: np.searchsorted(a, v)}


@row("bincount 1,000,000 into 1,000", goal=1)
def _(random):
    x = random.integers(0, 1000, 1_000_000)
    ours = kernel("kernel k(x: i64[N], out y: i64[B]) { y = bincount(x, B) }")
    y = ours(x, B=1000)
    return {"kdsl": lambda: ours(x, y=y), "NumPy": lambda: np.bincount(x, minlength=1000)}
