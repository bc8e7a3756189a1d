#!/usr/bin/env python3
"""Checks the race test by brute force: no loop that it accepts may have two iterations that meet.

The indices are flat ones cut up by `//` and `%`, often wrongly, and long runs of like accesses.
"""

import argparse
import itertools
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WIDTHS = ["N", "K", "N * K", "2", "4", "N + 1"]
COUNT = 40  # Iterations that are tried.


def digits(rng):
    """Three indices that would give back `t`, but for a few changes."""
    inner, middle = rng.choice(WIDTHS), rng.choice(WIDTHS)

    def width(right):
        return f"({right if rng.random() < 0.9 else rng.choice(WIDTHS)})"

    t = rng.choice(["t", "t", "(t + K)", "(2 * t)", "(t // 2)"])
    both = f"({inner}) * ({middle})"
    indices = [
        rng.choice([f"{t} // {width(both)}", f"{t} // {width(inner)} // {width(middle)}"]),
        rng.choice(
            [f"{t} // {width(inner)} % {width(middle)}", f"{t} % {width(both)} // {width(inner)}"]
        ),
        rng.choice([f"{t} % {width(inner)}", f"{t} - {t} // {width(inner)} * {width(inner)}"]),
    ]
    rng.shuffle(indices)
    shifted = [index + rng.choice(["", "", "", " + 1"]) for index in indices]
    return [(True, indices), (False, shifted)]


def runs(rng):
    """A few families of accesses, each with its own spacing. `t < N` holds."""
    scale, accesses = rng.choice(["1", "1", "12", "24", "K"]), []
    for _ in range(rng.randint(1, 3)):
        step = rng.choice(["1", "2", "N", "2 * N", "N + 1", "N - 1", "N * K"])
        start, row = rng.choice(["0", "1", "12", "N", "12 * N", "30 * N"]), rng.choice("001K")
        writes = not accesses or rng.random() < 0.5
        for k in rng.sample(range(13), rng.randint(4, 12)):
            accesses.append((writes, [row, "0", f"{scale} * t + {k} * ({step}) + {start}"]))
    rng.shuffle(accesses)
    return accesses


def kernel(name, count, accesses):
    lines = [
        f"x[{', '.join(at)}] = 1" if writes else f"v += x[{', '.join(at)}]"
        for writes, at in accesses
    ]
    return (
        f"kernel {name}(inout x: f32[A, B, C], w: f32[N, K, T]) requires N > 0, K > 0 {{ "
        f"parallel for t in range({count}) {{ var v = 0.0; {'; '.join(lines)} }} }}\n"
    )


def meets(count, accesses):
    codes = [(writes, compile(", ".join(at), "index", "eval")) for writes, at in accesses]
    for n, k in itertools.product([1, 2, 3, 5, 13], repeat=2):
        sizes = {"N": n, "K": k, "T": COUNT}
        writers, users = {}, {}
        for t, (writes, code) in itertools.product(range(sizes[count]), codes):
            element = eval(code, sizes | {"t": t})
            users.setdefault(element, set()).add(t)
            writers[element] = writers.get(element) or writes
            if writers[element] and len(users[element]) > 1 and min(element) >= 0:
                return sizes
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=200, help="how many loops")
    options = parser.parse_args()
    accepted = refused = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "races.kdsl"
        # Few enough to a file that every error is shown.
        for first in range(options.seed, options.seed + options.count, 10):
            rngs = map(random.Random, range(first, first + 10))
            loops = [("T", digits(rng)) if rng.random() < 0.5 else ("N", runs(rng)) for rng in rngs]
            texts = [kernel(f"k{n}", *loop) for n, loop in enumerate(loops)]
            source.write_text("".join(texts))
            command = [options.build / "compiler/kdsl", "check", source]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            errors = re.findall(r":(\d+):\d+: error\[(\w+)\]", done.stderr)
            assert done.returncode == bool(errors), done.stderr
            assert all(kind == "race" for _, kind in errors), done.stderr
            for n in set(range(10)) - {int(line) - 1 for line, _ in errors}:
                accepted += 1
                if sizes := meets(*loops[n]):
                    failed += 1
                    print(f"FAIL seed {first + n}: races with {sizes}\n{texts[n]}")
            refused += len(errors)
    print(f"{accepted} accepted, {refused} refused, {failed} accepted wrongly")
    return bool(failed) or accepted < options.count // 10


if __name__ == "__main__":
    sys.exit(main())
