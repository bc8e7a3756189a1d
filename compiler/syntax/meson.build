compiler_sources += files('build.c', 'literal.c', 'mistakes.c', 'parse.c', 'print.c')
