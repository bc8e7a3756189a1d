compiler_sources += files(
  'cpus.c',
)
