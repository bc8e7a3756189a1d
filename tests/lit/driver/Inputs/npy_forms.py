"""Passes arrays through `kdsl run` in each form of .npy file, then files to convert or refuse."""

import io
import itertools
import subprocess
from pathlib import Path

import numpy as np

DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FORMS = [
    ((2, 3, 4), "<", "C", 1),
    ((2, 3, 4), ">", "C", 2),
    ((2, 3, 4), "<", "F", 3),
    ((3, 2), ">", "F", 1),
    ((), ">", "C", 1),
    ((2, 0), "<", "F", 1),
]


def saved(array, version=1):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, (version, 0))
    return file.getvalue()


def run(source, *arguments):
    Path("k.kdsl").write_text(source)
    command = ["kdsl", "run", "k.kdsl", "--interpret", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def round_trip():
    arrays, parameters = [], []
    for i, (dtype, (shape, ends, order, version)) in enumerate(itertools.product(DTYPES, FORMS)):
        values = np.arange(np.prod(shape)).reshape(shape) * 5 % 17 + (
            2j if "complex" in dtype else 0
        )
        arrays.append(np.array(values, dtype))
        stored = np.array(values, np.dtype(dtype).newbyteorder(ends), order=order)
        Path(f"x{i}.npy").write_bytes(saved(stored, version))
        parameters.append(f"inout x{i}: {dtype}{list(shape)}")
    inputs = [f"x{i}=x{i}.npy" for i in range(len(arrays))]
    done = run(f"kernel k({', '.join(parameters)}) {{ }}", *inputs, "--out", "new/folder")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", ""), done
    for i, array in enumerate(arrays):
        np.testing.assert_array_equal(np.load(f"new/folder/x{i}.npy"), array, strict=True)
    print(len(arrays), "arrays came back the same")


def descriptors():
    """Each way to name a dtype that this NumPy reads."""
    names = [*np.sctypeDict, *np.typecodes["All"], "b1", "i1", "u2", "f4", "c16", "f04", "i+8"]
    texts = [repr(order + name) for name in names for order in ("", "<", ">", "=", "|")]
    arrays, parameters = {}, []
    for i, text in enumerate([*texts, "u'<f4'", '"d"', "('>i2', ())"]):
        header = f"{{'descr': {text}, 'fortran_order': False, 'shape': (2,)}}\n".encode()
        contents = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header
        Path(f"d{i}.npy").write_bytes(contents + b"\1\0\0\1" * 16)
        try:
            array = np.load(f"d{i}.npy")
        except ValueError:
            continue
        if array.dtype.name in DTYPES:
            arrays[f"d{i}"] = array.astype(array.dtype.name)
            parameters.append(f"inout d{i}: {array.dtype.name}[2]")
    inputs = [f"{name}={name}.npy" for name in arrays]
    done = run(f"kernel k({', '.join(parameters)}) {{ }}", *inputs, "--out", "read")
    assert (done.returncode, done.stderr) == (0, ""), done
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.load(f"read/{name}.npy"), array, strict=True)
    assert len(arrays) > 150


def attempt(name, dtype, contents):
    Path(f"{name}.npy").write_bytes(contents if isinstance(contents, bytes) else saved(contents))
    done = run(f"kernel k(x: {dtype}[N], out y: {dtype}[N]) {{ y = x }}", f"x={name}.npy")
    print(f"{name}:", done.returncode, done.stderr.strip(), done.stdout.strip())


round_trip()
descriptors()
bits = np.array([0x3F80, 0xC000], "<u2")
attempt("doubles", "f32", np.array([0.1, 1e300]))
attempt("integers", "f32", np.arange(2))
attempt("fits", "i8", np.array([-128, 127]))
attempt("bits", "bf16", bits)
attempt("void", "bf16", bits.view("V2"))
np.testing.assert_array_equal(
    run(Path("k.kdsl").read_text(), "x=bits.npy", "--out", ".").returncode or np.load("y.npy"),
    bits,
    strict=True,
)
attempt("too-big", "i8", np.array([1, 128]))
attempt("floats", "i8", np.ones(2))
attempt("strings", "f32", np.array(["a"]))
attempt("objects", "f32", np.array([None]))
attempt("records", "f32", np.zeros(2, [("a", "f4")]))
attempt("rank-9", "f32", np.zeros((1,) * 9))

good = saved(np.ones(4, "f4"))
np.savez("several.npz", x=bits)
attempt("empty", "f32", b"")
attempt("text", "f32", b"1.0,2.0,3.0\n")
attempt("archive", "f32", Path("several.npz").read_bytes())
attempt("short-header", "f32", good[:40])
attempt("short-data", "f32", good[:-1])
attempt("huge", "f32", good.replace(b"(4,), }" + b" " * 21, b"(4294967296, 4294967296,), }"))
attempt("negative", "f32", good.replace(b"(4,)", b"(-4)"))
attempt("version-4", "f32", good.replace(b"NUMPY\1", b"NUMPY\4"))
