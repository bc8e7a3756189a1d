compiler_sources += files(
  'arguments.c',
  'bench.c',
  'build.c',
  'choose.c',
  'commands.c',
  'depfile.c',
  'driver.c',
  'files.c',
  'header.c',
  'inputs.c',
  'link.c',
  'names.c',
  'npy.c',
  'options.c',
  'pipeline.c',
  'run.c',
  'session.c',
  'work.c',
)

runtime_headers = files(
  '../../runtime/include/kdsl/abi.h',
  '../../runtime/include/kdsl/internal.h',
  '../../runtime/include/kdsl/runtime.h',
)

# What goes into users' shared libraries is the same whatever options this build has.
runtime_object = custom_target(
  input: runtime_sources,
  output: 'kdslrt.o',
  depend_files: runtime_headers,
  command: cc.cmd_array() + [
    '-std=c11', '-O2', '-fPIC', '-I' + meson.project_source_root() / 'runtime/include',
    '-r', '-nostdlib', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

foreach name, inputs : {
  'embedded_runtime_object': runtime_object,
  'embedded_runtime_sources': runtime_sources,
  'embedded_runtime_headers': runtime_headers,
  'embedded_error_manual': files('../../docs/errors.md'),
}
  compiler_sources += custom_target(
    input: inputs,
    output: name + '.c',
    command: [embed, '@OUTPUT@', name, '@INPUT@'],
  )
endforeach
