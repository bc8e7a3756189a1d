"""Finds sizes on both sides of the tests that a schedule makes, by reading `--dump schedule`.

Those are the conditions of its versions, whether a loop has more than one tile, and whether a
parallel loop has the work for a second thread.
"""

import operator
import re
from contextlib import suppress
from functools import cache

from harness import ROOT
from program import compiled

FUNCTIONS = {
    "minimum": min,
    "maximum": max,
    "le": operator.le,
    "lt": operator.lt,
    "eq": operator.eq,
}
TILES = re.compile(r"tiles \w+ from \w+ in (.*?) by (.*?)(?:, each about (.*) cycles)?$", re.M)
# Each side of every number that the compiler tunes by. Only a constant size meets some of them.
TUNED = sorted(
    {
        (int(number) << int(shift or 0)) + side
        for table in (ROOT / "compiler/machine").glob("*.def")
        for number, shift in re.findall(
            r"^\w+\(\w+, (\d+)(?: << (\d+))?\)", table.read_text(), re.M
        )
        for side in (-1, 0, 1)
    }
    - {-1, 0}
)


@cache
def cycles_per_thread():
    text = (ROOT / "runtime/parallel.c").read_text()
    return eval(re.search(r"CYCLES_PER_THREAD = (.*?),", text)[1])


class Names(dict):
    """Works out a schedule's own names as they are needed."""

    def __init__(self, definitions, sizes):
        super().__init__(FUNCTIONS | sizes)
        self.definitions = definitions

    def __missing__(self, name):
        self[name] = value = eval(compiled(self.definitions[name]), {}, self)
        return value


class Guards:
    """Those of one kernel."""

    def __init__(self, dump, threads):
        dump = re.sub(r"\.\w+\(", "(", dump).replace("...", "too_long_to_print")
        self.definitions = dict(re.findall(r"^ *where (\w+) is (.*)", dump, re.M))
        self.definitions |= dict.fromkeys(re.findall(r"^ *count (\w+)$", dump, re.M), str(threads))
        tests = re.findall(r"\bif ((?:le|lt|eq)\(.*\))$", dump, re.M)
        for total, size, cycles in TILES.findall(dump):
            tests.append(f"({total}) > ({size})")
            work = f"-(-({total}) // ({size})) * ({cycles})"
            tests += [f"{work} >= {2 * cycles_per_thread()}"] * bool(cycles)
        self.tests = list(dict.fromkeys(tests))

    def holds(self, test, sizes):
        return eval(compiled(test), {}, Names(self.definitions, sizes))

    def straddle(self, test, sizes, moving, fits):
        """Two sets of sizes, in which those `moving` differ by 1 and `test` differs; or None."""

        def at(size):
            return sizes | dict.fromkeys(moving, size)

        low, first = 1, self.holds(test, at(1))
        while fits(at(high := low + low // 2 + 1)) and self.holds(test, at(high)) == first:
            low = high
        if not fits(at(high)):
            return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.holds(test, at(middle)) == first else (low, middle)
        return at(low), at(high)

    def sides(self, rng, sizes, free, fits, count):
        """Pairs of sizes for up to `count` tests, with only those in `free` changed."""
        pairs = []
        for test in rng.sample(self.tests, len(self.tests)) if free else ():
            moving = rng.sample(free, rng.choice([1, rng.randint(1, len(free))]))
            # A test of a loop's variable or of data is no matter of sizes.
            with suppress(NameError, SyntaxError, ZeroDivisionError):
                pair = self.straddle(test, sizes, moving, fits)
                pairs += [pair] if pair and pair not in pairs else []
            if len(pairs) == count:
                break
        return [side for pair in pairs for side in pair]


def guards_of(dump, threads):
    """By the kernel's name."""
    parts = re.split(r"^kernel (\w+).*\n", dump.decode(), flags=re.M)
    return {
        name: Guards(text, threads) for name, text in zip(parts[1::2], parts[2::2], strict=True)
    }
