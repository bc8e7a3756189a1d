compiler_sources += files(
  'facts.c',
  'interval.c',
  'linear.c',
  'prover.c',
  'sym.c',
  'sym_format.c',
  'witness.c',
)
