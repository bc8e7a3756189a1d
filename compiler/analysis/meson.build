compiler_sources += files(
  'accumulation.c',
  'analysis.c',
  'digits.c',
  'independence.c',
  'races.c',
  'summary.c',
  'twins.c',
  'uninitialized.c',
)
