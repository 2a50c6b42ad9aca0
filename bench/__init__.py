"""Benchmarks of armkernels: by the clock on this machine, or modelled on an ARM board. See README.md."""
