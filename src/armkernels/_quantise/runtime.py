"""All that ONNX Runtime does for `quantize`: it simplifies a model, runs trials of it, and rewrites it."""

import contextlib
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, version_converter
from onnxruntime import quantization

from .._checks.quiet import quiet
from .._model.model import Array, printable
from .._runtime import get_num_threads
from .roundings import Roundings
from .samples import Tensors

Range: TypeAlias = tuple[float, float]

_PER_CHANNEL_OPSET = 13
_LEAST_RANGE = 1e-30  # any less is a tensor of zeros, for which any scale will do
_HEADROOM = 0.3  # at most. It halved a trained YOLOv8n's error on new pictures, and 1 lost that again
_FLAT = 1 / 2048  # of a function's range: an eighth of a step


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """ONNX Runtime's errors share no class but `Exception`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, RuntimeError) or type(error).__module__.startswith("onnx"):
            raise ValueError(f"ONNX Runtime can't take this model: {printable(str(error))}") from error
        raise


def _session(model: Any, simplified: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # a trial rounds only what it says
    if simplified:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(simplified)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def simplified(path: str, folder: Path) -> Any:
    """With constants and batch norms folded, and a name of its own for each node."""
    model = onnx.load(path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if (
        max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        < _PER_CHANNEL_OPSET
    ):
        model = version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in constants]
    del model.graph.input[:]  # old exporters list every weight there
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 7)
    _session(model, folder / "simplified.onnx")
    model = onnx.load(folder / "simplified.onnx")
    helper.set_model_props(model, metadata)
    names = {""}
    for node in model.graph.node:
        while node.name in names:
            node.name += f"_{node.output[0]}"
        names.add(node.name)
    return model


def with_outputs(model: Any, names: Iterable[str]) -> Any:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.output[:]
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return copy


def every_tensor(model: Any, samples: Iterable[Tensors]) -> Iterator[Tensors]:
    """For each sample, the float32 inputs and results of all nodes."""
    names = [name for node in model.graph.node for name in node.output if name]
    session = _session(with_outputs(model, names))
    for sample in samples:
        tensors = sample | dict(zip(names, session.run(None, sample), strict=True))
        yield {name: x for name, x in tensors.items() if getattr(x, "dtype", None) == np.float32}


def ranges(roundings: Roundings, runs: Iterable[Tensors]) -> dict[str, Range]:
    """Each tensor's, with zero in it. Ends where its activation is flat are cut off, for finer steps."""
    functions = roundings.sole_functions()
    names = [name for name in roundings.made_by(roundings.of_node) if name not in roundings.constants]
    ends: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    for tensors in runs:
        for name in names:
            x = tensors[name]
            x = _steep(x, tensors[functions[name]]) if name in functions and x.size else x
            ends[name].append((-x.min(initial=0), x.max(initial=0)))
    return {name: _with_headroom(np.array(each, float)) for name, each in ends.items()}


@quiet
def _with_headroom(ends: Array) -> Range:
    """Other inputs will go further than the samples did, except at an end where those all stop alike."""
    furthest = ends.max(0)
    below, above = furthest + np.minimum(_HEADROOM * furthest, 2 * (furthest - np.median(ends, 0)))
    return -float(below), float(above)


@quiet
def _steep(x: Array, y: Array) -> Array:
    """The ends of the range of `x`, less any stretch at either over which `y` doesn't change."""
    x, y = x.ravel(), y.ravel()
    first, last, flat = x.argmin(), x.argmax(), _FLAT * (y.max() - y.min())
    low = np.where(np.abs(y - y[first]) > flat, x, x[last]).min()
    high = np.where(np.abs(y - y[last]) > flat, x, x[first]).max()
    # Each end moves out to the nearest value on the flat, which then stands for all beyond it.
    return np.array([np.where(x < low, x, x[first]).max(), np.where(x > high, x, x[last]).min()])


def _grid(low: float, high: float) -> tuple[Array, Array]:
    scale = (high - low) / 255 if high - low > _LEAST_RANGE else 1.0
    return np.array(scale, np.float32), np.array(round(-128 - low / scale), np.int8)


def _rounded_weight(weight: Array, axis: int) -> Array:
    peaks = np.abs(weight).max(tuple(i for i in range(weight.ndim) if i != axis), keepdims=True)
    scales = np.maximum(peaks / np.float32(127), np.finfo(np.float32).tiny)
    rounded: Array = np.rint(weight / scales) * scales
    return rounded


def trial(
    model: Any,
    roundings: Roundings,
    made: Collection[str],
    limits: Mapping[str, Range],
    samples: Sequence[Tensors],
) -> list[list[Array]]:
    """The judged tensors, with some roundings made but all arithmetic in float32.

    This takes a fraction of the time that the quantiser needs to rewrite a model.
    """
    renamed = {name: f"{name} rounded" for name in made if name in limits}
    model = with_outputs(model, [renamed.get(name, name) for name in roundings.judged])
    graph = model.graph
    axes = {layer.input[1]: roundings.channel_axis(layer) for layer in roundings.layers.values()}
    for tensor in graph.initializer:
        if tensor.name in made:
            weight = _rounded_weight(numpy_helper.to_array(tensor), axes[tensor.name])
            tensor.CopyFrom(numpy_helper.from_array(weight, tensor.name))
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for name, rounded in renamed.items():  # ONNX Runtime sorts the nodes
        grid = [f"{name} scale", f"{name} zero"]
        graph.initializer.extend(map(numpy_helper.from_array, _grid(*limits[name]), grid))
        graph.node.append(helper.make_node("QuantizeLinear", [name, *grid], [f"{name} bytes"]))
        graph.node.append(helper.make_node("DequantizeLinear", [f"{name} bytes", *grid], [rounded]))
    session = _session(model)
    return [session.run(None, sample) for sample in samples]


def rewritten(
    model: Any,
    roundings: Roundings,
    nodes: list[str],
    limits: Mapping[str, Range],
    sample: Tensors,
    folder: Path,
) -> Any:
    """In QDQ form. The quantiser insists on a sample, but `limits` overrides all that it learns from it."""

    class Reader:
        left = iter([sample])

        def get_next(self) -> Tensors | None:
            return next(self.left, None)

    made, nodes = roundings.made_by(nodes), roundings.with_followers(nodes)
    grids = {name: name for name in made} | {x: grid for x, grid in roundings.grid.items() if grid in made}
    overrides = {
        name: [dict(zip(("scale", "zero_point"), _grid(*limits[grid]), strict=True))]
        for name, grid in grids.items()
        if grid in limits
    }
    onnx.save(model, folder / "float.onnx")
    logging.disable(logging.WARNING)  # its advice is to simplify the model first
    try:
        quantization.quantize_static(
            folder / "float.onnx",
            folder / "int8.onnx",
            Reader(),
            op_types_to_quantize=list({node.op_type for node in roundings.nodes if node.name in nodes}),
            nodes_to_quantize=nodes,
            per_channel=True,
            extra_options={"TensorQuantOverrides": overrides, "ForceQuantizeNoInputCheck": True},
        )
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(folder / "int8.onnx")
