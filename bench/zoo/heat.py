"""A worker, `python -m bench.zoo.heat CONTESTANT THREADS PRECISION CASE FILE`: measures one on one file."""

import sys
import time
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from bench.harness.memory import STATUS, peak_mb, resident_mb
from bench.meter import MODELLED, measure, note
from bench.race.engines import Call, mnn
from bench.workloads.graphs import Array
from bench.workloads.models import Model
from bench.workloads.reference import LEAST_SCALE
from bench.zoo import engines, files

SECONDS = 0.3


def main(who: str, threads: int, model: Model, file: Path) -> None:
    inputs, answers = model.inputs.values(), model.answers.values()
    has_memory = STATUS.exists() and not MODELLED
    before, start = resident_mb() if has_memory else 0, time.perf_counter()
    call: Call
    if who == "mnn":
        call = mnn(import_module("_mnncengine"), model, threads)
    else:
        call = partial(engines.load(who, file, threads, model.precision), *inputs)
    first = call()  # only this one is checked, since some files keep a state
    if not MODELLED:
        note("start_ms", str((time.perf_counter() - start) * 1e3))
    first = [np.array(y) for y in first] if who == "mnn" else first  # it reuses their memory
    measure(model.case, call, SECONDS)
    if has_memory:
        note("peak_mb", str(peak_mb() - before))
    unchecked = files.FILES[model.case].reordered if model.case in files.FILES else ()
    got, wanted = ([y for i, y in enumerate(each) if i not in unchecked] for each in (first, answers))
    for name, error in zip(("largest_error", "rms_error"), _errors(got, wanted), strict=True):
        note(name, str(error))


def _errors(results: Sequence[Array], answers: Sequence[Array]) -> Array:
    """The largest and the root-mean-square difference over the largest answer, each in its worst output."""
    if (got := [y.shape for y in results]) != (want := [y.shape for y in answers]):
        raise SystemExit(f"the outputs' shapes are {got}, expected {want}")
    errors = [(0.0, 0.0)]
    for y, answer in zip(results, (answer.astype(float) for answer in answers), strict=True):
        if y.size:
            shares = np.abs(y - answer) / np.abs(answer).max(initial=LEAST_SCALE)
            errors.append((shares.max(), np.sqrt(np.mean(shares**2))))
    return np.asarray(np.max(errors, axis=0))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Model(sys.argv[4], sys.argv[3]), Path(sys.argv[5]))
