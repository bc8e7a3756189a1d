"""Gradients through loops, beside `jax.grad` of the same `lax.scan`; and through a gather."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from . import close, kernel, row

STEPS = 1000
roughly = functools.partial(close, tolerance=2e-3)


def race(body, parameters, loss, wrt, **arguments):
    """`body` gives `loss` from leaves that are named as the parameters in `wrt`, less their `0`."""
    names = wrt.split()
    types = dict(parameter.split(": ") for parameter in parameters.split("; "))
    declared = [f"{name}{'0' * (name in names)}: {types[name]}" for name in types]
    declared += [f"out d{name}: {types[name]}" for name in names]
    leaves = "".join(f"let {name} = requires_grad({name}0)\n" for name in names)
    results = "".join(f"d{name}," for name in names)
    ours = kernel(
        f"kernel k({', '.join(declared)}) {{\n{leaves}{body}\n"
        f"({results}) = grad(loss, ({','.join(names)},))\n}}"
    )
    inputs = [arguments[name] for name in types]
    outputs = {f"d{name}": np.empty_like(arguments[name]) for name in names}
    theirs = jax.jit(jax.grad(loss, [list(types).index(name) for name in names]))
    arrays = [jnp.asarray(x) for x in inputs]

    def run():
        ours(*inputs, **outputs)
        return tuple(outputs.values())

    return {"kdsl": run, "JAX": lambda: tuple(jax.block_until_ready(theirs(*arrays)))}


def normal(random, *shape, scale=1):
    return np.float32(scale * random.standard_normal(shape))


WITH_STATE = """var h = zeros(N); var loss = 0.0
for t in range(T) { h = tanh(a * h + x[t]); loss += sum(h * h) }"""
WITH_ROWS = """var h = zeros(T + 1, N)
for t in range(T) { h[t + 1] = tanh(a * h[t] + x[t]) }
let loss = sum(h * h)"""


def elementwise(body, size, random):
    def loss(x, a):
        def step(h, x):
            h = jnp.tanh(a * h + x)
            return h, jnp.sum(h * h)

        return jax.lax.scan(step, jnp.zeros_like(a), x)[1].sum()

    x, a = normal(random, STEPS, size), normal(random, size, scale=0.5)
    return race(body, "x: f32[T, N]; a: f32[N]", loss, "x a", x=x, a=a)


def network(batch, size, random):
    def loss(x, w, b):
        def step(h, x):
            h = jnp.tanh(h @ w + x + b)
            return h, jnp.sum(h * h)

        return jax.lax.scan(step, jnp.zeros_like(x[0]), x)[1].sum()

    body = """var h = zeros(x.shape[1:]); var loss = 0.0
    for t in range(T) { h = tanh(h @ w + x[t] + b); loss += sum(h * h) }"""
    x, b = normal(random, STEPS, *batch, size), normal(random, size)
    w = normal(random, size, size, scale=0.7 * size**-0.5)
    parameters = f"x: f32[T, {'B, ' * len(batch)}N]; w: f32[N, N]; b: f32[N]"
    return race(body, parameters, loss, "w b", x=x, w=w, b=b)


def springs(size, random):
    def loss(start, k):
        def step(state, _):
            x, v = state
            pull = k * (x[1:] - x[:-1])
            v = v.at[1:-1].add(0.01 * (pull[1:] - pull[:-1]))
            return (x + 0.01 * v, v), None

        x, _ = jax.lax.scan(step, (start, jnp.zeros_like(start)), length=STEPS)[0]
        return jnp.sum(x * x)

    body = f"""var x = start; var v = zeros(N)
    for t in range({STEPS}) {{
        let pull = k * (x[1:] - x[:-1])
        v[1:-1] += 0.01 * (pull[1:] - pull[:-1])
        x += 0.01 * v
    }}
    let loss = sum(x * x)"""
    start, k = normal(random, size), 1 + random.random(size - 1, np.float32)
    return race(body, "start: f32[N]; k: f32[N - 1]", loss, "start k", start=start, k=k)


def heat(size, random):
    def loss(start, rate):
        def step(u, _):
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            return u.at[1:-1, 1:-1].add(rate * (around - 4 * u[1:-1, 1:-1])), None

        return jnp.sum(jax.lax.scan(step, start, length=STEPS)[0] ** 2)

    body = f"""var u = start
    for t in range({STEPS}) {{
        let around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += rate * (around - 4 * u[1:-1, 1:-1])
    }}
    let loss = sum(u ** 2)"""
    start, rate = normal(random, size, size), 0.2 * random.random((size - 2,) * 2, np.float32)
    parameters = "start: f32[M, N]; rate: f32[M - 2, N - 2]"
    return race(body, parameters, loss, "start rate", start=start, rate=rate)


RECURRENCES = {
    "tanh, 16 wide": (elementwise, WITH_STATE, 16),
    "tanh, 1024 wide": (elementwise, WITH_STATE, 1024),
    "tanh, 1024 wide, into rows": (elementwise, WITH_ROWS, 1024),
    "RNN of 64": (network, (), 64),
    "RNN of 64, batch 16": (network, (16,), 64),
    "256 springs": (springs, 256),
    "heat on 64 x 64": (heat, 64),
}
for name, recipe in RECURRENCES.items():
    row(f"grad of 1,000 steps: {name}", goal=2, check=roughly)(functools.partial(*recipe))


@row("grad of an embedding, 4096 rows of 50,000 x 128", goal=1)
def _(random):
    table, seed = normal(random, 50_000, 128), normal(random, 4096, 128)
    return race(
        "let loss = sum(table[ids] * seed)",
        "table: f32[V, D]; ids: i32[N]; seed: f32[N, D]",
        lambda table, ids, seed: jnp.sum(table[ids] * seed),
        "table",
        table=table,
        ids=random.integers(0, len(table), len(seed), np.int32),
        seed=seed,
    )


@row("grad of an elementwise `parallel for`, 1,000,000", goal=0.9)
def _(random):
    def gradient(statement):
        return kernel(
            "kernel k(x: f32[N], dy: f32[N], out dx: f32[N]) {\n"
            f"let w = requires_grad(x); var y = zeros(N); {statement}\n"
            "dx = grad(y, w, seed=dy) }"
        )

    loop = gradient("parallel for i in range(N) { y[i] = w[i] * tanh(w[i]) }")
    whole = gradient("y = w * tanh(w)")
    x, dy, dx, other = normal(random, 4, 1_000_000)
    return {"kdsl": lambda: loop(x, dy, dx=dx), "whole tensors": lambda: whole(x, dy, dx=other)}
