"""The 8-bit floats, against `ml_dtypes`."""

import platform
import subprocess

import kdsl
import ml_dtypes
import numpy as np
import pytest
from harness import COMMAND, DTYPES

pytestmark = pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
OTHERS = ["f32", "f64", "f16", "i32", "u64"]
ENCODINGS = np.arange(256, dtype=np.uint8)


def run(source, *words):
    with open("k.kdsl", "w") as file:
        file.write(source)
    done = subprocess.run([COMMAND, "run", "k.kdsl", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def around_boundaries(dtype, other):
    """Every value and every tie, with their neighbours, and what is out of range."""
    values = ENCODINGS[:128].view(dtype).astype(float)
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    x = np.concatenate([values, (values[:-1] + values[1:]) / 2])
    if other.kind == "f":
        x = np.append(x, [np.finfo(other).max, np.inf, np.nan]).astype(other)
        x = np.concatenate(
            [x, np.nextafter(x, -1, dtype=other), np.nextafter(x, np.inf, dtype=other)]
        )
    else:
        x = np.append(
            np.add.outer(x, [-1, 0, 1]).clip(0).astype(other), [np.iinfo(other).max]
        ).astype(other)
    return np.concatenate([x, -x])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_conversions(name):
    dtype = getattr(ml_dtypes, name)
    inputs = {f"x_{t}": around_boundaries(dtype, DTYPES[t]) for t in OTHERS}
    parameters = [f"x_{t}: {t}[N_{t}], out y_{t}: {name}[N_{t}]" for t in OTHERS]
    source = f"""kernel k({", ".join(parameters)}, every: {name}[256], out wide: f64[256]) {{
        {"; ".join(f"y_{t} = x_{t}" for t in OTHERS)}
        wide = every
    }}"""
    inputs["every"] = ENCODINGS.view(dtype)
    for key, x in inputs.items():
        np.save(key, x)
    run(source, *(f"{key}={key}.npy" for key in inputs), "--interpret", "--out", ".")
    outcomes = [[np.load(f"{key}.npy") for key in [*(f"y_{t}" for t in OTHERS), "wide"]]]
    for cpu in ["native", "x86-64"][: 1 + (platform.machine() == "x86_64")]:
        outcomes.append(kdsl.compile(source, cpu=cpu).k(**inputs))
        assert outcomes[-1][0].dtype == dtype
    for *narrowed, wide in outcomes:
        for y, x in zip(narrowed, inputs.values(), strict=False):
            np.testing.assert_array_equal(y.view(np.uint8), x.astype(dtype).view(np.uint8))
        np.testing.assert_array_equal(wide, inputs["every"].astype(float))
        assert (np.signbit(wide) == (ENCODINGS > 127)).all()


def test_language(name):
    source = f"""const T = {name}
    kernel k(x: T[N], out y: T[N]) {{
        assert (x + x).dtype == f32 and sum(x).dtype == f32 and where(x > 0, x, 1).dtype == T
        assert where(x > 0, x, f16(1)).dtype == f32 and where(x > 0, x, f64(1)).dtype == f64
        assert where(x > 0, f8e4m3(1), f8e5m2(1)).dtype == f32 and (x * 1j).dtype == c64
        assert all(x < inf) and all(x > -1e9) and x[0] == 0.3 and all(uniform(1, 999, 0, T) < 1)
        let leaf = requires_grad(x)
        y = grad(sum(leaf * leaf), leaf)
        y[1] += max(x)
        print(full(1, 0.3, T), T(1e9), view(T(-2), u8), view(u8(0xC0), T), x @ x)
    }}"""
    overflow = "nan" if name == "float8_e4m3fn" else "inf"
    for mode in "-O0", "--interpret":
        lines = run(source, "x=[0.3,2,-1]", mode).splitlines()
        assert lines == [f"[0.3125] {overflow} 192 -2.0 5.0976562", "y = [0.625, 6.0, -2.0]"]


def test_bits_and_wrong_dtypes(name):
    dtype = getattr(ml_dtypes, name)
    kernel = kdsl.compile(f"kernel k(inout x: {name}[N]) {{ x *= 2 }}").k
    x = np.array([1, 2, 3], dtype)
    kernel(x)
    kernel(x.view(np.uint8))
    assert x.tolist() == [4, 8, 12]
    other = ml_dtypes.float8_e5m2 if name == "float8_e4m3fn" else ml_dtypes.float8_e4m3fn
    for wrong in other, np.int8, ml_dtypes.float8_e4m3fnuz:
        with pytest.raises(kdsl.CallError, match="`x` must be"):
            kernel(x.astype(wrong))
