compiler_sources += files(
  'batch.c',
  'borders.c',
  'build.c',
  'graph.c',
  'points.c',
  'print.c',
  'roots.c',
  'stage.c',
  'tree.c',
  'uses.c',
  'verify.c',
)
