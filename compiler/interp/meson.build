compiler_sources += files(
  'element.c',
  'interp.c',
  'machine.c',
  'reference.c',
  'routine.c',
  'value.c',
)
