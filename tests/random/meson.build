# The two programs that run.py calls kernels with. The tests themselves are in ../lit/random.
executable('interpreted', 'runner.c', 'interpreted.c', dependencies: compiler)
executable(
  'compiled',
  'runner.c',
  'compiled.c',
  c_args: '-D_GNU_SOURCE',
  include_directories: runtime_includes,
  dependencies: [threads, cc.find_library('dl', required: false)],
)
