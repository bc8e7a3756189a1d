"""Runs samples against the interpreter under any flags, and shrinks one that fails."""

import math
import re
import subprocess
from collections import Counter
from functools import partial
from itertools import islice
from typing import NamedTuple

import layouts
import numpy as np
from harness import STRIDED, complaint
from ranges import UndecidedError
from sample import Sample, source_of
from schedules import answers
from thresholds import TUNED, guards_of

THRESHOLDS = 3  # For each kernel.
CONSTANT = 0.25  # The share of kernels that have sizes made constant.
REFUSED = 1  # The compiler's status for an error in the source.
FORCED = "forced"  # As a flag, stands for the samples' own schedules.
# Taking a line away can make a loop endless.
PATIENCE = ["prlimit", "--cpu=2", "--core=0"]


class Fault(NamedTuple):
    name: str
    sample: Sample
    arguments: list | None  # None if the kernel does not compile.
    kind: str  # What must stay the same while it shrinks.
    detail: str


class InvalidError(Exception):
    """The interpreter cannot run the kernels, so there is nothing to compare with."""


def sizes_of(arguments):
    return {name: int(value) for name, _, value in arguments if name.isupper()}


def largest(calls):
    return max(map(sizes_of, calls), key=lambda sizes: math.prod(sizes.values()))


def fits(sample, base, room, sizes):
    """Whether the results stay exact at these sizes, as they are at `base`."""
    if all(sizes[name] <= size for name, size in base.items()):
        return True
    shapes = re.findall(r": \w+\[(.*?)\]", sample.text.partition("\n")[0]) if room else ()
    spans = [sizes.values(), *(eval(f"[{shape}]", sizes.copy()) for shape in shapes)]
    return all(math.prod(max(n, 1) for n in span) <= room for span in spans)


def with_constants(sample, room, choices, rng):
    """The same kernel with some of its sizes written out, each beside a number that is tuned."""
    base = largest(sample.call(rng) for _ in range(sample.calls))
    allowed, sizes = partial(fits, sample, base, room), base
    if not (free := sorted({*sample.sizes} & {*base})):
        return sample
    names = choices.sample(free, choices.randint(1, len(free)))
    for name in names:
        near = [size for size in TUNED if allowed(sizes | {name: size})] or [sizes[name]]
        sizes = sizes_of(sample.call(rng, sizes | {name: choices.choice(near)}))
    fixed = {name: sizes[name] for name in names}

    def call(rng, given=()):
        drawn = sample.call(rng, dict(given) | fixed)
        if not (fixed.items() <= sizes_of(drawn).items() and allowed(sizes_of(drawn))):
            drawn = sample.call(rng, sizes)
        return [each for each in drawn if each[0] not in fixed]

    text = sample.text
    for name, size in fixed.items():
        text = re.sub(rf"^(kernel \w+\[[^\]]*?)\b{name}\b(, )?", r"\1", text)
        text = re.sub(rf"(?<!\.)\b{name}\b", str(size), text)
    return sample._replace(text=text.replace(", ](", "](", 1).replace("[](", "(", 1), call=call)


def spread(arguments):
    """The same arguments for a kernel whose tensors are `strided`."""
    laid, strides = [], []
    for name, written, value in arguments:
        own = layouts.strides_of(sizes_of(arguments), name, value.shape)
        data = layouts.spread(value.tobytes(), value.shape, own)
        laid.append((name, written, np.frombuffer(data, value.dtype)))
        strides += [("", False, np.array(stride, "int64")) for stride in own]
    return laid + strides


def difference(sample, arguments, run, right):
    """The kind and the detail of what is wrong with a run, or None."""
    if isinstance(run, bytes) or isinstance(right, bytes):
        said = [each.decode() if isinstance(each, bytes) else "success" for each in (run, right)]
        return ("wrong status", f"{said[0]!r}, not {said[1]!r}") if said[0] != said[1] else None
    names = [name for name, written, _ in arguments if written]
    printed = [b"".join(each[len(names) :]) for each in (run, right)]
    if printed[0] != printed[1]:
        return "wrong text", "{!r} is printed, not {!r}".format(*printed)
    for name, got, wanted in zip(names, run, right, strict=False):
        good = (got == wanted) | ((got != got) & (wanted != wanted))
        if sample.tolerance and got.dtype.kind == "f":
            good |= np.isclose(got, wanted, sample.tolerance, sample.tolerance)
        if not good.all():
            at = np.argmin(good)
            return "wrong value", f"element {at} of `{name}` is {got[at]}, not {wanted[at]}"
    return None


class Trial:
    def __init__(self, harness, flags):
        self.harness, self.flags, self.limit = harness, flags, []
        self.source = harness.folder / "case.kdsl"
        self.counts = Counter()

    def write(self, samples, folder):
        """Returns the flags to compile with."""
        text, schedule = source_of(samples), folder / "case.schedule"
        (folder / "case.kdsl").write_text(layouts.declare(text) if STRIDED in self.flags else text)
        flags = [flag for flag in self.flags if flag not in (STRIDED, FORCED)]
        if FORCED in self.flags:
            schedule.write_text("".join(sample.schedule for sample in samples.values()))
            flags += ["--schedule", str(schedule)]
        return flags

    def build(self, samples, *more):
        return self.harness.build(self.source, (*self.write(samples, self.harness.folder), *more))

    def answers(self, command, calls, repeats):
        if STRIDED in self.flags:
            calls = [(name, spread(arguments)) for name, arguments in calls]
        return answers([*self.limit, *command], calls, repeats, True, stderr=subprocess.PIPE)

    def interpret(self, calls):
        command = [self.harness.runners / "interpreted", self.source, "1"]
        try:
            return list(self.answers(command, calls, 1))
        except subprocess.CalledProcessError as error:
            raise InvalidError(error.stderr.decode()) from None

    def compare(self, samples, command, calls, wanted):
        """The first fault in these calls, or None."""
        ways = len(self.harness.ways)
        try:
            got = iter(list(self.answers(command, calls, ways)))
        except subprocess.CalledProcessError as error:
            crash = Fault(calls[0][0], samples[calls[0][0]], calls[0][1], *complaint(error))
            alone = zip(calls, wanted, strict=True) if len(calls) > 1 else ()
            faults = (self.compare(samples, command, [call], [right]) for call, right in alone)
            return next(filter(None, faults), crash)
        for (name, arguments), right in zip(calls, wanted, strict=True):
            for run in list(islice(got, ways)):
                if found := difference(samples[name], arguments, run, right):
                    return Fault(name, samples[name], arguments, *found)
        return None

    def judge(self, samples, command, calls, interpreted):
        """The first fault, or None. A sample's own meaning judges the interpreter too."""
        wanted = []
        for (name, arguments), run in zip(calls, interpreted, strict=True):
            sample = samples[name]
            wanted.append(self.meaning(sample, arguments) if sample.meaning else run)
            if sample.meaning and (found := difference(sample, arguments, run, wanted[-1])):
                return Fault(name, sample, arguments, f"{found[0]} in the interpreter", found[1])
        return self.compare(samples, command, calls, wanted)

    def meaning(self, sample, arguments):
        outputs = sample.meaning(sample.helpers, arguments)
        after = [(name, written, outputs.get(name, value)) for name, written, value in arguments]
        after = spread(after) if STRIDED in self.flags else after
        return [value.ravel() for _, written, value in after if written]

    def room(self, sample):
        return sample.room >> 4 * self.harness.on_gpu

    def draw_calls(self, sample, guards, choices, rng):
        """As the generator draws them, and then on both sides of some thresholds."""
        calls = [sample.call(rng) for _ in range(sample.calls)]
        base = largest(calls)
        free, allowed = (
            sorted({*sample.sizes} & {*base}),
            partial(fits, sample, base, self.room(sample)),
        )
        sides = guards.sides(choices, base, free, allowed, THRESHOLDS)
        self.counts += Counter(calls=len(calls) + len(sides), thresholds=len(sides) // 2)
        return calls + [sample.call(rng, sizes) for sizes in sides]

    def run(self, drawn, choices, rng):
        """The first fault, or None."""
        samples = {
            name: with_constants(sample, self.room(sample), choices, rng)
            if choices.random() < CONSTANT
            else sample
            for name, sample in drawn.items()
        }
        done, command = self.build(samples, "--dump", "schedule")
        if done.returncode == REFUSED:  # Constants can prove that a check fails.
            samples = drawn
            done, command = self.build(samples, "--dump", "schedule")
        if done.returncode:
            name = next((n for n in samples if self.build({n: samples[n]})[0].returncode), None)
            name = name or next(iter(samples))
            return Fault(name, samples[name], None, *complaint(done))
        guards = guards_of(done.stdout, self.harness.ways[-1])
        calls = [
            (name, arguments)
            for name, sample in samples.items()
            for arguments in self.draw_calls(sample, guards[name], choices, rng)
        ]
        return self.judge(samples, command, calls, self.interpret(calls))

    def again(self, fault):
        """The fault as it shows with this kernel alone, if it is still of its kind."""
        samples, calls = {fault.name: fault.sample}, [(fault.name, fault.arguments)]
        self.write(samples, self.harness.folder)
        try:
            wanted = self.interpret(calls if fault.arguments else [])
        except InvalidError:
            return None
        if any(isinstance(right, bytes) and b"written" in right for right in wanted):
            return None
        done, command = self.build(samples)
        if done.returncode:
            found = Fault(fault.name, fault.sample, None, *complaint(done))
        else:
            try:
                found = fault.arguments and self.judge(samples, command, calls, wanted)
            except (UndecidedError, LookupError, TypeError):  # The helpers have no meaning left.
                return None
        return found if found and found.kind == fault.kind else None

    def shrink(self, fault, samples):
        self.limit, before, tried = PATIENCE, None, set()
        if not self.again(fault):  # A GPU's random schedule depends on the numbers of the lines.
            sample = fault.sample
            above = source_of(samples).partition(sample.text)[0]
            blank = "\n" * (above.count("\n") - sample.helpers.count("\n"))
            fault = fault._replace(sample=sample._replace(helpers=blank + sample.helpers))
        while fault is not before:
            before = fault
            for edit in (one_to_a_line, fewer_lines, smaller_sizes, fewer_parameters):
                while smaller := next(filter(None, map(self.again, new(edit(fault), tried))), None):
                    fault = smaller
        return fault


def new(faults, tried):
    for fault in faults:
        key = fault.sample.helpers, fault.sample.text, str(sizes_of(fault.arguments or ()))
        if key not in tried:
            tried.add(key)
            yield fault


def shorter(lines):
    """Drops runs of whole statements or declarations from the longest, or a block's two ends."""
    depths = [0, *np.cumsum([line.count("{") - line.count("}") for line in lines])]
    spans = [
        (start, stop)
        for length in (1 << n for n in range(len(lines).bit_length()))
        for start in range(0, len(lines), length)
        for stop in range(min(start + length, len(lines)), len(lines) + 1)
        if depths[start] == depths[stop] == min(depths[start : stop + 1])
        and depths[start] not in depths[start + length : stop]
    ]
    spans.sort(key=lambda span: (span[0] - span[1], -span[0]))
    bodies = [lines[:start] + lines[stop:] for start, stop in spans]
    bodies += [lines[:a] + lines[a + 1 : b - 1] + lines[b:] for a, b in spans if "{" in lines[a]]
    return map("".join, bodies)


def fewer_lines(fault):
    sample = fault.sample
    for helpers in shorter(sample.helpers.splitlines(keepends=True)):
        yield fault._replace(sample=sample._replace(helpers=helpers))
    head, *lines, end = sample.text.splitlines(keepends=True)
    # A meaning follows the helpers, but takes the kernel for granted.
    for body in () if sample.meaning and fault.arguments else shorter(lines):
        yield fault._replace(sample=sample._replace(text=head + body + end))


def one_to_a_line(fault):
    """So that each statement can go by itself."""
    text = re.sub(r"(?<={) +|; +|(?<=[^ \n]) +(?=})", "\n", fault.sample.text)
    yield fault._replace(sample=fault.sample._replace(text=text))


def smaller_sizes(fault):
    sizes = sizes_of(fault.arguments or ())
    names = [name for name, _, _ in fault.arguments or ()]
    for name in sorted({*fault.sample.sizes} & {*sizes}):
        for size in sorted({1, 2, sizes[name] // 2} & {*range(1, sizes[name])}):
            drawn = fault.sample.call(np.random.default_rng(0), sizes | {name: size})
            yield fault._replace(arguments=[each for each in drawn if each[0] in names])


def fewer_parameters(fault):
    """Drops the tensors that the body does not name: all of them, or else each."""
    head, _, body = fault.sample.text.partition("\n")
    tensors = re.finditer(r"(?:\w*out )?(\w+): \w+\[[^\]]*\](?:, )?", head)
    idle = {found[1]: found[0] for found in tensors if not re.search(rf"\b{found[1]}\b", body)}
    for names in [[*idle], *([name] for name in idle)]:
        text = head
        for name in names:
            text = re.sub(rf"(?<=[( ]){re.escape(idle[name])}", "", text).replace(", )", ")")
        arguments = fault.arguments and [each for each in fault.arguments if each[0] not in names]
        # Sizes that are not listed take their order from the tensors.
        if re.match(r"kernel \w+\[", text):
            sample = fault.sample._replace(text=f"{text}\n{body}")
            yield fault._replace(sample=sample, arguments=arguments)
