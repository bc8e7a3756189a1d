"""Checks the includes of a source tree against a table of its folders: includes.py TABLE ROOT"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include "(.*)"')
SOURCES = {".c", ".h", ".def", ".y", ".re"}
# The lexer and the grammar are written for generators, and are part of the parser.
PART_OF = {"grammar": "syntax"}


def read_table(path):
    """Each folder's header for outsiders, and the headers that it may include besides its own."""
    public, inherited, allowed = {}, {}, {}
    for line in path.read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        folder, header, *names = line.split()
        if later := [name for name in names if "." not in name and name not in public]:
            sys.exit(f"{path.name}: `{folder}` names `{later[0]}`, which is not above it")
        public[folder] = f"{folder}/{header}"
        below = set().union(*(inherited[name] for name in names if "." not in name))
        inherited[folder] = below | {public[folder]}
        allowed[folder] = below | {name for name in names if "." in name}
    return public, allowed


def folder_of(path):
    folder = str(Path(path).parent).removeprefix("compiler/")
    return PART_OF.get(folder, folder)


def faults(root, public, allowed):
    files = [path for top in ["compiler", *PART_OF] for path in sorted((root / top).rglob("*"))]
    for path in (path.relative_to(root) for path in files if path.suffix in SOURCES):
        folder = folder_of(path)
        if folder not in public:
            yield f"{path}: `{folder}` is not in the table"
            continue
        for number, line in enumerate((root / path).read_text().splitlines(), 1):
            header = match[1] if (match := INCLUDE.match(line)) else None
            if not header or folder_of(header) == folder or header in allowed[folder]:
                continue
            if (instead := public.get(folder_of(header))) in allowed[folder]:
                yield f"{path}:{number}: `{header}` is private: include `{instead}`"
            else:
                yield f"{path}:{number}: `{folder}` may not include `{header}`"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[2]), *read_table(Path(sys.argv[1])))) or None)
