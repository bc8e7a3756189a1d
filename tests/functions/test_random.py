"""Random numbers, against a Philox in NumPy that gives the published answers."""

import math
import platform
import statistics

import kdsl
import numpy as np
import pytest
from harness import DTYPES, agrees, derivative_agrees
from hypothesis import strategies as st

WORD = (1 << 32) - 1
SEEDS = st.integers(0, 9) | st.integers(0, (1 << 64) - 1)
OFFSETS = st.sampled_from([0, (1 << 34) - 9, 1 << 63, (1 << 64) - 12]).flatmap(
    lambda start: st.integers(start, start + 11)
)
LONG = st.integers(0, 9) | st.sampled_from([63, 4095, 4097, 9001])


def philox(c, key):
    for number in range(10):
        first, second = c[0] * 0xD2511F53, c[2] * 0xCD9E8D57
        k = (key + number * 0x9E3779B9) & WORD, ((key >> 32) + number * 0xBB67AE85) & WORD
        c = c[1] ^ k[0] ^ second >> 32, second & WORD, c[3] ^ k[1] ^ first >> 32, first & WORD
    return c


def bits(seed, shape, offset=0):
    size = math.prod(shape)
    counter = offset // 4 + np.arange(size // 4 + 2, dtype=np.uint64)
    words = np.stack(philox((counter & WORD, counter >> 32, 0 * counter, 0 * counter), seed), -1)
    return words.ravel()[offset % 4 :][:size].reshape(shape).astype(np.uint32)


def uniform(*arguments, digits=24):
    return (bits(*arguments) >> 32 - digits) / 2**digits


def normal(*arguments):
    quantile = np.vectorize(statistics.NormalDist().inv_cdf, otypes=[float])
    return quantile((bits(*arguments) + 0.5) / 2**32)


def test_the_reference_gives_the_published_answers():
    assert philox((0,) * 4, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox((WORD,) * 4, (1 << 64) - 1) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


def test_bits_at_any_offset():
    agrees(
        "(random_bits(seed, [M, N], offset), random_bits(seed, (), offset), random_bits(7, 5, 3))",
        "seed: u64, offset: u64, like: bool[M, N]",
        lambda seed, offset, M, N: (
            bits(seed, (M, N), offset),
            bits(seed, (), offset),
            bits(7, (5,), 3),
        ),
        seed=SEEDS,
        offset=OFFSETS,
        N=LONG,
    )


@pytest.mark.parametrize(
    "use",
    [
        "where(u < 0.3, 0, x)",
        "(x * u).max(axis=1)",
        "u[:, 1::2] * u[:, :-1:2]",
        "u[::-1] * u.T.T[:, ::-1]",
        "u.T",
    ],
)
def test_readers_in_tiles(use):
    def reference(x, seed, offset):
        return eval(use, vars(np) | {"x": x, "u": uniform(seed, x.shape, offset).astype(x.dtype)})

    agrees(
        f"let u = uniform(seed, x.shape, offset=offset)\n{use}",
        "x: f32[M, N], seed: i32, offset: i64",
        reference,
        requires="N > 0, seed >= 0, offset >= 0",
        styles=["small"],
        examples=20,
        seed=st.integers(0, 9),
        offset=st.integers(0, 9),
        N=st.sampled_from([2, 6, 70, 1002]),
    )


def test_every_float_dtype():
    digits = {"bf16": 8, "f16": 11, "f32": 24, "f64": 32}
    agrees(
        f"({', '.join(f'uniform(seed, 500, dtype={name})' for name in digits)})",
        "seed: u64",
        lambda seed: tuple(uniform(seed, (500,), digits=n) for n in digits.values()),
        dtype=tuple(digits),
        examples=3,
    )


PIECES = """
kernel whole(seed: u64, out y: T[M, N]) { y = normal(seed, (M, N), dtype=T) }
kernel pieces(seed: u64, out rows: T[M, N], out each: T[M, N]) {
    parallel for i in range(M) {
        rows[i] = normal(seed, N, i * N, T)
        for j in range(N) { each[i, j] = normal(seed, (), i * N + j, T) }
    }
}
"""


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 2e-6), ("f64", 2e-9)])
def test_normal_is_the_same_in_pieces_and_on_any_cpu(dtype, tolerance):
    source = f"const T = {dtype}\n{PIECES}"
    module = kdsl.compile(source)
    y = module.whole(5, M=201, N=333)
    np.testing.assert_allclose(y, normal(5, y.shape), rtol=tolerance)
    others = list(module.pieces(5, M=201, N=333))
    if platform.machine() == "x86_64":
        oldest = kdsl.compile(source.partition("kernel pieces")[0], cpu="x86-64")
        others.append(oldest.whole(5, M=201, N=333))
    assert all(np.array_equal(y, other) for other in others)
    call = f"normal(seed, (2, 333), dtype={dtype})"
    agrees(call, "seed: u64", lambda: y[:2].astype(DTYPES[dtype]), seed=st.just(5))


def test_negative_offset():
    kernel = kdsl.compile("kernel k(at: i64, out y: f32[2]) { y = uniform(1, 2, at) }").k
    with pytest.raises(kdsl.Error, match="`uniform` cannot start at the negative offset -3"):
        kernel(-3)


def test_derivative_through_dropout():
    import torch

    derivative_agrees(
        "where(uniform(3, x.shape) < 0.5, 0, x * x)",
        "x: f64[M, N]",
        lambda x: torch.tensor(uniform(3, tuple(x.shape)) >= 0.5) * x * x,
    )
