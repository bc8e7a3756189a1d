compiler_sources += files(
  'blocking.c',
  'cluster.c',
  'cost.c',
  'loops.c',
  'merge.c',
  'nest.c',
  'prefetch.c',
  'product.c',
  'words.c',
)
