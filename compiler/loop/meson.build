compiler_sources += files(
    'build.c',
)
