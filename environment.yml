name: oedflow
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - cxx-compiler  # george has no wheel for this Python
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[test]
