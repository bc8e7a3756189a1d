"""The library's functions, raced from Python. Each other file here is a family of rows.

    @row("sort 100,000 f32", goal=1)
    def _(random):
        x = random.random(100_000, np.float32)
        ours, y = kernel("kernel k(x: f32[N], out y: f32[N]) { y = sort(x) }"), np.empty_like(x)
        return {"kdsl": lambda: ours(x, y=y), "NumPy": lambda: np.sort(x)}

The goal is the least speed over the fastest peer, which may be another kdsl kernel. Before any
timing, `check` is given kdsl's result and each peer's in turn. A call to JAX must wait for it.
"""

from collections import namedtuple

import kdsl
import numpy as np

Row = namedtuple("Row", "name goal check make")
ROWS = []


def close(ours, theirs, tolerance=1e-4):
    """Whether two results, or two tuples of them, differ by little of their largest element."""
    if isinstance(ours, tuple):
        return all(close(*pair, tolerance) for pair in zip(ours, theirs, strict=True))
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.dtype.kind not in "fc" or ours.shape != theirs.shape:
        return np.array_equal(ours, theirs)
    return abs(ours - theirs).max() <= tolerance * abs(theirs).max()


def row(name, goal=None, check=close):
    return lambda make: ROWS.append(Row(name, goal, check, make))


def kernel(source):
    """The last kernel of some source text."""
    module = kdsl.compile(source)
    return getattr(module, list(module)[-1])
