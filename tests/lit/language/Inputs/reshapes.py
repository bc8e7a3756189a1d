"""Reshapes random slices of transposes, and holds kdsl to NumPy's choice of a view or a copy."""

import math
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from kernels import expect

draw = random.Random(int(sys.argv[1]) if len(sys.argv) > 1 else 0)


def selection(shape):
    order = list(range(len(shape)))
    if draw.random() < 0.3:
        draw.shuffle(order)
    forms = [":", ":", ":", "::2", "::-1", "::-2", "1:", ":-1", ":1", "0"]
    indices = [draw.choice(forms) + draw.choice(["", "", "", ", None"]) for _ in shape]
    return f".transpose({order})[{', '.join(indices)}, ...]"


def regroup(shape):
    """The same prime factors, mostly in the same order, in other groups."""
    factors = [1] * draw.randrange(2)
    for extent in shape:
        factors += {4: [2, 2], 6: draw.choice([[2, 3], [3, 2]]), 18: [2, 9]}.get(extent, [extent])
    if draw.random() < 0.1:
        draw.shuffle(factors)
    cuts = sorted(draw.choices(range(len(factors) + 1), k=draw.randrange(6)))
    return tuple(math.prod(factors[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True))


views, copies = [], []
while len(views) < 60 or len(copies) < 20:
    x = np.zeros(draw.choices([1, 2, 3, 4, 6, 18], k=draw.randint(1, 3)), "f4")
    text = selection(x.shape)
    text += f".reshape({regroup(eval('x' + text).shape)})"
    result = eval("x" + text)
    (views if result.size == 0 or np.shares_memory(x, result) else copies).append((x, text))


def write(cases, line):
    parameters = [f"inout x{i}: f32{list(x.shape)}" for i, (x, _) in enumerate(cases)]
    lines = [line.format(f"x{i}{text}") for i, (_, text) in enumerate(cases)]
    Path("k.kdsl").write_text(f"kernel k({', '.join(parameters)}) {{\n" + "\n".join(lines) + "}")


write(copies, "{} = 0")
said = subprocess.run(["kdsl", "check", "k.kdsl"], capture_output=True, text=True, check=False)
assert len(re.findall("`reshape` is a copy", said.stderr)) == len(copies), said.stderr

del views[60:]
write(views, "{0} = 2 * {0} + arange({0}.size).reshape({0}.shape)")
inputs = {f"x{i}": np.arange(x.size, dtype="f4").reshape(x.shape) for i, (x, _) in enumerate(views)}
outputs = {name: x.copy() for name, x in inputs.items()}
for x, (_, text) in zip(outputs.values(), views, strict=True):
    view = eval("x" + text, {"x": x})
    view[...] = 2 * view + np.arange(view.size).reshape(view.shape)
expect("k.kdsl", "k", inputs, **outputs)
