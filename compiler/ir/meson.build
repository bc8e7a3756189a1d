compiler_sources += files(
  'build.c',
  'clone.c',
  'constant.c',
  'copy.c',
  'dtype.c',
  'generic.c',
  'key.c',
  'op.c',
  'overlap.c',
  'print.c',
  'verify.c',
  'view.c',
)
