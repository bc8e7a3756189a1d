"""Loaded modules and their kernels."""

import inspect
import keyword
import operator
import os
import warnings
from collections.abc import Iterator
from typing import Any

from . import _native
from ._arrays import LIBRARIES
from ._build import PREFIX, Recipe
from ._cache import Entry, entry_for, key_of
from ._errors import CompileWarning


class Kernel(_native.Kernel):
    """A compiled kernel. `help` and `inspect.signature` show its parameters."""

    def __init__(self, module: "Module", name: str, library: bytes) -> None:
        descriptor, comment, requires, rows = _native.find(library, f"{PREFIX}{name}_descriptor")
        names = [row[0] for row in rows]
        inferred = {size for _, role, _, _, sizes in rows if role != "out" for size in sizes}
        named, positional, by_position, by_name, declared = {}, [], [], [], []
        for index, (original, role, dtype, shape, _) in enumerate(rows):
            usable = original
            while keyword.iskeyword(usable) or (usable != original and usable in names):
                usable += "_"
            named[original] = named[usable] = index
            default = None if role in ("out", "size") else inspect.Parameter.empty
            parameter = inspect.Parameter(
                usable, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=dtype + shape
            )
            if role == "out":
                by_name.append(parameter)
            elif index not in inferred:
                positional.append(index)
                by_position.append(parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD))
            if role != "size":
                direction = f"{role} " if role in ("out", "inout") else ""
                declared.append(f"{direction}{original}: {dtype}{shape}")
        super().__init__(descriptor, tuple(positional), named, LIBRARIES)

        self._module = module
        self.__name__ = self.__qualname__ = name
        self.__signature__ = inspect.Signature(by_position + by_name)
        self._declaration = f"kernel {name}({', '.join(declared)})"
        lines = self._declaration + (f" requires {requires}" if requires else "")
        self.__doc__ = f"{inspect.cleandoc(comment)}\n\n{lines}".lstrip()

    def __repr__(self) -> str:
        return f"<kdsl {self._declaration}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._module, self.__name__)


class Module:
    """The kernels of one file, as attributes and as items. Iterating gives their names."""

    def __init__(self, recipe: Recipe, entry: Entry) -> None:
        library = os.fsencode(entry.path)
        self.__recipe = recipe
        self.__kernels = {name: Kernel(self, name, library) for name in entry.kernels}
        vars(self).update(self.__kernels)

    def __getattr__(self, name: str) -> Kernel:
        raise AttributeError(f"{self!r} has no kernel `{name}`", name=name, obj=self)

    def __getitem__(self, name: str) -> Kernel:
        return self.__kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__kernels)

    def __repr__(self) -> str:
        return f"<kdsl module {self.__recipe.files[0][0]!r}: {', '.join(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return module_of, (self.__recipe,)


# A cluster's worker unpickles the same module for each task.
LOADED: dict[str, Module] = {}


def module_of(recipe: Recipe) -> Module:
    key = key_of(recipe)
    if key not in LOADED:
        with entry_for(recipe, key) as entry:
            if entry.warnings:
                warnings.warn(entry.warnings, CompileWarning, stacklevel=3)
            LOADED.setdefault(key, Module(recipe, entry))
    return LOADED[key]
