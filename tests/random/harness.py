"""Compiles and runs programs, many to a file, and judges what comes back.

A kernel here is a list of cases with one source and different sizes. A batch numbers its kernels.
"""

import bisect
import io
import itertools
import re
import signal
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import layouts
import numpy as np
import ptxas
import work
from dtypes import from_bytes, to_bytes
from program import BoundsError, Program, with_helpers

ROOT = Path(__file__).parents[2]
BOUNDS_STATUS = 7
INTERPRETER = ("--interpret",)
WORK = ("--dump", "decisions")  # Stands for counting the work, in place of a run.
STRIDED = "strided"  # As a flag, stands for declaring every tensor so.
CUDA = "--device=cuda"
ASSEMBLE = "ptxas"  # As a flag, stands for assembling the PTX too.
THREADS = ["1", "2", "5"]
# How tensors lie on a GPU: see compiled.c. The simulator needs no margins to see a stray store.
PLACEMENTS = ["0", "1", "2"]
SIMULATED_PLACEMENTS = PLACEMENTS[:2]


class Case(NamedTuple):
    program: Program
    arguments: list
    outputs: dict | None  # The range of each; None if the program must be refused.

    @classmethod
    def of(cls, program):
        """May raise `UndecidedError`."""
        arguments = program.arguments()
        try:
            return cls(program, arguments, None if program.races() else program.evaluate(arguments))
        except BoundsError:
            return cls(program, arguments, None)


class Failure(NamedTuple):
    program: Program
    flags: tuple
    kind: str  # What must stay the same while the program shrinks.
    detail: str


def complaint(done):
    """The kind and the detail of a process's failure."""
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode < 0:
        return signal.Signals(-done.returncode).name, said[:2000]
    lines = [line for line in said.splitlines() if "error" in line] or [said]
    return re.sub(r"^\S*: |`.*`|\d+", "", lines[0])[:100], said[:2000]


def with_length(data):
    return struct.pack("q", len(data)) + data


def encode_call(name, case, strided):
    call, strides = [], []
    for parameter, value in case.arguments:
        data = to_bytes(value.low, value.dtype)
        if parameter.role == "out":
            data = b"\xcd" * len(data)
        if strided and parameter.role != "scalar":
            own = layouts.strides_of(case.program.sizes, parameter.name, value.low.shape)
            data = layouts.spread(data, value.low.shape, own)
            strides += layouts.arguments(own)
        call.append(struct.pack("q", "out" in parameter.role) + with_length(data))
    call += strides
    return b"".join([with_length(name.encode()), struct.pack("q", len(call)), *call])


def decode_answer(stream, case, strided):
    """Raises `struct.error` where the runner died."""

    def number():
        return struct.unpack("q", stream.read(8))[0]

    def data():
        length = number()
        return struct.unpack(f"{length}s", stream.read(length))[0]

    status, message = number(), data().decode()
    outputs = {p.name: data() for p, _ in case.arguments if "out" in p.role}
    for parameter, value in case.arguments:
        if strided and (name := parameter.name) in outputs:
            shape = value.low.shape
            outputs[name] = layouts.collect(
                outputs[name], shape, layouts.strides_of(case.program.sizes, name, shape)
            )
    return status, message, None if status else outputs


def settled(case, answer):
    """The same answer with one NaN for all, since the language leaves their bits open."""
    status, message, outputs = answer
    if not outputs or None in outputs.values():
        return answer
    kept = []
    for name, expected in case.outputs.items():
        got = from_bytes(outputs[name], expected.dtype, expected.low.shape)
        parts = (got.real, got.imag) if got.dtype.kind == "c" else (got,)
        kept += [(x[x == x].tobytes(), (x == x).tobytes()) for x in parts]
    return status, message, kept


def judge(case, answers):
    """The kind and the detail of what is wrong with a case's runs, or None."""
    status, message, outputs = answers[0]
    if case.outputs is None and status != BOUNDS_STATUS:
        return "not refused", f"an access is out of bounds, but the status is {status} {message}"
    if case.outputs is not None and status:
        return f"status {status}", message
    for name, expected in (case.outputs or {}).items():
        if outputs[name] is None:
            return "stray store", f"a gap between the elements of {name} was written"
        got = from_bytes(outputs[name], expected.dtype, expected.low.shape)
        good = expected.admits(got)
        if expected.dtype == "bool":
            good &= np.frombuffer(outputs[name], "u1").reshape(got.shape) <= 1
        if not good.all():
            at = np.unravel_index(np.argmin(good), got.shape)
            ends = dict.fromkeys(repr(end[at].item()) for end in (expected.low, expected.high))
            return "wrong value", (
                f"{name}{list(map(int, at))} is {got[at].item()!r}, not {' to '.join(ends)}; "
                f"{np.sum(~good)} of {good.size} elements are wrong"
            )
    if any(a != answers[0] and settled(case, a) != settled(case, answers[0]) for a in answers):
        return "runs differ", "the result depends on the threads, or on where the tensors lie"
    return None


def write(batch, folder, strided=False):
    """Returns the file, and the line on which each kernel starts."""
    texts = [cases[0].program.source(number) for number, cases in batch.items()]
    texts = [layouts.declare(text) if strided else text for text in texts]
    path = folder / "random.kdsl"
    path.write_text(with_helpers("".join(texts)))
    return path, list(itertools.accumulate((text.count("\n") for text in texts), initial=1))


def halves(batch):
    items = list(batch.items())
    return dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])


def add_options(parser, cross=True):
    """Those that `Harness` takes."""
    add = parser.add_argument
    add("--build", type=Path, default=ROOT / "build", help="the build folder")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the kernels run")
    add("--simulate", action="store_true", help="with --device cuda: on the simulator")
    parser.set_defaults(target=None)
    if cross:
        add("--target", metavar="TRIPLE", help="cross-compile, and run with tests/platforms/on")


class Harness:
    def __init__(self, options, folder):
        build = options.build.resolve()
        self.kdsl = build / "compiler/kdsl"
        self.runners = build / "tests/random"
        self.on = ["env", f"KDSL_TEST_BUILD={build}", ROOT / "tests/platforms/on"]
        self.folder = Path(folder)
        self.on_gpu = options.device == "cuda"
        self.ways, self.runner = PLACEMENTS if self.on_gpu else THREADS, [self.runners / "compiled"]
        if options.simulate:
            self.ways = SIMULATED_PLACEMENTS
            self.runner[:0] = ["env", f"LD_LIBRARY_PATH={build / 'tests/cuda'}"]

    def check(self, batch, folder):
        """Returns the failures, and the kernels that compile."""
        path, starts = write(batch, folder)
        done = subprocess.run([self.kdsl, "check", path], capture_output=True, check=False)
        errors = re.findall(r"^\S+:(\d+):\d+: error\[(\w+)\]: (.*)", done.stderr.decode(), re.M)
        programs = {number: cases[0].program for number, cases in batch.items()}
        in_helper = any(int(line) >= starts[-1] for line, _, _ in errors)
        if done.returncode != bool(errors) or in_helper:
            if len(batch) == 1:
                return {n: Failure(programs[n], (), *complaint(done)) for n in batch}, {}
            first, second = (self.check(half, folder) for half in halves(batch))
            return first[0] | second[0], first[1] | second[1]

        failures, accepted = {}, dict(batch)
        for line, error, message in errors:
            number = list(batch)[bisect.bisect(starts, int(line)) - 1]
            program = programs[number]
            accepted.pop(number, None)
            # A stray access may also reach into another iteration's part.
            if error not in ["race"] * program.races() + ["bounds", "race"] * program.strays:
                kind = f"rejected: {error}: " + re.sub(r"`.*`|\d+", "", message)[:40]
                failures.setdefault(number, Failure(program, (), kind, message))
        for number in [number for number in accepted if programs[number].races()]:
            failures[number] = Failure(programs[number], (), "not refused", "the program races")
            del accepted[number]
        return failures, accepted

    def build(self, path, flags):
        """Returns the last process, and the command that runs the file's kernels."""
        if flags == INTERPRETER:
            return None, [self.runners / "interpreted", path, "1"]
        library, is_foreign = path.with_suffix(".so"), flags[:1] == ("--target",)
        output = path.with_suffix(".o") if is_foreign else library
        words = ["--dump=ptx" if flag == ASSEMBLE else flag for flag in flags]
        command = [self.kdsl, "build", path, "--verify", "--threads=1", *words, "-o", output]
        done = subprocess.run(command, capture_output=True, check=False)
        if ASSEMBLE in flags and not done.returncode:
            errors = "".join(text for _, text, _ in ptxas.assemble(done.stdout.decode()))
            done.returncode, done.stderr = bool(errors), errors.encode()
        if done.returncode or not is_foreign:
            return done, [*self.runner, library, *self.ways]
        on, program = [*self.on, flags[1]], path.with_suffix(".exe")
        done = subprocess.run([*on, "runner", path.with_suffix("")], capture_output=True)
        return done, [*on, "run", program, program, *THREADS]

    def count_work(self, batch, folder):
        found = work.outgrown(self.kdsl, write(batch, folder)[0])
        return {
            number: Failure(cases[0].program, WORK, "more work than at -O0", found[f"k{number}"])
            for number, cases in batch.items()
            if f"k{number}" in found
        }

    def calls(self, batch, built):
        """The cases to run, each with its kernel's number. `built` is what `build` returned."""
        return [(number, case) for number, cases in batch.items() for case in cases]

    def run(self, batch, flags, folder):
        """Returns the failures under one set of flags. After a crash it goes on with the rest."""
        if flags == WORK:
            return self.count_work(batch, folder)
        strided, real = STRIDED in flags, tuple(flag for flag in flags if flag != STRIDED)
        done, command = self.build(write(batch, folder, strided)[0], real)
        if done and done.returncode:
            if len(batch) == 1:
                return {n: Failure(batch[n][0].program, flags, *complaint(done)) for n in batch}
            first, second = (self.run(half, flags, folder) for half in halves(batch))
            return first | second

        failures, runs = {}, 1 if real == INTERPRETER else len(self.ways)
        waiting = self.calls(batch, done)
        while waiting:
            calls = b"".join(encode_call(f"k{number}", case, strided) for number, case in waiting)
            done = subprocess.run(command, input=calls, capture_output=True, check=False)
            stream = io.BytesIO(done.stdout)
            try:
                while waiting:
                    number, case = waiting.pop(0)
                    answers = [decode_answer(stream, case, strided) for _ in range(runs)]
                    if strided and "needs a contiguous last axis" in answers[0][1]:
                        continue  # NumPy would refuse this `view` too.
                    if fault := judge(case, answers):
                        failures[number] = Failure(case.program, flags, *fault)
            except struct.error:
                failures[number] = Failure(case.program, flags, *complaint(done))
        return failures

    def test(self, kernels, configurations):
        """Gives a failure of each kernel that has one, by its position in `kernels`."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            failures, batch = self.check(dict(enumerate(kernels)), Path(folder))
            for flags in configurations:
                batch = {number: batch[number] for number in batch if number not in failures}
                failures |= self.run(batch, flags, Path(folder)) if batch else {}
        return failures
