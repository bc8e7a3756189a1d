compiler_sources += files(
  'memories.c',
)
