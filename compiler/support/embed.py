"""Writes files as one of the C lists that embedded.h declares: embed.py OUTPUT NAME INPUT..."""

import sys
from pathlib import Path

LINE_BYTES = 24


def initializer(path: Path) -> str:
    data = path.read_bytes()
    pieces = [data[at : at + LINE_BYTES] for at in range(0, len(data), LINE_BYTES)]
    lines = "\n".join('"' + "".join(f"\\{byte:o}" for byte in piece) + '"' for piece in pieces)
    return f'{{"{path.name}",\n{lines},\n{len(data)}}},\n'


def main(output: str, name: str, *inputs: str) -> None:
    files = "".join(initializer(Path(path)) for path in inputs)
    text = f'#include "support/embedded.h"\nconst EmbeddedFile {name}[] = {{\n{files}{{0}}}};\n'
    Path(output).write_text(text, encoding="ascii")


if __name__ == "__main__":
    main(*sys.argv[1:])
