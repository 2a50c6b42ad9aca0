name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.targets }} (${{ matrix.image }}, ${{ matrix.runner }})
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, image: "debian:12", targets: lint test test-model test-lanes test-install }
          - { runner: ubuntu-24.04, image: "debian:12", targets: test-arm }
          - { runner: ubuntu-24.04, image: "debian:12", targets: test-sanitize test-races }
          - { runner: ubuntu-24.04, image: "debian:12", targets: test-peers }
          - { runner: ubuntu-24.04, image: "debian:12", targets: test-onnx test-onnx-debian test-onnx-arm }
          - { runner: ubuntu-24.04-arm, image: "debian:13", targets: test test-model sanitize-native test-races test-install }
    steps:
      - name: Install Git, so that the checkout is a repository
        run: |
          apt-get update && apt-get install -y git
          git config --system safe.directory '*'
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: bash .ci/run ${{ matrix.targets }}

  conda:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
      - run: make lint-workflows test-python310 test-old-libgomp
        shell: bash -el {0}
