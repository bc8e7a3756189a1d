"""Prints a kernel whose helpers are DEPTH deep, each calling the next CALLS times."""

import sys

depth, calls = map(int, sys.argv[1:])
print("fn f1(x) { return x }")
for level in range(2, depth + 1):
    print(f"fn f{level}(x) {{ return {' + '.join([f'f{level - 1}(x)'] * calls)} }}")
print(f"kernel k(x: f32, out y: f32[]) {{ y = f{depth}(x) }}")
