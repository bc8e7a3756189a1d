compiler_sources += files('prelude.c')
compiler_sources += custom_target(
  'prelude_text.h',
  input: [
    'basic.kdsl',
    'complex.kdsl',
    'convert.kdsl',
    'exponential.kdsl',
    'fitted.kdsl',
    'logarithm.kdsl',
    'power.kdsl',
    'saturating.kdsl',
    'trigonometric.kdsl',
  ],
  output: 'prelude_text.h',
  command: [python, files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
