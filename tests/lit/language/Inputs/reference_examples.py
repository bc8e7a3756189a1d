"""Writes each kdsl block of the Markdown file PAGE into FOLDER, as a file of its own."""

import re
import sys
from pathlib import Path

page, folder = map(Path, sys.argv[1:])
for index, block in enumerate(re.findall(r"```kdsl\n(.*?)```", page.read_text(), re.DOTALL)):
    (folder / f"{index}.kdsl").write_text(block)
