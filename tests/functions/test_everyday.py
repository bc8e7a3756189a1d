"""The functions that are a few lines over the others, and lists in place of tensors."""

import numpy as np
import pytest
from harness import agrees, derivative_agrees
from hypothesis import strategies as st

FILLED = st.sampled_from([1, 2, 3, 4, 9, 19])
FEW = {"examples": 8}
CLOSE = {"tolerance": 1e-12, **FEW}
FINITE = {"styles": ["small", "wide"], **CLOSE}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def calls(names, arguments):
    return f"({''.join(f'{name}({arguments}), ' for name in names.split())})"


def test_operators():
    binary = (
        "add subtract multiply floor_divide mod fmod equal not_equal less less_equal greater "
        "greater_equal bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor"
    )
    agrees(
        f"{calls(binary, 'a, b')} + {calls('negative positive invert logical_not', 'a')} + "
        f"{calls('left_shift right_shift', 'a, 3')} + divmod(a, b) + (round(a // 4, -1),)",
        "a: i32[8], b: i32[8]",
        **FEW,
    )


def test_elementwise():
    agrees(
        f"{calls('divide fmax fmin fmod heaviside isclose allclose', 'a, b')} + "
        f"{calls('isposinf isneginf nan_to_num deg2rad degrees', 'a')} + "
        "(round(a, 2), round(a * 100, -1), nan_to_num(a, nan=7, neginf=-9), "
        "isclose(a, b, 0.5, 0.1, equal_nan=True))",
        "a: f64[8], b: f64[8]",
        **FEW,
    )


def test_reductions():
    names = "amax ptp nansum nanprod nanmax nanmin nanmean nanvar nanstd median"
    agrees(
        f"{calls(names, 'x, 0')} + (trapezoid(x, dx=0.5, axis=0),)",
        "x: f64[4, 3]",
        **CLOSE,
    )


def test_weighted_reductions():
    agrees(
        "(average(x, 1, w * w + 1), percentile(x, [0, 30, 100], 1, keepdims=True), sinc(x), "
        "trapezoid(x, w), polyval(w, x), interp(x, cumsum(w * w + 1) - 3, w, right=5))",
        "x: f64[2, 5], w: f64[5]",
        **FINITE,
    )


def test_statistics_of_integers_keep_their_digits():
    agrees(
        "let t = 2**40 + arange(4) * 8\n"
        "(f64(median(t + k)), f64(norm(t[1:2])), f64(interp(t[1] + k, t, [0, 8, 16, 24])))",
        "k: i64",
        lambda k: (2.0**40 + 12 + k, 2.0**40 + 8, max(8.0 + k, 0.0)),
        examples=4,
    )


def test_norms():
    orders = [1, 2, 3, 0, np.inf]
    agrees(
        f"(norm(x), {', '.join(f'norm(x, {order}, 1)' for order in orders)})",
        "x: f64[2, 3]",
        lambda x: (np.linalg.norm(x), *(np.linalg.norm(x, order, 1) for order in orders)),
        **CLOSE,
    )


def test_products():
    agrees(
        "(inner(a, b), vecdot(a, a[::-1], axis=0), tensordot(a, b.T, 1), kron(a[0], b), "
        "cross(a, b[0]), convolve(a.ravel(), b[:, 0]), correlate(a.ravel(), b[0]), "
        'convolve(a.ravel(), b[0, :2], "same"))',
        "a: i64[2, 3], b: i64[4, 3]",
        styles=["small"],
        **FEW,
    )


def test_arranging():
    agrees(
        "(diag(x, 1), diag(x[0], k), tri(3, 2, k, f32), dstack((x, x)), rot90(x), rot90(x, -1), "
        "atleast_2d(x[0]), *split(x, 2, 1), *split(x, [1]), x.mT)",
        "x: f32[3, 4], k: i64",
        **FEW,
    )


def test_sets():
    agrees(
        "unique(x, return_counts=True) + (argwhere(x), isin(x, y))", "x: f32[7], y: f32[3]", **FEW
    )


def test_lists_are_tensors():
    agrees(
        "(x * [0.1, 0.2, 0.3], (1, 2, 3) - x, x @ [0.1, 1, 2], x == [0, 1, 2], prod(x.shape), "
        "maximum(x, [0.1, 0, 1]), where([True, False, True], x, 0), mean([x, 3 * x], axis=0), "
        "f64([0.1, 2]), clip(x, a_min=0, a_max=1), zeros(shape=(2, 1), dtype=i8), "
        "logspace(0, 2, 4, dtype=f64))",
        "x: f64[2, 3]",
        lambda x: (
            *(x * [0.1, 0.2, 0.3], (1, 2, 3) - x, x @ [0.1, 1, 2], x == [0, 1, 2], x.size),
            *(np.maximum(x, [0.1, 0, 1]), np.where([True, False, True], x, 0), 2 * x),
            *(np.array([0.1, 2]), x.clip(0, 1), np.zeros((2, 1), np.int8), np.logspace(0, 2, 4)),
        ),
        **FINITE,
    )


def test_tensors_unpack():
    agrees(
        "let (r, _, _) = x.T\nvar p = x\n(p[:, 2], p[:, 1], p[:, 0]) = p.T\np += [1, 2, 3]\n(r, p)",
        "x: i32[N, 3]",
        lambda x: (x[:, 0], x[:, ::-1] + np.int32([1, 2, 3])),
        **FEW,
    )


def test_derivative_of_statistics():
    import torch

    derivative_agrees(
        "norm(x, axis=1) + median(x, 1) + quantile(x, 0.3, 1) + sinc(x[:, 0]) + nanmean(x, 1)",
        "x: f64[M, N]",
        lambda x: (
            torch.linalg.norm(x, dim=1)
            + x.quantile(0.5, 1)
            + x.quantile(0.3, 1)
            + x[:, 0].sinc()
            + x.nanmean(1)
        ),
        M=FILLED,
        N=FILLED,
        **FEW,
    )
