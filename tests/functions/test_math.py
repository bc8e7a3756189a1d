"""The math functions of real and complex numbers. tests/accuracy measures their errors."""

import itertools
import math
import platform

import kdsl
import numpy as np
import pytest
from harness import DTYPES, INTEGERS, agrees, derivative_agrees

ANALYTIC = ["tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh"]
UNARY = [*ANALYTIC, "cbrt", "erfc"]
BINARY = ["arctan2", "hypot", "logaddexp", "copysign"]
COMPLEX = [*ANALYTIC, "sqrt", "log", "log2", "log10", "sin", "cos", "tanh"]
CPUS = ["native", "x86-64"] if platform.machine() == "x86_64" else ["native"]
inf, nan = np.inf, np.nan


def numpy(name):
    erfc = np.vectorize(math.erfc, otypes=[float])
    return (lambda x: erfc(x.astype(float))) if name == "erfc" else getattr(np, name)


def table(names, dtype, cpu, *operands):
    """Pairs each function's name with its results, and NumPy's in long doubles."""
    letters = "xy"[: len(operands)]
    inputs = ", ".join(f"{letter}: {dtype}[N]" for letter in letters)
    kernels = "\n".join(
        f"kernel of_{name}({inputs}, out r: {dtype}[N]) {{ r = {name}({', '.join(letters)}) }}"
        for name in names
    )
    module = kdsl.compile(kernels, cpu=cpu)
    wide = [x.astype(np.promote_types(x.dtype, np.longdouble)) for x in operands]
    with np.errstate(all="ignore"):
        for name in names:
            yield name, getattr(module, f"of_{name}")(*operands), numpy(name)(*wide)


def near(result, exact, units, any_sign=False):
    """Zeros and infinities must have their signs, and everything else be within so many ULP."""
    expected = exact.astype(result.dtype)
    same = (result == expected) & (np.signbit(result) == np.signbit(expected))
    same |= any_sign & (abs(result) == abs(expected)) | np.isnan(result) & np.isnan(expected)
    unit = np.maximum(np.finfo(result.dtype).eps * abs(expected), np.spacing(result.dtype.type(0)))
    return same | (abs(result - expected) <= units * unit) & np.isfinite(expected) & (exact != 0)


def edges(dtype):
    limits = np.finfo(DTYPES[dtype])
    overflow = np.log(limits.max) + np.array([-0.1, 0.6, 0.8, 30])
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-20, 1e-5, 0.5, 1 - limits.epsneg, 1]
    sizes += [1 + limits.eps, 2, 10, 27, *overflow, 1e9, 1e18, 1e20, limits.max, inf, nan]
    return np.array([*sizes, *np.negative(sizes)], limits.dtype)


def pairs(values):
    return np.array(list(itertools.product(values, repeat=2))).T.copy()


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_special_values(dtype, cpu):
    for names, operands in (UNARY, [edges(dtype)]), (BINARY, pairs(edges(dtype))):
        for name, result, expected in table(names, dtype, cpu, *operands):
            wrong = ~near(result, expected, 3.5)
            if (name, dtype) == ("logaddexp", "f64"):  # Where it cancels it has another bound.
                wrong &= ~(abs(expected) < -np.max(operands, 0) / 2)
            assert not wrong.any(), (name, [x[wrong] for x in operands], result[wrong])


@pytest.mark.parametrize(("dtype", "cpu"), [("c64", CPUS[0]), ("c128", CPUS[-1])])
def test_complex_cuts_and_extremes(dtype, cpu):
    random = np.random.default_rng(1)
    turns = random.uniform(-4, 4, 300)
    parts = [
        pairs(edges(dtype)),
        random.normal(size=(2, 2000)) * 2.0 ** random.integers(-9, 5, (2, 2000)),
    ]
    parts += [np.array([np.cos(turns), np.sin(turns)]) * (1 + 8 * np.finfo(DTYPES[dtype]).eps)]
    z = (
        np.concatenate(parts, 1)
        .T.astype(np.finfo(DTYPES[dtype]).dtype, "C")
        .view(DTYPES[dtype])[:, 0]
    )
    # C leaves these signs open.
    for name, result, expected in table(COMPLEX, dtype, cpu, z):
        periodic = {"sin": z.real, "cos": z.real, "tan": z.real}.get(name, z.imag)
        any_sign = np.isnan(z) | np.isinf(periodic) & (name[:3] in ("sin", "cos", "tan"))
        right = near(result.real, expected.real, 8, any_sign)
        wrong = ~(right & near(result.imag, expected.imag, 8, any_sign))
        assert not wrong.any(), (name, z[wrong], result[wrong], expected[wrong])


def test_complex_powers_follow_the_cut():
    def on_the_cut(random, shape, known):
        return random.choice([complex(-4, 0.0), complex(-4, -0.0), -2j, 3e38 + 3e38j], shape)

    agrees(
        "(z ** 0.5 / abs(z / 2) ** 0.5, z ** (w / 8) / abs(z ** (w / 8)), angle(z))",
        "z: c64[N], w: c64[N]",
        tolerance=1e-5,
        styles=["small"],
        z=on_the_cut,
    )


@pytest.mark.parametrize("dtype", ["i16", "f16", "f64"])
def test_every_kind_gives_floats(dtype):
    calls = [f"{name}(x)" for name in UNARY] + [f"{name}(x, y)" for name in BINARY]

    def reference(x, y):
        x, y = x.astype(float), y.astype(float)
        return (*(numpy(name)(x) for name in UNARY), *(numpy(name)(x, y) for name in BINARY))

    agrees(
        f"({', '.join(calls)})",
        f"x: {dtype}[N], y: {dtype}[1]",
        reference,
        dtype="f64" if dtype == "f64" else "f32",
        tolerance=2e-15 if dtype == "f64" else 5e-7,
        examples=10,
    )


def test_complex_in_the_interpreter():
    calls = ", ".join(f"{name}(z)" for name in COMPLEX)
    agrees(f"({calls})", "z: c128[N]", tolerance=2e-15, styles=["wide"], examples=6)


def test_aliases_and_methods():
    calls = "asin(x), acos(x), atan(x), atan2(x, 2), asinh(x), acosh(x), atanh(x), pow(x, 3)"
    agrees(f"({calls}, absolute(x), rint(x), x.conjugate())", "x: f32[N]", tolerance=5e-7)


@pytest.mark.parametrize(("dtype", "squared"), [("i8", "i32"), ("bf16", "f32"), ("c64", "c64")])
def test_square_and_isfinite(dtype, squared):
    def reference(x):
        return np.square(x.astype(DTYPES[squared])), np.isfinite(x)

    agrees("(square(x), isfinite(x))", f"x: {dtype}[N]", reference, tolerance=2e-7)


def test_signs():
    agrees(
        "(signbit(x), signbit(-x), signbit(n), angle(x, True))",
        "x: f32[N], n: i8[N]",
        tolerance=2e-7,
    )


def test_bitwise_count():
    dtypes = ["bool", *INTEGERS]
    calls = ", ".join(f"bitwise_count(x_{dtype})" for dtype in dtypes)
    agrees(f"({calls})", ", ".join(f"x_{dtype}: {dtype}[N]" for dtype in dtypes))


def test_cubes_have_exact_roots():
    roots = np.arange(-255, 256, dtype=np.float32)
    for dtype in "f32", "f64":
        for _, result, _ in table(["cbrt"], dtype, "native", roots.astype(DTYPES[dtype]) ** 3):
            assert (result == roots).all()


def test_constants_fold():
    calls = [
        "hypot(3, 4)",
        "cbrt(3375)",
        "square(7)",
        "bitwise_count(-255)",
        "pow(2, 5)",
        "sqrt(-4 + 0j).imag",
    ]
    calls += ["copysign(2, -0.0)", "atan2(0, -1) / pi", "erfc(0)", "logaddexp(-inf, 3)"]
    values = [5, 15, 49, 8, 32, 2, -2, 1, 1, 3]
    constants = "".join(f"const C{i} = {call}\n" for i, call in enumerate(calls))
    items = ", ".join(f"C{i}" for i in range(len(calls)))
    assert (
        kdsl.compile(f"{constants}kernel k(out y: f64[10]) {{ y = [{items}] }}").k().tolist()
        == values
    )


def inside(random, shape, known):
    return random.uniform(-0.9, 0.9, shape)


@pytest.mark.parametrize("name", [*UNARY, *BINARY, "square", "angle"])
def test_first_and_second_derivatives(name):
    import torch

    shift = 2 if name == "arccosh" else 0
    call = f"{name}(x + {shift}{', y' * (name in BINARY)})"
    cbrt = lambda x: x.sign() * x.abs() ** (1 / 3)  # noqa: E731

    def reference(x, y):
        value = (cbrt if name == "cbrt" else getattr(torch, name))(
            x + shift, *[y] * (name in BINARY)
        )
        total = (value * x * y).sum()
        return value + sum(torch.autograd.grad(total, (x, y), create_graph=True))

    lines = f"let slopes = grad(sum({call} * x * y), (x, y))\n{call} + slopes[0] + slopes[1]"
    derivative_agrees(lines, "x: f64[N], y: f64[N]", reference, x=inside, examples=6)
