#!/usr/bin/env python3
"""Runs every generator of random programs under random options, for a time or up to a count.

The same command repeats the rounds that failed, and goes on from where it stopped.
docs/random-programs.md gives the method.
"""

import argparse
import itertools
import json
import math
import os
import re
import signal
import sys
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from pathlib import Path

from rounds import GENERATORS, Round

# isort: split
import gcov
from harness import ROOT

UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
COLUMNS = ["programs", "calls", "thresholds", "quick", "seconds"]
PROGRESS_SECONDS = 10


def duration(text):
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text)
    if not found:
        raise ValueError
    return float(found[1]) * UNITS[found[2]]


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_options(words=None):
    parser = argparse.ArgumentParser("./dev soak", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--time", type=duration, help="such as 90s, 20m or 8h; without a count, 1m")
    add("--count", type=positive, help="stop when this many programs have passed, in all sittings")
    add("--seed", type=int, default=0, help="it decides every program and option")
    add("--restart", action="store_true", help="forget how far this seed has come")
    add("--round", type=int, metavar="N", help="run only this round, and record nothing")
    add("--flags", help="with --round: the compiler's, in place of those that it draws")
    add("--only", action="append", choices=GENERATORS, metavar="NAME", help="of %(choices)s")
    add("--device", choices=["cpu", "cuda"], help="only this one; `cuda` is simulated")
    add("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="rounds at once")
    add("--stop", action="store_true", help="start no round after a failure")
    add("--coverage", action="store_true", help="report the compiler's lines that ran")
    add("--build", type=Path, default=ROOT / "build", help="the build folder")
    options = parser.parse_args(words)
    options.build = options.build.resolve()
    if not (options.build / "tests/random/compiled").exists():
        parser.error(f"{options.build} has no built tests: ./dev soak makes them")
    if options.flags is not None and options.round is None:
        parser.error("--flags needs --round")
    options.only = sorted(set(options.only or ()))
    options.name = "-".join(
        map(str, [options.seed, *options.only, *filter(None, [options.device])])
    )
    if options.time is None:
        options.time = math.inf if options.count else 60
    return options


def describe(options, number, outcome):
    words = [f"--seed {options.seed} --round {number}", *(f"--only {n}" for n in options.only)]
    words += [f"--flags='{options.flags}'"] * (options.flags is not None)
    words += [f"--device {options.device}"] * bool(options.device)
    return (
        f"FAIL round {number}, {outcome.generator} {outcome.report.rstrip()}\n"
        f"# To repeat it: ./dev soak {' '.join(words)}"
    )


class Record:
    """What the first rounds of a seed came to. It is kept in a file."""

    def __init__(self, path=None):
        self.path, self.rounds, self.failed, self.counts = path, 0, [], defaultdict(Counter)
        if path and path.exists():
            kept = json.loads(path.read_text())
            self.rounds, self.failed = kept["rounds"], kept["failed"]
            self.counts |= {name: Counter(counts) for name, counts in kept["counts"].items()}

    def add(self, number, outcome):
        """A round that failed counts only once it has been repeated, and has passed."""
        self.rounds = max(self.rounds, number + 1)
        self.failed = sorted({*self.failed} - {number} | {*[number] * bool(outcome.report)})
        if not outcome.report:
            self.counts[outcome.generator].update(outcome.counts)
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            kept = {"rounds": self.rounds, "failed": self.failed, "counts": self.counts}
            self.path.with_suffix(".new").write_text(json.dumps(kept))
            self.path.with_suffix(".new").replace(self.path)

    def total(self):
        return sum(self.counts.values(), Counter())

    def progress(self):
        total = self.total()
        return (
            f"{total['programs']} programs passed, and {len(self.failed)} of {self.rounds} rounds "
            f"failed; {total['programs'] / max(total['seconds'], 1e-3):.1f} programs a CPU-second"
        )

    def summary(self):
        lines = [f"{'':12}" + "".join(f"{column:>12}" for column in COLUMNS)]
        for name, counts in [*sorted(self.counts.items()), ("all", self.total())]:
            lines.append(f"{name:12}" + "".join(f"{counts[column]:12.0f}" for column in COLUMNS))
        failed = [f"Rounds that failed: {' '.join(map(str, self.failed))}"] * bool(self.failed)
        return "\n".join([*lines, *failed, self.progress()])


def outcomes(options, numbers, programs):
    """Yields each round's number and outcome, in order, until the time or the count is reached."""
    deadline, started = time.monotonic() + options.time, deque()
    with ProcessPoolExecutor(options.jobs) as pool:
        while True:
            running = [future for _, future in started if not future.done()]
            wanted = programs < (options.count or math.inf) and time.monotonic() < deadline
            if started and started[0][1].done():
                number, future = started.popleft()
                deadline = 0 if options.stop and future.result().report else deadline
                yield number, future.result()
            elif wanted and len(running) < options.jobs:
                next_round = Round(options, number := next(numbers))
                programs += next_round.counts["programs"]
                started.append((number, pool.submit(next_round.play)))
            elif started:
                wait(running, return_when=FIRST_COMPLETED)
            else:
                return


def interrupt(*_):
    """A second interruption, while the pool shuts down, would leave it waiting for ever."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def soak(options, record):
    signal.signal(signal.SIGINT, interrupt)
    shown = time.monotonic()
    if record.rounds:
        print(f"Going on from {record.progress()}", flush=True)
    numbers = itertools.chain(record.failed, itertools.count(record.rounds))
    for number, outcome in outcomes(options, numbers, record.total()["programs"]):
        record.add(number, outcome)
        if outcome.report:
            print(describe(options, number, outcome), flush=True)
        if time.monotonic() > shown + PROGRESS_SECONDS:
            shown = time.monotonic()
            print(record.progress(), flush=True)


def main():
    options = parse_options()
    if options.round is not None:
        outcome = Round(options, options.round).play()
        passed = f"Round {options.round}, of {outcome.generator}, passed"
        print(describe(options, options.round, outcome) if outcome.report else passed)
        return bool(outcome.report)
    path = options.build / f"soak/{options.name}/record.json"
    if options.restart:
        path.unlink(missing_ok=True)
    record = Record(path)
    if options.coverage and not record.rounds:
        gcov.forget(options.build)
    try:
        soak(options, record)
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.")
    except OSError as error:
        sys.exit(f"soak: {error}. The same command goes on from round {record.rounds}.")
    if options.coverage:
        print(gcov.report(options.build))
    print(record.summary())
    return bool(record.failed)


if __name__ == "__main__":
    sys.exit(main())
