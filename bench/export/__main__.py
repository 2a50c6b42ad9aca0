"""A worker, `python -m bench.export SUFFIX CASE...`: writes the cases' files of one format into the cache."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np

from bench import cases, reference
from bench.export import ncnn, onnx, tflite
from bench.folders import MODELS
from bench.graphs import Graph


def _write_mnn(graph: Graph, path: Path) -> None:
    source = path.with_suffix(".onnx")
    onnx.write(graph, source)
    options = ["-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(path)]
    # Giving up the input's format spares MNN two whole-tensor copies.
    import_module("_tools").mnnconvert(["", *options, "--keepInputFormat=0"])


def _write_answer(graph: Graph, path: Path) -> None:
    np.save(path, reference.evaluate(graph))


WRITERS = {
    "npy": _write_answer,
    "onnx": onnx.write,
    "param": ncnn.write,
    "tflite": tflite.write,
    "mnn": _write_mnn,
}


def main(suffix: str, names: list[str]) -> None:
    MODELS.mkdir(parents=True, exist_ok=True)
    for case in names:
        with tempfile.TemporaryDirectory(dir=MODELS) as scratch:  # so that no half-written file is kept
            WRITERS[suffix](cases.graph(case), Path(scratch, f"{case}.{suffix}"))
            for path in sorted(Path(scratch).iterdir()):
                path.replace(MODELS / path.name)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
