"""A worker, `python -m bench.loading.heat ENGINE THREADS FILE CASE`: loads one file, as its owner would."""

import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar

from bench.harness.memory import peak_mb, resident_mb
from bench.harness.process import Figures
from bench.meter import clock, record
from bench.workloads.graphs import Array
from bench.workloads.models import Model, Tensors
from bench.workloads.reference import check

T = TypeVar("T")


def main(engine: str, threads: int, path: str, case: str) -> None:
    inputs, answers = Model(case).inputs, Model(case).answers
    before = resident_mb()
    library, import_ms = _timed(lambda: import_module(engine))
    network, load_ms = _timed(lambda: _load(engine, library, path, threads))

    def call() -> Sequence[Array]:
        result = network(*inputs.values()) if engine == "armkernels" else network.run(None, inputs)
        return result if isinstance(result, tuple | list) else [result]

    results, first_ms = _timed(call)
    figures = {"import_ms": import_ms, "load_ms": load_ms, "first_ms": first_ms, "ms": clock(call, 0.5)}
    figures |= {"resident_mb": resident_mb() - before, "peak_mb": peak_mb() - before}
    for got, want in zip(results, answers.values(), strict=True):
        check(engine, case, got, want)
    record(case, **figures, **(_numpy_shares(network, inputs) if engine == "armkernels" else {}))


def _timed(call: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return call(), (time.perf_counter() - start) * 1e3


def _load(engine: str, library: Any, path: str, threads: int) -> Any:
    if engine == "armkernels":
        library.set_num_threads(threads)
        return library.load(path)
    options = library.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    return library.InferenceSession(path, options)


def _numpy_shares(network: Any, inputs: Tensors) -> Figures:
    steps = network.profile(*inputs.values()).steps
    slow = [step.seconds for step in steps if step.algorithm == "numpy"]
    if not slow:
        return {"numpy_steps": 0, "numpy_time": 0}
    return {"numpy_steps": len(slow) / len(steps), "numpy_time": sum(slow) / sum(s.seconds for s in steps)}


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4])
