"""From a file to its ModelProto, or to what acts as one. Only here is the `onnx` package touched."""

import importlib
from typing import Any, TypeAlias

from .._model.sources import Opened, opened
from .wire import DamagedError, decode_model

Message: TypeAlias = Any  # one of ONNX's protobuf messages, or of wire.py's


def parse(source: object, name: str = "") -> Message:
    """The model in a path, a file object or bytes. A ModelProto is returned as it is, and never changed."""
    if getattr(getattr(type(source), "DESCRIPTOR", None), "full_name", None) == "onnx.ModelProto":
        return source
    with opened(source) as found:
        if not found:
            kind = type(source).__name__
            raise TypeError(f"model must be a path, bytes, a binary file or an onnx.ModelProto, got {kind}")
        return parse_file(found._replace(name=name or found.name))


def parse_file(source: Opened) -> Message:
    try:
        if (model := decode_model(source.file, source.size)).HasField("graph"):
            return model
    except DamagedError:
        pass
    raise ValueError(
        f"{source.name} is not an ONNX file or a TFLite one, or is truncated or damaged: "
        f"it has {source.size} bytes, and begins with {source.first(32)!r}"
    )


def with_inferred_types(model: bytes | Message) -> Message:
    """A copy that also describes the tensors inside the graph, as far as ONNX can work them out."""
    try:
        inference = importlib.import_module("onnx.shape_inference")
    except ModuleNotFoundError as error:
        raise ImportError(
            "finding the type of an output that the file does not describe needs the onnx package: "
            "pip install 'armkernels[onnx]', or on 32-bit ARM, sudo apt install python3-onnx",
            name="onnx",
        ) from error
    try:
        data = model if isinstance(model, bytes) else model.SerializeToString()
        return inference.infer_shapes(data, data_prop=True)
    except inference.InferenceError as error:
        raise ValueError(f"the model's types or shapes contradict each other: {str(error)!r}") from None


def text(field: str | bytes) -> str:
    """A string field. Protobuf gives bytes for one that isn't UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="surrogateescape")
