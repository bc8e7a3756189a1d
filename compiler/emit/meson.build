compiler_sources += files(
  'access.c',
  'calls.c',
  'emit.c',
  'index.c',
  'invariant.c',
  'nest.c',
  'scan.c',
  'sums.c',
  'value.c',
)
