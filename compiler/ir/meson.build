compiler_sources += files(
  'build.c',
  'clone.c',
  'constant.c',
  'copy.c',
  'dtype.c',
  'key.c',
  'op.c',
  'overlap.c',
  'print.c',
  'verify.c',
  'view.c',
)
