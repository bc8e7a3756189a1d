"""The functions that move axes and pick elements."""

import numpy as np
import pytest
from harness import agrees, derivative_agrees
from hypothesis import strategies as st

FILLED = st.integers(1, 19)


def between(low, high):
    """Indices from `low * N` up to `high * N`."""
    return lambda random, shape, known: random.integers(low * known["N"], high * known["N"], shape)


def test_axes_move():
    agrees(
        "(swapaxes(x, 0, -1), moveaxis(x, 0, -1), moveaxis(x, [2, 0], (0, 1)), flip(x, (0, -1)), "
        "flip(x), expand_dims(x, (-1, 1)), squeeze(x[:, None, :, None], (1, -2)), x.ravel(), "
        "matrix_transpose(x), fliplr(x).flatten())",
        "x: i32[A, B, 3]",
    )


def test_moved_axes_are_views():
    agrees(
        """
        var y = x
        flip(y, 1)[:, :1] = 1
        squeeze(moveaxis(expand_dims(y, 0), 0, 2))[:1] += 2
        swapaxes(y, 0, 1)[-1] = ravel(y)[0]
        y""",
        "x: i32[M, N]",
        lambda x: np.c_[
            x[:, :-1] + 2 * (np.arange(len(x)) == 0)[:, None], x[:, 0] * 0 + x[0, 0] + 2
        ],
        dtype="i32",
        styles=["small"],
        requires="M >= 1, N >= 2",
    )


@pytest.mark.parametrize(("mode", "reach"), [("raise", 1), ("wrap", 5), ("clip", 5)])
def test_take(mode, reach):
    agrees(
        f'(take(x, at, -1, mode="{mode}"), x.take(at, mode="{mode}"), take(x, [0, -1], 1), '
        f'take(x, -1, axis=0, mode="{mode}"))',
        "x: f32[M, N], at: i16[K, 2]",
        M=FILLED,
        N=FILLED,
        at=between(-reach, reach),
    )


def test_take_along_axis():
    agrees(
        "(take_along_axis(x, at, 1), take_along_axis(x.T, at[:1].T, 0), "
        "take_along_axis(x, at[0], None))",
        "x: u8[M, N], at: i64[M, K]",
        M=FILLED,
        N=FILLED,
        at=between(-1, 1),
    )


def test_derivative_of_picking():
    derivative_agrees(
        "take_along_axis(flip(x, 0), at, 1) * take(moveaxis(x, 0, 1), at[0], 0).T",
        "x: f64[M, N], at: i64[M, K]",
        lambda x, at: x.flip(0).gather(1, at) * x[:, at[0]],
        M=FILLED,
        N=FILLED,
        at=between(0, 1),
    )
