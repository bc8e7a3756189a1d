# `./dev docs` gives what this prints to reference.py.
executable('names', 'names.c', dependencies: compiler)
