compiler_sources += files(
  'memories.c',
  'plan.c',
  'chart.c',
  'plan_text.c',
  'plan_json.c',
  'plan_svg.c',
  'analysis.c',
  'races.c',
  'twins.c',
  'uninitialized.c',
)
