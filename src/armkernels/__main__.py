"""Checks or times the kernels, profiles a model or runs an application. Alone, it describes this build."""

import argparse
import contextlib
import functools
import platform
import sys
import time
from collections.abc import Callable, Iterator, Sequence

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


def _profile_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx or .tflite file")
    parser.add_argument(
        "--shape",
        action="extend",
        nargs="+",
        default=[],
        help="an input's shape, as 1,3,224,224 or NAME=1,3,224,224; needed where the model leaves it free",
    )
    parser.add_argument(
        "--input",
        nargs="+",
        default=[],
        metavar="FILE",
        help="a .npy for each input, or one .npz; by default, noise",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="by default, one for each CPU")
    parser.add_argument("--precision", choices=("float32", "float16"), default="float32")


def _profile(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from ._profile_command import profile  # the other commands start sooner without the ONNX reader

    with _refusals(parser):
        profile(options.model, options.shape, options.threads, options.precision, options.input)
    return 0


def _run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--precision P] [--threads N] (SCRIPT | COMMAND | -m MODULE) [ARGUMENTS...]"
    parser.add_argument("--precision", choices=("float32", "float16"), help="by default, float32")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, what the application asks for")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("application", nargs=argparse.REMAINDER, help="what to run, and its own arguments")


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from ._run_command import find_script, prepare, run_module, run_script

    words = options.application[options.application[:1] == ["--"] :]
    if not words:
        parser.error("name a script, a command or a module")
    with _refusals(parser):
        name = words[0] if options.is_module else find_script(words[0])
        prepare(options.precision, options.threads)
    (run_module if options.is_module else run_script)(name, words[1:])
    return 0


def _quantize_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("out", help="the file to write")
    parser.add_argument(
        "--tolerance", type=float, metavar="PERCENT", help="by default, it aims at 5 and allows 15"
    )
    _samples_argument(parser)


def _quantize(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    try:
        from ._quantise.quantize import quantize
    except ModuleNotFoundError as error:
        advice = "on a 64-bit system, pip install 'armkernels[quantize]'"
        parser.exit(2, f"{parser.prog}: it needs {error.name}: {advice}\n")
    with _refusals(parser):
        quantize(options.model, options.out, options.samples, options.tolerance)
    return 0


def _compare_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", help="the reference model")
    parser.add_argument("b", help="a model with the same inputs and outputs; it may be the same file")
    parser.add_argument("--precision", choices=("float32", "float16"), default="float32", help="of b")
    _samples_argument(parser)


def _compare(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from ._quantise.compare import compare

    with _refusals(parser):
        compare(options.a, options.b, options.samples, options.precision)
    return 0


def _samples_argument(parser: argparse.ArgumentParser) -> None:
    purpose = "real inputs: each a .npy, or a .npz with several by name"
    parser.add_argument("--samples", action="extend", nargs="+", required=True, metavar="FILE", help=purpose)


@contextlib.contextmanager
def _refusals(parser: argparse.ArgumentParser) -> Iterator[None]:
    """What the user can mend gets a line of text, and no traceback."""
    try:
        yield
    except (ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m armkernels", description=__doc__)
    parser.set_defaults(act=lambda options: describe())
    commands = parser.add_subparsers(dest="command")

    def add(name: str, act: Callable[..., int], purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose)
        command.set_defaults(act=functools.partial(act, command))
        return command

    add("check", lambda *_: check(), "check every kernel against NumPy")
    add("bench", lambda *_: bench(), "time the kernels beside NumPy")
    _profile_arguments(add("profile", _profile, "time a model, and show its slowest steps"))
    _run_arguments(add("run", _run, "run an application that was written for ONNX Runtime or LiteRT"))
    _quantize_arguments(add("quantize", _quantize, "make an int8 ONNX model that follows a float32 one"))
    _compare_arguments(add("compare", _compare, "show how two models' results differ, and where they part"))
    options = parser.parse_args(arguments)
    return int(options.act(options))


if __name__ == "__main__":
    sys.exit(main())
