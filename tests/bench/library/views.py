"""Strided parameters against copying first, and windows against the stencils that they mean."""

import numpy as np

from . import kernel, row

SIZE = 1000
COLUMNS = 128  # Of a product. Beside a square one, a copy takes too little time to measure.
LAYOUTS = {
    "dense": lambda x: x[:SIZE, :SIZE].copy(),
    "transposed": lambda x: x[:SIZE, :SIZE].copy().T,
    "sliced": lambda x: x[1 : SIZE + 1, 3 : SIZE + 3],
    "stepped": lambda x: x[:SIZE, ::2],
}
WORK = {
    "map": ("out y: f32[M, N]", "y = 2 * x + 1", (SIZE, SIZE)),
    "row sums": ("out y: f32[M]", "y = sum(x * x, axis=1)", (SIZE,)),
    "matmul": ("out y: f32[M, K]", "y = x @ w", (SIZE, COLUMNS)),
}


def strided_row(work, layout):
    output, body, shape = WORK[work]
    source = f"kernel k(strided x: f32[M, N], w: f32[N, K], {output}) {{ {body} }}"

    @row(f"strided {work}, {layout}", goal=0.9 if layout == "dense" else 1)
    def _(random):
        x = LAYOUTS[layout](random.random((2 * SIZE, 2 * SIZE), np.float32))
        w, room = random.random((SIZE, COLUMNS), np.float32), np.empty((SIZE, SIZE), np.float32)
        y, z = np.empty(shape, np.float32), np.empty(shape, np.float32)
        strided, dense = kernel(source), kernel(source.replace("strided", ""))
        copy = kernel("kernel k(strided x: f32[M, N], out y: f32[M, N]) { y = x }")
        peers = {"dense": lambda: dense(x, w, y=z)}
        if layout != "dense":
            peers = {
                "NumPy's copy": lambda: dense(np.ascontiguousarray(x), w, y=z),
                "kdsl's copy": lambda: dense(copy(x, y=room), w, y=z),
            }
        return {"kdsl": lambda: strided(x, w, y=y), **peers}


def window_row(name, size, weighted, source="x"):
    margin = size - 1 if source == "x" else 0
    head = f"kernel k(x: f32[M, N], w: f32[{size}, {size}], out y: f32[M - {margin}, N - {margin}])"
    windows = f"sliding_window_view(p, ({size}, {size}))"
    ours = f"sum({windows} * w, axis=(2, 3))" if weighted else f"mean({windows}, axis=(2, 3))"
    terms = [
        f"p[{i} : M - {margin} + {i}, {j} : N - {margin} + {j}]" + f" * w[{i}, {j}]" * weighted
        for i in range(size)
        for j in range(size)
    ]
    theirs = f"({' + '.join(terms)})" + f" / {size * size}" * (not weighted)

    @row(name, goal=0.9)
    def _(random):
        x, w = random.random((SIZE, SIZE), np.float32), random.random((size, size), np.float32)

        def call(value):
            run = kernel(f"{head} {{ let p = {source}; y = {value} }}")
            y = run(x, w)
            return lambda: run(x, w, y=y)

        return {"kdsl": call(ours), "slices": call(theirs)}


for each in WORK:
    for way in LAYOUTS:
        strided_row(each, way)
window_row("windows, 3 x 3 mean", 3, False)
window_row("windows, 5 x 5 weighted", 5, True)
window_row("windows, 7 x 7 weighted", 7, True)
window_row("windows, 3 x 3 mean of a pad", 3, False, 'pad(x, 1, mode="reflect")')
window_row("windows, 5 x 5 weighted of a pad", 5, True, "pad(x, 2)")
window_row("windows, 7 x 7 weighted of a pad", 7, True, 'pad(x, 3, mode="edge")')
