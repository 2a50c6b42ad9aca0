"""A worker, `python -m bench.export PRECISION SUFFIX CASE...`: writes the cases' files of one format."""

import sys
from pathlib import Path

from bench.export import mnn, ncnn, onnx, tflite
from bench.harness.folders import writing
from bench.workloads import cases, reference
from bench.workloads.graphs import Graph
from bench.workloads.models import Model, save_sample


def _write_sample(model: Model, path: Path) -> None:
    graph = cases.graph(model.case)
    save_sample(path, {"v0": graph.sample()}, {f"v{len(graph.nodes)}": reference.evaluate(graph)})


def _write_onnx(model: Model, path: Path) -> None:
    onnx.write(cases.graph(model.case), path)
    if model.precision == "int8":
        onnx.quantise(path, model.inputs)


def _write_mnn(model: Model, path: Path) -> None:
    mnn.convert(model.path("onnx"), path)


def _write_ncnn(model: Model, path: Path) -> None:
    graph = cases.graph(model.case)
    ncnn.write(graph, path, _ranges(model, graph))


def _write_tflite(model: Model, path: Path) -> None:
    graph = cases.graph(model.case)
    tflite.write(graph, path, _ranges(model, graph), half=model.precision == "float16")


def _ranges(model: Model, graph: Graph) -> reference.Ranges | None:
    return reference.ranges(graph) if model.precision == "int8" else None


WRITERS = {
    "npz": _write_sample,
    "onnx": _write_onnx,
    "mnn": _write_mnn,
    "param": _write_ncnn,
    "tflite": _write_tflite,
}


def main(precision: str, suffix: str, names: list[str]) -> None:
    for model in (Model(name, precision) for name in names):
        path = model.path(suffix)
        with writing(path.parent) as folder:
            WRITERS[suffix](model, folder / path.name)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
