# conda env create -f environment.yml && conda activate spma && spma build
name: spma
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - -c constraints.txt
      - -e .[dev]
