"""How each library's arrays are read and made. PyTorch and JAX are imported only by the caller."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# In the order of the runtime's `kdsl_dtype`.
DTYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e5m2"),
)
# Those that NumPy has only from `ml_dtypes`, and what holds their bits.
BITS = {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}
CACHE_LINE = 64
WORTH_ALIGNING = 1 << 15  # Bytes, from which the kernel gains more than aligning costs.

Shape = tuple[int, ...]


class Library(NamedTuple):
    """What the extension needs to know about a type of array. It reads the fields by position."""

    has_buffers: bool  # Whether to try the buffer protocol before `export`.
    mutable: bool
    # Gives a DLPack capsule; or that with the address and size of the storage that it must lie in;
    # or a buffer of bits, with their dtype.
    export: Callable[[Any], object]
    empty: Callable[[Shape, int, int], object]  # Takes the shape, the dtype and the byte count.
    finish: Callable[[Any], object] | None = None  # Makes the result of what `empty` gave.


@functools.cache
def numpy_dtype(dtype: int) -> np.dtype[Any]:
    name = DTYPE_NAMES[dtype]
    if name in BITS:
        with contextlib.suppress(ImportError):
            own: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
            return own
    return np.dtype(BITS.get(name, name))


def aligned_empty(shape: Shape, dtype: int, nbytes: int) -> object:
    room = np.empty(nbytes + CACHE_LINE, np.uint8)
    return np.ndarray(shape, numpy_dtype(dtype), room, -room.ctypes.data % CACHE_LINE)


def numpy_empty(shape: Shape, dtype: int, nbytes: int) -> object:
    if nbytes < WORTH_ALIGNING:
        return np.empty(shape, numpy_dtype(dtype))
    return aligned_empty(shape, dtype, nbytes)


def export(array: Any) -> object:
    if isinstance(array, np.ndarray | np.generic) and (name := array.dtype.name) in BITS:
        return np.asarray(array).view(BITS[name]), DTYPE_NAMES.index(name)
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"a `{type(array).__name__}` has neither a buffer nor `__dlpack__`")
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        return array.__dlpack__()


def torch_library(torch: Any) -> Library:
    to_dlpack = importlib.import_module("torch.utils.dlpack").to_dlpack
    dtypes = [getattr(torch, name, None) for name in DTYPE_NAMES]
    cpu = torch.device("cpu")

    def export_tensor(tensor: Any) -> object:
        # A view outlives the shrinking of its storage, and a fake tensor's storage has no address.
        storage = tensor.untyped_storage()
        address, nbytes = storage.data_ptr(), storage.nbytes()
        if not (tensor.is_conj() or tensor.is_neg()):
            return to_dlpack(tensor), address, nbytes
        reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        end = (tensor.storage_offset() + reach + 1) * tensor.element_size()
        if tensor.numel() and (not address or end > nbytes):
            raise BufferError("it reaches outside its memory")
        # The memory does not hold the values. NumPy's capsule can say that this is a copy.
        values = tensor.detach().resolve_conj().resolve_neg().numpy()
        values.flags.writeable = False
        return export(values)

    def empty(shape: Shape, dtype: int, nbytes: int) -> object:
        try:
            return torch.empty(shape, dtype=dtypes[dtype], device=cpu)
        except RuntimeError as error:
            raise MemoryError(nbytes) from error

    return Library(False, True, export_tensor, empty)


def jax_library(jax: Any) -> Library:
    enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64

    def finish(array: Any) -> object:
        # JAX adopts aligned memory as it is, but by default would narrow a 64-bit dtype.
        with enable_x64(True):
            return jax.device_put(array, jax.local_devices(backend="cpu")[0])

    return Library(True, False, export, aligned_empty, finish)


NUMPY = Library(True, True, export, numpy_empty)


class Libraries(dict[type | None, Library]):
    """The library of each type that has been passed. `None` stands for a call with no array."""

    def __missing__(self, kind: type | None) -> Library:
        torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
        if kind and torch and issubclass(kind, torch.Tensor):
            library = torch_library(torch)
        elif kind and jax and kind.__module__.partition(".")[0] in ("jax", "jaxlib"):
            library = jax_library(jax)
        else:
            library = NUMPY
        self[kind] = library
        return library


LIBRARIES = Libraries()
