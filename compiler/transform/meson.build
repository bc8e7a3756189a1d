compiler_sources += files(
  'expand.c',
  'expand_cleanup.c',
  'expand_complex.c',
  'expand_elementwise.c',
  'expand_helper.c',
  'expand_reduction.c',
)
