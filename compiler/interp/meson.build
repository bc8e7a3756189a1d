compiler_sources += files(
  'element.c',
  'interp.c',
  'machine.c',
  'value.c',
)
