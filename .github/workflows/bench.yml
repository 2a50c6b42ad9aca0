name: Benchmark on ARM

on: workflow_dispatch

permissions:
  contents: read

jobs:
  bench:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: (lscpu && make bench) | tee bench.log
        shell: bash
      - uses: actions/upload-artifact@v6
        with:
          name: bench
          path: bench.log
