from collections.abc import Mapping
from typing import Any

version: str
cpu_features: int

class Kernel:
    def __init__(
        self,
        descriptor: object,
        positional: tuple[int, ...],
        named: dict[str, int],
        libraries: Mapping[type | None, Any],
        /,
    ) -> None: ...
    def __call__(self, /, *arguments: Any, **named: Any) -> Any: ...

def find(path: bytes, symbol: str, /) -> tuple[object, str, str, str, tuple[Any, ...]]: ...
def dtype_name(code: int, /) -> str: ...
def set_num_threads(count: int, /) -> None: ...
def get_num_threads() -> int: ...
