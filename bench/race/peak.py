"""The host's peak rate of multiply-adds, taken as that of its fastest large matrix product."""

import numpy as np

from bench.harness.target import Target
from bench.meter import measure
from bench.workloads.reference import check

SIZE = 384  # large enough to hide the call, and short enough that few calls are interrupted


def macs_per_s(host: Target) -> float:
    report = host.run("peak", "-m", "bench.race.peak")
    return SIZE**3 / min(figures["ms"] for _, figures in report.measured) * 1e3


def main() -> None:
    import armkernels as ak  # only the worker's path is sure to have it

    a, b = np.random.default_rng(0).random((2, SIZE, SIZE), np.float32)
    got, want = np.empty_like(a), np.empty_like(a)
    # Ours goes first: OpenBLAS's threads spin for a while after a call.
    measure("armkernels", lambda: ak.matmul(a, b, out=got), seconds=0.5)
    measure("numpy", lambda: np.matmul(a, b, out=want), seconds=0.5)
    check("armkernels", "matmul", got, want)


if __name__ == "__main__":
    main()
