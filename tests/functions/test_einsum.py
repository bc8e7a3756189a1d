"""`einsum`, on chosen subscripts and on drawn ones."""

import numpy as np
from harness import agrees, derivative_agrees


def calls(*pairs):
    return "(" + "".join(f'einsum("{string}", {given}), ' for string, given in pairs) + ")"


def test_one_operand():
    agrees(
        calls(
            ("ij", "a"),
            ("ba", "a"),
            ("aB", "a"),
            ("ij->", "a"),
            ("iii", "s"),
            ("iji->ji", "s"),
            ("...ii->...i", "s"),
            ("i...i", "s"),
            (" i j k -> k i ", "s"),
            ("", "a.sum()"),
        ),
        "a: i64[M, N], s: i64[N, N, N]",
        examples=12,
    )


def test_products():
    agrees(
        calls(
            ("ij,jk", "a, b"),
            ("ij,kj->ki", "a, b.T"),
            ("i,j", "v, v"),
            ("ij,jk,ki", "a, b, c"),
            ("ij,jk,ki,j,->i", "a, b, c, v, 2"),
            ("...j,j...->...", "a[:, None], b"),
            ("ij,ij->j", "a, v[None]"),
            ("ij,jk->ik", "a, v[:, None].sum(0, keepdims=True)"),
        ),
        "a: f64[M, N], b: f64[N, K], c: f64[K, M], v: f64[N]",
        styles=["small"],
        examples=12,
    )


def test_dtypes():
    agrees(
        '(einsum("ij,j", p, p[0]), einsum("ij,kj", n, n), einsum("ij,ij->i", z, h), '
        'einsum("ij->ji", h), einsum("ij,ij", n, n, dtype=i8), einsum("ij,->j", n, 0.5))',
        "p: bool[2, N], n: i8[2, N], z: c64[2, N], h: f16[2, N]",
        lambda p, n, z, h: (
            p @ p[0],
            n.astype(int) @ n.T,
            (z * h).sum(1),
            h.T,
            (n * n).sum(),
            n.sum(0) * 0.5,
        ),
        dtype=("bool", "i32", "c64", "f16", "i8", "f32"),
        styles=["small"],
        examples=12,
    )


def test_drawn_subscripts():
    random = np.random.default_rng(0)
    extents = dict(zip("abcdeF", [2, 3, 1, 4, 2, 3], strict=True))
    for _ in range(3):
        pairs = []
        for _ in range(8):
            count = random.integers(1, 6)
            words = ["".join(random.choice([*extents], random.integers(4))) for _ in range(count)]
            kept = [k for k in random.permutation(sorted({*"".join(words)})) if random.integers(2)]
            shapes = [tuple(extents[label] for label in word) for word in words]
            given = [
                f"x[{k}:{k + np.prod(shape, dtype=int)}].reshape({shape})"
                for k, shape in enumerate(shapes)
            ]
            output = "->" + "".join(kept) if random.integers(4) else ""
            pairs.append((",".join(words) + output, ", ".join(given)))
        agrees(calls(*pairs), "x: i64[70]", examples=3)


def test_derivatives_of_einsum():
    import torch

    derivative_agrees(
        'einsum("ij,jk,jlj,l->ki", a, b, s, v) * einsum("ii", s.sum(0))',
        "a: f64[M, N], b: f64[N, K], s: f64[N, N, N], v: f64[N]",
        lambda a, b, s, v: torch.einsum("ij,jk,jlj,l->ki", a, b, s, v) * s.sum(0).trace(),
        examples=10,
    )
