"""Rewrites LLVM IR for AVX-512 so that it runs on any x86, with LLVM's portable compress."""

import re
import sys

text = sys.stdin.read().replace("@llvm.x86.avx512.mask.compress.", "@compress.")
text = re.sub(r'"(target-features|target-cpu|tune-cpu)"="[^"]*"', "", text)
text = text.replace("call i64 @kdsl_rt_cpu()", "add i64 -1, 0")
definition = r"""define \1 @compress.\2(\1 %vector, \1 %rest, \3 %mask) {
  %packed = call \1 @llvm.experimental.vector.compress.\2(\1 %vector, \3 %mask, \1 %rest)
  ret \1 %packed
}"""
print(re.sub(r"declare (<.*?>) @compress\.(\w+)\(.*, (<.*?>)\).*", definition, text))
