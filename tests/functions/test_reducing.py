"""Statistics, and the functions of exponentials' sums."""

import warnings

import numpy as np
import pytest
from harness import agrees, derivative_agrees
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FILLED = st.integers(2, 19)


def test_variance():
    agrees(
        "(var(x), x.var(axis=1), std(x, (0, -1), keepdims=True, ddof=1), std(x, 0, correction=d))",
        "x: f64[A, B, 3], d: f64",
        tolerance=1e-13,
    )


def test_variance_of_other_dtypes():
    agrees(
        "(var(n, 1), std(n > 0), var(z, 0), var(h, -1), std(n, 0, dtype=f64), mean(n, dtype=f16))",
        "n: i32[M, N], z: c64[M, N], h: f16[M, N]",
        lambda n, z, h: (
            n.var(1),
            (n > 0).std(),
            z.var(0),
            h.astype(float).var(-1),
            n.std(0),
            n.mean(),
        ),
        dtype=("f32", "f32", "f32", "f32", "f64", "f16"),
        tolerance=1e-5,
        styles=["small", "wide"],
    )


def test_variance_beside_a_mean_that_rounding_moves():
    agrees(
        "(var(x, -1), var(x * 0 + 0.1, -1) >= 0)",
        "x: f32[4, N]",
        lambda x: (x.astype(float).var(-1), np.ones(4, bool)),
        dtype=("f32", "bool"),
        tolerance=1e-5,
        examples=4,
        N=st.sampled_from([33, 1000]),
        x=lambda random, shape, known: 3e6 + random.random(shape),
    )


def test_count_nonzero():
    agrees(
        "(count_nonzero(x, axis=(0, 1)), count_nonzero(z, axis=0), count_nonzero(x > 0, axis=-1, "
        "keepdims=True))",
        "x: f32[M, N], z: c64[M, N]",
    )


def logsumexp(x, axis=None, keepdims=False):
    return np.logaddexp.reduce(x.astype(float), axis, keepdims=keepdims, initial=-np.inf)


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return e / e.sum(axis, keepdims=True)


def test_logsumexp():
    agrees(
        "(logsumexp(x), logsumexp(x * 1e4, 1), logsumexp(x - inf, 0, True), logsumexp(n, (1, 0)))",
        "x: f32[M, N], n: i8[M, N]",
        lambda x, n: (
            logsumexp(x),
            logsumexp(x * np.float32(1e4), 1),
            logsumexp(x - np.inf, 0, True),
            logsumexp(n),
        ),
        dtype="f32",
        tolerance=1e-6,
    )
    agrees(
        "exp(logsumexp(z, -1))",
        "z: c128[M, N]",
        lambda z: np.exp(z).sum(-1),
        tolerance=1e-13,
        styles=["wide"],
        examples=8,
    )


def test_softmax():
    agrees(
        "(softmax(x, (0, 2)), softmax(n, None), exp(log_softmax(x, 1)), log_softmax(n * 50)[0], "
        "softmax(n.sum()))",
        "x: f32[A, B, 3], n: i8[2, A]",
        lambda x, n: (
            softmax(x, (0, 2)),
            softmax(n.astype(float), None),
            softmax(x, 1),
            n[0] * 50.0 - logsumexp(n[0] * 50.0),
            1,
        ),
        dtype="f32",
        tolerance=1e-6,
    )


def test_derivatives_of_statistics():
    with warnings.catch_warnings(action="ignore"):
        derivative_agrees(
            "x.var(1, ddof=1) + std(x, -1) + std(x[:, :1] * ones(2), 1) + logsumexp(x, 1) + "
            "log_softmax(x, 0)[:, 1]",
            "x: f64[M, N]",
            lambda x: (
                x.var(1)
                + x.std(-1, correction=0)
                + x[:, :1].expand(-1, 2).std(1, correction=0)
                + x.logsumexp(1)
                + x.log_softmax(0)[:, 1]
            ),
            M=FILLED,
            N=FILLED,
        )
