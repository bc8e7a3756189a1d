"""Checks and times the programs at one thread count. run.py sets up its environment.

Each family in programs/ has a .kdsl file, a .py file with the inputs and Numba's versions, a .c
file and perhaps an .ispc file. A program has the same name in all of them, except that one in two
forms has the kernels NAME_loops and NAME_tensors.
"""

import ctypes
import functools
import hashlib
import importlib
import json
import os
import re
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path

import numpy as np
from report import PROGRAM_CONTENDERS
from timing import race

FOLDER = Path(__file__).parent / "programs"
PEERS = Path(sys.prefix)
WORK = Path(os.environ["KDSL_BENCH_WORK"], "programs")
CPU = os.environ["KDSL_BENCH_CPU"]
COMPILERS = {"kdsl": os.environ["KDSL"], "baseline": os.environ["KDSL_BASELINE"]}
THREADED = os.environ["OMP_NUM_THREADS"] != "1"
ROUNDS = 8
CLOCK = time.perf_counter if THREADED else time.thread_time  # Other processes disturb it less.
KERNEL = re.compile(r"^kernel (\w+)\((.*?)\)\s*(?:requires|{).*?^}\n", re.M | re.S)
DTYPES = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
TOLERANCES = {"float32": 1e-4, "float64": 1e-9, "complex128": 1e-9}  # Of the largest element.

# Numba reads these as it loads. Its cache does not tell threaded code from serial code.
os.environ["NUMBA_CACHE_DIR"] = str(PEERS / "programs-cache" / f"{CPU}-{THREADED}")
os.environ["NUMBA_THREADING_LAYER"] = "omp"
if CPU != "native":
    os.environ |= {"NUMBA_CPU_NAME": CPU, "NUMBA_CPU_FEATURES": ""}

Parameter = namedtuple("Parameter", "mode name dtype extents")


def parameters_of(signature):
    found = re.findall(r"(?:(out|inout) )?(\w+): (\w)(\d+)(?:\[(.*?)\])?", signature)
    return [
        Parameter(mode, name, np.dtype(DTYPES[kind] + bits), extents.split(", ") if extents else [])
        for mode, name, kind, bits, extents in found
    ]


def aligned(value, dtype):
    value = np.asarray(value, dtype)
    space = np.empty(value.nbytes + 64, np.uint8)
    array = space[-space.ctypes.data % 64 :][: value.nbytes].view(dtype).reshape(value.shape)
    array[...] = value
    return array


def bind(parameters, given):
    """The first value of each parameter, and the sizes in the order that C takes them."""
    values, sizes = [], {}
    for mode, name, dtype, extents in parameters:
        if mode == "out":
            value = np.full([eval(extent, given | sizes) for extent in extents], 99)
        else:
            value = given[name]
        shape = zip(extents, np.shape(value), strict=True)
        sizes |= {extent: n for extent, n in shape if extent.isidentifier()}
        values.append(aligned(value, dtype) if mode or extents else dtype.type(value))
    order = re.findall(r"[A-Z]\w*", " ".join(extent for p in parameters for extent in p.extents))
    return values, [sizes[name] for name in dict.fromkeys(order)]


def to_c(values):
    return [
        value.ctypes.data_as(ctypes.c_void_p)
        if isinstance(value, np.ndarray)
        else np.ctypeslib.as_ctypes_type(value.dtype)(value)
        for value in values
    ]


def kdsl_call(contender, family, kernel, values, sizes):
    """Compiles the kernel without its neighbours, so that timing one program is quick."""
    text = (FOLDER / f"{family}.kdsl").read_text()
    source, library = WORK / f"{kernel}.kdsl", WORK / f"{kernel}-{contender}.so"
    source.write_text(KERNEL.sub(lambda found: found[0] if found[1] == kernel else "", text))
    options = ["--cpu", CPU, "--prefix", "bench_", "-o", library]
    command = [COMPILERS[contender], "build", source, *options]
    # A baseline may be older than a feature that the program uses.
    if subprocess.run(command, check=contender == "kdsl").returncode:
        return None
    function = ctypes.CDLL(library)["bench_" + kernel]
    return functools.partial(function, *to_c(values), *map(ctypes.c_int64, sizes))


@functools.cache
def peer_library(source):
    """Compiles a family's C or ISPC, unless that was done before in the same way."""
    clang = [os.environ["CLANG"], "-O3", f"-march={CPU}", "-mprefer-vector-width=512"]
    clang += ["-ffast-math", "-mno-daz-ftz", "-shared", "-fPIC", *["-fopenmp"] * THREADED]
    ispc = [PEERS / "bin/ispc", "-O3", "--opt=fast-math", "--pic", "--wno-perf"]
    ispc += [f"--target={'host' if CPU == 'native' else 'avx2-i32x8'}"]
    texts = [path.read_text() for path in (source, FOLDER / "peer.h", *FOLDER.glob("tasks.*"))]
    key = hashlib.sha256(repr([clang, ispc, texts]).encode()).hexdigest()[:16]
    library = WORK / f"{source.name}-{key}.so"
    if not library.exists():
        inputs = [source]
        if source.suffix == ".ispc":
            inputs = [library.with_suffix(".o"), FOLDER / "tasks.c"]
            subprocess.run([*ispc, source, "-o", inputs[0]], check=True)
        paths = [f"-L{PEERS}/lib", f"-Wl,-rpath,{PEERS}/lib", "-lm"]
        subprocess.run([*clang, *inputs, *paths, "-o", library], check=True)
    return ctypes.CDLL(library)


def peer_call(contender, family, program, values, sizes):
    """C and ISPC take the sizes first, so that C can declare its arrays with them."""
    if contender == "Numba":
        return functools.partial(program.numba, *values)
    suffix, size_type = {"C": ("c", ctypes.c_int64), "ISPC": ("ispc", ctypes.c_int32)}[contender]
    source = FOLDER / f"{family}.{suffix}"
    if source.exists() and f"void {program.name}(" in source.read_text():
        function = peer_library(source)[program.name]
        function.restype = None
        return functools.partial(function, *map(size_type, sizes), *to_c(values))


def check(who, program, parameters, values, reference):
    for parameter, value, wanted in zip(parameters, values, reference, strict=True):
        if not parameter.mode:
            continue
        if value.dtype.kind in "fc":
            tolerance = program.tolerance or TOLERANCES[value.dtype.name]
            right = abs(value - wanted) <= tolerance * abs(wanted).max()
        else:
            right = value == wanted
        if (wrong := right.size - right.sum()) > program.outliers * right.size:
            sys.exit(f"{who} differs from Numba in {wrong} of {right.size} of `{parameter.name}`")


def measure(family, program, kernels, names):
    """The time of each contender on each of a program's kernels."""
    parameters = parameters_of(next(iter(kernels.values())))
    first, sizes = bind(parameters, program.make_inputs(np.random.default_rng(0)))

    def fresh():
        pairs = zip(parameters, first, strict=True)
        return [aligned(value, p.dtype) if p.mode else value for p, value in pairs]

    reference, calls = fresh(), {}
    program.numba(*reference)
    for name in names:
        make, targets = (kdsl_call, kernels) if name in COMPILERS else (peer_call, [program])
        for target in targets:
            values, kernel = fresh(), target if name in COMPILERS else None
            if call := make(name, family, target, values, sizes):
                who = f"{kernel or program.name} from {name}"
                if status := call():
                    sys.exit(f"{who} fails with status {status}")
                check(who, program, parameters, values, reference)
                calls[name, kernel] = call
    times = race(calls, ROUNDS, CLOCK)
    return {
        kernel: {name: best for (name, own), best in times.items() if own in (kernel, None)}
        for kernel in kernels
    }


def selected(pattern):
    """Each program that the pattern names: its family, its name and its kernels' signatures."""
    for source in sorted(FOLDER.glob("*.kdsl")):
        programs = {}
        for kernel, signature in KERNEL.findall(source.read_text()):
            programs.setdefault(re.sub("_(loops|tensors)$", "", kernel), {})[kernel] = signature
        for name, kernels in programs.items():
            words = f"programs {source.stem} {' '.join(kernels)}"
            if any(word in words for word in pattern.split("|")):
                yield source.stem, name, kernels


def main(output, pattern, names):
    WORK.mkdir(exist_ok=True)
    names = [name for name in PROGRAM_CONTENDERS if not names or name in names.split(",")]
    names = [name for name in names if COMPILERS.get(name, True)]
    rows = []
    for family, name, kernels in selected(pattern):
        program = getattr(importlib.import_module(f"programs.{family}"), name)
        for kernel, times in measure(family, program, kernels, names).items():
            figures = "  ".join(f"{name} {best * 1e6:.0f}" for name, best in times.items())
            print(f"  {kernel:38}{figures} us", flush=True)
            rows.append({"name": kernel, "times": times})
    Path(output).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
