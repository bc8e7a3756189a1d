subdir('unit')
subdir('lit')
