"""Running results along an axis."""

import itertools

import kdsl
import numpy as np
import pytest
from harness import agrees, derivative_agrees
from hypothesis import strategies as st

COMBINERS = """
fn compose(early, late) { return (early[0] * late[0], early[1] * late[0] + late[1]) }

fn restart(a, b) {
    if b[1] { return b }
    return (a[0] + b[0], a[1])
}

fn best(a, b) {
    var value = a[0]
    var at = a[1]
    if b[0] > value and b[1] != -1 { (value, at) = b }
    return (value, at)
}

fn add_logs(a, b) {
    if a == -inf { return b }
    let top = maximum(a, b)
    return top + log(exp(a - top) + exp(b - top))
}

fn times_matrix(a, b) {
    return (a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3],
            a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3])
}

fn first(a, b) { return a }
"""
FILLED = st.integers(1, 19)


def compose(early, late):
    return early[0] * late[0], early[1] * late[0] + late[1]


def restart(a, b):
    return np.where(b[1], b[0], a[0] + b[0]), a[1] | b[1]


def times_matrix(a, b):
    return tuple(a[i] * b[j] + a[i + 1] * b[j + 2] for i in (0, 2) for j in (0, 1))


def scan(f, xs, axis=-1, library=np):
    xs = [library.moveaxis(x, axis, 0) for x in xs]
    steps = list(itertools.accumulate(zip(*xs, strict=True), f))
    stacked = [library.stack(member) for member in zip(*steps, strict=True)] if steps else xs
    return tuple(library.moveaxis(x, 0, axis) for x in stacked)


@pytest.mark.parametrize("dtype", ["bool", "u8", "i64", "f16", "f32"])
def test_running_extremes(dtype):
    agrees(
        "(cummax(x, 0), x.cummin(axis=-1), cummax(x))",
        f"x: {dtype}[M, N]",
        lambda x: (
            np.maximum.accumulate(x, 0),
            np.minimum.accumulate(x, -1),
            np.maximum.accumulate(x.ravel()),
        ),
    )


def test_running_sums_and_products_of_integers():
    agrees(
        "(cumprod(x, 0), x.cumprod(), cumprod(x > 0, 1), cumsum(x, 1, dtype=i8), "
        "cumprod(x, -1, dtype=u32), cumsum(x, 0, dtype=bool), cumsum(x, 0, dtype=f64))",
        "x: i16[M, N]",
    )


def test_running_products_of_floats():
    agrees("(cumprod(x, 0), cumprod(x, 1))", "x: f64[M, N]", tolerance=1e-13)
    agrees("(cumprod(z, 0), cumprod(z, 1))", "z: c64[M, N]", tolerance=1e-5, styles=["wide"])


def test_order_is_kept():
    agrees(
        "scan(compose, (a, b)) + scan(compose, [3, b], axis=0) + (scan(first, a, reverse=True),)",
        "a: u32[M, N], b: u32[M, N]",
        lambda a, b: (
            *scan(compose, (a, b)),
            *scan(compose, (np.full_like(b, 3), b), 0),
            np.broadcast_to(a[:, -1:], a.shape),
        ),
        prelude=COMBINERS,
    )
    agrees(
        "scan(times_matrix, (m[:, 0], m[:, 1], m[:, 2], m[:, 3]))",
        "m: i32[N, 4]",
        lambda m: scan(times_matrix, m.T),
        prelude=COMBINERS,
    )


def test_combiners_that_branch():
    agrees(
        "scan(restart, (x, starts), 1) + scan(best, (x, arange(N)))",
        "x: i8[M, N], starts: bool[N]",
        lambda x, starts, N: (
            *scan(restart, (x.astype(np.int32), np.broadcast_to(starts, x.shape))),
            *scan(
                lambda a, b: tuple(np.where(b[0] > a[0], b, a)),
                (x, np.broadcast_to(np.arange(N), x.shape)),
            ),
        ),
        dtype=("i32", "bool", "i8", "i64"),
        prelude=COMBINERS,
    )


def test_combiners_with_math():
    agrees(
        "scan(add_logs, where(x < -1, -inf, x))",
        "x: f32[M, N]",
        lambda x: np.logaddexp.accumulate(np.where(x < -1, -np.inf, x), -1),
        prelude=COMBINERS,
        tolerance=1e-5,
        styles=["wide"],
    )


def test_long_scans_have_the_same_bits_on_any_threads():
    source = """
        kernel k(a: f32[N], b: f32[N], out s: f32[N], out p: f32[N], out h: f32[N]) {
            s = cumsum(b)
            (p, h) = scan(compose, (a, b))
        }"""
    kernel = kdsl.compile(COMBINERS + source).k
    random, before = np.random.default_rng(0), kdsl.get_num_threads()
    b = random.random(1_000_003, np.float32)
    a = np.where(random.random(b.size) < 1e-5, -1, 1).astype(np.float32)
    results = []
    for threads in (1, 2, 5):
        kdsl.set_num_threads(threads)
        results.append(kernel(a, b))
    kdsl.set_num_threads(before)
    for other in results[1:]:
        np.testing.assert_array_equal(other, results[0])
    signs = np.cumprod(a, dtype=float)
    np.testing.assert_allclose(results[0][0], np.cumsum(b, dtype=float), rtol=1e-6)
    np.testing.assert_array_equal(results[0][1], signs)
    np.testing.assert_allclose(results[0][2], signs * np.cumsum(b * signs), rtol=0, atol=1)


def test_the_array_apis_names():
    agrees(
        "(cumulative_sum(x, axis=1, include_initial=True), cumulative_prod(x.ravel()), "
        "cumulative_prod(x, axis=0, dtype=i32, include_initial=True))",
        "x: i32[M, N]",
    )


def test_differences():
    agrees(
        "(diff(x), diff(x, 3, 0), diff(x, n=0), diff(x > 0, axis=0), diff(x, prepend=v), "
        "diff(x, 2, 0, x[::-1], v))",
        "x: f32[M, N], v: f32[]",
    )


def test_derivatives_of_running_products_and_extremes():
    options = {"styles": ["small"], "M": FILLED, "N": FILLED}
    derivative_agrees(
        "cumprod(x, 0) + cummax(y, 1) + cummin(z, 0) + diff(x, prepend=0)",
        "x: f64[M, N], y: f64[M, N], z: f64[M, N]",
        lambda x, y, z: (
            x.cumprod(0) + y.cummax(1)[0] + z.cummin(0)[0] + x.diff(prepend=x[:, :1] * 0)
        ),
        **options,
    )
    derivative_agrees("cumprod(x)", "x: f64[N]", lambda x: x.cumprod(0))


def test_derivatives_through_combiners():
    import torch

    options = {"prelude": COMBINERS, "M": FILLED, "N": FILLED, "examples": 10}
    derivative_agrees(
        "scan(compose, (a, b), 0)[1] * scan(compose, (a, b))[0]",
        "a: f64[N], b: f64[M, N]",
        lambda a, b: scan(compose, (a.expand_as(b), b), 0, torch)[1] * a.cumprod(0),
        **options,
    )
    derivative_agrees(
        "let p = scan(times_matrix, (m[0], m[1], m[2], m[3]))\np[1] * p[2]",
        "m: f64[4, N]",
        lambda m: torch.mul(*scan(times_matrix, m, -1, torch)[1:3]),
        **options,
    )
    derivative_agrees(
        "exp(scan(add_logs, where(x < 0, -inf, x))) + scan(restart, (x, x > 1))[0]",
        "x: f64[N]",
        lambda x: (
            (x.exp() * (x >= 0)).cumsum(0)
            + scan(lambda a, b: b if b[1] else (a[0] + b[0], a[1]), (x, x > 1), 0, torch)[0]
        ),
        **options,
    )


def test_second_derivative_of_a_scan():
    import torch

    derivative_agrees(
        "grad(sum(cumprod(x) ** 2), x)",
        "x: f64[N]",
        lambda x: torch.autograd.grad((x.cumprod(0) ** 2).sum(), x, create_graph=True)[0],
        N=FILLED,
        examples=10,
    )
