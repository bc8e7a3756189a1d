compiler_sources += files(
  'access.c',
  'gang.c',
  'masks.c',
  'values.c',
  'variance.c',
)
