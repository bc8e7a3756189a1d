"""Gradients through stores, branches and loops, against PyTorch.

Each program is also run as Python, on tensors that copy what they read, as kdsl's values do.
"""

import re

import pytest
from harness import derivative_agrees
from hypothesis import strategies as st

PROGRAMS = {
    "recurrence": """
        var h = tanh(b); var loss = sum(b)
        for t in range(M) { h[...] = tanh(h * b + a[t]); loss[...] += sum(h * h) }
        h + loss""",
    "matrix": """
        var h = b; let w = sin(b[:, None] - 2 * b)
        for t in range(M) { h[...] = tanh(h @ w / 9 + a[t]) }
        h""",
    "rows": """
        var h = a
        for t in range(1, M) { h[t] = sin(h[t - 1] * b + h[t]) }
        h""",
    "stencil": """
        var u = b
        for t in range(M) { u[1:-1] += sin(a[t, 1:-1]) * (u[2:] + u[:-2] - 2 * u[1:-1]) / 4 }
        u""",
    "triangle": """
        var h = a
        for t in range(M) { for j in range(t) { h[j, : j % N] *= cos(h[t, : j % N] + b[0]) } }
        h""",
    "scatters": """
        var u = b
        for t in range(M) { u[ids] = sin(u + a[t]); u[ids] *= cos(b) }
        u""",
    "jumps": """
        var u = b; var t = 0
        while t < M { t += 1; if a[t - 1, 0] > 1 { continue }; u[...] = sin(u * a[t - 1]) ;\
            if u[0] > 0.7 { break } }
        u""",
    "until small": """
        var y = b
        parallel for j in range(N) { var z = b[j] + sum(a[:, j]) ;\
            while abs(z) > 0.2 { z[...] = 0.6 * sin(z) }; y[j] = z }
        y""",
    "accumulations": """
        var total = b[0]; var product = b[1]; var top = b[0]
        parallel for t in range(M) { total[...] += sum(sin(a[t] * b)) ;\
            product[...] *= cos(a[t, 0]); top[...] = maximum(top, a[t, 1]) }
        total * product + top""",
}


def as_python(program):
    lines, depth = [], 0
    for piece in re.split(r"([{}])|[;\n]", program):
        piece = (piece or "").strip().removeprefix("let ").removeprefix("parallel ")
        depth += (piece == "{") - (piece == "}")
        if piece == "{":
            lines[-1] += ":"
        elif piece and piece != "}":
            piece = re.sub(r"var (\w+) = (?!0$)(.*)", r"\1 = Variable(\2)", piece)
            lines.append("    " * depth + piece.removeprefix("var "))
    return "\n".join([*lines[:-1], f"result = 1 * ({lines[-1]})"])


def in_pytorch(program, a, b, ids):
    import torch

    class Variable(torch.Tensor):
        def __new__(cls, value):
            return value.clone().as_subclass(cls)

        @classmethod
        def __torch_function__(cls, function, types, arguments=(), keywords=None):
            with torch._C.DisableTorchFunctionSubclass():
                if function is not torch.Tensor.__setitem__:
                    arguments = [x.clone() if isinstance(x, cls) else x for x in arguments]
                elif arguments[1] is ids:
                    return scatter(arguments[0], arguments[2])
                return function(*arguments, **keywords or {})

    def scatter(place, values):
        for index, value in zip(ids.tolist(), values, strict=True):
            place[index] = value

    def multiply_at(place, factors):
        for index, factor in zip(ids.tolist(), factors, strict=True):
            place[index] = place[index] * factor

    scope = vars(torch) | {"M": len(a), "N": len(b), "a": a, "b": b, "ids": ids, "range": range}
    scope |= {"Variable": Variable, "multiply_at": multiply_at}
    exec(re.sub(r"(\w+)\[ids\] \*= (.*)", r"multiply_at(\1, \2)", as_python(program)), scope)
    return scope["result"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_derivative_through(name):
    derivative_agrees(
        "let (M, N) = a.shape\n" + PROGRAMS[name],
        "a: f64[M, N], b: f64[N], ids: i64[N]",
        lambda a, b, ids: in_pytorch(PROGRAMS[name], a, b, ids),
        requires="N >= 2",
        tolerance=1e-10,
        examples=8,
        M=st.integers(0, 7),
        N=st.sampled_from([2, 3, 9, 17]),
        ids=lambda random, shape, known: random.integers(0, known["N"], shape),
    )
