"""Counts the work that kernels do, at sizes far too large to run.

The count is the price of a kernel's schedule: its instructions and its bytes, through every loop.
"""

import re
import subprocess

SMALL, LARGE = 12, 1 << 20
# Work that grows too fast is LARGE / SMALL times too much. These cover every constant factor.
FACTOR, ALLOWANCE = 100, 10_000


def decisions(kdsl, path, *flags):
    """Each kernel's price and the names of its sizes."""
    command = [kdsl, "check", path, "--dump", "decisions", *flags]
    record = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    pattern = r"^kernel (\w+) .*# about (\S+) cycles\n((?:  \w+ size = .*\n)*)"
    return {
        kernel: (float(price), re.findall(r"(\w+) size", lines))
        for kernel, price, lines in re.findall(pattern, record, re.M)
    }


def prices(kdsl, path, sizes, *flags):
    """Each kernel's price, with the sizes that are given for it."""
    lines = []
    for kernel, values in sizes.items():
        lines += [f"kernel {kernel}", *(f"  {name} size = {n}" for name, n in values.items())]
    schedule = path.with_suffix(".schedule")
    schedule.write_text("\n".join([*lines, ""]))
    found = decisions(kdsl, path, "--schedule", schedule, *flags)
    return {kernel: price for kernel, (price, _) in found.items()}


def exceeds(price, reference):
    return price > FACTOR * reference + ALLOWANCE


def outgrown(kdsl, path):
    """Describes each kernel that does far more than at -O0, once one of its sizes is large."""
    names = {kernel: sizes for kernel, (_, sizes) in decisions(kdsl, path, "-O0").items()}
    found = {}
    for turn in range(max(map(len, names.values()), default=0)):
        sizes = {
            kernel: {name: LARGE if i == turn else SMALL for i, name in enumerate(own)}
            for kernel, own in names.items()
        }
        plain = prices(kdsl, path, sizes, "-O0")
        for kernel, price in prices(kdsl, path, sizes).items():
            if exceeds(price, plain[kernel]):
                found[kernel] = f"{price:g} cycles, not {plain[kernel]:g}, with {sizes[kernel]}"
    return found
