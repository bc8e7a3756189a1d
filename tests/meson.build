subdir('unit')
subdir('runtime')
subdir('lit')
