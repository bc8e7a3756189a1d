compiler_sources += files(
  'compile.c',
  'debug.c',
  'export.c',
  'function.c',
  'jit.c',
  'lanes.c',
  'memory.c',
  'pieces.c',
  'primitive.c',
  'special.c',
  'unit.c',
  'versions.c',
)
