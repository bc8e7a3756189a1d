compiler_sources += files('arena.c', 'diagnostic.c', 'integer.c', 'list.c', 'map.c', 'source.c', 'text.c')

embed = [python, files('embed.py')]
