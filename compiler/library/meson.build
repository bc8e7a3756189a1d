compiler_sources += files('library.c')
compiler_sources += custom_target(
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
  output: 'embedded_prelude.c',
  command: [embed, '@OUTPUT@', 'embedded_prelude', '@INPUT@'],
)
