"""The functions that join, pad, repeat and make grids."""

import numpy as np
import pytest
from harness import agrees, derivative_agrees
from hypothesis import strategies as st

FILLED = st.sampled_from([1, 2, 3, 4, 9, 10, 19, 70])
WIDTH = st.integers(0, 9)
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
STENCIL = "P[:-2, 1:-1] + 2 * P[2:, 1:-1] + 3 * P[1:-1, :-2] + 5 * P[1:-1, 2:]"
EXACT = {"styles": ["small"]}


def test_concatenate():
    agrees(
        "(concatenate((a, b, a)), concat([a.T, b.T[:, ::-1]], -1), concatenate((a, b), None), "
        "hstack((1, b.ravel(), [2, 3])))",
        "a: f32[A, N], b: f64[B, N]",
    )


@pytest.mark.parametrize("dtype", ["bool", "bf16", "c64"])
def test_stack(dtype):
    agrees(
        "(stack((a, b, a), -1), vstack((a[0], b)), stack([a, b], 1).reshape(2 * M, N))",
        f"a: {dtype}[M, N], b: {dtype}[M, N]",
        M=FILLED,
    )


def test_joined_tensors_feed_reductions():
    agrees(
        "(concatenate((a, b), 1).sum(1), 2 * concatenate((a, b), 1).sum() + 1, "
        "stack((a, 2 * a, -a)).max(0), concatenate((a, b), 1).cumsum(1))",
        "a: f32[M, A], b: f32[M, B]",
        **EXACT,
    )


def test_joined_tensors_feed_a_product():
    agrees(
        "maximum(concatenate((a, b), 1) @ w + 1, 0)",
        "a: f32[M, A], b: f32[M, B], w: f32[A + B, N]",
        **EXACT,
    )


def test_nothing_is_read_of_an_empty_part():
    agrees(
        "concatenate((table[ids - 1], b))[at]",
        "table: f32[T], ids: i32[T], b: f32[B], at: i64[K]",
        B=FILLED,
        ids=lambda random, shape, known: 1 + random.permutation(shape[0]),
        at=lambda random, shape, known: random.integers(0, known["T"] + known["B"], shape),
    )


@pytest.mark.parametrize("mode", MODES)
def test_pad_by_any_width(mode):
    sizes = {} if mode == "constant" else {"M": FILLED, "N": FILLED}
    agrees(
        f'pad(x, ((2, p), (p, q)), "{mode}")',
        "x: i16[M, N], p: i64, q: i32",
        p=WIDTH,
        q=WIDTH,
        **sizes,
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "wrap"])
def test_pad_feeds_a_stencil(mode):
    agrees(
        STENCIL.replace("P", f'pad(x, 1, "{mode}")'), "x: f32[M, N]", M=FILLED, N=FILLED, **EXACT
    )


def test_long_chains_of_joins():
    agrees(
        "let t0 = x\n"
        + "".join(f"let t{i + 1} = concatenate((t{i}[n:], t{i}[:n]))\n" for i in range(18))
        + "t18",
        "x: i32[N], n: i64",
        lambda x, n: np.roll(x, -18 * n),
        requires="0 <= n, n <= N",
        n=st.integers(0, 5),
        **EXACT,
    )


def test_pad_feeds_wide_windows():
    windows = np.lib.stride_tricks.sliding_window_view
    agrees(
        '(sliding_window_view(pad(x, ((1, 2), (4, 3)), "symmetric"), (4, 8)).sum((2, 3)), '
        "sliding_window_view(pad(x, (3, 9), constant_values=1), (11, 9)).sum((2, 3)))",
        "x: f32[M, N]",
        lambda x: (
            windows(np.pad(x, ((1, 2), (4, 3)), "symmetric"), (4, 8)).sum((2, 3)),
            windows(np.pad(x, (3, 9), constant_values=1), (11, 9)).sum((2, 3)),
        ),
        M=FILLED,
        N=FILLED,
        **EXACT,
    )


def test_pad_feeds_a_stencil_in_a_loop():
    def spread(x):
        for _ in range(3):
            p = np.pad(x, ((2, 1), (0, 0)), "reflect")
            x = p[:-3] + 2 * p[3:]
        return x

    agrees(
        """
        var y = x
        for t in range(3) {
            let p = pad(y, ((2, 1), (0, 0)), "reflect")
            y = p[:-3] + 2 * p[3:]
        }
        y""",
        "x: i32[M, N]",
        spread,
        M=st.sampled_from([1, 5, 9001]),
        N=st.just(300),
        examples=8,
        styles=["small"],
    )


def test_forms_of_widths_and_values():
    agrees(
        "(pad(x, (1, 2), constant_values=((1, 2), (v, 4))), pad(x, [[1], [0]], constant_values=v), "
        "pad(x, ((0, 3),), constant_values=(7, 8)), pad(x[0, :1], (5,), 'reflect'))".replace(
            "'", '"'
        ),
        "x: f32[2, 3], v: f32",
    )


def test_roll():
    agrees(
        "(roll(x, s, 1), roll(x, (s, -40), (0, 1)), roll(x, -3), roll(x, (1, 2), 0), "
        "roll(x, 1, 0) + 2 * roll(x, -1, 0) + 3 * roll(x, 1, -1))",
        "x: i32[M, N], s: i32",
        s=st.integers(-99, 99),
        **EXACT,
    )


def test_joining_in_loops():
    agrees(
        """
        var y = x
        for i in range(M) { y[i] = roll(y[i], i) + pad(x[i], (1, 0))[:N] }
        parallel for i in range(M) { y[i] = concatenate((y[i, :N // 2] * 2, x[i, N // 2:])) - y[i] }
        y = roll(y, 1, 0)
        y""",
        "x: i32[M, N]",
        lambda x, M, N: np.roll(
            np.c_[
                (y := rolled_rows(x) + np.pad(x, ((0, 0), (1, 0)))[:, :N])[:, : N // 2] * 2,
                x[:, N // 2 :],
            ]
            - y,
            1,
            0,
        ),
        **EXACT,
    )


def rolled_rows(x):
    return np.array([np.roll(row, i) for i, row in enumerate(x)], x.dtype).reshape(x.shape)


def test_repeat_and_tile():
    agrees(
        "(repeat(x, r, 0), x.repeat(2), repeat(x, counts, -1), tile(x, r), tile(x, (2, 1, 3)))",
        "x: f32[M, N], r: i64, counts: u8[N]",
        r=st.integers(0, 3),
        **EXACT,
    )


def test_triangles():
    agrees(
        "(tril(x, k), triu(x, -1), tril(x[0, 0]), eye(M, N, k, i8), identity(N, bool))",
        "x: f16[2, M, N], k: i64",
        M=FILLED,
    )


def test_linspace():
    agrees(
        "(linspace(a, b, n), linspace(a, 1, n, False), linspace(x, b, 3, axis=-1), "
        "linspace(-3, 10, n, dtype=i32), linspace(a, b, n, retstep=True)[1])",
        "x: f64[N], a: f64, b: f64, n: i64",
        n=st.integers(0, 20),
        styles=["wide"],
        tolerance=1e-15,
    )


def test_grids_and_products():
    agrees(
        'meshgrid(a, b, a) + meshgrid(a, b, indexing="ij", sparse=True) + '
        "(outer(a, t), dot(t, t.T), dot(a, a))",
        "a: f32[M], b: i32[N], t: f32[2, 3, 3]",
        **EXACT,
    )


@pytest.mark.parametrize("mode", MODES)
def test_derivative_of_pad(mode):
    def padded(x):
        if mode == "constant":
            return x.new_zeros(len(x) + 3, x.shape[1] + 4).index_put(
                (x.new_tensor(range(1, len(x) + 1)).long(),),
                x.new_zeros(len(x), x.shape[1] + 4).slice_scatter(x, 1, 4),
            )
        return x.flatten()[np.pad(np.arange(x.numel()).reshape(x.shape), ((1, 2), (4, 0)), mode)]

    derivative_agrees(
        f'pad(x, ((1, 2), (4, 0)), "{mode}")', "x: f64[M, N]", padded, M=FILLED, N=FILLED
    )


def test_derivative_of_joining():
    def joined(a, b, s):
        import torch

        both = torch.cat((a * a, b, a.roll(1, 0)), 1).roll(s, 1)
        return torch.stack((both, both.tril()), -1).repeat_interleave(2, 0).tile(1, 2, 1)

    derivative_agrees(
        """
        let both = roll(concatenate((a * a, b, roll(a, 1, 0)), 1), s, 1)
        tile(repeat(stack((both, tril(both)), -1), 2, 0), (2, 1))""",
        "a: f64[M, A], b: f64[M, B], s: i64",
        joined,
    )
