"""Sorting, searching, counting, and masks as indices."""

import functools

import harness
import kdsl
import numpy as np
import pytest
from harness import DTYPES, derivative_agrees
from hypothesis import strategies as st

agrees = functools.partial(harness.agrees, examples=12)

# Either side of a vector, of each network and merge, of a piece, and of a thread's share.
LENGTHS = [0, 1, 2, 3, 4, 5, 8, 9, 16, 17, 24, 25, 33, 64, 65, 100, 128, 129, 200, 256, 257, 1000]
SHAPES = [(rows, n) for n in LENGTHS for rows in (1, 11)] + [(700, 7), (2, 5000), (1, 40001)]


def stable_order(x, axis=-1, descending=False):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def top(x, k, axis=-1, largest=True):
    places = stable_order(x, axis, largest).take(range(k), axis)
    return np.take_along_axis(x, places, axis), places


def hard_rows(dtype, shape):
    """Every bit pattern, and the inputs that trouble a quicksort or a sort by leading bits."""
    random, dtype = np.random.default_rng(shape[1]), DTYPES[dtype]
    bits = np.dtype(f"u{dtype.itemsize}")
    noise = random.integers(0, np.iinfo(bits).max, shape, bits, True)
    ramp = np.broadcast_to(np.arange(shape[1]), shape)
    yield noise.view(dtype)
    yield from (rows.astype(dtype) for rows in (ramp, -ramp, 0 * ramp, noise % 3))
    yield np.minimum(ramp, ramp[:, ::-1]).astype(dtype)
    yield (bits.type(1) << noise % (8 * bits.itemsize)).view(dtype)
    yield np.where(noise % 50 == 0, noise, noise % 97 + 2**30).view(dtype)
    yield random.choice(np.array([0, 1, -1], bits.name[1:]).view(bits), shape).view(dtype)
    if dtype.kind == "f":
        yield random.choice(
            np.array([0.0, -0.0, np.nan, -np.nan, 1, np.inf, -np.inf], dtype), shape
        )


@pytest.mark.parametrize(
    "dtype,descending", [("f32", False), ("f64", True), ("u32", True), ("i64", False)]
)
def test_sorts_keep_order_and_bits(dtype, descending):
    both = kdsl.compile(f"""
        const T = {dtype}
        const DOWN = {descending}
        kernel values(x: T[M, N], out y: T[M, N]) {{ y = sort(x, descending=DOWN) }}
        kernel places(x: T[M, N], out y: i64[M, K]) {{ y = topk(x, K, largest=DOWN)[1] }}
    """)
    for shape in SHAPES:
        for x in hard_rows(dtype, shape):
            order, n = stable_order(x, -1, descending), shape[1]
            assert both.values(x).tobytes() == np.take_along_axis(x, order, -1).tobytes(), shape
            for k in {n, n // 2, n // 9, min(n, 3)}:
                assert np.array_equal(both.places(x, K=k), order[:, :k]), (shape, k)


@pytest.mark.parametrize("dtype", ["bool", "i8", "u64", "bf16", "c64"])
def test_sort_of_other_dtypes(dtype):
    def reference(x):
        return np.take_along_axis(x, stable_order(x.astype("f4") if dtype == "bf16" else x), -1)

    agrees("sort(x)", f"x: {dtype}[M, 9]", reference)


def test_axes():
    agrees("sort(x, axis=0)", "x: i32[5, M, N]")
    agrees("x.argsort(axis=-2, kind='stable')".replace("'", '"'), "x: f32[M, 6, N]")
    agrees("sort(x * 2, axis=None)", "x: f32[3, 4]")
    agrees(
        "topk(x, k, axis=0)", "x: f32[7, N], k: i64", lambda x, k: top(x, k, 0), k=st.integers(0, 7)
    )


@pytest.mark.parametrize("loop", ["for", "parallel for"])
def test_sort_in_a_loop(loop):
    rows = f"var y = x\n{loop} i in range(M) {{ y[i] = sort(y[i]) }}\ny"
    agrees(rows, "x: f32[M, 12]", lambda x: np.sort(x))
    ragged = f"var y = x\n{loop} i in range(M) {{ y[i, :i % 8] = sort(y[i, :i % 8]) }}\ny"

    def reference(x):
        y = x.copy()
        for i, row in enumerate(y):
            row[: i % 8].sort()
        return y

    agrees(ragged, "x: i32[M, 8]", reference)


@pytest.mark.parametrize(
    "side,table,values",
    [
        ("left", "f32", "f32[M, K]"),
        ("right", "f32", "f64[M]"),
        ("right", "i32", "f64[]"),
        ("left", "c64", "c64[M]"),
    ],
)
def test_searchsorted(side, table, values):
    def ordered(random, shape, known):
        items = random.choice(
            [-2, -1, -0.0, 0, 1, 3, np.inf, np.nan][: 6 if table == "i32" else 8], shape
        )
        return np.sort(items + 1j * random.integers(-1, 2, shape) if table == "c64" else items)

    agrees(f'searchsorted(a, v, side="{side}")', f"a: {table}[N], v: {values}", a=ordered)


def test_searchsorted_compares_integers_exactly():
    agrees("searchsorted(a[:1], 300)", "a: u8[3]")
    agrees(
        "searchsorted(a, v)",
        "a: u64[1], v: i64[N]",
        lambda a, v: np.array([int(a[0]) < int(each) for each in v], "i8"),
    )


def test_bincount():
    def bins(random, shape, known):
        return random.integers(0, 6, shape)

    agrees("bincount(x, 6)", "x: u8[N]", lambda x: np.bincount(x, minlength=6), x=bins)
    agrees("bincount(x, minlength=3)", "x: i32[N]", x=bins)
    agrees("bincount(x, weights=w, minlength=6)", "x: i64[N], w: f32[N]", x=bins, dtype="f32")


def test_nonzero():
    def sparse(random, shape, known):
        return random.random(shape) < random.choice([0, 0.02, 0.5, 1])

    agrees("nonzero(x)", "x: bool[N]", N=st.integers(0, 200), x=sparse)
    agrees("where(x)", "x: f32[M, N, K]", M=st.integers(0, 3))


@pytest.mark.parametrize(
    "expression",
    [
        "x[x > 0]",
        "x[m]",
        "x[:, m[0]]",
        "x.T[..., m.T[:, 0], 0]",
        "(x * 2)[m, 1:]",
        "x[m[:, 0], :, [1]]",
    ],
)
def test_masks_select(expression):
    agrees(expression, "x: f32[M, N, 3], m: bool[M, N]", requires="M > 0, N > 0")


@pytest.mark.parametrize(
    "statement",
    [
        "y[y < 0] = 0",
        "y[m] = x[m] * 2",
        "y[m] += x[0, 0]",
        "y[m] *= y[m]",
        "y[:, m[0]] = x[:, :1]",
        "y.T[y.T > 1] -= 1",
        "y[..., [True, False, True]] = 7",
    ],
)
def test_masks_store(statement):
    def reference(x, m):
        y = x.copy()
        exec(statement, {}, {"x": x, "m": m, "y": y})
        return y

    agrees(
        f"var y = x\n{statement}\ny",
        "x: f32[M, N, 3], m: bool[M, N]",
        reference,
        requires="M > 0, N > 0",
    )


def test_masks_fill_uninitialized_storage():
    lines = "let y = ndarray(N, i32, hbm)\ny[m] = 1\ny[~m] = 2\ny"
    agrees(lines, "m: bool[N]", lambda m: np.where(m, 1, 2), dtype="i32")


def test_masks_accumulate_across_threads():
    lines = "let t = zeros(N, i64)\nparallel for i in range(M) { t[m[i]] += 1 }\nt"
    agrees(lines, "m: bool[M, N]", lambda m: m.sum(0))
    lines = "let t = zeros(M + N, i64)\nparallel for i in range(M) { t[i:][:N][m[i]] += 1 }\nt"
    agrees(lines, "m: bool[M, N]", lambda m: np.bincount(sum(m.nonzero()), minlength=sum(m.shape)))


def test_derivatives():
    derivative_agrees("sort(x, axis=0)", "x: f64[6, N]", lambda x: x.sort(0).values)
    derivative_agrees("topk(x, 3)[0]", "x: f64[M, 9]", lambda x: x.topk(3).values)
    derivative_agrees("x[x > 0]", "x: f64[M, N]", lambda x: x[x > 0])
    derivative_agrees(
        "bincount(x, 6, w)",
        "x: i64[N], w: f64[N]",
        lambda x, w: w.new_zeros(6).index_add(0, x, w),
        x=lambda random, shape, known: random.integers(0, 6, shape),
    )
