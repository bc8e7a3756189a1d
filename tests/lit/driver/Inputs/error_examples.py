"""Tries the kdsl and C examples of the error manual: error_examples.py MANUAL CC RUNTIME"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

manual, compiler, runtime = sys.argv[1:]
HOST = """#include "example.h"
#include <stdio.h>
int main(void) {{ {} return fputs(status ? kdsl_last_error() : "", stderr) < 0 || status; }}
"""


def run(command, check=False):
    return subprocess.run(shlex.split(command), capture_output=True, text=True, check=check)


def try_kdsl(example):
    Path("example.kdsl").write_text(example)
    kind, options = re.match(r"(?:# (run|options): (.*))?", example).groups("")
    return run(f"kdsl {'run' if kind == 'run' else 'check'} example.kdsl {options}")


def try_c(example):
    Path("example.kdsl").write_text(re.match(r"/\* (.*) \*/", example)[1])
    Path("host.c").write_text(HOST.format(example))
    run("kdsl build example.kdsl", check=True)
    run(f"{compiler} host.c example.o {runtime} -o host", check=True)
    return run("./host")


tried = []
for section in Path(manual).read_text().split("\n## ")[1:]:
    name = section.split()[0]
    examples = re.findall(r"^(Wrong|Right):\n\n```(kdsl|c)\n(.*?)```", section, re.M | re.S)
    for verdict, language, example in examples:
        done = try_kdsl(example) if language == "kdsl" else try_c(example)
        wanted = [name] if verdict == "Wrong" else []
        found = re.findall(r"(?:error|warning)\[(\w+)\]", done.stderr)
        assert found == wanted and bool(done.returncode) == bool(wanted), (name, done.stderr)
        tried.append(name)
print(len(tried), "examples of", len(set(tried)), "classes")
