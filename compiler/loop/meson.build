compiler_sources += files(
  'build.c',
  'print.c',
  'verify.c',
)
