#!/usr/bin/env python3
"""Random products of narrow integers, in blocks with scales or not, agree with the interpreter.

Each draws a layout, a way to decode each operand and a block's size. Half of the inputs are at the
ends of their range, where an instruction would saturate.
"""

import random
import re
import subprocess
import sys
from functools import partial

import numpy as np
from sample import Sample, source_of
from seeds import compare, scalars, try_seeds

KERNELS = 5
# The axes are T rows, N groups of L columns, B blocks, and J words of K elements.
WEIGHTS = ["NLBJK", "NLBJK", "NBJLK", "NBJLK", "BJKNL", "BNLJK", "NLBKJ"]
INPUTS = ["TBJK", "TBJK", "TBJK", "BJK", "BJK", "BJKT", "TBKJ", "NLBJK"]
BLOCKS = [(8, 4), (4, 4), (1, 32), (2, 16), (2, 4), (3, 8), (6, 2), (5, 3), (1, "K"), ("J", 4)]
DECODINGS = {
    "i8": ["{}", "{}", "{}", "({} >> 4)", "({} >> 1)", "({} & 15)", "clip({}, -127, 127)"],
    "u8": ["{}", "({} - 128)", "(({} & 15) - 8)", "(({} >> 4) - 8)", "({} & 127)", "({} % 16)"],
    "i16": ["{}", "({} & 255)"],
}
DECODINGS["i8"] += ["(({} << 4).astype(i8) >> 4)", "{}.astype(u8)", "({} + 3)", "({} // 16)"]
DECODINGS["u8"] += ["((({} >> 2) & 3) - 1)", "(({0} & 15) | (({0} >> 7) << 4))", "{}.view(i8)"]
DECODINGS["u8"] += [
    "((({} & 15) ^ 8) - 8)",
    "(({} >> 1) + 100)",
    "table[{} & 15]",
    "(7 - ({} & 7))",
]
# Each is exact in any order.
SCALINGS = [
    ("i32", "i32", "{} * d * xd"),
    ("f32", "f64", "{}.astype(f64) * d * xd"),
    ("f32", "f32", "({} % 1021) * d * xd"),
    ("f16", "f32", "({} % 509) * (d * xd) + d"),
]
ARM = ["neoverse-n1", "neoverse-v1"]
SIZES = {"T": [0, 1, 2, 5, 9, 14], "N": [0, 1, 3, 8, 21, 35], "B": [0, 1, 2, 9, 33]}
SIZES |= {"J": [0, 1, 5, 18], "K": [0, 3, 16, 37, 130]}


def aligned(name, axes, order):
    """The tensor with its axes in this order, and 1 for those that it lacks."""
    turn = ", ".join(str(axes.index(axis)) for axis in order if axis in axes)
    index = ", ".join(":" if axis in axes else "None" for axis in order)
    return f"{name}.transpose({turn})[{index}]"


def draw_product(rng, dtypes):
    w, x = (rng.choice(DECODINGS[dtypes[name]]).format(name * 2) for name in "wx")
    form = rng.randrange(7) if dtypes["w"] == "u8" else rng.randrange(3, 9)
    if form == 3:
        return f"({w} - zero[..., None, None]) * {x}"
    if form == 0:
        return f"((ww & 15) - 8) * {x} + ((ww >> 4) - 8) * {x}[..., ::-1, :]"
    if form == 1:
        return f"(concatenate([ww & 15, ww >> 4], axis=-1) - 8) * concatenate([{x}, xx], axis=-1)"
    if form == 2:
        return f"((ww >> (arange(ww.shape[4])[:, None] % 4 * 2)) & 3) * {x}"
    return rng.choice([f"{w} * {x}", f"{x} * {w}"])


def draw_kernel(rng, name):
    """Returns the text, and each parameter's name, dtype and extents."""
    w, x = rng.choice(WEIGHTS), rng.choice(INPUTS)
    extents = dict(zip("JK", rng.choice(BLOCKS), strict=True))
    extents |= {"L": rng.choice([1, 1, 1, 16, 16, 8, 5]), "B": rng.choice(["B", "B", 3, 18])}
    dtypes = {each: rng.choice(["i8", "i8", "u8", "u8", "u8", "i16"]) for each in "wx"}
    scale, result, scaling = rng.choice(SCALINGS)
    total = f"sum({draw_product(rng, dtypes)}, axis=(4, 5), dtype=i32)"
    if rng.random() < 0.75:
        total = f"sum({scaling.format(total)}, axis=3, dtype={result})"
    else:
        total, result = total.replace("(4, 5)", "(3, 4, 5)"), "i32"
    scales = [re.sub("[JK]", "", axes) for axes in (w, x)]
    tensors = [("w", dtypes["w"], w), ("x", dtypes["x"], x), ("s", "i8", scales[0])]
    tensors += [("xs", "f32" if scale == "f16" else scale, scales[1]), ("table", "i8", [16])]
    tensors += [("y", result, "TNL" if "T" in x else "NL")]
    tensors = [(n, dtype, [extents.get(a, a) for a in axes]) for n, dtype, axes in tensors]
    signature = ", ".join(f"{'out ' * (n == 'y')}{n}: {t}{shape}" for n, t, shape in tensors)
    lines = [
        f"kernel {name}({signature}) {{".replace("'", ""),
        f"let ww = {aligned('w', w, 'TNLBJK')}",
        f"let xx = {aligned('x', x, 'TNLBJK')}",
        f"let zero = {aligned('s', scales[0], 'TNLB')}",
        f"let d = zero.astype({scale})",
        f"let xd = {aligned('xs', scales[1], 'TNLB')}",
        f"y = {total}{'' if 'T' in x else '[0]'}",
    ]
    return "\n    ".join(lines) + "\n}\n", tensors


def draw_call(tensors, rng, given=()):
    names = dict.fromkeys(e for _, _, shape in tensors for e in shape if isinstance(e, str))
    sizes = {name: rng.choice(SIZES[name]) for name in names} | dict(given)
    arguments = []
    for name, dtype, extents in tensors:
        shape, dtype = [sizes.get(e, e) for e in extents], f"{dtype[0]}{int(dtype[1:]) // 8}"
        values = rng.integers(-2, 3, shape)
        if name in ("w", "x", "table"):
            ends = np.iinfo(dtype).min, np.iinfo(dtype).max
            values = rng.integers(*ends, shape, endpoint=True)
            values = np.full(shape, rng.choice(ends)) if rng.random() < 0.5 else values
        arguments.append((name, name == "y", values.astype(dtype)))
    return arguments + [(name, False, np.array(size, "i8")) for name, size in sizes.items()]


def samples(seed, _, count=KERNELS):
    kernels = {f"k{n}": draw_kernel(random.Random(seed * 99 + n), f"k{n}") for n in range(count)}
    return {
        name: Sample(text, partial(draw_call, tensors), "".join(SIZES))
        for name, (text, tensors) in kernels.items()
    }


def try_seed(harness, seed, flags):
    """Returns how many kernels have a dot instruction, and what went wrong."""
    rng = np.random.default_rng(seed)
    kernels = samples(seed, rng)
    source = harness.folder / "quantized.kdsl"
    source.write_text(source_of(kernels))
    if flags == ("--target", "aarch64-linux-gnu"):
        flags = (*flags, "--cpu", ARM[seed % 2])
    flags = (*flags, *("--schedule-seed", str(seed)) * (seed % 3 == 0))
    done, command = harness.build(source, flags)
    if done.returncode:
        return 0, [f"FAIL seed {seed}: {done.stderr.decode()[-2000:]}"]
    asked = subprocess.run(
        [harness.kdsl, "check", source, "--remarks", *flags], capture_output=True
    )
    dots = len(set(re.findall(rb":(\d+):\d+: remark: products are summed", asked.stderr)))
    calls = [(name, kernel.call(rng)) for name, kernel in kernels.items() for _ in range(8)]
    failures = {}
    for name, arguments, _, _ in compare(harness, source, command, calls)[1]:
        failures[name] = f"FAIL seed {seed} {scalars(arguments)} {flags}\n{kernels[name].text}"
    return dots, list(failures.values())


if __name__ == "__main__":
    failed, dots = try_seeds(__doc__, try_seed, KERNELS, "have dot instructions")
    sys.exit(bool(failed or not dots))
