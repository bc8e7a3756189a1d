"""Type variables, batch axes and defaults."""

import array
import inspect
import pickle

import kdsl
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SOURCE = """
const SCALE = 4

# Centres each row.
kernel centre[T: (f32, f64, bf16), N](x: T[..., N], gain: T = 1, out y: T[..., N], out m: T[...]) {
    m = sum(x, axis=1) / SCALE
    y = (x - m[:, None]) * gain
}
kernel convert[From: (i8, f32), To: (u8, f64)](x: From[...], out y: To[...]) { y = x.astype(To) }
kernel fill[T: (i32, f32, f64)](value: T, out y: T[..., 2]) { y = value }
kernel echo(a: f32 = 1e-5, b: u64 = 2 ** 64 - 1, c: bool = True, d: i8 = -SCALE, e: f64 = -inf,
            last: i32, out y: f64[6]) {
    y = [f64(a), f64(b), f64(c), f64(d), e, f64(last)]
}
"""


@pytest.fixture(scope="module")
def ops(private_cache):
    return kdsl.compile(SOURCE)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=8), st.sampled_from("fd"), st.booleans())
def test_any_leading_axes_and_dtype(ops, shape, dtype, reverse):
    x = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)[:: -1 if reverse else 1]
    y, m = ops.centre(x, 2)
    np.testing.assert_array_equal(m, np.asarray(x.sum(-1) / 4, dtype), strict=True)
    np.testing.assert_array_equal(y, (x - m[..., None]) * 2, strict=True)


def test_what_chooses_a_dtype(ops):
    x = np.array([1, 2], np.int8)
    assert ops.convert(x).dtype == np.uint8
    assert ops.convert(x=x, y=np.empty(2)).tolist() == [1, 2]
    for dtype in ("f64", "float64", np.float64, np.dtype(float), float):
        assert ops.convert(x, To=dtype).dtype == np.float64
    assert ops.convert(array.array("f", [2.5]), To="f64", From=None).tolist() == [2.5]
    assert ops.convert_f32_u8(np.float32(2.5)).tolist() == 2
    for value, dtype in ((1, np.int32), (1.5, np.float32), (np.float64(0.1), np.float64)):
        np.testing.assert_array_equal(ops.fill(value, ()), np.full(2, value, dtype), strict=True)


def test_a_narrow_scalar_is_rounded_to_its_dtype(ops):
    x = np.array([255, -255], ml_dtypes.bfloat16)
    expected = x * ml_dtypes.bfloat16(1.0038)
    for given_x in (x, x.view(np.uint16)):
        np.testing.assert_array_equal(ops.centre(given_x, 1.0038)[0], expected, strict=True)


def test_eight_bit_floats():
    source = "kernel k[T: (f8e4m3, f8e5m2)](x: T[...], by: T = 2, out y: T[...]) { y = x * by }"
    scale = kdsl.compile(source).k
    for dtype in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
        x = np.array([[1, -3]], dtype)
        np.testing.assert_array_equal(scale(x), x + x, strict=True)
        np.testing.assert_array_equal(scale(x.view(np.uint8), 1.01, T=dtype), x, strict=True)


def test_batch_axes_by_name(ops):
    assert ops.fill(1, 3).shape == (3, 2)
    assert ops.fill(1, batch=[3, 0, np.int64(4)]).shape == (3, 0, 4, 2)
    assert ops.fill(1, y=np.empty((1, 1, 2))).tolist() == [[[1, 1]]]


def test_defaults(ops):
    assert ops.echo(last=7).tolist() == [np.float32(1e-5), 2.0**64, 1, -4, -np.inf, 7]
    assert ops.echo(2, None, False, e=0, last=7).tolist() == [2, 2.0**64, 0, -4, 0, 7]
    assert ops.echo(1, 2, True, 4, 5, 6).tolist() == [1, 2, 1, 4, 5, 6]


X = np.ones((2, 3, 1), np.float32)


@pytest.mark.parametrize(
    ("call", "error_class", "text"),
    [
        (lambda o: o.centre(X.astype(int)), "type", "`x` must be f32, f64 or bf16, but it is i64"),
        (lambda o: o.centre(X, y=X.astype(float)), "type", "`y` must be f32, but it is f64"),
        (lambda o: o.centre(X, T="f16"), "type", "`T` must be f32, f64 or bf16, but it is f16"),
        (lambda o: o.centre(X, T=[]), "type", "`T` must be f32, f64 or bf16, but it is []"),
        (lambda o: o.centre([1.0]), "type", "`x` must be an array"),
        (lambda o: o.centre(), "argument", "`x` is not given"),
        (lambda o: o.centre(X, y=X.reshape(3, 2, 1) * 1), "shape", "[3, 2], but `x` has [2, 3]"),
        (lambda o: o.centre(X, m=np.empty(6, "f")), "shape", "axes [6], but `x` has [2, 3]"),
        (lambda o: o.centre(np.ones((1,) * 9)), "shape", "from 1 to 8, but it has rank 9"),
        (lambda o: o.fill(1), "argument", "no argument gives the size `batch`"),
        (lambda o: o.fill(1, (1,) * 9), "shape", "`batch` lists over 8 axes"),
        (lambda o: o.fill(1, (1.5,)), "type", "`batch` must be a shape"),
        (lambda o: o.echo(), "argument", "`last` is not given"),
    ],
)
def test_refusals(ops, call, error_class, text):
    with pytest.raises(kdsl.CallError) as caught:
        call(ops)
    assert caught.value.error_class == error_class
    assert text in caught.value.diagnostic


def test_what_a_module_shows(ops):
    assert list(ops) == ["centre", "convert", "fill", "echo"]
    assert isinstance(ops.centre, kdsl.Kernel)
    assert ops.centre.__doc__ == (
        "Centres each row.\n\nkernel centre[T: (f32, f64, bf16)]"
        "(x: T[..., N], gain: T = 1.0, out y: T[..., N], out m: T[...])"
    )
    assert str(inspect.signature(ops.fill)) == (
        "(value: 'T', batch: 'i64' = None, *, y: 'T[..., 2]' = None, T: '(i32, f32, f64)' = None)"
    )
    bound = inspect.signature(ops.echo).bind(last=0)
    bound.apply_defaults()
    assert bound.args == (1e-5, 2**64 - 1, True, -4, -np.inf)


def test_pickles_in_another_process(ops, python, tmp_path):
    (tmp_path / "kernels").write_bytes(pickle.dumps((ops.fill, ops.fill_f64)))
    script = "import pickle; print(*(k(1, ()) for k in pickle.load(open('kernels', 'rb'))))"
    assert python("-c", script) == "[1 1] [1. 1.]"


def test_torch(ops):
    torch = pytest.importorskip("torch")
    for dtype in (torch.bfloat16, torch.float64):
        y, m = ops.centre(torch.ones(2, 3, 4, dtype=dtype))
        assert (y.dtype, y.shape, m.tolist()) == (dtype, (2, 3, 4), [[1] * 3] * 2)
    assert ops.convert(torch.ones(()), To=torch.float64).dtype == torch.float64


def test_jax(ops):
    jnp = pytest.importorskip("jax.numpy")
    y, m = ops.centre(jnp.ones((2, 4), jnp.bfloat16))
    assert (y.dtype, y.shape, m.tolist()) == (jnp.bfloat16, (2, 4), [1, 1])
    assert ops.convert(jnp.ones(2), To=jnp.float64).dtype == jnp.float64
