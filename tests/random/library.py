"""Kernels that call the library's functions, and use the constructs that other generators lack.

A kernel passes its matrices through a few exact steps, and then gives them to any one function.
Inputs are small whole numbers. A function that rounds comes last, and has a tolerance which only
a wrong element can exceed: tests/accuracy and tests/functions hold it to its bound.
"""

import random
from functools import partial
from pathlib import Path

import numpy as np
from library_forms import EXACT, INTEGER, ROUNDING, STATEMENTS, STEPS
from loops import expand
from sample import Sample

KERNELS = 10  # In a file.
SIZES = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 64, 70]
ROOM = 1 << 14
TOLERANCES = {"f32": 1e-4, "f64": 1e-10}
HELPERS = f'import "{Path(__file__).with_suffix(".kdsl")}"\n'
# Each last step, with the dtypes that it takes.
FORMS = {
    **dict.fromkeys([*STEPS, *EXACT, *STATEMENTS], ("i32", "i64", "f32", "f64")),
    **dict.fromkeys(INTEGER, ("i32", "i64")),
    **dict.fromkeys(ROUNDING, tuple(TOLERANCES)),
}


def draw_call(dtype, rng, given=()):
    sizes = {"M": rng.choice(SIZES), "N": rng.choice(SIZES)} | dict(given)
    m, n = sizes.values()
    dtype = f"{dtype[0]}{int(dtype[1:]) // 8}"
    shapes = {"x": (m, n), "z": (m, n), "w": (n,)}
    return [
        *(
            (name, False, rng.integers(-3, 4, shape).astype(dtype))
            for name, shape in shapes.items()
        ),
        ("y", True, np.zeros(4 * m * n + 8)),
        ("count", True, np.array(0, "int64")),
        *((name, False, np.array(size, "int64")) for name, size in sizes.items()),
    ]


def write(rng, name, form):
    dtype = rng.choice(FORMS[form])
    lines = ["var a = x", "var b = z", "let u = w"]
    for step in rng.sample(STEPS, rng.choice([0, 0, 1, 2])):
        lines.append(f"{rng.choice('aab')} = clip(({step}).astype(TYPE), -3, 3)")
    lines += form.split("; ") if form in STATEMENTS else []
    lines += [f"let r = ravel({'a' if form in STATEMENTS else form})", "count = len(r)"]
    lines += ["let n = minimum(len(r), len(y))", "y[:n] = r[:n].astype(f64)"]
    text = (
        f"kernel {name}[M, N](x: TYPE[M, N], z: TYPE[M, N], w: TYPE[N], "
        "inout y: f64[4 * M * N + 8], inout count: i64[]) requires M > 0, N > 0 {\n"
    ) + "".join(f"    {line}\n" for line in lines)
    text = expand(rng, text).replace("TYPE", dtype) + "}\n"
    tolerance = TOLERANCES[dtype] if form in ROUNDING else 0
    return Sample(text, partial(draw_call, dtype), "MN", ROOM, HELPERS, tolerance=tolerance)


def samples(seed, _, count=KERNELS):
    rng = random.Random(seed)
    return {f"k{n}": write(rng, f"k{n}", f) for n, f in enumerate(rng.sample([*FORMS], count))}
