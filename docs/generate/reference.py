"""Writes the built-in functions into the reference page and the editors' grammars.

    build/docs/generate/names | reference.py [--check] ROOT

With --check it writes nothing, and fails if one of those files under ROOT is stale.
"""

import argparse
import re
import sys
import textwrap
from itertools import groupby
from pathlib import Path
from typing import NamedTuple


class Function(NamedTuple):
    family: str
    name: str
    parameters: str
    summary: str


def tables(functions: list[Function], originals: dict[str, str]) -> str:
    text = ""
    for family, members in groupby(sorted(functions), lambda function: function.family):
        text += f"\n## {family}\n\n| Function | |\n| --- | --- |\n"
        for _, name, parameters, summary in members:
            aliases = "".join(f", `{alias}`" for alias in originals if originals[alias] == name)
            text += f"| `{name}({parameters})`{aliases} | " + summary.replace("|", "\\|") + " |\n"
    return text


def generated_parts(
    functions: list[Function], originals: dict[str, str]
) -> dict[str, tuple[str, str]]:
    """For each file, a pattern that finds the generated part, and what that should be."""
    # `var` keeps the colour of the keyword.
    names = sorted({*(function.name for function in functions), *originals} - {"var"})
    start = "syntax keyword kdslBuiltin "
    keywords = textwrap.fill(" ".join(names), 100, initial_indent=start, subsequent_indent=start)
    return {
        "docs/functions.md": (r"(?s)(?<=-->\n).*", tables(functions, originals)),
        "grammar/vim/syntax/kdsl.vim": (f"(?:{start}.*\n)+", keywords + "\n"),
        "grammar/textmate/kdsl.tmLanguage.json": (
            r'(?<="support\.function\.kdsl",\n      "match": "\\\\b\()[\w|]*',
            "|".join(names),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--check", action="store_true")
    parser.add_argument("root", type=Path)
    options = parser.parse_args()
    rows = [line.rstrip("\n").split("\t") for line in sys.stdin if line.startswith("Builtin\t")]
    functions = [Function(family, name, *rest) for _, name, family, *rest in rows if rest]
    originals = {name: original for _, name, original, *rest in rows if not rest}
    if not functions:
        sys.exit("no functions were given on standard input")

    stale = []
    for name, (pattern, wanted) in generated_parts(functions, originals).items():
        path = options.root / name
        text = path.read_text(encoding="utf-8")
        part = re.search(pattern, text) or sys.exit(f"{name} has lost its list of functions")
        if part[0] == wanted:
            continue
        stale.append(name)
        if not options.check:
            path.write_text(text[: part.start()] + wanted + text[part.end() :], encoding="utf-8")
    if options.check and stale:
        sys.exit(f"out of date: {', '.join(stale)}; run `./dev docs`")


if __name__ == "__main__":
    main()
