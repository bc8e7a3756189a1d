"""A program as a tree that can be both printed as kdsl and evaluated with NumPy.

Each node has a `form`, its source text with `{}` for the operands, and a `meaning`, a function of
their values. Integers (extents, subscripts, ranges) are plain text, which kdsl and Python share.
"""

import math
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import ranges
from dtypes import FLOAT, KIND, random_array
from operations import HELPERS
from ranges import UndecidedError

MOST_ITERATIONS = 2000
MOST_ELEMENTS = 1 << 22  # Of an argument. A program with more is drawn again.


class BoundsError(Exception):
    """The program indexes out of bounds, so a run of it has to fail."""


class Extent(NamedTuple):
    """`scale * base + offset`, where `base` is the text of a run-time integer."""

    base: str = ""
    scale: int = 0
    offset: int = 0

    def __str__(self):
        scaled = self.base if self.scale == 1 else f"{self.scale} * {self.base}"
        if not self.base:
            return str(self.offset)
        return f"{scaled} + {self.offset}" if self.offset else scaled

    def plus(self, number):
        return self._replace(offset=self.offset + number)

    def times(self, number):
        return Extent(self.base, self.scale * number, self.offset * number)


ONE = Extent(offset=1)


def tuple_text(items):
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


class Expr(NamedTuple):
    form: str
    operands: tuple = ()
    meaning: Callable | str | None = None  # For a leaf, Python text; by default the form.
    dtype: str | None = None
    shape: tuple | None = None  # None for what is no tensor: a subscript, an untyped number.
    is_view: bool = False

    def __str__(self):
        return self.form.format(*self.operands)

    def evaluate(self, names):
        if callable(self.meaning):
            return self.meaning(*(operand.evaluate(names) for operand in self.operands))
        return eval(compiled(self.meaning or self.form), names)


@lru_cache(maxsize=4096)
def compiled(text):
    return compile(text, "<program>", "eval")


def name_of(name, dtype, shape):
    return Expr(name, dtype=dtype, shape=shape, is_view=True)


def subscript(items):
    text = ", ".join(items)
    return Expr(text, meaning=f"s_[{text},]")


def check_slice(item, extent):
    """Slices do not clamp. Negative bounds are only ever written as constants."""
    start, stop = (
        end + extent if end is not None and end < 0 else end for end in (item.start, item.stop)
    )
    if (item.step or 1) > 0:
        good = 0 <= (start or 0) <= (extent if stop is None else stop) <= extent
    else:
        start = extent - 1 if start is None else start
        good = (-1 if stop is None else stop) <= start < extent
    if not good:
        raise BoundsError


def index(x, items):
    """A view by integers, slices and None."""
    indexed = [item for item in items if item is not None]
    for item, extent in zip(indexed, x.low.shape, strict=False):
        if isinstance(item, slice):
            check_slice(item, extent)
        elif not -extent <= item < extent:
            raise BoundsError
    return x.map(lambda array: array[(*items, ...)])


def checked_indices(x, axis, indices):
    """The NumPy subscript for a gather or a scatter from `axis` on."""
    arrays = [i.decided() for i in indices]
    for array, extent in zip(arrays, x.low.shape[axis:], strict=False):
        if (array < 0).any() or (array >= extent).any():
            raise BoundsError
    return (slice(None),) * axis + tuple(array.astype(np.int64) for array in arrays)


def store(place, value):
    value = ranges.convert(value, place.dtype)
    if place.low is place.high:
        # These bytes may be read as another dtype, so each bit has to be known.
        value.decided()
        if KIND[place.dtype] >= FLOAT and np.isnan(value.low).any():
            raise UndecidedError
    low, high = value.low.copy(), value.high.copy()
    place.low[...], place.high[...] = low, high


class Jump(Exception):
    """A `break` or a `continue` on its way to its loop."""


class Statement(NamedTuple):
    """Its meaning takes the names in scope, its operands' values, and then its blocks."""

    form: str
    operands: tuple
    meaning: Callable
    blocks: tuple = ()
    places: int = 0  # How many of the first operands must stay as they are, being storage.
    races: bool = False

    def lines(self):
        lines = self.form.format(*self.operands).split("\n")
        for number, block in enumerate(self.blocks):
            if number and not block:
                continue
            lines[-1] += " else {" if number else " {"
            lines += [f"    {line}" for statement in block for line in statement.lines()] + ["}"]
        return lines


def run_block(names, block):
    for statement in block:
        values = (operand.evaluate(names) for operand in statement.operands)
        statement.meaning(names, *values, *statement.blocks)


def run_iteration(names, body):
    """Returns whether the loop goes on."""
    names["iterations"] += 1
    if names["iterations"] > MOST_ITERATIONS:
        raise UndecidedError
    try:
        run_block(names, body)
    except Jump as jump:
        return jump.args != ("break",)
    return True


def walk(block):
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from walk(inner)


class Parameter(NamedTuple):
    name: str
    role: str  # "", "out" or "inout" for a tensor; "scalar".
    dtype: str
    shape: tuple
    below: Extent | None = None  # For indices, the extent of the axis that they are for.
    strays: bool = False  # Whether one of those indices is out of bounds.

    def __str__(self):
        if self.role == "scalar":
            return f"{self.name}: {self.dtype}"
        return f"{self.role} {self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]".strip()

    def contents(self, seed, sizes):
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        shape = [eval(compiled(str(extent)), dict(sizes)) for extent in self.shape]
        if math.prod(shape) > MOST_ELEMENTS:
            raise UndecidedError
        if self.role == "out":
            return ranges.anything(self.dtype, shape)
        if self.below is None:
            return ranges.point(self.dtype, random_array(rng, self.dtype, shape))
        extent = eval(compiled(str(self.below)), dict(sizes))
        highest = np.iinfo(ranges.NUMPY[self.dtype]).max
        array = np.array(rng.integers(0, max(min(extent, highest), 1), shape))
        if self.strays and array.size:
            array.flat[rng.integers(array.size)] = rng.choice(
                [-1, extent, extent, 2**32 + 1, -(2**63)]
            )
        return ranges.point(self.dtype, array)


@dataclass(frozen=True)
class Program:
    seed: int
    body: tuple
    candidates: tuple  # Parameters, of which those that the body names are declared.
    sizes: dict  # Each is one capital letter.
    constants: frozenset  # The sizes that are known at compile time.
    requirements: tuple
    strays: bool  # Whether an access was put out of bounds on purpose.

    def lines(self):
        return [line for statement in self.body for line in statement.lines()]

    def races(self):
        return any(statement.races for statement in walk(self.body))

    def signature(self):
        """The declared parameters, then the sizes that are arguments, constants and implicit."""
        text = "\n".join(self.lines())
        words = set(re.findall(r"\w+", text))
        declared = [parameter for parameter in self.candidates if parameter.name in words]
        words.update(re.findall(r"\w+", " ".join([*map(str, declared), *self.requirements])))
        alone = {str(extent) for parameter in declared for extent in parameter.shape}
        used = [size for size in self.sizes if size in words]
        constants = [size for size in used if size in self.constants]
        implicit = [size for size in used if size in alone and size not in constants]
        return (
            declared,
            [size for size in used if size not in constants + implicit],
            constants,
            implicit,
        )

    def source(self, tag=""):
        """The kernel `k` and its constants, with `tag` after their names."""
        declared, explicit, constants, implicit = self.signature()
        listed = f"[{', '.join(implicit)}]" if implicit else ""
        parameters = ", ".join([f"{size}: i64" for size in explicit] + list(map(str, declared)))
        requires = f" requires {', '.join(self.requirements)}" if self.requirements else ""
        lines = [f"const {size} = {self.sizes[size]}" for size in constants]
        lines.append(f"kernel k{tag}{listed}({parameters}){requires} {{")
        text = "\n".join([*lines, *(f"    {line}" for line in self.lines()), "}\n"])
        return re.sub(rf"\b({'|'.join(constants)})\b", rf"\g<1>{tag}", text) if constants else text

    def arguments(self):
        """Each argument in C order, as a parameter and its contents."""
        declared, explicit, _, implicit = self.signature()

        def sizes(names):
            return [
                (Parameter(n, "scalar", "i64", ()), ranges.point("i64", self.sizes[n]))
                for n in names
            ]

        given = [(parameter, parameter.contents(self.seed, self.sizes)) for parameter in declared]
        return sizes(explicit) + given + sizes(implicit)

    def evaluate(self, arguments):
        """The range of each `out` and `inout` after a run. May raise `BoundsError`."""
        names = {"s_": np.s_, "minimum": min, "cdiv": lambda a, b: -(-a // b), "iterations": 0}
        names |= {p.name: value.copy() if "out" in p.role else value for p, value in arguments}
        names |= self.sizes
        if not all(eval(requirement, names) for requirement in self.requirements):
            raise UndecidedError
        run_block(names, self.body)
        return {p.name: names[p.name] for p, _ in arguments if "out" in p.role}


def with_helpers(text):
    return text + "".join(source for name, source in HELPERS.items() if f"{name}(" in text)
