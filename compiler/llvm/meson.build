compiler_sources += files(
  'compile.c',
  'debug.c',
  'export.c',
  'function.c',
  'jit.c',
  'lanes.c',
  'memory.c',
  'primitive.c',
  'special.c',
  'targets.c',
  'unit.c',
  'versions.c',
)
