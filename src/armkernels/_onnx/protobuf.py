"""The only module that touches the `onnx` package: from a file to its ModelProto."""

import functools
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any, TypeAlias

from .._model.sources import named_contents

Message: TypeAlias = Any  # one of ONNX's protobuf messages

_SCHEMA = "onnx.onnx_ml_pb2"


def schema() -> ModuleType:
    """The module of ONNX's message classes."""
    package = importlib.util.find_spec("onnx")
    # A folder of models that happens to be called "onnx" is found too, and has no origin.
    if package is None or package.origin is None:
        raise ImportError(
            "reading an ONNX file needs the onnx package: pip install 'armkernels[onnx]', "
            "or on 32-bit ARM, sudo apt install python3-onnx",
            name="onnx",
        )
    return sys.modules.get(_SCHEMA) or _schema_alone(os.path.dirname(package.origin))


@functools.cache
def _schema_alone(folder: str) -> ModuleType:
    # `import onnx` would also load its checker, converters and C++ library, which take 16 MB for good.
    spec = importlib.machinery.PathFinder.find_spec(_SCHEMA, [folder])
    if spec is None or spec.loader is None:
        raise ImportError(f"the onnx package in {folder} has no {_SCHEMA}", name="onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse(source: object, name: str = "") -> Message:
    """The ModelProto in a path, a file object or bytes. One that is given is returned, and never changed."""
    messages = schema()
    if isinstance(source, messages.ModelProto):
        return source
    own_name, data = named_contents(source)
    if not isinstance(data, bytes):
        kind = type(source).__name__
        raise TypeError(f"model must be a path, bytes, a binary file or an onnx.ModelProto, got {kind}")

    errors = importlib.import_module("google.protobuf.message")
    proto = messages.ModelProto()
    try:
        is_whole = proto.ParseFromString(data) == len(data)  # an older protobuf may just stop early
    except (errors.DecodeError, UnicodeDecodeError):
        is_whole = False
    if not is_whole or not proto.HasField("graph"):
        raise ValueError(
            f"{name or own_name} is not an ONNX file or a TFLite one, or is truncated or damaged: "
            f"it has {len(data)} bytes, and begins with {data[:32]!r}"
        )
    return proto


def with_inferred_types(proto: Message) -> Message:
    """A copy that also describes the tensors inside the graph, as far as ONNX can work them out."""
    inference = importlib.import_module("onnx.shape_inference")
    try:
        return inference.infer_shapes(proto.SerializeToString(), data_prop=True)
    except inference.InferenceError as error:
        raise ValueError(f"the model's types or shapes contradict each other: {str(error)!r}") from None


def text(field: str | bytes) -> str:
    """A string field. Protobuf gives bytes for one that isn't UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="surrogateescape")
