compiler_sources += files(
  'element.c',
  'interp.c',
  'machine.c',
  'reference.c',
  'value.c',
)
