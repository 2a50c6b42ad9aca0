"""A worker, `python -m bench.halves.heat THREADS CASE INPUT.npy`: notes each engine's error."""

import sys
from importlib import import_module

import numpy as np

import armkernels as ak
from bench.meter import note
from bench.race import engines
from bench.workloads.models import Model


def main(threads: int, case: str, sample: str) -> None:
    model, x = Model(case, "float16"), np.load(sample)
    model.inputs.update(dict.fromkeys(model.inputs, x))
    exact, ours = (ak.load(model.path("onnx"), precision=name)(x) for name in ("float32", "float16"))
    mnn = engines.mnn(import_module("MNN"), model, threads)  # it owns the memory of its results
    (theirs,) = mnn()
    for who, result in ("armkernels", ours), ("mnn", theirs):
        errors = np.abs(result.reshape(exact.shape) - exact) / np.abs(exact).max()
        note(who, f"{errors.max():.2%} / {np.sqrt(np.mean(errors**2)):.3%}")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3])
