"""First and second derivatives of random programs, which must match finite differences in f64.

Each program is a run of `let`s whose text is both kdsl and Python, so NumPy evaluates the very
same formulas. Every eighth has stores, branches and loops instead, and is Python but for its
braces. A program is drawn again if two step sizes disagree, as they do beside a kink.
"""

import itertools
import math
import random
import re
from contextlib import suppress

import numpy as np
from ranges import UndecidedError
from sample import Sample
from translate import translated

KERNELS = 8  # In a file.
LEAVES = ("a", "b", "c")
BATCH = 2
STEP = 2e-4
TOLERANCE = 1e-5
MOST_ELEMENTS = 120
MOST_LINES = [20, 20, 20, 48]  # A long program takes seconds to compile.

SAME_NAMES = """abs sign minimum maximum clip where floor ceil round trunc sqrt exp exp2 expm1 log
log2 log1p sin cos tanh sum prod mean max min argmax cumsum arange array broadcast_to transpose
copy log10 add multiply cumprod var einsum pad roll concatenate sort"""
NUMPY = {name: getattr(np, name) for name in SAME_NAMES.split()} | {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "fma": lambda x, y, z: x * y + z,
    "cummax": np.maximum.accumulate,
    "logsumexp": lambda x, axis: np.log(np.exp(x).sum(axis)),
    "scan": lambda f, x, axis: f.accumulate(x, axis),
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
    "logaddexp": np.logaddexp,
    "softmax": lambda x, axis=-1: np.exp(x) / np.exp(x).sum(axis, keepdims=True),
}

# x, y and z are earlier values, and i and j are axes of x. NumPy refuses those that do not fit.
FORMULAS = """
-{x}; abs({x}); exp({x}); exp2({x}); expm1({x}); sin({x}); cos({x}); tanh({x}); erf({x})
sigmoid({x}); sqrt({x} * {x} + 0.5); rsqrt(abs({x}) + 0.5); log(abs({x}) + 0.5); copy({x})
log2({x} ** 2 + 0.5); log1p(abs({x})); {x} ** 3; (abs({x}) + 0.5) ** -1.5; 1.5 ** {x}
floor({x}) * {y}; ceil({x}) + {y}; round({x}) - {y}; trunc({x}) * {x}; sign({x}) * {y}
{x} + {y}; {x} - {y}; {x} * {y}; {x} * {y}; {x} / (2 + sin({y})); fma({x}, {y}, {z})
(abs({x}) + 0.5) ** {y}; {x} % (2 + cos({y})); {x} // 0.7 + {y}; where({x} < {y}, {z}, {x})
minimum({x}, {y}); maximum({x}, {y}); clip({x}, -0.5, 0.7); clip({x}, {y}, {z} + 1)
sum({x}); mean({x}); max({x}); sum({x}, axis={i}); sum({x} * {y}, axis={i}, keepdims=True)
mean({x}, axis=({i}, {j})); prod({x}, axis={i}); max({x}, axis={i}); cumsum({x}, axis={i})
min({x}, axis={i}, keepdims=True); cumsum({x}); {x} - max({x}, axis={i}, keepdims=True)
exp({x} - max({x}, axis={i}, keepdims=True)); {x} / sum(exp({x}), axis={i}, keepdims=True)
{e} / sum({e}, axis={i}, keepdims=True); {e} / sum({e}, axis={j}, keepdims=True)
log(sum({e}, axis={i})) + max({x}, axis={i}); log(sum({e}, axis={i}, keepdims=True)) + {top}
log(sum({e}, axis={j}, keepdims=True)) - {top}; {e} @ {y} / sum({e}, axis=-1, keepdims=True)
log10({x} * {x} + 0.5); softmax({x}); softmax({x}, axis={i}); softmax({x}, axis=({i}, {j}))
cumprod({x}, axis={i}); cummax({x}, axis={i}); scan(logaddexp, {x}, axis={i}); var({x}, axis={i})
logsumexp({x}, axis={i}); einsum("ij,kj,k->ji", {x}, {y}, {z}); einsum("...ii->...i", {x})
{x} @ {y}; {x} @ {y}.T; {x}.T @ {y}; {x}[None] @ {y}; {x} @ {x}.T
{x}.T; transpose({x}, (1, 2, 0)); {x}[:, None]; {x}[None]; broadcast_to({x}, (2,) + {x}.shape)
{x}.reshape(-1); {x}.reshape({x}.T.shape); {x}.T.reshape(-1, 2); array([{x}, {x} * {x}])
{x}[1]; {x}[..., -1]; {x}[::-1]; {x}[1:]; {x}[..., ::2]; {x}[-2::-1].T; {x}[1, None, 1:]
{x}[1:] - {x}[:-1]; {x}[[1, 0, 1]]; {x}[:, array([[0, 1], [1, 1]])]; {x}[[0, 1, 0], [1, 1, 1]]
{x}[arange({x}.shape[0])]; {x}[arange({x}.shape[0]), argmax({x}, axis=1)]
{x}[..., arange({x}.shape[-1]) % 2, arange({x}.shape[-1])]; roll({x}, -2, axis={i})
pad({x}[:], (1, 2)); pad({x}[:], 2, "reflect"); pad({x}[:], (0, 2), "edge"); pad({x}[:], 1, "wrap")
concatenate(({x}, {x} * {x}), axis={i}); sliding_window_view({x}[:], 2, {i}); sort({x}, axis={i})
"""
SHORTHANDS = {"{e}": "exp({x} - {top})", "{top}": "max({x}, axis={i}, keepdims=True)"}


def choices(text):
    return text.strip().replace("\n", "; ").split("; ")


def formulas():
    text = FORMULAS
    for short, long in SHORTHANDS.items():
        text = text.replace(short, long)
    return choices(text)


class Program:
    """A helper `f` of the leaves, and the place and directions in which it is differentiated."""

    def __init__(self, rng):
        self.rng, self.meanings = rng, {}
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.sizes = dict(zip("MNK", rng.sample([3, 4, 5, 6, 9], 3), strict=True))
        self.is_symbolic = rng.random() < 0.6
        self.axes = self.draw_axes()
        shapes = [(BATCH, *(self.sizes[name] for name in axes)) for axes in self.axes]
        self.point = [self.numbers.uniform(-1.5, 1.5, shape) for shape in shapes]
        self.direction = [self.numbers.uniform(-1, 1, shape) for shape in shapes]
        self.lines = []
        self.result, shape = self.write()
        self.seed = self.numbers.uniform(-1, 1, (BATCH, *shape))

    def draw_axes(self):
        return [self.rng.sample("MNK", self.rng.choice([0, 1, 2, 2, 2, 3])) for _ in LEAVES]

    def write(self):
        """Fills `lines`, and gives the name and shape of the result."""
        values = {name: x[0] for name, x in zip(LEAVES, self.point, strict=True)}
        for _ in range(self.rng.randint(2, 7)):
            self.add_line(values)
        return list(values)[-1], list(values.values())[-1].shape

    def add_line(self, values):
        rng, names = self.rng, list(values)
        for attempt in itertools.count():
            if attempt % 8 == 0:
                formula = rng.choice(formulas())
            x, y, z = (rng.choice([names[-1], rng.choice(names)]) for _ in range(3))
            if len(names) > len(LEAVES) and names[-1] not in (x, y if "{y}" in formula else x):
                continue
            i, j = (rng.randrange(max(values[x].ndim, 1)) for _ in range(2))
            if "axis" in formula and values[x].ndim == 0:
                continue
            # A symbolic extent does not broadcast, even if it is 1, so slices leave at least 2.
            if ":" in formula.replace(":, None", "") and min(values[x].shape, default=0) < 3:
                continue
            text = formula.format(x=x, y=y, z=z, i=i, j=j)
            try:
                value = np.asarray(eval(text, NUMPY | values))
            except (ValueError, IndexError, TypeError):
                continue
            if value.ndim <= 4 and 0 < value.size <= 600 and np.abs(value).max() < 30:
                name = f"v{len(self.lines)}"
                values[name] = value
                self.lines.append(f"let {name} = {text}")
                return

    def slopes(self, f, step, shift):
        """The gradient by central differences, `shift` along the direction from the point."""
        slopes = [np.zeros_like(x) for x in self.point]
        for row in range(BATCH):
            at = [
                np.array(x[row] + shift * v[row])
                for x, v in zip(self.point, self.direction, strict=True)
            ]
            for x, slope in zip(at, slopes, strict=True):
                for index in np.ndindex(x.shape):
                    middle = x[index]
                    for sign in (1, -1):
                        x[index] = middle + sign * step
                        slope[(row, *index)] += sign * np.sum(f(*at) * self.seed[row]) / (2 * step)
                    x[index] = middle
        return slopes

    def expected(self, f, step):
        """The gradients, and the gradients of their product with the direction."""
        outputs = {}
        ahead, behind = self.slopes(f, step, step), self.slopes(f, step, -step)
        for name, p, q in zip(LEAVES, ahead, behind, strict=True):
            outputs |= {f"d{name}": (p + q) / 2, f"h{name}": (p - q) / (2 * step)}
        return outputs

    def meaning(self, helpers, _=None):
        if helpers not in self.meanings:
            f = translated(helpers, NUMPY)
            fine, coarse = self.expected(f, STEP), self.expected(f, 2 * STEP)
            if not all(np.allclose(coarse[n], fine[n], TOLERANCE / 2, TOLERANCE / 2) for n in fine):
                raise UndecidedError
            self.meanings[helpers] = fine
        return self.meanings[helpers]

    def sample(self, name):
        """Its sizes stay as they are, since it has been kept from kinks at one point only."""
        sizes, parameters, arguments = {"B": BATCH}, [], []

        def add(role, tensor, extents, value):
            parameters.append(f"{role}{tensor}: f64[{', '.join(map(str, ['B', *extents]))}]")
            arguments.append((tensor, bool(role), value))

        add("", "seed", self.seed.shape[1:], self.seed)
        for leaf, axes, x, v in zip(LEAVES, self.axes, self.point, self.direction, strict=True):
            sizes |= {axis: self.sizes[axis] for axis in axes if self.is_symbolic}
            for role, prefix, value in (
                ("", "", x),
                ("", "v", v),
                ("out ", "d", x),
                ("out ", "h", x),
            ):
                add(role, prefix + leaf, axes if self.is_symbolic else x.shape[1:], value)
        arguments += [(axis, False, np.array(size, "int64")) for axis, size in sizes.items()]
        lets = "".join(f"    {line}\n" for line in self.lines)
        body = self.rng.choice(BODIES).replace("f(", f"f_{name}(")
        return Sample(
            f"kernel {name}({', '.join(parameters)}) {{{body}}}\n",
            lambda _: arguments,
            helpers=f"fn f_{name}(a, b, c) {{\n{lets}    return {self.result}\n}}\n",
            tolerance=TOLERANCE,
            meaning=self.meaning,
            calls=1,
        )


# u and v have N elements, h has M rows of them, and s and t have no axes. {m} is below M, {n} and
# {k} below N, {x} has N elements and {y} has no axes. {u} and {k} are the same throughout a line.
STORES = """
{u}[...] = sin({x}); {u}[...] += {x} * {y} / 4; {u}[...] *= cos({x}); {u}[...] = {u}[::-1] * {y}
{u}[...] = 1; {u}[...] = sin({y}); {u}[{n}] = sin({y} * {y}); {u}[{n}] -= sin({y}); {u}[::2] *= 0.7
{u}[1:] = sin({u}[:-1] * {y}); {u}[:-1] += sin({x}[1:]) / 2; {u}[: {k}] = sin({x}[: {k}] * {y})
{u}[{k} :] *= cos({u}[{k} :]); {u}[ids] = sin({x}); {u}[ids] += sin({x}) / 2; {u}[ids] *= cos({x})
{u}[ids] = sin({y}); {u}[...] = sin({u}[ids] * {x}); {u}[ids[{n}]] *= cos({y})
({u}[...], v[...]) = (sin(v), sin({u} + {x})); (s[...], {u}[{n}]) = (sin({u}[{n}]), sin(s))
{u}[{n}] = sin(mean({u} * {x})); h[{m}] = sin(mean(h * {x}, axis=0)); h[{m}] = sin({x})
h[{m}] += sin(h[{m}] * {x}); h[{m}, {n}] *= cos({y}); h.T[{n}] *= cos({y})
h[:, ids] = sin(h * {x}); h.reshape(-1)[1 : N + 1] *= cos({x}); h[1:] = sin(h[:-1] + {x})
{u}[...] = sin(h.T @ (h @ {x}) / 9); {s}[...] = sin({y}); {s}[...] += {y} * {y} / 8
{s}[...] *= cos({y}); {s}[...] = maximum({s}, sin({y})); {s}[...] = sin(sum({x}[: {n}] * {y}))
{u}[...] = sin(b.T @ sin(b @ {u}))
"""
VECTORS = "{u}; {u}; a; h[{m}]; b[{m}]; ({u} * sin({y})); sin({u} + a); a[ids]"
SCALARS = "{s}; {s}; c; {u}[{n}]; a[{n}]; h[{m}, {n}]; b[{m}, {n}]; mean({u} * {u}); max({u})"
TESTS = "{y} > 0.1; {y} < {y} + 0.01; {n} % 2 == 0; {m} > 0 and {y} < 0.5"
PARALLEL = """
{u}[@] = sin({u}[@] * a[@] + c); h[:, @] *= cos(h[:, @] + b[0, @]); s[...] += sin(u[@] * t)
t[...] *= cos(v[@]); t[...] = maximum(t, v[@] * a[@]); u[ids[@]] += sin(v[@] * s) / 2
"""


class Statements(Program):
    """A program of stores in branches and loops."""

    def draw_axes(self):
        self.sizes = {"M": self.rng.randint(2, 3), "N": self.rng.randint(3, 5)}
        if self.rng.random() < 0.3:
            self.sizes["N"] = 9
        return ["N", "MN", ""]

    def write(self):
        self.counters = itertools.count()
        self.lines += ["let (M, N) = b.shape", "let ids = (arange(N) * arange(N) + 1) % N"]
        self.lines += ["var u = a", "var v = cos(b[0])", "var h = b", "var s = c", "var t = c * 0"]
        self.add_block(0, {"m": [], "n": [], "u": ["u", "v"]}, False)
        self.lines.append("let y = sum(h * h, axis=0) + u * v + s * t")
        self.lines.append("let z = y.reshape(-1)[:3] + sum(sin(y))")
        return "z", (3,)

    def fill(self, text, scope):
        rng = self.rng
        places = [*scope["n"] * 3, "0", "2", "(N - 1)", "argmax(v + a)"]
        name, place = rng.choice(scope["u"]), rng.choice(places)
        parts = {
            "u": lambda: name,
            "s": lambda: rng.choice("st"),
            "m": lambda: rng.choice([*scope["m"] * 3, "0", "1", "(M - 1)"]),
            "n": lambda: rng.choice(places),
            "k": lambda: place,
            "x": lambda: self.fill(rng.choice(choices(VECTORS)), scope),
            "y": lambda: self.fill(rng.choice(choices(SCALARS)), scope),
        }
        return re.sub(r"\{(\w)\}", lambda match: parts[match[1]](), text)

    def add_block(self, depth, scope, may_jump):
        rng, indent = self.rng, "    " * depth
        for _ in range(rng.randint(1, 3) + (depth == 0)):
            kind = rng.choice(["store"] * (1 + 2 * depth) + ["if", "for", "for", "while", "other"])
            if kind == "store" or depth == 4:
                self.lines.append(indent + self.fill(rng.choice(choices(STORES)), scope))
            elif kind == "if":
                self.add_branch(depth, scope, may_jump)
            elif kind != "other":
                self.add_loop(depth, scope, kind)
            elif rng.random() < 0.5:
                name = f"w{next(self.counters)}"
                self.lines.append(indent + self.fill(f"var {name} = sin({{x}})", scope))
                scope = scope | {"u": [*scope["u"], name]}
            else:
                body = self.fill(rng.choice(choices(PARALLEL)), scope).replace("@", "p")
                self.lines += [f"{indent}parallel for p in range(N) {{", f"{indent}    {body}"]
                self.lines.append(indent + "}")

    def add_branch(self, depth, scope, may_jump):
        rng, indent = self.rng, "    " * depth
        self.lines.append(f"{indent}if {self.fill(rng.choice(choices(TESTS)), scope)} {{")
        for side in range(rng.randint(1, 2)):
            if side:
                self.lines.append(indent + "} else {")
            jumps = may_jump and rng.random() < 0.5
            if not jumps or rng.random() < 0.5:
                self.add_block(depth + 1, scope, may_jump)
            if jumps:
                self.lines.append(f"{indent}    {rng.choice(['break', 'continue'])}")
        self.lines.append(indent + "}")

    def add_loop(self, depth, scope, kind):
        rng, indent = self.rng, "    " * depth
        i, axis = f"i{next(self.counters)}", rng.choice("mn")
        if kind == "while":
            test = self.fill(rng.choice(["", " and {y} < 0.9"]), scope)
            self.lines += [f"{indent}var {i} = 0", f"{indent}while {i} < M{test} {{"]
            self.lines.append(f"{indent}    {i} += 1")
            axis, i = "m", f"({i} - 1)"
        else:
            whole = axis.upper()
            ranges = [whole, whole, f"1, {whole}", f"{whole} - 1, -1, -2", f"{{{axis}}}"]
            self.lines.append(
                f"{indent}for {i} in range({self.fill(rng.choice(ranges), scope)}) {{"
            )
        self.add_block(depth + 1, scope | {axis: [*scope[axis], i]}, True)
        self.lines.append(indent + "}")


ROWS = """
    LOOP i in range(B) {
        let w = (requires_grad(a[i]), requires_grad(b[i]), requires_grad(c[i]))
        let g = grad(f(w[0], w[1], w[2]), w, seed=seed[i])
        (da[i], db[i], dc[i]) = g
        (ha[i], hb[i], hc[i]) = grad(sum(g[0] * va[i]) + sum(g[1] * vb[i]) + sum(g[2] * vc[i]), w)
    }
"""
WHOLE = """
    let (p, q, r) = (requires_grad(a), requires_grad(b), requires_grad(c))
    let y = sum(f(p[0], q[0], r[0]) * seed[0]) + sum(f(p[1], q[1], r[1]) * seed[1])
    let g = grad(y, (p, q, r))
    (da, db, dc) = g
    (ha, hb, hc) = grad(sum(g[0] * va) + sum(g[1] * vb) + sum(g[2] * vc), (p, q, r))
"""
BODIES = [ROWS.replace("LOOP", "for"), ROWS.replace("LOOP", "parallel for"), WHOLE]


def draw(rng, kind, name):
    most_lines = rng.choice(MOST_LINES)
    while True:
        program = kind(rng)
        if sum(x[0].size for x in program.point) > MOST_ELEMENTS or len(program.lines) > most_lines:
            continue
        sample = program.sample(name)
        with suppress(UndecidedError):
            program.meaning(sample.helpers)
            return sample


def samples(seed, _, count=KERNELS):
    rng, kinds = random.Random(seed), [*[Program] * (count - 1), Statements]
    return {f"k{n}": draw(rng, kind, f"k{n}") for n, kind in enumerate(kinds)}
