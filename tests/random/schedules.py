#!/usr/bin/env python3
"""Forces random schedules on the kernels of schedules.kdsl, and compares with the interpreter.

Random programs seldom have a product or a long chain of stages. These kernels have little else.
"""

import argparse
import io
import re
import struct
import subprocess
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from harness import ROOT, Harness, add_options, with_length
from run import flags_for
from sample import Sample

SOURCE = Path(__file__).with_suffix(".kdsl")
SIZES = [0, 1, 2, 3, 5, 8, 9, 15, 16, 17, 24, 31, 33, 64, 70, 131]
RUNS = 8  # Of each kernel, with other sizes.
KERNELS, ROOM = 4, 1 << 20  # Of `samples`.
DTYPES = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
PARAMETER = re.compile(r"(\w*out )?(\w+): ([a-z])(\d+)\[(.*?)\]")


def draw_call(signature, rng, given=()):
    """The C arguments, each with its name and whether it is written."""
    names = dict.fromkeys(re.findall(r"\b[A-Z]\b", signature))
    least = dict(re.findall(r"([A-Z]) >= (\d+)", signature))
    sizes = {n: rng.choice(SIZES[: 5 if n == "B" else None]) for n in names} | dict(given)
    sizes = {n: max(size, int(least.get(n, 0))) for n, size in sizes.items()}
    arguments = []
    for role, name, kind, bits, extents in PARAMETER.findall(signature):
        shape = eval(f"[{extents}]", sizes.copy())
        values = rng.integers(-3, 4, shape) + (kind == "c") * 1j * rng.integers(-3, 4, shape)
        values = values if kind == "c" else values.real.astype(int)
        arguments.append((name, bool(role), np.asarray(values).astype(DTYPES[kind] + bits)))
    return arguments + [(name, False, np.array(size, "int64")) for name, size in sizes.items()]


def samples(_, rng, count=KERNELS):
    """A few of the kernels."""
    text = SOURCE.read_text() + SOURCE.with_stem("schedules_more").read_text()
    pattern = re.compile(r"^kernel (\w+)(.*)\n(?:[ \n].*\n)*?}\n", re.M)
    kernels, helpers = list(pattern.finditer(text)), pattern.sub("", text)
    return {
        found[1]: Sample(found[0], partial(draw_call, found[2]), "MNK", ROOM, helpers)
        for found in (kernels[n] for n in rng.choice(len(kernels), count, replace=False))
    }


def blur(rng, arguments):
    """The same arguments with floats that round, so that the order of a sum shows."""
    return [
        (name, out, (a * rng.random(a.shape)).astype(a.dtype) if a.dtype.kind == "f" else a)
        for name, out, a in arguments
    ]


def encode(kernel, arguments):
    """A call, as the runner reads it."""
    fields = (struct.pack("q", out) + with_length(a.tobytes()) for _, out, a in arguments)
    return b"".join([with_length(kernel.encode()), struct.pack("q", len(arguments)), *fields])


def answers(command, calls, repeats, may_fail=False, **how):
    """Yields each call's outputs and any printed text, or else its error, `repeats` times."""
    request = b"".join(encode(*call) for call in calls)
    stream = io.BytesIO(
        subprocess.run(command, input=request, stdout=subprocess.PIPE, check=True, **how).stdout
    )

    def number():
        return struct.unpack("q", stream.read(8))[0]

    for kernel, arguments in calls:
        for _ in range(repeats):
            status, message = number(), stream.read(number())
            assert may_fail or status == 0, f"{kernel}: {message}"
            kept = [np.frombuffer(stream.read(number()), a.dtype) for _, out, a in arguments if out]
            yield message if status else kept + [np.frombuffer(message, "u1")] * bool(message)


def try_seed(harness, seed, rotation):
    """Returns the record of decisions, and what went wrong."""
    library, rng = harness.folder / "kernels.so", np.random.default_rng(seed)
    flags = [*rotation[seed % len(rotation)], "--schedule-seed", str(seed)]
    command = [harness.kdsl, "build", SOURCE, "--verify", "--dump", "decisions", *flags]
    record = subprocess.run([*command, "-o", library], stdout=subprocess.PIPE, check=True).stdout
    kernels = re.findall(r"^kernel (\w+)(.*)", SOURCE.read_text(), re.M)
    calls = [(name, draw_call(signature, rng)) for name, signature in kernels for _ in range(RUNS)]
    wanted = answers([harness.runners / "interpreted", SOURCE, "1"], calls, 1)
    compiled = [*harness.runner, library, *harness.ways]
    exact = answers(compiled, calls, len(harness.ways))
    rounded = answers(
        compiled, [(k, blur(rng, arguments)) for k, arguments in calls], len(harness.ways)
    )
    failures = []
    for (kernel, arguments), right in zip(calls, wanted, strict=True):
        sizes = " ".join(f"{name}={a}" for name, _, a in arguments if name.isupper())
        for fault, runs in [
            ("wrong value", [right, *islice(exact, len(harness.ways))]),
            ("runs differ", list(islice(rounded, len(harness.ways)))),
        ]:
            if not all(all(map(np.array_equal, outputs, runs[0])) for outputs in runs):
                failures.append(f"FAIL {kernel} {sizes} [{' '.join(flags)}] {fault}")
    return record.decode(), failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, cross=False)
    parser.add_argument("--seed", type=int, default=1, help="the first schedule")
    parser.add_argument("--count", type=int, default=7, help="how many schedules")
    options = parser.parse_args()
    tables = (ROOT / "compiler/schedule/knobs.def").read_text().split("// A GPU.")
    knobs = set(re.findall(r'^\w+\(\w+, "(.*?)"', tables[options.device == "cuda"], re.M))
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        harness = Harness(options, folder)
        for seed in range(options.seed, options.seed + options.count):
            try:
                record, failures = try_seed(harness, seed, flags_for(options))
            except subprocess.CalledProcessError as error:
                record, failures = "", [f"FAIL seed {seed}: {error}"]
            knobs -= set(re.findall(r"^  \S+ ([a-z-]+)", record, re.M))
            failed += bool(failures)
            for line in failures:
                print(line, flush=True)
    print(f"never decided: {' '.join(sorted(knobs)) or 'nothing'}")
    print(f"{options.count - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
