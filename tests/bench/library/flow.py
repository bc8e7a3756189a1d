"""Control flow, each form against the longer one that it stands for."""

import numpy as np

from . import kernel, row

HEAD = "kernel k(x: f32[M, N], out y: f32[M, N]) {"
EACH = "parallel for i in range(M) { for j in range(N) { let v = x[i, j];"
ESCAPE = "for step in range(50) { z = z * z + v; if abs(z) > 2 {"
FORMS = {
    "conditional in a loop": (
        f"{HEAD} {EACH} y[i, j] = v if v > 0 else 0.1 * v }} }} }}",
        f"{HEAD} {EACH} if v > 0 {{ y[i, j] = v }} else {{ y[i, j] = 0.1 * v }} }} }} }}",
    ),
    "conditional of tensors": (
        f"{HEAD} y = tanh(x) if x[0, 0] < 9 else x }}",
        f"{HEAD} if x[0, 0] < 9 {{ y = tanh(x) }} else {{ y = x }} }}",
    ),
    "search with return": (
        f"fn f(v) {{ var z = v; {ESCAPE} return step }} }}; return -1 }}\n"
        f"{HEAD} {EACH} y[i, j] = f(v) }} }} }}",
        f"fn f(v) {{ var z = v; var at = -1; {ESCAPE} at = step; break }} }}; return at }}\n"
        f"{HEAD} {EACH} y[i, j] = f(v) }} }} }}",
    ),
    "loop over rows": (
        f"{HEAD} y = x; for row in y {{ row /= sum(row * row) }} }}",
        f"{HEAD} y = x; for i in range(M) {{ y[i] /= sum(y[i] * y[i]) }} }}",
    ),
    "kernel called for each row": (
        "kernel unit(x: f32[N], out y: f32[N]) { y = x / sum(x * x) }\n"
        f"{HEAD} parallel for i in range(M) {{ unit(x[i], y[i]) }} }}",
        f"{HEAD} parallel for i in range(M) {{ y[i] = x[i] / sum(x[i] * x[i]) }} }}",
    ),
}


def race(short, long):
    def make(random):
        x = random.standard_normal((256, 256), np.float32)
        ours, theirs, y, z = kernel(short), kernel(long), np.empty_like(x), np.empty_like(x)
        return {"kdsl": lambda: ours(x, y=y), "written out": lambda: theirs(x, y=z)}

    return make


for name, sources in FORMS.items():
    row(f"flow: {name}", goal=0.95)(race(*sources))
