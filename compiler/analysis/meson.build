compiler_sources += files(
  'accumulation.c',
  'analysis.c',
  'digits.c',
  'independence.c',
  'races.c',
  'twins.c',
  'uninitialized.c',
)
