"""The shapes of everyday loops, as kdsl with choices left open. loops.py declares the tensors.

`{{one|another}}` stands for one of its choices, `$PART` for one of PARTS, and TYPE for the dtype. A
shape starts from values between -3 and 3, and must keep its own below 2 ** 24.
"""

PARTS = {
    "FOR": ["for", "parallel for"],
    "ALL": ["range(N)"] * 4 + ["range(1, N)", "range(0, N, 2)", "range(N - 1, -1, -1)"],
    "ITEM": ["x[i]", "x[i]", "b[i]", "x[N - 1 - i]", "pixels[i, 0]", "table[$KEY]", "TYPE(i % 4)"],
    "TERM": ["$ITEM", "$ITEM", "($ITEM {{+|-|*}} $ITEM)", "maximum($ITEM, 0)"],
    "KEY": ["ids[i]", "ids[i]", "keys[i]", "i % B", "minimum(astype(abs(x[i]), i32), B - 1)"],
    "KEYS": ["ids", "ids", "keys", "minimum(astype(abs(x), i32), B - 1)"],
    "TEST": ["$ITEM > {{-3|0|2}}", "$ITEM != $ITEM", "i % 3 == 1", "($TEST {{and|or}} $ITEM < 1)"],
    "GRID": ["field", "h"],
    "EXTREME": ["maximum", "minimum"],
    "JUMP": ["break", "continue"],
}

NESTS = {
    "product": """
$FOR m in range(M) {
    for k in range(K) {
        var s = {{TYPE(0)|taps[k]}}
        for i in $ALL { s {{+|-}}= $GRID[m, i] * {{pixels[i, k]|p[i, k]|$ITEM}} }
        if k < N { g[m, k] {{|+}}= s }
    }
}""",
    "product into its place": """
for {{m in range(M) { for i in $ALL|i in $ALL { for m in range(M)}} {
    for k in range(K) { p[i, k] += $GRID[m, i] * {{taps[k]|pixels[i, k]}} }
} }""",
    "sums of rows or columns": """
$FOR i in $ALL {
    var s = {{TYPE(0)|$ITEM}}
    for m in range({{M|minimum(i, M)}}) { {{s += $GRID[m, i] * $ITEM|s = $EXTREME(s, h[m, i])}} }
    a[i] = s
}""",
    "sliding window": """
$FOR i in range(N - K + 1) {
    {{a[i] = b[i : i + K] @ taps|a[i] = {{sum|max}}(x[i : i + K] * taps)|var s = TYPE(0)
    for k in range(K) { s += {{x|b}}[{{i + k|i + K - 1 - k}}] * taps[k] }
    a[i] = s}}
}""",
    "window in two dimensions": """
$FOR m in range(M - 2) {
    for i in range(N - K + {{1|1|1|2}}) {
        var s = TYPE(0)
        for r in range(3) { for k in range(K) { s += $GRID[m + r, i + k] * taps[k] } }
        g[m + 1, i] = s
    }
}""",
    "first extreme": """
$FOR i in $ALL {
    var best = TYPE(-9)
    var at = -1
    for k in range(K) {
        let v = pixels[i, k] {{+|*}} taps[k]
        if v {{>|>=}} best { best = v; at = k }
    }
    places[i] = at
    a[i] = best
}""",
}

LANES = {
    "escape time": """
$FOR i in $ALL {
    var v = $TERM
    var n = 0
    while n < {{K|20|i % 40}} and v != {{0|1}} {
        n += 1
        if $TEST and n % 4 == 0 { $JUMP }
        v = (v * v + $ITEM) % 11
    }
    a[i] = v
    places[i] = n
}""",
    "search": """
$FOR i in $ALL {
    var low = 0
    var high = {{B|B|B + 1}}
    while low < high {
        let middle = (low + high) // 2
        if table[middle] < $ITEM { low = middle + 1 } else { high = middle }
    }
    places[i] = low
}""",
    "recurrence along rows": """
$FOR m in range(M) {
    var s = TYPE(m % 3)
    for i in $ALL {
        s = {{(2 * s + $GRID[m, i]) % 13|$EXTREME(s - 1, $GRID[m, i])|s + $GRID[m, i] * $ITEM}}
        g[m, i] = s
    }
}""",
    "private table": """
$FOR i in $ALL {
    var row = {{pixels[i]|taps|zeros(K, dtype=TYPE)}}
    for turn in range({{3|i % 5|keys[i] % 4}}) {
        for k in range(1, K) { row[k] = $EXTREME(row[k], row[k - 1] + $ITEM) % 9 }
        row[{{0|turn % K|keys[i] % K}}] += 1
    }
    {{p[i] = row|a[i] = sum(row)|a[i] = row[K - 1]}}
}""",
    "sparse rows": """
$FOR m in range(M) {
    let (first, last) = (starts[m], starts[m + 1])
    {{g[m] += x[first:last] @ table[ids[first:last]]|var s = TYPE(0)
    for i in range(first, last) { {{|if $TEST { $JUMP };}} s += x[i] * table[$KEY] }
    g[m] = s}}
}""",
    "guarded gather": """
$FOR i in $ALL {
    if {{$TEST|ids[i] >= 0 and ids[i] < B}} { a[i] = table[ids[i]] } else { a[i] -= $TERM }
    {{|assert x[i] < 3 or b[i] < 3 or i < 30}}
}""",
}

SLICES = {
    "short last axis": """
$FOR i in $ALL {
    {{p[i] = pixels[i] * taps + $ITEM|p[i] -= $ITEM * taps|a[i] = pixels[i] @ {{taps|p[i]}}}}
}""",
    "short last axis, whole": """
{{p = pixels * taps + b[:, None]|a = {{sum|max}}(p * taps, axis=1)|p -= {{sum|min}}(p, axis=0)}}
""",
    "coordinates": """
if K >= 4 {
    let point = {{pixels|p}}[:, {{:2|:3|1:4|:4}}]
    let apart = point[:, None] - point[None, : minimum(N, {{9|40}})]
    let weight = ({{sum|max|min}}(apart * apart, axis=2) + b[:, None]) % 5
    p[:, : point.shape[1]] = {{|2 * |point + }}{{sum|max}}(apart * weight[..., None], axis=1)
}""",
    "lags": """
for m in range(minimum(M, N)) { g[m, 0] = {{sum(x[m:] * b[: N - m])|max(h[m, m:] - x[m:])}} }
""",
    "substitution": """
for i in range(minimum(N, {{M|40}})) {
    let width = minimum(i, K)
    a[i] = (b[i] - {{pixels[i, :width]|taps[:width]}} @ a[{{:width|i - width : i}}]) % 7
}""",
    "elimination": """
for k in range(minimum(M, N)) {
    {{g[k + 1 :, k:] = (g[k + 1 :, k:] - g[k + 1 :, k, None] * g[k, k:]) % 5|for m in range(M) {
        g[m, k:] = (g[m, k:] + g[m, k] * g[k, k:]) % 5
    } }}
}""",
}

UPDATES = {
    "shortest paths": """
for k in range(minimum(M, N)) {
    {{g = minimum(g, abs(g[:, k, None]) + g[k] - 1)|for m in range(M) {
        for i in range(N) { g[m, i] = minimum(g[m, i], abs(g[m, k]) + g[k, i] - {{0|1}}) % 9 }
    } }}
}""",
    "shift": """
for k in range(K) {
    let by = minimum({{k|1|k % 3 + 7}}, N)
    {{a[by:] = $EXTREME(a[by:], a[: N - by] + taps[k])|a[: N - by] = a[by:] + 1|
    for i in range({{by, N|N - 1, by - 1, -1}}) { a[i] = $EXTREME(a[i], a[i - by] + taps[k]) } }}
}""",
    "time steps": """
if M >= 2 and N >= 2 {
    for step in range({{K % 5|2|3}}) {
        {{g|h}}[1:-1, 1:-1] {{|+}}= g[:-2, 1:-1] - g[2:, 1:-1] + g[1:-1, {{:-2|2:}}]
        {{|g[1:, 1:] -= h[:-1, 1:] - h[1:, :-1]|g[0] = x|g[:, 0] = g[:, -1]}}
    }
}""",
    "sweep": """
for m in range(1, M) {
    for i in range(1, N - 1) {
        g[m, i] = ({{g|h}}[m - 1, {{i|i + 1|i - 1}}] + {{g|h}}[m, {{i - 1|i + 1}}] + $ITEM) % 11
    }
}""",
}

SCATTERS = {
    "histogram": """
$FOR i in $ALL {
    let bin = $KEY
    if {{True|$TEST}} {
        {{bins[bin] {{+|-}}= {{1|$TERM}}|bins[bin] = $EXTREME(bins[bin], $TERM)}}
    }
    {{|total += $TERM|a[i] = $TERM}}
}""",
    "histogram, whole": """
{{bins[$KEYS] {{+|-|}}= {{1|x|b * x|table[$KEYS]}}|a = bins[$KEYS] + table[$KEYS]}}
{{|bins[$KEYS] += b}}
""",
    "rank among equals": """
for i in $ALL {
    let bin = $KEY
    a[i] = bins[bin]
    bins[bin] {{+= 1|= $TERM}}
}""",
    "totals": """
$FOR i in $ALL {
    for k in range({{1|K|keys[i] % K}}) {
        if {{True|$TEST}} { {{total += pixels[i, k] * $ITEM|total = $EXTREME(total, $TERM)}} }
    }
}""",
    "state machine": """
var inside = {{True|False}}
var run = 0
var last = TYPE(0)
for i in $ALL {
    if $TEST {
        inside = {{False|not inside}}
        {{run = 0|run += 2|last = $ITEM}}
        {{|a[i] = last}}
    } else {{if not inside|if last < $ITEM|}} {
        {{inside = True|(last, inside) = (-last, last > 0)}}
        run += {{1|run % 3}}
        {{|a[i] = a[{{i|i - 1}}] + 1|a[i] = last % 7}}
    }
    places[i] = run
}
total += last + TYPE(inside)""",
    "filter": """
var kept = {{0|0|0|N // 2}}
for i in $ALL {
    if $TEST {
        {{a[kept] = $TERM|places[kept] = i|a[kept] = a[i]; places[kept] = i|b[kept] = b[i]}}
        kept += 1
    } {{|else { total += 1 } }}
    {{||if kept == K { break } }}
}
total += kept""",
}

SHAPES = NESTS | LANES | SLICES | UPDATES | SCATTERS
