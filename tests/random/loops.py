#!/usr/bin/env python3
"""Runs random chains of everyday loops on shared tensors, and compares with the interpreter.

Each link is one of the shapes in loop_shapes.py. Every number is a small integer, so any order of a
sum is exact: the results must be equal, and so must the messages of errors.
"""

import random
import re
import sys
from functools import partial

import numpy as np
from loop_shapes import PARTS, SHAPES
from sample import Sample, source_of
from seeds import compare, try_seeds

KERNELS, CALLS = 10, 6  # In a file, and of each.
DTYPES = {"i32": "int32", "i64": "int64", "f32": "float32", "f64": "float64"}
SIZES = {
    "N": [0, 1, 2, 7, 8, 9, 15, 17, 24, 31, 32, 33, 40, 65, 70, 131, 600, 2500],
    "M": [0, 1, 3, 5, 9, 17, 33],
    "K": [1, 2, 3, 3, 4, 6, 9, 17, 33],
    "B": [1, 2, 7, 16, 40, 300],
}
MOST_WORK = 20_000  # Elements in a tensor. It also keeps every sum exact in f32.
INPUTS = {"x": "N", "field": "M, N", "pixels": "N, K", "taps": "K", "table": "B"}
# Storage by its shape. The second of a pair lets a link read what an earlier one wrote.
OUTPUTS = {"a": "N", "b": "N", "g": "M, N", "h": "M, N", "p": "N, K", "bins": "B", "total": ""}


def expand(rng, text):
    """Settles each `$PART`, and each `{{one|another}}` from the inside out."""
    choice = re.compile(r"\{\{((?:(?!\{\{).)*?)\}\}", re.S)
    while "$" in text or "{{" in text:
        text = re.sub(r"\$([A-Z]+)", lambda found: rng.choice(PARTS[found[1]]), text)
        text = choice.sub(lambda found: rng.choice(found[1].split("|")), text)
    return text


def write_kernel(rng, name, dtype):
    lines, grown = [], set()
    for shape in rng.sample(list(SHAPES), rng.choice([1, 2, 2, 3])):
        link = expand(rng, SHAPES[shape].strip()).replace("TYPE", dtype)
        if rng.random() < 0.5:
            swaps = dict(zip("abgh", "bahg", strict=True))
            link = re.sub(r"\b[abgh]\b", lambda found, swaps=swaps: swaps[found[0]], link)
        # What an earlier link may have made large is made small before this one uses it.
        used = set(re.findall(r"\w+", link)) & OUTPUTS.keys()
        lines += [f"{tensor} = {tensor} % 7 - 3" for tensor in sorted(used & grown)]
        stored = set(re.findall(r"(\w+)(?:\[[^=\n]*\])? [-+]?= ", link))
        grown = grown - used | stored
        lines += [f"# {shape}", link]
    parameters = [f"{tensor}: {dtype}[{shape}]" for tensor, shape in INPUTS.items()]
    parameters += [f"inout {tensor}: {dtype}[{shape}]" for tensor, shape in OUTPUTS.items()]
    parameters += ["inout places: i32[N]", "ids: i32[N]", "keys: u8[N]", "starts: i32[M + 1]"]
    head = f"kernel {name}[{', '.join(SIZES)}]({', '.join(parameters)}) requires K > 0, B > 0 {{"
    return "\n".join([head, *lines, "}\n"])


def draw_call(dtype, rng, given=()):
    """One call in five has a few indices out of bounds."""
    sizes = {name: rng.choice(choices) for name, choices in SIZES.items()} | dict(given)
    for name in "MK":
        sizes[name] = min(sizes[name], MOST_WORK // max(sizes["N"], 1))
    n, m, _, b = sizes.values()

    def tensor(shape):
        return np.array(rng.integers(-3, 4, eval(f"[{shape}]", sizes.copy())), DTYPES[dtype])

    # Indices that are few and repeat make lanes conflict.
    ids = rng.integers(0, rng.choice([b, b, min(b, 2)]), n).astype("int32")
    starts = np.sort(rng.integers(0, n + 1, m + 1)).astype("int32")
    if n and rng.random() < 0.2:
        ids[rng.integers(0, n, 2)] = rng.choice([-1, b, b + 5, 1 << 30], 2)
    elif rng.random() < 0.1:
        starts[rng.integers(m + 1) :] += n
    return [
        *((name, False, tensor(shape)) for name, shape in INPUTS.items()),
        *((name, True, tensor(shape)) for name, shape in OUTPUTS.items()),
        ("places", True, np.zeros(n, "int32")),
        ("ids", False, ids),
        ("keys", False, rng.integers(0, min(b, 256), n).astype("uint8")),
        ("starts", False, starts),
        *((name, False, np.array(size, "int64")) for name, size in sizes.items()),
    ]


def difference(arguments, run, right):
    if isinstance(run, bytes) or isinstance(right, bytes):
        return " is not ".join(repr(r) if isinstance(r, bytes) else "success" for r in (run, right))
    names = [name for name, written, _ in arguments if written]
    name, got, wanted = next(t for t in zip(names, run, right, strict=True) if any(t[1] != t[2]))
    at = np.argmax(got != wanted)
    return f"element {at} of `{name}` is {got[at]}, not {wanted[at]}"


def first_unbuilt(harness, source, texts, flags):
    """The first kernel that fails to compile in a file of its own."""
    for text in texts:
        source.write_text(text)
        if harness.build(source, flags)[0].returncode:
            return text
    return ""


def samples(seed, _, count=KERNELS):
    rng = random.Random(seed)
    dtypes = {f"k{n}": rng.choice(list(DTYPES)) for n in range(count)}
    return {
        name: Sample(write_kernel(rng, name, dtype), partial(draw_call, dtype), "NMKB")
        for name, dtype in dtypes.items()
    }


def try_seed(harness, seed, flags):
    """Returns how many calls failed a check, and what went wrong."""
    rng = np.random.default_rng(seed)
    kernels = samples(seed, rng)
    texts = {name: kernel.text for name, kernel in kernels.items()}
    source = harness.folder / "loops.kdsl"
    source.write_text(source_of(kernels))
    flags += ("--schedule-seed", str(seed + 1)) * (seed % 3 == 0)
    done, command = harness.build(source, flags)
    if done.returncode:
        head = f"FAIL seed {seed} [{' '.join(flags)}]: {done.stderr.decode()[-2000:]}"
        return 0, [head + first_unbuilt(harness, source, texts.values(), flags)]
    calls = [(name, kernel.call(rng)) for name, kernel in kernels.items() for _ in range(CALLS)]
    refused, differing = compare(harness, source, command, calls)
    failures = {}
    for name, arguments, run, right in differing:
        sizes = " ".join(f"{size}={n}" for size, _, n in arguments if size in SIZES)
        head = f"FAIL seed {seed} {sizes} [{' '.join(flags)}]"
        failures[name] = f"{head}: {difference(arguments, run, right)}\n{texts[name]}"
    return refused, list(failures.values())


if __name__ == "__main__":
    failed, _ = try_seeds(__doc__, try_seed, KERNELS, "calls failed a check")
    sys.exit(bool(failed))
