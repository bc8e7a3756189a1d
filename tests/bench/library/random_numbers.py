"""Random numbers, against NumPy's default generator."""

import numpy as np

from . import kernel, row

COUNT = 1 << 18


def same_moments(ours, theirs):
    return abs(ours.mean() - theirs.mean()) < 0.02 and abs(ours.std() - theirs.std()) < 0.02


for name, method in ("uniform", "random"), ("normal", "standard_normal"):

    @row(f"{name} 262,144 f32", goal=3, check=same_moments)
    def _(random, name=name, method=method):
        ours = kernel(f"kernel k(seed: u64, out y: f32[N]) {{ y = {name}(seed, N) }}")
        y, z = np.empty((2, COUNT), np.float32)
        theirs = getattr(random, method)
        return {"kdsl": lambda: ours(1, y=y), "NumPy": lambda: theirs(dtype=np.float32, out=z)}


@row("dropout 512x512 f32", goal=3, check=same_moments)
def _(random):
    ours = kernel("""kernel k(x: f32[M, N], seed: u64, out y: f32[M, N]) {
        y = where(uniform(seed, x.shape) < 0.2, 0, x * 1.25)
    }""")
    x = random.random((512, 512), np.float32)
    y = np.empty_like(x)
    return {
        "kdsl": lambda: ours(x, 1, y=y),
        "NumPy": lambda: (random.random(x.shape, np.float32) >= 0.2) * x * 1.25,
    }
