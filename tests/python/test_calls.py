"""Calls on NumPy's arrays and Python's own objects."""

import array
import ctypes
import inspect
import pickle
import sys
import threading

import kdsl
import numpy as np
import pytest

X = np.arange(5, dtype=np.float32)


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype)


def test_outputs_are_allocated_or_written_in_place(ops):
    y = np.zeros_like(X)
    assert ops.add(X, b=read_only(X), y=y) is y
    assert y.tolist() == ops.add(X, X).tolist() == [0, 2, 4, 6, 8]
    assert ops.add(X[:0], X[:0]).shape == (0,)
    large = ops.add(*np.ones((2, 100000), np.float32))
    assert (large == 2).all()
    assert large.ctypes.data % 64 == 0


def test_scalars_sizes_and_several_outputs(ops):
    given = ops.count(-128, y=np.empty(3, np.int64))
    for y, total in [ops.count(-128, 3), ops.count(lambda_=np.int64(-128), N=3), given]:
        assert (y.tolist(), total.shape, total) == ([0, -128, -256], (), -384)
    x = array.array("d", [1, 2])
    assert ops.scale(x, 3, np.True_) is None
    ops.scale(x, 0.5, False)
    assert list(x) == [4.5, 9]


def test_strided_and_misaligned_inputs_are_copied(ops):
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    shifted = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for view in [x.T, x[::-1, ::2], x[..., 1:3], np.broadcast_to(x[0, 0, 1], (2, 2, 2)), shifted]:
        assert np.array_equal(ops.copy(view), view)
    assert np.array_equal(ops.copy(shifted.T), x.T)
    wanted = x[::-1].copy()
    assert np.array_equal(ops.copy(x[::-1], y=x), wanted)
    z = np.array([1j, 2, 3j], np.complex64)
    assert ops.same(z[::-2]).tolist() == [3j, 1j]


def test_an_array_with_only_dlpack(ops):
    class Foreign:
        def __init__(self, values):
            self.__dlpack__ = values.__dlpack__

    y = np.zeros(3, np.float32)
    ops.add(Foreign(X[::2]), X[:3], y=Foreign(y))
    assert y.tolist() == [0, 3, 6]
    with pytest.raises(kdsl.CallError, match="read-only"):
        ops.add(X, X, y=Foreign(read_only(X)))


class Altered:
    """An array whose DLPack description has a field overwritten."""

    MAJOR, DATA, DEVICE = 0, 32, 40

    def __init__(self, values, offset, value):
        self.values, self.offset, self.value = values, offset, value

    def __dlpack__(self, **options):
        capsule = self.values.__dlpack__(**options)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        start = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(
            capsule, b"dltensor_versioned"
        )
        ctypes.c_int64.from_address(start + self.offset).value = self.value
        return capsule


def test_dlpack_versions_and_devices(ops):
    for cuda_or_rocm_host in (3, 11):
        assert np.array_equal(ops.add(Altered(X, Altered.DEVICE, cuda_or_rocm_host), X), 2 * X)
    with pytest.raises(kdsl.CallError, match="not in the CPU's memory, or in that of a CUDA GPU"):
        ops.add(Altered(X, Altered.DEVICE, 10), X)
    with pytest.raises(kdsl.CallError, match='`b` is on "cpu", but `a` is on "cuda:0"'):
        ops.add(Altered(X, Altered.DEVICE, 2), X)
    with pytest.raises(kdsl.CallError, match=r"version 2\.\d+ of DLPack"):
        ops.add(Altered(X, Altered.MAJOR, 2), X)


def test_a_gpu_that_is_not_there():
    copy = kdsl.compile("kernel k(device: f32[N], out y: f32[N]) { y = device }", device="cuda").k
    x, y = (Altered(each, Altered.DEVICE, 2 + (63 << 32)) for each in (X, X.copy()))
    with pytest.raises(kdsl.DeviceError, match=r"error\[device\]") as caught:
        copy(device=x, y=y, device_="cuda:63")
    assert pickle.loads(pickle.dumps(caught.value)).error_class == "device"


def test_arrays_with_impossible_extents(ops):
    strided = np.lib.stride_tricks.as_strided
    for values, reason in [
        (np.broadcast_to(X[0], 2**60), r"2\*\*47 bytes"),
        (strided(X, (2**60,), (4,)), r"2\*\*47 bytes"),
        (strided(X, (2**40,), (4,)), "outside its memory"),
        (strided(X, (5,), (2**62,)), "outside its memory"),
        (strided(X, (5,), (-(2**62),)), "outside its memory"),
        (strided(X, (2,), (2**46,)), "outside its memory"),
    ]:
        with pytest.raises(kdsl.CallError, match=reason):
            ops.take(values, 1)
    large = np.zeros(20 << 20, np.float32)
    large[-1] = 3
    assert ops.take(large, large.size - 1) == ops.take(large[:: -(1 << 20)], 0) == 3
    assert ops.copy(np.empty((2**30, 0, 2**30), np.float32)).shape == (2**30, 0, 2**30)


def test_bf16_as_bits(ops):
    assert ops.halve(np.array([0x4000], np.uint16)).view(np.uint16).tolist() == [0x3F80]


def test_many_parameters():
    names = [f"x{i}" for i in range(20)]
    declared = ", ".join(f"{name}: i32" for name in names)
    module = kdsl.compile(f"kernel f({declared}, out y: i32[]) {{ y = {' + '.join(names)} }}")
    assert module.f(*range(20)) == 190


REFUSALS = [
    (lambda o: o.add(X.astype(float), X), "type", "`a` must be f32, but it is f64"),
    (lambda o: o.add(X.astype(">f4"), X), "type", "byte order"),
    (lambda o: o.add([1.0], X), "type", "`a` must be an array: a `list`"),
    (lambda o: o.add(X, X, y=np.zeros(5)), "type", "`y` must be f32"),
    (lambda o: o.add(X, X[:4]), "shape", "`b` has shape [4]"),
    (lambda o: o.add(X.reshape((1,) * 9 + (5,)), X), "shape", "has rank 10"),
    (lambda o: o.add(X, X, N=4), "shape", "`a` has shape [5]"),
    (lambda o: o.add(X, X, y=np.zeros(5, "f4, u1")["f0"]), "argument", "aligned"),
    (lambda o: o.add(X, X, y=read_only(X)), "argument", "read-only"),
    (lambda o: o.add(X, X, y=X), "alias", "overlap"),
    (lambda o: o.add(X), "argument", "`b` is not given"),
    (lambda o: o.add(X, X, X), "argument", "outputs go by name"),
    (lambda o: o.add(X, X, a=X), "argument", "`a` is given twice"),
    (lambda o: o.add(X, X, c=X), "argument", "no parameter `c`"),
    (lambda o: o.add(X, X, device="gpu"), "value", "`device` must be"),
    (lambda o: o.add(X, X, device=(0,)), "value", "but it is (0,)"),
    (lambda o: o.count(1), "argument", "size `N`"),
    (lambda o: o.count(1, -1), "argument", "N"),
    (lambda o: o.count(128, 1), "overflow", "128, which does not fit in i8"),
    (lambda o: o.count(1.0, 1), "type", "must be an integer"),
    (lambda o: o.take(X, -1), "overflow", "u64"),
    (lambda o: o.take(X, 5), "bounds", "5"),
    (lambda o: o.scale(np.ones(1), "2", True), "type", "a real number"),
    (lambda o: o.scale(np.ones(1), 2, "no"), "type", "True or False"),
]


@pytest.mark.parametrize(("call", "error_class", "words"), REFUSALS)
def test_refusals(ops, call, error_class, words):
    references = sys.getrefcount(X)
    with pytest.raises(kdsl.Error) as caught:
        call(ops)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.error_class == error_class
    assert error.diagnostic.startswith("<string>:")
    assert words in str(error).partition(f"error[{error_class}]: ")[2]
    assert sys.getrefcount(X) == references


def test_a_call_keeps_no_references(ops):
    mine = np.empty(5, np.float32)
    made = ops.add(mine, mine)
    counts = sys.getrefcount(made), sys.getrefcount(mine)
    assert counts[0] == counts[1]


def test_signatures_and_docstrings(ops):
    assert list(inspect.signature(ops.count).parameters) == ["lambda_", "N", "y", "total"]
    assert "kernel twice(x: f32[], out y: f32[])" in ops.__doc__.splitlines()
    assert ops.add.__doc__.splitlines() == [
        "Adds two vectors.",
        "",
        "kernel add(a: f32[N], b: f32[N], out y: f32[N]) requires N <= 1000000",
    ]
    with pytest.raises(AttributeError, match="no kernel `sub`"):
        _ = ops.sub


def test_print_goes_to_sys_stdout(ops, capsys):
    ops.free(np.array([7, 8], np.int32))
    assert sorted(capsys.readouterr().out.splitlines()) == ["at 0 7", "at 1 8"]


def test_other_threads_run_during_a_call(ops):
    x = np.zeros(1000, np.float32)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # A thread now keeps the GIL until it gives it up.
    finished = []
    thread = threading.Thread(target=lambda: finished.append(ops.iterate(x, 1000000)))
    try:
        thread.start()
        assert not finished
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert np.allclose(x, (1 + 5**0.5) / 2)
