compiler_sources += files('literal.c', 'make.c', 'mistakes.c', 'parse.c', 'print.c')
