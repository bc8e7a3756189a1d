"""`sliding_window_view`, `diagonal` and `trace`."""

import numpy as np
import pytest
from harness import agrees, derivative_agrees
from numpy.lib.stride_tricks import sliding_window_view as windows

SMALL = {"styles": ("small",), "examples": 15}


def test_windows_of_any_size():
    agrees(
        "x[::-1].sliding_window_view([a, b], axis=(-1, 1))",
        "x: c64[M, N], a: i64, b: i64",
        lambda x, a, b: windows(x[::-1], (a, b), (1, 1)),
        requires="0 <= a, a <= N, 0 <= b, b <= N - a + 1",
    )


def test_stencils():
    agrees(
        """let w = sliding_window_view(x, (3, 2))
        (sum(w * k, axis=(2, 3)), max(w[::2, ::-1], axis=(2, -1)), w[:, :, 1] @ k[0])""",
        "x: f32[M, N], k: f32[3, 2]",
        lambda x, k: (
            ((w := windows(x, (3, 2))) * k).sum((2, 3)),
            w[::2, ::-1].max((2, 3)),
            w[:, :, 1] @ k[0],
        ),
        requires="M >= 3, N >= 2",
        **SMALL,
    )


def test_windows_of_each_row_in_a_loop():
    agrees(
        """var y = zeros((M, N - K + 1), i32)
        for i in range(M) { y[i] = sum(sliding_window_view(x[i], K) * k, axis=1) }
        y""",
        "x: i32[M, N], k: i32[K]",
        lambda x, k: (windows(x, len(k), axis=1) * k).sum(2, dtype=np.int32),
        requires="K <= N",
        **SMALL,
    )


def test_windows_of_a_computed_value():
    agrees(
        """let w = sliding_window_view(x * x // 3, n)
        (sum(w, 1), w.reshape(-1), w[0], w.view(u8), min(sliding_window_view(~x, 1), 1))""",
        "x: i64[N], n: i64",
        lambda x, n: (
            (w := windows(x * x // 3, n)).sum(1),
            w.reshape(-1),
            w[0],
            w.copy().view(np.uint8),
            ~x,
        ),
        requires="1 <= n, n <= N",
        **SMALL,
    )


def test_views_of_storage_see_later_stores():
    agrees(
        """var t = x
        let (w, d) = (sliding_window_view(t, 2, axis=0), diagonal(t))
        t *= 2
        t[1:] = sum(w, axis=2)
        var total = 0
        for i in range(len(d)) { total += d[i] * sum(w[0, i]) }
        (+d, w.reshape(-1), total)""",
        "x: i64[M, N]",
        lambda x: (
            (t := 2 * np.concatenate([x[:1], x[1:] + x[:-1]])).diagonal(),
            windows(t, 2, 0).reshape(-1),
            (t.diagonal() * (t[0] + t[1])[: min(t.shape)]).sum(),
        ),
        requires="M >= 2",
        **SMALL,
    )


@pytest.mark.parametrize(
    "expression, parameters",
    [
        ("(diagonal(x, k), trace(x, k), diagonal(-x, k, 1, 0))", "x: i64[M, N], k: i64"),
        ("(x.diagonal(-2, axis1=-1, axis2=0), diagonal(x, 1)[::-1])", "x: bf16[B, M, N]"),
        ("(trace(x, 0, 1, 2), trace(x * x, offset=9))", "x: c64[B, N, N]"),
    ],
)
def test_diagonals(expression, parameters):
    agrees(expression, parameters, **SMALL)


def test_derivative_of_windows():
    derivative_agrees(
        "sum(sliding_window_view(x * x, (3, 2))[::2] * k, axis=(2, 3))",
        "x: f64[M, N], k: f64[3, 2]",
        lambda x, k: ((x * x).unfold(0, 3, 1).unfold(1, 2, 1)[::2] * k).sum((2, 3)),
        requires="M >= 3, N >= 2",
    )
    derivative_agrees(
        "sliding_window_view(x, n, axis=0)",
        "x: f64[M, N], n: i64",
        lambda x, n: x.unfold(0, n, 1),
        requires="0 <= n, n <= M",
    )


def test_derivative_of_diagonals():
    derivative_agrees(
        "diagonal(x, k, 2, 0) * trace(x * x, 0, 0, 2)[:, None]",
        "x: f64[M, B, N], k: i64",
        lambda x, k: x.diagonal(k, 2, 0) * (x * x).diagonal(0, 0, 2).sum(1)[:, None],
    )
