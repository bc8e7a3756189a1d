subdir('unit')
subdir('runtime')
subdir('accuracy')
subdir('lit')
