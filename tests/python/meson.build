# An interpreter that was built without a sanitizer cannot load code that was built with one.
if not is_variable('python_package') or get_option('b_sanitize') != 'none'
  subdir_done()
endif

test('python', find_program('./run'), args: ['folder', meson.project_build_root() / 'runtime/python'],
     depends: python_package, suite: 'python', timeout: 300)
test('wheel', find_program('./run'), args: ['wheel', llvm_config.full_path()], suite: 'python', timeout: 1800)
