"""A kernel's parameters, as Python shows and takes them."""

import inspect
import keyword
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import _native
from ._arrays import numpy_dtype


class Parameter(NamedTuple):
    """A parameter in a descriptor. The extension gives the fields by position."""

    name: str
    role: str
    dtype: int
    shape: str
    sizes: tuple[int, ...]
    is_strided: bool
    fallback: bytes | None
    variable: int  # The index of the type variable that is its dtype, or -1.
    choice_bytes: bytes | None
    is_batched: bool  # A tensor with `...`, or the size that is the product of those axes.
    is_separable: bool  # That size, if batches may be split or joined.
    rank: int  # `...` counts as one axis.
    formulas: str  # Of the extents, as in the compiler's llvm/formula.h.

    @property
    def dtype_name(self) -> str:
        return _native.dtype_name(self.dtype)

    @property
    def choices(self) -> list[int]:
        """The dtypes of a type variable."""
        return [int(dtype) for dtype in np.frombuffer(self.choice_bytes or b"", np.int32)]

    @property
    def default(self) -> object:
        if self.fallback is None:
            return None if self.role in ("out", "size", "type") else inspect.Parameter.empty
        value = np.frombuffer(self.fallback, numpy_dtype(self.dtype))[0]
        # An f32 is shown with the fewest digits that mean it.
        return float(str(value)) if value.dtype.kind == "f" else value.item()


class Signature:
    """`positional` has the index of each parameter that goes by position, and `named` of all.

    The keyword `device` is -1 there. It takes an underscore if a parameter has its name.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        names = [each.name for each in parameters]
        inferred = {size for each in parameters if each.role != "out" for size in each.sizes}
        self.named: dict[str, int] = {}
        self.positional: list[int] = []
        self.shown: list[inspect.Parameter] = []
        self.shows_positions, self.met_default = True, False
        for index, each in enumerate(parameters):
            if each.role in ("stride", "stream"):
                continue
            usable = each.name
            while keyword.iskeyword(usable) or (usable != each.name and usable in names):
                usable += "_"
            self.named[each.name] = self.named[usable] = index
            if index not in inferred:
                self.add(index, usable)
        device = "device"
        while device in self.named:
            device += "_"
        self.named[device] = -1

    def add(self, index: int, name: str) -> None:
        each = self.parameters[index]
        shown = inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=each.default,
            annotation=self.type_of(each),
        )
        if each.role not in ("out", "type"):
            # `inspect` has no way to show a position without a default after one that has one.
            self.shows_positions &= not (self.met_default and shown.default is shown.empty)
            self.met_default |= shown.default is not shown.empty
            if self.shows_positions:
                shown = shown.replace(kind=shown.POSITIONAL_OR_KEYWORD)
            self.positional.append(index)
        self.shown.append(shown)

    def type_of(self, each: Parameter) -> str:
        if each.role == "type":
            return f"({', '.join(map(_native.dtype_name, each.choices))})"
        if each.variable >= 0:
            return self.parameters[each.variable].name + each.shape
        return each.dtype_name + each.shape

    def for_inspect(self, is_pure: bool = False) -> inspect.Signature:
        """A pure function takes no `out`, and returns those and the `inout`s."""
        shown = sorted(self.shown, key=lambda each: each.kind)
        if not is_pure:
            return inspect.Signature(shown)
        taken = [each for each in shown if self.parameters[self.named[each.name]].role != "out"]
        types = [self.type_of(each) for each in self.parameters if each.role in ("out", "inout")]
        returned = types[0] if len(types) == 1 else f"tuple[{', '.join(types)}]"
        return inspect.Signature(taken, return_annotation=returned)

    def declaration(self, name: str) -> str:
        variables, declared = [], []
        for each in self.parameters:
            text = f"{each.name}: {self.type_of(each)}"
            if each.role == "type":
                variables.append(text)
            elif each.role not in ("size", "stride", "stream"):
                direction = f"{each.role} " if each.role in ("out", "inout") else ""
                default = "" if each.fallback is None else f" = {each.default}"
                declared.append(f"{direction}{'strided ' * each.is_strided}{text}{default}")
        brackets = f"[{', '.join(variables)}]" if variables else ""
        return f"kernel {name}{brackets}({', '.join(declared)})"
