# What `./dev bench` installs: the peers, and what draws the chart.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu
  - numpy
  - openblas
  - sleef
  - numba
  - ispc
  - matplotlib-base
  - pip
  - pip:
      - halide
      - jax
      - transformers
