"""The harness accepts what is right, and notices each way of being wrong."""

import kdsl
import numpy as np
import pytest
from harness import agrees, derivative_agrees


def test_right_answers_pass():
    agrees("(x[:n], cumsum(x, axis=0))", "x: i64[M, N], n: i64", requires="0 <= n, n <= M")
    agrees("x * 2", "x: bf16[N]", dtype="f32")


@pytest.mark.parametrize(
    "wrong", [lambda x: x + 1, lambda x: np.append(x, x[:1]), lambda x: x.astype(np.float64)]
)
def test_wrong_answers_fail(wrong):
    with pytest.raises((AssertionError, kdsl.CompileError)):
        agrees("x", "x: f32[N]", wrong, styles=["small"], examples=5)


def test_derivatives():
    derivative_agrees("softmax(x) * y", "x: f64[M, N], y: f64[N]", lambda x, y: x.softmax(-1) * y)
    with pytest.raises(AssertionError):
        derivative_agrees("x * x", "x: f64[N]", lambda x: x * x * x)
