#!/usr/bin/env python3
"""Tests the compiler on random programs, against NumPy. See docs/random-programs.md."""

import argparse
import itertools
import math
import os
import platform
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

# One program is one core's work.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import layouts
import numpy as np
from dtypes import to_bytes
from generator import generate, smaller_runs
from harness import ASSEMBLE, CUDA, INTERPRETER, STRIDED, WORK, Case, Harness, add_options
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


def flags_for(options):
    """Those that the other generators take in turn."""
    if options.device == "cuda":
        return [(CUDA,), (CUDA, STRICT), (CUDA,), (CUDA, "-O0"), (CUDA,)]
    return [("--target", options.target)] if options.target else native_flags()


def usual_gpu_flags(batch):
    at_random = ("--schedule-seed", str(batch + 1))
    rotation = [(), at_random, (STRICT,), (), at_random, ("-O0",), (), (STRIDED,)]
    return rotation[batch % len(rotation)]


def gpu_flags(batch, options):
    """A batch is compiled once, since the same front end is tested on the CPU."""
    flags, at_random = usual_gpu_flags(batch), ("--schedule-seed", str(batch + 1))
    if options.flags is not None or options.schedules or options.strided:
        flags = (options.flags or "").split() + [*at_random] * options.schedules
        flags += [STRIDED] * options.strided
    assembles = options.assemble and batch % options.assemble == 0
    return (CUDA, *flags, *[ASSEMBLE] * assembles)


def configurations(batch, options):
    """Each batch is interpreted, compiled under the next flags, and has its work counted.

    One in six is also compiled at -O0, and every other one with a random schedule.
    """
    at_random = ("--schedule-seed", str(batch + 1))
    if options.device == "cuda":
        return [gpu_flags(batch, options)]
    if options.target:
        flags = [(), at_random, (STRICT,), ("-O0",)][batch % 4]
        flags = flags if options.flags is None else options.flags.split()
        return [("--target", options.target, *flags, *[STRIDED] * options.strided)]
    rotation = native_flags()
    flags = rotation[batch % len(rotation)]
    if options.flags is not None:
        flags = tuple(options.flags.split()) or ("--cpu", "native")
    if options.strided:
        return [(STRIDED, *INTERPRETER), (STRIDED, *flags, *at_random * options.schedules)]
    if options.schedules:
        return [(*flags, *at_random)]
    if options.flags is not None:
        return [flags]
    others = [(*flags, "-O0")] * (batch % 6 == 0) + [(*flags, *at_random)] * (batch % 2)
    return [INTERPRETER, flags, *others, WORK]


def make_cases(seed, strict, on_gpu=False):
    """The first program of this seed whose branches and indices do not hang on a rounding.

    Compiling costs far more than running, so it also runs with smaller sizes.
    """
    for attempt in itertools.count():
        with suppress(UndecidedError):
            cases = [Case.of(generate(seed * 100 + attempt, strict, on_gpu))]
            break
    for program in smaller_runs(cases[0].program):
        with suppress(UndecidedError):
            cases.append(Case.of(program))
    return cases


def tally(kernels):
    counts = Counter(programs=len(kernels))
    for case in itertools.chain(*kernels):
        counts["cases"] += 1
        counts["refused"] += case.outputs is None
        for expected in (case.outputs or {}).values():
            is_open = expected.open()
            unknown = expected.unknown() if expected.low.dtype.kind in "fc" else is_open
            counts["elements"] += is_open.size
            counts["exact"] += int(np.sum(~is_open))
            counts["unknown"] += int(np.sum(unknown))
    return counts


def test_batch(harness, options, seeds):
    """Returns the counts, and a report on each program that failed."""
    if time.time() > options.deadline:
        return Counter(), []
    flags = configurations(seeds[0] // BATCH, options)
    strict = any(STRICT in each for each in flags)
    kernels = [make_cases(seed, strict, harness.on_gpu) for seed in seeds]
    failures = harness.test(kernels, flags)
    reports = []
    for number, failure in sorted(failures.items()):
        reports.append(f"FAIL seed {seeds[number]} [{' '.join(failure.flags)}] {failure.kind}")
        # Shrinking is slow, and one fault often fails many programs.
        if options.shrink and len(reports) == 1:
            folder = options.build / f"tests/random/failures/{seeds[number]}"
            reports[0] += save(folder, shrink(harness, failure), options.simulate)
    return tally(kernels), reports


def save(folder, failure, simulate):
    """Writes a failing program and its arguments to a folder, and describes them."""
    program = failure.program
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
    words += [*(flag for flag in failure.flags if flag != STRIDED), *["--simulate"] * simulate]
    command = " ".join(["kdsl run case.kdsl", *words])
    source = layouts.declare(program.source()) if STRIDED in failure.flags else program.source()
    text = f"# {command}\n{with_helpers(source)}"
    (folder / "case.kdsl").write_text(text)
    return f"\n{failure.detail}\n{text}# Saved in {folder}\n"


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--seed", type=int, default=0, help="the first program")
    parser.add_argument("--count", type=int, default=200, help="how many programs")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start none after this")
    parser.add_argument("--jobs", type=int, default=1, help="how many batches at once")
    parser.add_argument(
        "--no-shrink", dest="shrink", action="store_false", help="only list failures"
    )
    parser.add_argument("--flags", help="use only these: --flags='-O0', --flags=--interpret")
    parser.add_argument("--schedules", action="store_true", help="use only random schedules")
    parser.add_argument("--strided", action="store_true", help="give the tensors random strides")
    parser.add_argument(
        "--assemble", type=int, default=0, metavar="N", help="give ptxas one batch in N"
    )
    options = parser.parse_args()
    options.build = options.build.resolve()
    options.deadline = time.time() + options.seconds
    return options


def main():
    options = parse_options()
    seeds = range(options.seed, options.seed + options.count)
    batches = [list(batch) for _, batch in itertools.groupby(seeds, lambda seed: seed // BATCH)]
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(options.jobs) as pool:
        harness = Harness(options, folder)
        for batch_counts, reports in pool.map(partial(test_batch, harness, options), batches):
            counts += batch_counts + Counter(failed=len(reports))
            for text in reports:
                print(text, flush=True)
    exact, unknown = (counts[name] / max(counts["elements"], 1) for name in ("exact", "unknown"))
    print(
        f"{counts['programs']} programs in {counts['cases']} cases, {counts['refused']} to refuse"
    )
    print(f"{counts['elements']} output elements: {exact:.1%} exact, {unknown:.1%} unconstrained")
    print(f"{counts['programs'] - counts['failed']} passed, {counts['failed']} failed")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
