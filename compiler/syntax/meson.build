compiler_sources += files('ast.c', 'literal.c', 'make.c', 'mistakes.c', 'parse.c', 'print.c')
