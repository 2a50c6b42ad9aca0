"""`load`. It tells a model's format by its content, and imports only that format's reader."""

import os
from collections.abc import Sequence
from typing import Any, BinaryIO, SupportsIndex, TypeAlias

from ._checks.collector import without_collection
from ._model.folding import fold_constants
from ._model.model import Model
from ._model.network import _LoadedNetwork
from ._model.sources import opened, path_of
from ._runtime import thread_count

Message: TypeAlias = Any  # an onnx.ModelProto


@without_collection
def load(
    model: str | os.PathLike[str] | bytes | BinaryIO | Message,
    *,
    precision: str = "float32",
    outputs: Sequence[str] | None = None,
    threads: SupportsIndex | None = None,
    signature: str | None = None,
) -> _LoadedNetwork:
    """Read an ONNX or TFLite model, and return it as a `Network`.

    Tensors keep the file's layouts, names and dtypes. The network's `inputs` and `outputs` are frozen
    records of `name`, `shape` (None where a size is free), `dtype` and `quantization`, which is
    `(scale, zero_point)` or None. `metadata` is the file's own. A model with variables keeps them from
    call to call, until `reset()`; its calls take turns, and its pickle holds their first values.
    An input that has a default is left out of `inputs`, and may be given by name. The network pickles, and
    the pickle loads on any architecture with NumPy alone. A model that can't run raises `ValueError`,
    which names every unsupported operator and attribute.

    Parameters
    ----------
    model : a path, bytes, a binary file or an `onnx.ModelProto`
        Weights in other files are found only from a file on disk, in its folder or in Hugging Face's cache.
    precision : "float32" or "float16"
        As for `compile`. It alone decides, also for a model that is stored in float16.
    outputs : names of tensors, optional
        Any tensors of the graph, in the order wanted. What they don't need never runs. Those of an ONNX
        model whose types the file doesn't give need the `onnx` package.
    threads : 1 to 1024, optional
        The most that this network uses. None follows `set_num_threads`.
    signature : name, optional
        One of a TFLite model's, whose names the tensors then have. The default is the first subgraph.
    """
    if not isinstance(signature, str | None):
        raise TypeError(f"signature must be a name, got {signature!r}")
    most = None if threads is None else thread_count(threads, "threads")
    network = _LoadedNetwork(_read(model, _names(outputs), signature), precision, most)
    network._prepare_if_fixed()
    return network


def _names(outputs: Sequence[str] | None) -> list[str] | None:
    if outputs is None:
        return None
    names = [outputs] if isinstance(outputs, str) else outputs
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"outputs must be a list of tensors' names, got {outputs!r}")
    if not names:
        raise ValueError("outputs must name at least one tensor")
    return [str(name) for name in names]


def _read(source: object, outputs: list[str] | None, signature: str | None) -> Model:
    with opened(source) as found:
        if found and found.first(8)[4:] == b"TFL3":
            from . import _tflite

            return fold_constants(_tflite.read(_tflite.parse(found.first(found.size)), signature, outputs))

        from . import _onnx

        proto = _onnx.parse_file(found) if found else _onnx.parse(source)
        if signature is not None:
            name = found.name if found else "the model"
            raise ValueError(f"signature is for TFLite models, and {name} is an ONNX one")
        model = fold_constants(_onnx.read(proto, path_of(source), outputs))
        if outputs and any(info.dtype is None for info in model.outputs):
            inferred = _onnx.with_inferred_types(found.first(found.size) if found else proto)
            model = model._replace(outputs=_onnx.describe(inferred, outputs))
        return model
