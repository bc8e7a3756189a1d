runtime_sources = files(
)
runtime_includes = include_directories('include')

runtime_library = static_library(
  'kdslrt',
  runtime_sources,
  include_directories: runtime_includes,
  dependencies: threads,
  pic: true,
  install: true,
)
runtime = declare_dependency(
  link_with: runtime_library,
  include_directories: runtime_includes,
  dependencies: [libm, threads],
)
