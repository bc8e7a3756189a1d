"""Checks and times the rows of library/ at one thread count. run.py sets up its environment."""

import importlib
import json
import os
import pkgutil
import sys
from pathlib import Path

import library
import numpy as np
from timing import race

ROUNDS = 8


def main(output, pattern, names):
    os.environ["KDSL_CACHE_DIR"] = str(Path(os.environ["KDSL_BENCH_WORK"], "library"))
    rows = []
    for family in pkgutil.iter_modules(library.__path__):
        library.ROWS.clear()
        importlib.import_module(f"library.{family.name}")
        for name, goal, check, make in library.ROWS:
            if not any(word in f"library {family.name} {name}" for word in pattern.split("|")):
                continue
            calls = make(np.random.default_rng(0))
            calls = {
                k: v for k, v in calls.items() if not names or k in ["kdsl", *names.split(",")]
            }
            ours = calls["kdsl"]()
            for peer in calls.keys() - {"kdsl"}:
                if not check(ours, calls[peer]()):
                    sys.exit(f"kdsl differs from {peer} on {name}")
            times = race(calls, ROUNDS)
            figures = "  ".join(f"{who} {best * 1e6:.0f}" for who, best in times.items())
            print(f"  {name:50}{figures} us", flush=True)
            rows.append({"name": name, "goal": goal, "times": times})
    Path(output).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
