#!/usr/bin/env python3
"""Tests the compiler on random programs, against NumPy. docs/testing.md gives the method."""

import argparse
import itertools
import os
import platform
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

# One program is one core's work.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from dtypes import to_bytes
from generator import generate
from harness import AARCH64, INTERPRETER, ROOT, Case, Harness
from program import with_helpers
from ranges import UndecidedError
from shrink import shrink

BATCH = 20  # Programs in a file. Those of a batch share their flags.
STRICT = "--strict-fp"

np.seterr(all="ignore")  # Overflow and NaN are results like any other.


def native_flags():
    rotation = [
        ("--cpu", "native"),
        *(("--vector-bits", str(bits)) for bits in (128, 256, 512)),
        (STRICT,),
    ]
    if platform.machine() != "x86_64":
        return rotation
    has_v3 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    return [*rotation, ("--cpu", "x86-64"), ("--cpu", "x86-64-v3" if has_v3 else "x86-64-v2")]


def configurations(batch, options):
    """Each batch is interpreted, and compiled under the next flags; one in six also at -O0."""
    if options.aarch64:
        return [(*AARCH64, *[(), (), (STRICT,), ("-O0",)][batch % 4])]
    rotation = native_flags()
    flags = rotation[batch % len(rotation)]
    if options.flags is not None:
        return [tuple(options.flags.split()) or ("--cpu", "native")]
    return [INTERPRETER, flags] + [(*flags, "-O0")] * (batch % 6 == 0)


def make_case(seed, strict):
    """The first program of this seed whose branches and indices do not hang on a rounding."""
    for attempt in itertools.count():
        try:
            return Case.of(generate(seed * 100 + attempt, strict))
        except UndecidedError:
            continue


def tally(cases):
    counts = Counter(programs=len(cases))
    for case in cases:
        counts["refused"] += case.outputs is None
        for expected in (case.outputs or {}).values():
            is_open = expected.open()
            unknown = expected.unknown() if expected.low.dtype.kind in "fc" else is_open
            counts["elements"] += is_open.size
            counts["exact"] += int(np.sum(~is_open))
            counts["unknown"] += int(np.sum(unknown))
    return counts


def test_batch(harness, options, seeds):
    """Returns the counts, and the seed and failure of each program that failed."""
    flags = configurations(seeds[0] // BATCH, options)
    cases = [make_case(seed, STRICT in flags[-1]) for seed in seeds]
    failures = harness.test(cases, flags)
    return tally(cases), [(seeds[number], failures[number]) for number in sorted(failures)]


def report(harness, options, seed, failure):
    """Shrinks a failing program, prints it, and saves it with its arguments."""
    strict = STRICT in configurations(seed // BATCH, options)[-1]
    program, failure = shrink(harness, make_case(seed, strict).program, failure)
    folder = options.build / f"tests/random/failures/{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    words = []
    for parameter, value in program.arguments():
        if parameter.role == "scalar":
            words.append(f"{parameter.name}={value.low}")
        elif parameter.role != "out":
            bits = (
                np.frombuffer(to_bytes(value.low, "bf16"), "u2")
                if value.dtype == "bf16"
                else value.low
            )
            np.save(folder / parameter.name, bits.reshape(value.low.shape))
            words.append(f"{parameter.name}={parameter.name}.npy")
    command = " ".join(["kdsl run case.kdsl", *words, *failure.flags])
    text = f"# {command}\n{with_helpers(program.source())}"
    (folder / "case.kdsl").write_text(text)
    print(f"{failure.detail}\n{text}# Saved in {folder}\n", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--seed", type=int, default=0, help="the first program")
    parser.add_argument("--count", type=int, default=200, help="how many programs")
    parser.add_argument("--jobs", type=int, default=1, help="how many batches at once")
    parser.add_argument("--shrink", type=int, default=3, help="how many failures to shrink")
    parser.add_argument("--flags", help="use only these: --flags='-O0', --flags=--interpret")
    parser.add_argument("--aarch64", action="store_true", help="cross-compile, and run under qemu")
    options = parser.parse_args()
    options.build = options.build.resolve()
    return options


def main():
    options = parse_options()
    seeds = range(options.seed, options.seed + options.count)
    batches = [list(batch) for _, batch in itertools.groupby(seeds, lambda seed: seed // BATCH)]
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(options.jobs) as pool:
        harness = Harness(options.build, Path(folder))
        if options.aarch64:
            harness.prepare_aarch64()
        for batch_counts, failures in pool.map(partial(test_batch, harness, options), batches):
            counts += batch_counts
            for seed, failure in failures:
                counts["failed"] += 1
                print(f"FAIL seed {seed} [{' '.join(failure.flags)}] {failure.kind}", flush=True)
                if counts["failed"] <= options.shrink:
                    report(harness, options, seed, failure)
    exact, unknown = (counts[name] / max(counts["elements"], 1) for name in ("exact", "unknown"))
    print(f"{counts['programs']} programs, of which {counts['refused']} must be refused")
    print(f"{counts['elements']} output elements: {exact:.1%} exact, {unknown:.1%} unconstrained")
    print(f"{counts['programs'] - counts['failed']} passed, {counts['failed']} failed")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
