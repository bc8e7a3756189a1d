project(
  'kdsl',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0.1',
  default_options: [
    'c_std=c17',
    'warning_level=2',
    'buildtype=debugoptimized',
    'libdir=lib',
    'pkgconfig.relocatable=true',
  ],
)

cc = meson.get_compiler('c')
fs = import('fs')
python = find_program('python3')

add_project_arguments(
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wvla',
    '-Wno-missing-field-initializers',
    '-ffp-contract=off', # Folded constants must not depend on the host.
  ),
  language: 'c',
)

libm = cc.find_library('m', required: false)
threads = dependency('threads')

# meson's own search takes the system's default LLVM, which is often too old.
llvm_names = [get_option('llvm_config')]
if llvm_names == ['']
  llvm_names = ['llvm-config-19', 'llvm-config-20', 'llvm-config-21', 'llvm-config-22', 'llvm-config']
endif
llvm_config = find_program(llvm_names, version: ['>=19', '<23'])
llvm_facts = {}
foreach fact : ['version', 'prefix', 'bindir', 'includedir', 'libdir', 'libs', 'system-libs', 'shared-mode']
  llvm_facts += {fact: run_command(llvm_config, '--' + fact, check: true).stdout().strip()}
endforeach
llvm_link_args = ['-L' + llvm_facts['libdir'], '-Wl,-rpath,' + llvm_facts['libdir']]
llvm_link_args += llvm_facts['libs'].split() + llvm_facts['system-libs'].split()
if llvm_facts['shared-mode'] == 'static'
  llvm_link_args += '-lstdc++'
endif
llvm = declare_dependency(
  compile_args: '-isystem' + llvm_facts['includedir'],
  link_args: llvm_link_args,
  version: llvm_facts['version'],
)

# Each folder of the compiler appends its files to this list.
compiler_sources = []

subdir('runtime')
subdir('grammar')
subdir('compiler')
subdir('runtime/python')
if not get_option('wheel')
  subdir('docs/generate')
  subdir('tests')
endif

install_man('docs/kdsl.1')

summary('LLVM', llvm.version())
