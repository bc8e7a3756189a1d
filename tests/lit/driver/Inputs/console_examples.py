"""Saves a page's kdsl example and runs its console examples: console_examples.py PAGE FILE_NAME"""

import re
import subprocess
import sys
from pathlib import Path

page = Path(sys.argv[1]).read_text()
Path(sys.argv[2]).write_text(re.search(r"```kdsl\n(.*?)```", page, re.S)[1])
sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
steps = [step.split("\n", 1) for step in re.split(r"^\$ ", sessions, flags=re.M)[1:]]
for command, shown in steps:
    printed = subprocess.getoutput(command)
    pattern = ".*".join(map(re.escape, shown.rstrip("\n").split("...")))
    assert re.fullmatch(pattern, printed), (command, printed)
print(len(steps), "commands")
