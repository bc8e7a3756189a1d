compiler_sources += files(
  'algebra.c',
  'grad.c',
  'invariance.c',
  'moves.c',
  'rules.c',
  'scans.c',
  'trace.c',
)
