"""Joining and padding, against the same work on tensors that were joined or padded beforehand."""

import numpy as np

from library import kernel, row

WITHIN_A_TENTH = 1 / 1.1
SLICES = "p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * p[1:-1, 1:-1]"
WINDOWS = "mean(sliding_window_view(p, (3, 3)), axis=(2, 3))"


def race(result, ours, theirs, peer):
    """Each side is a kernel's inputs, its shape for `result`, its body and its arguments."""
    dtype = f"{result.dtype.kind}{8 * result.itemsize}"

    def prepared(inputs, shape, body, *arguments):
        run = kernel(f"kernel k({inputs}, out y: {dtype}[{shape}]) {{ {body} }}")
        y = np.empty_like(result)
        return lambda: run(*arguments, y=y)

    return {"kdsl": prepared(*ours), peer: prepared(*theirs)}


def padded_stencil(stencil, mode, shape, dtype=np.float32, width=1):
    def make(random):
        x = (random.random(shape) * 255).astype(dtype)
        name, sizes = f"{x.dtype.kind}{8 * x.itemsize}", "LMN"[-x.ndim :]
        extents, wider = ", ".join(sizes), ", ".join(f"{size} + {2 * width}" for size in sizes)
        padding = f'let p = pad(x, {width}, mode="{mode}")'
        return race(
            x,
            (f"x: {name}[{extents}]", extents, f"{padding}; y = {stencil}", x),
            (f"p: {name}[{wider}]", extents, f"y = {stencil}", np.pad(x, width, mode)),
            "stencil alone",
        )

    return make


for mode in ["constant", "edge", "reflect", "wrap"]:
    for name, stencil in [("slices", SLICES), ("windows", WINDOWS)]:
        row(f"pad {mode}, {name} 2000x2000", WITHIN_A_TENTH)(
            padded_stencil(stencil, mode, (2000, 2000))
        )
row("pad reflect, windows of 9x9 2000x2000", WITHIN_A_TENTH)(
    padded_stencil(WINDOWS.replace("3, 3", "9, 9"), "reflect", (2000, 2000), width=4)
)
row("pad edge, slices 250x250")(padded_stencil(SLICES, "edge", (250, 250)))
row("pad constant, bytes 2000x2000", WITHIN_A_TENTH)(
    padded_stencil(
        "max(sliding_window_view(p, (3, 3)), axis=(2, 3))", "constant", (2000, 2000), np.uint8
    )
)
row("pad wrap, 3-D 200x200x200", WITHIN_A_TENTH)(
    padded_stencil(
        "p[:-2, 1:-1, 1:-1] + p[2:, 1:-1, 1:-1] + p[1:-1, :-2, 1:-1] + p[1:-1, 2:, 1:-1] + "
        "p[1:-1, 1:-1, :-2] + p[1:-1, 1:-1, 2:]",
        "wrap",
        (200, 200, 200),
    )
)


@row("pad edge, two stencils 2000x2000", WITHIN_A_TENTH)
def _(random):
    x = np.zeros((2000, 2000), np.float32)
    x[4:-4, 4:-4] = random.random((1992, 1992))
    blurred = WINDOWS.replace("(p,", '(pad(x, 1, mode="edge"),')
    return race(
        x,
        ("x: f32[M, N]", "M, N", f'let p = pad({blurred}, 1, mode="edge"); y = {SLICES}', x),
        (
            "x: f32[M + 4, N + 4]",
            "M, N",
            f"let p = {WINDOWS.replace('(p,', '(x,')}; y = {SLICES}",
            np.pad(x, 2),
        ),
        "stencils alone",
    )


@row("pad edge, 10 rounds in place 2000x2000", WITHIN_A_TENTH)
def _(random):
    x = np.zeros((2000, 2000), np.float32)
    x[20:-20, 20:-20] = random.random((1960, 1960))
    rounds = "y = x; for t in range(10) {{ let p = {}; {} += 0.1 * (" + SLICES + ") }}"
    return race(
        x,
        ("x: f32[M, N]", "M, N", rounds.format('pad(y, 1, mode="edge")', "y"), x),
        ("x: f32[M, N]", "M, N", rounds.format("y[...]", "y[1:-1, 1:-1]"), x),
        "stencil alone",
    )


@row("roll, stencil 2000x2000", WITHIN_A_TENTH)
def _(random):
    x = random.random((2000, 2000), np.float32)
    rolls = "roll(x, 1, 0) + roll(x, -1, 0) + roll(x, 1, 1) + roll(x, -1, 1) - 4 * x"
    return race(
        x,
        ("x: f32[M, N]", "M, N", f"y = {rolls}", x),
        ("p: f32[M + 2, N + 2]", "M, N", f"y = {SLICES}", np.pad(x, 1, "wrap")),
        "stencil alone",
    )


def halves(random, axis, shape=(2000, 1000)):
    """The parameters and arguments of two tensors to join, and what that gives."""
    a, b = (random.random(shape, np.float32) for _ in range(2))
    parameters = ["a: f32[A, N], b: f32[B, N]", "a: f32[M, A], b: f32[M, B]"][axis]
    return parameters, a, b, np.concatenate((a, b), axis)


for axis in (0, 1):

    @row(f"concatenate on axis {axis}, stencil", WITHIN_A_TENTH)
    def _(random, axis=axis):
        parameters, a, b, both = halves(random, axis)
        return race(
            both[2:, 2:],
            (
                parameters,
                ["A + B - 2, N - 2", "M - 2, A + B - 2"][axis],
                f"let p = concatenate((a, b), {axis}); y = {SLICES}",
                a,
                b,
            ),
            ("p: f32[M + 2, N + 2]", "M, N", f"y = {SLICES}", both),
            "stencil alone",
        )

    @row(f"concatenate on axis {axis}, copy", WITHIN_A_TENTH)
    def _(random, axis=axis):
        parameters, a, b, both = halves(random, axis)
        shape = ["A + B, N", "M, A + B"][axis]
        copies = ["y[:A] = a; y[A:] = b", "y[:, :A] = a; y[:, A:] = b"][axis]
        return race(
            both,
            (parameters, shape, f"y = concatenate((a, b), {axis})", a, b),
            (parameters, shape, copies, a, b),
            "two copies",
        )

    @row(f"concatenate on axis {axis}, product", WITHIN_A_TENTH)
    def _(random, axis=axis):
        parameters, a, b, both = halves(random, axis, (300, 300))
        w = random.random((both.shape[1], 500), np.float32)
        weights = f"w: f32[{['N', 'A + B'][axis]}, C]"
        return race(
            both @ w,
            (
                f"{parameters}, {weights}",
                ["A + B, C", "M, C"][axis],
                f"y = concatenate((a, b), {axis}) @ w",
                a,
                b,
                w,
            ),
            ("p: f32[M, N], w: f32[N, C]", "M, C", "y = p @ w", both, w),
            "product alone",
        )

    @row(f"concatenate on axis {axis}, sum", WITHIN_A_TENTH)
    def _(random, axis=axis):
        parameters, a, b, both = halves(random, axis)
        return race(
            both.sum(axis),
            (parameters, "NM"[axis], f"y = sum(concatenate((a, b), {axis}), {axis})", a, b),
            ("p: f32[M, N]", "NM"[axis], f"y = sum(p, {axis})", both),
            "sum alone",
        )


@row("roll by a run-time shift, copy", WITHIN_A_TENTH)
def _(random):
    x, parameters = random.random((2000, 2000), np.float32), "x: f32[M, N], s: i64"
    return race(
        x,
        (parameters, "M, N", "y = roll(x, s, 1)", x, 700),
        (parameters, "M, N", "y[:, s:] = x[:, :N - s]; y[:, :s] = x[:, N - s:]", x, 700),
        "two copies",
    )


@row("stack on the last axis, copy", WITHIN_A_TENTH)
def _(random):
    planes, parameters = random.random((3, 1 << 20), np.float32), "a: f32[N], b: f32[N], c: f32[N]"
    return race(
        planes.T.copy(),
        (parameters, "N, 3", "y = stack((a, b, c), -1)", *planes),
        (parameters, "N, 3", "y[:, 0] = a; y[:, 1] = b; y[:, 2] = c", *planes),
        "three copies",
    )
