"""Scans beside NumPy, PyTorch and JAX, on one long vector, along rows and down columns."""

import functools

import jax
import numpy as np
import torch

from . import close, kernel, row

COMPOSE = "fn compose(early, late) { return (early[0] * late[0], early[1] * late[0] + late[1]) }\n"
LAYOUTS = {
    "100,000": ((100_000,), 0),
    "8,000,000": ((8_000_000,), 0),
    "rows of 1024 x 1024": ((1024, 1024), 1),
    "rows of 100,000 x 12": ((100_000, 12), 1),
    "columns of 2048 x 2048": ((2048, 2048), 0),
}
# NumPy adds one term at a time in f32, and so drifts.
roughly = functools.partial(close, tolerance=1e-2)


def compose(early, late):
    return early[0] * late[0], early[1] * late[0] + late[1]


def in_jax(function, *arrays):
    jitted, arrays = jax.jit(function), [jax.numpy.asarray(x) for x in arrays]
    return lambda: jitted(*arrays).block_until_ready()


def running(name, ufunc, combine, shape, axis, random):
    x, sizes = random.standard_normal(shape, np.float32), ", ".join("MN"[: len(shape)])
    ours = kernel(f"kernel k(x: f32[{sizes}], out y: f32[{sizes}]) {{ y = {name}(x, {axis}) }}")
    y, other, tensor = np.empty_like(x), np.empty_like(x), torch.from_numpy(x)
    return {
        "kdsl": lambda: ours(x, y=y),
        "NumPy": lambda: ufunc.accumulate(x, axis, out=other),
        "PyTorch": lambda: tensor.cumsum(axis) if name == "cumsum" else tensor.cummax(axis)[0],
        "JAX": in_jax(lambda x: jax.lax.associative_scan(combine, x, axis=axis), x),
    }


def recurrence(shape, axis, random):
    a, b = random.random((2, *shape), np.float32)
    tensor, h = f"f32[{', '.join('MN'[: len(shape)])}]", np.empty_like(b)
    ours = kernel(
        f"{COMPOSE}kernel k(a: {tensor}, b: {tensor}, out h: {tensor}) "
        f"{{ h = scan(compose, (a, b), {axis})[1] }}"
    )
    return {
        "kdsl": lambda: ours(a, b, h=h),
        "JAX": in_jax(lambda *ab: jax.lax.associative_scan(compose, ab, axis=axis)[1], a, b),
    }


for label, layout in LAYOUTS.items():
    for job in ("cumsum", np.add, jax.numpy.add), ("cummax", np.maximum, jax.numpy.maximum):
        row(f"{job[0]} {label} f32", 1, roughly)(functools.partial(running, *job, *layout))
    row(f"linear recurrence {label} f32", 1)(functools.partial(recurrence, *layout))
