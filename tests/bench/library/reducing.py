"""`einsum` beside the `@` that it means, and statistics beside NumPy and PyTorch."""

import functools

import numpy as np
import torch

from . import kernel, row

SIZES = {"b": 8, "h": 4, "i": 256, "j": 256, "k": 256, "d": 64, "e": 16}
PRODUCTS = {
    "ij,jk->ik": "p @ q",
    "ji,kj->ki": "q @ p",
    "bhid,bhjd->bhij": "p @ q.transpose((0, 1, 3, 2))",
    "bihd,bjhd->bhij": "p.transpose((0, 2, 1, 3)) @ q.transpose((0, 2, 3, 1))",
    "bij,jk->bik": "p @ q",
    "ide,dek->ik": "p.reshape(I, D * E) @ q.reshape(D * E, K)",
    "ide,ked->ik": "p.reshape(I, D * E) @ q.transpose((2, 1, 0)).reshape(D * E, K)",
    "bhij,bjhd->bihd": "(p @ q.transpose((0, 2, 1, 3))).transpose((0, 2, 1, 3))",
    "bid,dhe->bihe": "(p @ q.reshape(D, H * E)).reshape(B, I, H, E)",
    "bihe,hed->bid": "p.reshape(B, I, H * E) @ q.reshape(H * E, D)",
    "bid,bik->dk": "p.reshape(B * I, D).T @ q.reshape(B * I, K)",
    "ij,jk->ki": "(p @ q).T",
    "ij,jk,k->i": "p @ (q @ r)",
}


def product(subscripts, meaning, random):
    *inputs, output = subscripts.replace("->", ",").split(",")
    names = "pqr"[: len(inputs)]
    operands = [random.random([SIZES[label] for label in word], np.float32) for word in inputs]
    declared = [f"{n}: f32[{', '.join(w.upper())}]" for n, w in zip(names, inputs, strict=True)]
    head = f"kernel k({', '.join(declared)}, out y: f32[{', '.join(output.upper())}])"
    bodies = {"kdsl": f'einsum("{subscripts}", {", ".join(names)})', "@": meaning}
    return {
        name: functools.partial(
            kernel(f"{head} {{ y = {body} }}"),
            *operands,
            y=np.empty([SIZES[label] for label in output], np.float32),
        )
        for name, body in bodies.items()
    }


for job in PRODUCTS.items():
    row(f"einsum {job[0]}", goal=0.95)(functools.partial(product, *job))


@row("var of rows of 1024 x 1024 f32", goal=1)
def _(random):
    x, y = random.random((1024, 1024), np.float32), np.empty(1024, np.float32)
    ours = kernel("kernel k(x: f32[M, N], out y: f32[M]) { y = var(x, axis=1) }")
    tensor = torch.from_numpy(x)
    return {
        "kdsl": lambda: ours(x, y=y),
        "NumPy": lambda: x.var(1),
        "PyTorch": lambda: tensor.var(1, correction=0),
    }


@row("logsumexp of rows of 1024 x 1024 f32", goal=1)
def _(random):
    x, y = random.random((1024, 1024), np.float32), np.empty(1024, np.float32)
    ours = kernel("kernel k(x: f32[M, N], out y: f32[M]) { y = logsumexp(x, axis=1) }")
    tensor = torch.from_numpy(x)
    return {"kdsl": lambda: ours(x, y=y), "PyTorch": lambda: tensor.logsumexp(1)}
