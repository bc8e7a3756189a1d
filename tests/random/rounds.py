"""One round of a soak: a file from one generator, under options that its number draws."""

import argparse
import platform
import random
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import run  # First, since it sets NumPy up.

# isort: split
import edges
import flow
import formatting
import gangs
import gradients
import library
import loops
import nests
import numpy as np
import quantized
import schedules
import updates
from harness import CUDA, INTERPRETER, STRIDED, WORK, Case, Harness
from ranges import UndecidedError
from shrink import shrink
from thresholds import guards_of
from trials import FORCED, THRESHOLDS, Trial

LEVELS = {"x86-64": "sse2", "x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}
QUICK = "--quick"
THREADS = [1, 1, 2, 2, 3, 4, 5, 8]


@cache
def cpus():
    """Those whose code this machine runs."""
    features = Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else []
    return ["native", "native", *(level for level, needs in LEVELS.items() if needs in features)]


def draw_flags(rng, on_gpu):
    """`strided` tensors, and LLVM's full effort, each triple a round's time, and so are rare."""

    def sometimes(probability, *flags):
        return flags * (rng.random() < probability)

    width = sometimes(0.4, "--vector-bits", str(rng.choice([128, 256, 512])))
    return (
        *((CUDA,) if on_gpu else ("--cpu", rng.choice(cpus()), *width)),
        *sometimes(0.12, "-O0"),
        *sometimes(0.2, run.STRICT),
        *sometimes(0.45, "--schedule-seed", str(rng.randrange(1, 1 << 30))),
        *sometimes(0.4, "--miniature"),
        *sometimes(0.05, "--remarks"),
        *sometimes(0.05, STRIDED),
        *sometimes(0.9, QUICK),
    )


class Outcome(NamedTuple):
    generator: str
    counts: Counter
    report: str  # Empty if all went well.


class Soaking(Harness):
    """Also calls the oracle's programs at thresholds below their own sizes."""

    rng, counts = None, None

    def build(self, path, flags):
        return super().build(path, flags if flags == INTERPRETER else (*flags, "--dump=schedule"))

    def calls(self, batch, built):
        calls = super().calls(batch, built)
        for name, guards in guards_of(built.stdout, self.ways[-1]).items() if built else ():
            number = int(name[1:])
            program = batch[number][0].program
            most = program.sizes

            def fits(sizes, most=most):
                return all(size <= most[name] for name, size in sizes.items())

            free = sorted(set(most) - program.constants)
            sides = guards.sides(self.rng, most, free, fits, THRESHOLDS - 1)
            self.counts["thresholds"] += len(sides) // 2
            for sizes in sides:
                with suppress(UndecidedError):
                    calls.append((number, Case.of(replace(program, sizes=sizes))))
        self.counts["calls"] += len(calls)
        return calls


class Round:
    def __init__(self, options, number):
        self.rng = rng = random.Random(f"{options.seed}/{number}")
        names = options.only or list(GENERATORS)
        (self.generator,) = rng.choices(names, [GENERATORS[name].weight for name in names])
        device = rng.choices(["cpu", "cuda"], [7, 1])[0]
        self.on_gpu = (options.device or device) == "cuda"
        self.seed, self.flags = rng.randrange(1000, 1 << 40), draw_flags(rng, self.on_gpu)
        if options.flags is not None:
            self.flags = (*[CUDA] * self.on_gpu, *options.flags.split())
        self.threads = [str(n) for n in rng.sample(THREADS, 2)]
        self.gpu = {"SM": rng.choice("89") + "0", "BACKWARDS": rng.choice(["", "1"])}
        self.options, self.counts = options, Counter(programs=GENERATORS[self.generator].programs)
        self.saved = options.build / f"soak/{options.name}/{number}"

    def harness(self, folder, kind=Harness):
        device = "cuda" if self.on_gpu else "cpu"
        given = argparse.Namespace(build=self.options.build, device=device, simulate=self.on_gpu)
        harness = kind(given, folder)
        if self.on_gpu:
            harness.runner[1:1] = self.environment()
        else:
            harness.ways = self.threads
        return harness

    def environment(self):
        return [f"KDSL_SIMULATE_{name}={value}" for name, value in self.gpu.items() if value]

    def programs(self, folder):
        seeds = range(self.seed, self.seed + self.counts["programs"])
        kernels = [run.make_cases(seed, run.STRICT in self.flags, self.on_gpu) for seed in seeds]
        others = [each for each in (INTERPRETER, WORK) if self.rng.random() < 0.1]
        harness = self.harness(folder, Soaking)
        harness.rng, harness.counts = self.rng, self.counts
        if not (failures := harness.test(kernels, [self.flags, *others])):
            return ""
        failure = min(failures.values(), key=lambda each: len(each.program.source()))
        failure = shrink(self.harness(folder), failure)
        return failure.kind + run.save(self.saved, failure, self.on_gpu)

    def samples(self, folder, module):
        rng = np.random.default_rng(self.seed)
        samples = module.samples(self.seed, rng, self.counts["programs"])
        if module is gangs and not self.on_gpu and self.rng.random() < 0.7:
            self.flags += (FORCED,)
        if module is schedules and not self.on_gpu and self.rng.random() < 0.3:
            self.flags += ("--fast-bf16",)  # Its numbers are never subnormal.
        trial = Trial(self.harness(folder), self.flags)
        fault = trial.run(samples, self.rng, rng)
        self.counts += trial.counts
        if not fault:
            return ""
        fault = trial.shrink(fault, samples)
        self.saved.mkdir(parents=True, exist_ok=True)
        words = trial.write({fault.name: fault.sample}, self.saved)
        words += ["--simulate"] * self.on_gpu
        for name, _, value in fault.arguments or ():
            if re.search(rf"(?<!\bout )\b{name}: \w+\[", fault.sample.text):
                np.save(self.saved / name, value)
                words.append(f"{name}={name}.npy")
            elif not re.search(rf"\bout {name}:", fault.sample.text):
                words.append(f"{name}={value}")
        command = shlex.join(["kdsl", "run" if fault.arguments else "build", "case.kdsl", *words])
        # The command comes last, so that the lines keep their numbers.
        text = f"{(self.saved / 'case.kdsl').read_text()}# {command}\n"
        (self.saved / "case.kdsl").write_text(text)
        return f"{fault.kind}\n{fault.detail}\n{text.lstrip()}# Saved in {self.saved}\n"

    def formatting(self, folder):
        sources = dict(formatting.random_programs(range(self.seed, self.seed + run.BATCH)))
        self.counts["programs"] = len(sources)
        return "\n".join(formatting.test(self.harness(folder).kdsl, folder, sources, self.seed))

    def script(self, _, where):
        """For a generator that compiles nothing, and so has no options to cross."""
        build = self.options.build
        command = [sys.executable, Path(__file__).with_name(f"{self.generator}.py")]
        command += [where, build if where == "--build" else build / "compiler/kdsl"]
        command += [f"--seed={self.seed}", f"--count={self.counts['programs']}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return (done.stdout + done.stderr) * bool(done.returncode)

    def play(self):
        start = cpu_seconds()
        with tempfile.TemporaryDirectory() as folder:
            try:
                report = GENERATORS[self.generator].play(self, Path(folder))
            except OSError:  # The machine's trouble, such as a full disk, ends the soak.
                raise
            except Exception:  # Any other is a failure like the rest, and a long soak goes on.
                report = traceback.format_exc()
        ways = self.environment() if self.on_gpu else [f"threads={','.join(self.threads)}"]
        counts = {**self.counts, "seconds": cpu_seconds() - start}
        counts["quick"] = counts["programs"] * (QUICK in self.flags)
        report = report and f"[{' '.join([*self.flags, *ways])}] {report}"
        return Outcome(self.generator, Counter(counts), report)


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Generator(NamedTuple):
    weight: float
    programs: int  # In a round: enough that starting the compiler costs little beside them.
    play: object


def sampled(weight, programs, module):
    return Generator(weight, programs, partial(Round.samples, module=module))


GENERATORS = {
    "programs": Generator(16, 40, Round.programs),
    "library": sampled(4, 30, library),
    "schedules": sampled(2, 10, schedules),
    "loops": sampled(2, 24, loops),
    "gangs": sampled(2, 24, gangs),
    "nests": sampled(2, 40, nests),
    "edges": sampled(2, 40, edges),
    "updates": sampled(1, 24, updates),
    "quantized": sampled(1, 10, quantized),
    "flow": sampled(1, 30, flow),
    "gradients": sampled(0.5, 8, gradients),
    "races": Generator(0.1, 100, partial(Round.script, where="--build")),
    "traffic": Generator(0.3, 10, partial(Round.script, where="--kdsl")),
    "formatting": Generator(0.3, run.BATCH, Round.formatting),
}
