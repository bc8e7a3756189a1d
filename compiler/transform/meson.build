compiler_sources += files(
  'expand.c',
  'expand_cleanup.c',
  'expand_complex.c',
  'expand_elementwise.c',
  'expand_helper.c',
  'expand_reduction.c',
  'simplify.c',
  'simplify_hoist.c',
  'simplify_lift.c',
  'simplify_memory.c',
  'simplify_merge.c',
  'simplify_prune.c',
)
