"""Compiled libraries on disk.

An entry is one file, renamed into place, so processes that compile at once need no lock. It is the
library, then what the loader ignores: a line of JSON and a checksum of all that came before.
"""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import _native
from ._build import COMMAND, Recipe, build

CHECKSUM_BYTES = hashlib.sha256().digest_size


class Entry(NamedTuple):
    path: Path
    kernels: list[str]
    warnings: str


def cache_dir() -> Path:
    """The folder of compiled code. It may be emptied at any time."""
    if chosen := os.environ.get("KDSL_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kdsl"
    ).absolute()


@functools.cache
def cpu_model() -> list[str]:
    fields = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
            first_core = file.read(1024).partition("\n\n")[0]
    except OSError:
        return []
    return [line for line in first_core.splitlines() if line.startswith(fields)]


def key_of(recipe: Recipe) -> str:
    command = COMMAND.stat()
    compiler = (_native.version, _native.__file__, command.st_size, command.st_mtime_ns)
    cpu = (os.uname().machine, _native.cpu_features, cpu_model())
    folder = recipe.folder if "-g" in recipe.options else ""
    facts = (compiler, cpu, recipe.files, recipe.include_dirs, recipe.options, folder)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def read_entry(path: Path) -> Entry | None:
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    body, checksum = contents[:-CHECKSUM_BYTES], contents[-CHECKSUM_BYTES:]
    if hashlib.sha256(body).digest() != checksum:
        return None
    return Entry(path, *json.loads(body.rpartition(b"\n")[2]))


def write_entry(path: Path, contents: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, path.name).write_bytes(contents)
        os.replace(Path(folder, path.name), path)


@contextlib.contextmanager
def entry_for(recipe: Recipe, key: str) -> Iterator[Entry]:
    """Where the cache cannot be written, the entry is a file that lasts only for the block."""
    path = cache_dir() / f"{key}.so"
    if entry := read_entry(path):
        yield entry
        return
    with tempfile.TemporaryDirectory(prefix="kdsl-") as scratch:
        built = build(recipe, Path(scratch))
        body = built.library + b"\n" + json.dumps([built.kernels, built.warnings]).encode()
        try:
            write_entry(path, body + hashlib.sha256(body).digest())
        except OSError:
            path = Path(scratch, path.name)
            path.write_bytes(built.library)
        yield Entry(path, built.kernels, built.warnings)
