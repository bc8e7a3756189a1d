compiler_sources += files('library.c')
compiler_sources += custom_target(
  input: [
    'angles.kdsl',
    'basic.kdsl',
    'complex.kdsl',
    'convert.kdsl',
    'elementwise.kdsl',
    'exponential.kdsl',
    'fitted.kdsl',
    'hyperbolic.kdsl',
    'joining.kdsl',
    'logarithm.kdsl',
    'making.kdsl',
    'moving.kdsl',
    'power.kdsl',
    'reducing.kdsl',
    'saturating.kdsl',
    'scanning.kdsl',
    'trigonometric.kdsl',
  ],
  output: 'definitions.c',
  command: [python, files('index.py'), '@OUTPUT@', '@INPUT@'],
)
