"""The math functions, against NumPy."""

import numpy as np

from . import kernel, row

for call in (
    *(f"{name}(x)" for name in ("tan", "arcsin", "arctan", "sinh", "arcsinh", "cbrt")),
    *(f"{name}(x, y)" for name in ("arctan2", "hypot", "logaddexp")),
):

    @row(f"{call} 65,536 f32")
    def _(random, call=call):
        ours = kernel(f"kernel k(x: f32[N], y: f32[N], out z: f32[N]) {{ z = {call} }}")
        x, y, z = random.uniform(-1, 1, (3, 1 << 16)).astype(np.float32)
        theirs, operands = getattr(np, call.partition("(")[0]), (x, y)[: 1 + ("," in call)]
        return {"kdsl": lambda: ours(x, y, z=z), "NumPy": lambda: theirs(*operands)}
