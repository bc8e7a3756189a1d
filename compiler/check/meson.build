compiler_sources += files(
  'allocate.c',
  'grid.c',
  'grid_store.c',
  'lifetime.c',
  'scratch.c',
)
