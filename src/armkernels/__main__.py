"""Checks or times the kernels, or profiles a model. With no command, it describes this installation."""

import argparse
import platform
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np

import armkernels as ak

from ._selftest import cases

_TIMING_SECONDS = 0.05  # for each call, after it has run once


def _cache(level: int, size: int, sharers: int) -> str:
    return f"L{level} {size // 1024} KiB" + (f" for {sharers} CPUs" if sharers > 1 else "")


def describe() -> int:
    info = ak.info()
    print(f"armkernels {ak.__version__}")
    print(f"back end   {info.backend} (of {', '.join(info.backends)})")
    print(f"CPU        {platform.machine()}, {info.core}")
    print(f"caches     {', '.join(_cache(*cache) for cache in info.caches) or 'unknown'}")
    print(f"features   {' '.join(info.features) or 'none found'}")
    print(f"threads    {info.threads}")
    print(f"OpenMP     {'yes' if info.openmp else 'no'}")
    print(
        f"Python     {platform.python_version()}, {sys.maxsize.bit_length() + 1}-bit, on {platform.system()}"
    )
    print(f"NumPy      {np.__version__}")
    return 0


def check() -> int:
    failures = 0
    for case in cases(channels=19, size=23):  # no multiple of a vector or a tile
        ours, expected = case.ours(), case.numpy()
        error = (
            np.abs(ours - expected).max() / np.abs(expected).max() if ours.shape == expected.shape else np.inf
        )
        agrees = bool(error <= case.tolerance)
        failures += not agrees
        print(f"{case.name:<32}{'ok' if agrees else 'MISMATCH':<10}error {error:.1e}", flush=True)
    print(
        f"{failures} mismatches on {ak.info().backend}" if failures else f"all agree on {ak.info().backend}"
    )
    return 1 if failures else 0


def _best_milliseconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while sum(times) < _TIMING_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def bench() -> int:
    print(f"64 channels of 56x56, on {ak.info().backend} with {ak.info().threads} thread(s)")
    print(f"{'ms':<32}{'armkernels':>12}{'NumPy':>12}{'speed-up':>10}", flush=True)
    # Ours all go first, because a BLAS's threads keep spinning after its call.
    timed = [(case, _best_milliseconds(case.ours)) for case in cases(channels=64, size=56)]
    for case, ours in timed:
        theirs = _best_milliseconds(case.numpy)
        print(f"{case.name:<32}{ours:12.3f}{theirs:12.3f}{theirs / ours:9.1f}x", flush=True)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m armkernels", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("check", help="check every kernel against NumPy")
    commands.add_parser("bench", help="time the kernels beside NumPy")
    profiler = commands.add_parser("profile", help="time an ONNX model, and show its slowest steps")
    profiler.add_argument("model", help="an .onnx file")
    profiler.add_argument(
        "--shape",
        action="extend",
        nargs="+",
        default=[],
        help="an input's shape, as 1,3,224,224 or NAME=1,3,224,224; needed where the model leaves it free",
    )
    profiler.add_argument(
        "--input", nargs="+", default=[], metavar="FILE", help="a .npy file for each input; by default, noise"
    )
    profiler.add_argument("--threads", type=int, metavar="N", help="by default, one for each CPU")
    profiler.add_argument("--precision", choices=("float32", "float16"), default="float32")
    options = parser.parse_args(arguments)
    if options.command != "profile":
        return {"check": check, "bench": bench, None: describe}[options.command]()

    from ._profile_command import profile  # the other commands start sooner without the ONNX reader

    try:
        profile(options.model, options.shape, options.threads, options.precision, options.input)
    except (ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        profiler.exit(2, f"{profiler.prog}: {error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
