#!/usr/bin/env python3
"""Tests `kdsl fmt` on scrambled sources. docs/random-programs.md gives the method."""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from generator import generate
from program import with_helpers
from ranges import UndecidedError

ROOT = Path(__file__).parents[2]
TOKEN = re.compile(
    r'#.*|"(?:[^"\\\n]|\\.)*"|\n|\.\.\.|0[xX]\w+|(?:\d[\d_]*\.?|\.\d)[\d_]*(?:[eE][-+]?)?\w*|\w+'
    r"|(?:\*\*|//|<<|>>|[-+*/%@&|^<>=!])=?|\S"
)
CONTINUES = re.compile(r"and|or|else|[-+*/%@&|^<>=!,]+")  # A line may end after one of these.
SPACES = [" ", " ", "  ", "\t", " \f"]
REMARKS = ["#", "# a, b", '#é"(', "## {\t ", "# " + "long " * 30]

np.seterr(all="ignore")


def comments(text):
    return [token.rstrip(" \t") for token in TOKEN.findall(text) if token[0] == "#"]


def line_break(rng, with_comments):
    lines = rng.choice([1, 1, 2, 3])
    return "".join(
        rng.choice(REMARKS) * (with_comments and rng.random() < 0.4) + "\n" + rng.choice(SPACES)
        for _ in range(lines)
    )


def scramble(rng, text, with_comments):
    """Without comments, it keeps what the style keeps: empty lines, and blocks on one line."""
    rate = rng.choice([0.01, 0.1, 0.5])
    result, depth, commas, may_lead = [], 0, [], True
    for line in text.splitlines():
        tokens = TOKEN.findall(line)
        is_free = with_comments or not (comments(line) or "}" in tokens or "{" in tokens[:-1])
        for before, token in zip(["", *tokens], tokens, strict=False):
            if token in ")]" and commas.pop() and before not in ",#" and rng.random() < 0.3:
                result.append(",")
            if depth:  # The parser takes two `if`s that start lines for statements.
                may_break = before != "var" and (token != "if" or may_lead)
            else:
                may_break = CONTINUES.fullmatch(before) or token in ("{", "else")
            if before and is_free and may_break and rng.random() < rate:
                result.append(line_break(rng, with_comments))
            is_tight = (before in "([{," or token in ")]},") and rng.random() < 0.5
            result += ["" if is_tight else rng.choice(SPACES) if before else " ", token]
            if token in ("if", "else", "{"):
                may_lead = token != "if"
            if token in "([":
                commas.append(False)
            elif token == "," and commas:
                commas[-1] = True
            depth = len(commas)
        result.append("\n")
    return "".join(result)


def random_programs(seeds):
    for seed in seeds:
        with suppress(UndecidedError):
            yield f"seed-{seed}", with_helpers(generate(seed, False).source())


def repository_sources(kdsl):
    paths = [
        path
        for folder in ["compiler", "samples", "tests"]
        for path in sorted((ROOT / folder).rglob("*.kdsl"))
    ]
    errors = run(kdsl, "fmt", "--check", *paths).stderr
    for path in paths:
        if f"{path}:" not in errors:
            yield "-".join(path.relative_to(ROOT).with_suffix("").parts), path.read_text()


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return done


def test(kdsl, folder, sources, seed):
    """Yields the faults. Each source is formatted as it is, respaced, and with comments added."""
    rng, files = random.Random(seed), {}
    for name, text in sources.items():
        files[folder / f"{name}.kdsl"] = text
        files[folder / f"{name}.spaced.kdsl"] = scramble(rng, text, False)
        files[folder / f"{name}.commented.kdsl"] = scramble(rng, text, True)
    for path, text in files.items():
        path.write_text(text)
        path.with_suffix(".before").write_text(text)

    def trees(paths):
        return run(kdsl, "check", "--dump", "ast", *paths).stdout

    expected = trees(folder / f"{name}.kdsl" for name in sources)
    yield from run(kdsl, "fmt", folder).stderr.splitlines()
    if trees(folder / f"{name}.commented.kdsl" for name in sources) != expected:
        yield "a tree has changed"
    for path in run(kdsl, "fmt", "--check", folder).stdout.splitlines():
        yield f"{path} changes when it is formatted again"
    for path, text in files.items():
        if comments(path.read_text()) != comments(text):
            yield f"{path} has other comments"
    for name in sources:
        spaced = folder / f"{name}.spaced.kdsl"
        if spaced.read_text() != (folder / f"{name}.kdsl").read_text():
            yield f"{spaced} is not as {name}.kdsl is"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20, help="of random programs")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work here, and keep the files")
    options = parser.parse_args()
    kdsl = options.build / "compiler/kdsl"
    sources = dict(repository_sources(kdsl))
    sources.update(random_programs(range(options.seed, options.seed + options.count)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        faults = list(test(kdsl, folder, sources, options.seed))
    print(*faults, f"{len(sources)} sources, {len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
