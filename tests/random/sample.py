"""A kernel that a generator writes as text, with the way to call it."""

from collections.abc import Callable
from typing import NamedTuple


class Sample(NamedTuple):
    """`call(rng)` draws the C arguments, each with its name and whether it is written.

    `call(rng, given)` takes the sizes in `given`, which may be those named in `sizes`. Results stay
    exact if none is raised, or else if their product and every tensor are within `room`.

    `meaning(helpers, arguments)` gives the outputs by name, where the interpreter is no judge.
    """

    text: str
    call: Callable
    sizes: str = ""
    room: int = 0
    helpers: str = ""
    schedule: str = ""  # Lines to force, which bring out what the generator is about.
    tolerance: float = 0  # For functions that round. It is relative, to 1 at the least.
    meaning: Callable | None = None
    calls: int = 4  # How many to draw.


def source_of(samples):
    helpers = dict.fromkeys(sample.helpers for sample in samples.values())
    return "".join([*helpers, *(sample.text for sample in samples.values())])
