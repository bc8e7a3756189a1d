"""`strided` parameters, and arrays with strides for those that are not."""

import ctypes
import mmap

import kdsl
import numpy as np
import pytest
from harness import EXTENTS, compiled
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

SETTINGS = settings(max_examples=40, derandomize=True, deadline=None, database=None)
GAP = 77  # What lies between the elements.


def guarded(count, dtype, at_end):
    """Memory that has a forbidden page just before it, or just after."""
    page, size = mmap.PAGESIZE, count * np.dtype(dtype).itemsize
    inner = -(-size // page) * page
    memory = mmap.mmap(-1, inner + 2 * page)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for start in (address, address + page + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(page), 0) == 0
    return np.frombuffer(memory, dtype, count, page + (inner - size) * at_end)


def laid_out(draw, shape, dtype, written):
    """An array of small numbers with some strides, and all the memory that it spans."""
    strides, next_stride = [0] * len(shape), 1
    order = range(len(shape))[::-1]
    for axis in draw(st.sampled_from([order, order, order[::-1]]) | st.permutations(order)):
        step = draw(st.sampled_from([1] * 9 + [-1, 2, -3] + [0] * (not written)))
        strides[axis] = step * next_stride
        gap = draw(st.sampled_from([0, 0, 0, 3] + [-1] * (not written)))
        next_stride = abs(strides[axis]) * shape[axis] + gap or 1
    reaches = [stride * max(n - 1, 0) for stride, n in zip(strides, shape, strict=True)]
    memory = guarded(sum(map(abs, reaches)) + 1, dtype, draw(st.booleans()))
    memory[:] = GAP
    first = -sum(reach for reach in reaches if reach < 0)
    array = as_strided(memory[first:], shape, [stride * memory.itemsize for stride in strides])
    array[...] = np.random.default_rng(draw(st.integers(0, 99))).integers(-3, 4, shape)
    return array, memory


def loops(x, y):
    for i in range(1, len(y)):
        y[i] = np.maximum(y[i - 1], y[i]) + x[i, :1].sum()
    return y


def rounds(x, y):
    for _ in range(3):
        y[1:-1] = y[2:] + y[:-2]
    return y


def shifted(x, y):
    y[:, 1:] = y[:, :-1] + x[:, 1:]
    return y


CASES = {
    "map": ("f32", "y = 2 * x + y", lambda x, y: 2 * x + y),
    "rows": ("i16", "y = max(x, 1, True) + sum(x, 0)", lambda x, y: x.max(1)[:, None] + x.sum(0)),
    "complex": ("c64", "y *= x[::-1] * 1j", lambda x, y: y * x[::-1] * 1j),
    "product": ("f64", "y[:, :1] = x @ x[:1].T", lambda x, y: np.c_[x @ x[:1].T, y[:, 1:]]),
    "shift": ("i32", "y[:, 1:] = y[:, :-1] + x[:, 1:]", shifted),
    "rounds": ("i32", "for t in range(3) { y[1:-1] = y[2:] + y[:-2] }", rounds),
    "loops": (
        "i64",
        """parallel for j in range(N) {
            for i in range(1, M) { y[i, j] = maximum(y[i - 1, j], y[i, j]) + x[i, 0] }
        }""",
        loops,
    ),
    "reshape": ("i8", "y = x.reshape(-1)[::-1].reshape(M, N)", lambda x, y: x[::-1, ::-1]),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
@SETTINGS
@given(data=st.data())
def test_any_strides(case, data):
    name, body, reference = CASES[case]
    dtype = {"f": "float", "i": "int", "c": "complex"}[name[0]] + name[1:]
    shape = tuple(max(data.draw(EXTENTS), 2) for _ in range(2))
    (x, _), (y, memory) = (laid_out(data.draw, shape, dtype, written) for written in (False, True))
    wanted = reference(x, y.copy()).astype(dtype)
    parameters = f"strided x: {name}[M, N], inout strided y: {name}[M, N]"
    compiled(f"kernel tested({parameters}) requires M > 1, N > 0 {{ {body} }}")(x, y)
    np.testing.assert_array_equal(y, wanted)
    y[...] = GAP
    assert (memory == GAP).all()


@pytest.mark.parametrize("word", ["strided", ""])
@SETTINGS
@given(data=st.data(), shape=st.lists(st.integers(0, 5), min_size=1, max_size=4))
def test_batch_axes_and_copies(word, data, shape):
    dtype = data.draw(st.sampled_from([np.float32, np.int64]))
    (x, _), (y, memory) = (laid_out(data.draw, shape, dtype, written) for written in (False, True))
    parameters = f"{word} x: T[..., N], out {word} y: T[..., N]"
    twice = compiled(f"kernel tested[T: (f32, i64), N]({parameters}) {{ y = x + x }}")
    assert twice(x, y=y) is y
    np.testing.assert_array_equal(y, 2 * x)
    np.testing.assert_array_equal(twice(x), 2 * x)
    y[...] = GAP
    assert (memory == GAP).all()


@pytest.mark.parametrize("word", ["strided", ""])
@settings(SETTINGS, max_examples=100)
@given(st.lists(st.integers(-9, 9), min_size=4, max_size=4), st.integers(-40, 40))
def test_just_the_overlaps_are_refused(word, strides, offset):
    mark = compiled(f"kernel tested({word} x: u8[2, 3], out {word} y: u16[3, 2]) {{ y = 1 }}")
    memory = np.zeros(400, np.uint8)
    x = as_strided(memory[200 + offset :], (2, 3), strides[:2])
    y = as_strided(memory[200:].view(np.uint16), (3, 2), [2 * s for s in strides[2:]])
    y[...] = np.arange(6).reshape(3, 2)
    repeats = len(set(y.flat)) < 6
    copied_alone = not word and y.flags.c_contiguous and not x.flags.c_contiguous
    if repeats or (np.shares_memory(x, y) and not copied_alone):
        words = "its elements may not overlap" if repeats else "it may not overlap `x`"
        with pytest.raises(kdsl.CallError, match=rf"error\[alias\]: `y` is written, so {words}"):
            mark(x, y=y)
    else:
        assert (mark(x, y=y) == 1).all()


def test_slices_of_one_array():
    copy = compiled("kernel tested(strided x: i32[M, N], out strided y: i32[M, N]) { y = x }")
    a = np.arange(2000 * 600, dtype=np.int32).reshape(2000, 600)
    for x, y in [
        (a[:, :300], a[:, 300:]),
        (a[:, ::2], a[::-1, 1::2]),
        (a[::2, 1::4], a[1000:, 2::4]),
        (a[:300, :300].T, a[100:400, 300:]),
    ]:
        np.testing.assert_array_equal(copy(x, y=y), x)
    with pytest.raises(kdsl.CallError, match="`y` is written, so it may not overlap `x`"):
        copy(a[:1000, :300], y=a[999:-1, 299:-1])
