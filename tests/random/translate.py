"""Runs helpers in Python, if their text is Python but for its braces and a few words."""

import re

MOST_ROUNDS = 99  # Of a `while`, which shrinking may have made endless.
CHANGES = {
    r"^fn ": "def ",
    r"^else if ": "elif ",
    r"^(let|parallel) ": "",
    r"^var (\w+) = (.*)": r"\1 = array(\2)",
    r"^(\w+)\[ids\] \+= (.*)": r"add.at(\1, ids, \2)",
    r"^(\w+)\[ids\] \*= (.*)": r"multiply.at(\1, ids, \2)",
}


def lines_of(helpers):
    indent = ""
    for text in map(str.strip, helpers.splitlines()):
        indent = indent[text.startswith("}") :]
        line = text.strip("{ }")
        for pattern, replacement in CHANGES.items():
            line = re.sub(pattern, replacement, line)
        if not text.endswith("{"):
            yield indent + line
            continue
        if line.startswith("while "):
            yield f"{indent}for _ in range({MOST_ROUNDS}):"
            yield f"{indent} if not ({line.removeprefix('while ')}): break"
        else:
            yield from (f"{indent}{line}:", f"{indent} pass")
        indent += " "


def translated(helpers, names):
    """The last of them, as a function that sees `names`. A `var` is made by their `array`."""
    scope = dict(names)
    exec("\n".join(lines_of(helpers)), scope)
    return scope[re.findall(r"^fn (\w+)", helpers, re.M)[-1]]
