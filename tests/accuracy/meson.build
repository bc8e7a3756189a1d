# tests/lit/math runs this on a sample; `run` in this folder takes any number of inputs.
mpfr = dependency('mpfr', required: false)
if mpfr.found()
  executable(
    'measure',
    'measure.c',
    dependencies: [mpfr, libm, cc.find_library('dl', required: false)],
    c_args: cc.get_supported_arguments('-march=native'),
    override_options: ['optimization=3'],
  )
endif
