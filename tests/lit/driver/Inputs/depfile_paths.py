"""Puts each punctuation mark in each path of a depfile, and lists those that get a warning."""

import os
import shutil
import string
import subprocess
from pathlib import Path

MARKS = sorted(set(string.punctuation + " é") - {"/"})


def is_stale(tool, paths):
    """Whether the tool would build the output again; None if it stops."""
    if tool == "make":
        Path("Makefile").write_text("include k.d\n%.ll:\n\t@echo again\n")
        command = ["make", "-r", "-n", "--", paths["output"]]
    else:
        output = paths["output"].replace("$", "$$").replace(" ", "$ ").replace(":", "$:")
        rule = "rule r\n command = again\n depfile = k.d\n generator = 1\n"
        Path("build.ninja").write_text(f"{rule}build {output}: r\n")
        command = ["ninja", "-n"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode else "again" in done.stdout


def follows(tool, paths):
    """The output is stale just when the source or the import is newer."""
    for newest in "output", "source", "import":
        for role, path in paths.items():
            os.utime(path, (0, 2000 if role == newest else 1000))
        if is_stale(tool, paths) != (newest != "output"):
            return False
    return True


def attempt(role, mark):
    """Returns the tools that were warned of."""
    folder = Path(f"a{mark}b")
    folder.mkdir()
    paths = {"output": "k.ll", "source": "k.kdsl", "import": "./two.kdsl"}
    paths[role] = str(folder / paths[role])
    Path(paths["source"]).write_text('import "two.kdsl"\n')
    Path(paths["import"]).write_text("const TWO = 2\n")
    command = ["kdsl", "build", paths["source"], "-o", paths["output"], "--depfile", "k.d"]
    command += ["-I", os.path.dirname(paths["import"])]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    warned = [tool for tool in ("make", "ninja") if tool.title() in said]
    for tool in {"make", "ninja"}.difference(warned):
        assert follows(tool, paths), (tool, Path("k.d").read_text())
    for path in paths.values():
        os.remove(path)
    shutil.rmtree(folder)
    return warned


for role in "output", "source", "import":
    warnings = {mark: attempt(role, mark) for mark in MARKS}
    for tool in "make", "ninja":
        print(f"{role} {tool}:", "".join(mark for mark in MARKS if tool in warnings[mark]))
