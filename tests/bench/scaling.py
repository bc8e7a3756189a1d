"""Measures how compiling grows with its input: each shape of source at a size and at ten times it.

    python tests/bench/scaling.py [--kdsl PATH] [--command check] [SHAPE ...]

It prints the table of docs/scaling.md. Times are the compiler's CPU time, so load matters little.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VECTORS = "x: f32[N], inout y: f32[N]"


def kernel(parameters: str, lines: Iterable[str], loop: str = "") -> str:
    body = "\n".join(lines)
    return f"kernel k({parameters}) {{\n" + (f"{loop} {{\n{body}\n}}" if loop else body) + "\n}\n"


def chain(parameters: str, first: str, step: str, last: str, n: int) -> str:
    """Names `first`, takes `step` from each name `@` to the next, and ends with `last`."""
    steps = (f"let a{k + 1} = {step.replace('@', f'a{k}')}" for k in range(n))
    return kernel(parameters, [f"let a0 = {first}", *steps, last.replace("@", f"a{n}")])


def running_offsets(n: int) -> str:
    parts = "".join(f"x{k}: f32[N{k}], " for k in range(n))
    lines = (f"let a{k + 1} = a{k} + N{k}\ny[a{k} : a{k + 1}] = x{k}" for k in range(n))
    return kernel(parts + "out y: f32[N]", ["let a0 = 0", *lines])


def loaded_offsets(n: int) -> str:
    lines = (f"let a{k + 1} = a{k} + sizes[{k}]\ny[a{k} : a{k + 1}] = {k}" for k in range(n))
    return kernel("sizes: i32[S], out y: f32[N]", ["let a0 = 0", *lines])


def scalar_offsets(n: int) -> str:
    sizes = "".join(f", n{k}: i64" for k in range(n))
    lines = (f"let a{k + 1} = a{k} + n{k}\ny[a{k} : a{k + 1}] = x[:n{k}]" for k in range(n))
    return kernel(VECTORS + sizes, ["let a0 = 0", *lines])


def nested_bounds(n: int) -> str:
    lines = (f"let a{k + 1} = (a{k} + N) // 3\ny[a{k + 1} : a{k}] += 1" for k in range(n))
    return kernel(VECTORS, ["let a0 = N", *lines])


def nested_loops(n: int) -> str:
    loops = (f"for i{k + 1} in range(i{k} // 2, (i{k} + N) // 2) {{" for k in range(n))
    return kernel(VECTORS, ["let i0 = N", *loops, f"y[i{n}] += 1", "}" * n])


def in_parallel(statement: str) -> Callable[[int], str]:
    """A parallel loop of n statements, with `#` for the number of each and `@` for n."""
    return lambda n: kernel(
        "x: f32[N], inout y: f32[K], inout z: f32[L, N], ids: i64[N], w: f32[M]",
        (statement.replace("#", str(k)).replace("@", str(n)) for k in range(n)),
        "parallel for i in range(M)",
    )


def placements(n: int) -> str:
    lines = (f"let t{k} = ndarray((1, 1), f32, address=(0, {4 * k}))" for k in range(n))
    return kernel(VECTORS, lines)


def dense_helpers(n: int) -> str:
    return "".join(f"fn f{k}(a){{return {'+'.join('a' * 490)}}}\n" for k in range(n))


GRID = "tiles(y, (4,))"
# For each shape, the smaller size and what makes its source.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "grid-steps": (20, lambda n: chain(VECTORS, GRID, "@[::2]", "@[0] = 1", n)),
    "grid-run-time-steps": (
        20,
        lambda n: chain(VECTORS + ", s: i64", GRID, "@[1::s]", "@[:] = 1", n),
    ),
    "tensor-steps": (20, lambda n: chain(VECTORS, "y[:]", "@[::2]", "@[:] = 1", n)),
    "halvings": (20, lambda n: chain(VECTORS, "y[:]", "@[@.shape[0] // 2 :]", "@[:] = 1", n)),
    "clamps": (20, lambda n: chain(VECTORS, "N", "maximum(minimum(@, 99) - 1, 0)", "y[:@] = 1", n)),
    "running-offsets": (12, running_offsets),
    "scalar-offsets": (12, scalar_offsets),
    "loaded-offsets": (12, loaded_offsets),
    "nested-bounds": (24, nested_bounds),
    "nested-loops": (6, nested_loops),
    "parallel-unrolled": (100, in_parallel("y[@ * i + #] = x[i]")),
    "parallel-planes": (100, in_parallel("y[i + # * M] = x[i]")),
    "parallel-columns": (100, in_parallel("z[i, ids[#]] = x[i]")),
    "parallel-branches": (100, in_parallel("if x[#] > 0 { z[i, #] = z[i, N - 1 - #] }")),
    "parallel-mixed": (100, in_parallel("y[i + # * M] = y[i + 1 + (@ + #) * M]")),
    "parallel-unlike": (100, in_parallel("y[N * i + ids[#] % N] = x[i]")),
    "parallel-flat": (100, in_parallel("z[i // 8 + # * M, i % 8] = x[i]")),
    "parallel-inner-sums": (
        5,
        in_parallel("for j in range(N) { if x[j] > # { z[i, #] += x[j] } }"),
    ),
    "parallel-sums": (100, in_parallel("y[ids[i] + #] += x[i]")),
    "placements": (2000, placements),
    "dense-helpers": (1600, dense_helpers),
}


def measure(command: list[str], seconds: int) -> str:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=limit)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    time = usage.ru_utime + usage.ru_stime
    if process.returncode not in (0, 1):
        return f"over {seconds} s" if time > seconds - 1 else f"status {process.returncode}"
    return f"{time:.2f} s, {usage.ru_maxrss // 1024} MB" + ", refused" * process.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--kdsl", default=str(ROOT / "build/compiler/kdsl"))
    parser.add_argument("--command", choices=["check", "build"], default="build")
    parser.add_argument("--seconds", type=int, default=60, help="the limit on each run")
    parser.add_argument("--keep", type=Path, help="a folder for the sources")
    options = parser.parse_args()
    for name in set(options.shapes) - set(SHAPES):
        parser.error(f"there is no shape {name}")
    print("| Shape | n | At n | At 10 n |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        output = ["-o", f"{scratch}/k.o"] if options.command == "build" else []
        for name in options.shapes or SHAPES:
            size, make = SHAPES[name]
            cells = []
            for n in (size, 10 * size):
                source = (options.keep or Path(scratch)) / f"{name}-{n}.kdsl"
                source.write_text(make(n))
                command = [options.kdsl, options.command, str(source), *output]
                cells.append(measure(command, options.seconds))
            print(f"| `{name}` | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
