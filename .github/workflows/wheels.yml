name: Wheels

on:
  pull_request:
    paths: [setup.py, pyproject.toml, MANIFEST.in, "tools/**", .github/workflows/wheels.yml]
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  cibuildwheel:
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include: # only artifacts named dist-* are published
          - { runner: ubuntu-24.04, arch: x86_64, artifact: dist-x86_64 }
          - { runner: macos-15, arch: arm64, artifact: dist-macos }
          - { runner: ubuntu-24.04-arm, arch: aarch64, artifact: unrepaired }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: tools/link-readme
      - uses: pypa/cibuildwheel@v4.4.0
        env:
          CIBW_ARCHS: ${{ matrix.arch }}
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.artifact }}
          path: wheelhouse/*.whl

  arm:
    name: The ARM wheels and the sdist
    needs: cibuildwheel
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: tools/link-readme
      - run: bash .ci/run wheels
      - uses: actions/download-artifact@v7
        with:
          name: unrepaired
          path: build/unrepaired
      - name: Repair Python 3.10's wheel in the same way
        run: |
          tools/repair-wheel aarch64 build/unrepaired/*.whl
          tools/check-wheel wheelhouse/*-cp310-*.whl
      - uses: actions/upload-artifact@v6
        with:
          name: dist-arm
          path: wheelhouse/*.whl
      - uses: actions/upload-artifact@v6
        with:
          name: dist-sdist
          path: dist/*.tar.gz

  check:
    name: The aarch64 wheels, on a real CPU
    needs: arm
    runs-on: ubuntu-24.04-arm
    strategy:
      matrix:
        python: ["3.10", "3.11"]
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v7
        with:
          name: dist-arm
      - run: |
          pip install numpy
          pip install --no-index --find-links . armkernels
          python -m armkernels check
