compiler_sources += files(
  'chart.c',
  'memories.c',
  'plan.c',
  'plan_json.c',
  'plan_svg.c',
  'plan_text.c',
  'ranges.c',
)
