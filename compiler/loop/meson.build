compiler_sources += files(
  'build.c',
  'divide.c',
  'print.c',
  'verify.c',
)
