"""The `kdsl` command that the package carries: `python -m kdsl`, and the script that pip makes."""

import os
import sys

from ._build import COMMAND


def main() -> None:
    os.execv(COMMAND, ["kdsl", *sys.argv[1:]])


if __name__ == "__main__":
    main()
