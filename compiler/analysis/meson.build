compiler_sources += files(
  'analysis.c',
  'independence.c',
  'races.c',
  'twins.c',
  'uninitialized.c',
)
