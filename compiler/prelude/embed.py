"""Joins the prelude's source files into one C array: embed.py OUTPUT INPUT..."""

import sys
import textwrap
from pathlib import Path


def main(output: str, *inputs: str) -> None:
    text = "".join(Path(name).read_text(encoding="ascii") for name in inputs)
    # An array of numbers, because C promises string literals of only 4095 characters.
    numbers = textwrap.fill(", ".join(str(ord(character)) for character in text), 100)
    array = f"static const char prelude_text[] = {{\n{numbers}\n}};\n"
    Path(output).write_text(array, encoding="ascii")


if __name__ == "__main__":
    main(*sys.argv[1:])
