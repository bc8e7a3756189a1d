compiler_sources += files(
  'analysis.c',
  'races.c',
  'twins.c',
  'uninitialized.c',
)
