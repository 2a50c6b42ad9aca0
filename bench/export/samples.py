"""A case's inputs and right answers: a graph's from float64 NumPy, a file's from ONNX Runtime."""

from importlib import import_module
from pathlib import Path

import numpy as np

from bench.workloads import cases, reference
from bench.workloads.models import Model, Tensors, save_sample
from bench.workloads.onnx_files import IMPORTED, inputs_of, is_file


def write(model: Model, path: Path) -> None:
    if is_file(model.case):
        inputs = _random_inputs(IMPORTED / model.case)
        save_sample(path, inputs, _unoptimised_answers(IMPORTED / model.case, inputs))
    else:
        graph = cases.graph(model.case)
        save_sample(path, {"v0": graph.sample()}, {f"v{len(graph.nodes)}": reference.evaluate(graph)})


def _random_inputs(source: Path) -> Tensors:
    """Floats are from 0 to 1, and bytes from 0 to 255. Other integers are 0, which is a valid index."""
    onnx, rng, inputs = import_module("onnx"), np.random.default_rng(99), {}
    for value in inputs_of(onnx.load(source)):
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = rng.random([dim.dim_value for dim in tensor.shape.dim]) * (256 if dtype == np.uint8 else 1)
        inputs[value.name] = np.asarray(values, dtype)
    return inputs


def _unoptimised_answers(source: Path, inputs: Tensors) -> Tensors:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))
