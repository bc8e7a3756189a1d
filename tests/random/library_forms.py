"""Calls of the library's functions, for library.py.

`a` and `b` are M by N, and `u` has N elements, all whole and from -3 to 3. `{{one|another}}` stands
for one of its choices, and TYPE for the dtype.
"""

AXIS = "axis={{0|1|-1}}"
ANY_AXIS = "axis={{0|1|None}}"
REDUCED = ANY_AXIS + ", keepdims={{True|False}}"


def each(names, arguments):
    return [f"{name}({arguments})" for name in names.split()]


# These are exact, and have the shape of `a`.
STEPS = [
    *each("square positive negative rint fliplr flipud copy asarray detach", "a"),
    *each("atleast_1d atleast_2d logical_not signbit ones_like zeros_like", "a"),
    *each("add subtract multiply fmax fmin copysign heaviside isclose", "a, {{b|u}}"),
    *each("equal not_equal less less_equal greater greater_equal", "a, {{b|u|1}}"),
    *each("logical_and logical_or logical_xor", "a, {{b|u}}"),
    *each("floor_divide remainder fmod", "a, abs(b) + 1"),
    *each("isfinite isneginf isposinf", "a / b"),
    *each("sort argsort", f"a, {AXIS}, descending={{{{True|False}}}}"),
    *each("eye tri", "M, N, {{0|1|-2}}"),
    "divmod(a, abs(b) + 1)[{{0|1}}]",
    "power(a, {{2|3}})",
    "polyval([1, -2, 3], a)",
    "full_like(a, 2) + ones(M, N, dtype=TYPE) + zeros(N, TYPE)",
    f"cumulative_sum(a, {AXIS})",
    f"cumulative_prod(sign(a), {AXIS})",
    "take_along_axis(a, abs(b).astype(i64) % N, 1)",
    "isin(a, u[: minimum(N, 2)], invert={{True|False}})",
    'searchsorted(sort(u), a, side={{"left"|"right"}})',
    "outer(a[:, 0], u)",
    "meshgrid(u, b[:, 0])[{{0|1}}]",
    "(+a if M > N else b)",
    "weighted(a, *(b, u), scale=SCALES[{{0|1|-1}}])",
    "a * array([1, -1, 2], TYPE)[arange(N) % 3]",
    "random_bits(7, (M, N), offset={{0|3|N}}) % 3",
    "uniform(7, (M, N), offset={{0|3|N}}) * 3 // 1",
]

EXACT = [
    *each("append", f"a, b, {ANY_AXIS}"),
    *each("column_stack dstack hstack vstack", "(a, b)"),
    *each("flatten matrix_transpose permute_dims argwhere flatnonzero unique", "a"),
    *each("count_nonzero ptp nanmax nanmin nansum median", f"a, {REDUCED}"),
    *each("diag diagonal trace", "a, {{0|1|-1}}"),
    *each("dot inner matmul vecdot", "a, u"),
    *each("convolve correlate", 'u, u[: minimum(N, 3)], {{"full"|"same"|"valid"}}'),
    *each("moveaxis swapaxes", "a, 0, 1"),
    f"nanprod(sign(a), {REDUCED})",
    f"sum(a, {REDUCED}, dtype=f64)",
    f"diff(a, {{{{1|2}}}}, {AXIS}, prepend=0)",
    "squeeze(expand_dims(a, {{0|1|2}})[None], 0)",
    f"topk(a, cdiv(minimum(M, N), 2), {AXIS}, largest={{{{True|False}}}})[{{{{0|1}}}}]",
    f'take(a, u.astype(i64), {ANY_AXIS}, mode={{{{"wrap"|"clip"|"raise"}}}})',
    "allclose(a, {{a|b}})",
    "vdot(a, b)",
    "tensordot(a, b{{|.T, 1}})",
    "kron(a, b[:1, : minimum(N, 3)])",
    "cross(stack((a, b, -a), -1), stack((u, u * u, -u), -1))",
    'einsum({{"ij,kj->ik"|"ij,ij->j"|"ij,ik->kj"|"ij,kj"}}, a, b)',
    "identity(minimum(M, N))",
    "item(a[:1, :1])",
    "rot90(a, {{1|2|3}})",
    "sliding_window_view(a, minimum(N, 3), 1)",
    "split(concatenate((a, b), 1), 2, 1)[1]",
    "nonzero(a)[{{0|1}}]",
    "unique(a, return_counts=True)[1]",
    "bincount(ravel(abs(a)).astype(i32), 4{{|, ravel(b)}})",
    "repeat(u, abs(u).astype(i64))",
    "a[b > 0]",
    "a[:, :: M % 3 + 1]",
    "a.astype({{f8e4m3|f8e5m2}}) * b",
    f"max(abs(a.astype(f32)), {REDUCED})",
    "a.astype(i32) ** abs(b).astype({{i32|u8}})",
    "u[clip(a.astype({{i8|i32}}), 0, N - 1)]",
    "imag(prod(complex(f32(1) * (a > 0), f32(1) * (a <= 0)), {{0|1}}))",
]

INTEGER = [
    *each("bitwise_and bitwise_or bitwise_xor", "a, {{b|u}}"),
    *each("left_shift right_shift", "a, b"),
    *each("invert bitwise_count", "a"),
]

ROUNDING = [
    *each("deg2rad rad2deg sinc angle arcsinh arctan cbrt cosh sinh tan erfc reciprocal", "a"),
    *each("arccos arcsin arctanh", "a / 4"),
    *each("arctan2 hypot logaddexp divide", "a + 0.5, {{b|u}}"),
    *each("softmax log_softmax", f"a, {AXIS}"),
    # Some rows are too far from 0 for one pass, and are done again.
    *each("softmax log_softmax", f"a + 100 * b[:, :1], {AXIS}"),
    f"var(a + {{{{0|64}}}} * (b[:, :1] > 1), {AXIS})",
    *each("logsumexp std var nanmean nanstd nanvar average", f"a, {REDUCED}"),
    *each("norm vector_norm", f"a, {AXIS}, ord={{{{1|2|3|inf}}}}"),
    *each("linspace logspace", "a[0, 0], 1, N, dtype=TYPE"),
    f"quantile(a, {{{{0.3|0.75}}}}, {ANY_AXIS})",
    f"percentile(a, {{{{30|75}}}}, {ANY_AXIS})",
    f"trapezoid(a, dx=0.5, {AXIS})",
    "arccosh(abs(a) + 1)",
    "nan_to_num(a / (b + 0.0 * a + 4) + where(b > 1, nan, 0))",
    "interp(a / 2 + pi, arange(N).astype(TYPE), u)",
    "normal(7, (M, N), dtype=TYPE)",
    "imag({{sqrt|log|sin|tanh}}(complex(a + 0.5, b + 0.25)))",
]

# These change `a`.
STATEMENTS = [
    'assert 0 < M <= {{8|1000}}, "too many rows"',
    'if u[0] > 0 { print("some", {{u|M|u[0]|u > 0|x.T|z[::-1, ::2]|(a * b).astype(i16)}}, N) }',
    "for i in range(minimum(M, 3)) { print(i, x[i]); a[i] += 1; print(sum(a[i]).astype(i8)) }",
    # A `reshape` of a slice is a value, unless something stores through it.
    "let t = {{a[:, ::2]|a.T|a[:, 1:]|a[::-1]}}.reshape(-1){{|[::-1]}}; a = b; a += sum(t * t)",
    "let t = a[:, 1:].reshape(M, 1, N - 1); a{{|[0]|[:, -1]}} += u[0] + 4; a[:, 1:] -= 2 * t[:, 0]",
    "let t = a.T.reshape(N, M, 1); for i in range(minimum(M, 3)) { a[i] += t[:, 0, 0] + 1 }",
    "let t = a[:, 1:].reshape(M, N - 1, 1); a += 1; t{{[...]|[0]}} *= 2; a[:, 1:] += t[..., 0]",
    "if u[0] > 0 { return }",
    "a[b > 0] = {{1|-b[b > 0]}}",
    "var t = a; t = b * u if u[0] > 0 else {{a + 1|a[::-1]}}; a = t",
    "for i in range(M) { let j = i64(abs(b[i, 0])) % M; a[j] = {{maximum|minimum}}(a[j], b[i]) }",
    "parallel for i in range(M) { a[i] = sort(b[i]) + a[i, 0] }",
    "var t = complex(a.astype(f32), f32(1)); "
    "t[abs(u[: minimum(N, 3)]).astype(i64) % M] *= complex(f32(0), f32(1)); "
    "a = (real(t) - 2 * imag(t)).astype(TYPE)",
    "a **= 2",
    "a //= abs(b) + 1",
    "a %= abs(b) + 1",
    "var t = a.astype(i32); t <<= 3; t >>= 1; a = t.astype(TYPE)",
    "var t = a[:, : minimum(N, 9)]; t @= tri(t.shape[1], dtype=TYPE); a[:, 0] = t[:, 0]",
    "for (i, (p, q)) in enumerate(zip(a, b)) { p += q * TYPE(i % 3) }",
    "centre(b, 2, a)",
    "parallel for j in range(N) { twice(b[:, j], a[:, j]) }",
    "let p = requires_grad(a.astype(f64)); a = grad(sum(p * p * b), p).astype(TYPE)",
    "let p = a[: minimum(M, 8), : minimum(N, 8)]; let t = empty_like(p, buffer=sbuf); "
    "data_copy_pad(t, p); p[...] = t[::-1]",
    "let p = a[: minimum(M, 8), : minimum(N, 8)]; "
    "let t = empty_like(p, buffer=sbuf, transpose_axes=(1, 0)); dma_transpose(t, p); "
    "p[...] = 2 * t.T",
    *(
        f"let g = {allocation}, (8, 8), TYPE); g{cell} = b[0, 0]; a += sum(g{cell})"
        for allocation, cell in [
            ("alloc_tiles((4, 4)", "[1, 0]"),
            ("alloc_blocks((2, 2), (2, 2)", "[1, 0][0, 1]"),
        ]
    ),
]
