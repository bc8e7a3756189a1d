compiler_sources += files(
  'access.c',
  'calls.c',
  'emit.c',
  'index.c',
  'invariant.c',
  'nest.c',
  'routine.c',
  'scan.c',
  'sums.c',
  'value.c',
)
